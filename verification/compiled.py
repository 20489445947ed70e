"""Whole data sets through a design's Verilog: a compiled Verilator model on each core."""

import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sqnet.driver.beats import pack
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError, InputError
from sqnet.graph.outputs import Classes
from sqnet.support.cores import cores
from sqnet.verification import building, harness, tools

#: Clock cycles in one piece of work, unless a sample takes more: a fraction of a second.
PIECE_CYCLES = 1 << 17

#: Passes items through while it shows progress, given a description and how many there are.
Track = Callable[[Iterable[None], str, int], Iterable[None]]


def run(
    design: Design, codes: np.ndarray, track: Track | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """What `golden.fixed.run` gives for (samples, H, W, C) codes, but from the Verilog."""
    shape, ports, timing = design.graph.input_shape, design.ports, design.timing
    if codes.shape[1:] != shape:
        raise InputError(f"the design takes samples of {shape}, not {codes.shape[1:]}")
    program, words, beats = _build(design), -(-ports.output_bits // 32), design.output_beats
    decisions = np.empty((len(codes), ports.label.count), np.int64)
    scores = np.empty((len(codes), design.graph.output_shape.size), np.int64)
    patience = 2 * (timing.startup_cycles + timing.latency_cycles + timing.interval_cycles) + 64

    def work(rows: slice) -> None:
        count, size = len(codes[rows]), ports.input_bits // 8
        sizes = (count * beats, shape.pixels, size, patience)
        pixels = codes[rows].reshape(-1, shape.channels).astype(np.int64, copy=False)
        # Far quicker than a pipe fed from Python, and with no name under which it could be left.
        with tempfile.TemporaryFile() as samples:
            samples.write(pack(pixels, ports.values.bits, size).tobytes())
            samples.seek(0)
            done = subprocess.run([program, *map(str, sizes)], stdin=samples, capture_output=True)
        if done.returncode:
            raise CheckError(f"the simulation exited with status {done.returncode}")
        if (given := len(done.stdout) // (4 * words * beats)) != count:
            raise CheckError(
                f"time-out: the Verilog gave no result for sample {rows.start + given}"
            )
        results = np.frombuffer(done.stdout, np.uint32).reshape(count * beats, words)
        if harness.unpack(results, ports.bad_frame).any():
            raise CheckError("the Verilog flagged a good frame as bad; run sqnet verify")
        decisions[rows] = harness.unpack(results[::beats], ports.label)
        scores[rows] = harness.unpack(results, ports.scores).reshape(count, -1)

    size = max(min(PIECE_CYCLES // timing.interval_cycles, -(-len(codes) // cores())), 1)
    pieces = [slice(start, start + size) for start in range(0, len(codes), size)]
    pool = ThreadPoolExecutor(cores())
    try:
        finished = pool.map(work, pieces)
        list(track(finished, "Simulating", len(pieces)) if track else finished)
    finally:
        pool.shutdown(cancel_futures=True)
    return decisions[:, 0] if isinstance(design.graph.kind, Classes) else decisions, scores


def _build(design: Design) -> Path:
    return building.verilator(
        tools.find("verilator"),
        [*design.source_paths, harness.render("compiled.v.j2", design)],
        harness.top(design),
        main=building.resource("compiled.cpp"),
        long=True,
        flags=["--no-timing"],
    )
