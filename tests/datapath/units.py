"""Runs a piece of a circuit in Amaranth's simulator."""

from amaranth import ClockDomain, Module
from amaranth.sim import Simulator

from sqnet.constraints.families import family
from sqnet.hdl.datapath.circuit import Circuit, Style
from sqnet.hdl.datapath.pipeline import Pipeline
from sqnet.hdl.datapath.schedule import schedule


def simulate(build, ranges, rows, *, kind="xc7", hurried=False, stages=1):
    """What ``build(circuit, *words)`` gives for each row of codes, fed one per clock."""
    circuit = Circuit(family(kind), Style(2, hurried))
    words = [
        circuit.add_many({f"x{i}": bounds.shape}, None, delay=0)[0].within(bounds)
        for i, bounds in enumerate(ranges)
    ]
    nets = [cell.outputs[0] for cell in circuit.cells]
    result = build(circuit, *words)
    circuit.add_many({}, None, result, delay=0)
    placed = schedule(circuit, stages)
    pipeline, m, late = Pipeline(circuit, placed, {}), Module(), placed.latency - 1
    value = pipeline.value(result, late)
    m.domains.sync = ClockDomain()
    m.submodules += pipeline.modules.values()
    seen = []

    async def bench(sim):
        for row in [*rows, *rows[:1] * late]:
            for net, code in zip(nets, row, strict=True):
                sim.set(pipeline.signal(net), int(code))
            seen.append(sim.get(value))
            await sim.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert all(result.bounds.low <= code <= result.bounds.high for code in seen[late:])
    return seen[late:]
