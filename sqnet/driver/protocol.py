"""What passes over a board's serial port. The hardware is built from these same constants.

A frame is a message and its CRC-32, escaped as in SLIP (RFC 1055) and closed by `END`. The host
sends a request, a command and its payload, and waits for the reply, a payload and a `Trailer`.
"""

from __future__ import annotations

import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

END, ESCAPE = 0xC0, 0xDB
#: What follows `ESCAPE` in place of each of those two.
ESCAPED = {ESCAPE: 0xDD, END: 0xDC}
#: No frame holds this. It drops whatever the board is doing, and keeps the weights.
RESTART = bytes([ESCAPE, END])
CRC_BYTES = 4


class Command(IntEnum):
    #: The payload is ignored; a random one makes the reply unlike any earlier one.
    HELLO = 1
    #: Bytes of input beats. The reply has the result bytes of every sample that they complete.
    RUN = 2
    #: Weight writes, each an address and then its data. They clear the tag.
    WRITE = 3
    #: Four bytes that name the loaded weights.
    TAG = 4


class Status(IntEnum):
    DONE = 0
    #: The request failed its checksum, and nothing was done.
    DAMAGED = 1
    UNKNOWN_COMMAND = 2


class Trailer(NamedTuple):
    status: int
    #: The requests answered since the last `RESTART`, before this one, modulo 256.
    answered: int
    #: The request's checksum.
    echo: int
    tag: int
    identity: int


TRAILER = struct.Struct("<BBIIQ")


def framed(message: bytes) -> bytes:
    body = message + zlib.crc32(message).to_bytes(CRC_BYTES, "little")
    for byte, stand_in in ESCAPED.items():
        body = body.replace(bytes([byte]), bytes([ESCAPE, stand_in]))
    return body + bytes([END])


def unframed(frame: bytes) -> bytes | None:
    """The message in the bytes between two `END`s, or None if they are damaged."""
    body = frame
    for byte in (END, ESCAPE):
        body = body.replace(bytes([ESCAPE, ESCAPED[byte]]), bytes([byte]))
    message = body[:-CRC_BYTES]
    return message if framed(message)[:-1] == frame else None
