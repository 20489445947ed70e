"""The engine's Verilog against golden, on random graphs and random machines."""

import numpy as np
import pytest
from engine.machines import machine_of, random_machine
from networks import RELU, Builder, faa_cnn, mlp, quantised
from random_designs import check
from random_graphs import FEATURES, random_quant_graph

import sqnet
from sqnet.data.loading import load
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Add, Concat, Constant, Linear, Mul, Shape, Unfold, Upsample, Window
from sqnet.graph.outputs import Values
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.hdl.engine.backend import EnginePlan
from sqnet.hdl.engine.plan.lanes import Lanes
from sqnet.hdl.planning import Hardware, plan


def dense_chain(formats, width, seed=0):
    """Dense layers of ``width``, each with random weights of its own format."""
    rng, layers, source = np.random.default_rng(seed), [], INPUT
    for index, fmt in enumerate(formats):
        size = (1, 1, width, width)
        weight = (
            rng.choice([-1, 1], size) if fmt.bipolar else rng.integers(fmt.min, fmt.max + 1, size)
        )
        op = Linear(weight, rng.integers(-8, 8, width))
        parameters = {"weight_format": fmt, "bias_format": Format(4, 0)}
        layers.append(Layer(f"dense{index}", op, (source,), out=Format(6, 0), **parameters))
        source = layers[-1].name
    return QuantGraph(Shape(1, 1, width), tuple(layers), Values(), input_format=Format(6, 0))


@pytest.mark.parametrize("seed", [0, 1, 3, 4])
def test_a_small_graph_passes_every_scenario(seed):
    check(EnginePlan(random_machine(random_quant_graph(seed), seed)))


@pytest.mark.parametrize(("seed", "feature"), list(enumerate(sorted(FEATURES), 100)))
def test_each_feature_of_the_graph_equals_golden(seed, feature):
    graph = random_quant_graph(seed, having={feature})
    check(EnginePlan(random_machine(graph, seed)), only=["samples"])


@pytest.mark.parametrize(("size", "seed"), [("deep", 0), ("deep", 1), ("wide", 0)])
def test_a_large_graph_equals_golden_from_block_ram(size, seed):
    graph = random_quant_graph(seed, size=size, form="image")
    machine = machine_of(graph, Lanes(4, 4, 2, 2, paired=True), price=0)
    assert machine.stores.input.style == "block" and machine.area.bram > 1
    assert size != "deep" or len(graph.nodes) > 6
    check(EnginePlan(machine), only=["samples"])


@pytest.mark.regression
@pytest.mark.parametrize("size", ["small", "deep", "wide"])
@pytest.mark.parametrize("seed", range(1000, 1030))
def test_any_machine_runs_any_graph(seed, size):
    graph = random_quant_graph(seed, size=size)
    check(EnginePlan(random_machine(graph, seed)), sim="verilator" if size == "wide" else "icarus")


def test_padding_after_the_last_pixel_of_a_packed_input_is_zero():
    machine = machine_of(
        quantised(faa_cnn(3, 5, channels=(2, 2, 2))), Lanes(4, 2, 1, 2, paired=True)
    )
    assert machine.packing.window.pads == (0, 1, 0, 1)
    check(EnginePlan(machine), only=["samples", "reloads"])


def test_rows_just_past_a_block_go_to_one_spare_block():
    graph = dense_chain([Format(16, 15)] * 2, 46)
    machine = machine_of(graph, Lanes(2, 4, 1, 2, paired=True))
    bank = machine.pipeline.parameters.banks[0]
    assert (bank.rows, bank.columns[0].depth, bank.area.bram) == (552, 512, 2.5)
    check(EnginePlan(machine), only=["samples", "reloads"])


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("short", [Format(2, 1), Format(2, 1, bipolar=True)])
def test_short_weights_are_stored_at_their_own_length_beside_long_ones(short, constant):
    graph = dense_chain([short, Format(12, 11), short, short], 16)
    machine = machine_of(
        graph, Lanes(2, 4, 1, 2, paired=True), family_name="ice40", price=900, constant=constant
    )
    assert [fmt.stored_bits for fmt in machine.pipeline.parameters.stored_formats] == [
        12,
        short.stored_bits,
    ]
    check(EnginePlan(machine), only=["samples"] if constant else ["samples", "reloads"])


def test_two_global_pools_keep_their_totals_apart():
    b = Builder((4, 5, 2))
    left, right = (b.linear(INPUT, 3, activation=RELU) for _ in range(2))
    joined = b.add(Add(), left, right)
    b.linear(b.add(Concat(), b.mean(left), b.mean(right), b.mean(joined)), 2)
    check(
        EnginePlan(machine_of(quantised(b.graph()), Lanes(2, 2, 2, 1, paired=True))),
        only=["samples"],
    )


def test_rare_operands_and_enlargements_equal_golden():
    """A constant beside a gate, a square, the input as an operand, and three lanes over pairs."""
    b = Builder((2, 3, 4))
    x = b.add(Add(), b.add(Unfold((1, 2)), INPUT), b.add(Upsample((1, 2)), b.linear(INPUT, 2)))
    gate = b.linear(b.mean(b.add(Mul(), INPUT, INPUT)), 1)
    y = b.add(Mul(), gate, b.add(Constant(b.rng.normal(size=(2, 6, 2)))))
    b.linear(b.add(Concat(), x, y, x), 2, Window((2, 6)))
    machine = machine_of(quantised(b.graph()), Lanes(2, 2, 3, 1, paired=True))
    check(EnginePlan(machine), only=["samples"])


def test_parts_of_whole_words_are_joined_without_the_array():
    b = Builder((2, 3, 4))
    b.linear(b.add(Concat(), b.linear(INPUT, 8), INPUT, b.linear(INPUT, 3)), 2, Window((2, 3)))
    machine = machine_of(quantised(b.graph()), Lanes(4, 2, 2, 2, paired=True))
    assert [scan.on_array for scan in machine.pipeline.scans].count(True) == 3
    check(EnginePlan(machine), only=["samples"])


def test_a_dense_network_runs_on_the_engine_when_shared():
    planned = plan(quantised(mlp()), Hardware(sharing=23))
    assert planned.summary["backend"] == "engine"
    assert planned.summary["multipliers"] <= 7
    check(planned)


@pytest.mark.regression
def test_every_real_test_slice_equals_golden_in_rtl(shared_data, tmp_path):
    dataset = load(shared_data / "sars-cov-2-ct.zip", size=128)
    data = dataset.samples(dataset.rows("test")), None
    design = sqnet.generate("faa-cnn", tmp_path, data=data, sharing=1, weight_bits=16)
    assert sqnet.predict(design, data, engine="rtl") == sqnet.predict(design, data)
