"""Every probe beat and result of a run, against the golden model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqnet.golden import fixed
from sqnet.golden.reference import decide
from sqnet.graph.interface import Field, Probe
from sqnet.graph.ops import Shape
from sqnet.graph.outputs import Classes
from sqnet.graph.quantised import QuantGraph
from sqnet.verification.harness import Trace, lanes
from sqnet.verification.monitors import Failure, first_beats
from sqnet.verification.traffic import Traffic


@dataclass(frozen=True, eq=False)
class Expected:
    """The golden model's tensors for each frame of a run, and the totals that they came from."""

    tensors: dict[str, np.ndarray]
    totals: dict[str, np.ndarray]
    decisions: np.ndarray

    @classmethod
    def of(cls, traffic: Traffic, graph: QuantGraph) -> "Expected":
        """``graph`` has the weights that the core held when the run began."""
        totals, tensors = defaultdict(list), defaultdict(list)
        for batch in traffic.batches:
            for layer, total, codes in fixed.trace(batch.graph or graph, batch.codes):
                totals[layer.name].append(total)
                tensors[layer.name].append(codes)
        return cls(
            {name: np.concatenate(parts) for name, parts in tensors.items()},
            {name: np.concatenate(parts) for name, parts in totals.items()},
            decide(graph, np.concatenate(totals[graph.output.name])),
        )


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
    """Which of each probed tensor's (frames, elements) the core showed, all of them being right.

    A failure names the first sample that differs and, in it, the first layer.
    """
    design, compared, faults = traffic.design, {}, []
    begun, finished = len(first_beats(traffic, trace)), len(trace.endings)
    for order, probe in enumerate(design.probes):
        name, shape = probe.tensor, design.graph.shapes[probe.tensor]
        layout, field, beats = elements(shape, probe), lanes(design, probe), trace.probes[name]
        size, shown = len(layout), len(beats)
        if not finished * size <= shown <= begun * size:
            problem = f"layer {name} made {shown} beats for {begun} samples of {size} each"
            faults.append((begun, order, Failure(problem, trace.end)))
        beats = beats[: begun * size]
        tensors = expected.tensors[name].reshape(-1, shape.size)
        got, unknown = beats.values(field), beats.unknown(field)
        want = tensors.take(layout, axis=1).reshape(-1, field.count)[: len(beats)]
        used = np.tile(layout >= 0, (begun, 1))[: len(beats)]
        # What follows an early tlast is the core's own invention.
        specified = ~(traffic.short & traffic.last)
        differs = (got != want) & specified.repeat(size)[: len(beats), None]
        wrong = (differs | unknown) & used
        if wrong.any():
            beat, lane = at = np.unravel_index(wrong.argmax(), wrong.shape)
            sample, element = int(beat // size), _element(shape, layout[beat % size, lane])
            problem = (
                f"layer {name}, sample {traffic.ids[sample]}, {element}: "
                f"the Verilog gives {'X' if unknown[at] else got[at]}, the golden model {want[at]}"
            )
            faults.append((sample, order, Failure(problem, beats.cycles[beat])))
        compared[name] = _shown(layout, len(beats), tensors.shape) & specified[:, None]
    if faults:
        raise min(faults, key=lambda fault: fault[:2])[2]
    return compared


def _shown(layout: np.ndarray, beats: int, shape: tuple[int, ...]) -> np.ndarray:
    """Which of (frames, elements) lie in the first ``beats``."""
    whole, rest = divmod(beats, len(layout))
    shown = np.zeros(shape, bool)
    shown[:whole] = True
    if rest:
        shown[whole, layout[:rest][layout[:rest] >= 0]] = True
    return shown


def check_results(traffic: Traffic, trace: Trace, expected: Expected) -> None:
    """Every result beat that was taken, and one that was still waiting when the run ended."""
    rows = trace.taken.copy()
    rows[-1:] |= trace.stalled[-1:]
    results, beats = trace.output[rows], trace.output_beats
    faults: list[tuple[np.intp, str, object, object]] = []
    for part in _parts(traffic, expected):
        got, unknown = results.values(part.field), results.unknown(part.field)
        want, specified = part.values[: len(results)], part.specified[: len(results), None]
        wrong = unknown | ((got != want) & specified)
        if wrong.any():
            beat, index = at = np.unravel_index(wrong.argmax(), wrong.shape)
            name = f"{part.name} {index}" if part.field.count > 1 else part.name
            faults.append((beat, name, "X" if unknown[at] else got[at], want[at]))

    last = trace.pin("m_axis_tlast")[rows]
    wanted = _on_last_beats(traffic.last | (traffic.design.input_beats > 1), beats)[: len(last), 0]
    if (last != wanted).any():
        beat = (last != wanted).argmax()
        faults.append((beat, "m_axis_tlast", int(last[beat]), int(wanted[beat])))
    if faults:
        beat, name, value, right = min(faults, key=lambda fault: fault[0])
        where = f"beat {beat % beats}, {name}" if beats > 1 else name
        raise Failure(
            f"result of sample {traffic.ids[beat // beats]}, {where}: "
            f"the Verilog gives {value}, the golden model {right}",
            results.cycles[beat],
        )


@dataclass(frozen=True, eq=False)
class _Part:
    """A field of the result beats, with its right values and the beats that must have them."""

    name: str
    field: Field
    values: np.ndarray
    specified: np.ndarray


def _parts(traffic: Traffic, expected: Expected) -> Iterator[_Part]:
    design = traffic.design
    ports, graph, beats = design.ports, design.graph, design.output_beats
    always, whole = np.ones(traffic.frames * beats, bool), ~traffic.short.repeat(beats)
    scores = expected.tensors[graph.output.name].reshape(-1, graph.score_count)
    yield _Part("bad-frame flag", ports.bad_frame, _on_last_beats(traffic.bad, beats), always)
    yield _Part("score", ports.scores, scores, whole)
    if ports.label.count:
        name = "class" if isinstance(graph.kind, Classes) else "label"
        yield _Part(name, ports.label, expected.decisions.reshape(traffic.frames, -1), whole)
    if spare := ports.output_bits - ports.scores.end:
        zeros = np.zeros((len(always), 1), int)
        yield _Part("padding", Field(ports.scores.end, spare), zeros, always)


def _on_last_beats(flags: np.ndarray, beats: int) -> np.ndarray:
    """(result beats, 1): each frame's flag on its result's last beat, and zero before."""
    column = np.zeros((len(flags), beats), int)
    column[:, -1] = flags
    return column.reshape(-1, 1)


def _element(shape: Shape, index: int) -> str:
    row, column, channel = np.unravel_index(index, shape)
    if shape.pixels == 1:
        return f"element {channel}"
    return f"row {row}, column {column}, channel {channel}"
