"""The engine: its blocks, joined."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, ResetInserter, Signal, Value
from amaranth.lib import wiring

from sqnet.graph.interface import Ports
from sqnet.hdl.core import Core
from sqnet.hdl.engine.plan import tail as planned
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.machine import Machine, Stage
from sqnet.hdl.engine.rtl.array import Array
from sqnet.hdl.engine.rtl.block import Lanewise
from sqnet.hdl.engine.rtl.builder import Builder, Tags, joined, tag_layout
from sqnet.hdl.engine.rtl.emitter import Decider, Emitter
from sqnet.hdl.engine.rtl.finishing import Activator, Requantiser
from sqnet.hdl.engine.rtl.intake import Intake
from sqnet.hdl.engine.rtl.parameters import Parameters
from sqnet.hdl.engine.rtl.reader import Reader
from sqnet.hdl.engine.rtl.sequencer import Sequencer
from sqnet.hdl.engine.rtl.stores import Stores
from sqnet.hdl.engine.rtl.tail import Combiner, Reducer


class Engine(Core):
    """Takes one frame at a time. The result's last beat restarts the sequencer and the two ends."""

    def __init__(self, machine: Machine) -> None:
        pipeline = machine.pipeline
        super().__init__(
            machine.graph, None if pipeline.constant else pipeline.parameters.weight_map
        )
        self._machine, self._tag = machine, tag_layout(pipeline.scans)
        self.sequencer = Sequencer(machine.program)
        self.intake = Intake(machine.intake, Ports.of(machine.graph).input_bits)
        self.reader = Reader(machine.reader, self._tag)
        self.parameters = Parameters(pipeline.parameters, self._tag)
        self.array = Array(pipeline.array, self._tag)
        self.stores = Stores(machine.stores, self._tag, pipeline.finished)
        self.emitter = Emitter(machine.emitter)

    def elaborate(self, platform: None) -> Module:
        b = Builder(self._machine.pipeline.fabric)
        m, reader, array, stores = b.m, self.reader, self.array, self.stores
        restart = Signal(init=1)
        m.d.sync += restart.eq(self.o.valid & self.o.ready & self.emitter.last)
        for name in ("sequencer", "intake", "emitter"):
            m.submodules[name] = ResetInserter(restart)(getattr(self, name))
        for name in ("reader", "parameters", "array", "stores"):
            m.submodules[name] = getattr(self, name)

        wiring.connect(m, wiring.flipped(self.i), self.intake.i)
        wiring.connect(m, self.sequencer.fetch, self.intake.job)
        wiring.connect(m, self.sequencer.run, reader.job)
        wiring.connect(m, self.sequencer.emit, self.emitter.job)
        m.d.comb += [reader.mode.eq(self.sequencer.mode), reader.fresh.eq(self.sequencer.fresh)]
        b.drive(self.intake.addresses, reader.addresses)
        b.drive(reader.input_words, self.intake.words)
        if stores.plan.main:
            b.drive(stores.addresses, reader.addresses)
            b.drive(reader.main_words, stores.words)
        self._join_parameters(b)

        m.d.comb += array.i_tag.eq(reader.o_tag)
        b.drive(array.i, reader.o)
        tag, codes, label = self._tail(b)
        m.d.comb += stores.i_tag.eq(tag)
        b.drive(stores.i, codes)
        self._join_output(b, tag, codes, label)
        return m

    def _join_parameters(self, b: Builder) -> None:
        parameters, array = self.parameters, self.array
        b.m.d.comb += [parameters.step.eq(self.reader.o_tag), parameters.beat.eq(array.bias_tag)]
        for ports, bank in zip(array.weights, parameters.weights, strict=True):
            b.drive(ports, bank)
        b.drive(array.biases, parameters.biases)
        if not parameters.plan.constant:
            writes = self.w.en & self.w.ready
            b.m.d.comb += [self.w.ready.eq(~self.intake.begun), self.intake.hold.eq(writes)]
            b.drive(
                [parameters.address, parameters.data, parameters.write],
                [self.w.addr, self.w.data, writes],
            )

    def _tail(self, b: Builder) -> tuple[Any, list[Value], Value]:
        """The tag and codes that leave it, and the label that is decided on the way."""
        pipeline = self._machine.pipeline
        tag, codes, label = self.array.o_tag, list(self.array.o), Cat()

        def through(name: str, block: Lanewise[Any]) -> None:
            nonlocal tag, codes
            b.m.submodules[name] = block
            b.m.d.comb += block.i_tag.eq(tag)
            b.drive(block.i, codes)
            tag, codes = block.o_tag, list(block.o)

        for index, stage in enumerate(pipeline.stages):
            passing_by: list[Value] = []
            if isinstance(stage.former, planned.Combiner):
                combiner = Combiner(stage.former, self._tag)
                b.m.d.comb += self.stores.side_tag.eq(tag)
                b.drive(combiner.side, self.stores.side)
                through("combiner", combiner)
            elif stage.former:
                others = enumerate(codes[pipeline.lanes.results :], pipeline.lanes.results)
                passing_by = [
                    b.delay(code, stage.latency, f"unreduced{lane}") for lane, code in others
                ]
                through("reducer", Reducer(stage.former, self._tag))
            totals = tag, codes
            through(f"{stage.name}_requantiser", Requantiser(stage.finisher.requantiser, self._tag))
            if stage.finisher.activator:
                through(f"{stage.name}_activator", Activator(stage.finisher.activator, self._tag))
            self._show(b, stage, tag, codes)

            if pipeline.decided and pipeline.decider and pipeline.decided.stage == index:
                b.m.submodules.decider = decider = Decider(pipeline.decider)
                seen_tag, values = (tag, codes) if pipeline.decided.codes else totals
                mode, whole = pipeline.decided.mode, isinstance(stage.former, planned.Reducer)
                valid = self._is_of(b, seen_tag, mode, "decided", whole=whole)
                b.m.d.comb += decider.valid.eq(valid)
                b.drive(decider.i, values[: len(decider.i)])
                label = decider.label
            codes += passing_by
        return tag, codes, label

    def _show(self, b: Builder, stage: Stage, tag: Any, codes: Sequence[Value]) -> None:
        """Give a probe to each of the graph's layers that ``stage`` finishes."""
        beat = Tags(b, tag, -LEAD)[0]
        shown = beat.valid
        if isinstance(stage.former, planned.Reducer):
            shown &= beat.last_group
        for mode, finish in enumerate(stage.finisher.finishes):
            if finish.layer and finish.layer.name in self._machine.graph.shapes:
                self.probes[finish.layer.name] = (
                    shown & (beat.mode == mode),
                    joined(codes, finish.out),
                )

    def _is_of(self, b: Builder, tag: Any, mode: int, name: str, *, whole: bool) -> Value:
        """Whether the beat after ``tag`` is of pass ``mode``; if ``whole``, of its last group."""
        valid = tag.valid & (tag.mode == mode)
        if whole:
            valid &= tag.last_group
        for stage in range(LEAD):
            valid = b.register(valid, f"{name}_s{stage}", reset=True)
        return valid

    def _join_output(self, b: Builder, tag: Any, codes: Sequence[Value], label: Value) -> None:
        emitter, passes, m = self.emitter, self._machine.pipeline.passes, b.m
        valid = self._is_of(b, tag, len(passes) - 1, "result", whole=bool(passes[-1].reduce))
        m.d.comb += [
            emitter.valid.eq(valid),
            emitter.group_end.eq(b.delay(tag.group_end, LEAD, "result_group_end")),
        ]
        size = self._machine.lanes.results
        for pixel, port in enumerate(emitter.i):
            m.d.comb += port.eq(
                joined(codes[pixel * size : (pixel + 1) * size], emitter.plan.format)
            )
        m.d.comb += [self.o.valid.eq(emitter.o.valid), emitter.o.ready.eq(self.o.ready)]
        m.d.comb += self.o.p.data.eq(Cat(label, self.intake.bad & emitter.last, emitter.o.payload))
        m.d.comb += self.o.p.last.eq(self.intake.last & emitter.last)
