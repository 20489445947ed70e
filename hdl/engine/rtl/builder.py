"""What every block is built with: registers, the tags that travel beside values, and lookups."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data
from amaranth.lib.memory import Memory

from sqnet.graph.formats import Format
from sqnet.hdl.engine.plan.fabric import LONGEST_PLAIN_DELAY, Fabric, Fields, holding
from sqnet.hdl.engine.plan.lanes import index_bits
from sqnet.hdl.engine.plan.scan import Scan
from sqnet.hdl.lib.words import resize, shape_of


def split(word: Value, fmt: Format) -> list[Value]:
    """The codes that lie side by side in ``word``."""
    lows = range(0, len(word), fmt.bits)
    return [resize(word[low : low + fmt.bits], shape_of(fmt)) for low in lows]


def joined(codes: Sequence[Value], fmt: Format) -> Value:
    return Cat(resize(code, shape_of(fmt)) for code in codes)


def choose(index: Value, options: Sequence[Any]) -> Value:
    """A tree of muxes. An index past the end gives one of the options."""
    level = [Value.cast(option) for option in options]
    for bit in range(index_bits(len(level))):
        select = index[bit] if bit < len(index) else Const(0)
        pairs = [level[low : low + 2] for low in range(0, len(level), 2)]
        level = [when(select, pair[-1], pair[0]) for pair in pairs]
    return level[0]


def when(condition: Value, then: Any, otherwise: Any) -> Value:
    """A `Mux` that leaves out what no pass needs."""
    if then is otherwise:
        return Value.cast(then)
    if isinstance(condition, Const):
        return Value.cast(then if condition.value else otherwise)
    return Mux(condition, then, otherwise)


def is_zero(value: Value) -> bool:
    return not len(value) or (isinstance(value, Const) and value.value == 0)


def tag_layout(scans: Sequence[Scan]) -> data.StructLayout:
    """What is known about a step, or about a beat of the tail. The rest needs ``valid``."""
    return data.StructLayout(
        {
            "valid": 1,
            # The number of the pass.
            "mode": max(index_bits(len(scans)), 1),
            # For a step: its tile is the job's first. For a beat: it is the job's first.
            "opens": 1,
            "tile_end": 1,
            "group_end": 1,
            # The group's place in the image.
            "first_group": 1,
            "row_end": 1,
            "last_group": 1,
            # A beat's number in its group.
            "beat": max(index_bits(max(scan.beats for scan in scans)), 1),
        }
    )


class Builder:
    """Makes named wires and registers in ``m``. Values need no reset, and tags have one."""

    def __init__(self, fabric: Fabric) -> None:
        self.m, self.fabric = Module(), fabric
        #: The address and enable with which each RAM is written, by its name, and its read address.
        self.writes: dict[str, tuple[Value, Value]] = {}
        self.reads: dict[str, Value] = {}

    def wire(self, value: Any, name: str, shape: Shape | None = None) -> Signal:
        wire = Signal(shape or Value.cast(value).shape(), name=name)
        self.m.d.comb += wire.eq(value)
        return wire

    def register(
        self, value: Any, name: str, shape: Shape | None = None, *, reset: bool = False
    ) -> Value:
        value = Value.cast(value)
        if isinstance(value, Const) or not len(value):
            return value if shape is None else Const(value.value if len(value) else 0, shape)
        register = Signal(shape or value.shape(), name=name, reset_less=not reset)
        self.m.d.sync += register.eq(value)
        return register

    def delay(self, value: Value, cycles: int, name: str) -> Value:
        """Synthesis makes a LUT of any three plain registers in a row, and that is slow to read.

        A reset keeps a register out: the last one, and in a short delay every other one.
        """
        has_shifters = self.fabric.family.shift_register_depth > 0
        for cycle in range(1, cycles + 1):
            left = cycles - cycle
            keeps_out = left % 2 == 0 if cycles <= LONGEST_PLAIN_DELAY else left == 0
            value = self.register(value, f"{name}_d{cycle}", reset=has_shifters and keeps_out)
        return value

    def lookup(self, values: Sequence[int], index: Value, name: str) -> Value:
        """``values[index]`` in the same cycle, from LUTs."""
        shape = shape_of(holding(values))
        if len(set(values)) == 1:
            return Const(values[0], shape)
        init = [*values, *[values[-1]] * ((1 << len(index)) - len(values))]
        attrs = dict(self.fabric.family.attributes.lut_rom)
        self.m.submodules[name] = rom = Memory(shape=shape, depth=len(init), init=init, attrs=attrs)
        port = rom.read_port(domain="comb")
        self.m.d.comb += port.addr.eq(index)
        return port.data

    def drive(self, ports: Sequence[Value], values: Sequence[Any]) -> None:
        self.m.d.comb += [port.eq(value) for port, value in zip(ports, values, strict=True)]

    def count(self, name: str, size: int, step: Any, *, restart: Any = 0) -> tuple[Value, Value]:
        """A counter from 0 to ``size`` − 1 and round again, and whether it is at its last."""
        if size == 1:
            return Const(0, 1), Const(1)
        value = Signal(range(size), name=name)
        last = Signal(name=f"{name}_last")
        with self.m.If(step):
            ends = last | restart
            self.m.d.sync += [
                value.eq(Mux(ends, 0, value + 1)),
                last.eq(~ends & (value == size - 2)),
            ]
        return value, last


class Tags:
    """A tag and its delayed copies. ``tags[stage]`` belongs to the values at that stage."""

    def __init__(self, b: Builder, tag: data.View, stage: int, *fields: Fields) -> None:
        self._b, self._first, self._line = b, stage, [tag]
        self._fields = {name: values for table in fields for name, values in table.items()}
        self._found: dict[tuple[str, int], Value] = {}
        # Made now, since a stage may first be asked for under a condition.
        self._m = Module()
        b.m.submodules += self._m

    def __getitem__(self, stage: int) -> Any:
        assert stage >= self._first
        while stage - self._first >= len(self._line):
            name = f"tag_{_stage_name(self._first + len(self._line))}"
            self._line.append(Signal(self._line[0].shape(), name=name))
            self._m.d.sync += self._line[-1].eq(self._line[-2])
        return self._line[stage - self._first]

    def with_fields(self, fields: Fields) -> "Tags":
        self._fields |= fields
        return self

    def field(self, name: str, stage: int) -> Value:
        """A descriptor's field, in a register, for the pass whose values are at ``stage``."""
        if (name, stage) not in self._found:
            inner = Builder(self._b.fabric)
            label = f"{name}_{_stage_name(stage)}"
            found = inner.lookup(self._fields[name], self[stage - 1].mode, f"{label}_table")
            self._found[name, stage] = inner.register(found, label)
            self._m.submodules += inner.m
        return self._found[name, stage]


def _stage_name(stage: int) -> str:
    return f"s{stage}" if stage >= 0 else f"early{-stage}"
