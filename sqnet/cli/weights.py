"""``sqnet weights``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sqnet
from sqnet.cli.common import Data, DesignFolder, Json, ModelSource, Seed, show
from sqnet.cli.reading import reads_data
from sqnet.graph.errors import InputError


@reads_data
def command(
    design: DesignFolder,
    model: ModelSource,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The weights image to write, an .npz.")
    ] = None,
    port: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="Load the board on this serial port.")
    ] = None,
    data: Data = None,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Turn a retrained model into a weights image for an existing design."""
    if output is None and port is None:
        raise InputError("give -o FILE for the weights image, or --port DEVICE to load a board")
    result = sqnet.weights(design, model, output, data=data, port=port, seed=seed, **reading)
    lines = result.summary()
    if output is not None:
        lines.append(f"Wrote {output}")
    if port is not None:
        lines.append(f"Loaded the board on {port}")
    show(as_json, result.report(), "\n".join(lines))
