"""Default words keep a rare class, and no one channel sets the others' scale."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import RELU, SIGMOID, Builder, model_of, samples_for
from quantiser.cases import decisions, dense, linear_model, rare_marker

from sqnet.data.loading import load
from sqnet.golden import fixed, floating
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Concat, Linear, Window
from sqnet.graph.outputs import MultiLabel, Values
from sqnet.quantiser import survey
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.quantiser.rewriting import with_ops
from sqnet.quantiser.widths import Formats, Widths


def calibrated(model, x, y=None):
    return calibrate(model, load((x, y), model=model))


def exact(model, x):
    return floating.run(model.graph, x.reshape(len(x), *model.graph.input_shape))[0]


@pytest.mark.parametrize("share", [0.005, 0.0001])
def test_an_unlabelled_rare_class_is_kept_in_new_patients(share):
    model, x, _ = rare_marker(40_000, share)
    result = quantise(calibrated(model, x))
    _, new, marked = rare_marker(40_000, share, seed=1)
    assert (decisions(result, new) == marked).all() and result.widened == (0, 0)
    assert result.comparison.classes[1].count == share * 40_000


def test_the_survey_goes_past_its_budget_for_a_class_that_it_has_not_met(monkeypatch):
    monkeypatch.setattr(survey, "BUDGET", 1)
    # No one feature is extreme in these samples, and nothing labels them.
    x = np.random.default_rng(0).uniform(-1, 1, (60_000, 4))
    model = linear_model([[1, 1], [1, -1], [1, 1], [1, -1]], [-3.3, 0], MultiLabel())
    rare = exact(model, x)[:, 0].sum()
    assert 20 < rare < 60
    assert calibrated(model, x).expected.decisions[:, 0].sum() >= 20


def test_calibration_sees_each_labelled_class_and_each_features_extremes(monkeypatch):
    monkeypatch.setattr(survey, "BUDGET", 1)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30_000, 5)).astype(np.float32), np.zeros(30_000, int)
    y[[7, 20_000]] = 1
    seen = calibrated(linear_model(np.ones(5), 0), x, y).x.reshape(-1, 5)
    assert len(seen) == 2000 and np.isin(x[y == 1, 0], seen[:, 0]).all()
    assert (seen.min(axis=0) == x.min(axis=0)).all() and (seen.max(axis=0) == x.max(axis=0)).all()


def test_a_tail_saturates_only_where_no_answer_depends_on_it():
    x = np.random.default_rng(0).normal(size=(500, 2))
    x[0, 0] = 12
    harmless, deciding = linear_model([2, 1], 0), linear_model([1, 0.5], -10)
    assert quantise(calibrated(harmless, x)).graph.input_format == Format(11, 7)
    assert quantise(calibrated(deciding, x)).graph.input_format == Format(11, 5)


@given(st.integers(0, 10**6))
@settings(max_examples=25)
def test_columns_of_any_scales_need_no_longer_words_than_standardised_ones(seed):
    rng = np.random.default_rng(seed)
    scale = 10.0 ** rng.uniform(-3, 6, 6)
    mean, weight = scale * rng.choice([0, 3, 70], 6), rng.normal(size=6) / scale
    model = linear_model(weight, -weight @ mean)
    x, new = rng.normal(mean, scale, (2, 1000, 6))
    result = quantise(calibrated(model, x))
    assert result.input_rescaled and result.widened == (0, 0)
    assert np.mean(decisions(result, new) == exact(model, new)) > 0.98
    assert np.mean(exact(result.model, result.model.standardise(new)) == exact(model, new)) == 1


def test_a_formats_file_rebuilds_a_design_whose_input_was_rescaled():
    scale = np.array([1e5, 1, 0.01])
    x = np.random.default_rng(0).normal(2, 1, (500, 3)) * scale
    calibration = calibrated(linear_model([1, -2, 1] / scale, 0), x)
    first = quantise(calibration)
    again = quantise(calibration, Widths(formats=Formats.of(first.graph)))
    np.testing.assert_array_equal(again.graph.output.op.weight, first.graph.output.op.weight)
    np.testing.assert_allclose(again.model.scale, first.model.scale)


def test_a_scale_does_not_give_away_the_most_extreme_patient():
    x = np.random.default_rng(0).normal(size=(500, 2)) * [1e5, 1]
    scales = []
    for extreme in (6e5, 7e5):
        x[0, 0] = extreme
        scales.append(quantise(calibrated(linear_model([1e-5, 1], 0), x)).model.scale)
    np.testing.assert_array_equal(*scales)


def test_a_signals_channels_may_differ_in_scale():
    b = Builder((1, 16, 2))
    x = b.linear(INPUT, 4, Window((1, 3), pads=(0, 1, 0, 1)), RELU)
    b.linear(x, 3, b.whole(x))
    first, scale = b.nodes[0], np.array([1e-3, 1e3])
    unscaled = replace(first.op, weight=first.op.weight / scale[:, None])
    model = model_of(with_ops(b.graph(), {first.name: unscaled}))
    result = quantise(calibrated(model, samples_for(b.graph(), 200) * scale), Widths(10, 10, 10))
    assert result.comparison.relative_error < 0.01


def test_outputs_of_unlike_scales_each_keep_their_variation():
    x = np.random.default_rng(0).normal(size=(500, 3))
    model = linear_model([[300, 0.1], [-200, 0.3], [100, 0.2]], [5000, 37], Values())
    assert quantise(calibrated(model, x)).comparison.channel_error < 0.05


def test_a_regression_may_go_below_zero_though_it_never_did_in_calibration():
    x = np.random.default_rng(0).uniform(0, 1, (100, 2))
    graph = quantise(calibrated(linear_model([1, -1], 0.5, Values()), x[x[:, 0] > x[:, 1]])).graph
    codes = fixed.run(graph, fixed.encode(np.array([[[[0, 0.9]]]]), graph.input_format))[1]
    assert graph.output.out.decode(codes).item() == pytest.approx(-0.4, abs=0.02)


def test_a_signal_half_as_strong_again_as_any_calibrated_is_not_clipped():
    b = Builder((1, 24, 1))
    x = b.linear(b.linear(INPUT, 4, Window((1, 5)), RELU), 4, Window((1, 5)), RELU)
    b.linear(x, 2, b.whole(x))
    x = np.random.default_rng(0).normal(size=(200, 1, 24, 1))
    graph = quantise(calibrated(model_of(b.graph()), x), Widths(act_bits=8, input_bits=12)).graph
    for layer, _, codes in fixed.trace(graph, fixed.encode(1.4 * x, graph.input_format)):
        assert codes.max() < layer.out.max


def hidden(activation, change):
    """The error of a network at 6 bits, after ``change`` to its third hidden unit's parameters."""
    b = Builder((1, 1, 12))
    b.linear(b.linear(INPUT, 8, activation=activation), 3)
    (w1, b1), (w2, b2) = ((n.op.weight[0, 0].copy(), n.op.bias.copy()) for n in b.nodes)
    change(w1[:, 2], b1[2:3], w2[2], b2)
    graph = with_ops(b.graph(), {"linear1": dense(w1, b1), "linear2": dense(w2, b2)})
    result = quantise(calibrated(model_of(graph), samples_for(graph, 300)), Widths(weight_bits=6))
    return result.comparison.relative_error


def dead_before_a_batch_norm(made, bias, read, after):
    bias[:], read[:] = -30, 95


def dead_after_a_batch_norm(made, bias, read, after):
    made *= 300
    bias[:] = -1e5


def decayed_to_a_constant(made, bias, read, after):
    made *= 1e-30
    bias[:] = 0.5


def decayed_to_no_effect(made, bias, read, after):
    made *= 50
    read *= 1e-30


def stuck_at_one(made, bias, read, after):
    bias[:], read[:] = 40, 95
    after -= 95


def scaled_by(gain):
    def change(made, bias, read, after):
        made *= gain
        bias *= gain
        read /= gain

    return change


@pytest.mark.parametrize(
    ("activation", "change"),
    [
        (RELU, dead_before_a_batch_norm),
        (RELU, dead_after_a_batch_norm),
        (RELU, decayed_to_a_constant),
        (RELU, decayed_to_no_effect),
        (RELU, scaled_by(1000)),
        (RELU, scaled_by(0.001)),
        (None, scaled_by(1000)),
        (SIGMOID, dead_before_a_batch_norm),
        (SIGMOID, dead_after_a_batch_norm),
        (SIGMOID, stuck_at_one),
    ],
)
def test_one_unit_does_not_set_the_scale_of_the_rest(activation, change):
    assert hidden(activation, change) < 2 * hidden(activation, scaled_by(1))


def test_channels_are_balanced_through_a_concat_and_into_groups():
    b = Builder((4, 4, 2))
    parts = [b.linear(INPUT, 4, Window.same(3), RELU) for _ in range(2)]
    weight = b.rng.normal(size=(1, 1, 4, 4))
    b.linear(b.mean(b.add(Linear(weight, np.zeros(4), groups=2), b.add(Concat(), *parts))), 3)
    loud, reader = b.nodes[1].op, b.nodes[3].op
    gain = np.array([1, 500, 1, 1])
    weight = weight.copy()
    weight[:, :, 1, 2:] /= 500
    ops = {
        "linear2": replace(loud, weight=loud.weight * gain, bias=loud.bias * gain),
        "linear4": replace(reader, weight=weight),
    }
    x = samples_for(b.graph(), 100)
    plain, skewed = (
        quantise(calibrated(model_of(graph), x), Widths(8, 8, 8)).errors["linear4"]
        for graph in (b.graph(), with_ops(b.graph(), ops))
    )
    assert skewed < 2 * plain
