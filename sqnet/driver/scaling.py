"""Samples in the layout and on the scale that a model takes. `sqnet.data` uses this too."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from . import columns

#: Fewer samples may all be unusual, and show nothing of their scale by being dark or far out.
ENOUGH_SAMPLES = 10
#: A summary of fewer samples would say too much about each, and too little about the rest.
FEWEST_SUMMARISED = 20
#: A longer vector is a flat image or signal, whose values are judged together.
MOST_COLUMNS = 64
#: Sizes that differ by this factor are on another scale. Signals vary more than the others do.
FACTOR, SIGNAL_FACTOR = 8, 32
#: No group of patients lies this many deviations out, unless it is rarer than 1 in 2,500.
DEVIATIONS = 50


class Spread(TypedDict, total=False):
    """How large a model's inputs usually are."""

    #: Of each column.
    mean: list[float]
    deviation: list[float]
    #: The mean of the samples' largest values: magnitudes, or for pixels shares of white.
    peak: float
    #: The same of the darkest pixels.
    floor: float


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


def as_floats(x: np.ndarray, reader: Mapping[str, Any]) -> np.ndarray:
    """Arranged samples as the model's inputs. Pixels are scaled as those of image files are."""
    if _holds_pixels(x, reader):
        return scaled_pixels(x, reader)
    return x.astype(np.float64 if x.shape[1:3] == (1, 1) else np.float32)


def scaled_pixels(pixels: np.ndarray, reader: Mapping[str, Any]) -> np.ndarray:
    """uint8, uint16 or 0-to-1 pixels, channels last, from the model's black to its white."""
    black, white = ends(reader)
    steps_per_unit = (_full_scale(pixels, reader) / (white - black)).astype(np.float32)
    return pixels.astype(np.float32) / steps_per_unit + black.astype(np.float32)


def summarise(x: np.ndarray, reader: Mapping[str, Any]) -> Spread | None:
    """The `Spread` of a model's inputs, to three digits."""

    def rounded(value: float) -> float:
        return float(f"{value:.3g}")

    if len(x) < FEWEST_SUMMARISED:
        return None
    if reader.get("kind") == "images":
        shares = _shares(x, reader)
        peak, floor = shares.max(axis=1).mean(), shares.min(axis=1).mean()
        return {"peak": rounded(peak), "floor": rounded(floor)}
    rows = x.reshape(len(x), -1)
    if x.shape[1:3] != (1, 1) or rows.shape[1] > MOST_COLUMNS:
        return {"peak": rounded(np.abs(rows).max(axis=1).mean())}
    mean, deviation = rows.mean(axis=0), rows.std(axis=0)
    return {"mean": list(map(rounded, mean)), "deviation": list(map(rounded, deviation))}


def check_scale(x: np.ndarray, reader: Mapping[str, Any]) -> None:
    """Refuse arranged samples that are plainly on another scale than the model's data was."""
    spread: Spread = reader.get("spread") or Spread()
    if not len(x) or reader.get("any_scale"):
        return
    if reader.get("kind") == "images":
        _check_pixels(x, reader, spread)
    elif "mean" in spread:
        _check_columns(x.reshape(len(x), -1).astype(np.float64), reader, spread)
    elif spread.get("peak"):
        peaks = np.abs(x.reshape(len(x), -1).astype(np.float64)).max(axis=1)
        faint = len(x) >= ENOUGH_SAMPLES and 0 < peaks.max() < spread["peak"] / SIGNAL_FACTOR
        if faint or np.median(peaks) > spread["peak"] * SIGNAL_FACTOR:
            raise ValueError(
                f"the data is on another scale: its samples reach about {np.median(peaks):.3g}, "
                f"and those that the model was made for about {spread['peak']:.3g}"
            )


def _check_pixels(x: np.ndarray, reader: Mapping[str, Any], spread: Spread) -> None:
    whole = _holds_pixels(x, reader)
    shares = x.reshape(len(x), -1) / _full_scale(x, reader) if whole else _shares(x, reader)
    peaks, usual, many = shares.max(axis=1), spread.get("peak", 1.0), len(x) >= ENOUGH_SAMPLES
    dark = 0 < peaks.max() < usual / FACTOR
    if x.dtype == np.uint16 and "pixel_bits" in reader and peaks.max() > 1:
        raise ValueError(f"a pixel is {x.max()}, which --pixel-bits {reader['pixel_bits']} exceeds")
    if x.dtype == np.uint16 and "pixel_bits" not in reader:
        twelve_bits = 0 < x.max() < 2**12 and usual > 0.25
        if dark or twelve_bits:
            raise ValueError(
                f"the data is on another scale: its 16-bit pixels reach only {x.max()}; "
                "say how many bits they use with --pixel-bits, as 12"
            )
    # Filters and added noise may overshoot the range a little.
    outside = shares.min() < -0.5 or shares.max() > 2
    # Pixels from 0 to 1 fill only the upper half of a range from -1 to 1.
    signed = ends(reader)[0].max() < 0 and spread.get("floor", 1.0) < 0.25
    upper_half = many and signed and 0 <= x.min() <= x.max() <= 1
    if not whole and (outside or dark or upper_half):
        raise ValueError(
            f"the data is on another scale: it runs from {x.min():.3g} to {x.max():.3g}, but the "
            f"model takes {describe_pixels(reader)}; scale it, or give it as uint8 or uint16"
        )
    if np.median(peaks) > usual * FACTOR > 0 or (whole and dark and many):
        raise ValueError(
            f"the data is on another scale: its pixels reach {np.median(peaks):.1%} of white, "
            f"and those that the model was made for {usual:.1%}"
        )


def _check_columns(rows: np.ndarray, reader: Mapping[str, Any], spread: Spread) -> None:
    mean, deviation = np.array(spread["mean"]), np.array(spread["deviation"])
    middle = np.median(rows, axis=0)
    reach = DEVIATIONS * deviation + np.abs(mean) / 100  # as the mean has only three digits
    far = (deviation > 0) & (np.abs(middle - mean) > reach)
    # A change of unit shows only in a column that stays clear of zero. Zero often means missing.
    steady = (np.abs(mean) > 2 * deviation) & (deviation > 0) & (middle != 0)
    ratio = np.abs(middle / np.where(steady, mean, 1))
    off = far | (steady & ((ratio > FACTOR) | (ratio < 1 / FACTOR)))
    # A few rows may be of patients with an extreme finding, but hardly in most columns.
    needed = 1 if len(rows) >= ENOUGH_SAMPLES else max(3, len(mean) // 2)
    if off.sum() >= needed:
        place, features = int(off.argmax()), reader.get("columns") or ()
        names = [feature.get("name") for feature in features for _ in range(columns.width(feature))]
        name = repr(names[place]) if names and names[place] else f"feature {place + 1}"
        raise ValueError(
            f"the data is on another scale: {name} is about {middle[place]:.3g}, and in the data "
            f"that the model was made for {mean[place]:.3g} ± {deviation[place]:.3g}; "
            "check its units and the order of the columns"
        )


def describe_pixels(reader: Mapping[str, Any]) -> str:
    black, white = ("/".join(f"{value:.4g}" for value in end) for end in ends(reader))
    return f"pixels from {black} to {white}"


def _holds_pixels(x: np.ndarray, reader: Mapping[str, Any]) -> bool:
    return reader.get("kind") == "images" and x.dtype in (np.uint8, np.uint16)


def ends(reader: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """What the model takes for black and for white."""
    return np.array(reader.get("black", [0.0])), np.array(reader.get("white", [1.0]))


def _full_scale(pixels: np.ndarray, reader: Mapping[str, Any]) -> int:
    if pixels.dtype == np.uint16:
        return 2 ** reader.get("pixel_bits", 16) - 1
    return 255 if pixels.dtype == np.uint8 else 1


def _shares(x: np.ndarray, reader: Mapping[str, Any]) -> np.ndarray:
    """A model's inputs as (samples, values) from 0 for black to 1 for white."""
    black, white = (end.astype(np.float32) for end in ends(reader))
    return ((x - black) / (white - black)).reshape(len(x), -1)


def _long(sizes: Sequence[int]) -> tuple[int, ...]:
    """Axes of one element make no difference to the order of values."""
    return tuple(size for size in sizes if size != 1)


def _describe_array(x: np.ndarray) -> str:
    if x.ndim <= 2:
        return f"{x.shape[-1] if x.ndim else 1} features"
    return f"samples of {'×'.join(map(str, x.shape[1:]))}"
