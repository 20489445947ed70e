"""Functional coverage: how often each situation that matters was seen in a run that passed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import assert_never

import numpy as np

from sqnet.golden import reference
from sqnet.graph.formats import Format
from sqnet.graph.ops import Linear
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.verification.harness import Trace
from sqnet.verification.monitors import first_beats, inside
from sqnet.verification.scoreboard import Expected
from sqnet.verification.traffic import Traffic

#: Where an activation changes its formula.
BREAKPOINTS = {"sqish": (-2, 0), "logsqnl": (-2, 0, 2)}

Bins = Iterator[tuple[str, np.ndarray | bool]]


def breakpoints(layer: Layer) -> tuple[int, ...]:
    """The values at which ``layer``'s activation changes its formula."""
    if not layer.activation or layer.activation.curve:
        return ()
    return BREAKPOINTS.get(layer.activation.kind, (0,))


def activation_input(graph: QuantGraph, layer: Layer, totals: np.ndarray) -> np.ndarray:
    """The values that ``layer``'s activation is given."""
    if layer.requantise:
        return (layer.pre or layer.out).decode(reference.requantise(totals, layer.requantise))
    return totals * 2.0 ** -graph.total_frac(layer)


def sample(
    traffic: Traffic,
    trace: Trace,
    expected: Expected,
    compared: Mapping[str, np.ndarray],
    *,
    reloaded: bool,
) -> Counter[str]:
    """Every bin that the design has, with its hits. ``reloaded``: an earlier run wrote weights."""
    design, graph = traffic.design, traffic.design.graph
    bins = [*_streams(traffic, trace), *_inputs(traffic), *_decisions(traffic, trace, expected)]
    if design.input_beats > 1:
        bins += _frames(traffic, trace)
    if design.output_beats > 1:
        bins += _long_results(trace)
    if design.weight_map:
        bins += _weights(traffic, trace, reloaded)
    counts = Counter({name: int(np.count_nonzero(hits)) for name, hits in bins})
    for layer in graph.nodes:
        if layer.name in compared:
            totals, codes = expected.totals[layer.name], expected.tensors[layer.name]
            seen = compared[layer.name].reshape(codes.shape)
            for name, hits in _values(graph, layer, totals, codes):
                counts[f"{layer.name}: {name}"] = int(np.count_nonzero(hits & seen))
    return counts


def _streams(traffic: Traffic, trace: Trace) -> Bins:
    offered, firsts = trace.pin("s_axis_tvalid"), first_beats(traffic, trace)
    accepted = np.flatnonzero(trace.accepted)
    after_samples = accepted[np.searchsorted(accepted, firsts[1:]) - 1] + 1
    yield "stream: samples back to back", offered[after_samples]
    yield "stream: gap between samples", ~offered[after_samples]
    yield "stream: result taken at once", trace.taken[1:] & ~trace.stalled[:-1]
    yield "stream: result stalled", trace.stalled
    yield "stream: stall reaches the input", trace.stalled & offered & ~trace.accepted
    yield "reset: sample inside", len(firsts) > len(trace.endings)
    yield "reset: result waiting", trace.stalled[-1:]


def _frames(traffic: Traffic, trace: Trace) -> Bins:
    done = np.arange(traffic.frames) < len(trace.endings)
    later = trace.accepted.copy()
    later[first_beats(traffic, trace)] = False
    yield "stream: gap within a frame", later[1:] & ~trace.pin("s_axis_tvalid")[:-1]
    yield "frame: early tlast", done & traffic.short
    yield "frame: missing tlast", done & ~traffic.last
    yield "frame: good after bad", (done & ~traffic.bad)[1:] & traffic.bad[:-1]
    yield "reset: mid-frame", traffic.unfinished


def _long_results(trace: Trace) -> Bins:
    beats_gone = np.cumsum(trace.taken) % trace.output_beats
    yield "stream: stall within a result", trace.stalled & (beats_gone > 0)
    yield "reset: mid-result", beats_gone[-1:] > 0


def _weights(traffic: Traffic, trace: Trace, reloaded: bool) -> Bins:
    yield "weights: written", trace.written
    busy = (inside(traffic, trace) > 0) | trace.pin("m_axis_tvalid")
    yield "weights: write waits for a sample", trace.pin("w_en") & ~trace.written & busy
    yield "weights: sample waits for a write", trace.written & trace.pin("s_axis_tvalid")
    yield "weights: kept through a reset", reloaded and not traffic.batches[0].graph
    layers = [layer for batch in traffic.batches if batch.graph for layer in batch.graph.nodes]
    lowest, highest = [], []
    for layer in layers:
        if isinstance(layer.op, Linear) and layer.weight_format:
            least, most = weight_limits(layer.weight_format)
            lowest.append(layer.op.weight.min() == least)
            highest.append(layer.op.weight.max() == most)
    yield "weights: lowest code", np.array(lowest)
    yield "weights: highest code", np.array(highest)


def weight_limits(fmt: Format) -> tuple[int, int]:
    return (-1, 1) if fmt.bipolar else (fmt.min, fmt.max)


def _inputs(traffic: Traffic) -> Bins:
    fmt, beats = traffic.design.graph.input_format, traffic.design.input_beats
    codes = np.concatenate([batch.codes for batch in traffic.batches])
    sent = codes.reshape(len(codes), beats, -1)[np.arange(beats) < traffic.beats[:, None]]
    yield "input: lowest code", sent == fmt.min
    yield "input: highest code", sent == fmt.max


def _decisions(traffic: Traffic, trace: Trace, expected: Expected) -> Bins:
    graph = traffic.design.graph
    done = (np.arange(traffic.frames) < len(trace.endings)) & ~traffic.short
    decisions, values = expected.decisions[done], expected.totals[graph.output.name][done, 0, 0]
    if graph.output.requantise:
        values = reference.requantise(values, graph.output.requantise)
    match graph.kind:
        case Classes():
            for index in range(graph.class_count):
                yield f"class: {index}", decisions == index
            yield "class: tie", _ties(values, graph.threshold)
        case MultiLabel():
            for index in range(graph.class_count):
                yield f"label: {index} set", decisions[:, index] == 1
                yield f"label: {index} clear", decisions[:, index] == 0
            yield "label: at the threshold", values == graph.threshold
        case Values():
            pass
        case kind:
            assert_never(kind)


def _ties(values: np.ndarray, threshold: int) -> np.ndarray:
    if values.shape[1] == 1:
        return values[:, 0] == threshold
    if values.shape[1] == 2:
        return values[:, 1] - values[:, 0] == threshold
    return (values == values.max(axis=1, keepdims=True)).sum(axis=1) > 1


def _values(graph: QuantGraph, layer: Layer, totals: np.ndarray, codes: np.ndarray) -> Bins:
    least, most = graph.total_range(layer)
    corners = np.array([least, max(least, min(0, most)), most])
    reach = reference.finish(graph, layer, corners[:, None].repeat(codes.shape[-1], axis=1))
    lowest, highest = codes <= reach.min(), codes >= reach.max()
    yield "lowest output", lowest
    yield "highest output", highest
    yield "output in between", ~(lowest | highest)
    if not breakpoints(layer):
        return
    values, step = activation_input(graph, layer, totals), (layer.pre or layer.out).step
    for point in breakpoints(layer):
        yield f"below the breakpoint at {point}", values < point
        yield f"above the breakpoint at {point}", values > point
        yield f"at the breakpoint at {point}", (values >= point - step) & (values <= point + step)
