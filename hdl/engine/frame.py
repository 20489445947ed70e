"""The two ends of a frame: taking its pixels in, and giving its result out."""

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from sqnet.graph.interface import Ports
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.core import beats
from sqnet.hdl.engine.buffer import Beats
from sqnet.hdl.engine.counters import counter
from sqnet.hdl.lib.decide import decide
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import resize


class Intake(wiring.Component):
    """After each ``fetch``, is ``busy`` until it has passed on ``chunk`` pixels or a frame's last.

    After an early ``last`` it makes the frame up to size by itself. A frame with no ``last`` ends
    on its final pixel all the same. Either is ``bad``, and the next beat begins a new frame.
    """

    def __init__(self, ports: Ports, pixels: int, chunk: int) -> None:
        self._pixels, self._chunk = pixels, chunk
        super().__init__(
            {
                "i": In(beats(ports.input_bits)),
                **{"fetch": In(1), "hold": In(1), "busy": Out(1), "begun": Out(1)},
                **{"bad": Out(1), "last": Out(1), "valid": Out(1), "data": Out(ports.values.end)},
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        cut_short, complete, moves = Signal(), Signal(), Signal()
        m.d.comb += self.i.ready.eq(self.busy & ~cut_short & ~self.hold)
        taken = self.i.valid & self.i.ready
        m.d.comb += moves.eq(taken | self.busy & cut_short)
        in_chunk = counter(m, "in_chunk", self._chunk, moves)
        in_frame = counter(m, "in_frame", self._pixels, moves)

        pixel = Signal.like(self.data, reset_less=True)
        m.d.comb += self.data.eq(pixel)
        m.d.sync += self.valid.eq(moves)
        with m.If(self.fetch & ~complete):
            m.d.sync += self.busy.eq(1)
        with m.If(in_chunk.wraps | in_frame.wraps):
            m.d.sync += [self.busy.eq(0), complete.eq(in_frame.last)]
        with m.If(taken):
            m.d.sync += [pixel.eq(self.i.p.data), self.begun.eq(1)]
            m.d.sync += self.last.eq(self.i.p.last if self._pixels == 1 else 1)
            if self._pixels > 1:
                m.d.sync += [
                    cut_short.eq(self.i.p.last),
                    self.bad.eq(self.i.p.last != in_frame.last),
                ]
        return m


def result(
    m: Module, graph: QuantGraph, totals: tuple[Value, list[Value]], scores: Beats, bad: Value
) -> Value:
    """The output beat, which settles `decide_latency` cycles after the last totals are gathered."""
    ports, (valid, lanes) = Ports.of(graph), totals
    shape, count = lanes[0].shape(), graph.score_count
    gathered = _gather(m, "totals", Beats(valid, Cat(lanes)), count * shape.width)
    values = [resize(gathered.word_select(i, shape.width), shape) for i in range(count)]
    label = decide(Stages(m, "result"), values)
    return Cat(label, bad, _gather(m, "scores", scores, count * ports.scores.bits), Const(0))


def _gather(m: Module, name: str, blocks: Beats, bits: int) -> Value:
    size = len(blocks.data)
    whole = Signal(-(-bits // size) * size, name=name, reset_less=True)
    with m.If(blocks.valid):
        m.d.sync += whole.eq(Cat(whole[size:], blocks.data))
    return whole[:bits]
