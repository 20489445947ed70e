"""The walk through an ONNX graph: constants are folded, and the rest become terms."""

import math
from functools import cached_property
from typing import Any

import onnx
from onnx import numpy_helper

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Shape
from sqnet.importer import refusals
from sqnet.importer.endings import term_of
from sqnet.importer.inputs import Port
from sqnet.importer.limits import MAX_VALUES, within
from sqnet.importer.mixtures import mixed, settled
from sqnet.importer.operators import OPERATORS, Call
from sqnet.importer.operators.layout import check_growth
from sqnet.importer.rearranging import places
from sqnet.importer.tensors import Interleaved, Tensor
from sqnet.importer.terms import Refused, Term

_UNKNOWN = Shape(1, 1, 1)
_REASONS = {
    **dict.fromkeys(("LSTM", "GRU", "RNN", "Loop", "Scan"), refusals.RECURRENT),
    "Attention": refusals.ATTENTION,
    # These are only given data where a refusal has left a shape unknown.
    **dict.fromkeys(("ConstantOfShape", "Range"), ""),
}


class Translation:
    """Every tensor of a graph as a constant, a `Tensor`, or a bare term whose shape is lost."""

    def __init__(self, proto: onnx.ModelProto, port: Port, x: Tensor) -> None:
        self.proto, self.batch = proto, x.batch
        self.opsets = {entry.domain: entry.version for entry in proto.opset_import}
        self.values: dict[str, Any] = {"": None, **port.tensors(x)}
        for name in port.others:
            readers = (Call(n, self.opsets).origin for n in proto.graph.node if name in n.input)
            origin = f"input {name!r} of {next(readers, 'the model')}"
            term = Term(Refused(refusals.SECOND_INPUT), [], _UNKNOWN, origin)
            self.values[name] = self.stand_in(name, term)
        self.failed = bool(port.others)
        self.outputs = self.walk(proto.graph)

    def walk(self, graph: onnx.GraphProto) -> list[Any]:
        self.values |= {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        last_use = {name: i for i, node in enumerate(graph.node) for name in node.input}
        kept = {output.name for output in graph.output}
        for position, node in enumerate(graph.node):
            call, operands = Call(node, self.opsets), [self.values[name] for name in node.input]
            try:
                results, reason = self.step(call, operands), "only its first output is supported"
            except (ValueError, IndexError) as error:
                # After a refusal, shapes and layouts are guesses, so their faults mean nothing.
                guessed = self.failed and type(error) is not InputError
                if not (guessed or isinstance(error, InputError)):
                    raise InputError(f"{call.origin} is damaged or inconsistent: {error}") from None
                results, reason, self.failed = [], "" if guessed else str(error), True
            self.values.update(zip(node.output, results, strict=False))
            inputs = [term_of(x) for x in _data(operands)]
            for name in filter(None, node.output[len(results) :]):
                term = Term(Refused(reason), inputs, _UNKNOWN, call.origin)
                self.values[name] = self.stand_in(name, term)
            # An index is as large as its tensor. A branch of an If may read any earlier one.
            if graph is self.proto.graph and not self.branches:
                for name in {name for name in node.input if last_use[name] == position} - kept:
                    self.values[name] = None
        return [settled(self.values[output.name]) for output in graph.output]

    def step(self, call: Call, operands: list[Any]) -> list[Any]:
        if mixture := mixed(call, operands):
            return [mixture]
        operands[:] = map(settled, operands)
        return self.apply(call, operands)

    def apply(self, call: Call, operands: list[Any]) -> list[Any]:
        data = _data(operands)
        if call.kind == "If" and not data:
            return self.walk(call.get("then_branch" if operands[0] else "else_branch"))
        if call.kind == "SequenceAt" and isinstance(operands[0], tuple):
            return [operands[0][int(operands[1])]]
        if not data and _is_constant(call):
            if call.kind == "ConstantOfShape":
                within(math.prod(operands[0].tolist()), MAX_VALUES, "values")
            elif operands and operands[0] is not None:
                check_growth(call.kind, operands[0].shape, *operands[1:])
            return call.evaluate(*operands)
        if call.kind in ("MatMul", "Gemm", "Einsum") and len(_data(operands[:2])) == 2:
            # A second input in the place of weights is named already, and is no attention.
            given = any(isinstance(x.op, Refused) and not x.inputs for x in map(term_of, data))
            raise InputError("" if given else refusals.ATTENTION)
        if call.kind not in OPERATORS:
            raise InputError(_REASONS.get(call.kind, refusals.UNKNOWN))
        operator = OPERATORS[call.kind]
        if any(isinstance(x, Term) for x in data):
            raise InputError("")
        if not operator.any_operands and (len(data) > 1 or data[0] is not operands[0]):
            raise refusals.LayoutError("the data must be its first operand, and the rest constants")
        if not operator.after_scores and any(isinstance(x, Interleaved) for x in data):
            raise refusals.LayoutError(refusals.MIXES_BATCH)
        if not operator.after_scores and any(x.holds != "values" for x in data):
            raise InputError("it comes after the model's decision or final LogSoftmax")
        results = operator.function(call, *operands)
        return results if isinstance(results, list) else [results]

    def stand_in(self, name: str, term: Term) -> Tensor | Term:
        """A refused node's result, shaped as ONNX infers, so that later nodes are still judged."""
        sizes = self.inferred.get(name, [])
        if not sizes or not 0 < math.prod(sizes) <= MAX_VALUES:
            return term
        if self.batch > 1:
            if sizes[0] != self.batch:
                return term
            sizes = [1, *sizes[1:]]
        term.shape = Shape(1, 1, math.prod(sizes))
        return Tensor(term, places(term.shape).reshape(sizes), self.batch)

    @cached_property
    def branches(self) -> bool:
        return any(node.op_type == "If" for node in self.proto.graph.node)

    @cached_property
    def inferred(self) -> dict[str, list[int]]:
        """Each tensor's dimensions, with 0 for those that are unknown."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        proto.graph.ClearField("value_info")
        for port in proto.graph.input:
            for dim in port.type.tensor_type.shape.dim[:1]:
                dim.dim_value = dim.dim_value or 1
        graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
        return {
            value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info, *graph.output)
        }


def _data(operands: list[Any]) -> list[Any]:
    """The operands that depend on the input. A tuple is a sequence of them."""
    members = (
        x for operand in operands for x in (operand if type(operand) is tuple else [operand])
    )
    return [x for x in members if isinstance(x, Tensor | Term)]


def _is_constant(call: Call) -> bool:
    """Whether ONNX's reference can work the node out, once, from constant operands."""
    return not (call.kind in ("Loop", "Scan") or call.kind.startswith("Random") or "." in call.kind)
