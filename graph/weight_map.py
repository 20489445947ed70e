"""Where each parameter goes on a core's weight port."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sqnet.graph.ops import Linear
from sqnet.graph.quantised import QuantGraph


@dataclass(frozen=True, eq=False)
class WeightMap:
    """Addresses on the port ``w_addr``, ``w_data``, ``w_en``, ``w_ready``.

    ``weights`` and ``biases`` give each `Linear` layer an array of addresses shaped like its codes.
    """

    address_bits: int
    data_bits: int
    weights: Mapping[str, np.ndarray]
    biases: Mapping[str, np.ndarray]

    def image(self, graph: QuantGraph) -> np.ndarray:
        """The writes that load ``graph``: rows of (address, code in two's complement)."""
        mask = (1 << self.data_bits) - 1
        parts = [
            np.stack([addresses[layer.name].ravel(), codes.ravel() & mask], axis=1)
            for layer in graph.nodes
            if isinstance(layer.op, Linear)
            for addresses, codes in ((self.weights, layer.op.weight), (self.biases, layer.op.bias))
        ]
        return np.concatenate(parts)
