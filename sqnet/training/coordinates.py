"""The numbers that the optimiser moves, and how they become a graph's weights.

A layer learns far sooner when its input has mean zero and deviation one. Batch normalisation
arranges that, but ties a batch's images together, so that they cannot go through the cache one at
a time. Here each layer's input is measured once, and the standardisation is folded into its
weights before every step. What is trained is therefore always the plain graph, on raw inputs with
zero padding, and nothing is left to fold afterwards.
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from sqnet.golden.floating import Array, activate, apply
from sqnet.graph.network import INPUT, Node
from sqnet.graph.ops import Linear

N = TypeVar("N", bound=Node)

#: For each `Linear` node, its weights as (inputs, outputs) above one row of biases.
Matrices = dict[str, Array]


class Centre(NamedTuple):
    """Of a layer's input: each channel's mean, and one deviation for them all."""

    mean: Array
    deviation: Array


def start(
    nodes: tuple[Node, ...], x: np.ndarray | None, *, fresh: bool
) -> tuple[Matrices, dict[str, Centre]]:
    """The matrices to train, and the centres measured on samples ``x`` if there are any.

    ``fresh`` weights are random ones, drawn for standardised inputs. Others keep their meaning.
    """
    matrices, centres, tensors = {}, {}, {INPUT: x}
    for place, node in enumerate(nodes):
        op, inputs = node.op, [tensors.get(name) for name in node.inputs]
        if isinstance(op, Linear):
            mean, deviation = np.zeros(op.weight.shape[2] * op.groups), 1.0
            if (seen := inputs[0]) is not None:
                mean = seen.mean(axis=(0, 1, 2), dtype=float)
                # A constant input differs from its mean only by rounding, which must not be raised.
                deviation = np.sqrt(np.square(seen - mean).mean())
                deviation = deviation if deviation > 1e-5 * np.abs(mean).max() else 1.0
            weight, bias = op.weight, op.bias
            if not fresh:
                weight, bias = weight * deviation, bias + response(weight, mean)
            matrices[node.name] = np.vstack([weight.reshape(-1, len(bias)), bias], dtype=np.float32)
            centres[node.name] = Centre(mean.astype(np.float32), np.float32(deviation))
            op = _linear(op, matrices[node.name], centres[node.name])
        if x is not None:
            tensors[node.name] = activate(node.activation, apply(op, *inputs))
            tensors = {
                name: tensors.get(name) for later in nodes[place + 1 :] for name in later.inputs
            }
    return matrices, centres


def fold(nodes: tuple[N, ...], matrices: Matrices, centres: dict[str, Centre]) -> tuple[N, ...]:
    """``nodes`` with the weights that ``matrices`` stand for."""
    return tuple(
        replace(node, op=_linear(node.op, matrices[node.name], centres[node.name]))
        if isinstance(node.op, Linear)
        else node
        for node in nodes
    )


def _linear(op: Linear, matrix: Array, centre: Centre) -> Linear:
    weight = matrix[:-1].reshape(op.weight.shape) / centre.deviation
    return replace(op, weight=weight, bias=matrix[-1] - response(weight, centre.mean))


def response(weight: Array, mean: Array) -> Array:
    """What ``weight`` makes of an input that is ``mean`` everywhere."""
    *_, inputs, outputs = weight.shape
    by_group = mean.reshape(-1, inputs).T
    seen = by_group.repeat(outputs // by_group.shape[1], axis=1)
    return (weight * seen).sum(axis=(0, 1, 2))
