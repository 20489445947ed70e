"""The requantiser. It holds only the steps that some pass's rule needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqnet.constraints.area import Area
from sqnet.graph.formats import MAX_EXACT_BITS, Format
from sqnet.graph.requantise import Requantise
from sqnet.hdl.engine.plan.bench import Bench, ChannelTable
from sqnet.hdl.engine.plan.fabric import (
    Fields,
    holding,
    logic,
    signed_bits,
    total,
    union,
)
from sqnet.hdl.engine.plan.passes import Finish
from sqnet.hdl.engine.plan.products import Product


class Rule(NamedTuple):
    """A `Requantise`, with as much as can be moved into its first addition and its offsets."""

    addend: int
    #: (channels or 1, 4): multiplier, offset, offset below zero, shift.
    constants: np.ndarray
    zero: int
    low: int
    high: int
    ties_to_even: bool

    @classmethod
    def of(cls, rule: Requantise) -> "Rule":
        constants = np.stack(np.broadcast_arrays(rule.multiplier, *rule.offsets, rule.shift), 1)
        constants, addend, zero = constants.astype(np.int64), rule.bias, rule.zero
        shifts = constants[:, 3]
        exact = shifts.min() >= 0 and shifts.max() + abs(zero).bit_length() < MAX_EXACT_BITS
        if exact and not rule.ties_to_even:
            constants[:, 1:3] += zero << shifts[:, None]
            zero = 0
        if (constants == constants[0]).all():
            constants = constants[:1]
        offsets = constants[:, 1:3]
        if (constants[:, 0] == 1).all() and offsets.min() == offsets.max():
            addend += int(offsets[0, 0])
            constants[:, 1:3] = 0
        return cls(addend, constants, zero, rule.low, rule.high, rule.ties_to_even)

    @property
    def box(self) -> Format:
        """The least format that holds a result before its zero point is added."""
        low, high = self.low - self.zero, self.high - self.zero
        return Format.holding(low, high, 0)

    def products(self, totals: Sequence[int]) -> np.ndarray:
        """(channels, totals), as Python's integers."""
        multiplier, above, below, _ = self.constants.astype(object).T
        return np.stack([t * multiplier + (below if t < 0 else above) for t in totals], axis=1)

    def saturates_beyond(self, bits: int) -> bool:
        """Whether saturating totals to ``bits`` signed bits changes no result."""
        ends = self.products([-(1 << (bits - 1)), (1 << (bits - 1)) - 1])
        shifts = self.constants[:, 3:].astype(object)
        codes = ((ends << np.maximum(-shifts, 0)) >> np.maximum(shifts, 0)) + self.zero
        rising = (codes[:, 0] < self.low) & (codes[:, 1] > self.high)
        falling = (codes[:, 0] > self.high) & (codes[:, 1] < self.low)
        multiplier = self.constants[:, 0]
        return bool(np.where(multiplier > 0, rising, falling | (multiplier == 0)).all())


@dataclass(frozen=True, eq=False)
class Requantiser:
    """Add, saturate, multiply, shift, add the zero point and clip, by each pass's rule."""

    finishes: Sequence[Finish]
    bench: Bench
    #: Whether each rule's addend comes already added, as part of a bias.
    added: bool = False

    @cached_property
    def rules(self) -> list[Rule]:
        return [Rule.of(finish.rule) for finish in self.finishes]

    @cached_property
    def ranges(self) -> list[tuple[int, int]]:
        """Of totals with their addends."""
        pairs = zip(self.finishes, self.rules, strict=True)
        return [(finish.least + rule.addend, finish.most + rule.addend) for finish, rule in pairs]

    @cached_property
    def sum(self) -> Format:
        return holding(end for ends in self.ranges for end in ends)

    @cached_property
    def input(self) -> Format:
        if self.added:
            return self.sum
        return holding(end for finish in self.finishes for end in (finish.least, finish.most))

    @cached_property
    def out(self) -> Format:
        return holding(end for rule in self.rules for end in (rule.low, rule.high))

    @property
    def adds(self) -> bool:
        return not self.added and any(rule.addend for rule in self.rules)

    @cached_property
    def multiplies(self) -> bool:
        return any((rule.constants[:, 0] != 1).any() for rule in self.rules)

    @cached_property
    def has_offsets(self) -> bool:
        return any(rule.constants[:, 1:3].any() for rule in self.rules)

    @cached_property
    def live(self) -> Format:
        """What reaches the multiplier. Totals beyond it give the same result as its ends."""
        if not self.multiplies:
            return self.sum
        bits = 2
        for rule, ends in zip(self.rules, self.ranges, strict=True):
            while bits < signed_bits(holding(ends)) and not rule.saturates_beyond(bits):
                bits += 1
        return Format(bits, 0) if bits < self.sum.bits else self.sum

    @cached_property
    def scaled(self) -> Format:
        return holding(end for ends in self._scaled_ranges for end in ends)

    @cached_property
    def shifts(self) -> list[tuple[int, bool]]:
        """Each different shift, with whether its ties go to even."""
        return sorted({key for rule in self.rules for key in self._shift_keys(rule)})

    @cached_property
    def tops(self) -> list[int]:
        """Each different bit of a product from which all must equal its sign, or it saturates."""
        return sorted({top for mode in range(len(self.rules)) for top in self._tops(mode)})

    @cached_property
    def scaling(self) -> ChannelTable:
        values = [rule.constants[:, :3] for rule in self.rules]
        return ChannelTable(("multiplier", "offset", "offset_below"), values, self.bench)

    @cached_property
    def shifting(self) -> ChannelTable:
        values = []
        for mode, rule in enumerate(self.rules):
            shifts = [self.shifts.index(key) for key in self._shift_keys(rule)]
            rows = np.stack([shifts, np.searchsorted(self.tops, self._tops(mode))], axis=1)
            values.append(rows[:1] if (rows == rows[0]).all() else rows)
        return ChannelTable(("shift", "top"), values, self.bench)

    @cached_property
    def product(self) -> Product | None:
        if not self.multiplies:
            return None
        offset = union(map(self.scaling.format, ("offset", "offset_below")))
        multiplier = self.scaling.format("multiplier")
        addend = offset if self.has_offsets else None
        return self.bench.product(self.live, multiplier, addend, self.scaled)

    @cached_property
    def shifted(self) -> Format:
        return union(rule.box for rule in self.rules)

    @cached_property
    def clips(self) -> bool:
        """Whether any rule needs more than saturation to a power of two."""
        return any(
            rule.zero or rule.ties_to_even or (rule.low, rule.high) != (rule.box.min, rule.box.max)
            for rule in self.rules
        )

    @cached_property
    def fields(self) -> Fields:
        return {
            "addend": [rule.addend if self.adds else 0 for rule in self.rules],
            "zero": [rule.zero for rule in self.rules],
            "low": [rule.low for rule in self.rules],
            "high": [rule.high for rule in self.rules],
            "unsigned": [int(not rule.box.signed) for rule in self.rules],
        }

    @property
    def scale_at(self) -> int:
        """The stage at which totals are ready to multiply."""
        return (1 if self.adds else 0) + (0 if self.live == self.sum else 1)

    @property
    def shift_at(self) -> int:
        if self.product:
            return self.scale_at + self.product.latency
        return self.scale_at + (1 if self.has_offsets else 0)

    @property
    def latency(self) -> int:
        return self.shift_at + (4 if self.clips else 2)

    @property
    def products(self) -> list[Product]:
        return [self.product] if self.product else []

    @cached_property
    def area(self) -> Area:
        fabric, narrow = self.bench.fabric, self.shifted.bits
        tested = max(self.scaled.bits - self.tops[0], 0)
        luts = narrow * fabric.mux(len(self.shifts)) + fabric.gate(tested) + len(self.tops)
        if self.tops[0] < signed_bits(self.scaled) - 1:  # Some pass can saturate.
            luts += fabric.mux(len(self.tops)) + self.out.bits * (1 if fabric.wide_luts else 2)
        ffs = narrow + len(self.tops) + self.out.bits
        if self.adds:
            luts, ffs = luts + self.sum.bits, ffs + self.sum.bits
        if self.live != self.sum:
            luts, ffs = luts + self.live.bits + 3, ffs + self.live.bits
        if self.has_offsets:
            luts += self.scaling.format("offset").bits * (0.5 if self.multiplies else 2)
        if self.clips:  # The zero point, and two comparisons.
            luts, ffs = luts + 2 * narrow, ffs + 2 * narrow
        if any(even for _, even in self.shifts):
            luts += fabric.gate(self.shifts[-1][0]) + 2 * len(self.shifts)
        shared = fabric.descriptors(self.fields) + self.scaling.area + self.shifting.area
        return logic(luts, ffs) * self.bench.lanes + shared + total(p.area for p in self.products)

    @staticmethod
    def _shift_keys(rule: Rule) -> list[tuple[int, bool]]:
        return [(shift, rule.ties_to_even and shift > 0) for shift in rule.constants[:, 3].tolist()]

    @cached_property
    def _scaled_ranges(self) -> list[tuple[int, int]]:
        ranges = []
        for rule, (least, most) in zip(self.rules, self.ranges, strict=True):
            totals = [min(max(t, least), most) for t in (least, -1, 0, most)]
            products = rule.products([min(max(t, self.live.min), self.live.max) for t in totals])
            ranges.append((products.min(), products.max()))
        return ranges

    def _tops(self, mode: int) -> list[int]:
        rule = self.rules[mode]
        tops = rule.constants[:, 3] + signed_bits(rule.box) - 1
        never = signed_bits(self.scaled) - 1
        # Below zero, even a product of −1 is too large.
        needed = signed_bits(holding(self._scaled_ranges[mode])) - 1
        return np.where(tops >= needed, never, tops.clip(-1)).tolist()
