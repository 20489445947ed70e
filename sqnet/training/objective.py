"""What training minimises, in JAX: any graph's loss, in float or with its formats in the loop.

Nodes are JAX pytrees whose leaves are the weights, so graphs of one structure share compiled code.
A `Layer` here holds float weights, and is rounded to its formats on the way through.
"""

from dataclasses import fields, replace
from typing import NamedTuple, assert_never, get_args

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sqnet.data.dataset import Target
from sqnet.golden.floating import Array, activate, apply
from sqnet.graph.formats import Format, Rounding
from sqnet.graph.network import INPUT, Node
from sqnet.graph.ops import Linear, Op
from sqnet.graph.quantised import Layer
from sqnet.training.coordinates import Centre, response
from sqnet.training.recipes import Loss, Recipe

jax.tree_util.register_dataclass(Linear, ["weight", "bias"], ["window", "groups"])
for _op in set(get_args(Op)) - {Linear}:
    jax.tree_util.register_static(_op)
for _node in (Node, Layer):
    jax.tree_util.register_dataclass(
        _node, ["op"], [f.name for f in fields(_node) if f.name != "op"]
    )

#: Final activations that make each score a probability, and the gain from accumulator to logit.
LOGIT_GAINS = {"sigmoid": 1, "logsqnl": 2, "tanh": 2}
#: What a signed digit costs beside a bit of length, and the longest weights whose digits count.
DIGIT_COST, COSTED_BITS = 0.3, 8


class FixedPoint(NamedTuple):
    """What a quantised graph has beside its layers."""

    input_format: Format
    rounding: Rounding


class Goal(NamedTuple):
    """What a graph's result is trained towards."""

    target: Target
    #: Of the result. A mask has classes in each pixel.
    channels: int
    #: The size of an ordinary error in values, so that their unit does not weigh the penalties.
    unit: float = 1.0


class Batch(NamedTuple):
    x: Array
    y: Array
    #: Dropout's factors for the last layer's inputs.
    keep: Array


def snap(x: Array, fmt: Format | None, rounding: Rounding) -> Array:
    """``x`` as the hardware narrows it. Gradients pass the rounding, but not the saturation."""
    if fmt is None:
        return x
    inside = jnp.clip(x, fmt.min * fmt.step, fmt.max * fmt.step)
    half = 0.5 if rounding == "nearest" else 0.0
    exact = jnp.floor(inside / fmt.step + half) * fmt.step
    return _through(exact, inside)


def _through(value: Array, surrogate: Array) -> Array:
    """Exactly ``value``, with the gradient of ``surrogate``."""
    return jax.lax.stop_gradient(value) + (surrogate - jax.lax.stop_gradient(surrogate))


def rounded(
    nodes: tuple[Node, ...], centres: dict[str, Centre], fixed: FixedPoint | None
) -> tuple[Node, ...]:
    """``nodes`` with their parameters in their formats. One that saturates can still come back."""

    def narrowed(node: Node) -> Node:
        if not (fixed and isinstance(node, Layer) and isinstance(op := node.op, Linear)):
            return node
        weight = _through(snap(op.weight, node.weight_format, fixed.rounding), op.weight)
        # The bias offsets the mean response of the weights as they are used, that is, rounded.
        bias = op.bias + response(op.weight - weight, centres[node.name].mean)
        bias = _through(snap(bias, node.bias_format, fixed.rounding), bias)
        return replace(node, op=replace(op, weight=weight, bias=bias))

    return tuple(map(narrowed, nodes))


def accumulators(nodes: tuple[Node, ...], x: Array, keep: Array, fixed: FixedPoint | None) -> Array:
    """The last node's (samples, values) before its activation."""
    tensors = {INPUT: snap(x, *fixed) if fixed else x}
    for node in nodes[:-1]:
        value = apply(node.op, *(tensors[name] for name in node.inputs), xp=jnp)
        if fixed and isinstance(node, Layer):
            value = activate(node.activation, snap(value, node.pre, fixed.rounding), jnp)
            tensors[node.name] = snap(value, node.out, fixed.rounding)
        else:
            tensors[node.name] = activate(node.activation, value, jnp)
    first, *others = (tensors[name] for name in nodes[-1].inputs)
    return apply(nodes[-1].op, first * keep, *others, xp=jnp).reshape(len(x), -1)


def targets(y: Array, goal: Goal, smoothing: float) -> Array:
    """The probabilities or the values that the truth ``y`` asks for."""
    match goal.target:
        case "classes" if goal.channels > 1:
            return optax.smooth_labels(jax.nn.one_hot(y, goal.channels), smoothing)
        case "classes" | "labels" | "masks":
            return y.reshape(len(y), -1) * (1 - smoothing) + smoothing / 2
        case "values" | "inputs":
            return y
        case target:
            assert_never(target)


def beliefs(last: Node, z: Array, goal: Goal) -> Array:
    """The probabilities or values that the ``last`` node's accumulators ``z`` stand for."""
    if goal.target in ("values", "inputs"):
        return _activated(last, z, goal)
    if gain := _logit_gain(last, goal):
        return jax.nn.sigmoid(z * gain)
    return jax.nn.softmax(_by_pixel(z, goal)).reshape(z.shape)


def losses(last: Node, z: Array, wanted: Array, loss: Loss, goal: Goal) -> Array:
    """Each sample's loss against what is ``wanted``."""
    if goal.target in ("values", "inputs"):
        return optax.l2_loss((_activated(last, z, goal) - wanted) / goal.unit).mean(axis=1)
    if loss == "squared":
        errors = optax.l2_loss(_activated(last, z, goal), wanted)
        return _by_pixel(errors, goal).sum(axis=2).mean(axis=1)
    if gain := _logit_gain(last, goal):
        return optax.sigmoid_binary_cross_entropy(z * gain, wanted).mean(axis=1)
    return optax.softmax_cross_entropy(_by_pixel(z, goal), _by_pixel(wanted, goal)).mean(axis=1)


def _by_pixel(values: Array, goal: Goal) -> Array:
    return values.reshape(len(values), -1, goal.channels)


def _activated(last: Node, z: Array, goal: Goal) -> Array:
    return activate(last.activation, _by_pixel(z, goal), jnp).reshape(z.shape)


def _logit_gain(last: Node, goal: Goal) -> int:
    """Zero where the scores are not each a probability, and so compete through a softmax."""
    if last.activation and last.activation.kind in LOGIT_GAINS:
        return LOGIT_GAINS[last.activation.kind]
    return 1 if goal.channels == 1 or goal.target == "labels" else 0


def penalty(
    nodes: tuple[Node, ...], recipe: Recipe, samples: Array, fixed: FixedPoint | None
) -> Array:
    """What the weights themselves add to the mean loss over ``samples``."""
    squares = sum(jnp.square(node.op.weight).sum() for node in nodes if isinstance(node.op, Linear))
    cost = recipe.l2 * squares / (2 * samples)
    return cost + recipe.area_cost * area(nodes, fixed) if fixed else cost


def area(nodes: tuple[Node, ...], fixed: FixedPoint) -> Array:
    """A smooth measure of the adders that constant weights need.

    Each weight costs its input's width times its own length in bits, plus a little for each
    non-zero signed digit. Digits alone would trap weights at powers of two, short of zero.
    """
    codes = np.arange(2**COSTED_BITS + 1)
    # The bits in which n and 3n differ are the non-zero digits of n's signed-digit form.
    digits = np.bitwise_count(codes ^ (3 * codes))
    formats, total = {INPUT: fixed.input_format}, jnp.zeros(())
    for node in nodes:
        assert isinstance(node, Layer)
        formats[node.name] = node.out
        if isinstance(node.op, Linear) and node.weight_format:
            size = jnp.abs(node.op.weight) / node.weight_format.step
            cost = jnp.log2(1 + size) + DIGIT_COST * jnp.interp(size, codes, digits)
            total += formats[node.inputs[0]].bits * cost.sum()
    return total
