"""TFLite models against LiteRT's reference kernels, on more inputs than the import itself tries."""

import numpy as np
import pytest
from quantised.tflite_files import FUSED, SAME, VALID, Net, run, schema

from sqnet.golden import fixed, floating
from sqnet.graph.ops import Add, Linear
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.quantised import QuantGraph
from sqnet.importer.loading import load_model

pytestmark = pytest.mark.usefixtures("sound_files")

IMAGE = (7, 6, 4)
SAMPLES = 40


def residual(n, x):
    a = n.conv(x, 4, fused=FUSED.RELU)
    return n.pair("SUB", n.pair("ADD", n.conv(a, 4), a, FUSED.RELU6), x)


def squeeze_and_excite(n, x):
    x = n.op("HARD_SWISH", [n.conv(x, 6, (1, 1))])
    gate = n.sigmoid(n.conv(n.conv(n.mean(x, keep=True), 2, (1, 1), fused=FUSED.RELU), 6, (1, 1)))
    return n.dense(n.mean(n.pair("MUL", x, gate)), 3)


def swish(n, x):
    x = n.conv(x, 3)
    return n.pair("MUL", x, n.sigmoid(x))


def by_constants(n, x):
    x = n.pair("MUL", x, n.constant(n.rng.normal(size=4)))
    x = n.pair("ADD", n.constant(n.rng.normal(size=(7, 6, 1))), x)
    return n.pair("SUB", n.constant([0.7]), n.pair("ADD", x, n.constant(n.rng.normal(size=4))))


def signal(n, x):
    x = n.moved("EXPAND_DIMS", n.moved("RESHAPE", x, [1, 42, 4]), 1)
    x = n.moved("RESHAPE", n.conv(x, 5, (1, 3), gap=2, padding=VALID), [1, 38, 5])
    return n.dense(n.mean(x, [1]), 2, per_channel=n.kind == "int8")


def dilation_by_batches(n, x):
    x = n.moved("SPACE_TO_BATCH_ND", x, [2, 2], [[2, 3], [2, 2]])
    return n.moved("BATCH_TO_SPACE_ND", n.conv(x, 3, padding=VALID), [2, 2], [[0, 1], [0, 0]])


def split(n, x):
    """Its halves are multiplied, as in a gated unit."""
    x = n.conv(x, 6)
    halves = []
    for net, source in ((n.twin, n.twin and n.twins[x]), (n, x)):
        if net:
            halves.append(
                [net.tensor((1, 7, 6, 3), net.kind, net.grid_of(source)) for _ in range(2)]
            )
            axis = net.tensor((), "int32", data=np.array(3))
            net.append("SPLIT", [axis, source], halves[-1], "Split", numSplits=2)
    n.twins.update(zip(halves[-1], halves[0], strict=True))
    return n.pair("MUL", *halves[-1])


def resized(name, options, size=(14, 24), **fields):
    return lambda n, x: n.moved(name, x, size, options=options, **fields)


def function(name, options=None, **fields):
    return lambda n, x: n.op(name, [n.conv(x, 2)], options, **fields)


def tanh(n, x):
    return n.op("TANH", [x], grid=n.twin and (1 / 128, np.iinfo(n.kind).min + 128))


NETS = {
    "strided": lambda n, x: n.conv(n.conv(x, 5, stride=2), 3, (2, 1), padding=VALID),
    "dilated": lambda n, x: n.conv(x, 3, gap=2, fused=FUSED.RELU_N1_TO_1),
    "grouped": lambda n, x: n.conv(x, 6, groups=2),
    "depthwise": lambda n, x: n.conv(
        n.conv(x, 8, groups=None, fused=FUSED.RELU6), 8, stride=2, groups=None
    ),
    "dense": lambda n, x: n.dense(n.dense(x, 60, FUSED.RELU), 90),
    "padded": lambda n, x: n.conv(
        n.moved("PAD", x, [[0, 0], [0, 1], [2, 1], [0, 0]]), 3, padding=VALID
    ),
    "padded_channels": lambda n, x: n.moved("PAD", x, [[0, 0], [1, 0], [0, 0], [1, 2]]),
    "mirrored": lambda n, x: n.conv(
        n.moved("MIRROR_PAD", x, [[0, 0], [1, 1], [2, 0], [0, 0]], options="MirrorPad"), 2
    ),
    "max_pool": lambda n, x: n.pool("MAX_POOL_2D", n.conv(x, 3), 3, 2, fused=FUSED.RELU),
    "even_mean": lambda n, x: n.pool("AVERAGE_POOL_2D", x, 2, 2, VALID),
    "uneven_mean": lambda n, x: n.pool("AVERAGE_POOL_2D", x, 3, 1),
    "wide_mean": lambda n, x: n.pool("AVERAGE_POOL_2D", x, 4, 3, fused=FUSED.RELU),
    "reductions": lambda n, x: n.mean(n.mean(x, [1], True, "SUM"), [3], True),
    "largest": lambda n, x: n.moved("REDUCE_MAX", n.conv(x, 3), [1], options="Reducer"),
    "joined": lambda n, x: n.conv(n.joined(n.conv(x, 2), x, n.conv(x, 1, (1, 1))), 2),
    "joined_rows": lambda n, x: n.joined(n.conv(x, 4), x, axis=1),
    "sliced": lambda n, x: n.moved(
        "STRIDED_SLICE",
        n.conv(x, 4),
        [0, 1, 0, 1],
        [1, 6, 5, 3],
        [1, 2, 1, 1],
        options="StridedSlice",
    ),
    "unflattened": lambda n, x: n.conv(n.moved("RESHAPE", n.dense(x, 24), [1, 3, 4, 2]), 2),
    "channels_first": lambda n, x: n.conv(n.moved("TRANSPOSE", x, [0, 2, 3, 1]), 2),
    "depth_to_space": lambda n, x: n.moved(
        "DEPTH_TO_SPACE", n.conv(x, 8), options="DepthToSpace", blockSize=2
    ),
    "transposed_same": lambda n, x: n.transposed(x, 3, 3, 2, SAME),
    "transposed_valid": lambda n, x: n.transposed(n.transposed(x, 2, 2, 2, VALID), 2, 4, 3, VALID),
    "nearest": resized("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", (21, 12)),
    "nearest_centres": resized(
        "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", halfPixelCenters=True
    ),
    "bilinear": resized("RESIZE_BILINEAR", "ResizeBilinear"),
    "bilinear_centres": resized("RESIZE_BILINEAR", "ResizeBilinear", halfPixelCenters=True),
    "bilinear_far": resized("RESIZE_BILINEAR", "ResizeBilinear", (28, 24), halfPixelCenters=True),
    "larger": lambda n, x: n.op(
        "MAXIMUM",
        [
            x,
            n.moved("PAD", n.pool("MAX_POOL_2D", x, 3, 1, VALID), [[0, 0], [2, 0], [1, 1], [0, 0]]),
        ],
        grid=x,
    ),
    "split": split,
    "gathered": lambda n, x: n.conv(n.moved("GATHER", x, [3, 0, 0], options="Gather", axis=3), 2),
    "tiled": lambda n, x: n.conv(
        n.moved(
            "RESHAPE", n.moved("TILE", n.moved("EXPAND_DIMS", x, 2), [1, 1, 2, 1, 1]), [1, 14, 6, 4]
        ),
        2,
    ),
    "cut": lambda n, x: n.conv(n.moved("SLICE", x, [0, 1, 2, 0], [1, 4, -1, 3]), 2),
    "space_to_depth": lambda n, x: n.conv(
        n.moved(
            "SPACE_TO_DEPTH",
            n.conv(x, 2, (2, 1), padding=VALID),
            options="SpaceToDepth",
            blockSize=2,
        ),
        2,
    ),
    "nearest_corners": lambda n, x: n.conv(
        resized("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", (14, 12), alignCorners=True)(
            n, x
        ),
        2,
    ),
    "leaky": function("LEAKY_RELU", "LeakyRelu", alpha=0.2),
    "relu6": function("RELU6"),
    "gelu": function("GELU", "Gelu"),
    "prelu": lambda n, x: n.op("PRELU", [x, n.constant(n.rng.normal(size=(1, 1, 4)))]),
    "square": lambda n, x: n.pair("MUL", x, x),
} | {
    f.__name__: f
    for f in (residual, squeeze_and_excite, swish, by_constants, signal, tanh, dilation_by_batches)
}


def saved(tmp_path, net, y):
    (path := tmp_path / "model.tflite").write_bytes(net.content(y))
    return path


def as_samples(model, x):
    """The source's inputs as the graph's, channels last."""
    if model.info.layout == "channels_first" and x.ndim == 4:
        x = np.moveaxis(x, 1, -1)
    return x.reshape(len(x), *model.graph.input_shape)


def assert_exact(path, net, tensor=None):
    model, word = load_model(path), np.iinfo(net.kind)
    codes = net.rng.integers(word.min, word.max + 1, (SAMPLES, *net.samples.shape[1:]))
    # Half of them are like the data, and the rest reach every code.
    scale, zero = net.grid_of(net.x)
    likely = np.rint(net.rng.normal(size=codes[::2].shape) / scale) + zero
    codes[::2] = likely.clip(word.min, word.max)
    wanted = run(path.read_bytes(), codes, tensor).astype(int)
    scores = fixed.run(model.graph, as_samples(model, codes))[1]
    assert len(np.unique(wanted)) > 10
    np.testing.assert_array_equal(model.in_source_layout(scores).reshape(wanted.shape), wanted)
    return model


@pytest.mark.parametrize("dyadic", [False, True], ids=["scaled", "dyadic"])
@pytest.mark.parametrize("name", NETS)
def test_int8_equals_litert_bit_for_bit(tmp_path, name, dyadic):
    net = Net(IMAGE, dyadic=dyadic)
    assert_exact(saved(tmp_path, net, NETS[name](net, net.x)), net)


@pytest.mark.parametrize(
    "name", ["strided", "depthwise", "dense", "residual", "uneven_mean", "signal"]
)
def test_uint8_with_weights_that_have_zero_points(tmp_path, name):
    net = Net(IMAGE, "uint8")
    assert_exact(saved(tmp_path, net, NETS[name](net, net.x)), net)


@pytest.mark.regression
@pytest.mark.parametrize("name", NETS)
def test_int8_equals_litert_on_many_grids(tmp_path, name):
    for seed in range(1, 25):
        net = Net(IMAGE, seed=seed, dyadic=seed % 4 == 0)
        assert_exact(saved(tmp_path, net, NETS[name](net, net.x)), net)


@pytest.mark.parametrize("name", NETS)
def test_float_follows_litert(tmp_path, name):
    net = Net(IMAGE, "float32")
    path = saved(tmp_path, net, NETS[name](net, net.x))
    model, wanted = load_model(path), run(path.read_bytes(), net.samples)
    assert not isinstance(model.graph, QuantGraph)
    scores = floating.run(model.graph, model.standardise(as_samples(model, net.samples)))[1]
    assert np.allclose(model.in_source_layout(scores).reshape(wanted.shape), wanted, atol=1e-4)


@pytest.mark.parametrize("stored", ["float16", "int8"])
def test_short_weights_in_a_float_model_keep_their_values(tmp_path, stored):
    net = Net((5,), "float32")
    codes = net.rng.integers(-127, 128, (3, 5))
    if stored == "float16":
        weight = net.op("DEQUANTIZE", [net.constant(codes / 64, "float16")], shape=(3, 5))
    else:
        weight = net.constant(codes / 64, "int8", (1 / 64, 0))
    model = load_model(
        saved(tmp_path, net, net.op("FULLY_CONNECTED", [net.x, weight, -1], "FullyConnected"))
    )
    assert np.array_equal(model.graph.output.op.weight[0, 0], codes.T / 64)


def test_layers_cost_what_the_source_does(tmp_path):
    def layers(name):
        net = Net(IMAGE)
        return load_model(saved(tmp_path, net, NETS[name](net, net.x))).graph.nodes

    for name in ("padded", "swish", "leaky", "dilation_by_batches"):
        assert [type(layer.op) for layer in layers(name)] == [Linear], name
    assert [layer.op.groups for layer in layers("depthwise")] == [4, 8]
    sums = [layer for layer in layers("residual") if isinstance(layer.op, Add)]
    assert len(layers("residual")) == 4 and len(sums) == 2


def test_a_final_softmax_is_the_hosts_and_the_logits_are_exact(tmp_path):
    net = Net(IMAGE)
    logits = net.dense(net.x, 5)
    y = net.op("DEQUANTIZE", [net.softmax(logits)], kind="float32")
    model = assert_exact(saved(tmp_path, net, y), net, logits)
    assert model.softmax and model.graph.kind == Classes()


def test_output_kinds(tmp_path):
    for build, kind in (
        (lambda n: n.sigmoid(n.dense(n.x, 3)), MultiLabel()),
        (lambda n: n.sigmoid(n.dense(n.x, 1)), Classes()),
        (lambda n: n.sigmoid(n.conv(n.x, 1)), Values()),
    ):
        net = Net(IMAGE)
        path = saved(tmp_path, net, build(net))
        model = assert_exact(path, net)
        assert model.graph.kind == kind
        if kind != Values():
            codes = net.rng.integers(-128, 128, (SAMPLES, *IMAGE))
            # The code 0 is a probability of one half.
            positive, decided = run(path.read_bytes(), codes), fixed.run(model.graph, codes)[0]
            sure = positive != 0
            assert np.array_equal(decided.reshape(sure.shape)[sure], positive[sure] > 0)


def test_float_and_uint8_ends_take_no_layer_and_round_as_litert_does(tmp_path):
    net = Net((9,), dyadic=True)
    y = net.dense(net.x, 40)
    (scale, zero), (out_scale, out_zero) = net.grid_of(net.x), net.grid_of(y)
    net.graph.inputs = [net.tensor((1, 9), "float32")]
    net.append("QUANTIZE", net.graph.inputs, [net.x])
    net.graph.operators.reverse()
    end = net.tensor((1, 40), "uint8", (out_scale, out_zero + 128))
    net.append("QUANTIZE", [y], [end])
    model = load_model(path := saved(tmp_path, net, end))
    assert len(model.graph.nodes) == 1 and model.graph.input_format.zero == zero

    ties = (net.rng.integers(-60, 60, (SAMPLES, 1, 1, 9)) + 0.5) * scale
    scores = fixed.run(model.graph, fixed.encode(ties, model.graph.input_format))[1]
    wanted = (run(path.read_bytes(), ties).astype(int) - out_zero - 128) * out_scale
    assert np.array_equal(model.graph.output.out.decode(scores), wanted)


def test_a_dead_channel_with_a_huge_bias_widens_nothing(tmp_path):
    net = Net(IMAGE)
    y = net.conv(net.x, 3)
    _, weight, bias = (net.graph.tensors[i] for i in net.graph.operators[0].inputs)
    for tensor in (weight, bias):
        tensor.quantization.scale[0] *= 1e-6
    codes = net.model.buffers[bias.buffer].data.view("i4").copy()
    codes[0] = 2**30
    net.model.buffers[bias.buffer].data = codes.view("u1")
    layer = assert_exact(saved(tmp_path, net, y), net).graph.output
    assert layer.bias_format.bits <= 20 and layer.requantise.multiplier[0] == 0


def test_other_weights_on_the_same_scales_have_the_same_requantisers(tmp_path):
    net = Net(IMAGE)
    y = NETS["depthwise"](net, net.x)
    before = load_model(saved(tmp_path, net, y)).graph
    for op in net.graph.operators:
        buffer = net.model.buffers[net.graph.tensors[op.inputs[1]].buffer]
        buffer.data = (buffer.data.view("i1") // 8).view("u1")
    after = assert_exact(saved(tmp_path, net, y), net).graph
    for old, new in zip(before.nodes, after.nodes, strict=True):
        assert not np.array_equal(old.op.weight, new.op.weight)
        assert repr(old.requantise) == repr(new.requantise)


@pytest.mark.parametrize(
    "name",
    [
        "ABS",
        "NEG",
        "SQUARE",
        "EXP",
        "SIN",
        "COS",
        "ELU",
        "SIGN",
        "FLOOR",
        "CEIL",
        "ROUND",
        "RELU_N1_TO_1",
        "RELU_0_TO_1",
        "SQRT",
        "RSQRT",
        "LOG",
        "DIV",
        "POW",
        "MINIMUM",
        "SQUARED_DIFFERENCE",
    ],
)
def test_float_functions(tmp_path, name):
    net = Net((6,), "float32")
    x = net.dense(net.x, 20)
    if name in ("SQRT", "RSQRT", "LOG", "POW"):
        x = net.pair("ADD", net.op("ABS", [x]), net.constant([0.5]))
    operands = (
        [net.constant([1.5])] if name in ("DIV", "POW", "MINIMUM", "SQUARED_DIFFERENCE") else []
    )
    path = saved(tmp_path, net, net.op(name, [x, *operands]))
    scores = floating.run(load_model(path).graph, net.samples[:, None, None])[1]
    assert np.allclose(scores, run(path.read_bytes(), net.samples), 1e-4, 1e-4)


@pytest.mark.parametrize("kind", ["int8", "float32"])
def test_a_model_may_end_in_its_class(tmp_path, kind):
    net = Net((6,), kind)
    scores, y = net.softmax(net.dense(net.x, 4)), net.tensor((1,), "int32")
    net.append("ARG_MAX", [scores, net.whole(1)], [y], "ArgMax", outputType=schema.TensorType.INT32)
    assert load_model(saved(tmp_path, net, y)).graph.class_count == 4


def test_weights_of_four_bits_stay_so(tmp_path):
    net = Net((16,))
    y = net.dense(net.x, 30)
    weight = net.graph.tensors[net.graph.operators[0].inputs[1]]
    codes = net.model.buffers[weight.buffer].data >> 4
    net.model.buffers[weight.buffer].data = codes[::2] | (codes[1::2] << 4)
    weight.type = schema.TensorType.INT4
    assert assert_exact(saved(tmp_path, net, y), net).graph.output.weight_format.bits == 4


def test_a_float_model_may_take_whole_numbers(tmp_path):
    net = Net((6,), "float32")
    y = net.dense(net.x, 3)
    net.graph.inputs = [net.tensor((1, 6), "uint8")]
    net.append("CAST", net.graph.inputs, [net.x])
    net.graph.operators.reverse()
    graph, x = (
        load_model(path := saved(tmp_path, net, y)).graph,
        net.rng.integers(0, 256, (4, 1, 1, 6)),
    )
    assert np.allclose(
        floating.run(graph, x.astype(float))[1], run(path.read_bytes(), x), atol=1e-3
    )


def test_a_fixed_batch(tmp_path):
    net = Net(IMAGE)
    y = net.dense(net.conv(net.x, 2), 30)
    alone = load_model(saved(tmp_path, net, y)).graph
    net.graph.tensors[net.x].shape[0] = 3
    codes = net.rng.integers(-128, 128, (4, *IMAGE))
    batched = load_model(saved(tmp_path, net, y)).graph
    assert np.array_equal(fixed.run(batched, codes)[1], fixed.run(alone, codes)[1])


def test_computed_shapes_are_constants(tmp_path):
    net = Net(IMAGE)
    x = net.conv(net.x, 2)
    sizes, flat = net.tensor((4,), "int32"), net.tensor((1,), "int8", net.grid_of(x))
    net.append("SHAPE", [x], [sizes], "Shape", outType=schema.TensorType.INT32)
    net.append("RESHAPE", [x, sizes], [flat])
    assert assert_exact(saved(tmp_path, net, flat), net).graph.output_shape == (7, 6, 2)
