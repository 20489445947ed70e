"""Weighted sums of values that are gathered from one tensor.

PyTorch's newer exporter spells adaptive pooling and 1-D linear resizing so, in dozens of nodes.
They are added up here, and become a layer or two when anything else needs the result.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from sqnet.graph.ops import Add, Shape
from sqnet.importer.limits import MAX_VALUES, within
from sqnet.importer.operators import Call
from sqnet.importer.operators.dense import matmul
from sqnet.importer.operators.elementwise import affine
from sqnet.importer.rearranging import places
from sqnet.importer.resampling import Sampling, resampled
from sqnet.importer.tensors import Interleaved, Tensor, align, arranged
from sqnet.importer.terms import Term

_VIEWS = ("Gather", "Transpose", "Squeeze", "Unsqueeze")
_MAX_TAPS = 4096


@dataclass(frozen=True, eq=False)
class Mixture:
    """The sum of tensors of one term, each times a constant of its own shape."""

    parts: tuple[tuple[Tensor, np.ndarray], ...]
    #: The node that made it.
    call: Call

    def scaled(self, factor: Any, call: Call) -> "Mixture":
        return Mixture(tuple((x, weight * factor) for x, weight in self.parts), call)

    @cached_property
    def tensor(self) -> Tensor:
        if len(self.parts) == 1 and (self.parts[0][1] == 1).all():
            return self.parts[0][0]
        if self.by_axis:
            return self.by_axis
        full, terms = align([affine(self.call, x, weight, np.zeros(1)) for x, weight in self.parts])
        return full.of(reduce(lambda a, b: a.with_(Add(), b, self.call.origin), terms))

    @cached_property
    def by_axis(self) -> Tensor | None:
        """As a mix of rows and then of columns, if that is what it is."""
        x, shape = self.parts[0][0], self.parts[0][0].term.shape
        if x.rank not in (3, 4) or x.index.shape[:2] != (1, shape.channels):
            return None
        axes = (2, 3, 1) if x.rank == 4 else (None, 2, 1)
        if x.rank == 3 and shape.height > 1:
            return None
        size = (shape.channels, -1, x.shape[-1], len(self.parts))
        sources = np.stack([part.index for part, _ in self.parts], axis=-1).reshape(size)
        weights = np.stack([weight for _, weight in self.parts], axis=-1).reshape(size)
        rows, columns, _ = np.unravel_index(sources[0], shape)
        down = Sampling.of(rows[:, 0], weights[0, :, 0])
        across = Sampling.of(columns[0], weights[0, 0])
        probe = np.random.default_rng(0).random(shape)
        wanted = (probe.ravel()[sources] * weights).sum(axis=-1)
        found = across.apply(down.apply(probe).swapaxes(0, 1))
        if not np.allclose(found.T, wanted, rtol=0, atol=1e-6):
            return None
        if len(down) >= shape.height and len(across) >= shape.width:
            term = resampled(x.term, down, across, self.call.origin)
            return x.of(term, arranged(term.shape, axes, x.rank))
        # A pool has few results, so each can have weights of its own for the whole axis.
        y = x.of(x.term, places(shape).transpose(2, 0, 1)[None])
        for sampling, length in ((across, shape.width), (down, shape.height)):
            if length > 1 or len(sampling) > 1:
                y = matmul(self.call, y, sampling.matrix(length))
            y = y.of(y.term, y.index.swapaxes(2, 3))
        return y.of(y.term, y.index.reshape(x.index.shape))


def mixed(call: Call, operands: list[Any]) -> Mixture | None:
    """The node's result, if it only weighs, adds or moves values that were gathered."""
    if call.kind in _VIEWS:
        x = _as_mixture(call, operands[0]) if call.kind == "Gather" else operands[0]
        return _moved(call, x, *operands[1:]) if isinstance(x, Mixture) else None
    if call.kind in ("ReduceMean", "ReduceSum"):
        return _pooled(call, _as_mixture(call, operands[0]), *operands[1:])
    if call.kind not in ("Add", "Sub", "Mul", "Div", "Where"):
        return None
    if len({x.shape for x in map(_first_tensor, operands) if x}) != 1:
        return None
    match call.kind, [_as_mixture(call, x) for x in operands]:
        case "Add" | "Sub", [Mixture() as a, Mixture() as b] if _term(a) is _term(b):
            within(len(a.parts + b.parts) * a.parts[0][1].size, MAX_VALUES, "values in one sum")
            return Mixture(a.parts + b.scaled(1 if call.kind == "Add" else -1, call).parts, call)
        case ("Mul", [Mixture() as x, factor]) | ("Mul", [factor, Mixture() as x]):
            return x.scaled(factor, call) if _fits(factor, x) else None
        case "Div", [Mixture() as x, divisor] if _fits(divisor, x):
            return x.scaled(1 / divisor.astype(float), call)
        case "Where", [mask, zero, Mixture() as x] if _fits(mask, x) and _fits(zero, x):
            return None if zero.any() else x.scaled(~mask, call)
    return None


def settled(x: Any) -> Any:
    return x.tensor if isinstance(x, Mixture) else x


def _moved(call: Call, x: Mixture, *constants: Any) -> Mixture | None:
    if not all(isinstance(constant, np.ndarray) for constant in constants):
        return None
    first = x.parts[0][0]
    numbered = Term(None, [], Shape(1, 1, first.index.size))
    numbers = first.of(numbered, np.arange(first.index.size).reshape(first.index.shape))
    moved = numbers.moved(call.evaluate(numbers.batched(), *constants)[0], call.origin)
    if isinstance(moved, Interleaved):
        return None
    order = moved.index
    parts = ((replace(part, index=part.index.take(order)), w.take(order)) for part, w in x.parts)
    return Mixture(tuple(parts), x.call)


def _pooled(call: Call, x: Any, given: Any = None) -> Mixture | None:
    """Windows that all have one size are gathered along axes of their own, and then reduced."""
    given = call.get("axes", given)
    if (
        not isinstance(x, Mixture)
        or call.get("keepdims", 1)
        or not isinstance(given, list | np.ndarray)
    ):
        return None
    axes, shape = [int(axis) for axis in given], x.parts[0][1].shape
    count = math.prod(shape[axis] for axis in axes)
    if not axes or count * len(x.parts) > _MAX_TAPS:
        return None

    def taps(values: np.ndarray) -> np.ndarray:
        moved = np.moveaxis(values, axes, range(len(axes)))
        return moved.reshape(count, *moved.shape[len(axes) :])

    share = 1 / count if call.kind == "ReduceMean" else 1
    parts = tuple(
        (replace(part, index=index), weight * share)
        for part, weights in x.parts
        for index, weight in zip(taps(part.index), taps(weights), strict=True)
    )
    pooled = Mixture(parts, call)
    return pooled if pooled.by_axis else None


def _as_mixture(call: Call, x: Any) -> Any:
    """Only a signal or an image in which values are repeated can be the start of one."""
    plain = type(x) is Tensor and x.holds == "values"
    if plain and x.term.shape.pixels > 1 and x.index.size > x.used.sum():
        return Mixture(((x, np.ones(x.index.shape)),), call)
    return x


def _first_tensor(x: Any) -> Tensor | None:
    if isinstance(x, Mixture):
        return x.parts[0][0]
    return x if isinstance(x, Tensor) else None


def _term(x: Mixture) -> Term:
    return x.parts[0][0].term


def _fits(constant: Any, x: Mixture) -> bool:
    shape = x.parts[0][0].index.shape
    return isinstance(constant, np.ndarray) and np.broadcast_shapes(constant.shape, shape) == shape
