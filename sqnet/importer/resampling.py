"""Resizing, and any other way of making rows from nearby rows and columns from nearby columns.

Where the weights repeat along an axis, that is an `Upsample`, one fixed filter, and a gate that
makes up for the taps which the border cuts off. Where they drift, as with aligned corners, each
neighbour is blended in by a gate of its own.
"""

import math
from dataclasses import dataclass

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Add, MeanPool, Mul, Upsample, Window
from sqnet.importer.limits import MAX_WEIGHTS, within
from sqnet.importer.refusals import LayoutError
from sqnet.importer.terms import Padding, Term, depthwise

#: The largest enlargement that a stride may then partly undo, as 3 does for a scale of 3/2.
_MAX_DETOUR = 4
#: The most neighbours that are blended in. Each costs three layers.
_MAX_NEIGHBOURS = 16
#: A weight that is only the rounding of float32.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Sampling:
    """Along one axis: each result's ``sources`` and their ``weights``, which sum to 1.

    Both are (results, taps).
    """

    sources: np.ndarray
    weights: np.ndarray

    @classmethod
    def nearest(cls, sources: np.ndarray) -> "Sampling":
        return cls(sources.astype(np.int64)[:, None], np.ones((len(sources), 1)))

    @classmethod
    def linear(cls, positions: np.ndarray, size: int) -> "Sampling":
        positions = positions.clip(0, size - 1)
        below, above = np.floor(positions), np.ceil(positions)
        if (below == above).all():
            return cls.nearest(below)
        share = positions - below
        sources = np.stack([below, above], axis=1).astype(np.int64)
        return cls(sources, np.stack([1 - share, share], axis=1))

    @classmethod
    def of(cls, sources: np.ndarray, weights: np.ndarray) -> "Sampling":
        """From weights of any sum."""
        if (sources == sources[:, :1]).all():
            return cls.nearest(sources[:, 0])
        return cls(sources.astype(np.int64), weights / weights.sum(axis=1, keepdims=True))

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Along the first axis of ``x``."""
        return np.einsum("rt,rt...->r...", self.weights, x[self.sources])

    def matrix(self, size: int) -> np.ndarray:
        """The weight of each of ``size`` sources in each result: (sources, results)."""
        within(size * len(self), MAX_WEIGHTS, "weights")
        matrix = np.zeros((size, len(self)))
        np.add.at(matrix, (self.sources, np.arange(len(self))[:, None]), self.weights)
        return matrix

    def __len__(self) -> int:
        return len(self.sources)


def positions(size: int, length: int, scale: float, mode: str, dtype: type = float) -> np.ndarray:
    """Where each of ``length`` results lies among ``size`` sources, in ONNX's coordinate modes."""
    y: np.ndarray = np.arange(length, dtype=dtype)
    match mode:
        case "align_corners" | "pytorch_half_pixel" if length == 1:
            return y
        case "align_corners":
            return y * (size - 1) / (length - 1)
        case "half_pixel" | "pytorch_half_pixel":
            return (y + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            return (size - length / scale) / 2 + (y + 0.5) / scale - 0.5
        case "tf_half_pixel_for_nn":
            return (y + 0.5) / scale
        case "asymmetric":
            return y / scale
    raise InputError(f"its coordinate mode {mode} is not supported")


@dataclass(frozen=True, eq=False)
class _Filter:
    """Repeat each source ``factor`` times; result y has its first tap at ``y*stride + start``."""

    factor: int
    stride: int
    start: int
    kernel: np.ndarray
    #: What each result is then multiplied by.
    gate: np.ndarray

    @classmethod
    def none(cls, size: int) -> "_Filter":
        return cls(1, 1, 0, np.ones(1), np.ones(size))

    def pads(self, enlarged: int) -> tuple[int, int]:
        after = (len(self.gate) - 1) * self.stride + self.start + len(self.kernel) - enlarged
        # A stride leaves a short remainder unread without being told to.
        return -self.start, 0 if -self.stride < after < 0 else after


def resampled(term: Term, rows: Sampling, columns: Sampling, origin: str) -> Term:
    samplings = rows, columns
    filters = [_fixed_filter(samplings[axis], term.shape[axis]) for axis in (0, 1)]
    down, across = (filters[axis] or _Filter.none(term.shape[axis]) for axis in (0, 1))
    term = _filtered(_enlarged(term, (down.factor, across.factor), origin), down, across, origin)
    for axis in (0, 1):
        if filters[axis] is None:
            term = _blended(term, axis, samplings[axis], origin)
    return term


def _enlarged(term: Term, factors: tuple[int, int], origin: str) -> Term:
    return term if factors == (1, 1) else term.then(Upsample(factors), origin)


def _filtered(enlarged: Term, down: _Filter, across: _Filter, origin: str) -> Term:
    top, bottom = down.pads(enlarged.shape.height)
    left, right = across.pads(enlarged.shape.width)
    kernel = np.outer(down.kernel, across.kernel)
    stride, pads = (down.stride, across.stride), (top, left, bottom, right)
    window = Window((len(down.kernel), len(across.kernel)), stride, pads)
    if kernel.size > 1:
        term = enlarged.then(depthwise(kernel, enlarged.shape.channels, window), origin)
    elif stride != (1, 1):
        term = enlarged.then(MeanPool(window, 1), origin)
    else:
        term = enlarged.then(Padding(pads), origin) if any(pads) else enlarged
    gate = np.outer(down.gate, across.gate)
    return term if np.allclose(gate, 1) else term.with_constant(Mul(), gate[:, :, None])


def _fixed_filter(sampling: Sampling, size: int) -> _Filter | None:
    """The cheapest filter that does ``sampling``, if any does."""
    length = len(sampling)
    step = int(sampling.sources[min(1, length - 1), 0] - sampling.sources[0, 0])
    ratios = {(1, 1), (1, step), (round(length / size), 1)}
    ratios |= {(factor, round(factor * size / length)) for factor in range(1, _MAX_DETOUR + 1)}
    probe = np.random.default_rng(0).random(size)
    wanted = sampling.apply(probe)
    for factor, stride in sorted(ratios):
        if min(factor, stride) < 1 or math.gcd(factor, stride) > 1:
            continue
        start, kernel = _kernel(sampling, size, factor, stride)
        if len(kernel) > 2 * max(factor, stride) + 1:
            continue
        taps = np.arange(length)[:, None] * stride + start + np.arange(len(kernel))
        weights = np.where((taps >= 0) & (taps < size * factor), kernel, 0)
        sums = (weights * probe.take(taps // factor, mode="clip")).sum(axis=1)
        cover = weights.sum(axis=1)
        if cover.min() > 0 and np.allclose(sums / cover, wanted, rtol=0, atol=_NEGLIGIBLE):
            return _Filter(factor, stride, start, kernel, 1 / cover)
    return None


def _kernel(sampling: Sampling, size: int, factor: int, stride: int) -> tuple[int, np.ndarray]:
    """The first tap and the kernel that a fixed filter would need.

    A result's weights on all the sources before a boundary are the kernel's sum up to there.
    """
    firsts = np.arange(len(sampling))[:, None] * stride
    if sampling.sources.shape[1] == 1:
        return int((sampling.sources * factor - firsts).max()), np.ones(1)
    boundaries = np.hstack([sampling.sources, sampling.sources + 1])
    before = sampling.sources[:, None, :] < boundaries[:, :, None]
    sums = (before * sampling.weights[:, None, :]).sum(axis=2)
    inner = (boundaries > 0) & (boundaries < size)
    taps, first = np.unique((boundaries * factor - firsts)[inner], return_index=True)
    span = np.arange(taps[0] - 1, taps[-1] + 2)
    kernel = np.diff(np.interp(span, taps, sums[inner][first], left=0, right=1))
    used = np.flatnonzero(np.abs(kernel) > _NEGLIGIBLE)
    return int(span[used[0]]), kernel[used[0] : used[-1] + 1]


def _blended(term: Term, axis: int, sampling: Sampling, origin: str) -> Term:
    """The nearest source, plus a gated difference towards each neighbour that some result needs."""
    size, length = term.shape[axis], len(sampling)
    ratios = [(1, 1), (max(round(length / size), 1), max(round(size / length), 1))]
    factor, stride, start, gates = min(
        (_neighbours(sampling, *ratio) for ratio in ratios), key=lambda plan: len(plan[-1])
    )
    if len(gates) > _MAX_NEIGHBOURS:
        raise LayoutError(
            f"it takes values from {len(gates)} distances; the limit is {_MAX_NEIGHBOURS}"
        )
    enlarged = _enlarged(term, (1, factor) if axis else (factor, 1), origin)

    def filtered(first: int, kernel: np.ndarray, gate: np.ndarray) -> Term:
        along = _Filter(factor, stride, first, kernel, gate)
        other = _Filter.none(term.shape[1 - axis])
        down, across = (other, along) if axis else (along, other)
        return _filtered(enlarged, down, across, origin)

    result = filtered(start, np.ones(1), np.ones(length))
    doubles = (factor, stride, start) == (2, 1, 0) and gates.keys() == {-1, 1}
    if doubles and not (gates[-1][1::2].any() or gates[1][::2].any()):
        # Each result has its twin on one side and its neighbour on the other: one filter serves.
        return result.with_(Add(), filtered(-1, np.array([1.0, -2, 1]), gates[-1] + gates[1]))
    for distance, gate in gates.items():
        difference = np.zeros(abs(distance) * factor + 1)
        difference[[0, -1]] = np.sign(distance) * np.array([-1, 1])
        result = result.with_(Add(), filtered(start + min(distance, 0) * factor, difference, gate))
    return result


def _neighbours(
    sampling: Sampling, factor: int, stride: int
) -> tuple[int, int, int, dict[int, np.ndarray]]:
    """The ratio, the start that keeps results nearest their sources, and a gate by distance."""
    firsts = np.arange(len(sampling)) * stride
    centres = (sampling.sources * sampling.weights).sum(axis=1)
    start = round(float(np.median((centres + 0.5) * factor - 0.5 - firsts)))
    distances = sampling.sources - ((firsts + start) // factor)[:, None]
    used = np.unique(distances[(distances != 0) & (np.abs(sampling.weights) > _NEGLIGIBLE)])
    gates = {int(d): (sampling.weights * (distances == d)).sum(axis=1) for d in used}
    return factor, stride, start, gates
