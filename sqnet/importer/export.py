"""sqnet's own model files: plain ONNX, with the layers and their meaning listed in its metadata."""

import json
from dataclasses import asdict
from typing import Any, get_args

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Add, Copy, Linear, MaxPool, MeanPool, Mul, Op, Shape, Window
from sqnet.graph.provenance import Provenance

FORMAT_VERSION = 1
METADATA_KEY = "sqnet"
_OPSET, _IR_VERSION = 17, 8
_OPS = {cls.__name__: cls for cls in get_args(Op)}


def to_onnx(model: Model) -> bytes:
    """The same model always gives the same bytes. Weights are stored as float32.

    The file takes raw samples: (n, features), or images channels first unless
    ``model.info["layout"]`` says otherwise.
    """
    proto = helper.make_model(
        _Writer(model).graph(),
        producer_name="sqnet",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    record = {
        "format_version": FORMAT_VERSION,
        "input_shape": model.graph.input_shape,
        "layers": [_describe(node) for node in model.graph.nodes],
        "labels": model.labels,
        "positive": model.positive,
        "offset": model.offset,
        "scale": model.scale,
        "softmax": model.softmax,
        "reader": dict(model.reader),
        "info": dict(model.info),
    }
    text = json.dumps(record, default=lambda array: np.asarray(array).tolist())
    helper.set_model_props(proto, {METADATA_KEY: text})
    return proto.SerializeToString(deterministic=True)


def stored_model(proto: onnx.ModelProto) -> Model | None:
    """The model in one of sqnet's own files. None if another tool made or changed the graph."""
    if (record := metadata(proto)) is None:
        return None
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    try:
        nodes = tuple(_rebuild(layer, arrays) for layer in record["layers"])
    except (KeyError, ValueError):
        return None
    offset, scale = (
        None if record[k] is None else np.array(record[k]) for k in ("offset", "scale")
    )
    model = Model(
        Graph(Shape(*record["input_shape"]), nodes),
        tuple(record["labels"]),
        record["positive"],
        offset,
        scale,
        record["softmax"],
        record["reader"],
        Provenance.of(record["info"]),
    )
    written = _Writer(model).graph()
    same = written.node == proto.graph.node and written.initializer == proto.graph.initializer
    return model if same else None


def metadata(proto: onnx.ModelProto) -> dict[str, Any] | None:
    text = {entry.key: entry.value for entry in proto.metadata_props}.get(METADATA_KEY)
    if text is None:
        return None
    record = json.loads(text)
    if record["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"it has sqnet model format {record['format_version']}, "
            f"but this sqnet reads format {FORMAT_VERSION}"
        )
    return record


def _describe(node: Node) -> dict[str, Any]:
    layer: dict[str, Any] = {"name": node.name, "op": type(node.op).__name__, "inputs": node.inputs}
    if isinstance(node.op, Linear | MaxPool | MeanPool):
        layer["window"] = asdict(node.op.window)
    if isinstance(node.op, MeanPool):
        layer["divisor"] = node.op.divisor
    if node.activation:
        layer["activation"] = asdict(node.activation)
    return layer


def _rebuild(layer: dict[str, Any], arrays: dict[str, np.ndarray]) -> Node:
    name = layer["name"]
    members: dict[str, Any] = {}
    if "window" in layer:
        members["window"] = Window(**{key: tuple(v) for key, v in layer["window"].items()})
    if "divisor" in layer:
        members["divisor"] = layer["divisor"]
    if layer["op"] == "Linear":
        weight = arrays[f"{name}.weight"]
        weight = weight[None, None] if weight.ndim == 2 else weight.transpose(2, 3, 1, 0)
        members |= {"weight": weight.copy(), "bias": arrays[f"{name}.bias"].copy()}
    activation = Activation(**layer["activation"]) if "activation" in layer else None
    return Node(name, _OPS[layer["op"]](**members), tuple(layer["inputs"]), activation)


class _Writer:
    """Spells a model in ONNX, on (n, features) if it is dense and otherwise channels first."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.layer = INPUT
        self.flat = model.graph.is_dense and all(
            getattr(node.op, "window", Window()) == Window()
            and not isinstance(node.op, MaxPool | MeanPool)
            for node in model.graph.nodes
        )

    def graph(self) -> onnx.GraphProto:
        x, shape = self.read_input()
        tensors = {INPUT: x}
        for node in self.model.graph.nodes:
            self.layer = node.name
            x = self.operator(node.op, [tensors[name] for name in node.inputs])
            x = tensors[node.name] = self.activation(node.activation, x)
        x = x if self.flat else self.emit("Flatten", x)
        if self.model.softmax:
            self.emit("Softmax", x)
        self.nodes[-1].output[0] = "scores"
        ports = ((INPUT, shape), ("scores", [self.model.graph.score_count]))
        x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", *s]) for n, s in ports)
        return helper.make_graph(self.nodes, "sqnet", [x], [y], self.constants)

    def read_input(self) -> tuple[Any, list[int]]:
        height, width, channels = size = self.model.graph.input_shape
        x = INPUT
        if size.pixels == 1:
            shape = [channels]
            if not self.flat:
                x = self.emit("Unsqueeze", x, self.constant([2, 3], dtype=np.int64))
        elif self.model.info.layout == "channels_last":
            shape, x = list(size), self.emit("Transpose", x, perm=[0, 3, 1, 2])
        else:
            shape = [channels, height, width]
        for op, values in (("Sub", self.model.offset), ("Mul", self.model.scale)):
            if values is not None:
                x = self.emit(op, x, np.reshape(values, -1 if self.flat else (-1, 1, 1)))
        return x, shape

    def operator(self, op: Op, inputs: list[str]) -> str:
        x = inputs[0]
        match op:
            case Linear():
                weight = op.weight[0, 0] if self.flat else np.transpose(op.weight, (3, 2, 0, 1))
                terms = x, self.constant(weight, "weight"), self.constant(op.bias, "bias")
                if self.flat:
                    return self.emit("Gemm", *terms)
                return self.emit("Conv", *terms, **_window(op.window))
            case MaxPool():
                return self.emit("MaxPool", x, **_window(op.window))
            case MeanPool():
                x = self.emit("AveragePool", x, count_include_pad=1, **_window(op.window))
                factor = op.window.area / op.divisor
                return x if factor == 1 else self.emit("Mul", x, factor)
            case Add() | Mul():
                return self.emit(type(op).__name__, *inputs)
            case Copy():
                return self.emit("Identity", x)
        raise InputError(f"{type(op).__name__} cannot be written as ONNX")

    def activation(self, activation: Activation | None, z: str) -> str:
        if activation is None:
            return z
        emit = self.emit
        match activation.kind:
            case "relu" | "sigmoid" | "tanh":
                return emit(activation.kind.capitalize(), z)
            case "leaky_relu":
                return emit("LeakyRelu", z, alpha=activation.slope)
            case "sqish":
                z = emit("Max", z, -2)
                bend = emit("Where", emit("Less", z, 0), 1 / 2, 1 / 32)
                return emit("Add", z, emit("Mul", emit("Mul", z, z), bend))
            case "logsqnl":
                z = emit("Clip", z, -2, 2)
                square = emit("Mul", emit("Mul", z, emit("Abs", z)), 1 / 4)
                return emit("Add", emit("Mul", emit("Sub", z, square), 1 / 2), 1 / 2)
            case "step":
                return emit("Cast", emit("Greater", z, 0), to=TensorProto.FLOAT)
        raise InputError(f"{activation.name} cannot be written as ONNX")

    def emit(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node whose inputs are tensors' names or constants."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"{self.layer}.{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def constant(self, values: Any, role: str = "", dtype: type = np.float32) -> str:
        name = f"{self.layer}.{role or f'constant{len(self.constants)}'}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name


def _window(window: Window) -> dict[str, Any]:
    return {"kernel_shape": window.kernel, "strides": window.stride, "pads": window.pads}
