"""What the two back ends have in common: a plan, and the ports of the core that it builds."""

from collections.abc import Mapping
from typing import Any, Protocol

from amaranth import Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from sqnet.constraints.area import Area
from sqnet.graph.interface import Ports, Timing
from sqnet.graph.quantised import QuantGraph
from sqnet.graph.weight_map import WeightMap


class Core(wiring.Component):
    """Sample beats in on ``i``, one result per sample out on ``o``, weights in on ``w``.

    A sample of several beats whose ``last`` comes early, or not on its final beat, gets its
    bad-frame flag; its result's last beat has ``last``. A one-beat sample is never flagged, and its
    result repeats its ``last``, so that a packet may hold a batch.

    ``w`` takes a write on each edge with ``en`` and ``ready`` high. ``ready`` is high only while no
    sample is inside, and no sample is accepted while ``en`` is high. Weights outlive a reset.

    A subclass fills ``probes`` by the time it is elaborated: for each tensor that it shows,
    ``(valid, data)`` laid out as its plan's ``lanes`` say.
    """

    i: Any
    o: Any
    w: Any

    def __init__(self, graph: QuantGraph, weight_map: WeightMap | None) -> None:
        ports = Ports.of(graph)
        members = {"i": In(beats(ports.input_bits)), "o": Out(beats(ports.output_bits))}
        if weight_map:
            members["w"] = In(write_port(weight_map.address_bits, weight_map.data_bits))
        super().__init__(members)
        self.probes: dict[str, tuple[Value, Value]] = {}


class Plan(Protocol):
    """A design worked out without building hardware, so that sweeps can weigh many."""

    @property
    def graph(self) -> QuantGraph: ...

    @property
    def timing(self) -> Timing:
        """Exact."""

    @property
    def area(self) -> Area:
        """Estimated, for Yosys's flow for the part's family."""

    @property
    def weight_map(self) -> WeightMap | None:
        """None where the weights are constant."""

    @property
    def lanes(self) -> Mapping[str, tuple[int, int]]:
        """The (pixels, channels) in a probe beat of each tensor other than the input."""

    @property
    def summary(self) -> Mapping[str, Any]:
        """What was built, as JSON values; at least ``backend``, ``multipliers`` and ``text``."""

    def build(self) -> Core: ...


def beats(bits: int) -> stream.Signature:
    return stream.Signature(data.StructLayout({"data": bits, "last": 1}))


def write_port(address_bits: int, data_bits: int) -> wiring.Signature:
    return wiring.Signature(
        {"addr": Out(address_bits), "data": Out(data_bits), "en": Out(1), "ready": In(1)}
    )
