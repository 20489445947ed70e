"""The datapath under Yosys: the bundled network's targets, and the area model."""

import pytest
from datapath.designs import HELD_OUT, held_out, synthesised

import sqnet

LONG = pytest.mark.regression
#: The (LUT, FF) errors allowed where the area model is known to miss its target.
KNOWN_MISSES = {"random 302": (0.3, 0.45)}


def test_the_single_cycle_is_within_the_papers_area_and_period(tmp_path):
    design = sqnet.generate("wbc", tmp_path / "design")
    report = sqnet.synth(design)
    assert (design.timing.latency_cycles, design.timing.interval_cycles) == (1, 1)
    assert 10 < report.logic_delay_ns <= 15.5
    assert report.area.lut <= 2655
    assert report.area.ff <= 490
    assert report.area.dsp <= 167
    assert report.area.bram == 0
    assert design.details.estimated_area["lut"] == pytest.approx(report.area.lut, rel=0.2)


@LONG
@pytest.mark.parametrize("stages", range(2, 17))
def test_stages_are_balanced(stages, tmp_path):
    design = sqnet.generate("wbc", tmp_path / "design", stages=stages)
    assert (design.timing.latency_cycles, design.timing.interval_cycles) == (stages, 1)
    assert sqnet.synth(design).logic_delay_ns <= 20 / stages + 1.5


@LONG
@pytest.mark.parametrize(
    ("options", "luts", "delay_ns"),
    [
        ({"pipeline": True}, 1230, 2.57),
        ({"weights": "constant"}, 2443, 17),
        ({"weights": "constant", "pipeline": True}, 2456, 2.57),
    ],
    ids=str,
)
def test_the_other_styles_keep_their_area_and_speed(options, luts, delay_ns, tmp_path):
    report = sqnet.synth(sqnet.generate("wbc", tmp_path / "design", **options))
    assert report.area.lut <= luts
    assert report.logic_delay_ns <= delay_ns


@LONG
def test_the_constant_pipeline_routes_at_twice_the_papers_rate(tmp_path):
    options = {"weights": "constant", "pipeline": True, "part": "ecp5-85k"}
    assert sqnet.synth(sqnet.generate("wbc", tmp_path / "design", **options)).fmax_mhz >= 127


@LONG
@pytest.mark.parametrize("name", HELD_OUT)
def test_the_area_model_is_close_to_yosys(name, tmp_path):
    plan, part = held_out(name)
    done = synthesised(plan, part, tmp_path)
    assert (plan.area.dsp, plan.area.bram) == (done.area.dsp, done.area.bram)
    lut_error, ff_error = KNOWN_MISSES.get(name, (0.2 if "xc7" in part.name else 0.25, 0.25))
    assert plan.area.ff == pytest.approx(done.area.ff, rel=ff_error)
    assert plan.area.lut == pytest.approx(done.area.lut, rel=lut_error)
