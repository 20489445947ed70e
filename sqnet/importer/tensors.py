"""ONNX tensors as arrangements of a term's values.

A tensor records, for each of its elements, which value of its term lies there. Reshapes, transposes
and slices merely move those numbers about, so however an exporter spells a change of layout, the
next layer knows what it is given. Values are only moved in earnest when that layer needs another
order than its term has.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from sqnet.graph.ops import Shape
from sqnet.importer.limits import MAX_VALUES, within
from sqnet.importer.rearranging import places, rearranged
from sqnet.importer.refusals import MIXES_BATCH, LayoutError
from sqnet.importer.terms import Term

T = TypeVar("T")

#: The axes of a tensor that hold rows, columns and channels; None for one that it lacks.
Axes = tuple[int | None, int | None, int | None]


@dataclass(frozen=True, eq=False)
class Tensor:
    term: Term
    #: For one sample, each element's place in the term's (height, width, channels) order.
    index: np.ndarray = field(repr=False)
    #: The size of the first axis, which ``index`` has as 1.
    batch: int = 1
    labels: tuple[str, ...] | None = None
    #: What ONNX holds here: the term's values, their logarithm, the winning class, or for each
    #: value p a tensor of the pair [1 − p, p].
    holds: Literal["values", "logarithm", "class", "pairs"] = "values"
    #: The node that last moved its values, which a layer that does so in earnest is named after.
    mover: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape if self.batch == 1 else (self.batch, *self.index.shape[1:])

    @property
    def rank(self) -> int:
        return self.index.ndim

    @cached_property
    def used(self) -> np.ndarray:
        """Which of the term's values it holds, as (height, width, channels)."""
        used = np.zeros(self.term.shape, bool)
        used.reshape(-1)[self.index] = True
        return used

    @property
    def is_whole(self) -> bool:
        """Whether it holds each of the term's values once."""
        return self.index.size == self.term.shape.size and bool(self.used.all())

    def of(self, term: Term, index: np.ndarray | None = None) -> "Tensor":
        """Another term, laid out as this one is or as ``index`` says."""
        return Tensor(term, self.index if index is None else index, self.batch, mover=self.mover)

    def batched(self) -> np.ndarray:
        """Like ``index``, but numbering the whole batch."""
        within(self.batch * self.index.size, MAX_VALUES, "values in one tensor")
        if self.batch == 1:
            return self.index
        starts = np.arange(self.batch, dtype=np.int32) * self.term.shape.size
        return self.index + starts.reshape(-1, *[1] * (self.rank - 1))

    def moved(self, batched: np.ndarray, mover: str) -> "Tensor":
        """This tensor after its `batched` numbers were rearranged."""
        index = batched if self.batch == 1 else np.atleast_1d(batched)[:1]
        moved = Tensor(self.term, index, self.batch, self.labels, self.holds, mover)
        mixed = self.batch > 1 and (index >= self.term.shape.size).any()
        if mixed or not np.array_equal(moved.batched(), batched):
            return Interleaved(self.term, batched, self.batch, self.labels, self.holds, mover)
        return moved

    def refuse_batch(self, axes: Collection[int]) -> None:
        """For a node that works along ``axes``."""
        if self.batch > 1 and 0 in axes:
            raise LayoutError(MIXES_BATCH)

    def varying(self, axes: Sequence[int]) -> list[bool]:
        """Whether the term's row, its column and its channel change along ``axes``."""
        corner = tuple(slice(None) if axis in axes else 0 for axis in range(self.rank))
        lines = np.unravel_index(np.ravel(self.index[corner]), self.term.shape)
        return [bool(np.ptp(line)) for line in lines]

    @cached_property
    def trimmed(self) -> "Tensor":
        """The same tensor, of a term that has no other values than it holds."""
        if self.used.all():
            return self
        lines = [np.flatnonzero(self.used.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        wanted = places(self.term.shape)[np.ix_(*lines)]
        if wanted.size > self.used.sum():
            wanted = np.flatnonzero(self.used).reshape(1, 1, -1)
        term = rearranged(self.term, wanted, self.mover)
        return replace(self, term=term, index=np.searchsorted(wanted.ravel(), self.index))

    @property
    def whole(self) -> "Tensor":
        """The same tensor, of a term that has just one value for each of its elements."""
        if self.trimmed.is_whole:
            return self.trimmed
        image = self.image(self.channel_axis())
        return image.tensor(image.term)

    def channel_axis(self, spatial: Collection[int] = ()) -> int | None:
        """The axis that best serves as the channels, of those that are not ``spatial``."""
        first = 1 if self.rank > 1 and self.index.shape[0] == 1 else 0
        free = [axis for axis in range(first, self.rank) if axis not in spatial]
        along = [axis for axis in free if self.varying([axis])[2]]
        single = [axis for axis in free if self.index.shape[axis] == 1]
        if len(along) > 1 and self.rank == 4 and {1, 3} <= set(free):
            return min((1, 3), key=lambda axis: self.index.shape[axis])
        if along or single:
            return (along or single)[0]
        return free[0] if self.rank - first > 2 and free else None

    def image(self, channel_axis: int | None, spatial: Collection[int] = ()) -> "Image":
        """This tensor as an image. The axes ``spatial`` count even where their size is 1."""
        others = [axis for axis in range(self.rank) if axis != channel_axis]
        kept = [axis for axis in others if axis in spatial or self.index.shape[axis] > 1]
        if len(kept) > 2:
            raise LayoutError("it works on three dimensions and channels; the limit is two")
        rows, columns = [None, None, *kept][-2:]
        down, across = (self.varying([] if axis is None else [axis]) for axis in (rows, columns))
        upright = rows is not None and self.index.shape[rows] > 1 and not down[0]
        flat = columns is not None and self.index.shape[columns] == 1
        if (across[0] and not across[1]) or (upright and (down[1] or flat)):
            rows, columns = columns, rows
        return self.laid((rows, columns, channel_axis))

    def laid(self, axes: Axes) -> "Image":
        present = [axis for axis in axes if axis is not None]
        shape = Shape(*(1 if axis is None else self.index.shape[axis] for axis in axes))
        wanted = np.moveaxis(self.index, present, range(len(present))).reshape(shape)
        return Image(rearranged(self.term, wanted, self.mover), axes, self)

    def spread(self, constant: np.ndarray) -> np.ndarray:
        """A constant operand as (height, width, channels), with 1 where it does not vary."""
        if is_uniform(constant):
            return np.full((1, 1, 1), constant.flat[0], float)
        if self.batch > 1 and constant.ndim == self.rank:
            constant = constant[:1]
        values = self.in_term_order(constant.astype(float))
        for axis in range(3):
            first = values.take([0], axis)
            if (values == first).all() or np.isnan(first).any():
                values = first
        return values

    def in_term_order(self, elements: np.ndarray) -> np.ndarray:
        """``elements``, which broadcast to this whole tensor, as (height, width, channels)."""
        values = np.empty(self.term.shape, elements.dtype)
        values.reshape(-1)[self.index] = elements
        return values


class Interleaved(Tensor):
    """A tensor whose first axis is not the batch, as between two transposes.

    Its ``index`` numbers the whole batch. It can be moved again, but nothing is computed from it.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def used(self) -> np.ndarray:
        raise LayoutError(MIXES_BATCH)

    def batched(self) -> np.ndarray:
        return self.index

    def refuse_batch(self, axes: Collection[int]) -> None:
        raise LayoutError(MIXES_BATCH)


@dataclass(frozen=True, eq=False)
class Image:
    """A term whose rows, columns and channels are the ``axes`` of the tensor ``source``."""

    term: Term
    axes: Axes
    source: Tensor

    def pair(self, by_axis: Mapping[int, T], default: T) -> tuple[T, T]:
        """What is given for the tensor's axes, for rows and for columns."""
        rows, columns = (default if a is None else by_axis.get(a, default) for a in self.axes[:2])
        return rows, columns

    def sides(self, by_axis: Mapping[int, tuple[int, int]]) -> tuple[int, int, int, int]:
        """Pads given as (before, after) for the tensor's axes, as a window takes them."""
        (top, bottom), (left, right) = self.pair(by_axis, (0, 0))
        return top, left, bottom, right

    def tensor(self, term: Term) -> Tensor:
        """Another image, with its axes where this one has them."""
        return self.source.of(term, arranged(term.shape, self.axes, self.source.rank))


def arranged(shape: Shape, axes: Axes, rank: int) -> np.ndarray:
    """The index of a tensor of ``rank`` dimensions that holds an image on ``axes``."""
    sizes = {axis: size for axis, size in zip(axes, shape, strict=True) if axis is not None}
    index = places(shape).reshape(*sizes.values(), *[1] * (rank - len(sizes)))
    return np.moveaxis(index, range(len(sizes)), list(sizes))


def is_uniform(constant: np.ndarray) -> bool:
    return constant.size == 1 or bool((constant == constant.flat[0]).all())


def align(operands: Sequence[Any]) -> tuple[Tensor, list[Any]]:
    """A tensor laid out like an element-wise result, and the operands in its term's order.

    Tensors become terms that broadcast against that one, and constants are `Tensor.spread`.
    """
    given = [x for x in operands if x is not None]
    tensors = [x.trimmed for x in given if isinstance(x, Tensor)]
    shape, batch = np.broadcast_shapes(*(x.shape for x in given)), tensors[0].batch
    within(math.prod(shape), MAX_VALUES, "values in one tensor")
    if batch > 1 and any(x.rank != len(shape) for x in tensors):
        raise LayoutError(MIXES_BATCH)
    shape = shape if batch == 1 else (1, *shape[1:])

    def fit(x: Tensor) -> tuple[bool, int]:
        return x.is_whole and x.index.size == math.prod(shape), x.term.shape.pixels

    best = max(tensors, key=fit)
    full = best.of(best.term, np.broadcast_to(best.index, shape))
    # A function of one tensor alone need not be worked out for each repeat of a value.
    if len(set(tensors)) > 1 or not all(is_uniform(x) for x in given if not isinstance(x, Tensor)):
        full = full.whole

    def lined_up(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return None if x is None else full.spread(x)
        return full.term if x.trimmed is best else _gate(full, x.trimmed)

    return full, [lined_up(x) for x in operands]


def _gate(full: Tensor, x: Tensor) -> Term:
    """``x`` in the order of ``full``'s term: whole, or just one pixel or channel if that does."""
    wanted = full.in_term_order(x.index)
    for part in (np.s_[:1, :1], np.s_[:, :, :1]):
        if (wanted == wanted[part]).all():
            wanted = wanted[part]
    return rearranged(x.term, wanted, x.mover)
