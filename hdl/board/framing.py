"""The frames of `sqnet.driver.protocol`, to and from the bytes of a serial line."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import crc, stream, wiring
from amaranth.lib.wiring import In, Out

from sqnet.driver.protocol import CRC_BYTES, END, ESCAPE, ESCAPED
from sqnet.hdl.core import beats

#: The CRC-32 of zlib, a byte at a time.
CRC = crc.catalog.CRC32_ISO_HDLC(data_width=8)


class Deframer(wiring.Component):
    """Takes a ``byte`` on each ``strobe``, and raises at most one output for the next clock.

    ``valid`` comes with each unescaped byte of a frame, its checksum too. ``end`` closes a frame
    that is not empty, with ``intact`` if its escapes and its checksum were right. ``restart``
    answers that sequence, whatever came before it, and leaves this as a reset would.
    """

    byte: Any
    strobe: Any
    data: Any
    valid: Any
    end: Any
    intact: Any
    restart: Any

    def __init__(self) -> None:
        events = {"valid": Out(1), "end": Out(1), "intact": Out(1), "restart": Out(1)}
        super().__init__({"byte": In(8), "strobe": In(1), "data": Out(8)} | events)

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.checksum = checksum = CRC.create()
        begun, escaped, malformed, well_formed = Signal(), Signal(), Signal(), Signal()
        m.d.comb += [
            checksum.start.eq(self.end | self.restart),
            checksum.data.eq(self.data),
            checksum.valid.eq(self.valid),
            self.intact.eq(self.end & well_formed & checksum.match_detected),
        ]
        m.d.sync += [self.valid.eq(0), self.end.eq(0), self.restart.eq(0)]
        with m.If(self.strobe):
            m.d.sync += [begun.eq(1), escaped.eq(self.byte == ESCAPE)]
            with m.If(self.byte == END):
                m.d.sync += [self.restart.eq(escaped), self.end.eq(begun & ~escaped)]
                m.d.sync += [well_formed.eq(~malformed), malformed.eq(0), begun.eq(0)]
            with m.Elif(escaped), m.Switch(self.byte):
                for byte, stand_in in ESCAPED.items():
                    with m.Case(stand_in):
                        m.d.sync += [self.data.eq(byte), self.valid.eq(1)]
                with m.Default():
                    m.d.sync += malformed.eq(1)
            with m.Elif(self.byte != ESCAPE):
                m.d.sync += [self.data.eq(self.byte), self.valid.eq(1)]
        return m


class Framer(wiring.Component):
    """Sends each packet on ``i`` as a frame. An `END` opens it too, to close any that was cut."""

    i: Any
    o: Any

    def __init__(self) -> None:
        super().__init__({"i": In(beats(8)), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.checksum = checksum = CRC.create()
        # One byte waits here, and is escaped on its way out unless it is a frame's own END.
        byte, delimits, escaped = Signal(8), Signal(), Signal()
        needs_escape = ~delimits & ~escaped & byte.matches(*ESCAPED)
        stand_in = Mux(byte == END, ESCAPED[END], ESCAPED[ESCAPE])
        m.d.comb += self.o.payload.eq(Mux(needs_escape, ESCAPE, Mux(escaped, stand_in, byte)))
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [escaped.eq(needs_escape), self.o.valid.eq(needs_escape)]

        def send(value: Any, *, delimiter: bool = False) -> None:
            m.d.sync += [byte.eq(value), delimits.eq(delimiter), self.o.valid.eq(1)]

        free, place = ~self.o.valid, Signal(range(CRC_BYTES))
        m.d.comb += checksum.data.eq(self.i.p.data)
        with m.FSM():
            with m.State("open"):
                m.d.comb += checksum.start.eq(1)
                with m.If(free & self.i.valid):
                    send(END, delimiter=True)
                    m.next = "message"
            with m.State("message"):
                m.d.comb += [self.i.ready.eq(free), checksum.valid.eq(free & self.i.valid)]
                with m.If(free & self.i.valid):
                    send(self.i.p.data)
                    with m.If(self.i.p.last):
                        m.next = "checksum"
            with m.State("checksum"), m.If(free):
                send(checksum.crc.word_select(place, 8))
                m.d.sync += place.eq(place + 1)
                with m.If(place == CRC_BYTES - 1):
                    m.next = "close"
            with m.State("close"), m.If(free):
                send(END, delimiter=True)
                m.next = "open"
        return m
