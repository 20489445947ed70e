"""Values that are only wiring: runs of bits from named nets, and constants."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

#: Longer constants read better in hexadecimal.
WIDEST_DECIMAL = 16


@dataclass(eq=False, slots=True)
class Net:
    """A declared name or, while ``inline``, an expression that has its own width."""

    text: str
    width: int
    signed: bool = False
    inline: bool = False


class Run(NamedTuple):
    """``width`` bits of ``net`` from ``start``, or that one bit ``repeated``.

    With no net it is a constant, and ``start`` is its value.
    """

    net: Net | None
    start: int
    width: int
    repeated: bool = False

    def cut(self, start: int, width: int) -> "Run":
        if self.net is None:
            return Run(None, (self.start >> start) & ((1 << width) - 1), width)
        if self.repeated:
            return Run(self.net, self.start, width, repeated=width > 1)
        return Run(self.net, self.start + start, width)

    @property
    def text(self) -> str:
        if self.net is None:
            return constant(self.start, self.width)
        if self.repeated:
            return f"{{{self.width}{{{self.cut(0, 1).text}}}}}"
        if self.width == self.net.width:
            return self.net.text
        assert not self.net.inline, "Verilog cannot slice an expression"
        if self.width == 1:
            return f"{self.net.text}[{self.start}]"
        return f"{self.net.text}[{self.start + self.width - 1}:{self.start}]"


class Word(NamedTuple):
    """Runs from the lowest bit up."""

    runs: tuple[Run, ...]
    width: int
    signed: bool = False

    @classmethod
    def of(cls, net: Net) -> "Word":
        return cls((Run(net, 0, net.width),) if net.width else (), net.width, net.signed)

    @classmethod
    def constant(cls, value: int, width: int, signed: bool = False) -> "Word":
        runs = (Run(None, value & ((1 << width) - 1), width),) if width else ()
        return cls(runs, width, signed)

    @classmethod
    def joined(cls, words: Iterable["Word"]) -> "Word":
        runs: list[Run] = []
        for word in words:
            for run in word.runs:
                if runs and (both := _merged(runs[-1], run)):
                    runs[-1] = both
                else:
                    runs.append(run)
        return cls(tuple(runs), sum(run.width for run in runs))

    @property
    def value(self) -> int | None:
        """Its bits, if they are constant."""
        if not self.runs:
            return 0
        return self.runs[0].start if len(self.runs) == 1 and self.runs[0].net is None else None

    @property
    def net(self) -> Net | None:
        """The net that it is the whole of, if there is one."""
        if len(self.runs) != 1:
            return None
        net, _, width, repeated = self.runs[0]
        return net if net and width == net.width and not repeated else None

    @property
    def text(self) -> str:
        if len(self.runs) == 1:
            return self.runs[0].text
        return (
            "{" + ", ".join(run.text for run in reversed(self.runs)) + "}" if self.runs else "1'd0"
        )

    def cut(self, start: int, stop: int) -> "Word":
        runs, place = [], 0
        for run in self.runs:
            low, high = max(start, place), min(stop, place + run.width)
            if low < high:
                runs.append(run.cut(low - place, high - low))
            place += run.width
        return Word(tuple(runs), stop - start)

    def fitted(self, width: int) -> "Word":
        """Cut or extended to ``width``."""
        if width <= self.width:
            return self.cut(0, width)
        missing = width - self.width
        if not self.signed:
            return Word.joined([self, Word.constant(0, missing)])
        (top,) = self.cut(self.width - 1, self.width).runs
        if top.net is None:
            return Word.joined([self, Word.constant(-top.start, missing)])
        return Word.joined([self, Word((Run(top.net, top.start, missing, missing > 1),), missing)])

    def shortened(self, *, signed: bool) -> "Word":
        """The same number in the fewest bits, as a signed or an unsigned word."""
        word = self.fitted(self.width + 1) if signed and not self.signed else self
        while word.width > 1:
            top, below = (
                word.cut(word.width - 1, word.width),
                word.cut(word.width - 2, word.width - 1),
            )
            if not (top.runs == below.runs if signed else top.value == 0):
                break
            word = word.cut(0, word.width - 1)
        return word._replace(signed=signed)


def constant(value: int, width: int) -> str:
    return f"{width}'d{value}" if width <= WIDEST_DECIMAL or value < 10 else f"{width}'h{value:x}"


def declared(width: int, signed: bool) -> str:
    """What stands between ``wire`` or ``reg`` and a name."""
    return ("signed " if signed else "") + (f"[{width - 1}:0] " if width > 1 else "")


def _merged(low: Run, high: Run) -> Run | None:
    if low.net is not high.net:
        return None
    width = low.width + high.width
    if low.net is None:
        return Run(None, low.start | (high.start << low.width), width)
    if not (low.repeated or high.repeated) and high.start == low.start + low.width:
        return Run(low.net, low.start, width)
    if low.start == high.start and all(run.repeated or run.width == 1 for run in (low, high)):
        return Run(low.net, low.start, width, repeated=True)
    return None
