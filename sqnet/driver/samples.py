"""A model's preprocessing, from raw samples to input codes, as `sqnet predict` does it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .image import Image

_MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null", "<na>")


def raw_samples(x: Any, model: Mapping[str, Any]) -> np.ndarray:
    """``x`` as (samples, height, width, channels), not yet scaled.

    It is an array of one sample or several; a table, as rows of cells, rows by column name or
    columns by name; or, if Pillow is installed, the paths of pictures.
    """
    height, width, channels = shape = tuple(model["shape"])
    if isinstance(x, (str, os.PathLike)):
        x = [x]
    if model["reader"].get("kind") == "images" and not isinstance(x, np.ndarray):
        x = [_picture(item, shape) if isinstance(item, (str, os.PathLike)) else item for item in x]
    elif height * width == 1:
        x = _table(x, model["reader"].get("columns") or [{"name": n} for n in model["features"]])
    x = np.asarray(x)
    if x.dtype.kind not in "biuf" or not np.isfinite(x).all():
        raise ValueError("samples must be finite numbers")

    first = (channels, height, width)
    if x.shape in (shape, first) or (x.shape == shape[:2] and channels == 1):
        x = x[None]
    if x.shape[1:] == first and (first != shape or model["layout"] == "channels_first"):
        x = x.transpose(0, 2, 3, 1)
    if not x.ndim or x.shape[1:] not in (shape, tuple(n for n in shape if n > 1) or (1,)):
        takes = f"{channels} features" if height * width == 1 else f"images of {shape}"
        raise ValueError(f"the model takes {takes}, not an array of {x.shape}")
    if _full_scale(x, model) == 1 and model["reader"].get("kind") == "images" and (x > 2).any():
        raise ValueError("the model takes pixels from 0 to 1, or as uint8 or uint16")
    return x.reshape(-1, *shape)


def standardised(samples: np.ndarray, image: Image) -> np.ndarray:
    """What the graph takes, as floats."""
    _, height, width, _ = samples.shape
    x = samples.astype(np.float64 if height * width == 1 else np.float32)
    return (x / _full_scale(samples, image.model) - image.offset) * image.scale


def encode(samples: np.ndarray, image: Image) -> np.ndarray:
    """The codes of each input beat. A model may leave the design's last inputs unused."""
    fmt, (_, height, width, channels) = image.hardware["input_format"], samples.shape
    x: np.ndarray = samples.astype(np.float64 if height * width == 1 else np.float32)
    x = (x / _full_scale(samples, image.model) - image.offset) * image.scale
    x = x.astype(np.float64) * 2.0 ** fmt["frac"]
    x += 0.5 if image.hardware["rounding"] == "nearest" else 0
    top = 1 << fmt["bits"] - fmt["signed"]
    codes = np.clip(np.floor(x), -top if fmt["signed"] else 0, top - 1)
    return codes.astype(np.int64).reshape(-1, channels)


def _full_scale(x: np.ndarray, model: Mapping[str, Any]) -> int:
    """sqnet's own image models take pixels from 0 to 1; others take what their owner gave them."""
    scaled = model["reader"].get("kind") == "images" and x.dtype in (np.uint8, np.uint16)
    return int(np.iinfo(x.dtype).max) if scaled else 1


def _picture(path: Any, shape: tuple[int, ...]) -> np.ndarray:
    from PIL import Image as Picture
    from PIL import ImageOps

    with Picture.open(path) as picture:
        if picture.mode.startswith(("I", "F")):
            raise ValueError(f"{path} has more than 8 bits; give it as a uint16 array of {shape}")
        upright = ImageOps.exif_transpose(picture).convert("L" if shape[2] == 1 else "RGB")
    # Pillow's older versions have no other name for 2, its bilinear filter.
    return np.asarray(upright.resize((shape[1], shape[0]), 2)).reshape(shape)


def _table(x: Any, columns: Sequence[Mapping[str, Any]]) -> np.ndarray:
    if isinstance(x, (list, tuple)) and x and isinstance(x[0], Mapping):
        x = {name: [row.get(name) for row in x] for name in x[0]}
    if hasattr(x, "keys") and all(column.get("name") for column in columns):
        cells = [np.atleast_1d(x[_key(x, column["name"])]) for column in columns]
    else:
        rows = np.atleast_2d(x)
        words = any("categories" in column for column in columns)
        if rows.shape[1:] != (len(columns),) or (words and rows.dtype.kind in "biuf"):
            if rows.dtype.kind in "biuf":
                return rows  # the model's inputs themselves
            raise ValueError(f"the model takes rows of {len(columns)} cells, not {rows.shape[1:]}")
        cells = list(rows.T)
    parts = [_column(cells[i], column, i + 1) for i, column in enumerate(columns)]
    return np.hstack(parts)


def _key(table: Any, name: str) -> Any:
    """The column called ``name``, failing that without regard to case or punctuation."""

    def plain(text: Any) -> str:
        return re.sub(r"[\W_]+", "", str(text).casefold())

    keys = list(table.keys())
    found = [k for k in keys if k == name] or [k for k in keys if plain(k) == plain(name)]
    if len(found) != 1:
        raise ValueError(f"the table has {len(found) or 'no'} columns called {name!r}")
    return found[0]


def _column(cells: np.ndarray, column: Mapping[str, Any], number: int) -> np.ndarray:
    """Empty cells are filled in as in training. More than two categories get an input each."""
    name, fill, categories = (
        column.get("name") or number,
        column.get("fill"),
        column.get("categories"),
    )
    if categories:
        known = dict.fromkeys((*_MISSING, *map(_plain, column["untrained"])), np.nan)
        known.update((_plain(text), index) for index, text in enumerate(categories))
        values = np.array([known.get(_plain(cell), -1) for cell in cells], np.float64)
        if (values == -1).any():
            raise ValueError(f"column {name!r}: {cells[values == -1][0]} is not in {categories}")
        fill = categories.index(fill)
    elif cells.dtype.kind in "biuf":
        values = cells.astype(np.float64)
    else:
        try:
            values = np.array([np.nan if _plain(c) in _MISSING else float(c) for c in cells])
        except ValueError as error:
            raise ValueError(f"column {name!r}: {error}") from None
    if np.isnan(values).any():
        if fill is None:
            raise ValueError(f"column {name!r} has an empty cell, and the model no value for it")
        values[np.isnan(values)] = fill
    if categories and len(categories) > 2:
        return values[:, None] == np.arange(len(categories))
    return values[:, None]


def _plain(cell: Any) -> str:
    return (
        "" if cell is None else re.sub(r"(?<=\d)\.0$", "", " ".join(str(cell).split())).casefold()
    )
