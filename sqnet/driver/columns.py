"""A table's cells as a model's inputs. `sqnet.data` uses this too, so both read a table alike."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>")
#: Missing among numbers, but a class or a category like any other among words.
NO_NUMBER = ("-", "--", ".", "none", "missing", "unknown")
#: Stands for a word that is none of a column's categories.
UNKNOWN = -1
_MISSING = {text.casefold() for text in MISSING}
_ABBREVIATIONS = {"se": "error"}
#: Names such as 0, x1 and feature_2, which give only a column's place.
_PLACEHOLDER = re.compile(r"(?i)(x|v|f|a|c|col|column|feat|feature|var|attr|input|pixel)?[ _]?\d+")


class Feature(TypedDict, total=False):
    """One column that a model uses."""

    name: str | None
    #: Its place, from 1, in the training table or among an imported pipeline's columns.
    number: int
    #: What stands for a missing cell. Without one, a missing cell is an error.
    fill: Any
    #: A number that means "missing", beside NaN.
    missing: float
    #: Whether the input is not the cell's value but 1 where it is missing.
    indicator: bool
    categories: list[str]
    #: Whether the user asked for it with --keep, though it looks like an identifier.
    kept: bool


def tidy(cell: Any) -> str:
    """A cell as plain text, or "" if it is missing."""
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).replace("−", "-").split())
    return "" if cell is None or text.casefold() in _MISSING else text


def spell(value: Any) -> str:
    """A class as text, in which 1, 1.0 and " 1" are the same, as are `yes` and `yes.`."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = re.sub(r"(?<=\w)\.$", "", " ".join(unicodedata.normalize("NFKC", text).split()))
    return re.sub(r"^\+?(-?\d+)(?:[.,]0*)?$", r"\1", text)


def tokens(name: str | None) -> list[str]:
    """The words of a name, however they are joined."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tidy(name) or name or "")
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def by_name(header: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Each name's place in ``header``. Case, punctuation and then the order of words may differ."""
    found: dict[str, int] = {}
    for spelling in (str, _letters, _sorted_words):
        taken = set(found.values())
        free: dict[str, list[int]] = {}
        for place, name in enumerate(header):
            if place not in taken:
                free.setdefault(spelling(name), []).append(place)
        wanted: dict[str, set[str]] = {}
        for name in names:
            if name not in found:
                wanted.setdefault(spelling(name), set()).add(name)
        for key, (name, *alike) in wanted.items():
            if key and key in free and not alike:
                if len(free[key]) > 1:
                    raise ValueError(f"{len(free[key])} columns are called {name!r}")
                found[name] = free[key][0]
    return [found.get(name) for name in names]


def in_order(header: Sequence[str], names: Sequence[str], places: Sequence[int | None]) -> bool:
    """Whether columns go by position, since no name matches and one side's only number them."""
    numbered = [
        2 * sum(bool(_PLACEHOLDER.fullmatch(name)) for name in side) > len(side)
        for side in (header, names)
    ]
    return any(numbered) and all(place is None for place in places)


def category_indices(cells: Sequence[Any] | np.ndarray, feature: Feature) -> np.ndarray:
    """Each cell's index in the categories; NaN if it is missing, and otherwise `UNKNOWN`."""
    known = {text.casefold(): float(i) for i, text in enumerate(feature["categories"])}
    known[""] = np.nan
    return np.array([known.get(spell(tidy(cell)).casefold(), UNKNOWN) for cell in cells])


def width(feature: Feature) -> int:
    """Two categories are one input, 0 or 1; more have an input each."""
    count = len(feature.get("categories", ()))
    return count if count > 2 else 1


def gaps(values: np.ndarray, feature: Feature) -> np.ndarray:
    return np.isnan(values) | (values == feature.get("missing", np.nan))


def inputs(values: np.ndarray, feature: Feature) -> np.ndarray:
    """(rows, `width`) from a column's numbers or `category_indices`, with its gaps filled."""
    missing, fill = gaps(values, feature), feature.get("fill")
    if feature.get("indicator"):
        return missing[:, None].astype(np.float64)
    if fill is not None:
        categories = feature.get("categories")
        values = np.where(missing, categories.index(fill) if categories else fill, values)
    elif missing.any():
        raise ValueError("is missing, and this model has no value for it")
    if width(feature) == 1:
        return values[:, None]
    return (values[:, None] == np.arange(width(feature))).astype(np.float64)


def cell_count(reader: Mapping[str, Any]) -> int:
    """How many cells a row has that holds nothing but what the model takes."""
    return reader.get("source_columns") or len(reader["columns"])


def picked(row: Sequence[Any], reader: Mapping[str, Any]) -> list[Any]:
    """Of `cell_count` columns, the one for each feature."""
    if not reader.get("source_columns"):
        return list(row)
    return [row[feature["number"] - 1] for feature in reader["columns"]]


def from_array(x: np.ndarray, reader: Mapping[str, Any]) -> np.ndarray:
    """Rows of numbers, with NaN for a missing cell, as the model's inputs."""
    features = reader.get("columns")
    if not features or any("categories" in feature for feature in features):
        return x  # Numbers cannot be words, so these are the inputs themselves.
    marked = any("missing" in feature for feature in features)
    if not (reader.get("source_columns") or marked or np.isnan(x).any()):
        return x
    rows = np.atleast_2d(x)
    if rows.shape[-1] == cell_count(reader) and rows[0].size == rows.shape[-1]:
        return from_cells(picked(list(rows.reshape(len(rows), -1).T), reader), features)
    if reader.get("source_columns"):
        raise ValueError(f"the model takes {cell_count(reader)} features, not {rows.shape[-1]}")
    return x


def from_cells(columns: Sequence[np.ndarray], features: Sequence[Feature]) -> np.ndarray:
    """(rows, inputs) from each feature's cells: numbers, or text with a decimal point."""
    parts, empty = [], np.ones(len(columns[0]), bool)
    for place, feature in enumerate(features):
        name = feature.get("name") or feature.get("number", place + 1)
        try:
            values = _values(columns[place], feature)
        except ValueError as error:
            raise ValueError(f"column {name!r}: {error}") from None
        empty &= np.isnan(values)
        try:
            parts.append(inputs(values, feature))
        except ValueError as error:
            row = gaps(values, feature).argmax() + 1
            raise ValueError(f"row {row}, column {name!r}: a cell {error}") from None
    if len(features) > 1 and empty.any():
        raise ValueError(f"row {empty.argmax() + 1} has no features at all")
    return np.hstack(parts)


def _values(cells: np.ndarray, feature: Feature) -> np.ndarray:
    if "categories" in feature:
        values = category_indices(cells, feature)
        if (values == UNKNOWN).any():
            raise ValueError(f"{cells[values == UNKNOWN][0]} is not in {feature['categories']}")
        return values
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    texts = [str(int(cell)) if isinstance(cell, bool) else tidy(cell) for cell in cells]
    return np.array([np.nan if t.casefold() in ("", *NO_NUMBER) else float(t) for t in texts])


def _letters(name: str) -> str:
    return "".join(tokens(name))


def _sorted_words(name: str) -> str:
    return " ".join(sorted(_ABBREVIATIONS.get(word, word) for word in tokens(name)))
