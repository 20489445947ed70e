"""Numbered random networks with random hardware, and the check of each.

python tests/random_hardware.py 0 1000      a line of JSON for each
"""

import json
import os
import sys
import tempfile

import numpy as np
from engine.machines import random_machine
from random_designs import check_design, core_design
from random_graphs import random_quant_graph

from sqnet.hdl.engine.backend import EnginePlan
from sqnet.hdl.planning import Hardware, plan
from sqnet.verification import effort

#: One of each family.
PARTS = ("xc7z020", "xck26", "ecp5-85k", "ice40up5k")
SIZES = ("small", "deep", "wide", "small", "small", "deep", "small", "small", "deep", "small")
#: Icarus sees X and needs no compiler, so it gets every design that it should finish in this time.
ICARUS_SECONDS = 4
#: Up to this many cycles a sample, more frames than the fewest cost next to nothing.
AMPLE_INTERVAL = {"icarus": 1, "verilator": 500}


def draw(number):
    """A plan: by sqnet's own planner, or an engine whose lanes and memories are random too."""
    rng, size = np.random.default_rng([number, 17]), SIZES[number % len(SIZES)]
    graph = random_quant_graph(number, size=size)
    options = {"part": str(rng.choice(PARTS))}
    options["weights"] = str(rng.choice(["reloadable", "reloadable", "constant"]))
    if graph.is_dense and size != "wide" and rng.random() < 0.7:
        shape = [{}, {"pipeline": True}, {"stages": int(rng.integers(2, 6))}][rng.integers(3)]
        return plan(graph, Hardware(multipliers=16384, **shape, **options))
    if rng.random() < 0.5:
        return EnginePlan(random_machine(graph, number))
    counts = (9, 12, 16, 27, 40, 72) if size == "wide" else (1, 2, 3, 4, 6, 9, 12, 16, 27)
    return plan(graph, Hardware(multipliers=int(rng.choice(counts)), **options))


def check_number(number):
    """Play every scenario on a plan's Verilog, and say what it was. A fault raises."""
    planned = draw(number)
    with tempfile.TemporaryDirectory() as folder:
        design = core_design(planned, folder)
        seconds = effort.shortest_cycles(design) * effort.cycle_seconds(design, "icarus")
        sim = "icarus" if seconds < ICARUS_SECONDS else "verilator"
        interval = design.timing.interval_cycles
        frames = 16 if interval <= AMPLE_INTERVAL[sim] else 0
        coverage = check_design(design, sim=sim, frames=frames, seed=number)
    assert coverage["stream: result stalled"] and coverage["reset: result waiting"]
    return {
        "number": number,
        "layers": len(planned.graph.nodes),
        "backend": planned.summary["backend"],
        "block_ram": planned.area.bram + planned.area.uram > 0,
        "simulator": sim,
    }


def _cpu_seconds():
    return sum(os.times()[:4])


if __name__ == "__main__":
    for each in range(*map(int, sys.argv[1:])):
        start = _cpu_seconds()
        try:
            line = check_number(each)
        except Exception as error:
            line = {"number": each, "error": f"{error!r} {getattr(error, '__notes__', '')}"}
        print(json.dumps(line | {"seconds": round(_cpu_seconds() - start, 1)}), flush=True)
