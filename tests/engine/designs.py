"""Networks that played no part in setting the engine's area model, and what synthesis makes."""

import json
from collections import Counter
from functools import partial

from networks import RELU, Builder, faa_cnn, mlp, quantised
from random_graphs import random_quant_graph

from sqnet.flows import yosys
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Window

#: As (graph maker, options).
HELD_OUT = {
    "100-20-20-4": (lambda: quantised(mlp((100, 20, 20, 4)), weight_bits=10), {"multipliers": 8}),
    "cnn 28×28": (
        lambda: quantised(faa_cnn(28, 28, channels=(6, 6, 10)), weight_bits=12, act_bits=10),
        {"sharing": 6},
    ),
    "cnn 40×64": (
        lambda: quantised(faa_cnn(40, 64, channels=(4, 8, 8)), weight_bits=7, act_bits=6),
        {"sharing": 2, "weights": "constant"},
    ),
} | {
    f"{size} {seed}": (partial(random_quant_graph, seed, size=size, form=form), {"multipliers": n})
    for seed, size, form, n in (
        (111, "small", "image", 4),
        (112, "deep", "signal", 6),
        (113, "wide", "dense", 8),
    )
}


def like_convolutions(count, size=32, channels=16):
    """``count`` 3×3 convolutions at 8 bits, and a classifier."""
    b, x = Builder((size, size, channels)), INPUT
    for _ in range(count):
        x = b.linear(x, channels, Window.same(3), RELU)
    b.linear(b.mean(x), 10)
    return quantised(b.graph(), input_bits=8, weight_bits=8, act_bits=8)


def cascade_lengths(design, part):
    """How many cascades of each length the DSPs form, in the netlist that `sqnet synth` makes."""
    inputs = {"netlist.v": yosys.netlist(design.source_paths, design.top, part).read_bytes()}
    listed = yosys.yosys("read_verilog netlist.v; write_json cells.json", inputs, "cells.json")
    cells = json.loads(listed.read_bytes())["modules"][design.top]["cells"].values()
    dsps = [cell["connections"] for cell in cells if cell["type"].startswith("DSP48")]
    givers = {dsp["PCOUT"][0] for dsp in dsps if dsp.get("PCOUT")}
    takers = {dsp["PCIN"][0]: dsp for dsp in dsps if dsp.get("PCIN", [None])[0] in givers}
    lengths = Counter()
    for dsp in dsps:
        if dsp.get("PCIN", [None])[0] in givers:
            continue
        length = 1
        while dsp := takers.get((dsp.get("PCOUT") or [None])[0]):
            length += 1
        lengths[length] += 1
    return lengths


def packs_into(lengths, columns):
    """Whether each cascade finds a column, the longest first."""
    free = list(columns)
    for length in sorted(lengths.elements(), reverse=True):
        column = next((index for index, room in enumerate(free) if room >= length), None)
        if column is None:
            return False
        free[column] -= length
    return True
