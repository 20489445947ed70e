"""A serial line of 8 data bits, no parity and one stop bit, each ``divisor`` clocks long."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

#: With the start and stop bits.
BITS = 10


class Receiver(wiring.Component):
    """``valid`` is high for one clock with each byte. One with no stop bit is dropped.

    ``line`` must already be synchronised.
    """

    line: Any
    data: Any
    valid: Any

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"line": In(1, init=1), "data": Out(8), "valid": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        wait, left = Signal(range(self._divisor)), Signal(range(BITS + 1))
        m.d.sync += self.valid.eq(0)
        with m.If(left == 0):
            # Each bit is sampled at its middle.
            m.d.sync += wait.eq(self._divisor // 2 - 1)
            with m.If(~self.line):
                m.d.sync += left.eq(BITS)
        with m.Elif(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Else():
            m.d.sync += [wait.eq(self._divisor - 1), left.eq(left - 1)]
            with m.If((left == BITS) & self.line):  # a glitch, not a start bit
                m.d.sync += left.eq(0)
            with m.Elif(left == 1):
                m.d.sync += self.valid.eq(self.line)
            with m.Else():
                m.d.sync += self.data.eq(Cat(self.data[1:], self.line))
        return m


class Transmitter(wiring.Component):
    i: Any
    line: Any

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"i": In(stream.Signature(8)), "line": Out(1, init=1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        wait, left, bits = Signal(range(self._divisor)), Signal(range(BITS + 1)), Signal(8)
        m.d.comb += self.i.ready.eq(left == 0)
        with m.If(left == 0):
            m.d.sync += [wait.eq(self._divisor - 1), bits.eq(self.i.payload)]
            with m.If(self.i.valid):
                m.d.sync += [left.eq(BITS), self.line.eq(0)]
        with m.Elif(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Else():
            m.d.sync += [wait.eq(self._divisor - 1), left.eq(left - 1)]
            m.d.sync += Cat(self.line, bits).eq(Cat(bits, 1))
        return m
