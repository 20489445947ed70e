"""The FAA-CNN paper's comparison of classifiers, on any set of CT slices."""

from pathlib import Path
from typing import Any

import numpy as np

from sqnet.api.train import train
from sqnet.data.dataset import Dataset
from sqnet.importer.loading import load_model
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.reports.figures import evidence
from sqnet.reports.metrics import scores
from sqnet.running import Outputs, run_fixed, run_float
from sqnet.studies.baselines import logistic_regression
from sqnet.studies.runs import once, run_path
from sqnet.training.architectures import CNNS
from sqnet.training.methods import Method
from sqnet.training.threshold import grey_histograms

#: Each experiment, with the accuracy that the paper reports on its own fibrosis set.
EXPERIMENTS = {
    "faa-cnn": 0.9782,
    "faa-cnn-no-attention": 0.9603,
    "faa-cnn-no-fusion": 0.9526,
    "base-cnn": 0.9013,
    "threshold": 0.82,
    "grey-histogram": None,
}
HISTOGRAM_BINS = 16


def run(
    name: str, folder: Path, dataset: Dataset, options: dict[str, Any], seed: int
) -> dict[str, Any]:
    """Train on the training split, then score each held-out split once."""
    if name == "grey-histogram":
        result = once(run_path(folder, name, dataset), lambda: _histogram(dataset))
    else:
        given = {key: value for key, value in options.items() if name in CNNS or key == "recipe"}
        path = run_path(folder, name, dataset, Method.of(name, given), seed).with_suffix(".onnx")
        result = once(path, lambda: _network(name, path, dataset, given, seed))
    return {"paper": EXPERIMENTS[name], **result}


def _network(
    name: str, path: Path, dataset: Dataset, options: dict[str, Any], seed: int
) -> dict[str, Any]:
    if not path.exists():
        train(name, path, data=dataset, seed=seed, **options)
    model = load_model(path)
    graph = quantise(calibrate(model, dataset, seed)).graph
    result: dict[str, Any] = {
        "model": f"{path.parent.name}/{path.name}",
        "parameters": sum(map(graph.parameters, graph.nodes)),
        "macs": sum(map(graph.macs, graph.nodes)),
        "training": model.info["training"],
    }
    for split, rows in _held_out(dataset):
        floating, fixed = run_float(model, dataset, rows), run_fixed(model, graph, dataset, rows)
        errors = np.abs(fixed.probabilities - floating.probabilities).max(axis=1)
        result[split] = {
            "float": _scores(dataset, rows, floating),
            "fixed": _scores(dataset, rows, fixed),
            "agreement": float(np.mean(fixed.decisions == floating.decisions)),
            "max_error": float(errors.max()),
            "mean_error": float(errors.mean()),
        }
    return result


def _histogram(dataset: Dataset) -> dict[str, Any]:
    x, rows = grey_histograms(dataset, dataset.rows("all"), HISTOGRAM_BINS), dataset.rows("train")
    fitted, result = logistic_regression(x[rows], dataset.truth()[rows]), {}
    for split, rows in _held_out(dataset):
        p = fitted.predict_proba(x[rows])
        result[split] = {"float": _scores(dataset, rows, Outputs(p.argmax(axis=1), p, p))}
    return result


def _held_out(dataset: Dataset) -> list[tuple[str, np.ndarray]]:
    return [(split, rows) for split, rows in dataset.splits.items() if split != "train"]


def _scores(dataset: Dataset, rows: np.ndarray, run: Outputs) -> dict[str, Any]:
    y = dataset.truth()[rows]
    return scores(y, run.decisions, len(dataset.labels), dataset.positive, evidence(run))
