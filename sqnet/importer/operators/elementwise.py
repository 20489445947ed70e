"""Operators that treat each value on its own."""

from typing import Any

import numpy as np
from onnx import TensorProto

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Linear, Window
from sqnet.importer import formulas
from sqnet.importer.operators.calls import Call, operator
from sqnet.importer.tensors import Tensor, align
from sqnet.importer.terms import Affine, Both, Fill, Shares, Softmax, Term

_FLOATS = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16}


@operator("Identity", "Dropout", after_scores=True)
def _identity(call: Call, x: Tensor, ratio: Any = None, training: Any = None) -> Tensor:
    _refuse_training(training)
    return x


def _refuse_training(training: Any) -> None:
    if training:
        raise InputError("it is in training mode; export the model after calling eval()")


@operator(*formulas.ELEMENTWISE - {"Cast", "CastLike"}, any_operands=True)
def _elementwise(call: Call, *operands: Any) -> Tensor:
    full, lined_up = align(operands)
    if call.kind == "Div" and (shares := _as_shares(*lined_up)):
        return normalised(call, full, shares)
    formula = formulas.Formula(call.kind, tuple(lined_up), lambda *xs: call.evaluate(*xs)[0])
    inputs = [x for x in lined_up if isinstance(x, Term)]
    return full.of(Term(formula, inputs, full.term.shape, call.origin, formulas.curves(formula)))


@operator("Cast", after_scores=True)
def _cast(call: Call, x: Tensor) -> Tensor:
    return x if call.get("to") in _FLOATS or x.holds == "class" else _elementwise(call, x)


@operator("CastLike", any_operands=True)
def _cast_like(call: Call, x: Any, like: Any) -> Any:
    return x if isinstance(x, Tensor) else x.astype(np.float32)


def _as_shares(parts: Any, total: Any) -> Shares | None:
    """What ``parts / total`` is, if ``total`` sums the channels of ``parts``."""
    if not (isinstance(parts, Term) and isinstance(total, Term) and isinstance(total.op, Linear)):
        return None
    layer, summed = total.op, total.inputs[0]
    if layer.window != Window() or (layer.weight != 1).any() or layer.bias.tolist() != [0]:
        return None
    if np.array_equal(summed.curves.get(parts, ()), np.abs(formulas.GRID)):
        return Shares(magnitudes=True)
    return Shares() if summed is parts else None


def normalised(call: Call, x: Tensor, shares: Shares) -> Tensor:
    if isinstance(x.term.op, Softmax | Shares) or x.term.op == Both(1):
        return x
    return x.of(x.term.then(shares, call.origin))


@operator("BatchNormalization")
def _batch_norm(call: Call, x: Tensor, *constants: np.ndarray) -> Tensor:
    _refuse_training(call.get("training_mode"))
    trailing = [1] * (x.rank - 2)
    gain, bias, mean, variance = (c.astype(float).reshape(-1, *trailing) for c in constants)
    scale = gain / np.sqrt(variance + call.get("epsilon", 1e-5))
    return affine(call, x, scale, bias - mean * scale)


@operator("Scaler")
def _scaler(call: Call, x: Tensor) -> Tensor:
    scale = np.array(call.get("scale", 1.0))
    return affine(call, x, scale, -scale * call.get("offset", 0.0))


def affine(call: Call, x: Tensor, scale: np.ndarray, shift: np.ndarray) -> Tensor:
    full, (term, scale, shift) = align([x, scale, shift])
    return full.of(term.then(Affine(scale, shift), call.origin))


@operator("Imputer")
def _imputer(call: Call, x: Tensor) -> Tensor:
    kind = "float" if call.get("imputed_value_floats") else "int64"
    full, (term, fills) = align([x, np.array(call.get(f"imputed_value_{kind}s"))])
    marker = call.get(f"replaced_value_{kind}", 0)
    return full.of(term.then(Fill(fills.ravel(), marker), call.origin))
