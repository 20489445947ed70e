"""The FAA-CNN paper's comparison of classifiers, on any set of CT slices."""

from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.golden.comparison import compare
from sqnet.importer.export import to_onnx
from sqnet.importer.loading import load_model
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.reports.figures import evidence
from sqnet.reports.metrics import scores
from sqnet.running import Outputs, run_fixed, run_float
from sqnet.studies.baselines import logistic_regression
from sqnet.studies.experiments import EXPERIMENTS
from sqnet.studies.runs import run_key, store
from sqnet.support.output import replace_file
from sqnet.training.architectures import ARCHITECTURES, CNNS
from sqnet.training.checkpoints import Checkpoints
from sqnet.training.methods import Method
from sqnet.training.threshold import grey_histograms

HISTOGRAM_BINS = 16


def run(
    name: str, folder: Path, dataset: Dataset, options: dict[str, Any], seed: int
) -> dict[str, Any]:
    """Train on the training split, then score each held-out split once."""
    runs = store(folder)
    if name in ARCHITECTURES:
        given = {key: value for key, value in options.items() if name in CNNS or key == "recipe"}
        method = Method.of(name, given)
        key = run_key(name, dataset, method, seed)
        path = runs.path(key, f"-{name}.onnx")
        result = runs.once(key, lambda: _network(method, path, dataset, seed))
    else:
        result = runs.once(run_key(name, dataset), lambda: _histogram(dataset))
    return {"paper": EXPERIMENTS[name].paper, **result}


def _network(method: Method, path: Path, dataset: Dataset, seed: int) -> dict[str, Any]:
    if not path.exists():
        checkpoints = Checkpoints(path.parent)
        replace_file(path, to_onnx(method.train(dataset, seed, checkpoints)))
        checkpoints.discard()
    model = load_model(path)
    quantisation = quantise(calibrate(model, dataset, seed))
    graph = quantisation.graph
    result: dict[str, Any] = {
        "model": f"{path.parent.name}/{path.name}",
        "parameters": sum(map(graph.parameters, graph.nodes)),
        "macs": sum(map(graph.macs, graph.nodes)),
        "training": model.info.training,
    }
    for split, rows in _held_out(dataset):
        floating = run_float(model, dataset, rows)
        fixed = run_fixed(quantisation.model, graph, dataset, rows)
        comparison = compare(model, floating, fixed)
        result[split] = {
            "float": _scores(dataset, rows, floating),
            "fixed": _scores(dataset, rows, fixed),
            "agreement": comparison.agreement,
            "max_error": comparison.max_error,
            "mean_error": comparison.mean_error,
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
