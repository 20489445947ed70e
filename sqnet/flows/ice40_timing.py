"""The longest path on an iCE40, with the time that its DSPs take.

nextpnr treats each pin of a DSP as a register's, so it misses every path through one, and would
pass a design that fails on the chip. This times its routed delays again, with the DSPs' own.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Any

from sqnet.flows.yosys import Step

# The worst of each kind among the SB_MAC16's modes in Project IceStorm's timings_up5k.txt.
THROUGH_NS = 11.3
SETUP_NS, REGISTERED_SETUP_NS = 6.6, 2.8
FROM_PRODUCT_REGISTER_NS, FROM_OUTPUT_REGISTER_NS = 8.5, 4.9
#: That file has no such mode. It is the way through, after a flip-flop's 1.4 ns.
FROM_INPUT_REGISTER_NS = THROUGH_NS + 1.4

START, END = "start", "end"
_CLOCK_PINS = ("CLK", "RCLK", "WCLK")
_ENTRY = re.compile(
    r"\(INSTANCE (?P<instance>\S*)\)"
    r"|\((?P<kind>INTERCONNECT|IOPATH) (?P<source>\S+) (?P<sink>\S+) \([\d.]+:[\d.]+:(?P<ps>[\d.]+)"
    r"|\(SETUPHOLD \(posedge (?P<pin>\S+)\) \(\w+ \w+\) \([\d.]+:[\d.]+:(?P<setup>[\d.]+)"
)

#: For each pin, the ns from each pin that drives it.
Arcs = dict[str, dict[str, float]]


def critical_path(sdf: str, cells: Mapping[str, Any]) -> tuple[Step, ...]:
    """From nextpnr's ``sdf``, and the ``cells`` of the JSON netlist that it was given."""
    dsps = {f"{name}_DSP": cell for name, cell in cells.items() if cell["type"] == "SB_MAC16"}
    arcs = _arcs(sdf, dsps)
    arrivals, causes = {START: 0.0}, {}
    for pin in TopologicalSorter(arcs).static_order():
        times = {by: arrivals[by] + ns for by, ns in arcs.get(pin, {}).items() if by in arrivals}
        if times:
            causes[pin] = max(times, key=times.__getitem__)
            arrivals[pin] = times[causes[pin]]
    steps, pin = [Step(round(arrivals[END], 3), "setup", causes[END])], causes[END]
    while pin != START:
        cell, _, name = pin.rpartition("/")
        steps.append(Step(round(arrivals[pin], 3), name, cell))
        pin = causes[pin]
    return tuple(reversed(steps))


def _arcs(sdf: str, dsps: Mapping[str, Any]) -> Arcs:
    arcs: Arcs = defaultdict(dict)
    cell, seen = "", set()
    for entry in _ENTRY.finditer(sdf.replace("\\", "")):
        if entry["instance"] is not None:
            cell = entry["instance"]
            seen.add(cell)
        elif entry["kind"] == "INTERCONNECT":
            arcs[entry["sink"]][entry["source"]] = float(entry["ps"]) / 1000
        elif cell in dsps and entry["pin"]:
            _add_dsp_input(arcs, cell, entry["pin"], dsps[cell]["parameters"])
        elif cell in dsps:
            arcs[f"{cell}/{entry['sink']}"][f"{cell}/result"] = 0
            arcs[f"{cell}/result"][START] = _clock_to_result(dsps[cell]["parameters"])
        elif entry["pin"]:
            arcs[END][f"{cell}/{entry['pin']}"] = float(entry["setup"]) / 1000
        else:
            source = START if entry["source"] in _CLOCK_PINS else f"{cell}/{entry['source']}"
            arcs[f"{cell}/{entry['sink']}"][source] = float(entry["ps"]) / 1000
    assert seen >= dsps.keys(), "nextpnr has renamed the DSPs"
    return arcs


def _add_dsp_input(arcs: Arcs, cell: str, pin: str, settings: Mapping[str, str]) -> None:
    port, source = pin.partition("_")[0], f"{cell}/{pin}"
    is_operand = port in ("A", "B", "C", "D")
    is_stopped = _registers_output(settings) or (
        port in ("A", "B") and _registers_product(settings)
    )
    if not is_operand or _is_set(settings, f"{port}_REG"):
        arcs[END][source] = REGISTERED_SETUP_NS
    elif is_stopped:
        arcs[END][source] = SETUP_NS
    else:
        arcs[f"{cell}/result"][source] = THROUGH_NS


def _clock_to_result(settings: Mapping[str, str]) -> float:
    if _registers_output(settings):
        return FROM_OUTPUT_REGISTER_NS
    return FROM_PRODUCT_REGISTER_NS if _registers_product(settings) else FROM_INPUT_REGISTER_NS


def _registers_output(settings: Mapping[str, str]) -> bool:
    return all(int(settings[f"{half}OUTPUT_SELECT"], 2) == 1 for half in ("TOP", "BOT"))


def _registers_product(settings: Mapping[str, str]) -> bool:
    return any(_is_set(settings, f"PIPELINE_16x16_MULT_REG{n}") for n in (1, 2))


def _is_set(settings: Mapping[str, str], name: str) -> bool:
    return int(settings[name], 2) != 0
