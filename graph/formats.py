"""Fixed-point formats. A value is ``(code - zero) * scale / 2**frac``."""

from dataclasses import dataclass
from typing import Any, Literal

from sqnet.graph.errors import InputError

#: ``nearest`` sends ties upward. Narrowing always saturates.
Rounding = Literal["nearest", "floor"]

#: The widest exact intermediate, leaving int64 room for a rounding constant.
MAX_EXACT_BITS = 62


@dataclass(frozen=True)
class Format:
    """``bits`` in all, sign included; ``frac`` may be negative or exceed ``bits``.

    sqnet's own formats are *plain*, with a binary point alone. Only a model that comes quantised
    brings a ``scale`` or a ``zero`` point.
    """

    bits: int
    frac: int
    signed: bool = True
    scale: float = 1.0
    zero: int = 0
    #: Weights that are all −1 or 1. Arithmetic sees two bits; a memory needs only the sign.
    bipolar: bool = False
    #: Where the host sends a tie when it encodes an input. With ``up`` it follows the graph's
    #: rounding; otherwise it divides in float32, as the runtimes of quantised models do.
    ties: Literal["up", "even", "away"] = "up"
    #: Whether the host leaves out the lowest signed code, or the highest unsigned one.
    narrow: bool = False

    def __post_init__(self) -> None:
        if self.bits < 1:
            raise InputError(f"a format needs at least 1 bit, not {self.bits}")

    @classmethod
    def holding(cls, low: int, high: int, frac: int) -> "Format":
        """The narrowest format that holds the codes ``low`` to ``high``."""
        if low >= 0:
            return cls(max(high.bit_length(), 1), frac, signed=False)
        return cls(max((~low).bit_length(), max(high, 0).bit_length()) + 1, frac)

    @property
    def min(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def max(self) -> int:
        return self.min + (1 << self.bits) - 1

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest code that the host gives."""
        if not self.narrow:
            return self.min, self.max
        return (self.min + 1, self.max) if self.signed else (self.min, self.max - 1)

    @property
    def step(self) -> float:
        return self.scale * 2.0**-self.frac

    @property
    def is_plain(self) -> bool:
        return self.scale == 1 and self.zero == 0

    @property
    def stored_bits(self) -> int:
        return 1 if self.bipolar else self.bits

    def decode(self, codes: Any) -> Any:
        """The values that ``codes`` stand for."""
        return (codes - float(self.zero)) * self.step if self.zero else codes * self.step

    def json(self) -> dict[str, Any]:
        """``bits``, ``frac`` and ``signed``; ``scale`` and ``zero`` unless it is plain; and
        ``ties`` and ``narrow`` where they are set."""
        fields: dict[str, Any] = {"bits": self.bits, "frac": self.frac, "signed": self.signed}
        if not self.is_plain:
            fields |= {"scale": self.scale, "zero": self.zero}
        if self.ties != "up":
            fields["ties"] = self.ties
        if self.narrow:
            fields["narrow"] = True
        return fields

    def __str__(self) -> str:
        word = f"{'s' if self.signed else 'u'}{self.bits}"
        if self.bipolar:
            return "±1"
        if self.is_plain:
            return f"{word}.{self.frac}"
        return f"({word}{-self.zero:+})*{self.step:.4g}" if self.zero else f"{word}*{self.step:.4g}"
