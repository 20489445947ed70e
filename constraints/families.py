"""FPGA families: the geometry of their DSPs, memories and LUTs, and how to synthesise for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from sqnet.constraints.area import Area
from sqnet.constraints.reading import build, locate, names, read_table
from sqnet.graph.errors import InputError


@dataclass(frozen=True)
class Dsp:
    """One hard multiplier. Widths are those of signed operands."""

    a_bits: int
    b_bits: int
    #: The adder before operand A, and the one after the product; 0 where none can be inferred.
    pre_adder_bits: int
    accumulator_bits: int
    #: A sum passes from one DSP to the next of its column with no LUTs.
    cascade: bool
    #: Yosys packs registers and those adders into the DSP. Otherwise it counts them as fabric.
    packed: bool


@dataclass(frozen=True)
class Shape:
    """A memory primitive with one write and one read port.

    Its ``cost`` is in LUTs for LUT RAM, and otherwise in the unit of `Area.bram` or `Area.uram`.
    """

    depth: int
    width: int
    cost: float


@dataclass(frozen=True)
class Ram:
    """A kind of memory. It has no ``shapes`` in a family that lacks it."""

    shapes: tuple[Shape, ...] = ()
    #: Separately written columns share a primitive only at multiples of one of these widths.
    column_bits: tuple[int, ...] = ()
    #: The bitstream can set its contents.
    initialised: bool = True
    #: The least depth of a shape that has two read ports; 0 where none has.
    two_port_depth: int = 0


@dataclass(frozen=True)
class Attributes:
    """The Verilog attributes that ask for each mapping."""

    dsp: Mapping[str, str] = field(default_factory=dict)
    lut_product: Mapping[str, str] = field(default_factory=dict)
    block_ram: Mapping[str, str] = field(default_factory=dict)
    lut_ram: Mapping[str, str] = field(default_factory=dict)
    uram: Mapping[str, str] = field(default_factory=dict)
    registers: Mapping[str, str] = field(default_factory=dict)
    block_rom: Mapping[str, str] = field(default_factory=dict)
    lut_rom: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Family:
    """There is one object for each family, so it can key a cache."""

    name: str
    title: str
    #: The tools that make a bitstream: Vivado, or nextpnr for that architecture.
    flow: Literal["vivado", "ecp5", "ice40"]
    #: The Yosys command, without its ``-top``.
    synthesis: str
    lut_inputs: int
    #: Stages of a shift register in one LUT; 0 where each stage is a flip-flop.
    shift_register_depth: int
    #: The shares of a part's LUTs and flip-flops that a design may take and still be routed.
    lut_share: float
    ff_share: float
    #: A board's clock unless one is asked for, and the most that may be asked for.
    default_mhz: float
    max_mhz: float
    #: A routed period over the logic delay that the same Verilog has on the 7 series.
    period_factor: float
    dsp: Dsp
    block_ram: Ram
    attributes: Attributes
    #: What each cell of a netlist takes, by a pattern of its type.
    cells: Mapping[str, Area]
    lut_ram: Ram = Ram()
    uram: Ram = Ram()

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return family, (self.name,)

    def __repr__(self) -> str:
        return f"family({self.name!r})"


@cache
def family(name: str) -> Family:
    if name not in names("family"):
        raise InputError(f"'family' must be one of {', '.join(names('family'))}, not {name!r}")
    path = locate("family", name)
    return build(Family, read_table(path), path)
