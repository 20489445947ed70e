"""Operators that sum or compare along whole axes."""

import math
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Linear, MaxPool, MeanPool, Shape, Unfold, Window
from sqnet.importer.limits import MAX_WEIGHTS, within
from sqnet.importer.operators.calls import Call, operator
from sqnet.importer.operators.elementwise import affine
from sqnet.importer.rearranging import places
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Affine, Term, dense


def _spanned(x: Tensor, axes: tuple[int, ...]) -> Shape | None:
    """The block of ``x``'s term that ``axes`` run over, if that has whole axes of the term."""
    if not x.is_whole:
        return None
    varies = [np.ptp(line, axes).any() for line in np.unravel_index(x.index, x.term.shape)]
    block = Shape(*np.where(varies, x.term.shape, 1).tolist())
    return block if block.size == math.prod(x.index.shape[axis] for axis in axes) else None


def _blocks(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Shape]:
    """``x``, rearranged if need be so that it has a `_spanned` block, and that block."""
    x.refuse_batch(axes)
    if block := _spanned(x := x.trimmed, axes):
        return x, block
    if block := _spanned(x := x.whole, axes):
        return x, block
    return _as_channels(x, axes)


def _as_channels(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Shape]:
    ends = range(-len(axes), 0)
    moved = np.moveaxis(x.index, axes, ends)
    merged = x.of(x.term, moved.reshape(*moved.shape[: -len(axes)], -1))
    image = merged.image(merged.rank - 1)
    index = np.moveaxis(image.tensor(image.term).index.reshape(moved.shape), ends, axes)
    return x.of(image.term, index), Shape(1, 1, image.term.shape.channels)


def _corners(x: Tensor, axes: tuple[int, ...]) -> list[np.ndarray]:
    """The first row, column and channel of each block."""
    return [line.min(axes, keepdims=True) for line in np.unravel_index(x.index, x.term.shape)]


@operator("MatMul")
def matmul(call: Call, x: Tensor, weight: np.ndarray) -> Tensor:
    """A dense layer along the last axis: on all of a sample, on each pixel, or on each row."""
    if weight.ndim not in (1, 2) or len(weight) != x.shape[-1]:
        raise InputError(f"weights of shape {weight.shape} do not suit an input of {x.shape}")
    last = (x.rank - 1,)
    x, block = _blocks(x, last)
    order = x.index - x.index.min(axis=-1, keepdims=True)
    if (order != order.reshape(-1, len(weight))[0]).any():
        x, block = _as_channels(x, last)
    order = np.argsort(x.index.reshape(-1, len(weight))[0])
    kernel = weight[order].astype(float).reshape(*block, -1)
    # Where it does not run over the channels, it treats each of them alike.
    outputs, groups = kernel.shape[-1], x.term.shape.channels // block.channels
    within(kernel.size * groups, MAX_WEIGHTS, "weights")
    layer = Linear(np.tile(kernel, groups), np.zeros(outputs * groups), Window(block[:2]), groups)
    term = x.term.then(layer, call.origin)
    row, column, group = _corners(x, last)
    index = places(term.shape)[row, column, group * outputs + np.arange(outputs)]
    return x.of(term, index.reshape(x.index.shape[:-1] + weight.shape[1:]))


@operator("Gemm")
def _gemm(call: Call, x: Tensor, weight: np.ndarray, bias: np.ndarray | None = None) -> Tensor:
    if call.get("transA"):
        x = x.moved(x.batched().T, call.origin)
    weight = weight.astype(float) * call.get("alpha", 1.0)
    y = matmul(call, x, weight.T if call.get("transB") else weight)
    if bias is None:
        return y
    return affine(call, y, np.ones(1), bias.astype(float) * call.get("beta", 1.0))


@operator("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin")
def _reduce(call: Call, x: Tensor, given: Any = None) -> Tensor:
    given = range(2, x.rank) if call.kind.startswith("Global") else call.get("axes", given)
    if given is None or not len(given):
        if call.get("noop_with_empty_axes"):
            return x
        given = range(x.rank)
    axes = tuple(sorted({int(axis) % x.rank for axis in given}))
    x, sums = x.trimmed, call.kind in ("ReduceMean", "ReduceSum")
    if sums and x.term.shape.pixels == 1 and not _spanned(x, axes):
        return _sums_in_vector(call, x, axes)
    x, block = _blocks(x, axes)
    term = _reduced(x.term, block, call) if block.size > 1 else x.term
    index = places(term.shape)[tuple(_corners(x, axes))]
    return x.of(term, index if call.get("keepdims", 1) else index.squeeze(axes))


def _sums_in_vector(call: Call, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """As over the members of an ensemble, whose scores are stacked."""
    x.refuse_batch(axes)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.index.shape))
    index = np.arange(math.prod(kept)).reshape(kept)
    within(x.term.shape.size * index.size, MAX_WEIGHTS, "weights")
    weight = np.zeros((x.term.shape.size, index.size))
    np.add.at(
        weight, (x.index, index), 1 if call.kind == "ReduceSum" else index.size / x.index.size
    )
    term = x.term.then(dense(weight), call.origin)
    return x.of(term, index if call.get("keepdims", 1) else index.squeeze(axes))


def _reduced(term: Term, block: Shape, call: Call) -> Term:
    if call.kind == "ReduceMin":
        return _largest(term.then(Affine(-1.0), call.origin), block, call).then(Affine(-1.0))
    if "Max" in call.kind:
        return _largest(term, block, call)
    window, divisor = Window(block[:2]), 1 if call.kind == "ReduceSum" else block.size
    if block.channels == 1:
        return term.then(MeanPool(window, divisor), call.origin)
    return term.then(Linear(np.full((*block, 1), 1 / divisor), np.zeros(1), window), call.origin)


def _largest(term: Term, block: Shape, call: Call) -> Term:
    if block.pixels > 1:
        term = term.then(MaxPool(Window(block[:2])), call.origin)
    if block.channels > 1:
        # A pool compares pixels, so the channels are first laid out along the row.
        run = (1, block.channels)
        term = term.then(Unfold(run), call.origin).then(MaxPool(Window(run, run)))
    return term
