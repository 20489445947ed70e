"""Operators that move, choose, pad and join values."""

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Add
from sqnet.importer import formulas
from sqnet.importer.limits import MAX_VALUES, MAX_WEIGHTS, within
from sqnet.importer.operators.calls import Call, operator
from sqnet.importer.operators.elementwise import affine
from sqnet.importer.tensors import Tensor, align
from sqnet.importer.terms import Affine, Both, Padding, Term, dense, joined


def check_growth(kind: str, shape: tuple[int, ...], *constants: Any) -> None:
    """Refuse a tensor of ``shape`` that would grow past the limit, before it is made."""
    if kind == "Tile":
        within(math.prod(shape) * math.prod(constants[0].tolist()), MAX_VALUES, "values")
    elif kind == "Expand":
        grown = np.broadcast_shapes(shape, tuple(constants[0].tolist()))
        within(math.prod(grown), MAX_VALUES, "values")


@operator("Shape", "Size", after_scores=True)
def _shape(call: Call, x: Tensor) -> np.ndarray:
    return call.evaluate(np.broadcast_to(0, x.shape))[0]


@operator(
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice"),
    *("Split", "DepthToSpace", "SpaceToDepth", "GatherND", "GatherElements"),
    after_scores=True,
)
def _view(call: Call, x: Tensor, *constants: np.ndarray) -> list[Any]:
    if x.holds == "class":
        return [x]
    check_growth(call.kind, x.shape, *constants)
    return [x.moved(index, call.origin) for index in call.evaluate(x.batched(), *constants)]


@operator("SplitToSequence")
def _split_to_sequence(call: Call, x: Tensor, sizes: np.ndarray | None = None) -> list[Any]:
    axis, index = call.get("axis", 0), x.batched()
    length: Any = 1 if sizes is None else sizes
    cuts = np.cumsum(length)[:-1] if np.ndim(length) else np.arange(length, x.shape[axis], length)
    parts = np.split(index, cuts, axis)
    if sizes is None and not call.get("keepdims", 1):
        parts = [part.squeeze(axis) for part in parts]
    return [tuple(x.moved(part, call.origin) for part in parts)]


@operator("Gather", "ArrayFeatureExtractor", any_operands=True, after_scores=True)
def _gather(call: Call, x: Any, picks: Any) -> Any:
    if isinstance(picks, Tensor) and picks.holds == "class" and isinstance(x, np.ndarray):
        return replace(picks, labels=labels_of(x.ravel().tolist()))
    if isinstance(picks, Tensor):
        raise InputError("it looks values up by the data")
    return _view(call, x, picks)


def labels_of(names: list[Any]) -> tuple[str, ...]:
    return tuple(name.decode() if isinstance(name, bytes) else str(name) for name in names)


@operator("Pad")
def _pad(call: Call, x: Tensor, pads: np.ndarray, value: Any = None, axes: Any = None) -> Tensor:
    chosen = range(x.rank) if axes is None else (axes % x.rank).tolist()
    pairs = zip(chosen, pads.reshape(2, -1).T.tolist(), strict=True)
    sides = {axis: (before, after) for axis, (before, after) in pairs if before or after}
    mode = call.text("mode", "constant")
    if mode == "constant":
        return _padded(call, x, sides, 0.0 if value is None else float(value.item()))
    if pads.min() < 0:
        raise InputError(f"it crops in {mode} mode; slice the tensor instead")
    return _padded(call, x, sides, mode)


def _padded(call: Call, x: Tensor, sides: dict[int, tuple[int, int]], fill: Any) -> Tensor:
    x.refuse_batch(sides)
    if not sides:
        return x
    natural = x.channel_axis()
    among_channels = natural in sides and (x.term.shape.channels > 1 or x.rank == 4)
    if natural is None or not among_channels or fill != 0:
        image = x.image(x.channel_axis(sides), sides)
        return image.tensor(image.term.then(Padding(image.sides(sides), fill), call.origin))
    image, (before, after) = x.image(natural), sides[natural]
    count = image.term.shape.channels
    within(count * (before + count + after), MAX_WEIGHTS, "weights")
    wider = image.term.then(dense(np.eye(count, before + count + after, before)), call.origin)
    rest = {axis: pair for axis, pair in sides.items() if axis != natural}
    return _padded(call, image.tensor(wider), rest, fill)


@operator("Concat", any_operands=True)
def _concat(call: Call, *operands: Any) -> Tensor:
    parts = [x for x in operands if 0 not in x.shape]
    tensors = [x for x in parts if isinstance(x, Tensor)]
    first = tensors[0]
    axis = call.get("axis") % first.rank
    first.refuse_batch([axis])
    if len(tensors) < len(parts):
        return _laid_end_to_end(call, parts, axis)
    if all(x.term is first.term for x in parts):
        within(sum(x.index.size for x in parts), MAX_VALUES, "values in one tensor")
        index = np.concatenate([x.index for x in parts], axis)
        return replace(first, index=index, mover=call.origin)
    parts = [x.trimmed for x in parts]
    if both := _both_classes(parts):
        return first.of(both, np.concatenate([x.index + i for i, x in enumerate(parts)], axis))
    along = [x.varying([axis]) for x in parts]
    spatial = any(row != column for row, column, _ in along)
    if spatial and first.rank > 2 and not any(channel for *_, channel in along):
        return _laid_end_to_end(call, parts, axis)
    if all(x.is_whole for x in parts) and len({x.term.shape[:2] for x in parts}) == 1:
        return _side_by_side(call, parts, axis)
    image = max(parts, key=lambda x: x.term.shape.pixels).image(axis)
    return image.tensor(joined([x.laid(image.axes).term for x in parts], call.origin))


@operator("FeatureVectorizer", any_operands=True)
def _feature_vectoriser(call: Call, *parts: Tensor) -> Tensor:
    call.attributes["axis"] = 1
    return _concat(call, *parts)


def _both_classes(parts: list[Tensor]) -> Term | None:
    """``[1 - p, p]`` or ``[-z, z]``, if that is what ``parts`` are."""
    if len(parts) != 2 or any(x.index.size != 1 for x in parts):
        return None
    rest, score = (x.term for x in parts)
    line = rest.op if rest.inputs == [score] and isinstance(rest.op, Affine) else None
    curve = np.ravel(formulas.GRID * line.scale + line.shift) if line else rest.curves.get(score)
    for total in (1.0, 0.0):
        if curve is not None and np.allclose(curve, total - formulas.GRID):
            return score.then(Both(total))
    return None


def _side_by_side(call: Call, parts: list[Tensor], axis: int) -> Tensor:
    """Their terms' channels are joined, and the index keeps track of where each value is."""
    term, indices, first = joined([x.term for x in parts], call.origin), [], 0
    for x in parts:
        pixels, channels = np.divmod(x.index, x.term.shape.channels)
        indices.append(pixels * term.shape.channels + first + channels)
        first += x.term.shape.channels
    return Tensor(term, np.concatenate(indices, axis), parts[0].batch, mover=call.origin)


def _laid_end_to_end(call: Call, parts: list[Any], axis: int) -> Tensor:
    """Each part is padded with zeros to the whole length, and they are added."""
    lengths = [x.shape[axis] for x in parts]
    padded = [
        _padded(call, x, {axis: (sum(lengths[:i]), sum(lengths[i + 1 :]))}, 0.0)
        for i, x in enumerate(parts)
        if isinstance(x, Tensor)
    ]
    full, terms = align(padded)
    total = full.of(reduce(lambda a, b: a.with_(Add(), b, call.origin), terms))
    constants = [np.zeros(x.shape) if isinstance(x, Tensor) else x for x in parts]
    return affine(call, total, np.ones(1), np.concatenate(constants, axis))
