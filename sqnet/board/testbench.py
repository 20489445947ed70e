"""A self-checking testbench in plain Verilog, with its vectors."""

import numpy as np

from sqnet.board.templates import render
from sqnet.board.vectors import result_beats, sample_beats, synthetic_codes
from sqnet.golden import fixed
from sqnet.graph.design import Design

#: As many samples as take this many clocks, but at least one.
CYCLES = 20_000
MAX_SAMPLES = 200
#: A result may take this many times as long as it does with no gaps or backpressure.
PATIENCE = 4


def testbench_files(design: Design) -> dict[str, bytes]:
    graph, ports, timing = design.graph, design.ports, design.timing
    samples = min(max(CYCLES // timing.interval_cycles, 1), MAX_SAMPLES)
    codes = synthetic_codes(graph, samples)
    longest = timing.startup_cycles + timing.latency_cycles + timing.interval_cycles
    bench = render(
        "testbench.v.j2",
        design=design,
        sources=" ".join(f"../{source}" for source in design.sources),
        samples=samples,
        patience=PATIENCE * longest + 100,
    )
    results = result_beats(ports, *fixed.run(graph, codes))
    return {
        f"sim/{design.top}_tb.v": bench,
        "sim/inputs.mem": _vectors(sample_beats(ports, codes), design.input_beats),
        "sim/expected.mem": _vectors(results, design.output_beats),
    }


def _vectors(beats: np.ndarray, per_sample: int) -> bytes:
    """A line of hex for each beat, after a digit for its ``tlast``."""
    lines = []
    for number, beat in enumerate(beats, 1):
        last = "0" if number % per_sample else "1"
        lines.append(f"{last}{beat[::-1].tobytes().hex()}\n")
    return "".join(lines).encode()
