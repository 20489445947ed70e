"""`Requantise`, for one channel."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from amaranth import Module, Value

from sqnet.graph.requantise import Requantise
from sqnet.hdl.datapath import delays
from sqnet.hdl.datapath.circuit import Circuit
from sqnet.hdl.datapath.clipping import FLAG, at_least, saturate
from sqnet.hdl.datapath.lookup import look_up
from sqnet.hdl.datapath.sums import times, total
from sqnet.hdl.datapath.words import Word
from sqnet.hdl.lib.words import Bounds

#: Up to this many steps, comparing the total with each is cheaper than multiplying it.
MOST_THRESHOLDS = 7


@dataclass(frozen=True)
class Rule:
    """The fields of `Requantise`, as whole numbers."""

    multiplier: int
    shift: int
    offset: int
    offset_below: int
    limits: Bounds
    zero: int = 0
    bias: int = 0
    ties_to_even: bool = False

    @classmethod
    def of(cls, rule: Requantise, channel: int = 0) -> "Rule":
        arrays = (rule.multiplier, rule.shift, *rule.offsets)
        multiplier, shift, offset, below = (int(a.flat[channel % a.size]) for a in arrays)
        limits, ties = Bounds(int(rule.low), int(rule.high)), rule.ties_to_even and shift > 0
        return cls(multiplier, shift, offset, below, limits, int(rule.zero), int(rule.bias), ties)

    def split(self) -> tuple[int, "Rule"]:
        """A constant that the total's own sum can add for nothing, and the rule that remains."""
        rule = replace(self, bias=0)
        # An odd zero point would change which codes are even.
        if self.shift >= 0 and not (self.ties_to_even and self.zero % 2):
            lift = self.zero << self.shift
            offsets = {"offset": self.offset + lift, "offset_below": self.offset_below + lift}
            rule = replace(rule, zero=0, **offsets)  # type: ignore[arg-type]
        if rule.multiplier == 1 and rule.offset == rule.offset_below:
            return self.bias + rule.offset, replace(rule, offset=0, offset_below=0)
        return self.bias, rule

    def product(self, t: int) -> int:
        return t * self.multiplier + (self.offset_below if t < 0 else self.offset)

    def code(self, total: int) -> int:
        p = self.product(total + self.bias)
        q = p >> self.shift if self.shift >= 0 else p << -self.shift
        if self.ties_to_even and q << self.shift == p:
            q &= ~1
        return self.limits.clip(q + self.zero)


def requantise(circuit: Circuit, name: str, word: Word, rule: Rule) -> Word:
    return saturate(circuit, name, rescale(circuit, name, word, rule), rule.limits)


def rescale(circuit: Circuit, name: str, word: Word, rule: Rule) -> Word:
    """All of ``rule`` but its limits, which it may keep to or not."""
    t = total(circuit, f"{name}_biased", times(word, 1), rule.bias)
    rule = replace(rule, bias=0)
    # The product is linear on each side of zero, so its extremes are among these.
    corners = sorted({*t.bounds, t.bounds.clip(-1), t.bounds.clip(0)})
    codes = [rule.code(corner) for corner in corners]
    is_monotonic = codes in (sorted(codes), sorted(codes, reverse=True))
    is_costly = rule.multiplier.bit_count() > 1
    if is_costly and is_monotonic and abs(codes[-1] - codes[0]) <= MOST_THRESHOLDS:
        return _by_thresholds(circuit, name, t, rule)

    terms = times(t, rule.multiplier)
    if t.is_signed:
        terms += times(Word.unsigned([t.sign]), rule.offset_below - rule.offset)
    products = [rule.product(corner) for corner in corners]
    p = total(circuit, f"{name}_scaled", terms, rule.offset, Bounds(min(products), max(products)))
    q = p.shifted(-rule.shift)
    if rule.ties_to_even:
        low_bits = Word.unsigned(p.field(0, rule.shift + 1))
        costs = {
            "delay": delays.logic(min(len(low_bits), 9)),
            "luts": circuit.gate_luts(len(low_bits)),
        }
        odd = circuit.add(f"{name}_odd", FLAG, _odd_and_no_tie, low_bits, **costs)
        bounds = Bounds(q.bounds.low & ~1, q.bounds.high)
        q = Word((*odd.bits, *q.field(1, bounds.shape.width)), bounds)
    return total(circuit, f"{name}_centred", times(q, 1), rule.zero)


def _by_thresholds(circuit: Circuit, name: str, t: Word, rule: Rule) -> Word:
    first, last = map(rule.code, t.bounds)
    if first == last:
        return Word.constant(first)
    direction, totals = 1 if last > first else -1, range(t.bounds.low, t.bounds.high + 1)
    flags = []
    for step in range(1, abs(last - first) + 1):
        place = bisect_left(totals, step, key=lambda total: abs(rule.code(total) - first))
        flags.append(at_least(circuit, f"{name}_step{step}", t, totals[place]))

    def code(passed: np.ndarray) -> np.ndarray:
        return np.array([first + direction * bits.bit_count() for bits in passed.tolist()])

    return look_up(circuit, f"{name}_code", Word.unsigned(flags), code)


def _odd_and_no_tie(m: Module, low_bits: Value) -> Value:
    return low_bits[-1] & low_bits[:-1].any()
