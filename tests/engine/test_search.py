"""The plans that the search finds, and the cycles that they are held to."""

from dataclasses import replace

import pytest
from engine.designs import like_convolutions
from networks import RELU, Builder, faa_cnn, mlp, quantised

import sqnet
from sqnet.constraints.parts import load_part
from sqnet.graph.network import INPUT
from sqnet.graph.ops import MaxPool, Shape, Window
from sqnet.hdl.engine.plan import search
from sqnet.hdl.planning import Hardware, plan

ZYNQ = load_part("xc7z020")


@pytest.fixture(scope="module")
def full_size():
    return quantised(faa_cnn())


def fitted(graph, part=ZYNQ):
    machine = search.fastest_within(graph, part, part.routable, constant=False)
    assert not machine.area.overflows(part.routable)
    return machine


def test_the_graph_counts_the_papers_parameters_and_macs(full_size):
    assert sum(map(full_size.parameters, full_size.nodes)) == 8_865
    assert sum(map(full_size.macs, full_size.nodes)) == 141_688_864


@pytest.mark.parametrize("sharing", [1, 2, 4, 8])
def test_cycles_scale_with_the_sharing_factor(full_size, sharing):
    planned = plan(full_size, Hardware(sharing=sharing))
    assert planned.summary["multipliers"] <= 144 // sharing
    assert planned.timing.interval_cycles <= 600_000 * sharing


@pytest.mark.parametrize("sharing", [5, 100, 1000])
def test_any_sharing_factor_keeps_within_its_multipliers(full_size, sharing):
    assert plan(full_size, Hardware(sharing)).summary["multipliers"] <= -(-144 // sharing)


def test_fit_fills_the_part(full_size):
    cycles = fitted(full_size).timing.interval_cycles
    assert cycles <= 400_000
    assert fitted(full_size, load_part("xck26")).timing.interval_cycles <= cycles / 2.5
    short = quantised(faa_cnn(), input_bits=8, weight_bits=8, act_bits=8)
    assert fitted(short).timing.interval_cycles <= 250_000


@pytest.mark.parametrize(
    ("name", "cycles"), [("resnet8", 29_000), ("kws", 14_000), ("vww", 45_000), ("ad", 2_000)]
)
def test_mlperf_tiny_fits_within_its_latency(shared_models, name, cycles):
    graph = sqnet.load_model(shared_models / "mlperf-tiny" / f"{name}_int8.tflite").graph
    assert fitted(graph).timing.latency_cycles <= cycles


def test_a_later_deadline_never_needs_a_larger_design():
    graph, sizes = like_convolutions(3), []
    for cycles in (50_000, 400_000, 3_000_000):
        machine = search.smallest_within(graph, ZYNQ, ZYNQ.routable, cycles, constant=False)
        assert machine.timing.latency_cycles <= cycles
        sizes.append(machine.area.size(ZYNQ.resources))
    assert sizes == sorted(sizes, reverse=True)


def test_a_deadline_that_cannot_be_met_gives_the_best_that_fits():
    graph = like_convolutions(3)
    best = search.smallest_within(graph, ZYNQ, ZYNQ.routable, 10, constant=False)
    assert 10 < best.timing.latency_cycles <= fitted(graph).timing.latency_cycles


def test_rings_hold_rows_and_not_frames():
    machines = [
        search.fastest(quantised(faa_cnn(rows, 64)), ZYNQ, 9, constant=False) for rows in (32, 128)
    ]
    assert machines[1].stores.main.depth < 1.5 * machines[0].stores.main.depth


def test_a_long_signal_is_never_on_chip_whole():
    b = Builder((1, 20_000, 1))
    x = b.linear(INPUT, 8, Window((1, 7), pads=(0, 3, 0, 3)), RELU)
    x = b.linear(b.add(MaxPool(Window((1, 2), (1, 2))), x), 8, Window((1, 5)), RELU)
    b.linear(b.mean(x), 2)
    stores = search.fastest(quantised(b.graph()), ZYNQ, 9, constant=False).stores
    assert stores.input.depth * stores.banks < 2_000 and stores.main.depth < 4_000


def test_a_signal_larger_than_the_part_fits_though_its_kernels_have_several_rows():
    short = like_convolutions(2, size=8)
    *convolutions, mean, head = short.nodes
    mean = replace(mean, op=replace(mean.op, window=Window((1, 60_000))))
    fitted(replace(short, input_shape=Shape(1, 60_000, 16), nodes=(*convolutions, mean, head)))


def test_cascades_are_planned_only_where_columns_hold_them():
    part = replace(
        ZYNQ, dsp_columns=(7, 7, 7), resources=replace(ZYNQ.resources, dsp=21, lut=6_000)
    )
    machine = fitted(like_convolutions(3), part)
    assert 0 < machine.pipeline.array.hard_chains <= part.cascades(machine.lanes.cells)


def test_a_model_too_large_for_the_part_names_the_resource_and_what_would_help():
    with pytest.raises(sqnet.InputError, match=r"BRAM of 140 on the xc7z020; try shorter words"):
        fitted(quantised(mlp((1500, 1000, 2))))
