"""The order of a frame's jobs, the cycle of each, and the rings that this order needs.

Each job runs as late as it can, so layers trail one another down the image. A late input or a
stalled output delays a job and all that follow it alike, which only widens the gaps worked out
here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from sqnet.graph.network import INPUT
from sqnet.graph.ops import Shape
from sqnet.hdl.engine.plan.fabric import READ_LATENCY
from sqnet.hdl.engine.plan.lanes import ceil_div
from sqnet.hdl.engine.plan.program import (
    EMIT,
    FETCH,
    FIRST_START,
    HALT,
    RUN,
    START_SPACING,
    TURNAROUND,
    Job,
)
from sqnet.hdl.engine.plan.scan import Scan

Store = Literal["input", "main", "side", "output"]


class Delays(NamedTuple):
    """Cycles from a step to each thing that it leads to."""

    read: int
    side_read: int
    #: For a tile's last step: the first cycle in which its first beat can be read back.
    written: int
    #: The same for the result and its decision, to the earliest start of the emitter.
    gathered: int


@dataclass(eq=False)
class Ring:
    """The part of a tensor that is on chip, in *places*.

    A place is a group in the side and output stores, and a pixel of each bank in the others.
    """

    places: int = 1
    #: The first and last job that use it.
    first_job: int = -1
    last_job: int = -1


@dataclass(eq=False)
class Link:
    """One reader of a ring."""

    writer: "Unit"
    reader: "Unit"
    ring: Ring
    #: For each of the reader's groups: the last of the writer's that it needs, and the first place
    #: that it or any later group reads.
    needs: np.ndarray
    oldest: np.ndarray
    delay: int


@dataclass(eq=False)
class Unit:
    """The intake, a pass or the emitter, and how far it has come. The ends count pixels."""

    kind: int
    #: Where each of its jobs ends.
    ends: list[int]
    mode: int = 0
    scan: Scan | None = None
    links: list[Link] = field(default_factory=list)
    #: Its rings, each with the place of each of its groups and with its readers.
    rings: list[tuple[Ring, np.ndarray, list[Link]]] = field(default_factory=list)
    jobs_done: int = 0
    started: int = 0
    #: Later jobs may rely on this many being done. For the ends, that is a job behind ``started``.
    settled: int = 0
    busy_until: int = -TURNAROUND

    def __post_init__(self) -> None:
        #: The cycle from which each group can be read.
        self.ready = np.zeros(self.ends[-1], np.int64)


class Schedule:
    """``rows`` is the length of a job, and may be a fraction.

    ``arrivals`` has the step of the intake that stores each pixel, and then its last step.
    """

    def __init__(
        self,
        scans: Sequence[Scan],
        shapes: Mapping[str, Shape],
        banks: int,
        arrivals: np.ndarray,
        delays: Delays,
        rows: float,
    ) -> None:
        self._shapes, self._banks, self._arrivals, self._delays = shapes, banks, arrivals, delays
        self._pixels = scans[0].lanes.pixels
        self.jobs: list[Job] = []
        self.rings: dict[tuple[Store, str], Ring] = {}
        self._readers: dict[Ring, list[Link]] = {}
        self._next_start, self._tail_free, self._input_read = FIRST_START, 0, 0

        image = shapes[INPUT]
        row_groups = ceil_div(image.width, self._pixels)
        ends = np.array(_job_ends(image.height, row_groups, rows))
        self._writers = {INPUT: Unit(FETCH, self._pixel_ends(ends, image))}
        for mode, scan in enumerate(scans):
            unit = Unit(RUN, _job_ends(scan.work.shape.height, scan.row_groups, rows), mode, scan)
            self._link_window(unit, scan)
            if scan.work.side in self._writers:
                self._link_side(unit, scan, scan.work.side)
            self._writers[scan.work.result] = unit
        emitter = self._emitter(scans[-1])
        self._run(emitter)
        self.jobs.append(Job(HALT, 1))
        #: The cycle in which the emitter begins the last pixel of the result.
        self.last_emit = emitter.busy_until
        self.resumed = any(len(unit.ends) > 1 for unit in self._writers.values() if unit.scan)

    def _pixel_ends(self, group_ends: np.ndarray, shape: Shape) -> list[int]:
        row, group = np.divmod(group_ends, ceil_div(shape.width, self._pixels))
        return (row * shape.width + group * self._pixels).tolist()

    def _link_window(self, reader: Unit, scan: Scan) -> None:
        name, (height, width, _) = scan.work.source, scan.source
        (top, bottom), (left, right) = scan.reach()
        size = 1 if name == INPUT else self._pixels
        row_groups, row_places = ceil_div(width, size), ceil_div(width, self._banks)
        needs = bottom[:, None] * row_groups + right // size
        oldest = top[:, None] * row_places + left // self._banks
        pace = ceil_div(self._pixels, size)
        if (height, row_groups) == (len(top), len(left) * pace):
            # The same lead at the edges as in the middle makes every round of jobs the same.
            even = np.arange(needs.size).reshape(needs.shape) * pace
            needs = np.minimum(even + (needs - even).max(), height * row_groups - 1)
        places = np.arange(height)[:, None] * row_places + np.arange(0, width, size) // self._banks
        store: Store = "input" if name == INPUT else "main"
        self._link(reader, store, name, places.ravel(), needs, oldest, self._delays.read)

    def _link_side(self, reader: Unit, scan: Scan, name: str) -> None:
        is_gate = self._shapes[name].pixels == 1
        groups = np.zeros(scan.groups, np.int64) if is_gate else np.arange(scan.groups)
        places = np.arange(groups[-1] + 1)
        self._link(reader, "side", name, places, groups, groups, self._delays.side_read)

    def _emitter(self, scan: Scan) -> Unit:
        name = scan.work.result
        shape = self._shapes[name]
        row_groups = ceil_div(shape.width, self._pixels)
        ends = np.array([1] if scan.work.reduce else self._writers[name].ends)
        emitter = Unit(EMIT, self._pixel_ends(ends, shape))
        row, column = np.divmod(np.arange(shape.pixels), shape.width)
        groups = row * row_groups + column // self._pixels
        delay = self._delays.written - self._delays.gathered - 1
        self._link(emitter, "output", name, np.arange(groups[-1] + 1), groups, groups, delay)
        return emitter

    def _link(
        self,
        reader: Unit,
        store: Store,
        name: str,
        places: np.ndarray,
        needs: np.ndarray,
        oldest: np.ndarray,
        delay: int,
    ) -> None:
        writer = self._writers[name]
        count = writer.ends[-1]
        needs = np.maximum.accumulate(needs.ravel())
        # What nothing reads is made all the same, before the frame ends.
        needs[-1] = count - 1
        if writer.scan and writer.scan.work.reduce:
            needs[:], places = count - 1, np.zeros(count, np.int64)
        oldest = np.minimum.accumulate(oldest.ravel()[::-1])[::-1]
        if (store, name) not in self.rings:
            self.rings[store, name] = ring = Ring()
            writer.rings.append((ring, places, self._readers.setdefault(ring, [])))
        ring = self.rings[store, name]
        link = Link(writer, reader, ring, needs, np.append(oldest, places[-1]), delay)
        self._readers[ring].append(link)
        reader.links.append(link)

    def _run(self, last: Unit) -> None:
        waiting = [last]
        while last.started < last.ends[-1]:
            unit = waiting[-1]
            if unit.kind == FETCH:
                self._fetch(waiting.pop())
                continue
            end = unit.ends[unit.jobs_done]
            for link in unit.links:
                if link.needs[end - 1] >= link.writer.settled:
                    waiting.append(link.writer)
                    break
            else:
                if unit is last:
                    self._emit(unit, end)
                else:
                    self._pass(waiting.pop(), end)

    def _fetch(self, unit: Unit) -> None:
        """A fetch also waits for the one before, so some at the end of a frame bring nothing."""
        begin, count = unit.started, unit.ends[-1]
        end = unit.ends[min(unit.jobs_done, len(unit.ends) - 1)]
        size = end - begin or unit.ends[0]
        start = self._start(Job(FETCH, size), max(self._input_read, unit.busy_until + TURNAROUND))
        before = self._arrivals[begin - 1] if begin else -1
        steps = self._arrivals[end - 1] - before
        unit.settled = begin
        if unit.jobs_done == len(unit.ends):
            # The steps after the last stored pixel may be the ones that bring ``tlast``.
            steps = self._arrivals[-1] - before
            unit.settled = count - 1 if steps else count
        unit.busy_until = start + int(steps)
        self._next_start = start + START_SPACING
        self._advance(unit, end)

    def _pass(self, unit: Unit, end: int) -> None:
        scan, begin = unit.scan, unit.started
        assert scan
        period, count = scan.group_cycles, end - begin
        earliest = max(self._data_ready(unit, end, period), self._tail_free - scan.tile_cycles)
        start = self._start(Job(RUN, count, 0, unit.mode, int(begin == 0)), earliest)
        last_step = start + count * period
        first_ready = start + period + self._delays.written + scan.last_tile_beats - 1
        unit.ready[begin:end] = np.arange(first_ready, first_ready + count * period, period)
        self._tail_free = last_step + scan.last_tile_beats
        self._next_start = max(start + START_SPACING, last_step + TURNAROUND)
        if scan.work.source == INPUT:
            self._input_read = last_step + self._delays.read + READ_LATENCY
        unit.settled = end
        self._advance(unit, end)

    def _emit(self, unit: Unit, end: int) -> None:
        count, earliest = end - unit.started, self._data_ready(unit, end, 1)
        start = self._start(Job(EMIT, count), max(earliest, unit.busy_until + TURNAROUND))
        unit.settled, unit.busy_until = unit.started, start + count
        self._next_start = start + START_SPACING
        self._advance(unit, end)

    def _data_ready(self, unit: Unit, end: int, period: int) -> int:
        """The earliest start at which each group of a job finds all that it reads."""
        earliest = 0
        for link in unit.links:
            # A job's first step is the cycle after its start.
            ready, slack = link.writer.ready, link.delay + 1
            if ready[link.needs[end - 1]] - slack > self._next_start:
                times = ready[link.needs[unit.started : end]]
                latest = (times - np.arange(0, len(times) * period, period)).max()
                earliest = max(earliest, int(latest) - slack)
        return earliest

    def _start(self, job: Job, earliest: int) -> int:
        """Every gap is a wait in the program, so that no stall elsewhere can close it."""
        wait = earliest - self._next_start
        self.jobs.append(job._replace(wait=wait) if wait > 0 else job)
        return max(self._next_start, earliest)

    def _advance(self, unit: Unit, end: int) -> None:
        job = len(self.jobs)
        for ring, places, readers in unit.rings:
            # A pass frees its places as it goes, but they are only counted free after its job.
            oldest = min(link.oldest[link.reader.settled] for link in readers)
            ring.places = max(ring.places, int(places[end - 1] - oldest) + 1)
            ring.first_job = job if ring.first_job < 0 else ring.first_job
        for link in unit.links:
            link.ring.last_job = job
        unit.started = end
        unit.jobs_done += 1


def _job_ends(height: int, row_groups: int, rows: float) -> list[int]:
    """Parts of a row are powers of two, so that layers of different strides keep in step."""
    if rows >= 1:
        size = int(rows) * row_groups
        return [*range(size, height * row_groups, size), height * row_groups]
    size = 1 << (max(int(row_groups * rows), 1).bit_length() - 1)
    in_row = [*range(size, row_groups, size), row_groups]
    return (np.arange(height)[:, None] * row_groups + in_row).ravel().tolist()
