"""The activator, and the finisher that joins it to a requantiser to make codes of totals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, assert_never

import numpy as np

from sqnet.constraints.area import Area
from sqnet.graph import tables
from sqnet.graph.formats import Format, Rounding
from sqnet.graph.requantise import Requantise
from sqnet.hdl.engine.plan.bench import Bench, ChannelTable, numbered
from sqnet.hdl.engine.plan.fabric import (
    READ_LATENCY,
    Fields,
    Table,
    holding,
    logic,
    starts,
    total,
)
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.plan.lowering import unchanged
from sqnet.hdl.engine.plan.passes import Finish
from sqnet.hdl.engine.plan.products import Product
from sqnet.hdl.engine.plan.requantiser import Requantiser


class Function(NamedTuple):
    """An activation as ``a * b + c`` of its argument, which is then narrowed."""

    kind: Literal["none", "table", "leaky_relu", "sqish", "logsqnl"]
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

        frac = layer.pre.frac
        # The code for 2. With a step of 2 or more, Sqish is 0 at every code below zero, and
        # LogSQNL has three values.
        two = 2 << frac if frac >= 0 else 0
        match layer.activation.kind:
            case "sigmoid" | "tanh" | "curve":
                assert layer.table
                domain = layer.table.domain
                return cls("table", *within(domain.min, domain.max), table=layer.table)
            case "leaky_relu":
                slope_frac = tables.leaky_slope(layer.activation.slope)[1]
                return cls("leaky_relu", low, high, frac=slope_frac)
            case "sqish":
                return cls("sqish", *within(-two, layer.pre.max), max(-frac, 0), max(frac, 0))
            case "logsqnl":
                reach = max(two, 1)
                return cls("logsqnl", *within(-reach, reach), 1 if frac < 0 else 0, max(frac, 0))
            case "relu" | "step":
                raise AssertionError("these read the total itself")
            case kind:
                assert_never(kind)

    @property
    def multiplies(self) -> bool:
        return self.table.slopes is not None if self.table else self.kind != "none"

    def operands(self, slope: Format) -> list[tuple[int, int]]:
        """The ranges of ``a``, ``b`` and ``c``."""
        z, one = (self.low << self.lift, self.high << self.lift), 1 << self.frac
        match self.kind:
            case "none":
                return [(0, 0), (0, 0), z]
            case "table":
                assert self.table
                values, slopes, drop = self.table.values, self.table.slopes, self.table.drop
                if slopes is None:
                    return [(0, 0), (0, 0), _ends(values)]
                return [_ends(slopes), (0, (1 << drop) - 1), _ends(values << drop)]
            case "leaky_relu":
                return [z, (min(slope.min, 0), max(slope.max, one)), (0, 0)]
            case "sqish":  # z·(32 + z)/32 above zero, and z·(32 + 16z)/32 below
                return [z, (0, 32 * one + max(z[1], 0)), (0, 0)]
            case "logsqnl":  # (z·(4 − |z|) + 4)/8
                return [z, (0, 4 * one), (0, 4 * one * one)]
            case kind:
                assert_never(kind)

    def narrowing(self, finish: Finish, rounding: Rounding) -> Requantise:
        """From ``a * b + c`` to the output."""
        match self.kind:
            case "none":
                return unchanged(finish.out)
            case "table":
                assert self.table
                return Requantise.narrowing(self.table.frac, finish.out, "nearest")
            case "leaky_relu":
                assert finish.layer and finish.layer.pre
                return Requantise.narrowing(finish.layer.pre.frac + self.frac, finish.out, rounding)
            case "sqish":
                return Requantise.narrowing(2 * self.frac + 5, finish.out, rounding)
            case "logsqnl":
                return Requantise.narrowing(2 * self.frac + 3, finish.out, rounding)
            case kind:
                assert_never(kind)


def _ends(codes: np.ndarray) -> tuple[int, int]:
    return int(codes.min()), int(codes.max())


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
        low, high = self.input.min, self.input.max
        return numbered([function._replace(low=low, high=high) for function in self.of_pass])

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
            rule = function.narrowing(finish, self.rounding)
            finishes.append(Finish(min(corners) + c[0], max(corners) + c[1], rule, finish.out))
        return Requantiser(finishes, self.bench.within("narrow"))

    @cached_property
    def product(self) -> Product | None:
        if not self.requantiser:
            return None
        return self.bench.product(*self.operands, self.requantiser.input)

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
        multiplying = len([function for function in self.functions if function.multiplies])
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
