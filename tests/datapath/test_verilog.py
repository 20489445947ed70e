"""The datapath's Verilog, in the simulators and in Yosys."""

from dataclasses import replace

import pytest
from datapath.designs import HELD_OUT, STYLES, held_out, synthesised
from networks import SIGMOID, Builder, mlp, model_of, quantised, random_graph

import sqnet
from sqnet.delivery import write_design
from sqnet.graph.formats import Format
from sqnet.hdl.datapath.plan import plan_datapath
from sqnet.hdl.verilog import emit_core


def generate_wbc(folder, style):
    weights = "constant" if STYLES[style]["constant"] else "reloadable"
    return sqnet.generate("wbc", folder, weights=weights, pipeline=STYLES[style]["pipeline"])


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "seed", [3, *(pytest.param(seed, marks=pytest.mark.regression) for seed in range(4, 10))]
)
def test_verify_passes_under_icarus(seed, style, tmp_path):
    graph = random_graph(seed, dense=True)
    plan = plan_datapath(quantised(graph), **STYLES[style])
    design = write_design(model_of(graph), plan, tmp_path / "design")
    assert sqnet.verify(design, sim="icarus", effort=0.2).passed


@pytest.mark.parametrize("style", ["single-constant", "pipelined-reloadable"])
def test_a_table_that_takes_the_whole_signed_word_as_its_address(style, tmp_path):
    b = Builder((1, 1, 3))
    b.linear("input", 1, activation=SIGMOID)
    graph = quantised(b.graph())
    graph = replace(graph, nodes=(replace(graph.output, pre=Format(4, 1)),))
    design = write_design(model_of(b.graph()), plan_datapath(graph, **STYLES[style]), tmp_path)
    assert sqnet.verify(design, sim="icarus", effort=0.2).passed


@pytest.mark.parametrize("style", STYLES)
def test_the_same_graph_gives_the_same_bytes(style):
    first, second = (plan_datapath(quantised(mlp((9, 3, 2))), **STYLES[style]) for _ in range(2))
    assert emit_core(first, "core") == emit_core(second, "core")


def test_a_neuron_that_constant_zeros_cut_off_is_not_counted(tmp_path):
    graph = quantised(mlp((2, 4, 1)))
    hidden, output = (layer.op for layer in graph.nodes)
    hidden.weight[..., 0] = output.weight[..., 1, :] = 0
    plan = plan_datapath(graph, pipeline=False, constant=True)
    assert plan.area.dsp == synthesised(plan, tmp_path).area.dsp == 3


@pytest.mark.regression
@pytest.mark.parametrize(
    ("style", "luts", "dsps", "delay_ns"),
    [
        ("single-reloadable", 1750, 167, 22),
        ("pipelined-reloadable", 1400, 167, 3.2),
        ("single-constant", 2700, 7, 18),
        ("pipelined-constant", 2700, 7, 3.2),
    ],
)
def test_the_bundled_network_keeps_its_area_and_speed(style, luts, dsps, delay_ns, tmp_path):
    design = generate_wbc(tmp_path / "design", style)
    report = sqnet.synth(design)
    assert (report.area.dsp, report.area.bram) == (dsps, 0)
    assert report.area.lut <= luts
    assert report.logic_delay_ns <= delay_ns
    if not STYLES[style]["pipeline"]:
        assert design.timing.latency_cycles == 1
        assert report.area.ff <= 490


@pytest.mark.regression
def test_the_constant_pipeline_routes_at_twice_the_papers_rate(tmp_path):
    design = generate_wbc(tmp_path / "design", "pipelined-constant")
    assert sqnet.synth(design, "ecp5-85k").fmax_mhz >= 127


@pytest.mark.regression
@pytest.mark.parametrize("name", HELD_OUT)
def test_the_area_model_is_close_to_yosys(name, tmp_path):
    plan = held_out(name)
    done = synthesised(plan, tmp_path)
    assert plan.area.dsp == done.area.dsp
    assert plan.area.bram == pytest.approx(done.area.bram, abs=1)
    assert plan.area.ff == pytest.approx(done.area.ff, rel=0.2)
    assert done.logic_delay_ns <= 3.2 or not plan.pipeline
    if name in ("random 201", "random 204") and abs(plan.area.lut / done.area.lut - 1) > 0.2:
        pytest.xfail("in a single cycle, ABC spends from one to three times a table's least LUTs")
    assert plan.area.lut == pytest.approx(done.area.lut, rel=0.2)
