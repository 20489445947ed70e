"""The oracle against values worked by hand, and the fast golden model against the oracle."""

from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import FEATURES, random_quant_graph

from sqnet.golden import fixed, floating, reference
from sqnet.graph.activations import Activation, Curve
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import (
    Add,
    Concat,
    Constant,
    Copy,
    Linear,
    MaxPool,
    MeanPool,
    Mul,
    Shape,
    Unfold,
    Upsample,
    Window,
)
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.graph.requantise import Requantise
from sqnet.verification.vectors import extremes, noise

WHOLE, WIDE = Format(8, 0), Format(16, 0)
#: Its code 3 is the value zero.
OFFSET = Format(8, 0, scale=0.3, zero=3)


def rule(multiplier=1, shift=0, offset=0, below=None, low=-(2**15), high=2**15 - 1, **more):
    arrays = (np.atleast_1d(x) for x in (multiplier, shift, offset))
    below = None if below is None else np.atleast_1d(below)
    return Requantise(*arrays, low, high, offset_below=below, **more)


def result(codes, *layers, fmt=WHOLE):
    """The last layer's codes for one (height, width, channels) sample, by both models."""
    codes = np.array(codes)
    graph = QuantGraph(Shape(*codes.shape), layers, Values(), input_format=fmt)
    scores = reference.run(graph, codes[None])[1]
    assert np.array_equal(fixed.run(graph, codes[None])[1], scores)
    return scores.reshape(graph.output_shape).tolist()


def linear(weight, bias, window, groups=1, **more):
    op = Linear(np.array(weight), np.array(bias), window, groups)
    return Layer("y", op, (INPUT,), out=WIDE, weight_format=WHOLE, bias_format=WHOLE, **more)


def signal(*values):
    return [[[value] for value in values]]


def test_a_dilated_convolution_pads_with_the_zero_point():
    window = Window((1, 2), pads=(0, 2, 0, 0), dilation=(1, 2))
    layer = linear([[[[10]], [[1]]]], [-33], window, requantise=rule())
    # 10·3 + 5 − 33, 10·3 + 6 − 33, 10·5 + 7 − 33
    assert result(signal(5, 6, 7), layer, fmt=OFFSET) == signal(2, 3, 24)


def test_each_group_reads_only_its_own_inputs():
    pairs = linear([[[[1, 2, 3, 4], [10, 20, 30, 40]]]], [0] * 4, Window(), groups=2)
    assert result([[[1, 2, 3, 4]]], pairs) == [[[21, 42, 129, 172]]]
    doubled = linear([[[[1, 2, 3, 4]]]], [0, 0, 0, 1], Window(), groups=2)
    assert result([[[5, 7]]], doubled) == [[[5, 10, 21, 29]]]


def test_pools_crop_and_pad():
    window = Window((1, 2), (1, 2), pads=(0, -1, 0, 1))
    most = Layer("y", MaxPool(window), (INPUT,), out=OFFSET)
    assert result(signal(9, -5, -4, -7), most, fmt=OFFSET) == signal(-4, -7)
    total = Layer("y", MeanPool(window, 1), (INPUT,), out=WIDE, requantise=rule())
    assert result(signal(9, -5, -4, -7), total, fmt=OFFSET) == signal(-9, -4)


def test_values_move_to_their_places():
    repeated = Layer("y", Upsample((2, 2)), (INPUT,), out=WHOLE)
    assert result(signal(1, 2), repeated) == 2 * signal(1, 1, 2, 2)
    unfolded = Layer("y", Unfold((2, 2)), (INPUT,), out=WHOLE)
    assert result([[[1, 2, 3, 4], [5, 6, 7, 8]]], unfolded) == [
        *signal(1, 2, 5, 6),
        *signal(3, 4, 7, 8),
    ]


def test_sums_and_joins_align_points_and_products_take_off_zero_points():
    quarters = Layer("k", Constant(np.array([[[1, -2]]])), (), out=Format(4, 2))
    total = Layer("y", Add((3, -5)), (INPUT, "k"), out=Format(16, 2))
    assert result([[[2, 1]]], quarters, total) == [[[3 * 8 - 5, 3 * 4 + 10]]]
    product = Layer("y", Mul(), (INPUT, "k"), out=WIDE, requantise=rule())
    assert result([[[10, 0]]], quarters, product, fmt=OFFSET) == [[[7, 6]]]
    halves = Layer("h", Copy(), (INPUT,), out=Format(9, 1))
    joined = Layer("y", Concat(), (INPUT, "h"), out=Format(9, 1))
    assert result([[[3, -1]]], halves, joined) == [[[6, -2, 6, -2]]]


def test_activations_worked_by_hand():
    def through(activation, codes, **formats):
        return result([[codes]], Layer("y", Copy(), (INPUT,), activation, **formats))[0][0]

    assert through(Activation("relu", ceiling=6), [-1, 5, 7], out=Format(8, 1)) == [0, 10, 12]
    assert through(Activation("step"), [-1, 0, 1], out=Format(4, 2)) == [0, 0, 4]
    slopes = Activation("leaky_relu", (0.5, -0.25, 0.5))
    assert through(slopes, [-5, -8, 9], pre=WHOLE, out=WHOLE) == [-2, 2, 9]
    vee = Activation("curve", curve=Curve("abs", np.array([-3.0, 0, 3]), np.array([3.0, 0, 3])))
    assert through(vee, [-9, -1, 0, 2], pre=WHOLE, out=OFFSET, requantise=rule(low=-9, high=9)) == [
        13,
        6,
        3,
        10,
    ]


@pytest.mark.parametrize(
    ("quarters", "expected"),
    [
        (rule(1, 2), [-3, -2, -1, 0, 1, 2]),
        (rule(1, 2, 2), [-2, -1, 0, 1, 2, 3]),
        (rule(1, 2, 2, below=1), [-3, -2, -1, 1, 2, 3]),
        (rule(1, 2, 2, ties_to_even=True), [-2, -2, 0, 0, 2, 2]),
        (rule(-3, 2, 2, zero=5, bias=2, low=0, high=10), [10, 8, 5, 2, 0, 0]),
        (rule(1, -1, zero=1, low=-12, high=15), [-12, -11, -3, 5, 13, 15]),
    ],
)
def test_rounding_rules_on_ties(quarters, expected):
    totals = np.array([[-10], [-6], [-2], [2], [6], [10]])
    for requantise in (reference.requantise, partial(fixed.requantise, bits=26)):
        assert requantise(totals, quarters).ravel().tolist() == expected


def test_a_requantised_result_is_decided_on_its_codes():
    layer = linear([[[[1, 1]]]], [0, 0], Window(), requantise=rule([2, 3], zero=3, low=-9, high=9))
    layer, codes = replace(layer, out=OFFSET), np.array([-1, 0, 1, 2, 50]).reshape(-1, 1, 1, 1)
    # The codes are (1, 0), (3, 3), (5, 6), (7, 9) and (9, 9), in steps of 0.3.
    for kind, expected in (
        (Classes(), [0, 0, 1, 1, 0]),
        (Classes(0.4), [0, 0, 0, 1, 0]),
        (MultiLabel(0.7), [[0, 0], [0, 0], [0, 1], [1, 1], [1, 1]]),
    ):
        graph = QuantGraph(Shape(1, 1, 1), (layer,), kind, input_format=WHOLE)
        assert reference.run(graph, codes)[0].tolist() == expected
        assert fixed.run(graph, codes)[0].tolist() == expected


def test_the_host_sends_ties_where_the_format_says():
    x = np.array([-9, -1.25, -0.75, -0.25, 0.25, 0.75, 9])
    halves = Format(3, 1)
    assert fixed.encode(x, halves).tolist() == [-4, -2, -1, 0, 1, 2, 3]
    even, away = replace(halves, ties="even", narrow=True), replace(halves, ties="away", zero=1)
    assert fixed.encode(x, even).tolist() == [-3, -2, -2, 0, 0, 2, 3]
    assert fixed.encode(x, away).tolist() == [-4, -2, -1, 0, 2, 3, 3]


@given(st.data())
@settings(max_examples=300)
def test_any_rule_equals_its_definition_in_python_integers(data):
    def number(bits):
        return data.draw(st.integers(-(2**bits), 2**bits))

    shift, even = data.draw(st.integers(-8, 56)), data.draw(st.booleans())
    multiplier, offsets, zero, bias = number(31), (number(55), number(55)), number(20), number(20)
    if data.draw(st.booleans()):  # Small enough to meet ties, and to stay unsaturated.
        multiplier, offsets, shift = multiplier % 7, (offsets[0] % 8, offsets[1] % 8), shift % 5 - 1
    elif data.draw(st.booleans()):  # At the edge of what float64 holds.
        multiplier, offsets, zero = number(26), (number(40), number(40)), number(7)
        shift = data.draw(st.integers(28, 42))
    low, high = sorted(number(data.draw(st.sampled_from([8, 22, 30]))) for _ in range(2))
    totals = [number(24) for _ in range(6)] + [-bias, -bias - 1]

    expected = []
    for t in (total + bias for total in totals):
        exact = (t * multiplier + (offsets[1] if t < 0 else offsets[0])) / Fraction(2) ** shift
        whole = exact.numerator // exact.denominator
        if even and shift > 0 and exact == whole:
            whole -= whole % 2
        expected.append(min(max(whole + zero, low), high))
    drawn = rule(multiplier, shift, *offsets, low, high, zero=zero, bias=bias, ties_to_even=even)
    for requantise in (reference.requantise, partial(fixed.requantise, bits=26)):
        assert requantise(np.array(totals)[:, None], drawn).ravel().tolist() == expected


def assert_twins(graph, seed):
    rng = np.random.default_rng(seed)
    codes = np.concatenate([noise(graph, 4, rng), extremes(graph, 4, rng)])
    wanted = list(reference.trace(graph, codes))
    for (layer, *ours), (_, *theirs) in zip(fixed.trace(graph, codes), wanted, strict=True):
        assert all(map(np.array_equal, ours, theirs)), layer
    for carrier in (np.int64, np.float32 if graph.input_format.bits < 24 else np.float64):
        given_codes = codes.astype(carrier)
        assert all(map(np.array_equal, fixed.run(graph, given_codes), reference.run(graph, codes)))
        assert np.array_equal(given_codes, codes)


@pytest.mark.parametrize("feature", sorted(FEATURES))
def test_the_fast_model_equals_the_oracle(feature):
    for seed in range(6):
        assert_twins(random_quant_graph(seed, having={feature}), seed)


def test_images_may_be_cut_into_strips(monkeypatch):
    monkeypatch.setattr(fixed, "STRIP_VALUES", 1)
    for seed in range(40):
        assert_twins(random_quant_graph(seed, size="deep", form="image"), seed)


@pytest.mark.regression
@pytest.mark.parametrize("size", ["small", "deep", "wide"])
def test_the_fast_model_equals_the_oracle_on_many_graphs(size):
    for seed in range(400):
        assert_twins(random_quant_graph(seed, size=size), seed)


@given(st.integers(0, 10**6))
@settings(max_examples=60)
def test_float_operators_equal_the_exact_totals(seed):
    graph = random_quant_graph(seed, without={"requantise", "zero_point"})
    tensors = {INPUT: noise(graph, 2, np.random.default_rng(seed))}
    for layer, totals, tensors[layer.name] in reference.trace(graph, tensors[INPUT]):  # noqa: B020
        op = layer.op
        if isinstance(op, Linear):
            weight, bias = layer.weight_format.decode(op.weight), layer.bias_format.decode(op.bias)
            op = replace(op, weight=weight, bias=bias)
        if isinstance(op, Constant):
            op = Constant(layer.out.decode(op.values))
        values = [graph.formats[name].decode(tensors[name]) for name in layer.inputs]
        exact = graph.total(layer).decode(totals)
        assert np.allclose(floating.apply(op, *values), exact, 1e-9, 1e-9 * np.abs(exact).max())
