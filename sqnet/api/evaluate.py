"""Scoring a design on labelled data, in float and in fixed point."""

import os
import shlex
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.data.loading import load
from sqnet.data.options import Reading
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.outputs import Classes
from sqnet.reports.figures import channel_names, figures
from sqnet.reports.layers import run_both
from sqnet.support.output import PathLike, check_file


def evaluate(
    design: Design | PathLike,
    data: Any = None,
    *,
    split: str | None = None,
    output: PathLike | None = None,
    title: str | None = None,
    embed_samples: bool = False,
    positive: str | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> dict[str, Any]:
    """The figures of a design on ``data``, as JSON values; ``output`` names an HTML report.

    ``split`` defaults to ``test`` where there is one, else to ``all``. ``data`` defaults to a
    bundled model's own, and is read as by `sqnet.data.loading.load`. The report shows samples of
    it only with ``embed_samples``.
    """
    design = Design.load(design)
    model = design.model
    if data is None and (data := model.info.data) is None:
        raise InputError("this design needs --data: samples with their right answers")
    target = None if output is None else _report_path(output)
    dataset = load(data, model=model, positive=positive, seed=seed, **reading)
    split = split or dataset.first_split("test")
    rows = dataset.rows(split, strict=True)
    y = dataset.truth(rows)

    runs = run_both(design, dataset, rows)
    result: dict[str, Any] = {
        "model": _model_name(design),
        "top": design.top,
        "identity": design.identity,
        "output": model.graph.kind.name,
        "threshold": (design.details.options or {}).get("threshold"),
        "data": _data_name(data, dataset),
        "split": split,
        "samples": len(rows),
        "labels": channel_names(model),
        "positive": None if dataset.positive is None else model.labels[dataset.positive],
        "synthetic": dataset.synthetic or model.info.synthetic,
        "float": runs.floating and figures(model, dataset, y, runs.floating),
        "fixed": figures(model, dataset, y, runs.fixed),
        **runs.differences,
        "parameters": sum(layer["parameters"] for layer in runs.layers),
        "macs": sum(layer["macs"] for layer in runs.layers),
        "layers": runs.layers,
    }
    result["notes"] = _notes(model, dataset, rows, result)
    if target is not None:
        from sqnet.reports import page  # matplotlib is slow to import

        page.write_report(
            target, design, dataset, rows, runs, result, title=title, embed_samples=embed_samples
        )
    return result


def _report_path(output: PathLike) -> Path:
    """``output``, or ``report.html`` within it if it is a folder."""
    path = Path(output)
    if path.is_dir() or str(output).endswith("/"):
        path /= "report.html"
    check_file(path, "report")
    return path


def _model_name(design: Design) -> str:
    """As ``generate`` was given it."""
    command = design.details.command
    return shlex.split(command)[2].strip("<>") if command else "a model"


def _data_name(data: Any, dataset: Dataset) -> str:
    """A collection's own name. What holds a single patient may be named after them."""
    if not isinstance(data, str | os.PathLike):
        return "data from Python"
    patients = len(dataset) if dataset.groups is None else len(np.unique(dataset.groups))
    return Path(data).absolute().name if patients > 1 else "one patient's data"


def _notes(model: Model, dataset: Dataset, rows: np.ndarray, result: dict[str, Any]) -> list[str]:
    """What a reader must know before quoting the figures."""
    notes = []
    if dataset.synthetic:
        notes.append("The data is synthetic, so these figures say nothing about real patients.")
    if model.info.synthetic:
        notes.append("The model was trained on synthetic data only.")
    if dataset.caveat:
        notes.append(dataset.caveat)
    elif trained := int(np.isin(rows, dataset.splits.get("train", [])).sum()):
        notes.append(f"{trained:,} of these are in the training split, so this is no test.")
    if dataset.target == "inputs":
        notes.append("The data has no targets, so each result is scored against its own sample.")
    has_intervals = dataset.target in ("classes", "labels")
    groups = len(rows) if dataset.groups is None else len(np.unique(dataset.groups[rows]))
    if has_intervals and groups < len(rows):
        notes.append(
            f"The samples come from {groups:,} groups. The intervals take them as independent, "
            "so they are too narrow."
        )
    if not isinstance(model.graph.kind, Classes):
        return notes
    if dataset.positive is None:
        notes.append("No class is positive (see --positive), so rates are means over the classes.")
    if len(model.labels) == 2 and result["fixed"]["intervals"]["accuracy"][1] < 0.5:
        notes.append("Accuracy is below chance: are the data's classes in the model's order?")
    return notes
