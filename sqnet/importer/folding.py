"""Passes that leave as few layers as will compute a float model."""

from dataclasses import replace
from typing import Any

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.ops import Add, Concat, Linear, MaxPool, MeanPool, Mul, Unfold, Upsample
from sqnet.importer.moves import settle_moves
from sqnet.importer.net import Net
from sqnet.importer.terms import Affine, Pick, Term, joined

_RELU = Activation("relu")


def drop_identities(net: Net) -> None:
    for term in net.having(Affine):
        if term.op.is_identity:
            net.replace(term, term.inputs[0])


def fold(net: Net) -> None:
    """Leave only the graph's own operators in ``net``, each activation where it costs least."""
    # A scale that stays between a choice of channels and a layer would keep the two apart.
    for term in net.having(Affine):
        if isinstance(term.inputs[0].op, Pick):
            _fold_forward(net, term)
    settle_moves(net)
    drop_identities(net)
    for term in net.having(Affine):
        if made := _with_line(net, term.inputs[0], term.op):
            net.replace(term, made)
    drop_identities(net)
    for term in net.having(Affine):
        _fold_forward(net, term)
    for term in net.having(Affine):
        net.replace(term, _as_layers(term))
    for term in net.having(Concat):
        if merged := _side_by_side(net, term.inputs):
            net.replace(term, merged)
    for term in net.having(Activation):
        _hoist(net, term)


def takes_activation(net: Net, term: Term) -> bool:
    """Whether an activation that uses ``term`` can be part of its layer."""
    return net.has_one_user(term) and bool(term.inputs) and not isinstance(term.op, Activation)


def _with_line(net: Net, term: Term, line: Affine) -> Term | None:
    """``term`` rebuilt to give ``line`` of what it gave, if that costs nothing."""
    if not net.has_one_user(term):
        return None
    count = term.shape.channels
    match op := term.op:
        case Affine():
            both = Affine(op.scale * line.scale, op.shift * line.scale + line.shift)
            return term.inputs[0].then(both, term.origin)
        case Linear() if line.per_channel:
            scale, shift = line.channels(count)
            layer = replace(op, weight=op.weight * scale, bias=op.bias * scale + shift)
            return term.inputs[0].then(layer, term.origin)
        case Concat() if line.per_channel:
            ends = np.cumsum([part.shape.channels for part in term.inputs])
            runs = zip(term.inputs, np.split(np.arange(count), ends[:-1]), strict=True)
            parts: Any = [_with_line(net, part, line.of_channels(count, run)) for part, run in runs]
            return joined(parts, term.origin) if all(parts) else None
        case Unfold() if line.per_channel:
            line = line.of_channels(count, _unfolded_channels(term))
        case Activation(ceiling=float(ceiling)) if line.is_uniform and _commutes(line, _RELU):
            op = replace(op, ceiling=ceiling * np.ravel(line.scale).item())
        case _ if not _commutes(line, op):
            return None
    made = _with_line(net, term.inputs[0], line)
    return made and made.then(op, term.origin)


def _unfolded_channels(unfold: Term) -> np.ndarray:
    """The channel that each of an `Unfold`'s inputs goes to."""
    return np.arange(unfold.inputs[0].shape.channels) % unfold.shape.channels


def _commutes(line: Affine, op: Any) -> bool:
    """Whether ``line`` may come before ``op`` or after it, to the same effect."""
    rising, shifts = bool(np.all(line.scale > 0)), bool(np.any(line.shift))
    match op:
        case MaxPool():
            return line.per_channel and rising
        case MeanPool():
            true_mean = op.divisor == op.window.area and max(op.window.pads) <= 0
            return line.per_channel and (true_mean or not shifts)
        case Upsample():
            return line.per_channel
        case Activation():
            return op.passes_scale and rising and not shifts
    return False


def _fold_forward(net: Net, term: Term) -> None:
    """Give an affine term to the layers that use it, if they can all take it."""
    line, takers = term.op, []
    for user in net.users[term]:
        while net.has_one_user(user) and _commutes(line, user.op):
            (user,) = net.users[user]
        takers.append(user)
    if all(_takes(line, user) for user in takers):
        for user in takers:
            user.op = _after_line(user.op, line, term.shape.channels)
        net.replace(term, term.inputs[0])


def _as_layers(term: Term) -> Term:
    line, result = term.op, term.inputs[0]
    if line.per_channel:
        scale, shift = line.channels(term.shape.channels)
        return result.then(
            Linear(scale.reshape(1, 1, 1, -1), shift, groups=len(scale)), term.origin
        )
    for op, values, neutral in ((Mul(), line.scale, 1), (Add(), line.shift, 0)):
        if np.any(values != neutral):
            result = result.with_constant(op, values * np.ones((1, 1, 1)), term.origin)
    return result


def _takes(line: Affine, term: Term) -> bool:
    if not isinstance(term.op, Linear):
        return False
    window = term.op.window
    if max(window.pads) > 0:  # The padding is zero, not the shift.
        return line.per_channel and not np.any(line.shift)
    return line.per_channel or (window.kernel == term.inputs[0].shape[:2] and not any(window.pads))


def _after_line(layer: Linear, line: Affine, channels: int) -> Linear:
    def for_each_weight(values: Any) -> np.ndarray:
        values = values * np.ones((1, 1, channels))
        by_group = values.reshape(*values.shape[:2], layer.groups, -1).swapaxes(2, 3)
        return np.repeat(by_group, len(layer.bias) // layer.groups, axis=3)

    bias = layer.bias + (layer.weight * for_each_weight(line.shift)).sum(axis=(0, 1, 2))
    return replace(layer, weight=layer.weight * for_each_weight(line.scale), bias=bias)


def _side_by_side(net: Net, parts: list[Term]) -> Term | None:
    """One layer for ``parts`` that are alike but for their weights, as one-vs-rest models are."""
    first = parts[0]
    if not all(net.has_one_user(part) and type(part.op) is type(first.op) for part in parts):
        return None
    match first.op:
        case Activation(slope=float()) if all(part.op == first.op for part in parts):
            merged = _side_by_side(net, [part.inputs[0] for part in parts])
            return merged and merged.then(first.op, first.origin)
        case Linear(window=window):
            kinds = {(part.inputs[0], part.op.window, part.op.groups) for part in parts}
            if kinds == {(first.inputs[0], window, 1)}:
                weight = np.concatenate([part.op.weight for part in parts], axis=3)
                bias = np.concatenate([part.op.bias for part in parts])
                return first.inputs[0].then(Linear(weight, bias, window), first.origin)
    return None


def _hoist(net: Net, term: Term) -> None:
    """Move an activation to the layer that made its values, past those that only move them.

    What those store then needs no sign bit after a ReLU, and is rounded once.
    """
    activation, source, passed = term.op, term.inputs[0], []
    while net.has_one_user(source) and _passes(activation, source.op):
        if isinstance(source.op, Unfold):
            activation = activation.of_channels(_unfolded_channels(source))
        passed.append(source)
        source = source.inputs[0]
    # The last activation stays last, since decisions are taken on its input.
    if passed and takes_activation(net, source) and term is not net.output:
        made = source.then(activation, term.origin)
        for mover in reversed(passed):
            made = made.then(mover.op, mover.origin)
        net.replace(term, made)


def _passes(activation: Activation, op: Any) -> bool:
    match op:
        case MaxPool():
            return activation.kind == "relu"
        case MeanPool(window=window, divisor=1):
            return window.area == 1 and max(window.pads) <= 0
    return isinstance(op, Unfold | Upsample)
