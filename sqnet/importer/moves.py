"""Choices of channels, borders and crops: folded into a layer nearby, or else made layers."""

from dataclasses import replace
from functools import reduce

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Add, Concat, Linear, MaxPool, MeanPool, Upsample, Window, Windowed
from sqnet.importer.limits import MAX_WEIGHTS, within
from sqnet.importer.net import Net, never_negative
from sqnet.importer.refusals import UnsupportedError
from sqnet.importer.resampling import Sampling, resampled
from sqnet.importer.terms import Affine, Padding, Pick, Term

#: Exporters pad a max-pool with −∞ or with the lowest finite number of its type.
_LOWEST = float(np.finfo(np.float16).min)


def settle_moves(net: Net) -> None:
    """Leave no `Pick` and no `Padding` in ``net``."""
    for term in net.having(Concat):
        _split_dense(net, term)
    # A border that repeats the image is built with borders of zeros, hence the second round.
    for kind, settle in ((Pick, _settle_pick), *[(Padding, _settle_padding)] * 2):
        for term in net.having(kind, backwards=kind is Padding):
            try:
                settle(net, term)
            except InputError as error:
                raise UnsupportedError([(term.origin, str(error))]) from None


def _is_pointwise_layer(term: Term) -> bool:
    return isinstance(term.op, Linear) and term.op.groups == 1 and term.op.window == Window()


def _split_dense(net: Net, join: Term) -> None:
    """A dense layer on flattened images side by side is the sum of a dense layer on each."""
    flattens = any(isinstance(x.op, Pick) and not x.op.pointwise for x in join.inputs)
    if not flattens or not all(map(_is_pointwise_layer, net.users[join])):
        return
    ends = np.cumsum([part.shape.channels for part in join.inputs])
    for user in list(net.users[join]):
        weights = np.split(user.op.weight, ends[:-1], axis=2)
        biases = [user.op.bias, *[np.zeros_like(user.op.bias)] * (len(weights) - 1)]
        layers = zip(join.inputs, weights, biases, strict=True)
        sums = [part.then(Linear(weight, bias), user.origin) for part, weight, bias in layers]
        net.replace(user, reduce(lambda a, b: a.with_(Add(), b), sums))


def _settle_pick(net: Net, term: Term) -> None:
    pick, source = term.op, term.inputs[0]
    splits = all(isinstance(user.op, Pick) for user in net.users[source])
    if pick.pointwise and splits and (made := _only_channels(net, source, pick.taps)):
        net.replace(term, made)
        return
    for user in list(net.users[term]):
        full = isinstance(user.op, Linear) and user.op.groups == 1
        if _is_pointwise_layer(user) or (full and pick.pointwise):
            layer = _after_pick(user.op, pick, source.shape.channels)
            net.replace(user, source.then(layer, user.origin))
    if term in net.users:
        net.replace(term, source.then(pick.linear(source.shape.channels), term.origin))


def _only_channels(net: Net, term: Term, chosen: np.ndarray) -> Term | None:
    """``term`` rebuilt to make just these channels, if a layer of its own makes them."""
    match op := term.op:
        case Linear(groups=1):
            layer = replace(op, weight=op.weight[..., chosen], bias=op.bias[chosen])
            return term.inputs[0].then(layer, term.origin)
        case Affine(per_channel=True):
            op = op.of_channels(term.shape.channels, chosen)
        case Activation():
            op = op.of_channels(chosen)
        case MaxPool() | MeanPool() | Upsample():
            pass
        case _:
            return None
    (source,) = term.inputs
    made = _only_channels(net, source, chosen) if net.has_one_user(source) else None
    return made and made.then(op, term.origin)


def _after_pick(layer: Linear, pick: Pick, channels: int) -> Linear:
    """One layer for both. Either has a window of a single pixel."""
    window, outputs = layer.window if pick.pointwise else pick.window, len(layer.bias)
    within(window.area * channels * outputs, MAX_WEIGHTS, "weights")
    weight = np.zeros((*layer.window.kernel, pick.window.area * channels, outputs))
    np.add.at(np.moveaxis(weight, 2, 0), pick.taps, np.moveaxis(layer.weight, 2, 0))
    return Linear(weight.reshape(*window.kernel, channels, outputs), layer.bias, window)


def _settle_padding(net: Net, term: Term) -> None:
    padding, source = term.op, term.inputs[0]
    if max(padding.pads) <= 0 and (made := _cropped(net, source, padding.pads)):
        net.replace(term, made)
        return
    for user in list(net.users[term]):
        if window := _window_over(user, padding, source):
            net.replace(user, source.then(replace(user.op, window=window), user.origin))
    if term in net.users:
        net.replace(term, _bordered(source, padding, term.origin))


def _cropped(net: Net, term: Term, pads: tuple[int, ...]) -> Term | None:
    """``term`` rebuilt to make only what a crop keeps, as for a causal convolution."""
    if not net.has_one_user(term):
        return None
    match op := term.op:
        case Linear() | MaxPool() | MeanPool():
            strides = op.window.stride * 2
            window = _widened(op.window, [pad * n for pad, n in zip(pads, strides, strict=True)])
            return term.inputs[0].then(replace(op, window=window), term.origin)
        case Padding() if max(op.pads) <= 0:
            both = _widened(Window(pads=op.pads), pads).pads
            return _cropped(net, term.inputs[0], both) or term.inputs[0].then(Padding(both))
        case Activation() | Affine(per_channel=True):
            made = _cropped(net, term.inputs[0], pads)
            return made and made.then(op, term.origin)
    return None


def _widened(window: Window, pads: list[int] | tuple[int, ...]) -> Window:
    top, left, bottom, right = (a + b for a, b in zip(window.pads, pads, strict=True))
    return replace(window, pads=(top, left, bottom, right))


def _window_over(user: Term, padding: Padding, source: Term) -> Window | None:
    """The window with which ``user`` could read ``source`` itself, if there is one."""
    if not isinstance(user.op, Windowed):
        return None
    # Zeros cannot stand where a crop took values away.
    if any(
        ours < 0 < theirs for ours, theirs in zip(padding.pads, user.op.window.pads, strict=True)
    ):
        return None
    window, fill = _widened(user.op.window, padding.pads), padding.fill
    if max(padding.pads) <= 0:
        return window
    if not isinstance(user.op, MaxPool):
        return window if fill == 0 else None
    if isinstance(fill, str):
        never_wins = fill == "edge" and window.dilation == (1, 1)
    else:
        never_wins = fill <= _LOWEST or (fill <= 0 and never_negative(source))
    sees_image = all(pad < size for pad, size in zip(window.pads, window.kernel * 2, strict=True))
    return window if never_wins and sees_image else None


def _bordered(source: Term, padding: Padding, origin: str) -> Term:
    fill, pads = padding.fill, padding.pads
    if isinstance(fill, str):
        lines = (np.pad(np.arange(source.shape[axis]), pads[axis::2], fill) for axis in (0, 1))
        rows, columns = map(Sampling.nearest, lines)
        return resampled(source, rows, columns, origin)
    if not _LOWEST < fill < -_LOWEST:
        raise InputError(f"it pads with {fill:g}, so only a max-pool may follow it")
    zeros = MeanPool(Window(pads=pads), 1)
    return source.then(Affine(1.0, -fill), origin).then(zeros).then(Affine(1.0, fill))
