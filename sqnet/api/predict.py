"""A design's answers, from its float model, its golden model or its Verilog."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.data.loading import read_inputs
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.running import Outputs, decoded, encode_batches, run_fixed, run_float, standardised
from sqnet.support.output import PathLike
from sqnet.support.progress import log, track

ENGINES = ("float", "golden", "rtl")
#: Input values handed to the compiled simulator at a time.
RTL_BATCH_VALUES = 1 << 23


def predict(
    design: Design | PathLike, inputs: Any, *, engine: str = "golden"
) -> list[dict[str, Any]]:
    """The ``label`` and ``scores`` of each sample, in input order.

    ``inputs`` is a file or several (images, tables, ``.npz``), or an array of raw samples. With a
    folder or zip among them, whose order is not the caller's, each result also names its ``file``.
    """
    if engine not in ENGINES:
        raise InputError(f"the engine must be one of {', '.join(ENGINES)}, not {engine!r}")
    design = Design.load(design)
    model = design.model
    dataset = read_inputs(inputs, model)
    if model.info.synthetic:
        log.info("This model was trained on synthetic data only.")
    if engine == "float":
        result = run_float(model, dataset)
    elif engine == "golden":
        result = run_fixed(model, design.graph, dataset)
    else:
        result = run_rtl(design, dataset)
    pairs = zip(result.decisions.tolist(), result.scores.tolist(), strict=True)
    found = [{"label": model.labels[index], "scores": scores} for index, scores in pairs]
    if any(map(_is_collection, inputs if isinstance(inputs, list | tuple) else [inputs])):
        return [row | {"file": name} for row, name in zip(found, dataset.names or (), strict=True)]
    return found


def run_rtl(design: Design, dataset: Dataset, rows: np.ndarray | None = None) -> Outputs:
    from sqnet.verification import building, compiled

    model, graph = design.model, design.graph
    size = max(RTL_BATCH_VALUES // int(np.prod(graph.input_shape)), building.cores())
    samples = standardised(model, dataset, rows, size, "RTL")
    return decoded(
        model, graph, [compiled.run(design, c, track) for c in encode_batches(graph, samples)]
    )


def _is_collection(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).is_dir() or Path(source).suffix.lower() == ".zip"
