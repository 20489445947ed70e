"""Scoring a design on labelled data, in float and in fixed point."""

from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.data.loading import load
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.reports.comparison import compare, evidence
from sqnet.reports.metrics import scores
from sqnet.support.output import PathLike


def evaluate(
    design: Design | PathLike,
    data: Any = None,
    *,
    split: str | None = None,
    output: PathLike | None = None,
    label: str | int | None = None,
    positive: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """The figures of a design on ``data``, as JSON values; ``output`` names an HTML report.

    ``split`` defaults to ``test`` where there is one, else to ``all``. ``data`` defaults to a
    bundled model's own, and is read as by `sqnet.data.loading.load`.
    """
    design = Design.load(design)
    model = design.model
    if data is None and (data := model.info.data) is None:
        raise InputError("this design needs --data: samples with their classes")
    if output is not None:
        from sqnet.reports import page  # matplotlib is slow to import

        target = page.report_path(output)
    dataset = load(data, model=model, label=label, positive=positive, seed=seed)
    split = split or dataset.first_split("test")
    rows = dataset.rows(split, strict=True)
    y = dataset.truth()[rows]

    both = compare(design, dataset, rows)
    errors = np.abs(both.fixed.probabilities - both.floating.probabilities).max(axis=1)
    result: dict[str, Any] = {
        "split": split,
        "samples": len(rows),
        "labels": list(model.labels),
        "positive": None if dataset.positive is None else model.labels[dataset.positive],
        "synthetic": bool(dataset.synthetic or model.info.synthetic),
        **{
            name: scores(y, run.decisions, len(model.labels), dataset.positive, evidence(run))
            for name, run in (("float", both.floating), ("fixed", both.fixed))
        },
        "agreement": float(np.mean(both.fixed.decisions == both.floating.decisions)),
        "max_error": float(errors.max()),
        "mean_error": float(errors.mean()),
        "parameters": sum(layer["parameters"] for layer in both.layers),
        "macs": sum(layer["macs"] for layer in both.layers),
        "layers": both.layers,
    }
    result["notes"] = _notes(model, dataset, rows, result)
    if output is not None:
        page.write_report(target, design, dataset, rows, both, result)
    return result


def _notes(model: Model, dataset: Dataset, rows: np.ndarray, result: dict[str, Any]) -> list[str]:
    """What a reader must know before quoting the figures."""
    notes = []
    if dataset.synthetic:
        notes.append("The data is synthetic, so these figures say nothing about real patients.")
    if model.info.synthetic:
        notes.append("The model was trained on synthetic data only.")
    if not model.info.split:
        notes.append("sqnet did not train this model, so cannot tell if it has seen these samples.")
    elif not (dataset.splits or model.info["split"]["seen"]):
        notes.append("The training rows were too alike to tell whether any of them is among these.")
    elif trained := int(np.isin(rows, dataset.splits.get("train", [])).sum()):
        notes.append(f"{trained:,} of these are in the training split, so this is no test.")
    if dataset.groups is not None and (count := len(np.unique(dataset.groups[rows]))) < len(rows):
        notes.append(
            f"The samples come from {count:,} groups. The intervals take them as independent, "
            "so they are too narrow."
        )
    if dataset.positive is None:
        notes.append("No class is positive (see --positive), so rates are means over the classes.")
    if len(model.labels) == 2 and result["float"]["intervals"]["accuracy"][1] < 0.5:
        notes.append("Accuracy is below chance: are the data's classes in the model's order?")
    return notes
