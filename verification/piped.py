"""A simulation that takes its orders through a pipe, for work that needs no cocotb test."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sqnet.graph.errors import CheckError
from sqnet.support.scratch import Scratch
from sqnet.verification import building
from sqnet.verification.building import Source
from sqnet.verification.tools import Tool

#: A harness begins each line that answers an order with this.
REPLY = "sqnet:"


def build(
    tool: Tool, sources: Sequence[Source], top: str, *, long: bool, flags: Sequence[str] = ()
) -> list[str]:
    """The command that runs ``top``. Under Verilator it must have an input ``aclk``."""
    if tool.name == "icarus":
        return [str(tool.vvp), "-n", str(building.icarus(tool, sources, top, flags))]
    main = building.resource("piped.cpp")
    flags = ["--no-timing", *flags]
    model = building.verilator(tool, sources, top, main=main, long=long, flags=flags)
    return [str(model), building.RANDOM_START, building.seed_argument(0)]


class Simulation:
    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        assert process.stdin and process.stdout
        self._orders, self._replies = process.stdin, process.stdout
        #: Where it runs.
        self.folder = folder

    def ask(self, order: bytes) -> str:
        """Send an order, and wait for the reply to it."""
        with suppress(BrokenPipeError):
            self._orders.write(order)
            self._orders.flush()
        said = ""
        for line in self._replies:
            said = line.decode(errors="replace").strip()
            if said.startswith(REPLY):
                return said.removeprefix(REPLY)
        raise CheckError(f"the simulation ended early. {said}".strip())


@contextmanager
def running(command: Sequence[str]) -> Iterator[Simulation]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with Scratch() as scratch:
        process = scratch.start(command, **pipes)
        try:
            yield Simulation(process, scratch.path)
        finally:
            process.kill()
            process.communicate()
