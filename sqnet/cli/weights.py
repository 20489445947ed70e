"""``sqnet weights``."""

from pathlib import Path
from typing import Annotated

import typer

import sqnet
from sqnet.cli.common import Data, DesignFolder, Json, Label, ModelSource, Seed, show


def command(
    design: DesignFolder,
    model: ModelSource,
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights image, an .npz.")],
    data: Data = None,
    label: Label = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Turn a retrained model into a weights image for an existing design."""
    result = sqnet.weights(design, model, output, data=data, label=label, seed=seed)
    show(as_json, result.report(), "\n".join([*result.summary(), f"Wrote {output}"]))
