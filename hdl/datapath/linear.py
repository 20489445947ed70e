"""A `Linear` layer's totals: a multiplier for each reloadable weight, or adders for constants."""

from collections.abc import Sequence

import numpy as np
from amaranth import Shape

from sqnet.graph.ops import Linear, Window
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.graph.weight_map import WeightMap
from sqnet.hdl.datapath.adders import Use, decompose
from sqnet.hdl.datapath.circuit import Circuit, Parameter
from sqnet.hdl.datapath.products import accumulates, multiply_add, product_terms
from sqnet.hdl.datapath.sums import Heap, Term, lifted_total, total
from sqnet.hdl.datapath.words import ONE, Word
from sqnet.hdl.lib.words import Bounds, shape_of

#: Up to this many products, a hurried sum is quicker with no cascade.
MOST_UNCASCADED = 6


def real_tap(window: Window) -> tuple[int, int] | None:
    """The one tap of ``window`` that lies on a vector. The others lie on its padding."""
    rows, columns = window.reach(0, 0), window.reach(1, 0)
    return (rows.index(0), columns.index(0)) if 0 in rows and 0 in columns else None


def constant_totals(
    circuit: Circuit, graph: QuantGraph, layer: Layer, x: Sequence[Word], offsets: Sequence[int]
) -> list[Word]:
    """Weights as wiring: shifted inputs and shared pairs, summed over their exact ranges."""
    assert isinstance(layer.op, Linear)
    weights = np.zeros((len(x), len(offsets)), np.int64)
    starts = [
        (b << graph.bias_shift(layer)) + k
        for b, k in zip(layer.op.bias.tolist(), offsets, strict=True)
    ]
    for neuron in range(len(offsets)):
        for place, index, word in _synapses(graph, layer, x, neuron):
            if word.code is None:
                weights[index, neuron] = layer.op.weight[place]
            else:
                starts[neuron] += word.code * int(layer.op.weight[place])

    ranges = [word.bounds for word in x]
    pairs, columns = decompose(weights, ranges)
    operands, lifts = list(x), [0] * len(x)

    def terms(uses: Sequence[Use]) -> list[Term]:
        return [Term(operands[use.operand], use.sign, use.shift) for use in uses]

    for index, pair in enumerate(pairs):
        word, lift = lifted_total(circuit, f"pair{index}", terms(pair))
        operands.append(word)
        lifts.append(lift)
    totals = []
    for neuron, (uses, start) in enumerate(zip(columns, starts, strict=True)):
        products = map(Bounds.times, ranges, weights[:, neuron].tolist())
        bounds = Bounds.summed([Bounds(start, start), *products])
        constant = start + sum(lifts[use.operand] * (use.sign << use.shift) for use in uses)
        totals.append(total(circuit, f"n{neuron}_total", terms(uses), constant, bounds))
    return totals


def reloadable_total(
    circuit: Circuit,
    graph: QuantGraph,
    layer: Layer,
    addresses: WeightMap,
    x: Sequence[Word],
    neuron: int,
    offset: int,
) -> Word:
    assert layer.bias_format
    name, shift = f"n{neuron}", graph.bias_shift(layer)
    pairs = [
        (word, _weight(circuit, layer, addresses, place))
        for place, _, word in _synapses(graph, layer, x, neuron)
    ]
    ranges = [Bounds.of(layer.bias_format).times(1 << shift), Bounds(offset, offset)]
    bounds = Bounds.summed([*ranges, *(a.bounds.product(b.bounds) for a, b in pairs)])

    terms, chained = [], []
    for index, pair in enumerate(pairs):
        if accumulates(circuit, *pair, bounds):
            chained.append(pair)
        else:
            terms += product_terms(circuit, f"{name}_product{index}", *pair)
    length = circuit.style.cascade if circuit.family.dsp.cascade else 1
    if circuit.style.hurried and len(pairs) <= MOST_UNCASCADED:
        length = 1
    cascades = [chained[start : start + length] for start in range(0, len(chained), length)]
    # The bias starts a cascade wherever that makes it no later than the others.
    has_room = cascades and (length == 1 or len(cascades[-1]) < length)
    biased = cascades.pop() if has_room else []
    for index, cascade in enumerate(cascades):
        terms.append(Term(_cascade(circuit, f"{name}_cascade{index}", cascade, Word.constant(0))))

    heap = Heap(bounds, terms, offset)
    start = _bias(circuit, layer, addresses, neuron, shift, heap)
    heap.add_bits(_cascade(circuit, f"{name}_biased", biased, start, start.bounds).bits)
    return heap.resolve(circuit, f"{name}_total")


def _synapses(
    graph: QuantGraph, layer: Layer, x: Sequence[Word], neuron: int
) -> list[tuple[tuple[int, ...], int, Word]]:
    """Each weight of ``neuron`` that can matter: its place, its input's index and that input."""
    op = layer.op
    assert isinstance(op, Linear)
    count, real = op.weight.shape[2], real_tap(op.window)
    first = neuron // (len(op.bias) // op.groups) * count
    padding = Word.constant(graph.formats[layer.inputs[0]].zero)
    return [
        ((*tap, index - first, neuron), index, word)
        for tap in np.ndindex(op.window.kernel)
        for index in range(first, first + count)
        if (word := x[index] if tap == real else padding).code != 0
    ]


def _cascade(
    circuit: Circuit,
    name: str,
    pairs: Sequence[tuple[Word, Word]],
    head: Word,
    bounds: Bounds | None = None,
) -> Word:
    for index, (a, b) in enumerate(pairs):
        exact = Bounds.summed([head.bounds, a.bounds.product(b.bounds)])
        head = multiply_add(circuit, f"{name}_{index}", a, b, head, bounds or exact)
    return head


def _weight(circuit: Circuit, layer: Layer, addresses: WeightMap, place: tuple[int, ...]) -> Word:
    fmt = layer.weight_format
    assert fmt and isinstance(layer.op, Linear)
    *tap, index, neuron = place
    name = f"n{neuron}_weight{index}" + (f"_{tap[0]}_{tap[1]}" if layer.op.window.area > 1 else "")
    net = circuit.net(name, Shape(1) if fmt.bipolar else shape_of(fmt))
    address, code = int(addresses.weights[layer.name][place]), int(layer.op.weight[place])
    dropped = fmt.bits - fmt.stored_bits
    parameter = Parameter(circuit.layer, net, address, code, shape_of(fmt), dropped=dropped)
    circuit.parameters.append(parameter)
    return Word((ONE, *Word.of(net).bits), Bounds(-1, 1)) if fmt.bipolar else Word.of(net)


def _bias(
    circuit: Circuit, layer: Layer, addresses: WeightMap, neuron: int, shift: int, heap: Heap
) -> Word:
    """The bias and ``heap``'s constant, which is added once, as the bias is written."""
    assert isinstance(layer.op, Linear) and layer.bias_format
    net = circuit.net(f"n{neuron}_bias", Shape(heap.width - shift, signed=True))
    address, code = int(addresses.biases[layer.name][neuron]), int(layer.op.bias[neuron])
    addend = (heap.constant >> shift) % (1 << net.shape.width)
    shape = shape_of(layer.bias_format)
    parameter = Parameter(circuit.layer, net, address, code, shape, is_bias=True, addend=addend)
    circuit.parameters.append(parameter)
    return Word.signed([*Word.constant(heap.constant).field(0, shift), *Word.of(net).bits])
