"""The datapath: a dense network laid out in space, taking one sample per clock."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value

from sqnet.graph.interface import Ports
from sqnet.graph.network import INPUT
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.core import Core
from sqnet.hdl.datapath.control import hold_result, queue_results, valid_chain
from sqnet.hdl.datapath.network import Network
from sqnet.hdl.datapath.pipeline import Pipeline
from sqnet.hdl.datapath.schedule import Schedule
from sqnet.hdl.datapath.weights import Weights
from sqnet.hdl.lib.words import resize, shape_of
from sqnet.hdl.names import Namespace


class Datapath(Core):
    """In one cycle, the only register on a sample's way is the one that holds its result."""

    def __init__(
        self,
        graph: QuantGraph,
        weight_map: WeightMap | None,
        network: Network,
        schedule: Schedule,
        weights: Weights | None,
    ) -> None:
        self._graph, self._network, self._schedule = graph, network, schedule
        self._weights = weights
        super().__init__(graph, weight_map)

    def elaborate(self, platform: Any) -> Module:
        m, circuit, latency = Module(), self._network.circuit, self._schedule.latency
        registers = self._weights.registers() if self._weights else {}
        pipeline = Pipeline(circuit, self._schedule, registers)
        accepted, running = Signal(), Signal()
        m.d.comb += accepted.eq(self.i.valid & self.i.ready)
        m.d.sync += running.eq(1)

        self._feed(m, pipeline)
        result = self._result(m, pipeline)
        if latency == 1:
            valid = [accepted]
            room, empty = hold_result(m, self.o, accepted, result)
        else:
            valid = [*valid_chain(m, accepted, latency - 1)]
            room, empty = queue_results(m, self.o, valid, result, circuit.family)

        if self._weights:
            m.submodules.weights = port = Module()
            settled = self._weights.build(port, pipeline.modules, registers, self.w)
            m.d.comb += self.w.ready.eq(running & empty)
            room &= settled & ~self.w.en
        m.d.comb += self.i.ready.eq(running & room)

        for layer in self._graph.nodes:
            words = self._network.tensors[layer.name]
            stage = pipeline.ready(words)
            codes = [resize(pipeline.value(word, stage), shape_of(layer.out)) for word in words]
            self.probes[layer.name] = valid[stage], Cat(codes)
        names = Namespace("weights", "queue")
        for name, module in pipeline.modules.items():
            m.submodules[names.claim("inputs" if name == INPUT else name)] = module
        return m

    def _feed(self, m: Module, pipeline: Pipeline) -> None:
        bits, count = self._graph.input_format.bits, self._graph.input_shape.channels
        fields = [self.i.p.data[i * bits : (i + 1) * bits] for i in range(count)]
        for cell, field in zip(self._network.circuit.cells, [*fields, self.i.p.last], strict=False):
            m.d.comb += pipeline.signal(cell.outputs[0]).eq(field)

    def _result(self, m: Module, pipeline: Pipeline) -> Value:
        """The output's payload, in the last stage."""
        (word,), ports = self._network.circuit.cells[-1].inputs, Ports.of(self._graph)
        result = Signal(len(word))
        m.d.comb += result.eq(pipeline.value(word, self._schedule.latency - 1))
        return Cat(result[:-1], Const(0, ports.output_bits - ports.scores.end), result[-1])
