"""Runs a piece of arithmetic in Amaranth's simulator."""

from amaranth import ClockDomain, Module, Signal
from amaranth.sim import Simulator

from sqnet.hdl.lib.stages import Stages


def simulate(build, shapes, rows, latency):
    """What ``build(stages, *inputs)`` gives for each row, fed one per clock."""
    m = Module()
    m.domains.sync = ClockDomain()
    inputs = [Signal(shape) for shape in shapes]
    result = build(Stages(m, "unit", registered=latency > 0), *inputs)
    seen = []

    async def bench(sim):
        for row in [*rows, *rows[:1] * latency]:
            for signal, code in zip(inputs, row, strict=True):
                sim.set(signal, int(code))
            seen.append(sim.get(result))
            await sim.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    return seen[latency:]
