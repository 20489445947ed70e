from pathlib import Path
from typing import Annotated, Any

import typer

import sqnet
from sqnet.cli.common import Data, DesignFolder, Json, Seed, show
from sqnet.cli.reading import reads_data
from sqnet.graph.errors import CheckError


@reads_data
def command(
    design: DesignFolder,
    sim: Annotated[
        str | None,
        typer.Option(help="icarus or verilator. By default Verilator, where it is installed."),
    ] = None,
    data: Data = None,
    seed: Seed = 0,
    effort: Annotated[
        float, typer.Option(help="Simulate this many times the usual number of cycles.")
    ] = 1.0,
    samples: Annotated[
        int | None, typer.Option(help="Run this many whole samples of the data, however long.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Folder for the reports, by default DIR/verify/SIM."),
    ] = None,
    waves: Annotated[
        Path | None,
        typer.Option(help="Write a VCD file of the cycles up to a failure, or the first ones."),
    ] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Check all that is in a design folder against its golden model, bit for bit."""
    result = sqnet.verify(
        design,
        sim=sim,
        data=data,
        seed=seed,
        effort=effort,
        samples=samples,
        output=output,
        waves=waves,
        check=False,
        **reading,
    )
    show(as_json, result.json(), result.text())
    if not result.passed:
        raise typer.Exit(CheckError.exit_status)
