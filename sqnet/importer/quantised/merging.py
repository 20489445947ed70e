"""Joins each layer that only maps codes to the layer that makes them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sqnet.golden import reference
from sqnet.graph.activations import Activation, Curve
from sqnet.graph.ops import Constant, Copy
from sqnet.graph.quantised import Layer
from sqnet.graph.tables import MAX_PLAIN_ENTRIES
from sqnet.importer.quantised.layers import Layers


def merged(net: Layers, output: str) -> tuple[list[Layer], dict[str, str]]:
    """The layers that ``output`` needs, and the name of each of ``net``'s tensors that is left."""
    needed = {output}
    for layer in reversed(net.layers.values()):
        if layer.name in needed:
            needed.update(layer.inputs)
    wanted = [layer for layer in net.layers.values() if layer.name in needed]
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
        if results.shape[1] > 1:  # Its channels differ.
            return None
        name = maker.activation.name + (f"_{copy.activation.name}" if copy.activation else "")
        curve = Curve(name, maker.pre.decode(codes), copy.out.decode(results[:, 0]))
        return replace(maker, activation=Activation("curve", curve=curve), out=copy.out)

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
