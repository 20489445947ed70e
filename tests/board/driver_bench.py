"""The driver that a design folder ships, unchanged, on the simulated overlay."""

import json
import os
import shutil
import sys
from pathlib import Path

import cocotb
import numpy as np
import pytest
from board_bench import DESIGN
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles

from sqnet.board.benches.dma import DECODE_ERROR, HALTED, RECEIVE, SEND
from sqnet.board.benches.pynq import Pynq

sys.dont_write_bytecode = True
sys.path.insert(0, str(OVERLAY := DESIGN.folder / "overlay"))
from sqnet_driver import Accelerator, BoardError  # noqa: E402

#: A weights image or None, raw samples, and what `sqnet.predict` makes of them, for each model.
MODELS = json.loads(Path(os.environ["MODELS"]).read_text())
X, WANTED = np.array(MODELS[0]["x"], MODELS[0]["dtype"]), MODELS[0]["wanted"]
SAMPLE_BYTES = DESIGN.input_beats * -(-DESIGN.ports.input_bits // 32) * 4


async def idle(clocks):
    await ClockCycles(cocotb.top.aclk, clocks)


def on_board(limit=2**26 - 1):
    def decorate(check):
        async def test(dut):
            await bridge(check)(Pynq(dut, DESIGN, limit))

        return cocotb.test(name=check.__name__, timeout_time=200, timeout_unit="ms")(test)

    return decorate


@on_board(limit=3 * SAMPLE_BYTES + 2)
def batches_are_split_between_samples_and_receive_is_armed_first(pynq):
    board = Accelerator(timeout=300)
    assert pynq.Clocks.fclk0_mhz == DESIGN.details["board"]["clock_mhz"]
    assert board.predict(X) == WANTED
    channels, sizes = zip(*pynq.engine.transfers, strict=True)
    assert set(channels[::2]) == {RECEIVE} and set(channels[1::2]) == {SEND}
    assert sizes[1] == SAMPLE_BYTES * (3 if DESIGN.input_beats == 1 else 1) < sum(sizes[1::2])
    assert not any(size % SAMPLE_BYTES for size in sizes[1::2])
    assert board.predict(X[1]) == WANTED[1:2]
    assert board.predict(X[:0]) == []

    # A transfer that never completes.
    pynq.engine.stuck, board.timeout = True, 0.2
    with pytest.raises(TimeoutError, match=r"send channel \w+ .*receive channel waiting.*core"):
        board.predict(X[0])
    pynq.engine.stuck, board.timeout = False, 300
    pynq.engine.fault = HALTED | DECODE_ERROR
    with pytest.raises(BoardError, match="receive channel halted, decode error"):
        board.predict(X[0])
    assert board.predict(X[1:2]) == WANTED[1:2]


@on_board()
def results_that_were_left_behind_are_never_returned(pynq):
    """Whether they wait in the core or in the DMA's first four words."""
    board = Accelerator(timeout=300)
    other = next(i for i, wanted in enumerate(WANTED) if wanted != WANTED[0])
    for count in (1, 8) if DESIGN.input_beats == 1 else (1,):
        board.predict(X[[0] * count])
        # The same samples again, from a program that is killed before it asks for their results.
        board._dma.sendchannel.transfer(board._sent, nbytes=count * SAMPLE_BYTES)
        resume(idle)(DESIGN.timing.latency_cycles + count * SAMPLE_BYTES + 50)
        assert board.predict(X[other]) == [WANTED[other]]


@on_board()
def other_models_load_and_other_designs_do_not(pynq):
    first = Accelerator(timeout=300)
    for model in MODELS[1:]:
        first.load_weights(model["image"])
        assert first.predict(np.array(model["x"], model["dtype"])) == model["wanted"]

    with pytest.raises(BoardError, match="is for another design"):
        first.load_weights(os.environ["FOREIGN"])
    second = Accelerator(timeout=300)
    assert second.predict(X[:2]) == WANTED[:2]
    with pytest.raises(BoardError, match="weights are not this model's"):
        first.predict(np.array(model["x"], model["dtype"]))

    # Another design's driver, with this design's bitstream: known by its header, or once loaded.
    folder = shutil.copytree(OVERLAY, Path("mixed"))
    shutil.copy(os.environ["FOREIGN"], folder / "weights.npz")
    with pytest.raises(BoardError, match="was built for another design"):
        Accelerator(folder)
    assert pynq.downloads == 2
    (folder / f"{DESIGN.top}.bit").write_text("no header")
    with pytest.raises(BoardError, match="the board holds another design"):
        Accelerator(folder)
