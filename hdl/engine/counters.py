"""Counters, and arithmetic with constants that stays out of the DSPs."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Array, Const, Module, Mux, Signal, Value, unsigned

from sqnet.hdl.engine.mapping import Scan, Steps
from sqnet.hdl.lib.words import resize


class Counter(NamedTuple):
    value: Value
    last: Value
    #: High in a step that takes it from its last value to zero.
    wraps: Value


def counter(m: Module, name: str, size: int, step: Value, *, early: Value | None = None) -> Counter:
    """Counts ``step`` round from 0 to ``size`` − 1. With ``early`` high any value is the last."""
    if size == 1:
        return Counter(Const(0, 1), Const(1), step)
    value, last = Signal(range(size), name=name), Signal(name=f"{name}_last")
    m.d.comb += last.eq(value == size - 1 if early is None else (value == size - 1) | early)
    wraps = Signal(name=f"{name}_wraps")
    m.d.comb += wraps.eq(step & last)
    with m.If(step):
        m.d.sync += value.eq(value + 1)
    if early is not None or size.bit_count() > 1:
        with m.If(wraps):
            m.d.sync += value.eq(0)
    return Counter(value, last, wraps)


class Position:
    """Where a `Scan` is: a `Counter` for each of its `Steps`, moved on by ``step``."""

    def __init__(self, m: Module, name: str, scan: Scan, step: Value) -> None:
        self.step, self.priming = step, Const(0)
        if scan.priming:
            self.priming = Signal(name=f"{name}_priming", init=1)
        found = []
        for loop, size in zip(Steps._fields, scan.steps, strict=True):
            # Every block of a `Linear` layer sees the same window, so one fills it for all.
            early = self.priming if loop == "block" and scan.mixes and scan.priming else None
            found.append(counter(m, f"{name}_{loop}", size, step, early=early))
            step = found[-1].wraps
        self.column, self.channel, self.row, self.block, self.group, self.line = found
        if scan.priming:
            with m.If(self.block.wraps):
                filling = self.priming & (self.group.value != scan.priming - 1)
                m.d.sync += self.priming.eq(self.group.last | filling)

        #: The first and the last step of a beat.
        self.first = ~(self.column.value.any() | self.channel.value.any() | self.row.value.any())
        self.last = self.row.wraps & ~self.priming


def times(value: Value, factor: int) -> Value:
    """``value * factor`` by shifts and adds."""
    return total([value.shift_left(bit) for bit in range(factor.bit_length()) if factor >> bit & 1])


def total(terms: Sequence[Value], modulus: int | None = None) -> Value:
    """A sum that spends no adder on a constant zero, optionally modulo a power of two."""
    terms = [term for term in terms if not is_zero(term)] or [Const(0, 1)]
    result = sum(terms[1:], terms[0])
    if modulus is None:
        return result
    return resize(result, unsigned(modulus.bit_length() - 1)) if modulus > 1 else Const(0, 1)


def is_zero(value: Value) -> bool:
    try:
        return Const.cast(value).value == 0
    except TypeError:
        return False


def split(index: Value, count: int, parts: int) -> tuple[Value, Value]:
    """``divmod(index, parts)`` for an index below ``count``."""
    if count <= parts or parts == 1:
        return (index, Const(0, 1)) if parts == 1 else (Const(0, 1), index)
    if parts.bit_count() == 1:
        low = parts.bit_length() - 1
        return index[low:], index[:low]
    quotients, remainders = zip(*(divmod(i, parts) for i in range(count)), strict=True)
    return Value.cast(Array(quotients)[index]), Value.cast(Array(remainders)[index])


def select(index: Value, options: Sequence[Value]) -> Value:
    """``options[index]`` as a tree of two-way choices. An index past the end gives any of them."""
    for bit in index:
        pairs = [options[i : i + 2] for i in range(0, len(options), 2)]
        options = [Mux(bit, *pair[::-1]) if len(pair) == 2 else pair[0] for pair in pairs]
    return options[0]
