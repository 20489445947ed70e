"""``sqnet sweep``."""

import logging
from typing import Annotated, Any

import typer

import sqnet
from sqnet.cli.common import (
    Data,
    Folder,
    Json,
    Labels,
    ModelSource,
    Output,
    Seed,
    Threshold,
    folder_and_kind,
    names,
    show,
    table,
)
from sqnet.cli.reading import reads_data

Axis = Annotated[str | None, typer.Option(metavar="LIST", help="Such as 4,6,8 or 4-8 or 4-16:2.")]
Rate = Annotated[float | None, typer.Option(metavar="0..1", help="Constrains the recommendation.")]
Count = Annotated[int | None, typer.Option(help="Constrains the recommendation.")]


@reads_data
def command(
    model: ModelSource,
    folder: Folder = None,
    data: Data = None,
    output: Output = None,
    labels: Labels = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class that sensitivity is about.")
    ] = None,
    threshold: Threshold = None,
    sharing: Axis = None,
    multipliers: Axis = None,
    stages: Axis = None,
    input_bits: Axis = None,
    weight_bits: Axis = None,
    act_bits: Axis = None,
    weights: Annotated[str, typer.Option(help="reloadable or constant.")] = "reloadable",
    pipeline: Annotated[bool, typer.Option("--pipeline", help="Pipeline dense networks.")] = False,
    part: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="The part that designs are for.")
    ] = "xc7z020",
    prefer: Annotated[str, typer.Option(help="Recommend the smallest or fastest.")] = "smallest",
    min_agreement: Annotated[
        float | None, typer.Option(metavar="0..1", help="With float, in each class. Default: 0.99.")
    ] = None,
    max_relative_error: Annotated[
        float | None, typer.Option(metavar="0..1", help="Of values, against float. Default: 0.01.")
    ] = None,
    min_accuracy: Rate = None,
    min_sensitivity: Rate = None,
    min_specificity: Rate = None,
    min_dice: Rate = None,
    min_r2: Rate = None,
    max_error: Annotated[
        float | None, typer.Option(help="Largest error in a probability or a value.")
    ] = None,
    max_cycles: Count = None,
    max_lut: Count = None,
    max_ff: Count = None,
    max_dsp: Count = None,
    max_bram: Annotated[float | None, typer.Option(help="In the part's own blocks.")] = None,
    per_layer: Annotated[
        bool, typer.Option("--per-layer", help="Then narrow each layer, and write formats.toml.")
    ] = False,
    synth: Annotated[str, typer.Option(help="Points to synthesise: none, front or all.")] = "none",
    verify: Annotated[str, typer.Option(help="Points to simulate: none, front or all.")] = "none",
    samples: Annotated[
        int | None, typer.Option(help="Validation samples. Default: up to 5000 rows or 500 images.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(help="Local workers. Default: every core.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Sweep sizes and word lengths, and recommend a design."""
    options = dict(locals()) | reading
    for name in ("folder", "output", "as_json", "reading"):
        del options[name]
    options["output"], options["kind"] = folder_and_kind(folder, output)
    options["labels"] = names(labels)
    options = {name: value for name, value in options.items() if value is not None}
    if cluster:  # Dask logs tracebacks for losses that the sweep retries or reports.
        for name in ("asyncio", "distributed.client"):
            logging.getLogger(name).disabled = True
    result = sqnet.sweep(**options, check=False)
    show(
        as_json, result.json(), "\n\n".join([table(*result.listing()), "\n".join(result.summary())])
    )
    for row in result.failed:
        typer.echo(f"failed: {row['command']}: {row['error']}", err=True)
    if result.failed:
        raise sqnet.CheckError(f"{len(result.failed)} of {len(result.rows)} points failed")
