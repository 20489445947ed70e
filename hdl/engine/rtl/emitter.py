"""The result: deciding on it, gathering its channels, and giving it out under backpressure."""

from typing import Any

from amaranth import Cat, Const, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from sqnet.hdl.engine.plan import ends as plan
from sqnet.hdl.engine.plan.fabric import READ_LATENCY
from sqnet.hdl.engine.plan.lanes import ceil_div, index_bits
from sqnet.hdl.engine.rtl.block import Block
from sqnet.hdl.engine.rtl.builder import Builder, choose
from sqnet.hdl.engine.rtl.jobs import count_down, job_port
from sqnet.hdl.engine.rtl.memories import Ram
from sqnet.hdl.lib.words import shape_of


def gathered(b: Builder, name: str, beat: Value, valid: Value, beats: int) -> Value:
    """The last ``beats`` valid beats, the earliest lowest."""
    parts = [Signal(len(beat), name=f"{name}{index}", reset_less=True) for index in range(beats)]
    with b.m.If(valid):
        b.m.d.sync += [
            part.eq(later) for part, later in zip(parts, [*parts[1:], beat], strict=True)
        ]
    return Cat(parts)


class Decider(Block[plan.Decider]):
    """``label`` holds from ``latency`` cycles after the last ``valid`` beat of values."""

    valid: Any
    i: Any
    label: Any

    def __init__(self, spec: plan.Decider) -> None:
        members = {
            "valid": In(1),
            "i": In(shape_of(spec.format)).array(min(spec.lanes, spec.count)),
            "label": Out(index_bits(spec.count) if spec.ranks else spec.count),
        }
        super().__init__(spec, spec.fabric, members)

    def _build(self, b: Builder) -> None:
        spec, beats = self.plan, ceil_div(self.plan.count, self.plan.lanes)
        if spec.ranks:
            self._rank(b, beats)
            return
        threshold = min(max(spec.threshold, spec.format.min - 1), spec.format.max)
        above = b.register(Cat(value > threshold for value in self.i), "above")
        valid = b.register(self.valid, "tested", reset=True)
        b.m.d.comb += self.label.eq(gathered(b, "labels", above, valid, beats))

    def _rank(self, b: Builder, beats: int) -> None:
        """A knock-out within each beat, whose winner then meets the best so far."""
        spec, m = self.plan, b.m
        beat, last_beat = b.count("beat", beats, self.valid)
        field = []
        for lane, value in enumerate(self.i):
            if lane == 0 and spec.threshold:  # The margin by which class 1 must lead.
                value = value + Mux(beat == 0, spec.threshold, 0)
            real = Const(1) if (beats - 1) * spec.lanes + lane < spec.count else ~last_beat
            field.append(
                (b.register(value, f"value{lane}"), Const(lane), b.register(real, f"real{lane}"))
            )
        for level in range(spec.levels):
            winners = []
            for place in range(0, len(field), 2):
                value, lane, real = field[place]
                if place + 1 < len(field):
                    rival, rival_lane, rival_real = field[place + 1]
                    wins = b.wire(rival_real & (rival > value), f"wins{level}_{place}")
                    value, lane = Mux(wins, rival, value), Mux(wins, rival_lane, lane)
                named = {"value": value, "lane": lane, "real": real}
                winners.append(
                    tuple(b.register(v, f"{k}{level}_{place}") for k, v in named.items())
                )
            field = winners

        value, lane, _ = field[0]
        valid = self.valid
        for stage in range(1, spec.latency):
            valid = b.register(valid, f"valid_s{stage}", reset=True)
        first = Signal.like(self.label, name="first_class")
        best = Signal(value.shape(), reset_less=True)
        with m.If(valid):
            m.d.sync += first.eq(Mux(first == (beats - 1) * spec.lanes, 0, first + spec.lanes))
            with m.If((first == 0) | (value > best) if beats > 1 else 1):
                m.d.sync += [best.eq(value), self.label.eq(first + lane)]


class Emitter(Block[plan.Emitter]):
    """Gathers the ``valid`` beats of the result, and a job sends ``count`` of its pixels on ``o``.

    ``last`` marks the frame's last pixel. A reset begins the next frame.
    """

    valid: Any
    group_end: Any
    i: Any
    job: Any
    o: Any
    last: Any

    def __init__(self, spec: plan.Emitter) -> None:
        members = {
            "valid": In(1),
            "group_end": In(1),
            "i": In(spec.lanes.results * spec.format.bits).array(spec.pixels),
            "job": In(job_port(spec.longest_job)),
            "o": Out(stream.Signature(spec.shape.channels * spec.format.bits)),
            "last": Out(1),
        }
        super().__init__(spec, spec.fabric, members)

    def _build(self, b: Builder) -> None:
        spec, m, bits = self.plan, b.m, len(self.o.payload)
        pixels = [
            gathered(b, f"pixel{lane}_", beat, self.valid, spec.beats)[:bits]
            for lane, beat in enumerate(self.i)
        ]
        if spec.ram:
            self._queue(b, Ram(b, "queue", spec.ram), Cat(pixels))
            return
        with m.If(self.job.start | self.o.ready):
            m.d.sync += self.o.valid.eq(self.job.start)
        m.d.comb += [self.o.payload.eq(pixels[0]), self.last.eq(1)]

    def _queue(self, b: Builder, ram: Ram, group: Value) -> None:
        spec, m, job = self.plan, b.m, self.job
        assert spec.ram
        writes = b.register(self.valid & self.group_end, "writes", reset=True)
        ram.write(b.count("written", spec.ram.depth, writes)[0], group, writes)

        flows = b.wire(self.o.ready | ~self.o.valid, "flows")
        moves = b.wire(job.busy & flows, "moves")
        _, row_end = b.count("column", spec.shape.width, moves)
        _, last_row = b.count("row", spec.shape.height, moves & row_end)
        lane, last_lane = b.count("lane", spec.pixels, moves, restart=row_end)
        place, _ = b.count("place", spec.ram.depth, moves & (last_lane | row_end))
        count_down(b, job, moves)

        word = ram.read(place, flows)
        valid = job.busy
        last = row_end & last_row
        bits = len(self.o.payload)
        with m.If(flows):
            for stage in range(1, READ_LATENCY + 1):
                valid = b.register(valid, f"valid_s{stage}", reset=True)
                last, lane = b.register(last, f"last_s{stage}"), b.register(lane, f"lane_s{stage}")
            pixel = b.register(
                choose(lane, [word[low : low + bits] for low in range(0, len(word), bits)]), "pixel"
            )
            m.d.sync += [self.o.valid.eq(valid), self.last.eq(last)]
        m.d.comb += self.o.payload.eq(pixel)
