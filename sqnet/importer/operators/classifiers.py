"""Operators that turn scores into probabilities and classes, and scikit-learn's linear models."""

from dataclasses import replace

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.importer.operators.calls import Call, operator
from sqnet.importer.operators.dense import matmul
from sqnet.importer.operators.elementwise import affine, shares
from sqnet.importer.operators.layout import labels_of
from sqnet.importer.refusals import LayoutError
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Both, Softmax


def _over_channels(x: Tensor, axis: int) -> Tensor:
    """``x``, of a term whose channels lie along ``axis``."""
    if x.batch > 1 and axis % x.rank == 0:
        raise LayoutError("it mixes the samples of a batch")
    if x.shape[axis] == 1:
        raise InputError("it is over a single value, so its result never changes")
    image = x.image(axis % x.rank)
    return image.tensor(image.term)


@operator("Softmax", "LogSoftmax")
def _softmax(call: Call, x: Tensor) -> Tensor:
    x = _over_channels(x, call.get("axis", -1))
    y = x.of(x.term.then(Softmax(), call.origin))
    return replace(y, holds="logarithm") if call.kind == "LogSoftmax" else y


@operator("ArgMax", after_scores=True)
def _argmax(call: Call, x: Tensor) -> Tensor:
    return replace(_over_channels(x, call.get("axis", 0)), holds="class", mover=call.origin)


@operator("Normalizer")
def _normaliser(call: Call, x: Tensor) -> Tensor:
    if call.text("norm", "MAX") != "L1":
        raise InputError("it is supported only to make probabilities sum to 1")
    return shares(call, _over_channels(x, -1))


@operator("ZipMap")
def _zip_map(call: Call, x: Tensor) -> Tensor:
    names = next(v for name, v in call.attributes.items() if name.startswith("classlabels") and v)
    return replace(x, labels=labels_of(names))


@operator("LinearClassifier")
def _linear_classifier(call: Call, x: Tensor) -> list[Tensor]:
    weight = np.reshape(call.get("coefficients"), (-1, x.shape[-1]))
    return _classified(call, x, weight, np.array(call.get("intercepts", [0.0] * len(weight))))


@operator("SVMClassifier")
def _support_vector_classifier(call: Call, x: Tensor) -> list[Tensor]:
    if len(call.get("rho")) > 1 or call.get("prob_a"):
        raise InputError("it is supported only for two classes and without probabilities")
    weight, bias = _support_vectors(call, x)
    # Its score is for the first class.
    return _classified(call, x, -weight, -bias)


def _classified(call: Call, x: Tensor, weight: np.ndarray, bias: np.ndarray) -> list[Tensor]:
    transform = _transform(call, "NONE", "LOGISTIC", "SOFTMAX")
    mirrored = len(weight) == 2 and not weight.sum(axis=0).any() and not bias.sum()
    if mirrored and transform != "SOFTMAX":
        weight, bias = weight[1:], bias[1:]
    y = affine(call, matmul(call, x, weight.T), np.ones(1), bias)
    if transform != "NONE":
        y = y.of(y.term.then(Softmax() if transform == "SOFTMAX" else Activation("sigmoid")))
    if len(weight) == 1:
        y = y.of(y.term.then(Both(0 if transform == "NONE" else 1)), np.array([[0, 1]]))
    return [replace(_zip_map(call, y), holds="class"), y]


@operator("LinearRegressor")
def _linear_regressor(call: Call, x: Tensor) -> Tensor:
    _transform(call, "NONE")
    weight = np.reshape(call.get("coefficients"), (call.get("targets", 1), -1))
    return affine(call, matmul(call, x, weight.T), np.ones(1), np.array(call.get("intercepts", 0)))


@operator("SVMRegressor")
def _support_vector_regressor(call: Call, x: Tensor) -> Tensor:
    _transform(call, "NONE")
    if call.get("one_class"):
        raise InputError("one-class models are not supported")
    weight, bias = _support_vectors(call, x)
    return affine(call, matmul(call, x, weight.T), np.ones(1), bias)


def _support_vectors(call: Call, x: Tensor) -> tuple[np.ndarray, np.ndarray]:
    if call.text("kernel_type", "LINEAR") != "LINEAR":
        raise InputError("it is supported only with a linear kernel")
    vectors = np.reshape(call.get("support_vectors"), (-1, x.shape[-1]))
    return np.array([call.get("coefficients")]) @ vectors, np.array(call.get("rho"))


def _transform(call: Call, *supported: str) -> str:
    if (transform := call.text("post_transform", "NONE")) not in supported:
        raise InputError(f"its {transform} transform is not supported")
    return transform
