"""The resources that a design uses, or that a part has."""

from dataclasses import dataclass
from statistics import fmean


@dataclass(frozen=True)
class Area:
    """LUTs (inverters, shift registers and LUT RAM too), flip-flops, DSPs and memory blocks.

    ``bram`` counts the family's own blocks: tiles of 36 kbit on AMD parts, which come in halves,
    18 kbit on the ECP5 and 4 kbit on the iCE40.
    """

    lut: int = 0
    ff: int = 0
    dsp: int = 0
    bram: float = 0
    uram: int = 0

    def __add__(self, other: "Area") -> "Area":
        return Area(**{name: used + vars(other)[name] for name, used in vars(self).items()})

    def __mul__(self, copies: int) -> "Area":
        return Area(**{name: used * copies for name, used in vars(self).items()})

    def __sub__(self, other: "Area") -> "Area":
        return self + other * -1

    def size(self, room: "Area") -> float:
        """The mean share of each resource that there is ``room`` for."""
        return fmean(vars(self)[name] / limit for name, limit in vars(room).items() if limit > 0)

    def overflows(self, room: "Area") -> list[str]:
        """A phrase for each resource of which this needs more than there is ``room`` for."""
        limits = vars(room)
        return [
            f"{used:,} {name.upper()} of {limits[name]:,}"
            for name, used in vars(self).items()
            if used > limits[name]
        ]
