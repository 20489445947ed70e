"""Fixed-point codes to and from the bytes of a stream, lowest first."""

from __future__ import annotations

import numpy as np


def pack(codes: np.ndarray, bits: int, size: int, offset: int = 0) -> np.ndarray:
    """Rows of codes, side by side from bit ``offset``, as rows of ``size`` bytes."""
    rows, count = codes.shape
    packed = np.zeros((rows, size + 8), np.uint8)
    for column in range(count):
        start, shift = divmod(offset + column * bits, 8)
        word = ((codes[:, column] % (1 << bits)) << shift).astype("<i8")
        packed[:, start : start + 8] |= word.view(np.uint8).reshape(rows, 8)
    return packed[:, :size]


def unpack(rows: np.ndarray, offset: int, bits: int, count: int, signed: bool) -> np.ndarray:
    """The codes of one field in rows of bytes."""
    padded = np.pad(rows, ((0, 0), (0, 8)))
    codes = np.empty((len(rows), count), np.int64)
    for column in range(count):
        start, shift = divmod(offset + column * bits, 8)
        word = padded[:, start : start + 8].copy().view("<i8")[:, 0]
        codes[:, column] = (word >> shift) % (1 << bits)
    if signed:
        codes[codes >= 1 << (bits - 1)] -= 1 << bits
    return codes
