"""The HTML report of an evaluation. It names no file, and shows no sample but in its maps."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from sqnet.data.dataset import Dataset
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.reports import html, maps
from sqnet.reports.comparison import Comparison, evidence
from sqnet.reports.metrics import RATES
from sqnet.support.output import PathLike, write_file
from sqnet.support.progress import log

#: The most classes that get a ROC curve each, and a confusion matrix.
CURVES, MATRIX = 10, 40
_SIGNATURE = b"Made by sqnet."


def report_path(output: PathLike) -> Path:
    """Where the report goes: ``output``, or ``report.html`` within it if it is a folder."""
    path = Path(output)
    if path.is_dir() or str(output).endswith("/"):
        path /= "report.html"
    if path.is_file() and path.stat().st_size and _SIGNATURE not in path.read_bytes()[-200:]:
        raise InputError(f"{path} is not a report from sqnet, so it will not be replaced")
    return path


def write_report(
    path: Path,
    design: Design,
    dataset: Dataset,
    rows: np.ndarray,
    both: Comparison,
    result: Mapping[str, Any],
) -> None:
    y, history = dataset.truth()[rows], design.model.info.history
    roc = partial(_draw_roc, y=y, both=both, dataset=dataset)
    curve = partial(_draw_history, history=history or [])
    page = html.render(
        Path(__file__).with_name("evaluation.html.j2"),
        f"Evaluation of {design.top}",
        result=result,
        rates=RATES,
        roc=html.chart(roc, "ROC curves", (3.9, 3.6)) if len(np.unique(y)) > 1 else None,
        matrices=len(dataset.labels) <= MATRIX,
        history=history and html.chart(curve, "The training curve", (8, 3)),
        examples=maps.examples(design, dataset, rows),
    )
    write_file(path, page)
    log.info("report: %s", path)


def _draw_roc(figure: Figure, y: np.ndarray, both: Comparison, dataset: Dataset) -> None:
    axes = figure.subplots()
    present = np.unique(y).tolist()
    single = dataset.positive in present
    shown = [i for i in present if i == dataset.positive] or present[:CURVES]
    lines, names = [], []
    for n, index in enumerate(shown):
        for m, run in enumerate((both.floating, both.fixed)):
            false, true, _ = roc_curve(y == index, evidence(run)[:, index])
            colour = html.COLOURS[(m if single else n) % len(html.COLOURS)]
            line = axes.plot(false, true, "--" if m else "-", color=colour)
            if single or not m:
                lines += line
                names.append(("Float", "Fixed point")[m] if single else dataset.labels[index][:24])
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlabel="False positive rate", ylabel="Sensitivity", aspect="equal")
    axes.legend(lines, names, loc="lower right", title=None if single else "Dashed: fixed point")


def _draw_history(figure: Figure, history: Sequence[Mapping[str, float]]) -> None:
    panels = {"Loss": {"loss": "Training", "val_loss": "Validation"}}
    if any("val_accuracy" in entry for entry in history):
        panels["Accuracy"] = {"val_accuracy": "Validation"}
    for place, (title, series) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        for key, name in series.items():
            if points := [(entry["epoch"], entry[key]) for entry in history if key in entry]:
                style = ".-" if len(points) < 60 else "-"
                colour = html.COLOURS[key != "loss"]
                axes.plot(*zip(*points, strict=True), style, label=name, color=colour)
        axes.set(xlabel="Epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
