"""Samples in the layout and on the scale that a model takes. `sqnet.data` uses this too."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def arranged(x: np.ndarray, shape: Sequence[int], layout: str | None) -> np.ndarray:
    """One sample or several, flat or with channels first or last, as (n, *``shape``).

    Where the sizes do not tell the layout, it is the source model's own, ``layout``.
    """
    height, width, channels = shape
    size = math.prod(shape)
    got = _long(x.shape if x.size == size else x.shape[1:])
    first, last = _long((channels, height, width)), _long(shape)
    flat = len(got) <= 1 or height * width == 1
    if math.prod(got) != size or not (flat or got in (first, last)):
        raise ValueError(f"the model takes {describe(shape)}, but x has {_describe_array(x)}")
    either = flat or first == last
    channels_first = layout == "channels_first" if either else got == first
    if channels_first:
        return x.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
    return x.reshape(-1, height, width, channels)


def describe(shape: Sequence[int]) -> str:
    height, width, channels = shape
    if height * width == 1:
        return f"{channels} features"
    if height == 1:
        return f"signals of {width} steps and {channels} channels"
    return f"images of {height}×{width}×{channels}"


def holds_pixels(x: np.ndarray, reader: Mapping[str, Any]) -> bool:
    """Whether an array is to be scaled as an image file is. Others are the model's inputs."""
    return reader.get("kind") == "images" and x.dtype in (np.uint8, np.uint16)


def scaled_pixels(pixels: np.ndarray, reader: Mapping[str, Any]) -> np.ndarray:
    """uint8 or uint16 pixels, channels last, from the model's black to its white."""
    black, white = np.array(reader.get("black", 0.0)), np.array(reader.get("white", 1.0))
    bits = 8 if pixels.dtype == np.uint8 else reader.get("pixel_bits", 16)
    full_scale = 2**bits - 1
    if bits not in (8, 16) and pixels.max(initial=0) > full_scale:
        raise ValueError(f"a pixel is {pixels.max()}, which needs more than {bits} --pixel-bits")
    steps_per_unit = (full_scale / (white - black)).astype(np.float32)
    return pixels.astype(np.float32) / steps_per_unit + black.astype(np.float32)


def _long(sizes: Sequence[int]) -> tuple[int, ...]:
    """Axes of one element make no difference to the order of values."""
    return tuple(size for size in sizes if size != 1)


def _describe_array(x: np.ndarray) -> str:
    if x.ndim <= 2:
        return f"{x.shape[-1] if x.ndim else 1} features"
    return f"samples of {'×'.join(map(str, x.shape[1:]))}"
