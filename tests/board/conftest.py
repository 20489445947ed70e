from dataclasses import replace
from functools import cache

import networks
import pytest
from random_graphs import random_quant_graph

import sqnet
from sqnet.delivery import write_design
from sqnet.graph.network import Graph, Model
from sqnet.graph.ops import Shape, Unfold, Window
from sqnet.graph.outputs import Values
from sqnet.hdl.planning import Hardware, plan


def _built(graph, folder, hardware=None, clock_mhz=100, board="pynq-z2", **bits):
    planned = plan(networks.quantised(graph, **bits), replace(hardware or Hardware(), board=board))
    model = networks.model_of(graph)
    return write_design(model, planned, folder, board=board, clock_mhz=clock_mhz)


def _colour():
    b = networks.Builder((2, 3, 3))
    x = b.linear(networks.INPUT, 3, Window.same(3), networks.RELU)
    b.linear(x, 5, b.whole(x))
    return b.graph()


def _decoder():
    """One beat in, and a result of several."""
    b = networks.Builder((1, 1, 3))
    b.add(Unfold((2, 3)), b.linear(networks.INPUT, 12))
    return Graph(Shape(1, 1, 3), tuple(b.nodes), Values())


def _drawn(folder, board, seed, form, *features):
    """A random graph with these features, as a model that came quantised."""
    graph = random_quant_graph(seed, form=form, having=features)
    model = Model(graph, tuple(f"label {n}" for n in range(graph.class_count)))
    planned = plan(graph, Hardware(board=board, pipeline=True))
    return write_design(model, planned, folder, board=board, clock_mhz=24)


#: The other output kinds. A map is a result of several beats.
KINDS = {
    "multilabel": (0, "dense", "multilabel", "threshold", "zero_point"),
    "values": (0, "dense", "values"),
    "map": (0, "image", "map"),
}

_RECIPES = {
    **{
        f"{kind} {host}": lambda folder, board=board, kind=kind: _drawn(folder, board, *KINDS[kind])
        for kind in KINDS
        for host, board in (("pynq", "pynq-z2"), ("serial", "basys3"))
    },
    "mlp": lambda folder: sqnet.generate("wbc", folder, board="pynq-z2", clock_mhz=15),
    "cnn": lambda folder: _built(
        networks.faa_cnn(4, 3, channels=(2, 2, 2)), folder, Hardware(multipliers=9)
    ),
    # One-beat samples on the engine.
    "shared": lambda folder: _built(networks.mlp((7, 3, 2)), folder, Hardware(sharing=8)),
    # One word in, several samples in flight and no weight port, on a clock that takes two dividers.
    "pipelined": lambda folder: _built(
        networks.mlp((2, 3, 3)), folder, Hardware(weights="constant", pipeline=True), clock_mhz=5
    ),
    # Pixels, results and weight writes of several words each, and more than 16 input pins.
    "colour": lambda folder: _built(
        _colour(), folder, Hardware(multipliers=3), input_bits=18, weight_bits=20
    ),
    "decoder": lambda folder: _built(_decoder(), folder),
    # On serial ports, with each way of making a clock.
    "icebreaker": lambda folder: _built(
        networks.mlp((5, 3, 3)), folder, Hardware(multipliers=2), None, "icebreaker"
    ),
    "ulx3s": lambda folder: _built(_colour(), folder, Hardware(multipliers=3), 50, "ulx3s-85k"),
    "arty": lambda folder: _built(
        networks.mlp((2, 3, 3)), folder, Hardware(weights="constant"), 20, "arty-a7-35"
    ),
    "divided": lambda folder: _built(networks.mlp((2, 2)), folder, None, 6.5, "icebreaker"),
}


@pytest.fixture(scope="session")
def board_design(tmp_path_factory):
    """Designs for boards by name. Copy a folder before changing it."""
    return cache(lambda name: _RECIPES[name](tmp_path_factory.mktemp(name) / "design"))
