"""Where each weight and bias lies in the memories that the weight port writes.

Each cell of a chain has a *bank* of weights, with a row for each step. The biases are one more
bank, with a row for each beat. Banks are cut into *columns* that one write fills, each a memory of
its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.graph.ops import Linear
from sqnet.graph.weight_map import WeightMap, pack, paired_products
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.fabric import Fabric, Fields, Ram, Table, logic, starts, total, union
from sqnet.hdl.engine.plan.lanes import Lanes, index_bits
from sqnet.hdl.engine.plan.lowering import Lowered
from sqnet.hdl.engine.plan.scan import Scan

#: What a processor writes at once, and what a block RAM's widest half tile holds in whole bytes.
WIDEST_WRITE = 32
SIGNS = Format(2, 0, bipolar=True)


@dataclass(frozen=True)
class Bank:
    """Rows of ``width`` bits. From row ``long_rows`` on, only ``short_width`` are used."""

    rows: int
    width: int
    long_rows: int
    short_width: int
    fabric: Fabric

    @cached_property
    def depths(self) -> list[int]:
        """Of each column."""
        lows = range(0, self.width, WIDEST_WRITE)
        return [self.rows if low < self.short_width else self.long_rows for low in lows]

    @property
    def columns(self) -> list[Ram]:
        return self._layout[0]

    @property
    def spare(self) -> Ram | None:
        """Rows just past a block's depth would double every column's blocks. One block takes them.

        Column n lends its n-th *stripe* of rows to the spare, and keeps its own last rows there.
        """
        return self._layout[1]

    @property
    def stripe_bits(self) -> int:
        return index_bits(self.rows - self._block_rows)

    @cached_property
    def area(self) -> Area:
        return self._area(*self._layout)

    @property
    def _block_rows(self) -> int:
        return 1 << max(index_bits(self.rows) - 1, 0)

    @cached_property
    def _layout(self) -> tuple[list[Ram], Ram | None]:
        def columns(depths: Sequence[int]) -> list[Ram]:
            shapes = [
                (depth, min(WIDEST_WRITE, self.width - index * WIDEST_WRITE))
                for index, depth in enumerate(depths)
            ]
            rams = {shape: Ram(*shape, self.fabric) for shape in set(shapes)}
            return [rams[shape] for shape in shapes]

        options: list[tuple[list[Ram], Ram | None]] = [(columns(self.depths), None)]
        count = len(self.depths)
        lent = count << self.stripe_bits
        if count > 1 and set(self.depths) == {self.rows} and lent <= self._block_rows:
            options.append(
                (columns([self._block_rows] * count), Ram(lent, WIDEST_WRITE, self.fabric))
            )
        return min(options, key=lambda option: self.fabric.price(self._area(*option)))

    def _area(self, columns: list[Ram], spare: Ram | None) -> Area:
        area = total(ram.area for ram in columns) + logic(len(columns), len(columns))
        return area + spare.area + logic(self.width + 2 * len(columns)) if spare else area


@dataclass(frozen=True, eq=False)
class Parameters:
    net: Lowered
    scans: Sequence[Scan]
    lanes: Lanes
    #: Holds any total with its addend, which each pass has in ``addends`` and its biases include.
    total: Format
    addends: Sequence[int]
    constant: bool
    fabric: Fabric

    latency = LEAD

    @cached_property
    def _formats(self) -> dict[int, Format]:
        """Of the weights of each pass that has any."""
        found = {mode: scan.work.head.weight_format for mode, scan in enumerate(self.scans)}
        return {mode: fmt for mode, fmt in found.items() if fmt}

    @cached_property
    def weight(self) -> Format:
        return union(self._formats.values())

    @cached_property
    def _lengths(self) -> tuple[list[Format], list[int], Bank]:
        """Weights are stored in a long format and, where that saves enough, in a short one too."""
        options = []
        for bits in sorted({fmt.stored_bits for fmt in self._formats.values()}, reverse=True):
            short = [mode for mode, fmt in self._formats.items() if fmt.stored_bits <= bits]
            long = [mode for mode in self._formats if mode not in short]
            formats = [self._holding(modes) for modes in (long, short) if modes]
            widths = [self._row_weights * fmt.stored_bits for fmt in formats]
            rows = [sum(self.scans[mode].weight_rows for mode in modes) for modes in (long, short)]
            if len(widths) == 1 or widths[0] > widths[1]:
                bank = Bank(sum(rows), widths[0], rows[0], widths[-1], self.fabric)
                options.append((formats, long, bank))
        return min(options, key=lambda o: self.fabric.price(o[2].area + self._unpacking(o[0])))

    @property
    def stored_formats(self) -> list[Format]:
        return self._lengths[0]

    @cached_property
    def fields(self) -> Fields:
        """Long weights lie first, so that the columns which only they need can end early."""
        formats, long, _ = self._lengths
        modes = range(len(self.scans))
        order = sorted(modes, key=lambda mode: mode not in long)
        first = dict(zip(order, starts([self.scans[m].weight_rows for m in order]), strict=True))
        return {
            "first_weight_row": [first[mode] for mode in modes],
            "first_bias_row": starts([scan.beats for scan in self.scans]),
            "stored_format": [0 if mode in long else len(formats) - 1 for mode in modes],
        }

    @cached_property
    def banks(self) -> list[Bank]:
        """Each cell's weights, and then the biases."""
        rows, width = sum(scan.beats for scan in self.scans), self.lanes.results * self.total.bits
        return [*[self._lengths[2]] * self.lanes.cells, Bank(rows, width, rows, width, self.fabric)]

    @cached_property
    def data_bits(self) -> int:
        return min(max(bank.width for bank in self.banks), WIDEST_WRITE)

    @cached_property
    def first_columns(self) -> list[int]:
        return starts([len(bank.depths) for bank in self.banks])

    @cached_property
    def column_bits(self) -> int:
        """An address on the port is a row, and below it these bits of a column."""
        return index_bits(sum(len(bank.depths) for bank in self.banks))

    @property
    def address_bits(self) -> int:
        return self.column_bits + index_bits(max(bank.rows for bank in self.banks))

    @cached_property
    def weight_map(self) -> WeightMap:
        weights, biases, bits, addends, pairs = {}, {}, {}, {}, {}
        for mode, scan in enumerate(self.scans):
            name, op = scan.work.head.name, scan.work.head.op
            if not isinstance(op, Linear) or name in self.net.helpers:
                continue
            if name == self.net.decided.name:
                name = self.net.graph.output.name
            weights[name], biases[name] = self._weight_places(mode, op), self._bias_places(mode)
            bits[name], addends[name] = self._stored(mode).stored_bits, self.addends[mode]
            if self.lanes.paired:
                pairs[name] = _pairs(op)
        port = self.address_bits, self.data_bits
        return WeightMap(*port, weights, biases, bits, self.total.bits, addends, pairs)

    @cached_property
    def contents(self) -> list[np.ndarray]:
        """Each bank's (rows, columns) at power-up."""
        parts = []
        for mode, scan in enumerate(self.scans):
            head = scan.work.head
            biases = np.full(scan.work.shape.channels, self.addends[mode], np.int64)
            if isinstance(head.op, Linear):
                fmt = self._stored(mode)
                codes = head.op.weight >> 1 if fmt.bipolar else head.op.weight
                parts.append((self._weight_places(mode, head.op), codes, fmt.stored_bits))
                biases += head.op.bias << self.net.bias_shift(head)
                if self.lanes.paired:
                    biases -= paired_products(head.op.weight, _pairs(head.op))
            parts.append((self._bias_places(mode), biases, self.total.bits))
        writes = pack(parts, self.data_bits)
        words = np.zeros((max(bank.rows for bank in self.banks), 1 << self.column_bits), np.int64)
        words.flat[writes[:, 0]] = writes[:, 1]
        spans = zip(self.banks, self.first_columns, strict=True)
        return [words[: bank.rows, first : first + len(bank.depths)] for bank, first in spans]

    @cached_property
    def tables(self) -> list[list[Table]]:
        """Each bank as ROMs: one for its full columns, and one for any that end early."""
        return [
            [
                Table(words[:depth, np.equal(bank.depths, depth)], self.fabric)
                for depth in dict.fromkeys(bank.depths)
            ]
            for bank, words in zip(self.banks, self.contents, strict=True)
        ]

    @cached_property
    def area(self) -> Area:
        row, beat = (index_bits(self.banks[bank].rows) for bank in (0, -1))
        area = self.fabric.descriptors(self.fields)
        area += logic(2 * row + beat, row * (self.lanes.cells + 1) + beat)
        area += self._unpacking(self.stored_formats) * self.lanes.cells
        if self.constant:
            return area + total(table.area for bank in self.tables for table in bank)
        port = logic(ffs=2 * (self.address_bits + self.data_bits))
        return area + port + total(bank.area for bank in self.banks)

    @property
    def _row_weights(self) -> int:
        return self.lanes.outputs * self.lanes.weights_per_cell

    def _unpacking(self, formats: list[Format]) -> Area:
        return logic(self._row_weights * self.weight.bits * (len(formats) - 1))

    def _stored(self, mode: int) -> Format:
        return self.stored_formats[self.fields["stored_format"][mode]]

    def _holding(self, modes: list[int]) -> Format:
        """Weights of ±1 need only their signs, if no step has lanes that must count as zero."""

        def fills_words(scan: Scan) -> bool:
            op = scan.work.head.op
            dense = isinstance(op, Linear) and op.groups == 1
            return dense and scan.source.channels % self.lanes.inputs == 0

        if all(self._formats[mode].bipolar and fills_words(self.scans[mode]) for mode in modes):
            return SIGNS
        return union(self._formats[mode] for mode in modes)

    def _place(self, bank: np.ndarray | int, row: np.ndarray, bit: np.ndarray) -> np.ndarray:
        """As a bit of the port's address space."""
        column = (row << self.column_bits) + np.array(self.first_columns)[bank]
        return column * self.data_bits + bit

    def _weight_places(self, mode: int, op: Linear) -> np.ndarray:
        lanes, scan = self.lanes, self.scans[mode]
        run_tiles, words = scan.run
        tap, channel, output = _coordinates(op)
        tile, lane = np.divmod(output, lanes.outputs)
        word, slot = np.divmod(channel, lanes.inputs)
        step = (tile * scan.taps + tap) * words + word - tile // run_tiles * words
        cell, half = np.divmod(slot, lanes.weights_per_cell)
        bit = (lane * lanes.weights_per_cell + half) * self._stored(mode).stored_bits
        return self._place(cell, self.fields["first_weight_row"][mode] + step, bit)

    def _bias_places(self, mode: int) -> np.ndarray:
        channels = np.arange(self.scans[mode].work.shape.channels)
        beat, lane = np.divmod(channels, self.lanes.results)
        row = self.fields["first_bias_row"][mode] + beat
        return self._place(self.lanes.cells, row, lane * self.total.bits)


def _coordinates(op: Linear) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tap, input channel and output channel of the weights, as (taps, inputs, outputs)."""
    *_, inputs, outputs = op.weight.shape
    tap, within, output = np.ogrid[: op.window.area, :inputs, :outputs]
    return tap, output // (outputs // op.groups) * inputs + within, output


def _pairs(op: Linear) -> np.ndarray:
    """Whether each weight of a tap shares its cell with the one for the next input channel."""
    _, channel, _ = _coordinates(op)
    return channel[0, :-1] % 2 == 0
