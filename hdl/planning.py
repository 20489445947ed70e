"""From a quantised graph and the user's wishes to the plan of one of the two back ends."""

import math
from dataclasses import dataclass

import numpy as np

from sqnet.constraints.area import Area
from sqnet.constraints.boards import Board, load_board
from sqnet.constraints.parts import Part, load_part
from sqnet.constraints.reading import Source
from sqnet.graph.errors import InputError
from sqnet.graph.interface import Ports
from sqnet.graph.network import Graph, Node
from sqnet.graph.ops import Linear
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.board.overlay import overlay_area
from sqnet.hdl.board.serial import serial_area
from sqnet.hdl.core import Plan
from sqnet.hdl.datapath.plan import plan_datapath, refusal
from sqnet.hdl.engine.backend import EnginePlan
from sqnet.hdl.engine.plan import search
from sqnet.support.progress import log

WEIGHT_MODES = ("reloadable", "constant")
DEFAULT_CNN_SHARING = 16
#: Several times what the largest part holds; beyond it, elaboration takes many minutes.
MAX_MULTIPLIERS = 16384
#: No multiplier in LUTs forms and adds more of its partial products' bits than this in each.
MOST_PRODUCT_BITS_PER_LUT = 4


@dataclass(frozen=True)
class Hardware:
    """``fit``, ``part`` and ``board`` are each a bundled name, a TOML file or a record."""

    sharing: int | None = None
    multipliers: int | None = None
    fit: Source | Part | None = None
    weights: str = "reloadable"
    pipeline: bool = False
    part: Source | Part | None = None
    max_cycles: int | None = None
    stages: int | None = None
    board: Source | Board | None = None

    def __post_init__(self) -> None:
        for name in ("sharing", "multipliers", "max_cycles", "stages"):
            value = vars(self)[name]
            if value is not None and not (1 <= value < math.inf and value == int(value)):
                raise InputError(f"{_option(name)} must be a whole number from 1 up, not {value}")
        if len(sizes := self._given("sharing", "multipliers", "fit", "max_cycles")) > 1:
            hint = ". --part names a part without filling it" if "--fit" in sizes else ""
            raise InputError(f"{sizes[0]} and {sizes[1]} both set the size; give one of them{hint}")
        if self.stages and (others := self._given("max_cycles", "pipeline")):
            raise InputError(f"--stages and {others[0]} both set the latency; give one of them")
        if self.weights not in WEIGHT_MODES:
            raise InputError(f"--weights must be {' or '.join(WEIGHT_MODES)}, not {self.weights!r}")
        parts = list(self._parts().items())
        for option, part in parts[1:]:
            first_option, first = parts[0]
            if (part.family, part.resources) != (first.family, first.resources):
                raise InputError(
                    f"{first_option} has the {first.name} and {option} the {part.name}; "
                    "a design is for one part"
                )

    @property
    def target(self) -> Part:
        return next(iter(self._parts().values()), None) or load_part()

    def room(self, graph: QuantGraph) -> Area:
        """What the core may take of the part and still be routed, beside a board's top."""
        part = self.target
        if self.board is None:
            return part.routable
        if load_board(self.board).host == "serial":
            return part.routable - serial_area(Ports.of(graph), part.family)
        return part.routable - overlay_area(Ports.of(graph))

    def _parts(self) -> dict[str, Part]:
        parts = {} if self.board is None else {"--board": load_board(self.board).fitted_part}
        sources = {"--part": self.part, "--fit": self.fit}
        return parts | {name: load_part(s) for name, s in sources.items() if s is not None}

    def _given(self, *names: str) -> list[str]:
        return [_option(name) for name in names if vars(self)[name]]


def unshared(graph: Graph[Node]) -> int:
    """Multipliers at a sharing factor of 1: one per synapse, or per input of the widest conv."""
    linear = {n.name: n.op.weight for n in graph.nodes if isinstance(n.op, Linear)}
    widths = [w[..., 0].size for name, w in linear.items() if graph.shapes[name].pixels > 1]
    return max(widths, default=sum(weight.size for weight in linear.values())) or 1


def plan(graph: QuantGraph, hardware: Hardware | None = None) -> Plan:
    hardware = hardware or Hardware()
    if not any(isinstance(layer.op, Linear) for layer in graph.nodes):
        raise InputError("the model has no weights, so there is no network to build")
    planner = _Planner(graph, hardware)
    if hardware.max_cycles:
        return planner.smallest_within(int(hardware.max_cycles))
    if hardware.fit:
        return planner.fastest()
    if hardware.sharing:
        return planner.with_multipliers(math.ceil(unshared(graph) / hardware.sharing))
    if hardware.multipliers:
        return planner.with_multipliers(int(hardware.multipliers))
    return planner.default()


def check_fit(planned: Plan, hardware: Hardware) -> None:
    """A board's design must fit. Any other is still written, since it may be for another part."""
    part = hardware.target
    room = hardware.room(planned.graph) if hardware.board else part.resources
    if overflows := planned.area.overflows(room):
        problem = f"does not fit the {part.name}: it needs about {', '.join(overflows)}"
        if hardware.board:
            raise InputError(f"the design {problem}; try --fit {part.name}, or shorter words")
        log.warning("The design %s. --part names another part", problem)


class _Planner:
    def __init__(self, graph: QuantGraph, hardware: Hardware) -> None:
        self.graph, self.hardware = graph, hardware
        self.part, self.room = hardware.target, hardware.room(graph)
        self.constant = hardware.weights == "constant"
        #: Why the datapath cannot take the graph.
        self.obstacle = refusal(graph)
        if not self.obstacle and self._products() > MAX_MULTIPLIERS:
            self.obstacle = f"the model has over {MAX_MULTIPLIERS:,} weights"
        if hardware.stages and self.obstacle:
            raise InputError(f"--stages is for the dense datapath, and {self.obstacle}")

    def default(self) -> Plan:
        """The usual design if it fits, else the fastest that does, else the usual all the same."""
        if self.hardware.stages:
            return self._datapath(pipeline=False)
        shared = min(math.ceil(unshared(self.graph) / DEFAULT_CNN_SHARING), MAX_MULTIPLIERS)
        usual = None
        if not self.graph.is_dense:
            usual = self._engine(shared)
        elif self._datapath_may_fit():
            usual = self._datapath(pipeline=self.hardware.pipeline)
        if usual and not usual.area.overflows(self.room):
            return usual
        try:
            return self._fastest_engine()
        except InputError:
            if self.hardware.board:
                raise
        return self._engine(shared)

    def with_multipliers(self, count: int) -> Plan:
        if count > MAX_MULTIPLIERS:
            raise InputError(
                f"{count:,} multipliers are past the limit of {MAX_MULTIPLIERS:,}; "
                "use --fit, or a larger --sharing"
            )
        if not self.obstacle and count >= unshared(self.graph):
            return self._datapath(pipeline=self.hardware.pipeline)
        if self.hardware.stages:
            raise InputError("--stages is for the dense datapath, which shares no multipliers")
        return self._engine(count)

    def fastest(self) -> Plan:
        if self.hardware.stages or self._datapath_may_fit():
            datapath = self._datapath(pipeline=not self.hardware.stages)
            if not (overflows := datapath.area.overflows(self.room)):
                return datapath
            if self.hardware.stages:
                raise InputError(
                    f"with --stages the design needs {', '.join(overflows)} on the "
                    f"{self.part.name}; leave it out to share multipliers"
                )
        return self._fastest_engine()

    def smallest_within(self, cycles: int) -> Plan:
        plans = self._datapaths_within(cycles) if self._datapath_may_fit() else []
        plans = [plan for plan in plans if not plan.area.overflows(self.room)]
        try:
            machine = search.smallest_within(
                self.graph, self.part, self.room, cycles, constant=self.constant
            )
            plans.append(EnginePlan(machine))
        except InputError:  # No engine fits.
            if not plans:
                raise
        if quick := [plan for plan in plans if plan.timing.latency_cycles <= cycles]:
            return min(quick, key=lambda plan: plan.area.size(self.part.resources))
        best = min(plan.timing.latency_cycles for plan in plans)
        raise InputError(
            f"no design on the {self.part.name} has a latency within {cycles:,} cycles; the best "
            f"that it allows is {best:,}. Raise --max-cycles, or try shorter words or a larger part"
        )

    def _products(self) -> int:
        """In a datapath. A constant weight of zero needs none."""
        weights = [n.op.weight for n in self.graph.nodes if isinstance(n.op, Linear)]
        return sum(int(np.count_nonzero(w)) if self.constant else w.size for w in weights)

    def _datapath_may_fit(self) -> bool:
        """Planning a large datapath takes seconds, so first rule out what is far too large."""
        if self.obstacle:
            return False
        if self.constant:
            return True
        formats = self.graph.formats
        bits = min(
            n.weight_format.stored_bits * formats[n.inputs[0]].bits
            for n in self.graph.nodes
            if n.weight_format
        )
        in_luts = self._products() - self.room.dsp
        return in_luts * bits <= self.room.lut * MOST_PRODUCT_BITS_PER_LUT

    def _datapath(self, *, pipeline: bool, stages: int | None = None) -> Plan:
        stages = stages or self.hardware.stages
        return plan_datapath(
            self.graph,
            part=self.part,
            stages=int(stages) if stages else None,
            pipeline=pipeline,
            constant=self.constant,
        )

    def _datapaths_within(self, cycles: int) -> list[Plan]:
        """Registers cost flip-flops, but may save LUTs, so either end can be the smallest."""
        deepest = self._datapath(pipeline=True)
        if deepest.timing.latency_cycles > cycles:
            deepest = self._datapath(pipeline=False, stages=cycles)
        return [deepest] if self.hardware.pipeline else [deepest, self._datapath(pipeline=False)]

    def _engine(self, multipliers: int) -> Plan:
        return EnginePlan(
            search.fastest(self.graph, self.part, multipliers, constant=self.constant)
        )

    def _fastest_engine(self) -> Plan:
        machine = search.fastest_within(self.graph, self.part, self.room, constant=self.constant)
        return EnginePlan(machine)


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"
