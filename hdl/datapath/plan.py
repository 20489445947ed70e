"""The datapath's plan: a circuit, the stage of each of its cells, and what the whole will cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sqnet.constraints.area import Area
from sqnet.constraints.parts import Part, load_part
from sqnet.graph.errors import InputError
from sqnet.graph.interface import Timing
from sqnet.graph.ops import Linear
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.core import Core
from sqnet.hdl.datapath.adders import solver_installed
from sqnet.hdl.datapath.circuit import Style
from sqnet.hdl.datapath.control import control_area
from sqnet.hdl.datapath.core import Datapath
from sqnet.hdl.datapath.network import Network, lay_out
from sqnet.hdl.datapath.pipeline import pipeline_area
from sqnet.hdl.datapath.schedule import Schedule, schedule
from sqnet.hdl.datapath.weights import Weights

#: From the shortest path to the fewest LUTs.
HURRIED, PAIRED, DEEP = Style(cascade=2, hurried=True), Style(cascade=2), Style(cascade=4)
#: A style with fewer LUTs is preferred while its period is at most this many times the best.
TOLERATED_SLOWING = 1.04
#: Stages past those that a network can use only delay its result. This many are always allowed.
MOST_STAGES = 64


@dataclass(frozen=True, eq=False)
class DatapathPlan:
    graph: QuantGraph
    #: None where the weights are constant.
    weight_map: WeightMap | None
    network: Network
    schedule: Schedule

    @property
    def pipeline(self) -> bool:
        return self.schedule.latency > 1

    @cached_property
    def timing(self) -> Timing:
        startup = self._weights.settling_cycles if self._weights else 1
        return Timing(self.schedule.latency, 1, startup)

    @property
    def lanes(self) -> Mapping[str, tuple[int, int]]:
        return {node.name: (1, self.graph.shapes[node.name].channels) for node in self.graph.nodes}

    @cached_property
    def area(self) -> Area:
        circuit = self.network.circuit
        (result,) = circuit.cells[-1].inputs
        varying = len({bit for bit in result.bits if bit.net})
        area = pipeline_area(circuit, self.schedule)
        area += control_area(varying, self.schedule.latency, circuit.family)
        return area + self._weights.area if self._weights else area

    @property
    def summary(self) -> Mapping[str, Any]:
        stages = self.schedule.latency
        if self.weight_map:
            multipliers = sum(map(self.graph.macs, self.graph.nodes))
            weights = f"{multipliers:,} multipliers and reloadable weights"
        else:
            multipliers = 0
            shared = "shared by alkaid" if solver_installed() else "unshared: no 'adders' extra"
            weights = f"constant weights as adders ({shared})"
        text = f"Single-cycle datapath with {weights}"
        if self.pipeline:
            text = f"Pipelined datapath of {stages} stages with {weights}"
        return {
            "backend": "datapath",
            "multipliers": multipliers,
            "pipeline": self.pipeline,
            "stages": stages,
            "text": text,
        }

    def build(self) -> Core:
        return Datapath(self.graph, self.weight_map, self.network, self.schedule, self._weights)

    @cached_property
    def _weights(self) -> Weights | None:
        if self.weight_map is None:
            return None
        return Weights(self.network.circuit, self.weight_map, registered=self.pipeline)


def refusal(graph: QuantGraph) -> str | None:
    """Why the datapath does not take ``graph``; None if it does."""
    return (
        None if graph.is_dense else "the datapath takes only dense networks, not images or signals"
    )


def stage_range(graph: QuantGraph, *, part: Part | None = None, constant: bool = False) -> range:
    """The latencies that can be built."""
    fastest = plan_datapath(graph, part=part, pipeline=True, constant=constant)
    return range(1, max(fastest.timing.latency_cycles, MOST_STAGES) + 1)


def plan_datapath(
    graph: QuantGraph,
    *,
    part: Part | None = None,
    stages: int | None = None,
    pipeline: bool = False,
    constant: bool = False,
) -> DatapathPlan:
    """Lay a dense ``graph`` out in space, with the fastest clock that ``stages`` cycles allow.

    Without ``stages`` it takes one cycle or, with ``pipeline``, as many as make it fastest.
    """
    if reason := refusal(graph):
        raise InputError(reason)
    part = part or load_part()
    if stages is None:
        stages = None if pipeline else 1
    elif stages not in range(1, MOST_STAGES + 1):
        allowed = stage_range(graph, part=part, constant=constant)
        if stages not in allowed:
            raise InputError(
                f"--stages must be from 1 to {allowed[-1]} for this model, not {stages}"
            )

    addresses, latency = None if constant else _addresses(graph), stages and int(stages)
    plans = []
    for style in _styles(latency, constant=constant):
        network = lay_out(graph, part.family, style, addresses)
        plans.append(DatapathPlan(graph, addresses, network, schedule(network.circuit, latency)))
        # No later style has fewer DSPs, or a shorter single cycle.
        area = plans[-1].area
        if area.dsp > part.resources.dsp or (latency == 1 and not area.overflows(part.resources)):
            break
    plans = [plan for plan in plans if not plan.area.overflows(part.resources)] or plans
    slowest = TOLERATED_SLOWING * min(plan.schedule.period for plan in plans)
    return min((p for p in plans if p.schedule.period <= slowest), key=lambda plan: plan.area.lut)


def _styles(stages: int | None, *, constant: bool) -> list[Style]:
    """Those worth trying. Constant weights are chosen to save area, and have no cascades."""
    return [DEEP] if constant or stages is None else [HURRIED, PAIRED, DEEP]


def _addresses(graph: QuantGraph) -> WeightMap:
    """Through the layers in order: a layer's weights, input by input, then its biases."""
    weights: dict[str, np.ndarray] = {}
    biases: dict[str, np.ndarray] = {}
    address, bits = 0, 1
    for layer in graph.nodes:
        if isinstance(layer.op, Linear):
            assert layer.weight_format and layer.bias_format
            bits = max(bits, layer.weight_format.bits, layer.bias_format.bits)
            for table, codes in ((weights, layer.op.weight), (biases, layer.op.bias)):
                table[layer.name] = address + np.arange(codes.size).reshape(codes.shape)
                address += codes.size
    return WeightMap((address - 1).bit_length(), bits, weights, biases)
