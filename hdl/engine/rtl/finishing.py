"""The requantiser and the activation unit."""

from collections.abc import Mapping
from typing import assert_never

from amaranth import Cat, Const, Mux, Value, unsigned
from amaranth.lib import data

from sqnet.hdl.engine.plan import finishing as plan
from sqnet.hdl.engine.plan import requantiser
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.rtl.block import Lanewise
from sqnet.hdl.engine.rtl.builder import Builder, Tags, choose, when
from sqnet.hdl.engine.rtl.memories import read_channels, read_rows
from sqnet.hdl.engine.rtl.products import product
from sqnet.hdl.lib.words import resize, shape_of


def _is_negative(value: Value) -> Value:
    return value[-1] if value.shape().signed else Const(0)


def _exceeds(value: Value, top: int) -> Value:
    """Whether any bit from ``top`` up differs from the sign. The bit below the point is zero."""
    if top < 0:
        return value.any()
    upper = value[top:]
    return (upper.any() & ~upper.all()) if value.shape().signed else upper.any()


class Requantiser(Lanewise[requantiser.Requantiser]):
    def __init__(self, spec: requantiser.Requantiser, tag: data.StructLayout) -> None:
        lanes = spec.bench.lanes
        super().__init__(spec, spec.bench.fabric, tag, (spec.input, lanes), (spec.out, lanes))

    def _build(self, b: Builder) -> None:
        spec = self.plan
        tags = self._tags(b, spec.fields)
        scaling = read_channels(b, "scaling", spec.scaling, tags, spec.scale_at)
        shifting = read_channels(b, "shifting", spec.shifting, tags, spec.shift_at)
        for lane, total in enumerate(self.i):
            channel = lane % spec.bench.channels
            scaled = self._scale(b, tags, lane, total, scaling[channel])
            b.m.d.comb += self.o[lane].eq(self._narrow(b, tags, lane, scaled, shifting[channel]))

    def _scale(
        self, b: Builder, tags: Tags, lane: int, total: Value, constants: Mapping[str, Value]
    ) -> Value:
        spec = self.plan
        if spec.adds:
            total = b.register(total + tags.field("addend", 0), f"sum{lane}", shape_of(spec.sum))
        total = resize(total, shape_of(spec.sum))
        if spec.live != spec.sum:
            end = when(_is_negative(total), spec.live.min, spec.live.max)
            limited = Mux(_exceeds(total, spec.live.bits - 1), end, total)
            total = b.register(limited, f"live{lane}", shape_of(spec.live))
        offset = when(_is_negative(total), constants["offset_below"], constants["offset"])
        if spec.product:
            return product(b, spec.product, lane, total, constants["multiplier"], offset)
        if spec.has_offsets:
            return b.register(total + offset, f"scaled{lane}", shape_of(spec.scaled))
        return total

    def _narrow(
        self, b: Builder, tags: Tags, lane: int, scaled: Value, constants: Mapping[str, Value]
    ) -> Value:
        spec, stage = self.plan, self.plan.shift_at + 1
        scaled, shape = b.wire(scaled, f"exact{lane}"), shape_of(spec.shifted)
        options = [resize(scaled.shift_right(shift), shape) for shift, _ in spec.shifts]
        code = b.register(choose(constants["shift"], options), f"shifted{lane}")
        negative = b.register(_is_negative(scaled), f"negative{lane}")
        excesses = b.register(Cat(_exceeds(scaled, top) for top in spec.tops), f"excesses{lane}")
        exceeds = choose(b.register(constants["top"], f"top{lane}"), list(excesses))
        under = negative & (exceeds | tags.field("unsigned", stage))
        over = ~negative & exceeds
        if spec.clips:
            ties = [~scaled[:shift].any() if even else Const(0) for shift, even in spec.shifts]
            tie = b.register(choose(constants["shift"], ties), f"tie{lane}")
            even = resize(Cat(code[0] & ~tie, code[1:]), shape)
            code = b.register(even + tags.field("zero", stage), f"centred{lane}")
            under, over = b.register(under, f"far_under{lane}"), b.register(over, f"far_over{lane}")
            stage += 1
            below, above = code < tags.field("low", stage), code > tags.field("high", stage)
            under = b.register(under | (below & ~over), f"under{lane}")
            over = b.register(over | above, f"over{lane}")
            code = b.register(code, f"unclipped{lane}", shape_of(spec.out))
            stage += 1
        clipped = Mux(under, tags.field("low", stage), Mux(over, tags.field("high", stage), code))
        return b.register(clipped, f"code{lane}", shape_of(spec.out))


class Activator(Lanewise[plan.Activator]):
    def __init__(self, spec: plan.Activator, tag: data.StructLayout) -> None:
        lanes = spec.bench.lanes
        super().__init__(spec, spec.bench.fabric, tag, (spec.input, lanes), (spec.out, lanes))
        self._tag = tag

    def _build(self, b: Builder) -> None:
        spec, stage = self.plan, self.plan.operands_at
        tags = self._tags(b, spec.fields)
        slopes = read_channels(b, "slopes", spec.slopes, tags, stage)
        rows: list[list[Value]] = [[]] * len(self.i)
        if spec.table:
            entries = [self._entry(b, tags, lane, z) for lane, z in enumerate(self.i)]
            rows = read_rows(b, "table", spec.table, entries)
        function, exact = tags.field("function", stage), []
        for lane, (z, row) in enumerate(zip(self.i, rows, strict=True)):
            z = b.delay(z, stage, f"argument{lane}")
            slope = slopes[lane % spec.bench.channels]["slope"]
            options = zip(*(_operands(f, z, row, slope) for f in spec.functions), strict=True)
            x, y, addend = (
                b.register(choose(function, choices), f"{name}{lane}", shape_of(fmt))
                for name, choices, fmt in zip("abc", options, spec.operands, strict=True)
            )
            exact.append(product(b, spec.product, lane, x, y, addend) if spec.product else addend)
        if spec.requantiser:
            b.m.submodules.narrow = narrow = Requantiser(spec.requantiser, self._tag)
            b.m.d.comb += narrow.i_tag.eq(tags[spec.latency - narrow.latency - LEAD])
            b.drive(narrow.i, exact)
            exact = narrow.o
        b.drive(self.o, exact)

    def _entry(self, b: Builder, tags: Tags, lane: int, z: Value) -> Value:
        spec = self.plan
        assert spec.table
        bits, addresses = index_bits(len(spec.table.codes)), {}
        for table, start in spec.table_starts.items():
            place = resize(z, unsigned(table.domain.bits))
            if table.domain.signed:  # Counted from the lowest code.
                place = Cat(place[:-1], ~place[-1])
            index = place[table.drop :]
            addresses[table] = Cat(index, Const(start >> len(index), bits - len(index)))
        any_address = next(iter(addresses.values()))
        options = [addresses[f.table] if f.table else any_address for f in spec.functions]
        return b.register(choose(tags.field("function", 0), options), f"entry{lane}")


def _operands(
    function: plan.Function, z: Value, row: list[Value], slope: Value
) -> tuple[Value, Value, Value]:
    """``a``, ``b`` and ``c``, such that the activation is ``a * b + c``."""
    zero, one, negative = Const(0), 1 << function.frac, _is_negative(z)
    z = z.shift_left(function.lift) if function.lift else z
    match function.kind:
        case "none":
            return zero, zero, z
        case "table":
            assert function.table
            if function.table.slopes is None:
                return zero, zero, row[0]
            return row[1], resize(z, unsigned(function.table.drop)), row[0]
        case "leaky_relu":
            return z, when(negative, slope, one), zero
        case "sqish":
            return z, when(negative, z.shift_left(4), z) + 32 * one, zero
        case "logsqnl":
            return z, when(negative, 4 * one + z, 4 * one - z), Const(4 * one * one)
        case kind:
            assert_never(kind)
