"""A C header for a design: its registers, its formats, and helpers that pack its beats."""

import string

import numpy as np

from sqnet.board.templates import render
from sqnet.board.vectors import result_beats, sample_beats
from sqnet.golden import fixed
from sqnet.graph.design import Design
from sqnet.hdl.board.overlay import words
from sqnet.hdl.board.registers import MAGIC, REGISTERS, STATUS

_PLAIN = string.ascii_letters + string.digits + " _-+.,:()<>="


def header_path(design: Design) -> str:
    return f"include/{design.top}.h"


def header_text(design: Design) -> bytes:
    model, channels = design.model, design.graph.input_shape.channels
    index = model.output_index
    return render(
        "header.h.j2",
        design=design,
        words=words,
        magic=MAGIC,
        registers=REGISTERS,
        status=STATUS,
        labels=[_string(label) for label in model.labels],
        offset=_per_channel(model.offset, 0, channels),
        scale=_per_channel(model.scale, 1, channels),
        source_index=None if index is None else index.ravel().tolist(),
    )


def probe_source(design: Design, codes: np.ndarray) -> bytes:
    """A C program that exits with 0 only if the header agrees with golden on these samples.

    Compile it with the design's ``include`` folder on the path.
    """
    graph, fmt = design.graph, design.graph.input_format
    decisions, scores = fixed.run(graph, codes)
    # Values on each side of a tie, on it, and beyond the limits.
    shifts = np.resize([0, 0.25, 0.5, -0.5, 0.75, 2.0**fmt.bits, -(2.0**fmt.bits)], codes.shape)
    values = fmt.decode(codes + shifts)
    raw = values.reshape(-1, 1, 1, codes.shape[-1])
    return render(
        "probe.c.j2",
        design=design,
        doubles={
            "values": values.ravel().tolist(),
            "standardised": design.model.standardise(raw).ravel().tolist(),
            "decoded": graph.output.out.decode(scores).ravel().tolist(),
        },
        integers={
            "encoded": fixed.encode(values, fmt, graph.rounding).ravel().tolist(),
            "codes": codes.ravel().tolist(),
            "decisions": [*decisions.ravel().tolist(), 0],
            "scores": scores.ravel().tolist(),
        },
        bytes={
            "input_beats": sample_beats(design.ports, codes).ravel().tolist(),
            "output_beats": result_beats(design.ports, decisions, scores).ravel().tolist(),
        },
    )


def _per_channel(values: np.ndarray | None, default: float, channels: int) -> list[float]:
    given = default if values is None else np.ravel(values)
    return np.broadcast_to(given, channels).astype(np.float64).tolist()


def _string(text: str) -> str:
    """Any text as a C literal in UTF-8. Only plain characters stand for themselves."""
    plain = [chr(b) if chr(b) in _PLAIN else f"\\{b:03o}" for b in text.encode(errors="replace")]
    return f'"{"".join(plain)}"'
