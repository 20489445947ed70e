"""The element-wise function in which a node may end."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sqnet.graph.errors import InputError

ActivationKind = Literal[
    "relu", "leaky_relu", "sigmoid", "tanh", "sqish", "logsqnl", "step", "curve"
]

#: A sampled curve holds its end values beyond ± this.
CURVE_REACH = 2.0**24
#: A sampled curve strays from its function by about this much at most: absolutely for values
#: under 1, and relatively above.
CURVE_TOLERANCE = 2e-6
_MAX_KNOTS, _MAX_HALVINGS = 1 << 14, 24


@dataclass(frozen=True, eq=False)
class Curve:
    """Any function of one value: straight lines between the knots ``x`` (rising) and ``y``."""

    #: For people: "gelu", "hard_swish".
    name: str
    x: np.ndarray
    y: np.ndarray

    @classmethod
    def sampled(cls, name: str, function: Callable[[np.ndarray], np.ndarray]) -> "Curve":
        """Knots that follow ``function`` of a float64 vector, wherever it is finite."""

        def finite(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            with np.errstate(all="ignore"):
                y = np.asarray(function(x), np.float64)
            kept = np.abs(y) <= CURVE_REACH
            return x[kept], y[kept]

        octaves = np.geomspace(1 / CURVE_REACH, CURVE_REACH, 193)
        x, y = finite(np.unique(np.concatenate([-octaves, np.linspace(-8, 8, 129), octaves])))
        if len(x) < 2:
            raise InputError(f"the function {name} has no finite values")
        # Halve every span whose middle is off its chord. A jump never settles, hence the limit on
        # rounds; a wave would use up any number of knots, so those nearest zero come first.
        for reach in (8, 64, CURVE_REACH):
            for _ in range(_MAX_HALVINGS):
                middles = (x[:-1] + x[1:]) / 2
                middles, exact = finite(middles[np.abs(middles) < reach])
                allowed = CURVE_TOLERANCE * np.maximum(np.abs(exact), 1)
                off = np.abs(np.interp(middles, x, y) - exact) > allowed
                if not off.any() or len(x) + off.sum() > _MAX_KNOTS:
                    break
                x, order = np.unique(np.concatenate([x, middles[off]]), return_index=True)
                y = np.concatenate([y, exact[off]])[order]
        return cls(name, x, y)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Curve):
            return NotImplemented
        return np.array_equal(self.x, other.x) and np.array_equal(self.y, other.y)

    def __hash__(self) -> int:
        return hash((len(self.x), float(self.y.sum())))

    def __repr__(self) -> str:
        return f"Curve({self.name!r})"


@dataclass(frozen=True)
class Activation:
    """``step`` is 1 above zero and otherwise 0."""

    kind: ActivationKind
    #: LeakyReLU's slope below zero; PReLU has one for each channel.
    slope: float | tuple[float, ...] = 0.0
    #: ReLU's largest value, as in ReLU6.
    ceiling: float | None = None
    #: The function of the kind ``curve``.
    curve: Curve | None = None

    @property
    def name(self) -> str:
        return self.curve.name if self.curve else self.kind

    @property
    def passes_scale(self) -> bool:
        """Whether scaling its input by a positive factor scales its result alike."""
        return self.kind in ("relu", "leaky_relu") and self.ceiling is None

    @property
    def never_negative(self) -> bool:
        if self.curve:
            return bool(self.curve.y.min() >= 0)
        return self.kind in ("relu", "sigmoid", "logsqnl", "step")

    @property
    def is_probability(self) -> bool:
        """Whether it rises from 0 to 1, and passes ½ where its input passes zero."""
        if not self.curve or self.name == "sigmoid":
            return self.name in ("sigmoid", "logsqnl", "step")
        x, y = self.curve.x, self.curve.y
        landmarks = [y[0], np.interp(0, x, y), y[-1]]
        rises = (np.diff(y) >= -CURVE_TOLERANCE).all()
        return bool(rises and np.allclose(landmarks, [0, 0.5, 1], atol=1e-3))

    def of_channels(self, chosen: np.ndarray) -> "Activation":
        """The same function, for a tensor made of these channels."""
        if not isinstance(self.slope, tuple):
            return self
        return replace(self, slope=tuple(self.slope[channel] for channel in chosen))
