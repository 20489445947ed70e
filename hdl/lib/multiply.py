"""Products of two variables, in DSPs or in LUTs."""

from collections.abc import Callable

from amaranth import Const, Mux, Shape, Signal, Value

from sqnet.constraints.parts import Area
from sqnet.hdl.attributes import suits_dsp
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import add_all, resize, tree_levels

#: The signed widths of a DSP48E1's two ports.
WIDE_PORT, NARROW_PORT = 25, 18
#: A DSP's product register, then its result register.
DSP_LATENCY = 2

#: Gives what to add to a product, the given number of stages after the factors.
Addend = Callable[[int], Value]


def multiply(
    stages: Stages, a: Value, b: Value, *, soft: bool = False, plus: Addend | None = None
) -> Value:
    """``a * b + plus``, `multiply_latency` stages later. ``soft`` uses no DSP.

    ``plus`` is free where one DSP takes the whole product, and otherwise costs one more stage.
    """
    shape = (a * b if plus is None else a * b + plus(0)).shape()
    latency = multiply_latency(len(a), len(b), soft=soft, plus=plus is not None)
    if len(a) < len(b):
        a, b = b, a
    if soft or not suits_dsp(len(a), len(b)):
        rows = [(Mux(bit, a, 0), place) for place, bit in enumerate(b)]
        if b.shape().signed:
            rows[-1] = Mux(b[-1], -a, 0), len(b) - 1
        stages.count(lut=len(a) * (len(b) / 2 + b.shape().signed))
        product, spent = add_all(stages, rows, "rows"), tree_levels(len(rows))
    elif len(parts := _parts(a, b)) > 1:
        terms = [(_dsp(stages, x, y, None), place) for x, y, place in parts]
        product, spent = add_all(stages, terms, "parts"), DSP_LATENCY + tree_levels(len(terms))
    else:
        product, spent, plus = _dsp(stages, a, b, plus), DSP_LATENCY, None
    if plus is not None:
        product = stages(product + plus(spent), "product")
        spent += 1
    return stages.delay(resize(product, shape), latency - spent, "product")


def multiply_latency(a_bits: int, b_bits: int, *, soft: bool = False, plus: bool = False) -> int:
    """The same for signed and unsigned operands."""
    narrow, wide = sorted((a_bits, b_bits))
    if soft or not suits_dsp(wide, narrow):
        return max(tree_levels(narrow) + plus, 1)
    parts = len(_places(wide + 1, WIDE_PORT)) * len(_places(narrow + 1, NARROW_PORT))
    return DSP_LATENCY + tree_levels(parts) + (plus and parts > 1)


def multiply_area(
    a_bits: int, b_bits: int, *, soft: bool = False, signed: tuple[bool, bool] = (True, True)
) -> Area:
    stages = Stages(None, "estimate")
    multiply(stages, Signal(Shape(a_bits, signed[0])), Signal(Shape(b_bits, signed[1])), soft=soft)
    return stages.area


def fits_dsp(a: Shape, b: Shape) -> bool:
    """Whether one DSP takes the whole product."""
    narrow, wide = sorted(shape.width + (not shape.signed) for shape in (a, b))
    return wide <= WIDE_PORT and narrow <= NARROW_PORT


def _dsp(stages: Stages, a: Value, b: Value, plus: Addend | None) -> Value:
    stages.count(dsp=1)
    product = stages(a * b, "multiplied", absorbed=True)
    if plus is not None:
        early = plus(0)
        product += early if isinstance(early, Const) else stages(early, "addend", absorbed=True)
    return stages(product, "product", absorbed=True)


def _parts(a: Value, b: Value) -> list[tuple[Value, Value, int]]:
    """Pairs of slices that each fit a DSP, with the shift of their product."""
    if fits_dsp(a.shape(), b.shape()):
        return [(a, b, 0)]
    return [(x, y, i + j) for x, i in _slices(a, WIDE_PORT) for y, j in _slices(b, NARROW_PORT)]


def _slices(value: Value, port: int) -> list[tuple[Value, int]]:
    count = len(_places(len(value) + (not value.shape().signed), port))
    # Even slices, since a sliver would be too short for a DSP.
    step = min(-(-len(value) // count), port - 1)
    lower = [(value[i * step : (i + 1) * step], i * step) for i in range(count - 1)]
    return [*lower, (value.shift_right((count - 1) * step), (count - 1) * step)]


def _places(signed_bits: int, port: int) -> range:
    return range(0, max(signed_bits - 1, 1), port - 1)
