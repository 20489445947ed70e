"""What a graph's last tensor means.

Decisions are taken on the last node's values before its activation, so that a saturated sigmoid
cannot hide them. A ``margin`` is in the units of those values.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class Classes:
    """One class for each sample: the largest value wins, and a tie goes to the lower index.

    Of two classes, class 1 wins when its value exceeds class 0's by more than ``margin``. A single
    value is class 1's, against zero.
    """

    margin: float = 0.0

    name: ClassVar = "classes"

    def label_count(self, channels: int) -> int:
        return max(channels, 2)

    def decision_field(self, channels: int) -> tuple[int, int]:
        """The bits in one of a result's decisions, and how many decisions it has."""
        return (self.label_count(channels) - 1).bit_length(), 1

    def decide(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """Class indices (samples,) from (samples, scores); ``threshold`` is in their units."""
        if values.shape[1] > 2:
            return values.argmax(axis=1)
        lead = values[:, 1] - values[:, 0] if values.shape[1] == 2 else values[:, 0]
        return (lead > threshold).astype(np.int64)


@dataclass(frozen=True)
class MultiLabel:
    """Any number of labels for each sample: those whose values exceed ``margin``."""

    margin: float = 0.0

    name: ClassVar = "multilabel"

    def label_count(self, channels: int) -> int:
        return channels

    def decision_field(self, channels: int) -> tuple[int, int]:
        return 1, channels

    def decide(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """Ones and zeros, (samples, labels)."""
        return (values > threshold).astype(np.int64)


@dataclass(frozen=True)
class Values:
    """Numbers of any shape, with no decision: a regression, a segmentation, a reconstruction."""

    name: ClassVar = "values"
    margin: ClassVar[float] = 0.0

    def label_count(self, channels: int) -> int:
        """Its channels may have names, but need none."""
        return channels

    def decision_field(self, channels: int) -> tuple[int, int]:
        return 0, 0

    def decide(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """Nothing: (samples, 0)."""
        return np.zeros((len(values), 0), np.int64)


OutputKind = Classes | MultiLabel | Values
KINDS: dict[str, OutputKind] = {kind.name: kind for kind in (Classes(), MultiLabel(), Values())}
