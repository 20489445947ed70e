"""From a board's design to a bitstream, with open tools alone."""

import math
import shlex
from dataclasses import replace
from pathlib import Path

from sqnet.constraints.parts import part_of
from sqnet.flows import nextpnr
from sqnet.flows.synthesis import Report
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError, InputError
from sqnet.support.output import PathLike, check_file, write_file

#: The clock that is suggested after missed timing, as a share of the rate that was reached.
MARGIN = 0.95


def write_bitstream(design: Design, path: PathLike, *, seed: int = 0) -> Report:
    """Route the board's top on its pins. Nothing is written unless it fits and meets its clock."""
    part, board = part_of(design.details), design.details.board
    if part.family.flow not in nextpnr.ARCHITECTURES:
        script = design.folder / "vivado" / "build.tcl"
        advice = (
            f"run vivado -mode batch -source {script}"
            if board
            else "generate it with --board, for a Vivado script or for an ECP5 or iCE40"
        )
        raise InputError(f"a bitstream for the {part.name} needs Vivado: {advice}")
    if not board:
        raise InputError("a bitstream needs pins and a clock: generate the design with --board")
    check_file(path, "bitstream")
    top, pins = design.folder / board["tops"]["serial"], design.folder / board["pins"]
    for needed in (top, pins):
        if not needed.is_file():
            raise InputError(f"{needed} is missing")

    mhz, sources = board["clock_mhz"], [*design.source_paths, top]
    routing = nextpnr.route_top(
        sources, f"{design.top}_serial", part, pins=pins.read_bytes(), mhz=mhz, seed=seed
    )
    report = replace(Report.routed(part, routing), clock_mhz=mhz)
    report.check_fit()
    assert routing.fmax_mhz is not None and routing.configuration is not None
    if routing.fmax_mhz < mhz:
        raise CheckError(
            f"timing is not met, so there is no bitstream: the design reaches {routing.fmax_mhz} "
            f"MHz and its clock is {mhz:g} MHz. Try another --seed, or generate it with "
            f"--clock-mhz {math.floor(routing.fmax_mhz * MARGIN)}"
        )
    write_file(path, nextpnr.pack(routing.configuration, part))
    loader = board["loader"] or "openFPGALoader"
    return replace(report, bitstream=Path(path), load_command=f"{loader} {shlex.quote(str(path))}")
