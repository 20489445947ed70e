"""Cycles, area and logic delay of FAA-CNN on the engine, and the area model on other designs.

python benchmarks/cnn.py [NAME ...]     names as in DESIGNS, `ecp5` or `area-model`; default all
"""

import sys
import tempfile
from dataclasses import astuple
from pathlib import Path

import sqnet
from sqnet.cli.common import table
from sqnet.delivery import write_design
from sqnet.hdl.planning import Hardware, plan

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from engine.designs import HELD_OUT
from networks import model_of

DESIGNS = {f"S={sharing}": {"sharing": sharing} for sharing in (16, 8, 4, 2, 1)} | {
    "fit": {"fit": "xc7z020"},
    "fit-8-bit": {"fit": "xc7z020", "weight_bits": 8, "act_bits": 8},
}
HEADER = ("design", "array", "cycles", "LUT", "FF", "DSP", "BRAM", "logic ns")


def row(name, design):
    """Each resource as estimated / synthesised."""
    report, estimated = sqnet.synth(design), design.details["estimated_area"].values()
    array = "x".join(map(str, design.details["hardware"]["array"].values()))
    areas = (f"{a:g} / {b:g}" for a, b in zip(estimated, astuple(report.area), strict=True))
    found = name, array, design.timing.interval_cycles, *areas, report.logic_delay_ns
    print(*found, file=sys.stderr, flush=True)
    return found


def main(names):
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            row(name, sqnet.generate("faa-cnn", folder, **options))
            for name, options in DESIGNS.items()
            if name in names
        ]
        for name, (make, options) in HELD_OUT.items() if "area-model" in names else ():
            graph = make()
            design = write_design(model_of(graph), plan(graph, Hardware(**options)), folder)
            rows.append(row(name, design))
        print("estimated / synthesised", table(HEADER, rows), sep="\n")
        if "ecp5" in names:
            routed = sqnet.synth(sqnet.generate("faa-cnn", folder), "ecp5-85k")
            print(f"S=16 on the ECP5-85k: {routed.fmax_mhz} MHz, routed")


if __name__ == "__main__":
    main(sys.argv[1:] or [*DESIGNS, "area-model", "ecp5"])
