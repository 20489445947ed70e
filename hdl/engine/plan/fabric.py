"""What plain logic, memories and tables cost in a family, and which kind of memory to ask for.

Estimates throughout the plan count a LUT for each bit of an adder or of a two-way choice, and half
a LUT for each bit of a comparison. Small constants stand for a block's control flags.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal

import numpy as np

from sqnet.constraints.area import Area
from sqnet.constraints.families import Family
from sqnet.constraints.families import Shape as Primitive
from sqnet.graph.formats import Format
from sqnet.hdl.engine.plan.lanes import ceil_div

#: From an address to its word: the memory's own register, and one that shortens the wire after it.
READ_LATENCY = 2
#: A longer delay goes into shift-register LUTs, where the family has them.
LONGEST_PLAIN_DELAY = 6
#: The LUTs that Yosys spends on each further way of a mux, by their number of inputs.
MUX_LUTS_OF_6, MUX_LUTS_OF_4 = 0.36, 0.9
#: For each bit of a running sum that can also be a maximum: an adder, a comparison and a choice.
SUM_OR_MAXIMUM_LUTS = 2.5

#: A constant for each pass, by its name. Together they are the passes' descriptors.
Fields = Mapping[str, Sequence[int]]
Style = Literal["block", "lut", "registers"]


def holding(values: Iterable[int]) -> Format:
    """The narrowest format that holds all of ``values``."""
    codes = [int(value) for value in values]
    return Format.holding(min(codes), max(codes), 0)


def union(formats: Iterable[Format]) -> Format:
    return holding(end for fmt in formats for end in (fmt.min, fmt.max))


def signed_bits(fmt: Format) -> int:
    return fmt.bits if fmt.signed else fmt.bits + 1


def starts(sizes: Sequence[int]) -> list[int]:
    """Where each begins, when they are laid end to end."""
    return [0, *accumulate(sizes)][:-1]


def logic(luts: float = 0, ffs: float = 0) -> Area:
    return Area(lut=round(luts), ff=round(ffs))


def total(areas: Iterable[Area]) -> Area:
    return sum(areas, Area())


@dataclass(frozen=True)
class Fabric:
    family: Family
    #: A memory goes to block RAM where each unit of `Area.bram` saves this many LUTs.
    block_price: float

    @property
    def wide_luts(self) -> bool:
        return self.family.lut_inputs >= 6

    def mux(self, ways: int) -> float:
        """LUTs for each bit. One of six inputs chooses among four, and one of four between two."""
        if ways < 2:
            return 0
        return max((ways - 1) * (MUX_LUTS_OF_6 if self.wide_luts else MUX_LUTS_OF_4), 1)

    def gate(self, inputs: float) -> float:
        """LUTs to AND or OR so many bits."""
        return inputs / (self.family.lut_inputs - 1)

    def delay(self, bits: int, cycles: int) -> Area:
        depth = self.family.shift_register_depth
        if depth and cycles > LONGEST_PLAIN_DELAY:
            return logic(bits * ceil_div(cycles - 1, depth), bits)
        return logic(ffs=bits * cycles)

    def counter(self, count: int) -> Area:
        """With the comparison that ends it."""
        bits = (count - 1).bit_length()
        return logic(bits + self.gate(2 * bits) + min(bits, 2), bits + min(bits, 1))

    def rom_luts(self, planes: np.ndarray) -> float:
        """For bit ``planes`` (bits, rows): a LUT for each different run of rows, and muxes."""
        span = 1 << self.family.lut_inputs
        bits, rows = planes.shape
        runs = ceil_div(rows, span)
        if runs == 1 or not bits:
            return bits
        padded = np.pad(planes, ((0, 0), (0, runs * span - rows)), "edge").reshape(-1, span)
        varying = padded[padded.any(axis=1) & ~padded.all(axis=1)]
        distinct = len({run.tobytes() for run in varying})
        return distinct + len(varying) * self.mux(runs) / runs

    def descriptors(self, fields: Fields) -> Area:
        if not fields:
            return Area()
        planes = Table(np.array(list(fields.values()), np.int64).T, self).planes[0]
        return logic(self.rom_luts(planes), len(planes))

    def price(self, area: Area) -> float:
        """In LUTs. A flip-flop is left out, since there is one to spare beside most LUTs."""
        return area.lut + self.block_price * area.bram

    def in_blocks(self, depth: int, width: int, *, read_ports: int = 1) -> tuple[int, Area]:
        """The depth to declare for a block memory, and its area.

        Synthesis takes the fewest blocks, whatever muxes join them. More depth can avoid those.
        """
        blocks = self.family.block_ram
        shapes = [s for s in blocks.shapes if read_ports == 1 or s.depth >= blocks.two_port_depth]
        options = []
        for declared in sorted({depth, *(s.depth * ceil_div(depth, s.depth) for s in shapes)}):
            cost, stacked = _cheapest(shapes, declared, width)
            muxes = logic(width * self.mux(stacked) * read_ports, width * read_ports)
            options.append((declared, Area(bram=cost) + muxes))
        return min(options, key=lambda option: self.price(option[1]))


@dataclass(frozen=True)
class Ram:
    """A memory with a write port and a read port."""

    depth: int
    width: int
    fabric: Fabric
    #: False where a word must be read in the cycle of its address, which block RAM cannot do.
    clocked: bool = True

    @cached_property
    def style(self) -> Style:
        if self.depth == 1:
            return "registers"
        small: Style = "lut" if self.fabric.family.lut_ram.shapes else "registers"
        cells = self._outside_blocks(small)
        # Stored bits take flip-flops beyond the spare ones, each with half the room of a LUT.
        cheaper = self.fabric.price(self._in_blocks[1]) < cells.lut + cells.ff / 2
        return "block" if self.clocked and cheaper else small

    @property
    def declared_depth(self) -> int:
        return self._in_blocks[0] if self.style == "block" else self.depth

    @cached_property
    def area(self) -> Area:
        """With the registers of a read."""
        if self.style == "block":
            return self._in_blocks[1]
        registers = self.width * READ_LATENCY if self.clocked and self.depth > 1 else 0
        return self._outside_blocks(self.style) + logic(ffs=registers)

    @cached_property
    def _in_blocks(self) -> tuple[int, Area]:
        return self.fabric.in_blocks(self.depth, self.width)

    def _outside_blocks(self, style: Style) -> Area:
        if style == "registers":
            luts = self.width * self.fabric.mux(self.depth) + self.depth
            return logic(luts, self.width * self.depth)
        luts, stacked = _cheapest(self.fabric.family.lut_ram.shapes, self.depth, self.width)
        return logic(luts + self.width * self.fabric.mux(stacked) + stacked - 1)


@dataclass(frozen=True, eq=False)
class Table:
    """A ROM of ``codes`` (rows, columns). It stores only the bit planes that vary and differ."""

    codes: np.ndarray
    fabric: Fabric
    #: How many addresses are looked up in each cycle.
    readers: int = 1

    @cached_property
    def formats(self) -> list[Format]:
        ends = zip(self.codes.min(axis=0), self.codes.max(axis=0), strict=True)
        return [holding(pair) for pair in ends]

    @cached_property
    def planes(self) -> tuple[np.ndarray, list[list[int | None]]]:
        """The stored planes (bits, rows), and for each column the plane of each bit, if any."""
        found: dict[bytes, int] = {}
        places = []
        for column, fmt in zip(self.codes.T, self.formats, strict=True):
            bits = ((column >> np.arange(fmt.bits)[:, None]) & 1).astype(np.uint8)
            varies = bits.min(axis=1) != bits.max(axis=1)
            places.append(
                [
                    found.setdefault(plane.tobytes(), len(found)) if stored else None
                    for plane, stored in zip(bits, varies, strict=True)
                ]
            )
        stored = np.frombuffer(b"".join(found), np.uint8).reshape(len(found), len(self.codes))
        return stored, places

    @cached_property
    def copies(self) -> list[tuple[int, int | None, Area]]:
        """For each copy: its readers, its declared depth if it is in block RAM, and its area."""
        fabric, width = self.fabric, len(self.planes[0])
        in_luts = 1, None, logic(fabric.rom_luts(self.planes[0]), width * READ_LATENCY)
        alone = 1, *fabric.in_blocks(len(self.codes), width)
        single = min(in_luts, alone, key=lambda copy: fabric.price(copy[2]))
        if self.readers > 1 and fabric.family.block_ram.two_port_depth:
            shared = 2, *fabric.in_blocks(len(self.codes), width, read_ports=2)
            if fabric.price(shared[2]) < 2 * fabric.price(single[2]):
                return [*[shared] * (self.readers // 2), *[single] * (self.readers % 2)]
        return [single] * self.readers

    @property
    def area(self) -> Area:
        return total(area for _, _, area in self.copies)


def _cheapest(shapes: Sequence[Primitive], depth: int, width: int) -> tuple[float, int]:
    """The least cost of a memory, and how many primitives then lie one above another."""
    return min(
        (shape.cost * stacked * ceil_div(width, shape.width), stacked)
        for shape in shapes
        for stacked in [ceil_div(depth, shape.depth)]
    )
