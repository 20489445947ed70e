"""Compiling a board's top with its core, and clocking it."""

from pathlib import Path
from typing import Any

from cocotb.clock import Clock

from sqnet.graph.design import Design
from sqnet.hdl.board.registers import AXI_LITE
from sqnet.verification import runner

PRIMITIVES = Path(__file__).with_name("primitives.v")

_STREAM = ("tdata", "tkeep", "tlast", "tvalid", "tready")
#: The ports of each kind of top.
PORTS = {
    "serial": ["sysclk", "uart_rx", "uart_tx"],
    "overlay": ["aclk", "aresetn"]
    + [f"s_axi_{name}" for name in AXI_LITE.members]
    + [f"{side}_axis_{name}" for side in "sm" for name in _STREAM],
    "standalone": [
        *("sysclk", "reset", "self_test", "sw", "x_in", "valid", "start", "clk_out", "done"),
        *("class_out", "y_*", "led*"),
    ],
}


def build_top(
    design: Design, kind: str, *, sim: str | None = None, long: bool = False
) -> runner.Build:
    board = design.details["board"]
    sources = [*design.source_paths, design.folder / board["tops"][kind]]
    defines = []
    if kind != "overlay":
        sources.append(PRIMITIVES)
        defines.append(f"SQNET_OSCILLATOR_MHZ={board.get('oscillator_mhz', 0)}")
    if kind == "serial":  # Its baud rate depends on the clock.
        defines.append(f"SQNET_MHZ={board['clock_mhz']}")
    top = f"{design.top}_{kind}"
    return runner.build(sources, top, sim=sim, long=long, visible=PORTS[kind], defines=defines)


def start_clock(pin: Any, mhz: float) -> int:
    """Gives the period in ps."""
    period = 2 * round(500_000 / mhz)
    Clock(pin, period, unit="ps", impl="gpi").start(start_high=False)
    return period
