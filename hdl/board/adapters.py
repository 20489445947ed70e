"""Stream width adapters, and a count of beats. The first word of a wide beat is its lowest."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from sqnet.hdl.core import beats


class Gather(wiring.Component):
    """Join ``count`` words into a beat, at one word per clock.

    ``last`` ends a beat at once. If words are then missing, or ``partial`` came with ``last``,
    the beat has ``short`` and its data means nothing.
    """

    i: Any
    o: Any
    partial: Any
    short: Any
    #: High while it holds anything.
    busy: Any

    def __init__(self, *, word_bits: int, count: int) -> None:
        self._word_bits, self._count = word_bits, count
        streams = {"i": In(beats(word_bits)), "o": Out(beats(word_bits * count))}
        super().__init__(streams | {"partial": In(1), "short": Out(1), "busy": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        words = Signal(len(self.o.p.data), reset_less=True)
        held, last = Signal(self._count.bit_length()), Signal()
        final = held == self._count - 1
        m.d.comb += [
            self.i.ready.eq(self.o.ready | ~self.o.valid),
            self.o.p.data.eq(words),
            self.o.p.last.eq(last),
            self.busy.eq(self.o.valid | held.any()),
        ]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [
                words.eq(Cat(words[self._word_bits :], self.i.p.data)),
                last.eq(self.i.p.last),
                self.short.eq(self.i.p.last & (self.partial | ~final)),
                held.eq(held + 1),
            ]
            with m.If(final | self.i.p.last):
                m.d.sync += [held.eq(0), self.o.valid.eq(1)]
        return m


class Scatter(wiring.Component):
    """Send a beat as ``count`` words, one per clock. Its ``last`` goes with the final word."""

    i: Any
    o: Any

    def __init__(self, *, word_bits: int, count: int) -> None:
        self._word_bits, self._count = word_bits, count
        super().__init__({"i": In(beats(word_bits * count)), "o": Out(beats(word_bits))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        words = Signal(len(self.i.p.data), reset_less=True)
        left, last = Signal(range(self._count + 1)), Signal()
        m.d.comb += [
            self.i.ready.eq((left == 0) | ((left == 1) & self.o.ready)),
            self.o.valid.eq(left != 0),
            self.o.p.data.eq(words),
            self.o.p.last.eq(last & (left == 1)),
        ]
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [words.eq(self.i.p.data), last.eq(self.i.p.last), left.eq(self._count)]
        with m.Elif(self.o.valid & self.o.ready):
            m.d.sync += [words.eq(words >> self._word_bits), left.eq(left - 1)]
        return m


class BeatCounter(wiring.Component):
    """``final`` is high while the next ``step`` is the last of ``count``."""

    step: Any
    final: Any

    def __init__(self, count: int) -> None:
        self._count = count
        super().__init__({"step": In(1), "final": Out(1, init=count == 1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        left = Signal(self._count.bit_length(), init=self._count - 1)
        following = Mux(self.final, self._count - 1, left - 1)
        with m.If(self.step):
            m.d.sync += left.eq(following)
            m.d.sync += self.final.eq(Mux(self.final, self._count == 1, left == 1))
        return m
