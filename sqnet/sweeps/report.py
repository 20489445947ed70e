"""A sweep's page: the front, the cost of short words, and a command for each good point."""

import math
from functools import partial
from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import (
    EngFormatter,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

from sqnet.graph.network import Graph, Node
from sqnet.reports.html import COLOURS, chart, render
from sqnet.sweeps.choosing import Row
from sqnet.sweeps.papers import paper_point
from sqnet.sweeps.results import SHARES, Sweep

_AXES = {
    "accuracy": "Accuracy",
    "dice": "Dice",
    "r2": "R²",
    "loss": "Loss against float",
    "cycles": "Latency in cycles",
    "size": "Size: mean share of the part",
    "lut": "LUTs",
    "dsp": "DSPs",
    "bram": "BRAM",
    "input_bits": "Input bits",
    "weight_bits": "Weight bits",
    "act_bits": "Activation bits",
}
_AREAS = ("size", "lut", "dsp", "bram")
#: In inches. Two fit side by side on a screen, and on paper.
_CHART = (4.7, 3.7)
#: One for each line of a chart; more lines cannot be told apart.
_MARKERS = "os^Dv>"
#: Lines are set this far apart along the axis of bits, so that none hides another.
_DODGE = 0.07
#: A logarithmic axis reaches this factor past its points, so that it always has a tick.
_MARGIN = 1.5
_GREY = "#8892a0"
#: The most rows that the page lists in full.
MOST_ROWS = 500


def page(sweep: Sweep, title: str, graph: Graph[Node], formats: str) -> bytes:
    rows = [row for row in sweep.rows if not row["error"]]
    paper = paper_point(graph, sweep.target)
    # Every point of a model that came quantised gives the same answers.
    qualities = [] if sweep.came_quantised else [name for name in (sweep.merit, "loss") if name]
    pairs = [(x, y) for y in qualities for x in ("size", "cycles")]
    pairs += [("cycles", name) for name in _AREAS if any(row[name] for row in rows)]

    grid = [row for row in rows if not row["formats"]]
    swept = [x for x in ("weight_bits", "act_bits") if len({row[x] for row in grid}) > 1]
    if len({(r["input_bits"], r["act_bits"]) for r in grid}) > len({r["act_bits"] for r in grid}):
        swept.append("input_bits")
    return render(
        Path(__file__).with_name("report.html.j2"),
        f"Sweep of {title}",
        sweep=sweep,
        fronts=[_chart(partial(_scatter, sweep, rows, paper), x, y) for x, y in pairs if rows],
        lengths=[_chart(partial(_lines, sweep, grid), x, y) for x in swept for y in qualities],
        paper=paper,
        formats=formats,
        most_rows=MOST_ROWS,
    )


def _chart(draw: partial[None], x: str, y: str) -> Markup:
    return chart(partial(draw, x, y), f"{_AXES[y]} against {_AXES[x]}", _CHART)


def _scatter(sweep: Sweep, rows: list[Row], paper: Row, x: str, y: str, figure: Figure) -> None:
    """A marker is filled where what it shows was measured, and hollow where it is estimated."""
    axes, keys = figure.subplots(), []
    method = "area_method" if x in _AREAS or y in _AREAS else "cycles_method"
    groups = [
        ("Other", [row for row in rows if not row["pareto"]], "o", 16, _GREY),
        ("Front", sweep.front, "o", 34, COLOURS[0]),
        ("Recommended", [row for row in rows if row["recommended"]], "*", 260, COLOURS[1]),
        ("Per layer", [row for row in rows if row["formats"]], "s", 30, COLOURS[2]),
        ("Paper", [paper] if x in paper and y in paper else [], "D", 36, COLOURS[-1]),
    ]
    for label, members, marker, size, colour in groups:
        if members:
            faces = ["none" if row.get(method) == "estimated" else colour for row in members]
            xs, ys = ([row[name] for row in members] for name in (x, y))
            axes.scatter(xs, ys, size, marker=marker, facecolors=faces, edgecolors=colour)
            keys.append(Line2D([], [], ls="", marker=marker, color=colour, label=label))
    for label, face in (("Estimated", "none"), ("Measured", "black")):
        if any((row[method] == "estimated") == (label == "Estimated") for row in rows):
            keys.append(Line2D([], [], ls="", marker="o", color="black", mfc=face, label=label))
    _dress(axes, sweep, x, y)
    _legend(figure, [*keys, *axes.get_lines()])


def _lines(sweep: Sweep, rows: list[Row], x: str, y: str, figure: Figure) -> None:
    """A line for each value of the other word length, with the third at its longest."""
    axes = figure.subplots()
    other = "act_bits" if x == "weight_bits" else "weight_bits"
    values = sorted({row[other] for row in rows}, reverse=True)
    values = values[:: math.ceil(len(values) / len(_MARKERS))]
    for place, value in enumerate(values):
        line = [row for row in rows if row[other] == value]
        line.sort(key=lambda row: (row[x], row["input_bits"], row["act_bits"]))
        found = {row[x]: row[y] for row in line}
        dodged = np.array(list(found)) + _DODGE * (place - (len(values) - 1) / 2)
        # Dashes in turn, so that lines on top of one another all show.
        dashes = (-3 * place, (3, 3 * (len(values) - 1))) if len(values) > 1 else "-"
        draw = partial(axes.plot, dodged, list(found.values()), color=COLOURS[place])
        draw(lw=0.5, marker=_MARKERS[place], markersize=5, label=f"{value} bits")
        draw(lw=2, ls=dashes)
    _dress(axes, sweep, x, y)
    _legend(figure, list(axes.get_lines()), _AXES[other])


def _legend(figure: Figure, lines: list[Line2D], title: str | None = None) -> None:
    figure.legend(
        handles=[line for line in lines if not str(line.get_label()).startswith("_")],
        title=title,
        loc="outside upper center",
        ncols=4,
        fontsize=8.5,
        title_fontsize=8.5,
        handletextpad=0.3,
        columnspacing=0.9,
    )


def _dress(axes: Axes, sweep: Sweep, x: str, y: str) -> None:
    if (exact := sweep.reference.get(y)) is not None:
        axes.axhline(exact, color="#5a6675", lw=1, ls="--", label="Float", zorder=0)
    axes.set(
        xlabel=_AXES[x], ylabel=_AXES[y], xscale="log" if x in ("cycles", "size") else "linear"
    )
    if axes.get_xscale() == "log":
        low, high = axes.get_xlim()
        axes.set_xlim(low / _MARGIN, high * _MARGIN)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        shares = FuncFormatter(lambda share, _: f"{100 * share:.3g}%")
        axes.xaxis.set_major_formatter(shares if x in SHARES else EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    if y in SHARES:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if y in _AREAS:
        axes.update_datalim([(axes.get_xlim()[0], 0)], updatex=False)
        axes.autoscale_view()
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
