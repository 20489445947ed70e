"""The buttons, lights and data pins of a simulated stand-alone top."""

from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import FallingEdge, RisingEdge, with_timeout

from sqnet.board.benches.tops import start_clock
from sqnet.graph.design import Design


class Standalone:
    """Each wait raises a `TimeoutError` after several times as long as a sample should take."""

    def __init__(self, dut: Any, design: Design) -> None:
        """Power the board up, which starts its self-test."""
        self._dut = dut
        for pin in (dut.self_test, dut.sw, dut.x_in, dut.valid, dut.start, dut.reset):
            pin.value = 0
        period = start_clock(dut.sysclk, design.details["board"]["clock_mhz"])
        moving = design.input_beats * design.ports.values.count
        moving += design.output_beats * design.ports.output_bits // 8
        cycles = design.timing.startup_cycles + design.timing.latency_cycles + moving
        self._patience_ps = (4 * cycles + 200) * period
        #: Whether results leave as bytes on ``y_out``, and not as a decision on ``class_out``.
        self.streams = hasattr(dut, "y_out")
        self._bytes = bytearray()
        if self.streams:
            cocotb.start_soon(self._listen())

    async def self_test_passes(self) -> bool:
        """Waits for the next self-test to begin and end, and reads its lights."""
        dut = self._dut
        await self._edge(RisingEdge(dut.led_busy))
        await self._edge(FallingEdge(dut.led_busy))
        return (dut.led_pass.value, dut.led_fail.value) == (1, 0)

    async def run(self, codes: np.ndarray) -> int | bytes:
        """One sample's result."""
        dut = self._dut
        await FallingEdge(dut.clk_out)
        dut.start.value = 1
        for code in codes.ravel().tolist():
            dut.valid.value, dut.x_in.value = 1, code % (1 << len(dut.x_in))
            await FallingEdge(dut.clk_out)
        dut.valid.value, dut.start.value = 0, 0
        return await self.result()

    async def result(self) -> int | bytes:
        """Waits for ``done`` to rise: the decision field, or all the result's bytes."""
        self._bytes.clear()
        await self._edge(RisingEdge(self._dut.done))
        return bytes(self._bytes) if self.streams else int(self._dut.class_out.value)

    async def _edge(self, edge: RisingEdge | FallingEdge) -> None:
        await with_timeout(edge, self._patience_ps, "ps")
        await FallingEdge(self._dut.clk_out)

    async def _listen(self) -> None:
        dut = self._dut
        while True:
            await RisingEdge(dut.y_valid)
            await FallingEdge(dut.clk_out)
            while dut.y_valid.value:
                self._bytes.append(int(dut.y_out.value))
                await FallingEdge(dut.clk_out)
