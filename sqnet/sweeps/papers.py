"""Published designs that a sweep's points can be set beside."""

import tomllib
from importlib.resources import files
from typing import Any

from sqnet.constraints.parts import Part
from sqnet.graph.network import Graph, Node
from sqnet.graph.ops import Linear

PAPERS: dict[str, Any] = tomllib.loads((files(__package__) / "papers.toml").read_text())


def paper_point(graph: Graph[Node], part: Part) -> dict[str, Any]:
    """A paper's figures for this network on this family, if any, named as a sweep's columns are."""
    kernels = [list(node.op.weight.shape) for node in graph.nodes if isinstance(node.op, Linear)]
    ours = part.family.name, list(graph.input_shape), sorted(kernels)
    for paper in PAPERS.values():
        if (paper["family"], paper["input"], sorted(paper["kernels"])) == ours:
            figures = paper["figures"]
            return {"name": paper["name"], "cycles": figures["latency_cycles"], **figures}
    return {}
