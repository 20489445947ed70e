"""The integer arithmetic of LiteRT's reference kernels, as quantisers."""

import math
from dataclasses import replace

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.requantise import Requantise
from sqnet.importer.quantised.grids import Quantiser, RescaledSum, Round
from sqnet.importer.quantised.rules import trimmed
from sqnet.importer.tflite.file import Operator, Tensor, names_of

#: The fraction bits of LiteRT's multipliers.
_FRAC = 31
#: A sum's operands gain this many bits before they are rescaled.
_SUM_SHIFT = 20
#: The least and greatest value that each fused activation lets through.
FUSED = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def fused_limits(op: Operator) -> tuple[float, float]:
    name = names_of("ActivationFunctionType")[getattr(op.options, "fusedActivationFunction", 0)]
    if name not in FUSED:
        raise InputError(f"its fused activation {name} is not supported")
    return FUSED[name]


def grid(tensor: Tensor, rounding: Round = Round.TIES_AWAY) -> Quantiser:
    word = np.iinfo(tensor.dtype)
    if len(tensor.scales) > 1 or not word.min <= tensor.zero <= word.max:
        raise InputError("its values need one scale, and a zero point among their codes")
    return Quantiser.of(int(word.min), int(word.max), tensor.scale, tensor.zero, rounding)


def result(op: Operator) -> Quantiser:
    """The grid of an operator's result, within its fused activation's limits."""
    whole = grid(op.outputs[0])
    steps = np.float32(fused_limits(op)) / np.float32(whole.grid.step)
    low, high = whole.codes(steps.astype(float) * whole.grid.step).tolist()
    return replace(whole, low=low, high=high)


def convolution(op: Operator, x: Tensor, weight: Tensor) -> Quantiser:
    return _twice_rounded(*_multiplier(_weighted_ratio(op, x, weight)), result(op))


def dense(op: Operator, x: Tensor, weight: Tensor) -> Quantiser:
    multiplier, exponent = _multiplier(_weighted_ratio(op, x, weight))
    quantiser, shift = result(op), _FRAC - exponent
    half = 1 << (shift - 1)
    return _with_kernel(quantiser, multiplier, shift, half, half)


def product(op: Operator, a: Tensor, b: Tensor) -> Quantiser:
    return _twice_rounded(*_multiplier(_float32_ratio(a, b, op.outputs[0])), result(op))


def prelu_sides(op: Operator, x: Tensor, slope: Tensor) -> tuple[Quantiser, Quantiser]:
    """For the values from zero up, and for the products of those below with their slopes."""
    whole, out = result(op), op.outputs[0]
    rising = np.array([np.float32(x.scale) / np.float32(out.scale)], float)
    above = _twice_rounded(*_multiplier(rising), replace(whole, low=out.zero))
    return above, _twice_rounded(*_multiplier(_float32_ratio(x, slope, out)), whole)


def reduction(op: Operator, x: Tensor, divisor: int) -> Quantiser:
    multiplier, exponent = _multiplier(np.array([x.scale / op.outputs[0].scale]))
    gained = np.minimum(divisor.bit_length() - 1, _FRAC + exponent)
    return _twice_rounded((multiplier << gained) // divisor, exponent - gained, result(op))


def of_raw_codes(op: Operator) -> Quantiser:
    """Means and interpolations round their codes, whatever the zero point."""
    return replace(result(op), zero_first=True)


def rescaled_sum(op: Operator, a: Tensor, b: Tensor, sign: int) -> RescaledSum:
    common = 2 * max(a.scale, b.scale)
    reach = 1 << (_SUM_SHIFT + np.iinfo(a.dtype).bits - 1)

    def operand(x: Tensor) -> Requantise:
        wide = Quantiser.of(-reach, reach - 1, 1.0)
        rule = _twice_rounded(*_multiplier(np.array([x.scale / common])), wide).kernel
        assert rule
        return trimmed(replace(rule, multiplier=rule.multiplier << _SUM_SHIFT))

    ratio = np.array([common / (op.outputs[0].scale * 2**_SUM_SHIFT)])
    quantiser = _twice_rounded(*_multiplier(ratio), result(op))
    return RescaledSum((operand(a), operand(b)), (1, sign), quantiser)


def _weighted_ratio(op: Operator, x: Tensor, weight: Tensor) -> np.ndarray:
    if x.type == "UINT8" or (op.kind == "FULLY_CONNECTED" and len(weight.scales) == 1):
        # These paths multiply the two scales in float32.
        return np.array([float(np.float32(x.scale * weight.scale)) / op.outputs[0].scale])
    return x.scale * weight.scales / op.outputs[0].scale


def _float32_ratio(a: Tensor, b: Tensor, out: Tensor) -> np.ndarray:
    return np.array([np.float32(a.scale * b.scale) / np.float32(out.scale)], float)


def _multiplier(ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``ratio`` as a fraction of 31 bits and an exponent."""
    if not (np.isfinite(ratio) & (ratio >= 0) & (ratio < 2.0**_SUM_SHIFT)).all():
        raise InputError("its scales are negative, not numbers, or too far apart")
    mantissa, exponent = np.frexp(ratio)
    multiplier = np.floor(np.ldexp(mantissa, _FRAC) + 0.5).astype(np.int64)
    carried = multiplier >> _FRAC
    multiplier, exponent = multiplier >> carried, exponent + carried
    vanishes = exponent < -_FRAC
    return np.where(vanishes, 0, multiplier), np.where(vanishes, 0, exponent)


def _twice_rounded(multiplier: np.ndarray, exponent: np.ndarray, quantiser: Quantiser) -> Quantiser:
    """The product is rounded with ties upward, and then shifted with ties away from zero."""
    shift = _FRAC - exponent
    first = 1 << (np.minimum(shift, _FRAC) - 1)
    second = np.where(exponent < 0, 1 << (shift - 1), 0)
    less = np.where(exponent < 0, 1 << _FRAC, 0)
    return _with_kernel(quantiser, multiplier, shift, first + second, first + second - less)


def _with_kernel(
    quantiser: Quantiser,
    multiplier: np.ndarray,
    shift: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
) -> Quantiser:
    low, high, zero = quantiser.low, quantiser.high, quantiser.grid.zero
    kernel = Requantise(multiplier, shift, above, low, high, zero, offset_below=below)
    return replace(quantiser, kernel=kernel)
