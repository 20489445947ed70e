"""Bit-exact execution of a quantised graph.

Codes are whole numbers throughout, each tensor in the quickest type that is exact for it. Sums of
products use floats where they fit the mantissa, because BLAS is far quicker than integer loops.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, assert_never

import numpy as np

from sqnet.golden import reference
from sqnet.golden.floating import STRIP_VALUES, apply, convolve, window_max, window_sum
from sqnet.graph.formats import Format, Rounding
from sqnet.graph.network import INPUT
from sqnet.graph.ops import (
    Add,
    Concat,
    Constant,
    Copy,
    Linear,
    MaxPool,
    MeanPool,
    Mul,
    Unfold,
    Upsample,
    Window,
)
from sqnet.graph.quantised import Arithmetic, Layer, QuantGraph
from sqnet.graph.requantise import Requantise

#: An activation of at most this many bits is worked out once for every code, and then looked up.
TABULATED_BITS = 16
#: About the length of row at which numpy is quickest.
ROW_VALUES = 1024
#: Whole numbers of this many bits, and their differences, are exact in float32.
_FLOAT32_BITS = 23


def encode(
    x: np.ndarray, fmt: Format, rounding: Rounding = "nearest", *, quick: bool = False
) -> np.ndarray:
    """Floats as codes of ``fmt``, saturated: int64, or with ``quick`` the type that `run` likes."""
    if fmt.ties == "up":
        codes = np.asarray(np.asarray(x, np.float64) / fmt.step)
        if rounding == "nearest":
            codes += 0.5
        np.floor(codes, out=codes)
    else:
        codes = np.asarray(np.asarray(x, np.float32) / np.float32(fmt.step))
        if fmt.ties == "away":
            codes = np.asarray(np.trunc(codes.astype(np.float64) + np.copysign(0.5, codes)))
        else:
            np.rint(codes, out=codes)
    if fmt.bits > _FLOAT32_BITS:
        codes, quick = codes.astype(np.float64, copy=False), False
    if fmt.zero:
        codes += fmt.zero
    codes.clip(*fmt.limits, out=codes)
    return codes.astype(np.float32 if quick else np.int64, copy=False)


def narrow(codes: np.ndarray, frac: int, fmt: Format, rounding: Rounding) -> np.ndarray:
    """Codes with ``frac`` fraction bits as codes of ``fmt``: round, then saturate."""
    shift = max(frac - fmt.frac, -fmt.bits)
    if codes.dtype.kind == "f":
        wide = codes if fmt.bits <= np.finfo(codes.dtype).nmant else codes.astype(np.float64)
        return _round(wide, -min(shift, 63), fmt, rounding).astype(_integers(fmt.bits))
    if shift <= 0:
        # Saturating first keeps the left shift inside the type.
        codes = codes.astype(np.result_type(codes, _integers(fmt.bits + 2)), copy=False)
        codes = codes.clip((fmt.min >> -shift) - 1, (fmt.max >> -shift) + 1)
        codes <<= -shift
    elif rounding == "nearest":
        codes = codes >> min(shift - 1, 63)
        codes += 1
        codes >>= 1
    else:
        codes = codes >> min(shift, 63)
    return codes.clip(fmt.min, fmt.max, out=codes)


def requantise(totals: np.ndarray, rule: Requantise, bits: int) -> np.ndarray:
    """(..., channels) totals of at most ``bits`` as codes: in floats, if they are exact for it."""
    rows, pixels = _long_rows(totals)
    line = _line(rule, bits, pixels)
    if line is None:
        return reference.requantise(totals.astype(np.int64), rule)
    steps = rows.astype(np.float64)
    if rule.bias:
        steps += rule.bias
    jumps = None if line.jump is None else np.copysign(1.0, steps + 0.5) * line.jump
    steps *= line.slope
    steps += line.start
    if jumps is not None:
        steps += jumps
    rounded = np.rint if rule.ties_to_even else np.floor
    # What float32 cannot hold is past the limits anyway.
    codes = rounded(steps, out=steps).astype(np.float32)
    if rule.ties_to_even:
        codes += rule.zero
    return codes.clip(rule.low, rule.high, out=codes).reshape(totals.shape)


def total(graph: Arithmetic, layer: Layer, *inputs: np.ndarray) -> np.ndarray:
    """The exact result of ``layer``'s operator, with `Arithmetic.total_frac` fraction bits."""
    op = layer.op
    if isinstance(op, Constant):
        return apply(op)
    source = graph.formats[layer.inputs[0]]
    if isinstance(op, Linear):
        weight, bias = _parameters(op, source, graph.bias_shift(layer))
        sums = convolve(
            inputs[0].astype(weight.dtype, copy=False), weight, op.window, fill=source.zero
        )
        rows, pixels = _long_rows(sums)
        rows += np.tile(bias, pixels)
        return rows.reshape(sums.shape)
    bits = max(graph.total(layer).bits, *(graph.formats[name].bits for name in layer.inputs))
    a, *others = [x.astype(_integers(bits), copy=False) for x in inputs]
    match op:
        case MaxPool():
            return window_max(a, op.window, source.min)
        case MeanPool():
            return window_sum(a, op.window, fill=source.zero)
        case Add() | Concat():
            pairs = zip((a, *others), graph.input_factors(layer), strict=True)
            aligned = [x if factor == 1 else x * factor for x, factor in pairs]
            return aligned[0] + aligned[1] if isinstance(op, Add) else apply(op, *aligned)
        case Mul():
            zeros = [graph.formats[name].zero for name in layer.inputs]
            return (a - zeros[0]) * (others[0] - zeros[1]) if any(zeros) else a * others[0]
        case Copy() | Upsample() | Unfold():
            return apply(op, a)
        case _:
            assert_never(op)


def finish(graph: Arithmetic, layer: Layer, totals: np.ndarray) -> np.ndarray:
    """Totals, through ``layer``'s requantiser and activation, as codes of its output."""
    activation, rounding = layer.activation, graph.rounding
    if activation and activation.kind == "step":
        return reference.finish(graph, layer, totals)
    if layer.requantise:
        codes = _requantised(graph, layer, totals)
    else:
        codes = narrow(totals, graph.total_frac(layer), layer.pre or layer.out, rounding)
    if not activation:
        return codes
    if not layer.pre:
        rule = graph.requantiser(layer)
        # Saturating to an unsigned format is a ReLU already.
        whole = (rule.low, rule.high) == (layer.out.min, layer.out.max)
        return codes if whole else codes.clip(rule.low, rule.high, out=codes)
    if layer.pre.bits > TABULATED_BITS or isinstance(activation.slope, tuple):
        return reference.activate(layer, codes.astype(np.int64), rounding)
    codes -= layer.pre.min
    # No place is out of range, and numpy is quicker when it need not check.
    return _tabulated(layer, rounding).take(codes.astype(np.intp, copy=False), mode="clip")


def step(graph: Arithmetic, layer: Layer, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A layer's total and its output."""
    sums = total(graph, layer, *inputs)
    return sums, finish(graph, layer, sums)


def trace(graph: QuantGraph, codes: np.ndarray) -> Iterator[tuple[Layer, np.ndarray, np.ndarray]]:
    """Each layer in turn, with its total and its output as int64, for (n, H, W, C) input codes."""
    tensors = {INPUT: codes}
    for layer in graph.nodes:
        sums, tensors[layer.name] = step(graph, layer, *(tensors[name] for name in layer.inputs))
        yield layer, sums.astype(np.int64), tensors[layer.name].astype(np.int64)


def run(graph: QuantGraph, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The decisions of the graph's kind, and the last tensor's int64 codes (samples, values)."""
    tensors = {INPUT: codes}
    for layers, kept in _stages(graph):
        tensors |= _in_strips(graph, layers, tensors, kept)
        tensors = {name: tensors[name] for name in kept}
    totals, scores = step(graph, graph.output, *(tensors[name] for name in graph.output.inputs))
    deciding = totals
    if graph.output.requantise:
        deciding = _requantised(graph, graph.output, totals) if graph.output.activation else scores
    decisions = graph.kind.decide(
        deciding.reshape(len(codes), -1).astype(np.int64), graph.threshold
    )
    return decisions, scores.reshape(len(scores), -1).astype(np.int64)


@lru_cache(maxsize=16)
def _stages(graph: QuantGraph) -> list[tuple[list[Layer], set[str]]]:
    """All layers but the last, in runs, each with the tensors that are still needed after it.

    A run of several layers works on each pixel alone, in images of one size.
    """

    def pixels(layer: Layer) -> tuple[int, int] | Layer:
        sizes = {graph.shapes[name][:2] for name in (layer.name, *layer.inputs)}
        pointwise = isinstance(layer.op, Linear) and layer.op.window == Window()
        pointwise |= isinstance(layer.op, Add | Mul | Copy)
        return sizes.pop() if pointwise and len(sizes) == 1 else layer

    stages, needed = [], set(graph.output.inputs)
    for layers in reversed([list(run) for _, run in groupby(graph.nodes[:-1], pixels)]):
        stages.append((layers, needed))
        needed = needed.union(*(layer.inputs for layer in layers)) - {x.name for x in layers}
    return stages[::-1]


def _in_strips(
    graph: QuantGraph, layers: list[Layer], tensors: dict[str, np.ndarray], kept: set[str]
) -> dict[str, np.ndarray]:
    """The ``kept`` results of a run, made a few rows at a time so that they stay in the cache."""
    shape = max((graph.shapes[layer.name] for layer in layers), key=lambda shape: shape.size)
    rows = max(STRIP_VALUES // (shape.width * shape.channels), 1)
    cuts = [slice(y, y + rows) for y in range(0, shape.height, rows)]
    strips: dict[str, list[np.ndarray]] = {x.name: [] for x in layers if x.name in kept}
    for cut in cuts if len(layers) > 1 else [slice(None)]:
        part = {name: x[:, cut] for name, x in tensors.items()}
        for layer in layers:
            part[layer.name] = step(graph, layer, *(part[name] for name in layer.inputs))[1]
        for name, made in strips.items():
            made.append(part[name])
    return {name: x[0] if len(x) == 1 else np.concatenate(x, axis=1) for name, x in strips.items()}


def _round(x: np.ndarray, exponent: int, fmt: Format, rounding: Rounding) -> np.ndarray:
    """``x * 2**exponent`` as whole floats within ``fmt``."""
    x = np.asarray(x * 2.0**exponent)
    if rounding == "nearest":
        x += 0.5
    return np.floor(x, out=x).clip(fmt.min, fmt.max, out=x)


def _requantised(graph: Arithmetic, layer: Layer, totals: np.ndarray) -> np.ndarray:
    assert layer.requantise
    bits = _FLOAT32_BITS + 1 if totals.dtype == np.float32 else graph.total(layer).bits
    return requantise(totals, layer.requantise, bits)


def _long_rows(x: np.ndarray) -> tuple[np.ndarray, int]:
    """``x`` in rows of several pixels, and how many: numpy is slow to broadcast on a short axis."""
    channels = x.shape[-1]
    pixels = math.gcd(x.size // channels, 1 << (ROW_VALUES // channels).bit_length())
    return x.reshape(-1, pixels * channels), pixels


class _Line(NamedTuple):
    """A rule in steps of its result: ``t * slope + start``, and ``jump`` with t's sign."""

    slope: np.ndarray
    start: np.ndarray
    jump: np.ndarray | None


@lru_cache(maxsize=1024)
def _line(rule: Requantise, bits: int, pixels: int) -> _Line | None:
    """For rows of ``pixels``. None if floats would round."""
    above, below = (offset.astype(float) for offset in rule.offsets)
    step, codes = 2.0**rule.shift, max(abs(rule.low), abs(rule.high), abs(rule.zero))
    products = (2.0**bits + abs(rule.bias)) * np.abs(rule.multiplier)
    reach = products + np.abs(above) + np.abs(below) + (abs(rule.zero) + 1) * step
    # A bit to spare, for the halves of the jump.
    if reach.max() >= 2.0 ** np.finfo(np.float64).nmant or codes >= 2**_FLOAT32_BITS:
        return None
    if rule.ties_to_even and rule.shift.min() < 1:
        return None

    def in_rows(x: np.ndarray) -> np.ndarray:
        return x if len(x) == 1 else np.tile(x, pixels)

    # To round to even is to take the floor of a half more, and the zero point must then wait.
    start = (above + below) / 2 / step + (-0.5 if rule.ties_to_even else rule.zero)
    jump = None if rule.offset_below is None else in_rows((above - below) / 2 / step)
    return _Line(in_rows(rule.multiplier / step), in_rows(start), jump)


@lru_cache(maxsize=64)
def _tabulated(layer: Layer, rounding: Rounding) -> np.ndarray:
    assert layer.pre
    codes = np.arange(layer.pre.min, layer.pre.max + 1)
    return reference.activate(layer, codes, rounding).astype(_integers(layer.out.bits))


@lru_cache(maxsize=256)
def _parameters(op: Linear, source: Format, bias_shift: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights and aligned biases, in a type that is exact whatever the order of the sum."""
    bias = op.bias << bias_shift
    largest = max(-source.min, source.max, abs(source.zero))
    reach = np.abs(op.weight).sum(axis=(0, 1, 2), dtype=float) * largest + np.abs(bias)
    # A bit to spare, for the half that rounding adds.
    exact = [t for t in (np.float32, np.float64) if reach.max() < 2.0 ** np.finfo(t).nmant]
    kind = exact[0] if exact else np.int64
    return op.weight.astype(kind), bias.astype(kind)


def _integers(bits: int) -> type[np.signedinteger]:
    """A type that holds codes of ``bits``, and one more."""
    return np.int32 if bits < 31 else np.int64
