"""RAMs and ROMs of the kind that the plan chose, and the cursors that passes keep between jobs."""

from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np
from amaranth import Cat, Const, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.memory import Memory

from sqnet.hdl.attributes import UNFILLED
from sqnet.hdl.engine.plan import fabric as plan
from sqnet.hdl.engine.plan.bench import LEAD, ChannelTable
from sqnet.hdl.engine.rtl.builder import Builder, Tags, when
from sqnet.hdl.lib.words import resize, shape_of


class Ram:
    """A memory with one write port and one read port. With no ``words`` it starts unknown."""

    def __init__(self, b: Builder, name: str, ram: plan.Ram, words: Sequence[int] = ()) -> None:
        self._b, self._name, self._plan = b, name, ram
        if ram.depth == 1:
            self._word = Signal(
                ram.width, name=name, init=words[0] if words else 0, reset_less=True
            )
            return
        known = ram.fabric.family.attributes
        style = {"block": known.block_ram, "lut": known.lut_ram, "registers": known.registers}
        # The schedule never uses a word that is read while it is written.
        attrs = {**style[ram.style], "no_rw_check": 1} | ({} if words else UNFILLED)
        self._memory = Memory(shape=ram.width, depth=ram.declared_depth, init=words, attrs=attrs)
        b.m.submodules[name] = self._memory

    def write(self, address: Value, word: Value, enable: Value) -> None:
        m = self._b.m
        self._b.writes[self._name] = address, enable
        if self._plan.depth == 1:
            with m.If(enable):
                m.d.sync += self._word.eq(word)
            return
        port = self._memory.write_port()
        m.d.comb += [port.addr.eq(address), port.data.eq(word), port.en.eq(enable)]

    def peek(self, address: Value) -> Value:
        """The word at ``address``, in the same cycle."""
        if self._plan.depth == 1:
            return self._word
        port = self._memory.read_port(domain="comb")
        self._b.m.d.comb += port.addr.eq(address)
        return port.data

    def read(self, address: Value, enable: Any = 1) -> Value:
        """The word at ``address``, `READ_LATENCY` enabled cycles later; a lone one at once."""
        b = self._b
        b.reads[self._name] = address
        if self._plan.depth == 1:
            return self._word
        if self._plan.style == "block":
            port = self._memory.read_port()
            b.m.d.comb += [port.addr.eq(address), port.en.eq(enable)]
            word = port.data
        else:
            found = self.peek(address)
            with b.m.If(enable):
                word = b.register(found, f"{self._name}_read")
        with b.m.If(enable):
            return b.register(word, f"{self._name}_word")


def words_of(bits: np.ndarray) -> list[int]:
    """Rows of bits, the lowest first, as integers."""
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(bits, 1, "little")]


def read_table(b: Builder, name: str, table: plan.Table, address: Value) -> list[Value]:
    """The row at ``address``, `READ_LATENCY` cycles later."""
    return read_rows(b, name, table, [address])[0]


def read_rows(
    b: Builder, name: str, table: plan.Table, addresses: Sequence[Value]
) -> list[list[Value]]:
    """As `read_table`, for each of its readers."""
    planes, known = table.planes[0], b.fabric.family.attributes
    if not len(planes):
        return [_columns(table, Cat())] * len(addresses)
    init, waiting, rows = words_of(planes.T), iter(enumerate(addresses)), []
    for copy, (readers, block_depth, _) in enumerate(table.copies):
        attrs = dict(known.block_rom if block_depth else known.lut_rom)
        rom = Memory(shape=len(planes), depth=block_depth or len(init), init=init, attrs=attrs)
        b.m.submodules[f"{name}{copy or ''}"] = rom
        for reader, address in islice(waiting, readers):
            label = f"{name}{reader or ''}"
            port = rom.read_port(domain="sync" if block_depth else "comb")
            b.m.d.comb += port.addr.eq(address)
            word = port.data if block_depth else b.register(port.data, f"{label}_read")
            rows.append(_columns(table, b.register(word, f"{label}_word")))
    return rows


def _columns(table: plan.Table, word: Value) -> list[Value]:
    """A row, from the planes that are stored."""
    places = table.planes[1]
    columns = []
    for first, fmt, stored in zip(table.codes[0].tolist(), table.formats, places, strict=True):
        if all(place is None for place in stored):
            columns.append(Const(first, shape_of(fmt)))
            continue
        runs: list[Value] = []
        # Planes that follow one another make one slice.
        for offset, run in groupby(
            enumerate(stored), lambda at: None if at[1] is None else at[1] - at[0]
        ):
            bits = [bit for bit, _ in run]
            if offset is None:
                runs.append(Const((first >> bits[0]) & ((1 << len(bits)) - 1), len(bits)))
            else:
                runs.append(word[bits[0] + offset : bits[-1] + offset + 1])
        columns.append(resize(Cat(runs), shape_of(fmt)))
    return columns


def read_channels(
    b: Builder, name: str, constants: ChannelTable, tags: Tags, stage: int
) -> list[dict[str, Value]]:
    """For each channel lane, the constants of the beat that is at ``stage``."""
    lanes, names = constants.bench.channels, constants.names
    if not constants.per_channel:
        own = tags.with_fields(constants.fields)
        return [{key: own.field(key, stage) for key in names}] * lanes
    own = tags.with_fields({f"{name}_{k}": v for k, v in constants.fields.items()})
    asked = stage - LEAD + 1
    beat = when(own.field(f"{name}_per_channel", asked), tags[asked].beat, 0)
    row = b.register(own.field(f"{name}_first_row", asked) + beat, f"{name}_row")
    columns = iter(read_table(b, name, constants.table, row))
    return [{key: b.wire(next(columns), f"{key}{lane}") for key in names} for lane in range(lanes)]


class Cursor:
    """Counters that a pass takes up where its last job left them.

    When a job ``opens``, ``early`` is its tag. From the next cycle the counters are the attributes
    of ``at``.
    """

    def __init__(self, b: Builder, name: str, widths: Mapping[str, int], slots: int) -> None:
        self._b, self._name, self._slots = b, name, slots
        self.at: Any = Signal(data.StructLayout(dict(widths)), name=name, reset_less=True)

    def run(
        self,
        opens: Value,
        early: Any,
        mode: Value,
        step: Value,
        updated: Mapping[str, Any],
        start: Any = 0,
    ) -> None:
        """On ``step``, pass ``mode``'s counters become ``updated``. They begin at ``start``."""
        b, bits = self._b, len(Value.cast(self.at))
        if not bits:
            return
        following = Signal(self.at.shape(), name=f"{self._name}_next")
        b.m.d.comb += [following[key].eq(value) for key, value in updated.items()]
        resumed = start
        if self._slots > 1:
            saved = Ram(
                b, f"{self._name}_saved", plan.Ram(self._slots, bits, b.fabric, clocked=False)
            )
            saved.write(mode, Value.cast(following), step)
            resumed = Mux(early.first_group, start, saved.peek(early.mode))
        with b.m.If(opens):
            b.m.d.sync += self.at.eq(resumed)
        with b.m.Elif(step):
            b.m.d.sync += self.at.eq(following)
