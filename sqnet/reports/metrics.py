"""Diagnostic statistics as JSON values. Rates are fractions, and None where nothing was counted."""

from collections.abc import Iterable
from typing import Any

import numpy as np

#: The rates of `scores`, with their names in reports.
RATES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "false_positive_rate": "False positive rate",
    "false_negative_rate": "False negative rate",
}


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.2%}"


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def confusion(y: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one."""
    cells = np.asarray(y, np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def wilson(hits: int, count: int) -> list[float] | None:
    """The 95% Wilson interval of a proportion."""
    from scipy.stats import binomtest  # slow to import, and sweeps need only `rates`

    if not count:
        return None
    return [float(end) for end in binomtest(hits, count).proportion_ci(method="wilson")]


def rates(matrix: np.ndarray, positive: int | None) -> dict[str, float | None]:
    """`RATES` of a confusion matrix: ``positive`` against the rest, or with None the class mean."""
    if positive is None:
        each = [rates(matrix, i) for i in np.flatnonzero(matrix.sum(axis=1)).tolist()]
        return {name: mean_of_known(one[name] for one in each) for name in RATES}
    counts = _counts(matrix, positive)
    return {name: hits / count if count else None for name, (hits, count) in counts.items()}


def auc(y: np.ndarray, evidence: np.ndarray, positive: int | None) -> float | None:
    """Area under the ROC curve, from (samples, classes) values that rise with each class's odds."""
    from sklearn.metrics import roc_auc_score

    areas = [
        roc_auc_score(y == i, evidence[:, i])
        for i in (np.unique(y) if positive is None else [positive])
        if 0 < np.count_nonzero(y == i) < len(y)
    ]
    return float(np.mean(areas)) if areas else None


def scores(
    y: np.ndarray,
    predicted: np.ndarray,
    classes: int,
    positive: int | None,
    evidence: np.ndarray | None = None,
) -> dict[str, Any]:
    """`RATES`, Wilson ``intervals``, the ``confusion`` matrix and, given ``evidence``, ``auc``."""
    matrix = confusion(y, predicted, classes)
    counts = _counts(matrix, positive or 0)
    # Neither F1 nor a mean over classes is a proportion of independent trials.
    proportions = ["accuracy"] if positive is None else [name for name in RATES if name != "f1"]
    return {
        **rates(matrix, positive),
        "auc": None if evidence is None else auc(y, evidence, positive),
        "intervals": {name: wilson(*counts[name]) for name in proportions},
        "confusion": matrix.tolist(),
    }


def _counts(matrix: np.ndarray, positive: int) -> dict[str, tuple[int, int]]:
    """The numerator and denominator of each rate."""
    total, tp = int(matrix.sum()), int(matrix[positive, positive])
    fn, fp = int(matrix[positive].sum()) - tp, int(matrix[:, positive].sum()) - tp
    tn = total - tp - fn - fp
    return {
        "accuracy": (int(matrix.trace()), total),
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "precision": (tp, tp + fp),
        "f1": (2 * tp, 2 * tp + fp + fn),
        "false_positive_rate": (fp, tn + fp),
        "false_negative_rate": (fn, tp + fn),
    }
