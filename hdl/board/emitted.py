"""The emitted core as a component, so that a top is built around the Verilog that was verified."""

from amaranth import ClockSignal, Instance, Module, ResetSignal, Signal
from amaranth.lib.wiring import Out

from sqnet.graph.design import Design
from sqnet.hdl.core import Core
from sqnet.hdl.verilog import core_ports


class EmittedCore(Core):
    """An instance of ``design``'s top module. ``flush`` resets it too."""

    def __init__(self, design: Design) -> None:
        super().__init__(design.graph, design.weight_map)
        self._top = design.top
        self.flush = Signal()

    def elaborate(self, platform: None) -> Module:
        m = Module()
        wires = [
            ("o" if flow == Out else "i", name, value)
            for name, (flow, value) in core_ports(self).items()
        ]
        m.submodules.core = Instance(
            self._top, *wires, i_aclk=ClockSignal(), i_aresetn=~(ResetSignal() | self.flush)
        )
        return m
