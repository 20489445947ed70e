"""Each block by itself, in Amaranth's simulator: its values, and the latency that it states."""

from itertools import product as combinations

import numpy as np
import pytest
from amaranth import Signal
from amaranth.sim import Simulator
from engine.machines import machine_of
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import SIGMOID, Builder, quantised
from random_graphs import ACTIVATIONS, random_quant_graph

from sqnet.constraints.families import family
from sqnet.golden import reference
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Add, Mul, Shape, Window
from sqnet.hdl.engine.plan import ends
from sqnet.hdl.engine.plan.bench import LEAD
from sqnet.hdl.engine.plan.fabric import READ_LATENCY, Fabric, Ram
from sqnet.hdl.engine.plan.lanes import Lanes
from sqnet.hdl.engine.plan.products import Product
from sqnet.hdl.engine.plan.program import EMIT, FETCH, HALT, RUN, Job, Program
from sqnet.hdl.engine.rtl.array import Array
from sqnet.hdl.engine.rtl.builder import Builder as Wires
from sqnet.hdl.engine.rtl.builder import tag_layout
from sqnet.hdl.engine.rtl.emitter import Decider, Emitter
from sqnet.hdl.engine.rtl.finishing import Activator, Requantiser
from sqnet.hdl.engine.rtl.intake import Intake
from sqnet.hdl.engine.rtl.parameters import Parameters
from sqnet.hdl.engine.rtl.products import product
from sqnet.hdl.engine.rtl.reader import Reader
from sqnet.hdl.engine.rtl.sequencer import UNITS, Sequencer
from sqnet.hdl.engine.rtl.stores import Stores
from sqnet.hdl.engine.rtl.tail import Combiner, Reducer
from sqnet.hdl.lib.words import shape_of

FABRIC = Fabric(family("xc7"), 150)
RNG = np.random.default_rng


def simulate(block, bench):
    simulator = Simulator(block)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def replay(block, feeds, watched, cycles):
    """Each feed is (ports, their values by cycle, the first cycle). Gives (cycles, watched)."""
    seen = []

    async def bench(ctx):
        for cycle in range(cycles):
            for ports, rows, start in feeds:
                if 0 <= cycle - start < len(rows):
                    for port, value in zip(ports, rows[cycle - start], strict=True):
                        ctx.set(port, value if isinstance(value, dict) else int(value))
            seen.append([ctx.get(port) for port in watched])
            await ctx.tick()

    simulate(block, bench)
    return np.array(seen, object)


def tagged(port, tags, start=0):
    return [port], [*([{"valid": 1} | tag] for tag in tags), [{}]], start


def through(block, tags, rows, *more):
    """What a block of the tail gives for each row, exactly its latency later."""
    feeds = [tagged(block.i_tag, tags), (block.i, rows, LEAD), *more]
    return replay(block, feeds, block.o, LEAD + block.latency + len(rows))[-len(rows) :]


def layout(machine):
    return tag_layout(machine.pipeline.scans)


def codes(rng, fmt, size):
    """A third of them extreme."""
    extreme = rng.choice([fmt.min, fmt.max], size)
    return np.where(rng.random(size) < 1 / 3, extreme, rng.integers(fmt.min, fmt.max + 1, size))


@pytest.fixture(scope="module")
def gated():
    """Three pixels wide, with a convolution, a sum, a gate and a mean."""
    b = Builder((2, 3, 4))
    x = b.linear(INPUT, 4, Window((2, 1), pads=(1, 0, 0, 0)))
    y = b.add(Add(), x, b.linear(x, 4))
    b.linear(b.mean(b.add(Mul(), y, b.linear(y, 4, activation=SIGMOID))), 2)
    return machine_of(
        quantised(b.graph(), input_bits=6, weight_bits=5, act_bits=7),
        Lanes(4, 4, 2, 2, paired=True),
        rows=2,
    )


@pytest.mark.parametrize("hard", [0, 1])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        (Format(5, 0), Format(4, 0, signed=False)),
        (Format(25, 0), Format(24, 0, signed=False)),
        (Format(31, 0, signed=False), Format(30, 0)),
    ],
)
def test_a_product_is_exact_in_dsps_and_in_luts(a, b, hard):
    addend, out = Format(7, 0), Format(a.bits + b.bits + 2, 0)
    plan, builder = Product("unit", a, b, addend, out, 1, hard, FABRIC), Wires(FABRIC)
    ports = [Signal(shape_of(fmt)) for fmt in (a, b, addend)]
    result = builder.wire(product(builder, plan, 0, *ports), "result")
    rows = np.stack([codes(RNG(i), fmt, 512) for i, fmt in enumerate((a, b, addend))], 1).astype(
        object
    )
    if a.bits < 8:
        rows[:, :2] = list(combinations(range(a.min, a.max + 1), range(b.min, b.max + 1)))
    got = replay(builder.m, [(ports, rows, 0)], [result], len(rows) + plan.latency)
    assert got[plan.latency :, 0].tolist() == (rows[:, 0] * rows[:, 1] + rows[:, 2]).tolist()


@pytest.mark.parametrize(
    "feature", sorted(ACTIVATIONS | {"per_channel", "two_offsets", "ties_to_even"})
)
def test_the_requantiser_and_the_activator_finish_totals_as_golden_does(feature):
    graph = random_quant_graph(5, form="dense", having={feature}, without={"add", "mul", "concat"})
    machine, rng = machine_of(graph, Lanes(1, 1, 1, 1, paired=False)), RNG(0)
    finisher, net = machine.pipeline.stages[0].finisher, machine.pipeline.net
    tags, rows, wanted = [], [], []
    for mode, finish in enumerate(finisher.finishes):
        channels = machine.pipeline.passes[mode].shape.channels
        totals = rng.integers(finish.least, finish.most + 1, (24, channels))
        totals = (totals >> np.arange(24)[:, None] // 2).clip(finish.least, finish.most)
        wanted += reference.finish(net, finish.layer, totals).ravel().tolist()
        rows += (totals.reshape(-1, 1) + finisher.addends[mode]).tolist()
        tags += [{"mode": mode, "beat": beat} for beat in range(channels)] * 24
    got = through(Requantiser(finisher.requantiser, layout(machine)), tags, rows)
    if finisher.activator:
        got = through(Activator(finisher.activator, layout(machine)), tags, got)
    assert got[:, 0].tolist() == wanted


def test_the_combiner_adds_multiplies_or_passes(gated):
    path, rng = gated.pipeline, RNG(0)
    block = Combiner(path.stages[1].former, layout(gated))
    for mode, work in enumerate(path.passes):
        own = codes(rng, work.head.out, (9, 4))
        side = codes(rng, path.net.formats[work.side] if work.side else block.plan.side, (9, 4))
        operands = (own, side) if work.side_index else (side, own)
        wanted = reference.total(path.net, work.combine, *operands) if work.combine else own
        assert (
            through(block, [{"mode": mode}] * 9, own, (block.side, side, LEAD)).tolist()
            == wanted.tolist()
        )


def test_the_reducer_sums_the_pixels_of_the_image_and_no_others(gated):
    block = Reducer(gated.pipeline.stages[2].former, layout(gated))
    mode = block.plan.fields["reduces"].index(1)
    # Rows, groups, cycles of a group, pixel lanes and channel lanes.
    values = codes(RNG(0), gated.pipeline.passes[mode].combine.out, (2, 2, 4, 2, 2))
    tags = [
        {
            "valid": int(beat < 2),
            "mode": mode,
            "beat": beat % 2,
            "first_group": int(row == group == 0),
            "row_end": group,
        }
        for row, group, beat in np.ndindex(2, 2, 4)
    ]
    wanted = values[:, 0, :2].sum(axis=(0, 2)) + values[:, 1, :2, 0].sum(axis=0)
    got = through(block, tags, values.reshape(-1, 4))[-4:-2]
    assert got.tolist() == (wanted + block.plan.addends[mode]).tolist()


@pytest.mark.parametrize(("paired", "hard"), [(True, {}), (True, {"array": 3}), (False, {})])
def test_the_array_sums_a_tile(gated, paired, hard):
    machine, rng = machine_of(gated.graph, gated.lanes._replace(paired=paired), hard=hard), RNG(0)
    block, lanes, size = (
        Array(machine.pipeline.array, layout(machine)),
        machine.lanes,
        2 if paired else 1,
    )
    x, w = (
        codes(rng, machine.graph.input_format, (2, 2, 4)),
        codes(rng, block.plan.weight, (2, 4, 4)),
    )
    bias = -(w[:, ::2] * w[:, 1::2]).sum(axis=(0, 1)) if paired else np.zeros(4, int)
    end = LEAD + 1 + block.latency
    feeds = [
        tagged(block.i_tag, [{}, {"tile_end": 1, "group_end": 1}]),
        (block.i, x.reshape(2, -1), LEAD),
        (block.biases, bias.reshape(2, 2), end - 1),
    ]
    for cell in range(lanes.cells):
        bank = w[:, cell * size : (cell + 1) * size].swapaxes(1, 2).reshape(2, -1)
        feeds.append((block.weights[cell], bank, LEAD + cell))
    wanted = np.einsum("spi,sio->po", x, w).reshape(2, 2, 2).swapaxes(0, 1).reshape(2, 4)
    assert replay(block, feeds, block.o, end + 2)[end:].tolist() == wanted.tolist()


def test_the_parameters_give_each_step_its_weights(gated):
    block = Parameters(gated.pipeline.parameters, layout(gated))
    weight = gated.graph.nodes[0].op.weight[:, 0]
    feeds = [tagged(block.step, [{}, {"group_end": 1}] * 2)]
    for cell, ports in enumerate(block.weights):
        got = replay(block, feeds, ports, block.latency + cell + 4)[-4:]
        wanted = weight[:, 2 * cell : 2 * cell + 2].swapaxes(1, 2).reshape(2, -1)
        assert got.tolist() == wanted.tolist() * 2


def test_the_reader_gives_each_lane_its_window_with_padding(gated):
    block, fmt = Reader(gated.reader, layout(gated)), gated.graph.input_format
    image, seen = codes(RNG(0), fmt, (2, 4, 4)), []
    words = ((image % (1 << fmt.bits)) << np.arange(4) * fmt.bits).sum(axis=-1).reshape(4, 2)

    async def bench(ctx):
        asked = [[0, 0]] * READ_LATENCY
        for cycle in range(1 + block.latency + 8):
            for port, value in (
                (block.job.start, cycle == 0),
                (block.job.count, 4),
                (block.fresh, 1),
            ):
                ctx.set(port, value)
            asked.append([ctx.get(address) for address in block.addresses])
            for bank, address in enumerate(asked.pop(0)):
                ctx.set(block.input_words[bank], int(words[address % 4, bank]))
            seen.append([ctx.get(port) for port in block.o])
            await ctx.tick()

    simulate(block, bench)
    padded = np.pad(image, ((1, 0), (0, 0), (0, 0)))
    for got, (row, group, tap) in zip(seen[-8:], np.ndindex(2, 2, 2), strict=True):
        wanted = padded[row + tap, 2 * group : min(2 * group + 2, 3)].ravel().tolist()
        assert got[: len(wanted)] == wanted


def test_the_stores_give_back_what_the_tail_wrote(gated):
    block, first = (
        Stores(gated.stores, layout(gated), gated.pipeline.finished),
        gated.graph.nodes[0],
    )
    values, bits = codes(RNG(0), first.out, (2, 2, 2)), block.plan.main.long.bits
    tags = [{"opens": 1, "first_group": 1}, {"beat": 1, "group_end": 1}]
    asked, base = LEAD + 1 + block.latency, block.plan.main_regions[first.name].base
    feeds = [
        tagged(block.i_tag, tags),
        (block.i, values.reshape(2, 4), LEAD),
        (block.addresses, [[base] * 2], asked),
    ]
    pixels = values.swapaxes(0, 1).reshape(2, 4).astype(object) % (1 << bits)
    wanted = (pixels << np.arange(4) * bits).sum(axis=1)
    assert (
        replay(block, feeds, block.words, asked + READ_LATENCY + 1)[-1].tolist() == wanted.tolist()
    )


def test_the_intake_packs_the_pixels_under_a_window():
    packing = ends.Packing(Shape(1, 5, 1), Window((1, 3), (1, 2), (0, 1, 0, 1)))
    block = Intake(ends.Intake(packing, Format(4, 0, zero=7), 1, Ram(3, 12, FABRIC), 3), 8)
    feeds = [
        ([block.job.start, block.job.count, block.i.valid], [[1, 3, 1], [0, 0, 1]], 0),
        ([block.i.p.data, block.i.p.last], [[pixel, pixel == 5] for pixel in range(1, 6)], 2),
        (block.addresses, [[0], [1], [2]], 9),
    ]
    got = replay(block, feeds, [*block.words, block.bad, block.job.busy], 12 + READ_LATENCY)
    assert got[-3:].tolist() == [[0x217, 0, 0], [0x432, 0, 0], [0x754, 0, 0]]


@pytest.mark.parametrize(
    ("count", "lanes", "threshold", "ranks"), [(7, 3, 0, True), (2, 1, 2, True), (5, 2, -1, False)]
)
def test_the_decider_ranks_or_tests(count, lanes, threshold, ranks):
    block = Decider(ends.Decider(count, lanes, Format(3, 0), threshold, ranks, FABRIC))
    beats = -(-count // lanes)
    values = codes(RNG(0), Format(3, 0), (60, beats * lanes))
    feeds = [([block.valid], [[1]], 0), (block.i, values.reshape(-1, lanes), 0)]
    got = replay(block, feeds, [block.label], 60 * beats + block.latency)
    real = values[:, :count]
    wanted = ((real > threshold) << np.arange(count)).sum(axis=1)
    if ranks:
        wanted = (real + threshold * (np.arange(count) == 0)).argmax(axis=1)
    assert got[beats - 1 + block.latency :: beats, 0].tolist() == wanted.tolist()


def test_the_emitter_sends_each_pixel_once_under_backpressure():
    lanes = Lanes(1, 1, 2, 1, paired=False)
    block = Emitter(ends.Emitter(Shape(2, 3, 2), Format(4, 0), lanes, 4, 6, FABRIC))
    pixels = RNG(0).integers(256, size=(2, 4))
    beats = [
        [1, beat, *(group >> 4 * beat) % 16] for group in pixels.reshape(4, 2) for beat in (0, 1)
    ]
    ready = RNG(1).random((40, 1)) < 0.4
    feeds = [
        ([block.valid, block.group_end, *block.i], [*beats, [0] * 4], 0),
        ([block.job.start, block.job.count], [[1, 6], [0, 0]], 8),
        ([block.o.ready], ready, 0),
    ]
    got = replay(block, feeds, [block.o.valid, block.o.payload, block.last], 40)
    taken = got[(got[:, 0] == 1) & ready[:, 0], 1:]
    assert got[:, 0].tolist().index(1) == 9 + block.latency
    assert taken.tolist() == [[pixel, int(i == 5)] for i, pixel in enumerate(pixels[:, :3].ravel())]


JOBS = st.tuples(st.sampled_from(list(UNITS)), st.integers(1, 3), st.integers(0, 2)).map(
    lambda job: Job(*job)
)


def repeated(parts):
    runs = st.lists(st.tuples(parts, st.integers(1, 4)), min_size=1, max_size=2)
    return runs.map(lambda found: [job for body, count in found for job in body * count])


@given(repeated(repeated(st.lists(JOBS, min_size=1, max_size=3))))
@settings(max_examples=15)
def test_the_sequencer_replays_the_jobs_that_were_folded(jobs):
    jobs = [*jobs, Job(RUN, 1), Job(FETCH, 1), Job(EMIT, 1)]
    block = Sequencer(Program([*jobs, Job(HALT, 1)], FABRIC))
    ports = [getattr(block, name) for name in UNITS.values()]
    watched = [signal for port in ports for signal in (port.start, port.count)]
    seen = replay(block, [], watched, 6 * len(jobs) + 20).reshape(-1, 3, 2)
    cycles, units = np.nonzero(seen[..., 0])
    waits = np.diff(cycles, prepend=block.latency - 4) - 4
    assert list(map(Job, units, seen[cycles, units, 1], waits)) == jobs


def test_rows_of_repeated_jobs_fold_to_a_few_instructions():
    row = [Job(FETCH, 8), *[Job(RUN, 1), Job(RUN, 1, 3, 1)] * 32]
    assert len(Program([*row * 128, Job(HALT, 1)], FABRIC).table.codes) == 4
