"""The numbers in a circuit. Shifting, slicing and inverting them is only wiring."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

from amaranth import Cat, Const, Shape, Value

from sqnet.hdl.lib.words import Bounds, resize


@dataclass(eq=False, slots=True)
class Net:
    """An output of a cell, or a parameter's register."""

    name: str
    shape: Shape


class Bit(NamedTuple):
    """With no ``net`` it is a constant: zero, or inverted, one."""

    net: Net | None
    place: int = 0
    inverted: bool = False

    def __invert__(self) -> "Bit":
        return Bit(self.net, self.place, not self.inverted)


ZERO = Bit(None)
ONE = ~ZERO


@dataclass(frozen=True, eq=False, slots=True)
class Word:
    """Bits from the lowest up, as many as ``bounds`` need; two's complement if they go below 0."""

    bits: tuple[Bit, ...]
    bounds: Bounds

    @classmethod
    def of(cls, net: Net) -> "Word":
        bits = tuple(Bit(net, place) for place in range(net.shape.width))
        return cls(bits, Bounds.spanning(net.shape))

    @classmethod
    def constant(cls, code: int) -> "Word":
        bounds = Bounds(code, code)
        places = range(bounds.shape.width)
        return cls(tuple(ONE if (code >> place) & 1 else ZERO for place in places), bounds)

    @classmethod
    def unsigned(cls, bits: Iterable[Bit]) -> "Word":
        bits = tuple(bits)
        return cls(bits, Bounds(0, (1 << len(bits)) - 1))

    @classmethod
    def signed(cls, bits: Iterable[Bit]) -> "Word":
        bits = tuple(bits)
        return cls(bits, Bounds.spanning(Shape(len(bits), signed=True)))

    def __len__(self) -> int:
        return len(self.bits)

    @property
    def is_signed(self) -> bool:
        return self.bounds.low < 0

    @property
    def code(self) -> int | None:
        """Its value, if that is constant."""
        return self.bounds.low if self.bounds.low == self.bounds.high else None

    @property
    def sign(self) -> Bit:
        return self.bits[-1] if self.is_signed else ZERO

    def field(self, start: int, stop: int) -> tuple[Bit, ...]:
        """Bits ``start`` to ``stop`` of the number, which go on past its top."""
        bits = self.bits[start:stop]
        return bits + (self.sign,) * (stop - start - len(bits))

    def within(self, bounds: Bounds) -> "Word":
        """The same number while it lies within ``bounds``, and otherwise nothing of use."""
        if bounds.low == bounds.high:
            return Word.constant(bounds.low)
        bits = self.field(0, bounds.shape.width)
        return Word((*bits[:-1], ONE) if bounds.high < 0 else bits, bounds)

    def shifted(self, left: int) -> "Word":
        """Times ``2**left``, rounded down."""
        if left >= 0:
            bits, bounds = (ZERO,) * left + self.bits, self.bounds.times(1 << left)
        else:
            bits = self.field(-left, max(len(self), 1 - left))
            bounds = Bounds(self.bounds.low >> -left, self.bounds.high >> -left)
        return Word(bits, bounds).within(bounds)

    def value(self, signal: Callable[[Net], Value]) -> Value:
        """As Amaranth's, given each net's signal."""
        return resize(_gathered(self.bits, signal), Shape(len(self), self.is_signed))


def _gathered(bits: Sequence[Bit], signal: Callable[[Net], Value]) -> Value:
    """Runs side by side or, where that takes a simulator fewer steps, masked words ORed."""
    runs: list[tuple[Bit, int]] = []
    masks: dict[tuple[Net, int], int] = {}
    inverted = 0
    for position, bit in enumerate(bits):
        if runs and _continues(*runs[-1], bit):
            runs[-1] = runs[-1][0], runs[-1][1] + 1
        else:
            runs.append((bit, 1))
        if bit.net:
            key = bit.net, position - bit.place
            masks[key] = masks.get(key, 0) | (1 << position)
        if bit.inverted:
            inverted |= 1 << position

    if sum(1 for first, _ in runs if first.net) > 2 * len(masks):
        shifted = (
            signal(net).as_unsigned().shift_left(by)[: len(bits)] & Const(mask, len(bits))
            for (net, by), mask in masks.items()
        )
        value = reduce(or_, shifted)
        return value ^ Const(inverted, len(bits)) if inverted else value
    parts = []
    for first, count in runs:
        part = signal(first.net)[first.place :][:count] if first.net else Const(0, count)
        if first.inverted:
            part = ~part if first.net else Const(-1, Shape(count))
        parts.append(part)
    return parts[0] if len(parts) == 1 else Cat(parts)


def _continues(first: Bit, count: int, bit: Bit) -> bool:
    same_kind = first.net is bit.net and first.inverted == bit.inverted
    return same_kind and (bit.net is None or bit.place == first.place + count)
