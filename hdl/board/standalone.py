"""The stand-alone top: values in on pins, the result out on pins and LEDs, and a self-test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth import Array, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from sqnet.constraints.boards import Board
from sqnet.graph.design import Design
from sqnet.graph.outputs import Classes
from sqnet.hdl.board.adapters import Gather, Scatter
from sqnet.hdl.board.clocking import Mmcm, forward_clock, run_from, synchronised
from sqnet.hdl.board.emitted import EmittedCore
from sqnet.hdl.board.framing import CRC
from sqnet.hdl.core import beats
from sqnet.hdl.verilog import convert

LEDS = 4


@dataclass(frozen=True, eq=False)
class SelfTest:
    """Two or four stored samples as input codes, and the CRC-32 of each one's result bytes."""

    codes: np.ndarray
    checksums: Sequence[int]
    #: Where the samples are from and what they show, for the header.
    text: str


class FrameBuffer(wiring.Component):
    """Stores one sample from the pins, at up to one value per clock.

    A rising edge of ``start``, before or with a sample's first value, begins it afresh. ``full``
    holds from its final value until ``release``. A value that comes meanwhile sets ``overrun``, and
    the rest are ignored until the next ``start``.
    """

    x: Any
    valid: Any
    start: Any
    release: Any
    storing: Any
    full: Any
    overrun: Any

    def __init__(self, *, bits: int, count: int, attrs: dict[str, str]) -> None:
        self._memory = Memory(shape=bits, depth=count, init=[], attrs=attrs)
        self.read = self._memory.read_port()
        inputs = {"x": In(bits), "valid": In(1), "start": In(1), "release": In(1)}
        super().__init__(inputs | {"storing": Out(1), "full": Out(1), "overrun": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.frame = self._memory
        write, depth = self._memory.write_port(), self._memory.depth
        x = Signal.like(self.x, name="x_sampled", reset_less=True)
        valid, start, was_start, skipping = (
            Signal(name=name) for name in ("x_valid", "x_start", "was_start", "skipping")
        )
        stored = Signal(depth.bit_length())
        m.d.sync += [x.eq(self.x), valid.eq(self.valid), start.eq(self.start), was_start.eq(start)]

        fresh = start & ~was_start
        place = Mux(fresh, 0, stored)
        m.d.comb += self.storing.eq(valid & ~self.full & (fresh | ~skipping))
        m.d.comb += [write.en.eq(self.storing), write.addr.eq(place), write.data.eq(x)]
        with m.If(fresh):
            m.d.sync += [stored.eq(0), skipping.eq(0)]
        with m.If(self.release):
            m.d.sync += self.full.eq(0)
        with m.If(self.storing & (place == depth - 1)):
            m.d.sync += [stored.eq(0), self.full.eq(1)]
        with m.Elif(self.storing):
            m.d.sync += stored.eq(place + 1)
        with m.Elif(valid & self.full):
            m.d.sync += [self.overrun.eq(1), skipping.eq(1)]
        return m


def streams_result(design: Design, board: Board) -> bool:
    """Whether the result leaves byte by byte, for want of a decision that fits ``class_out``."""
    return not 0 < design.ports.label.end <= len(board.pins["class_out"])


def standalone_pins(design: Design, board: Board) -> dict[str, tuple[str, ...]]:
    """The package's pins for each port."""
    pins = dict(board.pins)
    widths = dict.fromkeys(pins, 1) | {"sw": 2, "led": LEDS, "class_out": design.ports.label.end}
    widths["x_in"] = max(16, design.graph.input_format.bits)
    if streams_result(design, board):
        result_pins = pins.pop("class_out")
        pins |= {"y_out": result_pins, "y_valid": result_pins[8:]}
        widths |= {"y_out": 8, "y_valid": 1}
    return {port: listed[: widths[port]] for port, listed in pins.items()}


class Feeder(wiring.Component):
    """On ``begin``, sends ``count`` values from the frame buffer, or from stored sample ``chosen``.

    ``testing`` says which. It and ``chosen`` must hold until the last value is taken.
    """

    begin: Any
    testing: Any
    chosen: Any
    frame_address: Any
    frame_enable: Any
    frame_data: Any
    o: Any

    def __init__(self, test: SelfTest, *, bits: int, attrs: dict[str, str]) -> None:
        self._count, self._samples = test.codes[0].size, len(test.codes)
        words = (test.codes.ravel() % (1 << bits)).tolist()
        self._rom = Memory(shape=bits, depth=len(words), init=words, attrs=attrs)
        control = {"begin": In(1), "testing": In(1), "chosen": In(range(self._samples))}
        frame = {"frame_address": Out(self._count.bit_length()), "frame_enable": Out(1)}
        super().__init__(control | frame | {"frame_data": In(bits), "o": Out(beats(bits))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.samples = self._rom
        rom, place = self._rom.read_port(), self.frame_address
        feeding, rom_place = Signal(), Signal(len(rom.addr))
        advance, final = self.o.ready | ~self.o.valid, place == self._count - 1
        m.d.comb += [
            self.frame_enable.eq(advance & feeding),
            rom.en.eq(advance & feeding),
            rom.addr.eq(rom_place),
            self.o.p.data.eq(Mux(self.testing, rom.data, self.frame_data)),
        ]
        with m.If(advance):
            m.d.sync += [self.o.valid.eq(feeding), self.o.p.last.eq(final)]
        with m.If(self.begin):
            starts = Array(Const(n * self._count) for n in range(self._samples))
            m.d.sync += [feeding.eq(1), place.eq(0), rom_place.eq(starts[self.chosen])]
        with m.Elif(advance & feeding):
            m.d.sync += [feeding.eq(~final), place.eq(place + 1), rom_place.eq(rom_place + 1)]
        return m


def emit_standalone(design: Design, board: Board, test: SelfTest, clock: Mmcm) -> str:
    """The module ``<top>_standalone``."""
    m = Module()
    pins = standalone_pins(design, board)
    port = {name: Signal(len(listed), name=name) for name, listed in pins.items()}
    run_from(m, clock, port["sysclk"], port["reset"])
    forward_clock(m, port["clk_out"])

    graph, attributes = design.graph, board.part.family.attributes
    bits, count = graph.input_format.bits, test.codes[0].size
    m.submodules.core = core = EmittedCore(design)
    m.submodules.buffer = buffer = FrameBuffer(
        bits=bits, count=count, attrs=dict(attributes.block_ram)
    )
    m.submodules.feeder = feeder = Feeder(test, bits=bits, attrs=dict(attributes.block_rom))
    m.submodules.gather = gather = Gather(word_bits=bits, count=graph.input_shape.channels)
    m.submodules.scatter = scatter = Scatter(word_bits=8, count=design.ports.output_bits // 8)
    m.submodules.checksum = checksum = CRC.create()
    wiring.connect(m, feeder.o, gather.i)
    wiring.connect(m, core.o, scatter.i)
    m.d.comb += [
        buffer.x.eq(port["x_in"]),
        buffer.valid.eq(port["valid"]),
        buffer.start.eq(port["start"]),
        port["led_overrun"].eq(buffer.overrun),
        buffer.read.addr.eq(feeder.frame_address),
        buffer.read.en.eq(feeder.frame_enable),
        feeder.frame_data.eq(buffer.read.data),
        core.i.p.data.eq(gather.o.p.data),
        core.i.p.last.eq(gather.o.p.last),
        core.i.valid.eq(gather.o.valid),
        gather.o.ready.eq(core.i.ready),
        scatter.o.ready.eq(1),
        checksum.start.eq(feeder.begin),
        checksum.data.eq(scatter.o.p.data),
        checksum.valid.eq(scatter.o.valid),
    ]

    testing, chosen = feeder.testing, feeder.chosen
    decision = Signal(max(design.ports.label.end, 1))
    if design.ports.label.count:
        with m.If(core.o.valid):
            m.d.sync += decision.eq(core.o.p.data)
    if streams_result(design, board):
        m.d.sync += port["y_out"].eq(scatter.o.p.data)
        m.d.sync += port["y_valid"].eq(scatter.o.valid & ~testing)
    else:
        with m.If(core.o.valid & ~testing):
            m.d.sync += port["class_out"].eq(core.o.p.data)
    with m.If(buffer.storing):
        m.d.sync += port["done"].eq(0)

    # The self-test runs after a reset, on its button, and when a switch moves.
    switches = synchronised(m, port["sw"])[: len(chosen)]
    pressed = synchronised(m, port["self_test"])
    was_pressed, test_wanted = Signal(), Signal(init=1)
    m.d.sync += was_pressed.eq(pressed)
    with m.If((pressed & ~was_pressed) | (switches != chosen)):
        m.d.sync += test_wanted.eq(1)

    with m.FSM():
        with m.State("idle"):
            m.d.sync += testing.eq(~buffer.full)
            with m.If(buffer.full):
                m.next = "begin"
            with m.Elif(test_wanted):
                m.d.sync += [test_wanted.eq(0), chosen.eq(switches)]
                m.next = "begin"
        with m.State("begin"):
            m.d.comb += feeder.begin.eq(1)
            m.d.sync += [port[name].eq(0) for name in ("led", "led_pass", "led_fail")]
            m.d.sync += port["led_busy"].eq(1)
            m.next = "wait"
        with m.State("wait"), m.If(scatter.o.valid & scatter.o.p.last):
            m.next = "show"
        with m.State("show"):
            right = checksum.crc == Array(Const(value) for value in test.checksums)[chosen]
            m.d.comb += buffer.release.eq(~testing)
            m.d.sync += [
                port["led"].eq(_lit(design, decision)),
                port["led_busy"].eq(0),
                port["led_pass"].eq(testing & right),
                port["led_fail"].eq(testing & ~right),
            ]
            with m.If(~testing):
                m.d.sync += port["done"].eq(1)
            m.next = "idle"

    top = f"{design.top}_standalone"
    outcome = "class_out holds the decision"
    if streams_result(design, board):
        outcome = "the result's bytes have left on y_out, each with y_valid"
    header = [
        f"{top}: {design.top} on the pins of the board {board.name}. Generated by sqnet.",
        f"clk_out runs at {clock.mhz:.2f} MHz. On its rising edges, raise start, then give "
        f"{count} values",
        f"of {graph.input_format} in the low bits of x_in, with valid.",
        f"done rises when {outcome}.",
        test.text,
    ]
    return convert(m, top, port, "\n".join(header))


def _lit(design: Design, decision: Signal) -> Value:
    """An LED for each class if there are enough, and otherwise the decision's low bits."""
    if isinstance(design.graph.kind, Classes) and design.graph.class_count <= LEDS:
        return 1 << decision
    return decision
