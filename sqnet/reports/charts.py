"""The charts of an evaluation. Each sums over samples, so none shows one patient's values."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from sklearn.metrics import roc_curve

from sqnet.data.dataset import Dataset
from sqnet.graph.network import Model
from sqnet.reports import html, tables
from sqnet.reports.figures import evidence, sample_dice
from sqnet.reports.html import Figure
from sqnet.reports.layers import Runs

#: The most classes or labels that get a ROC curve each.
CURVES = len(html.COLOURS)
BINS = 30
_NAME_LENGTH = 24
#: Float is wide and pale, so that it shows under a fixed-point line that equals it.
_STYLES: dict[str, dict[str, Any]] = {
    "Float": {"linewidth": 4, "alpha": 0.3},
    "Fixed point": {"linewidth": 1.4},
}

#: For each curve: its name, the truth, and each side's ranking and decisions.
_Roc = tuple[str, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]


def for_result(
    model: Model, dataset: Dataset, rows: np.ndarray, runs: Runs, result: Mapping[str, Any]
) -> Markup | None:
    """ROC curves of decisions; of values, how their errors or overlaps are spread."""
    y, names, sides = dataset.truth(rows), tables.class_names(result), runs.sides
    if dataset.target == "masks":
        spreads = {side: sample_dice(model, y, run) for side, run in sides.items()}
        draw = partial(_draw_spread, spreads=spreads, what="Dice of a sample", counted="Samples")
        return html.chart(draw, "The spread of Dice", (4.6, 3.4))
    if dataset.target in ("values", "inputs"):
        spreads = {side: (run.scores - y).ravel() for side, run in sides.items()}
        draw = partial(_draw_spread, spreads=spreads, what="Result − truth", counted="Values")
        return html.chart(draw, "The spread of errors", (4.6, 3.4))

    curves: list[_Roc] = []
    for index in range(len(names)) if dataset.positive is None else [dataset.positive]:
        if dataset.target == "labels":
            truth = y[:, index] == 1
            ranked = [
                (r.probabilities[:, index], r.decisions[:, index] == 1) for r in sides.values()
            ]
        else:
            truth = y == index
            ranked = [(evidence(r)[:, index], r.decisions == index) for r in sides.values()]
        if truth.any() and not truth.all() and len(curves) < CURVES:
            curves.append((names[index][:_NAME_LENGTH], truth, ranked))
    if not curves:
        return None
    draw = partial(_draw_roc, curves=curves, sides=list(sides), classes=len(names))
    return html.chart(draw, "ROC curves", (4.4, 4.3))


def training(history: Sequence[Mapping[str, float]]) -> Markup:
    return html.chart(partial(_draw_history, history=history), "The training curve", (8, 3))


def _draw_roc(figure: Figure, curves: Sequence[_Roc], sides: Sequence[str], classes: int) -> None:
    axes, single = figure.subplots(), len(curves) == 1
    lines, names = [], []
    for number, (name, truth, ranked) in enumerate(curves):
        for place, (side, (ranking, _)) in enumerate(zip(sides, ranked, strict=True)):
            colour = html.COLOURS[place if single else number]
            line = axes.plot(*roc_curve(truth, ranking)[:2], color=colour, **_STYLES[side])
            if single or side != "Float":
                lines += line
                names.append(side if single else name)
        decided = ranked[-1][1]
        point = axes.plot(decided[~truth].mean(), decided[truth].mean(), "o", mfc=colour, mec="k")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    title = f"ROC: {curves[0][0]} against the rest"
    if not single:
        title = "ROC of each" if len(curves) == classes else f"ROC of {len(curves)} of {classes}"
        title += "; float is pale" if len(sides) > 1 else ""
    axes.set(title=title, xlabel="False positive rate", ylabel="Sensitivity", aspect="equal")
    axes.legend([*lines, *point], [*names, "The design's operating point"], loc="lower right")


def _draw_spread(
    figure: Figure, spreads: Mapping[str, np.ndarray], what: str, counted: str
) -> None:
    axes = figure.subplots()
    edges = np.histogram_bin_edges(np.concatenate(list(spreads.values())), BINS)
    for side, values in spreads.items():
        axes.stairs(np.histogram(values, edges)[0], edges, label=side, **_STYLES[side])
    axes.set(title=what, ylabel=counted)
    axes.legend()


def _draw_history(figure: Figure, history: Sequence[Mapping[str, float]]) -> None:
    panels = {"Loss": {"loss": "Training", "val_loss": "Validation"}}
    if any("val_accuracy" in entry for entry in history):
        panels["Accuracy"] = {"val_accuracy": "Validation"}
    colours = {"Training": html.COLOURS[0], "Validation": html.COLOURS[1]}
    for place, (title, series) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        for key, name in series.items():
            if points := [(entry["epoch"], entry[key]) for entry in history if key in entry]:
                style = ".-" if len(points) < 60 else "-"
                axes.plot(*zip(*points, strict=True), style, label=name, color=colours[name])
        axes.set(xlabel="Epoch", ylabel=title)
        axes.locator_params(axis="x", integer=True)
        axes.legend()
