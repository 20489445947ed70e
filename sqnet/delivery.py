"""Building a plan into a design folder."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from sqnet.board.package import board_files
from sqnet.graph.design import Design, Details
from sqnet.graph.network import Model
from sqnet.hdl.core import Plan
from sqnet.hdl.verilog import emit_core
from sqnet.quantiser.widths import Formats
from sqnet.support.cache import digest
from sqnet.support.output import PathLike, write_folder

DEFAULT_TOP = "sqnet_core"
FORMATS_FILE = "formats.toml"


def write_design(
    model: Model,
    planned: Plan,
    folder: PathLike,
    *,
    top: str = DEFAULT_TOP,
    details: Details | None = None,
    board: str | None = None,
    clock_mhz: float | None = None,
    self_test: np.ndarray | None = None,
) -> Design:
    """Build ``planned``, the hardware of a quantised ``model``, into a design folder."""
    details = replace(
        details or Details(),
        hardware=dict(planned.summary),
        estimated_area=asdict(planned.area),
        synthetic=model.info.synthetic,
    )
    header = [planned.summary["text"]]
    header += [f"Class {index}: {name}" for index, name in enumerate(model.labels)]
    if model.info.synthetic:
        header.append("Trained on synthetic data only.")
    if details.command:
        header.append(f"Made by: {details.command}")
    verilog, probes = emit_core(planned, top, "\n".join(header))

    sources = {f"rtl/{top}.v": verilog.encode()}
    design = Design(
        folder=Path(folder),
        top=top,
        sources=tuple(sources),
        model=model,
        graph=planned.graph,
        timing=planned.timing,
        probes=probes,
        weight_map=planned.weight_map,
        identity=digest([verilog, repr(clock_mhz)])[:16],
        details=details,
    )
    extras, about = board_files(
        design, board, sources=sources, clock_mhz=clock_mhz, self_test=self_test
    )
    if about:
        design = replace(design, details=replace(details, board=about))
    extras[FORMATS_FILE] = Formats.of(planned.graph).toml().encode()
    write_folder(folder, sources | extras | design.files())
    return design
