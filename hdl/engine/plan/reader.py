"""The window reader's tables: each pass's loop counts, and where each tap of its window lies.

The reader has a pointer to the window's origin in its ring. Everything else about a tap is listed:
its distance from the origin in each bank, the bank of each lane, and where it falls in the padding.
Groups take turns through a few *phases*, each with a list of its own, where they meet the banks
differently or where a pixel is enlarged. A *period* is one turn through a row's phases.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import MaxPool, Unfold
from sqnet.hdl.engine.plan.fabric import READ_LATENCY, Fields, Table, logic, starts, total
from sqnet.hdl.engine.plan.lanes import ceil_div, index_bits
from sqnet.hdl.engine.plan.scan import Scan
from sqnet.hdl.engine.plan.stores import Stores, cursor_area

#: The stage at which the stores get their addresses. The loop counters are stage 0.
ADDRESS_AT = 4 + READ_LATENCY
#: The loops within a group, the innermost first.
LOOPS = ("word", "tap", "block", "tile")
#: The tag's registers.
FLAGS = Area(ff=100)


def sorts_sources(banks: int, input_words: int) -> bool:
    """Whether choosing between the input's words and the main store needs a stage of its own."""
    return banks > 1 or input_words > 2


def reader_latency(banks: int, input_words: int) -> int:
    return ADDRESS_AT + READ_LATENCY + (2 if sorts_sources(banks, input_words) else 1)


@dataclass(frozen=True, eq=False)
class Walk:
    """One pass's way over its source's ring."""

    scan: Scan
    stores: Stores

    @cached_property
    def _period(self) -> tuple[int, int]:
        """Its groups, and the source's places that it moves by."""
        moved = self.scan.lanes.pixels * self.scan.window.stride[1]
        place = self.stores.banks * self.scan.factors[1]
        common = math.gcd(moved, place)
        return place // common, moved // common

    @property
    def phases(self) -> int:
        return min(self._period[0], self.scan.row_groups)

    @property
    def last_period(self) -> int:
        return (self.scan.row_groups - 1) // self.phases

    @property
    def last_row(self) -> int:
        """Counting the rows that an enlarged row becomes as one."""
        return self.scan.work.shape.height // self.scan.factors[0] - 1

    @property
    def list_length(self) -> int:
        return self.scan.idle_taps + self.scan.taps

    @property
    def entries(self) -> int:
        return self.scan.factors[0] * self.phases * self.list_length

    @property
    def ring(self) -> int:
        return self.stores.region(self.scan.work.source).size

    @property
    def moves(self) -> tuple[int, int, int]:
        """Of the origin: to the next period, back to the row's start, and on to the next row's."""
        words = self.stores.words(self.scan.work.source)
        period = self._period[1] * words
        back = -self.last_period * period
        row = self.scan.window.stride[0] * self._row_places * words
        return period % self.ring, back % self.ring, (back + row) % self.ring

    def taps(self, most_rows: int, most_periods: int) -> np.ndarray:
        """Rows of `Reader.columns`. A tap is within the image from ``first`` to ``last``."""
        scan, banks, pixels = self.scan, self.stores.banks, self.scan.lanes.pixels
        grid = np.meshgrid(
            *map(np.arange, (scan.factors[0], self.phases, self.list_length)), indexing="ij"
        )
        row_phase, phase, listed = (axis.reshape(-1, 1) for axis in grid)
        tap = np.maximum(listed - scan.idle_taps, 0)
        x = phase * pixels + np.arange(pixels)
        used = x < scan.work.shape.width
        inside_pixel = np.zeros_like(x)
        if isinstance(scan.work.head.op, Unfold):
            across = scan.factors[1]
            used &= x % across == (phase * pixels + tap) % across
            part_words = ceil_div(scan.work.shape.channels, scan.lanes.inputs)
            inside_pixel = (row_phase * across + x % across) * part_words
            tap = np.zeros_like(tap)
        down, along = np.divmod(tap, scan.window.kernel[1])
        row, column = scan.under(0, row_phase, down), scan.under(1, x, along)

        place = row * self._row_places + column // banks
        distance = place * self.stores.words(scan.work.source) + inside_pixel
        # Below zero, so that the sign of the origin plus this tells whether the ring has wrapped.
        distance = distance % self.ring - self.ring
        offsets = np.repeat(distance[:, :1], banks, axis=1)
        entry, lane = np.nonzero(used)
        offsets[entry, column[entry, lane] % banks] = distance[entry, lane]

        rows = _within(row, scan.window.stride[0], scan.source.height, self.last_row, most_rows)
        step = self._period[1] * banks
        first, last = _within(column, step, scan.source.width, self.last_period, most_periods)
        periods = np.where(used, first, 1), np.where(used, last, 0)
        return np.hstack([listed < scan.idle_taps, *rows, *periods, column % banks, offsets])

    @property
    def _row_places(self) -> int:
        return ceil_div(self.scan.source.width, self.stores.banks)


def _within(
    start: np.ndarray, step: int, size: int, end: int, unlimited: int
) -> tuple[np.ndarray, np.ndarray]:
    """The first and last n, of 0 to ``end``, with ``start + n * step`` in ``range(size)``."""
    first, last = np.maximum(-(start // step), 0), (size - 1 - start) // step
    never = (last < first) | (first > end)
    return np.where(never, 1, first), np.where(never, 0, np.where(last >= end, unlimited, last))


@dataclass(frozen=True, eq=False)
class Reader:
    stores: Stores
    #: Holds the codes of every tensor that it reads.
    operand: Format
    #: The most groups in a job.
    longest_job: int

    @cached_property
    def walks(self) -> list[Walk]:
        return [Walk(scan, self.stores) for scan in self.stores.scans]

    @property
    def input_words(self) -> int:
        return ceil_div(self.stores.net.shapes[INPUT].channels, self.stores.lanes.inputs)

    @property
    def sorts_sources(self) -> bool:
        return sorts_sources(self.stores.banks, self.input_words)

    @property
    def latency(self) -> int:
        return reader_latency(self.stores.banks, self.input_words)

    @cached_property
    def counts(self) -> dict[str, list[int]]:
        """The turns of each of `LOOPS`. A block is a tile within its run."""
        scans = self.stores.scans
        return {
            "word": [scan.words for scan in scans],
            "tap": [walk.list_length for walk in self.walks],
            "block": [scan.run[0] if scan.run[0] < scan.tiles else 1 for scan in scans],
            "tile": [scan.tiles for scan in scans],
        }

    @cached_property
    def fields(self) -> Fields:
        stores, walks, scans = self.stores, self.walks, self.stores.scans
        regions = [stores.region(scan.work.source) for scan in scans]
        return {
            "run_step": [self._run_step(scan) for scan in scans],
            "first_entry": starts([walk.entries for walk in walks]),
            # Phases are counted in entries of the table.
            "phase_step": [w.list_length if w.phases > 1 else 0 for w in walks],
            "last_phase": [(w.phases - 1) * w.list_length for w in walks],
            "ending_phase": [(w.scan.row_groups - 1) % w.phases * w.list_length for w in walks],
            "row_phase_step": [
                w.phases * w.list_length if w.scan.factors[0] > 1 else 0 for w in walks
            ],
            "last_row_phase": [w.entries - w.phases * w.list_length for w in walks],
            "last_period": [walk.last_period for walk in walks],
            "last_row": [walk.last_row for walk in walks],
            "base": [region.base for region in regions],
            "end": [sum(region) for region in regions],
            "from_input": [int(scan.work.source == INPUT) for scan in scans],
            "first_word": [-words % (1 << self.word_bits) for words in self._leading_words],
            "word_limit": [self._word_limit(scan) for scan in scans],
            "fill": [self._fill(scan) for scan in scans],
        }

    @cached_property
    def moves(self) -> Fields:
        """Four for each pass, by whether the row ends and whether its phase is the last."""
        rows = [
            (walk.moves[move], walk.moves[move] - walk.ring)
            for walk in self.walks
            for move in (0, 1 if walk.scan.factors[0] > 1 else 2, 0, 2)
        ]
        return {"move": [row[0] for row in rows], "wrapped_move": [row[1] for row in rows]}

    @property
    def columns(self) -> list[tuple[str, int]]:
        """The names in a row of `taps`, and how many columns each has."""
        pixels = self.stores.lanes.pixels
        rows = [("idle", 1), ("first_row", 1), ("last_row", 1)]
        lanes = [("first_period", pixels), ("last_period", pixels), ("bank", pixels)]
        return [*rows, *lanes, ("offset", self.stores.banks)]

    @cached_property
    def taps(self) -> Table:
        most = [(1 << self.bits(name)) - 1 for name in ("last_row", "last_period")]
        return Table(np.vstack([walk.taps(*most) for walk in self.walks]), self.stores.fabric)

    def bits(self, field: str) -> int:
        return max(self.fields[field]).bit_length()

    @property
    def origin_bits(self) -> int:
        return index_bits(max(walk.ring for walk in self.walks))

    @property
    def word_bits(self) -> int:
        """Of a word's place in its pixel. A last run may count past the pixel's end."""
        return max(index_bits(self._words_counted(scan)) for scan in self.stores.scans)

    @cached_property
    def area(self) -> Area:
        stores, fabric, lanes = self.stores, self.stores.fabric, self.stores.lanes
        limits = {
            name: [(n - 2) % (1 << index_bits(max(counts))) for n in counts]
            for name, counts in self.counts.items()
        }
        area = total(map(fabric.descriptors, (self.fields, self.moves, limits))) + self.taps.area
        area += total(fabric.counter(max(counts)) for counts in self.counts.values())
        area += fabric.counter(self.longest_job + 1) + FLAGS

        image = self.bits("last_row") + self.bits("last_period")
        position = image + self.bits("last_phase") + self.bits("last_row_phase")
        origin, entry = self.origin_bits, index_bits(len(self.taps.codes))
        # The position's counters and comparisons, and its wait for the tap.
        area += cursor_area(position, stores.slots, fabric) + logic(1.5 * position, 3 * image)
        # The origin's two sums, the choice between them, and the sum with the word.
        area += cursor_area(origin, stores.slots, fabric) + logic(4 * origin, 3 * origin)
        # Two adders each: for the tap's entry, the word, and each bank's address.
        area += logic(2 * entry + 2 * self.word_bits)
        area += logic(2 * origin + 2, 2 * origin) * stores.banks
        # The tests for padding.
        area += logic(self.bits("last_row") + self.bits("last_period") * lanes.pixels)

        word = lanes.inputs * self.operand.bits
        ways = self.input_words + (1 if stores.main else 0)
        if self.sorts_sources:
            area += logic(word * fabric.mux(ways), word) * stores.banks
            ways = stores.banks
        fills = 1 if any(self.fields["fill"]) else 0
        return area + logic(word * fabric.mux(ways + fills), word) * lanes.pixels

    @property
    def _leading_words(self) -> list[int]:
        """The count of words begins this far below zero, and so wraps to beyond the limit."""
        leading = self.stores.net.leading_words
        return [leading.get(scan.work.head.name, 0) for scan in self.stores.scans]

    def _run_step(self, scan: Scan) -> int:
        """In parts of a word, each as wide as the tail."""
        if scan.run[0] == scan.tiles:
            return 0
        return scan.words * scan.lanes.beats_per_word if scan.on_array else 1

    def _words_counted(self, scan: Scan) -> int:
        if scan.on_array:
            return ceil_div(scan.tiles, scan.run[0]) * scan.words
        return ceil_div(scan.tiles, scan.lanes.beats_per_word)

    def _word_limit(self, scan: Scan) -> int:
        """Words from here on count as padding. Zero where there are none."""
        return scan.source_words if self._words_counted(scan) > scan.source_words else 0

    def _fill(self, scan: Scan) -> int:
        fmt, op = self.stores.net.formats[scan.work.source], scan.work.head.op
        if max(scan.window.pads) <= 0:
            return 0
        return fmt.min if isinstance(op, MaxPool) else fmt.zero
