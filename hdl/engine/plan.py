"""An engine for a graph, worked out to the cycle without building any hardware."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqnet.constraints.parts import Area
from sqnet.graph.interface import Timing
from sqnet.graph.network import INPUT
from sqnet.graph.ops import MaxPool
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.engine.area import estimate
from sqnet.hdl.engine.array import Array
from sqnet.hdl.engine.buffer import Buffer
from sqnet.hdl.engine.core import Engine
from sqnet.hdl.engine.layout import Layout
from sqnet.hdl.engine.mapping import ArrayShape, Lanes, Pass, Scan, chains, lanes_of, map_graph
from sqnet.hdl.engine.program import Program
from sqnet.hdl.engine.schedule import FETCH, FIRST_LAUNCH, Link, Schedule, schedule
from sqnet.hdl.engine.timing import READ_LATENCY, Moments, moments
from sqnet.hdl.lib.decide import decide_latency

#: A pass's own buffer is (its name, None); a side operand's is (the layer, the tensor).
BufferKey = tuple[str, str | None]


@dataclass(frozen=True, eq=False)
class EnginePlan:
    graph: QuantGraph
    shape: ArrayShape
    constant: bool = False
    #: Whether the multipliers outside the array are built from LUTs.
    soft: bool = False

    @cached_property
    def passes(self) -> list[Pass]:
        return map_graph(self.graph, self.shape, chains(self.graph))

    @cached_property
    def array(self) -> Array:
        return Array(
            self.graph, self.shape, [w for w in self.passes if w.scan.mixes], self.constant
        )

    @cached_property
    def moments(self) -> dict[Pass, dict[str, Moments]]:
        return {w: moments(self.graph, w, self.array.latency, soft=self.soft) for w in self.passes}

    @cached_property
    def lanes(self) -> dict[str, Lanes]:
        return {n.name: lanes_of(self.shape, self.graph.shapes[n.name]) for n in self.graph.nodes}

    @cached_property
    def schedule(self) -> Schedule:
        drains = []
        for times in self.moments.values():
            drains.append(max(when.out for when in times.values()) + 1)
            if last := times.get(self.graph.output.name):
                drains[-1] = max(
                    drains[-1], last.total + 1 + decide_latency(self.graph.score_count)
                )
        scans = [work.scan for work in self.passes]
        return schedule(self.graph.input_shape, scans, list(self._links.values()), drains)

    @cached_property
    def program(self) -> Program:
        return Program.of(self.schedule.program)

    @cached_property
    def buffers(self) -> dict[BufferKey, Buffer]:
        found = {}
        for (layer, side), link in self._links.items():
            fmt, head = (
                self.graph.formats[link.layout.scan.tensor],
                self.passes[link.reader - 1].head,
            )
            fill = fmt.min if head and isinstance(head.op, MaxPool) and not side else 0
            name = f"{layer}_from_{side}" if side else "window"
            found[layer, side] = Buffer(name, link.layout, fmt, self.schedule.places[link], fill)
        return found

    @property
    def timing(self) -> Timing:
        first_beat, result = FIRST_LAUNCH + 1, self.schedule.result_cycle
        return Timing(result - first_beat, result + 1, first_beat)

    @cached_property
    def area(self) -> Area:
        return estimate(self)

    @property
    def weight_map(self) -> WeightMap | None:
        return None if self.constant else self.array.weight_map

    @property
    def summary(self) -> dict[str, Any]:
        taps, channels, pixels = self.shape
        macs = sum(map(self.graph.macs, self.graph.nodes))
        busy = macs / self.shape.multipliers / self.timing.interval_cycles
        return {
            "backend": "engine",
            "multipliers": self.shape.multipliers,
            "array": self.shape._asdict(),
            "products_per_dsp": 1 + self.array.paired,
            "utilisation": round(busy, 4),
            "text": f"engine with {self.shape.multipliers} multipliers (taps x channels x pixels = "
            f"{taps} x {channels} x {pixels}{', two to a DSP' * self.array.paired}), "
            f"{busy:.0%} busy, {'constant' if self.constant else 'reloadable'} weights",
        }

    def build(self) -> Engine:
        return Engine(self)

    @cached_property
    def _links(self) -> dict[BufferKey, Link]:
        # The intake's register is a cycle behind the fetch.
        writers = {INPUT: (FETCH, 1)} | {
            name: (unit, when.out)
            for unit, work in enumerate(self.passes, FETCH + 1)
            for name, when in self.moments[work].items()
        }
        lanes = {INPUT: Lanes(1, self.graph.input_shape.channels), **self.lanes}
        return {
            key: Link(Layout(scan, lanes[scan.tensor]), writer, unit, written, asked)
            for unit, work in enumerate(self.passes, FETCH + 1)
            for key, scan, asked in self._reads(work)
            for writer, written in [writers[scan.tensor]]
        }

    def _reads(self, work: Pass) -> Iterator[tuple[BufferKey, Scan, int]]:
        yield (work.name, None), work.scan, 0
        for key, scan in work.sides.items():
            yield key, scan, self.moments[work][key[0]].start - READ_LATENCY
