"""The rows of a tensor that one scan still needs, and the tiles that it reads from them."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Signal, Value

from sqnet.graph.formats import Format
from sqnet.hdl.engine.counters import Position, counter, select, split, times, total
from sqnet.hdl.engine.layout import Layout
from sqnet.hdl.engine.mapping import ceil_div
from sqnet.hdl.engine.memory import Ram, RamShape
from sqnet.hdl.engine.timing import READ_LATENCY
from sqnet.hdl.lib.stages import Stages


@dataclass(frozen=True)
class Beats:
    """A tensor going by, in the order of a probe: ``data`` means something where ``valid``."""

    valid: Value
    data: Value


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    layout: Layout
    format: Format
    #: The ring of each bank, a power of two.
    places: int
    #: The code that stands for padding.
    fill: int = 0

    @property
    def bank(self) -> RamShape:
        layout = self.layout
        beat = layout.written.size * self.format.bits
        return RamShape(self.places * layout.channels.words, beat, layout.parts)

    @property
    def history(self) -> RamShape | None:
        """For each tile of rows and channels, the window's pixels from earlier reads."""
        scan = self.layout.scan
        if not scan.history:
            return None
        depth = scan.steps.row * (scan.steps.channel if scan.mixes else scan.steps.block)
        column = scan.tile.rows * scan.tile.channels * self.format.bits
        return RamShape(depth, scan.history * column, clocked=False)

    @property
    def reshapes(self) -> bool:
        """Whether rows are rotated or padded, which takes a register of its own."""
        return self.layout.rotates or any(self.layout.scan.window.pads)

    def build(self, m: Module, written: Beats, at: Position) -> list[list[Value]]:
        """For each pixel lane, the tile at position ``at``, `READ_LATENCY` cycles later.

        Its values run by row, column and channel. For a `Linear` layer they are zero between
        steps, so that the buffers of all layers can simply be ORed onto the array.
        """
        banks = [Ram(m, f"{self.name}_bank{i}", self.bank) for i in range(self.layout.banks)]
        self._write(m, banks, written)
        stages = Stages(m, self.name)
        rows = self._pad(m, stages, at, self._read(m, stages, banks, at))
        scan, bits = self.layout.scan, self.format.bits

        columns = [Cat(row[i] for row in rows) for i in range(len(rows[0]))]
        if scan.still:
            tiles = [columns] * scan.lanes.pixels
        else:
            tiles = [columns] if scan.addressed else self._slide(m, stages, at, columns)
        places = [
            (column, row * scan.tile.channels + channel)
            for row in range(scan.tile.rows)
            for column in range(scan.tile.columns)
            for channel in range(scan.tile.channels)
        ]
        values = [[tile[c].word_select(i, bits) for c, i in places] for tile in tiles]
        return [[v.as_signed() if self.format.signed else v for v in tile] for tile in values]

    def _write(self, m: Module, banks: list[Ram], written: Beats) -> None:
        layout, top = self.layout, self.layout.scan.window.pads[0]
        step, words, parts = written.valid, list[Value](), list[Value]()
        for what, axis in (("channel", layout.channels), ("pixel", layout.pixels)):
            # The last word of an axis may be short of parts.
            short = axis.writes % axis.write_parts
            ends, filled = (Signal(name=f"{self.name}_{what}_{s}") for s in ("ends", "filled"))
            name = f"{self.name}_write_{what}"
            part = counter(m, f"{name}_part", axis.write_parts, step, early=ends if short else None)
            word = counter(m, name, axis.words, filled)
            m.d.comb += [filled.eq(part.wraps), ends.eq(word.last & (part.value == short - 1))]
            step, words, parts = word.wraps, [*words, word.value], [*parts, part.value]

        # Rows are counted from the top of the padding.
        turn = counter(m, f"{self.name}_write_bank", layout.banks, step)
        base = self._ring(m, "write_base", top // layout.banks * layout.pixels.words)
        last_bank = turn.value == (layout.banks - 1 - top) % layout.banks
        self._advance(m, base, step & last_bank, Const(layout.pixels.words % self.places))
        address = Signal(range(self.bank.depth), name=f"{self.name}_write_address")
        m.d.comb += address.eq(self._address([base, words[1]], words[0]))
        for i, bank in enumerate(banks):
            here = written.valid & (turn.value == (i - top) % layout.banks)
            enables = [
                here & (parts[1] == pixel) & (parts[0] == channel)
                for pixel in range(layout.pixels.write_parts)
                for channel in range(layout.channels.write_parts)
            ]
            bank.write(address, written.data, enables)

    def _read(self, m: Module, stages: Stages, banks: list[Ram], at: Position) -> list[Value]:
        """Each row of the tile as its new pixels × channels, a cycle short of the latency."""
        layout, scan, bits = self.layout, self.layout.scan, self.format.bits
        pixels, channels, stride = layout.pixels, layout.channels, scan.window.stride[0]
        across, count = self._across(at)
        pixel_word, pixel_part = split(across, count, pixels.read_parts)
        channel_word, channel_part = split(*self._channel(at), channels.read_parts)

        # The window's top row is in bank `turn`, in the row of places that begins at `base`.
        base, turn, ahead = self._ring(m, "read_base", 0), Const(0, 1), Const(0)
        words = pixels.words % self.places
        if layout.rotates:
            turn = Signal(range(layout.banks), name=f"{self.name}_read_bank")
            ahead = turn >= layout.banks - stride % layout.banks
            with m.If(at.group.wraps):
                m.d.sync += turn.eq(turn + stride % layout.banks - Mux(ahead, layout.banks, 0))
        jumps = [Const((stride // layout.banks + i) * words % self.places) for i in (0, 1)]
        self._advance(m, base, at.group.wraps, Mux(ahead, jumps[1], jumps[0]))

        offsets = [base, times(at.row.value, words), pixel_word]
        # A plain read has a cycle to spare, which costs least on the address.
        early = 1 if self.reshapes else 2
        shared = stages.delay(self._address(offsets, channel_word), early, "read_address")
        parts = [
            stages.delay(part, early + 1, f"{what}_part")
            for what, part in (("pixel", pixel_part), ("channel", channel_part))
        ]
        found = []
        for i, bank in enumerate(banks):
            address: Value = shared
            if layout.rotates and words and i < layout.banks - 1:
                below = Mux(turn > i, words, 0)
                address = stages(self._address([*offsets, below], channel_word), f"address{i}")
            word = bank.read(address, hold_address=True)

            def piece(pixel: int, channel: int, word: Value = word) -> Value:
                inside = pixel < pixels.word and channel < channels.word
                return (
                    word.word_select(layout.slot(pixel, channel), bits)
                    if inside
                    else Const(0, bits)
                )

            options = [
                [
                    Cat(
                        piece(across * pixels.read + x, block * channels.read + c)
                        for x in range(pixels.read)
                        for c in range(channels.read)
                    )
                    for block in range(channels.read_parts)
                ]
                for across in range(pixels.read_parts)
            ]
            found.append(select(parts[0], [select(parts[1], row) for row in options]))

        if not self.reshapes:
            return found
        found = [stages(tile, f"tile{i}") for i, tile in enumerate(found)]
        turn = stages.delay(turn, READ_LATENCY - 1, "turn")
        return [select(turn, found[row:] + found[:row]) for row in range(layout.banks)]

    def _pad(self, m: Module, stages: Stages, at: Position, rows: list[Value]) -> list[list[Value]]:
        """Each row's pixels, registered, with ``fill`` outside the image."""
        scan, pixels = self.layout.scan, self.layout.pixels
        (top, _, bottom, right), stride = scan.window.pads, scan.window.stride[0]
        first = total([times(at.line.value, stride), times(at.row.value, scan.tile.rows)])
        across, count = self._across(at)
        idle = ~at.step if scan.mixes else Const(0)
        cycles = READ_LATENCY - 1

        beyond: list[Value] = []
        for x in range(pixels.read):
            edge = ceil_div(max(pixels.size - x, 0), pixels.read)
            outside = across >= edge if right and edge < count else Const(0)
            beyond.append(stages.delay(outside, cycles, f"past_edge{x}"))
        padded = []
        for i, row in enumerate(rows):
            outside = idle
            if i < top:
                outside |= first < top - i
            if bottom:
                outside |= first >= top + scan.shape.height - i
            outside = stages.delay(outside, cycles, f"blank{i}")
            size = len(row) // pixels.read
            values = [
                Mux(outside | past, self._filling(size), row.word_select(x, size))
                for x, past in enumerate(beyond)
            ]
            padded.append([stages(value, f"row{i}_pixel{x}") for x, value in enumerate(values)])
        return padded

    def _slide(
        self, m: Module, stages: Stages, at: Position, new: list[Value]
    ) -> list[list[Value]]:
        """Each pixel lane's columns, out of the ``new`` ones and those of earlier reads."""
        scan, size, line = self.layout.scan, len(new[0]), new
        if self.history:
            ram = Ram(m, f"{self.name}_history", self.history)
            index = total([times(at.row.value, self._channel(at)[1]), self._channel(at)[0]])
            index = stages.delay(
                index[: (self.history.depth - 1).bit_length()], READ_LATENCY, "tile"
            )
            kept = stages.delay(at.step & at.group.value.any(), READ_LATENCY, "kept")
            old = Mux(kept, ram.peek(index), self._filling(self.history.bits))
            old = stages.wire(old, "old_columns")
            line = [old.word_select(x, size) for x in range(scan.history)] + new
            moves = at.column.wraps & at.block.last if scan.mixes else at.column.wraps
            ram.write(index, Cat(line[len(new) :]), [stages.delay(moves, READ_LATENCY, "moves")])

        line = line + [Const(0, size)] * scan.tile.columns  # under the zero weights of a short tile
        column = stages.delay(at.column.value, READ_LATENCY, "column")
        starts = range(0, scan.window.kernel[1], scan.tile.columns)
        return [
            [
                stages.wire(select(column, [line[left + i + x] for i in starts]), f"x{left}_{x}")
                for x in range(scan.tile.columns)
            ]
            for left in range(0, scan.advance, scan.window.stride[1])
        ]

    def _across(self, at: Position) -> tuple[Value, int]:
        """Which read of its row a step makes, and how many there are."""
        scan = self.layout.scan
        if scan.still:
            return Const(0, 1), 1
        return (
            (at.column.value, scan.steps.column)
            if scan.addressed
            else (at.group.value, scan.steps.group)
        )

    def _channel(self, at: Position) -> tuple[Value, int]:
        """The same for the channels of a pixel."""
        scan = self.layout.scan
        if scan.shape.channels == 1:
            return Const(0, 1), 1
        return (
            (at.channel.value, scan.steps.channel)
            if scan.mixes
            else (at.block.value, scan.steps.block)
        )

    def _filling(self, bits: int) -> Value:
        return Const(self.fill, self.format.bits).replicate(bits // self.format.bits)

    def _ring(self, m: Module, what: str, init: int) -> Value:
        """A register for the place at which a row begins, unless that is always the first."""
        if self.layout.pixels.words % self.places == 0:
            return Const(0, 1)
        return Signal(range(self.places), name=f"{self.name}_{what}", init=init % self.places)

    def _advance(self, m: Module, base: Value, when: Value, places: Value) -> None:
        if isinstance(base, Signal):
            with m.If(when):
                m.d.sync += base.eq(base + places)

    def _address(self, offsets: list[Value], channel_word: Value) -> Value:
        place, words = total(offsets, self.places), self.layout.channels.words
        if words.bit_count() == 1:
            address = Cat(channel_word[: words.bit_length() - 1], place)
        else:
            address = total([times(place, words), channel_word])
        return address[: max((self.bank.depth - 1).bit_length(), 1)]
