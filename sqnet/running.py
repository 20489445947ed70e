"""Running samples through a float model or its golden model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from sqnet.data.dataset import Dataset
from sqnet.golden import fixed, floating
from sqnet.golden.clipping import clipped_inputs
from sqnet.graph.errors import InputError
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.outputs import MultiLabel, Values
from sqnet.graph.quantised import QuantGraph
from sqnet.support.progress import log, track

#: Values in a batch's largest tensor: few enough to stay in the processor's cache.
BATCH_VALUES = 1 << 17

#: The matrices are small: BLAS threads gain little, and spin badly on a busy machine.
one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


@dataclass(frozen=True, eq=False)
class Outputs:
    #: The output kind's: indices into the labels, a row of ones and zeros, or nothing.
    decisions: np.ndarray
    #: (samples, values), as the source model gives them but in the last tensor's order.
    scores: np.ndarray
    #: (samples, classes or labels). `Values` have none, and repeat their scores here.
    probabilities: np.ndarray


@one_thread
def run_float(model: Model, dataset: Dataset, rows: np.ndarray | None = None) -> Outputs:
    """The model as its owner runs it: in float, unless it came quantised."""
    if isinstance(model.graph, QuantGraph):
        return run_fixed(model, model.graph, dataset, rows)
    samples = standardised(model, dataset, rows, _batch_size(model.graph), "Float")
    parts = [floating.run(model.graph, x) for x in samples]
    return outputs(model, *map(np.concatenate, zip(*parts, strict=True)))


@one_thread
def run_fixed(
    model: Model, graph: QuantGraph, dataset: Dataset, rows: np.ndarray | None = None
) -> Outputs:
    samples = standardised(model, dataset, rows, _batch_size(graph), "Fixed point")
    encoded = encode_batches(graph, samples, quick=True)
    return decoded(model, graph, [fixed.run(graph, codes) for codes in encoded])


def outputs(model: Model, decisions: np.ndarray, scores: np.ndarray) -> Outputs:
    """What a graph's ``scores`` (samples, values) mean, a final softmax included."""
    graph = model.graph
    if model.softmax and graph.score_count > 1:
        shares = _softmax(scores.reshape(-1, graph.score_count)).reshape(scores.shape)
        return Outputs(decisions, shares, shares)
    if isinstance(graph.kind, Values):
        return Outputs(decisions, scores, scores)
    bounded = gives_probabilities(graph)
    if graph.score_count > 1 and not isinstance(graph.kind, MultiLabel):
        return Outputs(decisions, scores, scores if bounded else _softmax(scores))
    positive = scores if bounded else (1 + np.tanh(scores / 2)) / 2
    if isinstance(graph.kind, MultiLabel):
        return Outputs(decisions, scores, positive)
    return Outputs(decisions, scores, np.hstack([1 - positive, positive]))


def gives_probabilities(graph: Graph[Node]) -> bool:
    """Whether the last activation keeps each score between 0 and 1."""
    activation = graph.output.activation
    if activation is None:
        return False
    if curve := activation.curve:
        return bool(curve.y.min() >= 0 and curve.y.max() <= 1 and (np.diff(curve.y) >= 0).all())
    return activation.kind in ("sigmoid", "logsqnl", "step")


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def batches(graph: Graph[Node], count: int) -> list[slice]:
    """``count`` samples in groups of a size that runs quickly."""
    size = _batch_size(graph)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _batch_size(graph: Graph[Node]) -> int:
    largest = max(shape.pixels * shape.channels for shape in graph.shapes.values())
    return max(BATCH_VALUES >> (largest - 1).bit_length(), 1)


def standardised(
    model: Model, dataset: Dataset, rows: np.ndarray | None, size: int, description: str
) -> Iterator[np.ndarray]:
    rows = np.arange(len(dataset)) if rows is None else rows
    if not len(rows):
        raise InputError("there are no samples to run")
    for start in track(range(0, len(rows), size), description):
        yield model.standardise(dataset.samples(rows[start : start + size]))


def encode_batches(
    graph: QuantGraph, samples: Iterator[np.ndarray], *, quick: bool = False
) -> Iterator[np.ndarray]:
    fmt, clipped, count = graph.input_format, 0, 0
    for x in samples:
        clipped, count = clipped + clipped_inputs(x, fmt), count + x.size
        yield fixed.encode(x, fmt, graph.rounding, quick=quick)
    if clipped:
        log.info(
            "%d of %d input values were beyond the format %s and saturated", clipped, count, fmt
        )


def decoded(model: Model, graph: QuantGraph, parts: list[tuple[np.ndarray, np.ndarray]]) -> Outputs:
    classes, codes = map(np.concatenate, zip(*parts, strict=True))
    return outputs(model, classes, graph.output.out.decode(codes))
