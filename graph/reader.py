"""How files become a model's samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from sqnet.graph.record import Record


@dataclass(frozen=True, eq=False)
class Reader(Record):
    """``Model.reader``. Every field holds JSON values, and none comes from a single sample."""

    #: ``images`` take pixels, whose scale is known; ``arrays`` have a scale of their own.
    kind: Literal["table", "images", "arrays"] | None = None
    #: The output for each of the training data's classes, which may have been merged or renamed.
    classes: Mapping[str, int] = field(default_factory=dict)

    #: A `sqnet.driver.columns.Feature` for each column that the model uses, in its order.
    columns: Sequence[Any] | None = None
    #: How many columns an imported pipeline takes, of which each feature's ``number`` picks one.
    source_columns: int | None = None
    #: How many columns the training table had, and its label's ``name`` and ``number``.
    width: int | None = None
    label: Mapping[str, Any] | None = None

    #: What the model takes for a black and a white pixel: one value, or one for each channel.
    #: Images that state neither go from 0 to 1.
    black: Sequence[float] | None = None
    white: Sequence[float] | None = None
    #: The bits that are used in 16-bit pixels.
    pixel_bits: int | None = None
    #: The level and width through which DICOM is seen.
    window: Sequence[float] | None = None

    #: A `sqnet.driver.scaling.Spread` of the calibration data, by which another scale is noticed.
    spread: Any = None
    #: Whether the user vouches for the scale of the data in hand. No model keeps this.
    any_scale: bool = False

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """Without the categories of single held-out rows, which files of format 1 name."""
        if columns := stored.get("columns"):
            clean = [{key: c[key] for key in c if key != "untrained"} for c in columns]
            stored = {**stored, "columns": clean}
        return super().of(stored)
