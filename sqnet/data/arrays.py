"""Arrays, from Python or from an ``.npz``."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data.classes import listed
from sqnet.data.dataset import Dataset
from sqnet.data.limits import check_archive
from sqnet.data.request import Request
from sqnet.data.splitting import IMAGE_SHARES, SPLITS, TABLE_SHARES, fingerprints
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.ops import Shape

MAX_NPZ_BYTES = 8 << 30
#: Larger values overflow the float32 in which models are trained and stored.
MAX_VALUE = 1e30


@dataclass(eq=False)
class Arrays:
    """Samples in memory, (n, height, width, channels), in the type that they came in."""

    x: np.ndarray
    #: The value that stands for 1.
    full_scale: int = 1

    def __post_init__(self) -> None:
        self.shape = Shape(*self.x.shape[1:])

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def keys(self) -> np.ndarray:
        # Narrowed to float32, a row hashes alike whichever program parsed its digits.
        step = max(1, 2**20 // math.prod(self.shape))
        blocks = (self.x[start : start + step] for start in range(0, len(self), step))
        return fingerprints(row for b in blocks for row in (b + 0).astype("<f4", order="C"))

    def take(self, rows: np.ndarray) -> np.ndarray:
        x = self.x[rows].astype(np.float64 if self.shape.pixels == 1 else np.float32)
        return x / self.full_scale


def read_npz(path: Path, request: Request) -> Dataset:
    """``x`` with optional ``y`` and ``groups``, or ``x_train``, ``y_train``, ``x_test``..."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_archive(path, archive.infolist(), MAX_NPZ_BYTES)
        with np.load(path, allow_pickle=False) as npz:
            keys = {key.lower(): key for key in npz}
            own = [] if "x" in keys else [name for name in SPLITS if f"x_{name}" in keys]
            if "x" not in keys and not own:
                raise InputError(f"{path} has no array called x; it has {listed(list(npz))}")
            ends = [f"_{name}" for name in own] or [""]
            parts = {
                name: [npz[keys[name + end]] for end in ends]
                for name in ("x", "y", "groups")
                if all(name + end in keys for end in ends) and (request.labelled or name == "x")
            }
        whole = {name: np.concatenate(p) if own else p[0] for name, p in parts.items()}
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and numpy each have their own
        reason = "it holds Python objects" if "allow_pickle" in str(error) else error
        raise InputError(f"{path} cannot be read as an .npz of plain arrays: {reason}") from None
    stops = np.cumsum([0, *(len(part) for part in parts["x"] if own)])
    splits = {name: np.arange(stops[i], stops[i + 1]) for i, name in enumerate(own)}
    try:
        return read_arrays(
            whole["x"], whole.get("y"), request, splits=splits, groups=whole.get("groups")
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_arrays(
    x: Any,
    y: Any,
    request: Request,
    *,
    labels: Sequence[str] | None = None,
    splits: Mapping[str, Any] | None = None,
    groups: Any = None,
) -> Dataset:
    x = _numbers(x)
    x = as_model_takes(x, request.model) if request.model else _channels_last(x)
    images = x.shape[1] * x.shape[2] > 1
    # An imported model takes the numbers that its owner gave it; sqnet's own take pixels in 0..1.
    scaled = images and x.dtype in (np.uint8, np.uint16)
    if request.model:
        scaled &= request.reader.get("kind") == "images"
        if request.reader.get("kind") == "images" and not scaled and np.abs(x).max() > 2:
            raise InputError(
                f"x reaches {np.abs(x).max():g}, but the model takes pixels from 0 to 1; "
                "scale them, or save them as uint8 or uint16"
            )
    groups = groups if request.groups is None else request.groups
    if isinstance(groups, str | Path):
        if groups != "none":
            raise InputError("give the groups of arrays as one more array, called groups")
        groups = None
    targets = request.targets(
        None if y is None else _classes(y, len(x), labels),
        names=labels and [str(label) for label in labels],
        shares=IMAGE_SHARES if images else TABLE_SHARES,
        splits=_checked_splits(splits or {}, len(x)),
        groups=None if groups is None else one_each("groups", groups, len(x)),
        indices=True,
    )
    source = Arrays(x, np.iinfo(x.dtype).max if scaled else 1)
    pixels = scaled or (images and x.min() >= 0 and x.max() <= 1)
    return request.dataset(source, targets, {"kind": "images" if pixels else "arrays"})


def one_each(name: str, values: Any, count: int) -> np.ndarray:
    values = np.asarray(values)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(f"there are {count} samples, but {name} has the shape {values.shape}")
    return values.ravel().astype(str) if values.dtype == object else values.ravel()


def _numbers(x: Any) -> np.ndarray:
    try:
        x = np.asarray(x)
        x = x.astype(np.float64) if x.dtype == object else x
    except (TypeError, ValueError) as error:
        raise InputError(f"x is not an array of numbers: {error}") from None
    if x.dtype.kind not in "biuf":
        raise InputError(f"x must hold real numbers, not {x.dtype}")
    if not (x.size and x.ndim):
        raise InputError(f"x holds no samples: its shape is {x.shape}")
    if not -MAX_VALUE < float(x.min()) <= float(x.max()) < MAX_VALUE:
        place = np.unravel_index(np.argmin(np.abs(x) < np.float64(MAX_VALUE)), x.shape)
        value = "NaN" if np.isnan(x[place]) else x[place]
        raise InputError(f"x[{', '.join(map(str, place))}] is {value}, which no model can take")
    return x


def _channels_last(x: np.ndarray) -> np.ndarray:
    if x.ndim == 2:
        return x[:, None, None, :]
    if x.ndim == 3:
        return x[..., None]
    if x.ndim == 4:
        return x.transpose(0, 2, 3, 1) if x.shape[1] < x.shape[3] > 4 else x
    raise InputError(f"x must be (samples, features) or a stack of images, not {x.shape}")


def as_model_takes(x: np.ndarray, model: Model) -> np.ndarray:
    shape = height, width, channels = model.graph.input_shape
    size, first = math.prod(shape), (channels, height, width)
    if x.ndim == 1 or x.shape == shape[:2]:
        x = x[:, None] if size == 1 else x[None]
    got = x.shape[1:]
    if math.prod(got) == size:
        flat = len(got) == 1 or shape.pixels == 1 or (channels == 1 and got == shape[:2])
        if got == first != shape or (
            (flat or got == first) and model.info.layout == "channels_first"
        ):
            return x.reshape(-1, *first).transpose(0, 2, 3, 1)
        if flat or got == shape:
            return x.reshape(-1, *shape)
    takes = f"{channels} features" if shape.pixels == 1 else f"images of {shape}"
    has = f"{got[0]} features" if len(got) == 1 else f"samples of {'×'.join(map(str, got))}"
    raise InputError(f"the model takes {takes}, but x has {has}")


def _classes(y: Any, count: int, labels: Sequence[str] | None) -> np.ndarray:
    y = np.asarray(y)
    one_hot = y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()
    y = one_each("y", y.argmax(axis=1) if one_hot else y, count)
    if y.dtype.kind == "f" and len(bad := np.flatnonzero(~np.isfinite(y) | (y != y.round()))):
        raise InputError(f"y[{bad[0]}] is {y[bad[0]]}, which is not a class")
    if y.dtype.kind == "b":
        y = y.astype(np.int64)
    if not labels:
        return y
    keys = np.array(labels) if y.dtype.kind == "U" else np.arange(len(labels))
    if len(bad := np.flatnonzero(~np.isin(y, keys))):
        raise InputError(f"y[{bad[0]}] is {y[bad[0]]}, which is not one of {listed(labels)}")
    return keys.argsort()[np.searchsorted(np.sort(keys), y)]


def _checked_splits(splits: Mapping[str, Any], count: int) -> dict[str, np.ndarray]:
    if unknown := [name for name in splits if name not in SPLITS]:
        raise InputError(f"splits are called train, val or test, not {listed(unknown)}")
    checked = {name: np.asarray(rows, np.int64) for name, rows in splits.items() if len(rows)}
    rows = np.concatenate([np.empty(0, np.int64), *checked.values()])
    if len(np.unique(rows)) < len(rows) or ((rows < 0) | (rows >= count)).any():
        raise InputError(f"splits must hold rows from 0 to {count - 1}, and none of them twice")
    return checked
