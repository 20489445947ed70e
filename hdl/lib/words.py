"""Small operations on fixed-point words: resizing, rounding, saturating and summing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Mux, Shape, Value, signed

from sqnet.graph.formats import Format, Rounding
from sqnet.hdl.lib.stages import Stages


def shape_of(fmt: Format) -> Shape:
    return Shape(fmt.bits, fmt.signed)


def holding(low: int, high: int) -> Shape:
    return shape_of(Format.holding(low, high, 0))


class Bounds(NamedTuple):
    """The least and greatest code that a word can hold."""

    low: int
    high: int

    @classmethod
    def of(cls, fmt: Format) -> "Bounds":
        return cls(fmt.min, fmt.max)

    @classmethod
    def summed(cls, parts: Iterable["Bounds"]) -> "Bounds":
        return cls(*map(sum, zip((0, 0), *parts, strict=True)))

    @classmethod
    def spanning(cls, shape: Shape) -> "Bounds":
        return cls.of(Format(shape.width, 0, shape.signed))

    def clip(self, code: int) -> int:
        return min(max(code, self.low), self.high)

    def hull(self, other: "Bounds") -> "Bounds":
        return Bounds(min(self.low, other.low), max(self.high, other.high))

    def product(self, other: "Bounds") -> "Bounds":
        return self.times(other.low).hull(self.times(other.high))

    @property
    def shape(self) -> Shape:
        return holding(*self)

    def times(self, factor: int) -> "Bounds":
        return Bounds(*sorted((self.low * factor, self.high * factor)))


def resize(value: Value, shape: Shape) -> Value:
    """``value`` extended or cut to ``shape``."""
    if (missing := shape.width - len(value)) > 0:
        fill = value[-1].replicate(missing) if value.shape().signed else Const(0, missing)
        value = Cat(value, fill)
    value = value[: shape.width]
    return value.as_signed() if shape.signed else value


class Rounded(NamedTuple):
    """A rounded ``value``, which means nothing while it is ``under`` or ``over`` its range."""

    value: Value
    under: Value
    over: Value

    def saturated(self, low: int, high: int) -> Value:
        return Mux(self.under, low, Mux(self.over, high, self.value))


def round_into(
    stages: Stages, value: Value, shift: int, low: int, high: int, rounding: Rounding
) -> Rounded:
    """``value / 2**shift`` for the range ``low`` (0 or −2ᵃ) to ``high`` (2ᵇ − 1).

    Only the kept bits pass through the incrementer, while the others are tested beside it.
    """
    shape = holding(low, high)
    spare = max(len(value) - shift - shape.width, 0)
    stages.count(lut=spare * (0.5 if low else 0.25))
    value = resize(value, signed(max(len(value), shift + shape.width, shift + 1) + 1))
    whole = value.shift_right(shift)
    negative, top = whole[-1], high.bit_length()
    kept, beyond = whole[: shape.width], whole[top:].any()
    if rounding == "nearest" and shift > 0:
        kept = stages.wire(kept + value[shift - 1], "rounded")
        beyond |= kept[top]
        stages.count(lut=1)
    under = negative & ~whole[(~low).bit_length() :].all() if low else negative
    return Rounded(resize(kept, shape), under, ~negative & beyond)


def narrow(
    stages: Stages, value: Value, frac: int, fmt: Format, rounding: Rounding, *, relu: bool = False
) -> Value:
    """``value``, with ``frac`` fraction bits, rounded and saturated to ``fmt``. Not registered."""
    low = 0 if relu else fmt.min
    rounded = round_into(stages, value, frac - fmt.frac, low, fmt.max, rounding)
    whole = Format(len(value), frac, value.shape().signed)
    least, most = (code * whole.step / fmt.step for code in (whole.min, whole.max))
    if least < low or most > fmt.max:
        stages.count(lut=min(len(rounded.value), len(value)))
    return resize(rounded.saturated(low, fmt.max), shape_of(fmt))


def rounding_offset(shift: int, rounding: Rounding) -> int:
    """What to add so that dropping ``shift`` bits rounds."""
    return 1 << shift - 1 if rounding == "nearest" and shift > 0 else 0


def narrow_code(code: int, frac: int, fmt: Format, rounding: Rounding) -> int:
    """`narrow` for a constant."""
    shift = frac - fmt.frac
    code = code + rounding_offset(shift, rounding) >> shift if shift > 0 else code << -shift
    return min(max(code, fmt.min), fmt.max)


def signed_digits(code: int) -> list[tuple[int, int]]:
    """The fewest ``(sign, shift)`` whose ``sign << shift`` sum to ``code``."""
    digits, shift = [], 0
    while code:
        if code & 1:
            digits.append((sign := 2 - (code & 3), shift))
            code -= sign
        code, shift = code >> 1, shift + 1
    return digits


def add_all(stages: Stages, terms: Sequence[tuple[Value, int]], what: str) -> Value:
    """The sum of ``value << shift`` over ``terms``, by a tree of `tree_levels` stages."""
    terms = sorted(terms, key=lambda term: term[1])
    for level in range(tree_levels(len(terms))):
        sums = []
        for i in range(0, len(terms), 2):
            value, shift = terms[i]
            for other, place in terms[i + 1 : i + 2]:
                value = _add(stages, value, other, place - shift)
            # As a delay, since bits that no adder touches would form slow shift registers.
            sums.append((stages.delay(value, 1, f"{what}{level}_{i // 2}"), shift))
        terms = sums
    return terms[0][0].shift_left(terms[0][1])


def _add(stages: Stages, a: Value, b: Value, shift: int) -> Value:
    """``a + (b << shift)``. The bits below ``b`` need no adder."""
    a = resize(a, Shape(max(len(a), shift + 1), a.shape().signed))
    upper = a.shift_right(shift) + b
    stages.count(lut=len(upper) - 1)
    both = Cat(a[:shift], upper)
    return both.as_signed() if upper.shape().signed else both


def tree_levels(count: int) -> int:
    return max(count - 1, 0).bit_length()
