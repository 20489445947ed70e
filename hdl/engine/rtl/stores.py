"""The main and side stores, with the addresses at which the tail writes them and reads the side."""

from collections.abc import Callable
from typing import Any

import numpy as np
from amaranth import Cat, Const, Mux, Value, unsigned
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from sqnet.graph.formats import Format
from sqnet.hdl.engine.plan import stores as plan
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.fabric import READ_LATENCY
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.rtl.block import Block
from sqnet.hdl.engine.rtl.builder import Builder, Tags, joined, split, when
from sqnet.hdl.engine.rtl.memories import Cursor, Ram, read_table, words_of
from sqnet.hdl.lib.words import resize, shape_of


class Stores(Block[plan.Stores]):
    """Writes the tail's beats on ``i``. They can be asked for ``latency`` cycles later.

    Each bank of the main store answers its ``addresses`` after `READ_LATENCY` cycles. ``side`` has
    the other operand of each beat on ``side_tag``. Tags run `LEAD` cycles ahead of their values.
    """

    i_tag: Any
    i: Any
    addresses: Any
    words: Any
    side_tag: Any
    side: Any

    def __init__(self, spec: plan.Stores, tag: data.StructLayout, finished: Format) -> None:
        members = {"i_tag": In(tag), "i": In(shape_of(finished)).array(spec.lanes.tail)}
        if spec.main:
            members["addresses"] = In(max(index_bits(spec.main.depth), 1)).array(spec.banks)
            members["words"] = Out(spec.main.width).array(spec.banks)
        if spec.side:
            members["side_tag"] = In(tag)
            members["side"] = Out(shape_of(spec.side_format)).array(spec.lanes.tail)
        super().__init__(spec, spec.fabric, members)

    def _build(self, b: Builder) -> None:
        spec = self.plan
        tags = Tags(b, self.i_tag, -LEAD, spec.write_fields)
        early = tags[-1]
        kept = early.valid & (early.last_group | ~tags.field("last_group_only", -1))
        if spec.main:
            self._main(b, tags, b.register(kept & tags.field("to_main", -1), "to_main", reset=True))
        if table := spec.side_table:
            self._read_side(b, lambda address: read_table(b, "side", table, address))
        elif spec.side:
            fmt, rows = spec.side_format, spec.side_contents
            bits = (rows[..., None] >> np.arange(fmt.bits)) & 1
            side = Ram(b, "side", spec.side, words_of(bits.reshape(len(rows), spec.side.width)))
            writes = b.register(kept & tags.field("to_side", -1), "to_side", reset=True)
            address = self._side_address(b, "side_write", tags, 0, writes, Const(1), Const(0))
            word = b.register(joined(self.i, spec.side_format), "side_written")
            side.write(address, word, b.register(writes, "side_write", reset=True))
            self._read_side(b, lambda address: split(side.read(address), fmt))

    def _main(self, b: Builder, tags: Tags, writes: Value) -> None:
        """A group fills as many banks as it has pixels, and the next group takes the next banks."""
        spec, lanes, beat = self.plan, self.plan.lanes, tags[0]
        assert spec.main
        turns, bits = spec.banks // lanes.pixels, index_bits(spec.main.depth)
        cursor = Cursor(b, "write", {"place": bits, "turn": index_bits(turns)}, spec.slots)
        at = cursor.at
        full: Value = Const(1)
        if turns > 1:
            full = beat.row_end | (at.turn == turns - 1) | tags.field("last_group_only", 0)
        wraps = at.place == tags.field("last_place", 0)
        following = Mux(wraps, tags.field("base", 0), at.place + tags.field("words", 0))
        updated = {"place": when(full, following, at.place), "turn": Mux(full, 0, at.turn + 1)}
        early = tags[-1]
        cursor.run(
            early.valid & early.opens,
            early,
            beat.mode,
            beat.valid & beat.group_end,
            updated,
            tags.field("base", -1),
        )

        part_bits = index_bits(lanes.beats_per_word)
        address = b.register(
            at.place + beat.beat[part_bits:], "write_address", unsigned(max(bits, 1))
        )
        words = []
        for pixel in range(lanes.pixels):
            codes = joined(
                self.i[pixel * lanes.results : (pixel + 1) * lanes.results], spec.main.long
            )
            parts = []
            for part in range(lanes.beats_per_word):
                # A beat fills the later parts too, so that no word holds anything unknown.
                with b.m.If(beat.beat[:part_bits] <= part):
                    parts.append(b.register(codes, f"written{pixel}_{part}"))
            words.append(Cat(parts))
        for bank in range(spec.banks):
            turn, pixel = divmod(bank, lanes.pixels)
            enable = b.register(writes & (at.turn == turn), f"write{bank}", reset=True)
            word = self._bank(
                b, f"bank{bank}", (address, words[pixel], enable), self.addresses[bank]
            )
            b.m.d.comb += self.words[bank].eq(word)

    def _bank(
        self, b: Builder, name: str, write: tuple[Value, Value, Value], asked: Value
    ) -> Value:
        bank, (address, word, enable) = self.plan.main, write
        assert bank
        codes, lower = split(word, bank.long), Ram(b, name, bank.lower)
        lower.write(address, joined(codes, bank.short), enable)
        if not bank.upper:
            return lower.read(asked)
        upper, bits = Ram(b, f"{name}_upper", bank.upper), index_bits(bank.long_depth)
        tops = Cat(code[bank.short.bits :] for code in codes)
        upper.write(address[:bits], tops, enable & ~address[bits:].any())
        is_short = b.delay(asked[bits:].any(), READ_LATENCY, f"{name}_is_short")
        read = split(upper.read(asked[:bits]), Format(bank.long.bits - bank.short.bits, 0))
        pairs = zip(split(lower.read(asked), bank.short), read, strict=True)
        return Cat(
            Cat(low, Mux(is_short, resize(low, shape_of(bank.long))[len(low) :], top.as_unsigned()))
            for low, top in pairs
        )

    def _read_side(self, b: Builder, read: Callable[[Value], list[Value]]) -> None:
        spec, channels, stage = self.plan, self.plan.lanes.results, -READ_LATENCY - 1
        tags = Tags(b, self.side_tag, -LEAD, spec.side_read_fields)
        beat = tags[stage]
        moves = beat.group_end | ~tags.field("one_channel", stage)
        restarts = beat.group_end & tags.field("one_pixel", stage)
        address = self._side_address(b, "side_read", tags, stage, beat.valid, moves, restarts)
        codes = read(address)
        one_pixel, one_channel = tags.field("one_pixel", 0), tags.field("one_channel", 0)
        codes = [
            when(one_channel, codes[lane - lane % channels], code)
            for lane, code in enumerate(codes)
        ]
        b.drive(
            self.side,
            [when(one_pixel, codes[lane % channels], code) for lane, code in enumerate(codes)],
        )

    def _side_address(
        self,
        b: Builder,
        name: str,
        tags: Tags,
        stage: int,
        used: Value,
        moves: Value,
        restarts: Value,
    ) -> Value:
        """A stage later. A ring here is the low bits of a count of the beats that are ``used``."""
        spec, early, beat = self.plan, tags[stage - 1], tags[stage]
        assert spec.side
        cursor = Cursor(b, name, {"index": spec.side_index_bits}, spec.slots)
        index = cursor.at.index
        updated = {"index": Mux(restarts, 0, index + (used & moves))}
        cursor.run(early.valid & early.opens, early, beat.mode, beat.valid, updated)
        address = tags.field("side_base", stage) + (index & tags.field("side_mask", stage))
        return b.register(address, f"{name}_address", unsigned(max(index_bits(spec.side.depth), 1)))
