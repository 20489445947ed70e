"""Float execution, written over an array namespace so that numpy and JAX share it."""

from collections.abc import Iterator
from functools import reduce
from itertools import product
from types import ModuleType
from typing import Any, assert_never

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sqnet.graph.activations import Activation
from sqnet.graph.network import INPUT, Graph, Node
from sqnet.graph.ops import (
    Add,
    Concat,
    Constant,
    Copy,
    Linear,
    MaxPool,
    MeanPool,
    Mul,
    Op,
    Shape,
    Unfold,
    Upsample,
    Window,
)

#: A numpy or JAX array; tensors are (samples, height, width, channels).
Array = Any

STRIP_VALUES = 1 << 16
#: The most weights that a depthwise layer repeats along a row.
DEPTHWISE_VALUES = 1 << 20


def padded(x: Array, window: Window, fill: float, xp: ModuleType = np) -> Array:
    top, left, bottom, right = (max(pad, 0) for pad in window.pads)
    if (top or left or bottom or right) and xp is np:  # Its own pad is slow on small images.
        samples, height, width, channels = x.shape
        framed = np.full(
            (samples, top + height + bottom, left + width + right, channels), fill, x.dtype
        )
        framed[:, top : top + height, left : left + width] = x
        x = framed
    elif top or left or bottom or right:
        x = xp.pad(x, ((0, 0), (top, bottom), (left, right), (0, 0)), constant_values=fill)
    top, left, bottom, right = (max(-pad, 0) for pad in window.pads)
    return x[:, top : x.shape[1] - bottom, left : x.shape[2] - right]


def taps(x: Array, window: Window, fill: float, xp: ModuleType = np) -> Iterator[Array]:
    """What each place of the window sees as it slides over ``x``, in row-major order."""
    rows, columns, _ = window.slide(Shape(*x.shape[1:]), 0)
    x, (down, across) = padded(x, window, fill, xp), window.stride
    for i, j in np.ndindex(window.kernel):
        top, left = i * window.dilation[0], j * window.dilation[1]
        yield x[:, top : top + rows * down : down, left : left + columns * across : across]


def covers(x: Array, window: Window) -> bool:
    """Whether the window is the whole image."""
    return window.kernel == window.extent == x.shape[1:3] and not any(window.pads)


def convolve(
    x: Array, weight: Array, window: Window, xp: ModuleType = np, *, fill: float = 0
) -> Array:
    """Sums of products. There are as many groups as ``weight``'s inputs go into ``x``'s."""
    if weight.shape[2] != x.shape[3]:
        return _convolve_groups(x, weight, window, xp, fill)
    shape = window.slide(Shape(*x.shape[1:]), weight.shape[-1])
    matrix = weight.reshape(-1, shape.channels)
    if covers(x, window) or window == Window():
        return (x.reshape(-1, len(matrix)) @ matrix).reshape(-1, *shape)
    if xp is not np:
        return xp.concatenate(list(taps(x, window, fill, xp)), axis=-1) @ matrix

    # numpy can view every window without copying, so only a cacheful is ever laid out at once.
    windows = sliding_window_view(padded(x, window, fill), window.extent, axis=(1, 2))
    windows = windows[:, :: window.stride[0], :: window.stride[1]]
    windows = np.moveaxis(windows[..., :: window.dilation[0], :: window.dilation[1]], 3, -1)
    sums = np.empty((len(x), *shape), np.result_type(x, weight))
    rows = max(STRIP_VALUES // (shape.width * len(matrix)), 1)
    samples = max(rows // shape.height, 1)
    for n, y in product(range(0, len(x), samples), range(0, shape.height, rows)):
        strip = np.s_[n : n + samples, y : y + rows]
        out = sums[strip].reshape(-1, shape.channels)
        np.matmul(windows[strip].reshape(-1, len(matrix)), matrix, out=out)
    return sums


def _convolve_groups(x: Array, weight: Array, window: Window, xp: ModuleType, fill: float) -> Array:
    groups = x.shape[3] // weight.shape[2]
    if weight.shape[2] == 1:  # Depthwise: a matrix product for each channel would be slow.
        x = x if weight.shape[3] == groups else xp.repeat(x, weight.shape[3] // groups, axis=3)
        small = window.area * x[0, 0].size <= DEPTHWISE_VALUES
        if xp is np and small and window.stride[1] <= 2:
            return _depthwise_in_rows(padded(x, window, fill), weight[:, :, 0], window)
        products = map(xp.multiply, taps(x, window, fill, xp), weight.reshape(window.area, -1))
        return reduce(xp.add, products)
    runs = zip(xp.split(x, groups, axis=3), xp.split(weight, groups, axis=3), strict=True)
    return xp.concatenate([convolve(*run, window, xp, fill=fill) for run in runs], axis=3)


def _depthwise_in_rows(x: np.ndarray, weight: np.ndarray, window: Window) -> np.ndarray:
    """Each row of a padded image as one long vector, which numpy is far quicker at than pixels.

    A stride along the row is cheaper to apply afterwards.
    """
    x = np.ascontiguousarray(x)
    samples, height, width, channels = x.shape
    (tall, wide), (down, across) = window.extent, window.stride
    rows, columns = (height - tall) // down + 1, width - wide + 1
    sample, row, pixel, value = x.strides
    windows = np.ndarray(
        (samples, rows, *window.kernel, columns * channels),
        x.dtype,
        x,
        strides=(sample, row * down, row * window.dilation[0], pixel * window.dilation[1], value),
    )
    sums = np.einsum("nyijx,ijx->nyx", windows, np.tile(weight, columns))
    return np.ascontiguousarray(sums.reshape(samples, rows, columns, channels)[:, :, ::across])


def window_sum(x: Array, window: Window, xp: ModuleType = np, *, fill: float = 0) -> Array:
    if covers(x, window):
        # Rows first, which gives numpy long inner loops.
        return x.sum(axis=1, keepdims=True, dtype=x.dtype).sum(axis=2, keepdims=True)
    return reduce(xp.add, taps(x, window, fill, xp))


def window_max(x: Array, window: Window, floor: float, xp: ModuleType = np) -> Array:
    if covers(x, window):
        return x.max(axis=1, keepdims=True).max(axis=2, keepdims=True)
    return reduce(xp.maximum, taps(x, window, floor, xp))


def apply(op: Op, *inputs: Array, xp: ModuleType = np) -> Array:
    """``op``'s result. A constant's has one sample, which stands for all."""
    x: Array = inputs[0] if inputs else None
    match op:
        case Linear():
            return convolve(x, op.weight, op.window, xp) + op.bias
        case MaxPool():
            return window_max(x, op.window, -np.inf, xp)
        case MeanPool():
            return window_sum(x, op.window, xp) / op.divisor
        case Add():
            a, b = (y if k == 1 else y * k for y, k in zip(inputs, op.factors, strict=True))
            return a + b
        case Mul():
            return x * inputs[1]
        case Copy():
            return x
        case Concat():
            return xp.concatenate(inputs, axis=3)
        case Upsample(factors=(rows, columns)):
            return xp.repeat(xp.repeat(x, rows, axis=1), columns, axis=2)
        case Unfold(factors=(rows, columns)):
            blocks = x.reshape(*x.shape[:3], rows, columns, -1).swapaxes(2, 3)
            return blocks.reshape(-1, *op.shape(Shape(*x.shape[1:])))
        case Constant():
            return op.values[None]
        case _:
            assert_never(op)


def activate(activation: Activation | None, z: Array, xp: ModuleType = np) -> Array:
    if activation is None:
        return z
    match activation.kind:
        case "relu":
            z = xp.maximum(z, 0)
            return z if activation.ceiling is None else xp.minimum(z, activation.ceiling)
        case "leaky_relu":
            return xp.where(z < 0, z * xp.asarray(activation.slope, z.dtype), z)
        case "sigmoid":
            return (1 + xp.tanh(z / 2)) / 2
        case "tanh":
            return xp.tanh(z)
        case "sqish":
            z = xp.maximum(z, -2)
            return z + z * z / xp.where(z < 0, 2, 32).astype(z.dtype)
        case "logsqnl":
            z = xp.clip(z, -2, 2)
            return (z - z * xp.abs(z) / 4) / 2 + 0.5
        case "step":
            return (z > 0).astype(z.dtype)
        case "curve":
            assert activation.curve
            return xp.interp(z, activation.curve.x, activation.curve.y).astype(z.dtype)
        case kind:
            assert_never(kind)


def trace(graph: Graph[Node], x: Array, xp: ModuleType = np) -> Iterator[tuple[Node, Array, Array]]:
    """Each node in turn, with its values before and after its activation."""
    tensors = {INPUT: x}
    for node in graph.nodes:
        total = apply(node.op, *(tensors[name] for name in node.inputs), xp=xp)
        tensors[node.name] = activate(node.activation, total, xp)
        yield node, total, tensors[node.name]


def decide(graph: Graph[Node], totals: np.ndarray) -> np.ndarray:
    """The decisions of the graph's kind, from the last node's values before its activation."""
    return graph.kind.decide(totals.reshape(len(totals), -1), graph.kind.margin)


def run(graph: Graph[Node], x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The decisions, and the last tensor (samples, values), of one batch."""
    *_, (_, totals, scores) = trace(graph, x)
    return decide(graph, totals), scores.reshape(len(scores), -1)
