"""Fine-tuning models of every operator and kind of output."""

from dataclasses import replace

import numpy as np
import pytest

import sqnet
from sqnet.data.loading import load
from sqnet.golden import floating
from sqnet.graph.activations import Activation, Curve
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Concat, Constant, Linear, Mul, Shape, Unfold, Upsample, Window
from sqnet.graph.outputs import MultiLabel, Values
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.running import run_float
from sqnet.training import coordinates

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 4))


def linear(inputs, outputs, window=None, groups=1):
    window = window or Window()
    weight = np.random.default_rng(outputs).normal(0, 0.3, (*window.kernel, inputs, outputs))
    return Linear(weight, np.zeros(outputs), window, groups)


def dense(outputs, kind, labels=(), activation=None):
    node = Node("head", linear(4, outputs), (INPUT,), activation)
    return Model(Graph(Shape(1, 1, 4), (node,), kind), labels)


def every_operator():
    """From 4×4×4 to a mask of 16×16×2."""
    dilated = Window((3, 3), pads=(2, 2, 2, 2), dilation=(2, 2))
    softplus = Activation("curve", curve=Curve.sampled("softplus", lambda x: np.logaddexp(x, 0)))
    nodes = (
        Node("grouped", linear(2, 4, dilated, groups=2), (INPUT,), Activation("relu", ceiling=6)),
        Node("depthwise", linear(1, 4, Window.same(3), groups=4), (INPUT,), softplus),
        Node("joined", Concat(), ("grouped", "depthwise", INPUT)),
        Node("border", Constant(np.full((4, 4, 1), 0.75)), ()),
        Node("gated", Mul(), ("joined", "border")),
        Node("wide", linear(12, 8), ("gated",), Activation("leaky_relu", (0.5, 0.25) * 4)),
        Node("unfolded", Unfold((2, 2)), ("wide",)),
        Node("large", Upsample((2, 2)), ("unfolded",)),
        Node("head", linear(2, 2), ("large",)),
    )
    return Model(Graph(Shape(4, 4, 4), nodes, Values()), ())


def test_several_labels_are_learnt():
    y = (X[:, :3] > 0).astype(int)
    start = dense(3, MultiLabel(), ("a", "b", "c"), Activation("sigmoid"))
    model = sqnet.train(start, data=(X, y))
    assert model.graph.kind == MultiLabel() and model.info.accuracy["train"] > 0.95


def test_values_are_learnt_and_distilled_without_labels():
    model = sqnet.train(dense(2, Values()), data=(X, X[:, :2] * [1.5, -0.5] + 0.5))
    assert model.info.error["train"] < 0.02
    short = sqnet.train(model, data=X, weight_bits=4)
    scores = run_float(short, load(X, model=short)).scores
    assert short.graph.kind == Values()
    np.testing.assert_allclose(scores, X[:, :2] * [1.5, -0.5] + 0.5, atol=0.15)


def test_an_autoencoder_learns_its_inputs():
    assert sqnet.train(dense(4, Values()), data=X).info.error["train"] < 0.02


def test_centring_keeps_the_meaning_of_groups():
    graph, x = every_operator().graph, RNG.normal([1, -2, 3, 0], 1, (5, 4, 4, 4))
    nodes = coordinates.fold(graph.nodes, *coordinates.start(graph.nodes, x, fresh=False))
    _, scores = floating.run(replace(graph, nodes=nodes), x)
    np.testing.assert_allclose(scores, floating.run(graph, x)[1], atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"weight_bits": 8, "area_cost": 1e-9}, marks=pytest.mark.regression)],
)
def test_masks_are_learnt_through_every_operator(options):
    x = np.random.default_rng(1).normal(size=(60, 4, 4, 4)).astype("f4")
    masks = (x[..., 0] > 0).repeat(4, axis=1).repeat(4, axis=2)
    model = sqnet.train(
        every_operator(), data=(x, masks), epochs=80, learning_rate=0.03, distil=False, **options
    )
    found = run_float(model, load(x, model=model)).scores.reshape(60, 16, 16, 2).argmax(axis=3)
    assert np.mean(found == masks) > 0.9


def test_a_model_that_came_quantised_is_refused():
    model = dense(2, Values())
    result = quantise(calibrate(model, load(X, model=model)))
    with pytest.raises(sqnet.InputError, match="came quantised"):
        sqnet.train(replace(result.model, graph=result.graph), data=X)
