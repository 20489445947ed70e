"""The MLP paper's experiment on Wisconsin Breast Cancer, over many splits instead of one."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.data.loading import load
from sqnet.studies.baselines import logistic_regression
from sqnet.studies.runs import once, run_path
from sqnet.support.progress import track
from sqnet.training import tuning
from sqnet.training.methods import Method

SPLITS = 30
PAPER_ACCURACY = 0.9823
#: Each experiment's training options; logistic regression has none.
EXPERIMENTS: dict[str, dict[str, Any] | None] = {
    "mlp": {},
    "mlp-paper-recipe": {"recipe": "paper"},
    "logistic-regression": None,
    "mlp-lean": {"lean": True},
}


def run(name: str, folder: Path, splits: int = SPLITS) -> dict[str, Any]:
    """Test accuracy over the splits of seeds 0, 1, ...; for the lean MLP, over 3×5 folds."""
    options = EXPERIMENTS[name]
    method = None if options is None else Method.of("mlp", options)
    with tuning.quiet():
        datasets = [load("wbc", seed=seed) for seed in range(splits)]
    lean = bool(method and method.lean)
    if lean:
        whole = replace(datasets[0], splits={})
        pairs = tuning.folds(whole, tuning.DEFAULT_CV, 0)
        datasets = [replace(whole, splits={"train": kept, "test": held}) for kept, held in pairs]
    scores = [
        once(run_path(folder, name, data, method, seed), partial(_test, method, data, seed))["test"]
        for seed, data in enumerate(track(datasets, name))
    ]
    return {
        "method": "3×5-fold cross-validation" if lean else f"{splits} splits",
        "arithmetic": "fixed point" if method else "float",
        "paper": PAPER_ACCURACY if method and not lean else None,
        "accuracy": float(np.mean(scores)),
        "deviation": float(np.std(scores)),
        "scores": scores,
    }


def _test(method: Method | None, dataset: Dataset, seed: int) -> dict[str, float]:
    train, test = dataset.rows("train"), dataset.rows("test")
    if method:
        return {"test": tuning.score(method, dataset, train, test, seed)}
    x, y = dataset.samples(dataset.rows("all"))[:, 0, 0], dataset.truth()
    return {"test": logistic_regression(x[train], y[train]).score(x[test], y[test])}
