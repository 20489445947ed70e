"""The window reader: a pass's loop nest, and the word that each lane needs in each step."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth import Cat, Const, Mux, Signal, Value, signed, unsigned
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from sqnet.graph.network import INPUT
from sqnet.hdl.engine.plan import reader as plan
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.fabric import READ_LATENCY
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.rtl.block import Block
from sqnet.hdl.engine.rtl.builder import Builder, Tags, choose, is_zero, joined, split, when
from sqnet.hdl.engine.rtl.jobs import count_down, job_port
from sqnet.hdl.engine.rtl.memories import Cursor, read_table
from sqnet.hdl.lib.words import shape_of

#: The stages at which a tap's row of the table, and the stores' words, arrive.
TAP_AT, WORDS_AT = 2 + READ_LATENCY, plan.ADDRESS_AT + READ_LATENCY


class Reader(Block[plan.Reader]):
    """A job takes a step on each cycle, whose words are on ``o`` ``latency`` cycles later.

    The stores answer each bank's ``addresses`` after `READ_LATENCY` cycles. ``o_tag`` runs `LEAD`
    cycles ahead of ``o``, and is not valid for idle steps.
    """

    job: Any
    mode: Any
    fresh: Any
    addresses: Any
    input_words: Any
    main_words: Any
    o_tag: Any
    o: Any

    def __init__(self, spec: plan.Reader, tag: data.StructLayout) -> None:
        stores, self._tag = spec.stores, tag
        members = {
            "job": In(job_port(spec.longest_job)),
            "mode": In(tag["mode"].shape),
            "fresh": In(1),
            "addresses": Out(max(index_bits(max(spec.fields["end"])), 1)).array(stores.banks),
            "input_words": In(stores.input.width).array(stores.banks),
            "o_tag": Out(tag),
            "o": Out(shape_of(spec.operand)).array(stores.lanes.inputs * stores.lanes.pixels),
        }
        if stores.main:
            members["main_words"] = In(stores.main.width).array(stores.banks)
        super().__init__(spec, stores.fabric, members)

    def _build(self, b: Builder) -> None:
        """Stage 0 counts the loops, 1 places the group, 2 asks for its tap, 3 has the origin, 4 the
        tap, 5 their sum, and 6 the address.
        """
        spec = self.plan
        step, opening, tap, word = self._loops(b)
        early = Tags(b, step, 0, spec.fields)
        tag, at, wraps = self._position(b, early, opening)
        tags = Tags(b, tag, 2, spec.fields)

        entry = early.field("first_entry", 1) + b.register(tap, "tap_s1") + at.phase + at.row_phase
        entry = b.register(entry, "entry", unsigned(max(index_bits(len(spec.taps.codes)), 1)))
        found = iter(read_table(b, "taps", spec.taps, entry))
        listed = {name: [next(found) for _ in range(count)] for name, count in spec.columns}

        word = b.delay(word, 2, "word")
        origin = self._origin(b, tags, b.delay(opening, 2, "opening"), wraps)
        # The input store has a pixel at each address, and its word is chosen after the read.
        start = origin + when(tags.field("from_input", 3), 0, word)
        start = b.register(start, "start", unsigned(max(spec.origin_bits, 1)))
        for bank, offset in enumerate(listed["offset"]):
            place = b.register(start + offset, f"place{bank}", signed(spec.origin_bits + 1))
            base = Mux(place[-1], tags.field("end", 5), tags.field("base", 5))
            address = b.register(place + base, f"address{bank}", self.addresses[bank].shape())
            b.m.d.comb += self.addresses[bank].eq(address)

        real = Signal(self._tag, name="step_tag")
        b.m.d.sync += [
            real.eq(tags[TAP_AT]),
            real.valid.eq(tags[TAP_AT].valid & ~listed["idle"][0]),
        ]
        late = Tags(b, real, TAP_AT + 1, spec.fields)
        b.m.d.comb += self.o_tag.eq(late[spec.latency - LEAD])
        limit = tags.field("word_limit", 3)
        past_pixel: Value = Const(0)
        if not is_zero(limit):
            past_pixel = b.register(limit.any() & (word >= limit), "past_pixel")
        self._select(b, late, word, listed["bank"], self._padding(b, at, listed, past_pixel))

    def _loops(self, b: Builder) -> tuple[Any, Value, Value, Value]:
        """At stage 0 the tag, whether it opens a job, and the tap. At stage 1 the word."""
        spec, m, job = self.plan, b.m, self.job
        tag = Signal(self._tag, name="loop_tag")
        running, mode = job.busy, Signal.like(self.mode, name="running_mode")
        opens, first_group = Signal(), Signal()

        def latched(values: Sequence[int], name: str) -> Value:
            found = b.lookup(values, self.mode, f"{name}_table")
            if isinstance(found, Const):
                return found
            with m.If(job.start):
                return b.register(found, name)

        def loop(name: str, step: Value, restart: Any = 0) -> tuple[Value, Value]:
            counts = spec.counts[name]
            if max(counts) == 1:
                return Const(0), Const(1)
            value = Signal(range(max(counts)), name=name)
            last = Signal(name=f"last_{name}", reset_less=True)
            once = b.lookup([int(count == 1) for count in counts], self.mode, f"one_{name}_table")
            with m.If(job.start):
                single = b.register(once, f"one_{name}")
            nearly = latched(
                [(count - 2) % (1 << len(value)) for count in counts], f"next_to_last_{name}"
            )
            with m.If(job.start):
                m.d.sync += last.eq(once)
            with m.Elif(step):
                m.d.sync += last.eq(Mux(last | restart, single, value == nearly))
            with m.If(step):
                m.d.sync += value.eq(Mux(last | restart, 0, value + 1))
            return value, last

        word, last_word = loop("word", running)
        tap, last_tap = loop("tap", running & last_word)
        tile_end = b.wire(running & last_word & last_tap, "tile_end")
        _, last_tile = loop("tile", tile_end)
        _, last_block = loop("block", tile_end, last_tile)
        group_end = b.wire(tile_end & last_tile, "group_end")

        count_down(b, job, group_end)
        with m.If(tile_end):
            m.d.sync += opens.eq(0)
        with m.If(group_end):
            m.d.sync += first_group.eq(0)
        with m.If(job.start):
            m.d.sync += [mode.eq(self.mode), opens.eq(1), first_group.eq(self.fresh)]
        m.d.comb += [tag.valid.eq(running), tag.mode.eq(mode), tag.opens.eq(opens)]
        m.d.comb += [
            tag.tile_end.eq(tile_end),
            tag.group_end.eq(group_end),
            tag.first_group.eq(first_group),
        ]

        # Runs move along a pixel in parts of a word, each as wide as the tail.
        run_step = latched(spec.fields["run_step"], "run_step")
        part_bits = index_bits(spec.stores.lanes.beats_per_word)
        if not is_zero(run_step):
            run = Signal(spec.word_bits + part_bits)
            with m.If(tile_end & (last_block | last_tile)):
                m.d.sync += run.eq(Mux(last_tile, 0, run + run_step))
            word = word + run[part_bits:]
        if not is_zero(first_word := latched(spec.fields["first_word"], "first_word")):
            word = word + first_word
        opening = b.register(job.start, "opening", reset=True)
        return tag, opening, tap, b.register(word, "word_s1", unsigned(max(spec.word_bits, 1)))

    def _position(
        self, b: Builder, tags: Tags, opening: Value
    ) -> tuple[Any, Any, tuple[Value, Value]]:
        """At stage 1, where the group lies. At stage 2, its tag and whether its phases wrap."""
        spec, step = self.plan, tags[1]
        widths = {
            name: spec.bits(f"last_{name}") for name in ("phase", "period", "row_phase", "row")
        }
        cursor = Cursor(b, "position", widths, spec.stores.slots)
        at = cursor.at
        last = {
            name: b.wire(at[name] == tags.field(f"last_{name}", 1), f"{name}_wraps")
            if bits
            else Const(1)
            for name, bits in widths.items()
        }
        row_end = b.wire(last["period"] & (at.phase == tags.field("ending_phase", 1)), "row_end")
        row_phase = Mux(last["row_phase"], 0, at.row_phase + tags.field("row_phase_step", 1))
        updated = {
            "phase": Mux(last["phase"] | row_end, 0, at.phase + tags.field("phase_step", 1)),
            "period": Mux(row_end, 0, at.period + last["phase"]),
            "row_phase": Mux(row_end, row_phase, at.row_phase),
            "row": Mux(row_end & last["row_phase"], at.row + 1, at.row),
        }
        cursor.run(opening, tags[0], step.mode, step.group_end, updated)

        tag = Signal(self._tag, name="placed_tag")
        b.m.d.sync += [tag.eq(step), tag.row_end.eq(row_end)]
        b.m.d.sync += tag.last_group.eq(row_end & last["row_phase"] & last["row"])
        wraps = (
            b.register(last["phase"], "period_ends"),
            b.register(last["row_phase"], "row_phases_end"),
        )
        return tag, at, wraps

    def _origin(self, b: Builder, tags: Tags, opening: Value, wraps: tuple[Value, Value]) -> Value:
        """At stage 3, the place in its ring of the window's origin."""
        spec, step = self.plan, tags[2]
        index = Cat(step.row_end, wraps[1], step.mode)
        move, wrapped_move = (
            b.register(b.lookup(values, index, f"{name}_table"), name)
            for name, values in spec.moves.items()
        )
        moves = b.register(step.group_end & (step.row_end | wraps[0]), "origin_moves", reset=True)
        cursor = Cursor(b, "origin", {"place": spec.origin_bits}, spec.stores.slots)
        place = cursor.at.place
        wrapped = b.wire(place + wrapped_move, "origin_wrapped", signed(spec.origin_bits + 1))
        updated = when(
            moves if any(spec.fields["last_phase"]) else Const(1),
            Mux(wrapped[-1], place + move, wrapped),
            place,
        )
        cursor.run(opening, step, tags[3].mode, tags[3].group_end, {"place": updated})
        return place

    def _padding(
        self, b: Builder, at: Any, listed: Mapping[str, list[Value]], past_pixel: Value
    ) -> list[Value]:
        """For each lane, whether its tap lies outside the image, when its word is chosen."""

        def outside(name: str, value: Value, lane: int) -> Value:
            first, last = listed[f"first_{name}"][lane], listed[f"last_{name}"][lane]
            unlimited = isinstance(last, Const) and last.value == (1 << len(value)) - 1
            tests = [
                *([] if is_zero(first) else [value < first]),
                *([] if unlimited else [value > last]),
            ]
            return b.register(Cat(tests).any(), f"outside_{name}{lane}") if tests else Const(0)

        row, period = (b.delay(at[name], TAP_AT - 1, name) for name in ("row", "period"))
        rows = outside("row", row, 0) | b.register(past_pixel, "past_pixel_s5")
        cycles = self.latency - 1 - (TAP_AT + 1)
        lanes = range(self.plan.stores.lanes.pixels)
        return [
            b.delay(rows | outside("period", period, lane), cycles, f"padding{lane}")
            for lane in lanes
        ]

    def _select(
        self, b: Builder, tags: Tags, word: Value, banks: list[Value], padding: list[Value]
    ) -> None:
        """From each bank's word in each store, each lane's."""
        spec, stores, size = self.plan, self.plan.stores, self.plan.stores.lanes.inputs
        part = b.delay(word[: index_bits(spec.input_words)], WORDS_AT - 3, "input_part")
        words = []
        for bank in range(stores.banks):
            codes = split(self.input_words[bank], stores.net.formats[INPUT])
            found = choose(
                part,
                [
                    joined(codes[low : low + size], spec.operand)
                    for low in range(0, len(codes), size)
                ],
            )
            if stores.main:
                main = joined(split(self.main_words[bank], stores.main.long), spec.operand)
                found = when(tags.field("from_input", WORDS_AT), found, main)
            keep = b.register if spec.sorts_sources else b.wire
            words.append(keep(found, f"bank_word{bank}", unsigned(size * spec.operand.bits)))

        stage = spec.latency - 1
        fill = joined([tags.field("fill", stage)] * size, spec.operand)
        for lane, (bank, outside) in enumerate(zip(banks, padding, strict=True)):
            chosen = choose(b.delay(bank, stage - TAP_AT, f"bank{lane}"), words)
            codes = split(b.register(Mux(outside, fill, chosen), f"lane_word{lane}"), spec.operand)
            b.drive(self.o[lane * size : (lane + 1) * size], codes)
