"""The arithmetic that both back ends share, against the golden model."""

import numpy as np
import pytest
from amaranth import Shape
from datapath.units import simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import golden_finish

from sqnet.golden import floating
from sqnet.graph.activations import Activation
from sqnet.graph.formats import Format
from sqnet.graph.ops import Copy
from sqnet.graph.outputs import Classes
from sqnet.graph.quantised import DIRECT_ACTIVATIONS, Layer
from sqnet.hdl.lib.decide import decide, decide_latency
from sqnet.hdl.lib.finish import finish, finish_latency, finish_offset
from sqnet.hdl.lib.multiply import multiply, multiply_latency
from sqnet.hdl.lib.words import shape_of

KINDS = (None, "relu", "step", "leaky_relu", "sqish", "logsqnl", "sigmoid", "tanh")


def layer_of(kind, pre, out, slope=0.125):
    pre = pre if kind and kind not in DIRECT_ACTIVATIONS else None
    return Layer("unit", Copy(), ("input",), kind and Activation(kind, slope), out=out, pre=pre)


def finished(layer, total, codes, rounding, *, registered=True, soft=False, folded=False):
    offset = finish_offset(layer, total.frac, rounding) * folded

    def build(stages, x):
        x = x + offset if offset else x
        return finish(stages, x, total.frac, layer, rounding, soft=soft, offset=offset)

    latency = finish_latency(layer, total, soft=soft) * registered
    return simulate(build, [shape_of(total)], [(code,) for code in codes], latency)


def spread(fmt, count=60):
    """Codes of every magnitude, with the ends and the neighbours of each power of two."""
    rng = np.random.default_rng(0)
    random = rng.integers(fmt.min, fmt.max + 1, count) >> rng.integers(0, fmt.bits, count)
    edges = [s * (1 << bit) + d for bit in range(fmt.bits + 1) for s in (1, -1) for d in (-1, 0)]
    return np.clip(np.concatenate([random, edges]), fmt.min, fmt.max)


def formats(most, signed=st.booleans()):  # noqa: B008
    return st.builds(Format, st.integers(1, most), st.integers(-3, most), signed)


@pytest.mark.parametrize("kind", KINDS)
def test_every_code_equals_golden_and_is_within_a_step_of_the_formula(kind):
    pre = Format(11, 7)
    out = Format(8, 7, signed=False) if kind in ("logsqnl", "sigmoid") else Format(11, 6)
    layer, codes = layer_of(kind, pre, out), np.arange(pre.min, pre.max + 1)
    got = finished(layer, pre, codes, "nearest")
    assert got == golden_finish(layer, codes, pre.frac, "nearest").tolist()
    exact = floating.activate(layer.activation, codes * pre.step) / out.step
    assert np.abs(got - exact).max() <= 1


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=30)
@given(
    total=formats(40),
    pre=formats(20, st.just(True)),
    out=formats(16),
    slope=st.sampled_from([0.0, 0.01, 0.125, 0.3, -0.5, 1.5]),
    rounding=st.sampled_from(["nearest", "floor"]),
    style=st.fixed_dictionaries(dict.fromkeys(("registered", "soft", "folded"), st.booleans())),
)
def test_finish_equals_golden_in_any_formats(kind, total, pre, out, slope, rounding, style):
    layer, codes = layer_of(kind, pre, out, slope), spread(total)
    expected = golden_finish(layer, codes, total.frac, rounding).tolist()
    assert finished(layer, total, codes, rounding, **style) == expected


@pytest.mark.parametrize("soft", [False, True])
def test_an_interpolated_table_equals_golden(soft):
    total = Format(20, 15)
    layer, codes = layer_of("tanh", Format(16, 12), Format(16, 14)), spread(total, 400)
    expected = golden_finish(layer, codes, total.frac, "nearest").tolist()
    assert finished(layer, total, codes, "nearest", soft=soft) == expected


@settings(max_examples=60)
@given(a=formats(32), b=formats(32), soft=st.booleans())
def test_multiply_is_exact(a, b, soft):
    rows = [(x, y) for x in (a.min, a.max) for y in (b.min, b.max)]
    rows += zip(spread(a).tolist()[:30], spread(b).tolist()[30:], strict=False)
    latency = multiply_latency(a.bits, b.bits, soft=soft)
    got = simulate(
        lambda stages, x, y: multiply(stages, x, y, soft=soft), map(shape_of, (a, b)), rows, latency
    )
    assert got == [x * y for x, y in rows]


@pytest.mark.parametrize("count", [1, 2, 3, 5, 8, 11])
def test_decide_gives_a_tie_to_the_lower_index(count):
    rows = np.random.default_rng(count).integers(-4, 4, (200, count))
    shapes, latency = [Shape(3, signed=True)] * count, decide_latency(count)
    got = simulate(lambda stages, *totals: decide(stages, totals), shapes, list(rows), latency)
    assert got == Classes().decide(rows, 0).tolist()
