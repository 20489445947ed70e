"""The options that say how data is read, which every command that reads data takes."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from sqnet.graph.errors import InputError

#: A table's columns by name or by number from 1: one, a list, or several between commas.
Columns = str | int | Sequence[str | int] | None
#: One number, a list, or several between commas.
Numbers = str | float | Sequence[float] | None


class Reading(TypedDict, total=False):
    """Take these as ``**reading: Unpack[Reading]``, and hand them on whole."""

    #: The table's column of classes or values; for several labels or values, a column for each.
    label: Columns
    #: Columns that are features, and columns that are not, whatever they look like.
    keep: Columns
    drop: Columns
    #: What the model takes for black and for white.
    input_range: Numbers
    #: The model takes ``(pixel - mean) / std``, of pixels in ``input_range`` or from 0 to 1.
    input_mean: Numbers
    input_std: Numbers
    #: The bits that are used in 16-bit pixels.
    pixel_bits: int | None
    #: The level and width through which DICOM is seen.
    window: Numbers
    #: Take data that seems to be on another scale than the model's own was.
    any_scale: bool | None


def numbers(given: Numbers, option: str, counts: Sequence[int], example: str) -> np.ndarray:
    """The numbers of an option that takes one of ``counts`` of them."""
    try:
        values = np.ravel(given.split(",") if isinstance(given, str) else np.asarray(given))
        values = values.astype(np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if len(values) not in counts or not np.isfinite(values).all():
        raise InputError(f"{option} takes numbers such as {example}, not {given!r}")
    return values
