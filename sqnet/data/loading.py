"""The one way in for data of every kind."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sqnet.data import classes, dicom, images, pixels
from sqnet.data.arrays import read_arrays, read_npz, refuse_other_scale
from sqnet.data.bundled import read_phantom, read_wbc
from sqnet.data.dataset import Dataset, Samples, spaced
from sqnet.data.folders import read_images
from sqnet.data.options import Reading
from sqnet.data.request import Request
from sqnet.driver.scaling import describe_pixels
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.reader import Reader

BUNDLED = {"wbc": read_wbc, "phantom": read_phantom}


def load(
    source: Any,
    *,
    model: Model | None = None,
    positive: classes.Positive = None,
    groups: Any = None,
    size: int | tuple[int, ...] | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Dataset:
    """Read ``wbc``, ``phantom``, a table, an ``.npz``, a folder or zip of images, or (x, y).

    A pandas data frame is read as a table.

    Without a ``model`` the data is for training: it is split by ``seed`` unless it brings
    splits. With one, it is read as that model's training data was, ``y`` indexes the
    model's labels, and no split is made up; `Dataset.truth` says why if ``y`` is None.

    ``positive`` names the positive class, or several to merge. ``groups`` keeps patients within
    one split: a table's column, a regular expression or table for image paths, or a value for each
    sample. ``size`` is the side of images, or (height, width) or (height, width, channels).
    """
    return _read(source, Request(model, reading, positive, groups, size, seed))


def read_inputs(paths: Any, model: Model, **reading: Unpack[Reading]) -> Dataset:
    """Samples to predict, in order: a list of files and folders, or any one source of `load`."""
    several = isinstance(paths, list | tuple) and all(
        isinstance(path, str | os.PathLike) for path in paths
    )
    sources = paths if several else [paths]
    if not sources:
        raise InputError("there is nothing to predict: give an image, a table or an .npz")
    parts = [_read(source, Request(model, reading, labelled=False)) for source in sources]
    names = [
        name
        for source, part in zip(sources, parts, strict=True)
        for name in part.names or _row_names(source, len(part))
    ]
    joined = _Joined([part.source for part in parts]) if parts[1:] else parts[0].source
    return replace(parts[0], source=joined, names=names, y=None, splits={}, groups=None)


def _read(source: Any, request: Request) -> Dataset:
    if isinstance(source, Dataset):
        return _adopt(source, request)
    if not isinstance(source, str | os.PathLike):
        x, y = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
        if not hasattr(x, "iloc") or x.ndim != 2:
            return read_arrays(x, y, request)
        from sqnet.data.tables import read_frame

        return read_frame(x, y, request)

    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if str(source) in BUNDLED and (isinstance(source, str) or not path.exists()):
        return BUNDLED[str(source)](request)
    if not str(source) or not path.exists():
        raise InputError(f"{source} does not exist; data is a file, a folder, wbc or phantom")
    if path.is_dir() or suffix in (".zip", *images.SUFFIXES):
        return read_images(path, request)
    if suffix == ".npz":
        return read_npz(path, request)
    with path.open("rb") as file:
        if dicom.is_dicom(file.read(132)):
            return read_images(path, request)
    from sqnet.data.tables import read_table  # pandas is slow to import

    return read_table(path, request)


def _adopt(dataset: Dataset, request: Request) -> Dataset:
    """A data set that is already read, with its classes in the order that is now wanted."""
    model = request.model
    if not model and request.positive is None:
        return dataset
    reader = dataset.reader
    if model:
        _check_suits(dataset, model, request.reader)
        reader = request.reader if request.reader.kind else replace(reader, classes={})
    if dataset.target != "classes":
        # These are already in the order of a model's last tensor.
        return replace(dataset, reader=reader)
    targets = request.targets(
        dataset.y,
        names=dataset.labels,
        shares={},
        splits=dataset.splits,
        groups=dataset.groups,
        default=dataset.positive,
    )
    if dataset.y is None:
        targets = replace(targets, unlabelled=dataset.unlabelled)
    more = {"names": dataset.names, "synthetic": dataset.synthetic}
    return request.dataset(dataset.source, targets, reader, **more)


def _check_suits(dataset: Dataset, model: Model, reader: Reader) -> None:
    if dataset.shape != model.graph.input_shape:
        raise InputError(
            f"the model takes samples of {model.graph.input_shape}, not {dataset.shape}"
        )
    if pixels.disagree(dataset.reader, reader):
        raise InputError(
            f"the model takes {describe_pixels(reader)}, but the data set was read as "
            f"{describe_pixels(dataset.reader)}; load it with this model"
        )
    rows = spaced(dataset.rows(dataset.first_split("train", "val")), dataset.shape)
    refuse_other_scale(dataset.samples(rows), reader)


def _row_names(source: Any, count: int) -> list[str]:
    title = f"{source}:" if isinstance(source, str | os.PathLike) else ""
    return [f"{title}{row}" for row in range(1, count + 1)]


@dataclass(eq=False)
class _Joined:
    """Several sources, one after another."""

    parts: Sequence[Samples]

    def __post_init__(self) -> None:
        self.shape = self.parts[0].shape
        self._starts = np.cumsum([0, *map(len, self.parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def keys(self) -> np.ndarray:
        return np.concatenate([part.keys for part in self.parts])

    def take(self, rows: np.ndarray) -> np.ndarray:
        x = np.empty((len(rows), *self.shape), self.parts[0].take(rows[:0]).dtype)
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        for i in np.unique(owners):
            x[owners == i] = self.parts[i].take(rows[owners == i] - self._starts[i])
        return x
