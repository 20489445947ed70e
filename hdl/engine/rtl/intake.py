"""The intake, which takes a frame's pixels into the input store."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Const, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from sqnet.hdl.core import beats
from sqnet.hdl.engine.plan import ends as plan
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.rtl.block import Block
from sqnet.hdl.engine.rtl.builder import Builder, joined
from sqnet.hdl.engine.rtl.jobs import count_down, job_port
from sqnet.hdl.engine.rtl.memories import Ram
from sqnet.hdl.lib.words import shape_of


class Intake(Block[plan.Intake]):
    """A job stores ``count`` pixels, or goes on to the end of the frame. A reset begins the next.

    After an early ``last`` it makes the frame up to size by itself. A frame with no ``last`` ends
    on its final pixel all the same. Either is ``bad``. No beat is taken during ``hold``.
    """

    i: Any
    job: Any
    hold: Any
    begun: Any
    bad: Any
    last: Any
    addresses: Any
    words: Any

    def __init__(self, spec: plan.Intake, beat_bits: int) -> None:
        members = {
            "i": In(beats(beat_bits)),
            "job": In(job_port(spec.longest_job)),
            "hold": In(1),
            "begun": Out(1),
            "bad": Out(1),
            "last": Out(1),
            "addresses": In(max(index_bits(spec.ram.depth), 1)).array(spec.banks),
            "words": Out(spec.ram.width).array(spec.banks),
        }
        super().__init__(spec, spec.ram.fabric, members)

    def _build(self, b: Builder) -> None:
        m, packing, job = b.m, self.plan.packing, self.job
        image, storing = packing.image, packing.storing_steps
        moves, cut_short, complete = Signal(), Signal(), Signal()
        column, row_end = b.count("column", packing.row_steps, moves)
        _, last_row = b.count("row", image.height, moves & row_end)

        def between(name: str, first: int, last: int) -> Value:
            """Whether the step is one of these in its row."""
            if (first, last) == (0, packing.row_steps - 1):
                return Const(1)
            flag = Signal(name=name, init=first == 0)
            with m.If(moves & (column == (first - 1) % packing.row_steps)):
                m.d.sync += flag.eq(1)
            with m.Elif(moves & (column == last)):
                m.d.sync += flag.eq(0)
            return flag

        right = packing.left + image.width - 1
        in_image = between("in_image", packing.left, right)
        in_window = between("in_window", storing[0], storing[-1])
        phase, _ = b.count(
            "stride_phase", storing.step, moves & in_window, restart=column == storing[-1]
        )
        stores = b.wire(moves & in_window & (phase == 0), "stores")

        wanted = in_image & ~cut_short if image.pixels > 1 else in_image
        m.d.comb += self.i.ready.eq(job.busy & wanted & ~self.hold)
        taken = b.wire(self.i.valid & self.i.ready, "taken")
        m.d.comb += moves.eq(taken | (job.busy & ~wanted))

        count_down(b, job, stores)
        with m.If(complete | (moves & row_end & last_row)):
            m.d.sync += [job.busy.eq(0), complete.eq(1)]

        final = last_row & between("last_pixel", right, right)
        with m.If(taken):
            m.d.sync += [self.begun.eq(1), self.last.eq(self.i.p.last if image.pixels == 1 else 1)]
            if image.pixels > 1:
                m.d.sync += [cut_short.eq(self.i.p.last), self.bad.eq(self.i.p.last != final)]
        self._store(b, moves, wanted, stores, column == storing[-1])

    def _store(
        self, b: Builder, moves: Value, wanted: Value, stores: Value, row_end: Value
    ) -> None:
        spec, m, window = self.plan, b.m, self.plan.packing.window
        channels = spec.packing.image.channels
        zero = joined([Const(spec.format.zero, shape_of(spec.format))] * channels, spec.format)
        # The oldest first.
        seen = [
            Signal(len(zero), name=f"seen{age}", reset_less=True) for age in range(window.extent[1])
        ]
        with m.If(moves):
            m.d.sync += [older.eq(newer) for older, newer in pairwise(seen)]
            m.d.sync += seen[-1].eq(Mux(wanted, self.i.p.data[: len(zero)], zero))

        writes, ends_row = b.register(stores, "writes", reset=True), b.register(row_end, "ends_row")
        bank, last_bank = b.count("bank", spec.banks, writes, restart=ends_row)
        place, _ = b.count("place", spec.ram.depth, writes & (last_bank | ends_row))
        for index in range(spec.banks):
            ram = Ram(b, f"bank{index}", spec.ram)
            ram.write(place, Cat(seen[:: window.dilation[1]]), writes & (bank == index))
            m.d.comb += self.words[index].eq(ram.read(self.addresses[index]))
