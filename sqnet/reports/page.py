"""The HTML report of an evaluation. It names no sample's file, and shows no sample unasked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.graph.design import Design
from sqnet.reports import charts, html, maps, tables
from sqnet.reports.layers import Runs
from sqnet.support.output import write_file
from sqnet.support.progress import log


def write_report(
    path: Path,
    design: Design,
    dataset: Dataset,
    rows: np.ndarray,
    runs: Runs,
    result: Mapping[str, Any],
    *,
    title: str | None,
    embed_samples: bool,
) -> None:
    history = design.model.info.history
    page = html.render(
        Path(__file__).with_name("evaluation.html.j2"),
        title or f"Evaluation of {result['model']} on {result['data']}",
        result=result,
        tables=tables,
        chart=charts.for_result(design.model, dataset, rows, runs, result),
        history=history and charts.training(history),
        examples=maps.examples(design, dataset, rows, tables.class_names(result))
        if embed_samples
        else None,
        has_pictures=design.graph.input_shape.pixels > 1 or design.graph.output_shape.pixels > 1,
    )
    write_file(path, page)
    log.info("report: %s", path)
