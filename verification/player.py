"""The bench's harness without cocotb, whose start-up would outweigh a small design or a mutant."""

from sqnet.graph.design import Design
from sqnet.verification import harness, piped, tools
from sqnet.verification.harness import Trace


def build(design: Design, sim: str, *, long: bool = False) -> list[str]:
    """The command for `piped.running`."""
    tool = tools.find(sim)
    around = harness.verilog(design, compiled_clock=tool.name == "verilator", piped=True)
    return piped.build(tool, [*design.source_paths, around], harness.top(design), long=long)


def play(simulation: piped.Simulation, design: Design, script: bytes) -> Trace:
    """One run of `Traffic.script`."""
    (simulation.folder / harness.STEPS).write_bytes(script)
    simulation.ask(b"\n")
    return Trace.read(simulation.folder, design)
