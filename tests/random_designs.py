"""Checking small designs cheaply: every scenario of `sqnet verify`, without starting cocotb.

check(plan(random_quant_graph(7), Hardware(multipliers=4)))
"""

import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from sqnet.graph.design import Design, Details
from sqnet.graph.network import Model
from sqnet.hdl.verilog import emit_core
from sqnet.verification import piped, player, scenarios, vectors
from sqnet.verification.effort import Allowance
from sqnet.verification.judge import Judge


def with_collisions(verilog):
    """``verilog`` whose block RAMs give a wrong word when it is read as it is being written.

    Real ones may, where plain Verilog gives the old word and hides a schedule that is too tight.
    """
    modules = verilog.split("endmodule")
    for place, text in enumerate(modules):
        for name in re.findall(r"no_rw_check.*\*\) reg .*?(\w+) \[0:", text):
            for enable, address in re.findall(rf"if \((.*)\) {name}\[(\w+)\] <= ", text):
                garbled = rf"<= ({enable}) && {address} == \1 ? ~{name}[\1] : {name}[\1];"
                text = re.sub(rf"<= {name}\[(\w+)\];", garbled, text)
        modules[place] = text
    return "endmodule".join(modules)


def core_design(planned, folder):
    """A design of only the core's Verilog, `with_collisions`."""
    verilog, probes = emit_core(planned, "sqnet_core")
    Path(folder, "core.v").write_text(with_collisions(verilog))
    graph = planned.graph
    return Design(
        folder=Path(folder),
        top="sqnet_core",
        sources=("core.v",),
        model=Model(graph, tuple(map(str, range(graph.class_count)))),
        graph=graph,
        timing=planned.timing,
        probes=probes,
        weight_map=planned.weight_map,
        identity="0" * 16,
        details=Details(hardware=dict(planned.summary)),
    )


def check(planned, **options):
    """Emit a plan's Verilog and give it to `check_design`."""
    with tempfile.TemporaryDirectory() as folder:
        return check_design(core_design(planned, folder), **options)


def check_design(design, *, sim="icarus", only=None, frames=0, seed=0):
    """Play every scenario, or ``only`` some, and give the coverage. A fault raises `CheckError`.

    By default each takes its shortest form, about 20 frames in all; ``only=["samples"]`` is two
    frames with exact timing. From 8 ``frames`` up, each scenario sends about so many.
    """
    cycles = frames * (design.timing.latency_cycles + 2)
    allowance = Allowance(max(frames, 2), True, frames, cycles, cycles, seconds=0)
    codes = vectors.noise(design.graph, allowance.samples, np.random.default_rng(seed))
    judge, coverage = Judge(design), Counter()
    with piped.running(player.build(design, sim)) as simulation:
        for name in only or scenarios.applying(design):
            for run in scenarios.runs(name, design, allowance, codes, np.arange(len(codes)), seed):
                try:
                    outcome = judge.check(run, player.play(simulation, design, run.script()))
                except Exception as error:
                    error.add_note(f"in the scenario {name}")
                    raise
                coverage.update(outcome.coverage)
    return coverage
