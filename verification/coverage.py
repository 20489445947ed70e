"""Functional coverage: how often each situation that matters was seen in a run that passed."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from sqnet.golden.fixed import finish
from sqnet.graph.ops import Linear
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.verification.harness import Trace
from sqnet.verification.monitors import first_beats, inside
from sqnet.verification.scoreboard import Expected
from sqnet.verification.traffic import Traffic

#: Where an activation changes its formula.
BREAKPOINTS = {"sqish": (-2, 0), "logsqnl": (-2, 0, 2)}

Bins = Iterator[tuple[str, np.ndarray | bool]]


def breakpoints(graph: QuantGraph, layer: Layer) -> dict[int, int]:
    """The totals at which ``layer``'s activation changes its formula, by their real value."""
    points = BREAKPOINTS.get(layer.activation.kind, (0,)) if layer.activation else ()
    return {point: int(point * 2.0 ** graph.total_frac(layer)) for point in points}


def sample(
    traffic: Traffic,
    trace: Trace,
    expected: Expected,
    compared: Mapping[str, np.ndarray],
    reloaded: bool,
) -> Counter[str]:
    """Every bin that the design has, with its hits. ``reloaded``: an earlier run wrote weights."""
    bins = [*_streams(traffic, trace), *_decisions(traffic, trace, expected)]
    if traffic.design.input_beats > 1:
        bins += _frames(traffic, trace)
    if traffic.design.weight_map:
        bins += _weights(traffic, trace, reloaded)
    graph = traffic.design.graph
    for layer in graph.nodes:
        seen = compared[layer.name].ravel()
        totals, codes = (
            part[layer.name].ravel()[seen] for part in (expected.totals, expected.tensors)
        )
        bins += (
            (f"{layer.name}: {name}", hits) for name, hits in _values(graph, layer, totals, codes)
        )
    return Counter({name: int(np.count_nonzero(hits)) for name, hits in bins})


def _streams(traffic: Traffic, trace: Trace) -> Bins:
    offered, firsts = trace.pin("s_axis_tvalid"), first_beats(traffic, trace)
    yield "stream: samples back to back", offered[firsts[1:] - 1]
    yield "stream: gap between samples", ~offered[firsts[1:] - 1]
    yield "stream: result taken at once", trace.taken[1:] & ~trace.stalled[:-1]
    yield "stream: result stalled", trace.stalled
    yield "stream: stall reaches the input", trace.stalled & offered & ~trace.accepted
    yield "reset: sample inside", len(firsts) > trace.taken.sum()
    yield "reset: result waiting", trace.stalled[-1:]


def _frames(traffic: Traffic, trace: Trace) -> Bins:
    done = np.arange(traffic.frames) < trace.taken.sum()
    later = trace.accepted.copy()
    later[first_beats(traffic, trace)] = False
    yield "stream: gap within a frame", later[1:] & ~trace.pin("s_axis_tvalid")[:-1]
    yield "frame: early tlast", done & traffic.short
    yield "frame: missing tlast", done & ~traffic.last
    yield "frame: good after bad", (done & ~traffic.bad)[1:] & traffic.bad[:-1]
    yield "reset: mid-frame", traffic.unfinished


def _weights(traffic: Traffic, trace: Trace, reloaded: bool) -> Bins:
    yield "weights: written", trace.written
    busy = (inside(traffic, trace) > 0) | trace.pin("m_axis_tvalid")
    yield "weights: write waits for a sample", trace.pin("w_en") & ~trace.written & busy
    yield "weights: sample waits for a write", trace.written & trace.pin("s_axis_tvalid")
    yield "weights: kept through a reset", reloaded and not traffic.batches[0].graph
    layers = [n for batch in traffic.batches if batch.graph for n in batch.graph.nodes]
    pairs = [(n.op.weight, n.weight_format) for n in layers if isinstance(n.op, Linear)]
    yield "weights: lowest code", np.array([f and w.min() == f.min for w, f in pairs])
    yield "weights: highest code", np.array([f and w.max() == f.max for w, f in pairs])


def _decisions(traffic: Traffic, trace: Trace, expected: Expected) -> Bins:
    graph = traffic.design.graph
    fmt, done = graph.input_format, (np.arange(traffic.frames) < trace.taken.sum()) & ~traffic.short
    codes = np.concatenate([batch.codes for batch in traffic.batches])
    sent = codes.reshape(len(codes), traffic.design.input_beats, -1)[
        np.arange(traffic.design.input_beats) < traffic.beats[:, None]
    ]
    yield "input: lowest code", sent == fmt.min
    yield "input: highest code", sent == fmt.max
    for index in range(graph.class_count):
        yield f"class: {index}", expected.classes[done] == index
    totals = expected.totals[graph.output.name][done, 0, 0]
    if graph.score_count == 1:
        yield "class: tie", totals == 0
    else:
        yield "class: tie", (totals == totals.max(axis=1, keepdims=True)).sum(axis=1) > 1


def _values(graph: QuantGraph, layer: Layer, totals: np.ndarray, codes: np.ndarray) -> Bins:
    frac, widest = graph.total_frac(layer), graph.total(layer)
    reach = finish(graph, layer, np.array([widest.min, 0, widest.max]))
    yield "lowest output", codes <= reach.min()
    yield "highest output", codes >= reach.max()
    yield "output in between", (codes > reach.min()) & (codes < reach.max())
    for point, total in breakpoints(graph, layer).items():
        yield f"below the breakpoint at {point}", totals < total
        yield f"above the breakpoint at {point}", totals > total
        yield (
            f"at the breakpoint at {point}",
            np.abs(totals - total) <= 2.0**frac * (layer.pre or layer.out).step,
        )
