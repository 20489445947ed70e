"""`sqnet weights`, for every kind of model."""

from dataclasses import replace

import numpy as np
import pytest
from networks import RELU, SIGMOID, Builder, mlp, model_of, quantised, samples_for
from quantiser.cases import decisions, linear_model, rare_marker

import sqnet
from sqnet.golden import fixed, floating
from sqnet.golden.comparison import relative_error
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Constant, Linear, Mul, Window
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.quantiser.reloading import matched
from sqnet.quantiser.rewriting import with_ops


def retrained(graph):
    rng = np.random.default_rng(1)
    ops = {
        node.name: replace(
            node.op, weight=node.op.weight * rng.uniform(0.7, 1, node.op.weight.shape)
        )
        for node in graph.nodes
    }
    return with_ops(graph, ops)


@pytest.mark.parametrize(
    ("kind", "scores", "threshold"),
    [(Classes(), 1, 0.3), (MultiLabel(), 3, 0.3), (Values(), 2, None)],
)
def test_a_retrained_model_is_judged_as_the_hardware_decides(kind, scores, threshold, tmp_path):
    b = Builder((1, 1, 5))
    b.linear(b.linear(INPUT, 6, activation=RELU), scores, activation=threshold and SIGMOID)
    graph = replace(b.graph(), kind=kind)
    data = (x := samples_for(graph, 400)), None
    options = {"kind": kind.name, "threshold": threshold, "weight_bits": 11, "act_bits": 13}
    design = sqnet.generate(model_of(graph), tmp_path / "design", data=data, **options)
    result = sqnet.weights(design, model_of(new := retrained(graph)), tmp_path / "w.npz", data=data)
    assert (result.graph.formats, result.graph.kind) == (design.graph.formats, design.graph.kind)
    wanted, values = floating.run(replace(new, kind=design.graph.kind), x)
    got, codes = fixed.run(result.graph, fixed.encode(x, result.graph.input_format))
    assert np.count_nonzero(got != wanted) <= 2
    assert relative_error(values, result.graph.output.out.decode(codes)) < 0.01


def test_a_rare_class_is_kept_or_the_model_is_refused(tmp_path):
    plain = np.random.default_rng(0).normal(size=(500, 4))
    model = linear_model([0.45, -0.3, 0.4, 0.2], -1)
    design = sqnet.generate(model, tmp_path / "design", data=(plain, None))
    model, x, marked = rare_marker(20_000, 0.005)
    # The marker lies beyond the input's format, and its effect beyond what a weight can give.
    with pytest.raises(sqnet.CheckError, match=r"worst on '1', where it keeps \d+ of float's 100"):
        sqnet.weights(design, model, data=(x, None))
    wide = {"layers": {"dense1": {"weights": "s8.6"}}}
    design = sqnet.generate(design.model, design.folder, data=(plain, None), formats=wide)
    assert (decisions(sqnet.weights(design, model, data=(x, None)), x) == marked).all()


def test_a_threshold_is_never_applied_to_the_other_class(tmp_path):
    design = sqnet.generate("wbc", tmp_path / "design", threshold=0.2)
    model = replace(model_of(mlp()), labels=design.model.labels[::-1])
    with pytest.raises(sqnet.InputError, match="threshold is for the classes"):
        sqnet.weights(design, model, data=(samples_for(mlp()), None))


def test_a_model_that_came_quantised_reloads_code_for_code_on_the_same_grids_only(tmp_path):
    graph = quantised(mlp((4, 3, 2)))
    design = sqnet.generate(model_of(graph), tmp_path / "design")
    first = graph.nodes[0].op
    new = with_ops(graph, {"linear1": replace(first, weight=first.weight[..., ::-1])})
    sqnet.weights(design, model_of(new), image := tmp_path / "w.npz")
    np.testing.assert_array_equal(np.load(image)["writes"], design.weight_map.image(new))
    with pytest.raises(sqnet.InputError, match="format of layer 'linear1' is not the design's"):
        sqnet.weights(design, model_of(quantised(mlp((4, 3, 2)), weight_bits=4)))
    with pytest.raises(sqnet.InputError, match="a float model cannot"):
        sqnet.weights(design, model_of(mlp((4, 3, 2))), data=(np.ones((3, 4)), None))


def test_a_grouped_dilated_kernel_suits_hardware_that_has_a_full_one(tmp_path):
    def network(window, inputs, groups):
        b = Builder((5, 5, 4))
        weight = b.rng.normal(size=(*window.kernel, inputs, 6))
        x = b.add(Linear(weight, np.zeros(6), window, groups), INPUT)
        b.linear(x, 2, b.whole(x))
        return b.graph()

    graph = network(Window((2, 2), dilation=(2, 2)), 2, 2)
    built = model_of(network(Window((3, 3)), 4, 1))
    design = sqnet.generate(built, tmp_path / "design", data=(samples_for(graph), None))
    full = matched(design, model_of(graph)).graph
    assert full.nodes[0].op.weight.shape == (3, 3, 4, 6)
    x = samples_for(graph)
    np.testing.assert_allclose(floating.run(full, x)[1], floating.run(graph, x)[1])


def test_an_image_replaces_only_an_image(wbc_design, tmp_path):
    sqnet.weights(wbc_design, "wbc", image := tmp_path / "image.npz")
    sqnet.weights(wbc_design, "wbc", image)
    np.savez(data := tmp_path / "data.npz", x=np.ones((3, 30)))
    with pytest.raises(sqnet.InputError, match=r"data\.npz"):
        sqnet.weights(wbc_design, "wbc", data, data=data)
    assert list(np.load(data)) == ["x"]


def test_a_constant_is_wired_in_and_cannot_change(tmp_path):
    def network(constant):
        b = Builder((2, 2, 1))
        x = b.add(Mul(), b.linear(INPUT, 2), b.add(Constant(np.full((2, 2, 1), constant))))
        b.linear(x, 2, b.whole(x))
        return model_of(b.graph())

    data = samples_for(network(1).graph), None
    design = sqnet.generate(network(0.75), tmp_path / "design", data=data)
    assert sqnet.weights(design, network(0.75), data=data).agreement == 1
    with pytest.raises(sqnet.InputError, match="constants of layer 'constant2'"):
        sqnet.weights(design, network(0.6), data=data)
