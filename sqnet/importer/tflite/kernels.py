"""The arithmetic of LiteRT's reference kernels, as quantisers."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from sqnet.golden.reference import requantise
from sqnet.graph.errors import InputError
from sqnet.graph.requantise import Requantise
from sqnet.importer.quantised.grids import Kernel, Quantiser, RescaledSum, Round
from sqnet.importer.quantised.rules import trimmed
from sqnet.importer.tflite.file import Operator, Tensor, names_of

#: The fraction bits of LiteRT's multipliers.
_FRAC = 31
#: A sum's operands gain this many bits before they are rescaled.
_SUM_SHIFT = 20
#: Of an operator's scales. Past it, LiteRT's own 32-bit sums overflow.
_LARGEST_RATIO = 2.0**16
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
    steps = np.array(fused_limits(op), np.float32) / np.float32(whole.grid.step)
    low, high = whole.codes(steps.astype(float) * whole.grid.step).tolist()
    return replace(whole, low=low, high=high)


def convolution(op: Operator, x: Tensor, weight: Tensor) -> Quantiser:
    return _in_integers(*_multiplier(x.scale * weight.scales / op.outputs[0].scale), result(op))


def dense(op: Operator, x: Tensor, weight: Tensor) -> Quantiser:
    """Alone among the kernels, this one multiplies in float64 and rounds once."""
    ratio, limits = _checked(x.scale * weight.scales / op.outputs[0].scale), result(op)

    def codes(totals: np.ndarray) -> np.ndarray:
        fraction, whole = np.modf(totals * ratio)
        rounded = whole + np.trunc(2 * fraction)
        return (rounded + limits.grid.zero).clip(limits.low, limits.high).astype(np.int64)

    return replace(limits, kernel=Kernel(ratio, codes))


def product(op: Operator, a: Tensor, b: Tensor) -> Quantiser:
    return _in_integers(*_multiplier(_in_float32(a.scale * b.scale, op)), result(op))


def prelu_above_zero(op: Operator, x: Tensor) -> Quantiser:
    limits = replace(result(op), low=op.outputs[0].zero)
    return _in_integers(*_multiplier(_in_float32(x.scale, op)), limits)


def reduction(op: Operator, x: Tensor, divisor: int) -> Quantiser:
    multiplier, exponent = _multiplier(np.array([x.scale / op.outputs[0].scale]))
    gained = np.minimum(divisor.bit_length() - 1, _FRAC + exponent)
    return _in_integers((multiplier << gained) // divisor, exponent - gained, result(op))


def of_raw_codes(op: Operator) -> Quantiser:
    """Pools and interpolations round their codes, whatever the zero point."""
    return replace(result(op), zero_first=True)


def rescaled_sum(op: Operator, a: Tensor, b: Tensor, sign: int) -> RescaledSum:
    common = 2 * max(a.scale, b.scale)
    reach = 1 << (_SUM_SHIFT + np.iinfo(a.dtype).bits - 1)

    def operand(x: Tensor) -> Requantise:
        wide = Quantiser.of(-reach, reach - 1, 1.0)
        rule = _twice_rounded(*_multiplier(np.array([x.scale / common])), wide)
        return trimmed(replace(rule, multiplier=rule.multiplier << _SUM_SHIFT))

    ratio = np.array([common / (op.outputs[0].scale * 2**_SUM_SHIFT)])
    rule = _twice_rounded(*_multiplier(ratio), result(op))
    return RescaledSum((operand(a), operand(b)), (1, sign), rule, result(op))


def _in_float32(scale: float, op: Operator) -> np.ndarray:
    """``scale`` over that of the result."""
    return np.array([np.float32(scale) / np.float32(op.outputs[0].scale)], float)


def _checked(ratio: np.ndarray) -> np.ndarray:
    if not ((ratio >= 0) & (ratio < _LARGEST_RATIO)).all():
        raise InputError("its scales are negative, not numbers, or too far apart")
    return ratio


def _multiplier(ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``ratio`` as a fraction of 31 bits and an exponent."""
    mantissa, exponent = np.frexp(_checked(ratio))
    multiplier = np.floor(np.ldexp(mantissa, _FRAC) + 0.5).astype(np.int64)
    carried = multiplier >> _FRAC
    multiplier, exponent = multiplier >> carried, exponent + carried
    vanishes = exponent < -_FRAC
    return np.where(vanishes, 0, multiplier), np.where(vanishes, 0, exponent)


def _twice_rounded(multiplier: np.ndarray, exponent: np.ndarray, limits: Quantiser) -> Requantise:
    """The product is rounded with ties upward, and then shifted with ties away from zero."""
    shift = _FRAC - exponent
    first = 1 << (np.minimum(shift, _FRAC) - 1)
    above = first + np.where(exponent < 0, 1 << (shift - 1), 0)
    below = above - np.where(exponent < 0, 1 << _FRAC, 0)
    low, high, zero = limits.low, limits.high, limits.grid.zero
    return Requantise(multiplier, shift, above, low, high, zero, offset_below=below)


def _in_integers(multiplier: np.ndarray, exponent: np.ndarray, limits: Quantiser) -> Quantiser:
    rule = _twice_rounded(multiplier, exponent, limits)
    slope = np.ldexp(multiplier, -rule.shift)
    return replace(limits, kernel=Kernel(slope, partial(requantise, rule=rule)))
