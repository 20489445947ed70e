"""A top's clock, reset and slow inputs: the only vendor primitives in sqnet."""

import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import assert_never

from amaranth import ClockDomain, ClockSignal, Const, Instance, Module, Signal, Value

from sqnet.constraints.boards import Board

#: A rate may exceed the one asked for by this much, so that 166.66 means 6 ns.
ROUNDING = 1.0001


@dataclass(frozen=True)
class Mmcm:
    """AMD's clock manager (UG472). Long periods take two of its dividers in a row."""

    oscillator_mhz: float
    multiply: int
    first_divide: int
    second_divide: int

    @classmethod
    def at_most(cls, oscillator_mhz: float, mhz: float) -> "Mmcm":
        # An inner rate near 1 GHz is in range on every part, and gives periods in whole ns.
        multiply = min(round(1000 / oscillator_mhz), 64)
        least = oscillator_mhz * multiply / (mhz * ROUNDING)
        pairs = [pair for pair in product(range(1, 129), repeat=2) if math.prod(pair) >= least]
        return cls(oscillator_mhz, multiply, *min(pairs, key=math.prod))

    @property
    def mhz(self) -> float:
        return self.oscillator_mhz * self.multiply / (self.first_divide * self.second_divide)

    def build(self, m: Module, sysclk: Signal, clock: Signal, reset: Value) -> Value:
        feedback, locked = Signal(), Signal()
        names = [f"CLKOUT{n}" for n in range(7)] + [f"CLKOUT{n}B" for n in range(4)] + ["CLKFBOUTB"]
        outputs = {f"o_{name}": Signal(name=name.lower()) for name in names}
        m.submodules.mmcm = Instance(
            "MMCME2_BASE",
            p_CLKIN1_PERIOD=round(1000 / self.oscillator_mhz, 3),
            p_CLKFBOUT_MULT_F=float(self.multiply),
            p_CLKOUT4_CASCADE="TRUE" if self.first_divide > 1 else "FALSE",
            p_CLKOUT6_DIVIDE=self.first_divide,
            p_CLKOUT4_DIVIDE=self.second_divide,
            i_CLKIN1=sysclk,
            i_CLKFBIN=feedback,
            i_PWRDWN=0,
            # Only after a loss of lock: an unsteady clock could upset the weights.
            i_RST=reset & ~locked,
            o_CLKFBOUT=feedback,
            o_LOCKED=locked,
            **outputs,
        )
        m.submodules.clock_buffer = Instance("BUFG", i_I=outputs["o_CLKOUT4"], o_O=clock)
        return locked


@dataclass(frozen=True)
class Divider:
    """The oscillator itself, or a counter on it: for rates that a Lattice PLL does not reach."""

    oscillator_mhz: float
    divide: int

    @property
    def mhz(self) -> float:
        return self.oscillator_mhz / self.divide

    def build(self, m: Module, sysclk: Signal, clock: Signal, reset: Value) -> Value:
        if self.divide == 1:
            m.d.comb += clock.eq(sysclk)
            return Const(1)
        m.domains.oscillator = oscillator = ClockDomain(reset_less=True)
        phase, divided = Signal(range(self.divide)), Signal()
        m.d.comb += [oscillator.clk.eq(sysclk), clock.eq(divided)]
        m.d.oscillator += [phase.eq(phase + 1), divided.eq(phase >= self.divide // 2)]
        with m.If(phase == self.divide - 1):
            m.d.oscillator += phase.eq(0)
        return Const(1)


@dataclass(frozen=True)
class Ecp5Pll:
    """The ECP5's PLL (FPGA-TN-02200), fed back from its output."""

    oscillator_mhz: float
    divide: int
    multiply: int

    @classmethod
    def all(cls, oscillator_mhz: float) -> Iterator["Ecp5Pll"]:
        """The data sheet promises its jitter only where the phase detector has 10 MHz or more."""
        for divide, multiply in product(range(1, int(oscillator_mhz / 10) + 1), range(1, 41)):
            yield cls(oscillator_mhz, divide, multiply)

    @property
    def mhz(self) -> float:
        return self.oscillator_mhz * self.multiply / self.divide

    def build(self, m: Module, sysclk: Signal, clock: Signal, reset: Value) -> Value:
        locked = Signal()
        # The inner rate must lie from 400 to 800 MHz.
        output_divide = round(600 / self.mhz)
        unused = ["RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC", "ENCLKOP"]
        idle_high = ["PHASEDIR", "PHASESTEP", "PHASELOADREG"]
        m.submodules.pll = Instance(
            "EHXPLLL",
            *(("i", name, Const(0)) for name in unused),
            *(("i", name, Const(1)) for name in idle_high),
            # The loop filter's settings are those that Project Trellis's ecppll gives.
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=self.divide,
            p_CLKFB_DIV=self.multiply,
            p_CLKOP_DIV=output_divide,
            p_CLKOP_CPHASE=output_divide - 1,
            p_CLKOP_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            i_CLKI=sysclk,
            i_CLKFB=clock,
            o_CLKOP=clock,
            o_LOCK=locked,
        )
        return locked


@dataclass(frozen=True)
class Ice40Pll:
    """The iCE40's PLL (FPGA-TN-02052), with simple feedback."""

    oscillator_mhz: float
    divide: int
    multiply: int
    halvings: int
    on_pad: bool

    @classmethod
    def all(cls, oscillator_mhz: float, *, on_pad: bool) -> Iterator["Ice40Pll"]:
        for divide, multiply, halvings in product(range(1, 17), range(1, 129), range(1, 7)):
            detector = oscillator_mhz / divide
            pll = cls(oscillator_mhz, divide, multiply, halvings, on_pad)
            if 10 <= detector <= 133 and 533 <= detector * multiply <= 1066 and pll.mhz >= 16:
                yield pll

    @property
    def mhz(self) -> float:
        return self.oscillator_mhz * self.multiply / (self.divide << self.halvings)

    def build(self, m: Module, sysclk: Signal, clock: Signal, reset: Value) -> Value:
        locked = Signal()
        # The loop filter has a setting for each of these ranges of the phase detector's rate.
        filter_range = bisect([0, 17, 26, 44, 66, 101], self.oscillator_mhz / self.divide)
        m.submodules.pll = Instance(
            "SB_PLL40_PAD" if self.on_pad else "SB_PLL40_CORE",
            ("i", "PACKAGEPIN" if self.on_pad else "REFERENCECLK", sysclk),
            p_FEEDBACK_PATH="SIMPLE",
            p_DIVR=self.divide - 1,
            p_DIVF=self.multiply - 1,
            p_DIVQ=self.halvings,
            p_FILTER_RANGE=filter_range,
            i_RESETB=1,
            i_BYPASS=0,
            o_PLLOUTGLOBAL=clock,
            o_LOCK=locked,
        )
        return locked


ClockSource = Mmcm | Divider | Ecp5Pll | Ice40Pll


def clock_source(board: Board, mhz: float) -> ClockSource:
    """The fastest clock that ``board`` can make at or under ``mhz``."""
    oscillator = board.oscillator_mhz
    sources: list[ClockSource] = [Divider(oscillator, math.ceil(oscillator / (mhz * ROUNDING)))]
    match flow := board.part.family.flow:
        case "vivado":
            return Mmcm.at_most(oscillator, mhz)
        case "ecp5":
            sources += Ecp5Pll.all(oscillator)
        case "ice40":
            sources += Ice40Pll.all(oscillator, on_pad=board.pll_pad)
        case _:
            assert_never(flow)
    slow_enough = [source for source in sources if source.mhz <= mhz * ROUNDING]
    return max(slow_enough, key=lambda source: source.mhz)


def run_from(m: Module, source: ClockSource, sysclk: Signal, reset: Signal | None = None) -> None:
    """Make ``m``'s sync domain. It is in reset until the clock is steady, and on ``reset``."""
    m.domains.sync = sync = ClockDomain()
    steady, running = Signal(), Signal(reset_less=True)
    m.d.comb += steady.eq(source.build(m, sysclk, sync.clk, Const(0) if reset is None else reset))
    pressed = Const(0) if reset is None else synchronised(m, reset)
    m.d.sync += running.eq(synchronised(m, steady) & ~pressed)
    m.d.comb += sync.rst.eq(~running)


def forward_clock(m: Module, pin: Signal) -> None:
    m.submodules.forward_clock = Instance(
        "ODDR", i_C=ClockSignal(), i_CE=1, i_D1=1, i_D2=0, i_R=0, i_S=0, o_Q=pin
    )


def synchronised(m: Module, pin: Signal) -> Value:
    """``pin`` after two flip-flops."""
    value = pin
    for name in (f"{pin.name}_meta", f"{pin.name}_sync"):
        stage = Signal.like(pin, name=name, reset_less=True, attrs={"ASYNC_REG": "TRUE"})
        m.d.sync += stage.eq(value)
        value = stage
    return value
