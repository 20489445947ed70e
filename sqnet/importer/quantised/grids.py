"""The operators that a quantised source adds to the importer's terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from fractions import Fraction
from typing import ClassVar

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.requantise import Requantise

#: A share of a step, far above float64's noise and far below any gap between totals.
HAIR_DIGITS = 9
HAIR = 10.0**-HAIR_DIGITS
#: Sources compute in float32, so numbers that agree this closely are the same number.
FLOAT32_NOISE = 2.0**-22
#: Constants that the source left in float get this many bits.
CONSTANT_BITS = 16
_MAX_FRACTIONS = 256


class Round(Enum):
    """What is added before taking the floor: from zero up, and below zero."""

    TIES_EVEN = (0.5, 0.5)
    TIES_UP = (0.5 + HAIR, 0.5 + HAIR)
    TIES_AWAY = (0.5 + HAIR, 0.5 - HAIR)
    TIES_INWARD = (0.5 - HAIR, 0.5 + HAIR)
    FLOOR = (HAIR, HAIR)
    CEILING = (1 - HAIR, 1 - HAIR)
    AWAY = (1 - HAIR, HAIR)
    INWARD = (HAIR, 1 - HAIR)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self is Round.TIES_EVEN:
            return np.rint(np.round(x, HAIR_DIGITS))
        above, below = self.value
        return np.floor(x + np.where(x < 0, below, above))


@dataclass(frozen=True, eq=False)
class Kernel:
    """A source's own arithmetic from totals, whose zero is the value zero, to codes."""

    #: About how many codes it climbs for each total: one number, or one for each channel.
    slope: np.ndarray
    codes: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Quantiser:
    """Rounds values to the codes ``low`` to ``high`` of ``grid``, and gives those codes' values."""

    grid: Format
    low: int
    high: int
    rounding: Round = Round.TIES_EVEN
    #: Whether the zero point is added before rounding, which moves the ties.
    zero_first: bool = False
    #: Stands in for the rounding where the source's codes must be met exactly.
    kernel: Kernel | None = None

    #: It treats every value alike.
    is_uniform: ClassVar = True

    @classmethod
    def of(
        cls, low: int, high: int, step: float, zero: int = 0, rounding: Round = Round.TIES_EVEN
    ) -> "Quantiser":
        """With the narrowest grid that has these codes, plain if it can be."""
        if not (math.isfinite(step) and step > 0):
            raise InputError(f"its scale is {step}, but must be a positive number")
        word = Format.holding(min(low, zero), max(high, zero), 0)
        mantissa, exponent = math.frexp(step)
        if mantissa == 0.5 and zero == 0:
            return cls(replace(word, frac=1 - exponent), low, high, rounding)
        return cls(replace(word, scale=step, zero=zero), low, high, rounding)

    def codes(self, values: np.ndarray) -> np.ndarray:
        before = self.grid.zero if self.zero_first else 0
        steps = np.clip(np.asarray(values) / self.grid.step + before, -(2.0**40), 2.0**40)
        codes = self.rounding(steps) + (self.grid.zero - before)
        return codes.clip(self.low, self.high).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Lookup:
    """Any function of one tensor: ``table`` has a code of ``grid`` for each code of ``source``."""

    name: str
    source: Format
    grid: Format
    table: np.ndarray


@dataclass(frozen=True, eq=False)
class RescaledSum:
    """Two tensors less their zero points, each requantised, summed, and requantised again."""

    operands: tuple[Requantise, Requantise]
    signs: tuple[int, int]
    rule: Requantise
    result: Quantiser


@dataclass(frozen=True, eq=False)
class Codes:
    """A quantised constant, whose values are ``codes * steps``."""

    #: Less their zero points.
    codes: np.ndarray
    steps: np.ndarray
    word: Format

    @property
    def values(self) -> np.ndarray:
        return self.codes * self.steps


def whole_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Float constants as codes and a step: exactly, if they are simple fractions of each other.

    Otherwise they are rounded, with a step for each place on the last axis.
    """
    sizes = np.unique(np.abs(values[values != 0]))
    if not len(sizes):
        return values.astype(np.int64), np.ones(1)
    top = 1 << (CONSTANT_BITS - 1)
    if len(sizes) <= _MAX_FRACTIONS:
        shares = [simplest_fraction(float(size) / float(sizes[-1])) for size in sizes]
        if (parts := math.lcm(*(share.denominator for share in shares))) < top:
            step = sizes[-1] / parts
            return np.rint(values / step).astype(np.int64), np.array([step])
    largest = np.abs(values).reshape(-1, values.shape[-1]).max(axis=0)
    steps = np.where(largest > 0, largest, sizes[-1]) / (top - 1)
    return np.rint(values / steps).astype(np.int64), steps


def simplest_fraction(share: float) -> Fraction:
    """A short fraction that float32 could not tell from ``share``, which is at most 1 in size."""
    for bits in range(25):
        fraction = Fraction(share).limit_denominator(1 << bits)
        if abs(fraction - share) <= FLOAT32_NOISE * abs(share):
            break
    return fraction


def is_whole(x: np.ndarray) -> bool:
    """Whether every finite number is whole, but for noise."""
    x = np.asarray(x)[np.isfinite(x)]
    return bool((np.abs(x - np.rint(x)) <= 1e-6 + 1e-12 * np.abs(x)).all())
