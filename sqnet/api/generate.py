"""From a model to a design folder."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sqnet.board.package import check_board
from sqnet.data.options import Reading
from sqnet.data.preparing import prepare
from sqnet.decisions import (
    check_label_order,
    check_threshold,
    with_positive,
    with_threshold,
)
from sqnet.delivery import DEFAULT_TOP, FORMATS_FILE, write_design
from sqnet.graph.design import MANIFEST, Design, Details
from sqnet.graph.errors import InputError
from sqnet.hdl.names import check_top
from sqnet.hdl.planning import Hardware, check_fit, plan
from sqnet.importer.loading import load_model
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import check_widths, quantise
from sqnet.quantiser.widths import FormatsSource, Widths, read_formats
from sqnet.support.commands import command_line
from sqnet.support.output import PathLike, check_folder
from sqnet.support.progress import log

SELF_TEST_SAMPLES = 4
#: The keywords that may name a file.
_SOURCES = ("data", "formats", "part", "fit", "board")


def generate(
    model: Any,
    output: PathLike,
    *,
    data: Any = None,
    kind: str | None = None,
    sharing: int | None = None,
    multipliers: int | None = None,
    part: str | None = None,
    fit: str | None = None,
    max_cycles: int | None = None,
    weight_bits: int | None = None,
    act_bits: int | None = None,
    input_bits: int | None = None,
    formats: FormatsSource | None = None,
    weights: str = "reloadable",
    pipeline: bool = False,
    stages: int | None = None,
    labels: Sequence[str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    top: str = DEFAULT_TOP,
    board: str | None = None,
    clock_mhz: float | None = None,
    self_test_data: bool = False,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Design:
    """Quantise ``model`` on ``data`` and write its Verilog, with all that goes with it.

    ``model`` is an ONNX or TFLite file, a bundled name, a fitted scikit-learn estimator or a
    `Model`. ``kind`` is the command line's ``--output``: classes, multilabel or values.
    The folder holds none of ``data`` unless ``self_test_data`` asks for a few samples.
    """
    options = _options(locals() | reading)
    hardware = Hardware(
        sharing,
        multipliers,
        fit,
        weights,
        pipeline,
        part=part,
        max_cycles=max_cycles,
        stages=stages,
        board=board,
    )
    widths = Widths(input_bits, weight_bits, act_bits, formats)
    check_top(top)
    check_board(board, clock_mhz, self_test=self_test_data)
    check_folder(output, [MANIFEST, FORMATS_FILE])
    check_threshold(threshold)

    loaded = load_model(model)
    check_widths(loaded, widths)
    if formats is not None:
        widths = replace(widths, formats=read_formats(formats, dense=loaded.graph.is_dense))
    loaded, dataset = prepare(loaded, data, kind=kind, labels=labels, seed=seed, **reading)
    if labels and dataset:
        check_label_order(loaded, dataset)
    loaded = with_threshold(with_positive(loaded, positive), threshold)
    self_test = None
    if self_test_data:
        if not dataset:
            raise InputError("--self-test-data takes its samples from --data, so give that too")
        self_test = dataset.samples(slice(SELF_TEST_SAMPLES))

    quantisation = quantise(calibrate(loaded, dataset, seed), widths)
    if not quantisation.acceptable:
        log.warning("At these word lengths, fixed point %s", quantisation.comparison)
    planned = plan(quantisation.graph, hardware)
    check_fit(planned, hardware)
    return write_design(
        quantisation.model,
        planned,
        output,
        top=top,
        details=Details(command_line(_plain(model), options), options, quantisation.report()),
        part=hardware.target,
        board=board,
        clock_mhz=clock_mhz,
        self_test=self_test,
    )


def _options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `generate`'s keywords that are not its defaults, as JSON values."""
    options = {}
    defaults = (generate.__kwdefaults__ or {}) | dict.fromkeys(Reading.__annotations__)
    for name, default in defaults.items():
        value = arguments.get(name)
        if value is None:
            continue
        if name in _SOURCES:
            value = _plain(value)
        elif isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, Iterable) and not isinstance(value, str):
            value = ",".join(map(str, value))
        if value != default:
            options[name] = value
    return options


def _plain(source: Any) -> str:
    """A file by its name alone, since the folder must not depend on where it was made."""
    if isinstance(source, str | os.PathLike):
        return Path(source).name
    return f"<{type(source).__name__}>"
