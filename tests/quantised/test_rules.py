"""Shortened requantisers against their originals, on every total."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sqnet.golden.reference import requantise
from sqnet.graph.requantise import Requantise
from sqnet.importer.quantised import rules
from sqnet.importer.quantised.grids import Quantiser, Round, whole_numbers

SEEDS = st.integers(0, 10**6)
TOTALS = np.arange(-3000, 3000)[:, None]


@given(SEEDS, st.booleans())
@settings(max_examples=200)
def test_trimming_changes_no_code(seed, even):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 3)
    multiplier = rng.integers(-3, 4, count) << rng.integers(0, 7, count)
    above, below = rng.integers(-9, 9, (2, count)) << rng.integers(0, 6)
    below = above if even else below
    rule = Requantise(multiplier, rng.integers(0, 9, count), above, -999, 999, 3, 0, below, even)
    short = rules.trimmed(rule)
    assert (requantise(TOTALS, short) == requantise(TOTALS, rule)).all()
    assert rules.multiplier_bits(short) <= rules.multiplier_bits(rule)


@given(SEEDS, st.sampled_from([mode for mode in Round if mode is not Round.TIES_EVEN]))
@settings(max_examples=100)
def test_the_shortest_rule_equals_its_staircase_and_no_shorter_one_does(seed, rounding):
    rng, bits = np.random.default_rng(seed), seed % 8
    quantiser = Quantiser.of(-(2**bits), 2**bits - 1, 1.0, seed % 2 - 1, rounding)
    slope = rng.normal(size=3) * 10 ** rng.uniform(-4, 0.5, 3)
    least, most = -rng.integers(1, 3000, 3), rng.integers(0, 3000, 3)

    def staircase(totals):
        return quantiser.codes(slope * (totals + 0.3))

    rule = rules.shortest_rule(staircase, least, most, slope, quantiser)
    totals = TOTALS.clip(least, most)
    assert np.array_equal(requantise(totals, rule), staircase(totals))

    # With one bit less, whatever the offsets, the first channel has a total that goes wrong.
    multiplier, shift = int(rule.multiplier[0]), int(rule.shift[0]) - 1
    t, codes = totals[:, 0], staircase(totals)[:, 0]
    sides = [np.full(len(t), True)] if rule.offset_below is None else [t < 0, t >= 0]
    for shorter in (multiplier // 2, multiplier // 2 + 1) if shift >= 0 else ():
        needed = ((codes - rule.zero) << shift) - t * shorter
        floors = [needed[side & (codes > rule.low)].max(initial=-(2**60)) for side in sides]
        ceilings = [needed[side & (codes < rule.high)].min(initial=2**60) for side in sides]
        assert (np.subtract(floors, ceilings) >= 1 << shift).any()


def test_a_third_is_worked_by_hand():
    quantiser = replace(Quantiser.of(0, 3, 1.0), rounding=Round.FLOOR)
    ends, slope = (np.array([0]), np.array([11])), np.array([1 / 3])
    rule = rules.shortest_rule(lambda t: t // 3, *ends, slope, quantiser)
    # A quarter and a half drift by a whole step. (3t − 1) >> 3 steps at 3, 6 and 9.
    assert (rule.multiplier.item(), rule.shift.item(), rule.offset.item()) == (3, 3, -1)


def test_simple_fractions_become_whole_numbers_exactly():
    codes, step = whole_numbers(np.float32([9 / 4, 9 / 6, 1, 0, -1]))
    assert (codes.tolist(), step.tolist()) == ([9, 6, 4, 0, -4], [0.25])
