"""A serial port on the pins of a simulated serial top."""

from typing import Any

import cocotb
from cocotb.task import resume
from cocotb.triggers import Event, FallingEdge, First, Timer

from sqnet.board.benches.tops import start_clock
from sqnet.graph.design import Design

#: Clocks for the PLL's stand-in to lock, and for the reset to end.
STARTUP_CLOCKS = 20


class PinPort:
    """As much of a pyserial port as `SerialBoard` uses. Call the driver in a `bridge`.

    ``timeout`` is in simulated seconds, so give the driver a small one.
    """

    def __init__(self, dut: Any, baud: float) -> None:
        self._dut, self._bit_ps = dut, round(1e12 / baud)
        self._arrived = Event()
        self.received = bytearray()
        self.timeout = 1e-3

    @classmethod
    async def start(cls, dut: Any, design: Design, *, baud_error: float = 0) -> "PinPort":
        board = design.details["board"]
        port = cls(dut, board["serial"]["baud"] * (1 + baud_error))
        dut.uart_rx.value = 1
        # A PLL's stand-in passes its input on.
        start_clock(dut.sysclk, board["clock_mhz"] if board["pll"] else board["oscillator_mhz"])
        await Timer(round(STARTUP_CLOCKS * 1e6 / board["clock_mhz"]), "ps")
        cocotb.start_soon(port._listen())
        return port

    @property
    def in_waiting(self) -> int:
        return len(self.received)

    def write(self, data: bytes) -> None:
        resume(self.send)(data)

    def read(self, size: int) -> bytes:
        return resume(self.receive)(size, self.timeout)

    async def send(self, data: bytes) -> None:
        for byte in data:
            for level in (0, *((byte >> bit) & 1 for bit in range(8)), 1):
                self._dut.uart_rx.value = level
                await Timer(self._bit_ps, "ps")

    async def receive(self, size: int, seconds: float) -> bytes:
        """Up to ``size`` bytes, as soon as there are any."""
        if not self.received:
            self._arrived.clear()
            await First(self._arrived.wait(), Timer(round(seconds * 1e12), "ps"))
        data, self.received = self.received[:size], self.received[size:]
        return bytes(data)

    async def _listen(self) -> None:
        line = self._dut.uart_tx
        while True:
            await FallingEdge(line)
            await Timer(self._bit_ps // 2, "ps")
            byte = 0
            for bit in range(8):
                await Timer(self._bit_ps, "ps")
                byte |= int(line.value) << bit
            await Timer(self._bit_ps, "ps")
            assert line.value == 1, "a byte on uart_tx has no stop bit"
            self.received.append(byte)
            self._arrived.set()
