"""Joins each layer that only maps codes to the layer that makes them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sqnet.golden import reference
from sqnet.graph.activations import Activation
from sqnet.graph.formats import Format
from sqnet.graph.ops import Add, Constant, Copy, Mul
from sqnet.graph.quantised import Layer
from sqnet.graph.tables import MAX_PLAIN_ENTRIES
from sqnet.importer.quantised.layers import Layers, tabulated


def merged(net: Layers, output: str) -> tuple[list[Layer], dict[str, str]]:
    """The layers that ``output`` needs, and the name of each of ``net``'s tensors that is left."""
    built = [_as_table(net, layer) or layer for layer in net.layers.values()]
    needed = {output}
    for layer in reversed(built):
        if layer.name in needed:
            needed.update(layer.inputs)
    wanted = [layer for layer in built if layer.name in needed]
    readers = Counter(name for layer in wanted for name in layer.inputs)

    layers: dict[str, Layer] = {}
    names = {name: name for name in needed}
    for layer in wanted:
        source = layer.inputs[0] if isinstance(layer.op, Copy) else ""
        maker = layers.get(names[source]) if readers[source] == 1 else None
        if maker and (joined := _joined(net, maker, layer)):
            layers[maker.name] = joined
            names[layer.name] = names.pop(source)
        else:
            layers[layer.name] = replace(layer, inputs=tuple(names[x] for x in layer.inputs))
    return list(layers.values()), names


def _as_table(net: Layers, layer: Layer) -> Layer | None:
    """A sum or product of a short code and a function of it, as swish is, in one table."""
    if not isinstance(layer.op, Add | Mul):
        return None
    for source, other in (layer.inputs, layer.inputs[::-1]):
        function, pre = net.layers.get(other), net.formats[source]
        if not (function and isinstance(function.op, Copy) and function.inputs == (source,)):
            continue
        if 1 << pre.bits > MAX_PLAIN_ENTRIES:
            continue
        codes = {source: np.arange(pre.min, pre.max + 1)[:, None]}
        codes[other] = reference.finish(net, function, codes[source])
        totals = reference.total(net, layer, *(codes[name] for name in layer.inputs))
        if table := _table("formula", pre, layer.out, reference.finish(net, layer, totals)):
            return Layer(layer.name, Copy(), (source,), table, out=layer.out, pre=pre)
    return None


def _table(name: str, pre: Format, out: Format, results: np.ndarray) -> Activation | None:
    """From (codes, channels) results, if they are the same for all channels."""
    return tabulated(name, pre, out, results[:, 0]) if results.shape[1] == 1 else None


def _joined(net: Layers, maker: Layer, copy: Layer) -> Layer | None:
    if isinstance(maker.op, Constant):
        return None
    if copy.activation and not maker.activation:
        return replace(maker, activation=copy.activation, pre=copy.pre, out=copy.out)
    if maker.pre and 1 << maker.pre.bits <= MAX_PLAIN_ENTRIES:
        assert maker.activation
        codes = np.arange(maker.pre.min, maker.pre.max + 1)
        results = reference.finish(
            net, copy, reference.activate(maker, codes, net.rounding)[:, None]
        )
        name = maker.activation.name + (f"_{copy.activation.name}" if copy.activation else "")
        table = _table(name, maker.pre, copy.out, results)
        return replace(maker, activation=table, out=copy.out) if table else None

    # What is left to join is a rule that only limits codes, or only moves their zero point.
    rule, first = copy.requantise, maker.requantise
    if maker.activation or not (rule and first):
        return None
    offsets = np.concatenate(rule.offsets)
    if rule.multiplies or rule.shift.any() or (offsets != offsets[0]).any():
        return None
    step = rule.bias + int(offsets[0]) + rule.zero
    low, high = np.clip([first.low + step, first.high + step], rule.low, rule.high).tolist()
    limited = replace(first, zero=first.zero + step, low=low, high=high)
    return replace(maker, requantise=limited, out=copy.out)
