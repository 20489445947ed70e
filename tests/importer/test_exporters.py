"""Files from real exporters, all the way to verified Verilog."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

import sqnet
from sqnet.data.loading import load
from sqnet.importer.parsing import modernise, parse
from sqnet.running import run_fixed, run_float

MODELS = Path(__file__).parents[1] / "models"
REFUSED = {"unsupported_ops", "wbc_keras_tensorflow"}
NAMES = sorted({path.stem for path in MODELS.glob("*.onnx")} - REFUSED)
VERIFIED_BY_DEFAULT = {"wbc_skl2onnx", "digits_pool_flatten_opset13"}


def samples(name):
    """As the file's input wants them."""
    digits = load_digits().images / 16
    match name.split("_")[0]:
        case "wbc":
            return load_breast_cancer().data
        case "flat":
            return digits.reshape(-1, 64)
        case "digits":
            return digits[:, None]
        case "crop":
            return digits[:, :, 1:7, None] if "keras" in name else digits[:, None, :, 1:7]
    return load("phantom").samples(np.arange(8)).transpose(0, 3, 1, 2)


def by_onnxruntime(name, x):
    """Labels and scores."""
    proto = onnx.load(MODELS / f"{name}.onnx")
    if zipped := [node for node in proto.graph.node if node.op_type == "ZipMap"]:
        proto.graph.node.remove(zipped[0])
        proto.graph.output[1].CopyFrom(onnx.ValueInfoProto(name=zipped[0].input[0]))
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (port,) = session.get_inputs()
    batch = port.shape[0] if isinstance(port.shape[0], int) else len(x)
    feeds = np.resize(x, (-(-len(x) // batch), batch, *x.shape[1:]))
    feeds = feeds.astype(float if "double" in port.type else np.float32)
    results = zip(*(session.run(None, {port.name: feed}) for feed in feeds), strict=True)
    *labels, scores = (np.concatenate(parts)[: len(x)] for parts in results)
    scores = np.exp(scores) if proto.graph.node[-1].op_type == "LogSoftmax" else scores
    decided = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0.5).astype(int)
    return (labels[0] if labels else decided).astype(str), scores


@pytest.mark.parametrize("name", NAMES)
def test_float_scores_match(name):
    model, x = sqnet.load_model(MODELS / f"{name}.onnx"), samples(name)
    labels, scores = by_onnxruntime(name, x)
    result = run_float(model, load((x, None), model=model))
    np.testing.assert_allclose(result.scores, scores[:, -model.graph.score_count :], 1e-4, 1e-4)
    np.testing.assert_array_equal(np.array(model.labels)[result.decisions], labels)


@pytest.mark.parametrize(
    "name",
    [
        n if n in VERIFIED_BY_DEFAULT else pytest.param(n, marks=pytest.mark.regression)
        for n in NAMES
    ],
)
def test_fixed_point_agrees_and_the_verilog_is_exact(name, tmp_path):
    x = samples(name)
    design = sqnet.generate(MODELS / f"{name}.onnx", tmp_path, data=(x[::2], None))
    classes = run_fixed(design.model, design.graph, load((x, None), model=design.model)).decisions
    agreement = np.mean(np.array(design.model.labels)[classes] == by_onnxruntime(name, x)[0])
    print(f"{name}: {agreement:.2%} of {len(x)}")
    assert agreement >= 0.99
    assert sqnet.verify(design, effort=0.1).passed


@pytest.mark.parametrize(
    "names",
    [
        ("crop_gated_torch", "crop_gated_opset17"),
        ("crop_strided_torch", "crop_strided_opset13"),
        ("wbc_sqish_torch", "wbc_sqish_opset14"),
        ("crop_keras_torch", "crop_keras_tensorflow"),
    ],
)
def test_exporters_of_one_network_give_the_same_layers(names):
    graphs = [sqnet.load_model(MODELS / f"{name}.onnx").graph for name in names]
    a, b = ({n.name: (n.inputs, n.activation, g.shapes[n.name]) for n in g.nodes} for g in graphs)
    assert a == b


def test_the_papers_activations_are_recognised():
    for name, kinds in [
        ("wbc_sqish_torch", ["sqish", "logsqnl"]),
        ("wbc_keras_torch", ["sqish", "sigmoid"]),
    ]:
        model = sqnet.load_model(MODELS / f"{name}.onnx")
        assert [node.activation.kind for node in model.graph.nodes] == kinds
        np.testing.assert_allclose(model.offset, load_breast_cancer().data.mean(axis=0), 1e-4)


KINDS = {
    "unet_torch": "conv:leaky_relu pool conv:relu upsample conv constant mul add",
    "unet_opset17": "conv:leaky_relu pool conv:relu upsample conv constant mul add",
    "causal_torch": "conv conv:gelu add upsample conv constant mul:elu dense dense",
    "mobile_torch": "conv:hard_swish conv pool constant mul:silu conv dense dense",
    "autoencoder_keras_tensorflow": "conv:gelu pool conv conv:leaky_relu upsample conv unfold",
}


@pytest.mark.parametrize("name", KINDS)
def test_networks_of_each_kind_go_from_their_exporter_to_a_design(name, layers, tmp_path):
    path = MODELS / "kinds" / f"{name}.onnx"
    # onnxruntime cannot run the Erfc that TensorFlow writes until it is spelled out.
    session = onnxruntime.InferenceSession(modernise(parse(path)).SerializeToString())
    (port,) = session.get_inputs()
    x = np.random.default_rng(0).normal(size=(40, *port.shape[1:])).astype(np.float32)
    expected = np.concatenate([session.run(None, {port.name: one[None]})[0] for one in x])
    assert Counter(layers(sqnet.load_model(path)).split()) >= Counter(KINDS[name].split())

    design = sqnet.generate(path, tmp_path, data=(x, None))
    got = [row.get("values") or row["scores"] for row in sqnet.predict(design, x)]
    assert np.shape(got) == expected.shape
    assert np.linalg.norm(got - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "name",
    [n if n == "causal_torch" else pytest.param(n, marks=pytest.mark.regression) for n in KINDS],
)
def test_networks_of_each_kind_give_exact_verilog(name, tmp_path):
    model = sqnet.load_model(MODELS / "kinds" / f"{name}.onnx")
    x = np.random.default_rng(0).normal(size=(40, *model.graph.input_shape))
    assert sqnet.verify(sqnet.generate(model, tmp_path, data=(x, None)), effort=0.1).passed
