"""The plain testbench in a design's folder: its vectors against the golden model, and a run."""

import shutil
from pathlib import Path

import numpy as np

from sqnet.board.vectors import result_beats
from sqnet.driver.beats import unpack
from sqnet.golden import fixed
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError
from sqnet.support.scratch import Scratch
from sqnet.verification import building, effort, tools

INPUTS, EXPECTED = "sim/inputs.mem", "sim/expected.mem"
#: The testbench itself is run, under Icarus, where that takes no longer than this at effort 1.
SECONDS = 15.0


def source(design: Design) -> str:
    return f"sim/{design.top}_tb.v"


def check_vectors(design: Design) -> str:
    ports, field = design.ports, design.ports.values
    inputs = _read(design, INPUTS, ports.input_bits, design.input_beats)
    codes = unpack(inputs, field.offset, field.bits, field.count, field.signed)
    codes = codes.reshape(-1, *design.graph.input_shape)
    right = result_beats(ports, *fixed.run(design.graph, codes))
    stated = _read(design, EXPECTED, ports.output_bits, design.output_beats)
    if len(stated) != len(right):
        raise CheckError(f"it has {len(stated)} lines, and {INPUTS} calls for {len(right)}")
    if (wrong := (stated != right).any(axis=1)).any():
        raise CheckError(f"line {wrong.argmax() + 1} is not the golden model's answer to {INPUTS}")
    return f"the golden model's answers to the {len(codes):,} samples of {INPUTS}"


def is_quick(design: Design, scale: float) -> bool:
    """Whether to run the testbench, at the effort ``scale``."""
    inputs = design.folder / INPUTS
    if not inputs.is_file() or "icarus" in tools.missing():
        return False
    samples = inputs.read_bytes().count(b"\n") / design.input_beats
    cycles = design.timing.startup_cycles + samples * design.timing.interval_cycles
    return cycles * effort.cycle_seconds(design, "icarus") <= SECONDS * scale


def run(design: Design) -> str:
    tool, sources = tools.find("icarus"), [*design.source_paths, design.folder / source(design)]
    model = building.icarus(tool, sources, f"{design.top}_tb")
    with Scratch() as scratch:
        for name in (INPUTS, EXPECTED):
            shutil.copyfile(design.folder / name, scratch.path / Path(name).name)
        options = {"capture_output": True, "text": True, "errors": "replace"}
        done = scratch.run([tool.vvp, "-n", model], timeout=100 * SECONDS, **options)
    verdicts = [line for line in done.stdout.splitlines() if line.startswith(("PASS", "FAIL"))]
    if done.returncode or not verdicts or not verdicts[0].startswith("PASS"):
        raise CheckError(f"under Icarus it says {verdicts[0] if verdicts else 'nothing'}")
    return f"under Icarus it says {verdicts[0]}"


def _read(design: Design, name: str, bits: int, beats: int) -> np.ndarray:
    """Rows of bytes, lowest first, from lines of hex that each begin with a digit for tlast."""
    lines = (design.folder / name).read_text(errors="replace").split()
    frames = [*["0"] * (beats - 1), "1"] * (len(lines) // beats)
    try:
        rows = [bytes.fromhex(line[1:])[::-1] for line in lines]
    except ValueError:
        rows = []
    if {len(row) for row in rows} != {bits // 8} or [line[0] for line in lines] != frames:
        raise CheckError(f"{name} does not hold whole samples of {beats} lines of hex")
    return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)
