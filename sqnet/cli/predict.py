"""``sqnet predict``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import sqnet
from sqnet.cli.common import DesignFolder, Json, show, table
from sqnet.cli.reading import reads_data

#: More values than this are summed up in the table; --json has them all.
SHOWN_VALUES = 16


@reads_data
def command(
    design: DesignFolder,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Images, their folders, tables or .npz files."),
    ],
    engine: Annotated[
        str, typer.Option(help="float, golden (bit-exact numpy), rtl (the Verilog) or board.")
    ] = "golden",
    port: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="The board's serial port, as /dev/ttyUSB1.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="IMAGE", help="On the board, run this weights image.")
    ] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Give each sample's class, labels or values, in input order."""
    results = sqnet.predict(design, inputs, engine=engine, port=port, weights=weights, **reading)
    show(as_json, results, "" if as_json else _describe(results))


def _describe(results: Sequence[Mapping[str, Any]]) -> str:
    cells = {
        "label": str,
        "labels": lambda labels: ", ".join(labels) or "-",
        "scores": _numbers,
        "values": _values,
    }
    keys = [key for key in cells if key in results[0]]
    rows = (
        [result.get("file", number), *(cells[key](result[key]) for key in keys)]
        for number, result in enumerate(results, 1)
    )
    return table(["Sample", *map(str.capitalize, keys)], rows)


def _numbers(values: Any) -> str:
    return " ".join(f"{value:.4g}" for value in values)


def _values(values: Any) -> str:
    import numpy as np

    array = np.asarray(values)
    if array.size <= SHOWN_VALUES:
        return _numbers(array.ravel())
    shape = "×".join(map(str, array.shape))
    return f"{shape} values from {array.min():.4g} to {array.max():.4g}; see --json"
