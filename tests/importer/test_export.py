"""sqnet's own files."""

import json
import logging
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import Builder, mlp, model_of, random_graph, samples_for
from random_graphs import REQUANTISERS, WORDS, random_quant_graph

from sqnet.golden import floating
from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Constant, Linear
from sqnet.graph.outputs import Values
from sqnet.graph.provenance import Provenance
from sqnet.importer.export import to_onnx
from sqnet.importer.loading import load_model


@pytest.fixture
def reloaded(tmp_path):
    def run(model, edit=lambda proto: None):
        edit(proto := onnx.load_from_string(to_onnx(model)))
        onnx.save(proto, tmp_path / "model.onnx")
        return load_model(tmp_path / "model.onnx")

    return run


def scores(model, x):
    return floating.run(model.graph, model.standardise(x))[1]


def forget(proto):
    proto.ClearField("metadata_props")


@pytest.mark.parametrize("seed", range(30))
def test_any_graph_comes_back(reloaded, seed):
    graph = random_graph(seed)
    offset, scale = np.random.default_rng(seed).uniform(0.5, 2, (2, graph.input_shape.channels))
    info = {"layout": ["channels_first", "channels_last"][seed % 2], "history": [{"loss": 0.1}]}
    model = replace(
        model_of(graph), offset=offset, scale=scale, positive=1, info=Provenance.of(info)
    )
    model = replace(
        model, softmax=graph.score_count > 1 and seed % 3 == 0, reader={"classes": {"é": 1}}
    )
    onnx.checker.check_model(to_onnx(model), full_check=True)

    again, x = reloaded(model), samples_for(graph)
    assert to_onnx(again) == to_onnx(model)
    assert [node.name for node in again.graph.nodes] == [node.name for node in graph.nodes]
    assert (again.info, again.reader, again.positive) == (info, model.reader, 1)
    np.testing.assert_allclose(scores(again, x), scores(model, x), 1e-4, 1e-5)

    # The graph alone says the same as the metadata.
    if graph.score_count > 1 or graph.output.activation:
        plain = reloaded(model, forget)
        np.testing.assert_allclose(scores(plain, x), scores(model, x), 1e-4, 1e-4)


@pytest.mark.parametrize("kind", ["sqish", "logsqnl", "step"])
def test_activations_are_plain_onnx_that_is_recognised(reloaded, kind):
    b = Builder((1, 1, 4))
    b.linear(b.linear(INPUT, 3, activation=Activation(kind)), 2)
    graph = reloaded(model_of(b.graph()), forget).graph
    assert [node.activation for node in graph.nodes] == [Activation(kind), None]


def test_a_final_sqish_decides_on_its_own_values(reloaded):
    b = Builder((1, 1, 4))
    b.linear(INPUT, 3, activation=Activation("sqish"))
    graph = reloaded(model_of(b.graph()), forget).graph
    classes, values = floating.run(graph, samples_for(graph, 200))
    np.testing.assert_array_equal(classes, values.argmax(axis=1))


def test_an_edited_graph_wins_over_its_metadata(reloaded):
    def edit(proto):
        next(node for node in proto.graph.node if node.op_type == "Relu").op_type = "Tanh"

    b = Builder((1, 1, 4))
    b.linear(INPUT, 2, activation=Activation("relu"))
    model = reloaded(replace(model_of(b.graph()), labels=("well", "ill"), positive=1), edit)
    assert model.graph.output.activation == Activation("tanh")
    assert (model.labels, model.positive) == (("well", "ill"), 1)


@pytest.mark.parametrize("seed", range(80))
def test_every_operator_and_kind_comes_back(reloaded, seed):
    quantised = random_quant_graph(seed, without=REQUANTISERS | WORDS)
    nodes = tuple(Node(n.name, in_floats(n), n.inputs, n.activation) for n in quantised.nodes)
    graph = Graph(quantised.input_shape, nodes, quantised.kind)
    model = Model(graph, tuple(f"c{i}" for i in range(graph.class_count)))
    if graph.kind == Values() and seed % 2:
        index = np.arange(graph.output_shape.size).reshape(graph.output_shape)
        model = replace(model, output_index=index.transpose(2, seed % 4 // 2, 1 - seed % 4 // 2))
    onnx.checker.check_model(to_onnx(model), full_check=True)

    # Loading runs the file in onnxruntime beside the layers that the metadata describes.
    again, x = reloaded(model), samples_for(graph)
    assert to_onnx(again) == to_onnx(model)
    assert (again.graph.kind, again.labels) == (graph.kind, model.labels)
    np.testing.assert_allclose(scores(again, x), scores(model, x), 1e-4, 1e-5)


def in_floats(layer):
    match op := layer.op:
        case Linear():
            weight, bias = layer.weight_format.decode(op.weight), layer.bias_format.decode(op.bias)
            return replace(op, weight=np.float32(weight), bias=np.float32(bias))
        case Constant():
            return Constant(np.float32(layer.out.decode(op.values)))
    return op


@pytest.fixture(params=[1, 2])
def trained_formats(request, tmp_path):
    """A file of each format, of a model that was trained in its formats."""
    with zipfile.ZipFile(Path(__file__).parents[1] / "releases" / "format-1.zip") as archive:
        path = Path(archive.extract("lean/model.onnx", tmp_path))
    if request.param == 2:
        path.write_bytes(to_onnx(load_model(path)))
    return path


def test_a_rewrite_that_keeps_the_layers_keeps_their_formats(trained_formats):
    before, proto = load_model(trained_formats), onnx.load(trained_formats)
    onnx.save(onnx.compose.add_prefix(proto, "simplified/"), trained_formats)
    after = load_model(trained_formats)
    assert after.info.formats == before.info.formats is not None
    assert [n.name for n in after.graph.nodes] == [n.name for n in before.graph.nodes]
    assert (after.labels, after.reader) == (before.labels, before.reader)


def test_a_rewrite_that_changes_the_layers_says_that_their_formats_are_gone(
    trained_formats, caplog
):
    proto = onnx.load(trained_formats)
    proto.graph.node[-1].output[0] = "before"
    proto.graph.node.append(onnx.helper.make_node("Softsign", ["before"], ["scores"]))
    onnx.save(proto, trained_formats)
    logging.getLogger("sqnet").addHandler(caplog.handler)
    try:
        assert load_model(trained_formats).info.formats is None
    finally:
        logging.getLogger("sqnet").removeHandler(caplog.handler)
    assert "formats that it was trained in no longer apply" in caplog.text


def test_edited_weights_are_believed(trained_formats):
    proto = onnx.load(trained_formats)
    tensor = next(t for t in proto.graph.initializer if t.name.endswith(".bias"))
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.ones(tensor.dims, np.float32), tensor.name))
    onnx.save(proto, trained_formats)
    assert (load_model(trained_formats).graph.nodes[0].op.bias == 1).all()


def test_a_newer_format_is_refused(reloaded):
    def edit(proto):
        proto.metadata_props[0].value = json.dumps({"format_version": 99})

    with pytest.raises(InputError, match="format 99"):
        reloaded(model_of(mlp()), edit)


def test_weights_that_are_not_finite_are_refused(reloaded):
    graph = mlp()
    graph.nodes[0].op.bias[0] = -np.inf
    with pytest.raises(InputError, match="NaN or infinity"):
        reloaded(model_of(graph))


def test_a_bundled_name_is_not_hidden_by_a_folder(tmp_path, monkeypatch):
    (tmp_path / "wbc").mkdir()
    monkeypatch.chdir(tmp_path)
    assert load_model("wbc").graph.input_shape == (1, 1, 30)
