"""Each TFLite operator as ONNX nodes, so that the ONNX reader lowers it.

Tensors stay channels last and hold real values. Where LiteRT rounds to a tensor's grid, a step
that the builder of quantised graphs understands is put in.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import onnx

from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.ops import Mul
from sqnet.importer.quantised.grids import Codes, Lookup, Quantiser, Round
from sqnet.importer.quantised.translating import STEP
from sqnet.importer.tflite import kernels
from sqnet.importer.tflite.file import Operator, Tensor, schema

_OPSET = 20
#: The enlargements in which every pixel's weights are short fractions, at the border too.
_EXACT_FACTORS = (1, 2, 4)
_TO_FIRST, _TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
#: Functions of one value, by their names in ONNX.
_FUNCTIONS = {
    **{"LOGISTIC": "Sigmoid", "TANH": "Tanh", "HARD_SWISH": "HardSwish", "RELU": "Relu"},
    **{"ELU": "Elu", "EXP": "Exp", "LOG": "Log", "SQRT": "Sqrt", "ABS": "Abs", "NEG": "Neg"},
    **{"SIN": "Sin", "COS": "Cos", "SIGN": "Sign", "FLOOR": "Floor", "CEIL": "Ceil"},
    **{"ROUND": "Round", "QUANTIZE": "Identity", "DEQUANTIZE": "Identity", "CAST": "Identity"},
}
_CLIPS = {"RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}
_ARITHMETIC = {
    **{"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div", "POW": "Pow"},
    **{"MAXIMUM": "Max", "MINIMUM": "Min", "PRELU": "PRelu", "SQUARED_DIFFERENCE": "Sub"},
}
_ELEMENTWISE = {*_FUNCTIONS, *_CLIPS, *_ARITHMETIC, "LEAKY_RELU", "GELU", "SQUARE", "RSQRT"}


class Writer:
    """An ONNX graph, and what its quantised constants and its steps are."""

    def __init__(self, x: Tensor, tables: dict[Operator, np.ndarray]) -> None:
        self.tables = tables
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.constants: dict[str, Codes] = {}
        self.steps: dict[str, Any] = {}
        #: The tensors that come after a softmax, which is the host's and is not rounded.
        self.shares: set[Tensor] = set()
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype("f4") if x.is_quantised else x.dtype)
        self.port = onnx.helper.make_tensor_value_info("x", kind, x.shape)
        self.origin = f"input {x.name!r}"
        self.names = {x: "x"}
        if x.is_quantised:
            self.names[x] = self.step(kernels.grid(x, Round.TIES_EVEN), "x")

    def write(self, op: Operator) -> None:
        self.origin, y = op.origin, op.outputs[0]
        if op.kind in ("SOFTMAX", "LOG_SOFTMAX") or self.shares.intersection(op.inputs):
            self.shares.add(y)
        if op in self.tables and y not in self.shares:
            x = tabulated_operand(op)
            assert x
            name = "sigmoid" if op.kind == "LOGISTIC" else op.kind.lower()
            lookup = Lookup(name, kernels.grid(x).grid, kernels.grid(y).grid, self.tables[op])
            self.names[y] = self.step(lookup, x)
            return
        results = OPERATORS[op.kind](self, op, *op.inputs)
        self.names.update(zip(op.outputs, np.ravel(results).tolist(), strict=True))

    def node(self, kind: str, *operands: Any, **attributes: Any) -> str:
        inputs, output = [self._name(x) for x in operands], f"y{len(self.nodes)}"
        domain, _, kind = kind.rpartition(".")
        node = onnx.helper.make_node(
            kind, inputs, [output], doc_string=f"origin:{self.origin}", domain=domain, **attributes
        )
        self.nodes.append(node)
        return output

    def step(self, op: Any, *operands: Any) -> str:
        name = self.node(STEP, *operands)
        self.steps[name] = op
        return name

    def finished(
        self, op: Operator, name: str, kernel: Callable[..., Quantiser] = kernels.result, *more: Any
    ) -> str:
        """``name`` through the fused activation, and on its grid by ``kernel(op, *more)``."""
        if op.outputs[0].is_quantised and op.outputs[0] not in self.shares:
            return self.step(kernel(op, *more), name)
        low, high = kernels.fused_limits(op)
        if np.isfinite(high):
            return self.node("Clip", name, np.float32(low), np.float32(high))
        return self.node("Relu", name) if low == 0 else name

    def image(self, kind: str, x: Tensor, *operands: Any, **attributes: Any) -> str:
        """A node that ONNX runs channels first."""
        y = self.node(kind, self.node("Transpose", x, perm=_TO_FIRST), *operands, **attributes)
        return self.node("Transpose", y, perm=_TO_LAST)

    def reshaped(self, x: Any, shape: Any) -> str:
        return self.node("Reshape", x, np.array(shape, np.int64))

    def _name(self, x: Any) -> str:
        if x is None or isinstance(x, str):
            return x or ""
        if isinstance(x, Tensor) and x.data is None:
            if x not in self.names:
                raise InputError(f"nothing makes its operand {x.name!r}, or it is sparse")
            return self.names[x]
        name = f"constant{len(self.initializers)}"
        x = _constant(x) if isinstance(x, Tensor) else x
        if isinstance(x, Codes):
            self.constants[name] = x
            x = x.values.astype(np.float32)
        self.initializers.append(onnx.numpy_helper.from_array(np.asarray(x), name))
        return name

    def proto(self, outputs: list[Tensor]) -> onnx.ModelProto:
        ends = [onnx.helper.make_empty_tensor_value_info(self._name(y)) for y in outputs]
        graph = onnx.helper.make_graph(self.nodes, "tflite", [self.port], ends, self.initializers)
        return onnx.helper.make_model_gen_version(
            graph, opset_imports=[onnx.helper.make_opsetid("", _OPSET)]
        )


#: Each function takes the writer, the operator and its operands, and gives its results' names.
OPERATORS: dict[str, Callable[..., str | list[str]]] = {}


def operator(*kinds: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        OPERATORS.update(dict.fromkeys(kinds, function))
        return function

    return register


def tabulated_operand(op: Operator) -> Tensor | None:
    """The one quantised tensor of which the operator is an element-wise function, if so."""
    if op.kind not in _ELEMENTWISE or not all(x and x.is_quantised for x in op.inputs + op.outputs):
        return None
    data = {x for x in op.inputs if x.data is None}
    constants = [x.data for x in op.inputs if x.data is not None]
    if len(data) != 1 or any((c != c.flat[0]).any() for c in constants):
        return None
    x = data.pop()
    return x if x.shape == op.outputs[0].shape else None


def _numbers(x: Tensor) -> np.ndarray:
    if x.data is None:
        raise InputError(f"its operand {x.name!r} must be a constant")
    return x.data


def _constant(x: Tensor, arrange: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Any:
    data = _numbers(x)
    if not x.is_quantised:
        return arrange(data.astype(np.float32))
    steps = np.broadcast_to(x.along_axis(x.scales), x.shape)
    codes = data.astype(np.int64) - x.along_axis(x.zeros)
    return Codes(arrange(codes), arrange(steps), Format(int(x.type.partition("INT")[2]), 0))


def _bias(op: Operator, x: Tensor, weight: Tensor, bias: Tensor | None) -> np.ndarray | None:
    if bias is None:
        return None
    if not op.outputs[0].is_quantised:
        return bias.dequantised(_numbers(bias)).astype(np.float32)
    # The kernels add its codes to the sums, whatever scale it states.
    return _numbers(bias) * (x.scale * weight.scales)


def _window(options: Any) -> dict[str, Any]:
    same = options.padding == schema().Padding.SAME
    window = {"strides": [options.strideH, options.strideW]}
    if hasattr(options, "dilationHFactor"):
        window["dilations"] = [options.dilationHFactor, options.dilationWFactor]
    return window | {"auto_pad": "SAME_UPPER" if same else "VALID"}


@operator("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(w: Writer, op: Operator, x: Tensor, weight: Tensor, bias: Any = None) -> str:
    order = (0, 3, 1, 2) if op.kind == "CONV_2D" else (3, 0, 1, 2)
    kernel = _constant(weight, lambda a: a.transpose(order))
    groups = x.shape[3] // weight.shape[order[1]]
    y = w.image("Conv", x, kernel, _bias(op, x, weight, bias), group=groups, **_window(op.options))
    return w.finished(op, y, kernels.convolution, x, weight)


@operator("TRANSPOSE_CONV")
def _transposed(
    w: Writer, op: Operator, shape: Tensor, weight: Tensor, x: Tensor, bias: Any = None
) -> str:
    strides = np.array([op.options.strideH, op.options.strideW])
    wanted, taps = np.array(op.outputs[0].shape[1:3]), np.array(weight.shape[1:3])
    # Its padding is that of the convolution which would take its result to its input.
    before = np.zeros(2, int)
    if op.options.padding == schema().Padding.SAME:
        before = np.maximum((wanted - 1) // strides * strides + taps - wanted, 0) // 2
    after = (np.array(x.shape[1:3]) - 1) * strides + taps - before - wanted
    y = w.image(
        "ConvTranspose",
        x,
        _constant(weight, lambda a: a.transpose(3, 0, 1, 2)),
        _bias(op, x, weight, bias),
        strides=strides.tolist(),
        pads=[*before.tolist(), *after.clip(0).tolist()],
        output_padding=(-after).clip(0).tolist(),
    )
    return w.finished(op, y, kernels.convolution, x, weight)


@operator("FULLY_CONNECTED")
def _dense(w: Writer, op: Operator, x: Tensor, weight: Tensor, bias: Any = None) -> str:
    if op.options and op.options.weightsFormat:
        raise InputError("its weights are shuffled")
    rows = w.reshaped(x, (-1, weight.shape[1]))
    y = w.node("Gemm", rows, _constant(weight), _bias(op, x, weight, bias), transB=1)
    y = w.reshaped(y, op.outputs[0].shape)
    return w.finished(op, y, kernels.dense, x, weight)


@operator("AVERAGE_POOL_2D", "MAX_POOL_2D")
def _pool(w: Writer, op: Operator, x: Tensor) -> str:
    kind = "MaxPool" if op.kind == "MAX_POOL_2D" else "AveragePool"
    taps = [op.options.filterHeight, op.options.filterWidth]
    y = w.image(kind, x, kernel_shape=taps, **_window(op.options))
    return w.finished(op, y, kernels.of_raw_codes)


@operator("MEAN", "SUM", "REDUCE_MAX")
def _reduce(w: Writer, op: Operator, x: Tensor, axes: Tensor) -> str:
    kind = {"MEAN": "ReduceMean", "SUM": "ReduceSum", "REDUCE_MAX": "ReduceMax"}[op.kind]
    over = np.unique(_numbers(axes) % len(x.shape)).astype(np.int64)
    y = w.reshaped(w.node(kind, x, over), op.outputs[0].shape)
    if op.kind == "REDUCE_MAX":
        return y
    divisor = int(np.take(x.shape, over).prod()) if op.kind == "MEAN" else 1
    return w.finished(op, y, kernels.reduction, x, divisor)


@operator("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
def _reshape(w: Writer, op: Operator, x: Tensor, shape: Any = None) -> str:
    return w.reshaped(x, op.outputs[0].shape)


@operator("TRANSPOSE")
def _transpose(w: Writer, op: Operator, x: Tensor, order: Tensor) -> str:
    return w.node("Transpose", x, perm=(_numbers(order) % len(x.shape)).tolist())


@operator("TILE")
def _tile(w: Writer, op: Operator, x: Tensor, repeats: Tensor) -> str:
    return w.node("Tile", x, _numbers(repeats).astype(np.int64))


@operator("BROADCAST_TO")
def _broadcast(w: Writer, op: Operator, x: Tensor, shape: Tensor) -> str:
    return w.node("Expand", x, np.array(op.outputs[0].shape, np.int64))


@operator("GATHER")
def _gather(w: Writer, op: Operator, x: Tensor, places: Tensor) -> str:
    if op.options and op.options.batchDims:
        raise InputError("it picks differently for each sample")
    axis = op.options.axis if op.options else 0
    return w.finished(op, w.node("Gather", x, _numbers(places).astype(np.int64), axis=axis))


@operator("MIRROR_PAD")
def _mirror(w: Writer, op: Operator, x: Tensor, sides: Tensor) -> str:
    repeats_edge = op.options and op.options.mode == schema().MirrorPadMode.SYMMETRIC
    mode: Literal["symmetric", "reflect"] = "symmetric" if repeats_edge else "reflect"
    y = w.reshaped(x, x.shape)
    for axis, pads in enumerate(_numbers(sides)):
        if pads.any():
            y = w.node("Gather", y, np.pad(np.arange(x.shape[axis]), pads, mode), axis=axis)
    return w.finished(op, y)


@operator("PAD", "PADV2")
def _pad(w: Writer, op: Operator, x: Tensor, sides: Tensor, fill: Any = None) -> str:
    value = 0 if fill is None else fill.dequantised(_numbers(fill)).item()
    return w.node("Pad", x, _numbers(sides).T.ravel().astype(np.int64), np.float32(value))


@operator("CONCATENATION")
def _concatenate(w: Writer, op: Operator, *parts: Tensor) -> str:
    y = w.node("Concat", *parts, axis=op.options.axis if op.options else 0)
    return w.finished(op, y)


def _sliced(w: Writer, x: Tensor, y: Tensor, runs: list[slice]) -> str:
    spans = [range(size)[run] for size, run in zip(x.shape, runs, strict=False)]
    # To ONNX, −1 is the last place, and not the one before the first.
    stops = [span.stop if span.stop >= 0 else np.iinfo(np.int32).min for span in spans]
    starts, steps = [span.start for span in spans], [span.step for span in spans]
    operands = (np.array(v, np.int64) for v in (starts, stops, range(len(spans)), steps))
    return w.reshaped(w.node("Slice", x, *operands), y.shape)


@operator("SLICE")
def _slice(w: Writer, op: Operator, x: Tensor, first: Tensor, sizes: Tensor) -> str:
    pairs = zip(_numbers(first), op.outputs[0].shape, strict=True)
    return _sliced(w, x, op.outputs[0], [slice(start, start + size) for start, size in pairs])


@operator("STRIDED_SLICE")
def _strided_slice(w: Writer, op: Operator, x: Tensor, *bounds: Tensor) -> str:
    options, runs = op.options, []
    if options.ellipsisMask or options.newAxisMask or options.offset:
        raise InputError("a slice with an ellipsis, a new axis or an offset is not supported")
    for axis, (start, stop, step) in enumerate(zip(*map(_numbers, bounds), strict=True)):
        start = None if options.beginMask & (1 << axis) else start
        stop = None if options.endMask & (1 << axis) else stop
        if options.shrinkAxisMask & (1 << axis):
            start = (start or 0) % x.shape[axis]
            stop, step = start + 1, 1
        runs.append(slice(start, stop, step))
    return _sliced(w, x, op.outputs[0], runs)


@operator("SPLIT", "SPLIT_V")
def _split(w: Writer, op: Operator, *operands: Tensor) -> list[str]:
    x, axis = operands[::-1] if op.kind == "SPLIT" else operands[::2]
    along, start, names = _numbers(axis).item() % len(x.shape), 0, []
    for y in op.outputs:
        runs = [slice(None)] * along + [slice(start, start + y.shape[along])]
        names.append(_sliced(w, x, y, runs))
        start += y.shape[along]
    return names


@operator("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _blocks(w: Writer, op: Operator, x: Tensor) -> str:
    return w.image(op.kind.title().replace("_", ""), x, blocksize=op.options.blockSize)


@operator("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR")
def _resize(w: Writer, op: Operator, x: Tensor, size: Tensor) -> str:
    corners = bool(op.options and op.options.alignCorners)
    centres = bool(op.options and op.options.halfPixelCenters)
    places = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    shape = np.take(op.outputs[0].shape, _TO_FIRST).astype(np.int64)
    if op.kind == "RESIZE_NEAREST_NEIGHBOR":
        nearest = "round_prefer_ceil" if corners or centres else "floor"
        style = {"mode": "nearest", "nearest_mode": nearest}
        y = w.image("Resize", x, "", "", shape, coordinate_transformation_mode=places, **style)
        return w.finished(op, y)
    factors = shape[2:] / x.shape[1:3]
    if x.is_quantised and (corners or not np.isin(factors, _EXACT_FACTORS).all()):
        raise InputError("in 8 bits it must enlarge by 2 or by 4, without aligned corners")
    y = w.image("Resize", x, "", "", shape, coordinate_transformation_mode=places, mode="linear")
    return w.finished(op, y, kernels.of_raw_codes)


@operator("SOFTMAX", "LOG_SOFTMAX")
def _softmax(w: Writer, op: Operator, x: Tensor) -> str:
    if op.kind == "LOG_SOFTMAX":
        return w.node("LogSoftmax", x)
    beta = op.options.beta
    return w.node("Softmax", x if beta == 1 else w.node("Mul", x, np.float32(beta)))


@operator("ARG_MAX")
def _argmax(w: Writer, op: Operator, x: Tensor, axis: Tensor) -> str:
    return w.node("ArgMax", x, axis=_numbers(axis).item(), keepdims=0)


@operator(*_FUNCTIONS, *_CLIPS, "LEAKY_RELU", "GELU", "SQUARE", "RSQRT")
def _function(w: Writer, op: Operator, x: Tensor) -> str:
    match op.kind:
        case "CAST" if x.is_quantised or not op.outputs[0].type.startswith("FLOAT"):
            raise InputError("only a cast of plain numbers to float is supported")
        case "LEAKY_RELU":
            y = w.node("LeakyRelu", x, alpha=op.options.alpha)
        case "GELU":
            rough = op.options and op.options.approximate
            y = w.node("Gelu", x, approximate="tanh" if rough else "none")
        case "SQUARE":
            y = w.node("Mul", x, x)
        case "RSQRT":
            y = w.node("Reciprocal", w.node("Sqrt", x))
        case kind if kind in _CLIPS:
            y = w.node("Clip", x, *map(np.float32, _CLIPS[kind]))
        case kind:
            y = w.node(_FUNCTIONS[kind], x)
    return w.finished(op, y)


@operator(*_ARITHMETIC)
def _arithmetic(w: Writer, op: Operator, a: Tensor, b: Tensor) -> str:
    if not op.outputs[0].is_quantised:
        y = w.node(_ARITHMETIC[op.kind], a, b)
        y = w.node("Mul", y, y) if op.kind == "SQUARED_DIFFERENCE" else y
        return w.finished(op, y)
    match op.kind:
        case "ADD" | "SUB":
            return w.step(kernels.rescaled_sum(op, a, b, 1 if op.kind == "ADD" else -1), a, b)
        case "MUL":
            return w.step(kernels.product(op, a, b), w.step(Mul(), a, b))
        case "MAXIMUM" | "MINIMUM" if kernels.grid(a) == kernels.grid(b):
            return w.finished(op, w.node(_ARITHMETIC[op.kind], a, b))
        case "PRELU" if b.data is not None:
            above, below = kernels.prelu_above_zero(op, a), kernels.product(op, a, b)
            negative = w.step(replace(kernels.grid(a), high=a.zero), a)
            sloped = w.step(below, w.step(Mul(), negative, b))
            return w.step(kernels.result(op), w.node("Add", w.step(above, a), sloped))
    raise InputError("in 8 bits, one of its operands must be a single constant")
