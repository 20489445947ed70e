"""Synthetic inputs that reach the corners of a quantised graph."""

from collections.abc import Iterator

import numpy as np

from sqnet.golden import fixed
from sqnet.golden.reference import decide
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Constant, Linear
from sqnet.graph.outputs import Classes, Values
from sqnet.graph.quantised import QuantGraph
from sqnet.verification.coverage import activation_input, breakpoints

Rng = np.random.Generator

#: The chance that noise is at full scale, and likewise at each halving of that.
LOUDEST_SHARE = 0.4
#: The side of a patch in pixels: wide enough that a few layers' windows see nothing else.
PATCH = 8


def uniform(fmt: Format, shape: tuple[int, ...], rng: Rng) -> np.ndarray:
    return rng.integers(fmt.min, fmt.max + 1, shape)


def noise(graph: QuantGraph, count: int, rng: Rng) -> np.ndarray:
    """Random samples, from faint to full scale."""
    fmt, shape = graph.input_format, (count, *graph.input_shape)
    halvings = np.minimum(rng.geometric(LOUDEST_SHARE, (count, 1, 1, 1)) - 1, max(fmt.bits - 2, 0))
    return fmt.zero + ((uniform(fmt, shape, rng) - fmt.zero) >> halvings)


def extremes(graph: QuantGraph, count: int, rng: Rng) -> np.ndarray:
    """Samples of the lowest and highest codes: mixed, flat, then each sum's worst cases."""
    fmt, shape = graph.input_format, graph.input_shape
    near = np.add.outer([fmt.min, 0, fmt.zero, fmt.max], [-1, 0, 1]).clip(fmt.min, fmt.max)
    samples = [rng.choice([fmt.min, fmt.max], shape)]
    samples += [np.full(shape, code) for code in (fmt.max, fmt.min, fmt.zero)]
    samples = samples[:count]
    filters = list(_first_filters(graph))
    for index in rng.permutation(2 * len(filters))[: count - len(samples)]:
        op, output = filters[index // 2]
        ends = (fmt.max, fmt.min) if index % 2 else (fmt.min, fmt.max)
        samples.append(np.where(_rising(graph, op, output), *ends))
    rest = rng.choice(np.unique(near), (count - len(samples), *shape))
    return np.concatenate([samples, rest])


def _first_filters(graph: QuantGraph) -> Iterator[tuple[Linear, int]]:
    for layer in graph.consumers(INPUT):
        if isinstance(layer.op, Linear):
            yield from ((layer.op, output) for output in range(len(layer.op.bias)))


def _rising(graph: QuantGraph, op: Linear, output: int) -> np.ndarray:
    """Where one output's weights are positive, tiled over the input."""
    window = op.window
    rows, columns = (
        (np.arange(size) + window.pads[axis]) // window.dilation[axis] % window.kernel[axis]
        for axis, size in enumerate(graph.input_shape[:2])
    )
    return np.tile(op.weight[..., output][rows][:, columns] > 0, op.groups)


def patchwork(pool: np.ndarray, count: int, rng: Rng) -> np.ndarray:
    """Samples pieced together from those of ``pool``, so that one large image tries them all."""
    _, height, width, _ = pool.shape
    rows, columns = np.ogrid[:height, :width]
    sources = rng.integers(len(pool), size=(count, height // PATCH + 1, width // PATCH + 1))
    return pool[sources[:, rows // PATCH, columns // PATCH], rows, columns]


def edges(graph: QuantGraph, pool: np.ndarray, count: int, rng: Rng) -> np.ndarray:
    """Up to ``count`` samples, in pairs one input step apart, that straddle an edge.

    The edges are activations' breakpoints, saturation and the change of a decision. They are
    found by bisection between samples of ``pool``, and so in any layer.
    """
    sides = _sides(graph, pool)
    straddled = [np.flatnonzero(side.any(axis=0) & ~side.all(axis=0)) for side in sides]
    usable = rng.permutation([kind for kind, found in enumerate(straddled) if len(found)])
    if not len(usable) or count < 2:
        return pool[:0]
    targets = [(kind, rng.choice(straddled[kind])) for kind in np.resize(usable, count // 2)]
    below = pool[[rng.choice(np.flatnonzero(~sides[kind][:, at])) for kind, at in targets]]
    above = pool[[rng.choice(np.flatnonzero(sides[kind][:, at])) for kind, at in targets]]
    # Each round halves every difference, and once those are 1, the number of them.
    for _ in range(graph.input_format.bits + pool[0].size.bit_length() + 2):
        middle = (below + above + rng.integers(0, 2, below.shape)) >> 1
        sides = _sides(graph, middle)
        over = np.array([sides[kind][pair, at] for pair, (kind, at) in enumerate(targets)])
        above[over], below[~over] = middle[over], middle[~over]
    return np.concatenate([below, above])


def _sides(graph: QuantGraph, codes: np.ndarray) -> list[np.ndarray]:
    """For each edge, on which side of it each (sample, element) lies."""
    sides = []
    for layer, totals, out in fixed.trace(graph, codes):
        if isinstance(layer.op, Constant):
            continue
        sides += [activation_input(graph, layer, totals) >= at for at in breakpoints(layer)]
        sides += [out == layer.out.min, out == layer.out.max]
        if layer is graph.output and not isinstance(graph.kind, Values):
            sides.append(as_flags(graph, decide(graph, totals)))
    return [side.reshape(len(codes), -1) for side in sides]


def as_flags(graph: QuantGraph, decisions: np.ndarray) -> np.ndarray:
    """(samples, labels): whether each class or label was chosen."""
    if isinstance(graph.kind, Classes):
        return decisions[:, None] == np.arange(graph.class_count)
    return decisions.astype(bool)


def deciding(graph: QuantGraph, pool: np.ndarray) -> np.ndarray:
    """A few samples of ``pool`` that take each decision every way that any of them does."""
    flags = as_flags(graph, fixed.run(graph, pool)[0])
    ways, chosen = np.concatenate([flags, ~flags], axis=1), []
    while ways.any():
        chosen.append(ways.sum(axis=1).argmax())
        ways = ways & ~ways[chosen[-1]]
    return pool[chosen]
