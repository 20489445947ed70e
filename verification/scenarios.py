"""What `sqnet verify` sends. Each scenario yields runs of `Traffic`, with a reset between them.

Each has a shortest form of two or three frames that still does all that its name says, and goes
on from there as far as the allowance lets it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from sqnet.graph.design import Design
from sqnet.verification import effort, vectors, weights
from sqnet.verification.effort import Allowance
from sqnet.verification.traffic import FOREVER, Traffic

#: The most tensor values in one run, which bounds memory and the size of the logs.
RUN_VALUES = 1 << 21
#: The share of the frames in synthetic traffic that are data samples.
DATA_SHARE = 0.3
#: Samples to choose from or to piece together, of each kind.
POOL = 12

Runs = Iterator[Traffic]


@dataclass(frozen=True, eq=False)
class Stage:
    design: Design
    allowance: Allowance
    #: The data as input codes, and the number of each sample in it.
    codes: np.ndarray
    ids: np.ndarray
    rng: np.random.Generator

    def traffic(self, **options: Any) -> Traffic:
        return Traffic(self.design, seed=self.rng, **options)

    def opening(self, **options: Any) -> Traffic:
        """A shortest form's first run: on weights of its own, if those cost less than a frame."""
        design, run = self.design, self.traffic(**options)
        if design.weight_map and effort.load_cycles(design) < design.timing.interval_cycles:
            run.load(weights.styled(design.graph, ["varied"], self.rng))
        return run

    def data_and_noise(self, count: int) -> np.ndarray:
        chosen = self.codes[self.rng.integers(len(self.codes), size=count)]
        noise = vectors.noise(self.design.graph, count, self.rng)
        return np.where(self.rng.random((count, 1, 1, 1)) < DATA_SHARE, chosen, noise)

    def mixed(self, count: int) -> np.ndarray:
        """Frames to send. Where there are few, each large one has a little of everything."""
        if self.allowance.ample or self.design.input_beats < POOL * vectors.PATCH**2:
            return self.data_and_noise(count)
        pool = [self.data_and_noise(POOL), vectors.extremes(self.design.graph, POOL, self.rng)]
        return vectors.patchwork(np.concatenate(pool), count, self.rng)

    def groups(self, count: int) -> list[np.ndarray]:
        """The numbers below ``count``, in groups small enough for one run."""
        values = sum(shape.size for shape in self.design.graph.shapes.values())
        size = max(RUN_VALUES // values, 2)
        return np.split(np.arange(count), range(size, count, size))

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, max(low, high) + 1))


def samples(stage: Stage) -> Runs:
    """The data, back to back on the power-up weights, with exact latency and interval."""
    codes, ids = stage.codes, stage.ids
    if not stage.allowance.samples:
        run = stage.traffic().send(codes[:1], ids=ids[:1])
        yield run.interrupt_after(effort.first_rows_cycles(stage.design))
        return
    for rows in stage.groups(stage.allowance.samples):
        run = stage.traffic().send(codes[rows], ids=ids[rows])
        if len(rows) == 1 and stage.design.input_beats > 1:  # One more beat shows the interval.
            run.send(codes[rows], beats=1, last=False, ids=ids[rows])
        yield run


def corners(stage: Stage) -> Runs:
    """Extreme codes, worst-case sums, and both sides of breakpoints and decisions."""
    graph, rng = stage.design.graph, stage.rng
    if not stage.allowance.ample:
        pool = vectors.extremes(graph, 3 * POOL, rng)
        is_large = stage.design.input_beats >= POOL * vectors.PATCH**2
        yield stage.traffic().send(vectors.patchwork(pool, 1, rng) if is_large else pool[:3])
        return
    for rows in stage.groups(stage.allowance.frames):
        extremes = vectors.extremes(graph, max(len(rows) // 3, 3), rng)
        pool = np.concatenate([extremes, stage.mixed(len(rows) + 4)])
        edges = vectors.edges(graph, pool, max(len(rows) - len(extremes), 2), rng)
        codes = np.concatenate([extremes, edges])
        yield stage.traffic().send(codes, ids=rows[0] + np.arange(len(codes)))


def traffic(stage: Stage) -> Runs:
    """Gaps and stalls, light and heavy; a stall that fills the core and a gap that empties it."""
    design, count = stage.design, stage.allowance.frames
    timing, beats = design.timing, design.output_beats
    # Enough samples to fill a pipeline twice over, and a stall in which all of them could finish.
    depth = 2 * ((timing.latency_cycles - 1) // timing.interval_cycles) + 2
    hold = timing.latency_cycles + timing.interval_cycles + 3

    def frames(run: Traffic, rows: np.ndarray) -> Traffic:
        # A one-beat sample may end a packet or not; its result must say the same.
        last = (stage.rng.random(len(rows)) < 0.5) | (design.input_beats > 1)
        return run.send(stage.mixed(len(rows)), last=last, ids=rows)

    if not stage.allowance.ample:
        once = {"hold_at": stage.between(0, beats // 2), "hold_every": FOREVER}
        run = stage.opening(gaps=0.1, stalls=0.7, hold=timing.latency_cycles + 3, **once)
        yield frames(frames(run, np.arange(1)).pause(1), np.arange(1, depth))
        return
    modes: list[dict[str, Any]] = [
        {"gaps": 0.5, "stalls": 0.9},
        {"gaps": 0.2, "stalls": 0.3},
        {"stalls": 0.9},
        {"gaps": 0.9, "hold": 1, "hold_every": 1},
    ]
    if beats > 1:
        modes.append({"hold": hold // 4, "hold_every": beats // 3 + 1})
    for mode in modes:
        for rows in stage.groups(max(count // len(modes) // 2, 2)):
            yield frames(stage.traffic(**mode), rows)
    yield frames(stage.traffic(hold=hold), np.arange(depth + 1))
    yield stage.traffic().send(stage.mixed(1)).pause(hold).send(stage.mixed(1))


def resets(stage: Stage) -> Runs:
    """Resets in mid-frame, in mid-calculation and with a result waiting.

    Every run compares all that it sees, and so shows that the reset before it left nothing behind.
    """
    design, allowance = stage.design, stage.allowance
    timing, beats = design.timing, design.input_beats
    depth = (timing.latency_cycles - 1) // timing.interval_cycles + 1
    affordable = allowance.scenario_cycles // (
        3 * timing.startup_cycles + 5 * timing.latency_cycles
    )

    def begin() -> Traffic:
        return stage.traffic().pause(stage.between(0, 2), reset=True)

    for _ in range(max(min(affordable, allowance.frames // 8), 1)):
        if beats > 1:
            run = begin().send(stage.mixed(1)) if allowance.ample else stage.opening()
            run.send(stage.mixed(1), beats=stage.between(1, beats - 1), last=False)
            yield run.pause(stage.between(0, timing.interval_cycles // beats)).interrupt()

        waiting = stage.between(0, design.output_beats - 1)
        yield begin().send(stage.mixed(1)).interrupt_at(waiting, stage.between(1, 4))

        if allowance.ample:
            run, longest = begin().send(stage.mixed(depth + 1)), timing.latency_cycles
        else:
            run, longest = begin().send(stage.mixed(depth)), timing.latency_cycles // 4
        # As likely in the first few cycles after the last beat as in any later octave.
        yield run.pause(int((longest + 1) ** stage.rng.random()) - 1).interrupt()
    yield stage.traffic().send(stage.mixed(1))


def framing(stage: Stage) -> Runs:
    """Frames whose ``tlast`` is early or missing, each followed in time by a good one."""
    beats = stage.design.input_beats
    good, missing = (beats, True), (beats, False)

    def early() -> tuple[int, bool]:
        return stage.between(1, beats - 1), True

    def sending(run: Traffic, frames: list[tuple[int, bool]]) -> Traffic:
        sent, last = map(np.array, zip(*frames, strict=True))
        return run.send(stage.mixed(len(frames)), beats=sent, last=last)

    if not stage.allowance.ample:
        # All of a frame without its tlast is specified, so it shows recovery from the one before.
        yield sending(stage.opening(stalls=0.3), [early(), missing, good])
        return
    frames = [early(), good, missing, good, (1, True), (beats - 1, True), missing, missing]
    for _ in range(stage.allowance.frames - len(frames)):
        frames.append([good, missing, early()][stage.between(0, 2)])
    for rows in stage.groups(len(frames)):
        yield sending(stage.traffic(gaps=0.1, stalls=0.3), [*(frames[row] for row in rows), good])


def decisions(stage: Stage) -> Runs:
    """Each class or label decided both ways: by weights that force it, or else by chosen inputs."""
    graph = stage.design.graph
    wanted = weights.wanted_decisions(graph)
    if stage.design.weight_map:
        inputs = stage.mixed(len(wanted))[:, None]
        forced = [weights.forcing(graph, *pair) for pair in zip(inputs, wanted, strict=True)]
        loaded = None
        for rows in stage.groups(len(wanted)):
            run = stage.traffic()
            for row in rows:
                chosen = forced[row] or graph
                run.load(chosen, over=loaded).send(inputs[row])
                loaded = chosen
            yield run
        if all(forced):
            return
    count = max(len(stage.groups(POOL * len(wanted) + stage.allowance.frames)[0]), POOL)
    pool = [stage.codes[:count], stage.mixed(count), vectors.extremes(graph, count, stage.rng)]
    codes = vectors.deciding(graph, np.concatenate(pool))
    for rows in stage.groups(len(codes)):
        run = stage.traffic()
        yield (run.load(graph) if stage.design.weight_map else run).send(codes[rows])


def reloads(stage: Stage) -> Runs:
    """Other weights, written while samples queue on both sides, and kept through a reset."""
    design, graph, rng = stage.design, stage.design.graph, stage.rng
    sets = weights.weight_sets(graph, rng)
    if not stage.allowance.ample:
        varied, highest = next(sets), next(sets)
        brightest = np.full((1, *graph.input_shape), graph.input_format.max)
        yield stage.traffic().load(highest).send(brightest).load(varied).send(stage.mixed(1))
        yield stage.traffic().send(stage.mixed(1))
        return
    frames = 2 * stage.allowance.frames
    cycles = effort.load_cycles(design) + 2 * design.timing.interval_cycles
    # With more frames to spend, both the loads and the frames on each grow.
    loads = max(min(stage.allowance.scenario_cycles // cycles, int(2 + frames**0.6)), 3)
    each = len(stage.groups(max(frames // (2 * loads), 2))[0])
    for index, other in enumerate(islice(sets, loads)):
        run = stage.traffic(gaps=(0, 0, 0.2)[index % 3], stalls=(0, 0.5)[index % 2])
        if index % 4 < 2:  # On the weights from before the reset.
            run.send(stage.mixed(1))
        extreme = vectors.extremes(other, max(each // 4, 3), rng)[1:]
        codes = np.concatenate([stage.mixed(max(each - len(extreme), 1)), extreme])
        yield run.load(other).send(codes[:each])


#: In running order. Those that change the weights come last.
SCENARIOS: dict[str, Callable[[Stage], Runs]] = {
    scenario.__name__: scenario
    for scenario in (samples, corners, traffic, resets, framing, decisions, reloads)
}


def applying(design: Design) -> list[str]:
    """The scenarios that ``design`` has a use for."""
    applies = {
        "framing": design.input_beats > 1,
        "decisions": design.ports.label.count > 0,
        "reloads": design.weight_map is not None,
    }
    return [name for name in SCENARIOS if applies.get(name, True)]


def runs(
    name: str, design: Design, allowance: Allowance, codes: np.ndarray, ids: np.ndarray, seed: int
) -> Runs:
    """One scenario's runs, which are the same whichever others are played."""
    rng = np.random.default_rng([seed, list(SCENARIOS).index(name)])
    return SCENARIOS[name](Stage(design, allowance, codes, ids, rng))
