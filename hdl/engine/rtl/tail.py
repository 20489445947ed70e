"""The tail's optional stages: the combiner and the reducer."""

from typing import Any

from amaranth import Const, Mux, Value, unsigned
from amaranth.lib import data
from amaranth.lib.wiring import In

from sqnet.graph.formats import Format
from sqnet.hdl.engine.plan import tail as plan
from sqnet.hdl.engine.plan.fabric import READ_LATENCY
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.rtl.block import Lanewise
from sqnet.hdl.engine.rtl.builder import Builder, Tags, choose, joined, split, when
from sqnet.hdl.engine.rtl.memories import Ram
from sqnet.hdl.engine.rtl.products import product
from sqnet.hdl.lib.words import shape_of


def pooled(largest: Value, a: Value, b: Value) -> Value:
    """The larger of two values, or else their sum."""
    return when(largest, Mux(b > a, b, a), a + b)


class Combiner(Lanewise[plan.Combiner]):
    """``side`` comes with ``i``."""

    side: Any

    def __init__(self, spec: plan.Combiner, tag: data.StructLayout) -> None:
        lanes = spec.bench.lanes
        side = In(shape_of(spec.side)).array(lanes)
        super().__init__(
            spec, spec.bench.fabric, tag, (spec.own, lanes), (spec.out, lanes), side=side
        )

    def _build(self, b: Builder) -> None:
        spec = self.plan
        tags = self._tags(b, spec.fields)

        def shifted(name: str, operand: int, value: Value, lane: int) -> Value:
            factors = spec.shifts(operand)[0]
            options = [value.shift_left(f.bit_length() - 1) if f else 0 for f in factors]
            chosen = choose(tags.field(f"{name}_shift", 0), options)
            return b.register(chosen, f"{name}_term{lane}")

        def at(stage: int, value: Value, name: str, fmt: Format) -> Value:
            return b.delay(b.register(value, name, shape_of(fmt)), stage - 1, name)

        for lane, (own, side) in enumerate(zip(self.i, self.side, strict=True)):
            total = shifted("own", 0, own, lane) + shifted("side", 1, side, lane)
            total, stage = b.register(total, f"sum{lane}", shape_of(spec.out)), 2
            if scaled := spec.side_product:
                # The side store is unknown where a pass has nothing in it.
                known = Mux(tags.field("side_factor", 0).any(), side, 0)
                x = at(stage, known, f"scaled_side{lane}", scaled.a)
                total = product(b, scaled, lane, x, tags.field("side_factor", stage), total)
                stage += scaled.latency
            if scaled := spec.own_product:
                gate = side - tags.field("side_zero", 0)
                cofactor = when(tags.field("is_product", 0), gate, tags.field("own_factor", 0))
                x = at(stage, own - tags.field("own_zero", 0), f"factor{lane}", scaled.a)
                y = at(stage, cofactor, f"cofactor{lane}", scaled.b)
                total = product(b, scaled, lane, x, y, total)
            b.m.d.comb += self.o[lane].eq(total)


class Reducer(Lanewise[plan.Reducer]):
    """It gives one pixel: the totals so far, which are whole in a pass's last group."""

    def __init__(self, spec: plan.Reducer, tag: data.StructLayout) -> None:
        bench = spec.bench
        super().__init__(
            spec, bench.fabric, tag, (spec.input, bench.lanes), (spec.out, bench.channels)
        )

    def _build(self, b: Builder) -> None:
        spec = self.plan
        tags, stage = self._tags(b, spec.fields), spec.latency - 1
        asked = stage - READ_LATENCY - 1
        bits = unsigned(max(index_bits(spec.totals.depth), 1))
        row = b.register(tags.field("first_row", asked) + tags[asked].beat, "row", bits)
        totals = Ram(b, "totals", spec.totals)
        before = split(totals.read(row), spec.out)
        begins = b.register(
            tags[stage - 1].first_group | ~tags.field("reduces", stage - 1), "begins"
        )
        largest = tags.field("largest", stage)
        for channel, earlier in enumerate(before):
            value = self._across_pixels(b, tags, channel)
            if isinstance(largest, Const) and not largest.value:
                total = value + Mux(begins, tags.field("addend", stage), earlier)
            else:
                total = Mux(begins, value, pooled(largest, earlier, value))
            b.m.d.comb += self.o[channel].eq(
                b.register(total, f"total{channel}", shape_of(spec.out))
            )
        enable = tags[stage + 1].valid & tags.field("reduces", stage + 1)
        totals.write(b.delay(row, READ_LATENCY + 1, "row"), joined(self.o, spec.out), enable)

    def _across_pixels(self, b: Builder, tags: Tags, channel: int) -> Value:
        spec = self.plan
        first, *others = self.i[channel :: spec.bench.channels]
        if not others:
            return first
        values = [b.register(first, f"pixel0_{channel}")]
        for lane, value in enumerate(others, 1):
            past_row = tags[0].row_end & (tags.field("last_lane", 0) < lane)
            neutral = when(tags.field("largest", 0), first, 0)
            live = tags.field("reduces", 0) & ~past_row
            values.append(
                b.register(Mux(live, value, neutral), f"pixel{lane}_{channel}", first.shape())
            )
        for level in range(1, spec.levels + 1):
            pairs = [values[low : low + 2] for low in range(0, len(values), 2)]
            values = [
                b.register(
                    pooled(tags.field("largest", level), *pair) if len(pair) == 2 else pair[0],
                    f"level{level}_{index}_{channel}",
                )
                for index, pair in enumerate(pairs)
            ]
        return values[0]
