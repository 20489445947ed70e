"""``sqnet evaluate``."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

import sqnet
from sqnet.cli.common import Data, DesignFolder, Json, Seed, show, table
from sqnet.cli.reading import reads_data


@reads_data
def command(
    design: DesignFolder,
    data: Data = None,
    split: Annotated[
        str | None,
        typer.Option(help="train, val, test or all. Default: test if there is one, else all."),
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="REPORT", help="An HTML file to write.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The report's heading.")] = None,
    embed_samples: Annotated[
        bool,
        typer.Option(
            "--embed-samples",
            help="Show a few of the data's images or signals in the report, with their maps.",
        ),
    ] = False,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The data's positive class, or several.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Score a design on labelled data, float beside fixed point."""
    result = sqnet.evaluate(
        design,
        data,
        split=split,
        output=output,
        title=title,
        embed_samples=embed_samples,
        positive=positive,
        seed=seed,
        **reading,
    )
    show(as_json, result, _describe(result))


def _describe(result: Mapping[str, Any]) -> str:
    from sqnet.reports import tables

    facts = [f"{name}: {text}" for name, text in tables.subject(result).items()]
    parts = ["\n".join([*facts, *result["notes"]])]
    for figures in tables.figure_tables(result):
        parts.append(table([figures.title, *figures.header[1:]], figures.rows))
    if tables.has_intervals(result):
        parts.append(tables.INTERVALS)
    if tables.has_matrix(result):
        names = tables.class_names(result)
        counts = zip(names, result["fixed"]["confusion"], strict=True)
        parts.append(table(["True \\ fixed point", *names], [[n, *row] for n, row in counts]))
    layers = tables.layer_table(result)
    return "\n\n".join([*parts, table(layers.header, layers.rows), tables.closeness(result)])
