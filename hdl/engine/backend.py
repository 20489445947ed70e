"""The engine as a back end: a machine's plan, and the core that is built from it."""

from dataclasses import dataclass
from typing import Any

from sqnet.constraints.area import Area
from sqnet.graph.interface import Timing
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.engine.plan.machine import Machine
from sqnet.hdl.engine.rtl.engine import Engine


@dataclass(frozen=True, eq=False)
class EnginePlan:
    machine: Machine

    @property
    def graph(self) -> QuantGraph:
        return self.machine.graph

    @property
    def timing(self) -> Timing:
        return self.machine.timing

    @property
    def area(self) -> Area:
        return self.machine.area

    @property
    def weight_map(self) -> WeightMap | None:
        pipeline = self.machine.pipeline
        return None if pipeline.constant else pipeline.parameters.weight_map

    @property
    def lanes(self) -> dict[str, tuple[int, int]]:
        return {
            finish.layer.name: (stage.finisher.bench.pixels, stage.finisher.bench.channels)
            for stage in self.machine.pipeline.stages
            for finish in stage.finisher.finishes
            if finish.layer and finish.layer.name in self.graph.shapes
        }

    @property
    def summary(self) -> dict[str, Any]:
        pipeline, lanes, busy = self.machine.pipeline, self.machine.lanes, self.machine.utilisation
        in_luts = (lanes.chains - pipeline.array.hard_chains) * lanes.cells
        notes = [f"{lanes.inputs} inputs x {lanes.outputs} outputs x {lanes.pixels} pixels"]
        if lanes.paired:
            notes.append("two products each")
        if in_luts:
            notes.append(f"{in_luts} in LUTs")
        return {
            "backend": "engine",
            "multipliers": lanes.multipliers,
            "lut_multipliers": in_luts,
            "array": {"inputs": lanes.inputs, "outputs": lanes.outputs, "pixels": lanes.pixels},
            "tail_lanes": lanes.tail,
            "passes": len(pipeline.passes),
            "products_per_dsp": lanes.weights_per_cell,
            "utilisation": round(busy, 4),
            "text": f"engine with {lanes.multipliers} multipliers ({', '.join(notes)}), "
            f"{busy:.0%} busy, {'constant' if pipeline.constant else 'reloadable'} weights",
        }

    def build(self) -> Engine:
        return Engine(self.machine)
