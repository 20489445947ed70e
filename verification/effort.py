"""How much to simulate, worked out from a design's size and never from the clock."""

import math
from dataclasses import dataclass

from sqnet.graph.design import Design
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT
from sqnet.verification.weights import wanted_decisions

#: Rough seconds of one core per cycle: for any design, and for each of its multipliers.
CYCLE_SECONDS = {"verilator": (0.3e-6, 2e-8), "icarus": (100e-6, 8e-6)}
#: At effort 1, a design that is quick gets as many frames as fill this time...
SECONDS = {"verilator": 5.0, "icarus": 12.0}
#: ...but no more than these for each scenario.
MOST_FRAMES = 700
#: The scenarios of synthetic traffic, which share that time.
SCENARIOS = 6
#: With fewer frames than this for each, scenarios take their shortest complete form.
AMPLE_FRAMES = 8
#: What those forms come to, apart from a frame for each decision: in frames, and in loads.
SHORTEST_FRAMES, SHORTEST_LOADS = 16, 4
#: They are left out where they would take longer than this, times the effort...
LONGEST_SECONDS = 120.0
#: ...except under Verilator from effort 1 up, which has this.
LONGEST_DEFAULT_SECONDS = 3600.0
#: ...and never where they take less than this.
BRIEF_SECONDS = 5.0
#: In one sample, so that the harness's 31-bit counters last a run of several.
MOST_CYCLES = 500_000_000
#: Verilator's unoptimised builds are about this much slower, and save about `SECONDS`.
UNOPTIMISED = 10


@dataclass(frozen=True)
class Allowance:
    #: Data samples to run whole. With none, the first rows of one are run.
    samples: int
    #: Whether every scenario is run, on whole frames.
    complete: bool
    #: Frames for each scenario of synthetic traffic, and cycles, which is what counts where
    #: resets or writes cost more than frames.
    frames: int
    scenario_cycles: int
    #: Rough totals.
    cycles: int
    seconds: float

    @classmethod
    def of(
        cls, design: Design, sim: str, effort: float, available: int, samples: int | None
    ) -> "Allowance":
        """``available`` data samples, of which the user may have asked for ``samples``."""
        cycle, frame = cycle_seconds(design, sim), _frame_cycles(design)
        limit = longest_seconds(sim, effort) / cycle
        complete = shortest_cycles(design) <= limit and frame <= MOST_CYCLES
        budget = effort * SECONDS[sim] / cycle
        frames = int(min(budget / frame / SCENARIOS, effort * MOST_FRAMES))

        if samples is not None and frame > MOST_CYCLES:
            raise InputError(
                f"a sample takes {frame:,} cycles, past the limit of {MOST_CYCLES:,} for a whole "
                "one; give the design more multipliers, or leave out --samples"
            )
        if samples is None and complete:
            samples = max(int(2 * budget / frame / SCENARIOS), 2)
        elif samples is None:
            shows_early = first_rows_cycles(design) < frame
            samples = 0 if shows_early and frame > min(limit, MOST_CYCLES) else 1
        samples = min(samples, available)

        cycles = samples * frame
        if complete:
            cycles += max(SCENARIOS * frames * frame, shortest_cycles(design))
        elif not samples:
            cycles = first_rows_cycles(design)
        return cls(samples, complete, frames, int(budget / SCENARIOS), cycles, cycles * cycle)

    @property
    def ample(self) -> bool:
        return self.frames >= AMPLE_FRAMES

    @property
    def long(self) -> bool:
        return is_long(self.seconds)


def is_long(seconds: float) -> bool:
    """Whether Verilator's model is worth optimising, for so much work."""
    return seconds * UNOPTIMISED > SECONDS["verilator"]


def cycle_seconds(design: Design, sim: str) -> float:
    base, each = CYCLE_SECONDS[sim]
    return base + each * (design.details.hardware or {}).get("multipliers", 0)


def load_cycles(design: Design) -> int:
    """To write all of the weights."""
    if not design.weight_map:
        return 0
    return sum(map(design.graph.parameters, design.graph.nodes)) + design.timing.startup_cycles


def shortest_cycles(design: Design) -> int:
    """Of the shortest run of every scenario."""
    frames = SHORTEST_FRAMES + len(wanted_decisions(design.graph))
    return frames * _frame_cycles(design) + SHORTEST_LOADS * load_cycles(design)


def complete_effort(design: Design) -> float:
    """An effort at which Verilator runs every scenario."""
    seconds = shortest_cycles(design) * cycle_seconds(design, "verilator")
    return math.ceil(seconds / LONGEST_DEFAULT_SECONDS)


def first_rows_cycles(design: Design) -> int:
    """About when each tensor ahead of a whole-image window has shown its first row.

    A core may take in all of a sample before it begins.
    """
    graph, rows = design.graph, dict.fromkeys(design.graph.shapes, 0)
    for layer in reversed(graph.nodes):
        if graph.shapes[layer.name].height > 1:
            last_row = max(rows[layer.name], 1) - 1
            for name in layer.inputs:
                rows[name] = max(rows[name], layer.op.reach(0, last_row)[-1] + 1)
    # Where there is no such tensor, nothing shows until all of the sample is done.
    share = min(rows[INPUT] / graph.input_shape.height, 1) or 1
    timing = design.timing
    return timing.startup_cycles + design.input_beats + math.ceil(share * timing.latency_cycles)


def _frame_cycles(design: Design) -> int:
    # Gaps and stalls matter beside a short interval.
    return design.timing.interval_cycles + 2


def longest_seconds(sim: str, effort: float) -> float:
    """The most that the scenarios may take, or a board's top, before they are left out."""
    is_default = sim == "verilator" and effort >= 1
    return max(effort * (LONGEST_DEFAULT_SECONDS if is_default else LONGEST_SECONDS), BRIEF_SECONDS)
