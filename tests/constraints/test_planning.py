"""Plans follow the part, the board and the deadline."""

import re
from dataclasses import replace

import networks
import numpy as np
import pytest

import sqnet
from sqnet.constraints.parts import load_part
from sqnet.constraints.reading import names
from sqnet.hdl.planning import Hardware, check_fit, plan


@pytest.fixture(scope="module")
def dense():
    return networks.quantised(networks.mlp((12, 6, 3)))


@pytest.fixture(scope="module")
def cnn():
    return networks.quantised(networks.faa_cnn(12, 12), weight_bits=8, act_bits=8)


def test_a_looser_deadline_never_costs_more_and_changes_the_back_end(dense):
    room = load_part().resources
    limits = [1, 10, 120, 200, 10_000]
    plans = [plan(dense, Hardware(max_cycles=limit)) for limit in limits]
    assert all(p.timing.latency_cycles <= n for p, n in zip(plans, limits, strict=True))
    sizes = [p.area.size(room) for p in plans]
    assert sizes == sorted(sizes, reverse=True)
    assert (plans[0].summary["backend"], plans[-1].summary["backend"]) == ("datapath", "engine")


@pytest.mark.parametrize("name", ["dense", "cnn"])
def test_an_impossible_deadline_names_one_that_can_be_met(request, name):
    graph = request.getfixturevalue(name)
    with pytest.raises(sqnet.InputError, match="no design on the ecp5-25k") as refusal:
        plan(graph, Hardware(part="ecp5-25k", max_cycles=2))
    best = int(re.search(r"allows is ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    planned = plan(graph, Hardware(part="ecp5-25k", max_cycles=best))
    assert planned.timing.latency_cycles <= best
    assert not planned.area.overflows(load_part("ecp5-25k").routable)


@pytest.mark.parametrize("name", names("part"))
def test_a_design_fits_the_part_that_it_fills(dense, name):
    assert not plan(dense, Hardware(fit=name)).area.overflows(load_part(name).routable)


def test_a_larger_part_gives_a_faster_design(cnn):
    small, large = (plan(cnn, Hardware(fit=name)) for name in ("ecp5-25k", "xc7a100t"))
    assert large.timing.latency_cycles < small.timing.latency_cycles / 2


def test_a_board_leaves_room_for_its_top(dense):
    hardware = Hardware(board="icebreaker")
    room, whole = hardware.room(dense), hardware.target.routable
    assert room.bram == whole.bram - 1 and room.lut < whole.lut - 500
    check_fit(plan(dense, hardware), hardware)
    with pytest.raises(sqnet.InputError, match=r"does not fit the ice40up5k.*try --fit"):
        check_fit(plan(dense, Hardware()), hardware)


def test_a_model_too_large_for_the_part_is_still_planned(tmp_path, caplog):
    path = tmp_path / "speck.toml"
    path.write_text('family = "xc7"\nvendor_name = "xc7-1"\nresources = { lut = 50, ff = 50 }')
    graph, hardware = networks.quantised(networks.mlp((12, 6, 3))), Hardware(part=path)
    check_fit(plan(graph, hardware), hardware)
    assert "does not fit the speck" in caplog.text
    with pytest.raises(sqnet.InputError, match="LUT"):
        plan(graph, Hardware(fit=path))


def test_a_pruned_model_pays_only_for_the_weights_that_it_has():
    graph = networks.quantised(networks.mlp((130, 130)))
    (layer,) = graph.nodes
    pruned = replace(layer.op, weight=layer.op.weight * np.eye(130, dtype=int))
    graph = replace(graph, nodes=(replace(layer, op=pruned),))
    assert plan(graph, Hardware(weights="constant", stages=1)).summary["backend"] == "datapath"
    with pytest.raises(sqnet.InputError, match="over 16,384 weights"):
        plan(graph, Hardware(stages=1))


def test_stages_give_exactly_that_latency(dense, cnn):
    assert plan(dense, Hardware(stages=3)).timing.latency_cycles == 3
    with pytest.raises(sqnet.InputError, match="only dense networks"):
        plan(cnn, Hardware(stages=3))
    with pytest.raises(sqnet.InputError, match="shares no multipliers"):
        plan(dense, Hardware(stages=3, sharing=4))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_cycles": 0}, "--max-cycles must be a whole number"),
        ({"stages": 1.5}, "--stages must be a whole number"),
        ({"sharing": float("nan")}, "--sharing must be a whole number"),
        ({"fit": "xc7a35t", "max_cycles": 9}, "--part names a part without filling it"),
        ({"stages": 2, "pipeline": True}, "both set the latency"),
        ({"board": "basys3", "part": "xck26"}, "--board has the xc7a35t and --part the xck26"),
        ({"part": "xc7s50", "fit": "xc7a35t"}, "a design is for one part"),
    ],
)
def test_wishes_that_conflict_are_refused(options, complaint):
    with pytest.raises(sqnet.InputError, match=complaint):
        Hardware(**options)
