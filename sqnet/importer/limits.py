"""The largest model that is read, whatever its format."""

from sqnet.graph.errors import InputError
from sqnet.graph.network import Graph, Node

MAX_BYTES = 2**28
MAX_NODES = 10_000
MAX_WEIGHTS = 2**24
#: Values in one tensor, counting the batch that a file was exported with.
MAX_VALUES = 2**26
MAX_MACS = 10**10


def within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"it has {count:,} {what}; the limit is {limit:,}")


def check_size(graph: Graph[Node]) -> None:
    within(sum(map(graph.parameters, graph.nodes)), MAX_WEIGHTS, "weights")
    within(max(shape.size for shape in graph.shapes.values()), MAX_VALUES, "values in one tensor")
    within(sum(map(graph.macs, graph.nodes)), MAX_MACS, "multiplications per sample")
