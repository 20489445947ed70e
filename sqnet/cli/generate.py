"""``sqnet generate``."""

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
from sqnet.constraints import reading as targets

_PARTS, _BOARDS = (", ".join(targets.names(kind)) for kind in ("part", "board"))


@reads_data
def command(
    model: ModelSource,
    folder: Folder = None,
    data: Data = None,
    output: Output = None,
    labels: Labels = None,
    positive: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="The disease's class. Default: the model's, or 1."),
    ] = None,
    threshold: Threshold = None,
    part: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help=f"{_PARTS}. Default: xc7z020.")
    ] = None,
    sharing: Annotated[
        int | None, typer.Option(help="Divide the multipliers by this. Default: dense 1, CNN 16.")
    ] = None,
    multipliers: Annotated[int | None, typer.Option(help="The most multipliers to use.")] = None,
    fit: Annotated[
        str | None, typer.Option(metavar="PART", help="The fastest design that fits this part.")
    ] = None,
    max_cycles: Annotated[
        int | None, typer.Option(metavar="N", help="The smallest design within this latency.")
    ] = None,
    weight_bits: Annotated[int | None, typer.Option(help="Default: dense 7, CNN 16.")] = None,
    act_bits: Annotated[
        int | None, typer.Option(help="Bits of every tensor that feeds a multiplier.")
    ] = None,
    input_bits: Annotated[int | None, typer.Option(help="Default: as --act-bits.")] = None,
    formats: Annotated[
        str | None, typer.Option(metavar="paper|FILE", help="Formats layer by layer.")
    ] = None,
    weights: Annotated[str, typer.Option(help="reloadable or constant.")] = "reloadable",
    pipeline: Annotated[
        bool, typer.Option("--pipeline", help="Pipeline a dense network for the fastest clock.")
    ] = False,
    stages: Annotated[
        int | None, typer.Option(metavar="N", help="Give a dense network exactly this latency.")
    ] = None,
    top: Annotated[str, typer.Option(help="Name of the top module.")] = "sqnet_core",
    board: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help=f"Add a top and pins for: {_BOARDS}.")
    ] = None,
    clock_mhz: Annotated[
        float | None, typer.Option(help="Clock to constrain. Default: from the logic delay.")
    ] = None,
    self_test_data: Annotated[
        bool,
        typer.Option("--self-test-data", help="Put samples of --data in the board's self-test."),
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Quantise a model and write its Verilog."""
    options = {name: value for name, value in locals().items() if name not in _NOT_KEYWORDS}
    folder, kind = folder_and_kind(folder, output)
    design = sqnet.generate(model, folder, kind=kind, labels=names(labels), **options, **reading)
    show(as_json, design.manifest(), _describe(design))


_NOT_KEYWORDS = ("model", "folder", "output", "labels", "as_json", "reading")


def _describe(design: Any) -> str:
    graph, details, timing = design.graph, design.details, design.timing
    measured, area = details.quantisation, details.estimated_area
    header = ["Tensor", "Shape", "Weights", "Values"]
    rows = [["input", graph.input_shape, "", graph.input_format]]
    rows += [[n.name, graph.shapes[n.name], n.weight_format or "", n.out] for n in graph.nodes]
    if not measured["came_quantised"]:
        header += ["Clipped", "Error"]
        for row in rows:
            row += [f"{measured['clipping'][row[0]]:.3%}", f"{measured['errors'][row[0]]:.2%}"]
    lines = [table(header, rows), "", *measured["summary"]]
    if details.synthetic:
        lines.append("This model was trained on synthetic data only.")
    parameters, macs = (sum(map(count, graph.nodes)) for count in (graph.parameters, graph.macs))
    cells = [
        f"{count:,g} {name.upper()}" for name, count in area.items() if count or name != "uram"
    ]
    return "\n".join(
        [
            *lines,
            f"Model:     {parameters:,} parameters, {macs:,} multiply-accumulates per sample",
            f"Output:    {_result(design)}",
            f"Hardware:  {details.hardware['text']}",
            f"Cycles:    latency {timing.latency_cycles:,}, interval {timing.interval_cycles:,}",
            f"Estimated: {', '.join(cells)} on the {details.part}",
            f"Verilog:   {', '.join(map(str, design.source_paths))}",
        ]
    )


def _result(design: Any) -> str:
    model, kind = design.model, design.graph.kind.name
    if kind == "values":
        return f"values, {design.graph.output_shape}"
    text = f"{kind}, {', '.join(model.labels[:12])}{', ...' if model.labels[12:] else ''}"
    if threshold := design.details.options.get("threshold"):
        positive = 1 if model.positive is None else model.positive
        chosen = repr(model.labels[positive]) if kind == "classes" else "each"
        text += f"; {chosen} above a probability of {threshold:g}"
    return text
