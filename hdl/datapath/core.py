"""The datapath: a dense network laid out in space, taking one sample per clock."""

from typing import TYPE_CHECKING, Any

from amaranth import Cat, Const, Module, Signal, Value

from sqnet.graph.interface import Ports
from sqnet.graph.network import INPUT
from sqnet.hdl.core import Core
from sqnet.hdl.datapath.control import hold_result, queue_results, valid_chain
from sqnet.hdl.datapath.totals import Vector
from sqnet.hdl.datapath.weights import weight_registers
from sqnet.hdl.lib.decide import decide
from sqnet.hdl.lib.finish import finish
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import resize, shape_of

if TYPE_CHECKING:
    from sqnet.hdl.datapath.plan import DatapathPlan


class Datapath(Core):
    """In one cycle, the only register on a sample's way is the one that holds its result."""

    def __init__(self, plan: "DatapathPlan") -> None:
        self._plan = plan
        super().__init__(plan.graph, plan.weight_map)

    def elaborate(self, platform: Any) -> Module:
        m, plan = Module(), self._plan
        accepted, running = Signal(), Signal()
        m.d.comb += accepted.eq(self.i.valid & self.i.ready)

        parameters: dict[str, list[Value]] = {}
        loaded: Value = Const(1)
        if plan.weight_map:
            parameters, loaded = weight_registers(
                m, plan.graph, plan.weight_map, self.w, plan.pipeline
            )
        m.d.sync += running.eq(loaded)

        tensors, result = self._network(m, parameters)
        if plan.pipeline:
            valid = valid_chain(m, accepted, plan.depth)
            room, empty = queue_results(m, self.o, valid, result)
        else:
            valid = [accepted] * (plan.depth + 1)
            room, empty = hold_result(m, self.o, accepted, result)

        if plan.weight_map:
            m.d.comb += self.w.ready.eq(running & empty)
            room &= ~self.w.en
        m.d.comb += self.i.ready.eq(running & room)
        for layer in plan.graph.nodes:
            self.probes[layer.name] = valid[plan.ready[layer.name]], Cat(tensors[layer.name])
        return m

    def _network(
        self, m: Module, parameters: dict[str, list[Value]]
    ) -> tuple[dict[str, Vector], Value]:
        """Every tensor, and the output beat at the plan's last stage."""
        plan, graph = self._plan, self._plan.graph
        fmt, stages = graph.input_format, Stages(m, INPUT, registered=plan.pipeline)
        tensors: dict[str, Vector] = {
            INPUT: [
                stages(resize(self.i.p.data.word_select(i, fmt.bits), shape_of(fmt)), str(i))
                for i in range(graph.input_shape.channels)
            ]
        }
        for step in plan.steps:
            layer, offset = step.layer, step.totals.offset
            stages = Stages(m, layer.name, registered=plan.pipeline)
            inputs = [
                [
                    stages.delay(x, step.start - plan.ready[name], f"{name}_{i}")
                    for i, x in enumerate(tensors[name])
                ]
                for name in layer.inputs
            ]
            totals = step.totals.build(stages, inputs, parameters.get(layer.name, []))
            totals = [stages.wire(total, f"n{n}_total") for n, total in enumerate(totals)]
            frac, rounding = graph.total_frac(layer), graph.rounding
            tensors[layer.name] = [
                finish(
                    stages.named(f"n{n}"), x, frac, layer, rounding, soft=step.soft, offset=offset
                )
                for n, x in enumerate(totals)
            ]

        stages, ports = Stages(m, "result", registered=plan.pipeline), Ports.of(graph)
        label = stages.delay(
            decide(stages, totals, threshold=offset), plan.depth - plan.decided, "label"
        )
        scores = stages.delay(Cat(tensors[layer.name]), plan.depth - step.end, "scores")
        never_bad, padding = Const(0, 1), Const(0, ports.output_bits - ports.scores.end)
        last = stages.delay(self.i.p.last, plan.depth, "last")
        return tensors, Cat(label, never_bad, scores, padding, last)
