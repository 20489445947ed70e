"""Each kind of cell against the golden model, in any formats, family and number of stages."""

import numpy as np
import pytest
from datapath.units import simulate
from hypothesis import given, settings
from hypothesis import strategies as st

from sqnet.golden import reference
from sqnet.graph.activations import Activation, Curve
from sqnet.graph.formats import Format
from sqnet.graph.ops import Copy
from sqnet.graph.quantised import Layer
from sqnet.graph.requantise import Requantise
from sqnet.hdl.datapath import adders
from sqnet.hdl.datapath.activations import activate
from sqnet.hdl.datapath.products import multiply_add
from sqnet.hdl.datapath.requantiser import Rule, requantise
from sqnet.hdl.datapath.sums import Term, times, total
from sqnet.hdl.lib.words import Bounds

KINDS = ("leaky_relu", "sqish", "logsqnl", "sigmoid", "tanh", "curve")
SINE = Curve.sampled("sine", lambda x: np.sin(np.clip(x, -6, 6)))

styles = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["xc7", "ecp5", "ice40"]),
        "hurried": st.booleans(),
        "stages": st.sampled_from([1, 3, None]),
    }
)


def ranges(bits):
    """Of every width up to ``bits``; some miss zero, and some are one code."""
    end = st.integers(0, bits).flatmap(lambda n: st.integers(-(1 << n), 1 << n))
    return st.tuples(end, end).map(lambda ends: Bounds(*sorted(ends)))


def formats(most, signed=st.booleans()):  # noqa: B008
    return st.builds(Format, st.integers(1, most), st.integers(-3, most), signed)


def spread(bounds, count=30):
    """Codes of every magnitude, with the ends and the neighbours of each power of two."""
    rng, bits = np.random.default_rng(0), bounds.shape.width
    random = rng.integers(*bounds, count, endpoint=True) >> rng.integers(0, bits, count)
    edges = [s * (1 << bit) + d for bit in range(bits + 1) for s in (1, -1) for d in (-1, 0)]
    return np.clip(np.concatenate([random, edges]), *bounds)


def activated(layer, bounds, codes, rounding, **style):
    def build(circuit, z):
        return activate(circuit, layer, 0, z, Bounds.of(layer.pre), rounding)

    expected = reference.activate(layer, codes.clip(layer.pre.min, layer.pre.max), rounding)
    assert simulate(build, [bounds], codes[:, None].tolist(), **style) == expected.tolist()


def layer_of(kind, pre, out, slope=0.125):
    activation = Activation(kind, slope, curve=SINE if kind == "curve" else None)
    return Layer("unit", Copy(), ("input",), activation, out=out, pre=pre)


@settings(max_examples=40)
@given(
    st.integers(0, 30).flatmap(
        lambda n: st.tuples(
            *[st.tuples(ranges(10), st.sampled_from([1, -1]), st.integers(0, 6))] * n
        )
    ),
    st.integers(-999, 999),
    styles,
)
def test_a_sum_is_exact(terms, start, style):
    factors = [sign << shift for _, sign, shift in terms]
    rng = np.random.default_rng(0)
    rows = [[bounds[(sign > 0) == up] for bounds, sign, _ in terms] for up in (False, True)]
    rows += [[bounds[end] for bounds, *_ in terms] for end in (0, 1)]
    rows += [[rng.integers(*bounds, endpoint=True) for bounds, *_ in terms] for _ in range(8)]

    def build(circuit, *words):
        pairs = zip(words, terms, strict=True)
        return total(circuit, "sum", [Term(word, *term[1:]) for word, term in pairs], start)

    got = simulate(build, [bounds for bounds, *_ in terms], rows, **style)
    assert got == [start + np.dot(row, factors) for row in rows]


@settings(max_examples=50)
@given(ranges(31), ranges(31), ranges(40), styles)
def test_a_product_is_exact(a, b, c, style):
    rows = [(x, y, z) for x in a for y in b for z in c]
    rows += zip(*(spread(bounds).tolist()[:20] for bounds in (a, b, c)), strict=True)
    bounds = Bounds.summed([a.product(b), c])

    def build(circuit, *words):
        return multiply_add(circuit, "product", *words, bounds)

    assert simulate(build, [a, b, c], rows, **style) == [x * y + z for x, y, z in rows]


@settings(max_examples=120)
@given(
    bounds=ranges(18),
    multiplier=st.sampled_from([1, 0, -3, 256]) | st.integers(-(1 << 31), 1 << 31),
    shift=st.integers(-3, 12),
    limits=ranges(8) | ranges(2),
    rounding=st.sampled_from(["floor", "nearest", "away", "even"]),
    zero=st.integers(-9, 9),
    bias=st.integers(-99, 99),
    style=styles,
)
def test_requantising_equals_golden(bounds, multiplier, shift, limits, rounding, zero, bias, style):
    shift += abs(multiplier).bit_length() - 1
    half = 1 << (shift - 1) if shift > 0 and rounding != "floor" else 0
    below = np.array([max(half - 1, 0)]) if rounding == "away" else None
    arrays = (np.array([n]) for n in (multiplier, shift, half))
    rule = Requantise(*arrays, *limits, zero, bias, below, ties_to_even=rounding == "even")
    codes = np.concatenate([spread(bounds), np.arange(-40, 40).clip(*bounds)])

    def build(circuit, word):
        offset, rest = Rule.of(rule).split()
        return requantise(circuit, "code", total(circuit, "total", times(word, 1), offset), rest)

    got = simulate(build, [bounds], codes[:, None].tolist(), **style)
    assert got == reference.requantise(codes, rule).tolist()


@pytest.mark.parametrize("hurried", [False, True], ids=["multiplier", "table"])
@pytest.mark.parametrize(
    "layer",
    [
        layer_of("sqish", Format(11, 6), Format(11, 5)),
        layer_of("logsqnl", Format(11, 9), Format(8, 7, signed=False)),
    ],
    ids=["sqish", "logsqnl"],
)
def test_every_code_of_the_bundled_networks_curves(layer, hurried):
    activated(layer, Bounds(-4000, 4000), np.arange(-1030, 1030), "nearest", hurried=hurried)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(
    bounds=ranges(20),
    pre=formats(20, st.just(True)),
    out=formats(16),
    slope=st.sampled_from([0.0, 0.01, 0.125, 0.3, -0.5, 1.5]),
    rounding=st.sampled_from(["nearest", "floor"]),
    style=styles,
)
def test_an_activation_equals_golden_in_any_formats(kind, bounds, pre, out, slope, rounding, style):
    activated(layer_of(kind, pre, out, slope), bounds, spread(bounds), rounding, **style)


@pytest.mark.parametrize("kind", ["tanh", "curve"])
def test_an_interpolated_table_equals_golden(kind):
    layer, bounds = layer_of(kind, Format(16, 12), Format(16, 14)), Bounds(-40_000, 40_000)
    assert layer.table.slopes is not None
    activated(layer, bounds, spread(bounds, 300), "nearest", stages=None)


def rebuilt(weights):
    pairs, sums = adders.decompose(weights, [Bounds(-1024, 1023)] * len(weights))
    operands = list(np.eye(len(weights), dtype=np.int64))

    def summed(uses):
        return sum((operands[u.operand] * (u.sign << u.shift) for u in uses), operands[0] * 0)

    operands += [summed(pair) for pair in pairs]
    return np.stack([summed(uses) for uses in sums], axis=1), len(pairs) + sum(map(len, sums))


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
