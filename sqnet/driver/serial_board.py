"""An sqnet design behind a board's serial port."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .board import BoardError, Driver
from .image import Image
from .protocol import CRC_BYTES, END, RESTART, TRAILER, Command, Status, Trailer, framed, unframed

#: What a port may still hold of an exchange that an earlier program gave up.
STALE_BYTES = 1 << 16
_TRY_AGAIN = "check the cable and try again"


class SerialBoard(Driver):
    """The board on ``port``: a device's name, or an open port like pyserial's.

    ``weights`` is the design's weights image, by default the one beside this driver. ``timeout`` is
    the seconds to wait for the board beyond what the work should take. Each call begins afresh, so
    a failure does no harm to the next.
    """

    def __init__(
        self,
        port: Any,
        weights: str | os.PathLike[str] | Image | None = None,
        *,
        timeout: float = 5,
    ) -> None:
        super().__init__(Image.read(weights or Path(__file__).parent.parent / "weights.npz"))
        if not self._hardware.get("serial"):
            raise BoardError("the design has no serial port; generate it for a board that has one")
        self._link, self.timeout = self._hardware["serial"], timeout
        is_name = isinstance(port, (str, os.PathLike))
        self._device = os.fspath(port) if is_name else None
        self._port: Any = None if is_name else port
        self._received, self._answered = bytearray(), 0

    def __enter__(self) -> SerialBoard:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the device. The next call opens it again."""
        if self._device and self._port:
            port, self._port = self._port, None
            port.close()

    def loaded_tag(self) -> int:
        """The `Image.tag` of the weights on the board, or 0 after a reload that was cut short."""
        with self._session() as tag:
            return tag

    def _exchange(self, samples: np.ndarray) -> np.ndarray:
        size, result_size = samples.shape[1], self._result_bytes()
        results = bytearray()
        with self._session() as tag:
            if not tag:  # A reload was cut short.
                tag = self._write_weights(self._image)
            self._check_tag(tag)
            data = samples.tobytes()
            for start in range(0, len(data), self._link["payload_bytes"]):
                payload = data[start : start + self._link["payload_bytes"]]
                reply, trailer = self._ask(Command.RUN, payload)
                self._check_tag(trailer.tag)
                results += reply
        if len(results) != len(samples) * result_size:
            raise BoardError(
                f"{len(results)} bytes came back for {len(samples)} samples of {size}, "
                f"not {len(samples) * result_size}; {_TRY_AGAIN}"
            )
        return np.frombuffer(results, np.uint8).reshape(len(samples), result_size)

    def _load(self, image: Image) -> None:
        with self._session():
            self._write_weights(image)

    def _write_weights(self, image: Image) -> int:
        link = self._link
        words = image.writes.astype("<i8").reshape(-1, 2, 1).view(np.uint8)
        rows = np.hstack([words[:, 0, : link["address_bytes"]], words[:, 1, : link["data_bytes"]]])
        data = rows.tobytes()
        for start in range(0, len(data), link["payload_bytes"]):
            self._ask(Command.WRITE, data[start : start + link["payload_bytes"]])
        return self._ask(Command.TAG, image.tag.to_bytes(4, "little"))[1].tag

    def _check_tag(self, tag: int) -> None:
        if tag != self._image.tag:
            raise BoardError("the board's weights are not this model's; call load_weights")

    @contextmanager
    def _session(self) -> Iterator[int]:
        """Restarts the board's link, and gives the tag of its weights."""
        try:
            self._open()
            self._received.clear()
            self._answered = 0
            self._port.write(RESTART)
            yield self._ask(Command.HELLO, os.urandom(8))[1].tag
        except TimeoutError:
            raise
        except OSError as error:  # pyserial's own errors too
            self.close()
            raise BoardError(
                f"cannot use the port {self._device or ''}: {error.strerror or error}; "
                "is the board plugged in, and the port free?"
            ) from None

    def _open(self) -> None:
        hardware, baud = self._hardware, self._link["baud"]
        # A byte is ten bits on the line, and may be escaped to two bytes.
        sending = 20 * self._link["payload_bytes"] / baud
        samples = self._link["payload_bytes"] // (hardware["input_beats"] * hardware["input_bytes"])
        limit = self.timeout + sending + 2 * self._seconds(samples)
        if self._port is None:
            import serial

            try:
                self._port = serial.Serial(
                    self._device, baud, timeout=limit, write_timeout=limit, exclusive=True
                )
            except ValueError as error:
                raise BoardError(f"the port {self._device} cannot be set up: {error}") from None
        elif self._port.timeout != limit:
            self._port.timeout = limit

    def _ask(self, command: Command, payload: bytes) -> tuple[bytes, Trailer]:
        request = framed(bytes([command]) + payload)
        echo = zlib.crc32(bytes([command]) + payload)
        self._port.write(request)
        is_first, skipped = command == Command.HELLO, False
        for frame in self._frames(STALE_BYTES + self._longest_reply(len(payload))):
            message = unframed(frame)
            if message is None or len(message) < TRAILER.size:
                if not is_first:
                    raise BoardError(f"the board's reply was damaged on its way; {_TRY_AGAIN}")
                skipped = True
                continue
            trailer = Trailer(*TRAILER.unpack(message[-TRAILER.size :]))
            if is_first and trailer.echo != echo:
                skipped = True
                continue
            self._check(trailer, echo)
            return message[: -TRAILER.size], trailer
        if skipped or self._received:
            raise BoardError(
                f"what came from the port was damaged or cut short; {_TRY_AGAIN}. If it goes on, "
                f"the board holds another design, or one not at {self._link['baud']} baud"
            )
        raise TimeoutError(
            f"the board did not answer in {self._port.timeout:.1f} s; check the cable, and that "
            "this design's bitstream is loaded"
        )

    def _check(self, trailer: Trailer, echo: int) -> None:
        self._check_identity(trailer.identity)
        if trailer.status != Status.DONE:
            raise BoardError(f"a request was damaged on its way to the board; {_TRY_AGAIN}")
        if (trailer.echo, trailer.answered) != (echo, self._answered % 256):
            raise BoardError(f"the board is out of step, as after a restart; {_TRY_AGAIN}")
        self._answered += 1

    def _longest_reply(self, payload_size: int) -> int:
        sample_size = self._hardware["input_beats"] * self._hardware["input_bytes"]
        message = (payload_size // sample_size + 2) * self._result_bytes() + TRAILER.size
        return 2 * (message + CRC_BYTES)

    def _frames(self, most: int) -> Iterator[bytes]:
        """Frames as they come, until the port is silent or has given the ``most`` bytes."""
        while most > 0:
            data = self._port.read(max(self._port.in_waiting, 1))
            if not data:
                return
            most -= len(data)
            self._received += data
            if END in data:
                *frames, self._received = self._received.split(bytes([END]))
                yield from (bytes(frame) for frame in frames if frame)
