"""What each ONNX operator makes of the model's data. To support another, add a function here."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Linear, MaxPool, MeanPool, Shape, Window
from sqnet.importer import formulas
from sqnet.importer.tensors import FIRST, LAST, LayoutError, Tensor, align, places
from sqnet.importer.terms import MAX_WEIGHTS, Affine, Padding, Softmax, Term, within

_FLOATS = {getattr(onnx.TensorProto, name) for name in ("FLOAT", "DOUBLE", "FLOAT16")}


class Call:
    """One ONNX node."""

    def __init__(self, node: onnx.NodeProto, opsets: dict[str, int]) -> None:
        self.node, self.opsets = node, opsets
        standard = node.domain in ("", "ai.onnx", "ai.onnx.ml")
        self.kind = node.op_type if standard else f"{node.domain}.{node.op_type}"
        self.origin = f"{self.kind} {node.name or node.output[0]!r}"

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {a.name: onnx.helper.get_attribute_value(a) for a in self.node.attribute}

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def evaluate(self, *operands: np.ndarray | None) -> list[np.ndarray]:
        """The node's results on constants, by ONNX's own reference implementation."""
        # Inputs are renamed because one tensor may be several operands.
        node = onnx.NodeProto()
        node.CopyFrom(self.node)
        node.input[:] = ["" if x is None else f"sqnet:{i}" for i, x in enumerate(operands)]
        feeds = {name: x for name, x in zip(node.input, operands, strict=True) if name}
        return [np.asarray(y) for y in ReferenceEvaluator(node, self.opsets).run(None, feeds)]


#: An operator's function takes the call, then its operands: the first is a `Tensor` and the rest
#: are constants, unless the operator is in `ANY_OPERANDS`.
OPERATORS: dict[str, Callable[..., Any]] = {}
ANY_OPERANDS = {*formulas.ELEMENTWISE, "Concat", "Gather", "ArrayFeatureExtractor"}
_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Slice")
#: The operators that may follow a decision or a logarithm of the scores.
AFTER_SCORES = {*_VIEWS, "Identity", "Cast", "Shape", "ArgMax", "Gather", "ArrayFeatureExtractor"}


def operator(*kinds: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        OPERATORS.update(dict.fromkeys(kinds, function))
        return function

    return register


@operator("Identity", "Dropout")
def _identity(call: Call, x: Tensor, ratio: Any = None, training: Any = None) -> Tensor:
    if training:
        raise InputError("it is in training mode; export the model after calling eval()")
    return x


@operator("Shape", "Size")
def _shape(call: Call, x: Tensor) -> np.ndarray:
    return call.evaluate(np.broadcast_to(0, x.shape))[0]


@operator(*_VIEWS)
def _view(call: Call, x: Tensor, *constants: np.ndarray) -> Tensor:
    if x.holds == "class":
        return x
    moved = x.moved(call.evaluate(x.batched(), *constants)[0])
    picks = call.kind in ("Slice", "Gather")
    if picks and not np.array_equal(np.sort(x.index, None), np.sort(moved.index, None)):
        raise InputError("it picks out part of a tensor")
    return moved


@operator("Gather", "ArrayFeatureExtractor")
def _gather(call: Call, x: Any, picks: Any) -> Tensor:
    if isinstance(picks, Tensor) and picks.holds == "class" and isinstance(x, np.ndarray):
        return replace(picks, labels=_labels(x.ravel().tolist()))
    if isinstance(picks, Tensor):
        raise InputError("it looks values up by the data")
    return _view(call, x, picks)


@operator(*formulas.ELEMENTWISE)
def _elementwise(call: Call, *operands: Any) -> Tensor | np.ndarray:
    x = operands[0]
    if call.kind == "CastLike":
        return x if isinstance(x, Tensor) else x.astype(np.float32)
    if call.kind == "Cast" and (call.get("to") in _FLOATS or x.holds == "class"):
        return x
    full = align([x for x in operands if x is not None])
    formula = formulas.Formula(
        call.kind,
        tuple(
            x.term if isinstance(x, Tensor) else x if x is None else full.spread(x)
            for x in operands
        ),
    )
    inputs = [x for x in formula.operands if isinstance(x, Term)]
    curves = formulas.curves(formula, lambda *values: call.evaluate(*values)[0])
    return full.of(Term(formula, inputs, full.term.shape, call.origin, curves))


@operator("BatchNormalization")
def _batch_norm(call: Call, x: Tensor, *constants: np.ndarray) -> Tensor:
    _identity(call, x, training=call.get("training_mode"))
    trailing = [1] * (x.index.ndim - 2)
    gain, bias, mean, variance = (c.astype(float).reshape(-1, *trailing) for c in constants)
    scale = gain / np.sqrt(variance + call.get("epsilon", 1e-5))
    return _affine(call, x, scale, bias - mean * scale)


@operator("Scaler")
def _scaler(call: Call, x: Tensor) -> Tensor:
    scale = np.array(call.get("scale", 1.0))
    return _affine(call, x, scale, -scale * call.get("offset", 0.0))


def _affine(call: Call, x: Tensor, scale: np.ndarray, shift: np.ndarray) -> Tensor:
    x = align([x, scale, shift])
    return x.of(x.term.then(Affine(x.spread(scale), x.spread(shift)), call.origin))


@operator("MatMul")
def _matmul(call: Call, x: Tensor, weight: np.ndarray) -> Tensor:
    """A dense layer on all of a sample, or on the channels of each pixel."""
    shape, rows = x.term.shape, x.index.reshape(-1, x.index.shape[-1])
    if weight.ndim not in (1, 2) or len(weight) != rows.shape[1]:
        raise InputError(f"weights of shape {weight.shape} do not suit an input of {x.shape}")
    pixels = rows[:, :1] // shape.channels if len(rows) > 1 else 0
    order = rows - pixels * shape.channels
    window = Window() if len(rows) > 1 else Window(shape[:2])
    if (
        not x.is_whole
        or rows.shape[1] != window.area * shape.channels
        or (order != order[0]).any()
        or order.min() < 0
        or order.max() >= rows.shape[1]
    ):
        raise LayoutError("it must take a whole sample, or the channels of each pixel")
    kernel = weight[np.argsort(order[0])].astype(float).reshape(*window.kernel, shape.channels, -1)
    outputs = kernel.shape[-1]
    index = pixels * outputs + np.arange(outputs, dtype=np.int32)
    term = x.term.then(Linear(kernel, np.zeros(outputs), window), call.origin)
    return x.of(term, index.reshape(x.index.shape[:-1] + weight.shape[1:]))


@operator("Gemm")
def _gemm(call: Call, x: Tensor, weight: np.ndarray, bias: np.ndarray | None = None) -> Tensor:
    if call.get("transA"):
        x = x.moved(x.batched().T)
    weight = weight.astype(float) * call.get("alpha", 1.0)
    y = _matmul(call, x, weight.T if call.get("transB") else weight)
    return y if bias is None else _affine(call, y, np.ones(1), bias * call.get("beta", 1.0))


@operator("Pad")
def _pad(call: Call, x: Tensor, pads: np.ndarray, value: Any = None, axes: Any = None) -> Tensor:
    mode = call.get("mode", b"constant").decode()
    if mode not in ("constant", "edge") or (pads < 0).any():
        raise InputError(f"it pads by {pads.tolist()} in {mode} mode; use constant padding")
    sides = np.zeros((2, x.index.ndim), int)
    sides[:, slice(None) if axes is None else axes] = pads.reshape(2, -1)
    if not sides.any():
        return x
    for layout in (FIRST, LAST):
        if x.lies(layout) and not sides[:, [0, layout[2] + 1]].any():
            border = tuple(sides[:, [layout[0] + 1, layout[1] + 1]].ravel().tolist())
            fill = None if mode == "edge" else 0.0 if value is None else value.item()
            term = x.term.then(Padding(border, fill), call.origin)
            return x.image(term) if layout is FIRST else x.of(term, places(term.shape)[None])
    raise LayoutError("it must pad the rows and columns of an image")


def _windowed(call: Call, x: Tensor, kernel: Any) -> tuple[Term, Window, bool]:
    """The node's input and window, with any Pad before it taken in, and whether a mean over that
    window would divide by less than its area somewhere."""
    if len(kernel) != 2:
        raise InputError(f"its window is {len(kernel)}-D; only 2-D windows are supported")
    if not x.lies(FIRST):
        raise LayoutError("it needs an image, but its input was reshaped from something else")
    term, size, kernel = x.term, np.array(x.term.shape[:2]), np.array(kernel)
    stride = np.array(call.get("strides", (1, 1)))
    before, after = np.reshape(call.get("pads", (0, 0, 0, 0)), (2, 2))
    if (auto := call.get("auto_pad", b"NOTSET")).startswith(b"SAME"):
        total = np.maximum((size - 1) // stride * stride + kernel - size, 0)
        before = (total + (auto == b"SAME_LOWER")) // 2
        after = total - before
    if min(*before, *after, *(stride - 1), *(kernel - 1)) < 0:
        raise InputError("its pads, strides or kernel are negative or empty")
    room = size + before + after - kernel
    last = room // stride * stride
    if call.get("ceil_mode"):
        last += stride * ((last < room) & (last + stride < size + before))
    reached = np.maximum(last + kernel - size - before, 0)
    short = (reached > after).any() if call.get("count_include_pad") else any([*before, *reached])
    pads = np.concatenate([before, reached])
    if isinstance(term.op, Padding):
        value, source = term.op.value, term.inputs[0]
        harmless = value == 0
        if call.kind == "MaxPool":
            harmless = (
                value is None or value < -1e30 or (value <= 0 and formulas.never_negative(source))
            )
        if harmless:
            term, pads = source, pads + term.op.pads
    if call.kind != "Conv" and (pads >= np.tile(kernel, 2)).any():
        raise InputError("its padding is as wide as its window")
    return term, Window(*(tuple(pair.tolist()) for pair in (kernel, stride, pads))), bool(short)


@operator("Conv")
def _conv(call: Call, x: Tensor, weight: np.ndarray, bias: np.ndarray | None = None) -> Tensor:
    """Groups and dilation become zeros in an ordinary kernel."""
    outputs, inputs, *taps = weight.shape
    groups, gaps = call.get("group", 1), call.get("dilations", [1] * len(taps))
    term, window, _ = _windowed(
        call, x, [(n - 1) * gap + 1 for n, gap in zip(taps, gaps, strict=True)]
    )
    within(window.area * inputs * groups * outputs, MAX_WEIGHTS, "weights")
    kernel = np.zeros((*window.kernel, groups, inputs, groups, outputs // groups))
    for group, part in enumerate(np.split(weight, groups)):
        kernel[:: gaps[0], :: gaps[1], group, :, group] = part.transpose(2, 3, 1, 0)
    bias = np.zeros(outputs) if bias is None else bias.astype(float)
    op = Linear(kernel.reshape(*window.kernel, -1, outputs), bias, window)
    return x.image(term.then(op, call.origin))


@operator("MaxPool", "AveragePool")
def _pool(call: Call, x: Tensor) -> Tensor:
    if set(call.get("dilations", [1])) != {1}:
        raise InputError("dilated pooling is not supported")
    term, window, short = _windowed(call, x, call.get("kernel_shape"))
    if call.kind == "MaxPool":
        return x.image(term.then(MaxPool(window), call.origin))
    if short:
        raise InputError(
            "it leaves padding out of its count, so its divisor changes at the edges; "
            "pool without padding, or with count_include_pad and no ceil_mode"
        )
    return x.image(term.then(MeanPool(window, window.area), call.origin))


@operator("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax", "ReduceSum")
def _reduce(call: Call, x: Tensor, axes: Any = None) -> Tensor:
    rank, shape = x.index.ndim, x.term.shape
    axes = range(2, rank) if call.kind.startswith("Global") else call.get("axes", axes)
    if axes is None or not len(axes):
        axes = () if call.get("noop_with_empty_axes") else range(rank)
    axes = tuple(int(axis) % rank for axis in axes)
    if x.batch > 1 and 0 in axes:
        raise LayoutError("it mixes the samples of a batch")
    coordinates = np.unravel_index(x.index, shape)
    over = [bool(np.ptp(c, axes).any()) for c in coordinates]
    spans = Shape(*(size if reduced else 1 for size, reduced in zip(shape, over, strict=True)))
    count = math.prod(x.index.shape[axis] for axis in axes)
    if not x.is_whole or count != math.prod(spans):
        raise LayoutError("it must reduce whole rows, columns or channels")
    window, divisor = Window(spans[:2]), 1 if call.kind == "ReduceSum" else count
    op: Any = MaxPool(window) if "Max" in call.kind else MeanPool(window, divisor)
    if over[2] and "Max" in call.kind:
        raise LayoutError("a maximum over channels is not supported")
    if over[2]:
        op = Linear(np.full((*spans, 1), 1 / divisor), np.zeros(1), window)
    term = x.term.then(op, call.origin) if count > 1 else x.term
    corners = tuple(c.min(axes, keepdims=bool(call.get("keepdims", 1))) for c in coordinates)
    return x.of(term, np.asarray(places(term.shape)[corners]))


def _scores(call: Call, x: Tensor, axis: int) -> None:
    count = x.term.shape.channels
    if x.term.shape.pixels != 1 or x.index.shape[axis] != count or not x.is_whole:
        raise LayoutError("it is supported only over the model's final vector of scores")
    if count == 1:
        raise InputError("it is over a single value, so its result never changes")


@operator("Softmax", "LogSoftmax")
def _softmax(call: Call, x: Tensor) -> Tensor:
    _scores(call, x, call.get("axis", -1))
    y = x.of(x.term.then(Softmax(), call.origin))
    return replace(y, holds="logarithm") if call.kind == "LogSoftmax" else y


@operator("ArgMax")
def _argmax(call: Call, x: Tensor) -> Tensor:
    if x.is_whole or x.term.shape != (1, 1, 1):
        _scores(call, x, call.get("axis", 0))
    return replace(x, holds="class")


@operator("Concat")
def _concat(call: Call, *parts: Any) -> Tensor:
    """Only ``[1 - p, p]``, which is how a classifier with one output gives two probabilities."""
    if len(parts) == 1:
        return parts[0]
    if len(parts) == 2 and all(isinstance(x, Tensor) and x.index.size == 1 for x in parts):
        rest, p = parts
        if np.allclose(rest.term.curves.get(p.term, np.nan), 1 - formulas.GRID):
            return _both_classes(p)
    raise InputError("joining tensors is not supported; add them instead")


def _both_classes(p: Tensor) -> Tensor:
    return p.of(p.term, np.zeros((1, 2), np.int32))


@operator("LinearClassifier")
def _linear_classifier(call: Call, x: Tensor) -> list[Tensor]:
    transform = call.get("post_transform", b"NONE").decode()
    if transform not in ("NONE", "LOGISTIC", "SOFTMAX"):
        raise InputError(f"its {transform} transform is not supported")
    weight = np.reshape(call.get("coefficients"), (-1, x.index.shape[-1]))
    bias = np.array(call.get("intercepts", [0.0] * len(weight)))
    mirrored = len(weight) == 2 and not weight.sum(axis=0).any() and not bias.sum()
    if mirrored and transform != "SOFTMAX":
        weight, bias = weight[1:], bias[1:]
    y = _affine(call, _matmul(call, x, weight.T), np.ones(1), bias)
    if transform != "NONE":
        y = y.of(y.term.then(Softmax() if transform == "SOFTMAX" else Activation("sigmoid")))
    y = _zip_map(call, _both_classes(y) if len(weight) == 1 else y)
    return [replace(y, holds="class"), y]


@operator("Normalizer")
def _normaliser(call: Call, x: Tensor) -> Tensor:
    pair = not x.is_whole and x.index.size == 2
    if call.get("norm") != b"L1" or not (pair or isinstance(x.term.op, Softmax)):
        raise InputError("it is supported only on probabilities that already sum to 1")
    return x


@operator("ZipMap")
def _zip_map(call: Call, x: Tensor) -> Tensor:
    names = next(v for name, v in call.attributes.items() if name.startswith("classlabels") and v)
    return replace(x, labels=_labels(names))


def _labels(names: list[Any]) -> tuple[str, ...]:
    return tuple(name.decode() if isinstance(name, bytes) else str(name) for name in names)
