"""What synthesis makes of the engine, against its targets and its own estimate."""

from collections import Counter
from dataclasses import replace

import pytest
from engine.designs import HELD_OUT, cascade_lengths, like_convolutions, packs_into
from networks import model_of

import sqnet
from sqnet.constraints.parts import load_part
from sqnet.delivery import write_design
from sqnet.flows import yosys
from sqnet.hdl.planning import Hardware, plan

ZYNQ = load_part("xc7z020")


def written(planned, folder):
    return write_design(model_of(planned.graph), planned, folder)


def check_cascades(design, part):
    lengths = cascade_lengths(yosys.mapped(design.source_paths, design.top, part), design.top)
    assert max(lengths) > 1
    assert packs_into(lengths, part.dsp_columns), lengths


def test_the_default_faa_cnn_meets_its_targets(tmp_path):
    design = sqnet.generate("faa-cnn", tmp_path)
    assert design.timing.interval_cycles <= 9_000_000
    report = sqnet.synth(design)
    assert report.area.lut <= 2_000 and report.area.dsp <= 10 and report.area.bram <= 10
    assert report.logic_delay_ns <= 3.5


def test_24_cascades_of_9_do_not_pack_into_the_xc7z020():
    assert packs_into(Counter({9: 22, 1: 22}), ZYNQ.dsp_columns)
    assert not packs_into(Counter({9: 24}), ZYNQ.dsp_columns)


def test_the_cascades_of_a_fitted_netlist_pack_into_short_columns(tmp_path):
    resources = replace(ZYNQ.resources, dsp=15, lut=2_600)
    part = replace(ZYNQ, dsp_columns=(5, 5, 5), resources=resources)
    check_cascades(written(plan(like_convolutions(1, 8), Hardware(fit=part)), tmp_path), part)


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
    assert planned.area.lut == pytest.approx(measured.lut, 0.2)
