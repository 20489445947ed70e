"""The memories of weights and biases, their address counters, and the port that rewrites them."""

from typing import Any

from amaranth import Cat, Const, Mux, Signal, Value, unsigned
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from sqnet.hdl.engine.plan import parameters as plan
from sqnet.hdl.engine.plan.fabric import READ_LATENCY
from sqnet.hdl.engine.plan.finishing import LEAD
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.rtl.block import Block
from sqnet.hdl.engine.rtl.memories import Ram, read_table
from sqnet.hdl.engine.rtl.pipeline import Builder, Tags, resized, shape_of, split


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
        steps = Tags(b, self.step, -LEAD, {"first_weight_row": spec.first_weight_rows})
        row = Signal(max(index_bits(spec.banks[0][0]), 1), name="weight_row", reset_less=True)
        begins_group = Signal(init=1)
        with b.m.If(steps[asked].valid):
            b.m.d.sync += row.eq(Mux(begins_group, steps.field("first_weight_row", asked), row + 1))
            b.m.d.sync += begins_group.eq(steps[asked].group_end)
        rows: list[Value] = [row]
        for cell in range(1, spec.lanes.cells):
            rows.append(b.register(rows[-1], f"weight_row{cell}"))
        beats = Tags(b, self.beat, -LEAD, {"first_bias_row": spec.first_bias_rows})
        rows.append(
            b.register(beats.field("first_bias_row", asked) + beats[asked].beat, "bias_row")
        )

        names = [*(f"weights{cell}" for cell in range(spec.lanes.cells)), "biases"]
        *banks, biases = (
            self._read_roms(b, names, rows) if spec.constant else self._read_rams(b, names, rows)
        )
        for ports, word in zip(self.weights, banks, strict=True):
            signs = (
                [Cat(Const(1, 1), sign).as_signed() for sign in word] if spec.signs_only else None
            )
            b.drive(ports, signs or split(word, spec.weight))
        b.drive(self.biases, split(biases, spec.total))

    def _read_roms(self, b: Builder, names: list[str], rows: list[Value]) -> list[Value]:
        spec, words = self.plan, []
        for name, row, table, rams in zip(names, rows, spec.tables, spec.columns, strict=True):
            columns = zip(read_table(b, name, table, row), rams, strict=True)
            words.append(
                b.wire(
                    Cat(resized(value, unsigned(ram.width)) for value, ram in columns),
                    f"{name}_row",
                )
            )
        return words

    def _read_rams(self, b: Builder, names: list[str], rows: list[Value]) -> list[Value]:
        spec, words = self.plan, []
        address, write = (
            b.register(self.address, "address_held"),
            b.register(self.write, "write_held"),
        )
        written_row = b.register(address[spec.column_bits :], "written_row")
        value = b.delay(self.data, 2, "data")
        for name, row, first, rams in zip(
            names, rows, spec.first_columns, spec.columns, strict=True
        ):
            columns = []
            for index, shape in enumerate(rams):
                label, column = f"{name}_{index}", first + index
                ram = Ram(b, label, shape, spec.contents[: shape.depth, column].tolist())
                enable = b.register(
                    write & (address[: spec.column_bits] == column), f"{label}_write"
                )
                ram.write(written_row, value[: shape.width], enable)
                columns.append(ram.read(row))
            words.append(Cat(columns))
        return words
