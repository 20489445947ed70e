"""The schedule, asserted in simulation: each read finds the very word that it is meant to.

Each write labels its address with its tensor and place. A read that comes before its write, or
after an overwrite, finds another label, whatever the values happen to be.
"""

from collections import Counter, defaultdict, deque
from itertools import cycle, product

import numpy as np
import pytest
from amaranth.sim import Simulator
from engine.machines import machine_of, random_machine
from networks import faa_cnn, quantised
from random_graphs import random_quant_graph

from sqnet.graph.network import INPUT
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.lanes import Lanes, ceil_div
from sqnet.hdl.engine.plan.program import RUN
from sqnet.hdl.engine.plan.reader import ADDRESS_AT
from sqnet.hdl.engine.rtl.engine import Engine


class HazardError(AssertionError):
    pass


def window_reads(machine, scan):
    """For each step of a pass, by its loop nest: the (row, column, word) that its lanes need."""
    lanes, (height, width, _) = machine.lanes, scan.work.shape
    rows, columns = scan.window.kernel
    nest = map(range, (height, scan.row_groups, scan.tiles, rows, columns, scan.words))
    for y, group, tile, down, along, word in product(*nest):
        first = tile // scan.run[0] * scan.words if scan.on_array else tile // lanes.beats_per_word
        first -= machine.pipeline.net.leading_words.get(scan.work.head.name, 0)
        row = scan.window.reach(0, y // scan.factors[0])[down]
        xs = range(group * lanes.pixels, min((group + 1) * lanes.pixels, width))
        under = [scan.window.reach(1, x // scan.factors[1])[along] for x in xs]
        inside = 0 <= row < scan.source.height and 0 <= first + word < scan.source_words
        yield [(row, x, first + word) for x in under if inside and 0 <= x < scan.source.width]


def beats_of(machine, shape):
    """The (row, group, beat) of a tensor, in order."""
    groups = ceil_div(shape.width, machine.lanes.pixels)
    return product(
        range(shape.height), range(groups), range(ceil_div(shape.channels, machine.lanes.results))
    )


class Monitor:
    def __init__(self, machine, engine):
        self.machine, self.engine, self.checked = machine, engine, Counter()
        self.scans, self.shapes = machine.pipeline.scans, machine.pipeline.net.shapes
        self.labels = defaultdict(dict)
        self.steps = [cycle(window_reads(machine, scan)) for scan in self.scans]
        self.made = [cycle(beats_of(machine, self.shapes[scan.work.result])) for scan in self.scans]
        self.combined = [cycle(beats_of(machine, scan.work.shape)) for scan in self.scans]
        self.pixels = cycle(np.ndindex(self.shapes[INPUT][:2]))
        # Tags run ahead of the memories' ports.
        self.step_tags = deque([None] * (ADDRESS_AT + LEAD - machine.reader.latency))
        self.side_tags, self.write_tags = deque([None] * 2), deque([None] * (LEAD + 1))

    def cycle(self, ctx):
        engine, stores = self.engine, self.engine.stores
        if (mode := self._delayed(ctx, self.step_tags, engine.reader.o_tag)) is not None:
            self._window_read(ctx, mode)
        if (
            stores.plan.side
            and (mode := self._delayed(ctx, self.side_tags, stores.side_tag)) is not None
        ):
            self._side_read(ctx, mode)
        self._tail_write(ctx, self._delayed(ctx, self.write_tags, stores.i_tag))
        for name, (address, enable) in engine.intake.writes.items():
            if ctx.get(enable):
                self.labels["input", name][ctx.get(address)] = INPUT, *next(self.pixels), 0

    def _delayed(self, ctx, line, tag):
        line.append(ctx.get(tag.mode) if ctx.get(tag.valid) else None)
        return line.popleft()

    def _expect(self, ctx, store, ram, label):
        block = self.engine.intake if store == "input" else self.engine.stores
        labels = self.labels[store, ram]
        depth = {
            "input": self.machine.stores.input,
            "main": self.machine.stores.main,
            "side": self.machine.stores.side,
        }[store].depth
        found = labels.get(ctx.get(block.reads[ram]) if depth > 1 else 0)
        if found != label:
            raise HazardError(f"{store} store: wanted {label}, found {found}")
        self.checked[store] += 1

    def _window_read(self, ctx, mode):
        name = self.scans[mode].work.source
        for row, column, word in next(self.steps[mode]):
            store, word = ("input", 0) if name == INPUT else ("main", word)
            self._expect(
                ctx, store, f"bank{column % self.machine.pipeline.banks}", (name, row, column, word)
            )

    def _side_read(self, ctx, mode):
        name, (row, group, beat) = self.scans[mode].work.side, next(self.combined[mode])
        if name and name not in self.machine.pipeline.net.constants:
            shape = self.shapes[name]
            place = (row, group) if shape.pixels > 1 else (0, 0)
            self._expect(ctx, "side", "side", (name, *place, beat if shape.channels > 1 else 0))

    def _tail_write(self, ctx, mode):
        lanes = self.machine.lanes
        ports = self.engine.stores.writes
        written = [ram for ram in ports if ram[-1].isdigit() or ram == "side"]
        written = [ram for ram in written if ctx.get(ports[ram][1])]
        if not written:
            return
        name, (row, group, beat) = self.scans[mode].work.result, next(self.made[mode])
        for ram in written:
            address = ctx.get(ports[ram][0])
            if ram == "side":
                self.labels["side", ram][address] = name, row, group, beat
                continue
            column = group * lanes.pixels + int(ram.removeprefix("bank")) % lanes.pixels
            beats = ceil_div(self.shapes[name].channels, lanes.results)
            whole = (beat + 1) % lanes.beats_per_word == 0 or beat + 1 == beats
            label = name, row, column, beat // lanes.beats_per_word
            self.labels["main", ram][address] = label if whole else "half a word"


def run_frame(machine, *, stalls, seed=0):
    """How many reads of each store were checked."""
    engine, rng = Engine(machine), np.random.default_rng(seed)
    simulator, monitor = Simulator(engine), Monitor(machine, engine)

    async def bench(ctx):
        for _ in range(40 * machine.timing.interval_cycles):
            ctx.set(engine.i.valid, rng.random() >= stalls)
            ctx.set(engine.o.ready, rng.random() >= stalls)
            monitor.cycle(ctx)
            if ctx.get(engine.o.valid & engine.o.ready & engine.o.p.last):
                return
            await ctx.tick()
        raise AssertionError("the frame never ended")

    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return monitor.checked


@pytest.fixture
def trailing():
    """Every store's rings wrap, within rows."""
    graph = quantised(faa_cnn(5, 8, channels=(2, 2, 2)), weight_bits=4, act_bits=4)
    return machine_of(graph, Lanes(2, 2, 2, 2, paired=True), rows=1 / 2)


@pytest.mark.parametrize("stalls", [0, 0.8])
def test_layers_trail_one_another_with_no_hazard(trailing, stalls):
    assert set(run_frame(trailing, stalls=stalls)) == {"input", "main", "side"}


@pytest.mark.parametrize(
    "seed",
    [*range(4), *(pytest.param(seed, marks=pytest.mark.regression) for seed in range(4, 60))],
)
def test_a_random_schedule_has_no_hazard(seed):
    graph = random_quant_graph(seed, form="image", without={"unfold"})
    assert run_frame(random_machine(graph, seed), stalls=0.5 * (seed % 2), seed=seed)["input"]


def test_a_read_before_its_write_is_noticed(trailing):
    jobs = trailing.schedule.jobs
    jobs[:] = [job._replace(wait=0) if job.unit == RUN else job for job in jobs]
    with pytest.raises(HazardError):
        run_frame(trailing, stalls=0)


@pytest.mark.parametrize("store", ["input", "main"])
def test_an_overwrite_before_the_last_read_is_noticed(trailing, store):
    rings = [ring for (kind, _), ring in trailing.schedule.rings.items() if kind == store]
    max(rings, key=lambda ring: ring.places).places //= 2
    with pytest.raises(HazardError, match=store):
        run_frame(trailing, stalls=0)
