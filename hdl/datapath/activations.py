"""The activations that follow a layer's ``pre`` format."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import assert_never

import numpy as np
from amaranth import Module, Value

from sqnet.graph.formats import Rounding
from sqnet.graph.quantised import Layer
from sqnet.graph.requantise import Requantise
from sqnet.graph.tables import Table, leaky_slope
from sqnet.hdl.datapath import delays
from sqnet.hdl.datapath.circuit import Circuit
from sqnet.hdl.datapath.clipping import choose, clipped, saturate, select
from sqnet.hdl.datapath.lookup import entries, look_up
from sqnet.hdl.datapath.products import multiply_add
from sqnet.hdl.datapath.requantiser import Rule, requantise
from sqnet.hdl.datapath.sums import times, total
from sqnet.hdl.datapath.words import ONE, ZERO, Word
from sqnet.hdl.lib.words import Bounds

#: A curve is a table if each of its bits takes at most so many LUTs: ordinarily, and in a hurry.
TABLE_LUTS, HURRIED_TABLE_LUTS = 2, 32


def activate(
    circuit: Circuit, layer: Layer, channel: int, z: Word, limits: Bounds, rounding: Rounding
) -> Word:
    """``layer``'s output for a code ``z`` of its ``pre`` format, yet to be held to ``limits``."""
    assert layer.activation and layer.pre
    name, kind = f"n{channel}", layer.activation.kind
    match kind:
        case "leaky_relu":
            held = saturate(circuit, f"{name}_pre", z, limits)
            return _leaky(circuit, layer, channel, held, rounding)
        case "sqish" | "logsqnl":
            if layer.pre.frac < 0:  # They compare with 2, so they need the point inside the word.
                z = saturate(circuit, f"{name}_whole", z, limits).shifted(-layer.pre.frac)
                limits = z.bounds
            curve = _Sqish(layer, rounding) if kind == "sqish" else _LogSqnl(layer, rounding)
            return _quadratic(circuit, name, z, limits, curve)
        case "sigmoid" | "tanh" | "curve":
            assert layer.table
            return _tabulated(circuit, name, z, limits, layer, layer.table)
        case "relu" | "step":
            raise AssertionError("these read the total itself")
        case _:
            assert_never(kind)


def _leaky(circuit: Circuit, layer: Layer, channel: int, z: Word, rounding: Rounding) -> Word:
    assert layer.activation and layer.pre
    slopes, shift = leaky_slope(layer.activation.slope)
    slope, name = int(np.ravel(slopes)[channel % np.size(slopes)]), f"n{channel}"
    above = Rule.of(Requantise.narrowing(layer.pre.frac + shift, layer.out, rounding))
    above, below = replace(above, multiplier=1 << shift), replace(above, multiplier=slope)
    if entries(z) <= 1 << circuit.family.lut_inputs:
        code = np.vectorize(lambda code: (below if code < 0 else above).code(int(code)))
        return look_up(circuit, f"{name}_out", z, code)
    low, high = z.bounds
    negative = requantise(circuit, f"{name}_below", z.within(Bounds(min(low, -1), -1)), below)
    positive = requantise(circuit, f"{name}_above", z.within(Bounds(0, max(high, 0))), above)
    return choose(circuit, f"{name}_out", z.sign, negative, positive)


def _tabulated(
    circuit: Circuit, name: str, z: Word, limits: Bounds, layer: Layer, table: Table
) -> Word:
    domain = Bounds.of(table.domain)
    flags = clipped(circuit, f"{name}_pre", z, Bounds(*map(domain.clip, limits)))
    index, first = flags.inside.shifted(-table.drop), domain.low >> table.drop
    narrow = Rule.of(Requantise.narrowing(table.frac, layer.out, "nearest"))
    half, rest_of_rule = narrow.split()

    def exact(codes: np.ndarray) -> np.ndarray:
        places, rests = (codes >> table.drop) - first, codes % (1 << table.drop)
        if table.slopes is None:
            return table.values[places]
        return (table.values[places] << table.drop) + table.slopes[places] * rests

    if table.slopes is None:
        codes = np.vectorize(lambda value: narrow.code(int(value)))(table.values)
        result = look_up(circuit, f"{name}_curve", index, lambda i: codes[i - first])
    else:
        slopes, bases = table.slopes, (table.values << table.drop) + half
        base = look_up(circuit, f"{name}_base", index, lambda i: bases[i - first])
        slope = look_up(circuit, f"{name}_slope", index, lambda i: slopes[i - first])
        rest = Word.unsigned(flags.inside.field(0, table.drop))
        ends = np.concatenate([bases, bases + slopes * rest.bounds.high])
        bounds = Bounds(int(ends.min()), int(ends.max()))
        line = multiply_add(circuit, f"{name}_line", slope, rest, base, bounds)
        result = requantise(circuit, f"{name}_curve", line, rest_of_rule)
    low, high = map(narrow.code, exact(np.array(flags.inside.bounds)).tolist())
    return select(circuit, f"{name}_out", result, flags, low, high)


class _Quadratic(ABC):
    """A curve of codes with ``frac`` fraction bits, which is constant outside its ``window``."""

    #: The exact result has twice ``frac`` fraction bits, and these more.
    extra_frac: int

    def __init__(self, layer: Layer, rounding: Rounding) -> None:
        assert layer.pre
        self.frac = max(layer.pre.frac, 0)
        self.two = 2 << self.frac
        exact_frac = 2 * self.frac + self.extra_frac
        self.narrow = Rule.of(Requantise.narrowing(exact_frac, layer.out, rounding))

    def codes(self, z: np.ndarray) -> np.ndarray:
        return np.array([self.narrow.code(self.exact(code)) for code in z.tolist()])

    @abstractmethod
    def window(self, limits: Bounds) -> Bounds: ...

    @abstractmethod
    def exact(self, z: int) -> int: ...

    @abstractmethod
    def multiply(self, circuit: Circuit, name: str, z: Word, half: int, bounds: Bounds) -> Word:
        """`exact` plus ``half``, from one product whose factors take no adder."""


class _Sqish(_Quadratic):
    """z·16(z + 2)/32 below zero, and z·(z + 32)/32 above."""

    extra_frac = 5

    def window(self, limits: Bounds) -> Bounds:
        return Bounds(max(limits.low, -self.two), max(limits.high, -self.two))

    def exact(self, z: int) -> int:
        z = max(z, -self.two)
        return z * 16 * (z + self.two) if z < 0 else z * (z + 16 * self.two)

    def multiply(self, circuit: Circuit, name: str, z: Word, half: int, bounds: Bounds) -> Word:
        plus_two = Word.unsigned(z.field(0, self.frac + 1))
        positive = z.within(Bounds(0, max(z.bounds.high, 0)))
        above = total(circuit, f"{name}_plus_32", times(positive, 1), 16 * self.two)
        cofactor = choose(circuit, f"{name}_cofactor", z.sign, plus_two.shifted(4), above)
        return multiply_add(circuit, f"{name}_exact", z, cofactor, Word.constant(half), bounds)


class _LogSqnl(_Quadratic):
    """(z + 2)²/8 below zero, and 1 − (z − 2)²/8 above."""

    extra_frac = 3

    def window(self, limits: Bounds) -> Bounds:
        return Bounds(*map(Bounds(-self.two, self.two - 1).clip, limits))

    def exact(self, z: int) -> int:
        z = Bounds(-self.two, self.two).clip(z)
        return (z + self.two) ** 2 if z < 0 else 2 * self.two**2 - (z - self.two) ** 2

    def multiply(self, circuit: Circuit, name: str, z: Word, half: int, bounds: Bounds) -> Word:
        centred, is_above = Word.signed([*z.field(0, self.frac + 1), ~z.sign]), ~z.sign
        # k − square is ~(square + ~k), so the DSP need never subtract.
        top = 2 * self.two**2 + half
        width = top.bit_length()
        if_above, if_below = (Word.constant(k).field(0, width) for k in (~top, half))
        choices = {(ZERO, ZERO): ZERO, (ONE, ONE): ONE, (ONE, ZERO): is_above, (ZERO, ONE): z.sign}
        addend = Word.signed(choices[pair] for pair in zip(if_above, if_below, strict=True))
        square = multiply_add(circuit, f"{name}_square", centred, centred, addend, addend.bounds)
        inputs = (square, Word.unsigned([is_above]))
        return circuit.add(f"{name}_exact", bounds, _invert_if, *inputs, delay=delays.LUT[1])


def _quadratic(circuit: Circuit, name: str, z: Word, limits: Bounds, curve: _Quadratic) -> Word:
    flags = clipped(circuit, f"{name}_pre", z, curve.window(limits))
    inside = flags.inside
    luts = HURRIED_TABLE_LUTS if circuit.style.hurried else TABLE_LUTS
    if entries(inside) <= luts << circuit.family.lut_inputs:
        result = look_up(circuit, f"{name}_curve", inside, curve.codes)
    else:
        half, narrow = curve.narrow.split()
        # Sqish is least at −1, and otherwise both curves only rise or only fall.
        minus_one = inside.bounds.clip(-curve.two // 2)
        extremes = [curve.exact(code) + half for code in (*inside.bounds, minus_one)]
        exact = curve.multiply(circuit, name, inside, half, Bounds(min(extremes), max(extremes)))
        result = requantise(circuit, f"{name}_curve", exact, narrow)
    low, high = curve.codes(np.array([limits.low, limits.high])).tolist()
    return select(circuit, f"{name}_out", result, flags, low, high)


def _invert_if(m: Module, value: Value, flag: Value) -> Value:
    return value ^ flag.as_signed()
