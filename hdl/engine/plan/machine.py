"""The whole engine for one graph: every block's record, and from them its cycles and its area."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from sqnet.constraints.area import Area
from sqnet.graph.formats import Format
from sqnet.graph.interface import Timing
from sqnet.graph.network import INPUT
from sqnet.graph.ops import MaxPool
from sqnet.graph.outputs import Classes, Values
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.hdl.engine.plan.array import Array
from sqnet.hdl.engine.plan.bench import Bench
from sqnet.hdl.engine.plan.ends import Decider, Emitter, Intake, Packing
from sqnet.hdl.engine.plan.fabric import READ_LATENCY, Fabric, holding, logic, total, union
from sqnet.hdl.engine.plan.finishing import Finisher
from sqnet.hdl.engine.plan.lanes import Lanes, ceil_div, index_bits
from sqnet.hdl.engine.plan.lowering import Lowered
from sqnet.hdl.engine.plan.parameters import Parameters
from sqnet.hdl.engine.plan.passes import Finish, Pass, finish_of, passes_of
from sqnet.hdl.engine.plan.products import HardCopies, Product, Site
from sqnet.hdl.engine.plan.program import EMIT, FETCH, FIRST_START, RUN, Program
from sqnet.hdl.engine.plan.reader import ADDRESS_AT, Reader, reader_latency
from sqnet.hdl.engine.plan.scan import Scan, bank_count
from sqnet.hdl.engine.plan.schedule import Delays, Schedule
from sqnet.hdl.engine.plan.stores import WRITE_LATENCY, Stores
from sqnet.hdl.engine.plan.tail import Combination, Combiner, Reducer

#: From a result's last beat to the first cycle of the next frame, with a cycle of clearing between.
RESTART = 2
#: The bits of a tag, beside its mode and its beat.
TAG_FLAGS = 7


class Stage(NamedTuple):
    """A part of the tail: what forms its totals, if anything does, and what finishes them."""

    name: str
    former: Combiner | Reducer | None
    finisher: Finisher

    @property
    def latency(self) -> int:
        return self.finisher.latency + (self.former.latency if self.former else 0)

    @property
    def area(self) -> Area:
        return self.finisher.area + (self.former.area if self.former else Area())

    @property
    def products(self) -> list[Product]:
        formed = self.former.products if isinstance(self.former, Combiner) else []
        return [*self.finisher.products, *formed]


class Decided(NamedTuple):
    """Where in the tail the values appear on which the result is decided."""

    stage: int
    mode: int
    #: Codes of the stage's output, or else its totals.
    codes: bool


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The blocks that do not depend on the schedule."""

    net: Lowered
    lanes: Lanes
    fabric: Fabric
    constant: bool
    hard: HardCopies = field(default_factory=dict)

    @cached_property
    def passes(self) -> list[Pass]:
        return passes_of(self.net)

    @cached_property
    def scans(self) -> list[Scan]:
        return [Scan(work, self.net.shapes[work.source], self.lanes) for work in self.passes]

    @cached_property
    def banks(self) -> int:
        return bank_count(self.scans, self.lanes.pixels)

    @cached_property
    def operand(self) -> Format:
        return union(self.net.formats[work.source] for work in self.passes)

    @cached_property
    def stages(self) -> list[Stage]:
        net, passes = self.net, self.passes
        bench = Bench("head", self.lanes.results, self.lanes.pixels, self.fabric, self.hard)
        finishes = [finish_of(net, work.head, constant=self.constant) for work in passes]
        stages = [Stage("head", None, Finisher(finishes, net.rounding, bench, added=True))]
        if any(work.combine for work in passes):
            bench = bench._replace(name="combine")
            finisher = self._finisher(stages[-1], [work.combine for work in passes], bench)
            side = union(net.formats[work.side] for work in passes if work.side)
            rows = [Combination.of(net, work) for work in passes]
            combiner = Combiner(rows, stages[-1].finisher.out, side, finisher.input, bench)
            stages.append(Stage("combine", combiner, finisher))
        if any(work.reduce for work in passes):
            bench = bench._replace(name="reduce")
            layers = [work.reduce for work in passes]
            finisher = self._finisher(stages[-1], layers, bench._replace(pixels=1))
            if not any(layer and isinstance(layer.op, MaxPool) for layer in layers):
                finisher = replace(finisher, added=True)
            formats = stages[-1].finisher.out, finisher.input
            reducer = Reducer(self.scans, *formats, finisher.addends, bench)
            stages.append(Stage("reduce", reducer, finisher))
        return stages

    @cached_property
    def finished(self) -> Format:
        """Holds what any lane of the tail gives."""
        return union(stage.finisher.out for stage in self.stages[-2:])

    @cached_property
    def parameters(self) -> Parameters:
        head = self.stages[0].finisher
        return Parameters(
            self.net, self.scans, self.lanes, head.input, head.addends, self.constant, self.fabric
        )

    @cached_property
    def array(self) -> Array:
        formats = self.operand, self.parameters.weight, self.parameters.total
        return Array(self.scans, self.lanes, *formats, self.hard, self.fabric)

    @cached_property
    def decided(self) -> Decided | None:
        if isinstance(self.net.graph.kind, Values):
            return None
        layer = self.net.decided
        return next(
            Decided(index, mode, layer.requantise is not None)
            for index, stage in enumerate(self.stages)
            for mode, finish in enumerate(stage.finisher.finishes)
            if finish.layer and finish.layer.name == layer.name
        )

    @cached_property
    def decider(self) -> Decider | None:
        if not self.decided:
            return None
        graph, (index, mode, codes) = self.net.graph, self.decided
        finisher, threshold = self.stages[index].finisher, graph.threshold
        finish = finisher.finishes[mode]
        ranks = isinstance(graph.kind, Classes) and graph.score_count > 1
        addend = 0 if codes else finisher.addends[mode]
        fmt = finish.out if codes else holding((finish.least + addend, finish.most + addend))
        if not ranks:
            threshold += addend
        elif graph.score_count > 2:
            threshold = 0
        return Decider(graph.score_count, self.lanes.results, fmt, threshold, ranks, self.fabric)

    @cached_property
    def delays(self) -> Delays:
        input_words = ceil_div(self.net.shapes[INPUT].channels, self.lanes.inputs)
        ends = [reader_latency(self.banks, input_words) + self.array.latency]
        for stage in self.stages:
            ends.append(ends[-1] + stage.latency)
        # A vector is offered from where it is gathered, and a map goes through a memory first.
        gathered = ends[-1] + (1 if self.net.graph.output_shape.pixels > 1 else 0)
        if self.decided and self.decider:
            seen = ends[self.decided.stage + 1]
            if not self.decided.codes:
                seen -= self.stages[self.decided.stage].finisher.latency
            gathered = max(gathered, seen + self.decider.latency - 1)
        return Delays(ADDRESS_AT, ends[1] - READ_LATENCY, ends[-1] + WRITE_LATENCY, gathered)

    @property
    def sites(self) -> list[Site]:
        products = [product for stage in self.stages for product in stage.products]
        return [self.array.site, *(product.site for product in products)]

    @cached_property
    def areas(self) -> dict[str, Area]:
        areas = {"array": self.array.area, "parameters": self.parameters.area}
        tag = (
            TAG_FLAGS
            + index_bits(len(self.passes))
            + index_bits(max(scan.beats for scan in self.scans))
        )
        for stage in self.stages:
            areas[f"{stage.name}_finisher"] = stage.finisher.area + logic(ffs=tag * stage.latency)
            if stage.former:
                areas[stage.name] = stage.former.area
            if isinstance(stage.former, Reducer):
                waiting = self.fabric.delay(stage.former.input.bits, stage.latency)
                areas[stage.name] += waiting * (self.lanes.tail - self.lanes.results)
        return areas | {"decider": self.decider.area} if self.decider else areas

    @cached_property
    def area(self) -> Area:
        return total(self.areas.values())

    def _finisher(self, before: Stage, layers: Sequence[Layer | None], bench: Bench) -> Finisher:
        finishes = [
            finish_of(self.net, layer, constant=self.constant)
            if layer
            else Finish.passing(earlier.out)
            for layer, earlier in zip(layers, before.finisher.finishes, strict=True)
        ]
        return Finisher(finishes, self.net.rounding, bench)


@dataclass(frozen=True, eq=False)
class Machine:
    pipeline: Pipeline
    #: The length of a job. It may be a fraction of a row.
    job_rows: float

    @property
    def graph(self) -> QuantGraph:
        return self.pipeline.net.graph

    @property
    def lanes(self) -> Lanes:
        return self.pipeline.lanes

    @cached_property
    def packing(self) -> Packing:
        return Packing(self.graph.input_shape, self.pipeline.net.packing)

    @cached_property
    def schedule(self) -> Schedule:
        pipeline = self.pipeline
        arrivals = self.packing.arrivals
        return Schedule(
            pipeline.scans,
            pipeline.net.shapes,
            pipeline.banks,
            arrivals,
            pipeline.delays,
            self.job_rows,
        )

    @cached_property
    def program(self) -> Program:
        return Program(self.schedule.jobs, self.pipeline.fabric)

    @cached_property
    def stores(self) -> Stores:
        pipeline = self.pipeline
        return Stores(
            pipeline.net,
            pipeline.scans,
            pipeline.lanes,
            pipeline.banks,
            self.schedule,
            pipeline.fabric,
        )

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.stores, self.pipeline.operand, self.program.longest(RUN))

    @cached_property
    def intake(self) -> Intake:
        fmt, longest = self.graph.input_format, self.program.longest(FETCH)
        return Intake(self.packing, fmt, self.pipeline.banks, self.stores.input, longest)

    @cached_property
    def emitter(self) -> Emitter:
        graph, pipeline = self.graph, self.pipeline
        places = self.schedule.rings["output", graph.output.name].places
        longest = self.program.longest(EMIT)
        return Emitter(
            graph.output_shape, graph.output.out, self.lanes, places, longest, pipeline.fabric
        )

    @cached_property
    def timing(self) -> Timing:
        first_beat = FIRST_START + 1 + self.packing.left
        last_beat = self.schedule.last_emit + Emitter.latency_for(self.graph.output_shape)
        return Timing(last_beat - first_beat, last_beat + RESTART, first_beat + RESTART - 1)

    @cached_property
    def areas(self) -> dict[str, Area]:
        """Block by block."""
        return self.pipeline.areas | {
            "sequencer": self.program.area,
            "intake": self.intake.area,
            "reader": self.reader.area,
            "stores": self.stores.area,
            "emitter": self.emitter.area,
        }

    @cached_property
    def area(self) -> Area:
        return total(self.areas.values())

    @property
    def utilisation(self) -> float:
        """The share of the array's products, over a frame, that the graph needs."""
        macs = sum(map(self.graph.macs, self.graph.nodes))
        return macs / self.lanes.products / self.timing.interval_cycles
