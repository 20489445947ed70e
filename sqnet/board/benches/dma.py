"""AMD's AXI DMA in direct register mode (PG021), on the streams of a simulated overlay.

Pins are driven and read on falling edges, and only while a word can move.
"""

from typing import Any

import cocotb
import numpy as np
from cocotb.task import Task
from cocotb.triggers import ClockCycles, Event, FallingEdge, First, RisingEdge, Timer
from cocotb.utils import get_sim_time

SEND, RECEIVE = 0x00, 0x30
CONTROL, STATUS, ADDRESS, LENGTH = 0x00, 0x04, 0x18, 0x28
RUN, RESET = 0x01, 0x04
HALTED, IDLE, INTERNAL_ERROR, DECODE_ERROR, ERRORS = 0x01, 0x02, 0x10, 0x40, 0x70
#: The receive side takes this many words before it is armed, and keeps them until it is reset.
EARLY_WORDS = 4
#: What a register access takes: long enough for those words to arrive.
ACCESS_CLOCKS = 8


class Dma:
    """A status that is read during a transfer comes when that ends, or raises a `TimeoutError`
    once nothing has moved for ``patience_ps``. So polling costs no more than waiting."""

    def __init__(self, dut: Any, patience_ps: int) -> None:
        self._dut, self._patience_ps = dut, patience_ps
        self.memories: dict[int, np.ndarray] = {}
        #: The (channel, bytes) of each transfer, in the order that they were started.
        self.transfers: list[tuple[int, int]] = []
        #: Faults to inject: transfers that never end, and a status with which the next one does.
        self.stuck, self.fault = False, 0
        self._tasks: list[Task[None]] = []
        self._destination: np.ndarray | None
        self._changed, self._moved_ps = Event(), 0.0
        self._reset()

    async def read(self, offset: int) -> int:
        await ClockCycles(self._dut.aclk, ACCESS_CLOCKS)
        is_status = offset in (SEND + STATUS, RECEIVE + STATUS)
        while is_status and self._is_working() and not self.stuck:
            if get_sim_time("ps") - self._moved_ps > self._patience_ps:
                raise TimeoutError("the overlay's streams have stopped in the middle of a transfer")
            self._changed.clear()
            await First(self._changed.wait(), Timer(self._patience_ps, "ps"))
        return self._registers.get(offset, 0)

    async def write(self, offset: int, data: int) -> None:
        await ClockCycles(self._dut.aclk, ACCESS_CLOCKS)
        await FallingEdge(self._dut.aclk)
        channel = RECEIVE if offset >= RECEIVE else SEND
        self._registers[offset] = data
        if offset == channel + CONTROL and data & RESET:
            self._reset()
        elif offset == channel + CONTROL and data & RUN:
            self._registers[channel + STATUS] &= ~HALTED
        elif offset == channel + LENGTH:
            self.transfers.append((channel, data))
            self._registers[channel + STATUS] = 0
            memory = self.memories[self._registers[channel + ADDRESS]]
            assert data <= len(memory), "the transfer is longer than its buffer"
            self._moved_ps = get_sim_time("ps")
            self._busy.add(channel)
            if channel == SEND:
                self._tasks.append(cocotb.start_soon(self._send(memory[:data].tobytes())))
            elif not self.stuck:
                self._destination = memory[:data]
                self._deliver()
                self._room.set()

    def _is_working(self) -> bool:
        """Whether a result is on its way. With none awaited, a send may rightly stall."""
        return RECEIVE in self._busy and self._has_sent

    def _reset(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._registers = {SEND + STATUS: HALTED, RECEIVE + STATUS: HALTED}
        self._busy: set[int] = set()
        self._has_sent = False
        #: The received words that no transfer has taken yet, each with its tlast.
        self._words: list[tuple[int, bool]] = []
        self._destination = None
        self._room = Event()
        self._dut.s_axis_tvalid.value = 0
        self._tasks = [cocotb.start_soon(self._receive())]

    def _end(self, channel: int, status: int) -> None:
        self._registers[channel + STATUS] = status
        self._busy.discard(channel)
        self._changed.set()

    async def _send(self, data: bytes) -> None:
        dut, self._has_sent = self._dut, True
        for start in range(0, len(data), 4):
            word = data[start : start + 4]
            dut.s_axis_tdata.value = int.from_bytes(word, "little")
            dut.s_axis_tkeep.value = (1 << len(word)) - 1
            dut.s_axis_tlast.value = start + 4 >= len(data)
            dut.s_axis_tvalid.value = 1
            await until_high(dut.aclk, dut.s_axis_tready)
            await FallingEdge(dut.aclk)
            self._moved_ps = get_sim_time("ps")
        dut.s_axis_tvalid.value = 0
        self._end(SEND, IDLE)

    async def _receive(self) -> None:
        dut = self._dut
        while True:
            has_room = self._destination is not None or len(self._words) < EARLY_WORDS
            dut.m_axis_tready.value = has_room
            if has_room:
                await until_high(dut.aclk, dut.m_axis_tvalid)
                self._words.append((int(dut.m_axis_tdata.value), bool(dut.m_axis_tlast.value)))
                self._moved_ps = get_sim_time("ps")
                if dut.m_axis_tlast.value:
                    self._deliver()
                await FallingEdge(dut.aclk)
            else:
                self._room.clear()
                await self._room.wait()

    def _deliver(self) -> None:
        """End the armed transfer, if a whole packet has come."""
        ends = [place for place, (_, last) in enumerate(self._words, 1) if last]
        memory = self._destination
        if memory is None or not ends:
            return
        packet, self._words = self._words[: ends[0]], self._words[ends[0] :]
        data = np.array([word for word, _ in packet], "<u4").view(np.uint8)
        memory[: len(data)] = data[: len(memory)]
        self._registers[RECEIVE + LENGTH] = len(data)
        status = IDLE if len(data) <= len(memory) else HALTED | INTERNAL_ERROR
        self._end(RECEIVE, self.fault or status)
        self._destination, self._has_sent, self.fault = None, False, 0


async def until_high(clock: Any, signal: Any) -> None:
    """From one falling edge of ``clock`` to the first at which ``signal`` is high."""
    while signal.value != 1:
        await RisingEdge(signal)
        await FallingEdge(clock)
