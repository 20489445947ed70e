"""Choosing the samples to calibrate on, so that no class and no extreme value is left out."""

from dataclasses import dataclass

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.golden import floating
from sqnet.golden.comparison import members
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.running import batches
from sqnet.support.progress import track

#: Once it has met every class often enough, a survey stops after this many multiply-accumulates.
BUDGET = 10**10
#: Making one value and finding its extremes takes about as long as this many of those.
VALUE_COST = 100
OFTEN_ENOUGH = 20


@dataclass(frozen=True, eq=False)
class Extremes:
    """Each channel's least and greatest value, and the rows that had them."""

    low: np.ndarray
    high: np.ndarray
    low_rows: np.ndarray
    high_rows: np.ndarray

    @classmethod
    def of(cls, tensor: np.ndarray, rows: np.ndarray) -> "Extremes":
        # Reducing over image rows first gives numpy long inner loops.
        low, high = tensor.min(axis=1).min(axis=1), tensor.max(axis=1).max(axis=1)
        return cls(low.min(0), high.max(0), rows[low.argmin(0)], rows[high.argmax(0)])

    def __or__(self, other: "Extremes") -> "Extremes":
        return Extremes(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            np.where(other.low < self.low, other.low_rows, self.low_rows),
            np.where(other.high > self.high, other.high_rows, self.high_rows),
        )


def survey(
    model: Model, dataset: Dataset, rows: np.ndarray, count: int
) -> tuple[np.ndarray, dict[str, Extremes]]:
    """``count`` of the shuffled ``rows``, and the extremes of each tensor before its activation.

    Classes come first: those that the model predicts, since the data may have no labels, and those
    that the data names. Then come the rows with extreme values, and then any others.
    """
    predicted, extremes = _scan(model, dataset, rows, max(count, BUDGET // _cost(model.graph)))
    labelled = []
    if dataset.has_truth and dataset.target in ("classes", "labels"):
        labelled.append(dataset.truth(rows))
    classes = [
        rows[places]
        for decisions in (predicted, *labelled)
        for places in _places_by_class(decisions)
    ]
    quota = max(count // (2 * len(classes) or 1), 1)
    peaks = [(e.low_rows[e.low.argmin()], e.high_rows[e.high.argmax()]) for e in extremes.values()]
    features = np.stack([extremes[INPUT].low_rows, extremes[INPUT].high_rows], axis=1)
    wanted = np.concatenate(
        [*(part[:quota] for part in classes), features.ravel(), np.ravel(peaks), rows[:count]]
    )
    _, firsts = np.unique(wanted, return_index=True)
    return np.sort(wanted[np.sort(firsts)[:count]]), extremes


def _scan(
    model: Model, dataset: Dataset, rows: np.ndarray, affordable: int
) -> tuple[np.ndarray, dict[str, Extremes]]:
    """The decisions for as many of ``rows`` as it takes, and the extremes that were met."""
    graph = model.graph
    extremes: dict[str, Extremes] = {}
    predicted = []
    met = np.zeros(1, int)
    for batch in track(batches(graph, len(rows)), "Surveying"):
        enough = batch.start >= affordable and (met >= OFTEN_ENOUGH).all()
        if enough and graph.input_shape.height > 1:
            break
        x = model.standardise(dataset.samples(rows[batch]))
        found = {INPUT: Extremes.of(x, rows[batch])}
        # Rows and signals are quick to read, so their own extremes are always sought to the end.
        if not enough:
            for node, total, _ in floating.trace(graph, x):
                found[node.name] = Extremes.of(total, rows[batch])
                if node is graph.output:
                    predicted.append(floating.decide(graph, total))
            met = met + members(model, predicted[-1]).sum(axis=0)
        extremes |= {name: extremes.get(name, new) | new for name, new in found.items()}
    return np.concatenate(predicted), extremes


def _places_by_class(decisions: np.ndarray) -> list[np.ndarray]:
    """Where each class is in a vector of classes, or each label's presence and absence."""
    columns = decisions.T if decisions.ndim > 1 else decisions[None]
    return [np.flatnonzero(column == value) for column in columns for value in np.unique(column)]


def _cost(graph: Graph[Node]) -> int:
    values = sum(shape.size for shape in graph.shapes.values())
    return sum(map(graph.macs, graph.nodes)) + VALUE_COST * values
