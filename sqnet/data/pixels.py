"""What a model takes for black and for white: as the user says, or as the model or data shows."""

from dataclasses import replace

import numpy as np

from sqnet.data.options import Reading, numbers
from sqnet.driver.scaling import FACTOR, describe_pixels, ends
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.reader import Reader
from sqnet.support.progress import log

UNIT, SIGNED, BYTE = (0.0, 1.0), (-1.0, 1.0), (0.0, 255.0)
ASK = (
    "give --input-range, as 0,1 or 0,255 or -1,1, "
    "or --input-mean and --input-std, as the model was trained"
)


def with_options(reader: Reader, reading: Reading, model: Model | None) -> Reader:
    """``reader`` as the options about images change it."""
    if (window := reading.get("window")) is not None:
        level, width = numbers(window, "--window", [2], "-600,1500").tolist()
        if width <= 0:
            raise InputError(f"a window is a level and a width above zero, not {window}")
        reader = replace(reader, window=[level, width])
    if (bits := reading.get("pixel_bits")) is not None:
        if bits not in range(1, 17):
            raise InputError(f"--pixel-bits is from 1 to 16, not {bits}")
        reader = replace(reader, pixel_bits=int(bits))
    if all(reading.get(name) is None for name in ("input_range", "input_mean", "input_std")):
        return reader
    if model is None:
        raise InputError("a new model takes pixels from 0 to 1, so it needs no input scale")
    shape = model.graph.input_shape
    if shape.pixels == 1 and reader.kind == "table":
        raise InputError("an input scale is for pixels, but the model takes a table's rows")
    black, white = _given(reading, shape.channels)
    given = replace(reader, kind="images", black=black.tolist(), white=white.tolist())
    if disagree(reader, given):
        raise InputError(
            f"the model is known to take {describe_pixels(reader)}; give no other scale"
        )
    return given


def disagree(one: Reader, other: Reader) -> bool:
    """Whether both know their scale of pixels, and it is not the same."""
    known = one.kind == other.kind == "images"
    return known and not all(map(np.allclose, ends(one), ends(other)))


def for_files(reader: Reader, model: Model | None) -> Reader:
    """``reader`` with the scale that image files get. A guess would be a wrong answer."""
    if model is None or reader.kind == "images":
        return replace(reader, kind="images")
    if reader.kind == "arrays":
        raise InputError("the model was trained on arrays with a scale of their own; give an .npz")
    if (shown := shown_by_model(model)) is None:
        raise InputError(f"the model does not show on what scale it takes pixels: {ASK}")
    reader = _with_range(reader, shown)
    log.info("input: %s, as the model shows", describe_pixels(reader))
    return reader


def for_arrays(reader: Reader, x: np.ndarray, model: Model) -> Reader:
    """``reader`` with the scale that an imported model's own inputs ``x`` are plainly on."""
    low, high = float(x.min()), float(x.max())
    shown = shown_by_model(model)
    if shown and shown != BYTE and high > FACTOR:
        raise InputError(
            f"the data reaches {high:g}, but the model seems to take pixels from {shown[0]:g} to "
            f"{shown[1]:g}; say what it takes with --input-range, which also scales uint8 arrays"
        )
    if x.dtype in (np.uint8, np.uint16):
        return _with_range(reader, (0.0, float(np.iinfo(x.dtype).max)))
    # Scans seldom reach both black and white, and other scalings overlap these ranges.
    if low >= 0 and 0.25 < high <= 1:
        return _with_range(reader, UNIT)
    if -1 <= low < -0.75 and 0.75 < high <= 1:
        return _with_range(reader, SIGNED)
    if low >= 0 and 64 < high <= 255:
        return _with_range(reader, BYTE)
    return reader


def shown_by_model(model: Model) -> tuple[float, float] | None:
    """The usual range that a model's input format spans, or that its input scaler is made for."""
    if isinstance(model.graph, QuantGraph) and model.offset is None and model.scale is None:
        fmt = model.graph.input_format
        span = fmt.decode(np.array([fmt.min, fmt.max]))
        usual = (UNIT, SIGNED, BYTE)
        return next((r for r in usual if np.allclose(span, r, atol=0.02 * np.ptp(r))), None)
    offset = np.zeros(1) if model.offset is None else model.offset
    scale = np.ones(1) if model.scale is None else np.abs(model.scale)
    # A scaler takes away a mean that lies within the range, or divides by a part of the range.
    if (offset >= 0).all() and (offset < 255).all():
        if (offset > 20).all() or ((scale < 1 / 20) & (scale > 1 / 300)).all():
            return BYTE
        if ((offset > 0.05) & (offset < 0.95) & (scale >= 1.5) & (scale < 20)).all():
            return UNIT
    return None


def _with_range(reader: Reader, span: tuple[float, float]) -> Reader:
    return replace(reader, kind="images", black=[span[0]], white=[span[1]])


def _given(reading: Reading, channels: int) -> tuple[np.ndarray, np.ndarray]:
    span, mean, std = (
        reading.get("input_range"),
        reading.get("input_mean"),
        reading.get("input_std"),
    )
    black, white = UNIT if span is None else numbers(span, "--input-range", [2], "0,255")
    counts = [1, channels]
    centre = numbers(0 if mean is None else mean, "--input-mean", counts, "0.5 or 0.49,0.46,0.41")
    deviation = numbers(1 if std is None else std, "--input-std", counts, "0.5 or 0.23,0.22,0.23")
    if black == white or (deviation <= 0).any():
        raise InputError("--input-range needs two different ends, and --input-std to be above 0")
    if ((centre < min(black, white)) | (centre > max(black, white))).any() and mean is not None:
        raise InputError(
            f"--input-mean {mean} is not among pixels from {black:g} to {white:g}; "
            "give --input-range too, as 0,255"
        )
    return (black - centre) / deviation, (white - centre) / deviation
