"""QONNX's Quant, BipolarQuant and Trunc."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.quantised import MAX_BITS
from sqnet.importer.operators import Call
from sqnet.importer.quantised.grids import Quantiser, Round
from sqnet.importer.quantised.notes import Notes, Rounded, on_line, quantiser_of
from sqnet.importer.tensors import Tensor

KINDS = ("Quant", "IntQuant", "BipolarQuant", "Trunc")

_ROUNDINGS = {
    **{"ROUND": Round.TIES_EVEN, "HALF_EVEN": Round.TIES_EVEN, "HALF_UP": Round.TIES_AWAY},
    **{"HALF_DOWN": Round.TIES_INWARD, "FLOOR": Round.FLOOR, "CEIL": Round.CEILING},
    **{"UP": Round.AWAY, "DOWN": Round.INWARD, "ROUND_TO_ZERO": Round.INWARD},
}
_BIPOLAR = Format(2, 0, bipolar=True)


def quantise(
    notes: Notes, call: Call, x: Any, scale: np.ndarray, zero: Any = 0, bits: Any = 1
) -> Any:
    bits, signed = _bits(bits), bool(call.get("signed", 1))
    scale, zero = np.asarray(scale, float), np.asarray(zero, float)
    if bits == 1 and signed:
        return _bipolar(notes, call, x, scale, zero)
    limits = Format(bits, 0, signed, narrow=bool(call.get("narrow", 0))).limits
    if (zero % 1).any():
        raise InputError("its zero point is not a whole number")
    rounding = _rounding(call, "ROUND")
    if isinstance(x, Tensor):
        quantiser, units = quantiser_of(limits, scale, zero)
        quantiser = replace(quantiser, rounding=rounding, zero_first=True)
        return notes.round(call, x, quantiser, (1 / units, 0), (units, 0))
    steps = x.astype(np.float32) / scale.astype(np.float32) + zero.astype(np.float32)
    codes = rounding(steps.astype(float)).clip(*limits) - zero
    return notes.constant(call, codes, scale, Format(bits, 0, signed))


def _bipolar(notes: Notes, call: Call, x: Any, scale: np.ndarray, zero: np.ndarray) -> Any:
    """±``scale``, kept as one bit: 1 from zero up."""
    if zero.any():
        raise InputError("a value of one bit can have no zero point")
    if not isinstance(x, Tensor):
        return notes.constant(call, np.where(x >= 0, 1, -1), scale, _BIPOLAR)
    bit = Quantiser.of(0, 1, 1.0, rounding=Round.TIES_UP)
    return notes.round(call, x, bit, (1, 0.5), (2 * scale, -scale))


def truncate(notes: Notes, call: Call, x: Any, *constants: np.ndarray) -> Tensor:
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
    x = on_line(call, x.trimmed, 1 / scale, zero)
    short = Quantiser.of(*limits, dropped, rounding=_rounding(call, "FLOOR"))
    by = x.term.then(wide, call.origin).then(short)
    after = (out_scale / dropped, -out_zero * out_scale)
    notes.rounded[call.node.output[0]] = Rounded(by, x.index, after)
    return on_line(call, x.of(by), *after)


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
