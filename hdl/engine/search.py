"""The old entry points, until hdl/planning.py calls `sqnet.hdl.engine.plan.search`."""

from sqnet.constraints.area import Area
from sqnet.constraints.parts import load_part
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.engine.backend import EnginePlan
from sqnet.hdl.engine.plan import search


def fastest(graph: QuantGraph, multipliers: int, *, constant: bool) -> EnginePlan:
    return EnginePlan(search.fastest(graph, load_part(), multipliers, constant=constant))


def fastest_within(graph: QuantGraph, room: Area, *, constant: bool) -> EnginePlan:
    return EnginePlan(search.fastest_within(graph, load_part(), room, constant=constant))
