"""The constants of activations, derived from their formats."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from sqnet.graph.activations import Curve
from sqnet.graph.formats import Format

#: Past this many entries a table interpolates, at the cost of a multiplier.
MAX_PLAIN_ENTRIES = 1024
#: Extra fraction bits in an interpolated table, so that its own rounding stays small.
GUARD_BITS = 3
#: How far a curve's chords may stray, in steps of the output, while entries last.
CHORD_ERROR = 0.4
#: The top code is a step short of a power of two, which a domain under this many bits makes up for.
COARSE_BITS = 6
#: The fraction bits of a leaky slope.
SLOPE_FRAC = 12


@dataclass(frozen=True, eq=False)
class Table:
    """A function's codes: for sigmoid and tanh, within one step of the output format.

    Saturate the code to ``domain`` and subtract ``domain.min``. The low ``drop`` bits are ``rest``
    and the others ``i``. The result is ``values[i]`` or, where there are ``slopes``,
    ``(values[i] << drop) + slopes[i] * rest``, which has ``frac`` fraction bits and is narrowed to
    the output, to nearest.
    """

    domain: Format
    drop: int
    values: np.ndarray
    slopes: np.ndarray | None
    frac: int


@dataclass(frozen=True)
class _Squashing:
    """A function's shape, as powers of two. tanh(z) is 2·sigmoid(2z) − 1."""

    function: Callable[[np.ndarray], np.ndarray]
    #: It nears its limits as 2**height · exp(−rate · |z|).
    height: int
    rate: int
    #: Its slope is at most 2**slope, and its curvature under 2**curvature.
    slope: int
    curvature: int


_SQUASHINGS = {
    "sigmoid": _Squashing(lambda z: (1 + np.tanh(z / 2)) / 2, 0, 1, slope=-2, curvature=-3),
    "tanh": _Squashing(np.tanh, 1, 2, slope=0, curvature=0),
}


def reach(kind: str, out: Format) -> int:
    """Beyond ±2 to this power, the curve is within a quarter of a step of its limits."""
    shape = _SQUASHINGS[kind]
    halvings = max(shape.height + out.frac + 2, 1)
    return math.ceil(math.log2(halvings * math.log(2) / shape.rate))


@cache
def table(kind: str, pre: Format, out: Format) -> Table:
    """The table of sigmoid or tanh."""
    shape = _SQUASHINGS[kind]

    def curve(codes: np.ndarray, frac: int) -> np.ndarray:
        return np.rint(shape.function(codes * pre.step) * 2.0**frac).astype(int)

    bits = reach(kind, out) + pre.frac + 1
    if bits < COARSE_BITS:
        bits += 1
    bits = min(pre.bits, max(bits, 2))
    domain = Format(bits, pre.frac)

    # A cell may be as wide as one output step at the steepest slope.
    drop = min(max(pre.frac - out.frac - shape.slope, 0), bits - 1)
    # A chord of width h strays by h²/8 of the curvature: keep that to a quarter of a step.
    span = min(pre.frac - math.ceil((out.frac + shape.curvature - 1) / 2), bits - 1)
    if 1 << (bits - drop) <= MAX_PLAIN_ENTRIES or span <= drop:
        middles = np.arange(domain.min, domain.max + 1, 1 << drop) + ((1 << drop) - 1) / 2
        values = np.clip(curve(middles, out.frac), out.min, out.max)
        return Table(domain, drop, values, None, out.frac)
    knots = curve(np.arange(domain.min, domain.max + 2, 1 << span), out.frac + GUARD_BITS)
    return Table(domain, span, knots[:-1], np.diff(knots), out.frac + GUARD_BITS + span)


@lru_cache(maxsize=256)
def curve_table(curve: Curve, pre: Format, out: Format) -> Table:
    """An entry for every code where there are few, and else the fewest chords that keep close."""

    def exact(codes: np.ndarray) -> np.ndarray:
        values = np.interp(pre.decode(codes), curve.x, curve.y) / out.step + out.zero
        return values.clip(out.min, out.max)

    domain = Format(pre.bits, pre.frac, pre.signed)
    if 1 << pre.bits <= MAX_PLAIN_ENTRIES:
        values = np.rint(exact(np.arange(pre.min, pre.max + 1))).astype(np.int64)
        return Table(domain, 0, values, None, out.frac)

    tried = np.arange(pre.min, pre.max + 1, 1 << max(pre.bits - 16, 0))
    wanted, finest = exact(tried), pre.bits - (MAX_PLAIN_ENTRIES - 1).bit_length()
    for drop in range(pre.bits - 2, finest - 1, -1):
        places = np.arange(pre.min, pre.max + 2, 1 << drop)
        if np.abs(np.interp(tried, places, exact(places)) - wanted).max() <= CHORD_ERROR:
            break
    knots = np.rint(exact(places) * 2**GUARD_BITS).astype(np.int64)
    return Table(domain, drop, knots[:-1], np.diff(knots), out.frac + GUARD_BITS + drop)


def leaky_slope(slope: float | tuple[float, ...]) -> tuple[Any, int]:
    """LeakyReLU's slope as ``(code, frac)`` in lowest terms; PReLU's codes are an array."""
    codes, frac = np.rint(np.multiply(slope, 2**SLOPE_FRAC)).astype(np.int64), SLOPE_FRAC
    while frac and not (codes % 2).any():
        codes, frac = codes // 2, frac - 1
    return codes if isinstance(slope, tuple) else int(codes), frac
