"""When values pass each point, in cycles after the scan step that completes them."""

from dataclasses import dataclass

from sqnet.graph.ops import Add, Linear, Mul
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.hdl.engine.mapping import Pass, is_global
from sqnet.hdl.lib.finish import finish_latency
from sqnet.hdl.lib.multiply import multiply_latency
from sqnet.hdl.lib.words import tree_levels

#: A buffer's address, word, tile, and the tile with its padding.
READ_LATENCY = 4
#: The array's operand bus, input registers, products and accumulator, besides one cycle per tap.
ARRAY_LATENCY = 4


@dataclass(frozen=True)
class Moments:
    """When a layer takes its operands, has its total, and has its output."""

    start: int
    total: int
    out: int


def moments(graph: QuantGraph, work: Pass, array_latency: int, *, soft: bool) -> dict[str, Moments]:
    found: dict[str, Moments] = {}
    for layer in work.nodes:
        assert isinstance(layer, Layer)
        start = max(found[name].out if name in found else READ_LATENCY for name in layer.inputs)
        if isinstance(layer.op, Linear):
            cycles = array_latency
        elif is_global(graph, layer):
            cycles = 2 + tree_levels(work.scan.lanes.pixels)
        elif isinstance(layer.op, Mul):
            cycles = multiply_latency(*(graph.formats[n].bits for n in layer.inputs), soft=soft)
        else:
            cycles = int(layer is work.head or isinstance(layer.op, Add))
        out = start + cycles + finish_latency(layer, graph.total(layer), soft=soft)
        found[layer.name] = Moments(start, start + cycles, out)
    return found
