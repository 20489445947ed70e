"""The golden model against hand-worked values and against Python's own integers and fractions."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from networks import golden_finish, random_quantised

from sqnet.golden import fixed, floating
from sqnet.golden.clipping import clipped_inputs, clipped_outputs
from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Add, Copy, Linear, MaxPool, MeanPool, Mul, Shape
from sqnet.graph.quantised import Layer, QuantGraph

ROUNDINGS = st.sampled_from(["nearest", "floor"])


def to_code(value, fmt, rounding):
    scaled = value * Fraction(2) ** fmt.frac + Fraction(rounding == "nearest", 2)
    return min(max(math.floor(scaled), fmt.min), fmt.max)


def to_value(code, fmt):
    return int(code) / Fraction(2) ** fmt.frac


def formula(activation, z):
    match activation.kind:
        case "relu":
            return max(z, 0)
        case "leaky_relu":
            return z if z >= 0 else z * Fraction(round(activation.slope * 4096), 4096)
        case "sqish":
            return 0 if z < -2 else z + z * z / (2 if z < 0 else 32)
        case "logsqnl":
            inside = (z + z * z / 4 if z < 0 else z - z * z / 4) / 2 + Fraction(1, 2)
            return 0 if z < -2 else 1 if z > 2 else inside
        case "sigmoid":
            return Fraction(1 / (1 + math.exp(-max(z, -700))))
        case "tanh":
            return Fraction(math.tanh(z))


def exact_total(graph, layer, inputs, y, x, c):
    """One element, by the textbook's loops."""
    values = [
        np.vectorize(to_value, "O")(t, graph.formats[n])
        for t, n in zip(inputs, layer.inputs, strict=True)
    ]
    op = layer.op
    if isinstance(op, Add | Mul | Copy):
        here = [np.broadcast_to(v, graph.shapes[layer.name])[y, x, c] for v in values]
        return math.prod(here) if isinstance(op, Mul) else sum(here)
    top, left = (
        y * op.window.stride[0] - op.window.pads[0],
        x * op.window.stride[1] - op.window.pads[1],
    )
    seen = {
        (i, j): values[0][top + i, left + j]
        for i, j in np.ndindex(op.window.kernel)
        if 0 <= top + i < values[0].shape[0] and 0 <= left + j < values[0].shape[1]
    }
    if isinstance(op, MaxPool):
        return max(pixel[c] for pixel in seen.values())
    if isinstance(op, MeanPool):
        return sum(pixel[c] for pixel in seen.values()) / Fraction(op.divisor)
    return to_value(op.bias[c], layer.bias_format) + sum(
        value * to_value(op.weight[i, j, k, c], layer.weight_format)
        for (i, j), pixel in seen.items()
        for k, value in enumerate(pixel)
    )


def dense(weight, bias, x, w, b, out, rounding="nearest", **more):
    op = Linear(np.array(weight, np.int64)[None, None], np.array(bias, np.int64))
    layer = Layer("dense", op, (INPUT,), out=out, weight_format=w, bias_format=b, **more)
    return QuantGraph(Shape(1, 1, len(weight)), (layer,), input_format=x, rounding=rounding)


def vector(*codes):
    return np.array(codes, np.int64).reshape(1, 1, 1, -1)


def test_a_neuron_worked_by_hand():
    # 1.5·0.75 − 0.25·(−0.5) + 0.125 = 1.375, and Sqish(1.375) = 1.434 = 91.78/64.
    # 1.5·(−1) − 0.25·0.25 + 0.5 = −1.0625, and Sqish(−1.0625) = −0.498 = −31.875/64.
    formats = Format(11, 7), Format(7, 2), Format(8, 3), Format(11, 6)
    more = {"activation": Activation("sqish"), "pre": Format(11, 6)}
    for rounding, expected in (("nearest", [92, -32]), ("floor", [91, -32])):
        graph = dense([[3, -4], [-2, 1]], [1, 4], *formats, rounding, **more)
        classes, scores = fixed.run(graph, vector(192, -32))
        assert (classes.tolist(), scores.tolist()) == ([0], [expected])


def test_ties_round_upward_and_overflow_saturates():
    codes = np.array([-1000, -6, -2, 2, 6, 1000])
    assert fixed.narrow(codes, 2, Format(4, 0), "nearest").tolist() == [-8, -1, 0, 1, 2, 7]
    assert fixed.narrow(codes, 2, Format(4, 0), "floor").tolist() == [-8, -2, -1, 0, 1, 7]


def test_the_class_comes_from_the_sums_where_the_scores_saturate_and_a_tie_goes_low():
    formats = Format(8, 0), Format(8, 0), Format(8, 0), Format(8, 7, False)
    more = {"activation": Activation("logsqnl"), "pre": Format(8, 6)}
    classes, scores = fixed.run(dense([[5, 6, 6]], [0, 0, 0], *formats, **more), vector(1))
    assert (classes.tolist(), scores.tolist()) == ([1], [[128, 128, 128]])


@given(
    st.data(),
    st.sampled_from([(np.int64, 61), (np.int32, 30), (np.float64, 52), (np.float32, 23)]),
    ROUNDINGS,
)
@settings(max_examples=400)
def test_narrowing_is_exact_in_every_type(data, carrier, rounding):
    kind, bits = carrier
    fmt = Format(
        data.draw(st.integers(1, 32)), data.draw(st.integers(-40, 70)), data.draw(st.booleans())
    )
    frac = data.draw(st.integers(-20, 100))
    codes = data.draw(st.lists(st.integers(1 - 2**bits, 2**bits - 1), min_size=1, max_size=8))
    expected = [to_code(code / Fraction(2) ** frac, fmt, rounding) for code in codes]
    assert fixed.narrow(np.array(codes, kind), frac, fmt, rounding).tolist() == expected


@given(st.integers(0, 10**6))
@settings(max_examples=25)
def test_every_layer_of_random_networks_equals_exact_fractions(seed):
    graph, rng = random_quantised(seed), np.random.default_rng(seed)
    fmt = graph.input_format
    tensors = {INPUT: rng.integers(fmt.min, fmt.max + 1, (1, *graph.input_shape))}
    for layer, totals, out in fixed.trace(graph, tensors[INPUT]):
        tensors[layer.name] = out
        places = list(np.ndindex(out.shape[1:]))
        for place in (places[0], places[-1], *(places[i] for i in rng.choice(len(places), 4))):
            z = exact_total(graph, layer, [tensors[name][0] for name in layer.inputs], *place)
            assert to_value(totals[0][place], graph.total(layer)) == z
            if layer.pre:
                z = to_value(to_code(z, layer.pre, graph.rounding), layer.pre)
            value = formula(layer.activation, z) if layer.activation else z
            if layer.activation and layer.activation.kind in ("sigmoid", "tanh"):
                assert abs(to_value(out[0][place], layer.out) - value) <= layer.out.step
            else:
                assert out[0][place] == to_code(value, layer.out, graph.rounding)


@given(st.integers(2, 32), st.integers(2, 32), st.integers(1, 40), st.integers(0, 99))
@settings(max_examples=150)
def test_extreme_sums_are_exact_or_refused(x_bits, weight_bits, terms, seed):
    x, w, rng = Format(x_bits, 0), Format(weight_bits, 0), np.random.default_rng(seed)
    weight = np.stack([np.full(terms, w.min), rng.choice([w.min, w.max - 1, w.max], terms)], 1)
    needed = (terms * x.min * w.min + 1).bit_length() + 1
    if needed > 62:
        with pytest.raises(InputError, match=f"dense.*{needed} bits"):
            dense(weight, [1, 1], x, w, Format(2, 0), Format(32, 0))
        return
    graph = dense(weight, [1, 1], x, w, Format(2, 0), Format(32, 0))
    for codes in ([x.min] * terms, rng.choice([x.min + 1, x.max], terms).tolist()):
        ((layer, totals, _),) = fixed.trace(graph, vector(*codes))
        expected = [
            1 + sum(a * b for a, b in zip(codes, c, strict=True)) for c in weight.T.tolist()
        ]
        assert totals.ravel().tolist() == expected
        for constant in (False, True):
            bounds = graph.total(layer, constant=constant)
            assert bounds.min <= min(expected) and max(expected) <= bounds.max


def test_a_sum_past_53_bits_keeps_its_last_bit():
    wide, top = Format(30, 0), 2**29 - 1
    graph = dense([[top], [1]], [0], wide, wide, Format(2, 0), Format(32, -27))
    ((_, totals, _),) = fixed.trace(graph, vector(top, 2))
    assert totals.item() == top * top + 2 != int(float(top * top + 2))


@given(
    st.sampled_from(["sigmoid", "tanh"]),
    st.integers(2, 16),
    st.integers(-2, 14),
    st.integers(2, 18),
)
@settings(max_examples=150)
def test_tables_are_within_a_step_for_every_code(kind, bits, frac, out_bits):
    assume(bits - frac < 12)
    pre, tanh = Format(bits, frac), kind == "tanh"
    out = Format(out_bits, out_bits - tanh, tanh)
    layer = Layer("table", Copy(), (INPUT,), Activation(kind), out=out, pre=pre)
    codes = np.arange(pre.min, pre.max + 1)
    got = golden_finish(layer, codes, frac, "nearest") * out.step
    assert np.abs(got - floating.activate(layer.activation, codes * pre.step)).max() <= out.step


def test_values_beyond_a_format_saturate_and_are_counted():
    fmt, x = Format(11, 7), np.array([12.07, -9.0, 7.99, -8.0, 0.3])
    assert fixed.encode(x, fmt).tolist() == [1023, -1024, 1023, -1024, 38]
    assert clipped_inputs(x, fmt) == 2

    whole = Format(8, 0)
    graph = dense([[1, 2, -3, 0]], [0] * 4, whole, whole, whole, whole)
    for activation, count in ((None, 2), (Activation("relu"), 1)):
        layer = replace(graph.output, activation=activation)
        assert clipped_outputs(graph, layer, *fixed.step(graph, layer, vector(100))) == count
