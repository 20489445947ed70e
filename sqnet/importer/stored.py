"""Reading sqnet's own model files, of every format, and those that another tool has rewritten."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from sqnet.graph import files
from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Add, Copy, Linear, MaxPool, MeanPool, Mul, Op, Shape, Window
from sqnet.graph.outputs import KINDS, Classes, OutputKind
from sqnet.graph.reader import Reader
from sqnet.importer.export import FORMAT_VERSION, METADATA_KEY, as_in_graph, graph_hash
from sqnet.importer.files import Source, read_float
from sqnet.importer.inputs import FIRST, Port
from sqnet.support.progress import log


@dataclass(frozen=True)
class _Layer:
    """As much of a layer as tells it from the others."""

    op: str
    inputs: tuple[str, ...]
    activation: str | None


@dataclass(frozen=True)
class _Outline:
    """What the metadata says of a model, without its weights."""

    input_shape: Shape
    layers: dict[str, _Layer]
    kind: OutputKind
    #: The fields of `Model` that the ONNX graph cannot state.
    meaning: dict[str, Any]


def is_stored(proto: onnx.ModelProto) -> bool:
    return any(entry.key == METADATA_KEY for entry in proto.metadata_props)


def read_stored(proto: onnx.ModelProto) -> Model:
    record = json.loads(next(e.value for e in proto.metadata_props if e.key == METADATA_KEY))
    arrays = {
        t.name: as_in_graph(t.name, numpy_helper.to_array(t)) for t in proto.graph.initializer
    }
    if (version := record["format_version"]) == 1:
        # It has no hash, but its weights are the graph's, and the check shows any other change.
        with suppress(KeyError, ValueError):
            return _checked(_model_of_format_1(record, arrays), proto)
        return _rewritten(read_float(proto), _outline_of_format_1(record))
    if version != FORMAT_VERSION:
        raise InputError(
            f"it has sqnet model format {version}, but this sqnet reads up to {FORMAT_VERSION}"
        )
    if record["graph_hash"] != graph_hash(proto.graph):
        return _rewritten(read_float(proto), _outline(record))

    def fetch(stored: Any) -> np.ndarray:
        return arrays[stored] if isinstance(stored, str) else np.array(stored)

    return _checked(files.rebuild(record["model"], fetch), proto)


def _checked(model: Model, proto: onnx.ModelProto) -> Model:
    port = Port.of(proto)
    _, x = port.reading(model.graph.input_shape, model.info.layout or FIRST)
    # The file takes the graph's own inputs, after the host has chosen its columns.
    Source(proto, port, x, {proto.graph.output[0].name: "values"}).check(
        replace(model, reader=Reader())
    )
    return model


def _outline(record: dict[str, Any]) -> _Outline:
    model = files.rebuild(record["model"], np.array, lambda name, fields: fields | {"class": name})
    layers = {
        node["name"]: _Layer(node["op"]["class"], node["inputs"], _activation_kind(node))
        for node in model["graph"]["nodes"]
    }
    (kind,) = (k for k in KINDS.values() if type(k).__name__ == model["graph"]["kind"]["class"])
    del model["graph"]["kind"]["class"]
    kind = replace(kind, **model["graph"]["kind"])
    return _Outline(model["graph"]["input_shape"], layers, kind, _meaning(model))


def _activation_kind(layer: dict[str, Any]) -> str | None:
    return layer["activation"]["kind"] if layer.get("activation") else None


def _meaning(stored: dict[str, Any]) -> dict[str, Any]:
    meaning = {key: stored[key] for key in ("positive", "reader", "info")}
    return meaning | {"labels": tuple(stored["labels"])}


def _rewritten(imported: Model, outline: _Outline) -> Model:
    """The graph is believed, and keeps what of the metadata still applies to it."""
    graph, labels = imported.graph, outline.meaning["labels"]
    same_result = not labels or outline.kind.label_count(graph.score_count) == len(labels)
    if graph.input_shape != outline.input_shape or not same_result:
        log.warning(
            "Another tool changed this model's input or output, so its class names, its way of "
            "reading data and any formats that it was trained in no longer apply"
        )
        return imported
    model = replace(imported, graph=replace(graph, kind=outline.kind), **outline.meaning)
    if names := _stored_names(graph, outline.layers):
        nodes = (
            replace(node, name=names[node.name], inputs=tuple(names[x] for x in node.inputs))
            for node in graph.nodes
        )
        return replace(model, graph=replace(model.graph, nodes=tuple(nodes)))
    if model.info.formats:
        log.warning(
            "Another tool changed this model's layers, so the formats that it was trained in no "
            "longer apply, and new ones are chosen; use the file that sqnet wrote to keep them"
        )
    return replace(model, info=replace(model.info, formats=None, names=imported.info.names))


def _stored_names(graph: Graph[Node], layers: dict[str, _Layer]) -> dict[str, str] | None:
    """The stored name of each tensor, if ``graph`` still has the same layers, wired alike."""
    if len(graph.nodes) != len(layers):
        return None
    names = {graph.output.name: list(layers)[-1]}
    for node in reversed(graph.nodes):
        layer = layers.get(names[node.name])
        found = type(node.op).__name__, len(node.inputs), node.activation and node.activation.kind
        if layer is None or found != (layer.op, len(layer.inputs), layer.activation):
            return None
        for ours, stored in zip(node.inputs, layer.inputs, strict=True):
            if names.setdefault(ours, stored) != stored:
                return None
    return names if names[INPUT] == INPUT and len(set(names.values())) == len(names) else None


def _outline_of_format_1(record: dict[str, Any]) -> _Outline:
    layers = {
        layer["name"]: _Layer(layer["op"], tuple(layer["inputs"]), _activation_kind(layer))
        for layer in record["layers"]
    }
    return _Outline(Shape(*record["input_shape"]), layers, Classes(), _meaning(record))


def _model_of_format_1(record: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    nodes = []
    for layer in record["layers"]:
        name = layer["name"]
        window = Window(**{key: tuple(v) for key, v in layer.get("window", {}).items()})
        op: Op
        match layer["op"]:
            case "Linear":
                op = Linear(arrays[f"{name}.weight"], arrays[f"{name}.bias"], window)
            case "MaxPool":
                op = MaxPool(window)
            case "MeanPool":
                op = MeanPool(window, layer["divisor"])
            case other:
                op = {"Add": Add, "Mul": Mul, "Copy": Copy}[other]()
        activation = Activation(**layer["activation"]) if "activation" in layer else None
        nodes.append(Node(name, op, tuple(layer["inputs"]), activation))
    scaling: dict[str, Any] = {
        key: np.array(record[key]) for key in ("offset", "scale") if record[key] is not None
    }
    graph = Graph(Shape(*record["input_shape"]), tuple(nodes))
    return Model(graph, softmax=record["softmax"], **scaling, **_meaning(record))
