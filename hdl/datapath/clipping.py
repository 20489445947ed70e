"""Comparing a word with constants, and saturating it."""

from functools import partial
from typing import NamedTuple

from amaranth import Module, Mux, Value

from sqnet.hdl.datapath import delays
from sqnet.hdl.datapath.circuit import Circuit
from sqnet.hdl.datapath.words import ONE, ZERO, Bit, Word
from sqnet.hdl.lib.words import Bounds

FLAG = Bounds(0, 1)
#: Yosys gives a comparison with a constant a LUT for about so many bits, on a carry chain.
BITS_PER_COMPARING_LUT = 3


class Clipped(NamedTuple):
    """A word that is ``under`` or ``over`` the bounds of ``inside``, or else equal to it.

    What follows can work on ``inside`` at once, while the flags are found beside it.
    """

    inside: Word
    under: Bit
    over: Bit


def at_least(circuit: Circuit, name: str, word: Word, limit: int) -> Bit:
    if not word.bounds.low < limit <= word.bounds.high:
        return ONE if limit <= word.bounds.low else ZERO
    if limit == 0:
        return ~word.sign
    zeros = (limit & -limit).bit_length() - 1
    word, limit = word.shifted(-zeros), limit >> zeros
    if abs(limit) == 1 or len(word) <= circuit.family.lut_inputs:
        delay, luts = delays.logic(min(len(word), 8)), circuit.gate_luts(len(word))
    else:
        luts = -(-len(word) // BITS_PER_COMPARING_LUT) if circuit.has_wide_luts else len(word)
        delay = delays.LUT[6] + delays.CHAIN
    return circuit.add(name, FLAG, partial(_at_least, limit), word, delay=delay, luts=luts).bits[0]


def clipped(circuit: Circuit, name: str, word: Word, limits: Bounds) -> Clipped:
    inside = word.within(Bounds(*map(limits.clip, word.bounds)))
    under = ~at_least(circuit, f"{name}_not_under", word, limits.low)
    return Clipped(inside, under, at_least(circuit, f"{name}_over", word, limits.high + 1))


def select(circuit: Circuit, name: str, word: Word, flags: Clipped, low: int, high: int) -> Word:
    """``word``, or the code ``low`` or ``high`` where ``flags`` is under or over."""
    ends = [(bit, code) for bit, code in ((flags.under, low), (flags.over, high)) if bit != ZERO]
    if not ends:
        return word
    bounds = word.bounds
    for bit, code in ends:
        if bit == ONE:
            return Word.constant(code)
        bounds = bounds.hull(Bounds(code, code))
    logic = partial(_select, [code for _, code in ends])
    inputs = [word, *(Word.unsigned([bit]) for bit, _ in ends)]
    return circuit.add(name, bounds, logic, *inputs, delay=delays.SELECT, luts=bounds.shape.width)


def saturate(circuit: Circuit, name: str, word: Word, limits: Bounds) -> Word:
    flags = clipped(circuit, name, word, limits)
    return select(circuit, name, flags.inside, flags, *flags.inside.bounds)


def choose(circuit: Circuit, name: str, flag: Bit, one: Word, zero: Word) -> Word:
    if flag.net is None:
        return one if flag == ONE else zero
    bounds = one.bounds.hull(zero.bounds)
    inputs = (Word.unsigned([flag]), one, zero)
    return circuit.add(name, bounds, _choose, *inputs, delay=delays.SELECT, luts=bounds.shape.width)


def _at_least(limit: int, m: Module, value: Value) -> Value:
    """Against ±1 no carry chain is needed."""
    if abs(limit) != 1:
        return value >= limit
    if not value.shape().signed:
        return value.any()
    return ~value[-1] & value[:-1].any() if limit == 1 else ~value[-1] | value[:-1].all()


def _select(codes: list[int], m: Module, value: Value, *flags: Value) -> Value:
    for flag, code in zip(flags, codes, strict=True):
        value = Mux(flag, code, value)
    return value


def _choose(m: Module, flag: Value, one: Value, zero: Value) -> Value:
    return Mux(flag, one, zero)
