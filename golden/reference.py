"""The oracle: a quantised graph in plain int64 arithmetic, with no thought for speed.

`sqnet.golden.fixed` gives the same codes quickly, and is tested against this.
"""

from collections.abc import Iterator
from typing import assert_never

import numpy as np

from sqnet.golden import floating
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
)
from sqnet.graph.quantised import Arithmetic, Layer, QuantGraph
from sqnet.graph.requantise import Requantise
from sqnet.graph.tables import Table, leaky_slope


def run(graph: QuantGraph, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The decisions, and the last tensor's codes (samples, values), of (n, H, W, C) codes."""
    *_, (_, totals, scores) = trace(graph, codes)
    return decide(graph, totals), scores.reshape(len(scores), -1)


def trace(graph: QuantGraph, codes: np.ndarray) -> Iterator[tuple[Layer, np.ndarray, np.ndarray]]:
    """Each layer in turn, with its total and its output."""
    tensors = {INPUT: codes.astype(np.int64)}
    for layer in graph.nodes:
        totals = total(graph, layer, *(tensors[name] for name in layer.inputs))
        tensors[layer.name] = finish(graph, layer, totals)
        yield layer, totals, tensors[layer.name]


def total(graph: Arithmetic, layer: Layer, *inputs: np.ndarray) -> np.ndarray:
    """The exact result of ``layer``'s operator."""
    op, formats = layer.op, [graph.formats[name] for name in layer.inputs]
    match op:
        case Linear():
            sums = 0
            for (i, j), x in zip(
                np.ndindex(op.window.kernel),
                floating.taps(inputs[0], op.window, formats[0].zero),
                strict=True,
            ):
                runs = np.split(x, op.groups, axis=-1)
                matrices = np.split(op.weight[i, j], op.groups, axis=-1)
                sums += np.concatenate(list(map(np.matmul, runs, matrices)), axis=-1)
            return sums + (op.bias << graph.bias_shift(layer))
        case MaxPool():
            return np.max(list(floating.taps(inputs[0], op.window, formats[0].min)), axis=0)
        case MeanPool():
            return np.sum(list(floating.taps(inputs[0], op.window, formats[0].zero)), axis=0)
        case Add():
            a, b = map(np.multiply, inputs, graph.input_factors(layer))
            return a + b
        case Mul():
            return (inputs[0] - formats[0].zero) * (inputs[1] - formats[1].zero)
        case Concat():
            return np.concatenate(list(map(np.multiply, inputs, graph.input_factors(layer))), -1)
        case Copy() | Upsample() | Unfold() | Constant():
            return floating.apply(op, *inputs)
        case _:
            assert_never(op)


def finish(graph: Arithmetic, layer: Layer, totals: np.ndarray) -> np.ndarray:
    """Totals, through ``layer``'s requantiser and activation, as codes of its output."""
    if layer.activation and layer.activation.kind == "step":
        return narrow((totals > 0).astype(np.int64), 0, layer.out, graph.rounding)
    codes = requantise(totals, graph.requantiser(layer))
    return activate(layer, codes, graph.rounding) if layer.pre else codes


def decide(graph: QuantGraph, totals: np.ndarray) -> np.ndarray:
    """The decisions, from the last layer's totals."""
    if graph.output.requantise:
        totals = requantise(totals, graph.output.requantise)
    return graph.kind.decide(totals.reshape(len(totals), -1), graph.threshold)


def requantise(totals: np.ndarray, rule: Requantise) -> np.ndarray:
    t = totals + rule.bias
    p = t * rule.multiplier + np.where(t < 0, rule.offsets[1], rule.offsets[0])
    right, left = np.maximum(rule.shift, 0), np.maximum(-rule.shift, 0)
    q = p >> right
    if rule.ties_to_even:
        q = np.where((right > 0) & (q << right == p), q & ~1, q)
    # Saturating before the left shift keeps it within int64.
    q = q.clip(((rule.low - rule.zero) >> left) - 1, ((rule.high - rule.zero) >> left) + 1) << left
    return (q + rule.zero).clip(rule.low, rule.high)


def narrow(codes: np.ndarray, frac: int, fmt: Format, rounding: Rounding) -> np.ndarray:
    """Codes with ``frac`` fraction bits as codes of ``fmt``: round, then saturate."""
    return requantise(codes, Requantise.narrowing(frac, fmt, rounding))


def activate(layer: Layer, codes: np.ndarray, rounding: Rounding) -> np.ndarray:
    """From codes of ``layer.pre`` to codes of its output."""
    assert layer.activation and layer.pre
    # Sqish and LogSQNL compare with 2, so they need the point inside the word.
    z, frac = codes << max(-layer.pre.frac, 0), max(layer.pre.frac, 0)
    one = 1 << frac
    match layer.activation.kind:
        case "leaky_relu":
            slope, shift = leaky_slope(layer.activation.slope)
            scaled = np.where(codes < 0, codes * slope, codes << shift)
            return narrow(scaled, layer.pre.frac + shift, layer.out, rounding)
        case "sqish":  # z + z²/2 below zero, and z + z²/32 above
            z = np.maximum(z, -2 * one)
            scaled = 32 * one * z + z * z * np.where(z < 0, 16, 1)
            return narrow(scaled, 2 * frac + 5, layer.out, rounding)
        case "logsqnl":  # z/2 − z·|z|/8 + ½
            z = np.clip(z, -2 * one, 2 * one)
            scaled = 4 * one * z - z * np.abs(z) + 4 * one * one
            return narrow(scaled, 2 * frac + 3, layer.out, rounding)
        case "sigmoid" | "tanh" | "curve":
            assert layer.table
            return narrow(_look_up(layer.table, codes), layer.table.frac, layer.out, "nearest")
        case "relu" | "step":
            raise AssertionError("these read the total itself")
        case kind:
            assert_never(kind)


def _look_up(table: Table, codes: np.ndarray) -> np.ndarray:
    place = codes.clip(table.domain.min, table.domain.max) - table.domain.min
    index, rest = np.divmod(place, 1 << table.drop)
    if table.slopes is None:
        return table.values[index]
    return (table.values[index] << table.drop) + table.slopes[index] * rest
