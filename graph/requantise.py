"""The one way in which a total becomes a shorter code."""

from dataclasses import dataclass

import numpy as np

from sqnet.graph.formats import Format, Rounding


@dataclass(frozen=True, eq=False)
class Requantise:
    """Multiply, shift, add a zero point and saturate, exactly so::

        t = total + bias
        p = t * multiplier + (offset_below if t < 0 else offset)
        q = p >> shift                          a negative shift is to the left
        q = q & ~1                              with ties_to_even, if only zeros were shifted out
        code = clip(q + zero, low, high)

    The offsets hold the rounding rule: none floors, and half a step sends ties upward. A smaller
    offset for negative totals sends ties away from zero, and also gives LiteRT's two roundings.

    The arrays are int64, with a value for each channel or one for all.
    """

    multiplier: np.ndarray
    shift: np.ndarray
    offset: np.ndarray
    low: int
    high: int
    zero: int = 0
    bias: int = 0
    #: None where it is ``offset``.
    offset_below: np.ndarray | None = None
    ties_to_even: bool = False

    @classmethod
    def narrowing(cls, frac: int, fmt: Format, rounding: Rounding) -> "Requantise":
        """Moving the binary point from ``frac`` to ``fmt``'s, which takes no multiplier."""
        # Further shifts change nothing: every code has then vanished, or saturated.
        shift = min(max(frac - fmt.frac, -fmt.bits), 63)
        half = 1 << (shift - 1) if rounding == "nearest" and shift > 0 else 0
        return cls(np.array([1]), np.array([shift]), np.array([half]), fmt.min, fmt.max)

    @property
    def offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """For totals from zero up, and for those below."""
        return self.offset, self.offset if self.offset_below is None else self.offset_below

    @property
    def multiplies(self) -> bool:
        return bool((self.multiplier != 1).any())

    def product(self, least: int, most: int) -> Format:
        """The format that holds ``p`` for totals from ``least`` to ``most``."""
        corners = [
            (total + self.bias) * self.multiplier.astype(object) + offset.astype(object)
            for total in (least, most)
            for offset in self.offsets
        ]
        return Format.holding(min(map(min, corners)), max(map(max, corners)), 0)
