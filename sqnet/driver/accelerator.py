"""An sqnet overlay on a PYNQ board."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .board import BoardError, Driver
from .image import Image

#: The most bytes of one-beat samples in a transfer. Longer batches are split.
BATCH_BYTES = 1 << 20

# The AXI DMA's registers, from its product guide, PG021.
_DMA_CONTROL, _DMA_RESET = 0x00, 1 << 2
_DMA_STATUS = {"send": 0x04, "receive": 0x34}
_DMA_FLAGS = {0: "halted", 1: "idle", 4: "internal error", 5: "slave error", 6: "decode error"}


class Accelerator(Driver):
    """Programs the board with the overlay in ``folder``, by default the one around this driver.

    ``timeout`` is the seconds to wait for the hardware beyond what the work should take.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, timeout: float = 2) -> None:
        import pynq

        folder = Path(__file__).parent.parent if folder is None else Path(folder)
        super().__init__(Image.read(folder / "weights.npz"))
        if "registers" not in self._hardware:
            raise BoardError("the design has no overlay; use SerialBoard")
        self.timeout = timeout
        bitstream = self._bitstream(folder)

        overlay = pynq.Overlay(str(bitstream.absolute()))
        if not {"accelerator", "dma"} <= set(overlay.ip_dict):
            raise BoardError(f"{bitstream.with_suffix('.hwh')} is not of an sqnet overlay")
        self._registers, self._dma = overlay.accelerator.mmio, overlay.dma
        # PYNQ copies Vivado's dividers but not its oscillator rate, so its own choice may be off.
        pynq.Clocks.fclk0_mhz = wanted = self._hardware["clock_mhz"]
        if pynq.Clocks.fclk0_mhz > wanted * 1.001:
            raise BoardError(f"the clock is {pynq.Clocks.fclk0_mhz} MHz, above {wanted} MHz")

        # The core ends a packet with each image's result, so images go one at a time.
        pixels = self._hardware["input_beats"]
        sizes = pixels * self._hardware["input_bytes"], self._result_bytes()
        if max(sizes) > self._dma.buffer_max_size:
            raise BoardError(f"one sample's {max(sizes)} bytes are more than the DMA can move")
        room = min(BATCH_BYTES, self._dma.buffer_max_size) // max(sizes)
        self._batch = max(room, 1) if pixels == 1 else 1
        self._sent, self._received = (
            pynq.allocate((self._batch * size,), np.uint8) for size in sizes
        )
        self._load(self._image)

    def status(self) -> str:
        """The state of both DMA channels and of the core."""
        parts = []
        for channel, offset in _DMA_STATUS.items():
            word = self._dma.mmio.read(offset)
            flags = [name for bit, name in _DMA_FLAGS.items() if word & (1 << bit)]
            parts.append(f"{channel} channel {', '.join(flags) or 'waiting'} ({word:#x})")
        parts.append(f"core {', '.join(self._flags()) or 'busy'}")
        parts.append(f"{self._read('results')} results, {self._read('bad_frames')} bad frames")
        return "; ".join(parts)

    def reset(self) -> None:
        """Drop whatever is under way. The weights stay."""
        # Each can leave words in the other. The DMA's receive side takes four before it is armed,
        # and keeps them until it is reset. So: stop the sending, empty the core, empty the DMA.
        self._reset_dma()
        self._write("control", 1)
        # A write is posted, but a read of the same block waits for it.
        self._read("status")
        self._reset_dma()
        self._dma.sendchannel.start()
        self._dma.recvchannel.start()

    def _reset_dma(self) -> None:
        self._dma.mmio.write(_DMA_CONTROL, _DMA_RESET)
        self._wait("the DMA's reset", lambda: not self._dma.mmio.read(_DMA_CONTROL) & _DMA_RESET)

    def _bitstream(self, folder: Path) -> Path:
        path = folder / f"{self._hardware['top']}.bit"
        for needed in (path, path.with_suffix(".hwh")):
            if not needed.is_file():
                raise FileNotFoundError(f"{needed} is missing; vivado/build.tcl makes it")
        # Reading the registers of a bitstream that has none would hang the processor.
        with path.open("rb") as file:
            found = re.search(rb"UserID=(?:0X)?([0-9A-F]+)", file.read(512), re.IGNORECASE)
        if found and int(found[1], 16) != int(self._hardware["identity"][8:], 16):
            raise BoardError(f"{path} was built for another design; run vivado/build.tcl again")
        return path

    def _check_design(self) -> None:
        if self._read("magic") != self._hardware["magic"]:
            raise BoardError("the board holds another design, which is not an sqnet overlay")
        self._check_identity((self._read("identity_high") << 32) | self._read("identity_low"))

    def _load(self, image: Image) -> None:
        self._check_design()
        self.reset()
        high = 0
        for address, data in image.writes.tolist():
            self._write("weight_address", address)
            if data >> 32 != high:
                self._write("weight_high", high := data >> 32)
            self._write("weight_low", data & 0xFFFFFFFF)
            self._wait("a weight write", lambda: "write_pending" not in self._flags())
        if "write_lost" in self._flags():
            raise BoardError("a weight write was lost: is another program using the overlay?")
        self._write("tag", image.tag)

    def _exchange(self, samples: np.ndarray) -> np.ndarray:
        self._check_design()
        if self._read("tag") != self._image.tag:
            raise BoardError("the board's weights are not this model's; call load_weights")
        # An idle core is not enough: what another program left may be waiting in the DMA.
        self.reset()
        results = np.empty((len(samples), self._result_bytes()), np.uint8)
        for start in range(0, len(samples), self._batch):
            batch = slice(start, start + self._batch)
            self._transfer(samples[batch], results[batch])
        return results

    def _transfer(self, beats: np.ndarray, results: np.ndarray) -> None:
        send, receive = self._dma.sendchannel, self._dma.recvchannel
        self._sent[: beats.size] = beats.ravel()
        moving = (beats.size + results.size) / (self._hardware["clock_mhz"] * 1e6)

        def finished() -> bool:
            if send.error or receive.error:
                raise BoardError(f"the DMA failed: {self.status()}")
            return bool(receive.idle and send.idle)

        try:
            # Receive first, or the results would back up and stop the send.
            receive.transfer(self._received, nbytes=results.size)
            send.transfer(self._sent, nbytes=beats.size)
            # PYNQ's own wait has no time limit, so it is called only once nothing can hold it up.
            self._wait("the transfer", finished, self._seconds(len(results)) + moving)
            send.wait()
            receive.wait()
            if receive.transferred != results.size:
                raise BoardError(f"{receive.transferred} bytes came back, not {results.size}")
        except BaseException:  # an interrupted notebook cell too
            self.reset()
            raise
        results[:] = self._received[: results.size].reshape(results.shape)

    def _wait(self, what: str, done: Callable[[], bool], seconds: float = 0) -> None:
        limit = self.timeout + 2 * seconds
        deadline, late = time.monotonic() + limit, False
        # One more look after the deadline, in case this process was the one held up.
        while not done():
            if late:
                raise TimeoutError(f"{what} did not finish in {limit:.1f} s: {self.status()}")
            late = time.monotonic() > deadline

    def _flags(self) -> list[str]:
        word = self._read("status")
        return [name for bit, name in enumerate(self._hardware["status"]) if word & (1 << bit)]

    def _read(self, name: str) -> int:
        return int(self._registers.read(self._hardware["registers"][name]))

    def _write(self, name: str, value: int) -> None:
        self._registers.write(self._hardware["registers"][name], value)
