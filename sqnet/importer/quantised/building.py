"""From terms with quantisers among them to the layers of a quantised graph.

Between two quantisers, each term's value is kept as a function of one exact total. Scales, biases,
batch norms and ReLUs only change that function, and the next quantiser turns it into a requantiser.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from sqnet.golden.floating import activate
from sqnet.graph.activations import Activation, Curve
from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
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
    Op,
    Unfold,
    Upsample,
    Windowed,
)
from sqnet.graph.quantised import Layer, product_range
from sqnet.importer.quantised import rules
from sqnet.importer.quantised.grids import (
    Codes,
    Lookup,
    Quantiser,
    RescaledSum,
    Round,
    is_whole,
    simplest_fraction,
    whole_numbers,
)
from sqnet.importer.quantised.host import host_encoding
from sqnet.importer.quantised.layers import Layers
from sqnet.importer.quantised.values import Function, Total, Value, Weights, is_same
from sqnet.importer.terms import Affine, Term, ordered

_NO_BIAS = np.zeros(1, np.int64)


class Builder:
    """``words`` has the declared format of the weights of each source node."""

    def __init__(self, output: Term, words: Mapping[str, Format]) -> None:
        terms = ordered(output)
        self.words = words
        self.host = host_encoding(terms)
        self.net = Layers(self.host.input.shape, self.host.format)
        self.values: dict[Term, Value] = dict.fromkeys(self.host.terms, self.net.value(INPUT))
        for term in terms:
            if term in self.values:
                continue
            try:
                self.values[term] = self._value(term, *(self.values[x] for x in term.inputs))
            except InputError as error:
                raise InputError(f"{term.origin}: {error}") from None
        self.result = self.net.result(self.values[output])

    def _value(self, term: Term, *inputs: Value) -> Value:
        net, origin = self.net, term.origin
        match term.op:
            case Quantiser() as quantiser:
                return net.quantised(inputs[0], quantiser)
            case Lookup() as lookup:
                return self._look_up(lookup, inputs[0])
            case RescaledSum() as op:
                return self._rescaled_sum(op, origin, *inputs)
            case Codes() as constant:
                return net.constant(constant.codes.astype(np.int64), constant.steps, origin)
            case Constant(values=values):
                return self._constant(values, origin)
            case Affine() as line:
                return self._affine(term, line, inputs[0])
            case Activation() as activation:
                return self._activation(activation, origin, inputs[0])
            case Linear() as op:
                return self._linear(op, origin, inputs[0])
            case MeanPool() as op:
                return self._mean(op, origin, inputs[0])
            case MaxPool() | Upsample() | Unfold() as op:
                return self._move(op, origin, inputs[0])
            case Add(factors=(first, second)):
                return self._sum(_scaled(inputs[0], first), _scaled(inputs[1], second), origin)
            case Mul():
                return self._product(inputs[0], inputs[1], origin)
            case Concat():
                return self._concat([net.stored(x) for x in inputs], origin)
            case Copy():
                return inputs[0]
        raise InputError("it is not supported in a quantised model")

    def _total(self, op: Op, origin: str, *inputs: Value) -> Total:
        names = tuple(x.layer for x in inputs)
        shape = op.shape(*(x.total.shape for x in inputs))
        least, most = self.net.total_range(Layer("", op, names, out=Format(1, 0)))
        ones = np.ones(shape.channels, np.int64)
        return Total(op, names, shape, least * ones, most * ones, origin)

    def _padded(self, op: Windowed, x: Value) -> Value:
        return self.net.centred(x) if max(op.window.pads) > 0 else self.net.stored(x)

    def _constant(self, values: np.ndarray, origin: str) -> Value:
        codes, step = whole_numbers(values.reshape(-1, 1))
        return self.net.constant(codes.reshape(values.shape), step, origin)

    def _affine(self, term: Term, line: Affine, x: Value) -> Value:
        if not line.per_channel:
            scale, shift = (np.ones((1, 1, 1)) * part for part in (line.scale, line.shift))
            if (scale != 1).any():
                x = self._product(x, self._constant(scale, term.origin), term.origin)
            return self._sum(x, self._constant(shift, term.origin), term.origin)
        scale, shift = line.channels(term.shape.channels)
        by_channel = not (is_same(scale) and is_same(shift))
        if (x.function and by_channel) or (_awaits_maximum(x) and (scale < 0).any()):
            x = self.net.stored(x)
        return x.affine(scale, shift)

    def _activation(self, activation: Activation, origin: str, x: Value) -> Value:
        if activation.kind == "relu":
            return x.clipped(0, np.inf if activation.ceiling is None else activation.ceiling)
        if activation.curve and (ramp := _as_ramp(activation.curve)):
            slope, intercept, floor, ceiling = ramp
            ones = np.ones_like(x.scale)
            return x.affine(slope * ones, intercept * ones).clipped(floor, ceiling)
        if _awaits_maximum(x):
            x = self.net.stored(x)
        if activation.kind == "step":
            # Any value above zero rounds up to 1.
            return self.net.quantised(x, Quantiser.of(0, 1, 1.0, rounding=Round.CEILING))
        if activation.kind == "leaky_relu" and (np.ndim(activation.slope) or not x.fits_a_table):
            return self._leaky(np.reshape(activation.slope, (1, 1, -1)), origin, x)
        return x.through(Function(activation.name, partial(activate, activation)))

    def _leaky(self, slopes: np.ndarray, origin: str, x: Value) -> Value:
        """Its two sides are made apart and added, since no chord of a table follows the corner."""
        x = self.net.uniform(x)
        below = self.net.uniform(x.clipped(-np.inf, 0))
        if slopes.size == 1:
            below = _scaled(below, slopes.item())
        else:
            below = self._product(below, self._constant(slopes, origin), origin)
        return self._sum(x.clipped(0, np.inf), below, origin)

    def _look_up(self, lookup: Lookup, x: Value) -> Value:
        x = self.net.centred(x)
        fmt, source, grid = self.net.formats[x.layer], lookup.source, lookup.grid
        codes = np.arange(fmt.min, fmt.max + 1) - fmt.zero + source.zero
        table = lookup.table[codes.clip(source.min, source.max) - source.min]

        # A change of scale, or a ReLU, needs no table.
        limits = Quantiser(grid, int(table.min()), int(table.max()))
        slope = np.array([source.step / grid.step])
        least, most = (np.array([end - fmt.zero]) for end in (fmt.min, fmt.max))
        if (np.diff(table) >= 0).all() and lookup.name != "sigmoid":
            if np.array_equal(table - grid.zero, codes - source.zero) and slope == 1:
                return x
            rule = rules.shortest_rule(lambda t: table[t - least], least, most, slope, limits)
            if rule:
                return self.net.finished(x.total, rule, grid, np.array([-fmt.zero]))
        return self.net.looked_up(x.layer, table, grid, lookup.name)

    def _linear(self, op: Linear, origin: str, x: Value) -> Value:
        x = self._padded(op, x)
        outputs = len(op.bias)
        if not all(map(is_same, x.scale.reshape(op.groups, -1))):
            x = self.net.on_grid(x)
        word = self.words.get(origin)
        if word and is_whole(op.weight):
            codes, steps = np.rint(op.weight).astype(np.int64), np.ones(1)
        else:
            (codes, steps), word = whole_numbers(op.weight), None
        if word is None or codes.min() < word.min or codes.max() > word.max:
            word = Format.holding(min(int(codes.min()), -1), int(codes.max()), 0)
        word = replace(word, bipolar=word.bipolar and bool(codes.all()))

        def for_outputs(by_input: np.ndarray) -> np.ndarray:
            """(inputs of a group, outputs), from a number for each input."""
            return by_input.reshape(op.groups, -1).T.repeat(outputs // op.groups, axis=1)

        fmt = self.net.formats[x.layer]
        up, down = (np.clip(codes, *ends).sum(axis=(0, 1, 2)) for ends in ((0, None), (None, 0)))
        whole = Linear(codes, np.zeros(outputs, np.int64), op.window, op.groups)
        least, most = up * fmt.min + down * fmt.max, up * fmt.max + down * fmt.min
        weights = Weights(word, op.fan_in * max(map(abs, product_range(fmt, word))))
        total = Total(whole, (x.layer,), whole.shape(x.total.shape), least, most, origin, weights)
        shift = (codes.sum(axis=(0, 1)) * for_outputs(x.shift)).sum(axis=0) * steps + op.bias
        y = Value.of(total, for_outputs(x.scale)[0] * steps, shift)
        return self._on_grid_of(x, y) if origin not in self.words and _only_moves(op) else y

    def _mean(self, op: MeanPool, origin: str, x: Value) -> Value:
        only_moves = op.fan_in == op.divisor == 1
        if only_moves and max(op.window.pads) <= 0:
            return self._move(MaxPool(op.window), origin, x)
        x = self._padded(op, x)
        total = self._total(replace(op, divisor=1), origin, x)
        y = Value.of(total, x.scale / op.divisor, x.shift * op.fan_in / op.divisor)
        return self._on_grid_of(x, y) if only_moves else y

    def _on_grid_of(self, x: Value, y: Value) -> Value:
        """``y``, which has only zeros and values of ``x``, in the same word if that can be."""
        if not (x.is_uniform and x.scale[0] > 0 and self.net.is_centred(x)):
            return y
        fmt = self.net.formats[x.layer]
        return self.net.quantised(y, Quantiser.of(fmt.min, fmt.max, float(x.scale[0]), fmt.zero))

    def _move(self, op: Op, origin: str, x: Value) -> Value:
        if not x.is_stored:
            return replace(x, moves=(*x.moves, (op, origin)))
        falls = isinstance(op, MaxPool) and (x.scale < 0).any()
        if falls or (isinstance(op, Unfold) and not x.is_uniform):
            x = self.net.on_grid(x)
        return self.net.moved(x, op, origin)

    def _sum(self, a: Value, b: Value, origin: str) -> Value:
        a, b = (self.net.stored(x) for x in (a, b))
        a, b = (x if is_same(x.scale) else self.net.on_grid(x) for x in (a, b))
        # `Add` also aligns its operands' binary points.
        alignment = self.net.input_factors(Layer("", Add(), (a.layer, b.layer), out=Format(1, 0)))
        first, second = a.scale[0] / alignment[0], b.scale[0] / alignment[1]
        larger = max(first, second, key=abs) or 1.0
        shares = [simplest_fraction(gain / larger) for gain in (first, second)]
        parts = max(share.denominator for share in shares)
        op = Add((int(shares[0] * parts), int(shares[1] * parts)))
        total = self._total(op, origin, a, b)
        # The shifts are taken at the zero points, where a factor's last digit matters least.
        zeros = [self.net.formats[x.layer].zero for x in (a, b)]
        at_zero = int(np.dot(np.multiply(op.factors, alignment), zeros))
        shift = a.at(np.array(zeros[0])) + b.at(np.array(zeros[1])) - larger / parts * at_zero
        return Value.of(total, larger / parts, shift)

    def _rescaled_sum(self, op: RescaledSum, origin: str, *inputs: Value) -> Value:
        net, grid = self.net, op.result.grid
        a, b = (net.centred(x) for x in inputs)
        formats = [net.formats[x.layer] for x in (a, b)]
        if found := rules.shortest_sum(op, *formats):
            (first, second), rule = found
            # `Add` shifts the operand with fewer fraction bits, so the other is shifted here.
            gap = formats[0].frac - formats[1].frac
            factors = (first << max(gap, 0), second << max(-gap, 0))
            rule = rules.for_totals_shifted(rule, abs(gap))
            return net.finished(self._total(Add(factors), origin, a, b), rule, grid, _NO_BIAS)
        scaled = []
        for x, fmt, rule in zip((a, b), formats, op.operands, strict=True):
            word, total = Format.holding(rule.low, rule.high, 0), replace(x.total, origin=origin)
            scaled.append(net.finished(total, rules.trimmed(rule), word, np.array([-fmt.zero])))
        total = self._total(Add(op.signs), origin, *scaled)
        return net.finished(total, rules.trimmed(op.rule), grid, _NO_BIAS)

    def _product(self, a: Value, b: Value, origin: str) -> Value:
        a, b = self.net.centred(a), self.net.centred(b)
        return Value.of(self._total(Mul(), origin, a, b), a.scale * b.scale, 0)

    def _concat(self, parts: list[Value], origin: str) -> Value:
        total = self._total(Concat(), origin, *parts)
        factors = self.net.input_factors(Layer("", Concat(), total.inputs, out=Format(1, 0)))
        scale = np.concatenate([x.scale / k for x, k in zip(parts, factors, strict=True)])
        return Value.of(total, scale, np.concatenate([x.shift for x in parts]))


def _only_moves(op: Linear) -> bool:
    """Whether each result is one of the inputs, or zero."""
    picks = np.isin(op.weight, (0, 1)).all() and (op.weight.sum(axis=(0, 1, 2)) <= 1).all()
    return bool(picks) and not op.bias.any()


def _scaled(x: Value, factor: float) -> Value:
    ones = np.ones_like(x.scale)
    return x if factor == 1 else x.affine(factor * ones, 0 * ones)


def _as_ramp(curve: Curve) -> tuple[float, float, float, float] | None:
    """The slope, intercept, floor and ceiling of a curve that is a rising line within limits."""
    floor, ceiling = curve.y[0], curve.y[-1]
    within = np.flatnonzero((floor < curve.y) & (curve.y < ceiling))
    if len(within) < 2:
        return None
    x, y = curve.x[within[[0, -1]]], curve.y[within[[0, -1]]]
    slope = (y[1] - y[0]) / (x[1] - x[0])
    intercept = y[0] - slope * x[0]
    line = (slope * curve.x + intercept).clip(floor, ceiling)
    return (slope, intercept, floor, ceiling) if np.allclose(line, curve.y, 1e-9, 1e-9) else None


def _awaits_maximum(x: Value) -> bool:
    """Whether only a rising function may still join ``x``."""
    return any(isinstance(op, MaxPool) and op.fan_in > 1 for op, _ in x.moves)
