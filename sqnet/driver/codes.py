"""Between floats and a design's codes, as the golden model does it.

A format is the fields of `sqnet.graph.formats.Format`, which does not travel to a board.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np


def encode(x: np.ndarray, fmt: Mapping[str, Any], rounding: str) -> np.ndarray:
    if fmt["ties"] == "up":
        steps = np.asarray(x, np.float64) / _step(fmt)
        codes = np.floor(steps + 0.5 if rounding == "nearest" else steps)
    else:
        steps = (np.asarray(x, np.float32) / np.float32(_step(fmt))).astype(np.float64)
        away = np.trunc(steps + np.copysign(0.5, steps))
        codes = np.rint(steps) if fmt["ties"] == "even" else away
    spare = 1 if fmt["narrow"] else 0
    if fmt["signed"]:
        high = 2 ** (fmt["bits"] - 1) - 1
        low = -high - 1 + spare
    else:
        low, high = 0, 2 ** fmt["bits"] - 1 - spare
    return np.clip(codes + fmt["zero"], low, high).astype(np.int64)


def decode(codes: np.ndarray, fmt: Mapping[str, Any]) -> np.ndarray:
    return (codes - float(fmt["zero"])) * _step(fmt)


def _step(fmt: Mapping[str, Any]) -> float:
    return fmt["scale"] * 2.0 ** -fmt["frac"]
