"""Multipliers, in DSPs or in LUTs, and which of them get the part's DSPs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqnet.constraints.area import Area
from sqnet.constraints.parts import Part
from sqnet.graph.formats import Format
from sqnet.hdl.attributes import suits_dsp
from sqnet.hdl.engine.plan.fabric import Fabric, logic, signed_bits
from sqnet.hdl.engine.plan.lanes import ceil_div

#: Booth rows between two registers.
ROWS_PER_STAGE = 2

#: By a site's name, how many of its copies are built from DSPs. All are, where it is missing.
HardCopies = Mapping[str, int]


class Site(NamedTuple):
    """Like multipliers, or like chains of them, each of which takes DSPs or else LUTs."""

    name: str
    copies: int
    #: For each copy: its cascades, their length, and the LUTs that these save.
    cascades: int
    length: int
    luts_saved: int


@dataclass(frozen=True)
class Multiplier:
    """One product of ``wide`` by ``narrow`` signed bits."""

    wide: int
    narrow: int
    fabric: Fabric

    @classmethod
    def of(cls, a: Format, b: Format, fabric: Fabric) -> "Multiplier":
        narrow, wide = sorted((signed_bits(a), signed_bits(b)))
        return cls(wide, narrow, fabric)

    @property
    def suits_dsp(self) -> bool:
        """Synthesis may drop a sign bit that it finds to be zero, so those are left out."""
        return suits_dsp(self.wide - 1, self.narrow - 1)

    @property
    def swapped(self) -> bool:
        """Whether fewer DSPs are needed with the narrow operand at their wide port."""
        straight = self._pieces(self.wide, self.narrow)
        swapped = self._pieces(self.narrow, self.wide)
        return swapped[0] * swapped[1] < straight[0] * straight[1]

    @property
    def pieces(self) -> tuple[int, int]:
        """Those of the operand at the wide port, and at the narrow: cascades, and their length."""
        if self.swapped:
            return self._pieces(self.narrow, self.wide)
        return self._pieces(self.wide, self.narrow)

    @property
    def hard_latency(self) -> int:
        """With no addend. Pieces take a stage for each DSP in line, and one to add the lines."""
        return 1 if self.pieces == (1, 1) else self.summed_latency

    @property
    def summed_latency(self) -> int:
        cascades, length = self.pieces
        return 1 + length + min(cascades - 1, 1)

    @property
    def rows(self) -> int:
        return ceil_div(self.narrow, 2)

    @property
    def soft_latency(self) -> int:
        return ceil_div(self.rows, ROWS_PER_STAGE)

    @property
    def soft_area(self) -> Area:
        # A bit of a row is a function of six inputs, and a row has a bit or two more than its
        # operand.
        row = self.wide + 2 if self.fabric.wide_luts else 3 * (self.wide + 3)
        return logic(self.rows * row, self.soft_latency * (2 * self.wide + self.narrow))

    def _pieces(self, at_wide_port: int, at_narrow_port: int) -> tuple[int, int]:
        """All pieces but the top one are unsigned, and so lose a bit of their port."""
        dsp = self.fabric.family.dsp
        return (
            max(ceil_div(at_wide_port - 1, dsp.a_bits - 1), 1),
            max(ceil_div(at_narrow_port - 1, dsp.b_bits - 1), 1),
        )


@dataclass(frozen=True)
class Product:
    """``copies`` of ``a * b + addend``, of which the first ``hard`` are built from DSPs."""

    name: str
    a: Format
    b: Format
    addend: Format | None
    out: Format
    copies: int
    hard: int
    fabric: Fabric

    @classmethod
    def of(
        cls,
        name: str,
        operands: tuple[Format, Format, Format | None],
        out: Format,
        copies: int,
        hard: HardCopies,
        fabric: Fabric,
    ) -> "Product":
        a, b, addend = operands
        count = hard.get(name, copies) if Multiplier.of(a, b, fabric).suits_dsp else 0
        return cls(name, a, b, addend, out, copies, count, fabric)

    @property
    def multiplier(self) -> Multiplier:
        return Multiplier.of(self.a, self.b, self.fabric)

    @property
    def hard_latency(self) -> int:
        return 1 + self.multiplier.summed_latency

    @property
    def soft_latency(self) -> int:
        """Operands, rows, and the addend."""
        return 1 + self.multiplier.soft_latency + (1 if self.addend else 0)

    @property
    def latency(self) -> int:
        hard = self.hard_latency if self.hard else 0
        return max(hard, self.soft_latency if self.hard < self.copies else 0)

    @property
    def site(self) -> Site:
        saved = self._soft_area.lut - self._hard_area.lut if self.multiplier.suits_dsp else 0
        return Site(self.name, self.copies, *self.multiplier.pieces, saved)

    @property
    def area(self) -> Area:
        spare = max(self.latency - self.hard_latency, 0)
        hard = self._hard_area + self.fabric.delay(self.out.bits, spare)
        return hard * self.hard + self._soft_area * (self.copies - self.hard)

    @property
    def _hard_area(self) -> Area:
        cascades, length = self.multiplier.pieces
        area = Area(dsp=cascades * length) + logic(self.out.bits * (cascades - 1), self.out.bits)
        if self.fabric.family.dsp.packed:
            return area
        adders = cascades * (length - 1) + (1 if self.addend else 0)
        registers = (self.a.bits + self.b.bits + 2 * self.out.bits) * cascades * length
        return area + logic(adders * self.out.bits, registers)

    @property
    def _soft_area(self) -> Area:
        area = self.multiplier.soft_area + logic(ffs=self.a.bits + self.b.bits)
        if not self.addend:
            return area
        waiting = self.fabric.delay(self.addend.bits, self.soft_latency - 1)
        return area + waiting + logic(self.out.bits, self.out.bits)


def assign_dsps(sites: Sequence[Site], part: Part, dsps: int) -> dict[str, int]:
    """Up to ``dsps`` DSPs, given where each saves most LUTs and its cascade finds a column."""
    cascading = part.family.dsp.cascade
    columns = list(part.dsp_columns) if cascading else [part.resources.dsp]
    hard = {}
    for site in sorted(sites, key=lambda site: -site.luts_saved / (site.cascades * site.length)):
        length = site.length if cascading else 1
        each = site.cascades * site.length
        placeable = sum(height // length for height in columns) * length
        count = min(site.copies, dsps // each, placeable // each) if site.luts_saved > 0 else 0
        hard[site.name] = count
        dsps -= count * each
        left = count * each // length
        for column, height in enumerate(columns):
            placed = min(left, height // length)
            columns[column] -= placed * length
            left -= placed
    return hard
