"""The ONNX nodes that quantise: QuantizeLinear and DequantizeLinear, and QONNX's."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.ops import MaxPool, Shape, Unfold, Upsample
from sqnet.graph.quantised import MAX_BITS
from sqnet.importer.inputs import Port
from sqnet.importer.operators import Call
from sqnet.importer.operators.elementwise import affine
from sqnet.importer.quantised.grids import Codes, Quantiser, Round
from sqnet.importer.tensors import Tensor, align, is_uniform
from sqnet.importer.terms import Affine, Input, Padding, Pick, Softmax, Term
from sqnet.importer.translating import Translation

#: The node that stands for one of `Notes.steps`.
STEP = "sqnet.Step"
QONNX = ("Quant", "IntQuant", "BipolarQuant", "Trunc")
QDQ = ("QuantizeLinear", "DequantizeLinear")

_WEIGHTED = ("Conv", "ConvTranspose", "MatMul", "Gemm")
_VIEWS = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Slice")
_ROUNDINGS = {
    **{"ROUND": Round.TIES_EVEN, "HALF_EVEN": Round.TIES_EVEN, "HALF_UP": Round.TIES_AWAY},
    **{"HALF_DOWN": Round.TIES_INWARD, "FLOOR": Round.FLOOR, "CEIL": Round.CEILING},
    **{"UP": Round.AWAY, "DOWN": Round.INWARD, "ROUND_TO_ZERO": Round.INWARD},
}
_BIPOLAR = Format(2, 0, bipolar=True)

Line = tuple[Any, Any]


@dataclass
class Notes:
    """What is known of a graph's tensors beyond their values, by their names."""

    constants: dict[str, Codes] = field(default_factory=dict)
    #: Operators for terms, which `STEP` nodes apply.
    steps: dict[str, Any] = field(default_factory=dict)
    #: The steps whose results are tensors of the source.
    visible: set[str] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class Rounded:
    """A tensor of the source that is a line of the term ``by``, which lies on a grid."""

    by: Term
    #: For each of its elements, the place in the term.
    index: np.ndarray
    #: The scale and shift from the term's values to the tensor's.
    after: Line = (1, 0)
    #: Where the source rounds in float: its operand's name, and the line to what ``by`` rounds.
    operand: str | None = None
    before: Line = (1, 0)


class QuantisedTranslation(Translation):
    def __init__(self, proto: onnx.ModelProto, port: Port, x: Tensor, notes: Notes) -> None:
        self.constants, self.notes = dict(notes.constants), notes
        #: The declared format of each weighted node's weights, by the node's origin.
        self.words: dict[str, Format] = {}
        #: By the names of the nodes' results.
        self.rounded: dict[str, Rounded] = {}
        #: The limits of constants that are codes, where they are narrower than their type.
        self._limits: dict[str, tuple[int, int]] = {}
        #: For each term that is the codes of a QuantizeLinear: their values, and their quantiser.
        self._coded: dict[Term, tuple[Term, Quantiser]] = {}
        self._input_type = next(iter(port.types.values()))
        super().__init__(proto, port, x)

    def apply(self, call: Call, operands: list[Any]) -> list[Any]:
        kind, names = call.node.op_type, call.node.input
        x = operands[0] if operands else None
        if call.kind != STEP and kind not in (*QONNX, *QDQ):
            if kind in _WEIGHTED and isinstance(x, Tensor) and names[1] in self.constants:
                return [self._weighted(call, *operands)]
            if kind == "Clip" and isinstance(x, Tensor) and x.term in self._coded:
                return [self._narrowed(call, *operands)]
            if kind == "Cast" and isinstance(x, Tensor) and x.term in self._coded:
                return [x]  # PyTorch restates the type of its codes.
            self._follow_constants(call, operands)
            return super().apply(call, operands)

        if any(isinstance(y, Term) for y in operands):
            raise InputError("")
        if call.kind == STEP:
            return [self._step(call, operands)]
        if any(isinstance(y, Tensor) for y in operands[1:]):
            raise InputError("its scale and its zero point must be constants")
        if isinstance(x, Tensor) and isinstance(x.term.op, Softmax):
            return [x]  # A final softmax is the host's, in float.
        if kind in QDQ:
            return [(self._quantise if kind == QDQ[0] else self._dequantise)(call, *operands)]
        return [(self._truncate if kind == "Trunc" else self._qonnx)(call, *operands)]

    def _step(self, call: Call, operands: list[Any]) -> Tensor:
        constants = [self.constants.get(name) for name in call.node.input]
        operands = [
            x.whole if isinstance(x, Tensor) and len(operands) == 1 else x for x in operands
        ]
        full, lined_up = align(
            [c.codes if c else x for c, x in zip(constants, operands, strict=True)]
        )
        terms = []
        for constant, x in zip(constants, lined_up, strict=True):
            if constant:
                # As an operand, a constant has all of the pixels or one.
                pixels = (1, 1) if x.shape[:2] == (1, 1) else full.term.shape[:2]
                codes = np.broadcast_to(x, (*pixels, x.shape[2]))
                op = Codes(codes, constant.steps.ravel()[:1], constant.word)
                terms.append(Term(op, [], Shape(*codes.shape), call.origin))
            else:
                terms.append(x)
        name = call.node.output[0]
        by = Term(self.notes.steps[name], terms, full.term.shape, call.origin)
        if name in self.notes.visible:
            self.rounded[name] = Rounded(by, full.index)
        return full.of(by)

    def _round(
        self,
        call: Call,
        x: Tensor,
        quantiser: Quantiser,
        before: Line = (1, 0),
        after: Line = (1, 0),
    ) -> Tensor:
        x = _line(call, x.trimmed, *before)
        y = x.of(x.term.then(quantiser, call.origin))
        self.rounded[call.node.output[0]] = Rounded(
            y.term, y.index, after, call.node.input[0], before
        )
        return _line(call, y, *after)

    def _weighted(self, call: Call, x: Tensor, values: np.ndarray, bias: Any = None) -> Tensor:
        """The node on its weights' codes, and then each output's step and bias."""
        weight, kind = self.constants[call.node.input[1]], call.node.op_type
        outputs_first = kind == "Conv" or call.get("transB")
        axis = 0 if outputs_first else 1 if kind == "ConvTranspose" else -1
        steps = np.moveaxis(weight.steps, axis, 0).reshape(weight.steps.shape[axis], -1)
        if (steps != steps[:, :1]).any():
            raise InputError("its weights need one scale, or one for each output channel")
        (y,) = super().apply(call, [x, weight.codes.astype(float)])
        self.words[call.origin] = weight.word
        scale, shift = steps[:, 0], np.zeros(1) if bias is None else bias.astype(float)
        if bias is not None and (exact := self.constants.get(call.node.input[2])):
            shift = exact.values
        if kind.startswith("Conv"):
            by_channel = (-1, *[1] * (y.index.ndim - 2))
            scale, shift = (
                np.resize(scale, y.shape[1]).reshape(by_channel),
                shift.reshape(by_channel),
            )
        return _line(call, y, scale, shift * call.get("beta", 1.0))

    def _follow_constants(self, call: Call, operands: list[Any]) -> None:
        """Keep a quantised constant's codes through the nodes that rearrange or scale it."""
        kind, names = call.node.op_type, call.node.input
        if not operands or any(isinstance(x, Tensor | Term) for x in operands):
            return
        result = call.node.output[0]
        if kind == "Clip" and len(operands) == 3 and all(x is not None for x in operands):
            self._limits[result] = (int(operands[1]), int(operands[2]))
        if not (constant := self.constants.get(names[0])):
            return
        if kind in _VIEWS:
            codes, steps = (
                call.evaluate(x, *operands[1:])[0] for x in (constant.codes, constant.steps)
            )
            self.constants[result] = Codes(codes, steps, constant.word)
        elif kind in ("Mul", "Div"):
            steps = constant.steps * operands[1] if kind == "Mul" else constant.steps / operands[1]
            if steps.shape == constant.codes.shape:
                self.constants[result] = replace(constant, steps=steps)

    def _constant(self, call: Call, codes: np.ndarray, step: Any, word: Format) -> np.ndarray:
        codes, steps = np.broadcast_arrays(codes.astype(np.int64), np.asarray(step, float))
        constant = self.constants[call.node.output[0]] = Codes(codes, steps, word)
        return constant.values

    def _quantise(self, call: Call, x: Any, scale: np.ndarray, zero: Any = None) -> Any:
        if zero is None:
            kind = call.get("output_dtype") or onnx.TensorProto.UINT8
            zero = np.zeros(scale.shape, onnx.helper.tensor_dtype_to_np_dtype(kind))
        low, high = _code_range(zero.dtype)
        scale, zero = (_along_axis(call, x, y) for y in (scale, zero))
        if not isinstance(x, Tensor):
            self._limits[call.node.output[0]] = (low, high)
            return (np.rint(x.astype(np.float32) / scale.astype(np.float32)) + zero).clip(low, high)
        quantiser, units = _quantiser((low, high), scale, zero)
        step, origin = quantiser.grid.step, quantiser.grid.zero
        if np.ndim(units):
            return self._round(call, x, quantiser, (1 / units, 0), (1, origin))
        if not _lies_on(x.term, quantiser):
            x, name = self._round(call, x, quantiser), call.node.output[0]
            self.rounded[name] = replace(self.rounded[name], after=(1 / step, origin))
        codes = x.term.then(Affine(1 / step, origin), call.origin)
        self._coded[codes] = (x.term, quantiser)
        return x.of(codes)

    def _dequantise(self, call: Call, x: Any, scale: np.ndarray, zero: Any = None) -> Any:
        scale, zero = (
            _along_axis(call, x, y) for y in (scale, np.zeros(1) if zero is None else zero)
        )
        if isinstance(x, Tensor):
            if isinstance(x.term.op, Input):  # The model takes codes.
                x = x.of(x.term.then(Quantiser.of(*_code_range(self._input_type), 1.0)))
            values, quantiser = self._coded.get(x.term, (None, None))
            if (
                values
                and quantiser
                and np.all((scale == quantiser.grid.step) & (zero == quantiser.grid.zero))
            ):
                return x.of(values)
            return _line(call, x, scale, -scale * zero)
        low, high = self._limits.get(call.node.input[0]) or _code_range(x.dtype)
        word = Format((high - low).bit_length(), 0)
        return self._constant(call, x.astype(np.int64) - zero, scale, word)

    def _narrowed(self, call: Call, x: Tensor, low: Any = None, high: Any = None) -> Tensor:
        """A Clip of codes, which is how QDQ states a word of fewer bits."""
        values, wide = self._coded[x.term]
        low = wide.low if low is None else max(wide.low, int(low))
        high = wide.high if high is None else min(wide.high, int(high))
        quantiser = Quantiser.of(low, high, wide.grid.step, wide.grid.zero)
        by = (values.inputs[0] if values.op == wide else values).then(quantiser, call.origin)
        if earlier := self.rounded.pop(call.node.input[0], None):
            self.rounded[call.node.output[0]] = replace(earlier, by=by)
        codes = by.then(x.term.op)
        self._coded[codes] = (by, quantiser)
        return x.of(codes)

    def _qonnx(self, call: Call, x: Any, scale: np.ndarray, zero: Any = 0, bits: Any = 1) -> Any:
        bits, signed = _bits(bits), bool(call.get("signed", 1))
        scale, zero = np.asarray(scale, float), np.asarray(zero, float)
        if bits == 1 and signed:
            return self._bipolar(call, x, scale, zero)
        limits = Format(bits, 0, signed, narrow=bool(call.get("narrow", 0))).limits
        if (zero % 1).any():
            raise InputError("its zero point is not a whole number")
        rounding = _rounding(call, "ROUND")
        if isinstance(x, Tensor):
            quantiser, units = _quantiser(limits, scale, zero)
            quantiser = replace(quantiser, rounding=rounding, zero_first=True)
            return self._round(call, x, quantiser, (1 / units, 0), (units, 0))
        steps = x.astype(np.float32) / scale.astype(np.float32) + zero.astype(np.float32)
        codes = rounding(steps.astype(float)).clip(*limits) - zero
        return self._constant(call, codes, scale, Format(bits, 0, signed))

    def _bipolar(self, call: Call, x: Any, scale: np.ndarray, zero: np.ndarray) -> Any:
        """±``scale``, kept as one bit: 1 from zero up."""
        if zero.any():
            raise InputError("a value of one bit can have no zero point")
        if not isinstance(x, Tensor):
            return self._constant(call, np.where(x >= 0, 1, -1), scale, _BIPOLAR)
        bit = Quantiser.of(0, 1, 1.0, rounding=Round.TIES_UP)
        return self._round(call, x, bit, (1, 0.5), (2 * scale, -scale))

    def _truncate(self, call: Call, x: Any, *constants: np.ndarray) -> Tensor:
        """Round to the input's grid, and then drop low bits."""
        if not isinstance(x, Tensor) or any(c.size > 1 for c in constants):
            raise InputError("only the data can be truncated, with one scale for all of it")
        scale, zero, in_bits, *rest = (float(c.item()) for c in constants)
        out_bits = _bits(rest[-1])
        if len(rest) == 1:  # The first version states no sign, and keeps the input's scale.
            dropped, out_scale, out_zero = 2.0 ** (in_bits - out_bits), scale, zero
            limits = Format(out_bits + 1, 0).limits
        else:
            dropped = 2.0 ** round(math.log2(rest[0] / scale))
            out_scale, out_zero = rest[0], zero / dropped
            narrow = bool(call.get("narrow", 0))
            limits = Format(out_bits, 0, bool(call.get("signed", 1)), narrow=narrow).limits
        wide = Quantiser.of(*Format(_bits(in_bits) + 1, 0).limits, 1.0)
        x = _line(call, x.trimmed, 1 / scale, zero)
        short = Quantiser.of(*limits, dropped, rounding=_rounding(call, "FLOOR"))
        by = x.term.then(wide, call.origin).then(short)
        after = (out_scale / dropped, -out_zero * out_scale)
        self.rounded[call.node.output[0]] = Rounded(by, x.index, after)
        return _line(call, x.of(by), *after)


def _line(call: Call, x: Tensor, scale: Any, shift: Any) -> Tensor:
    if not (np.isfinite(scale).all() and np.isfinite(shift).all()):
        raise InputError("its scale is zero, or its constants hold NaN or infinity")
    if Affine(scale, shift).is_identity:
        return x
    return affine(call, x, np.asarray(scale, float), np.asarray(shift, float))


def _quantiser(
    limits: tuple[int, int], scale: np.ndarray, zero: np.ndarray
) -> tuple[Quantiser, Any]:
    """The quantiser and its unit: 1, or the scales of channels that each have their own."""
    if not is_uniform(zero):
        raise InputError("its channels have different zero points")
    step, units = (float(scale.flat[0]), 1.0) if is_uniform(scale) else (1.0, scale)
    return Quantiser.of(*limits, step, int(zero.flat[0])), units


def _lies_on(term: Term, quantiser: Quantiser) -> bool:
    """Whether ``term`` only moves values that ``quantiser`` has rounded already."""
    while isinstance(term.op, MaxPool | Upsample | Unfold | Pick) or (
        isinstance(term.op, Padding) and term.op.fill == 0
    ):
        term = term.inputs[0]
    return term.op == quantiser


def _along_axis(call: Call, x: Any, numbers: np.ndarray) -> np.ndarray:
    """Scales or zero points, shaped to broadcast against ``x``."""
    if call.get("block_size"):
        raise InputError("scales for blocks of a tensor are not supported")
    if numbers.size == 1:
        return numbers.astype(float).reshape(())
    rank = len(x.shape)
    return numbers.astype(float).reshape(-1, *[1] * (rank - 1 - call.get("axis", 1) % rank))


def _code_range(dtype: np.dtype) -> tuple[int, int]:
    sign, whole, bits = dtype.name.partition("int")
    if not whole:
        raise InputError(f"its codes are {dtype.name}; only whole numbers are supported")
    return Format(int(bits), 0, signed=not sign).limits


def _bits(stated: Any) -> int:
    bits = np.unique(stated)
    if len(bits) > 1 or bits[0] not in range(1, MAX_BITS + 1):
        raise InputError(f"it needs one whole number of bits from 1 to {MAX_BITS}, not {stated}")
    return int(bits[0])


def _rounding(call: Call, default: str) -> Round:
    name = call.get("rounding_mode", default.encode()).decode().upper()
    if name not in _ROUNDINGS:
        raise InputError(f"its rounding mode {name} is not known")
    return _ROUNDINGS[name]
