"""Synthetic inputs and weights that reach the corners of a quantised graph."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sqnet.golden import fixed
from sqnet.golden.reference import decide
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Linear
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.verification.coverage import breakpoints

Rng = np.random.Generator


def noise(graph: QuantGraph, count: int, rng: Rng) -> np.ndarray:
    """Random samples, from faint to full scale."""
    fmt, shape = graph.input_format, (count, *graph.input_shape)
    shift = np.minimum(rng.geometric(0.4, (count, 1, 1, 1)) - 1, fmt.bits - 1)
    return _uniform(fmt, shape, rng) >> shift


def extremes(graph: QuantGraph, count: int, rng: Rng) -> np.ndarray:
    """Samples of the lowest and highest codes: mixed, flat, then each sum's worst cases."""
    fmt, shape = graph.input_format, graph.input_shape
    odd = np.array(
        [fmt.min, fmt.min + 1, max(fmt.min, -1), 0, min(fmt.max, 1), fmt.max - 1, fmt.max]
    )
    samples = [rng.choice([fmt.min, fmt.max], shape)]
    samples += [np.full(shape, code) for code in (fmt.max, fmt.min, 0)]
    worst = list(_worst_cases(graph))
    samples += [worst[i] for i in rng.permutation(len(worst))]
    rest = rng.choice(odd, (max(count - len(samples), 0), *shape))
    return np.concatenate([samples[:count], rest])


def _worst_cases(graph: QuantGraph) -> Iterator[np.ndarray]:
    """For each sum over the input, the window that makes it largest, then smallest, tiled."""
    fmt, (height, width, _) = graph.input_format, graph.input_shape
    for layer in graph.consumers(INPUT):
        if isinstance(layer.op, Linear):
            (rows, columns), (top, left, *_) = layer.op.window.kernel, layer.op.window.pads
            tiled = layer.op.weight[(np.arange(height) + top) % rows][
                :, (np.arange(width) + left) % columns
            ]
            for rising in np.moveaxis(tiled > 0, -1, 0):
                yield np.where(rising, fmt.max, fmt.min)
                yield np.where(rising, fmt.min, fmt.max)


def edges(graph: QuantGraph, pool: np.ndarray, count: int, rng: Rng) -> np.ndarray:
    """Up to ``count`` samples, in pairs one input step apart, that straddle an edge.

    The edges are activations' breakpoints, saturation and the change from one class to another.
    They are found by bisection between samples of ``pool``, and so in any layer.
    """
    sides = _sides(graph, pool)
    straddled = [np.flatnonzero(side.any(axis=0) & ~side.all(axis=0)) for side in sides]
    usable = rng.permutation([i for i, found in enumerate(straddled) if len(found)])
    if not len(usable):
        return pool[:0]
    kinds = np.resize(usable, count // 2)
    places = [rng.choice(straddled[kind]) for kind in kinds]
    below, above = (
        pool[
            [
                rng.choice(np.flatnonzero(sides[k][:, i] == s))
                for k, i in zip(kinds, places, strict=True)
            ]
        ]
        for s in (False, True)
    )
    for _ in range(graph.input_format.bits + pool[0].size.bit_length() + 2):
        middle = below + above + rng.integers(0, 2, below.shape) >> 1
        sides = _sides(graph, middle)
        over = np.array(
            [sides[k][n, i] for n, (k, i) in enumerate(zip(kinds, places, strict=True))]
        )
        above[over], below[~over] = middle[over], middle[~over]
    return np.concatenate([below, above])


def _sides(graph: QuantGraph, codes: np.ndarray) -> list[np.ndarray]:
    """For each edge, on which side of it each (sample, element) lies."""
    sides = []
    for layer, totals, out in fixed.trace(graph, codes):
        sides += [totals >= total for total in breakpoints(graph, layer).values()]
        sides += [out == layer.out.min, out == layer.out.max]
    classes = decide(graph, totals)
    sides.append(classes[:, None] == np.arange(graph.class_count))
    return [side.reshape(len(codes), -1) for side in sides]


def weight_sets(graph: QuantGraph, rng: Rng) -> Iterator[QuantGraph]:
    """``graph`` with other parameters, without end, the most telling first."""
    names = [layer.name for layer in graph.nodes if isinstance(layer.op, Linear)]

    def styled(styles: list[str]) -> QuantGraph:
        chosen = dict(zip(names, styles, strict=True))
        nodes = [_restyled(n, chosen[n.name], rng) if n.name in chosen else n for n in graph.nodes]
        return replace(graph, nodes=tuple(nodes))

    layers = len(names)
    for styles in (["shuffled"], ["uniform"], ["highest", "lowest"], ["sparse"], ["highest"]):
        yield styled((styles * layers)[:layers])
    yield styled(["shuffled"] * (layers - 1) + ["tied"])
    # Each layer's worst-case sums, with the layer before it saturated one way, then the other.
    for index in range(layers):
        yield styled((["highest"] * index + ["lowest"] * layers)[:layers])
    mix = ["shuffled"] * 3 + ["uniform", "sparse", "sparse", "faint", "highest", "lowest", "tied"]
    while True:
        yield styled(list(rng.choice(mix, len(names))))


def _restyled(layer: Layer, style: str, rng: Rng) -> Layer:
    assert isinstance(layer.op, Linear) and layer.weight_format and layer.bias_format

    def codes(trained: np.ndarray, fmt: Format) -> np.ndarray:
        shape, uniform = trained.shape, _uniform(fmt, trained.shape, rng)
        match style:
            case "shuffled":  # The trained scale, at which little saturates.
                moved = rng.permutation(trained.ravel()).reshape(shape) * rng.choice([-1, 1], shape)
                return np.clip(moved + rng.integers(-2, 3, shape), fmt.min, fmt.max)
            case "sparse":  # Full-scale weights, yet sums that do not all saturate.
                return uniform * (rng.random(shape) < 2 * shape[-1] / trained.size)
            case "faint":
                return uniform >> int(rng.integers(fmt.bits))
            case "tied":  # Equal outputs; or, with one output, a total of zero.
                return trained[..., :1].repeat(shape[-1], axis=-1) * (shape[-1] > 1)
            case "highest" | "lowest":
                return np.full(shape, fmt.max if style == "highest" else fmt.min)
        return uniform

    weight = codes(layer.op.weight, layer.weight_format)
    return replace(
        layer, op=replace(layer.op, weight=weight, bias=codes(layer.op.bias, layer.bias_format))
    )


def _uniform(fmt: Format, shape: tuple[int, ...], rng: Rng) -> np.ndarray:
    return rng.integers(fmt.min, fmt.max + 1, shape)
