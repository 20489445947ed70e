"""A model's preprocessing, from raw samples to the graph's input, as `sqnet predict` does it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from . import columns, scaling
from .image import Image


def raw_samples(x: Any, model: Mapping[str, Any]) -> np.ndarray:
    """``x`` as the source model's inputs, (samples, height, width, channels).

    It is an array of one sample or several; a table, as rows of cells, rows by column name or
    columns by name; or, if Pillow is installed, the paths of 8-bit pictures.
    """
    shape, reader = tuple(model["shape"]), model["reader"]
    if isinstance(x, (str, os.PathLike)):
        x = [x]
    if isinstance(x, Sized) and getattr(x, "shape", None) != () and not len(x):
        return np.zeros((0, *shape))
    layout = model["layout"]
    if isinstance(x, (list, tuple)) and x and _is_path(x[0], reader, shape):
        x, layout = [_picture(path, shape, reader) for path in x], "channels_last"
    elif reader.get("columns") or shape[0] * shape[1] == 1:
        unread = [{"name": name} for name in model["features"]]
        x = _table(x, {"columns": unread, **reader})
    x = np.asarray(x)
    if x.dtype.kind not in "biuf" or not np.isfinite(x).all():
        raise ValueError("samples must be finite numbers")
    x = scaling.arranged(x, shape, layout)
    scaling.check_scale(x, reader)
    return scaling.as_floats(x, reader)


def standardised(samples: np.ndarray, image: Image) -> np.ndarray:
    """`raw_samples` as the graph takes them."""
    return (samples - image.offset) * image.scale


def _is_path(item: Any, reader: Mapping[str, Any], shape: tuple[int, ...]) -> bool:
    takes_pictures = shape[0] * shape[1] > 1 and not reader.get("columns")
    return takes_pictures and isinstance(item, (str, os.PathLike))


def _picture(path: Any, shape: tuple[int, ...], reader: Mapping[str, Any]) -> np.ndarray:
    from PIL import Image as Picture
    from PIL import ImageOps

    if reader.get("kind") != "images":
        raise ValueError("the model's pixel scale is not known; generate it with --input-range")
    with Picture.open(path) as picture:
        if picture.mode.startswith(("I", "F")):
            raise ValueError(f"{path} has more than 8 bits; give it as a uint16 array of {shape}")
        if getattr(picture, "n_frames", 1) > 1 and picture.format != "MPO":
            raise ValueError(f"{path} holds several frames; give each slice as a file of its own")
        upright = ImageOps.exif_transpose(picture).convert("L" if shape[2] == 1 else "RGB")
    bilinear = 2  # Pillow's older versions have no other name for it.
    return np.asarray(upright.resize((shape[1], shape[0]), bilinear)).reshape(shape)


def _table(x: Any, reader: Mapping[str, Any]) -> np.ndarray:
    features = reader["columns"]
    if isinstance(x, (list, tuple)) and x and isinstance(x[0], Mapping):
        x = {name: [row.get(name) for row in x] for name in x[0]}
    names = [feature.get("name") for feature in features]
    if hasattr(x, "keys") and all(names):
        keys = list(x.keys())
        header = [str(key) for key in keys]
        places = columns.by_name(header, names)
        if None not in places:
            cells = [np.atleast_1d(x[keys[place]]) for place in places if place is not None]
            return columns.from_cells(cells, features)
        if not columns.in_order(header, names, places):
            raise ValueError(f"the table has no columns called {names[places.index(None)]!r}")
    if isinstance(x, Mapping):
        raise ValueError("the model does not know these columns' names; give rows of cells")
    rows = np.atleast_2d(x)
    if rows.dtype.kind in "biuf":
        return columns.from_array(np.asarray(x), reader)
    if rows.shape[1:] != (columns.cell_count(reader),):
        count = columns.cell_count(reader)
        raise ValueError(f"the model takes rows of {count} cells, not {rows.shape[1:]}")
    return columns.from_cells(columns.picked(list(rows.T), reader), features)
