"""Layers that the graph has no operator for, built from those that it has."""

from dataclasses import dataclass

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.ops import Linear, MeanPool, Mul, Unfold, Upsample, Window
from sqnet.importer.limits import MAX_WEIGHTS, within
from sqnet.importer.terms import Padding, Term, dense


def pair_signs(classes: int) -> np.ndarray:
    """(pairs, classes): −1 for the first class of each pair, and 1 for the second."""
    first, second = np.triu_indices(classes, 1)
    return np.eye(classes)[second] - np.eye(classes)[first]


def votes(leads: Term, classes: int) -> Term:
    """How many of its pairs each class wins, where ``leads`` are those of each second class."""
    signs = pair_signs(classes)
    return leads.then(Activation("step")).then(dense(signs, (signs < 0).sum(axis=0)))


def border_mean(term: Term, window: Window, counted: tuple[int, ...], origin: str) -> Term:
    """A mean that counts only the taps within the image and ``counted`` padding around it."""
    mean = term.then(MeanPool(window, window.area), origin)
    counts = []
    for axis in (0, 1):
        taps = np.array([window.reach(axis, position) for position in range(mean.shape[axis])])
        inside = (taps >= -counted[axis]) & (taps < term.shape[axis] + counted[axis + 2])
        counts.append(inside.sum(axis=1))
    gate = window.area / np.outer(*counts)
    return mean if (gate == 1).all() else mean.with_constant(Mul(), gate[:, :, None])


def transposed_convolution(term: Term, layer: Linear, origin: str) -> Term:
    """Input i adds tap k of ``layer`` to result ``i*stride + k*dilation``, less the pads."""
    if layer.groups > 1:
        return _over_inserted_zeros(term, layer, origin)
    # Each place in a block of stride × stride results has a small convolution of its own.
    down, across = (_Phases.of(layer.window, axis, term.shape[axis]) for axis in (0, 1))
    inputs, outputs = layer.weight.shape[2:]
    kernel, factors = (down.size, across.size), layer.window.stride
    places = factors[0] * factors[1]
    within(down.size * across.size * inputs * places * outputs, MAX_WEIGHTS, "weights")
    weight = np.zeros((*kernel, inputs, *factors, outputs))
    for i, j in np.ndindex(layer.window.kernel):
        weight[down.taps[i], across.taps[j], :, down.places[i], across.places[j]] = layer.weight[
            i, j
        ]
    window = Window(kernel, pads=_sides(down.pads, across.pads))
    blocks = Linear(weight.reshape(*kernel, inputs, -1), np.tile(layer.bias, places), window)
    term = term.then(blocks, origin)
    if places > 1:
        term = term.then(Unfold(factors))
    crop = _sides(down.crop, across.crop)
    return term.then(Padding(crop)) if any(crop) else term


@dataclass(frozen=True, eq=False)
class _Phases:
    """One axis of a transposed convolution, as an ordinary one that makes blocks of results."""

    #: For each tap of the transposed kernel: its tap in the ordinary one, and its place in a block.
    taps: np.ndarray
    places: np.ndarray
    pads: tuple[int, int]
    #: Negative pads that cut the blocks down to the result.
    crop: tuple[int, int]

    @classmethod
    def of(cls, window: Window, axis: int, size: int) -> "_Phases":
        """Blocks may begin before the first result, where that spares the kernel a tap of zeros."""
        options = [cls._leading(window, axis, size, lead) for lead in range(window.stride[axis])]
        return min(options, key=lambda phases: phases.size)

    @classmethod
    def _leading(cls, window: Window, axis: int, size: int, lead: int) -> "_Phases":
        stride, length = window.stride[axis], _length(window, axis, size)
        targets = np.arange(window.kernel[axis]) * window.dilation[axis] - window.pads[axis] + lead
        ahead, places = np.divmod(targets, stride)
        blocks = -(-(lead + length) // stride)
        pads = int(ahead.max()), blocks - size - int(ahead.min())
        return cls(ahead.max() - ahead, places, pads, (-lead, lead + length - blocks * stride))

    @property
    def size(self) -> int:
        return int(self.taps.max()) + 1


def _length(window: Window, axis: int, size: int) -> int:
    whole = (size - 1) * window.stride[axis] + window.extent[axis]
    return whole - window.pads[axis] - window.pads[axis + 2]


def _sides(down: tuple[int, int], across: tuple[int, int]) -> tuple[int, int, int, int]:
    return down[0], across[0], down[1], across[1]


def _over_inserted_zeros(term: Term, layer: Linear, origin: str) -> Term:
    """For groups, whose results would not come in the order that `Unfold` reads."""
    window, size = layer.window, term.shape
    if window.stride != (1, 1):
        term = term.then(Upsample(window.stride), origin)
        mask = np.zeros((*term.shape[:2], 1))
        mask[:: window.stride[0], :: window.stride[1]] = 1
        term = term.with_constant(Mul(), mask)
    pads = []
    for axis in (0, 1):
        after = _length(window, axis, size[axis]) - term.shape[axis] + window.pads[axis]
        pads.append((window.extent[axis] - 1 - window.pads[axis], after))
    sliding = Window(window.kernel, pads=_sides(*pads), dilation=window.dilation)
    return term.then(Linear(layer.weight[::-1, ::-1], layer.bias, sliding, layer.groups), origin)
