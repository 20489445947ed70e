"""The datapath's emitted Verilog against the golden model, and its plan."""

import re
from dataclasses import replace

import numpy as np
import pytest
from datapath.designs import STYLES, pruned
from networks import RELU, Builder, mlp, quantised
from random_designs import check
from random_graphs import random_quant_graph

from sqnet.constraints.parts import load_part
from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Copy, Linear, MaxPool, MeanPool, Shape, Window
from sqnet.graph.outputs import Classes, Values
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.graph.requantise import Requantise
from sqnet.hdl.datapath.plan import plan_datapath, refusal, stage_range
from sqnet.hdl.verilog import emit_core

PARTS = ("xc7z020", "ecp5-85k", "xc7a35t", "ice40up5k", "xck26")
DENSE_FEATURES = [
    *("concat", "factors", "mul", "constant", "groups", "ceiling", "prelu", "step", "curve"),
    *("per_channel", "zero_point", "two_offsets", "ties_to_even", "bipolar", "tiny_words"),
    *("multilabel", "values", "threshold"),
]


def any_plan(graph, seed):
    timing = [{}, {"pipeline": True}, {"stages": 2 + seed % 7}][seed % 3]
    return plan_datapath(graph, part=load_part(PARTS[seed % 5]), constant=seed % 2 == 1, **timing)


@pytest.mark.parametrize(("seed", "feature"), list(enumerate(DENSE_FEATURES)))
def test_every_feature_equals_golden_in_the_planned_cycles(seed, feature):
    graph = random_quant_graph(seed, form="dense", having={feature})
    for style in (seed, seed + 1):
        check(any_plan(graph, style), only=["samples"], frames=24)


@pytest.mark.regression
@pytest.mark.parametrize("seed", range(100, 190))
def test_any_dense_graph_passes_every_scenario(seed):
    graph = random_quant_graph(seed, form="dense", size="deep" if seed % 7 == 0 else "small")
    check(any_plan(graph, seed), frames=24)


@pytest.mark.parametrize("part", ["xc7z020", "ice40up5k"])
@pytest.mark.parametrize("stages", [1, 2, 9])
def test_stalls_resets_and_reloads(stages, part):
    plan = plan_datapath(quantised(mlp((11, 3, 2))), part=load_part(part), stages=stages)
    assert plan.timing.latency_cycles == stages
    check(plan)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("bits", [2, 22], ids=["too-short-for-a-dsp", "too-long-for-a-dsp"])
def test_extreme_word_lengths(bits, style):
    graph = quantised(mlp((5, 2, 3)), weight_bits=bits, act_bits=bits)
    check(plan_datapath(graph, **STYLES[style]), only=["samples"], frames=24)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    "window", [Window.same(3), Window(stride=(3, 3), pads=(1, 1, 0, 0))], ids=["partly", "wholly"]
)
def test_a_window_on_padding_sees_the_zero_point(window, constant):
    fmt, weights = Format(6, 0, zero=-3), Format(4, 0)
    rule = Requantise(np.array([3]), np.array([4]), np.array([8]), fmt.min, fmt.max)
    weight = np.random.default_rng(0).integers(-8, 8, (*window.kernel, 2, 2))
    linear = Linear(weight, np.array([5, -2]), window)
    formats = {"out": fmt, "weight_format": weights, "bias_format": weights}
    for pool in (MeanPool(window, 1), MaxPool(window)):
        layers = (
            Layer("pool", pool, (INPUT,), out=fmt, requantise=rule),
            Layer("dense", linear, ("pool",), requantise=rule, **formats),
        )
        graph = QuantGraph(Shape(1, 1, 2), layers, Values(), input_format=fmt)
        check(plan_datapath(graph, constant=constant), only=["samples"], frames=24)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 11])
def test_a_tie_goes_to_the_lower_class(count):
    """Words of two bits tie in most samples."""
    layer = Layer("copy", Copy(), (INPUT,), out=Format(2, 0))
    graph = QuantGraph(Shape(1, 1, count), (layer,), Classes(), input_format=Format(2, 0))
    check(plan_datapath(graph, pipeline=True, constant=True), only=["samples"], frames=100)


@pytest.mark.parametrize("constant", [False, True])
def test_more_stages_never_slow_the_clock_and_the_pipeline_is_the_fastest(constant):
    graph = quantised(mlp((12, 3, 2)))
    fastest = plan_datapath(graph, pipeline=True, constant=constant)
    counts = range(1, fastest.timing.latency_cycles + 3)
    plans = [plan_datapath(graph, stages=count, constant=constant) for count in counts]
    assert [plan.timing.latency_cycles for plan in plans] == list(counts)
    periods = np.array([plan.schedule.period for plan in plans])
    assert (periods[1:] <= 1.05 * periods[:-1]).all()
    assert periods[1] < 0.6 * periods[0]
    assert fastest.schedule.period <= 1.05 * periods.min()


@pytest.mark.parametrize("stages", [0, -1, 65, 2.5])
def test_a_count_that_cannot_be_built_is_refused_with_the_range(stages):
    graph = quantised(mlp((3, 2, 2)))
    assert stage_range(graph) == range(1, 65)
    with pytest.raises(InputError, match="from 1 to 64"):
        plan_datapath(graph, stages=stages)


def test_a_deep_network_may_have_as_many_stages_as_its_pipeline():
    graph = quantised(mlp((2,) * 14))
    most = plan_datapath(graph, pipeline=True).timing.latency_cycles
    assert stage_range(graph)[-1] == most > 64
    assert plan_datapath(graph, stages=most).timing.latency_cycles == most


def test_an_image_is_refused():
    graph = random_quant_graph(0, form="image")
    with pytest.raises(InputError, match=refusal(graph)):
        plan_datapath(graph)


@pytest.mark.parametrize("style", STYLES)
def test_each_layer_is_a_module_and_the_bytes_repeat(style):
    b = Builder((1, 1, 4))
    b.linear(b.linear(INPUT, 3, activation=RELU), 2)
    first, second = (plan_datapath(quantised(b.graph()), **STYLES[style]) for _ in range(2))
    text = emit_core(first, "core")[0]
    assert text == emit_core(second, "core")[0]
    modules = dict(re.findall(r"^module (\w+)(.*?)^endmodule", text, re.M | re.S))
    assert re.search(r"wire signed \[\d+:0\] linear1_n2_total\b", modules["core__linear1"])
    assert "linear1_n2_total" not in modules["core__linear2"]
    products = re.findall(r".* \* .*", text.partition("\nmodule")[2])
    assert len(products) == first.area.dsp
    assert text.count('use_dsp = "yes"') == first.area.dsp


def test_pruned_and_short_weights_cost_less():
    def luts(**options):
        return plan_datapath(pruned((16, 12, 2), **options), constant=True).area.lut

    whole = luts(zeros=0)
    assert luts(zeros=0.8) < 0.45 * whole
    assert luts(zeros=0, weight_bits=2) < 0.45 * whole


def test_a_neuron_that_constant_zeros_cut_off_is_not_counted():
    graph = quantised(mlp((2, 4, 1)))
    hidden, output = (layer.op for layer in graph.nodes)
    whole = plan_datapath(replace(graph), constant=True).area.dsp
    hidden.weight[..., 0] = output.weight[..., 1, :] = 0
    assert plan_datapath(graph, constant=True).area.dsp == whole - 2
