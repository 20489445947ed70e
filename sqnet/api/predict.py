"""A design's answers, from its float model, its golden model, its Verilog or its board."""

import os
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any, Unpack, assert_never

from sqnet.data.dataset import Dataset
from sqnet.data.loading import read_inputs
from sqnet.data.options import Reading
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.running import Outputs, decoded, encode_batches, run_fixed, run_float, standardised
from sqnet.support.cores import cores
from sqnet.support.output import PathLike
from sqnet.support.progress import log, track

ENGINES = ("float", "golden", "rtl", "board")
#: Input values handed to the compiled simulator at a time.
RTL_BATCH_VALUES = 1 << 23


def predict(
    design: Design | PathLike,
    inputs: Any,
    *,
    engine: str = "golden",
    port: str | None = None,
    weights: PathLike | None = None,
    **reading: Unpack[Reading],
) -> list[dict[str, Any]]:
    """Each sample's result, in input order.

    A result has ``label`` and ``scores``, or ``labels`` and ``scores``, or ``values`` in the source
    model's own layout. ``inputs`` is a file or several (images, tables, ``.npz``), or an array of
    raw samples. With a folder or zip among them, whose order is not the caller's, each result also
    names its ``file``. The engine ``board`` talks to the serial ``port``, and runs the image
    ``weights`` in place of the design's own.
    """
    if engine not in ENGINES:
        raise InputError(f"the engine must be one of {', '.join(ENGINES)}, not {engine!r}")
    if engine == "board" and port is None:
        raise InputError("--engine board needs --port, the board's serial device")
    if engine != "board" and (port or weights):
        raise InputError("--port and --weights are for --engine board")
    design = Design.load(design)
    model = design.model
    if port is not None:
        from sqnet.board import hosting  # Amaranth is slow to import

        hosting.check_port(design)
        model = hosting.loaded_model(design, weights)
    dataset = read_inputs(inputs, model, **reading)
    if model.info.synthetic:
        log.info("This model was trained on synthetic data only.")
    if port is not None:
        result = hosting.run_board(design, dataset, port, weights)
    elif engine == "float":
        result = run_float(model, dataset)
    elif engine == "golden":
        result = run_fixed(model, design.graph, dataset)
    else:
        result = run_rtl(design, dataset)
    found = _answers(model, result)
    if any(map(_is_collection, inputs if isinstance(inputs, list | tuple) else [inputs])):
        return [row | {"file": name} for row, name in zip(found, dataset.names or (), strict=True)]
    return list(found)


def run_rtl(design: Design, dataset: Dataset) -> Outputs:
    from sqnet.verification import compiled

    model, graph = design.model, design.graph
    size = max(RTL_BATCH_VALUES // max(graph.input_shape.size, graph.output_shape.size), cores())
    batches = encode_batches(graph, standardised(model, dataset, None, size, "RTL"))
    return decoded(model, graph, [compiled.run(design, codes, track) for codes in batches])


def _answers(model: Model, result: Outputs) -> Iterator[dict[str, Any]]:
    scores = model.in_source_layout(result.scores).tolist()
    pairs = zip(result.decisions.tolist(), scores, strict=True)
    match kind := model.graph.kind:
        case Classes():
            return ({"label": model.labels[index], "scores": row} for index, row in pairs)
        case MultiLabel():
            return (
                {"labels": list(compress(model.labels, on)), "scores": row} for on, row in pairs
            )
        case Values():
            return ({"values": row} for row in scores)
        case _:
            assert_never(kind)


def _is_collection(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).is_dir() or Path(source).suffix.lower() == ".zip"
