"""Every probe beat and result of a run, against the golden model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqnet.golden import fixed
from sqnet.golden.reference import decide
from sqnet.graph.interface import Field, Probe
from sqnet.graph.ops import Shape
from sqnet.graph.quantised import QuantGraph
from sqnet.verification.harness import Trace, lanes
from sqnet.verification.monitors import Failure, first_beats
from sqnet.verification.traffic import Traffic


@dataclass(frozen=True, eq=False)
class Expected:
    """The golden model's tensors for each frame of a run, and the totals that they came from."""

    tensors: dict[str, np.ndarray]
    totals: dict[str, np.ndarray]
    classes: np.ndarray

    @classmethod
    def of(cls, traffic: Traffic, graph: QuantGraph) -> "Expected":
        """``graph`` has the weights that the core held when the run began."""
        traces = [list(fixed.trace(b.graph or graph, b.codes)) for b in traffic.batches]
        totals, tensors = (
            {
                layer.name: np.concatenate([trace[i][part] for trace in traces])
                for i, layer in enumerate(graph.nodes)
            }
            for part in (1, 2)
        )
        return cls(tensors, totals, decide(graph, totals[graph.output.name]))


def elements(shape: Shape, probe: Probe) -> np.ndarray:
    """(beats, lanes): the flat index of the element in each lane of a frame, or -1 for none."""
    height, width, channels = shape
    index = np.arange(shape.pixels * channels).reshape(shape)
    pads = ((0, 0), (0, -width % probe.pixels), (0, -channels % probe.channels))
    index = np.pad(index, pads, constant_values=-1)
    index = index.reshape(
        height, -1, probe.pixels, index.shape[2] // probe.channels, probe.channels
    )
    return index.transpose(0, 1, 3, 2, 4).reshape(-1, probe.pixels * probe.channels)


def check_tensors(traffic: Traffic, trace: Trace, expected: Expected) -> dict[str, np.ndarray]:
    """Which of each tensor's (frames, elements) the core showed, all of them being right.

    A failure names the first sample that differs and, in it, the first layer.
    """
    design, compared, faults = traffic.design, {}, []
    begun, finished = len(first_beats(traffic, trace)), int(trace.taken.sum())
    # What follows an early tlast is the core's own invention.
    specified = ~(traffic.short & traffic.last)
    for order, probe in enumerate(design.probes):
        name, shape = probe.tensor, design.graph.shapes[probe.tensor]
        layout, field, beats = elements(shape, probe), lanes(design, probe), trace.probes[name]
        size, shown = len(layout), len(beats)
        if not finished * size <= shown <= begun * size:
            problem = f"layer {name} made {shown} beats for {begun} samples of {size} each"
            faults.append((begun, order, Failure(problem, trace.end)))
        beats = beats[: begun * size]
        frame, beat = np.divmod(np.arange(len(beats))[:, None], size)
        index = layout[beat[:, 0]]
        got, unknown = beats.values(field), beats.unknown(field)
        want = expected.tensors[name].reshape(traffic.frames, -1)[frame, index]
        counts = (index >= 0) & specified[frame]
        wrong = (got != want) & counts | unknown & (index >= 0)
        if wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            sample = int(frame[at[0], 0])
            problem = (
                f"layer {name}, sample {traffic.ids[sample]}, {_element(shape, int(index[at]))}: "
                f"the Verilog gives {'X' if unknown[at] else got[at]}, the golden model {want[at]}"
            )
            faults.append((sample, order, Failure(problem, beats.cycles[at[0]])))
        compared[name] = np.zeros((traffic.frames, shape.pixels * shape.channels), bool)
        compared[name][np.broadcast_to(frame, index.shape)[counts], index[counts]] = True
    if faults:
        raise min(faults, key=lambda fault: fault[:2])[2]
    return compared


def check_results(traffic: Traffic, trace: Trace, expected: Expected) -> None:
    results, faults = trace.output[trace.taken], []
    count = len(results)
    for name, field, want, specified in _fields(traffic, expected):
        got, unknown = results.values(field), results.unknown(field)
        wrong = unknown | (got != want[:count]) & specified[:count, None]
        for at in map(tuple, np.argwhere(wrong)[:1]):
            part = f"{name} {at[1]}" if field.count > 1 else name
            faults.append((at[0], part, "X" if unknown[at] else got[at], want[at]))
    last = trace.pin("m_axis_tlast")[trace.taken]
    wanted = traffic.last[:count] | (traffic.design.input_beats > 1)
    for i in np.flatnonzero(last != wanted)[:1]:
        faults.append((i, "m_axis_tlast", int(last[i]), int(wanted[i])))
    if faults:
        i, part, value, right = min(faults, key=lambda fault: fault[0])
        raise Failure(
            f"result of sample {traffic.ids[i]}, {part}: "
            f"the Verilog gives {value}, the golden model {right}",
            results.cycles[i],
        )


def _fields(
    traffic: Traffic, expected: Expected
) -> Iterator[tuple[str, Field, np.ndarray, np.ndarray]]:
    """Each part of a result, with its right values and the frames in which they are specified."""
    ports, always = traffic.design.ports, np.ones(traffic.frames, bool)
    scores = expected.tensors[traffic.design.graph.output.name][:, 0, 0]
    yield "bad-frame flag", ports.bad_frame, traffic.bad[:, None].astype(int), always
    yield "score", ports.scores, scores, ~traffic.short
    yield "class", ports.label, expected.classes[:, None], ~traffic.short
    if spare := ports.output_bits - ports.scores.end:
        yield "padding", Field(ports.scores.end, spare), np.zeros((traffic.frames, 1), int), always


def _element(shape: Shape, index: int) -> str:
    row, column, channel = np.unravel_index(index, shape)
    if shape.pixels == 1:
        return f"element {channel}"
    return f"row {row}, column {column}, channel {channel}"
