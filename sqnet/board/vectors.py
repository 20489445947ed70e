"""Samples with known answers, for the plain testbench and the board's self-test."""

import math
import zlib

import numpy as np

from sqnet.driver.beats import pack
from sqnet.golden import fixed
from sqnet.graph.design import Design
from sqnet.graph.interface import Ports
from sqnet.graph.outputs import Classes
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.board.standalone import SelfTest

#: Self-test candidates are weighed until they add up to this many input values, or this many.
CANDIDATE_VALUES, MAX_CANDIDATES = 1 << 17, 256
#: The most values that four stored samples may have; beyond it there are two.
FOUR_SAMPLE_VALUES = 1 << 15


def synthetic_codes(graph: QuantGraph, count: int) -> np.ndarray:
    """Seeded noise, from faint to saturating, so that results differ and reach the limits."""
    rng, fmt = np.random.default_rng(0), graph.input_format
    halvings = np.arange(2, count + 2).reshape(-1, 1, 1, 1) % 5
    reach = max(fmt.max - fmt.zero, fmt.zero - fmt.min - 1)
    noise = rng.normal(size=(count, *graph.input_shape)) * reach / 2**halvings
    if fmt.zero == fmt.min:
        noise = abs(noise)
    return np.clip(noise + fmt.zero, *fmt.limits).astype(np.int64)


def sample_beats(ports: Ports, codes: np.ndarray) -> np.ndarray:
    """The bytes of each input beat, (beats, bytes)."""
    return pack(codes.reshape(-1, ports.values.count), ports.values.bits, ports.input_bits // 8)


def result_beats(ports: Ports, decisions: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The bytes of each output beat, (beats, bytes), from what `fixed.run` gives."""
    field, size = ports.scores, ports.output_bits // 8
    beats = pack(scores.reshape(-1, field.count), field.bits, size, field.offset)
    if not ports.label.count:
        return beats
    return beats | pack(decisions.reshape(-1, ports.label.count), ports.label.bits, size)


def self_test_size(graph: QuantGraph) -> int:
    return 4 if 4 * math.prod(graph.input_shape) <= FOUR_SAMPLE_VALUES else 2


def choose_self_test(design: Design, samples: np.ndarray | None) -> SelfTest:
    """Of the raw ``samples``, or else of synthetic ones: each decision in turn."""
    graph, count = design.graph, self_test_size(design.graph)
    if samples is None:
        candidates = min(CANDIDATE_VALUES // math.prod(graph.input_shape), MAX_CANDIDATES)
        codes, origin = synthetic_codes(graph, max(candidates, count)), "synthetic noise"
    else:
        x = design.model.standardise(samples)
        codes, origin = fixed.encode(x, graph.input_format, graph.rounding), "the data given"

    results = [fixed.run(graph, sample[None]) for sample in codes]
    decisions = [decision[0].tolist() for decision, _ in results]
    turns = [decisions[:i].count(decision) for i, decision in enumerate(decisions)]
    order = sorted(range(len(codes)), key=lambda i: (turns[i], decisions[i]))
    chosen = np.resize(order, count)
    checksums = [zlib.crc32(result_beats(design.ports, *results[i]).tobytes()) for i in chosen]
    text = f"Self-test ({origin}), by the switches: {count} samples."
    if isinstance(graph.kind, Classes):
        shown = ", ".join(f"{n}: class {decisions[i]}" for n, i in enumerate(chosen))
        text = f"Self-test ({origin}), by the switches: {shown}."
    return SelfTest(codes[chosen], checksums, text)
