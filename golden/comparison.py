"""How far fixed point is from float, by the measure that suits the model's output kind.

Decisions are judged class by class, or label by label: a rare class can vanish while nearly all
decisions agree. Values are judged by their relative error, as a whole and channel by channel.
"""

from dataclasses import asdict, dataclass
from typing import Any, Protocol, assert_never

import numpy as np

from sqnet.graph.network import Model
from sqnet.graph.outputs import Classes, MultiLabel, Values

#: The share of decisions that may change, and the relative error that values may have.
TOLERANCE = 0.01
#: A class this large may change by one sample more, since some sample always lies near a tie.
FORGIVING_SIZE = 20
#: A channel of values may err by this many tolerances of its own variation.
CHANNEL_TOLERANCES = 5
#: Values within ±1 share one scale, so a channel of them counts as varying by at least this share
#: of their peak. Others count as constant below the second share.
BOUNDED_FLOOR, CONSTANT_FLOOR = 0.05, 1e-6


class Results(Protocol):
    """What a model made of some samples, as `sqnet.running.Outputs` holds it."""

    @property
    def decisions(self) -> np.ndarray: ...
    @property
    def scores(self) -> np.ndarray: ...
    @property
    def probabilities(self) -> np.ndarray: ...


@dataclass(frozen=True)
class ClassAgreement:
    """Float gives ``label`` to ``count`` samples. Fixed point has ``lost`` and ``gained`` some."""

    label: str
    count: int
    lost: int
    gained: int

    @property
    def agreement(self) -> float:
        """The share of the class that is the same in both, of whichever finds more of it."""
        kept = self.count - self.lost
        larger = max(self.count, kept + self.gained)
        return kept / larger if larger else 1.0

    @property
    def loss(self) -> float:
        """The share of the class that changed, beyond a sample near a tie."""
        forgiven = 1 if self.count >= FORGIVING_SIZE else 0
        lost = (self.lost - forgiven) / max(self.count, 1)
        gained = (self.gained - 1) / max(self.count, FORGIVING_SIZE)
        return max(lost, gained, 0.0)


@dataclass(frozen=True)
class Comparison:
    #: The output kind's name.
    kind: str
    samples: int
    #: The share of all decisions that are the same. None for values.
    agreement: float | None
    #: Each class; or each label, and its absence. Empty for values.
    classes: tuple[ClassAgreement, ...]
    #: The norm of the scores' error, over the norm of float's scores.
    relative_error: float
    #: For values, the largest error of a channel, relative to that channel's standard deviation.
    channel_error: float | None
    #: Each sample's largest error, in probability or in value: their largest, and their mean.
    max_error: float
    mean_error: float

    @property
    def worst_class(self) -> ClassAgreement | None:
        return max(self.classes, key=lambda c: (c.loss, -c.agreement), default=None)

    @property
    def loss(self) -> float:
        """One figure for any kind: 0 is perfect, and up to `TOLERANCE` is acceptable."""
        if self.agreement is None:
            return max(self.relative_error, (self.channel_error or 0) / CHANNEL_TOLERANCES)
        # Rounded, because 1 − 0.99 exceeds 0.01 in floating point.
        return max(round(1 - self.agreement, 12), *(c.loss for c in self.classes))

    @property
    def acceptable(self) -> bool:
        return self.loss <= TOLERANCE

    def __str__(self) -> str:
        """A phrase that follows "fixed point"."""
        if not (worst := self.worst_class):
            return (
                f"is within {self.relative_error:.2%} of float on {self.samples:,} samples, and "
                f"each channel within {self.channel_error:.2%} of its variation"
            )
        counted = "the labels of " if self.kind == MultiLabel.name else ""
        text = f"agrees with float on {self.agreement:.1%} of {counted}{self.samples:,} samples"
        if not (worst.lost or worst.gained):
            return text
        return (
            f"{text}; it does worst on {worst.label!r}, where it keeps {worst.count - worst.lost} "
            f"of float's {worst.count} and adds {worst.gained}"
        )

    def json(self) -> dict[str, Any]:
        classes = [asdict(c) | {"agreement": c.agreement} for c in self.classes]
        least = min((c.agreement for c in self.classes), default=None)
        derived = {"class_agreement": least, "loss": self.loss, "acceptable": self.acceptable}
        return asdict(self) | {"classes": classes} | derived


def compare(model: Model, expected: Results, got: Results) -> Comparison:
    """``got`` against ``expected``, which are ``model``'s results for the same samples."""
    kind = model.graph.kind
    agreement = channel_error = None
    if isinstance(kind, Values):
        channel_error = _channel_error(expected.scores, got.scores, model.graph.score_count)
    else:
        agreement = float(np.mean(got.decisions == expected.decisions))
    wanted, found = (members(model, results.decisions) for results in (expected, got))
    counts = np.stack([wanted, wanted & ~found, found & ~wanted]).sum(axis=1).T.tolist()
    gaps = np.abs(got.probabilities - expected.probabilities).max(axis=1)
    return Comparison(
        kind.name,
        len(expected.scores),
        agreement,
        tuple(ClassAgreement(name, *c) for name, c in zip(_names(model), counts, strict=True)),
        relative_error(expected.scores, got.scores),
        channel_error,
        float(gaps.max()),
        float(gaps.mean()),
    )


def members(model: Model, decisions: np.ndarray) -> np.ndarray:
    """Which of `Comparison.classes` each sample is in: booleans (samples, classes)."""
    match kind := model.graph.kind:
        case Classes():
            return decisions[:, None] == np.arange(len(model.labels))
        case MultiLabel():
            return np.hstack([decisions == 1, decisions == 0])
        case Values():
            return np.zeros((len(decisions), 0), bool)
        case _:
            assert_never(kind)


def relative_error(expected: np.ndarray, got: np.ndarray) -> float:
    return float(np.linalg.norm(got - expected) / (np.linalg.norm(expected) or 1))


def _names(model: Model) -> list[str]:
    match kind := model.graph.kind:
        case Classes():
            return list(model.labels)
        case MultiLabel():
            return [*model.labels, *(f"not {label}" for label in model.labels)]
        case Values():
            return []
        case _:
            assert_never(kind)


def _channel_error(expected: np.ndarray, got: np.ndarray, channels: int) -> float:
    """A large mean, or a large neighbour, must not hide that a channel's variation is lost."""
    expected, got = expected.reshape(-1, channels), got.reshape(-1, channels)
    error = np.sqrt(np.square(got - expected).mean(axis=0, dtype=float))
    variation, peak = expected.std(axis=0, dtype=float), float(np.abs(expected).max()) or 1.0
    if peak <= 1:
        variation = np.maximum(variation, BOUNDED_FLOOR * peak)
    return float(np.max(error / np.where(variation > CONSTANT_FLOOR * peak, variation, peak)))
