"""Building a plan into a design folder."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from sqnet.board.clock import choose_clock
from sqnet.board.header import header_path, header_text
from sqnet.board.package import add_board, check_board
from sqnet.board.templates import render
from sqnet.board.testbench import testbench_files
from sqnet.board.vivado import vivado_files
from sqnet.constraints.boards import Board, load_board
from sqnet.constraints.parts import DEFAULT_PART, Part, load_part
from sqnet.constraints.reading import Source
from sqnet.graph.design import Design, Details
from sqnet.graph.network import Model
from sqnet.graph.outputs import Classes
from sqnet.graph.quantised import QuantGraph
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
    part: Source | Part = DEFAULT_PART,
    board: Source | Board | None = None,
    clock_mhz: float | None = None,
    self_test: np.ndarray | None = None,
) -> Design:
    """Build ``planned``, the hardware of a quantised ``model``, into a design folder.

    A ``board`` brings its own part. ``self_test`` holds raw samples for its stand-alone top.
    """
    board = None if board is None else load_board(board)
    check_board(board, clock_mhz, self_test=self_test is not None)
    part = board.fitted_part if board else load_part(part)
    details = replace(
        details or Details(),
        part=part.name,
        part_file=part.json(),
        hardware=dict(planned.summary),
        estimated_area=asdict(planned.area),
        synthetic=model.info.synthetic,
    )
    verilog, probes = emit_core(planned, top, _opening(model, planned, details))
    clock = choose_clock(board, planned, top, verilog, clock_mhz) if board else {}
    clock_mhz = clock.get("clock_mhz", clock_mhz)

    files = {f"rtl/{top}.v": verilog.encode()}
    design = Design(
        folder=Path(folder),
        top=top,
        sources=tuple(files),
        model=model,
        graph=planned.graph,
        timing=planned.timing,
        probes=probes,
        weight_map=planned.weight_map,
        identity=digest([verilog, repr(clock_mhz and float(clock_mhz)), repr(board)])[:16],
        details=details,
    )
    if board:
        design, board_files = add_board(design, board, clock, self_test)
        files |= board_files
    if part.family.flow == "vivado":
        files |= vivado_files(design, part, clock_mhz)
    files |= testbench_files(design)
    files[header_path(design)] = header_text(design)
    files[f"{top}.core"] = render("fusesoc.core.j2", design=design)
    # A model that came quantised keeps its own grids, so there are no formats to edit.
    if not isinstance(model.graph, QuantGraph):
        files[FORMATS_FILE] = Formats.of(planned.graph).toml().encode()
    write_folder(folder, files | design.files())
    return design


def _opening(model: Model, planned: Plan, details: Details) -> str:
    """What the core's opening comment says above its ports."""
    noun = "Class" if isinstance(planned.graph.kind, Classes) else "Output"
    lines = [planned.summary["text"], f"Planned for the {details.part}."]
    lines += [f"{noun} {index}: {name}" for index, name in enumerate(model.labels)]
    if model.info.synthetic:
        lines.append("Trained on synthetic data only.")
    if details.command:
        lines.append(f"Made by: {details.command}")
    return "\n".join(lines)
