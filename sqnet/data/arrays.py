"""Arrays, from Python or from an ``.npz``."""

import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data.classes import listed
from sqnet.data.dataset import Dataset, spaced
from sqnet.data.limits import check_archive
from sqnet.data.request import Request
from sqnet.data.splitting import IMAGE_SHARES, SPLIT_NAMES, SPLITS, TABLE_SHARES, fingerprints
from sqnet.driver.columns import from_array
from sqnet.driver.scaling import arranged, as_floats, check_scale
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Shape
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.reader import Reader

MAX_NPZ_BYTES = 8 << 30
#: Larger values overflow the float32 in which models are trained and stored.
MAX_VALUE = 1e30
#: Other names for x and y. MedMNIST uses the first two.
_ROLES = {"images": "x", "labels": "y", "masks": "y"}


@dataclass(eq=False)
class Arrays:
    """Samples in memory, (n, height, width, channels), in the type that they came in."""

    x: np.ndarray
    reader: Reader = field(default_factory=Reader)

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
        return as_floats(self.x[rows], self.reader)


def read_npz(path: Path, request: Request) -> Dataset:
    """``x`` with optional ``y`` and ``groups``, or ``x_train``, ``y_train``, ``x_test``..."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_archive(path, archive.infolist(), MAX_NPZ_BYTES)
        with np.load(path, allow_pickle=False) as npz:
            keys = {_role(key): key for key in npz}
            own = [] if ("x", None) in keys else [name for name in SPLITS if ("x", name) in keys]
            if ("x", None) not in keys and not own:
                raise InputError(f"{path} has no array called x; it has {listed(list(npz))}")
            ends: Sequence[str | None] = own or [None]
            parts = {
                name: [npz[keys[name, end]] for end in ends]
                for name in (("x", "y", "groups") if request.labelled else ("x",))
                if all((name, end) in keys for end in ends)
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


def _role(key: str) -> tuple[str, str | None]:
    """What an array holds and for which split, from ``x``, ``y_test`` or ``train_images``."""
    words = key.lower().split("_")
    splits = [SPLITS[SPLIT_NAMES[word]] for word in words if word in SPLIT_NAMES]
    rest = "_".join(word for word in words if word not in SPLIT_NAMES)
    return _ROLES.get(rest, rest), splits[0] if splits else None


def read_arrays(
    x: Any,
    y: Any,
    request: Request,
    *,
    splits: Mapping[str, np.ndarray] | None = None,
    groups: Any = None,
) -> Dataset:
    reader = request.reader
    with as_input_error():
        x = _finite(from_array(_numbers(x), reader))
    x = as_model_takes(x, request) if request.model else _channels_last(x)
    images = x.shape[1] * x.shape[2] > 1
    if not request.model:
        pixels = images and (x.dtype in (np.uint8, np.uint16) or 0 <= x.min() <= x.max() <= 1)
        reader = replace(reader, kind="images" if pixels else "arrays")
    groups = groups if request.groups is None else request.groups
    if isinstance(groups, str | Path):
        if groups != "none":
            raise InputError("give the groups of arrays as one more array, called groups")
        groups = None
    targets = request.targets(
        None if y is None else labels_of(y, len(x)),
        shares=IMAGE_SHARES if images else TABLE_SHARES,
        splits={name: rows for name, rows in (splits or {}).items() if len(rows)},
        groups=None if groups is None else one_each("groups", groups, len(x)),
        indices=True,
    )
    return request.dataset(Arrays(x, reader), targets, reader)


def labels_of(y: Any, count: int) -> np.ndarray:
    y = np.asarray(y)
    if y.shape[:1] != (count,) or not y.size:
        raise InputError(f"there are {count} samples, but y has the shape {y.shape}")
    return y.astype(str) if y.dtype == object else y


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
    return x


def _finite(x: np.ndarray) -> np.ndarray:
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


def as_model_takes(x: np.ndarray, request: Request) -> np.ndarray:
    """In the layout of the model's input, and not plainly on another scale."""
    assert request.model
    graph = request.model.graph
    if x.dtype == np.int8 and isinstance(graph, QuantGraph) and not graph.input_format.is_plain:
        raise InputError(
            "x is int8, but sqnet quantises samples itself; give the values that its codes "
            f"stand for, (code{-graph.input_format.zero:+}) * {graph.input_format.step:.6g}"
        )
    with as_input_error():
        x = arranged(x, graph.input_shape, request.model.info.layout)
    refuse_other_scale(x[spaced(np.arange(len(x)), graph.input_shape)], request.reader)
    return x


def refuse_other_scale(x: np.ndarray, reader: Reader) -> None:
    try:
        check_scale(x, reader)
    except ValueError as error:
        raise InputError(f"{error}. If it is right as it is, give --any-scale") from None


@contextmanager
def as_input_error(title: object = None) -> Iterator[None]:
    """The code that is shared with the driver knows no `InputError`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{title}: {error}" if title else str(error)) from None
