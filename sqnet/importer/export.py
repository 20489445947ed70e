"""sqnet's own model files: plain ONNX, with the model described in its metadata."""

import hashlib
import json
from typing import Any, assert_never

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from sqnet.graph import files
from sqnet.graph.activations import Activation, Curve
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Model, Node
from sqnet.graph.ops import (
    Add,
    Concat,
    Constant,
    Copy,
    Linear,
    MaxPool,
    MeanPool,
    Mul,
    Shape,
    Unfold,
    Upsample,
    Window,
)
from sqnet.graph.quantised import QuantGraph

FORMAT_VERSION = 2
METADATA_KEY = "sqnet"
_OPSET, _IR_VERSION = 17, 8
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def to_onnx(model: Model) -> bytes:
    """The same model always gives the same bytes. Weights are stored as float32.

    The file takes unscaled samples: (n, features), or signals and images with their channels first
    unless ``model.info.layout`` says otherwise.
    """
    if isinstance(model.graph, QuantGraph):
        raise InputError("a model that came quantised is not written again; use its own file")
    writer = _Writer(model)
    graph = writer.graph()
    record = {
        "format_version": FORMAT_VERSION,
        "graph_hash": graph_hash(graph),
        "model": files.describe(model, lambda a: writer.stored.get(id(a)) or a.tolist()),
    }
    opsets = [helper.make_opsetid("", _OPSET)]
    proto = helper.make_model(
        graph, producer_name="sqnet", ir_version=_IR_VERSION, opset_imports=opsets
    )
    helper.set_model_props(proto, {METADATA_KEY: json.dumps(record)})
    return proto.SerializeToString(deterministic=True)


def graph_hash(graph: onnx.GraphProto) -> str:
    """Of what the graph computes, wherever its weights are kept."""
    digest = hashlib.sha256()
    for node in graph.node:
        digest.update(node.SerializeToString(deterministic=True))
    for tensor in graph.initializer:
        digest.update(repr((tensor.name, tensor.data_type, list(tensor.dims))).encode())
        digest.update(numpy_helper.to_array(tensor).tobytes())
    digest.update(repr([port.name for port in (*graph.input, *graph.output)]).encode())
    return digest.hexdigest()


def as_in_graph(name: str, array: np.ndarray) -> np.ndarray:
    """The initializer ``name``, with its axes as the model's own graph has them."""
    if name.endswith(".weight"):
        array = array[None, None] if array.ndim == 2 else array.transpose(2, 3, 1, 0)
    elif name.endswith(".values"):
        array = array[None] if array.ndim == 2 else array[0].transpose(1, 2, 0)
    return array.copy()


class _Writer:
    """Spells a model in ONNX, on (n, features) if it is dense and otherwise channels first."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        #: The initializer that holds each of the model's arrays, by the array's ``id``.
        self.stored: dict[int, str] = {}
        self.knots: dict[Curve, tuple[str, str]] = {}
        self.layer = INPUT
        self.flat = model.graph.is_dense and all(map(_is_flat, model.graph.nodes))

    def graph(self) -> onnx.GraphProto:
        x, sample = self.read_input()
        tensors = {INPUT: x}
        for node in self.model.graph.nodes:
            self.layer = node.name
            x = self.operator(node, [tensors[name] for name in node.inputs])
            x = tensors[node.name] = self.activation(node.activation, x)
        result = self.give_output(x)
        self.nodes[-1].output[0] = "scores"
        ports = ((INPUT, sample), ("scores", result))
        x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", *s]) for n, s in ports)
        return helper.make_graph(self.nodes, "sqnet", [x], [y], self.constants)

    def read_input(self) -> tuple[Any, list[int]]:
        height, width, channels = size = self.model.graph.input_shape
        pixels = [width] if height == 1 else [height, width]
        last = self.model.info.layout == "channels_last"
        x = INPUT
        if size.pixels == 1:
            sample = [channels]
            x = x if self.flat else self.emit("Unsqueeze", x, self.whole([2, 3]))
        else:
            sample = [*pixels, channels] if last else [channels, *pixels]
            if height == 1:
                x = self.emit("Unsqueeze", x, self.whole([1 if last else 2]))
            if last:
                x = self.emit("Transpose", x, perm=_TO_CHANNELS_FIRST)
        for op, values in (("Sub", self.model.offset), ("Mul", self.model.scale)):
            if values is not None:
                x = self.emit(op, x, self.by_channel(values))
        return x, sample

    def give_output(self, x: str) -> tuple[int, ...]:
        """End the graph in the source's layout, and give the shape of one result."""
        shape, index = self.model.graph.output_shape, self.model.output_index
        if shape.pixels == 1 and not self.flat:
            x = self.emit("Flatten", x)
        if self.model.softmax:
            x = self.emit("Softmax", x, axis=1)
        if shape.pixels > 1:
            channels_first = np.arange(shape.size).reshape(shape).transpose(2, 0, 1)
            if index is not None and np.array_equal(index, channels_first):
                return index.shape
            x = self.emit("Transpose", x, perm=_TO_CHANNELS_LAST)
        if index is None:
            return shape if shape.pixels > 1 else (shape.channels,)
        self.emit("Gather", self.emit("Flatten", x), self.whole(index), axis=1)
        return index.shape

    def operator(self, node: Node, inputs: list[str]) -> str:
        match op := node.op:
            case Linear():
                weight = op.weight[0, 0] if self.flat else np.transpose(op.weight, (3, 2, 0, 1))
                terms = self.keep(op.weight, weight, "weight"), self.keep(op.bias, op.bias, "bias")
                if self.flat:
                    return self.emit("Gemm", inputs[0], *terms)
                return self.slide("Conv", inputs[0], op.window, *terms, group=op.groups)
            case MaxPool():
                return self.slide("MaxPool", inputs[0], op.window)
            case MeanPool():
                return self.mean(inputs[0], op, self.model.graph.shapes[node.name].channels)
            case Add():
                pairs = zip(inputs, op.factors, strict=True)
                return self.emit(
                    "Add", *(x if k == 1 else self.emit("Mul", x, k) for x, k in pairs)
                )
            case Mul():
                return self.emit("Mul", *inputs)
            case Copy():
                return self.emit("Identity", *inputs)
            case Concat():
                return self.emit("Concat", *inputs, axis=1)
            case Upsample():
                repeating = {
                    "coordinate_transformation_mode": "asymmetric",
                    "nearest_mode": "floor",
                }
                return self.emit("Resize", inputs[0], "", [1, 1, *op.factors], **repeating)
            case Unfold():
                return self.unfold(inputs[0], op, self.model.graph.shapes[node.name])
            case Constant():
                values = op.values[0] if self.flat else op.values.transpose(2, 0, 1)[None]
                return self.keep(op.values, values, "values")
            case _:
                assert_never(op)

    def slide(self, kind: str, x: str, window: Window, *constants: str, **attributes: Any) -> str:
        """ONNX's windows cannot crop, and its pools take only pads narrower than their kernels."""
        pads = np.array(window.pads)
        if pads.min() < 0 or (kind != "Conv" and (pads >= window.kernel * 2).any()):
            x = self.border(x, pads, np.finfo(np.float32).min if kind == "MaxPool" else 0)
            pads = np.zeros(4, int)
        attributes |= {"kernel_shape": window.kernel, "strides": window.stride}
        if window.dilation != (1, 1):
            attributes["dilations"] = window.dilation
        return self.emit(kind, x, *constants, pads=pads.tolist(), **attributes)

    def border(self, x: str, pads: np.ndarray, fill: Any) -> str:
        added, cut = pads.clip(0), (-pads).clip(0)
        if added.any():
            x = self.emit("Pad", x, self.whole([0, 0, *added[:2], 0, 0, *added[2:]]), fill)
        if cut.any():
            ends = np.where(cut[2:], -cut[2:], np.iinfo(np.int64).max)
            x = self.emit("Slice", x, self.whole(cut[:2]), self.whole(ends), self.whole([2, 3]))
        return x

    def mean(self, x: str, op: MeanPool, channels: int) -> str:
        if op.window.dilation != (1, 1):  # This opset's AveragePool has no dilation.
            weight = self.constant(np.full((channels, 1, *op.window.kernel), 1 / op.divisor))
            return self.slide("Conv", x, op.window, weight, group=channels)
        x = self.slide("AveragePool", x, op.window, count_include_pad=1)
        return (
            x if op.divisor == op.window.area else self.emit("Mul", x, op.window.area / op.divisor)
        )

    def unfold(self, x: str, op: Unfold, result: Shape) -> str:
        (rows, columns), (height, width, channels) = op.factors, result
        blocks = [0, rows, columns, channels, height // rows, width // columns]
        x = self.emit(
            "Transpose", self.emit("Reshape", x, self.whole(blocks)), perm=[0, 3, 4, 1, 5, 2]
        )
        return self.emit("Reshape", x, self.whole([0, channels, height, width]))

    def activation(self, activation: Activation | None, z: str) -> str:
        if activation is None:
            return z
        emit = self.emit
        match activation.kind:
            case "relu":
                ceiling = activation.ceiling
                return emit("Relu", z) if ceiling is None else emit("Clip", z, 0, ceiling)
            case "sigmoid":
                return emit("Sigmoid", z)
            case "tanh":
                return emit("Tanh", z)
            case "leaky_relu":
                if isinstance(activation.slope, tuple):
                    return emit("PRelu", z, self.by_channel(activation.slope))
                return emit("LeakyRelu", z, alpha=float(activation.slope))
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
            case "curve":
                assert activation.curve
                return self.curve(activation.curve, z)
            case kind:
                assert_never(kind)

    def curve(self, curve: Curve, z: str) -> str:
        """A binary search for the span that holds each value, and then its chord, in float64."""
        emit, last_span = self.emit, len(curve.x) - 2
        if curve not in self.knots:
            x, y = (
                self.constant(v, role, np.float64) for role, v in (("x", curve.x), ("y", curve.y))
            )
            self.knots[curve] = x, y
        x, y = self.stored[id(curve.x)], self.stored[id(curve.y)] = self.knots[curve]
        ends = (self.constant(end, dtype=np.float64) for end in curve.x[[0, -1]])
        z, span = emit("Clip", emit("Cast", z, to=TensorProto.DOUBLE), *ends), self.whole(0)
        for bit in reversed(range(last_span.bit_length())):
            further = emit("Min", emit("Add", span, self.whole(1 << bit)), self.whole(last_span))
            span = emit("Where", emit("Less", z, emit("Gather", x, further)), span, further)
        after = emit("Add", span, self.whole(1))
        x0, x1, y0, y1 = (emit("Gather", table, i) for table in (x, y) for i in (span, after))
        slope = emit("Div", emit("Sub", y1, y0), emit("Sub", x1, x0))
        chord = emit("Add", y0, emit("Mul", slope, emit("Sub", z, x0)))
        return emit("Cast", chord, to=TensorProto.FLOAT)

    def emit(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node whose inputs are tensors' names or constants."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"{self.layer}.{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def by_channel(self, values: Any) -> np.ndarray:
        return np.reshape(values, -1 if self.flat else (-1, 1, 1))

    def whole(self, values: Any) -> str:
        return self.constant(values, dtype=np.int64)

    def keep(self, array: np.ndarray, in_onnx_order: np.ndarray, role: str) -> str:
        """An initializer from which `as_in_graph` gives back one of the model's arrays."""
        name = self.constant(in_onnx_order, role)
        self.stored[id(array)] = name
        return name

    def constant(self, values: Any, role: str = "", dtype: type = np.float32) -> str:
        name = f"{self.layer}.{role or f'constant{len(self.constants)}'}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name


def _is_flat(node: Node) -> bool:
    """Whether it can be spelled on (n, features), given that its tensors are vectors."""
    if isinstance(node.op, Linear):
        return node.op.window == Window() and node.op.groups == 1
    return isinstance(node.op, Add | Mul | Copy | Concat | Constant)
