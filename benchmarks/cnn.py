"""The engine's cycles, area and logic delay, its area model, and the time that planning takes.

python benchmarks/cnn.py [NAME ...]     names as in DESIGNS and STUDIES; by default all

Cycles are simulated, on samples that must equal golden. Each design that fills its part takes
several minutes to synthesise; `--no-synth` gives its cycles and its estimate alone.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sqnet
from sqnet.cli.common import table
from sqnet.constraints.parts import load_part
from sqnet.delivery import write_design
from sqnet.golden import fixed
from sqnet.graph.network import INPUT, Graph
from sqnet.graph.ops import Concat, Linear, MaxPool, Upsample, Window
from sqnet.graph.outputs import Values
from sqnet.hdl.planning import Hardware, plan
from sqnet.verification import compiled, vectors

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from engine.designs import HELD_OUT, cascade_lengths, like_convolutions, packs_into
from networks import RELU, Builder, mlp, model_of, quantised
from random_designs import check_design

MLPERF = Path(__file__).parents[2] / "shared" / "models" / "mlperf-tiny"
FIT = {"fit": "xc7z020"}
DESIGNS = {f"S={sharing}": ("faa-cnn", {"sharing": sharing}) for sharing in (16, 8, 4, 2, 1)}
DESIGNS |= {
    "fit": ("faa-cnn", FIT),
    "fit-8-bit": ("faa-cnn", FIT | {"weight_bits": 8, "act_bits": 8}),
}
DESIGNS |= {name: (MLPERF / f"{name}_int8.tflite", FIT) for name in ("resnet8", "kws", "vww", "ad")}
RESOURCES = ("lut", "ff", "dsp", "bram")
HEADER = (
    "design",
    "array",
    "latency",
    "interval",
    "busy",
    "LUT",
    "FF",
    "DSP",
    "BRAM",
    "logic ns",
    "cascades",
)


def row(name, design, *, synthesise=True):
    """Each resource as estimated / synthesised."""
    hardware, estimated = design.details.hardware, design.details.estimated_area
    found = [name, "x".join(map(str, hardware["array"].values()))]
    found += [
        design.timing.latency_cycles,
        design.timing.interval_cycles,
        f"{hardware['utilisation']:.0%}",
    ]
    if synthesise:
        report = sqnet.synth(design)
        found += [f"{estimated[key]:g} / {getattr(report.area, key):g}" for key in RESOURCES]
        found += [
            report.logic_delay_ns,
            cascades(design) if name in DESIGNS and "fit" in DESIGNS[name][1] else "",
        ]
    else:
        found += [*(estimated[key] for key in RESOURCES), "", ""]
    print(*found, file=sys.stderr, flush=True)
    return found


def cascades(design):
    part = load_part()
    lengths = cascade_lengths(design, part)
    listed = ", ".join(f"{count} of {length}" for length, count in sorted(lengths.items()))
    return f"{listed}: {'pack' if packs_into(lengths, part.dsp_columns) else 'DO NOT PACK'}"


def designs(names, folder, synthesise):
    rows = []
    for name in names:
        model, options = DESIGNS[name]
        if isinstance(model, Path) and not model.exists():
            print(f"{name}: skipped, since {model.name} is not in ../shared/models")
            continue
        design = sqnet.generate(model, folder, **options)
        check_design(design, sim="verilator", only=["samples"])
        rows.append(row(name, design, synthesise=synthesise))
    print("estimated / synthesised", table(HEADER, rows), sep="\n")


def written(graph, folder, **options):
    return write_design(model_of(graph), plan(graph, Hardware(**options)), folder)


def area_model(folder):
    rows = [
        row(name, written(make(), folder, **options)) for name, (make, options) in HELD_OUT.items()
    ]
    print("estimated / synthesised", table(HEADER, rows), sep="\n")


def depth(folder):
    luts = [
        sqnet.synth(written(like_convolutions(n), folder, multipliers=36)).area.lut for n in (3, 18)
    ]
    print(f"3 and 18 convolutions on 36 multipliers: {luts} LUTs, {luts[1] / luts[0]:.2f} times")


def routed(folder, name, **options):
    design = sqnet.generate("faa-cnn", folder, **options)
    report = sqnet.synth(design)
    print(
        f"{name} on the ECP5-85k: {design.timing}, {report.area}, routed at {report.fmax_mhz} MHz"
    )


def planning(folder):
    graph = like_convolutions(58, size=16)
    for options in ({}, FIT, {"max_cycles": 500_000}):
        began = time.process_time()
        planned = plan(graph, Hardware(**options))
        assert planned.timing and planned.area
        print(f"planning {len(graph.nodes)} layers, {options}: {time.process_time() - began:.2f} s")


def simulation(folder):
    design = sqnet.generate("faa-cnn", folder)
    codes = vectors.noise(design.graph, 1, np.random.default_rng(0))
    compiled.run(design, codes)
    began = time.perf_counter()
    scores = compiled.run(design, codes)[1]
    print(f"one image of S=16, once built: {time.perf_counter() - began:.2f} s")
    assert np.array_equal(scores, fixed.run(design.graph, codes)[1])


def signal():
    b, x = Builder((1, 2000, 2)), INPUT
    for channels in (16, 32, 32):
        x = b.linear(x, channels, Window((1, 7), pads=(0, 3, 0, 3)), RELU)
        x = b.add(MaxPool(Window((1, 2), (1, 2))), x)
    b.linear(b.mean(x), 4)
    return b.graph()


def separable():
    b = Builder((32, 32, 3))
    x = b.linear(INPUT, 32, Window.same(3), RELU)
    for _ in range(4):
        depthwise = Linear(b.rng.normal(0, 0.4, (3, 3, 1, 32)), np.zeros(32), Window.same(3), 32)
        x = b.linear(b.add(depthwise, x, activation=RELU), 32, activation=RELU)
    b.linear(b.mean(x), 10)
    return b.graph()


def u_net():
    b = Builder((64, 64, 1))
    skip = b.linear(INPUT, 16, Window.same(3), RELU)
    x = b.linear(b.add(MaxPool(Window((2, 2), (2, 2))), skip), 32, Window.same(3), RELU)
    x = b.add(Concat(), b.add(Upsample((2, 2)), x), skip)
    b.linear(b.linear(x, 16, Window.same(3), RELU), 2)
    return Graph(b.shapes[INPUT], tuple(b.nodes), Values())


def shapes(folder):
    graphs = {
        "1-D": signal(),
        "depthwise": separable(),
        "wide dense": mlp((784, 256, 10)),
        "U-Net": u_net(),
    }
    rows = []
    for name, graph in graphs.items():
        short = quantised(graph, input_bits=8, weight_bits=8, act_bits=8)
        for label, options in (("9 multipliers", {"multipliers": 9}), ("fit", FIT)):
            planned = plan(short, Hardware(**options))
            array, busy = planned.summary["array"].values(), planned.summary["utilisation"]
            areas = (getattr(planned.area, key) for key in RESOURCES)
            timing = planned.timing
            rows.append(
                (
                    f"{name}, {label}",
                    "x".join(map(str, array)),
                    timing.latency_cycles,
                    timing.interval_cycles,
                    f"{busy:.0%}",
                    *areas,
                )
            )
    print("planned, at 8 bits", table(HEADER[:-2], rows), sep="\n")


STUDIES = {
    "planning": planning,
    "shapes": shapes,
    "simulation": simulation,
    "depth": depth,
    "area-model": area_model,
    "ecp5": lambda folder: routed(folder, "S=16", part="ecp5-85k"),
    "ecp5-fit": lambda folder: routed(folder, "--fit", fit="ecp5-85k"),
}


def main(arguments):
    names = [name for name in arguments if name != "--no-synth"] or [*DESIGNS, *STUDIES]
    with tempfile.TemporaryDirectory() as folder:
        if chosen := [name for name in names if name in DESIGNS]:
            designs(chosen, folder, "--no-synth" not in arguments)
        for name in names:
            if name not in DESIGNS:
                STUDIES[name](folder)


if __name__ == "__main__":
    main(sys.argv[1:])
