"""The field's figures for each kind of output, as JSON values."""

from typing import Any, assert_never

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.graph.network import Model
from sqnet.reports.metrics import RATES, mean_of_known, scores
from sqnet.running import Outputs

#: The most outputs of a regression that get figures of their own.
MAX_LISTED = 32


def figures(model: Model, dataset: Dataset, y: np.ndarray, run: Outputs) -> dict[str, Any]:
    """How ``run`` scores against ``y``, the truth of the same rows of ``dataset``."""
    match dataset.target:
        case "classes":
            return scores(y, run.decisions, len(model.labels), dataset.positive, evidence(run))
        case "labels":
            return _label_figures(y, run)
        case "masks":
            return _overlap_figures(model, y, run)
        case "values" | "inputs":
            return _error_figures(model, y, run)
        case target:
            assert_never(target)


def evidence(run: Outputs) -> np.ndarray:
    """(samples, classes) values to rank samples by. Two outputs compete, so their gap counts."""
    p = run.probabilities
    return p - p[:, ::-1] if p.shape[1] == 2 else p


def channel_names(model: Model) -> list[str]:
    return list(model.labels or map(str, range(model.graph.score_count)))


def sample_dice(model: Model, y: np.ndarray, run: Outputs) -> np.ndarray:
    """Each sample's Dice, as a mean over channels. Where both masks are empty there is none."""
    truth, predicted = _masks(model, y, run.scores)
    areas = np.ma.masked_equal(truth.sum(axis=1) + predicted.sum(axis=1), 0)
    return (2 * (truth & predicted).sum(axis=1) / areas).mean(axis=1).compressed()


def _masks(model: Model, y: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted masks, (samples, pixels, channels).

    Where the truth gives each pixel exactly one class, the largest channel wins. Otherwise each
    channel is cut on its own: a logit at 0, and anything with an activation at ½.
    """
    graph = model.graph
    shape = (len(y), graph.output_shape.pixels, graph.score_count)
    truth, values = y.reshape(shape) == 1, values.reshape(shape)
    if graph.score_count > 1 and (truth.sum(axis=2) == 1).all():
        return truth, values.argmax(axis=2, keepdims=True) == np.arange(graph.score_count)
    are_logits = graph.output.activation is None and not model.softmax
    return truth, values > (0 if are_logits else 0.5)


def _label_figures(y: np.ndarray, run: Outputs) -> dict[str, Any]:
    each = [
        scores(truth, decided, 2, 1, np.stack([-probability, probability], axis=1))
        for truth, decided, probability in zip(
            y.T, run.decisions.T, run.probabilities.T, strict=True
        )
    ]
    return {
        **{name: mean_of_known(one[name] for one in each) for name in (*RATES, "auc")},
        "exact_match": float((y == run.decisions).all(axis=1).mean()),
        "per_label": each,
    }


def _overlap_figures(model: Model, y: np.ndarray, run: Outputs) -> dict[str, Any]:
    truth, predicted = _masks(model, y, run.scores)
    shared, true_area, predicted_area = (
        mask.sum(axis=1) for mask in (truth & predicted, truth, predicted)
    )
    each = []
    for hits, wanted, found in zip(shared.T, true_area.T, predicted_area.T, strict=True):
        areas = wanted + found
        each.append(
            {
                "dice": _ratio(2 * hits.sum(), areas.sum()),
                "sample_dice": mean_of_known(map(_ratio, 2 * hits, areas)),
                "iou": _ratio(hits.sum(), areas.sum() - hits.sum()),
                "sensitivity": _ratio(hits.sum(), wanted.sum()),
                "precision": _ratio(hits.sum(), found.sum()),
            }
        )
    means = {name: mean_of_known(one[name] for one in each) for name in each[0]}
    return means | {"per_output": each}


def _error_figures(model: Model, y: np.ndarray, run: Outputs) -> dict[str, Any]:
    y = y.reshape(len(y), -1).astype(np.float64)
    result = _errors(y, run.scores)
    if model.graph.output_shape.pixels == 1 and 1 < y.shape[1] <= MAX_LISTED:
        result["per_output"] = list(map(_errors, y.T, run.scores.T))
    return result


def _errors(y: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    error = np.abs(predicted - y)
    unexplained = _ratio(np.square(error).sum(), np.square(y - y.mean(axis=0)).sum())
    return {
        "mae": float(error.mean()),
        "rmse": float(np.sqrt(np.square(error).mean())),
        "max_error": float(error.max()),
        "r2": None if unexplained is None else 1 - unexplained,
    }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
