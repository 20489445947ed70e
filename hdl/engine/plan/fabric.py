"""What plain logic, memories and tables cost in a family, and which kind of memory to ask for."""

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
LONGEST_PLAIN_DELAY = 3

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
        """LUTs for each bit. One of six inputs chooses among four, and three of four inputs do."""
        if ways < 2:
            return 0
        return max((ways - 1) * (0.36 if self.wide_luts else 0.9), 1)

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

    def blocks(self, depth: int, width: int) -> float:
        return _cheapest(self.family.block_ram.shapes, depth, width)[0]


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
        price = self.fabric.block_price * self.fabric.blocks(self.depth, self.width)
        # A flip-flop takes half the room of a LUT, or more.
        return "block" if self.clocked and cells.lut + cells.ff / 2 > price else small

    @property
    def area(self) -> Area:
        """With the registers of a read."""
        if self.style == "block":
            return Area(ff=self.width, bram=self.fabric.blocks(self.depth, self.width)) + logic(
                self.width * self.fabric.mux(self._stacked(self.fabric.family.block_ram.shapes))
            )
        read = logic(ffs=self.width * READ_LATENCY) if self.clocked and self.depth > 1 else Area()
        return self._outside_blocks(self.style) + read

    def _outside_blocks(self, style: Style) -> Area:
        if style == "registers":
            luts = self.width * self.fabric.mux(self.depth) + self.depth
            return logic(luts, self.width * self.depth)
        shapes = self.fabric.family.lut_ram.shapes
        stacked = self._stacked(shapes)
        luts = _cheapest(shapes, self.depth, self.width)[0]
        return logic(luts + self.width * self.fabric.mux(stacked) + stacked - 1)

    def _stacked(self, shapes: Sequence[Primitive]) -> int:
        return _cheapest(shapes, self.depth, self.width)[1]


@dataclass(frozen=True, eq=False)
class Table:
    """A ROM of ``codes`` (rows, columns). It stores only the bit planes that vary and differ."""

    codes: np.ndarray
    fabric: Fabric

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
    def in_blocks(self) -> bool:
        return self._luts > self.fabric.block_price * self._blocks

    @property
    def area(self) -> Area:
        width = len(self.planes[0])
        if self.in_blocks:
            return Area(ff=width, bram=self._blocks)
        return logic(self._luts, width * READ_LATENCY)

    @property
    def _blocks(self) -> float:
        return self.fabric.blocks(len(self.codes), len(self.planes[0]))

    @cached_property
    def _luts(self) -> float:
        return self.fabric.rom_luts(self.planes[0])


def _cheapest(shapes: Sequence[Primitive], depth: int, width: int) -> tuple[float, int]:
    """The least cost of a memory, and how many primitives then lie one above another."""
    return min(
        (shape.cost * stacked * ceil_div(width, shape.width), stacked)
        for shape in shapes
        for stacked in [ceil_div(depth, shape.depth)]
    )
