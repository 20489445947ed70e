"""A dense graph, laid out as a circuit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

from sqnet.constraints.families import Family
from sqnet.graph.interface import Ports
from sqnet.graph.network import INPUT
from sqnet.graph.ops import (
    Add,
    Concat,
    Constant,
    Copy,
    Linear,
    MaxPool,
    MeanPool,
    Mul,
    Unfold,
    Upsample,
)
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.graph.requantise import Requantise
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.datapath import delays
from sqnet.hdl.datapath.activations import activate
from sqnet.hdl.datapath.circuit import Circuit, Style
from sqnet.hdl.datapath.clipping import FLAG, at_least, choose, saturate
from sqnet.hdl.datapath.decision import decide
from sqnet.hdl.datapath.linear import constant_totals, real_tap, reloadable_total
from sqnet.hdl.datapath.products import multiply_add
from sqnet.hdl.datapath.requantiser import Rule, rescale
from sqnet.hdl.datapath.sums import times, total
from sqnet.hdl.datapath.words import ZERO, Word
from sqnet.hdl.lib.words import Bounds

#: The module that holds the decision, and the registers that wait for it.
RESULT = "decision"

Vector = Sequence[Word]


@dataclass(frozen=True, eq=False)
class Network:
    """``circuit`` begins with a cell for each input value and one for ``last``.

    Its last cell reads the result: the fields of `Ports`, with no padding, then ``last``.
    """

    circuit: Circuit
    tensors: dict[str, Vector]


def lay_out(
    graph: QuantGraph, family: Family, style: Style, addresses: WeightMap | None
) -> Network:
    """With no ``addresses`` the weights are constant."""
    circuit, fmt = Circuit(family, style, INPUT), graph.input_format
    channels = range(graph.input_shape.channels)
    tensors: dict[str, Vector] = {
        INPUT: [circuit.add(str(i), Bounds.of(fmt), None, delay=0) for i in channels]
    }
    last = circuit.add("last", FLAG, None, delay=0)

    decisions = []
    for layer in graph.nodes:
        circuit.layer = layer.name
        offsets, rules = _rules(graph, layer)
        inputs = [tensors[name] for name in layer.inputs]
        totals = _totals(circuit, graph, layer, addresses, inputs, offsets)
        codes = [rescale(circuit, f"n{n}", totals[n], rule) for n, rule in enumerate(rules)]
        tensors[layer.name] = [
            _output(circuit, graph, layer, n, codes[n], rule) for n, rule in enumerate(rules)
        ]
        if layer is not graph.output:
            continue
        circuit.layer = RESULT
        if not layer.requantise:
            decisions = decide(circuit, graph, totals, offsets[0])
        elif layer.pre:
            held = [saturate(circuit, f"n{n}", codes[n], r.limits) for n, r in enumerate(rules)]
            decisions = decide(circuit, graph, held, 0)
        else:
            decisions = decide(circuit, graph, tensors[layer.name], 0)

    bits = Ports.of(graph).scores.bits
    scores = [bit for word in tensors[graph.output.name] for bit in word.field(0, bits)]
    never_bad = ZERO
    result = Word.unsigned([*decisions, never_bad, *scores, *last.bits])
    circuit.add_many({}, None, result, delay=delays.QUEUE_SETUP)
    return Network(circuit, tensors)


def _rules(graph: QuantGraph, layer: Layer) -> tuple[list[int], list[Rule]]:
    """For each channel, what is added to its total, and how that is then requantised."""
    count = graph.shapes[layer.name].channels
    if _is_step(layer):  # Its total is compared as it is.
        unchanged = Rule(1, 0, 0, 0, Bounds(*graph.total_range(layer)))
        return [0] * count, [unchanged] * count
    rule = graph.requantiser(layer)
    splits = [Rule.of(rule, channel).split() for channel in range(count)]
    return [offset for offset, _ in splits], [rest for _, rest in splits]


def _totals(
    circuit: Circuit,
    graph: QuantGraph,
    layer: Layer,
    addresses: WeightMap | None,
    inputs: Sequence[Vector],
    offsets: Sequence[int],
) -> Vector:
    """Each channel's exact total, plus its offset."""
    if not isinstance(layer.op, Linear):
        return [_elementwise(circuit, graph, layer, inputs, *each) for each in enumerate(offsets)]
    if addresses is None:
        return constant_totals(circuit, graph, layer, inputs[0], offsets)
    return [
        reloadable_total(circuit, graph, layer, addresses, inputs[0], neuron, offset)
        for neuron, offset in enumerate(offsets)
    ]


def _elementwise(
    circuit: Circuit,
    graph: QuantGraph,
    layer: Layer,
    inputs: Sequence[Vector],
    channel: int,
    offset: int,
) -> Word:
    name, formats = f"n{channel}_total", [graph.formats[name] for name in layer.inputs]
    # An operand of one channel serves them all.
    words = [vector[channel % len(vector)] for vector in inputs]
    match op := layer.op:
        case Add():
            pairs = zip(words, graph.input_factors(layer), strict=True)
            return total(circuit, name, [term for pair in pairs for term in times(*pair)], offset)
        case Mul():
            a, b = (
                total(circuit, f"n{channel}_factor{i}", times(word, 1), -fmt.zero)
                for i, (word, fmt) in enumerate(zip(words, formats, strict=True))
            )
            bounds = Bounds.summed([a.bounds.product(b.bounds), Bounds(offset, offset)])
            return multiply_add(circuit, name, a, b, Word.constant(offset), bounds)
        case Concat():
            parts = zip(inputs, graph.input_factors(layer), strict=True)
            joined = [(word, factor) for vector, factor in parts for word in vector]
            return total(circuit, name, times(*joined[channel]), offset)
        case MeanPool():
            terms = times(words[0], 1) if real_tap(op.window) else []
            padding = formats[0].zero * (op.window.area - len(terms))
            return total(circuit, name, terms, padding + offset)
        case MaxPool():
            largest = words[0] if real_tap(op.window) else Word.constant(formats[0].min)
            return total(circuit, name, times(largest, 1), offset)
        case Copy() | Upsample() | Unfold():
            return total(circuit, name, times(words[0], 1), offset)
        case Constant():
            return Word.constant(int(op.values[0, 0, channel]) + offset)
        case Linear():
            raise AssertionError("it mixes channels")
        case _:
            assert_never(op)


def _output(
    circuit: Circuit, graph: QuantGraph, layer: Layer, channel: int, code: Word, rule: Rule
) -> Word:
    """From a code that is not yet held to ``rule``'s limits."""
    name = f"n{channel}_out"
    if _is_step(layer):
        one = Rule.of(Requantise.narrowing(0, layer.out, graph.rounding)).code(1)
        is_above = at_least(circuit, f"n{channel}_above", code, 1)
        return choose(circuit, name, is_above, Word.constant(one), Word.constant(0))
    if layer.pre:
        return activate(circuit, layer, channel, code, rule.limits, graph.rounding)
    return saturate(circuit, name, code, rule.limits)


def _is_step(layer: Layer) -> bool:
    return layer.activation is not None and layer.activation.kind == "step"
