"""How many bits each tensor gets: the user's, else the defaults for its kind of network."""

import tomllib
from dataclasses import dataclass
from functools import cache, cached_property

from sqnet.graph.network import Graph, Node
from sqnet.graph.ops import Concat, Constant, Linear, Mul
from sqnet.graph.outputs import Values
from sqnet.quantiser.widths import Widths, bundled

#: A result that is a number, not a decision, has at least this many bits. No multiplier reads it.
RESULT_BITS = 16


@dataclass(frozen=True)
class Defaults:
    """The content of a defaults file."""

    weights: int
    values: int
    #: The last tensor of a model that decides.
    scores: int
    sigmoid: int | None = None
    #: A ReLU whose rows are stored for a sliding window.
    buffered_relu: int | None = None
    #: The format of an input with a mean near 0 and a deviation near 1.
    standardised_input: str | None = None


@cache
def _defaults(dense: bool) -> Defaults:
    return Defaults(**tomllib.loads(bundled("defaults", dense=dense).read_text()))


@dataclass(frozen=True)
class Rules:
    graph: Graph[Node]
    widths: Widths
    #: Bits added to the defaults, where they have proved too short. The shortest values gain first.
    extra_weight_bits: int = 0
    extra_value_bits: int = 0

    @cached_property
    def defaults(self) -> Defaults:
        return _defaults(self.graph.is_dense)

    @property
    def weight_bits(self) -> int:
        return self.widths.weight_bits or self.defaults.weights + self.extra_weight_bits

    @cached_property
    def shortest_value_bits(self) -> int:
        short = [bits for node in self.graph.nodes if (bits := self._short_bits(node))]
        return min(short, default=self.defaults.values) + self.extra_value_bits

    @property
    def value_bits(self) -> int:
        return max(self.defaults.values, self.shortest_value_bits)

    @property
    def has_short_values(self) -> bool:
        return self.shortest_value_bits < self.value_bits

    @property
    def input_bits(self) -> int:
        return self.widths.input_bits or self.widths.act_bits or self.value_bits

    def out_bits(self, node: Node) -> int:
        multiplied = any(isinstance(r.op, Linear | Mul) for r in self._readers(node.name))
        if self.widths.act_bits and multiplied and not isinstance(node.op, Constant):
            return self.widths.act_bits
        if short := self._short_bits(node):
            return short + self.extra_value_bits
        usual = max(self.value_bits, self.widths.act_bits or 0)
        if node.name != self.graph.output.name:
            return usual
        if isinstance(self.graph.kind, Values):
            return max(usual, RESULT_BITS)
        if self.defaults.scores < self.defaults.values:
            return self.defaults.scores + self.extra_value_bits
        return usual

    def pre_bits(self, node: Node) -> int:
        squared = node.activation and node.activation.kind in ("sqish", "logsqnl")
        if squared and self.widths.act_bits:
            return self.widths.act_bits
        return max(self.value_bits, self.widths.act_bits or 0)

    def _short_bits(self, node: Node) -> int | None:
        match node.activation and node.activation.kind:
            case "sigmoid":
                return self.defaults.sigmoid
            case "relu" if any(map(self._slides, self._readers(node.name))):
                return self.defaults.buffered_relu
        return None

    def _readers(self, name: str) -> list[Node]:
        """A tensor's consumers, seen through those that hand its values on unchanged."""
        readers = []
        for node in self.graph.consumers(name):
            joins = isinstance(node.op, Concat) and node.activation is None
            readers += self._readers(node.name) if joins or keeps_format(node) else [node]
        return readers

    def _slides(self, node: Node) -> bool:
        wide = isinstance(node.op, Linear) and node.op.window.area > 1
        return wide and self.graph.shapes[node.name].pixels > 1


def keeps_format(node: Node) -> bool:
    return node.op.moves_values and node.op.arity == 1 and node.activation is None
