"""``sqnet synth``."""

from pathlib import Path
from typing import Annotated

import typer

from sqnet.cli.common import DesignFolder, Json, Seed, show, table


def command(
    design: DesignFolder,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE.toml",
            help="Another part than the design's own. Lattice parts, such as ecp5-85k, are routed "
            "and give a clock rate.",
        ),
    ] = None,
    bitstream: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write a bitstream for the design's ECP5 or iCE40 board."
        ),
    ] = None,
    path: Annotated[bool, typer.Option("--path", help="List the critical path.")] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure a design's area and speed with Yosys and nextpnr. Exits 1 if it does not fit."""
    from sqnet.api.synth import synth

    report = synth(design, target, bitstream=bitstream, seed=seed)
    rows = []
    for name, room in vars(report.part.resources).items():
        if room:
            used = vars(report.area)[name]
            figure = f"{used:,}".removesuffix(".0")
            rows.append((name.upper(), figure, f"{room:,}", f"{used / room:.1%}"))
    parts = [table((report.method, "used", report.target, "share"), rows)]
    if report.logic_delay_ns is not None:
        parts.append(
            f"Logic delay {report.logic_delay_ns:.2f} ns: without routing, so not a clock period."
        )
    if report.bitstream:
        parts.append(
            f"The board's clock is {report.clock_mhz:g} MHz, and the routed design reaches "
            f"{report.fmax_mhz} MHz.\nWrote {report.bitstream}. Load it with: {report.load_command}"
        )
    elif report.fmax_mhz is not None:
        parts.append(f"Clock rate {report.fmax_mhz} MHz, routed, with registers at the ports.")
    if path and report.critical_path:
        steps = [(f"{step.arrival_ns:.2f}", step.cell, step.net) for step in report.critical_path]
        parts.append(table(("ns", "through", "net"), steps))
    elif path:
        parts.append(f"There is no critical path: this was not timed on the {report.target}.")
    show(as_json, report.as_json(), "\n\n".join(parts))
    report.check_fit()
