"""Where each parameter goes on a core's weight port."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Linear
from sqnet.graph.quantised import Layer, QuantGraph

#: What messages call the fields of a layer.
_PHRASES = {
    "op": "operator's constants",
    "out": "output format",
    "pre": "pre-activation format",
    "weight_format": "weight format",
    "bias_format": "bias format",
    "requantise": "requantiser",
}


@dataclass(frozen=True, eq=False)
class WeightMap:
    """Addresses on the port ``w_addr``, ``w_data``, ``w_en``, ``w_ready``.

    ``weights`` and ``biases`` give each `Linear` layer a place for each of its codes, in their
    order. A place is an address, whose write holds that code alone, unless the map is *packed*.
    """

    address_bits: int
    data_bits: int
    weights: Mapping[str, np.ndarray]
    biases: Mapping[str, np.ndarray]
    #: In a packed map, a place is ``address * data_bits + bit``, and a code has this many bits from
    #: there, running on into the next address. Its biases are aligned with their layer's total.
    weight_bits: Mapping[str, int] = field(default_factory=dict)
    bias_bits: int = 0
    #: A constant that each bias of a packed layer includes.
    addends: Mapping[str, int] = field(default_factory=dict)
    #: For layers whose biases lose their `paired_products`.
    pairs: Mapping[str, np.ndarray] = field(default_factory=dict)

    def image(self, graph: QuantGraph) -> np.ndarray:
        """The writes that load ``graph``: rows of (address, data). Their order is free."""
        layers = [(layer, layer.op) for layer in graph.nodes if isinstance(layer.op, Linear)]
        if self.weight_bits:
            parts = [part for layer, op in layers for part in self._packed(graph, layer, op)]
            return pack(parts, self.data_bits)
        mask = (1 << self.data_bits) - 1
        writes = [
            np.stack([addresses[layer.name].ravel(), codes.ravel() & mask], axis=1)
            for layer, op in layers
            for addresses, codes in ((self.weights, op.weight), (self.biases, op.bias))
        ]
        return np.concatenate(writes)

    def check(self, built: QuantGraph, new: QuantGraph) -> None:
        """Refuse ``new`` if it differs from ``built`` in more than its weights and biases."""
        if [layer.name for layer in built.nodes] != [layer.name for layer in new.nodes]:
            raise InputError("its layers are not those of the design")
        wired = {
            "input shape": (built.input_shape, new.input_shape),
            "input format": (built.input_format, new.input_format),
            "rounding": (built.rounding, new.rounding),
            "kind of output or its threshold": (built.kind, new.kind),
        }
        for old, layer in zip(built.nodes, new.nodes, strict=True):
            for name in (member.name for member in fields(Layer)):
                phrase = f"{_PHRASES.get(name, name)} of layer {layer.name!r}"
                wired[phrase] = getattr(old, name), getattr(layer, name)
        for phrase, values in wired.items():
            if not _same_wiring(*values):
                raise InputError(
                    f"the {phrase} is not the design's, and only weights and biases can be "
                    "reloaded; generate a new design for this model"
                )

    def _packed(
        self, graph: QuantGraph, layer: Layer, op: Linear
    ) -> list[tuple[np.ndarray, np.ndarray, int]]:
        assert layer.weight_format
        # Where there is no room for ±1, its sign stands for it.
        bits = self.weight_bits[layer.name]
        codes = op.weight >> 1 if bits < layer.weight_format.bits else op.weight
        biases = (op.bias << graph.bias_shift(layer)) + self.addends[layer.name]
        if layer.name in self.pairs:
            biases -= paired_products(op.weight, self.pairs[layer.name])
        return [
            (self.weights[layer.name], codes, bits),
            (self.biases[layer.name], biases, self.bias_bits),
        ]


def paired_products(weight: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each output, the sum of the products of the weights that share a multiplier.

    ``pairs`` (inputs − 1, outputs) tells which weights of a tap share one with the next input's.
    The core may count a whole row of the kernel as one tap.
    """
    taps = weight.reshape(-1, len(pairs) + 1, weight.shape[-1])
    return np.where(pairs, taps[:, :-1] * taps[:, 1:], 0).sum(axis=(0, 1))


def pack(parts: Iterable[tuple[np.ndarray, np.ndarray, int]], data_bits: int) -> np.ndarray:
    """Rows of (address, data) that hold each part's (places, codes, bits of a code)."""
    addresses, pieces = [], []
    for places, codes, bits in parts:
        address, shift = np.divmod(places.ravel(), data_bits)
        rest, left = codes.ravel(), np.full(places.size, bits)
        while len(rest):
            taken = np.minimum(left, data_bits - shift)
            addresses.append(address)
            pieces.append((rest & ((1 << taken) - 1)) << shift)
            more = left > taken
            address, rest, left = address[more] + 1, (rest >> taken)[more], (left - taken)[more]
            shift = np.zeros_like(address)
    written, index = np.unique(np.concatenate(addresses), return_inverse=True)
    data = np.zeros_like(written)
    np.add.at(data, index, np.concatenate(pieces))
    return np.stack([written, data], axis=1)


def _same_wiring(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return not is_dataclass(a) and not is_dataclass(b) and bool(np.array_equal(a, b))
    if isinstance(a, Linear):
        return (a.weight.shape, a.window, a.groups) == (b.weight.shape, b.window, b.groups)
    if is_dataclass(a):
        return all(_same_wiring(getattr(a, f.name), getattr(b, f.name)) for f in fields(a))
    return bool(np.array_equal(a, b))
