"""What synthesis makes of the engine, against its targets and its own estimate."""

from collections import Counter
from dataclasses import replace

import pytest
from engine.designs import HELD_OUT, cascade_lengths, like_convolutions, packs_into
from engine.machines import machine_of
from networks import Builder, mlp, model_of, quantised

import sqnet
from sqnet.constraints.parts import load_part
from sqnet.delivery import write_design
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Add, Constant, Window
from sqnet.hdl.engine.backend import EnginePlan
from sqnet.hdl.engine.plan.lanes import Lanes
from sqnet.hdl.engine.plan.products import assign_dsps
from sqnet.hdl.planning import Hardware, plan

ZYNQ = load_part("xc7z020")


def written(planned, folder):
    return write_design(model_of(planned.graph), planned, folder)


def check_cascades(design, part):
    lengths = cascade_lengths(design, part)
    assert max(lengths) > 1
    assert packs_into(lengths, part.dsp_columns), lengths
    return lengths


def test_the_default_faa_cnn_meets_its_targets(tmp_path):
    design = sqnet.generate("faa-cnn", tmp_path)
    assert design.timing.interval_cycles <= 9_000_000
    report = sqnet.synth(design)
    assert report.area.lut <= 2_000 and report.area.dsp <= 10 and report.area.bram <= 10
    assert report.logic_delay_ns <= 3.5


def test_a_side_store_of_constants_alone_is_a_rom_to_synthesis(tmp_path):
    b = Builder((2, 3, 1))
    b.linear(
        b.add(Add(), b.linear(INPUT, 1), b.add(Constant(b.rng.normal(size=(2, 3, 1))))),
        1,
        Window((2, 3)),
    )
    graph = quantised(b.graph(), input_bits=3, weight_bits=3, act_bits=3)
    planned = EnginePlan(machine_of(graph, Lanes(1, 1, 1, 1, paired=False)))
    assert sqnet.synth(written(planned, tmp_path)).area.bram == planned.area.bram


def test_24_cascades_of_9_do_not_pack_into_the_xc7z020():
    assert packs_into(Counter({9: 22, 1: 22}), ZYNQ.dsp_columns)
    assert not packs_into(Counter({9: 24}), ZYNQ.dsp_columns)


def test_the_cascades_of_a_netlist_pack_into_short_columns(tmp_path):
    """The part has DSPs for all five chains of four, and columns for three."""
    part = replace(ZYNQ, dsp_columns=(7, 7, 6), resources=replace(ZYNQ.resources, dsp=20))
    graph = quantised(mlp((8, 4)), input_bits=6, weight_bits=6, act_bits=6)
    lanes = Lanes(8, 4, 1, 1, paired=True)
    hard = assign_dsps(machine_of(graph, lanes).pipeline.sites, part, 20)
    design = written(EnginePlan(machine_of(graph, lanes, hard=hard)), tmp_path)
    assert check_cascades(design, part)[4] == 3


@pytest.mark.regression
def test_the_fitted_faa_cnn_keeps_within_the_part(tmp_path):
    design = sqnet.generate("faa-cnn", tmp_path, fit="xc7z020")
    report = sqnet.synth(design)
    assert not report.area.overflows(ZYNQ.routable) and report.logic_delay_ns <= 4
    check_cascades(design, ZYNQ)


@pytest.mark.regression
def test_luts_hardly_grow_with_depth(tmp_path):
    plans = [plan(like_convolutions(count), Hardware(multipliers=36)) for count in (3, 18)]
    shallow, deep = (sqnet.synth(written(planned, tmp_path)).area.lut for planned in plans)
    assert deep <= 1.25 * shallow


@pytest.mark.regression
@pytest.mark.parametrize("name", HELD_OUT)
def test_the_area_model_holds_on_other_designs(name, tmp_path):
    make, options = HELD_OUT[name]
    planned = plan(make(), Hardware(**options))
    measured = sqnet.synth(written(planned, tmp_path)).area
    assert (planned.area.dsp, planned.area.bram) == (measured.dsp, measured.bram)
    # In the smallest, synthesis also simplifies LUT multipliers whose constants have few values.
    allowed = 0.3 if name == "small 111" else 0.2
    assert planned.area.lut == pytest.approx(measured.lut, allowed)
