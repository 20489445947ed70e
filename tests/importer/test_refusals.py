"""What cannot be imported says why."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import sqnet
from sqnet.graph.errors import InputError
from sqnet.importer import operators, parsing
from sqnet.importer.loading import load_model

MODELS = Path(__file__).parents[1] / "models"
MEAN = "; m = GlobalAveragePool(t); y = Flatten(m)"


def refusal(source):
    with pytest.raises(InputError) as caught:
        load_model(source)
    return str(caught.value)


def test_an_unsupported_operator_is_named_and_nothing_is_written(sqnet_cli, tmp_path):
    model = MODELS / "unsupported_ops.onnx"
    error = sqnet_cli("generate", model, "--data", "wbc", "-o", tmp_path / "out", status=2).stderr
    assert "InstanceNormalization '/1/" in error and "ConvTranspose" not in error
    assert not list(tmp_path.iterdir())


def test_problems_of_every_kind_are_named_at_once(onnx_file):
    body = (
        'a = LpNormalization(x); b = Resize<mode="cubic">(a, , twice); c = Conv(b, w);'
        "d = Softmax<axis=1>(c); e = Conv(d, bad); t = LpNormalization(e)" + MEAN
    )
    constants = {"w": (2, 1, 1, 1), "twice": [1.0, 1, 2, 2], "bad": np.full((2, 2, 1, 1), np.nan)}
    message = refusal(onnx_file("n,1,5,5", body, **constants))
    for named in (
        "LpNormalization 'a', LpNormalization 't'",
        "Resize 'b'",
        "Softmax 'd'",
        "Conv 'e'",
    ):
        assert named in message
    assert "Conv 'c'" not in message


def test_recurrence_attention_and_a_second_input_are_named_in_one_message(onnx_file):
    body = (
        "s = Transpose<perm=[1,0,2]>(x); r = GRU<hidden_size=3>(s, w, w); q = Reshape(r, rows);"
        "k = Transpose<perm=[0,2,1]>(q); a = MatMul(q, k); f = Flatten(a); d = MatMul(f, v);"
        "y = Add(d, age)"
    )
    proto = onnx.load(path := onnx_file("n,4,3", body, w=(1, 9, 3), rows=[-1, 4, 3], v=(16, 1)))
    proto.graph.input.append(onnx.helper.make_tensor_value_info("age", 1, ["n", 1]))
    onnx.save(proto, path)
    lines = refusal(path).splitlines()[1:]
    causes = [
        "GRU 'r': recurrent",
        "MatMul 'a': attention",
        "input 'age' of Add 'y': a model takes one",
    ]
    assert len(lines) == 3
    assert all(any(line.strip().startswith(cause) for line in lines) for cause in causes)


@pytest.mark.parametrize(
    ("shape", "body", "cause"),
    [
        ("n,1,rows,5", "t = Relu(x)" + MEAN, "dimension 2 (rows)"),
        ("n,1,2,2,2", "t = Relu(x)" + MEAN, "5 dimensions"),
        ("n,1,90000,90000", "t = Relu(x)" + MEAN, "the limit is"),
        ("n,2,5,5", "y = Resize(x, , vast)", "the limit is"),
        ("n,2,5,5", "y = Tile(x, many)", "the limit is"),
        ("n,2,5,5", "y = Pad(x, wide)", "the limit is"),
        ("n,2,5,5", "y = ConvTranspose<strides=[90000,90000]>(x, k)", "the limit is"),
        ("n,2,5,5", "p = Pad(x, pads, lowest); y = Conv(p, k)", "only a max-pool"),
        ("n,2,5,5", "c = Conv(x, k); y = ArgMax<axis=1>(c)", "ArgMax 'y': it gives a class for"),
        ("n,2,5,5", "c = Conv(x, k); y = Pow(c, x)", "Pow 'y'"),
        ("n,4", "s = Softmax(x); y = MatMul(s, w)", "only at the end"),
        ("n,4", "s = MatMul(x, w); y = Softmax<axis=0>(s)", "never changes"),
        ("n,4", "s = MatMul(x, w); y = Div(s, zero)", "divides by zero"),
        ("n,4", "y = Dropout(x, zero, yes)", "training mode"),
        ("n,4", "y = Identity(x)", "no layers"),
        ("n,4", "y = Mystery(x)", "Mystery 'y': ONNX has no such operator"),
        ("n,4", "a = Relu(b); b = Relu(a); y = Add(x, a)", "needs its own result"),
        ("n,4", "y = MatMul(x, mask)", "do not suit"),
        ("n,4", "y = Identity(w)", "depends on its input"),
        ("n,4", "c = ConstantOfShape(huge); y = Add(x, c)", "the limit is"),
        ("4,4", "y = Gemm<transA=1>(x, w)", "mixes the samples"),
        ("4,4", "r = Relu(x); y = Concat<axis=0>(x, r)", "mixes the samples"),
        ("4,4", "r = Relu(x); y = Transpose(r)", "mixes the samples"),
        ("4,4", "t = Transpose(x); y = Relu(t)", "Relu 'y': it mixes the samples"),
        ("4,4", "y = MatMul(w, x)", "first operand"),
    ],
)
def test_graphs(onnx_file, shape, body, cause):
    constants = {"k": (2, 2, 1, 1), "w": (4, 4), "mask": (5, 5), "yes": True, "lowest": -np.inf}
    constants |= {"pads": [0, 0, 1, 1] * 2, "wide": [0, 0, 10**5, 10**5] * 2, "huge": [10**6] * 2}
    constants |= {"vast": [1.0, 1, 1e5, 1e5], "many": [1, 1, 10**5, 10**5]}
    assert cause in refusal(onnx_file(shape, body, zero=0.0, **constants))


@pytest.mark.parametrize("second", ["h = Tanh(x)", "p = Sigmoid(y); h = Greater(p, low)"])
def test_outputs_that_tell_different_things(onnx_file, second):
    path = onnx_file("n,3", f"y = MatMul(x, w); {second}", outputs="y h", w=(3, 3), low=0.2)
    assert "('y', 'h')" in refusal(path)


def test_opsets(onnx_file):
    newest = onnx.defs.onnx_opset_version()
    for opset in range(13, newest + 1):
        assert load_model(onnx_file("n,3", "y = Gemm(x, w)", opset, w=(3, 2))).labels == ("0", "1")
    assert "upgrade onnx" in refusal(onnx_file("n,3", "y = Relu(x)", newest + 1))


def test_constants_that_keras_left_out_are_named():
    assert "normalization/Sub" in refusal(MODELS / "wbc_keras_tensorflow.onnx")


def test_a_misread_model_is_caught_by_the_runtime(monkeypatch, onnx_file):
    monkeypatch.setitem(operators.OPERATORS, "Gemm", operators.OPERATORS["MatMul"])
    path = onnx_file("n,3", "y = Gemm<alpha=1.01>(x, w)", w=(3, 3))
    assert "differs from onnxruntime" in refusal(path)


def test_weights_in_a_separate_file(tmp_path):
    source, path = MODELS / "digits_residual_torch.onnx", tmp_path / "a b.onnx"
    onnx.save(onnx.load(source), path, save_as_external_data=True, location="weights.bin")
    ours, theirs = (load_model(p).graph.nodes[1].op.weight for p in (path, source))
    np.testing.assert_array_equal(ours, theirs)
    (tmp_path / "weights.bin").write_bytes(b"short")
    assert "damaged" in refusal(path)
    (tmp_path / "weights.bin").unlink()
    assert "weights.bin, which is missing" in refusal(path)


def test_files_that_are_not_models(tmp_path, monkeypatch):
    whole = (MODELS / "wbc_skl2onnx.onnx").read_bytes()
    for content in (b"", b"a,b\n1,2\n", whole[:900]):
        (tmp_path / "m.onnx").write_bytes(content)
        assert "not an ONNX file" in refusal(tmp_path / "m.onnx")
    (tmp_path / "m.pt").write_bytes(whole)
    assert "torch.onnx.export" in refusal(tmp_path / "m.pt")
    assert "wbc" in refusal("no-such-model")
    assert "is a folder" in refusal(tmp_path)
    assert "not a dict" in refusal({})
    monkeypatch.setattr(parsing, "MAX_BYTES", 1000)
    assert "the limit is 1,000" in refusal(MODELS / "wbc_skl2onnx.onnx")


@pytest.mark.parametrize(
    "source",
    [
        MODELS / "crop_gated_torch.onnx",
        MODELS / "kinds/unet_torch.onnx",
        Path(sqnet.__file__).parent / "models/wbc.onnx",
    ],
)
def test_damage_gives_a_model_or_a_message(tmp_path, source):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        content = bytearray(source.read_bytes())
        content[rng.integers(len(content))] = rng.integers(256)
        (path := tmp_path / "damaged.onnx").write_bytes(content)
        try:
            load_model(path)
        except InputError:
            refused += 1
    assert refused
