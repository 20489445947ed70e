"""Holding a request from the serial line until its checksum is known."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from sqnet.driver.protocol import CRC_BYTES


class RequestBuffer(wiring.Component):
    """Stores a `Deframer`'s frame, so that nothing damaged reaches the core or its weights.

    From the frame's end until ``release``, it is ``held`` with its ``command`` and its ``echo``.
    If it is ``good``, its payload leaves on ``o``; ``drained`` rises when nothing is left to leave.
    A frame that is too long, or that began while another was held, is not good. One that ends
    while another is held is dropped.
    """

    data: Any
    valid: Any
    end: Any
    intact: Any
    release: Any
    held: Any
    good: Any
    drained: Any
    command: Any
    echo: Any
    o: Any

    def __init__(self, *, depth: int, attrs: dict[str, str]) -> None:
        self._memory = Memory(shape=8, depth=depth, init=[], attrs=attrs)
        frame = {"data": In(8), "valid": In(1), "end": In(1), "intact": In(1), "release": In(1)}
        flags = {"held": Out(1), "good": Out(1), "drained": Out(1)}
        request = {"command": Out(8), "echo": Out(8 * CRC_BYTES), "o": Out(stream.Signature(8))}
        super().__init__(frame | flags | request)

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.payload = self._memory
        write, read = self._memory.write_port(), self._memory.read_port()
        depth = self._memory.depth
        # Bytes pass through the echo before they are stored, so the checksum stays there. This
        # has a bit set for each that has come so far, until the command has left the echo too.
        arrived = Signal(CRC_BYTES + 1)
        stored, sent, spoilt = Signal(range(depth + 1)), Signal(range(depth + 1)), Signal()
        oldest = self.echo[:8]
        m.d.comb += [write.addr.eq(stored), write.data.eq(oldest)]

        with m.If(self.valid & self.held):
            m.d.sync += spoilt.eq(1)
        with m.Elif(self.valid):
            m.d.sync += [self.echo.eq(Cat(self.echo[8:], self.data)), arrived.eq(Cat(1, arrived))]
            with m.If(~arrived[-1]):
                m.d.sync += self.command.eq(oldest)
            with m.Elif(stored == depth):
                m.d.sync += spoilt.eq(1)
            with m.Else():
                m.d.comb += write.en.eq(1)
                m.d.sync += stored.eq(stored + 1)
        with m.If(self.end):
            m.d.sync += spoilt.eq(0)
            with m.If(~self.held):
                m.d.sync += [self.held.eq(1), self.good.eq(self.intact & arrived[-1] & ~spoilt)]

        # A byte every other clock is far quicker than the line, and keeps ready off the memory.
        more = self.good & (sent != stored)
        m.d.comb += [read.addr.eq(sent), read.en.eq(more & ~self.o.valid)]
        m.d.comb += self.o.payload.eq(read.data)
        m.d.sync += self.drained.eq(self.held & ~more & ~self.o.valid)
        with m.If(read.en):
            m.d.sync += [sent.eq(sent + 1), self.o.valid.eq(1)]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)

        with m.If(self.release):
            cleared = (self.held, self.good, self.drained, arrived, stored, sent)
            m.d.sync += [signal.eq(0) for signal in cleared]
        return m
