"""The datapath's styles, and designs that were not used to set the constants of its area model."""

import numpy as np
from networks import RELU, Builder, mlp, quantised
from random_graphs import random_quant_graph

from sqnet.constraints.parts import load_part
from sqnet.flows.yosys import synthesise
from sqnet.hdl.datapath.plan import plan_datapath
from sqnet.hdl.verilog import emit_core

STYLES = {
    f"{speed}-{weights}": {"pipeline": speed == "pipelined", "constant": weights == "constant"}
    for speed in ("single", "pipelined")
    for weights in ("reloadable", "constant")
}

#: Layer sizes and (weight, activation) bits, or the seed of a random graph; the style; the part.
HELD_OUT = {
    "13-8-2 w8 a12": ((13, 8, 2), (8, 12), "single-reloadable", "xc7z020"),
    "9-6-4-3 w5 a7": ((9, 6, 4, 3), (5, 7), "pipelined-reloadable", "xc7z020"),
    "12-3-2 w4 a4": ((12, 3, 2), (4, 4), "single-reloadable", "xc7z020"),
    "20-4-2 w5 a8": ((20, 4, 2), (5, 8), "single-constant", "xc7z020"),
    "13-5-3 w10 a12": ((13, 5, 3), (10, 12), "pipelined-constant", "xc7z020"),
    "5-3-2 w22 a19": ((5, 3, 2), (22, 19), "pipelined-reloadable", "xck26"),
    "11-4-2 w7 a9": ((11, 4, 2), (7, 9), "single-reloadable", "xck26"),
    "10-3-3 w6 a10": ((10, 3, 3), (6, 10), "pipelined-reloadable", "ecp5-85k"),
    "14-4-2 w6 a8": ((14, 4, 2), (6, 8), "single-constant", "ecp5-85k"),
    "24-3-2 w4 a5": ((24, 3, 2), (4, 5), "pipelined-constant", "ice40up5k"),
    "2-2-2 w8 a10": ((2, 2, 2), (8, 10), "single-reloadable", "ice40up5k"),
    **{
        f"random {300 + i}": (300 + i, None, style, part)
        for i, (style, part) in enumerate(
            zip([*STYLES] * 2, [*["xc7z020"] * 5, "xck26", "ecp5-85k", "ice40up5k"], strict=True)
        )
    },
}


def held_out(name):
    """Its plan and its part."""
    sizes, bits, style, part = HELD_OUT[name]
    if bits is None:
        graph = random_quant_graph(sizes, form="dense")
    else:
        graph = quantised(mlp(sizes, seed=7), weight_bits=bits[0], act_bits=bits[1])
    return plan_datapath(graph, part=load_part(part), **STYLES[style]), load_part(part)


def pruned(sizes=(16, 64, 32, 32, 5), weight_bits=6, act_bits=8, zeros=0.7):
    """A synthetic ReLU network, of whose weights in each layer the smallest are zero."""
    b, x = Builder((1, 1, sizes[0]), 7), "input"
    for size in sizes[1:-1]:
        x = b.linear(x, size, activation=RELU)
    b.linear(x, sizes[-1])
    masks = []
    for node in b.graph().nodes:
        size = np.abs(node.op.weight)
        masks.append(size > np.quantile(size, zeros))
        node.op.weight[...] *= masks[-1]
    graph = quantised(b.graph(), weight_bits=weight_bits, act_bits=act_bits)
    for layer, mask in zip(graph.nodes, masks, strict=True):
        layer.op.weight[...] *= mask  # Rounding may hand its errors on to a pruned weight.
    return graph


def synthesised(plan, part, folder):
    (source := folder / "core.v").write_text(emit_core(plan, "core")[0])
    return synthesise([source], "core", part)
