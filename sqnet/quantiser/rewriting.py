"""Rewrites of a float graph that leave its scores unchanged and suit it to fixed point."""

from dataclasses import dataclass, replace

import numpy as np

from sqnet.graph.network import Graph, Node
from sqnet.graph.ops import Concat, Linear, MeanPool

#: In `Route.channels`, a channel that comes from another tensor.
FOREIGN = -1


def scales_through(node: Node) -> bool:
    """Whether scaling the node's total by a positive factor scales its output alike."""
    return node.activation is None or node.activation.passes_scale


def per_weight(op: Linear, by_channel: np.ndarray) -> np.ndarray:
    """A figure for each input channel, laid out like the weights that read it."""
    runs = by_channel.reshape(op.groups, -1).T
    return np.broadcast_to(np.repeat(runs, len(op.bias) // op.groups, axis=1), op.weight.shape)


def per_channel(op: Linear, by_weight: np.ndarray) -> np.ndarray:
    """For each input channel, the largest figure among the weights that read it."""
    largest = by_weight.max(axis=(0, 1))
    return largest.reshape(len(largest), op.groups, -1).max(axis=2).T.ravel()


@dataclass(frozen=True, eq=False)
class Route:
    """Where a scaling of one tensor's channels goes, up to the layers that can undo it."""

    #: For that tensor and each that carries it on, which of its channels each channel is.
    channels: dict[str, np.ndarray]
    #: The layers at its ends, with the tensor that each reads.
    readers: dict[str, tuple[Linear, str]]

    @classmethod
    def of(cls, graph: Graph[Node], name: str) -> "Route | None":
        """None where the scaling would reach the result, or anything that cannot undo it."""
        channels, readers = {name: np.arange(graph.shapes[name].channels)}, {}
        for node in graph.nodes:
            if channels.keys().isdisjoint(node.inputs):
                continue
            carries = isinstance(node.op, Concat) or (node.op.passes_scale and node.op.arity == 1)
            if isinstance(node.op, Linear):
                readers[node.name] = node.op, node.inputs[0]
            elif carries and scales_through(node):
                parts = [
                    channels.get(part, np.full(graph.shapes[part].channels, FOREIGN))
                    for part in node.inputs
                ]
                channels[node.name] = np.concatenate(parts)
            else:
                return None
        return None if graph.output.name in channels else cls(channels, readers)

    def gain_at(self, tensor: str, gain: np.ndarray) -> np.ndarray:
        origin = self.channels[tensor]
        return np.where(origin == FOREIGN, 1.0, gain[origin])

    def read_sizes(self) -> dict[str, np.ndarray]:
        """For each reader, its largest weight on each of the first tensor's channels."""
        sizes, count = {}, len(next(iter(self.channels.values())))
        for name, (op, tensor) in self.readers.items():
            origin = self.channels[tensor]
            ours = origin != FOREIGN
            sizes[name] = np.zeros(count)
            np.maximum.at(sizes[name], origin[ours], per_channel(op, np.abs(op.weight))[ours])
        return sizes

    def read_size(self) -> np.ndarray:
        """The largest of all the readers' weights on each of those channels."""
        return np.max(list(self.read_sizes().values()), axis=0)

    def undo(self, graph: Graph[Node], gain: np.ndarray) -> Graph[Node]:
        """``graph`` with weights that make up for a ``gain`` on the first tensor."""
        ops = {
            name: replace(op, weight=op.weight / per_weight(op, self.gain_at(tensor, gain)))
            for name, (op, tensor) in self.readers.items()
        }
        return with_ops(graph, ops)


def with_ops(graph: Graph[Node], ops: dict[str, Linear]) -> Graph[Node]:
    """``graph`` with new operators in the nodes that ``ops`` names."""
    nodes = [replace(node, op=ops[node.name]) if node.name in ops else node for node in graph.nodes]
    return replace(graph, nodes=tuple(nodes))


def shift_only_means(graph: Graph[Node]) -> Graph[Node]:
    """Make every mean divide by a power of two, and leave the rest of the division to weights."""
    for name in [node.name for node in graph.nodes]:
        place, node = next((i, node) for i, node in enumerate(graph.nodes) if node.name == name)
        if not isinstance(node.op, MeanPool) or node.op.divisor.bit_count() == 1:
            continue
        pool = replace(node.op, divisor=1 << node.op.divisor.bit_length())
        gain = np.full(graph.shapes[name].channels, node.op.divisor / pool.divisor)
        if scales_through(node) and (route := Route.of(graph, name)):
            graph, new = route.undo(graph, gain), [replace(node, op=pool)]
        else:
            sums = f"{name}_sum"
            while sums in graph.shapes:
                sums += "x"
            rest = Linear(1 / gain.reshape(1, 1, 1, -1), np.zeros(len(gain)), groups=len(gain))
            if graph.shapes[name].pixels == 1:  # too little work to need depthwise hardware
                rest = Linear(np.diag(1 / gain)[None, None], rest.bias)
            new = [Node(sums, pool, node.inputs), Node(name, rest, (sums,), node.activation)]
        graph = replace(graph, nodes=(*graph.nodes[:place], *new, *graph.nodes[place + 1 :]))
    return graph
