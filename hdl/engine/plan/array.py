"""The array of multipliers, and the lanes beside it that pool and copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.graph.ops import MaxPool
from sqnet.graph.quantised import product_range
from sqnet.hdl.engine.plan.fabric import (
    SUM_OR_MAXIMUM_LUTS,
    Fabric,
    Fields,
    holding,
    logic,
    signed_bits,
)
from sqnet.hdl.engine.plan.lanes import Lanes, index_bits
from sqnet.hdl.engine.plan.products import HardCopies, Multiplier, Site
from sqnet.hdl.engine.plan.scan import Scan

#: From the accumulators: holding them, choosing a beat, the correction and the bias.
DRAIN_LATENCY = 4
#: Choosing a part of the word, and the running sum or maximum.
POOL_LATENCY = 2
#: Roughly: the drain's control, and a tag.
DRAIN_LUTS, TAG_BITS = 12, 15


def paired_factor(operand: Format, weight: Format) -> Format:
    """Holds a value plus a weight, which is what Winograd's inner product multiplies."""
    return holding((operand.min + weight.min, operand.max + weight.max))


@dataclass(frozen=True, eq=False)
class Array:
    """Sums wrap around at the width of ``total``, which every finished total fits."""

    scans: Sequence[Scan]
    lanes: Lanes
    operand: Format
    weight: Format
    total: Format
    hard: HardCopies
    fabric: Fabric

    @cached_property
    def factors(self) -> tuple[Format, Format]:
        if self.lanes.paired:
            return (paired_factor(self.operand, self.weight),) * 2
        return self.operand, self.weight

    @cached_property
    def multiplier(self) -> Multiplier:
        return Multiplier.of(*self.factors, self.fabric)

    @property
    def hard_chains(self) -> int:
        return self.hard.get("array", self.lanes.chains) if self.multiplier.suits_dsp else 0

    def chain_sum(self, cells: int) -> Format:
        low, high = product_range(*self.factors)
        return Format(min(signed_bits(holding((low * cells, high * cells))), self.total.bits), 0)

    @property
    def factors_at(self) -> int:
        return 2 if self.lanes.paired else 1

    def summed_at(self, *, hard: bool) -> int:
        """The stage at which a chain's last cell adds its product."""
        product = self.multiplier.hard_latency if hard else self.multiplier.soft_latency
        return self.factors_at + product + self.lanes.cells - 1

    def accumulated_at(self, *, hard: bool) -> int:
        """A lone cell accumulates by itself. A longer chain has an accumulator after it."""
        return self.summed_at(hard=hard) + min(self.lanes.cells, 2)

    @property
    def done_at(self) -> int:
        kinds = {chain < self.hard_chains for chain in (0, self.lanes.chains - 1)}
        return max(self.accumulated_at(hard=hard) for hard in kinds)

    @property
    def latency(self) -> int:
        """From a tile's last operands to its first totals."""
        return self.done_at + DRAIN_LATENCY

    @cached_property
    def pooled(self) -> Format | None:
        """Holds the totals of the passes that do not use the multipliers."""
        taps = [scan.window.area for scan in self.scans if not scan.on_array]
        return (
            holding((self.operand.min * max(taps), self.operand.max * max(taps))) if taps else None
        )

    @cached_property
    def fields(self) -> Fields:
        return {
            "pools": [int(not scan.on_array) for scan in self.scans],
            "largest": [int(isinstance(scan.work.head.op, MaxPool)) for scan in self.scans],
            "tile_beats": [scan.tile_beats - 1 for scan in self.scans],
            "last_tile_beats": [scan.last_tile_beats - 1 for scan in self.scans],
        }

    @property
    def site(self) -> Site:
        cascades, length = self.multiplier.pieces
        saved = self._chain_area(hard=False).lut - self._chain_area(hard=True).lut
        saved = saved if self.multiplier.suits_dsp else 0
        if cascades * length == 1:
            return Site("array", self.lanes.chains, 1, self.lanes.cells, saved)
        return Site("array", self.lanes.chains, cascades * self.lanes.cells, length, saved)

    @property
    def cell_site(self) -> Site:
        saved = self.multiplier.soft_area.lut if self.multiplier.suits_dsp else 0
        return Site("array", self.lanes.multipliers, *self.multiplier.pieces, saved)

    @property
    def cell_luts(self) -> float:
        """Of a cell in a long chain, with a DSP if it can have one."""
        long = replace(self, lanes=self.lanes._replace(inputs=8))
        return long._chain_area(hard=self.multiplier.suits_dsp).lut / long.lanes.cells

    @cached_property
    def area(self) -> Area:
        lanes, fabric, bits = self.lanes, self.fabric, self.total.bits
        area = self._chain_area(hard=True) * self.hard_chains
        area += self._chain_area(hard=False) * (lanes.chains - self.hard_chains)
        skewed = lanes.weights_per_cell * self.operand.bits * lanes.pixels
        for cell in range(lanes.cells):
            area += fabric.delay(skewed, cell)
        ways = lanes.beats_per_tile + (1 if self.pooled else 0)
        adders = 2 if lanes.paired else 1
        area += logic(bits * (fabric.mux(ways) + adders), 3 * bits) * lanes.tail
        beat = index_bits(max(scan.beats for scan in self.scans))
        area += fabric.descriptors(self.fields) + logic(DRAIN_LUTS + beat, TAG_BITS * self.latency)
        if self.pooled:
            per_bit = SUM_OR_MAXIMUM_LUTS if any(self.fields["largest"]) else 1
            choosing = self.operand.bits * fabric.mux(lanes.beats_per_word)
            lane = logic(
                choosing + self.pooled.bits * per_bit, self.operand.bits + self.pooled.bits
            )
            area += (
                lane + fabric.delay(self.pooled.bits, self.done_at + 1 - POOL_LATENCY)
            ) * lanes.tail
        return area

    def _chain_area(self, *, hard: bool) -> Area:
        cells, bits, dsp = self.lanes.cells, self.total.bits, self.fabric.family.dsp
        factor, partial = self.factors[0].bits, self.chain_sum(cells).bits
        cascades, length = self.multiplier.pieces
        packed = hard and dsp.packed and cascades * length == 1
        adds_inside = packed and partial <= dsp.accumulator_bits

        area = Area(dsp=cells * cascades * length) if hard else self.multiplier.soft_area * cells
        if self.lanes.paired:
            pre_adders = 1 if packed and factor <= dsp.pre_adder_bits else 2
            area += logic(pre_adders * (factor - 1), 0 if packed else 3 * factor) * cells
        if not adds_inside:
            area += logic(partial * (cells - 1), 2 * partial * cells)
        if hard:
            area += logic(2 * factor * (cascades * length - 1)) * cells
        if cells > 1 or not (adds_inside and bits <= dsp.accumulator_bits):
            area += logic(bits if self.fabric.wide_luts else 2 * bits, bits)
        return area + logic(ffs=bits)
