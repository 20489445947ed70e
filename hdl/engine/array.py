"""The multiplier array, with its weights and biases.

Each lane is a systolic chain of one multiplier per tap, which 7-series DSPs hold whole, and then
an accumulator. Where products are short, two output channels share each multiplier.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import numpy as np
from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed

from sqnet.graph.ops import Linear
from sqnet.graph.quantised import Layer, QuantGraph, product_range
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.engine.counters import Position
from sqnet.hdl.engine.mapping import ArrayShape, Pass, ceil_div
from sqnet.hdl.engine.memory import Ram, RamShape
from sqnet.hdl.engine.timing import ARRAY_LATENCY, READ_LATENCY
from sqnet.hdl.lib.multiply import NARROW_PORT, WIDE_PORT
from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import resize

#: The second weight of a pair lies this far above the first, so the first product must be shorter.
PAIR_SHIFT = 16


def pairs_fit(graph: QuantGraph) -> bool:
    """Whether two products of every layer fit one DSP."""
    for layer in graph.nodes:
        x, weight = graph.formats[layer.inputs[0]], layer.weight_format
        if weight and (
            max(map(abs, product_range(x, weight))) >= 1 << PAIR_SHIFT - 1
            or PAIR_SHIFT + weight.bits + (not weight.signed) >= WIDE_PORT
            or x.bits >= NARROW_PORT
        ):
            return False
    return True


@dataclass(frozen=True)
class Write:
    """The weight port, after a register."""

    address: Value
    data: Value
    enable: Value


@dataclass(frozen=True, eq=False)
class Array:
    graph: QuantGraph
    shape: ArrayShape
    #: Those that use the array.
    passes: list[Pass]
    constant: bool

    @cached_property
    def layers(self) -> list[Layer]:
        return [work.head for work in self.passes if isinstance(work.head, Layer)]

    @cached_property
    def paired(self) -> bool:
        return self.shape.channels > 1 and pairs_fit(self.graph)

    @property
    def chains(self) -> int:
        """For each pixel lane."""
        return ceil_div(self.shape.channels, 1 + self.paired)

    @property
    def latency(self) -> int:
        return ARRAY_LATENCY + self.shape.taps + self.paired

    @cached_property
    def operand_bits(self) -> int:
        formats = [self.graph.formats[layer.inputs[0]] for layer in self.layers]
        return max(fmt.bits + (not fmt.signed) for fmt in formats)

    @cached_property
    def total_bits(self) -> int:
        totals = [self.graph.total(layer, constant=self.constant) for layer in self.layers]
        return max(fmt.bits + (not fmt.signed) for fmt in totals)

    @cached_property
    def weights(self) -> RamShape:
        """One tap's memory: a word for each step of each pass."""
        formats = [layer.weight_format for layer in self.layers if layer.weight_format]
        depth = sum(work.scan.group_cycles for work in self.passes)
        bits = max(fmt.bits + (not fmt.signed) for fmt in formats)
        return RamShape(depth, bits, self.shape.channels, not self.constant)

    @cached_property
    def biases(self) -> RamShape:
        """A word for each block of each pass."""
        formats = [layer.bias_format for layer in self.layers if layer.bias_format]
        depth = sum(work.scan.steps.block for work in self.passes)
        bits = max(fmt.bits + (not fmt.signed) for fmt in formats)
        return RamShape(depth, bits, self.shape.channels, not self.constant)

    @cached_property
    def weight_map(self) -> WeightMap:
        """An address is a memory's word, then a channel lane, then a tap; the biases come last."""
        word_bits, lane_bits, tap_bits = self._address_bits
        weights, biases, word, bias_word = {}, {}, 0, 0
        for work, layer in zip(self.passes, self.layers, strict=True):
            assert isinstance(layer.op, Linear)
            scan, (*places, out) = work.scan, np.indices(layer.op.weight.shape, sparse=True)
            (row, y), (column, x), (channel, c) = map(np.divmod, places, scan.tile)
            block, lane = np.divmod(out, scan.lanes.channels)
            step = (
                (block * scan.steps.row + row) * scan.steps.channel + channel
            ) * scan.steps.column
            tap = (y * scan.tile.columns + x) * scan.tile.channels + c
            weights[layer.name] = word + step + column + (lane + (tap << lane_bits) << word_bits)
            lanes = lane + (self.shape.taps << lane_bits) << word_bits
            biases[layer.name] = (bias_word + block + lanes).ravel()
            word, bias_word = word + scan.group_cycles, bias_word + scan.steps.block
        data_bits = max(self.weights.bits, self.biases.bits)
        return WeightMap(word_bits + lane_bits + tap_bits, data_bits, weights, biases)

    @property
    def _address_bits(self) -> tuple[int, int, int]:
        sizes = (self.weights.depth, self.shape.channels, self.shape.taps + 1)
        word, lane, tap = ((size - 1).bit_length() for size in sizes)
        return word, lane, tap

    def build(
        self,
        m: Module,
        positions: list[Position],
        tiles: list[list[list[Value]]],
        write: Write | None,
    ) -> list[list[Value]]:
        """The totals by pixel and channel lane, `latency` cycles after their last ``tiles``."""
        stages = Stages(m, "array")
        *weight_rams, bias_ram = self._memories(m, write)

        # Which pass each step is of: one cycle after the step, like the addresses.
        running = [stages(at.step, f"running{i}") for i, at in enumerate(positions)]
        first = stages(reduce(or_, (at.step & at.first for at in positions)), "first")
        restart = [at.step & at.first & ~at.block.value.any() for at in positions]
        restart = stages(reduce(or_, restart), "restart")
        word = self._address(
            m, "weight", [w.scan.group_cycles for w in self.passes], running, restart, Const(1)
        )
        bias_word = self._address(
            m, "bias", [w.scan.steps.block for w in self.passes], running, restart, first
        )

        # A tap takes its weight and its operand one cycle after the tap before it.
        word = stages.delay(word, READ_LATENCY - 2 - self.paired, "weight_address")
        sums: dict[tuple[int, int], tuple[Value, Value | None]] = {}
        for tap, ram in enumerate(weight_rams):
            factors = self._factors(stages, ram.read(word, hold_address=True), tap)
            word = stages(word, f"weight_address{tap + 1}")
            for pixel in range(self.shape.pixels):
                bus = [
                    resize(tile[pixel][tap], signed(self.operand_bits))
                    for tile in tiles
                    if pixel < len(tile) and tap < len(tile[pixel])
                ]
                x = stages.delay(reduce(or_, bus), 2 + tap, f"x{pixel}_{tap}") if bus else None
                for chain, factor in enumerate(factors):
                    name = f"{pixel}_{chain}_{tap}"
                    sums[pixel, chain] = self._link(
                        stages, x, factor, sums.get((pixel, chain)), name
                    )

        summed = READ_LATENCY + self.latency - 1
        first = stages.delay(first, summed - 1, "first")
        starts = self._starts(stages, bias_ram, bias_word, running, summed)
        totals = []
        for pixel in range(self.shape.pixels):
            parts = [
                p
                for c in range(self.chains)
                for p in self._part(stages, *sums[pixel, c], f"{pixel}_{c}")
            ]
            lanes = []
            for lane, (part, start) in enumerate(zip(parts, starts, strict=False)):
                lanes.append(
                    Signal(signed(self.total_bits), name=f"total{pixel}_{lane}", reset_less=True)
                )
                m.d.sync += lanes[-1].eq(part + Mux(first, start, lanes[-1]))
            totals.append(lanes)
        return totals

    def _memories(self, m: Module, write: Write | None) -> list[Ram]:
        """One for each tap, and then the biases."""
        word_bits, lane_bits, _ = self._address_bits
        content = np.zeros((self.shape.taps + 1, 1 << lane_bits, 1 << word_bits), np.int64)
        for layer in self.layers:
            assert isinstance(layer.op, Linear)
            content.flat[self.weight_map.weights[layer.name].ravel()] = layer.op.weight.ravel()
            content.flat[self.weight_map.biases[layer.name]] = layer.op.bias
        rams = []
        for i, shape in enumerate([self.weights] * self.shape.taps + [self.biases]):
            name = f"weights{i}" if i < self.shape.taps else "biases"
            rams.append(Ram(m, name, shape, content[i, : shape.parts, : shape.depth].T.tolist()))
            if write:
                here = write.address[word_bits:]
                enables = [
                    write.enable & (here == lane + (i << lane_bits)) for lane in range(shape.parts)
                ]
                rams[-1].write(write.address[:word_bits], write.data, enables)
        return rams

    def _address(
        self,
        m: Module,
        what: str,
        sizes: list[int],
        running: list[Value],
        restart: Value,
        step: Value,
    ) -> Value:
        """A word that counts up from its pass's first; it is ready two cycles after the step."""
        address = Signal(range(max(sum(sizes), 2)), name=f"{what}_address", reset_less=True)
        bases = np.cumsum([0, *sizes[:-1]]).tolist()
        with m.If(restart):
            m.d.sync += address.eq(
                reduce(or_, (Mux(r, b, 0) for r, b in zip(running, bases, strict=True)))
            )
        with m.Elif(step):
            m.d.sync += address.eq(address + 1)
        return address

    def _factors(self, stages: Stages, word: Value, tap: int) -> list[Value]:
        """What each chain multiplies by, registered: a weight, or a pair of them as one number."""
        bits = self.weights.bits
        if self.paired:  # a block RAM is too slow to feed an adder in the same cycle
            word = stages(word, f"weights{tap}")
        weights = [word.word_select(i, bits).as_signed() for i in range(self.shape.channels)]
        if self.paired:
            pairs = [weights[i : i + 2] for i in range(0, len(weights), 2)]
            # Sign-extending the lower weight borrows one from the upper.
            weights = [
                Cat(resize(pair[0], signed(PAIR_SHIFT)), pair[-1] - pair[0][-1]).as_signed()
                if len(pair) == 2
                else pair[0]
                for pair in pairs
            ]
        return [stages(weight, f"w{chain}_{tap}") for chain, weight in enumerate(weights)]

    def _link(
        self,
        stages: Stages,
        x: Value | None,
        factor: Value,
        before: tuple[Value, Value | None] | None,
        name: str,
    ) -> tuple[Value, Value | None]:
        """One more product: the sum so far and, for pairs, the carries out of its low half.

        The low product is under half the low field's range, so its sign and the field's top bit,
        before and after, tell whether it carried, borrowed or neither.
        """
        growth = (self.shape.taps - 1).bit_length()
        shape = Shape(len(factor) + self.operand_bits + growth, signed=True)
        product = Const(0, signed(1)) if x is None else stages(x * factor, f"product{name}")
        value = stages(resize(product + before[0] if before else product, shape), f"sum{name}")
        if not self.paired:
            return value, None
        negative = Const(0) if x is None else factor[self.weights.bits - 1] ^ x[-1]
        negative = stages.delay(negative, 2, f"negative{name}")
        now = resize(value, signed(PAIR_SHIFT))[-1]
        was = (
            stages(resize(before[0], signed(PAIR_SHIFT))[-1], f"was{name}") if before else Const(0)
        )
        carry = Cat(Mux(negative, ~was & now, was & ~now), negative & ~was & now).as_signed()
        if before and before[1] is not None:
            carry = resize(before[1] + carry, signed(growth + 1))
        return value, stages(carry, f"carries{name}")

    def _part(self, stages: Stages, value: Value, carries: Value | None, name: str) -> list[Value]:
        """A chain's sum for each of its channels."""
        if carries is None:
            return [value]
        value = stages(resize(value, signed(max(len(value), PAIR_SHIFT + 1))), f"pair{name}")
        return [
            Cat(value[:PAIR_SHIFT], carries).as_signed(),
            value[PAIR_SHIFT:].as_signed() - carries,
        ]

    def _starts(
        self, stages: Stages, ram: Ram, word: Value, running: list[Value], cycle: int
    ) -> list[Value]:
        """Each lane's bias, aligned with its layer's total, ``cycle`` cycles after the step."""
        found = ram.read(stages.delay(word, cycle - 4, "bias_address"), hold_address=True)
        users: dict[int, list[Value]] = {}
        for layer, run in zip(self.layers, running, strict=True):
            users.setdefault(self.graph.bias_shift(layer), []).append(run)
        chosen = {
            shift: stages.delay(reduce(or_, runs), cycle - 2, f"shift{shift}")
            if len(users) > 1
            else Const(1)
            for shift, runs in users.items()
        }
        starts = []
        for lane in range(self.shape.channels):
            bias = found.word_select(lane, self.biases.bits).as_signed()
            shifted = [
                Mux(now, resize(bias.shift_left(s), signed(self.total_bits)), 0)
                for s, now in chosen.items()
            ]
            starts.append(
                stages(resize(reduce(or_, shifted), signed(self.total_bits)), f"bias{lane}")
            )
        return starts
