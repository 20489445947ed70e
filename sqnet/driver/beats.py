"""Fixed-point codes to and from the bytes of a stream, lowest first."""

from __future__ import annotations

import numpy as np

#: Rows packed at a time: few enough that their columns are read from the processor's cache.
BLOCK_ROWS = 4096


def pack(codes: np.ndarray, bits: int, size: int, offset: int = 0) -> np.ndarray:
    """Rows of codes, side by side from bit ``offset``, as rows of ``size`` bytes."""
    packed = np.empty((len(codes), size // 8 + 1), "<u8")
    for first in range(0, len(codes), BLOCK_ROWS):
        rows = slice(first, first + BLOCK_ROWS)
        columns = (codes[rows].astype(np.int64, copy=False) & ((1 << bits) - 1)).view(np.uint64).T
        words = np.zeros(packed[rows].shape[::-1], np.uint64)
        for index, column in enumerate(columns):
            word, shift = divmod(offset + index * bits, 64)
            words[word] |= column << np.uint64(shift)
            if shift + bits > 64:
                words[word + 1] |= column >> np.uint64(64 - shift)
        packed[rows] = words.T
    return packed.view(np.uint8)[:, :size]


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
