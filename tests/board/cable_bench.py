"""The simulated serial top at the far end of a socket, until that is closed."""

import os
import select
import socket

import cocotb
from board_bench import DESIGN

from sqnet.board.benches.serial import PinPort

BOARD = DESIGN.details["board"]
#: After this long with nothing on the line, the board has nothing more to say.
QUIET_SECONDS = 50 / BOARD["serial"]["baud"] + (
    DESIGN.timing.startup_cycles + DESIGN.timing.latency_cycles + 2000
) / (BOARD["clock_mhz"] * 1e6)


@cocotb.test
async def serve(dut):
    port = await PinPort.start(dut, DESIGN)
    with socket.socket(socket.AF_UNIX) as cable:
        cable.connect(os.environ["CABLE"])
        while data := cable.recv(4096):
            await port.send(data)
            while not select.select([cable], [], [], 0)[0]:
                if not (reply := await port.receive(4096, QUIET_SECONDS)):
                    break
                cable.sendall(reply)
