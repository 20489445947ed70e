"""Single operators and their attributes, against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from sqnet.graph.ops import Copy, Linear, MaxPool, MeanPool, Mul, Window
from sqnet.importer.loading import load_model

HEAD = "f = Flatten(t); y = MatMul(f, v)"
MEAN = "m = GlobalAveragePool(t); y = Flatten(m)"


def names(model):
    return [(n.name, n.activation.kind) if n.activation else n.name for n in model.graph.nodes]


@pytest.mark.parametrize("batch", ["n", 1, 3])
@pytest.mark.parametrize(
    "flatten",
    [
        "f = Flatten(t)",
        "f = Reshape(t, flat)",
        "u = Transpose<perm=[0,2,3,1]>(t); f = Flatten(u)",
        "u = Transpose<perm=[0,3,1,2]>(t); f = Reshape(u, flat)",
    ],
)
def test_flatten_after_a_convolution_keeps_channel_order(imported, batch, flatten):
    body = f"t = Conv(x, w); {flatten}; y = Gemm<transB=1>(f, v)"
    model = imported(f"{batch},2,4,7", body, w=(4, 2, 2, 3), v=(3, 60), flat=[-1, 60])
    assert model.graph.output.op.weight.shape == (3, 5, 4, 3)


@pytest.mark.parametrize("shape", ["n,5,4,2", "n,2,5,4", "n,2,2,2"])
def test_layout_is_found_from_how_the_input_is_used(imported, shape):
    channels = int(shape[-1])
    body = f"u = Transpose<perm=[0,3,1,2]>(x); t = Conv(u, w); {MEAN}"
    model = imported(shape, body, w=(3, channels, 2, 1))
    assert model.info["layout"] == "channels_last"
    assert model.graph.input_shape.channels == channels


def test_a_dense_network_may_take_images(imported):
    model = imported("n,5,4", "t = Identity(x);" + HEAD, v=(20, 2))
    assert model.graph.input_shape == (5, 4, 1)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("bias", [(4,), (1, 4), (1,)])
def test_gemm_attributes_with_square_weights(imported, transposed, bias):
    body = f"y = Gemm<transB={transposed}, alpha=0.5, beta=-3.0>(x, w, b)"
    assert names(imported("n,4", body, w=(4, 4), b=bias)) == ["dense1"]


def test_gemm_on_a_transposed_input(imported):
    imported("1,4", "t = Transpose(x); y = Gemm<transA=1>(t, w)", w=(4, 4))


@pytest.mark.parametrize(
    ("mode", "pads"),
    [("SAME_UPPER", (0, 1, 1, 2)), ("SAME_LOWER", (1, 2, 0, 1)), ("VALID", (0,) * 4)],
)
def test_uneven_padding_stays_four_numbers(imported, mode, pads):
    body = f't = Conv<auto_pad="{mode}", strides=[2,2]>(x, w); {MEAN}'
    model = imported("n,1,6,7", body, w=(2, 1, 3, 4))
    assert model.graph.nodes[0].op.window == Window((3, 4), (2, 2), pads)


@pytest.mark.parametrize(
    "padded",
    [
        "p = MaxPool<kernel_shape=[3,3], pads=[1,0,2,1]>(s)",
        "q = Pad(s, pads, lowest); p = MaxPool<kernel_shape=[3,3]>(q)",
        'q = Pad<mode="edge">(s, pads); p = MaxPool<kernel_shape=[3,3]>(q)',
        "r = Sigmoid(s); q = Pad(r, pads); p = MaxPool<kernel_shape=[3,3]>(q)",
    ],
)
def test_padding_never_wins_a_max_pool(imported, padded):
    body = f"s = Sub(x, nine); {padded}; t = Identity(p); {MEAN}"
    model = imported("n,2,4,5", body, nine=9.0, lowest=-np.inf, pads=[0, 0, 1, 0, 0, 0, 2, 1])
    assert model.graph.nodes[-2].op == MaxPool(Window((3, 3), pads=(1, 0, 2, 1)))


def test_a_mean_that_never_reaches_its_padding_is_exact(imported):
    body = f"t = AveragePool<kernel_shape=[2,2], strides=[2,2], pads=[0,0,1,1]>(x); {HEAD}"
    model = imported("n,1,4,6", body, v=(6, 2))
    assert model.graph.nodes[0].op == MeanPool(Window((2, 2), (2, 2)), 4)


@pytest.mark.parametrize(
    ("opset", "mean"),
    [
        (13, "t = GlobalAveragePool(c)"),
        (13, "t = ReduceMean<axes=[-1,2], keepdims=0>(c)"),
        (11, "r = ReduceMean<axes=[2,3]>(c); t = Squeeze<axes=[2,3]>(r)"),
        (18, "t = ReduceMean(c, axes)"),
        (21, "t = AveragePool<kernel_shape=[4,5]>(c)"),
        (23, "r = Reshape(c, rows); t = ReduceMean(r, last)"),
    ],
)
def test_every_spelling_of_a_global_mean_gives_one_graph(imported, opset, mean):
    constants = {"axes": [2, 3], "rows": [0, 3, 20], "last": [-1]}
    body = f"c = Conv(x, w); {mean}; {HEAD}"
    model = imported("n,1,4,5", body, opset, w=(3, 1, 1, 1), v=(3, 2), **constants)
    assert names(model) == ["conv1", "pool1", "dense1"]
    assert model.graph.nodes[1].op == MeanPool(Window((4, 5)), 20)


@pytest.mark.parametrize(
    ("reduction", "size"),
    [
        ("ReduceMax(x, a)", 2),
        ("ReduceSum(x, a)", 2),
        ("ReduceMean(x, b)", 20),
        ("ReduceMax(x, c)", 10),
    ],
)
def test_other_reductions(imported, reduction, size):
    imported("n,2,4,5", f"t = {reduction}; {HEAD}", a=[2, 3], b=[1], c=[2], v=(size, 2))


@pytest.mark.parametrize("order", ["g, x", "x, g", "x, e"])
@pytest.mark.parametrize(
    ("gate", "shape"),
    [
        ("m = GlobalMaxPool(x); g = Sigmoid(m)", (1, 1, 3)),
        ("c = Conv(x, w); g = Sigmoid(c)", (3, 3, 1)),
    ],
)
def test_gates_are_told_apart_even_when_every_size_is_equal(imported, gate, shape, order):
    body = f"{gate}; s = Shape(x); e = Expand(g, s); t = Mul({order}); {HEAD}"
    graph = imported("n,3,3,3", body, w=(1, 3, 1, 1), v=(27, 2)).graph
    assert isinstance(graph.nodes[1].op, Mul)
    assert graph.shapes[graph.nodes[0].name] == shape


def test_sums_and_differences_become_binary_adds(imported):
    body = "a = MatMul(x, u); b = MatMul(x, v); c = Tanh(x); s = Sum(a, k, b, c); y = Sub(s, x)"
    model = imported("n,3", body, u=(3, 3), v=(3, 3), k=(3,))
    assert [name for name in names(model) if "add" in name] == ["add1", "add2", "add3"]


NORM = {"g": [2.0, 0.5], "h": (2,), "mu": (2,), "var": [0.3, 4.0], "w": (2, 2, 3, 3)}
BN, SAME = "BatchNormalization({}, g, h, mu, var)".format, "Conv<pads=[1,1,1,1]>({}, w)".format
POOL = "MaxPool<kernel_shape=[2,2]>({})".format


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([SAME, BN, "Relu({})".format], [("conv1", "relu")]),
        ([BN, SAME], ["conv1"]),
        ([SAME, POOL, BN, "Relu({})".format], [("conv1", "relu"), "pool1"]),
        (
            [SAME, "Tanh({})".format, BN, POOL, "Conv({}, w)".format],
            [("conv1", "tanh"), "pool1", "conv2"],
        ),
        ([SAME, "Tanh({})".format, BN, SAME], [("conv1", "tanh"), "conv2", "conv3"]),
        ([SAME, POOL, "Neg({})".format, SAME], ["conv1", "pool1", "conv2"]),
        ([SAME, "Relu({})".format, "Tanh({})".format], [("conv1", "relu"), ("act1", "tanh")]),
    ],
)
def test_scales_and_activations_cost_no_layer_where_that_is_exact(imported, steps, expected):
    tensors = ["x", *(f"t{i}" for i in range(len(steps) - 1)), "t"]
    body = "".join(
        f"{b} = {step(a)};" for step, a, b in zip(steps, tensors, tensors[1:], strict=False)
    )
    assert names(imported("n,2,5,6", body + MEAN, **NORM))[:-1] == expected


def test_a_tensor_with_two_readers_is_not_changed_for_one(imported):
    body = f"c = {SAME('x')}; n = {BN('c')}; r = Relu(c); t = Add(n, r); {MEAN}"
    graph = imported("n,2,5,6", body, **NORM).graph
    assert {type(node.op) for node in graph.consumers("conv1")} == {Linear, Copy}


def test_batch_norm_after_a_flatten(imported):
    body = "r = Relu(x); f = Flatten(r); n = BatchNormalization(f, g, g, g, var); y = MatMul(n, v)"
    imported("n,2,3,4", body, g=(24,), var=np.arange(1.0, 25), v=(24, 2))


def test_input_scalers_are_left_to_the_host(imported):
    body = "s = Sub(x, mean); d = Div(s, deviation); y = MatMul(d, w)"
    model = imported("n,2", body, mean=[100.0, -3.0], deviation=[50.0, 0.25], w=(2, 2))
    np.testing.assert_allclose([model.offset, model.scale], [[100, -3], [0.02, 4]])


def test_a_constant_branch_and_dead_nodes(imported):
    then, otherwise = "a () => (float[?] p) {p = Tanh(z)}", "b () => (float[?] q) {q = Cos(z)}"
    body = f"z = MatMul(x, w); u = Sin(z); y = If<then_branch={then}, else_branch={otherwise}>(yes)"
    assert names(imported("n,3", body, w=(3, 3), yes=True)) == [("dense1", "tanh")]


def test_one_less_a_probability_is_decided_at_a_half(imported):
    body = "z = MatMul(x, w); p = Sigmoid(z); y = Sub(one, p)"
    assert names(imported("n,3", body, w=(3, 1), one=1.0)) == [("dense1", "sigmoid")]


def test_a_model_may_give_only_its_decision(onnx_file):
    body = "z = MatMul(x, w); a = ArgMax<axis=1, keepdims=0>(z); y = Gather(names, a)"
    assert load_model(onnx_file("2,3", body, w=(3, 3), names=[7, 5, 9])).labels == ("7", "5", "9")


@pytest.mark.parametrize("kind", [TensorProto.UINT8, TensorProto.FLOAT16, TensorProto.DOUBLE])
def test_inputs_of_other_types(onnx_file, kind):
    body = "c = Cast<to=1>(x); d = Div(c, white); y = MatMul(d, w)"
    proto = onnx.load(path := onnx_file("n,3", body, w=(3, 2), white=255.0))
    proto.graph.input[0].type.tensor_type.elem_type = kind
    onnx.save(proto, path)
    np.testing.assert_allclose(load_model(path).scale, 1 / 255)
