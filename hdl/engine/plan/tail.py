"""The tail's optional stages: one combines two tensors, and one pools a whole image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.graph.ops import MaxPool, Mul
from sqnet.hdl.engine.plan.bench import Bench, numbered
from sqnet.hdl.engine.plan.fabric import (
    READ_LATENCY,
    SUM_OR_MAXIMUM_LUTS,
    Fields,
    Ram,
    holding,
    logic,
    starts,
    total,
)
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.plan.lowering import Lowered
from sqnet.hdl.engine.plan.passes import Pass
from sqnet.hdl.engine.plan.products import Product
from sqnet.hdl.engine.plan.scan import Scan


class Combination(NamedTuple):
    """``own * factors[0] + side * factors[1]``, or their product without their ``zeros``."""

    own: Format
    side: Format
    factors: tuple[int, int] = (1, 0)
    zeros: tuple[int, int] = (0, 0)
    is_product: bool = False

    @classmethod
    def of(cls, net: Lowered, work: Pass) -> "Combination":
        own = work.head.out
        if not (work.combine and work.side):
            return cls(own, own)
        side = net.formats[work.side]
        if isinstance(work.combine.op, Mul):
            return cls(own, side, (0, 0), (own.zero, side.zero), is_product=True)
        factors = net.input_factors(work.combine)
        return cls(own, side, (factors[1 - work.side_index], factors[work.side_index]))

    def shifted(self, operand: int) -> int:
        """The operand's factor if a shift can apply it, and else 0."""
        factor = self.factors[operand]
        return factor if factor > 0 and factor.bit_count() == 1 else 0

    def multiplied(self, operand: int) -> int:
        return self.factors[operand] - self.shifted(operand)


@dataclass(frozen=True, eq=False)
class Combiner:
    """The total of an `Add` or a `Mul`. Other passes' codes go through unchanged.

    It is the sum of both operands shifted, of ``side`` times a factor, and of ``own`` times a
    factor or times ``side``. Each term that no pass needs is left out.
    """

    combinations: Sequence[Combination]
    own: Format
    side: Format
    out: Format
    bench: Bench

    def shifts(self, operand: int) -> tuple[list[int], list[int]]:
        """The different factors that shifts apply to an operand, and each pass's choice."""
        return numbered([combination.shifted(operand) for combination in self.combinations])

    @cached_property
    def fields(self) -> Fields:
        rows = self.combinations
        return {
            "own_shift": self.shifts(0)[1],
            "side_shift": self.shifts(1)[1],
            "own_factor": [row.multiplied(0) for row in rows],
            "side_factor": [row.multiplied(1) for row in rows],
            "own_zero": [row.zeros[0] for row in rows],
            "side_zero": [row.zeros[1] for row in rows],
            "is_product": [int(row.is_product) for row in rows],
        }

    @cached_property
    def side_product(self) -> Product | None:
        rows = [row for row in self.combinations if row.multiplied(1)]
        if not rows:
            return None
        side = holding(end for row in rows for end in (row.side.min, row.side.max))
        factor = holding(self.fields["side_factor"])
        return self.bench.within("side").product(side, factor, self.out, self.out)

    @cached_property
    def own_product(self) -> Product | None:
        a: list[int] = []
        b = [0]
        for row in self.combinations:
            if row.is_product:
                a += [row.own.min - row.zeros[0], row.own.max - row.zeros[0]]
                b += [row.side.min - row.zeros[1], row.side.max - row.zeros[1]]
            elif row.multiplied(0):
                a += [row.own.min, row.own.max]
                b.append(row.multiplied(0))
        if not a:
            return None
        return self.bench.within("own").product(holding(a), holding(b), self.out, self.out)

    @property
    def products(self) -> list[Product]:
        return [product for product in (self.side_product, self.own_product) if product]

    @property
    def latency(self) -> int:
        """The shifts, their sum, and each product in turn."""
        return 2 + sum(product.latency for product in self.products)

    @cached_property
    def area(self) -> Area:
        fabric, lane, waited = self.bench.fabric, Area(), 0
        for operand, fmt in enumerate((self.own, self.side)):
            factors = self.shifts(operand)[0]
            if any(factors):
                bits = fmt.bits + max(factors).bit_length() - 1
                lane += logic(bits * fabric.mux(len([f for f in factors if f])), bits)
        lane += logic(self.out.bits if any(self.shifts(1)[0]) else 0, self.out.bits)
        for product in self.products:
            bits = product.a.bits + product.b.bits
            lane += fabric.delay(bits, 2 + waited)
            waited += product.latency
        if any(self.fields["own_zero"]) or any(self.fields["side_zero"]):
            lane += logic(self.own.bits + self.side.bits)
        shared = fabric.descriptors(self.fields) + total(p.area for p in self.products)
        return lane * self.bench.lanes + shared


@dataclass(frozen=True, eq=False)
class Reducer:
    """Each channel's sum or maximum over the image so far. Other passes get their first pixel."""

    scans: Sequence[Scan]
    input: Format
    out: Format
    #: What each pass's sum begins from.
    addends: Sequence[int]
    bench: Bench

    @cached_property
    def fields(self) -> Fields:
        pools = [scan.work.reduce for scan in self.scans]
        pixels = self.bench.pixels
        return {
            "addend": self.addends,
            "first_row": starts(self._rows),
            "reduces": [int(pool is not None) for pool in pools],
            "largest": [int(bool(pool and isinstance(pool.op, MaxPool))) for pool in pools],
            "last_lane": [
                (scan.work.shape.width - 1) % pixels if pool else 0
                for scan, pool in zip(self.scans, pools, strict=True)
            ],
        }

    @property
    def _rows(self) -> list[int]:
        return [scan.beats if scan.work.reduce else 0 for scan in self.scans]

    @cached_property
    def totals(self) -> Ram:
        return Ram(sum(self._rows), self.out.bits * self.bench.channels, self.bench.fabric)

    @property
    def levels(self) -> int:
        """Of the tree over the pixel lanes."""
        return index_bits(self.bench.pixels)

    @property
    def latency(self) -> int:
        """Masking the lanes, the tree, and the running total."""
        return min(self.levels, 1) + self.levels + 1

    @property
    def read_at(self) -> int:
        return self.latency - 1 - READ_LATENCY

    @cached_property
    def area(self) -> Area:
        per_bit = SUM_OR_MAXIMUM_LUTS if any(self.fields["largest"]) else 1
        tree = (self.bench.pixels - 1) * (self.input.bits + self.levels)
        channel = logic((tree + self.out.bits) * per_bit, 2 * tree + self.out.bits)
        shared = self.totals.area + self.bench.fabric.descriptors(self.fields)
        return channel * self.bench.channels + shared
