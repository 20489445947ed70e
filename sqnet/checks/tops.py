"""A board's tops, each simulated through its outer pins by `sqnet.checks.top_suite`."""

import math
import shutil
from pathlib import Path

from sqnet.board.benches.tops import build_top
from sqnet.checks.hosts import image_path
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError
from sqnet.hdl.board import uart
from sqnet.support.scratch import Scratch
from sqnet.verification import bench, effort, session

#: The driver's folder is copied here, so that it is run as it is and nothing is added to it.
HOST = "host"
#: Short samples go through in numbers that take about this many cycles, but no more than these.
CYCLES, MOST_SAMPLES = 2000, 6
#: What cocotb adds to a cycle when it makes the clock, and a weight written through the driver.
CLOCK_SECONDS, WRITE_SECONDS = 2e-6, 2e-3
#: The bus cycles of one such write.
WRITE_CYCLES = 10


def paths(design: Design) -> dict[str, str]:
    """Each top's file, by its kind."""
    return dict((design.details.board or {}).get("tops", {}))


def sample_count(design: Design, kind: str) -> int:
    """For each of the two halves of a top's check."""
    return min(math.ceil(CYCLES / _sample_cycles(design, kind)), MOST_SAMPLES)


def seconds(design: Design, kind: str, simulator: str) -> float:
    """Roughly how long a top's check takes."""
    cycles = 2 * sample_count(design, kind) * _sample_cycles(design, kind)
    writes = effort.load_cycles(design) if kind == "overlay" else 0
    cycle = effort.cycle_seconds(design, simulator) + CLOCK_SECONDS
    return (
        design.timing.startup_cycles + cycles + WRITE_CYCLES * writes
    ) * cycle + writes * WRITE_SECONDS


def check_top(design: Design, kind: str, simulator: str, seed: int, scratch: Scratch) -> str:
    estimate = seconds(design, kind, simulator)
    build = build_top(design, kind, sim=simulator, long=effort.is_long(estimate))
    folder = scratch.path / kind
    folder.mkdir()
    if kind != "standalone":
        host = design.folder / Path(image_path(design)).parent
        shutil.copytree(host / "sqnet_driver", folder / HOST / "sqnet_driver")
    results = build.run(
        "sqnet.checks.top_suite",
        tests=f"{kind}$",
        env={bench.DESIGN_VARIABLE: str(design.folder.absolute())},
        seed=seed,
        timeout=session.HUNG_SECONDS + session.HUNG_FACTOR * estimate,
        folder=folder,
        scratch=scratch,
        check=False,
    )
    if results.failures:
        raise CheckError(results.failures[0].message)
    if kind == "standalone":
        return "passes its self-test, and gives the golden model's answers at its pins"
    return "gives the golden model's answers at its pins, through the folder's driver"


def _sample_cycles(design: Design, kind: str) -> int:
    ports, board = design.ports, design.details.board or {}
    bits = design.input_beats * ports.input_bits + design.output_beats * ports.output_bits
    per_byte = 1.0
    if kind == "serial":
        per_byte = uart.BITS * board["clock_mhz"] * 1e6 / board["serial"]["baud"]
    return design.timing.latency_cycles + math.ceil(bits / 8 * per_byte)
