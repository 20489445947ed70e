"""From totals to codes, for whichever pass is running: a requantiser and an activation unit.

Each exists once for each lane, holds only what some pass needs, and takes its constants from
tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from sqnet.constraints.area import Area
from sqnet.graph import tables
from sqnet.graph.formats import MAX_EXACT_BITS, Format, Rounding
from sqnet.graph.quantised import Layer
from sqnet.graph.requantise import Requantise
from sqnet.hdl.engine.plan.fabric import (
    READ_LATENCY,
    Fabric,
    Fields,
    Table,
    holding,
    logic,
    signed_bits,
    starts,
    total,
    union,
)
from sqnet.hdl.engine.plan.lanes import ceil_div, index_bits
from sqnet.hdl.engine.plan.passes import Finish
from sqnet.hdl.engine.plan.products import HardCopies, Product

#: A beat's tag runs this far ahead of its values: time to find a row of constants and to read it.
LEAD = 2 + READ_LATENCY

T = TypeVar("T")


class Bench(NamedTuple):
    """Where a block of the tail stands: ``channels`` × ``pixels`` lanes in a ``fabric``."""

    name: str
    channels: int
    pixels: int
    fabric: Fabric
    hard: HardCopies

    @property
    def lanes(self) -> int:
        return self.channels * self.pixels

    def within(self, part: str) -> "Bench":
        return self._replace(name=f"{self.name}_{part}")

    def product(self, a: Format, b: Format, addend: Format | None, out: Format) -> Product:
        return Product.of(self.name, (a, b, addend), out, self.lanes, self.hard, self.fabric)


def numbered(items: Sequence[T]) -> tuple[list[T], list[int]]:
    """The different ``items``, and the place of each item among those."""
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    return list(places), [places[item] for item in items]


@dataclass(frozen=True, eq=False)
class ChannelTable:
    """Named constants. Each pass has ``values`` (channels, names), or one row for all channels."""

    names: Sequence[str]
    values: Sequence[np.ndarray]
    bench: Bench

    @property
    def per_channel(self) -> bool:
        return any(len(rows) > 1 for rows in self.values)

    @cached_property
    def table(self) -> Table:
        """A row for each beat. Lanes past the last channel repeat it."""
        lanes, beats = self.bench.channels, []
        for rows in self.values:
            padded = np.pad(rows, ((0, -len(rows) % lanes), (0, 0)), "edge")
            beats.append(padded.reshape(-1, lanes * len(self.names)))
        return Table(np.concatenate(beats), self.bench.fabric)

    @cached_property
    def fields(self) -> Fields:
        if not self.per_channel:
            columns = np.concatenate(self.values).T.tolist()
            return dict(zip(self.names, columns, strict=True))
        counts = [ceil_div(len(rows), self.bench.channels) for rows in self.values]
        return {
            "first_row": starts(counts),
            "per_channel": [int(count > 1) for count in counts],
        }

    def format(self, name: str) -> Format:
        column = np.concatenate([rows[:, self.names.index(name)] for rows in self.values])
        return holding((column.min(), column.max()))

    @property
    def area(self) -> Area:
        area = self.bench.fabric.descriptors(self.fields)
        if not self.per_channel:
            return area
        address = index_bits(len(self.table.codes))
        return area + self.table.area + logic(address, address)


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
        return sum((self.adds, self.live != self.sum))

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
        luts += fabric.mux(len(self.tops)) + self.out.bits * (1 if fabric.wide_luts else 2)
        ffs = narrow + len(self.tops) + self.out.bits
        if self.adds:
            luts, ffs = luts + self.sum.bits, ffs + self.sum.bits
        if self.live != self.sum:
            luts, ffs = luts + self.live.bits + 3, ffs + self.live.bits
        if self.has_offsets:
            luts += self.scaling.format("offset").bits * (0.5 if self.multiplies else 2)
        if self.clips:
            luts, ffs = luts + 3 * narrow, ffs + 2 * narrow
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


class Function(NamedTuple):
    """An activation as ``a * b + c`` of its argument, which is then narrowed."""

    #: The activation's, or "table" for all that have one, or "none".
    kind: str
    #: The codes that reach it.
    low: int
    high: int
    #: The argument is shifted left by ``lift``, and then has ``frac`` fraction bits. A leaky
    #: slope has ``frac`` of them.
    lift: int = 0
    frac: int = 0
    table: tables.Table | None = None

    @classmethod
    def of(cls, finish: Finish) -> "Function":
        layer, low, high = finish.layer, finish.rule.low, finish.rule.high
        if not (layer and layer.activation and layer.pre):
            return cls("none", low, high)

        def within(least: int, most: int) -> tuple[int, int]:
            return min(max(low, least), most), min(max(high, least), most)

        kind, frac = layer.activation.kind, layer.pre.frac
        if layer.table:
            domain = layer.table.domain
            return cls("table", *within(domain.min, domain.max), table=layer.table)
        if kind == "leaky_relu":
            return cls(kind, low, high, frac=tables.leaky_slope(layer.activation.slope)[1])
        # With a step of 2 or more, Sqish is 0 at every code below zero, and LogSQNL has three
        # values.
        two = 2 << frac if frac >= 0 else 0
        if kind == "sqish":
            return cls(kind, *within(-two, layer.pre.max), max(-frac, 0), max(frac, 0))
        assert kind == "logsqnl"
        reach = max(two, 1)
        return cls(kind, *within(-reach, reach), 1 if frac < 0 else 0, max(frac, 0))

    @property
    def multiplies(self) -> bool:
        return self.table.slopes is not None if self.table else self.kind != "none"

    def operands(self, slope: Format) -> list[tuple[int, int]]:
        """The ranges of ``a``, ``b`` and ``c``."""
        z, one = (self.low << self.lift, self.high << self.lift), 1 << self.frac
        if self.table:
            values = self.table.values << (self.table.drop if self.multiplies else 0)
            c = int(values.min()), int(values.max())
            if self.table.slopes is None:
                return [(0, 0), (0, 0), c]
            slopes = int(self.table.slopes.min()), int(self.table.slopes.max())
            return [slopes, (0, (1 << self.table.drop) - 1), c]
        return {
            "none": [(0, 0), (0, 0), z],
            "leaky_relu": [z, (min(slope.min, 0), max(slope.max, one)), (0, 0)],
            "sqish": [z, (0, 32 * one + max(z[1], 0)), (0, 0)],
            "logsqnl": [z, (0, 4 * one), (0, 4 * one * one)],
        }[self.kind]

    def narrowing(self, layer: Layer, rounding: Rounding) -> Requantise:
        assert layer.pre
        if self.table:
            return Requantise.narrowing(self.table.frac, layer.out, "nearest")
        frac = {
            "leaky_relu": layer.pre.frac + self.frac,
            "sqish": 2 * self.frac + 5,
            "logsqnl": 2 * self.frac + 3,
        }[self.kind]
        return Requantise.narrowing(frac, layer.out, rounding)


@dataclass(frozen=True, eq=False)
class Activator:
    """Every activation that is more than a clip, on one table and one multiplier for each lane."""

    finishes: Sequence[Finish]
    rounding: Rounding
    bench: Bench

    @cached_property
    def of_pass(self) -> list[Function]:
        return [Function.of(finish) for finish in self.finishes]

    @cached_property
    def input(self) -> Format:
        return holding(end for function in self.of_pass for end in (function.low, function.high))

    @cached_property
    def _numbered(self) -> tuple[list[Function], list[int]]:
        """Passes that differ only in the range of their codes share their logic."""
        ends = {"low": self.input.min, "high": self.input.max}
        return numbered([function._replace(**ends) for function in self.of_pass])

    @property
    def functions(self) -> list[Function]:
        return self._numbered[0]

    @property
    def fields(self) -> Fields:
        return {"function": self._numbered[1]}

    @cached_property
    def table_starts(self) -> dict[tables.Table, int]:
        """Lengths are powers of two. Longest first, each starts at a multiple of its own."""
        found = [function.table for function in self.functions if function.table]
        found.sort(key=lambda table: -len(table.values))
        return dict(zip(found, starts([len(table.values) for table in found]), strict=True))

    @cached_property
    def table(self) -> Table | None:
        """Rows of ``c``, and of the slope that is ``a``."""
        rows = [
            np.stack([table.values, np.zeros_like(table.values)], axis=1)
            if table.slopes is None
            else np.stack([table.values << table.drop, table.slopes], axis=1)
            for table in self.table_starts
        ]
        return Table(np.concatenate(rows), self.bench.fabric, self.bench.lanes) if rows else None

    @cached_property
    def slopes(self) -> ChannelTable:
        values = []
        for finish, function in zip(self.finishes, self.of_pass, strict=True):
            slope = 0
            if function.kind == "leaky_relu":
                assert finish.layer and finish.layer.activation
                slope = tables.leaky_slope(finish.layer.activation.slope)[0]
            values.append(np.array(slope, np.int64).reshape(-1, 1))
        return ChannelTable(("slope",), values, self.bench)

    @cached_property
    def _ranges(self) -> list[list[tuple[int, int]]]:
        slope = self.slopes.format("slope")
        return [function.operands(slope) for function in self.of_pass]

    @cached_property
    def operands(self) -> tuple[Format, Format, Format]:
        a, b, c = (holding(end for ends in self._ranges for end in ends[i]) for i in range(3))
        return a, b, c

    @cached_property
    def requantiser(self) -> Requantiser | None:
        """None where plain tables give codes of the output directly."""
        if not any(function.multiplies for function in self.functions):
            return None
        finishes = []
        for finish, function, (a, b, c) in zip(
            self.finishes, self.of_pass, self._ranges, strict=True
        ):
            corners = [x * y for x in a for y in b]
            last = Finish.passing(finish.out)
            if function.kind != "none":
                assert finish.layer
                last = replace(last, rule=function.narrowing(finish.layer, self.rounding))
            finishes.append(replace(last, least=min(corners) + c[0], most=max(corners) + c[1]))
        return Requantiser(finishes, self.bench.within("narrow"))

    @cached_property
    def product(self) -> Product | None:
        return self.requantiser and self.bench.product(*self.operands, self.requantiser.input)

    @property
    def out(self) -> Format:
        return self.requantiser.out if self.requantiser else self.operands[2]

    @property
    def operands_at(self) -> int:
        """The stage after the table's address and its read."""
        return 1 + READ_LATENCY if self.table else 0

    @property
    def latency(self) -> int:
        if not (self.product and self.requantiser):
            return self.operands_at + 1
        return self.operands_at + 1 + self.product.latency + self.requantiser.latency

    @property
    def products(self) -> list[Product]:
        return [self.product] if self.product else []

    @cached_property
    def area(self) -> Area:
        fabric, (a, b, c) = self.bench.fabric, self.operands
        kinds = [function.kind for function in self.functions]
        multiplying = sum(function.multiplies for function in self.functions)
        lane = logic(c.bits * fabric.mux(len(set(kinds))), c.bits)
        lane += fabric.delay(self.input.bits, self.operands_at)
        if multiplying:
            adders = kinds.count("sqish") + kinds.count("logsqnl")
            luts = (a.bits + b.bits) * fabric.mux(multiplying + 1) + adders * b.bits
            lane += logic(luts, a.bits + b.bits)
        if self.table:
            address = index_bits(len(self.table.codes))
            lane += logic(address * fabric.mux(len(self.table_starts)), address)
        area = lane * self.bench.lanes + fabric.descriptors(self.fields) + self.slopes.area
        if self.table:
            area += self.table.area
        if self.product and self.requantiser:
            area += self.product.area + self.requantiser.area
        return area


@dataclass(frozen=True, eq=False)
class Finisher:
    """A requantiser, and then an activator if any pass needs one."""

    finishes: Sequence[Finish]
    rounding: Rounding
    bench: Bench
    added: bool = False

    @cached_property
    def activator(self) -> Activator | None:
        if not any(finish.layer and finish.layer.pre for finish in self.finishes):
            return None
        return Activator(self.finishes, self.rounding, self.bench.within("activate"))

    @cached_property
    def requantiser(self) -> Requantiser:
        """It also keeps codes within the range that their activation reads."""
        finishes = [
            replace(finish, rule=replace(finish.rule, low=function.low, high=function.high))
            for finish, function in zip(self.finishes, map(Function.of, self.finishes), strict=True)
        ]
        return Requantiser(finishes, self.bench.within("requantise"), self.added)

    @property
    def addends(self) -> list[int]:
        """What each pass's totals must already include."""
        return [rule.addend if self.added else 0 for rule in self.requantiser.rules]

    @property
    def parts(self) -> list[Requantiser | Activator]:
        return [self.requantiser, self.activator] if self.activator else [self.requantiser]

    @property
    def input(self) -> Format:
        return self.requantiser.input

    @property
    def out(self) -> Format:
        return self.parts[-1].out

    @property
    def latency(self) -> int:
        return sum(part.latency for part in self.parts)

    @property
    def products(self) -> list[Product]:
        return [product for part in self.parts for product in part.products]

    @property
    def area(self) -> Area:
        return total(part.area for part in self.parts)
