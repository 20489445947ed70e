"""The sequencer, which runs the program."""

from typing import Any

from amaranth import Cat, Mux, Signal
from amaranth.lib.wiring import Out

from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.plan.program import COLUMNS, EMIT, FETCH, RUN, START_SPACING, Program
from sqnet.hdl.engine.rtl.block import Block
from sqnet.hdl.engine.rtl.builder import Builder, choose
from sqnet.hdl.engine.rtl.jobs import job_port
from sqnet.hdl.engine.rtl.memories import read_table

UNITS = {RUN: "run", FETCH: "fetch", EMIT: "emit"}


class Sequencer(Block[Program]):
    """Starts each job in turn, the first ``latency`` cycles after a reset, and then halts.

    ``mode`` and ``fresh`` go with each start of ``run``.
    """

    run: Any
    fetch: Any
    emit: Any
    mode: Any
    fresh: Any

    def __init__(self, program: Program) -> None:
        members = {name: Out(job_port(program.longest(unit))) for unit, name in UNITS.items()}
        members |= {"mode": Out(range(max(program.largest("mode") + 1, 2))), "fresh": Out(1)}
        super().__init__(program, program.fabric, members)

    def _build(self, b: Builder) -> None:
        program, m = self.plan, b.m
        counter = Signal(index_bits(len(program.table.codes)), name="program_counter")
        columns = zip(COLUMNS, read_table(b, "program", program.table, counter), strict=True)
        now = {name: b.wire(value, name) for name, value in columns}
        ports = [getattr(self, name) for name in UNITS.values()]

        # A bit moves along this while the next instruction is read, and rests at its end.
        reading = Signal(START_SPACING, init=0b10)
        started, loaded = reading[0], reading[-1]
        waited = Signal(range(program.largest("wait") + 1))
        idle = loaded & ~self.run.busy
        blocked = choose(now["unit"], [0, self.fetch.busy, self.emit.busy, 1])
        starts = b.wire(idle & (waited == now["wait"]) & ~blocked, "starts")
        m.d.sync += reading.eq(Cat(starts, reading[:-2], reading[-2] | (loaded & ~starts)))
        with m.If(started):
            m.d.sync += waited.eq(0)
        with m.Elif(idle & (waited != now["wait"])):
            m.d.sync += waited.eq(waited + 1)
        for unit, port in zip(UNITS, ports, strict=True):
            m.d.sync += port.start.eq(starts & (now["unit"] == unit))
            m.d.comb += port.count.eq(now["size"])
        m.d.comb += [self.mode.eq(now["mode"]), self.fresh.eq(now["fresh"])]

        following, reached = counter + 1, started
        jumps = []
        for level in range(2):
            if not program.largest(f"repeats{level}"):
                continue
            repeats = now[f"repeats{level}"]
            turns = Signal.like(repeats, name=f"turns{level}")
            ends_here = b.register(repeats.any(), f"loop{level}_ends_here")
            again = b.register(repeats.any() & (turns != repeats), f"loop{level}_again")
            with m.If(reached & ends_here):
                m.d.sync += turns.eq(Mux(again, turns + 1, 0))
            reached &= ~again
            jumps.append((again, now[f"target{level}"]))
        for again, target in reversed(jumps):
            following = Mux(again, target, following)
        with m.If(started):
            m.d.sync += counter.eq(following)
