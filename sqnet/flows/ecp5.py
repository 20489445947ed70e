"""The yardstick for routed clock rates: any Verilog on the Lattice ECP5-85k."""

from collections.abc import Sequence

from sqnet.constraints.parts import load_part
from sqnet.flows.nextpnr import Routing, route_core
from sqnet.support.output import PathLike

PART = "ecp5-85k"


def route(sources: Sequence[PathLike], top: str, *, clock: str = "aclk", seed: int = 0) -> Routing:
    return route_core(sources, top, load_part(PART), clock=clock, seed=seed)
