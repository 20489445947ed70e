"""Real values, as functions of whole totals that no layer has finished yet."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sqnet.graph.formats import Format
from sqnet.graph.ops import Op, Shape, Unfold
from sqnet.graph.tables import MAX_PLAIN_ENTRIES


@dataclass(frozen=True)
class Weights:
    word: Format
    #: The largest size that a total could have with any weights of that word.
    reach: int


@dataclass(frozen=True, eq=False)
class Total:
    """The exact result of ``op`` on the codes of the layers ``inputs``. Without an ``op``, the
    codes of the one input."""

    op: Op | None
    inputs: tuple[str, ...]
    shape: Shape
    #: The bounds of each channel.
    least: np.ndarray
    most: np.ndarray
    origin: str = ""
    weights: Weights | None = None

    @property
    def bits(self) -> int:
        return Format.holding(int(self.least.min()), int(self.most.max()), 0).bits


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    apply: Callable[[np.ndarray], np.ndarray]

    def then(self, after: "Function") -> "Function":
        return Function(f"{self.name}_{after.name}", lambda x: after.apply(self.apply(x)))


@dataclass(frozen=True, eq=False)
class Value:
    """``function(clip(scale * total + shift, floor, ceiling))``, and then ``moves``.

    The arrays have one number for each of the total's channels.
    """

    total: Total
    scale: np.ndarray
    shift: np.ndarray
    floor: np.ndarray
    ceiling: np.ndarray
    function: Function | None = None
    #: Operators that only move values. They wait, so that they can move short codes.
    moves: tuple[tuple[Op, str], ...] = ()

    @classmethod
    def of(cls, total: Total, scale: np.ndarray | float, shift: np.ndarray | float) -> "Value":
        ones = np.ones(total.shape.channels)
        return cls(total, scale * ones, shift * ones, -np.inf * ones, np.inf * ones)

    @property
    def is_linear(self) -> bool:
        limited = np.isfinite(self.floor).any() or np.isfinite(self.ceiling).any()
        return not (self.function or limited)

    @property
    def is_stored(self) -> bool:
        """Whether it is a line of some layer's codes."""
        return self.total.op is None and self.is_linear and not self.moves

    @property
    def is_uniform(self) -> bool:
        """Whether all channels are treated alike."""
        return all(map(is_same, (self.scale, self.shift, self.floor, self.ceiling)))

    @property
    def fits_a_table(self) -> bool:
        """Whether a function of it can have an entry for every code."""
        short = self.total.op is None and 1 << self.total.bits <= MAX_PLAIN_ENTRIES
        return short and self.is_uniform

    @property
    def layer(self) -> str:
        assert self.total.op is None
        return self.total.inputs[0]

    def at(self, totals: np.ndarray) -> np.ndarray:
        """The values of (n, channels) totals."""
        values = (self.scale * totals + self.shift).clip(self.floor, self.ceiling)
        return self.function.apply(values) if self.function else values

    def bounds(self) -> tuple[float, float]:
        """The least and greatest value before the function."""
        ends = replace(self, function=None).at(np.stack([self.total.least, self.total.most]))
        return float(ends.min()), float(ends.max())

    def affine(self, scale: np.ndarray, shift: np.ndarray) -> "Value":
        """``scale * self + shift``. After a function, they must be the same in every channel."""
        if self.function:
            return self.through(Function("scaled", lambda x: x * scale[0] + shift[0]))
        if any(isinstance(op, Unfold) for op, _ in self.moves):
            scale, shift = (np.resize(x, len(self.scale)) for x in (scale, shift))
        # A channel that is scaled to nothing needs no limits.
        ends = np.stack([self.floor, self.ceiling]) * np.where(scale == 0, 1, scale)
        floor, ceiling = np.sort(np.where(scale == 0, [[-np.inf], [np.inf]], ends), axis=0) + shift
        return replace(
            self,
            scale=self.scale * scale,
            shift=self.shift * scale + shift,
            floor=floor,
            ceiling=ceiling,
        )

    def clipped(self, floor: float, ceiling: float) -> "Value":
        if self.function:
            return self.through(Function("clipped", lambda x: x.clip(floor, ceiling)))
        return replace(
            self, floor=self.floor.clip(floor, ceiling), ceiling=self.ceiling.clip(floor, ceiling)
        )

    def through(self, function: Function) -> "Value":
        return replace(self, function=self.function.then(function) if self.function else function)


def is_same(x: np.ndarray) -> bool:
    return bool(np.allclose(x, x.flat[0], rtol=1e-12, atol=0))
