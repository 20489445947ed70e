"""The serial top through its pins: with the real host, and with requests that no host sends."""

from dataclasses import replace
from io import BytesIO

import cocotb
import numpy as np
from board_bench import DESIGN, random_codes
from cocotb.task import bridge
from cocotb.triggers import Timer

from sqnet.board.benches.serial import PinPort
from sqnet.board.image import weights_image
from sqnet.driver import SerialBoard
from sqnet.driver.image import Image
from sqnet.driver.protocol import (
    END,
    ESCAPE,
    RESTART,
    TRAILER,
    Command,
    Status,
    Trailer,
    framed,
    unframed,
)
from sqnet.golden import fixed
from sqnet.graph.ops import Linear

BOARD = DESIGN.details["board"]
IMAGE = Image.read(DESIGN.folder / BOARD["image"])
BYTE_SECONDS = 10 / BOARD["serial"]["baud"]


async def check(board, codes, graph=DESIGN.graph):
    got = await bridge(board.run_codes)(codes)
    for ours, golden in zip(got, fixed.run(graph, codes), strict=True):
        np.testing.assert_array_equal(ours, golden)


async def replies(port, data):
    """The trailer of each frame that comes back before the line falls silent."""
    await port.send(data)
    received = b""
    while more := await port.receive(99, 12 * BYTE_SECONDS):
        received += more
    messages = [unframed(frame) for frame in received.split(bytes([END])) if frame]
    return [message and Trailer(*TRAILER.unpack(message[-TRAILER.size :])) for message in messages]


@cocotb.test
@cocotb.parametrize(baud_error=[-0.02, 0.02])
async def samples_equal_golden(dut, baud_error):
    port = await PinPort.start(dut, DESIGN, baud_error=baud_error)
    board = SerialBoard(port, IMAGE, timeout=0)
    await check(board, random_codes(3))
    # Requests that end inside a beat, as those of a sample longer than the buffer do.
    board._link = BOARD["serial"] | {"payload_bytes": max(IMAGE.hardware["input_bytes"] - 1, 17)}
    await check(board, random_codes(2 if DESIGN.input_beats > 1 else 5, seed=1))


@cocotb.skipif(not DESIGN.weight_map, reason="its weights are constant")
@cocotb.test
async def weights_load_and_outlive_a_restart(dut):
    layers = [
        replace(n, op=replace(n.op, weight=n.op.weight >> 1)) if isinstance(n.op, Linear) else n
        for n in DESIGN.graph.nodes
    ]
    other, codes = replace(DESIGN.graph, nodes=tuple(layers)), random_codes(2)
    assert not np.array_equal(fixed.run(other, codes)[1], fixed.run(DESIGN.graph, codes)[1])
    port = await PinPort.start(dut, DESIGN)
    board = SerialBoard(port, IMAGE, timeout=0)
    image = Image.parse(BytesIO(weights_image(DESIGN, DESIGN.model, other)), "")
    await bridge(board.load_weights)(image)
    await check(board, codes, other)

    # One write and no tag, as from a reload that was cut short: the host loads its own again.
    size = BOARD["serial"]["address_bytes"] + BOARD["serial"]["data_bytes"]
    (trailer,) = await replies(port, framed(bytes([Command.WRITE]) + bytes(size)))
    assert trailer.tag == 0
    await check(SerialBoard(port, IMAGE, timeout=0), codes)


@cocotb.test
async def bad_requests_are_answered_and_change_nothing(dut):
    port = await PinPort.start(dut, DESIGN)
    tag = framed(bytes([Command.TAG, END, ESCAPE, 2, 3]))
    damaged = [tag[1:], tag[:2] + tag[3:], tag[:-2] + tag[-1:], framed(b""), bytes([1, END])]
    damaged.append(tag[:1] + bytes([ESCAPE, 7]) + tag[1:])
    assert await replies(port, RESTART + bytes([END, END])) == []
    for number, request in enumerate(damaged):
        (trailer,) = await replies(port, request)
        assert (trailer.status, trailer.answered, trailer.tag) == (
            Status.DAMAGED,
            number,
            IMAGE.tag,
        )
    (trailer,) = await replies(port, framed(b"\x7f"))
    assert (trailer.status, trailer.identity) == (Status.UNKNOWN_COMMAND, int(DESIGN.identity, 16))

    # One that comes during a reply is dropped; a restart cuts the reply short.
    hello = framed(bytes([Command.HELLO]))
    assert [trailer.tag for trailer in await replies(port, hello + tag)] == [IMAGE.tag]
    cut, trailer = await replies(port, hello + bytes(3) + RESTART + hello)
    assert cut is None and (trailer.status, trailer.answered) == (Status.DONE, 0)


@cocotb.skipif(BOARD["serial"]["payload_bytes"] > 512, reason="the smallest buffer shows it")
@cocotb.test
async def the_buffer_takes_just_what_it_states(dut):
    port = await PinPort.start(dut, DESIGN)
    for extra, status in ((1, Status.DAMAGED), (0, Status.DONE)):
        payload = bytes(BOARD["serial"]["payload_bytes"] + extra)
        await port.send(framed(bytes([Command.HELLO]) + payload))
        await Timer(4 * len(payload) / BOARD["clock_mhz"], "us", round_mode="ceil")
        assert [trailer.status for trailer in await replies(port, b"")] == [status]
