"""The loop nest of a pass: which words it reads, in which order, and for how many cycles.

for each group of `pixels` neighbours, row by row
    for each tile of `outputs` channels (`results` channels off the array)
        for each tap of the window
            for each word of `inputs` channels
                step
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqnet.graph.ops import Enlarging, Linear, Shape, Unfold, Window, Windowed
from sqnet.hdl.engine.plan.lanes import Lanes, ceil_div
from sqnet.hdl.engine.plan.passes import Pass

#: A reduction reads a channel's running total this long after it read the one before.
SHORTEST_REDUCED_GROUP = 4


@dataclass(frozen=True, eq=False)
class Scan:
    work: Pass
    #: The shape of the tensor that it reads.
    source: Shape
    lanes: Lanes

    @cached_property
    def window(self) -> Window:
        op = self.work.head.op
        return op.window if isinstance(op, Windowed) else Window()

    @cached_property
    def factors(self) -> tuple[int, int]:
        """The rows and columns that each pixel of the source becomes."""
        op = self.work.head.op
        return op.factors if isinstance(op, Enlarging) else (1, 1)

    @cached_property
    def on_array(self) -> bool:
        return isinstance(self.work.head.op, Linear)

    @cached_property
    def row_groups(self) -> int:
        return ceil_div(self.work.shape.width, self.lanes.pixels)

    @cached_property
    def groups(self) -> int:
        return self.row_groups * self.work.shape.height

    @cached_property
    def beats(self) -> int:
        """Of a group, in the tail."""
        return ceil_div(self.work.shape.channels, self.lanes.results)

    @cached_property
    def tile_beats(self) -> int:
        return min(self.lanes.beats_per_tile, self.beats) if self.on_array else 1

    @cached_property
    def tiles(self) -> int:
        return ceil_div(self.beats, self.tile_beats)

    @cached_property
    def source_words(self) -> int:
        return ceil_div(self.source.channels, self.lanes.inputs)

    @cached_property
    def run(self) -> tuple[int, int]:
        """The tiles in a *run*, which all read the same words of a pixel, and those words.

        A grouped convolution has a run for the fewest groups that fill whole words and tiles.
        """
        op = self.work.head.op
        if not isinstance(op, Linear):
            return 1, 1
        inputs, outputs = op.weight.shape[2], op.weight.shape[3] // op.groups
        groups = math.lcm(
            self.lanes.inputs // math.gcd(self.lanes.inputs, inputs),
            self.lanes.outputs // math.gcd(self.lanes.outputs, outputs),
        )
        if groups >= op.groups:
            return self.tiles, self.source_words
        return groups * outputs // self.lanes.outputs, groups * inputs // self.lanes.inputs

    @cached_property
    def words(self) -> int:
        return self.run[1]

    @cached_property
    def taps(self) -> int:
        """An `Unfold` has a tap for each part of a pixel that its lanes need at once."""
        if isinstance(self.work.head.op, Unfold):
            return min(self.factors[1], self.lanes.pixels)
        return self.window.area

    @cached_property
    def idle_taps(self) -> int:
        """These begin each tile, where it would otherwise outrun the tail."""
        steps = self.tile_beats
        if self.work.reduce:
            steps = max(steps, ceil_div(SHORTEST_REDUCED_GROUP, self.tiles))
        return max(ceil_div(steps, self.words) - self.taps, 0)

    @cached_property
    def tile_cycles(self) -> int:
        return (self.idle_taps + self.taps) * self.words

    @cached_property
    def group_cycles(self) -> int:
        return self.tiles * self.tile_cycles

    @cached_property
    def cycles(self) -> int:
        return self.groups * self.group_cycles

    @cached_property
    def weight_rows(self) -> int:
        return self.tiles * self.taps * self.words if self.on_array else 0

    @cached_property
    def last_tile_beats(self) -> int:
        return self.beats - (self.tiles - 1) * self.tile_beats

    def under(self, axis: int, positions: np.ndarray, tap: int | np.ndarray) -> np.ndarray:
        """The source's rows (axis 0) or columns (axis 1) under ``tap``, padding included."""
        window = self.window
        first = positions // self.factors[axis] * window.stride[axis] - window.pads[axis]
        return first + tap * window.dilation[axis]

    def fits_banks(self, banks: int) -> bool:
        """Whether the pixels that the lanes read at once always lie in different banks."""
        live = min(self.lanes.pixels, self.work.shape.width)
        if self.factors[1] > 1:
            return True
        stride = self.window.stride[1]
        return len({lane * stride % banks for lane in range(live)}) == live

    def reach(self) -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """The first and last source row of each row, and the same for columns, by group."""
        height, width, _ = self.work.shape
        rows, lefts = np.arange(height), np.arange(0, width, self.lanes.pixels)
        rights = np.minimum(lefts + self.lanes.pixels, width) - 1

        def inside(axis: int, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            first = self.under(axis, low, 0)
            last = self.under(axis, high, self.window.kernel[axis] - 1)
            return first.clip(0, self.source[axis] - 1), last.clip(0, self.source[axis] - 1)

        return inside(0, rows, rows), inside(1, lefts, rights)


def bank_count(scans: list[Scan], pixels: int) -> int:
    """The fewest banks, in multiples of the pixel lanes, that every stride allows."""
    banks = pixels
    while not all(scan.fits_banks(banks) for scan in scans):
        banks += pixels
    return banks
