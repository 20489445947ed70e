"""The array: chains of multipliers, their accumulators, and the drain from tiles to beats."""

from typing import Any

from amaranth import Const, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from sqnet.hdl.engine.plan import array as plan
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.rtl.block import Lanewise
from sqnet.hdl.engine.rtl.builder import Builder, Tags, choose, when
from sqnet.hdl.engine.rtl.products import multiply
from sqnet.hdl.engine.rtl.tail import pooled
from sqnet.hdl.lib.words import shape_of


class Array(Lanewise[plan.Array]):
    """Steps in, and totals out. ``latency`` runs from a tile's last step to its first beat.

    A cell's ``weights``, by output channel, come as many cycles after ``i`` as its place in the
    chain. ``bias_tag`` runs `LEAD` cycles ahead of the ``biases`` that it asks for.

    With pairing, a cell makes ``(x0 + w1) * (x1 + w0)``. That is the two products wanted, plus
    ``x0 * x1``, which the correction chain sums, and ``w0 * w1``, which is taken off the bias.
    """

    weights: Any
    bias_tag: Any
    biases: Any

    def __init__(self, spec: plan.Array, tag: data.StructLayout) -> None:
        lanes = spec.lanes
        super().__init__(
            spec,
            spec.fabric,
            tag,
            (spec.operand, lanes.inputs * lanes.pixels),
            (spec.total, lanes.tail),
            weights=In(shape_of(spec.weight)).array(
                lanes.cells, lanes.outputs * lanes.weights_per_cell
            ),
            bias_tag=Out(tag),
            biases=In(shape_of(spec.total)).array(lanes.results),
        )

    def _build(self, b: Builder) -> None:
        spec, lanes = self.plan, self.plan.lanes
        steps = Tags(b, self.i_tag, -LEAD, spec.fields)
        # Whether the step at each stage begins a tile. So do the idle cycles before it.
        first = Signal(init=1)
        with b.m.If(steps[-1].valid):
            b.m.d.sync += first.eq(steps[-1].tile_end)
        self._firsts = [b.register(first, "first_s0")]
        for stage in range(1, spec.done_at):
            self._firsts.append(b.register(self._firsts[-1], f"first_s{stage}", reset=True))

        held_at = spec.done_at + 1
        beats, slot = self._drain(b, steps)
        b.m.d.comb += [
            self.bias_tag.eq(beats[spec.latency - 1 - LEAD]),
            self.o_tag.eq(beats[spec.latency - LEAD]),
        ]
        pools = beats.field("pools", held_at)
        ending = steps[spec.done_at - 1]
        capture = b.register(ending.valid & ending.tile_end, "capture")
        parts = self._pool(b, steps) if spec.pooled else []
        weights = self._registered_weights(b)

        for pixel in range(lanes.pixels):
            held = []
            for output, accumulator in enumerate(self._column(b, pixel, weights)):
                with b.m.If(capture):
                    held.append(b.register(accumulator, f"held{pixel}_{output}"))
            correction: Value = Const(0)
            if lanes.paired:
                correction = b.register(when(pools, 0, held.pop()), f"correction{pixel}")
            for channel, bias in enumerate(self.biases):
                lane, shape = pixel * lanes.results + channel, shape_of(spec.total)
                value = choose(slot, held[channel :: lanes.results])
                if parts:
                    value = when(pools, parts[lane], value)
                value = b.register(value, f"drained{lane}", shape)
                if lanes.paired:
                    value -= correction
                value = b.register(value, f"corrected{lane}", shape)
                b.m.d.comb += self.o[lane].eq(b.register(value + bias, f"total{lane}", shape))

    def _drain(self, b: Builder, steps: Tags) -> tuple[Tags, Value]:
        """The tags of a tile's beats, and which of its accumulators each takes."""
        spec, m = self.plan, b.m
        stage = spec.latency - 2 - LEAD
        step, tag = steps[stage], Signal(self.i_tag.shape(), name="beat_tag")
        left = Signal(range(spec.lanes.beats_per_tile + 1), reset_less=True)
        slot = Signal.like(left, reset_less=True)
        ends_group = Signal(reset_less=True)
        more = Mux(
            step.group_end, steps.field("last_tile_beats", stage), steps.field("tile_beats", stage)
        )
        with m.If(step.valid & step.tile_end):
            for name in ("valid", "mode", "opens", "first_group", "row_end", "last_group"):
                m.d.sync += tag[name].eq(step[name])
            m.d.sync += [left.eq(more), slot.eq(0), ends_group.eq(step.group_end)]
            m.d.sync += [tag.tile_end.eq(more == 0), tag.group_end.eq((more == 0) & step.group_end)]
        with m.Else():
            m.d.sync += [left.eq(left - 1), slot.eq(slot + 1), tag.opens.eq(0)]
            m.d.sync += tag.valid.eq(tag.valid & ~tag.tile_end)
            m.d.sync += [tag.tile_end.eq(left == 1), tag.group_end.eq((left == 1) & ends_group)]
        with m.If(tag.valid):
            m.d.sync += tag.beat.eq(Mux(tag.group_end, 0, tag.beat + 1))
        return Tags(b, tag, stage + 1, spec.fields), b.delay(slot, spec.done_at - stage, "slot")

    def _registered_weights(self, b: Builder) -> list[list[Value]]:
        """At stage 1, for the DSPs' own input registers."""
        return [
            [b.register(weight, f"weight{cell}_{index}") for index, weight in enumerate(bank)]
            for cell, bank in enumerate(self.weights)
        ]

    def _column(self, b: Builder, pixel: int, weights: list[list[Value]]) -> list[Value]:
        """The accumulators of one pixel's chains, at `done_at`."""
        spec, lanes = self.plan, self.plan.lanes
        word = self.i[pixel * lanes.inputs : (pixel + 1) * lanes.inputs]
        skewed = [
            b.delay(x, i // lanes.weights_per_cell, f"x{pixel}_{i}") for i, x in enumerate(word)
        ]
        later = [b.register(x, f"x{pixel}_{i}_held") for i, x in enumerate(skewed)]
        accumulators = []
        for output in range(lanes.chains // lanes.pixels):
            hard, partial = output * lanes.pixels + pixel < spec.hard_chains, None
            for cell in range(lanes.cells):
                name = f"cell{pixel}_{output}_{cell}"
                if not lanes.paired:
                    x, y = later[cell], weights[cell][output]
                else:
                    x, y = later[2 * cell], skewed[2 * cell + 1]
                    shape = shape_of(spec.factors[0])
                    if output < lanes.outputs:
                        x, y = x + weights[cell][2 * output + 1], y + self.weights[cell][2 * output]
                    elif spec.multiplier.pieces == (1, 1):
                        # Synthesis would trim copies of a sign, and then miss the DSP's adder.
                        shape = x.shape()
                    # One sum takes the DSP's pre-adder, and the other is made a stage before.
                    x = b.register(x, f"{name}_a", shape)
                    y = b.register(b.register(y, f"{name}_b_early", shape), f"{name}_b")
                value = multiply(b, spec.multiplier, name, x, y, hard=hard)
                value = value if partial is None else partial + value
                if lanes.cells > 1:
                    value = partial = b.register(
                        value, f"{name}_sum", shape_of(spec.chain_sum(cell + 1))
                    )
            ready = spec.accumulated_at(hard=hard)
            total = Signal(
                signed(spec.total.bits), name=f"accumulator{pixel}_{output}", reset_less=True
            )
            b.m.d.sync += total.eq(value + Mux(self._firsts[ready - 1], 0, total))
            accumulators.append(b.delay(total, spec.done_at - ready, total.name))
        return accumulators

    def _pool(self, b: Builder, steps: Tags) -> list[Value]:
        """Sums or maxima of a part of each word, at the stage of the held accumulators."""
        spec, lanes = self.plan, self.plan.lanes
        assert spec.pooled
        step = steps[0]
        part, _ = b.count(
            "part", lanes.beats_per_word, step.valid & step.tile_end, restart=step.group_end
        )
        totals = []
        for lane in range(lanes.tail):
            pixel, channel = divmod(lane, lanes.results)
            word = self.i[pixel * lanes.inputs : (pixel + 1) * lanes.inputs]
            value = b.register(choose(part, word[channel :: lanes.results]), f"pool_value{lane}")
            total = Signal(shape_of(spec.pooled), name=f"pool_total{lane}", reset_less=True)
            b.m.d.sync += total.eq(
                Mux(self._firsts[1], value, pooled(steps.field("largest", 1), total, value))
            )
            totals.append(b.delay(total, spec.done_at + 1 - plan.POOL_LATENCY, total.name))
        return totals
