"""Choosing a board's clock."""

import tempfile
from itertools import product
from pathlib import Path

from sqnet.constraints.boards import Board
from sqnet.flows import yosys
from sqnet.graph.errors import InputError
from sqnet.hdl.board.clocking import ROUNDING, clock_source
from sqnet.hdl.core import Plan
from sqnet.support.progress import log

LOWEST_MHZ = 1
#: With no board there is only a constraint to state.
CORE_MAX_MHZ = 1000
#: A Zynq's processor makes its clock from 1 GHz, through two dividers of six bits.
_ZYNQ_PERIODS_NS = sorted({a * b for a, b in product(range(1, 64), repeat=2)})


def check_clock(board: Board | None, mhz: float | None) -> None:
    highest = board.part.family.max_mhz if board else CORE_MAX_MHZ
    if mhz is not None and not LOWEST_MHZ <= mhz <= highest:
        raise InputError(f"--clock-mhz must be from {LOWEST_MHZ} to {highest}, not {mhz:g}")


def choose_clock(
    board: Board, planned: Plan, top: str, verilog: str, mhz: float | None
) -> dict[str, float]:
    """``clock_mhz``, at or under ``mhz``, and the ``logic_delay_ns`` if it came from that."""
    family, about = board.part.family, {}
    if mhz is None:
        mhz = family.default_mhz
        # The engine's stages are alike in every design, and short. A datapath's may be any length.
        if planned.summary["backend"] == "datapath":
            log.info("Synthesising the core to choose a clock; --clock-mhz skips this")
            delay = about["logic_delay_ns"] = _logic_delay(top, verilog)
            mhz = 1000 / max(family.period_factor * delay, 1000 / mhz)
            if mhz < LOWEST_MHZ:
                raise InputError(f"the core's logic delay is {delay:.0f} ns; use --pipeline")
    if board.host == "pynq":
        mhz = next(1000 / ns for ns in _ZYNQ_PERIODS_NS if 1000 / ns <= mhz * ROUNDING)
    else:
        mhz = clock_source(board, mhz).mhz
    log.info("The board's clock is %.2f MHz", mhz)
    return {"clock_mhz": round(mhz, 6), **about}


def _logic_delay(top: str, verilog: str) -> float:
    """On the 7 series, the one family that Yosys can time."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "core.v")).write_text(verilog)
        return yosys.synthesise([path], top).logic_delay_ns or 0
