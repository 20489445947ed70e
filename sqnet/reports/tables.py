"""An evaluation's figures as sentences and tables of text, for the terminal and the page alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqnet.reports.metrics import RATES, percent

Result = Mapping[str, Any]

INTERVALS = "In brackets: 95% Wilson intervals."
#: The most classes that get a confusion matrix.
MAX_MATRIX = 40

_ERRORS = {
    "mae": "Mean absolute error",
    "rmse": "RMS error",
    "max_error": "Largest error",
    "r2": "R²",
}
_OVERLAPS = {
    "dice": "Dice",
    "sample_dice": "Dice, mean of samples",
    "iou": "Intersection over union",
}
_NAMES = {"exact_match": "Every label right", **_OVERLAPS, **RATES, "auc": "AUC", **_ERRORS}
_PER_LABEL = ("sensitivity", "specificity", "precision", "auc")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def sides(result: Result) -> dict[str, Result]:
    """The figures of float, unless the model came quantised, and of fixed point."""
    named = {"Float": result["float"], "Fixed point": result["fixed"]}
    return {name: figures for name, figures in named.items() if figures is not None}


def has_intervals(result: Result) -> bool:
    return result["output"] != "values"


def has_matrix(result: Result) -> bool:
    return result["output"] == "classes" and len(result["labels"]) <= MAX_MATRIX


def class_names(result: Result) -> list[str]:
    """The labels; a bare number reads as a count unless it is called what it is."""
    word = {"classes": "class", "multilabel": "label", "values": "output"}[result["output"]]
    return [f"{word} {name}" if name.isdigit() else name for name in result["labels"]]


def subject(result: Result) -> dict[str, str]:
    """What was scored."""
    rows = "all rows" if result["split"] == "all" else f"the {result['split']} split"
    facts = {
        "Model": f"{result['model']}, as {result['top']} (identity {result['identity']})",
        "Data": f"{result['data']}, {rows}: {result['samples']:,} samples",
    }
    if result["positive"] is not None:
        facts["Positive"] = class_names(result)[result["labels"].index(result["positive"])]
    if result["threshold"] is not None:
        facts["Threshold"] = f"a probability above {result['threshold']:g}"
    return facts


def figure_tables(result: Result) -> list[Table]:
    both, fixed = sides(result), result["fixed"]
    rows = [
        [name, *(_cell(figures, key) for figures in both.values())]
        for key, name in _NAMES.items()
        if key in fixed
    ]
    parts = fixed.get("per_label") or fixed.get("per_output") or []
    title = "Over all labels" if "per_label" in fixed else "Overall"
    tables = [Table(title, ["", *both], rows)]
    if len(parts) > 1:
        tables.append(_parts_table(result, "per_label" if "per_label" in fixed else "per_output"))
    return tables


def layer_table(result: Result) -> Table:
    columns: dict[str, Callable[[Result], str]] = {
        "Tensor": lambda layer: layer["name"],
        "Shape": lambda layer: "×".join(map(str, layer["shape"])),
        "Activation": lambda layer: layer["activation"] or "",
        "Weights": lambda layer: layer["weight_format"] or "",
        "Values": lambda layer: layer["format"],
        "Parameters": lambda layer: f"{layer['parameters']:,}",
        "MACs": lambda layer: f"{layer['macs']:,}",
    }
    if result["float"] is not None:
        columns["Max error"] = lambda layer: f"{layer['max_error']:.2g}"
        columns["Relative"] = lambda layer: percent(layer["relative_error"])
        columns["Clipped"] = lambda layer: f"{layer['clipped']:,} ({layer['clipped_share']:.2%})"
    rows = [[cell(layer) for cell in columns.values()] for layer in result["layers"]]
    total = {"Tensor": "Total", "Parameters": f"{result['parameters']:,}"}
    total["MACs"] = f"{result['macs']:,}"
    return Table("Layers", list(columns), [*rows, [total.get(name, "") for name in columns]])


def closeness(result: Result) -> str:
    """How fixed point differs from float."""
    if result["float"] is None:
        return "The model came quantised, so there is no float model to compare with."
    errors = f"at most {result['max_error']:.2g}, and {result['mean_error']:.2g} on average"
    if result["output"] == "values":
        relative = percent(result["relative_error"])
        return f"Fixed point is within {relative} of float (RMS). A sample's error is {errors}."
    return (
        f"Fixed point shares {percent(result['agreement'])} of float's decisions, and "
        f"{percent(result['class_agreement'])} in the class where it shares fewest. "
        f"Its error in probability is {errors}."
    )


def _parts_table(result: Result, key: str) -> Table:
    both, first = sides(result), result["fixed"][key][0]
    columns = _PER_LABEL if key == "per_label" else [name for name in _NAMES if name in first]
    rows = [
        [name, side, *(_cell(figures[key][index], column) for column in columns)]
        for index, name in enumerate(class_names(result))
        for side, figures in both.items()
    ]
    title = "Each label" if key == "per_label" else "Each output"
    return Table(title, ["", "", *(_NAMES[column] for column in columns)], rows)


def _cell(figures: Result, key: str) -> str:
    value = figures[key]
    if value is None:
        return "n/a"
    if key in ("auc", "r2", *_OVERLAPS):
        return f"{value:.4f}"
    if key in _ERRORS:
        return f"{value:.4g}"
    if interval := figures.get("intervals", {}).get(key):
        return f"{value:.2%} ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"
    return percent(value)
