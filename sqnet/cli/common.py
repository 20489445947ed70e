"""Arguments and output that the commands share. Keep heavy imports inside the commands."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from sqnet.graph.errors import InputError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value on standard output.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seed of every random choice.")]
DesignFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder from sqnet generate.")]
ModelSource = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="An ONNX or TFLite file, or the bundled wbc or faa-cnn."),
]
DATA_HELP = (
    "wbc, phantom, a table, an .npz with x and y, or a folder or zip of [split/]class/image."
)
Data = Annotated[str | None, typer.Option(help=DATA_HELP)]
Label = Annotated[str | None, typer.Option(help="A table's label column: name, or number from 1.")]
Folder = Annotated[Path | None, typer.Option("-o", metavar="DIR", help="The folder to write.")]
Output = Annotated[
    str | None,
    typer.Option(
        "--output",
        metavar="KIND",
        help="classes, multilabel or values. Default: from the model and the data's labels. "
        "Without -o, the folder to write.",
    ),
]
Threshold = Annotated[
    float | None,
    typer.Option(
        metavar="P", help="Decide for the positive class, or a label, above this probability."
    ),
]
Labels = Annotated[str | None, typer.Option(metavar="A,B", help="Output names, in output order.")]


def folder_and_kind(folder: Path | None, output: str | None) -> tuple[Path, str | None]:
    """``--output`` names the kind beside ``-o``, and alone is the long form of ``-o``."""
    if folder is not None:
        return folder, output
    if output is None or output in ("classes", "multilabel", "values"):
        raise InputError("give the folder to write, as -o DIR")
    return Path(output), None


def names(text: str | None) -> list[str] | None:
    """A list given as A,B."""
    return None if text is None else [name.strip() for name in text.split(",")]


def show(as_json: bool, value: Any, text: str) -> None:
    """Print a command's result."""
    # A list may have millions of rows, and indenting leaves json's fast encoder.
    indent = None if isinstance(value, list) else 2
    typer.echo(json.dumps(value, indent=indent, allow_nan=False) if as_json else text)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned plain text, in which users' names stay text."""
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
