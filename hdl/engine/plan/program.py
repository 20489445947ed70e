"""A frame's jobs folded into two levels of loops."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqnet.constraints.area import Area
from sqnet.hdl.engine.plan.fabric import READ_LATENCY, Fabric, Table, logic

#: The longest body, in items, of an inner loop and of an outer one.
LONGEST_BODIES = (64, 1500)
#: What a job is for: a pass, the intake, or the emitter. Nothing follows a halt.
RUN, FETCH, EMIT, HALT = range(4)
#: The cycle of a frame in which its first job starts.
FIRST_START = READ_LATENCY + 1
#: The least time from one start to the next, in which an instruction is read.
START_SPACING = READ_LATENCY + 2
#: From the last busy cycle of a unit to the next start that waits for it.
TURNAROUND = 2


class Job(NamedTuple):
    """Once no pass is running, wait for ``wait`` cycles and for the unit; then start it."""

    unit: int
    #: Groups to run, or pixels to fetch or emit.
    size: int
    wait: int = 0
    #: Which pass to run, and whether this is its first job.
    mode: int = 0
    fresh: int = 0


class Loop(NamedTuple):
    body: tuple[Hashable, ...]
    turns: int
    level: int


#: After a job, a loop of level n goes back to ``target<n>`` until it has done so ``repeats<n>``
#: times.
COLUMNS = (*Job._fields, "target0", "repeats0", "target1", "repeats1")


@dataclass(frozen=True, eq=False)
class Program:
    jobs: Sequence[Job]
    fabric: Fabric

    @cached_property
    def table(self) -> Table:
        """A row of `COLUMNS` for each instruction."""
        items: Sequence[Hashable] = self.jobs
        for level, longest in enumerate(LONGEST_BODIES):
            items = _fold(items, level, longest)
        rows: list[dict[str, int]] = []

        def add(item: Hashable) -> None:
            if isinstance(item, Loop):
                target = len(rows)
                for member in item.body:
                    add(member)
                rows[-1] |= {f"target{item.level}": target, f"repeats{item.level}": item.turns - 1}
            else:
                assert isinstance(item, Job)
                rows.append(item._asdict())

        for item in items:
            add(item)
        return Table(
            np.array([[row.get(name, 0) for name in COLUMNS] for row in rows]), self.fabric
        )

    def largest(self, column: str) -> int:
        return int(self.table.codes[:, COLUMNS.index(column)].max())

    def longest(self, unit: int) -> int:
        """The largest size of a job for ``unit``."""
        units, sizes = self.table.codes[:, :2].T
        return int(sizes[units == unit].max())

    @property
    def latency(self) -> int:
        return FIRST_START

    @property
    def area(self) -> Area:
        area = self.table.area + logic(8, 8)
        for column in ("wait", "repeats0", "repeats1"):
            area += self.fabric.counter(self.largest(column) + 1)
        bits = len(self.table.codes).bit_length()
        return area + logic(bits * (1 + self.fabric.mux(3)), bits)


def _fold(items: Sequence[Hashable], level: int, longest: int) -> list[Hashable]:
    """At each place, make a loop of the repeat that saves the most."""
    numbers: dict[Hashable, int] = {}
    # As text, so that searching and comparing run at the speed of C.
    text = "".join(chr(numbers.setdefault(item, len(numbers))) for item in items)
    folded: list[Hashable] = []
    at = 0
    while at < len(text):
        size, count, again = 1, 1, at
        while (again := text.find(text[at], again + 1, at + longest + 1)) > 0:
            body, times = text[at:again], 1
            if count > 1 and len(body) % size == 0 and len(body) < size * count:
                continue  # the best loop so far, unrolled
            while text.startswith(body, at + times * len(body)):
                times += 1
            if len(body) * (times - 1) > size * (count - 1):
                size, count = len(body), times
        folded.append(Loop(tuple(items[at : at + size]), count, level) if count > 1 else items[at])
        at += size * count
    return folded
