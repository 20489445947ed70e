"""The datapath's plan: when each tensor is ready, and what the whole will cost."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from sqnet.constraints.parts import Area
from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.interface import Ports, Timing
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Linear, Mul, Window
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.core import Core
from sqnet.hdl.datapath.adders import solver_installed
from sqnet.hdl.datapath.control import tally_control
from sqnet.hdl.datapath.totals import Constant, Elementwise, Reloadable, Totals, matrix
from sqnet.hdl.datapath.weights import tally_weights
from sqnet.hdl.lib.decide import decide_latency, tally_decision
from sqnet.hdl.lib.finish import finish_area, finish_latency, finish_offset
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import Bounds, narrow_code

#: With constant weights, activations of words this short multiply in LUTs rather than take a DSP.
WIDEST_SOFT = 6


@dataclass(frozen=True)
class Step:
    """A layer's place in the pipeline, in stages from the input port."""

    layer: Layer
    totals: Totals
    soft: bool
    start: int

    @property
    def summed(self) -> int:
        return self.start + self.totals.latency

    @property
    def end(self) -> int:
        total = Format.holding(*self.totals.bounds[0], 0)
        return self.summed + finish_latency(self.layer, total, soft=self.soft)


@dataclass(frozen=True, eq=False)
class DatapathPlan:
    """Stages are counted as if pipelined. Otherwise all collapse into one cycle."""

    graph: QuantGraph
    pipeline: bool
    constant: bool
    steps: tuple[Step, ...]

    @cached_property
    def ready(self) -> dict[str, int]:
        """The stage that holds each tensor."""
        return {INPUT: 1} | {step.layer.name: step.end for step in self.steps}

    @property
    def decided(self) -> int:
        return self.steps[-1].summed + decide_latency(self.graph.score_count)

    @property
    def depth(self) -> int:
        return max(self.steps[-1].end, self.decided)

    @cached_property
    def timing(self) -> Timing:
        loading = sum(map(self.graph.parameters, self.graph.nodes)) * (not self.constant)
        return Timing(self.depth + 1 if self.pipeline else 1, 1, loading + 1)

    @cached_property
    def weight_map(self) -> WeightMap | None:
        if self.constant:
            return None
        weights: dict[str, np.ndarray] = {}
        biases: dict[str, np.ndarray] = {}
        address, bits = 0, 1
        for layer in self.graph.nodes:
            if isinstance(layer.op, Linear):
                assert layer.weight_format and layer.bias_format
                bits = max(bits, layer.weight_format.bits, layer.bias_format.bits)
                for table, codes in ((weights, layer.op.weight), (biases, layer.op.bias)):
                    table[layer.name] = address + np.arange(codes.size).reshape(codes.shape)
                    address += codes.size
        return WeightMap((address - 1).bit_length(), bits, weights, biases)

    @property
    def lanes(self) -> Mapping[str, tuple[int, int]]:
        return {node.name: (1, self.graph.shapes[node.name].channels) for node in self.graph.nodes}

    @cached_property
    def _used(self) -> dict[str, np.ndarray]:
        """The channels that reach the result. Synthesis drops those behind constant zeros."""
        used = {name: np.zeros(shape.channels, bool) for name, shape in self.graph.shapes.items()}
        used[self.graph.output.name][:] = True
        for layer in reversed(self.graph.nodes):
            wanted = used[layer.name]
            for name in layer.inputs:
                if isinstance(layer.op, Linear) and self.constant:
                    used[name] |= layer.op.weight[matrix(layer)][0, 0][:, wanted].any(axis=1)
                elif isinstance(layer.op, Linear) or len(used[name]) == 1:
                    used[name] |= wanted.any()
                else:
                    used[name] |= wanted
        return used

    @cached_property
    def area(self) -> Area:
        graph, stages = self.graph, Stages(None, "", registered=self.pipeline)
        for step in self.steps:
            step.totals.tally(stages)
            frac = graph.total_frac(step.layer)
            used = compress(step.totals.bounds, self._used[step.layer.name])
            totals = Counter(Format.holding(*each, frac) for each in used if each.low < each.high)
            for total, lanes in totals.items():
                lane = finish_area(
                    step.layer,
                    total,
                    soft=step.soft,
                    registered=self.pipeline,
                    offset=step.totals.offset,
                )
                stages.add(lane, lanes)
            for name in step.layer.inputs:
                bits = graph.formats[name].bits * graph.shapes[name].channels
                stages.tally_delay(bits, step.start - self.ready[name])
        tally_decision(stages, [each.shape for each in self.steps[-1].totals.bounds])
        tally_control(stages, Ports.of(graph), self.depth)
        if self.weight_map:
            tally_weights(stages, graph, self.weight_map)
        return stages.area

    @property
    def summary(self) -> Mapping[str, Any]:
        multipliers = sum(map(self.graph.macs, self.graph.nodes)) * (not self.constant)
        style = "Pipelined" if self.pipeline else "Single-cycle"
        weights = f"{multipliers:,} multipliers and reloadable weights"
        if self.constant:
            shared = "shared by alkaid" if solver_installed() else "unshared: no 'adders' extra"
            weights = f"constant weights as adders ({shared})"
        return {
            "backend": "datapath",
            "multipliers": multipliers,
            "pipeline": self.pipeline,
            "text": f"{style} datapath with {weights}",
        }

    def build(self) -> Core:
        from sqnet.hdl.datapath.core import Datapath

        return Datapath(self)


def plan_datapath(graph: QuantGraph, *, pipeline: bool, constant: bool) -> DatapathPlan:
    """Lay a dense ``graph`` out in space, to take one sample per clock."""
    if not graph.is_dense:
        raise InputError("the datapath takes only dense networks; images need the engine")
    ready = {INPUT: 1}
    bounds = {INPUT: [Bounds.of(graph.input_format)] * graph.input_shape.channels}
    steps = []
    for layer in graph.nodes:
        window = getattr(layer.op, "window", Window())
        if any(pad >= size for pad, size in zip(window.pads, window.kernel, strict=False)):
            raise InputError(f"layer {layer.name!r}: its window lies wholly on padding")
        factors = [graph.formats[name] for name in layer.inputs if isinstance(layer.op, Mul)]
        soft = constant and all(fmt.bits <= WIDEST_SOFT for fmt in (layer.pre, *factors) if fmt)
        offset = finish_offset(layer, graph.total_frac(layer), graph.rounding)
        totals: Totals
        if not isinstance(layer.op, Linear):
            totals = Elementwise(graph, layer, soft)
        elif constant:
            totals = Constant(graph, layer, offset, bounds[layer.inputs[0]])
        else:
            totals = Reloadable(graph, layer, offset, pipeline)
        steps.append(Step(layer, totals, soft, max(ready[name] for name in layer.inputs)))
        ready[layer.name] = steps[-1].end
        bounds[layer.name] = [
            _finished(graph, layer, each, totals.offset) for each in totals.bounds
        ]
    return DatapathPlan(graph, pipeline, constant, tuple(steps))


def _finished(graph: QuantGraph, layer: Layer, total: Bounds, offset: int) -> Bounds:
    """The range of a channel's output, given that of its total."""
    kind, frac = layer.activation and layer.activation.kind, graph.total_frac(layer)
    if layer.pre:
        low = 0 if kind in ("sigmoid", "logsqnl") else layer.out.min
        return Bounds(low, layer.out.max)
    ends = [end - offset for end in total]
    if kind == "relu":
        ends = [max(end, 0) for end in ends]
    elif kind == "step":
        ends, frac = [int(end > 0) for end in ends], 0
    return Bounds(*(narrow_code(end, frac, layer.out, graph.rounding) for end in ends))
