"""Samples with known answers, for the plain testbench and the board's self-test."""

import numpy as np

from sqnet.data.loading import load
from sqnet.driver.beats import pack
from sqnet.golden import fixed
from sqnet.graph.design import Design
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.board.standalone import SelfTest

#: Self-test candidates are weighed until they add up to this many input values.
CANDIDATE_VALUES = 1 << 17
#: The most values that four stored samples may have; beyond it there are two.
FOUR_SAMPLE_VALUES = 1 << 15


def synthetic_codes(graph: QuantGraph, count: int) -> np.ndarray:
    """Seeded noise, from faint to saturating, so that results differ and reach the limits."""
    rng, fmt = np.random.default_rng(0), graph.input_format
    spread = fmt.max * 2.0 ** -(np.arange(2, count + 2) % 5).reshape(-1, 1, 1, 1)
    noise = rng.normal(size=(count, *graph.input_shape)) * spread
    return np.clip(noise if fmt.signed else abs(noise), fmt.min, fmt.max).astype(np.int64)


def result_beats(design: Design, classes: np.ndarray, scores: np.ndarray) -> list[int]:
    field = design.ports.scores
    rows = pack(scores, field.bits, design.ports.output_bits // 8)
    return [
        int.from_bytes(row.tobytes(), "little") << field.offset | label
        for label, row in zip(classes.tolist(), rows, strict=True)
    ]


def self_test(design: Design, samples: np.ndarray | None) -> SelfTest:
    """Of the raw ``samples``, or else of bundled or synthetic ones: each class in turn."""
    graph, model = design.graph, design.model
    values = int(np.prod(graph.input_shape))
    count = 4 if 4 * values <= FOUR_SAMPLE_VALUES else 2
    candidates = min(max(CANDIDATE_VALUES // values, count), 256)
    origin = "the data given"
    if samples is None and (bundled := model.info.data) in ("wbc", "phantom"):
        dataset = load(bundled, model=model)
        samples = dataset.samples(np.arange(min(candidates, len(dataset))))
        origin = f"{bundled}, synthetic" if dataset.synthetic else bundled
    if samples is None:
        codes, origin = synthetic_codes(graph, candidates), "synthetic noise"
    else:
        codes = fixed.encode(model.standardise(samples), graph.input_format, graph.rounding)

    classes, scores = map(
        np.concatenate, zip(*(fixed.run(graph, sample[None]) for sample in codes), strict=True)
    )
    turns = [np.count_nonzero(classes[:i] == label) for i, label in enumerate(classes)]
    chosen = np.resize(np.lexsort((classes, turns)), count)
    shown = ", ".join(f"{n}: class {label}" for n, label in enumerate(classes[chosen]))
    results = result_beats(design, classes[chosen], scores[chosen])
    return SelfTest(codes[chosen], results, f"Self-test ({origin}), by the switches: {shown}.")
