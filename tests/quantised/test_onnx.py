"""QDQ, QOperator and QONNX models against onnxruntime and qonnx's own executor."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes

from sqnet.golden import fixed
from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.ops import Linear
from sqnet.graph.quantised import QuantGraph
from sqnet.importer.loading import load_model
from sqnet.importer.quantised import rules

QONNX = "qonnx.custom_op.general"


class Net:
    """An ONNX graph, written a node at a time. Operands that are not names are constants."""

    def __init__(self, *shape, seed=0, kind=onnx.TensorProto.FLOAT):
        self.shape, self.kind, self.rng = shape, kind, np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def __call__(self, kind, *operands, domain="", **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        y = f"y{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [y], y, domain=domain, **attributes))
        return y

    def constant(self, x):
        x = np.asarray(x)
        name = f"c{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(x.astype("f4") if x.dtype == float else x, name)
        )
        return name

    def normal(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def quant(self, x, scale, bits, zero=0.0, signed=1, narrow=0, mode="ROUND"):
        options = {"signed": signed, "narrow": narrow, "rounding_mode": mode}
        return self(
            "Quant", x, np.float32(scale), float(zero), float(bits), domain=QONNX, **options
        )

    def bipolar(self, x, scale=1.0):
        return self("BipolarQuant", x, scale, domain=QONNX)

    def qdq(self, x, scale, zero=np.int8(0), **axis):  # noqa: B008
        codes = self("QuantizeLinear", x, scale, zero, **axis)
        return self("DequantizeLinear", codes, scale, zero, **axis)

    def norm(self, x, channels, spread=1.0):
        """Some of its gains are negative."""
        gain, bias, mean = self.rng.normal(size=(3, channels)) * [[1], [0.3], [0.3]]
        return self("BatchNormalization", x, gain, bias, mean, np.full(channels, spread**2))

    def save(self, path, opset=13):
        x = helper.make_tensor_value_info("x", self.kind, [1, *self.shape])
        y = helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "net", [x], [y], self.constants)
        # Like many real files, it declares no opset for QONNX's domain.
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10
        )
        onnx.save(model, path / "model.onnx")
        return path / "model.onnx"

    def samples(self, count=60):
        return self.rng.normal(size=(count, *self.shape)).astype("f4")


def ours(model, x):
    if x.ndim > 2 and model.info.layout == "channels_first":
        x = np.moveaxis(x, 1, -1)
    x = model.standardise(x.reshape(len(x), *model.graph.input_shape))
    codes = fixed.run(model.graph, fixed.encode(x, model.graph.input_format))[1]
    return model.in_source_layout(model.graph.output.out.decode(codes))


def by_onnxruntime(path, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, {"x": row[None]})[0] for row in x])


def by_qonnx(path, x):
    """All of ``x`` as one batch, since the executor is slow."""
    proto = onnx.load(path)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(x)
    new = any(len(node.input) == 6 for node in proto.graph.node)
    proto.opset_import.append(helper.make_opsetid(QONNX, 2 if new else 1))
    with warnings.catch_warnings(action="ignore"):
        (y,) = execute_onnx(ModelWrapper(proto).transform(InferShapes()), {"x": x}).values()
    return y


def assert_follows(path, x, source, share=0.98):
    """Nearly all results are the source's; float32 rounds a few near ties the other way."""
    model, wanted = load_model(path), source(path, x)
    assert isinstance(model.graph, QuantGraph)
    assert len(np.unique(wanted)) > 3
    same = np.abs(ours(model, x) - wanted) <= 2e-4 * np.abs(wanted).max()
    assert same.mean() >= share
    return model.graph


def float_network(n):
    a = n("Relu", n("Conv", "x", n.normal(4, 2, 3, 3), n.normal(4), pads=[1] * 4))
    b = n("LeakyRelu", n("Conv", a, n.normal(4, 1, 3, 3), group=4, pads=[1] * 4), alpha=0.2)
    c = n("Mul", n("Add", a, b), n("Sigmoid", n("GlobalAveragePool", a)))
    d = n("MaxPool", n("Concat", c, b, axis=1), kernel_shape=[2, 2], strides=[2, 2])
    e = n("Gemm", n("Flatten", d), n.normal(7, 72), n.normal(7), transB=1)
    n("Add", n("MatMul", e, n.normal(7, 5)), n.normal(5))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True},
        {"activation_type": "QUInt8", "weight_type": "QUInt8"},
        {"activation_type": "QUInt8", "per_channel": True, "quant_format": "QOperator"},
        {"extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True}},
        {"extra_options": {"DedicatedQDQPair": True, "QuantizeBias": False}},
        {"activation_type": "QInt16", "weight_type": "QInt4"},
        {"nodes_to_exclude": ["y11"]},
    ],
    ids=str,
)
def test_onnxruntimes_own_quantiser(tmp_path, options):
    float_network(net := Net(2, 6, 6))
    x, rows = net.samples(), iter({"x": row[None]} for row in net.samples(20))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(rows, None)

    kinds = {
        "activation_type": "QuantType",
        "weight_type": "QuantType",
        "quant_format": "QuantFormat",
    }
    options = options | {
        k: getattr(quantization, kinds[k])[options[k]] for k in kinds if k in options
    }
    quantization.quantize_static(
        net.save(tmp_path, 17), path := tmp_path / "q.onnx", Reader(), **options
    )
    if options.get("activation_type") == quantization.QuantType.QInt16:
        # Sixteen bits are near float32's own precision, so most results are some steps off.
        model, wanted = load_model(path), by_onnxruntime(path, x)
        assert np.allclose(ours(model, x), wanted, atol=1e-3 * np.abs(wanted).max())
        assert model.graph.input_format.bits == 16
        return
    graph = assert_follows(path, x, by_onnxruntime, 0.9)
    assert {layer.out.bits for layer in graph.nodes} == {8}
    assert sum(isinstance(layer.op, Linear) for layer in graph.nodes) == 4


def test_a_near_tie_before_a_table_is_no_fault(tmp_path):
    n = Net(2, 40, 40)
    # Half of these means are ties, which float32's noise decides.
    mean = n.qdq(n("AveragePool", n.qdq("x", 0.031), kernel_shape=[1, 2]), 0.031)
    n.qdq(n("Tanh", mean), 0.008)
    (layer,) = assert_follows(n.save(tmp_path), n.samples(4), by_onnxruntime, 0.7).nodes
    assert layer.activation.name == "tanh"


def test_a_function_spelled_in_rounded_steps_is_one_table(tmp_path):
    n = Net(9)
    x = n.qdq(n("MatMul", n.qdq("x", 0.031), n.qdq(n.normal(9, 6), 0.007)), 0.029)
    share = n.qdq(n("Add", n.qdq(n("Erf", n.qdq(n("Div", x, 1.414), 0.019)), 0.0081), 1.0), 0.017)
    n.qdq(n("MatMul", n.qdq(n("Mul", x, share), 0.041), n.qdq(n.normal(6, 6), 0.007)), 0.05)
    assert len(assert_follows(n.save(tmp_path), n.samples(), by_onnxruntime).nodes) == 2


def test_a_clip_of_codes_is_a_shorter_word(tmp_path):
    def four_bits(x, scale):
        codes = n("Clip", n("QuantizeLinear", x, scale, np.int8(0)), np.int8(-7), np.int8(7))
        return n("DequantizeLinear", codes, scale, np.int8(0))

    n = Net(9)
    four_bits(n("MatMul", four_bits("x", 0.3), four_bits(n.normal(9, 6), 0.1)), 0.35)
    graph = assert_follows(n.save(tmp_path), n.samples(), by_onnxruntime)
    (layer,) = graph.nodes
    assert (graph.input_format.limits, layer.weight_format.bits, layer.out.bits) == ((-7, 7), 4, 4)


def test_an_input_of_codes_stays_as_it_is(tmp_path):
    n = Net(9, kind=onnx.TensorProto.UINT8)
    x = n("DequantizeLinear", "x", 0.02, np.uint8(100))
    n.qdq(n("MatMul", x, n.qdq(n.normal(9, 6), 0.01)), 0.04)
    codes = n.rng.integers(0, 256, (60, 9), np.uint8)
    graph = assert_follows(n.save(tmp_path), codes, by_onnxruntime)
    assert (graph.input_format.limits, len(graph.nodes)) == ((0, 255), 1)


def test_powers_of_two_give_plain_formats_and_no_multiplier(tmp_path):
    n = Net(8)
    x = n(
        "Gemm",
        n.quant("x", 2**-3, 6),
        n.quant(n.normal(8, 7), 2**-4, 5),
        n.quant(n.normal(7), 2**-2, 5),
    )
    x = n.quant(n("Relu", x), 2**-4, 5, signed=0)
    n("MatMul", x, n.quant(n.normal(7, 3), 2.0 ** -np.array([2, 3, 4]), 4))
    # On this grid, half of the inputs are ties.
    graph = assert_follows(n.save(tmp_path), np.rint(n.samples() * 16) / 16, by_qonnx, 1)
    assert graph.nodes[0].out == Format(5, 4, signed=False)
    assert all(fmt.is_plain for fmt in graph.formats.values())
    assert not any(graph.requantiser(layer).multiplies for layer in graph.nodes)


@pytest.mark.parametrize("mode", ["ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN"])
@pytest.mark.parametrize("gain", [1.0, -1.0, 0.75])
def test_every_rounding_mode_on_its_ties(tmp_path, mode, gain):
    n = Net(8)
    x = n("MatMul", n.quant("x", 0.25, 5, mode=mode), n.quant(n.normal(8, 7), 0.25, 4, mode=mode))
    n.quant(n("Mul", x, gain), 0.25, 6, zero=3, narrow=1, mode=mode)
    assert_follows(n.save(tmp_path), np.rint(n.samples() * 8) / 8, by_qonnx, 1)


def test_two_bits_with_batch_norms_between(tmp_path):
    n = Net(20)
    x = n.quant(n("Sub", n("Mul", "x", 2.0), 1.0), 1.0, 2, narrow=1)
    for _ in range(2):
        weight = n("Transpose", n.quant(n.rng.normal(size=(20, 20)), 1.0, 2, narrow=1))
        x = n.quant(n.norm(n("MatMul", x, weight), 20, 3.0), 1.0, 2, narrow=1)
    n("Add", n("Div", n("MatMul", x, n.quant(n.rng.normal(size=(20, 4)), 1.0, 2)), 7.3), 0.21)
    graph = assert_follows(n.save(tmp_path, 9), n.samples(), by_qonnx, 1)
    assert [layer.weight_format.stored_bits for layer in graph.nodes] == [2, 2, 2]
    assert [layer.out.bits for layer in graph.nodes[:2]] == [2, 2]
    assert max(rules.multiplier_bits(layer.requantise) for layer in graph.nodes[:2]) < 7


def test_one_bit_weights_and_values(tmp_path):
    n = Net(3, 8, 8)
    x = n("Conv", n.bipolar("x"), n.bipolar(n.normal(6, 3, 3, 3), 0.1))
    x = n("MaxPool", n.bipolar(n.norm(x, 6, 0.5), 0.7), kernel_shape=[2, 2], strides=[2, 2])
    # A border of zeros is neither of one bit's two values.
    x = n("Conv", x, n.quant(n.normal(5, 6, 3, 3), 0.1, 1), pads=[1] * 4)
    n.norm(
        n("MatMul", n("Flatten", n.quant(n.norm(x, 5, 0.5), 1.0, 1)), n.bipolar(n.normal(45, 4))), 4
    )
    graph = assert_follows(n.save(tmp_path), n.samples(), by_qonnx, 1)
    weighted = [layer for layer in graph.nodes if isinstance(layer.op, Linear)]
    assert [layer.weight_format.stored_bits for layer in weighted] == [1, 1, 1]
    assert [fmt.bits for fmt in (graph.input_format, weighted[0].out, weighted[1].out)] == [1, 1, 1]


@pytest.mark.parametrize("version", [1, 2])
def test_a_truncated_mean(tmp_path, version):
    n = Net(2, 4, 4)
    x = n("AveragePool", n.quant("x", 0.3, 4), kernel_shape=[2, 2], strides=[2, 2])
    out_scale = [1.2] if version == 2 else []
    n(
        "Trunc",
        n("Mul", x, 4.0),
        0.3,
        0.0,
        6.0,
        *out_scale,
        4.0,
        domain=QONNX,
        rounding_mode="FLOOR",
    )
    assert_follows(n.save(tmp_path), n.samples(), by_qonnx, 1)


BETWEEN = {
    "pool_first": lambda n, x: n("MaxPool", n("Relu", n.norm(x, 3)), kernel_shape=[2, 2]),
    "norm_last": lambda n, x: n.norm(n("MaxPool", n("Relu", x), kernel_shape=[2, 2]), 3),
    "relu_then_norm": lambda n, x: n.norm(n("Relu", x), 3),
    "relu6_then_norm": lambda n, x: n.norm(n("Clip", x, 0.0, 1.0), 3),
    "hard_tanh": lambda n, x: n("Clip", x, -1.0, 1.0),
    "tanh": lambda n, x: n("Tanh", x),
    "leaky": lambda n, x: n("LeakyRelu", x, alpha=0.1),
    "prelu": lambda n, x: n("PRelu", x, n.normal(3, 1, 1)),
    "swish": lambda n, x: n("Mul", x, n("Sigmoid", x)),
    "step": lambda n, x: n("Mul", n("Cast", n("Greater", x, 0.0), to=1), n.normal(3, 5, 5)),
    "by_pixel": lambda n, x: n("Add", n("Mul", x, n.normal(1, 5, 5) * 5), n.normal(3, 5, 5)),
    "float_layer": lambda n, x: n(
        "Conv", n("Relu", n.norm(x, 3)), n.normal(2, 3, 3, 3), pads=[1] * 4
    ),
    "skip": lambda n, x: n("Sub", n("Conv", x, n.quant(n.normal(3, 3, 1, 1), 0.07, 5)), x),
    "joined": lambda n, x: n("Concat", n("Relu", x), n.norm(x, 3), axis=1),
    "uneven_mean": lambda n, x: n("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4),
    "transposed": lambda n, x: n(
        "ConvTranspose",
        n.quant(x, 0.11, 6),
        n.quant(n.normal(3, 2, 3, 3), np.reshape([0.03, 0.05], (2, 1, 1)), 5),
        n.normal(2),
        strides=[2, 2],
        pads=[1] * 4,
    ),
    "scale_by_channel": lambda n, x: n(
        "Conv",
        n.quant(x, np.reshape([0.11, 0.17, 0.13], (3, 1, 1)), 6),
        n.quant(n.normal(3, 3, 1, 1), 0.07, 5),
    ),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_what_may_lie_between_two_quantisers(tmp_path, name):
    n = Net(2, 5, 5)
    x = n(
        "Conv",
        n.quant("x", 0.0931, 6),
        n.quant(n.normal(3, 2, 3, 3), 0.0417, 5),
        n.normal(3),
        pads=[1] * 4,
    )
    n.quant(BETWEEN[name](n, x), 0.0613, 6)
    assert_follows(n.save(tmp_path), n.samples(), by_qonnx, 0.99)


@pytest.mark.parametrize("size", [1e-5, 1, 1e5])
def test_an_input_left_in_float_gets_a_word_that_suits_its_size(tmp_path, size):
    n = Net(8)
    x = n("MatMul", "x", n.quant(n.normal(8, 6) / size, 0.05 / size, 5))
    n.quant(x, 0.03, 8)
    assert_follows(n.save(tmp_path), n.samples() * np.float32(size), by_qonnx, 0.99)


def test_quantised_weights_alone_make_a_float_model(tmp_path):
    n = Net(4)
    weight = n.rng.integers(-3, 4, (4, 3)) / 8
    n("MatMul", "x", n.quant(weight + 0.01, 1 / 8, 3))
    graph = load_model(n.save(tmp_path)).graph
    assert not isinstance(graph, QuantGraph)
    assert np.array_equal(graph.output.op.weight[0, 0], weight)


def test_one_message_names_every_node_that_cannot_be_built(tmp_path):
    n = Net(4)
    x = n("MatMul", n.quant("x", 0.1, 2.5), n.quant(n.normal(4, 3), np.arange(1.0, 5)[:, None], 4))
    n.quant(n("CumSum", n.quant(x, 0.0, 4), np.int64(1)), 0.1, 4, mode="STOCHASTIC")
    with pytest.raises(InputError) as raised:
        load_model(n.save(tmp_path))
    for words in ("'y0': it needs one whole number of bits", "CumSum 'y4'"):
        assert words in str(raised.value)


def test_a_misread_model_is_refused(tmp_path, monkeypatch):
    n = Net(8)
    n.qdq(n("MatMul", n.qdq("x", 0.031), n.qdq(n.normal(8, 9), 0.007)), 0.029)
    load_model(path := n.save(tmp_path))
    nearest = rules.nearest_rule
    monkeypatch.setattr(rules, "shortest_rule", lambda *operands: None)
    monkeypatch.setattr(
        rules, "nearest_rule", lambda a, start, *rest: nearest(a, start + 0.2, *rest)
    )
    with pytest.raises(InputError, match="differs from onnxruntime at QuantizeLinear 'y5'"):
        load_model(path)
