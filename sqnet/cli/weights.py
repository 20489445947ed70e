"""``sqnet weights``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sqnet
from sqnet.cli.common import Data, DesignFolder, Json, ModelSource, Seed, show
from sqnet.cli.reading import reads_data


@reads_data
def command(
    design: DesignFolder,
    model: ModelSource,
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights image, an .npz.")],
    data: Data = None,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Turn a retrained model into a weights image for an existing design."""
    result = sqnet.weights(design, model, output, data=data, seed=seed, **reading)
    show(as_json, result.report(), "\n".join([*result.summary(), f"Wrote {output}"]))
