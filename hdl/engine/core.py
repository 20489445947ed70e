"""The engine: an intake, a buffer and a tail for each pass, one array, and their sequencer."""

from functools import partial, reduce
from operator import or_
from typing import TYPE_CHECKING

from amaranth import Cat, Module, ResetInserter, Signal, Value
from amaranth.lib import wiring

from sqnet.graph.interface import Ports
from sqnet.graph.network import INPUT
from sqnet.hdl.core import Core
from sqnet.hdl.engine.array import Write
from sqnet.hdl.engine.buffer import Beats
from sqnet.hdl.engine.counters import Position
from sqnet.hdl.engine.frame import Intake, result
from sqnet.hdl.engine.mapping import Pass
from sqnet.hdl.engine.program import Sequencer
from sqnet.hdl.engine.tail import Grid, Tail, delay_valid
from sqnet.hdl.engine.timing import READ_LATENCY
from sqnet.hdl.lib.stages import Stages

if TYPE_CHECKING:
    from sqnet.hdl.engine.plan import EnginePlan


class Engine(Core):
    """Takes one frame at a time. Handing over a result resets all but the weights."""

    def __init__(self, plan: "EnginePlan") -> None:
        super().__init__(plan.graph, plan.weight_map)
        self._plan = plan

    def elaborate(self, platform: None) -> Module:
        plan, graph = self._plan, self._plan.graph
        top, m = Module(), Module()
        clear = Signal(init=1)
        top.d.sync += clear.eq(self.o.valid & self.o.ready)
        top.submodules.frame = ResetInserter(clear)(m)

        chunk = plan.schedule.fetch_pixels
        m.submodules.intake = intake = Intake(Ports.of(graph), graph.input_shape.pixels, chunk)
        m.submodules.sequencer = sequencer = Sequencer(plan.program, len(plan.passes) + 2)
        wiring.connect(m, wiring.flipped(self.i), intake.i)
        m.d.comb += [intake.fetch.eq(sequencer.fetch), sequencer.busy.eq(intake.busy)]
        write = None
        if plan.weight_map:
            port = Stages(top, "write")
            top.d.comb += [self.w.ready.eq(~intake.begun), intake.hold.eq(self.w.en & self.w.ready)]
            enable = port(self.w.en & self.w.ready, "enable")
            write = Write(port(self.w.addr, "address"), port(self.w.data, "data"), enable)

        self._tensors = {INPUT: Beats(intake.valid, intake.data)} | {
            name: Beats(
                Signal(name=f"{name}_valid"),
                Signal(pixels * channels * graph.formats[name].bits, name=f"{name}_data"),
            )
            for name, (pixels, channels) in plan.lanes.items()
        }
        modules, positions, tiles, ends = {}, {}, {}, []
        for work, run in zip(plan.passes, sequencer.run[1:], strict=False):
            m.submodules[f"pass_{work.name}"] = modules[work] = inner = Module()
            positions[work] = at = Position(inner, "scan", work.scan, run)
            buffer = plan.buffers[work.name, None]
            tiles[work] = buffer.build(inner, self._tensors[work.scan.tensor], at)
            ends.append(self._job_ends(work, at))
        m.d.comb += sequencer.done.eq(reduce(or_, ends))

        m.submodules.array = array = Module()
        users = plan.array.passes
        sums = plan.array.build(
            array, [positions[w] for w in users], [tiles[w] for w in users], write
        )
        shared = self._beat_tags(array, [positions[work] for work in users])

        for work, inner in modules.items():
            lanes, source = work.scan.lanes, tiles[work]
            # The cycle, after a beat's last step, from which its valid is kept by the pass itself.
            since, valid = 0, positions[work].last
            if work in users:
                source = [row[: lanes.channels] for row in sums[: lanes.pixels]]
                since, valid = self._tag_cycle, shared[users.index(work)]
            tail = self._tail(inner, work, since, valid)
            tail.build(source, positions[work])
            for name, made in tail.outputs.items():
                tensor = self._tensors[name]
                inner.d.comb += [tensor.valid.eq(made.valid), tensor.data.eq(made.data)]
                self.probes[name] = tensor.valid, tensor.data
            if (name := graph.output.name) in tail.totals:
                beat = result(m, graph, tail.totals[name], self._tensors[name], intake.bad)
                m.d.comb += self.o.p.data.eq(beat)

        # The result's turn never ends by itself: `clear` ends it.
        top.d.comb += [self.o.valid.eq(sequencer.run[-1] & ~clear), self.o.p.last.eq(intake.last)]
        return top

    @property
    def _tag_cycle(self) -> int:
        """Soon enough before the array's totals to ask for a side operand that meets them."""
        return self._plan.array.latency

    def _job_ends(self, work: Pass, at: Position) -> Value:
        groups = self._plan.schedule.job_groups
        if groups >= work.scan.groups:
            return at.group.wraps
        place = at.group.value[: groups.bit_length() - 1]
        full = (place == (work.scan.priming - 1) % groups) & ~at.priming
        return at.block.wraps & (full | at.group.last)

    def _beat_tags(self, m: Module, positions: list[Position]) -> list[Value]:
        """Each pass's valid at `_tag_cycle`. Until then they share one, and a number."""
        stages, cycles = Stages(m, "tag"), self._tag_cycle
        valid = delay_valid(m, "beat_valid", reduce(or_, (at.last for at in positions)), cycles)[-1]
        bits = [
            reduce(or_, (at.step for i, at in enumerate(positions) if i >> bit & 1))
            for bit in range((len(positions) - 1).bit_length())
        ]
        number = stages.delay(Cat(bits), cycles, "pass") if bits else Cat()
        return [valid & (number == i) for i in range(len(positions))]

    def _tail(self, m: Module, work: Pass, since: int, valid: Value) -> Tail:
        plan, moments = self._plan, self._plan.moments[work]
        end = max(when.out for when in moments.values())
        line = delay_valid(m, "beat_valid", valid, end - since)
        # Any beat that is now between the first total and the last output.
        begin = min(READ_LATENCY if not work.head else when.total for when in moments.values())
        awake = Signal(reset_less=True)
        m.d.sync += awake.eq(Cat(line[begin - since - 1 : -2]).any())
        return Tail(
            m,
            plan.graph,
            work,
            moments,
            valid=lambda cycle: line[cycle - since],
            read_side=partial(self._read_side, m, work),
            awake=awake,
            constant=plan.constant,
            soft=plan.soft,
        )

    def _read_side(self, m: Module, work: Pass, layer: str, tensor: str, step: Value) -> Grid:
        buffer = self._plan.buffers[layer, tensor]
        at = Position(m, f"{buffer.name}_scan", work.sides[layer, tensor], step)
        return buffer.build(m, self._tensors[tensor], at)
