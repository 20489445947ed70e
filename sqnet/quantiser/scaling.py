"""Scaling hidden channels, which changes no score, so that they make full use of their formats."""

from dataclasses import replace

import numpy as np

from sqnet.graph.formats import Format
from sqnet.graph.network import Node
from sqnet.graph.ops import Linear
from sqnet.quantiser.calibration import Calibration, Spread
from sqnet.quantiser.choosing import IDLE_EFFECT, ROOMY_BITS, room
from sqnet.quantiser.rewriting import Route, scales_through, with_ops
from sqnet.quantiser.rules import Rules
from sqnet.quantiser.widths import Choice, LayerFormats

#: The most that a faint channel is raised over the strongest.
MAX_GAIN = 8
#: A channel is out of balance where it would need a gain past this, up or down, to match the rest.
BALANCED = 2


def scale_channels(
    calibration: Calibration, rules: Rules, entries: dict[str, LayerFormats]
) -> Calibration:
    for place in range(len(calibration.model.graph.nodes)):
        graph = calibration.model.graph
        node = graph.nodes[place]
        route = Route.of(graph, node.name)
        if not (isinstance(node.op, Linear) and scales_through(node) and route):
            continue
        out = calibration.tensor(node.name)
        if not (peak := out.peak).any():
            continue
        gain = _balance(node.op, out, route)
        bits = _bits(entries[node.name].out) or rules.out_bits(node)
        reach = peak * room(bits, calibration, node)
        if node.activation:
            gain = _raised(node, peak, gain, route, rules, entries)
            if bits < ROOMY_BITS:  # Fill the range, which a binary point can leave half empty.
                top = (reach * gain).max() * (1 + 2.0 ** (1 - bits))
                gain *= 2 ** np.ceil(np.log2(top)) / top
        if isinstance(given := entries[node.name].out, Format):
            gain *= 2 ** -np.ceil(np.log2(fill(reach * gain, given).max()))
            gain = _into_formats(node, peak, gain, route, entries)
        calibration = carry(calibration, route, gain)
        scaled = replace(node.op, weight=node.op.weight * gain, bias=node.op.bias * gain)
        graph = with_ops(calibration.model.graph, {node.name: scaled})
        calibration = replace(calibration, model=replace(calibration.model, graph=graph))
    return calibration


def carry(calibration: Calibration, route: Route, gain: np.ndarray) -> Calibration:
    """The calibration once the tensors of ``route`` have ``gain``, and its readers undo that."""
    totals, covariances = dict(calibration.totals), dict(calibration.covariances)
    for name in route.channels:
        totals[name] = totals[name].scaled(route.gain_at(name, gain))
    for name, (op, tensor) in route.readers.items():
        if name in covariances:
            seen = np.tile(route.gain_at(tensor, gain).reshape(op.groups, -1), op.window.area)
            covariances[name] = covariances[name] * seen[:, :, None] * seen[:, None, :]
    model = replace(calibration.model, graph=route.undo(calibration.model.graph, gain))
    return replace(calibration, model=model, totals=totals, covariances=covariances)


def fill(size: np.ndarray, choice: Choice) -> np.ndarray:
    """The share of a given format's range that ``size`` takes."""
    if not isinstance(choice, Format):
        return np.zeros_like(size)
    return size / (max(choice.max, 1) * choice.step)


def _balance(op: Linear, out: Spread, route: Route) -> np.ndarray:
    """Gains for the channels whose weights in and out are far out of the others' proportion.

    Training leaves each channel's scale free, and a folded batch norm can move it a long way.
    """
    made, read = _made(op), route.read_size()
    effect = (out.high - out.low) * read
    used = (effect > IDLE_EFFECT * effect.max()) & (made > 0)
    gain = np.ones(len(made))
    if not used.any():
        return gain
    even = np.sqrt(read[used] / made[used])
    even /= np.median(even)
    gain[used] = even / even.clip(1 / BALANCED, BALANCED)

    # A channel that is constant, or that nothing reads, must not set the others' formats either.
    idle = ~used
    gain[idle] = np.maximum(read[idle] / (read / gain)[used].max(), 1)
    for size in (made, out.peak):
        excess = size * gain / (size * gain)[used].max()
        gain[idle] /= np.maximum(excess[idle], 1)
    return gain


def _raised(
    node: Node,
    peak: np.ndarray,
    gain: np.ndarray,
    route: Route,
    rules: Rules,
    entries: dict[str, LayerFormats],
) -> np.ndarray:
    """``gain``, with faint channels raised so that they use more of their bits."""
    assert isinstance(node.op, Linear)
    given = [entries[name].weights for name in (node.name, *route.readers)]
    weight_bits = min(_bits(choice) or rules.weight_bits for choice in given)
    values, weights = peak * gain, _made(node.op) * gain
    size, weight_size = values / values.max(), weights / (weights.max() or 1)
    if weight_bits >= ROOMY_BITS:
        return gain / np.maximum(np.where(peak > 0, size, 1), 1 / MAX_GAIN)
    # Raising a channel shrinks the weights that read it, so short weights meet it half way.
    return gain / np.sqrt(np.maximum(np.maximum(size, weight_size), 1 / MAX_GAIN))


def _into_formats(
    node: Node, peak: np.ndarray, gain: np.ndarray, route: Route, entries: dict[str, LayerFormats]
) -> np.ndarray:
    """``gain``, moved so that channels fit given binary points: this layer's before the next's."""
    assert isinstance(node.op, Linear)
    entry = entries[node.name]
    for name, read in route.read_sizes().items():
        gain = np.maximum(gain, fill(read, entries[name].weights))
    sizes = ((peak, entry.out), (_made(node.op), entry.weights), (np.abs(node.op.bias), entry.bias))
    return gain / np.maximum(np.max([fill(size * gain, fmt) for size, fmt in sizes], axis=0), 1)


def _made(op: Linear) -> np.ndarray:
    """The largest weight of each output channel."""
    return np.abs(op.weight).max(axis=(0, 1, 2))


def _bits(choice: Choice) -> int | None:
    return choice.bits if isinstance(choice, Format) else choice
