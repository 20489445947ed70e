"""A table's cells: which are numbers, which are words and which are missing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sqnet.driver.columns import NO_NUMBER, spell, tidy
from sqnet.graph.errors import InputError

_NUMBER = {
    point: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{point}]\d*)?|[{point}]\d+)"
        r"(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)"
    )
    for point, other in (".,", ",.")
}


def number(text: str, point: str) -> float:
    """The value of tidy ``text`` whose decimal mark is ``point``, or NaN."""
    if not _NUMBER[point].fullmatch(text):
        return np.nan
    return float(re.sub(rf"[^\w+\-{point}]", "", text).replace(",", "."))


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def decimal_mark(cells: Iterable[str], title: str, *, may_be_comma: bool) -> str:
    """The mark that most cells need. 1,234 alone suits either, and is refused."""
    needs, unclear = {".": 0, ",": 0}, ""
    for text in set(cells):
        suits = [point for point, pattern in _NUMBER.items() if pattern.fullmatch(text)]
        if len(suits) == 1:
            needs[suits[0]] += 1
        elif suits and ("," in text or (may_be_comma and "." in text)):
            unclear = max(unclear, text)
    if unclear and not any(needs.values()):
        raise InputError(
            f"{title}: {unclear} could have a decimal mark or a thousands separator; "
            "save the table with commas between cells, decimal points and no thousands separators"
        )
    return max(needs, key=lambda point: needs[point])


@dataclass(frozen=True, eq=False)
class Column:
    #: Its place in the file, from 1.
    number: int
    #: None in a table with no header.
    name: str | None
    cells: pd.Series
    point: str = "."

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"column {self.number}"

    @cached_property
    def _parsed(self) -> bool:
        return self.cells.dtype.kind in "iuf"

    @cached_property
    def _spellings(self) -> tuple[np.ndarray, list[Any]]:
        """Each cell's index in the distinct cells, so that each of those is examined once."""
        codes, found = pd.factorize(self.cells)
        return codes, [*found.tolist(), None]

    @cached_property
    def numbers(self) -> np.ndarray:
        """NaN where a cell is missing or a word."""
        if self._parsed:
            return self.cells.to_numpy(np.float64, na_value=np.nan)
        codes, found = self._spellings
        cells = [cell if type(cell) in (int, float) else tidy(cell) for cell in found]
        # A spreadsheet saves a column that it took for text with the mark that it came with.
        readings = (
            np.array([number(c, point) if isinstance(c, str) else c for c in cells], np.float64)
            for point in sorted(_NUMBER, key=lambda point: point != self.point)
        )
        return min(readings, key=lambda values: np.isnan(values).sum())[codes]

    @cached_property
    def texts(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's index in the column's distinct texts, or -1. Case makes no difference."""
        codes, found = self._spellings
        spelt = [spell(tidy(cell)) for cell in found]
        merged, _ = pd.factorize(np.array([text.casefold() or None for text in spelt], object))
        counts = np.bincount(codes % len(found), minlength=len(found))
        commonest = {merged[i]: spelt[i] for i in counts.argsort(kind="stable")}
        return merged[codes], [commonest[i] for i in range(merged.max() + 1)]

    @cached_property
    def words(self) -> np.ndarray:
        """Which cells could not stand among numbers."""
        if self._parsed:
            return np.zeros(len(self.cells), bool)
        codes, found = self.texts
        real = np.array([*(text.casefold() not in NO_NUMBER for text in found), False])
        return real[codes] & np.isnan(self.numbers)

    @cached_property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.numbers) if self._parsed else self.texts[0] >= 0

    @cached_property
    def is_text(self) -> bool:
        """Whether it holds words, or grades such as 1, 2 and 3+, rather than numbers with slips."""
        words, numbers = self.words.sum(), np.count_nonzero(~np.isnan(self.numbers))
        if not words:
            return not numbers and self.variety > 1
        if all(map(is_number, self.texts[1])):
            return False
        return words > numbers or (words > max(2, numbers / 20) and self.variety <= 8)

    @cached_property
    def is_whole(self) -> bool:
        known = self.numbers[self.present]
        return bool(len(known)) and bool((np.isfinite(known) & (known == known.round())).all())

    @cached_property
    def variety(self) -> int:
        """How many distinct values it has."""
        return self.cells.nunique() if self._parsed else len(self.texts[1])
