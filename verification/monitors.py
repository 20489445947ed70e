"""The rules of a core's ports, checked on a run's trace: handshakes, X, and exact timing."""

import numpy as np

from sqnet.graph.errors import CheckError
from sqnet.verification.harness import Trace
from sqnet.verification.traffic import Traffic


class Failure(CheckError):
    """The core did something wrong, in the clock ``cycle`` counted from power-up."""

    def __init__(self, message: str, cycle: int) -> None:
        super().__init__(f"{message} (cycle {cycle})")
        self.cycle = int(cycle)


def first_beats(traffic: Traffic, trace: Trace) -> np.ndarray:
    """The rows of ``trace`` in which frames began."""
    rows, firsts = np.flatnonzero(trace.accepted), np.cumsum(traffic.beats) - traffic.beats
    return rows[firsts[firsts < len(rows)]]


def inside(traffic: Traffic, trace: Trace) -> np.ndarray:
    """For each row, the samples that began before it and whose results have not begun to show."""
    begun = np.searchsorted(first_beats(traffic, trace), np.arange(len(trace.cycles)))
    beats_shown = np.cumsum(trace.taken) + (trace.pin("m_axis_tvalid") & ~trace.taken)
    return begun - np.ceil(beats_shown / trace.output_beats).astype(int)


def check_protocol(traffic: Traffic, trace: Trace) -> None:
    valid, last, data = trace.pin("m_axis_tvalid"), trace.pin("m_axis_tlast"), trace.output.words
    waited = np.r_[False, trace.stalled[:-1]]
    changed = np.r_[False, (data[1:] != data[:-1]).any(axis=(1, 2)) | (last[1:] != last[:-1])]
    busy = inside(traffic, trace)
    rules = {
        "s_axis_tready is X": trace.unknown("s_axis_tready"),
        "m_axis_tvalid is X": trace.unknown("m_axis_tvalid"),
        "w_ready is X": trace.unknown("w_ready"),
        "m_axis_tlast is X": valid & trace.unknown("m_axis_tlast"),
        "m_axis_tvalid fell before its result was taken": waited & ~valid,
        "a result changed while it waited to be taken": waited & changed,
        "a result appeared for which no sample was sent": busy < 0,
        "a sample was accepted while w_en was high": trace.accepted & trace.pin("w_en"),
        "w_ready was high while a sample was inside": trace.pin("w_ready") & (busy > 0),
    }
    if broken := {rule: rows.argmax() for rule, rows in rules.items() if rows.any()}:
        rule = min(broken, key=broken.__getitem__)
        raise Failure(rule, trace.cycles[broken[rule]])


def check_progress(traffic: Traffic, trace: Trace) -> None:
    if trace.timed_out:
        raise Failure(
            f"time-out: the core stopped after {trace.accepted.sum()} of {traffic.beats.sum()} "
            f"beats and {len(trace.endings)} of {traffic.results} results",
            trace.cycles[-1] if len(trace.cycles) else trace.start,
        )


def check_startup(traffic: Traffic, trace: Trace) -> None:
    """After a reset or a write, a sample may be kept waiting only as long as is stated."""
    limit = traffic.design.timing.startup_cycles
    setting_up = trace.written | ~trace.pin("aresetn")
    refused = trace.pin("s_axis_tvalid") & ~trace.pin("s_axis_tready")
    rows = np.flatnonzero(setting_up | trace.accepted)
    # The harness's own reset comes just before row 0. Being in reset lasts until the next row.
    ends = np.where(trace.written, trace.cycles + 1, np.r_[trace.cycles[1:], trace.end])
    waits = trace.cycles[rows] - np.r_[trace.start, ends[rows]][:-1]
    is_first = trace.accepted[rows] & np.r_[True, setting_up[rows]][:-1]
    late = is_first & refused[rows - 1] & (waits > limit)
    if late.any():
        raise Failure(
            f"s_axis_tready stayed low for {waits[late][0]} cycles after a reset or weight write, "
            f"but design.json has startup_cycles {limit}",
            trace.cycles[rows[late][0]],
        )


def check_timing(traffic: Traffic, trace: Trace) -> dict[str, int]:
    """Whichever of latency and interval the run showed. Only full-rate traffic shows them."""
    hindered = traffic.gaps or traffic.stalls or traffic.hold or traffic.paused
    if hindered or traffic.graph or (traffic.bad & ~traffic.unfinished).any():
        return {}
    starts, ends = trace.cycles[first_beats(traffic, trace)], trace.cycles[trace.endings]
    spans = {
        "latency_cycles": (starts[: len(ends)], ends),
        "interval_cycles": (starts[:-1], starts[1:]),
    }
    measured = {}
    for name, (begin, end) in spans.items():
        stated, took = getattr(traffic.design.timing, name), end - begin
        if (took != stated).any():
            first = (took != stated).argmax()
            problem = f"sample {traffic.ids[first]} took {took[first]}"
            raise Failure(f"design.json has {name} {stated}, but {problem}", end[first])
        if len(took):
            measured[name] = int(took[0])
    return measured
