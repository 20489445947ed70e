"""Other weights for a graph: some that reach its corners, and some that force each decision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, assert_never

import numpy as np

from sqnet.golden import fixed
from sqnet.graph.formats import Format
from sqnet.graph.ops import Linear
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.verification.vectors import Rng, as_flags, uniform

Style = Literal["shuffled", "uniform", "sparse", "faint", "tied", "highest", "lowest", "varied"]
#: What the output channels of a ``varied`` layer draw from. Most keep its values from saturating.
CHANNEL_STYLES: tuple[Style, ...] = (
    *("shuffled", "shuffled", "shuffled", "sparse", "sparse"),
    *("uniform", "faint", "highest", "lowest"),
)
LAYER_STYLES: tuple[Style, ...] = (*CHANNEL_STYLES, "varied", "varied", "tied")
#: The weights of an output that are not zero in the ``sparse`` style, on average.
SPARSE_TERMS = 2


def styled(graph: QuantGraph, styles: Sequence[Style], rng: Rng) -> QuantGraph:
    """``graph`` with each `Linear` layer in turn given the next style, repeated as needed."""
    layers = enumerate(_linear(graph))
    return _with(graph, [_restyled(layer, styles[n % len(styles)], rng) for n, layer in layers])


def weight_sets(graph: QuantGraph, rng: Rng) -> Iterator[QuantGraph]:
    """``graph`` with other parameters, without end, the most telling first."""
    count = len(_linear(graph))
    firsts: list[list[Style]] = [["varied"], ["highest"], ["highest", "lowest"], ["shuffled"]]
    shuffled: list[Style] = ["shuffled"]
    highest: list[Style] = ["highest"]
    lowest: list[Style] = ["lowest"]
    firsts += [["uniform"], ["sparse"], [*shuffled * (count - 1), "tied"]]
    # Each layer's worst-case sums, with the layer before it saturated one way, then the other.
    firsts += [highest * index + lowest * count for index in range(count)]
    for styles in firsts:
        yield styled(graph, styles, rng)
    while True:
        yield styled(graph, rng.choice(LAYER_STYLES, count).tolist(), rng)


def nudged(graph: QuantGraph, count: int, rng: Rng) -> QuantGraph:
    """``graph`` with about ``count`` of its last layer's weights, and of its biases, changed."""
    layer = _linear(graph)[-1]
    assert isinstance(layer.op, Linear) and layer.weight_format and layer.bias_format

    def changed(codes: np.ndarray, fmt: Format) -> np.ndarray:
        chosen = rng.random(codes.shape) < count / codes.size
        return np.where(chosen, _codes(codes, fmt, "shuffled", rng), codes)

    weight = changed(layer.op.weight, layer.weight_format)
    return _with(graph, [_with_codes(layer, weight, changed(layer.op.bias, layer.bias_format))])


def wanted_decisions(graph: QuantGraph) -> np.ndarray:
    """(results, labels) flags, among which each class or label is decided both ways."""
    match graph.kind:
        case Classes():
            return np.eye(graph.class_count, dtype=bool)
        case MultiLabel():
            odd = np.arange(graph.class_count) % 2 == 1
            return np.stack([odd, ~odd])
        case Values():
            return np.zeros((0, 0), bool)
        case kind:
            assert_never(kind)


def forcing(graph: QuantGraph, sample: np.ndarray, wanted: np.ndarray) -> QuantGraph | None:
    """``graph`` with a last `Linear` layer that makes ``sample`` give the flags ``wanted``.

    None if neither its biases nor its weights can, as where other operators follow it.
    """
    layer = _linear(graph)[-1]
    op, weights, biases = layer.op, layer.weight_format, layer.bias_format
    assert isinstance(op, Linear) and weights and biases
    # A single score is that of class 1.
    raised = np.resize(wanted[-graph.score_count :], len(op.bias))
    for up in (raised, ~raised):
        high, low = np.where(up, weights.max, weights.min), np.where(up, weights.min, weights.max)
        for weight in (op.weight, op.weight // 4, np.zeros_like(op.weight), high, low):
            weight = np.broadcast_to(weight, op.weight.shape)
            bias = np.where(up, biases.max, biases.min)
            forced = _with(graph, [_with_codes(layer, weight, bias)])
            if (as_flags(graph, fixed.run(forced, sample)[0]) == wanted).all():
                return forced
    return None


def _linear(graph: QuantGraph) -> list[Layer]:
    return [layer for layer in graph.nodes if isinstance(layer.op, Linear)]


def _with(graph: QuantGraph, layers: Sequence[Layer]) -> QuantGraph:
    changed = {layer.name: layer for layer in layers}
    return replace(graph, nodes=tuple(changed.get(layer.name, layer) for layer in graph.nodes))


def _with_codes(layer: Layer, weight: np.ndarray, bias: np.ndarray) -> Layer:
    assert isinstance(layer.op, Linear) and layer.weight_format
    if layer.weight_format.bipolar:
        weight = np.where(weight < 0, -1, 1)
    return replace(layer, op=replace(layer.op, weight=weight, bias=bias))


def _restyled(layer: Layer, style: Style, rng: Rng) -> Layer:
    assert isinstance(layer.op, Linear) and layer.weight_format and layer.bias_format
    weight = _codes(layer.op.weight, layer.weight_format, style, rng)
    return _with_codes(layer, weight, _codes(layer.op.bias, layer.bias_format, style, rng))


def _codes(trained: np.ndarray, fmt: Format, style: Style, rng: Rng) -> np.ndarray:
    shape, outputs = trained.shape, trained.shape[-1]
    match style:
        case "shuffled":  # The trained scale, at which little saturates.
            moved = rng.permutation(trained.ravel()).reshape(shape) * rng.choice([-1, 1], shape)
            return np.clip(moved + rng.integers(-2, 3, shape), fmt.min, fmt.max)
        case "uniform":
            return uniform(fmt, shape, rng)
        case "sparse":  # Full-scale weights, yet sums that do not all saturate.
            kept = rng.random(shape) < SPARSE_TERMS * outputs / trained.size
            return np.where(kept, uniform(fmt, shape, rng), 0)
        case "faint":
            return uniform(fmt, shape, rng) >> int(rng.integers(fmt.bits))
        case "tied":  # Equal outputs; or, with one output, a total of zero.
            return trained[..., :1].repeat(outputs, axis=-1) if outputs > 1 else 0 * trained
        case "highest":
            return np.full(shape, fmt.max)
        case "lowest":
            return np.full(shape, fmt.min)
        case "varied":
            choices = [_codes(trained, fmt, each, rng) for each in CHANNEL_STYLES]
            return np.choose(rng.integers(len(choices), size=outputs), choices)
        case _:
            assert_never(style)
