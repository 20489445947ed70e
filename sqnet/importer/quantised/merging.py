"""Fewer layers that give the same codes: those that only map codes join the one before them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sqnet.golden import reference
from sqnet.graph.ops import Add, Constant, Copy, Mul
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.graph.tables import MAX_PLAIN_ENTRIES
from sqnet.importer.quantised.layers import tabulated


def needed(layers: Iterable[Layer], output: str) -> tuple[Layer, ...]:
    layers, names = list(layers), {output}
    for layer in reversed(layers):
        if layer.name in names:
            names.update(layer.inputs)
    return tuple(layer for layer in layers if layer.name in names)


def merged(graph: QuantGraph) -> QuantGraph:
    wanted = needed(_with_tables(graph), graph.output.name)
    readers = Counter(name for layer in wanted for name in layer.inputs)
    layers: dict[str, Layer] = {}
    moved: dict[str, str] = {}
    for layer in wanted:
        inputs = tuple(moved.get(name, name) for name in layer.inputs)
        only_reader = isinstance(layer.op, Copy) and readers[layer.inputs[0]] == 1
        maker = layers.get(inputs[0]) if only_reader else None
        if maker and (joined := _joined(graph, maker, layer)):
            layers[maker.name], moved[layer.name] = joined, maker.name
        else:
            layers[layer.name] = replace(layer, inputs=inputs)

    last = next(reversed(layers.values()))
    # Decisions are taken before a last activation, which only a sigmoid is sure to leave alone.
    if last.activation and last.activation.name != "sigmoid" and graph.output_shape.pixels == 1:
        layers["scores"] = Layer("scores", Copy(), (last.name,), out=last.out)
    return replace(graph, nodes=tuple(layers.values()))


def _with_tables(graph: QuantGraph) -> Iterable[Layer]:
    """A sum or product of functions of one short code, as swish and GELU are, becomes a table."""
    #: For each tensor that is such a function: that code's tensor, and the result for each code.
    functions = {
        name: (name, np.arange(fmt.min, fmt.max + 1)[:, None])
        for name, fmt in graph.formats.items()
        if 1 << fmt.bits <= MAX_PLAIN_ENTRIES
    }
    for layer in graph.nodes:
        known = [functions[name] for name in layer.inputs if name in functions]
        roots = {root for root, _ in known}
        if isinstance(layer.op, Copy | Add | Mul) and (len(known), len(roots)) == (
            layer.op.arity,
            1,
        ):
            root, totals = roots.pop(), reference.total(graph, layer, *(x for _, x in known))
            results = reference.finish(graph, layer, totals)
            if _is_uniform(results):
                functions[layer.name] = (root, results)
            if _is_uniform(results) and not isinstance(layer.op, Copy):
                pre = replace(graph.formats[root], ties="up", narrow=False)
                table = tabulated("formula", pre, layer.out, results[:, 0])
                yield Layer(layer.name, Copy(), (root,), table, out=layer.out, pre=pre)
                continue
        yield layer


def _is_uniform(results: np.ndarray) -> bool:
    """Whether (codes, channels) results are those of all channels."""
    return results.shape[1] == 1


def _joined(graph: QuantGraph, maker: Layer, copy: Layer) -> Layer | None:
    if isinstance(maker.op, Constant):
        return None
    if not maker.activation:
        if copy.activation:
            return replace(maker, activation=copy.activation, pre=copy.pre, out=copy.out)
        return _limited(maker, copy)
    assert maker.pre
    if 1 << maker.pre.bits > MAX_PLAIN_ENTRIES:
        return None
    codes = np.arange(maker.pre.min, maker.pre.max + 1)[:, None]
    results = reference.finish(graph, copy, reference.activate(maker, codes, graph.rounding))
    if not _is_uniform(results):
        return None
    name = maker.activation.name + (f"_{copy.activation.name}" if copy.activation else "")
    return replace(
        maker, activation=tabulated(name, maker.pre, copy.out, results[:, 0]), out=copy.out
    )


def _limited(maker: Layer, copy: Layer) -> Layer | None:
    """``maker`` with the rule of a ``copy`` that only limits codes or moves their zero point."""
    rule, first = copy.requantise, maker.requantise
    if not (rule and first):
        return None
    offsets = np.concatenate(rule.offsets)
    if rule.multiplies or rule.shift.any() or (offsets != offsets[0]).any():
        return None
    step = rule.bias + int(offsets[0]) + rule.zero
    low, high = np.clip([first.low + step, first.high + step], rule.low, rule.high).tolist()
    limited = replace(first, zero=first.zero + step, low=low, high=high)
    return replace(maker, requantise=limited, out=copy.out)
