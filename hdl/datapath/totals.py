"""Each operator laid out in space: what it costs, how long it takes, and its hardware."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Protocol

from amaranth import Const, Signal, Value

from sqnet.graph.formats import Format
from sqnet.graph.ops import Add, Linear, Mul
from sqnet.graph.quantised import Layer, QuantGraph, product_range
from sqnet.hdl.datapath.adders import decompose
from sqnet.hdl.datapath.compressor import Sum, Term
from sqnet.hdl.lib.multiply import fits_dsp, multiply, multiply_latency, suits_dsp
from sqnet.hdl.lib.stages import SHORTEST_SHIFT_REGISTER, Stages
from sqnet.hdl.lib.words import Bounds, resize, shape_of

#: Products per cascade of DSPs. In one cycle each link adds 1.25 ns; in a pipeline, one cycle.
CASCADE, PIPELINED_CASCADE = 2, 4

Vector = Sequence[Value]


class Totals(Protocol):
    """A layer's totals, each with ``offset`` added, ``latency`` stages after its inputs."""

    latency: int
    offset: int
    bounds: list[Bounds]

    def tally(self, stages: Stages) -> None: ...

    def build(self, stages: Stages, inputs: Sequence[Vector], parameters: Vector) -> Vector: ...


def matrix(layer: Layer) -> tuple[slice, ...]:
    """Where a `Linear` layer's window lies on a vector. Its other weights see only padding."""
    assert isinstance(layer.op, Linear)
    return tuple(slice(pad, pad + 1) for pad in layer.op.window.pads[:2])


class Reloadable:
    """One multiplier per weight. ``parameters`` are the weights, input by input, then biases."""

    def __init__(self, graph: QuantGraph, layer: Layer, offset: int, pipeline: bool) -> None:
        assert layer.weight_format and layer.bias_format
        self.offset = offset
        self._x, self._weight = graph.formats[layer.inputs[0]], layer.weight_format
        self._bias_shift = graph.bias_shift(layer)
        self._inputs = graph.shapes[layer.inputs[0]].channels
        self._product = Bounds(*product_range(self._x, self._weight))
        bias = Bounds.of(layer.bias_format).times(1 << self._bias_shift)
        total = Bounds.summed([self._product.times(self._inputs), bias, Bounds(offset, offset)])
        self.bounds = [total] * graph.shapes[layer.name].channels

        widths = self._x.bits, self._weight.bits
        self._cascaded = suits_dsp(*widths) and fits_dsp(*map(shape_of, (self._x, self._weight)))
        self._length = (PIPELINED_CASCADE if pipeline else CASCADE) if self._cascaded else 1
        # The products left over from whole cascades form a shorter one, which starts from the bias.
        self._whole = self._inputs // self._length
        self._sum = _like_terms(self._product.times(self._length), self._whole, total)
        self._depth = min(self._length, self._inputs)
        first = self._depth + 1 if self._cascaded else multiply_latency(*widths)
        self.latency = first + len(self._sum.levels)

    def tally(self, stages: Stages) -> None:
        neurons, product = len(self.bounds), Stages(None, "", registered=stages.registered)
        multiply(product, Signal(shape_of(self._x)), Signal(shape_of(self._weight)))
        stages.add(product.area, self._inputs * neurons)
        stages.count(lut=(self._sum.luts + self._whole / 2) * neurons)
        if stages.registered:
            # A DSP takes in an input's last register, and the rest may become a shift register.
            chains = [self._skew(i) + (not product.area.dsp) for i in range(self._inputs)]
            shifted = sum(chain >= SHORTEST_SHIFT_REGISTER for chain in chains)
            skews = sum(chain for chain in chains if chain < SHORTEST_SHIFT_REGISTER) - len(chains)
            stages.count(lut=shifted * self._x.bits)
            starts = self.bounds[0].shape.width * (self._inputs % self._length == 0)
            stages.count(ff=(self._sum.bits + starts) * neurons + skews * self._x.bits)
        if not product.area.dsp:
            stages.count(ff=self._weight.bits * self._inputs * neurons)
            # All neurons share each input's negation.
            stages.count(lut=-self._x.bits * self._inputs * (neurons - 1))

    def build(self, stages: Stages, inputs: Sequence[Vector], parameters: Vector) -> Vector:
        skewed = [stages.delay(x, self._skew(i), f"x{i}") for i, x in enumerate(inputs[0])]
        count, totals = len(self.bounds), []
        for n in range(count):
            *weights, bias = parameters[n::count]
            pairs, neuron = list(zip(skewed, weights, strict=True)), stages.named(f"n{n}")
            starts = range(0, self._whole * self._length, self._length)
            sums = [self._cascade(neuron, pairs[i : i + self._length], f"p{i}") for i in starts]
            rest = partial(self._rest, neuron, pairs[self._whole * self._length :], bias)
            totals.append(self._sum.build(neuron, sums, rest))
        return totals

    def _skew(self, index: int) -> int:
        """How late an input must be for all cascades to end together."""
        start = index - index % self._length
        return self._depth - min(self._length, self._inputs - start) + index - start

    def _cascade(
        self, stages: Stages, pairs: list[tuple[Value, Value]], what: str, head: Value | None = None
    ) -> Value:
        if not self._cascaded:
            return resize(multiply(stages, *pairs[0]), self._product.shape)
        total = head
        for i, (x, weight) in enumerate(pairs):
            product = stages(x * weight, f"{what}_product{i}")
            shape = (self._product.times(i + 1) if head is None else self.bounds[0]).shape
            total = product if total is None else product + total
            total = stages(resize(total, shape), f"{what}_sum{i}")
        assert total is not None
        return total

    def _rest(
        self, stages: Stages, pairs: list[tuple[Value, Value]], bias: Value, correction: int
    ) -> Value:
        start = bias.shift_left(self._bias_shift) + (self.offset + correction)
        start = stages(resize(start, self.bounds[0].shape), "start")
        return self._cascade(stages, pairs, "rest", start) if pairs else start


@lru_cache(maxsize=1024)
def _like_terms(each: Bounds, count: int, total: Bounds) -> Sum:
    return Sum([Term(1, 0, each)] * count, total, constant=False)


class Constant:
    """Weights as wiring: shifted inputs and shared pairs, summed over their exact ranges."""

    def __init__(self, graph: QuantGraph, layer: Layer, offset: int, inputs: list[Bounds]) -> None:
        assert isinstance(layer.op, Linear)
        self.offset = offset
        weights = layer.op.weight[matrix(layer)][0, 0] * [[x != (0, 0)] for x in inputs]
        self._starts = [(b << graph.bias_shift(layer)) + offset for b in layer.op.bias.tolist()]
        self.bounds = [
            Bounds.summed([Bounds(start, start), *map(Bounds.times, inputs, column)])
            for start, column in zip(self._starts, weights.T.tolist(), strict=True)
        ]
        self._pairs, self._uses = decompose(weights, inputs)
        self._inputs = inputs
        self._operands = inputs + [pair.bounds(inputs) for pair in self._pairs]
        self._sums = [
            Sum(
                [Term(u.sign, u.shift, self._operands[u.operand]) for u in uses],
                each,
                constant=True,
            )
            for uses, each in zip(self._uses, self.bounds, strict=True)
        ]
        self._levels = max(len(each.levels) for each in self._sums)
        self.latency = bool(self._pairs) + self._levels

    def tally(self, stages: Stages) -> None:
        widths = [operand.shape.width for operand in self._operands]
        used = {use.operand for uses in self._uses for use in uses}
        for pair, width in zip(self._pairs, widths[len(self._inputs) :], strict=True):
            stages.count(lut=width - max(use.shift for use in pair))
        stages.count(lut=sum(each.luts for each in self._sums))
        if stages.registered:
            stages.count(ff=sum(widths[i] for i in used) * bool(self._pairs))
            for each in self._sums:
                stages.count(ff=each.bits + each.shape.width * (self._levels - len(each.levels)))

    def build(self, stages: Stages, inputs: Sequence[Vector], parameters: Vector) -> Vector:
        xs = [resize(x, each.shape) for x, each in zip(inputs[0], self._inputs, strict=True)]
        used = {use.operand for uses in self._uses for use in uses}
        operands = [
            stages.delay(x, bool(self._pairs) and i in used, f"x{i}") for i, x in enumerate(xs)
        ]
        for i, (first, second) in enumerate(self._pairs):
            a, b = (xs[use.operand].shift_left(use.shift) for use in (first, second))
            pair = resize(a + b if second.sign > 0 else a - b, self._operands[len(xs) + i].shape)
            operands.append(stages(pair, f"pair{i}"))
        totals = []
        for n, (each, uses) in enumerate(zip(self._sums, self._uses, strict=True)):
            neuron, start = stages.named(f"n{n}"), self._starts[n]
            total = each.build(neuron, [operands[u.operand] for u in uses], partial(_plus, start))
            totals.append(neuron.delay(total, self._levels - len(each.levels), "total"))
        return totals


def _plus(start: int, correction: int) -> Value:
    return Const(start + correction)


class Elementwise:
    """`Add` and `Mul`, of which one side may be a scalar, and what only passes a vector on."""

    offset = 0

    def __init__(self, graph: QuantGraph, layer: Layer, soft: bool) -> None:
        self._op, self._soft = layer.op, soft
        self._formats: list[Format] = [graph.formats[name] for name in layer.inputs]
        self._total = graph.total(layer)
        self.bounds = [Bounds.of(self._total)] * graph.shapes[layer.name].channels
        self.latency = int(isinstance(layer.op, Add))
        if isinstance(layer.op, Mul):
            self.latency = multiply_latency(*(fmt.bits for fmt in self._formats), soft=soft)

    def tally(self, stages: Stages) -> None:
        lane = Stages(None, "", registered=stages.registered)
        self._lane(lane, [Signal(shape_of(fmt)) for fmt in self._formats])
        stages.add(lane.area, len(self.bounds))

    def build(self, stages: Stages, inputs: Sequence[Vector], parameters: Vector) -> Vector:
        return [
            self._lane(stages.named(f"n{n}"), [x[n % len(x)] for x in inputs])
            for n in range(len(self.bounds))
        ]

    def _lane(self, stages: Stages, inputs: Vector) -> Value:
        total = inputs[0]
        if isinstance(self._op, Mul):
            total = multiply(stages, *inputs, soft=self._soft)
        elif isinstance(self._op, Add):
            shifts = [self._total.frac - fmt.frac for fmt in self._formats]
            stages.count(lut=self._total.bits - max(shifts))
            total = stages(total.shift_left(shifts[0]) + inputs[1].shift_left(shifts[1]), "total")
        return resize(total, shape_of(self._total))
