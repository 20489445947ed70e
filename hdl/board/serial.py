"""The top for a board with no processor: the core behind the board's serial port."""

from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from sqnet.constraints.area import Area
from sqnet.constraints.boards import LOWEST_BAUD, Board
from sqnet.constraints.families import Family, Shape
from sqnet.driver.protocol import TRAILER, Command, Status
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.graph.interface import Ports
from sqnet.hdl.board.adapters import BeatCounter, Gather, Scatter
from sqnet.hdl.board.clocking import ClockSource, run_from, synchronised
from sqnet.hdl.board.emitted import EmittedCore
from sqnet.hdl.board.framing import Deframer, Framer
from sqnet.hdl.board.requests import RequestBuffer
from sqnet.hdl.board.uart import Receiver, Transmitter
from sqnet.hdl.core import beats
from sqnet.hdl.verilog import convert

#: Rates that the usual USB bridges make exactly, or that every one takes.
BAUDS = [3_000_000, 2_000_000, 1_500_000, 1_000_000, 750_000, 500_000, 250_000, 125_000]
BAUDS += [115_200, 57_600, 38_400, 19_200, LOWEST_BAUD]
#: Within these, the last bit of a byte is sampled in the middle half of its time.
LEAST_DIVISOR, BAUD_ERROR = 8, 0.012


@dataclass(frozen=True)
class Link:
    """What the host must know of a serial top."""

    baud: int
    #: The most in one request.
    payload_bytes: int
    #: Of each weight write; 0 where the weights are constant.
    address_bytes: int
    data_bytes: int

    @classmethod
    def of(cls, design: Design, board: Board, mhz: float) -> "Link":
        weights = design.weight_map
        widths = (weights.address_bits, weights.data_bits) if weights else (0, 0)
        depth = _buffer_shape(board.part.family).depth
        return cls(_baud(board, mhz), depth, *((bits + 7) // 8 for bits in widths))


def serial_area(ports: Ports, family: Family) -> Area:
    """At most what the top adds to the core: a fixed part, and a register for each beat."""
    return Area(
        lut=(700 if family.lut_inputs < 6 else 500) + ports.output_bits,
        ff=450 + ports.input_bits + ports.output_bits,
        bram=_buffer_shape(family).cost,
    )


class Responder(wiring.Component):
    """Carries out each request that is held, and sends its reply as one packet on ``o``.

    ``tag`` is that of the power-up weights. A reset leaves the tag and the weights as they are.
    """

    data: Any
    valid: Any
    end: Any
    intact: Any
    #: Must come with any reset of this component's own, to reset the core too.
    flush: Any
    #: Changes with each reply.
    parity: Any
    o: Any

    def __init__(self, design: Design, family: Family, link: Link, tag: int) -> None:
        self._design, self._link, self._tag = design, link, tag
        self._attrs = dict(family.attributes.block_ram)
        frame = {"data": In(8), "valid": In(1), "end": In(1), "intact": In(1)}
        super().__init__(frame | {"flush": In(1), "parity": Out(1), "o": Out(beats(8))})

    def elaborate(self, platform: None) -> Module:
        m, design = Module(), self._design
        request = RequestBuffer(depth=self._link.payload_bytes, attrs=self._attrs)
        m.submodules.request, m.submodules.core = request, (core := EmittedCore(design))
        for name in ("data", "valid", "end", "intact"):
            m.d.comb += getattr(request, name).eq(getattr(self, name))
        m.d.comb += core.flush.eq(self.flush)

        commands = [c for c in Command if design.weight_map or c != Command.WRITE]
        doing = {command: Signal(name=f"doing_{command.name.lower()}") for command in commands}
        # The command is known at least a clock before its payload begins.
        m.d.sync += [flag.eq(request.command == command) for command, flag in doing.items()]
        m.d.comb += request.o.ready.eq(1)

        tag = Signal(32, init=self._tag, reset_less=True)
        with m.If(doing[Command.TAG] & request.o.valid):
            m.d.sync += tag.eq(Cat(tag[8:], request.o.payload))
        results, working = self._samples(m, core, request.o, doing[Command.RUN])
        if design.weight_map:
            working |= self._weights(m, core, request.o, doing[Command.WRITE])
            with m.If(core.w.en):
                m.d.sync += tag.eq(0)

        status, answered, place = Signal(8), Signal(8), Signal(range(TRAILER.size))
        trailer = Cat(status, answered, request.echo, tag, Const(int(design.identity, 16), 64))
        known = Mux(Cat(doing.values()).any(), Status.DONE, Status.UNKNOWN_COMMAND)
        m.d.sync += status.eq(Mux(request.good, known, Status.DAMAGED))
        m.d.comb += self.parity.eq(answered[0])
        with m.FSM():
            # Results of a sample that is still coming in wait for the next request.
            with m.State("idle"), m.If(request.held):
                m.next = "work"
            with m.State("work"):
                m.d.comb += [self.o.p.data.eq(results.p.data), self.o.valid.eq(results.valid)]
                m.d.comb += results.ready.eq(self.o.ready)
                with m.If(request.drained & ~working):
                    m.next = "trailer"
            with m.State("trailer"):
                final = place == TRAILER.size - 1
                m.d.comb += self.o.p.data.eq(trailer.word_select(place, 8))
                m.d.comb += [self.o.valid.eq(1), self.o.p.last.eq(final)]
                with m.If(self.o.ready):
                    m.d.sync += place.eq(Mux(final, 0, place + 1))
                with m.If(self.o.ready & final):
                    m.d.comb += request.release.eq(1)
                    m.d.sync += answered.eq(answered + 1)
                    m.next = "idle"
        return m

    def _samples(self, m: Module, core: EmittedCore, payload: Any, on: Value) -> tuple[Any, Value]:
        """The stream of result bytes, and whether any are still owed."""
        ports = self._design.ports
        m.submodules.gather = gather = Gather(word_bits=8, count=ports.input_bits // 8)
        m.submodules.scatter = scatter = Scatter(word_bits=8, count=ports.output_bits // 8)
        m.submodules.sample_beat = beat = BeatCounter(self._design.input_beats)
        _divert(m, payload, gather, on)
        wiring.connect(m, core.o, scatter.i)
        m.d.comb += [
            core.i.p.data.eq(gather.o.p.data),
            core.i.p.last.eq(beat.final),
            core.i.valid.eq(gather.o.valid),
            gather.o.ready.eq(core.i.ready),
            beat.step.eq(core.i.valid & core.i.ready),
        ]
        # Whole samples in, less whole results out.
        owed = Signal(range(self._link.payload_bytes + 1))
        entered, left = beat.step & beat.final, core.o.valid & core.o.ready & core.o.p.last
        with m.If(entered & ~left):
            m.d.sync += owed.eq(owed + 1)
        with m.If(left & ~entered):
            m.d.sync += owed.eq(owed - 1)
        return scatter.o, gather.o.valid | owed.any() | scatter.o.valid

    def _weights(self, m: Module, core: EmittedCore, payload: Any, on: Value) -> Value:
        """Whether a write is waiting for the core."""
        link = self._link
        m.submodules.write = write = Gather(word_bits=8, count=link.address_bytes + link.data_bytes)
        _divert(m, payload, write, on)
        m.d.comb += [
            core.w.addr.eq(write.o.p.data[: 8 * link.address_bytes]),
            core.w.data.eq(write.o.p.data[8 * link.address_bytes :]),
            core.w.en.eq(write.o.valid),
            write.o.ready.eq(core.w.ready),
        ]
        return write.o.valid


def serial_pins(board: Board) -> dict[str, tuple[str, ...]]:
    """The package's pin for each port."""
    return {port: pins[:1] for port, pins in board.pins.items() if pins}


def emit_serial(design: Design, board: Board, clock: ClockSource, tag: int) -> str:
    """The module ``<top>_serial``. ``tag`` names the power-up weights."""
    m = Module()
    port = {name: Signal(name=name, init=name == "uart_rx") for name in serial_pins(board)}
    run_from(m, clock, port["sysclk"])
    link = Link.of(design, board, clock.mhz)
    divisor = round(clock.mhz * 1e6 / link.baud)

    m.submodules.receiver = receiver = Receiver(divisor)
    m.submodules.deframer = deframer = Deframer()
    responder, framer = Responder(design, board.part.family, link, tag), Framer()
    m.submodules.responder = ResetInserter(deframer.restart)(responder)
    m.submodules.framer = ResetInserter(deframer.restart)(framer)
    m.submodules.transmitter = transmitter = Transmitter(divisor)
    m.d.comb += [
        receiver.line.eq(synchronised(m, port["uart_rx"])),
        deframer.byte.eq(receiver.data),
        deframer.strobe.eq(receiver.valid),
        responder.flush.eq(deframer.restart),
        port["uart_tx"].eq(transmitter.line),
    ]
    for name in ("data", "valid", "end", "intact"):
        m.d.comb += getattr(responder, name).eq(getattr(deframer, name))
    wiring.connect(m, responder.o, framer.i)
    wiring.connect(m, framer.o, transmitter.i)
    if "led" in port:
        m.d.comb += port["led"].eq(responder.parity)

    top = f"{design.top}_serial"
    header = [
        f"{top}: {design.top} on the serial port of the board {board.name}. Generated by sqnet.",
        f"Identity {design.identity}",
        f"sysclk is {board.oscillator_mhz:g} MHz, and the core runs at {clock.mhz:.2f} MHz.",
        f"{link.baud} baud, 8 bits, no parity; at most {link.payload_bytes} bytes in a request.",
    ]
    return convert(m, top, port, "\n".join(header))


def _divert(m: Module, payload: Any, gather: Gather, on: Value) -> None:
    m.d.comb += [gather.i.p.data.eq(payload.payload), gather.i.valid.eq(payload.valid & on)]
    with m.If(on):
        m.d.comb += payload.ready.eq(gather.i.ready)


def _buffer_shape(family: Family) -> Shape:
    """The smallest block of RAM, a byte wide."""
    shapes = [shape for shape in family.block_ram.shapes if shape.width >= 8]
    return min(shapes, key=lambda shape: (shape.cost, -shape.depth))


def _baud(board: Board, mhz: float) -> int:
    for baud in BAUDS:
        clocks = mhz * 1e6 / baud
        is_near = abs(round(clocks) - clocks) <= BAUD_ERROR * clocks
        if baud <= board.max_baud and round(clocks) >= LEAST_DIVISOR and is_near:
            return baud
    raise InputError(f"a clock of {mhz:.3g} MHz is too slow for a serial port; use --pipeline")
