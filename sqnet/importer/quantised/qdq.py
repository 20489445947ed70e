"""QuantizeLinear and DequantizeLinear, and what stands between them."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.ops import MaxPool, Unfold, Upsample
from sqnet.importer.operators import Call
from sqnet.importer.quantised.grids import Quantiser
from sqnet.importer.quantised.notes import Notes, on_line, quantiser_of
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Affine, Input, Padding, Pick, Term

KINDS = ("QuantizeLinear", "DequantizeLinear")


class Pairs:
    """Follows codes from the node that makes them to the one that gives their values."""

    def __init__(self, notes: Notes, input_type: np.dtype) -> None:
        self.notes, self.input_type = notes, input_type
        #: The limits of each constant that is codes, where its type does not tell them.
        self.limits: dict[str, tuple[int, int]] = {}
        #: The quantiser of each term that is codes. Such a term's input is their values.
        self.coded: dict[Term, Quantiser] = {}

    def quantise(self, call: Call, x: Any, scale: np.ndarray, zero: Any = None) -> Any:
        if zero is None:
            kind = call.get("output_dtype") or onnx.TensorProto.UINT8
            zero = np.zeros(scale.shape, onnx.helper.tensor_dtype_to_np_dtype(kind))
        limits, name = _code_range(zero.dtype), call.node.output[0]
        scale, zero = _along_axis(call, x, scale), _along_axis(call, x, zero)
        if not isinstance(x, Tensor):
            self.limits[name] = limits
            return (np.rint(x.astype(np.float32) / scale.astype(np.float32)) + zero).clip(*limits)
        quantiser, units = quantiser_of(limits, scale, zero)
        to_codes = (1 / quantiser.grid.step, quantiser.grid.zero)
        if np.ndim(units):
            return self.notes.round(call, x, quantiser, (1 / units, 0), to_codes)
        if not _lies_on(x.term, quantiser):
            x = self.notes.round(call, x, quantiser)
            self.notes.rounded[name] = replace(self.notes.rounded[name], after=to_codes)
        codes = x.term.then(Affine(*to_codes), call.origin)
        self.coded[codes] = quantiser
        return x.of(codes)

    def dequantise(self, call: Call, x: Any, scale: np.ndarray, zero: Any = None) -> Any:
        scale = _along_axis(call, x, scale)
        zero = _along_axis(call, x, np.zeros(1) if zero is None else zero)
        if not isinstance(x, Tensor):
            low, high = self.limits.get(call.node.input[0]) or _code_range(x.dtype)
            word = Format((high - low).bit_length(), 0)
            return self.notes.constant(call, x.astype(np.int64) - zero, scale, word)
        if isinstance(x.term.op, Input):  # The model takes codes.
            x = x.of(x.term.then(Quantiser.of(*_code_range(self.input_type), 1.0)))
        made = self.coded.get(x.term)
        if made and np.all(scale == made.grid.step) and np.all(zero == made.grid.zero):
            return x.of(x.term.inputs[0])
        return on_line(call, x, scale, -scale * zero)

    def clip(self, call: Call, x: Tensor, low: Any = None, high: Any = None) -> Tensor:
        """Of codes, which is how QDQ states a word of fewer bits."""
        values, wide = x.term.inputs[0], self.coded[x.term]
        low = wide.low if low is None else max(wide.low, int(low))
        high = wide.high if high is None else min(wide.high, int(high))
        quantiser = Quantiser.of(low, high, wide.grid.step, wide.grid.zero)
        by = (values.inputs[0] if values.op == wide else values).then(quantiser, call.origin)
        if earlier := self.notes.rounded.pop(call.node.input[0], None):
            self.notes.rounded[call.node.output[0]] = replace(earlier, by=by)
        codes = by.then(x.term.op)
        self.coded[codes] = quantiser
        return x.of(codes)

    def note_clip(self, call: Call, x: np.ndarray, low: Any = None, high: Any = None) -> None:
        """The same for a constant."""
        is_codes = call.node.input[0] in self.limits or x.dtype.kind in "iu"
        if is_codes and low is not None and high is not None:
            self.limits[call.node.output[0]] = (int(low), int(high))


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
