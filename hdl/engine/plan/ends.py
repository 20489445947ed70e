"""The two ends of a frame: taking its pixels in, and deciding on its result and giving it out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.graph.ops import Shape, Window
from sqnet.hdl.engine.plan.fabric import READ_LATENCY, Fabric, Ram, logic
from sqnet.hdl.engine.plan.lanes import Lanes, ceil_div, index_bits


@dataclass(frozen=True)
class Packing:
    """The intake takes a *step* for each pixel of a padded row, and stores what ``window`` sees."""

    image: Shape
    window: Window

    @property
    def row_steps(self) -> int:
        return self.left + self.image.width + self.window.pads[3]

    @property
    def left(self) -> int:
        return self.window.pads[1]

    @property
    def storing_steps(self) -> range:
        return range(self.window.extent[1] - 1, self.row_steps, self.window.stride[1])

    @property
    def arrivals(self) -> np.ndarray:
        """The step of a frame that stores each pixel, and then its last step."""
        rows = np.arange(self.image.height)[:, None] * self.row_steps
        return np.append(rows + self.storing_steps, self.image.height * self.row_steps - 1)


@dataclass(frozen=True)
class Intake:
    packing: Packing
    format: Format
    banks: int
    #: One bank of the input store.
    ram: Ram
    #: The most pixels in a fetch.
    longest_job: int

    #: From a step to the write that it leads to.
    latency = 1

    @property
    def area(self) -> Area:
        fabric, packing = self.ram.fabric, self.packing
        pixel = packing.image.channels * self.format.bits
        area = self.ram.area * self.banks + logic(
            12 + self.banks, 8 + packing.window.extent[1] * pixel
        )
        for count in (
            packing.row_steps,
            packing.image.height,
            self.ram.depth,
            self.longest_job + 1,
        ):
            area += fabric.counter(count)
        return area


@dataclass(frozen=True)
class Decider:
    """A label from ``count`` values, which come ``lanes`` at a time."""

    count: int
    lanes: int
    format: Format
    threshold: int
    #: Whether the largest value wins. Otherwise each is tested against the threshold.
    ranks: bool
    fabric: Fabric

    @property
    def levels(self) -> int:
        return index_bits(min(self.lanes, self.count))

    @property
    def latency(self) -> int:
        return 2 + self.levels if self.ranks else 2

    @property
    def area(self) -> Area:
        bits, lanes = self.format.bits, min(self.lanes, self.count)
        if not self.ranks:
            return logic(self.fabric.gate(bits) * lanes, lanes + self.count)
        # Each is a comparison, and a choice of the value and of its index.
        contests = lanes - 1 + (1 if self.count > lanes else 0)
        return logic(
            1.7 * bits * contests + (bits if self.threshold else 0), bits * (lanes + contests)
        )


@dataclass(frozen=True)
class Emitter:
    """It gathers a group's channels, and queues groups in a ring of ``places``."""

    shape: Shape
    format: Format
    lanes: Lanes
    places: int
    longest_job: int
    fabric: Fabric

    @staticmethod
    def latency_for(shape: Shape) -> int:
        """From a pixel's turn to its beat. A vector is offered from where it is gathered."""
        return READ_LATENCY + 1 if shape.pixels > 1 else 0

    @property
    def latency(self) -> int:
        return self.latency_for(self.shape)

    @property
    def pixels(self) -> int:
        return min(self.lanes.pixels, self.shape.width)

    @property
    def beats(self) -> int:
        return ceil_div(self.shape.channels, self.lanes.results)

    @cached_property
    def ram(self) -> Ram | None:
        """It has two places at least, so that a stalled read has registers to wait in."""
        if self.shape.pixels == 1:
            return None
        width = self.pixels * self.shape.channels * self.format.bits
        return Ram(max(self.places, 2), width, self.fabric)

    @property
    def area(self) -> Area:
        pixel = self.shape.channels * self.format.bits
        area = logic(4, 4 + self.pixels * pixel)
        if not self.ram:
            return area
        area += self.ram.area + logic(pixel * self.fabric.mux(self.pixels) + 8, pixel)
        counts = (
            self.ram.depth,
            self.ram.depth,
            self.shape.width,
            self.shape.height,
            self.longest_job + 1,
        )
        for count in counts:
            area += self.fabric.counter(count)
        return area
