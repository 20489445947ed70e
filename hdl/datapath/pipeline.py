"""A scheduled circuit as Amaranth modules, one for each layer, and what that costs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from amaranth import Module, Signal, Value

from sqnet.constraints.area import Area
from sqnet.hdl.datapath.circuit import Cell, Circuit
from sqnet.hdl.datapath.schedule import Schedule
from sqnet.hdl.datapath.words import Net, Word

#: Yosys turns a chain of this many flip-flops, or more, into a shift-register LUT.
SHORTEST_SHIFT_REGISTER = 3
#: A DSP has this many registers before its multiplier.
DSP_INPUT_REGISTERS = 2


class Pipeline:
    """Builds every cell into its layer's module. A net's registers go beside its cell.

    ``registers`` hold the circuit's parameters.
    """

    def __init__(
        self, circuit: Circuit, schedule: Schedule, registers: Mapping[Net, Signal]
    ) -> None:
        self._schedule = schedule
        self.modules: defaultdict[str, Module] = defaultdict(Module)
        #: Each net's signal, and then that signal one, two or more clocks later.
        self._signals: dict[Net, list[Signal]] = {}
        for net in schedule.drivers:
            self._signals[net] = [Signal(net.shape, name=net.name)]
        for net, register in registers.items():
            self._signals[net] = [register]
        self._reads = {
            (bit.net, stage)
            for cell, stage in schedule.stages.items()
            for word in cell.inputs
            for bit in word.bits
        }
        for cell in circuit.cells:
            if cell.logic:
                m, stage = self.modules[cell.layer], schedule.stages[cell]
                values = cell.logic(m, *(self.value(word, stage) for word in cell.inputs))
                values = values if isinstance(values, list) else [values]
                for net, value in zip(cell.outputs, values, strict=True):
                    m.d.comb += self.signal(net).eq(value)

    def signal(self, net: Net) -> Signal:
        return self._signals[net][0]

    def value(self, word: Word, stage: int) -> Value:
        return word.value(lambda net: self._delayed(net, stage))

    def ready(self, words: Iterable[Word]) -> int:
        """The first stage that has all of ``words``."""
        nets = {bit.net for word in words for bit in word.bits if bit.net}
        return max((self._schedule.stage(net) or 0 for net in nets), default=0)

    def _delayed(self, net: Net, stage: int) -> Signal:
        made, signals = self._schedule.stage(net), self._signals[net]
        if made is None:
            return signals[0]
        clocks = stage - made
        while (depth := len(signals)) <= clocks:
            # A shift-register LUT takes 1.5 ns to read. A reset keeps the last register out of it.
            reset = depth >= SHORTEST_SHIFT_REGISTER and (net, made + depth) in self._reads
            later = Signal(net.shape, name=f"{net.name}_d{depth}", reset_less=not reset)
            self.modules[self._schedule.drivers[net].layer].d.sync += later.eq(signals[-1])
            signals.append(later)
        return signals[clocks]


def live_cells(circuit: Circuit) -> list[Cell]:
    """Those that reach the result. Synthesis drops the rest: a neuron behind zero weights, say."""
    needed: set[Net | None] = set()
    cells = []
    for cell in reversed(circuit.cells):
        if not cell.outputs or not needed.isdisjoint(cell.outputs):
            needed.update(bit.net for word in cell.inputs for bit in word.bits)
            cells.append(cell)
    return cells


def pipeline_area(circuit: Circuit, schedule: Schedule) -> Area:
    cells, family = live_cells(circuit), circuit.family
    #: For each bit, how many clocks it waits outside DSPs.
    waits: dict[tuple[Net, int], int] = {}
    for cell in cells if schedule.latency > 1 else ():
        inside = DSP_INPUT_REGISTERS if cell.dsps and family.dsp.packed else 0
        for net, place, _ in (bit for word in cell.inputs for bit in word.bits):
            if net and (driver := schedule.drivers.get(net)):
                clocks = schedule.stages[cell] - schedule.stages[driver]
                clocks -= driver.inner_registers + inside
                waits[net, place] = max(waits.get((net, place), 0), clocks)
    luts, ffs = sum(cell.luts for cell in cells), 0
    # A carry chain cannot invert its bases nor, with four-input LUTs, its other operands.
    chains = [cell.inputs for cell in cells if cell.ripple is not None]
    plain = [word for words in chains for word in (words[::2] if circuit.has_wide_luts else words)]
    luts += len({bit for word in plain for bit in word.bits if bit.net and bit.inverted})
    for clocks in waits.values():
        if family.shift_register_depth and clocks > SHORTEST_SHIFT_REGISTER:
            luts += -(-(clocks - 1) // family.shift_register_depth)
            clocks = 1
        ffs += clocks
    return Area(lut=round(luts), ff=ffs, dsp=sum(cell.dsps for cell in cells))
