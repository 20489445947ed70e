"""Pipeline stages that can collapse to wires, so that one description serves both styles."""

from collections import Counter
from copy import copy

from amaranth import Const, Module, Mux, Signal, Value

from sqnet.constraints.parts import Area

#: Yosys turns a chain of this many flip-flops, or more, into a shift-register LUT.
SHORTEST_SHIFT_REGISTER = 3


class Stages:
    """Makes reset-less registers in ``m``, all named after ``name`` and advanced by ``enable``.

    It also tallies the area of what is built with it. With ``m`` None it only tallies.
    """

    def __init__(
        self, m: Module | None, name: str, *, registered: bool = True, enable: Value | None = None
    ) -> None:
        self.m, self.name, self.registered, self.enable = m, name, registered, enable
        self._cells: Counter[str] = Counter()

    def __call__(
        self, value: Value, what: str, *, absorbed: bool = False, reset: bool = False
    ) -> Signal:
        """``value`` one stage later. An ``absorbed`` register lies inside a DSP or a memory."""
        if not self.registered:
            return self.wire(value, what)
        register = Signal(value.shape(), name=f"{self.name}_{what}", reset_less=not reset)
        self.count(ff=0 if absorbed else len(register))
        if self.m is not None:
            held = value if self.enable is None else Mux(self.enable, value, register)
            self.m.d.sync += register.eq(held)
        return register

    def wire(self, value: Value, what: str) -> Signal:
        wire = Signal(value.shape(), name=f"{self.name}_{what}")
        if self.m is not None:
            self.m.d.comb += wire.eq(value)
        return wire

    def delay(self, value: Value, cycles: int, what: str) -> Value:
        """``value``, ``cycles`` stages later."""
        if not (self.registered and cycles) or isinstance(value, Const):
            return value
        self.tally_delay(len(value), cycles)
        for cycle in range(1, cycles + 1):
            # A shift-register LUT takes 1.5 ns to read. A reset keeps the last register out of it.
            value = self(value, f"{what}_d{cycle}", absorbed=True, reset=cycle == cycles)
        return value

    def named(self, part: str) -> "Stages":
        """The same stages and tally, with ``part`` added to the name."""
        inner = copy(self)
        inner.name = f"{self.name}_{part}"
        return inner

    def tally_delay(self, bits: int, cycles: int) -> None:
        if self.registered and cycles > SHORTEST_SHIFT_REGISTER:
            self.count(lut=bits * -(-cycles // 32), ff=bits)
        elif self.registered:
            self.count(ff=bits * cycles)

    def add(self, area: Area, times: int = 1) -> None:
        self.count(**{name: cells * times for name, cells in vars(area).items()})

    def count(self, **cells: float) -> None:
        """Add to the tally, by the names of `Area`'s fields."""
        self._cells.update(cells)

    @property
    def area(self) -> Area:
        cells = self._cells
        return Area(round(cells["lut"]), round(cells["ff"]), round(cells["dsp"]), cells["bram"])
