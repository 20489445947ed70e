"""The engine's Verilog against golden, and the figures that it is held to."""

import numpy as np
import pytest
from engine.designs import HELD_OUT
from networks import RELU, SIGMOID, Builder, faa_cnn, mlp, model_of, quantised, random_quantised

import sqnet
from sqnet.constraints.parts import PARTS
from sqnet.data.loading import load
from sqnet.delivery import write_design
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Add, MaxPool, Mul, Window
from sqnet.hdl.engine import schedule
from sqnet.hdl.engine.mapping import ArrayShape
from sqnet.hdl.engine.plan import EnginePlan
from sqnet.hdl.planning import Hardware, plan, routable


def verified(graph, planned, folder):
    design = write_design(model_of(graph), planned, folder)
    result = sqnet.verify(design, sim="icarus", effort=0.2)
    assert result.passed
    return design


def small_faa_cnn():
    return faa_cnn(4, 7, channels=(2, 3, 4))


def squeeze_and_excite():
    """A gate that needs the whole frame before its first product, then strides and a flatten."""
    b = Builder((5, 6, 3))
    x = b.linear(INPUT, 3, Window((2, 3), pads=(1, 0, 0, 2)), RELU)
    x = b.add(Mul(), b.linear(b.mean(x), 3, activation=SIGMOID), b.add(Add(), x, INPUT))
    x = b.add(MaxPool(Window((3, 2), (2, 2), (1, 1, 1, 0))), x)
    b.linear(x, 3, b.whole(x))
    return b.graph()


@pytest.mark.parametrize(
    ("network", "shape", "bits"),
    [
        (small_faa_cnn, (9, 1, 1), {}),
        (small_faa_cnn, (5, 3, 3), {"weight_bits": 8, "act_bits": 8}),
        (squeeze_and_excite, (4, 2, 2), {"weight_bits": 8, "act_bits": 8}),
    ],
)
def test_array_shapes_equal_golden_with_jobs_of_one_group(
    network, shape, bits, tmp_path, monkeypatch
):
    # Small frames would otherwise run whole rows, and never wrap a buffer within one.
    monkeypatch.setattr(schedule, "OVERHEAD", 100)
    planned = EnginePlan(quantised(network(), **bits), ArrayShape(*shape), soft=bool(bits))
    assert planned.schedule.job_groups == 1
    assert planned.array.paired == bool(bits)
    verified(network(), planned, tmp_path)


def test_a_dense_network_runs_on_the_engine_when_shared(tmp_path):
    planned = plan(quantised(mlp()), Hardware(sharing=23))
    assert planned.summary["backend"] == "engine"
    assert planned.summary["multipliers"] <= 7
    verified(mlp(), planned, tmp_path)


@pytest.mark.regression
@pytest.mark.parametrize("seed", range(1000, 1040))
def test_any_array_shape_runs_any_graph(seed, tmp_path, monkeypatch):
    rng, graph = np.random.default_rng(seed), random_quantised(seed)
    if not any(layer.weight_format for layer in graph.nodes):
        pytest.skip("this graph has no weights")
    monkeypatch.setattr(schedule, "OVERHEAD", rng.choice([0.02, 1, 100]))
    shape = ArrayShape(*rng.integers(1, [10, 5, 4]).tolist())
    verified(graph, EnginePlan(graph, shape, *(rng.random(2) < 0.5).tolist()), tmp_path)


@pytest.fixture(scope="module")
def full_size():
    return quantised(faa_cnn())


def test_the_graph_counts_the_papers_parameters_and_macs(full_size):
    assert sum(map(full_size.parameters, full_size.nodes)) == 8_865
    assert sum(map(full_size.macs, full_size.nodes)) == 141_688_864


def test_cycles_scale_with_the_sharing_factor(full_size):
    assert plan(full_size).timing.interval_cycles <= 17_000_000
    for sharing in (8, 4, 2, 1):
        planned = plan(full_size, Hardware(sharing=sharing))
        assert planned.summary["multipliers"] == 144 // sharing
        assert planned.timing.interval_cycles <= 1_150_000 * sharing
    assert not planned.area.overflows(PARTS["xc7z020"])


@pytest.mark.parametrize("sharing", [3, 5, 7, 100, 1000])
def test_any_sharing_factor_keeps_within_its_multipliers(full_size, sharing):
    assert plan(full_size, Hardware(sharing)).summary["multipliers"] <= -(-144 // sharing)


def test_fit_fills_the_part(full_size):
    short = quantised(faa_cnn(), weight_bits=8, act_bits=8)
    for graph, cycles in ((full_size, 750_000), (short, 370_000)):
        planned = plan(graph, Hardware(fit="xc7z020"))
        assert planned.timing.interval_cycles <= cycles
        assert not planned.area.overflows(routable(PARTS["xc7z020"]))


def test_buffers_hold_rows_and_not_frames():
    plans = [plan(quantised(faa_cnn(height, 16))) for height in (16, 64)]
    depths = [[buffer.bank.depth for buffer in p.buffers.values()] for p in plans]
    assert depths[0] == depths[1]


def test_a_model_too_large_for_the_part_names_the_resource():
    with pytest.raises(sqnet.InputError, match=r"BRAM of 140"):
        plan(quantised(mlp((1500, 1000, 2))), Hardware(fit="xc7z020"))


@pytest.mark.regression
def test_the_default_faa_cnn_takes_half_the_papers_area(tmp_path):
    design = sqnet.generate("faa-cnn", tmp_path)
    report, estimated = sqnet.synth(design), design.details["estimated_area"]
    assert report.area.lut <= 2600 and report.area.ff <= 2450
    assert report.area.dsp == estimated["dsp"] == 10
    assert estimated["bram"] - 1 <= report.area.bram <= 13
    assert report.logic_delay_ns <= 4


@pytest.mark.regression
@pytest.mark.parametrize("name", HELD_OUT)
def test_the_area_model_holds_on_other_designs(name, tmp_path):
    make, options = HELD_OUT[name]
    planned = plan(make(), Hardware(**options))
    measured = sqnet.synth(write_design(model_of(planned.graph), planned, tmp_path)).area
    assert planned.area.dsp == measured.dsp
    assert planned.area.bram == pytest.approx(measured.bram, abs=1)
    assert (planned.area.lut, planned.area.ff) == pytest.approx((measured.lut, measured.ff), 0.2)


@pytest.mark.regression
def test_every_real_test_slice_equals_golden_in_rtl(shared_data, tmp_path):
    dataset = load(shared_data / "sars-cov-2-ct.zip", size=128)
    data = dataset.samples(dataset.rows("test")), None
    design = sqnet.generate("faa-cnn", tmp_path, data=data, sharing=1, weight_bits=16)
    assert sqnet.predict(design, data, engine="rtl") == sqnet.predict(design, data)
