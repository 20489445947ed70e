"""Area and logic delay of dense datapaths, with alkaid through the same Yosys flow.

python benchmarks/datapath.py [SECTION ...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from peers import alkaid_program

import sqnet
from sqnet.cli.common import table
from sqnet.constraints.parts import load_part
from sqnet.flows.yosys import synthesise
from sqnet.hdl.datapath.plan import plan_datapath

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/datapath")]
from designs import HELD_OUT, held_out, pruned, synthesised

HEADER = ("LUT", "FF", "DSP", "BRAM", "logic ns", "cycles")
#: alkaid's stages, by its own estimate of their delay: one cycle, and about an adder each.
ONE_CYCLE, AN_ADDER_EACH = -1, 2


def cells(area):
    return area.lut, area.ff, area.dsp, f"{area.bram:g}"


def measured(model, folder, **options):
    design = sqnet.generate(model, folder / "design", **options)
    report = sqnet.synth(design)
    return *cells(report.area), report.logic_delay_ns, design.timing.latency_cycles


def alkaid_rows(graph, folder, cutoffs):
    from alkaid.codegen import RTLModel

    program = alkaid_program(graph)
    for cutoff in cutoffs:
        for fuse in (True, False):
            project = Path(tempfile.mkdtemp(dir=folder))
            model = RTLModel(program, project, "peer", latency_cutoff=cutoff, ternary_fuse=fuse)
            model.write()
            done = synthesise(sorted(project.glob("src/**/*.v")), "peer")
            style = "one cycle" if cutoff == ONE_CYCLE else f"latency_cutoff={cutoff}"
            name = f"alkaid, {style}, {'ternary' if fuse else 'binary'} adders"
            yield name, *cells(done.area), done.logic_delay_ns, int(model.latency) + 1


def styles(folder):
    lean = sqnet.train("mlp", data="wbc", lean=True)
    rows = [
        ("reloadable, one cycle", *measured("wbc", folder)),
        ("reloadable, pipelined", *measured("wbc", folder, pipeline=True)),
        ("constant, one cycle", *measured("wbc", folder, weights="constant")),
        ("constant, pipelined", *measured("wbc", folder, weights="constant", pipeline=True)),
        ("lean, constant, one cycle", *measured(lean, folder, weights="constant")),
    ]
    return table(("30-5-2", *HEADER), rows)


def stages(folder):
    rows = [
        (count, *measured("wbc", folder, stages=count), f"{20 / count + 1.5:.2f}")
        for count in range(2, 17)
    ]
    return table(("30-5-2, --stages", *HEADER, "20/N + 1.5"), rows)


def alkaid(folder):
    graph = sqnet.generate("wbc", folder / "design", weights="constant").graph
    return table(("30-5-2", *HEADER), alkaid_rows(graph, folder, (ONE_CYCLE, AN_ADDER_EACH)))


def sparse(folder):
    graph = pruned()
    done = synthesised(plan_datapath(graph, constant=True), load_part(), folder)
    rows = [("sqnet", *cells(done.area), done.logic_delay_ns, 1)]
    rows += alkaid_rows(graph, folder, (ONE_CYCLE,))
    ratios = [(*row, f"{done.area.lut / row[1]:.2f}") for row in rows]
    title = "16-64-32-32-5, synthetic, 6-bit weights 70% zero, 8-bit values"
    return table((title, *HEADER, "sqnet's LUTs / these"), ratios)


def ecp5(folder):
    """Reloadable weights need more multipliers than the largest ECP5 has."""
    rows = []
    for timing in ({}, {"stages": 4}, {"stages": 8}, {"pipeline": True}):
        options = {"weights": "constant", "part": "ecp5-85k", **timing}
        design = sqnet.generate("wbc", folder / "design", **options)
        routed = sqnet.synth(design)
        rows.append((design.timing.latency_cycles, *cells(routed.area), routed.fmax_mhz))
    return table(("30-5-2, constant, ECP5-85k: cycles", *HEADER[:4], "routed MHz"), rows)


def area_model(folder):
    rows = []
    for name in HELD_OUT:
        plan, part = held_out(name)
        area = synthesised(plan, part, folder).area
        pairs = (f"{a} / {b}" for a, b in zip(cells(plan.area), cells(area), strict=True))
        rows.append((name, part.name, *pairs, f"{plan.area.lut / area.lut - 1:+.0%}"))
    return table(("estimated / synthesised", "part", *HEADER[:4], "LUT error"), rows)


def main():
    sections = {f.__name__: f for f in (styles, stages, alkaid, sparse, ecp5, area_model)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    chosen = parser.parse_args().sections or list(sections)
    if unknown := set(chosen) - set(sections):
        parser.error(f"there is no section {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            print(sections[name](Path(folder)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
