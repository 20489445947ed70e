"""Repeated cross-validation in fixed point, and a grid search with it."""

import itertools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold

from sqnet.data.dataset import Dataset
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.running import Outputs, run_fixed
from sqnet.support.progress import log, track
from sqnet.training.methods import Method

#: (repeats, folds)
DEFAULT_CV = (3, 5)
MAX_RUNS = 100_000


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back the notes of one of many runs."""

    def warnings_only(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO

    log.addFilter(warnings_only)
    try:
        yield
    finally:
        log.removeFilter(warnings_only)


def in_fixed_point(model: Model, dataset: Dataset, rows: np.ndarray) -> Outputs:
    """Its results in the formats that ``generate`` chooses on the training split."""
    result = quantise(calibrate(model, dataset))
    return run_fixed(result.model, result.graph, dataset, rows)


def fixed_accuracy(model: Model, dataset: Dataset, rows: np.ndarray) -> float:
    return float(np.mean(in_fixed_point(model, dataset, rows).decisions == dataset.truth(rows)))


def folds(dataset: Dataset, cv: tuple[int, int], seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The (training, held-out) rows of each fold of the training split. Groups stay whole."""
    rows, (repeats, count) = dataset.rows("train"), cv
    y = dataset.truth()[rows]
    groups = rows if dataset.groups is None else dataset.groups[rows]
    rarest = min(len(np.unique(groups[y == label])) for label in np.unique(y))
    if not (repeats >= 1 and 2 <= count <= rarest):
        raise InputError(
            f"--cv {repeats}x{count} needs 1 or more repeats of 2 or more folds, and no more folds "
            f"than the {rarest} training samples or groups of the rarest class"
        )
    if dataset.groups is None:
        splitter = RepeatedStratifiedKFold(n_splits=count, n_repeats=repeats, random_state=seed)
        pairs = splitter.split(rows, y)
    else:
        grouped = StratifiedGroupKFold(
            count, shuffle=True, random_state=np.random.RandomState(seed)
        )
        pairs = (pair for _ in range(repeats) for pair in grouped.split(rows, y, groups))
    return [(rows[kept], rows[held]) for kept, held in pairs]


def score(method: Method, dataset: Dataset, kept: np.ndarray, held: np.ndarray, seed: int) -> float:
    """Fixed-point accuracy on ``held`` of a model whose every step has seen only ``kept``."""
    part = replace(dataset, splits={"train": kept})
    with quiet():
        return fixed_accuracy(method.train(part, seed), part, held)


def grid(search: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination of the values in ``search``."""
    count = math.prod(len(values) for values in search.values())
    if not 0 < count <= MAX_RUNS:
        raise InputError(f"--search must have from 1 to {MAX_RUNS:,} points, not {count:,}")
    return [
        dict(zip(search, values, strict=True)) for values in itertools.product(*search.values())
    ]


def cross_validate(
    methods: Sequence[Method], dataset: Dataset, cv: tuple[int, int], seed: int
) -> np.ndarray:
    """(methods, folds) accuracies. Every method meets the same folds and starting seeds."""
    if (runs := len(methods) * cv[0] * cv[1]) > MAX_RUNS:
        raise InputError(f"that would train {runs:,} models, past the limit of {MAX_RUNS:,}")
    work = list(itertools.product(methods, enumerate(folds(dataset, cv, seed), seed)))
    scores = [
        score(method, dataset, kept, held, number)
        for method, (number, (kept, held)) in track(work, "Cross-validating")
    ]
    return np.reshape(scores, (len(methods), -1))
