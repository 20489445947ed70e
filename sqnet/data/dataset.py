"""Samples with their classes and splits, whatever file they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from sqnet.data.splitting import record
from sqnet.data.truth import reconstruction
from sqnet.driver.scaling import summarise
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.ops import Shape
from sqnet.graph.reader import Reader

#: What `Dataset.truth` gives. ``classes``: indices (n,). ``labels``: ones and zeros (n, labels).
#: The rest are (n, values) in the order of the model's last tensor. ``masks`` are ones and zeros
#: with a channel for each of the model's, and ``inputs`` are an autoencoder's own samples.
Target = Literal["classes", "labels", "values", "masks", "inputs"]

#: The scale of a data set is judged on this many images or signals, or rows of a table.
JUDGED_IMAGES, JUDGED_ROWS = 64, 20_000


def spaced(rows: np.ndarray, shape: Shape) -> np.ndarray:
    """Enough of ``rows`` to judge their scale by, from all over."""
    count = min(len(rows), JUDGED_ROWS if shape.pixels == 1 else JUDGED_IMAGES)
    return rows[np.linspace(0, len(rows) - 1, count).astype(np.int64)]


class Samples(Protocol):
    """Samples that become floats only when they are asked for. It can be sent to a worker."""

    @property
    def shape(self) -> Shape: ...

    @property
    def keys(self) -> np.ndarray:
        """A uint64 hash of each sample's content."""

    def __len__(self) -> int: ...

    def take(self, rows: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Samples
    #: As ``target`` says; None where the data has no labels that suit the model.
    y: np.ndarray | None = None
    labels: tuple[str, ...] = ()
    #: Index of the class that sensitivity is about, where that is known.
    positive: int | None = None
    #: Rows of ``train``, ``val`` and ``test``. None is empty, and any may be absent.
    splits: Mapping[str, np.ndarray] = field(default_factory=dict)
    #: A number for each sample's patient, where patients are known.
    groups: np.ndarray | None = None
    #: Each sample's file, or file and row, where it has one. Never write these to a design.
    names: Sequence[str] | None = None
    #: How to read more data like this.
    reader: Reader = field(default_factory=Reader)
    synthetic: bool = False
    #: Why ``y`` is None.
    unlabelled: str = "the data has no labels"
    target: Target = "classes"
    #: The kinds of output that the data's own labels could be meant for, the likeliest first.
    suits: tuple[str, ...] = ()
    #: Why the model may have seen samples outside ``train``; None where it has not.
    caveat: str | None = None
    #: The splits that the data brought, where a model's record has changed ``splits``.
    brought: Mapping[str, np.ndarray] | None = None
    #: The autoencoder whose target is the samples themselves.
    reconstructed_by: Model | None = None

    def __len__(self) -> int:
        return len(self.source)

    @property
    def shape(self) -> Shape:
        return self.source.shape

    def samples(self, rows: Sequence[int] | np.ndarray | slice) -> np.ndarray:
        """Floats (n, height, width, channels), before `Model.standardise`."""
        picked = range(len(self))[rows] if isinstance(rows, slice) else rows
        return self.source.take(np.asarray(picked, np.int64))

    def rows(self, split: str, *, strict: bool = False) -> np.ndarray:
        """The rows of a split or of ``all``. Unless ``strict``, all stand for a missing train."""
        if split in self.splits:
            return self.splits[split]
        if split == "all" or (split == "train" and not strict):
            return np.arange(len(self))
        known = ", ".join([*self.splits, "all"])
        raise InputError(f"the data has no split called {split!r}; it has {known}")

    def first_split(self, *wanted: str) -> str:
        """The first of the ``wanted`` splits that the data has, else ``all``."""
        return next((split for split in wanted if split in self.splits), "all")

    @property
    def strata(self) -> np.ndarray:
        """What a split spreads evenly: each sample's class, or 0 where it has none."""
        if self.target == "classes" and self.y is not None:
            return self.y
        return np.zeros(len(self), np.int64)

    @property
    def has_truth(self) -> bool:
        return self.y is not None or self.reconstructed_by is not None

    def truth(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The right answers, as ``target`` says, or an error that says why there are none."""
        if self.reconstructed_by:
            return reconstruction(self.samples(rows), self.reconstructed_by)
        if self.y is None:
            raise InputError(self.unlabelled)
        return self.y[rows]

    @cached_property
    def lasting_reader(self) -> Reader:
        """``reader`` for a model to keep, with the spread of the training samples."""
        reader = replace(self.reader, any_scale=False)
        if reader.spread or self.synthetic:
            return reader
        rows = spaced(self.rows("train"), self.shape)
        return replace(reader, spread=summarise(self.samples(rows), reader))

    @cached_property
    def split_record(self) -> dict[str, Any]:
        """JSON values for ``Model.info["split"]``."""
        return record(self.source.keys, self.splits)
