"""The test bench of a design: for `sqnet verify`, and for users' own cocotb tests."""

import os
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import Timer

from sqnet.golden.fixed import encode
from sqnet.graph.design import Design
from sqnet.verification import harness, runner, tools
from sqnet.verification.harness import Trace
from sqnet.verification.judge import Judge, Outcome
from sqnet.verification.traffic import Traffic

DESIGN_VARIABLE = "SQNET_DESIGN"
#: A user's own tests are taken to be long where a sample has this many cycles.
LONG_INTERVAL = 10_000


class Bench:
    """Plays `Traffic` into the core, and checks all that it does. Each run follows a reset."""

    # The core keeps its weights from one cocotb test to the next, so the class keeps the judge.
    _judge: Judge | None = None

    def __init__(self, dut: Any) -> None:
        Bench._judge = self.judge = Bench._judge or Judge(Design.load(os.environ[DESIGN_VARIABLE]))
        self.dut, self.design = dut, self.judge.design
        self.rng = np.random.default_rng(cocotb.RANDOM_SEED)

    def encode(self, samples: np.ndarray) -> np.ndarray:
        """Raw rows, or (samples, height, width, channels) images, as input codes."""
        graph = self.design.graph
        x = self.design.model.standardise(np.reshape(samples, (len(samples), *graph.input_shape)))
        return encode(x, graph.input_format, graph.rounding)

    def traffic(self, *, gaps: float = 0.0, stalls: float = 0.0, hold: int = 0) -> Traffic:
        return Traffic(self.design, gaps=gaps, stalls=stalls, hold=hold, seed=self.rng)

    async def run(self, traffic: Traffic) -> Outcome:
        """Raises `Failure` at any difference from the golden model or from the ports' rules."""
        Path(harness.STEPS).write_bytes(traffic.script())
        await Timer(1, "ns")  # Past the harness's initial values, and off the clock's edge.
        self.dut.go.value = not self.dut.done.value
        await self.dut.done.value_change
        return self.judge.check(traffic, Trace.read(Path(), self.design))


def build(
    design: Design, sim: str | None = None, *, long: bool = False, window: range | None = None
) -> runner.Build:
    """The Verilog that is in the design's folder, inside the harness."""
    # A waveform needs simulated time, which stands still while compiled code toggles the clock.
    compiled_clock = tools.find(sim).name == "verilator" and window is None
    around = harness.verilog(design, compiled_clock=compiled_clock, window=window)
    return runner.build(
        [*design.source_paths, around],
        harness.top(design),
        sim=sim,
        long=long,
        visible=harness.CONTROLS,
        trace=window is not None,
        compiled_clock=compiled_clock,
    )


def simulate(
    design: Design | str | Path, test_module: str | Path, *, sim: str | None = None, seed: int = 0
) -> runner.Results:
    """Run cocotb tests that use `Bench`, from a module's name or `Path`. A failure raises."""
    design = Design.load(design)
    model = build(design, sim, long=design.timing.interval_cycles > LONG_INTERVAL)
    return model.run(test_module, env={DESIGN_VARIABLE: str(design.folder.absolute())}, seed=seed)
