"""What a model's outputs are taken to mean, and files as converters leave them."""

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from sqnet.importer.loading import load_model

CONSTANTS = {
    "w": (8, 3),
    "one": (8, 1),
    "back": (3, 8),
    "k": (3, 2, 1, 1),
    "half": 0.5,
    "second": [1],
}


@pytest.mark.parametrize(
    ("shape", "body", "kind", "stated"),
    [
        ("n,8", "y = MatMul(x, w)", "classes", False),
        ("n,8", "y = MatMul(x, one)", "classes", False),
        ("n,8", "z = MatMul(x, w); y = Softmax(z)", "classes", True),
        ("n,8", "z = MatMul(x, w); y = Sigmoid(z)", "multilabel", False),
        ("n,8", "z = MatMul(x, w); t = Tanh(z); y = MatMul(t, back)", "values", False),
        ("n,8", "z = MatMul(x, one); y = Softplus(z)", "values", True),
        ("n,8", "z = MatMul(x, w); p = Sigmoid(z); y = ReduceMean(p, second)", "values", True),
        ("n,2,4,5", "y = Conv(x, k)", "values", True),
    ],
)
def test_the_kind_is_stated_only_where_the_model_shows_it(imported, shape, body, kind, stated):
    model = imported(shape, body, **CONSTANTS)
    assert (model.graph.kind.name, model.info.output) == (kind, kind if stated else None)


def test_a_softmax_over_the_channels_of_a_map_is_the_hosts(imported, layers):
    model = imported("n,2,4,5", "c = Conv(x, k); y = Softmax<axis=1>(c)", **CONSTANTS)
    assert (layers(model), model.softmax, model.output_index.shape) == ("conv", True, (3, 4, 5))


@pytest.mark.parametrize("outputs", ["z p", "p z", "d z p"])
def test_a_logit_beside_its_probability_and_decision(onnx_file, layers, outputs):
    body = "z = MatMul(x, one); p = Sigmoid(z); g = Greater(p, half); d = Cast<to=1>(g)"
    assert (
        layers(load_model(onnx_file("n,8", body, outputs=outputs, **CONSTANTS))) == "dense:sigmoid"
    )
    body = "z = MatMul(x, w); p = Softmax(z); a = ArgMax<axis=1>(z); d = Cast<to=1>(a)"
    assert load_model(onnx_file("n,8", body, outputs=outputs, **CONSTANTS)).softmax


def test_one_of_two_probabilities_is_a_sigmoid(imported):
    body = "z = MatMul(x, two); p = Softmax(z); y = Gather<axis=1>(p, second)"
    assert imported("n,8", body, two=(8, 2), **CONSTANTS).graph.output.activation.kind == "sigmoid"


@pytest.mark.parametrize("keep_io_types", [False, True])
def test_float16_files(onnx_file, layers, keep_io_types):
    body = (
        "c = Conv(x, k); h = HardSwish(c); r = Resize(h, , twice); f = Flatten(r); y = MatMul(f, v)"
    )
    path = onnx_file("n,2,4,5", body, twice=[1.0, 1, 2, 2], v=(240, 2), **CONSTANTS)
    single = load_model(path)
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=keep_io_types), path)
    half = load_model(path)
    assert layers(half) == layers(single)
    np.testing.assert_allclose(
        half.graph.output.op.weight, single.graph.output.op.weight, 1e-3, 1e-5
    )


def test_nodes_out_of_order(imported, layers):
    model = imported("n,8", "y = MatMul(t, back); t = Tanh(z); z = MatMul(x, w)", **CONSTANTS)
    assert layers(model) == "dense:tanh dense"


def test_an_image_of_bytes_has_its_pixel_scale(onnx_file):
    proto = onnx.load(
        path := onnx_file("n,2,4,5", "f = Cast<to=1>(x); y = Conv(f, k)", **CONSTANTS)
    )
    proto.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(proto, path)
    assert (load_model(path).reader.black, load_model(path).reader.white) == ([0], [255])
