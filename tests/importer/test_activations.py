"""Element-wise functions, however they are spelled."""

import numpy as np
import pytest

from sqnet.golden import floating
from sqnet.graph.activations import Activation
from sqnet.importer.loading import load_model

SLOPES = (-0.5, 0.25, 2.0)
CONSTANTS = {"zero": 0.0, "one": 1.0, "quarter": 0.25, "half": 0.5, "three": 3.0, "six": 6.0}
CONSTANTS |= {"root": np.sqrt(2), "slopes": list(SLOPES), "w": (3, 3)}


@pytest.fixture
def activation_of(imported):
    def run(spelling):
        body = f"z = MatMul(x, w); {spelling}; y = MatMul(a, w)"
        first, _ = imported("n,3", body, 22, **CONSTANTS).graph.nodes
        return first.activation

    return run


@pytest.mark.parametrize(
    ("spelling", "activation"),
    [
        ("a = Max(z, zero)", Activation("relu")),
        ("a = Clip(z, zero)", Activation("relu")),
        ("a = Clip(z, zero, six)", Activation("relu", ceiling=6.0)),
        ("r = Relu(z); a = Min(r, six)", Activation("relu", ceiling=6.0)),
        ("s = Mul(z, quarter); a = Max(z, s)", Activation("leaky_relu", 0.25)),
        ("a = PRelu(z, quarter)", Activation("leaky_relu", 0.25)),
        ("a = PRelu(z, slopes)", Activation("leaky_relu", SLOPES)),
        (
            "p = Relu(z); n = Neg(z); r = Relu(n); s = Mul(r, slopes); a = Sub(p, s)",
            Activation("leaky_relu", SLOPES),
        ),
        ("n = Neg(z); e = Exp(n); s = Add(e, one); a = Reciprocal(s)", Activation("sigmoid")),
        ("s = Tanh(z); a = Sub(one, s)", Activation("tanh")),
        ("s = Greater(z, zero); a = Cast<to=1>(s)", Activation("step")),
    ],
)
def test_exact_activations_are_known_by_their_values(activation_of, spelling, activation):
    assert activation_of(spelling) == activation


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        *(
            (f"a = {op}(z)", op.lower())
            for op in ("Elu", "Selu", "Gelu", "Mish", "Softplus", "Softsign", "Sin", "Abs")
        ),
        ("a = HardSwish(z)", "hard_swish"),
        ("a = HardSigmoid(z)", "hard_sigmoid"),
        ("s = Sigmoid(z); a = Mul(z, s)", "silu"),
        ("s = Add(z, three); c = Clip(s, zero, six); m = Mul(z, c); a = Div(m, six)", "hard_swish"),
        ("d = Div(z, root); e = Erf(d); s = Add(e, one); m = Mul(z, s); a = Mul(m, half)", "gelu"),
        ("m = Mul(z, z); s = Add(m, one); a = Log(s)", "formula"),
    ],
)
def test_any_other_function_is_one_curve(activation_of, spelling, name):
    activation = activation_of(spelling)
    assert (activation.kind, activation.name) == ("curve", name)


def test_the_erfc_that_tensorflow_leaves_in_a_gelu(onnx_file):
    body = "n = Neg(x); d = Div(n, root); e = Erfc(d); h = Mul(x, half); y = Mul(h, e)"
    assert load_model(onnx_file("n,3", body, **CONSTANTS)).graph.nodes[0].activation.name == "gelu"


@pytest.mark.parametrize("last", ["Gelu(z)", "Abs(z)", "PRelu(z, slopes)", "Softplus(z)"])
def test_the_class_is_the_largest_result_of_any_last_function(imported, last):
    graph = imported("n,3", f"z = MatMul(x, w); y = {last}", 22, **CONSTANTS).graph
    classes, values = floating.run(graph, np.random.default_rng(0).normal(size=(200, 1, 1, 3)))
    np.testing.assert_array_equal(classes, values.argmax(axis=1))


@pytest.mark.parametrize(
    ("op", "limit"), [("Greater", 0.03), ("GreaterOrEqual", 0.0), ("Less", -2.0)]
)
def test_a_comparison_is_a_step_at_its_own_number(onnx_file, op, limit):
    body = f"c = {op}(x, limit); s = Cast<to=1>(c); y = MatMul(s, w)"
    model = load_model(onnx_file("n,1", body, limit=limit, w=[[1.0]]))
    x = np.float32(limit) + np.array([-1e-4, 0, 1e-4])
    compare = {"Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Less": np.less}[op]
    scores = floating.run(model.graph, model.standardise(x.reshape(3, 1, 1, 1)))[1]
    np.testing.assert_array_equal(scores.ravel(), compare(x, np.float32(limit)))
    assert model.graph.nodes[0].activation == Activation("step")
