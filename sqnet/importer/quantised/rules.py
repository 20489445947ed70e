"""Requantisers with the shortest multipliers that give the wanted codes.

A requantiser is a staircase over the totals, and so is what it must equal. Two staircases that
agree on both sides of every step agree everywhere, so those few totals are a proof for all.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from sqnet.golden.reference import requantise
from sqnet.graph.formats import MAX_EXACT_BITS, Format
from sqnet.graph.requantise import Requantise
from sqnet.importer.quantised.grids import Quantiser, RescaledSum, Round

#: A float32 scale has no more than this.
MULTIPLIER_BITS = 24
#: Results with more codes have too many steps to try.
MAX_STEPS = 1 << 10
_MAX_FRACTION_BITS = 17
#: Products stay under this many bits, so that an offset can be added.
_ROOM = MAX_EXACT_BITS - 3
_FAR = 1 << MAX_EXACT_BITS


def nearest_rule(
    slope: np.ndarray, start: np.ndarray, quantiser: Quantiser, total_bits: int
) -> Requantise:
    """Rounds ``slope * total + start``, in steps of the grid, as closely as float32 could."""
    zero = quantiser.grid.zero
    if quantiser.zero_first:
        start, zero = start + zero, 0
    # Any further out, every total saturates alike.
    reach = np.abs(slope) * 2.0**total_bits + 2.0 ** (quantiser.grid.bits + 1)
    start = np.clip(start, -reach, reach)
    shift = np.minimum(MULTIPLIER_BITS - np.frexp(slope)[1], _ROOM - np.frexp(reach)[1])
    shift = shift.clip(0).astype(np.int64)
    multiplier = np.rint(np.ldexp(slope, shift)).astype(np.int64)

    def offset(share: float) -> np.ndarray:
        halves = round(2 * share)
        short = 1 if share < halves / 2 else 0
        return np.rint(np.ldexp(start, shift)).astype(np.int64) + (halves << shift >> 1) - short

    above, below = map(offset, quantiser.rounding.value)
    # Under a falling slope, negative totals are the positive values.
    above, below = np.where(slope < 0, (below, above), (above, below))
    even = quantiser.rounding is Round.TIES_EVEN
    low, high = quantiser.low, quantiser.high
    return trimmed(Requantise(multiplier, shift, above, low, high, zero, 0, below, even))


def trimmed(rule: Requantise) -> Requantise:
    """The same rule without its multipliers' trailing zeros, and with one value where all agree."""
    multiplier, shift, above, below = np.broadcast_arrays(
        rule.multiplier, rule.shift, *rule.offsets
    )
    even = rule.ties_to_even
    while True:
        odd = (above | below) % 2 == 1
        # An even multiplier and an odd offset never meet at a tie.
        tieless = (shift < 1) | ((multiplier % 2 == 0) & odd)
        even = even and not tieless.all()
        # A shift to the left is worth having only if it does away with the multiplier.
        powers = (multiplier > 0) & (multiplier & (multiplier - 1) == 0)
        leftward = powers.all() and not ((above | below) % multiplier)[shift <= 0].any()
        halved = (multiplier % 2 == 0) & ((shift > 0) | leftward)
        if even:
            # Halving must neither make a tie nor lose one.
            halved &= np.where(shift > 1, ~odd | (multiplier % 4 == 0), tieless)
        if not halved.any():
            break
        sticky = np.where(even & odd & (shift > 1), 1, 0)
        above, below = (np.where(halved, (x >> 1) | sticky, x) for x in (above, below))
        multiplier, shift = np.where(halved, (multiplier >> 1, shift - 1), (multiplier, shift))
    return replace(
        rule,
        multiplier=_compact(multiplier),
        shift=_compact(shift),
        offset=_compact(above),
        offset_below=None if np.array_equal(above, below) else _compact(below),
        ties_to_even=even,
    )


def _compact(values: np.ndarray) -> np.ndarray:
    return values[:1].copy() if (values == values[0]).all() else values.copy()


def multiplier_bits(rule: Requantise) -> int:
    return int(np.abs(rule.multiplier).max()).bit_length()


def shortest_rule(
    staircase: Callable[[np.ndarray], np.ndarray],
    least: np.ndarray,
    most: np.ndarray,
    slope: np.ndarray,
    quantiser: Quantiser,
) -> Requantise | None:
    """The shortest rule that equals ``staircase`` from ``least`` to ``most``, if there is one.

    ``staircase`` takes (n, channels) totals to codes. It climbs or falls by about ``slope``.
    """
    if quantiser.high - quantiser.low >= MAX_STEPS:
        return None
    # Halve the span in which each step lies, until `after` is the first total past it.
    codes = np.arange(quantiser.low, quantiser.high + 1)[:, None]
    before, after = (np.tile(end, (len(codes), 1)) for end in (least - 1, most + 1))
    for _ in range(int((most - least + 2).max()).bit_length()):
        middle = ((before + after) >> 1).clip(least, most)
        past = (staircase(middle) > codes) != (slope < 0)
        before, after = np.where(past, before, middle), np.where(past, middle, after)
    around_zero = np.broadcast_to([[-1], [0]], (2, len(least)))
    totals = np.vstack([before, after, around_zero]).clip(least, most)
    return _through(totals, staircase(totals), slope, quantiser)


def _through(
    totals: np.ndarray, codes: np.ndarray, slope: np.ndarray, quantiser: Quantiser
) -> Requantise | None:
    """The shortest rule that takes these (n, channels) totals to their codes."""
    zero, low, high = quantiser.grid.zero, quantiser.low, quantiser.high
    steps, has_floor, has_ceiling = codes - zero, codes > low, codes < high
    largest = np.abs(totals * slope).max(axis=0) + 2.0 ** (quantiser.grid.bits + 1)
    longest = (_ROOM - np.frexp(largest)[1]).astype(np.int64)

    def attempt(shift: np.ndarray, sides: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Whether each channel has a rule with this shift; its multiplier, then its offsets."""
        found, best = np.zeros(len(shift), bool), np.zeros((1 + len(sides), len(shift)), np.int64)
        # The slopes that work form an interval around `slope`, so only its neighbours matter.
        for rounded in (np.floor, np.ceil):
            multiplier = rounded(np.ldexp(slope, shift)).astype(np.int64)
            needed = (steps << shift) - totals * multiplier
            fits, offsets = ~found, []
            for side in sides:
                lowest = needed.max(axis=0, where=side & has_floor, initial=-_FAR)
                highest = needed.min(axis=0, where=side & has_ceiling, initial=_FAR)
                highest += (1 << shift) - 1
                fits &= lowest <= highest
                offsets.append(np.clip((1 << shift) >> 1, lowest, highest))
            best, found = np.where(fits, [multiplier, *offsets], best), found | fits
        return found, best

    # One offset is cheaper than one for each sign.
    for sides in ([np.array(True)], [totals >= 0, totals < 0]):
        if not attempt(longest, sides)[0].all():
            continue
        too_short, enough = np.full_like(longest, -1), longest
        while (enough - too_short > 1).any():
            middle = (too_short + enough + 1) >> 1
            found = attempt(middle, sides)[0]
            too_short, enough = np.where(found, (too_short, middle), (middle, enough))
        multiplier, *offsets = attempt(enough, sides)[1]
        return trimmed(Requantise(multiplier, enough, offsets[0], low, high, zero, 0, offsets[-1]))
    return None


def shortest_sum(
    op: RescaledSum, a: Format, b: Format
) -> tuple[tuple[int, int], Requantise] | None:
    """Short factors and one rule that equal ``op`` on every pair of codes, if there are any."""
    first, second = (np.arange(fmt.min, fmt.max + 1) - fmt.zero for fmt in (a, b))
    first = first[:, None]
    left, right = map(requantise, (first, second), op.operands)
    wanted = requantise(op.signs[0] * left + op.signs[1] * right, op.rule).ravel()
    gains = [_gain(rule) * _gain(op.rule) for rule in op.operands]

    for sizes, slope in _factor_sizes(gains):
        factors = (op.signs[0] * sizes[0], op.signs[1] * sizes[1])
        totals = (factors[0] * first + factors[1] * second).ravel()
        # Of the totals that share a code and a sign, the least and the greatest speak for all.
        runs = 2 * (wanted - op.result.low) + np.where(totals < 0, 0, 1)
        ends = np.array([[_FAR], [-_FAR]]).repeat(runs.max() + 1, axis=1)
        np.minimum.at(ends[0], runs, totals)
        np.maximum.at(ends[1], runs, totals)
        used = np.flatnonzero(ends[0] < _FAR)
        codes = np.tile(used // 2 + op.result.low, 2)
        points = ends[:, used].reshape(-1, 1), codes[:, None]
        if rule := _through(*points, np.array([slope]), op.result):
            return factors, replace(rule, bias=-(factors[0] * a.zero + factors[1] * b.zero))
    return None


def _factor_sizes(gains: list[float]) -> Iterator[tuple[tuple[int, int], float]]:
    """Two factors and the slope after them, cheapest first: those that need only a shift."""
    for bits in range(1, MULTIPLIER_BITS + 1):
        slope = 2.0 ** (math.frexp(max(gains))[1] - bits)
        first, second = (max(round(gain / slope), 1) for gain in gains)
        if max(first, second) < 1 << MULTIPLIER_BITS:
            yield (first, second), slope
    for bits in range(_MAX_FRACTION_BITS):
        ratio = Fraction(min(gains) / max(gains)).limit_denominator(1 << bits)
        small, large = max(ratio.numerator, 1), ratio.denominator
        sizes = (small, large) if gains[0] < gains[1] else (large, small)
        yield sizes, sum(gains) / sum(sizes)


def _gain(rule: Requantise) -> float:
    return float(np.ldexp(rule.multiplier[0], -rule.shift[0]))


def for_totals_shifted(rule: Requantise, bits: int) -> Requantise:
    """The rule that gives the same codes for totals that are ``bits`` further left."""
    above, below = (offset << bits for offset in rule.offsets)
    wider = replace(rule, bias=rule.bias << bits, shift=rule.shift + bits)
    return trimmed(replace(wider, offset=above, offset_below=below))
