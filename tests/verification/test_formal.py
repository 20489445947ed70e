"""The stream blocks, proved at widths small enough to be quick; and broken ones, refuted."""

import numpy as np
import pytest
from amaranth import Cat, Signal
from networks import model_of

from sqnet.delivery import write_design
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Linear, Shape, Window
from sqnet.graph.outputs import Classes, Values
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.hdl.board.adapters import Gather, Scatter
from sqnet.hdl.board.emitted import EmittedCore
from sqnet.hdl.datapath import control, core
from sqnet.hdl.planning import Hardware, plan
from sqnet.verification.formal import Contract, prove

WORD = Format(2, 0)
LONG = pytest.mark.regression


def copier(pixels, *, as_map):
    """A network whose scores are its inputs: in one beat, or in a beat for each."""
    count = 1 if as_map else pixels
    weight = np.eye(count, dtype=np.int64).reshape(1, count, 1, count)
    op = Linear(weight, np.zeros(count, np.int64), Window((1, count)))
    layer = Layer("copy", op, (INPUT,), out=WORD, weight_format=WORD, bias_format=WORD)
    kind = Values() if as_map else Classes()
    return QuantGraph(Shape(1, pixels, 1), (layer,), kind, input_format=WORD)


def prove_core(folder, pixels, hardware, *, as_map=False):
    """The emitted Verilog of a `copier`."""
    graph = copier(pixels, as_map=as_map)
    design = write_design(model_of(graph), plan(graph, hardware), folder)
    ports, timing = design.ports, design.timing

    def matches(sent, got):
        beats = [got.data.word_select(n, ports.output_bits) for n in range(design.output_beats)]
        *early, flagged = (beat[ports.bad_frame.offset] for beat in beats)
        if pixels == 1:
            right = ~flagged & (got.last == sent.last)
        else:
            right = got.last & ~got.short & ~Cat(early).any()
            right &= flagged == (sent.short | ~sent.last)
        if hardware.weights == "constant":  # Otherwise the prover may write any weights.
            scores = Cat(beat[ports.scores.offset : ports.scores.end] for beat in beats)
            values = Cat(sent.data.word_select(i, 8)[: WORD.bits] for i in range(pixels))
            right &= sent.short | (scores == values)
        return right

    capacity = 2 * timing.latency_cycles + 2 if hardware.pipeline else 1
    patience = timing.interval_cycles + max(timing.latency_cycles, timing.startup_cycles)
    contract = Contract(matches, capacity, patience, pixels, design.output_beats)
    return prove(EmittedCore(design), contract, design.source_paths)


@pytest.mark.parametrize(
    ("pixels", "hardware"),
    [
        pytest.param(1, Hardware(weights="constant"), id="one cycle"),
        pytest.param(1, Hardware(), id="one cycle, reloadable"),
        pytest.param(1, Hardware(weights="constant", pipeline=True), id="pipeline", marks=LONG),
        pytest.param(1, Hardware(pipeline=True), id="pipeline, reloadable", marks=LONG),
        pytest.param(2, Hardware(multipliers=1, weights="constant"), id="engine", marks=LONG),
        pytest.param(2, Hardware(multipliers=1), id="engine, reloadable", marks=LONG),
    ],
)
def test_cores_keep_every_beat(tmp_path, pixels, hardware):
    assert prove_core(tmp_path, pixels, hardware) is None


@LONG
def test_the_engine_keeps_every_beat_of_a_map(tmp_path):
    assert prove_core(tmp_path, 2, Hardware(multipliers=1), as_map=True) is None


def test_gather_keeps_every_word():
    def matches(sent, got):
        return (got.last == sent.last) & (sent.short | (got.data == sent.data))

    assert prove(Gather(word_bits=2, count=3), Contract(matches, 1, 0, beats_in=3)) is None


def test_scatter_keeps_every_word():
    contract = Contract(lambda sent, got: sent == got, 1, 0, beats_out=3)
    assert prove(Scatter(word_bits=2, count=3), contract) is None


def overwrites(m, o, accepted, result):
    _, empty = control.hold_result(m, o, accepted, result)
    return Signal(init=1), empty


def forgets(m, o, accepted, result):
    return control.hold_result(m, o, accepted & ~o.valid, result)


def repeats(m, o, accepted, result):
    handshake = control.hold_result(m, o, accepted, result)
    m.d.sync += o.valid.eq(o.valid | accepted)
    return handshake


def garbles(m, o, accepted, result):
    return control.hold_result(m, o, accepted, result ^ (o.valid << 2))


@pytest.mark.parametrize(
    ("handshake", "rules"),
    [
        (overwrites, ("changed_while_stalled", "overfull")),
        pytest.param(forgets, ("lost", "overfull", "wrong_data"), marks=LONG),
        pytest.param(repeats, ("repeated",), marks=LONG),
        (garbles, ("wrong_data",)),
    ],
)
def test_a_broken_handshake_is_refuted(tmp_path, monkeypatch, handshake, rules):
    monkeypatch.setattr(core, "hold_result", handshake)
    assert prove_core(tmp_path, 1, Hardware(weights="constant")) in rules
