"""Operators that turn scores into probabilities and classes, and scikit-learn's linear models."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.importer.lowering import votes
from sqnet.importer.operators.calls import Call, operator
from sqnet.importer.operators.dense import matmul
from sqnet.importer.operators.elementwise import affine, normalised
from sqnet.importer.operators.layout import labels_of
from sqnet.importer.rearranging import picked
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Both, Shares, Softmax, joined


def _over_channels(x: Tensor, axis: int) -> Tensor:
    """``x``, of a term whose channels lie along ``axis``."""
    x.refuse_batch([axis % x.rank])
    if x.shape[axis] == 1:
        raise InputError("it is over a single value, so its result never changes")
    image = x.image(axis % x.rank)
    return image.tensor(image.term)


@operator("Softmax", "LogSoftmax")
def _softmax(call: Call, x: Tensor) -> Tensor:
    x = _over_channels(x, call.get("axis", -1))
    y = x.of(x.term.then(Softmax(anywhere="ai.onnx.ml" in call.opsets), call.origin))
    return replace(y, holds="logarithm") if call.kind == "LogSoftmax" else y


@operator("ArgMax", after_scores=True)
def _argmax(call: Call, x: Tensor) -> Tensor:
    return replace(_over_channels(x, call.get("axis", 0)), holds="class", mover=call.origin)


@operator("Normalizer")
def _normaliser(call: Call, x: Tensor) -> Tensor:
    if call.text("norm", "MAX") != "L1":
        raise InputError("it is supported only to make probabilities sum to 1")
    return normalised(call, _over_channels(x, -1), Shares(magnitudes=True))


@operator("ZipMap")
def _zip_map(call: Call, x: Tensor) -> Tensor:
    names = next(v for name, v in call.attributes.items() if name.startswith("classlabels") and v)
    return replace(x, labels=labels_of(names))


@operator("SequenceConstruct", any_operands=True)
def _pairs(call: Call, *parts: Tensor) -> Tensor:
    """Both classes' probabilities for each label, as skl2onnx ends a MultiOutputClassifier."""
    if not all(isinstance(x, Tensor) and x.shape[1:] == (2,) for x in parts):
        raise InputError("it is supported only for the probabilities of two classes")
    positives = [picked(x.image(1).term, np.array([1]), call.origin) for x in parts]
    term = joined(positives, call.origin)
    return replace(parts[0].of(term, np.arange(len(parts))[None]), holds="pairs")


@operator("LinearClassifier")
def _linear_classifier(call: Call, x: Tensor) -> list[Tensor]:
    weight = np.reshape(call.get("coefficients"), (-1, x.shape[-1]))
    bias = np.array(call.get("intercepts", [0.0] * len(weight)))
    transform = _transform(call, "NONE", "LOGISTIC", "SOFTMAX")
    mirrored = len(weight) == 2 and not weight.sum(axis=0).any() and not bias.sum()
    if mirrored and transform != "SOFTMAX":
        weight, bias = weight[1:], bias[1:]
    y = affine(call, matmul(call, x, weight.T), np.ones(1), bias)
    if transform != "NONE":
        y = y.of(
            y.term.then(Softmax(anywhere=True) if transform == "SOFTMAX" else Activation("sigmoid"))
        )
    if len(weight) == 1:
        y = y.of(y.term.then(Both(0 if transform == "NONE" else 1)), np.array([[0, 1]]))
    return [replace(_zip_map(call, y), holds="class"), y]


@operator("SVMClassifier")
def _support_vector_classifier(call: Call, x: Tensor) -> list[Tensor]:
    """Only its decision: with two classes, runtimes give its scores the wrong way round."""
    vectors, counts = _support_vectors(call, x), call.get("vectors_per_class")
    coefficients = np.reshape(call.get("coefficients"), (-1, len(vectors)))
    runs = np.split(np.arange(len(vectors)), np.cumsum(counts)[:-1])
    # Of each pair of classes, a positive score is a vote for the first.
    weights = [
        coefficients[j - 1, runs[i]] @ vectors[runs[i]]
        + coefficients[i, runs[j]] @ vectors[runs[j]]
        for i, j in combinations(range(len(counts)), 2)
    ]
    y = affine(call, matmul(call, x, -np.array(weights).T), np.ones(1), -np.array(call.get("rho")))
    term = y.term.then(Both(0)) if len(counts) == 2 else votes(y.term, len(counts))
    return [replace(_zip_map(call, y.of(term, np.arange(len(counts))[None])), holds="class")]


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
    weight = np.array([call.get("coefficients")]) @ _support_vectors(call, x)
    return affine(call, matmul(call, x, weight.T), np.ones(1), np.array(call.get("rho")))


def _support_vectors(call: Call, x: Tensor) -> np.ndarray:
    if call.text("kernel_type", "LINEAR") != "LINEAR":
        raise InputError("it is supported only with a linear kernel")
    return np.reshape(call.get("support_vectors"), (-1, x.shape[-1]))


def _transform(call: Call, *supported: str) -> str:
    if (transform := call.text("post_transform", "NONE")) not in supported:
        raise InputError(f"its {transform} transform is not supported")
    return transform
