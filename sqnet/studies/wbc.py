"""The MLP paper's experiment on Wisconsin Breast Cancer, over many splits instead of one."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.data.loading import load
from sqnet.studies.baselines import logistic_regression
from sqnet.studies.experiments import EXPERIMENTS
from sqnet.studies.runs import run_key, store
from sqnet.support.progress import track
from sqnet.training import tuning
from sqnet.training.methods import Method

SPLITS = 30


def run(name: str, folder: Path, splits: int = SPLITS) -> dict[str, Any]:
    """Test accuracy over the splits of seeds 0, 1, ...; or over 3×5 folds."""
    experiment = EXPERIMENTS[name]
    method = None if experiment.train is None else Method.of("mlp", experiment.train)
    with tuning.quiet():
        datasets = [load("wbc", seed=seed) for seed in range(splits)]
    if experiment.cross_validated:
        whole = replace(datasets[0], splits={})
        pairs = tuning.folds(whole, tuning.DEFAULT_CV, 0)
        datasets = [replace(whole, splits={"train": kept, "test": held}) for kept, held in pairs]
    scores = [
        store(folder).once(run_key(name, data, method, seed), partial(_test, method, data, seed))
        for seed, data in enumerate(track(datasets, name))
    ]
    return {
        "method": "3×5-fold cross-validation" if experiment.cross_validated else f"{splits} splits",
        "arithmetic": "fixed point" if method else "float",
        "paper": experiment.paper,
        "accuracy": float(np.mean(scores)),
        "deviation": float(np.std(scores)),
        "scores": scores,
    }


def _test(method: Method | None, dataset: Dataset, seed: int) -> float:
    train, test = dataset.rows("train"), dataset.rows("test")
    if method:
        return tuning.score(method, dataset, train, test, seed)
    x, y = dataset.samples(dataset.rows("all"))[:, 0, 0], dataset.truth()
    return logistic_regression(x[train], y[train]).score(x[test], y[test])
