"""As much of PYNQ as the driver uses, on a simulated overlay. Call the driver in a `bridge`."""

import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from cocotb.task import resume
from cocotb.triggers import ClockCycles, FallingEdge

from sqnet.board.benches import dma
from sqnet.board.benches.tops import start_clock
from sqnet.graph.design import Design

#: The longest transfer of the block design's DMA.
MAX_TRANSFER = 2**26 - 1
#: The registers never wait for the core, so they answer well within this.
ANSWER_CLOCKS = 16


class Buffer(np.ndarray):
    """Cached: the DMA sees only what was flushed, and its own writes show only on invalidation."""

    memory: np.ndarray
    physical_address: int


class Mmio:
    def __init__(
        self,
        read: Callable[[int], Coroutine[Any, Any, int]],
        write: Callable[[int, int], Coroutine[Any, Any, None]],
    ) -> None:
        self.read, self._write = resume(read), resume(write)

    def write(self, offset: int, data: int) -> None:
        if type(data) is not int or not 0 <= data < 2**32:
            raise ValueError("Data type must be int or bytes.")
        self._write(offset, data)


class Lite:
    """The processor's end of the AXI4-Lite port."""

    def __init__(self, dut: Any) -> None:
        self._dut = dut
        for name in ("awvalid", "wvalid", "arvalid", "awaddr", "araddr", "wdata"):
            getattr(dut, f"s_axi_{name}").value = 0
        dut.s_axi_wstrb.value, dut.s_axi_bready.value, dut.s_axi_rready.value = 0xF, 1, 1

    async def read(self, offset: int) -> int:
        dut = self._dut
        await FallingEdge(dut.aclk)
        dut.s_axi_araddr.value, dut.s_axi_arvalid.value = offset, 1
        await self._answer(dut.s_axi_arready)
        await FallingEdge(dut.aclk)
        dut.s_axi_arvalid.value = 0
        await self._answer(dut.s_axi_rvalid)
        return int(dut.s_axi_rdata.value)

    async def write(self, offset: int, data: int) -> None:
        dut = self._dut
        await FallingEdge(dut.aclk)
        dut.s_axi_awaddr.value, dut.s_axi_wdata.value = offset, data
        dut.s_axi_awvalid.value, dut.s_axi_wvalid.value = 1, 1
        await self._answer(dut.s_axi_awready)
        assert dut.s_axi_wready.value == 1, "the overlay takes an address and its data together"
        await FallingEdge(dut.aclk)
        dut.s_axi_awvalid.value, dut.s_axi_wvalid.value = 0, 0
        await self._answer(dut.s_axi_bvalid)

    async def _answer(self, signal: Any) -> None:
        for _ in range(ANSWER_CLOCKS):
            if signal.value == 1:
                return
            await FallingEdge(self._dut.aclk)
        raise TimeoutError(f"the overlay's {signal._name} never rose, which would hang a processor")


class Channel:
    """Refuses what PYNQ's simple DMA channel refuses, and what would hang it."""

    def __init__(self, mmio: Mmio, limit: int, base: int) -> None:
        self._mmio, self._limit, self._base = mmio, limit, base
        self.start()

    @property
    def idle(self) -> bool:
        return bool(self._status() & dma.IDLE)

    @property
    def error(self) -> bool:
        return bool(self._status() & dma.ERRORS)

    def start(self) -> None:
        self._mmio.write(self._base + dma.CONTROL, dma.RUN)
        self._buffer: Buffer | None = None

    def transfer(self, array: Buffer, start: int = 0, nbytes: int = 0) -> None:
        assert not self._status() & dma.HALTED, "DMA channel not started"
        assert self._buffer is None or self.idle, "DMA channel not idle"
        nbytes = nbytes or array.nbytes
        assert type(nbytes) is int and nbytes <= self._limit and not start
        if self._base == dma.SEND:
            array.memory[:] = array
        self._buffer = array
        self._mmio.write(self._base + dma.ADDRESS, array.physical_address)
        self._mmio.write(self._base + dma.LENGTH, nbytes)

    def wait(self) -> None:
        assert self._buffer is not None and self.idle, "PYNQ could wait for ever here"
        if self._base == dma.RECEIVE:
            self._buffer[:] = self._buffer.memory
        self.transferred = self._mmio.read(self._base + dma.LENGTH)

    def _status(self) -> int:
        return self._mmio.read(self._base + dma.STATUS)


class Pynq:
    """Takes the place of the module ``pynq``.

    It times a transfer out by itself, in simulated time, so give the driver a long ``timeout``.
    """

    def __init__(self, dut: Any, design: Design, max_transfer: int = MAX_TRANSFER) -> None:
        self._dut, self._limit = dut, max_transfer
        dut.aresetn.value = 0
        period = start_clock(dut.aclk, design.details["board"]["clock_mhz"])
        cycles = design.timing.startup_cycles + design.timing.latency_cycles
        self._lite = Lite(dut)
        self.engine = dma.Dma(dut, (2 * cycles + 1000) * period)
        self.Clocks, self.downloads = SimpleNamespace(fclk0_mhz=100.0), 0
        sys.modules["pynq"] = self  # type: ignore[assignment]

    def Overlay(self, bitfile_name: str) -> SimpleNamespace:
        assert isinstance(bitfile_name, str) and Path(bitfile_name).with_suffix(".hwh").is_file()
        self.downloads += 1
        resume(self._reset)()
        mmio = Mmio(self.engine.read, self.engine.write)
        channels = SimpleNamespace(
            mmio=mmio,
            buffer_max_size=self._limit,
            sendchannel=Channel(mmio, self._limit, dma.SEND),
            recvchannel=Channel(mmio, self._limit, dma.RECEIVE),
        )
        accelerator = SimpleNamespace(mmio=Mmio(self._lite.read, self._lite.write))
        blocks = {"dma": channels, "accelerator": accelerator}
        return SimpleNamespace(ip_dict=blocks, **blocks)

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        buffer, memories = np.zeros(shape, dtype).view(Buffer), self.engine.memories
        buffer.physical_address = 0x1000_0000 + (len(memories) << 20)
        buffer.memory = memories[buffer.physical_address] = np.zeros(shape, dtype)
        return buffer

    async def _reset(self) -> None:
        self._dut.aresetn.value = 0
        await self.engine.write(dma.CONTROL, dma.RESET)
        self._dut.aresetn.value = 1
        await ClockCycles(self._dut.aclk, 1)
