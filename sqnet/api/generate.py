"""From a model to a design folder."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.board.package import check_board
from sqnet.constraints.parts import DEFAULT_PART, part
from sqnet.data.loading import calibration_data
from sqnet.decisions import (
    check_label_order,
    check_threshold,
    with_labels,
    with_positive,
    with_threshold,
)
from sqnet.delivery import DEFAULT_TOP, FORMATS_FILE, write_design
from sqnet.graph.design import MANIFEST, Design, Details
from sqnet.graph.errors import InputError
from sqnet.hdl.names import check_top
from sqnet.hdl.planning import Hardware, plan
from sqnet.importer.loading import load_model
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.quantiser.widths import FormatsSource, Widths, read_formats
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
    label: str | int | None = None,
    sharing: int | None = None,
    multipliers: int | None = None,
    fit: str | None = None,
    weight_bits: int | None = None,
    act_bits: int | None = None,
    input_bits: int | None = None,
    formats: FormatsSource | None = None,
    weights: str = "reloadable",
    pipeline: bool = False,
    labels: Sequence[str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    top: str = DEFAULT_TOP,
    board: str | None = None,
    clock_mhz: float | None = None,
    self_test_data: bool = False,
    seed: int = 0,
) -> Design:
    """Quantise ``model`` on ``data`` and write its Verilog, with all that goes with it.

    ``model`` is an ONNX file, a bundled name, a fitted scikit-learn classifier or a `Model`.
    The folder holds none of ``data`` unless ``self_test_data`` asks for a few samples.
    """
    options = _options(locals())
    hardware = Hardware(sharing, multipliers, fit, weights, pipeline)
    widths = Widths(input_bits, weight_bits, act_bits, formats)
    check_top(top)
    check_board(board, clock_mhz, self_test=self_test_data)
    check_folder(output, [MANIFEST, FORMATS_FILE])
    check_threshold(threshold)

    loaded = with_labels(load_model(model), labels)
    if formats is not None:
        widths = replace(widths, formats=read_formats(formats, dense=loaded.graph.is_dense))
    dataset = calibration_data(loaded, data, label, seed)
    if labels:
        check_label_order(loaded, dataset)
    loaded = with_threshold(with_positive(loaded, positive), threshold)
    quantisation = quantise(calibrate(loaded, dataset, seed), widths)
    planned = plan(quantisation.graph, hardware)

    if overflows := planned.area.overflows(part(fit or DEFAULT_PART)):
        problem = f"does not fit the {fit or DEFAULT_PART}: it needs about {', '.join(overflows)}"
        if board:
            raise InputError(f"the design {problem}; try --fit {DEFAULT_PART}")
        log.warning("The design %s", problem)
    chosen = np.arange(min(len(dataset), SELF_TEST_SAMPLES))
    return write_design(
        quantisation.model,
        planned,
        output,
        top=top,
        details=Details(command_line(_plain(model), options), options, quantisation.report()),
        board=board,
        clock_mhz=clock_mhz,
        self_test=dataset.samples(chosen) if self_test_data else None,
    )


def command_line(model: str, options: Mapping[str, Any], output: str = "DIR") -> str:
    """The shell command that passes ``options`` to `generate`."""
    words = ["sqnet", "generate", model, "-o", output]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)


def _options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `generate`'s keywords that are not its defaults, as JSON values."""
    options = {}
    for name, default in (generate.__kwdefaults__ or {}).items():
        value = arguments[name]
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
