"""One ONNX node, and the table of the operators that are supported."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

F = TypeVar("F", bound=Callable[..., Any])


class Call:
    def __init__(self, node: onnx.NodeProto, opsets: dict[str, int]) -> None:
        self.node, self.opsets = node, opsets
        standard = node.domain in ("", "ai.onnx", "ai.onnx.ml")
        self.kind = node.op_type if standard else f"{node.domain}.{node.op_type}"
        self.origin = f"{node.op_type} {node.name or node.output[0]!r}"
        # A graph that was made from another format names its nodes in that format's words.
        if node.doc_string.startswith("origin:"):
            self.origin = node.doc_string.removeprefix("origin:").strip()

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {a.name: onnx.helper.get_attribute_value(a) for a in self.node.attribute}

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def text(self, name: str, default: str) -> str:
        return self.get(name, default.encode()).decode()

    def evaluate(self, *operands: np.ndarray | None) -> list[np.ndarray]:
        """The node's results on constants, by ONNX's own reference implementation."""
        # Inputs are renamed because one tensor may be several operands.
        node = onnx.NodeProto()
        node.CopyFrom(self.node)
        node.input[:] = ["" if x is None else f"sqnet:{i}" for i, x in enumerate(operands)]
        feeds = {name: x for name, x in zip(node.input, operands, strict=True) if name}
        return [np.asarray(y) for y in ReferenceEvaluator(node, self.opsets).run(None, feeds)]


@dataclass(frozen=True)
class Operator:
    #: Takes the call, then its operands, and gives a result or a list of them.
    function: Callable[..., Any]
    #: Whether any operand may be a `Tensor`. Otherwise the first is, and the rest are constants.
    any_operands: bool
    #: Whether it only moves or names values, and so may follow a decision or a logarithm.
    after_scores: bool


OPERATORS: dict[str, Operator] = {}


def operator(
    *kinds: str, any_operands: bool = False, after_scores: bool = False
) -> Callable[[F], F]:
    def register(function: F) -> F:
        OPERATORS.update(dict.fromkeys(kinds, Operator(function, any_operands, after_scores)))
        return function

    return register
