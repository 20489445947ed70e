"""Ranges of codes, and the Amaranth shapes that hold them."""

from collections.abc import Iterable
from typing import NamedTuple

from amaranth import Cat, Const, Shape, Value

from sqnet.graph.formats import Format


def shape_of(fmt: Format) -> Shape:
    return Shape(fmt.bits, fmt.signed)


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
        return shape_of(Format.holding(self.low, self.high, 0))

    def times(self, factor: int) -> "Bounds":
        return Bounds(*sorted((self.low * factor, self.high * factor)))


def resize(value: Value, shape: Shape) -> Value:
    """``value`` extended or cut to ``shape``."""
    if value.shape() == shape:
        return value
    if (missing := shape.width - len(value)) > 0:
        fill = value[-1].replicate(missing) if value.shape().signed else Const(0, missing)
        value = Cat(value, fill)
    value = value[: shape.width]
    return value.as_signed() if shape.signed else value


def signed_digits(code: int) -> list[tuple[int, int]]:
    """The fewest ``(sign, shift)`` whose ``sign << shift`` sum to ``code``."""
    digits, shift = [], 0
    while code:
        if code & 1:
            sign = 1 if code % 4 == 1 else -1  # Either way, the next digit is zero.
            digits.append((sign, shift))
            code -= sign
        code, shift = code >> 1, shift + 1
    return digits
