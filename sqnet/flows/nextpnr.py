"""Place and route with nextpnr, for the Lattice families: the clock rates that open tools give."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

from sqnet.constraints.area import Area
from sqnet.constraints.parts import Part
from sqnet.flows import ice40_timing, yosys
from sqnet.flows.yosys import Step
from sqnet.graph.errors import require
from sqnet.support import wasm
from sqnet.support.output import SIGNATURE, PathLike

Netlist = dict[str, Any]


@dataclass(frozen=True)
class Architecture:
    """How nextpnr and the packer are called for a family."""

    router: str
    packer: str
    pins_option: str
    configuration_option: str
    #: A flip-flop: its cell, parameters, and clock and data pins.
    register: tuple[str, Mapping[str, str], str, str]
    #: Whether nextpnr can route a module whose ports have no pins.
    out_of_context: bool
    times_dsps: bool


ARCHITECTURES = {
    "ecp5": Architecture(
        router="nextpnr-ecp5",
        packer="ecppack",
        pins_option="--lpf",
        configuration_option="--textcfg",
        register=("TRELLIS_FF", {"CEMUX": "1 ", "GSR": "DISABLED"}, "CLK", "DI"),
        out_of_context=True,
        times_dsps=True,
    ),
    "ice40": Architecture(
        router="nextpnr-ice40",
        packer="icepack",
        pins_option="--pcf",
        configuration_option="--asc",
        register=("SB_DFF", {}, "C", "D"),
        out_of_context=False,
        times_dsps=False,
    ),
}


@dataclass(frozen=True)
class Routing:
    area: Area
    #: None where the design overflows the part, and so was not routed.
    fmax_mhz: float | None
    critical_path: tuple[Step, ...]
    cells: Mapping[str, int]
    #: What `pack` makes a bitstream of. Only a top on its pins has one.
    configuration: bytes | None = None


def route_core(
    sources: Sequence[PathLike], top: str, part: Part, *, clock: str = "aclk", seed: int = 0
) -> Routing:
    """Route ``top`` with no pins, between registers that are not counted in its area."""
    architecture = _architecture(part)
    netlist, unrouted = _synthesised(sources, top, part)
    if unrouted.area.overflows(part.resources):
        return unrouted
    _register_ports(netlist["modules"][top], clock, architecture)
    # The goal is above what designs reach, so that every path is pressed.
    options = ["--freq", str(part.family.max_mhz)]
    options += ["--out-of-context"] if architecture.out_of_context else []
    return _route(unrouted, netlist, top, part, options, seed, {})


def route_top(
    sources: Sequence[PathLike], top: str, part: Part, *, pins: bytes, mhz: float, seed: int = 0
) -> Routing:
    """Route a board's ``top``, whose core runs at ``mhz``, with the constraints file ``pins``."""
    architecture = _architecture(part)
    netlist, unrouted = _synthesised(sources, top, part)
    if unrouted.area.overflows(part.resources):
        return unrouted
    options = ["--freq", str(mhz), architecture.pins_option, "pins"]
    return _route(unrouted, netlist, top, part, options, seed, {"pins": pins})


def pack(configuration: bytes, part: Part) -> bytes:
    """The bitstream, with sqnet's mark among its opening comments."""
    packer, inputs = _architecture(part).packer, {"configuration": configuration}
    bitstream = wasm.run(packer, ["configuration", "bitstream"], inputs, "bitstream").read_bytes()
    # Both families' files open with FF 00, strings that each end in a zero, and then FF.
    opening = b"\xff\x00"
    assert bitstream.startswith(opening)
    return opening + SIGNATURE + b"\0" + bitstream[len(opening) :]


def _architecture(part: Part) -> Architecture:
    architecture = ARCHITECTURES[part.family.flow]
    require(*wasm.TOOLS[architecture.router])
    return architecture


def _synthesised(sources: Sequence[PathLike], top: str, part: Part) -> tuple[Netlist, Routing]:
    netlist = json.loads(yosys.mapped(sources, top, part).read_bytes())
    cells = yosys.count_cells(netlist["modules"][top])
    return netlist, Routing(yosys.area(cells, part.family), None, (), cells)


def _route(
    unrouted: Routing,
    netlist: Netlist,
    top: str,
    part: Part,
    options: Sequence[str],
    seed: int,
    inputs: Mapping[str, bytes],
) -> Routing:
    architecture, files = _architecture(part), {"--report": "report.json"}
    if "pins" in inputs:
        files[architecture.configuration_option] = "configuration"
    if not architecture.times_dsps:
        files["--sdf"] = "delays.sdf"
    arguments = [f"--{part.device}", "--package", str(part.package), *options]
    arguments += ["--speed", part.speed] if part.speed else []
    arguments += [
        "--json",
        "netlist.json",
        "--seed",
        str(seed + 1),
        "--timing-allow-fail",
        "--quiet",
    ]
    arguments += chain.from_iterable(files.items())
    inputs = {"netlist.json": json.dumps(netlist).encode(), **inputs}
    outputs = wasm.run_for(architecture.router, arguments, inputs, list(files.values()))

    report = json.loads(outputs["report.json"])
    paths = [_steps(p) for p in report["critical_paths"] if p["from"] == p["to"] != "<async>"]
    if not architecture.times_dsps:
        cells = netlist["modules"][top]["cells"]
        paths.append(ice40_timing.critical_path(outputs["delays.sdf"].decode(), cells))
    longest = max(paths, key=lambda steps: steps[-1].arrival_ns)
    rates = [domain["achieved"] for domain in report["fmax"].values()]
    fmax = min(1000 / longest[-1].arrival_ns, *rates)
    return replace(
        unrouted,
        fmax_mhz=math.floor(fmax * 10) / 10,
        critical_path=longest,
        configuration=outputs.get("configuration"),
    )


def _steps(path: Mapping[str, Any]) -> tuple[Step, ...]:
    steps, arrival = [], 0.0
    for hop in path["path"]:
        arrival += hop["delay"]
        steps.append(Step(round(arrival, 3), hop["type"], hop.get("net", hop["to"]["cell"])))
    return tuple(steps)


def _register_ports(module: Netlist, clock: str, architecture: Architecture) -> None:
    """Put a flip-flop on each bit of each port. Otherwise paths through ports would go untimed.

    Where ports would need pins they are then removed, and each input's flip-flop feeds itself.
    """
    cell, parameters, clock_pin, data_pin = architecture.register
    used = [bit for net in module["netnames"].values() for bit in net["bits"]]
    fresh = count(max(bit for bit in used if isinstance(bit, int)) + 1)
    clock_bits = module["ports"][clock]["bits"]
    for name in [name for name in module["ports"] if name != clock]:
        del module["netnames"][name]
        port = module["ports"][name] if architecture.out_of_context else module["ports"].pop(name)
        for i, inner in enumerate(port["bits"]):
            port["bits"][i] = outer = next(fresh)
            if port["direction"] == "output":
                source, sink = inner, outer
            else:
                source, sink = (outer if architecture.out_of_context else inner), inner
            pins = {clock_pin: clock_bits, data_pin: [source], "Q": [sink]}
            module["cells"][f"{name}[{i}]_register"] = {
                "type": cell,
                "parameters": dict(parameters),
                "port_directions": {pin: "output" if pin == "Q" else "input" for pin in pins},
                "connections": pins,
            }
