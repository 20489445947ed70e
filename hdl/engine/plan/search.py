"""Choosing the lanes, which multipliers get DSPs, the kinds of memory and the length of a job.

Every set of lanes gets a quick sketch of its cycles and size. Only the best few are worked out.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from sqnet.constraints.area import Area
from sqnet.constraints.parts import Part
from sqnet.graph.errors import InputError
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.engine.plan.ends import Packing
from sqnet.hdl.engine.plan.fabric import Fabric
from sqnet.hdl.engine.plan.lanes import Lanes, ceil_div
from sqnet.hdl.engine.plan.lowering import Lowered
from sqnet.hdl.engine.plan.machine import Machine, Pipeline
from sqnet.hdl.engine.plan.passes import passes_of
from sqnet.hdl.engine.plan.products import Multiplier, Site, assign_dsps
from sqnet.hdl.engine.plan.scan import Scan

INPUT_LANES = (1, 2, 4, 6, 8, 12, 16, 32, 64)
OUTPUT_LANES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)
MAX_PIXEL_LANES = 16
#: The tail is never narrower than this share of a word.
MAX_BEATS_PER_WORD = 16
#: Designs this close in cycles count as equally fast, and the smallest wins.
TIE = 1.01
#: A full part routes at a slower clock, so there the last few cycles are not worth their LUTs.
FULL_PART_TIE = 1.05
#: The share of LUTs that is left unplanned, for the error of the estimate.
LUT_MARGIN = 0.15
#: A frame's jobs are listed one by one, so this bounds the time that planning takes.
MAX_JOBS = 40_000
#: The array's multipliers are built from LUTs only up to this width, if there is any DSP for them.
WIDEST_LUT_CELL = 10
#: With a count of multipliers, the tail's small products get a DSP for each so many of them.
MULTIPLIERS_PER_SPARE_DSP = 8
SMALL_PRODUCT_LUTS = 200
#: A block RAM is worth this share of the LUTs that the part has for each block.
BLOCK_PRICE = 0.4
#: The most of a part's LUTs that rings can hope to take.
LUT_RAM_SHARE = 0.25
#: How many designs are compared in full, and how many miss before the smallest is tried.
PATIENCE = 4
#: After a design that does not fit, the next must be smaller by this much for each miss so far.
SHRINK = 0.99


class Sketch(NamedTuple):
    lanes: Lanes
    cycles: int
    luts: float
    dsps: int


def fastest(graph: QuantGraph, part: Part, multipliers: int, *, constant: bool) -> Machine:
    """The fastest engine whose array has at most ``multipliers``, whether or not it fits."""
    search = _Search(graph, part, part.routable, constant)
    within = [sketch for sketch in search.sketches if sketch.lanes.multipliers <= multipliers]
    lanes, spare_dsps = search.first(within, TIE).lanes, multipliers // MULTIPLIERS_PER_SPARE_DSP
    if machine := search.fit(lanes, spare_dsps=spare_dsps):
        return machine
    pipeline = search.pipeline(lanes, search.prices[0], spare_dsps)
    if pipeline.area.lut > search.room.lut:  # It is for a larger part, which has the DSPs.
        pipeline = replace(pipeline, hard={})
    return search.best(search.machines(pipeline, lambda machine: True))


def fastest_within(graph: QuantGraph, part: Part, room: Area, *, constant: bool) -> Machine:
    """The fastest engine that fits ``room``. If none does, an `InputError` says what is short."""
    return _Search(graph, part, room, constant).fastest(FULL_PART_TIE)


def smallest_within(
    graph: QuantGraph, part: Part, room: Area, cycles: int, *, constant: bool
) -> Machine:
    """The smallest engine with a latency of at most ``cycles``, or else the fastest that fits."""
    search = _Search(graph, part, room, constant)
    quick = [sketch for sketch in search.plausible if sketch.cycles <= cycles]
    found: list[Machine] = []
    misses, slowest = 0, cycles
    for sketch in sorted(quick, key=search.size):
        if len(found) == PATIENCE or misses == 4 * PATIENCE:
            break
        if sketch.cycles > slowest:
            continue
        machine = search.fit(sketch.lanes, cycles)
        if machine and machine.timing.latency_cycles <= cycles:
            found.append(machine)
            continue
        misses += 1
        if machine:  # What the sketch leaves out is much the same for the next one.
            slowest = min(
                slowest, sketch.cycles - (machine.timing.latency_cycles - cycles) // 2 - 1
            )
    if found:
        return min(found, key=search.machine_size)
    return min(map(search.fastest, (1, FULL_PART_TIE)), key=lambda m: m.timing.latency_cycles)


class _Search:
    def __init__(self, graph: QuantGraph, part: Part, room: Area, constant: bool) -> None:
        self.graph, self.part, self.constant = graph, part, constant
        self.room = replace(room, lut=int(room.lut * (1 - LUT_MARGIN)))
        resources = part.resources
        price = BLOCK_PRICE * resources.lut / resources.bram if resources.bram else resources.lut
        #: The usual one, one that spares block RAM, and one that spares LUTs.
        self.prices = price, price * 4, price / 4
        cell = Multiplier(WIDEST_LUT_CELL, WIDEST_LUT_CELL, Fabric(part.family, price))
        self._widest_cell_luts = cell.soft_area.lut
        self.lowered = cache(lambda word: Lowered(graph, word))
        self._sample = cache(self._sample_of)
        self.sketches = list(self._sketch_all())

    @property
    def plausible(self) -> list[Sketch]:
        return [s for s in self.sketches if s.luts <= self.room.lut and s.dsps <= self.room.dsp]

    def size(self, sketch: Sketch) -> float:
        return Area(lut=round(sketch.luts), dsp=sketch.dsps).size(self.part.resources)

    def machine_size(self, machine: Machine) -> float:
        return machine.area.size(self.part.resources)

    def first(self, sketches: list[Sketch], tie: float) -> Sketch:
        good = min(sketch.cycles for sketch in sketches) * tie
        return min((sketch for sketch in sketches if sketch.cycles <= good), key=self.size)

    def fastest(self, tie: float) -> Machine:
        sketches, misses = self.plausible, 0
        while sketches:
            sketch = self.first(sketches, tie)
            if machine := self.fit(sketch.lanes):
                return machine
            misses += 1
            if misses == PATIENCE:
                self.smallest()  # Refuses now, if nothing can fit.
            largest = self.size(sketch) * SHRINK ** (misses - 1)
            sketches = [other for other in sketches if self.size(other) < largest]
        return self.smallest()

    def smallest(self) -> Machine:
        lanes = Lanes(1, 1, 1, 1, paired=False)
        if machine := self.fit(lanes):
            return machine
        pipeline = self.pipeline(lanes, self.prices[0])
        needed = pipeline.area + Area(bram=math.ceil(self._ring_blocks(pipeline, 0)))
        if not needed.overflows(self.room):
            needed = min(self.machines(pipeline, self._fits), key=self.machine_size).area
        overflows = needed.overflows(self.room)
        raise InputError(
            f"even with one multiplier the design needs {', '.join(overflows)} on the "
            f"{self.part.name}; try shorter words (--weight-bits, --act-bits), a smaller model or "
            "input, or a larger part"
        )

    def fit(self, lanes: Lanes, deadline: int = 0, spare_dsps: int | None = None) -> Machine | None:
        """With the usual price of block RAM, or with one that spares what is short."""
        usual, sparing_blocks, sparing_luts = self.prices
        price = usual
        while True:
            pipeline = self.pipeline(lanes, price, spare_dsps)
            needed = pipeline.area + Area(bram=self._ring_blocks(pipeline, 0))
            if not needed.overflows(self.room):
                machines = self.machines(pipeline, self._fits, deadline)
                if fitting := list(filter(self._fits, machines)):
                    return self.best(fitting, deadline)
                areas = [pipeline.area + machine.stores.area for machine in machines]
                needed = min(areas, key=lambda area: area.size(self.part.resources))
            blocks_short, luts_short = needed.bram > self.room.bram, needed.lut > self.room.lut
            if price != usual or (blocks_short and luts_short):
                return None
            price = sparing_blocks if blocks_short else sparing_luts

    def pipeline(self, lanes: Lanes, price: float, spare_dsps: int | None = None) -> Pipeline:
        """``spare_dsps`` limits those for the tail's small products."""
        pipeline = Pipeline(
            self.lowered(lanes.inputs), lanes, Fabric(self.part.family, price), self.constant
        )
        sites = pipeline.sites
        if spare_dsps is not None:
            small = [site for site in sites[1:] if site.luts_saved < SMALL_PRODUCT_LUTS]
            allowed = assign_dsps(small, self.part, max(spare_dsps, 1))
            sites = [site._replace(copies=allowed.get(site.name, site.copies)) for site in sites]
        if not self._cells_suit_luts(lanes.paired):
            sites[0] = sites[0]._replace(luts_saved=self.room.lut)
        hard = assign_dsps(sites, self.part, self.room.dsp)
        if all(hard[site.name] == site.copies or not site.luts_saved for site in pipeline.sites):
            return pipeline
        return replace(pipeline, hard=hard)

    def machines(
        self, pipeline: Pipeline, will_do: Callable[[Machine], bool], deadline: int = 0
    ) -> list[Machine]:
        """With ever shorter jobs, until these cost cycles and a longer one ``will_do``."""
        tried: list[Machine] = []
        *lengths, shortest = _job_lengths(pipeline.scans)
        blocks = self.room.bram - pipeline.area.bram
        for rows in [*(n for n in lengths if self._ring_blocks(pipeline, n) <= blocks), shortest]:
            machine = Machine(pipeline, rows)
            cycles = [other.timing.latency_cycles for other in tried if will_do(other)]
            latency = machine.timing.latency_cycles
            too_slow = cycles and latency > max(min(cycles) * TIE, deadline)
            if too_slow and latency > tried[-1].timing.latency_cycles:
                break
            tried.append(machine)
            if not cycles and rows <= 1 and len(tried) > 1 and not will_do(machine):
                # Each halving of the jobs saves about half as much as the one before.
                before, now = (other.stores.area.bram for other in tried[-2:])
                if now - 2 * max(before - now, 0) > blocks + pipeline.banks:
                    break
        return tried

    def best(self, machines: list[Machine], deadline: int = 0) -> Machine:
        """The smallest of those within ``deadline``, or else of the fastest."""
        least = min(machine.timing.latency_cycles for machine in machines)
        allowed = deadline if least <= deadline else least * TIE
        quick = [machine for machine in machines if machine.timing.latency_cycles <= allowed]
        return min(quick, key=self.machine_size)

    def _fits(self, machine: Machine) -> bool:
        # The stores are the quickest to size, and the likeliest to overflow.
        most = machine.pipeline.area + machine.stores.area
        return not most.overflows(self.room) and not machine.area.overflows(self.room)

    def _ring_blocks(self, pipeline: Pipeline, rows: float) -> float:
        """At least this much block RAM goes to rings, with jobs of ``rows``. It needs no schedule.

        Rings share room, so a deep network may need no more than its largest tensor would.
        """
        rings: dict[str, float] = {}
        largest = 0
        for scan in pipeline.scans:
            name, (height, width, channels) = scan.work.source, scan.source
            row = width * channels * pipeline.net.formats[name].bits
            kept = min(min(scan.window.extent[0], height) - 1 + rows, height)
            rings[name], largest = max(rings.get(name, 0), kept * row), max(largest, height * row)
        shapes = self.part.family.block_ram.shapes
        bits = min(sum(rings.values()), largest) - self.room.lut * self._bits_per_lut
        return max(bits, 0) / max(shape.depth * shape.width / shape.cost for shape in shapes)

    @property
    def _bits_per_lut(self) -> float:
        shapes = self.part.family.lut_ram.shapes
        return LUT_RAM_SHARE * max((s.depth * s.width / s.cost for s in shapes), default=1)

    def _sketch_all(self) -> Iterator[Sketch]:
        for inputs in INPUT_LANES:
            net = self.lowered(inputs)
            passes = passes_of(net)
            heights, widths, channels = np.array([work.shape for work in passes]).T
            widest_source = max(net.shapes[work.source].channels for work in passes)
            if inputs >= 2 * widest_source and inputs > 2:
                return
            pixels = np.arange(1, min(widths.max(), MAX_PIXEL_LANES) + 1)
            groups = heights * -(-widths // pixels[:, None])
            ends = max(
                Packing(self.graph.input_shape, net.packing).arrivals[-1],
                net.graph.output_shape.pixels,
            )
            for outputs, results in _output_lanes(inputs, int(channels.max())):
                lanes = Lanes(inputs, outputs, 1, results, paired=False)
                scans = [Scan(work, net.shapes[work.source], lanes) for work in passes]
                work = groups @ [scan.group_cycles for scan in scans]
                for count, cycles in zip(pixels.tolist(), work.tolist(), strict=True):
                    if count > 1 and cycles >= work[count - 2]:
                        continue
                    for paired in (False, True) if inputs % 2 == 0 and outputs > 1 else (False,):
                        wide = lanes._replace(pixels=count, paired=paired)
                        # A chain takes a cycle for each cell, before the next layer can begin.
                        yield self._sketch(wide, int(max(cycles, ends)) + wide.cells * len(passes))

    def _sketch(self, lanes: Lanes, cycles: int) -> Sketch:
        cell_luts, lane_luts, operand_bits, sites = self._sample(lanes.paired)
        luts = cell_luts * lanes.multipliers + lane_luts * lanes.tail
        # Each lane chooses among the banks, about three to a LUT.
        luts += operand_bits * lanes.inputs * lanes.pixels * (1 + lanes.pixels / 3)
        dsps, suits_luts = 0, self._cells_suit_luts(lanes.paired)
        for site in sites:
            each = site.cascades * site.length
            copies = lanes.multipliers if site.name == "array" else lanes.tail
            hard = min(copies, max(self.room.dsp - dsps, 0) // each) if site.luts_saved else 0
            if site.name == "array" and not suits_luts:
                hard = copies
            dsps += hard * each
            luts += (copies - hard) * site.luts_saved
        return Sketch(lanes, cycles, luts, dsps)

    def _sample_of(self, paired: bool) -> tuple[float, float, int, list[Site]]:
        """From two small pipelines: the LUTs of a cell and of a lane of the tail, and the sites."""
        fabric = Fabric(self.part.family, self.prices[0])
        one, two = (
            Pipeline(self.lowered(2), Lanes(2, 2, pixels, 1, paired), fabric, self.constant)
            for pixels in (1, 2)
        )
        tails = [sum(stage.area.lut for stage in pipeline.stages) for pipeline in (one, two)]
        sites = [one.array.cell_site, *one.sites[1:]]
        sites.sort(key=lambda site: -site.luts_saved / (site.cascades * site.length))
        # A choice of accumulator, the correction and the bias.
        drain = 3 * one.array.total.bits
        return one.array.cell_luts, tails[1] - tails[0] + drain, one.operand.bits, sites

    def _cells_suit_luts(self, paired: bool) -> bool:
        cell = next(site for site in self._sample(paired)[3] if site.name == "array")
        return (
            cell.luts_saved <= self._widest_cell_luts or self.room.dsp < cell.cascades * cell.length
        )


def _output_lanes(inputs: int, channels: int) -> Iterator[tuple[int, int]]:
    """The outputs and the results that go with ``inputs``."""
    for outputs in OUTPUT_LANES:
        if outputs >= 2 * channels and outputs > 1:
            return
        for shift in range(MAX_BEATS_PER_WORD.bit_length()):
            results, rest = divmod(inputs, 1 << shift)
            if not rest and outputs % results == 0:
                yield outputs, results


def _job_lengths(scans: list[Scan]) -> Iterator[float]:
    """In rows, from whole layers down to single groups."""
    rows = float(1 << (max(scan.work.shape.height for scan in scans) - 1).bit_length())
    while True:
        yield rows
        rows /= 2
        jobs = sum(ceil_div(scan.groups, max(int(rows * scan.row_groups), 1)) for scan in scans)
        if rows * max(scan.row_groups for scan in scans) < 1 or jobs > MAX_JOBS:
            return
