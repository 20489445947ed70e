"""The files of a design folder that put it on a board: tops, pins, weights image and driver."""

import math
from dataclasses import asdict, replace
from importlib import resources
from typing import Any

import numpy as np

from sqnet.board.clock import check_clock
from sqnet.board.image import weight_writes, weights_image
from sqnet.board.pins import Pins, pin_file
from sqnet.board.vectors import choose_self_test, self_test_size
from sqnet.constraints.area import Area
from sqnet.constraints.boards import Board, load_board
from sqnet.constraints.reading import Source
from sqnet.driver.image import tag
from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.hdl.board.clocking import Divider, Mmcm, clock_source
from sqnet.hdl.board.overlay import emit_overlay
from sqnet.hdl.board.serial import Link, emit_serial, serial_pins
from sqnet.hdl.board.standalone import emit_standalone, standalone_pins
from sqnet.support.progress import log

#: The tops' Verilog by kind, the pins of the one that has any, and keys for ``design.json``.
Tops = tuple[dict[str, str], Pins, dict[str, Any]]


def check_board(
    board: Source | Board | None, clock_mhz: float | None, *, self_test: bool = False
) -> None:
    loaded = None if board is None else load_board(board)
    if self_test and not (loaded and loaded.host == "pynq" and loaded.pins):
        raise InputError(
            "--self-test-data fills the self-test of a stand-alone top, so it needs --board pynq-z2"
        )
    check_clock(loaded, clock_mhz)


def add_board(
    design: Design, board: Board, clock: dict[str, float], self_test: np.ndarray | None = None
) -> tuple[Design, dict[str, bytes]]:
    """``design`` with its board's details, and that board's files by relative path.

    ``self_test`` holds raw samples to store in a stand-alone top.
    """
    mhz = clock["clock_mhz"]
    if board.host == "serial":
        tops, pins, about = _serial_tops(design, board, mhz)
    else:
        tops, pins, about = _pynq_tops(design, board, mhz, self_test)
    paths = {kind: f"rtl/{design.top}_{kind}.v" for kind in tops}
    files = {paths[kind]: text.encode() for kind, text in tops.items()}
    if pins:
        about["pins"], text = pin_file(board, pins, mhz)
        files[about["pins"]] = text.encode()

    folder = "host" if board.host == "serial" else "overlay"
    about = {
        "name": board.name,
        "part": board.fitted_part.vendor_name,
        "oscillator_mhz": board.oscillator_mhz,
        **clock,
        "identity": design.identity,
        "tops": paths,
        "image": f"{folder}/weights.npz",
        "loader": board.loader,
        **about,
    }
    design = replace(design, details=replace(design.details, board=about))
    files[about["image"]] = weights_image(design, design.model, design.graph)
    for module in resources.files("sqnet.driver").iterdir():
        if module.name.endswith(".py"):
            files[f"{folder}/sqnet_driver/{module.name}"] = module.read_bytes()
    return design, files


def _serial_tops(design: Design, board: Board, mhz: float) -> Tops:
    source = clock_source(board, mhz)
    top = emit_serial(design, board, source, tag(weight_writes(design, design.graph)))
    about = {"pll": not isinstance(source, Divider), "serial": asdict(Link.of(design, board, mhz))}
    return {"serial": top}, serial_pins(board), about


def _pynq_tops(design: Design, board: Board, mhz: float, samples: np.ndarray | None) -> Tops:
    tops = {"overlay": emit_overlay(design)}
    if not board.pins:
        return tops, {}, {}
    if obstacle := _standalone_obstacle(design, board):
        log.warning("There is no stand-alone top, only the overlay: %s", obstacle)
        return tops, {}, {}
    test = choose_self_test(design, samples)
    source = Mmcm.at_most(board.oscillator_mhz, mhz)
    tops["standalone"] = emit_standalone(design, board, test, source)
    return tops, standalone_pins(design, board), {"self_test": test.text}


def _standalone_obstacle(design: Design, board: Board) -> str | None:
    graph = design.graph
    values, bits = math.prod(graph.input_shape), graph.input_format.bits
    if bits > (pins := len(board.pins["x_in"])):
        return f"the board has {pins} pins for an input of {bits} bits"
    # The frame buffer and the stored samples. A tile holds 32 kbit without its parity.
    tiles = (1 + self_test_size(graph)) * math.ceil(values * bits / 32768)
    spare = board.part.resources.bram - Area(**design.details["estimated_area"]).bram
    if tiles > spare:
        return f"it would need {tiles} BRAM tiles for whole frames, and {spare:g} are left"
    return None
