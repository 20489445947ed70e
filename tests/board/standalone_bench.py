"""The stand-alone top through its pins."""

import os
import re

import cocotb
import numpy as np
from board_bench import DESIGN, golden_beats, random_codes
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge

from sqnet.board.benches.standalone import Standalone

BOARD, PORTS = DESIGN.details["board"], DESIGN.ports
STORED_CLASSES = [int(n) for n in re.findall(r"class (\d+)", BOARD["self_test"])]
CYCLES = 4000 + 40 * (DESIGN.timing.interval_cycles + DESIGN.timing.startup_cycles)
test = cocotb.test(timeout_time=round(CYCLES / BOARD["clock_mhz"]), timeout_unit="us")


def lit(decision):
    is_one_hot = DESIGN.graph.kind.name == "classes" and DESIGN.graph.class_count <= 4
    return 1 << decision if is_one_hot else decision % 16


async def pressed(dut, button):
    button.value = 1
    await ClockCycles(dut.sysclk, 4)
    button.value = 0


async def restarted(dut):
    board = Standalone(dut, DESIGN)
    await pressed(dut, dut.reset)
    assert await board.self_test_passes()
    return board


async def send(dut, values, *, start="before", gaps=False):
    rng = np.random.default_rng(len(values))
    await FallingEdge(dut.clk_out)
    dut.start.value = start is not None
    if start == "before":
        await FallingEdge(dut.clk_out)
        dut.start.value = 0
    for value in values.tolist():
        while gaps and rng.random() < 0.4:
            dut.valid.value, dut.x_in.value = 0, int(rng.integers(1 << 16))
            await FallingEdge(dut.clk_out)
        dut.valid.value, dut.x_in.value = 1, value % (1 << len(dut.x_in))
        await FallingEdge(dut.clk_out)
        dut.start.value = start == "held"
    dut.valid.value, dut.start.value = 0, 0


async def check(dut, board, sample):
    beats = golden_beats(sample[None])
    decision = beats[0] % (1 << PORTS.label.end)
    whole = b"".join(beat.to_bytes(PORTS.output_bits // 8, "little") for beat in beats)
    assert await board.result() == (whole if board.streams else decision)
    assert dut.led.value == lit(decision)
    assert (dut.led_pass.value, dut.led_fail.value, dut.led_busy.value) == (0, 0, 0)


@test
async def a_bare_board_shows_a_result(dut):
    passed = await Standalone(dut, DESIGN).self_test_passes()
    assert passed == ("CORRUPTED" not in os.environ)
    assert (dut.led_fail.value, dut.done.value) == (not passed, 0)


@test
async def the_switches_choose_stored_samples(dut):
    board = await restarted(dut)
    for position in (1, 3, 2, 0):
        dut.sw.value = position
        assert await board.self_test_passes()
        if STORED_CLASSES:
            assert dut.led.value == lit(STORED_CLASSES[position])
    cocotb.start_soon(pressed(dut, dut.self_test))
    assert await board.self_test_passes()


@test
async def values_may_come_on_every_clock_or_with_gaps(dut):
    board = await restarted(dut)
    ways = [{}, {"start": "with"}, {"start": "held"}, {"start": None}, {"gaps": True}]
    for sample, way in zip(random_codes(len(ways)), ways, strict=True):
        await send(dut, sample.ravel(), **way)
        await check(dut, board, sample)
    assert dut.led_overrun.value == 0


@test
async def start_recovers_from_short_and_long_samples(dut):
    board = await restarted(dut)
    first, second = random_codes(2, seed=1)
    await send(dut, first.ravel()[:-1])
    await send(dut, second.ravel())
    await check(dut, board, second)
    assert dut.led_overrun.value == 0

    await send(dut, np.r_[first.ravel(), 1, 2])
    await check(dut, board, first)
    assert dut.led_overrun.value == 1
    await send(dut, second.ravel(), start=None)
    await ClockCycles(dut.clk_out, 5)
    assert (dut.done.value, dut.led_busy.value) == (1, 0)
    await send(dut, second.ravel())
    await check(dut, board, second)


@test
async def a_sample_waits_behind_the_self_test(dut):
    board = await restarted(dut)
    (sample,) = random_codes(1, seed=2)
    dut.sw.value = 1
    await RisingEdge(dut.led_busy)
    await send(dut, sample.ravel())
    await check(dut, board, sample)
