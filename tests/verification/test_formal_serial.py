"""The serial line, proved: what one end sends, the other delivers, whatever noise came before."""

import pytest
from amaranth import Array, Module, Mux, Signal

from sqnet.driver.protocol import END, ESCAPE, ESCAPED
from sqnet.hdl.board import framing, requests, uart
from sqnet.verification.formal import changed_while_stalled, lasts, prove_rules


def prove_framing():
    """Packets of any length and content through a `Framer` and a `Deframer`, at any pace.

    The checksum's length is proved. Its value is left to simulation: 32 bits of CRC are too hard.
    """
    m = Module()
    m.submodules.framer = framer = framing.Framer()
    m.submodules.deframer = deframer = framing.Deframer()
    i, o = framer.i, framer.o

    # The line carries any bytes for any time, and from then on only the framer's.
    noise, quieten, clear = Signal(8), Signal(), Signal()
    offering, opened, watching = Signal(), Signal(), Signal()
    m.d.comb += [
        i.valid.eq(offering & clear),
        deframer.byte.eq(Mux(clear, o.payload, noise)),
        deframer.strobe.eq(o.ready & (o.valid | ~clear)),
    ]
    m.d.sync += [clear.eq(clear | quieten), watching.eq(opened)]
    m.d.sync += opened.eq(opened | (o.valid & o.ready))

    # One byte at most is on its way. After a packet's last come the checksum and the end.
    sent, pending, closing = Signal.like(i.payload), Signal(), Signal()
    trailer = Signal(range(framing.CRC_BYTES + 1))
    accepted, complete = i.valid & i.ready, trailer == framing.CRC_BYTES
    delivered, ended = watching & deframer.valid, watching & deframer.end
    with m.If(delivered & pending):
        m.d.sync += [pending.eq(0), closing.eq(sent.last), trailer.eq(0)]
    with m.Elif(delivered):
        m.d.sync += trailer.eq(trailer + 1)
    with m.If(ended):
        m.d.sync += closing.eq(0)
    with m.If(accepted):
        m.d.sync += [sent.eq(i.payload), pending.eq(1)]

    rules = {
        "changed_while_stalled": changed_while_stalled(m, o),
        "wrong_data": delivered & pending & (deframer.data != sent.data),
        "invented": delivered & ~pending & (~closing | complete),
        "lost": accepted & (closing | (pending & ~delivered)),
        "cut_short": ended & ~(closing & complete),
        "restarted": watching & deframer.restart,
        "stuck": lasts(m, (pending | closing | i.valid) & ~o.valid, 2),
    }
    return prove_rules(m, rules, [noise, quieten, offering, i.payload, o.ready])


def test_frames_arrive_whole_after_any_noise():
    assert prove_framing() is None


@pytest.mark.regression
def test_an_ambiguous_escape_is_refuted(monkeypatch):
    monkeypatch.setattr(framing, "ESCAPED", ESCAPED | {ESCAPE: ESCAPED[END]})
    assert prove_framing() == "wrong_data"


@pytest.mark.regression
def test_only_the_payload_of_an_intact_request_is_passed_on():
    """Any frames at any time, and a release at any time after the payload has drained."""
    m, depth, overhead = Module(), 2, 1 + framing.CRC_BYTES
    m.submodules.buffer = buffer = requests.RequestBuffer(depth=depth, attrs={})
    byte_comes, releasing = Signal(), Signal()
    m.d.comb += buffer.valid.eq(byte_comes & ~buffer.end)
    m.d.comb += buffer.release.eq(releasing & buffer.drained)

    # The frame that is arriving: its length up to one too many, and its first bytes.
    length, missed = Signal(range(depth + overhead + 2)), Signal()
    first = Array(Signal(8, name=f"byte{place}") for place in range(depth + 1))
    sound, due, given = Signal(), Signal(range(depth + 1)), Signal(range(depth + 1))
    with m.If(buffer.valid & buffer.held):
        m.d.sync += missed.eq(1)
    with m.Elif(buffer.valid & (length <= depth + overhead)):
        m.d.sync += length.eq(length + 1)
        with m.If(length <= depth):
            m.d.sync += first[length].eq(buffer.data)
    with m.If(buffer.end):
        m.d.sync += [length.eq(0), missed.eq(0)]
        with m.If(~buffer.held):
            fits = (length >= overhead) & (length <= depth + overhead)
            m.d.sync += [sound.eq(buffer.intact & fits & ~missed), due.eq(length - overhead)]
            m.d.sync += given.eq(0)
    with m.If(buffer.o.valid & buffer.o.ready):
        m.d.sync += given.eq(given + 1)

    rules = {
        "changed_while_stalled": changed_while_stalled(m, buffer.o),
        "misjudged": buffer.held & (buffer.good != sound),
        "invented": buffer.o.valid & ~(buffer.held & sound & (given < due)),
        "wrong_command": buffer.good & (buffer.command != first[0]),
        "wrong_data": buffer.o.valid & (buffer.o.payload != first[given + 1]),
        "lost": buffer.drained & sound & (given != due),
    }
    free = [byte_comes, releasing, buffer.data, buffer.end, buffer.intact, buffer.o.ready]
    assert prove_rules(m, rules, free) is None


@pytest.mark.regression
@pytest.mark.parametrize(("sending", "receiving", "sound"), [(4, 4, True), (4, 5, False)])
def test_each_byte_crosses_the_line_once_if_the_rates_agree(sending, receiving, sound):
    m = Module()
    m.submodules.transmitter = transmitter = uart.Transmitter(sending)
    m.submodules.receiver = receiver = uart.Receiver(receiving)
    m.d.comb += receiver.line.eq(transmitter.line)
    i, sent, pending = transmitter.i, Signal(8), Signal()
    with m.If(receiver.valid):
        m.d.sync += pending.eq(0)
    with m.If(i.valid & i.ready):
        m.d.sync += [sent.eq(i.payload), pending.eq(1)]
    rules = {
        "wrong_data": receiver.valid & (receiver.data != sent),
        "invented": receiver.valid & ~pending,
        "lost": i.valid & i.ready & pending & ~receiver.valid,
        "stuck": lasts(m, pending | ~i.ready, uart.BITS * sending),
    }
    assert (prove_rules(m, rules, [i.valid, i.payload]) is None) == sound
