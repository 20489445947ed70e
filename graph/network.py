"""The frozen graph, and the model that wraps a float one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Add, Constant, Linear, Mul, Op, Shape
from sqnet.graph.outputs import Classes, OutputKind, Values
from sqnet.graph.provenance import Provenance
from sqnet.graph.reader import Reader

#: The name of every graph's input tensor.
INPUT = "input"


@dataclass(frozen=True, eq=False)
class Node:
    """``activation(op(*inputs))``. The tensor that it makes has its ``name``."""

    name: str
    op: Op
    inputs: tuple[str, ...]
    activation: Activation | None = None


N = TypeVar("N", bound=Node, covariant=True)


@dataclass(frozen=True, eq=False)
class Graph(Generic[N]):
    """Nodes in running order. The last gives the result, which ``kind`` explains."""

    input_shape: Shape
    nodes: tuple[N, ...]
    kind: OutputKind = field(default_factory=Classes)

    def __post_init__(self) -> None:
        if not self.nodes:
            raise InputError("the graph has no operators")
        if self.output_shape.pixels != 1 and not isinstance(self.kind, Values):
            raise InputError(f"{self.kind.name} need a vector, not an image of {self.output_shape}")
        if self.kind.margin and isinstance(self.kind, Classes) and self.class_count > 2:
            raise InputError(f"a threshold needs two classes, not {self.class_count}")
        used = {name for node in self.nodes for name in node.inputs}
        for name in (INPUT, *(node.name for node in self.nodes[:-1])):
            if name not in used:
                raise InputError(f"nothing uses the tensor {name!r}")

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        shapes = {INPUT: self.input_shape}
        constants: set[str] = set()
        for node in self.nodes:
            try:
                if node.name in shapes:
                    raise InputError("its name is used twice")
                if missing := [name for name in node.inputs if name not in shapes]:
                    raise InputError(f"no earlier layer makes {missing[0]!r}")
                _check_inputs(node, constants)
                shapes[node.name] = node.op.shape(*(shapes[name] for name in node.inputs))
            except InputError as error:
                raise InputError(f"layer {node.name!r}: {error}") from None
            if isinstance(node.op, Constant):
                constants.add(node.name)
        return shapes

    @property
    def output(self) -> N:
        return self.nodes[-1]

    @property
    def output_shape(self) -> Shape:
        return self.shapes[self.output.name]

    @property
    def score_count(self) -> int:
        return self.output_shape.channels

    @property
    def class_count(self) -> int:
        """The number of labels that name the result."""
        return self.kind.label_count(self.score_count)

    @property
    def is_dense(self) -> bool:
        """Whether every tensor is a vector."""
        return all(shape.pixels == 1 for shape in self.shapes.values())

    def consumers(self, name: str) -> list[N]:
        return [node for node in self.nodes if name in node.inputs]

    def parameters(self, node: Node) -> int:
        return node.op.weight.size + node.op.bias.size if isinstance(node.op, Linear) else 0

    def macs(self, node: Node) -> int:
        """Multiply-accumulates per sample."""
        return node.op.macs(self.shapes[node.name])


@dataclass(frozen=True, eq=False)
class Model:
    """A graph and what gives its numbers meaning.

    The graph is a float one, or a `QuantGraph` where the model came quantised.

    The host computes ``(x - offset) * scale`` per channel; the graph, and so the hardware, takes
    the result. A final softmax changes no decision, so it too is left to the host.
    """

    graph: Graph[Node]
    #: May be empty for `Values`.
    labels: tuple[str, ...]
    #: Index in ``labels`` of the class that sensitivity is about, where that is known.
    positive: int | None = None
    offset: np.ndarray | None = None
    scale: np.ndarray | None = None
    softmax: bool = False
    reader: Reader = field(default_factory=Reader)
    info: Provenance = field(default_factory=Provenance)
    #: One sample's result in the source's own shape, as indices into the flattened last tensor.
    #: None where that is the tensor's own order: a vector, or (height, width, channels).
    output_index: np.ndarray | None = None

    def __post_init__(self) -> None:
        # Both may come as plain mappings, from a file of any version.
        object.__setattr__(self, "reader", Reader.of(self.reader))
        object.__setattr__(self, "info", Provenance.of(self.info))
        unnamed = isinstance(self.graph.kind, Values) and not self.labels
        if len(self.labels) != self.graph.class_count and not unnamed:
            raise InputError(
                f"the model has {self.graph.class_count} classes but {len(self.labels)} labels"
            )

    def standardise(self, x: np.ndarray) -> np.ndarray:
        """Raw samples (n, height, width, channels) as the graph's input."""
        if self.offset is not None:
            x = x - self.offset
        return x if self.scale is None else x * self.scale

    def in_source_layout(self, scores: np.ndarray) -> np.ndarray:
        """Flat results (samples, values) in the shape that the source model gives them."""
        if self.output_index is not None:
            return scores[:, self.output_index]
        shape = self.graph.output_shape
        return scores if shape.pixels == 1 else scores.reshape(-1, *shape)


def _check_inputs(node: Node, constants: set[str]) -> None:
    count, arity = len(node.inputs), node.op.arity
    if count < 2 if arity is None else count != arity:
        raise InputError(f"it cannot take {count} inputs")
    allowed = 1 if isinstance(node.op, Add | Mul) else 0
    if sum(name in constants for name in node.inputs) > allowed:
        raise InputError("a constant can only be one operand of a sum or a product")
    if isinstance(node.op, Constant) and node.activation:
        raise InputError("a constant takes no activation")
