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
from sqnet.hdl.engine.plan.fabric import Fabric, Ram, Table, logic, starts, total, union
from sqnet.hdl.engine.plan.finishing import LEAD
from sqnet.hdl.engine.plan.lanes import Lanes, index_bits
from sqnet.hdl.engine.plan.lowering import Lowered
from sqnet.hdl.engine.plan.scan import Scan

#: What a processor writes at once, and what a block RAM's widest half tile holds in whole bytes.
WIDEST_WRITE = 32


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

    @cached_property
    def _linear(self) -> list[tuple[int, Scan, Linear]]:
        ops = [scan.work.head.op for scan in self.scans]
        return [(i, self.scans[i], op) for i, op in enumerate(ops) if isinstance(op, Linear)]

    @cached_property
    def _weight_formats(self) -> list[Format]:
        return [fmt for scan in self.scans if (fmt := scan.work.head.weight_format)]

    @cached_property
    def weight(self) -> Format:
        return union(self._weight_formats)

    @cached_property
    def signs_only(self) -> bool:
        """Weights of ±1 need only their signs, if no step has lanes that must count as zero."""
        whole = all(
            op.groups == 1 and scan.source.channels % self.lanes.inputs == 0
            for _, scan, op in self._linear
        )
        return whole and all(fmt.bipolar for fmt in self._weight_formats)

    @property
    def weight_bits(self) -> int:
        return 1 if self.signs_only else self.weight.bits

    @cached_property
    def first_weight_rows(self) -> list[int]:
        return starts([scan.weight_rows for scan in self.scans])

    @cached_property
    def first_bias_rows(self) -> list[int]:
        return starts([scan.beats for scan in self.scans])

    @cached_property
    def banks(self) -> list[tuple[int, int]]:
        """The depth and width of each cell's weights, and then of the biases."""
        lanes = self.lanes
        width = lanes.outputs * lanes.weights_per_cell * self.weight_bits
        weights = sum(scan.weight_rows for scan in self.scans), width
        biases = sum(scan.beats for scan in self.scans), lanes.results * self.total.bits
        return [*[weights] * lanes.cells, biases]

    @cached_property
    def data_bits(self) -> int:
        return min(max(width for _, width in self.banks), WIDEST_WRITE)

    @cached_property
    def columns(self) -> list[list[Ram]]:
        """Of each bank."""
        size = self.data_bits
        made = {
            (depth, width): [
                Ram(depth, min(size, width - low), self.fabric) for low in range(0, width, size)
            ]
            for depth, width in self.banks
        }
        return [made[bank] for bank in self.banks]

    @cached_property
    def first_columns(self) -> list[int]:
        return starts([len(bank) for bank in self.columns])

    @cached_property
    def column_bits(self) -> int:
        """An address on the port is a row, and below it these bits of a column."""
        return index_bits(sum(map(len, self.columns)))

    @property
    def address_bits(self) -> int:
        return self.column_bits + index_bits(max(depth for depth, _ in self.banks))

    @cached_property
    def weight_map(self) -> WeightMap:
        real = [entry for entry in self._linear if entry[1].work.head.name not in self.net.helpers]
        weights, biases, addends, pairs = {}, {}, {}, {}
        for mode, scan, op in real:
            name = scan.work.head.name
            if name == self.net.decided.name:
                name = self.net.graph.output.name
            weights[name], biases[name] = (
                self._weight_places(mode, scan, op),
                self._bias_places(mode),
            )
            addends[name] = self.addends[mode]
            if self.lanes.paired:
                pairs[name] = self._pairs(op)
        sizes = self.weight_bits, self.total.bits
        return WeightMap(self.address_bits, self.data_bits, weights, biases, *sizes, addends, pairs)

    @cached_property
    def contents(self) -> np.ndarray:
        """(rows, columns) at power-up."""
        fields = []
        for mode, scan in enumerate(self.scans):
            head = scan.work.head
            biases = np.full(scan.work.shape.channels, self.addends[mode], np.int64)
            if isinstance(head.op, Linear):
                codes = head.op.weight >> 1 if self.signs_only else head.op.weight
                fields.append((self._weight_places(mode, scan, head.op), codes, self.weight_bits))
                biases += head.op.bias << self.net.bias_shift(head)
                if self.lanes.paired:
                    biases -= paired_products(head.op.weight, self._pairs(head.op))
            fields.append((self._bias_places(mode), biases, self.total.bits))
        writes = pack(fields, self.data_bits)
        words = np.zeros(max(depth for depth, _ in self.banks) << self.column_bits, np.int64)
        words[writes[:, 0]] = writes[:, 1]
        return words.reshape(-1, 1 << self.column_bits)

    @cached_property
    def tables(self) -> list[Table]:
        """Each bank as a ROM, with its columns side by side."""
        spans = zip(self.banks, self.first_columns, self.columns, strict=True)
        return [
            Table(self.contents[:depth, first : first + len(columns)], self.fabric)
            for (depth, _), first, columns in spans
        ]

    @property
    def latency(self) -> int:
        return LEAD

    @cached_property
    def area(self) -> Area:
        rows = {"weights": self.first_weight_rows, "biases": self.first_bias_rows}
        row, beat = (index_bits(self.banks[bank][0]) for bank in (0, -1))
        area = self.fabric.descriptors(rows) + logic(2 * row + beat, row * self.lanes.cells + beat)
        if self.constant:
            return area + total(table.area for table in self.tables)
        weights = total(ram.area + logic(1, 1) for ram in self.columns[0]) * self.lanes.cells
        biases = total(ram.area + logic(1, 1) for ram in self.columns[-1])
        return area + weights + biases + logic(ffs=2 * (self.address_bits + self.data_bits))

    def _place(self, bank: np.ndarray | int, row: np.ndarray, bit: np.ndarray) -> np.ndarray:
        """As a bit of the port's address space."""
        column = (row << self.column_bits) + np.array(self.first_columns)[bank]
        return column * self.data_bits + bit

    def _weight_places(self, mode: int, scan: Scan, op: Linear) -> np.ndarray:
        lanes, (run_tiles, words) = self.lanes, scan.run
        tap, channel, output = self._coordinates(op)
        tile, lane = np.divmod(output, lanes.outputs)
        word, slot = np.divmod(channel, lanes.inputs)
        step = (tile * scan.taps + tap) * words + word - tile // run_tiles * words
        cell, half = np.divmod(slot, lanes.weights_per_cell)
        bit = (lane * lanes.weights_per_cell + half) * self.weight_bits
        return self._place(cell, self.first_weight_rows[mode] + step, bit)

    def _bias_places(self, mode: int) -> np.ndarray:
        channels = np.arange(self.scans[mode].work.shape.channels)
        beat, lane = np.divmod(channels, self.lanes.results)
        return self._place(
            self.lanes.cells, self.first_bias_rows[mode] + beat, lane * self.total.bits
        )

    def _pairs(self, op: Linear) -> np.ndarray:
        """Whether each weight shares its cell with the one for the next input channel."""
        _, channel, _ = self._coordinates(op)
        paired = channel[0, :-1] % 2 == 0
        return np.broadcast_to(paired, (op.weight.shape[2] - 1, op.weight.shape[3])).copy()

    @staticmethod
    def _coordinates(op: Linear) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tap, input channel and output channel of the weights, as (taps, inputs, outputs)."""
        *_, inputs, outputs = op.weight.shape
        tap, within, output = np.ogrid[: op.window.area, :inputs, :outputs]
        return tap, output // (outputs // op.groups) * inputs + within, output
