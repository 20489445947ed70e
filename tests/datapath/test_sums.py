"""Constant matrices as adders, and the compressor that sums their terms."""

import numpy as np
import pytest
from amaranth import Const
from datapath.units import simulate
from hypothesis import given, settings
from hypothesis import strategies as st

from sqnet.hdl.datapath import adders
from sqnet.hdl.datapath.compressor import Sum, Term
from sqnet.hdl.lib.words import Bounds

bounds = st.lists(st.integers(-2000, 2000) | st.integers(-4, 7), min_size=2, max_size=2)
terms = st.builds(
    Term, st.sampled_from([1, -1]), st.integers(0, 7), bounds.map(lambda b: Bounds(*sorted(b)))
)


@settings(max_examples=80)
@given(
    st.integers(0, 24).flatmap(lambda n: st.tuples(*[terms] * n)),
    st.integers(-999, 999),
    st.booleans(),
)
def test_a_sum_is_exact(terms, start, constant):
    factors = [term.sign << term.shift for term in terms]
    parts = [term.bounds.times(factor) for term, factor in zip(terms, factors, strict=True)]
    schedule = Sum(terms, Bounds.summed([Bounds(start, start), *parts]), constant=constant)
    rng = np.random.default_rng(0)
    rows = [[term.bounds[(term.sign > 0) == up] for term in terms] for up in (False, True)]
    rows += [[term.bounds[end] for term in terms] for end in (0, 1)]
    rows += [[rng.integers(*term.bounds, endpoint=True) for term in terms] for _ in range(6)]

    def build(stages, *operands):
        return schedule.build(stages, operands, lambda k: Const(start + k))

    got = simulate(build, [term.bounds.shape for term in terms], rows, len(schedule.levels))
    assert got == [start + np.dot(row, factors) for row in rows]


def rebuilt(weights):
    pairs, sums = adders.decompose(weights, [Bounds(-1024, 1023)] * len(weights))
    operands = list(np.eye(len(weights), dtype=np.int64))

    def total(uses):
        return sum((operands[u.operand] * (u.sign << u.shift) for u in uses), operands[0] * 0)

    operands += [total(pair) for pair in pairs]
    return np.stack([total(uses) for uses in sums], axis=1), len(pairs) + sum(map(len, sums))


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (30, 5), (40, 35)])
@pytest.mark.parametrize("largest", [1, 63, 1 << 20, 1 << 30])
def test_adders_give_the_matrix(shape, largest):
    rng = np.random.default_rng(largest)
    shape = shape if largest < 64 else np.minimum(shape, 5)
    weights = rng.integers(-largest, largest, shape, endpoint=True)
    # Zero and even rows and columns, whose common factors the solver takes out.
    weights &= rng.choice([-1, -1, -4, 0], shape[1]) & rng.choice([-1, -1, -2, 0], (shape[0], 1))
    np.testing.assert_array_equal(rebuilt(weights)[0], weights)


def test_without_the_solver_the_sums_are_longer_but_the_same(monkeypatch):
    weights = np.random.default_rng(0).integers(-64, 64, (30, 5))
    _, shared = rebuilt(weights)
    monkeypatch.setattr(adders, "solver_installed", lambda: False)
    matrix, plain = rebuilt(weights)
    np.testing.assert_array_equal(matrix, weights)
    assert shared < 0.9 * plain
