"""From a layer's exact total to its output: activation, rounding and saturation.

A plain narrowing, a ReLU or a step is one stage. Sqish and LogSQNL use one multiplier, LeakyReLU
shifts and adds, and sigmoid and tanh a ROM.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from amaranth import Cat, Const, Mux, Shape, Signal, Value, signed, unsigned

from sqnet.constraints.parts import Area
from sqnet.graph.activations import Activation
from sqnet.graph.formats import Format, Rounding
from sqnet.graph.ops import Copy
from sqnet.graph.quantised import Layer
from sqnet.graph.tables import Table, leaky_slope, table
from sqnet.hdl.lib.multiply import multiply, multiply_latency
from sqnet.hdl.lib.rom import rom
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import (
    Rounded,
    add_all,
    holding,
    narrow,
    narrow_code,
    resize,
    round_into,
    rounding_offset,
    shape_of,
    signed_digits,
    tree_levels,
)


def finish(
    stages: Stages,
    total: Value,
    frac: int,
    layer: Layer,
    rounding: Rounding,
    *,
    soft: bool = False,
    offset: int = 0,
) -> Value:
    """``layer``'s output for a ``total`` of ``frac`` fraction bits, `finish_latency` stages later.

    ``soft`` uses no DSP. A caller that can add `finish_offset` to the total for nothing, as part
    of a bias, passes it as ``offset`` and saves an incrementer.
    """
    first: Rounding = "floor" if offset else rounding
    pre, out = layer.pre, layer.out
    if pre is None:
        if _kind(layer) == "step":
            stages.count(lut=len(total) / 5)
            result = resize(Mux(total > 0, narrow_code(1, 0, out, rounding), 0), shape_of(out))
        else:
            result = narrow(stages, total, frac, out, first, relu=_kind(layer) == "relu")
    elif _kind(layer) == "leaky_relu":
        z = stages(narrow(stages, total, frac, pre, first), "pre")
        result = narrow(stages, *_leaky(stages, z, layer), out, rounding)
    elif _kind(layer) in ("sigmoid", "tanh"):
        curve = table(_kind(layer), pre, out)
        # A total that cannot reach the ends of the table needs only its middle.
        reach = len(total) + (not total.shape().signed) + (first == "nearest") - frac + pre.frac
        domain = replace(curve.domain, bits=min(curve.domain.bits, max(reach, curve.drop + 1)))
        z = stages(narrow(stages, total, frac, domain, first), "pre")
        result = _look_up(stages, z, curve, out, soft)
    else:
        if pre.frac < 0:
            total, frac = narrow(stages, total, frac, pre, first), pre.frac
        result = _quadratic(stages, total, frac, layer, first, rounding, soft)
    return stages(result, "out")


def finish_offset(layer: Layer, frac: int, rounding: Rounding) -> int:
    """The constant that rounds ``layer``'s total to its first format."""
    shift = frac - (layer.pre or layer.out).frac
    return 0 if _kind(layer) == "step" else rounding_offset(shift, rounding)


def finish_latency(layer: Layer, total: Format, *, soft: bool = False) -> int:
    if layer.pre is None:
        return 1
    if _kind(layer) == "leaky_relu":
        return 2 + tree_levels(len(_slope_digits(layer)))
    if _kind(layer) in ("sigmoid", "tanh"):
        curve = table(_kind(layer), layer.pre, layer.out)
        if curve.slopes is None:
            return 3
        return 4 + multiply_latency(_slope_shape(curve).width, curve.drop, soft=soft, plus=True)
    operands = _operands(layer, Signal(holding(*_window(layer))))
    return 2 + multiply_latency(*map(len, operands), soft=soft, plus=True)


def finish_area(
    layer: Layer, total: Format, *, soft: bool = False, registered: bool = True, offset: int = 0
) -> Area:
    return _area(layer.activation, layer.pre, layer.out, total, soft, registered, offset)


@lru_cache(maxsize=4096)
def _area(
    activation: Activation | None,
    pre: Format | None,
    out: Format,
    total: Format,
    soft: bool,
    registered: bool,
    offset: int,
) -> Area:
    stages = Stages(None, "estimate", registered=registered)
    layer = Layer("estimate", Copy(), (), activation, out=out, pre=pre)
    finish(stages, Signal(shape_of(total)), total.frac, layer, "nearest", soft=soft, offset=offset)
    return stages.area


def _kind(layer: Layer) -> str | None:
    return layer.activation.kind if layer.activation else None


def _slope_digits(layer: Layer) -> list[tuple[int, int]]:
    assert layer.activation
    return signed_digits(leaky_slope(layer.activation.slope)[0])


def _leaky(stages: Stages, z: Value, layer: Layer) -> tuple[Value, int]:
    """LeakyReLU's exact value, and its fraction bits."""
    assert layer.activation and layer.pre
    shift = leaky_slope(layer.activation.slope)[1]
    terms = [(z if sign > 0 else -z, place) for sign, place in _slope_digits(layer)]
    below = add_all(stages, terms, "leak") if terms else Const(0)
    z = stages.delay(z, tree_levels(len(terms)), "pre")
    stages.count(lut=-4 * len(terms), ff=-4 * len(terms) * stages.registered)  # Bits rounded away.
    return stages.wire(Mux(z[-1], below, z.shift_left(shift)), "leaky"), layer.pre.frac + shift


def _look_up(stages: Stages, z: Value, curve: Table, out: Format, soft: bool) -> Value:
    # In this order, the table takes a two's complement index as it is.
    index = z[curve.drop :]
    half = 1 << len(index) - 1
    order = np.r_[0:half, -half:0] + len(curve.values) // 2
    values = curve.values[order]
    if curve.slopes is None:
        return resize(rom(stages, values, index, "table"), shape_of(out))
    slopes = curve.slopes[order]
    base = (values << curve.drop) + rounding_offset(curve.frac - out.frac, "nearest")
    # A block RAM is too slow to feed a multiplier in the same stage.
    base, slope = (
        stages(rom(stages, column, index, what), f"{what}_held")
        for column, what in ((base, "base"), (slopes, "slope"))
    )
    rest = stages.delay(z[: curve.drop], 2, "rest")
    slope = resize(slope, _slope_shape(curve))
    line = multiply(stages, slope, rest, soft=soft, plus=lambda n: stages.delay(base, n, "base"))
    return narrow(stages, line, curve.frac, out, "floor")


def _slope_shape(curve: Table) -> Shape:
    assert curve.slopes is not None
    return holding(int(curve.slopes.min()), int(curve.slopes.max()))


def _whole_pre(layer: Layer) -> Format:
    """``pre``, with a point left of its last bit moved there."""
    pre = layer.pre
    assert pre
    return replace(pre, bits=pre.bits - pre.frac, frac=0) if pre.frac < 0 else pre


def _window(layer: Layer) -> tuple[int, int]:
    """The codes of Sqish's or LogSQNL's argument outside which the result is constant."""
    pre = _whole_pre(layer)
    two = 2 << pre.frac
    return max(pre.min, -two), pre.max if _kind(layer) == "sqish" else min(pre.max, two - 1)


def _operands(layer: Layer, z: Value) -> tuple[Value, Value]:
    """Two factors, made from ``z`` without an adder, whose product gives the curve."""
    pre = _whole_pre(layer)
    plus_two = resize(z, unsigned(pre.frac + 1))  # z + 2, where z is negative
    if _kind(layer) == "logsqnl":
        # (z + 2)²/8 below zero, and 1 − (z − 2)²/8 above.
        centred = Cat(plus_two, ~z[-1]).as_signed()
        return centred, centred
    # z·16(z + 2)/32 below zero, and z·(z + 32)/32 above.
    thirty_two = 32 << pre.frac
    above = z[:-1] | thirty_two if pre.max < thirty_two else z[:-1] + thirty_two
    return z, Mux(z[-1], plus_two.shift_left(4), above)


def _formula(layer: Layer) -> tuple[Callable[[int], int], int]:
    """Sqish or LogSQNL on a code from −2 up, and the fraction bits of the result."""
    frac = _whole_pre(layer).frac
    if _kind(layer) == "sqish":
        return lambda z: (z << frac + 5) + z * z * (16 if z < 0 else 1), 2 * frac + 5
    two = 2 << frac
    return lambda z: (z + two) ** 2 if z < 0 else 2 * two**2 - min(z - two, 0) ** 2, 2 * frac + 3


def _quadratic(
    stages: Stages,
    total: Value,
    frac: int,
    layer: Layer,
    first: Rounding,
    rounding: Rounding,
    soft: bool,
) -> Value:
    """Sqish or LogSQNL. Totals outside the window skip the multiplier and pick a constant."""
    assert layer.pre
    pre, out, (low, high) = _whole_pre(layer), layer.out, _window(layer)
    formula, exact_frac = _formula(layer)
    z = round_into(stages, total, frac - pre.frac, low, high, first)
    argument = stages.wire(z.value, "pre")
    a, b = (
        stages(operand, what, absorbed=not soft)
        for operand, what in zip(_operands(layer, argument), ("factor", "cofactor"), strict=True)
    )
    latency = multiply_latency(len(a), len(b), soft=soft, plus=True)
    if soft:  # The factors have constant and shared bits, which simplify the rows.
        stages.count(lut=-(4 - stages.registered) * len(b), ff=-4 * len(b) * stages.registered)
    half = rounding_offset(exact_frac - out.frac, rounding)
    if _kind(layer) == "sqish":
        stages.count(lut=pre.frac + 5)
        exact = multiply(stages, a, b, soft=soft, plus=lambda _: Const(half))
    else:

        def addend(cycles: int) -> Value:
            # k − square is ~(square + ~k), so the DSP need never subtract.
            return Mux(stages.delay(a[-1], cycles, "sign"), ~((1 << exact_frac) + half), half)

        square = multiply(stages, a, b, soft=soft, plus=addend)
        above = stages.delay(a[-1], latency, "above")
        exact = resize(square ^ above.replicate(len(square)), signed(len(square)))
    result = narrow(stages, stages.wire(exact, "exact"), exact_frac, out, "floor")
    under, over = stages.delay(Cat(z.under, z.over), 1 + latency, "outside")
    largest = layer.pre.max << pre.frac - layer.pre.frac
    ends = (narrow_code(formula(code), exact_frac, out, rounding) for code in (low, largest))
    return resize(Rounded(result, under, over).saturated(*ends), shape_of(out))
