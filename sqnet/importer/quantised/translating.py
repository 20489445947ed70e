"""The walk through an ONNX graph that has quantisers in it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Shape
from sqnet.importer.inputs import Port
from sqnet.importer.operators import Call
from sqnet.importer.quantised import qdq, qonnx
from sqnet.importer.quantised.grids import Codes
from sqnet.importer.quantised.notes import Notes, Rounded, on_line
from sqnet.importer.tensors import Tensor, align
from sqnet.importer.terms import Softmax, Term
from sqnet.importer.translating import Translation

#: The node that applies one of `Extras.steps`.
STEP = "sqnet.Step"

_WEIGHTED = ("Conv", "ConvTranspose", "MatMul", "Gemm")
_VIEWS = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Slice")


@dataclass(frozen=True)
class Extras:
    """What ONNX cannot say of a graph that was made from another format, by its tensors' names."""

    constants: dict[str, Codes] = field(default_factory=dict)
    #: Operators for terms.
    steps: dict[str, Any] = field(default_factory=dict)
    #: The tensors that the source has too.
    visible: set[str] = field(default_factory=set)


class QuantisedTranslation(Translation):
    def __init__(self, proto: onnx.ModelProto, port: Port, x: Tensor, extras: Extras) -> None:
        self.extras, self.notes = extras, Notes(dict(extras.constants))
        self.pairs = qdq.Pairs(self.notes, next(iter(port.types.values())))
        super().__init__(proto, port, x)

    def apply(self, call: Call, operands: list[Any]) -> list[Any]:
        kind = call.node.op_type
        if call.kind == STEP or kind in (*qdq.KINDS, *qonnx.KINDS):
            return [self._quantising(call, operands)]
        match operands:
            case [Tensor() as x, *_] if kind == "Clip" and x.term in self.pairs.coded:
                return [self.pairs.clip(call, *operands)]
            case [Tensor() as x] if kind == "Cast" and x.term in self.pairs.coded:
                return [x]  # PyTorch restates the type of its codes.
            case [Tensor(), *_] if kind in _WEIGHTED and call.node.input[1] in self.notes.constants:
                return [self._weighted(call, *operands)]
            case [np.ndarray(), *rest] if not any(isinstance(x, Tensor | Term) for x in rest):
                self._follow_constant(call, operands)
        return super().apply(call, operands)

    def _quantising(self, call: Call, operands: list[Any]) -> Any:
        if any(isinstance(x, Term) for x in operands):
            raise InputError("")  # An earlier node is at fault.
        if call.kind == STEP:
            return self._step(call, operands)
        x, *constants = operands
        if any(isinstance(constant, Tensor) for constant in constants):
            raise InputError("its scale and its zero point must be constants")
        if isinstance(x, Tensor) and isinstance(x.term.op, Softmax):
            return x  # A final softmax is the host's, in float.
        match call.node.op_type:
            case "QuantizeLinear":
                return self.pairs.quantise(call, *operands)
            case "DequantizeLinear":
                return self.pairs.dequantise(call, *operands)
            case "Trunc":
                return qonnx.truncate(self.notes, call, *operands)
        return qonnx.quantise(self.notes, call, *operands)

    def _step(self, call: Call, operands: list[Any]) -> Tensor:
        if len(operands) == 1:  # Values are moved first, so that they end on the step's grid.
            operands = [operands[0].whole]
        constants = [self.notes.constants.get(name) for name in call.node.input]
        pairs = zip(constants, operands, strict=True)
        full, terms = align([constant.codes if constant else x for constant, x in pairs])
        for i, constant in enumerate(constants):
            if constant:
                # As an operand, a constant has all of the pixels or one.
                pixels = (1, 1) if terms[i].shape[:2] == (1, 1) else full.term.shape[:2]
                codes = np.broadcast_to(terms[i], (*pixels, terms[i].shape[2]))
                op = Codes(codes, constant.steps.ravel()[:1], constant.word)
                terms[i] = Term(op, [], Shape(*codes.shape), call.origin)
        name = call.node.output[0]
        by = Term(self.extras.steps[name], terms, full.term.shape, call.origin)
        if name in self.extras.visible:
            self.notes.rounded[name] = Rounded(by, full.index)
        return full.of(by)

    def _weighted(self, call: Call, x: Tensor, values: np.ndarray, bias: Any = None) -> Tensor:
        """The node on its weights' codes, and then each output's step and bias."""
        weight, kind = self.notes.constants[call.node.input[1]], call.node.op_type
        axis = 0 if call.get("transB") else {"Conv": 0, "ConvTranspose": 1}.get(kind, -1)
        steps = np.moveaxis(weight.steps, axis, 0).reshape(weight.steps.shape[axis], -1)
        if (steps != steps[:, :1]).any():
            raise InputError("its weights need one scale, or one for each output channel")
        (y,) = super().apply(call, [x, weight.codes.astype(float)])
        self.notes.words[call.origin] = weight.word
        scale, shift = steps[:, 0], np.zeros(1) if bias is None else bias.astype(float)
        if kind.startswith("Conv"):
            by_channel = (-1, *[1] * (y.rank - 2))
            # The groups of a transposed convolution share their scales.
            scale = np.resize(scale, y.shape[1]).reshape(by_channel)
            shift = shift.reshape(by_channel)
        return on_line(call, y, scale, shift * call.get("beta", 1.0))

    def _follow_constant(self, call: Call, operands: list[Any]) -> None:
        """Keep a quantised constant's codes through the nodes that rearrange or scale it."""
        kind, known, rest = call.node.op_type, self.notes.constants, operands[1:]
        if kind == "Clip":
            self.pairs.note_clip(call, *operands)
        if not (constant := known.get(call.node.input[0])):
            return
        if kind in _VIEWS:
            (codes,), (steps,) = (
                call.evaluate(constant.codes, *rest),
                call.evaluate(constant.steps, *rest),
            )
            known[call.node.output[0]] = Codes(codes, steps, constant.word)
        elif kind in ("Mul", "Div"):
            steps = constant.steps * rest[0] if kind == "Mul" else constant.steps / rest[0]
            if steps.shape == constant.codes.shape:
                known[call.node.output[0]] = replace(constant, steps=steps)
