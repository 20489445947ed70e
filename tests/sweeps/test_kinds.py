"""Sweeps of every kind of model, for any part."""

from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from networks import RELU, SIGMOID, Builder, faa_cnn, mlp, model_of, quantised, samples_for
from quantiser.cases import decisions, linear_model
from sweeps.commands import generated

import sqnet
from sqnet.golden import floating
from sqnet.graph.network import INPUT, Graph
from sqnet.graph.ops import Window
from sqnet.graph.outputs import MultiLabel, Values

pytestmark = pytest.mark.usefixtures("quick")


def small(kind, activation=None):
    b = Builder((1, 1, 5))
    b.linear(b.linear(INPUT, 6, activation=RELU), 2, activation=activation)
    graph = replace(b.graph(), kind=kind)
    x = samples_for(graph, 400)
    return model_of(graph), x.reshape(400, 5), *floating.run(graph, x)


@pytest.mark.parametrize("per_layer", [False, True])
def test_the_recommended_point_keeps_a_rare_class_that_has_no_labels(tmp_path, per_layer):
    x = np.random.default_rng(0).normal(size=(20_000, 4)).astype(np.float32)
    weight = np.array([0.9, -0.7, 0.5, 0.3])
    rare = x @ weight > 3.4
    model = linear_model(weight, -3.4)
    result = sqnet.sweep(model, tmp_path / "out", data=(x, None), per_layer=per_layer)
    shortest = min(result.rows, key=lambda row: row["size"])
    assert shortest["agreement"] > 0.99 and shortest["class_agreement"] < 0.9
    np.savez(tmp_path / "x.npz", x=x)
    command = result.recommended["command"].replace("DATA", str(tmp_path / "x.npz"))
    design = generated({"command": command}, tmp_path / "design")
    assert decisions(design, x)[rare].mean() > 0.95


def test_values_are_judged_by_relative_error_and_scored_by_r2(tmp_path):
    model, x, _, y = small(Values())
    y = y + np.random.default_rng(1).normal(0, 0.2, y.shape)
    result = sqnet.sweep(model, tmp_path, data=(x, y), kind="values", min_r2=0.5)
    assert result.reference["rmse"] == pytest.approx(0.2, rel=0.1)
    best = result.recommended
    assert best["relative_error"] <= 0.01 and best["agreement"] is None
    assert best["r2"] == pytest.approx(result.reference["r2"], abs=0.01)
    assert all(row["loss"] > 0.01 for row in result.rows if row["size"] < best["size"])
    with pytest.raises(sqnet.InputError, match="use --max-relative-error"):
        sqnet.sweep(model, tmp_path, data=(x, y), kind="values", min_agreement=0.9)
    with pytest.raises(sqnet.InputError, match="give r2, rmse"):
        sqnet.sweep(model, tmp_path, data=(x, y), kind="values", min_accuracy=0.9)


def test_a_segmentation_is_scored_by_dice(tmp_path):
    b = Builder((6, 6, 1))
    b.linear(b.linear(INPUT, 3, Window.same(3), RELU), 1, Window.same(3))
    graph = Graph(b.shapes[INPUT], tuple(b.nodes), Values())
    x = samples_for(graph, 30) * 4 - 2
    masks = (floating.run(graph, x)[1] > 0).reshape(x.shape).astype(np.uint8)
    result = sqnet.sweep(model_of(graph), tmp_path, data=(x, masks), weight_bits="2,12")
    short, long = (row["dice"] for row in result.rows)
    assert short < 0.98 < long <= result.reference["dice"] == 1


def test_labels_at_a_threshold_are_swept_and_their_command_builds_the_same(tmp_path):
    model, x, y, _ = small(MultiLabel(), SIGMOID)
    np.savez(data := tmp_path / "data.npz", x=x, y=y)
    options = {"data": data, "kind": "multilabel", "threshold": 0.3, "weight_bits": 10}
    result = sqnet.sweep(model, tmp_path / "out", **options)
    assert result.reference["sensitivity"] == 1 > result.reference["specificity"]
    design = generated(result.recommended, tmp_path / "design")
    assert design.graph.kind.margin == pytest.approx(np.log(0.3 / 0.7))
    assert np.mean(decisions(design, x) == y) == pytest.approx(result.recommended["accuracy"])


def test_a_model_that_came_quantised_needs_no_data_and_has_only_sizes(tmp_path):
    model = model_of(quantised(mlp()))
    result = sqnet.sweep(model, tmp_path, prefer="fastest")
    assert [row["sharing"] for row in result.rows] == [1, 4, 16, 64]
    assert result.recommended["cycles"] == 1 and result.samples == 0
    for options in ({"weight_bits": "4,8"}, {"per_layer": True}):
        with pytest.raises(sqnet.InputError, match="came quantised"):
            sqnet.sweep(model, tmp_path, **options)


def test_stages_are_an_axis_of_dense_networks(tmp_path):
    result = sqnet.sweep("wbc", tmp_path / "out", stages="1,3", sharing="1,16")
    assert [(row["sharing"], row["stages"]) for row in result.rows] == [
        (16, None),
        (None, 1),
        (None, 3),
    ]
    assert generated(result.rows[2], tmp_path / "d").timing.latency_cycles == 3
    assert result.rows[2]["cycles"] == 3
    graph = faa_cnn(4, 4)
    with pytest.raises(sqnet.InputError, match="for dense networks"):
        sqnet.sweep(model_of(graph), tmp_path / "cnn", data=(samples_for(graph), None), stages=2)


def test_points_are_for_the_part_and_an_edited_part_is_not_stale(tmp_path):
    text = (files("sqnet.constraints") / "data/parts/ecp5-25k.toml").read_text()
    (part := tmp_path / "mine.toml").write_text(text)
    options = {"sharing": 16, "part": part}
    row = sqnet.sweep("wbc", tmp_path / "out", **options).recommended
    design = generated(row, tmp_path / "design")
    assert design.details.part_file["family"] == "ecp5"
    assert design.details["estimated_area"].items() <= row.items()
    assert "Siddique" not in (tmp_path / "out" / "report.html").read_text()
    part.write_text(text.replace('"ecp5"', '"ice40"'))
    assert sqnet.sweep("wbc", tmp_path / "out", **options).ran == 1


def test_a_default_grid_gains_sizes_that_suit_a_small_part_and_a_deadline(tmp_path):
    model = model_of(quantised(mlp((64, 24, 2)), weight_bits=8))
    result = sqnet.sweep(model, tmp_path, part="ice40up5k", max_cycles=900)
    assert not any(row["fits"] for row in result.rows if row["sharing"])
    assert result.recommended["cycles"] <= 900 and result.recommended["dsp"] <= 8
    assert result.rows[-1]["max_cycles"] == 900
