"""A network as combinational cells, each with its logic, its delay and its area.

A circuit has no registers. `schedule` places them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from amaranth import Shape

from sqnet.constraints.families import Family
from sqnet.hdl.datapath.words import Net, Word
from sqnet.hdl.lib.words import Bounds

#: Takes the Amaranth module and a value for each input. Gives a value, or one for each output.
Logic = Callable[..., Any]


@dataclass(frozen=True)
class Style:
    """The choices between speed and area that change no bit of a result."""

    #: Products summed from one DSP to the next, before LUTs take over.
    cascade: int
    #: Spend LUTs on one long path: tables for curves, and counters in place of carry chains.
    hurried: bool = False


@dataclass(eq=False, slots=True, kw_only=True)
class Cell:
    layer: str
    inputs: Sequence[Word]
    outputs: Sequence[Net]
    #: None for the circuit's own inputs, and for its end.
    logic: Logic | None
    delay: float
    #: A carry chain's top bits come this much later. In chains in series, that time overlaps.
    ripple: float | None = None
    #: The part of ``delay`` that lies after the cell's first register, which is inside a DSP.
    tail: float = 0
    #: Run as late as leaves this many registers before a reader; None for as early as possible.
    lead: int | None = None
    luts: float = 0
    dsps: int = 0
    #: How many of the registers after it a DSP holds.
    inner_registers: int = 0


@dataclass(frozen=True, eq=False)
class Parameter:
    """A reloadable register, which holds the code at ``address`` plus ``addend``."""

    layer: str
    net: Net
    address: int
    code: int
    #: The shape of the code as it is written.
    shape: Shape
    is_bias: bool = False
    addend: int = 0
    #: The code's low bits that are left out: one of ±1 is known by its sign.
    dropped: int = 0


@dataclass(eq=False)
class Circuit:
    """``cells`` are in running order. New ones join ``layer``."""

    family: Family
    style: Style
    layer: str = "input"
    cells: list[Cell] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)

    def add(
        self, name: str, bounds: Bounds, logic: Logic | None, *inputs: Word, **costs: Any
    ) -> Word:
        """The output of a new cell, which must lie within ``bounds`` whenever it matters."""
        if bounds.low == bounds.high:
            return Word.constant(bounds.low)
        (word,) = self.add_many({name: bounds.shape}, logic, *inputs, **costs)
        return word.within(bounds)

    def add_many(
        self, shapes: dict[str, Shape], logic: Logic | None, *inputs: Word, **costs: Any
    ) -> list[Word]:
        nets = [self.net(name, shape) for name, shape in shapes.items()]
        self.cells.append(Cell(layer=self.layer, inputs=inputs, outputs=nets, logic=logic, **costs))
        return [Word.of(net) for net in nets]

    def net(self, name: str, shape: Shape) -> Net:
        return Net(f"{self.layer}_{name}", shape)

    @property
    def has_wide_luts(self) -> bool:
        """Whether the LUT before a carry chain has inputs to spare."""
        return self.family.lut_inputs >= 6

    def gate_luts(self, inputs: int) -> int:
        """For an AND or an OR of so many bits."""
        return -(-(inputs - 1) // (self.family.lut_inputs - 1))
