"""The memories of weights and biases, their address counters, and the port that rewrites them."""

from typing import Any, NamedTuple

import numpy as np
from amaranth import Cat, Const, Mux, Signal, Value, unsigned
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from sqnet.graph.formats import Format
from sqnet.hdl.engine.plan import parameters as plan
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.fabric import READ_LATENCY
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.rtl.block import Block
from sqnet.hdl.engine.rtl.builder import Builder, Tags, choose, split
from sqnet.hdl.engine.rtl.memories import Ram, read_table
from sqnet.hdl.lib.words import resize, shape_of


class Parameters(Block[plan.Parameters]):
    """Gives the array ``weights`` for each ``step``, and ``biases`` for each ``beat``."""

    step: Any
    weights: Any
    beat: Any
    biases: Any
    address: Any
    data: Any
    write: Any

    def __init__(self, spec: plan.Parameters, tag: data.StructLayout) -> None:
        lanes = spec.lanes
        members = {
            "step": In(tag),
            "weights": Out(shape_of(spec.weight)).array(
                lanes.cells, lanes.outputs * lanes.weights_per_cell
            ),
            "beat": In(tag),
            "biases": Out(shape_of(spec.total)).array(lanes.results),
        }
        if not spec.constant:
            members |= {
                "address": In(spec.address_bits),
                "data": In(spec.data_bits),
                "write": In(1),
            }
        super().__init__(spec, spec.fabric, members)

    def _build(self, b: Builder) -> None:
        spec, asked = self.plan, -READ_LATENCY - 1
        steps = Tags(b, self.step, -LEAD, spec.fields)
        beats = Tags(b, self.beat, -LEAD, spec.fields)
        # Each is a cycle ahead of its bank's address.
        rows = [self._weight_row(b, steps[-LEAD])]
        for cell in range(1, spec.lanes.cells):
            rows.append(b.register(rows[-1], f"weight_row{cell}"))
        rows.append(beats.field("first_bias_row", asked) + beats[asked].beat)

        names = [*(f"weights{cell}" for cell in range(spec.lanes.cells)), "biases"]
        read = self._read_roms if spec.constant else self._read_rams
        *banks, biases = read(b, names, rows)
        b.drive(self.biases, split(biases, spec.total))
        for cell, (ports, word) in enumerate(zip(self.weights, banks, strict=True)):
            unpacked = [_unpacked(word, fmt)[: len(ports)] for fmt in spec.stored_formats]
            stored = steps.field("stored_format", cell)
            b.drive(ports, [choose(stored, options) for options in zip(*unpacked, strict=True)])

    def _weight_row(self, b: Builder, step: Any) -> Value:
        """A group's steps take its pass's rows in order."""
        spec = self.plan
        row = Signal(max(index_bits(spec.banks[0].rows), 1), name="weight_row", reset_less=True)
        first = b.lookup(spec.fields["first_weight_row"], step.mode, "first_weight_row_table")
        begins_group = Signal(init=1)
        with b.m.If(step.valid):
            b.m.d.sync += [
                row.eq(Mux(begins_group, first, row + 1)),
                begins_group.eq(step.group_end),
            ]
        return row

    def _read_roms(self, b: Builder, names: list[str], rows: list[Value]) -> list[Value]:
        spec, words = self.plan, []
        for name, row, tables, bank in zip(names, rows, spec.tables, spec.banks, strict=True):
            row, columns = b.register(row, f"{name}_row"), []
            for index, table in enumerate(tables):
                columns += read_table(b, f"{name}_{index}_", table, row)
            word = Cat(resize(column, unsigned(plan.WIDEST_WRITE)) for column in columns)
            words.append(b.wire(word[: bank.width], f"{name}_word"))
        return words

    def _read_rams(self, b: Builder, names: list[str], rows: list[Value]) -> list[Value]:
        spec, words = self.plan, []
        address = b.register(self.address, "address_held")
        enable, value = b.register(self.write, "write_held"), b.delay(self.data, 2, "data")
        for index, (name, row) in enumerate(zip(names, rows, strict=True)):
            bank, first = spec.banks[index], spec.first_columns[index]
            columns = range(first, first + len(bank.columns))
            enables = [enable & (address[: spec.column_bits] == column) for column in columns]
            write = _Write(address[spec.column_bits :], value, enables)
            build = _spilling_bank if bank.spare else _plain_bank
            words.append(
                b.wire(Cat(build(b, name, bank, spec.contents[index], write, row)), f"{name}_word")
            )
        return words


class _Write(NamedTuple):
    """``data`` is a cycle behind the rest."""

    row: Value
    data: Value
    enables: list[Value]


def _unpacked(word: Value, fmt: Format) -> list[Value]:
    if fmt.bipolar:
        return [Cat(Const(1, 1), sign).as_signed() for sign in word]
    return split(word, fmt)


def _plain_bank(
    b: Builder, name: str, bank: plan.Bank, contents: np.ndarray, write: _Write, row: Value
) -> list[Value]:
    written, asked = b.register(write.row, f"{name}_written"), b.register(row, f"{name}_row")
    words = []
    for index, (column, enable) in enumerate(zip(bank.columns, write.enables, strict=True)):
        label = f"{name}_{index}"
        ram = Ram(b, label, column, contents[: column.depth, index].tolist())
        ram.write(written, write.data[: column.width], b.register(enable, f"{label}_write"))
        words.append(ram.read(asked))
    return words


def _spilling_bank(
    b: Builder, name: str, bank: plan.Bank, contents: np.ndarray, write: _Write, row: Value
) -> list[Value]:
    assert bank.spare
    depth, low = bank.columns[0].depth, bank.stripe_bits
    high, stripe = index_bits(depth), 1 << low

    def lent(row: Value, index: int) -> Value:
        return row[low : high + 1] == index

    def own_row(row: Value, index: int, label: str) -> Value:
        return b.register(Cat(row[:low], Mux(row[high], index, row[low:high])), label)

    lent_rows = np.arange(bank.spare.depth)
    spare = Ram(b, f"{name}_spare", bank.spare, contents[lent_rows, lent_rows >> low].tolist())
    to_spare = [enable & lent(write.row, index) for index, enable in enumerate(write.enables)]
    written = b.register(write.row, f"{name}_written")
    spare.write(written, write.data, b.register(Cat(to_spare).any(), f"{name}_spare_write"))
    borrowed = spare.read(b.register(row, f"{name}_row"))

    words = []
    for index, (column, enable) in enumerate(zip(bank.columns, write.enables, strict=True)):
        label, own = f"{name}_{index}", contents[:depth, index].copy()
        own[index * stripe : index * stripe + bank.rows - depth] = contents[depth:, index]
        ram = Ram(b, label, column, own.tolist())
        enable = b.register(enable & ~to_spare[index], f"{label}_write")
        ram.write(own_row(write.row, index, f"{label}_written"), write.data[: column.width], enable)
        in_spare = b.delay(lent(row, index), 1 + READ_LATENCY, f"{label}_lent")
        word = ram.read(own_row(row, index, f"{label}_row"))
        words.append(Mux(in_spare, borrowed[: column.width], word))
    return words
