"""Every operator, activation and output kind goes through the quantiser."""

from dataclasses import replace

import numpy as np
import pytest
from networks import RELU, SIGMOID, Builder, mlp, model_of, quantised, samples_for

from sqnet.data.loading import load
from sqnet.golden import fixed, floating
from sqnet.golden.comparison import relative_error
from sqnet.graph.activations import Activation, Curve
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph
from sqnet.graph.ops import (
    Add,
    Concat,
    Constant,
    Linear,
    MeanPool,
    Mul,
    Unfold,
    Upsample,
    Window,
)
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.quantiser.widths import Formats, Widths


def curve(name, function):
    return Activation("curve", curve=Curve.sampled(name, function))


ACTIVATIONS = {
    "relu": RELU,
    "relu1": Activation("relu", ceiling=1.0),
    "prelu": Activation("leaky_relu", tuple(np.linspace(-0.5, 0.9, 8))),
    "elu": curve("elu", lambda z: np.where(z < 0, np.expm1(z), z)),
    "hard_swish": curve("hard_swish", lambda z: z * np.clip(z + 3, 0, 6) / 6),
    "hard_sigmoid": curve("hard_sigmoid", lambda z: np.clip(z / 2 + 0.5, 0, 1)),
    "sine": curve("sine", np.sin),
}


def grouped(b, x, outputs, groups, window, activation):
    size = (*window.kernel, b.shapes[x].channels // groups)
    weight = b.rng.normal(0, (2 / np.prod(size)) ** 0.5, (*size, outputs))
    op = Linear(weight, b.rng.normal(0, 0.2, outputs), window, groups)
    return b.add(op, x, activation=activation)


def everything(activation):
    b = Builder((6, 6, 2))
    first = b.linear(INPUT, 8, Window.same(3), activation)
    dilated = Window((3, 3), pads=(2, 2, 2, 2), dilation=(2, 2))
    x = grouped(b, first, 8, 8, dilated, activation)
    x = grouped(b, x, 8, 2, Window((3, 3), (2, 2), (1, 1, 1, 1)), activation)
    up = b.add(Upsample((2, 2)), x)
    unfolded = b.add(Unfold((2, 2)), b.linear(x, 12))
    x = b.linear(b.add(Concat(), first, up, unfolded), 3, Window.same(3))
    x = b.add(MeanPool(Window.same(3), 9), x)
    x = b.add(Mul(), x, b.add(Constant(b.rng.uniform(1, 2, (6, 6, 1)))))
    b.add(Add((1, 3)), b.add(Constant(b.rng.normal(size=(1, 1, 3)))), x)
    return Graph(b.shapes[INPUT], tuple(b.nodes), Values())


def calibrated(graph, x):
    model = model_of(graph)
    return calibrate(model, load((x, None), model=model))


def run(result, x):
    graph = result.graph
    decisions, codes = fixed.run(
        graph, fixed.encode(result.model.standardise(x), graph.input_format)
    )
    return decisions, graph.output.out.decode(codes)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_map_is_within_one_percent_on_new_samples(name):
    graph = everything(ACTIVATIONS[name])
    result = quantise(calibrated(graph, samples_for(graph, 64)))
    new = samples_for(graph, 16, seed=1)
    expected = floating.run(graph, new)[1]
    assert relative_error(expected, run(result, new)[1]) < 0.01
    np.testing.assert_allclose(floating.run(result.model.graph, new)[1], expected, atol=1e-9)
    assert result.graph.kind == Values() and result.agreement is None


def test_grouped_weights_are_rounded_together_too():
    graph = everything(RELU)
    calibration = calibrated(graph, samples_for(graph, 64))
    plain, corrected = (
        quantise(calibration, Widths(12, 5, 12, Formats(correct=on))) for on in (False, True)
    )
    assert corrected.errors["linear3"] < 0.7 * plain.errors["linear3"]


@pytest.mark.parametrize(("kind", "scores"), [(Classes, 1), (Classes, 2), (MultiLabel, 3)])
def test_a_threshold_moves_the_decisions_as_it_does_in_float(kind, scores):
    b = Builder((1, 1, 6))
    b.linear(b.linear(INPUT, 8, activation=RELU), scores, activation=SIGMOID)
    x = samples_for(b.graph(), 500)
    graph = replace(b.graph(), kind=kind(margin=-0.75))
    result = quantise(calibrated(graph, x))
    wanted, at_half = (
        floating.run(g, x)[0]
        for g in (graph, b.graph() if kind is Classes else replace(graph, kind=kind()))
    )
    assert np.mean(run(result, x)[0] == wanted) == result.agreement >= 0.99
    assert np.mean(at_half == wanted) < 0.95


def test_a_model_that_came_quantised_passes_through_and_takes_no_word_lengths():
    model = model_of(quantised(mlp()))
    result = quantise(calibrate(model, None))
    assert result.graph is model.graph and result.report()["came_quantised"]
    with pytest.raises(InputError, match=r"came quantised.*--act-bits"):
        quantise(calibrate(model, None), Widths(act_bits=8))
