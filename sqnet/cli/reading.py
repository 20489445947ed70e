"""The options of `sqnet.data.options.Reading`, for every command that reads data."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


Label = Annotated[
    str | None, _text("COLUMN", "A table's label column, by name or number from 1; or several.")
]
Keep = Annotated[str | None, _text("COLUMNS", "Columns that are features, however they look.")]
Drop = Annotated[str | None, _text("COLUMNS", "Columns that are not features.")]
InputRange = Annotated[
    str | None, _text("LOW,HIGH", "What an imported model takes for black and white, as 0,255.")
]
InputMean = Annotated[str | None, _text("M|R,G,B", "It takes (pixel - mean) / std: the mean.")]
InputStd = Annotated[str | None, _text("S|R,G,B", "It takes (pixel - mean) / std: the deviation.")]
PixelBits = Annotated[
    int | None, typer.Option(metavar="N", help="The bits that 16-bit images really use, as 12.")
]
Window = Annotated[str | None, _text("LEVEL,WIDTH", "The window through which DICOM is seen.")]
AnyScale = Annotated[
    bool | None, typer.Option("--any-scale", help="Take data that seems to be on another scale.")
]

OPTIONS = {
    "label": Label,
    "keep": Keep,
    "drop": Drop,
    "input_range": InputRange,
    "input_mean": InputMean,
    "input_std": InputStd,
    "pixel_bits": PixelBits,
    "window": Window,
    "any_scale": AnyScale,
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that ends in ``**reading`` these options. It gets those that were given."""
    *own, _ = inspect.signature(command).parameters.values()
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in OPTIONS.items()
    ]

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        unset = {name for name in OPTIONS if given[name] is None}
        command(**{name: value for name, value in given.items() if name not in unset})

    with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return with_options
