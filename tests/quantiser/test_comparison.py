"""The measure by which fixed point is judged."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqnet.golden.comparison import compare
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Copy, Shape
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.running import outputs


def compared(kind, expected, got):
    width = expected.shape[1]
    graph = Graph(Shape(1, 1, width), (Node("y", Copy(), (INPUT,)),), kind)
    model = Model(graph, tuple("abcd"[: graph.class_count]))
    return compare(model, *(outputs(model, kind.decide(v, 0), v) for v in (expected, got)))


def positives(count, first, last):
    rows = np.arange(count)[:, None]
    return np.where((first <= rows) & (rows < last), 1.0, -1.0)


@pytest.mark.parametrize(
    ("wanted", "found", "acceptable"),
    [
        ((0, 5), (0, 0), False),  # a rare class vanishes
        ((0, 5), (0, 4), False),
        ((0, 5), (0, 12), False),  # or is swamped
        ((0, 5), (0, 6), True),
        ((0, 50), (0, 49), True),  # one sample near a tie
        ((0, 50), (0, 48), False),
        ((0, 1000), (10, 1010), True),
        ((0, 1000), (11, 1010), False),
    ],
)
def test_each_class_must_agree_however_rare(wanted, found, acceptable):
    result = compared(Classes(), positives(2000, *wanted), positives(2000, *found))
    assert result.agreement > 0.989 and result.acceptable == acceptable


def test_the_worst_label_is_named_with_its_counts():
    common = positives(1000, 0, 500)
    expected, got = (np.hstack([common, positives(1000, 0, n)]) for n in (8, 2))
    result = compared(MultiLabel(), expected, got)
    assert result.agreement == 0.997 and result.loss == 0.75
    assert "worst on 'b', where it keeps 2 of float's 8 and adds 0" in str(result)


def test_a_small_output_counts_beside_a_large_one_and_so_does_variation_beside_a_mean():
    rng = np.random.default_rng(0)
    expected = rng.normal([250_000, 37], [50_000, 0.5], (200, 2))
    assert compared(Values(), expected, expected.round(2)).acceptable
    rounded = compared(Values(), expected, expected.round())
    assert rounded.relative_error < 1e-5 and rounded.channel_error > 0.5 and not rounded.acceptable


@given(st.sampled_from([Classes(), MultiLabel(), Values()]), st.integers(1, 4), st.integers(0, 99))
def test_the_same_results_lose_nothing_and_opposite_ones_fail(kind, width, seed):
    scores = np.random.default_rng(seed).normal(size=(30, width))
    same, opposite = compared(kind, scores, scores), compared(kind, scores, -scores)
    assert same.loss == same.max_error == 0 and not opposite.acceptable
    assert opposite.relative_error == pytest.approx(2)
