"""The Pareto front, and the one point to recommend."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sqnet.golden.comparison import TOLERANCE
from sqnet.graph.errors import InputError
from sqnet.graph.outputs import OutputKind, Values

Row = dict[str, Any]
PREFERENCES = {"smallest": ("size", "cycles"), "fastest": ("cycles", "size")}
#: What a model scores against the data's own answers. A report plots the first that it has.
MERITS = ("accuracy", "dice", "r2")
#: The columns that need the data's own answers.
NEED_TRUTH = (*MERITS, "sensitivity", "specificity")
_FRACTIONS = ("agreement", *NEED_TRUTH)


class Bound(NamedTuple):
    option: str
    column: str
    value: float

    def __str__(self) -> str:
        return f"{self.option} {self.value:g}"

    def holds(self, row: Row) -> bool:
        """Also where the row has no figure to judge."""
        # These two bound `Comparison.loss`, so that they hold for each class or channel too.
        if self.column == "agreement":
            return row["loss"] <= round(1 - self.value, 12)
        if self.column == "relative_error":
            return row["loss"] <= self.value
        if (figure := row.get(self.column)) is None:
            return True
        return figure >= self.value if self.option.startswith("--min") else figure <= self.value


@dataclass(frozen=True)
class Constraints:
    """Each is a bound on the column of its name."""

    #: For classes and labels,
    min_agreement: float | None = 1 - TOLERANCE
    #: and for values.
    max_relative_error: float | None = None
    min_accuracy: float | None = None
    min_sensitivity: float | None = None
    min_specificity: float | None = None
    min_dice: float | None = None
    min_r2: float | None = None
    max_error: float | None = None
    max_cycles: int | None = None
    max_lut: int | None = None
    max_ff: int | None = None
    max_dsp: int | None = None
    max_bram: float | None = None

    def __post_init__(self) -> None:
        for option, column, value in self.bounds():
            if column in _FRACTIONS and not 0 <= value <= 1:
                raise InputError(f"{option} must be a fraction from 0 to 1, not {value:g}")
            if not 0 <= value < np.inf:
                raise InputError(f"{option} must be a number from 0 up, not {value:g}")

    def bounds(self) -> list[Bound]:
        """The constraints that are set."""
        bounds = []
        for name, value in vars(self).items():
            column = name if name == "max_error" else name.partition("_")[2]
            if value is not None:
                bounds.append(Bound(f"--{name.replace('_', '-')}", column, value))
        return bounds

    def suited_to(self, kind: OutputKind, given: Collection[str]) -> "Constraints":
        """With the default bound that suits ``kind``. ``given`` names the fields that were set."""
        if not isinstance(kind, Values):
            if self.max_relative_error is not None:
                raise InputError("--max-relative-error is for values; use --min-agreement")
            if self.max_error is not None and self.max_error > 1:
                raise InputError(f"--max-error must be from 0 to 1, not {self.max_error:g}")
            return self
        if "min_agreement" in given and self.min_agreement is not None:
            raise InputError("values have no decisions to agree on; use --max-relative-error")
        bound = self.max_relative_error if "max_relative_error" in given else TOLERANCE
        return replace(self, min_agreement=None, max_relative_error=bound)

    def met_by(self, tried: Mapping[str, Any]) -> bool:
        """Whether a result of `tasks.try_widths` gives good enough answers."""
        return "error" not in tried and not self.missed(tried["figures"])

    def missed(self, row: Row) -> list[str]:
        return [str(bound) for bound in self.bounds() if not bound.holds(row)]


def front(rows: Sequence[Row]) -> list[Row]:
    """The rows that no other matches in every cost and beats in one."""
    rows = [row for row in rows if not row["error"]]
    costs = np.array([(*_shortfalls(row), row["cycles"], row["size"]) for row in rows])
    kept: list[int] = []
    # In sorted order a row can be beaten only by one before it. Of equal rows the first is kept.
    for place in sorted(range(len(rows)), key=lambda place: tuple(costs[place])):
        if not (costs[kept] <= costs[place]).all(axis=1).any():
            kept.append(place)
    return [rows[place] for place in sorted(kept)]


def best(rows: Sequence[Row], constraints: Constraints, prefer: str) -> Row | None:
    """Of the rows that fit the part and meet the constraints, the smallest or the fastest."""
    first, second = PREFERENCES[prefer]
    allowed = [r for r in rows if not r["error"] and r["fits"] and not constraints.missed(r)]
    return min(allowed, key=lambda r: (r[first], r[second], *_shortfalls(r)), default=None)


def _shortfalls(row: Row) -> tuple[float, float, float]:
    """How a row's answers fall short; less is better. Values go by their loss alone."""
    return row["loss"], -(row["agreement"] or 0), -(row["accuracy"] or 0)
