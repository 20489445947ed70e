"""``sqnet synth``."""

from typing import Annotated

import typer

from sqnet.cli.common import DesignFolder, Json, Seed, show, table
from sqnet.constraints.parts import DEFAULT_PART
from sqnet.graph.errors import CheckError


def command(
    design: DesignFolder,
    target: Annotated[
        str, typer.Option(help="xc7z020 (area and logic delay) or ecp5-85k (routed clock rate).")
    ] = DEFAULT_PART,
    path: Annotated[bool, typer.Option("--path", help="List the critical path.")] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure a design's area and speed with Yosys and nextpnr. Exits 1 if it does not fit."""
    from sqnet.api.synth import TARGETS, synth

    report = synth(design, target, seed=seed)
    room = vars(TARGETS[report.target])
    rows = [
        (
            name.upper(),
            f"{used:,}".removesuffix(".0"),
            f"{room[name]:,}",
            f"{used / room[name]:.1%}",
        )
        for name, used in vars(report.area).items()
        if room[name]
    ]
    parts = [table((report.method, "used", report.target, "share"), rows)]
    if report.logic_delay_ns is not None:
        parts.append(
            f"Logic delay {report.logic_delay_ns:.2f} ns: without routing, so not a clock period."
        )
    if report.fmax_mhz is not None:
        parts.append(f"Clock rate {report.fmax_mhz} MHz, routed, with registers at the ports.")
    if path:
        steps = [(f"{step.arrival_ns:.2f}", step.cell, step.net) for step in report.critical_path]
        parts.append(table(("ns", "through", "net"), steps))
    show(as_json, report.as_json(), "\n\n".join(parts))
    if report.overflows:
        raise CheckError(
            f"the design does not fit the {report.target}: it needs {', '.join(report.overflows)}; "
            "generate it with a larger --sharing or shorter words"
        )
