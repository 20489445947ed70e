"""Where a model came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sqnet.graph.record import Record


@dataclass(frozen=True, eq=False)
class Provenance(Record):
    """``Model.info``. Every field holds JSON values."""

    #: How the source takes an image or a signal: ``channels_first`` or ``channels_last``.
    layout: str | None = None
    #: The names of the input's columns, where the source has them.
    features: Sequence[str] | None = None
    #: The kind of output that the source states. Without one, the graph's kind is a guess.
    output: str | None = None
    #: The source's names for each layer.
    names: Mapping[str, Any] | None = None
    #: The bundled data set that it was trained on.
    data: str | None = None
    #: Whether it was trained on synthetic data only.
    synthetic: bool = False
    #: The formats that it was trained in, as the table of a formats file.
    formats: Mapping[str, Any] | None = None
    #: How its training data was split: a `sqnet.data.splitting.record`.
    split: Mapping[str, Any] | None = None
    training: Mapping[str, Any] | None = None
    history: Any = None
    #: By split: the share of right decisions, or for values their relative ``error``.
    error: Mapping[str, float] | None = None
    accuracy: Mapping[str, float] | None = None
    search: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """Without the hash of each training sample that files of format 1 hold."""
        if split := stored.get("split"):
            stored = {**stored, "split": {key: split[key] for key in split if key != "seen"}}
        return super().of(stored)
