"""``sqnet reproduce``."""

from pathlib import Path
from typing import Annotated

import typer

from sqnet.cli.common import Json, Seed, show
from sqnet.cli.reading import PixelBits, Window
from sqnet.cli.train import Groups, Positive, Size, image_size


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Folder for the results, models and designs.")
    ],
    data: Annotated[
        str | None,
        typer.Option(help="CT slices: a folder or zip of [split/]class/image, or phantom."),
    ] = None,
    only: Annotated[
        str | None,
        typer.Option(
            help="Some of wbc, ct, mlp-hardware and cnn-hardware, or of their rows, as faa-cnn.",
            metavar="A,B",
        ),
    ] = None,
    recipe: Annotated[str, typer.Option(help="For CT slices: default or paper.")] = "default",
    epochs: Annotated[int | None, typer.Option(help="The CNNs', in place of the recipe's.")] = None,
    positive: Positive = None,
    groups: Groups = None,
    size: Size = None,
    window: Window = None,
    pixel_bits: PixelBits = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Redo both papers' experiments. Repeat an interrupted command to resume it."""
    from sqnet.api.reproduce import PAGE, page, reproduce

    results = reproduce(
        output,
        data=data,
        only=None if only is None else [name.strip() for name in only.split(",")],
        recipe=recipe,
        epochs=epochs,
        positive=positive,
        groups=groups,
        size=image_size(size),
        seed=seed,
        window=window,
        pixel_bits=pixel_bits,
    )
    show(as_json, results, f"{page(results)}\nWrote {output / PAGE}")
