"""The float and fixed-point models side by side, tensor by tensor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from sqnet.data.dataset import Dataset
from sqnet.golden import fixed, floating
from sqnet.golden.clipping import clipped_inputs, clipped_outputs
from sqnet.graph.design import Design
from sqnet.graph.network import INPUT
from sqnet.running import Outputs, batches, one_thread, outputs
from sqnet.support.progress import track


@dataclass(frozen=True, eq=False)
class Comparison:
    floating: Outputs
    fixed: Outputs
    #: JSON values for the input and each layer.
    layers: list[dict[str, Any]]


@dataclass(frozen=True)
class _Tally:
    values: int = 0
    clipped: int = 0
    worst: float = 0.0
    error_energy: float = 0.0
    energy: float = 0.0

    @classmethod
    def of(cls, exact: np.ndarray, rounded: np.ndarray, clipped: int) -> "_Tally":
        error = rounded - exact
        worst = max(float(error.max()), -float(error.min()))
        return cls(exact.size, clipped, worst, *(float(np.vdot(v, v)) for v in (error, exact)))

    def __add__(self, other: "_Tally") -> "_Tally":
        sums = {name: value + vars(other)[name] for name, value in vars(self).items()}
        return replace(_Tally(**sums), worst=max(self.worst, other.worst))

    def figures(self) -> dict[str, Any]:
        return {
            "max_error": self.worst,
            "rms_error": (self.error_energy / self.values) ** 0.5,
            "relative_error": (self.error_energy / self.energy) ** 0.5 if self.energy else None,
            "clipped": self.clipped,
            "clipped_share": self.clipped / self.values,
        }


@one_thread
def compare(design: Design, dataset: Dataset, rows: np.ndarray) -> Comparison:
    """One pass over ``rows``. A layer's error includes what earlier layers handed to it."""
    model, graph = design.model, design.graph
    tallies = {name: _Tally() for name in graph.shapes}
    results, groups = [], batches(graph, len(rows))
    # numpy releases the lock, so threads use every core; joblib reads only a few batches ahead.
    work = (delayed(_batch)(design, dataset.samples(rows[batch])) for batch in groups)
    done = Parallel(n_jobs=-1, backend="threading", return_as="generator")(work)
    for found, result in track(done, "Evaluating", len(groups)):
        tallies = {name: tally + found[name] for name, tally in tallies.items()}
        results.append(result)
    exact_classes, classes, exact_scores, scores = map(np.concatenate, zip(*results, strict=True))
    return Comparison(
        outputs(model, exact_classes, exact_scores.astype(np.float64)),
        outputs(model, classes, scores),
        [layer | tallies[layer["name"]].figures() for layer in _layers(design)],
    )


def evidence(result: Outputs) -> np.ndarray:
    """(samples, classes) values to rank samples by. Two outputs compete, so their gap counts."""
    p = result.probabilities
    return p - p[:, ::-1] if p.shape[1] == 2 else p


def _batch(design: Design, raw: np.ndarray) -> tuple[dict[str, _Tally], tuple[np.ndarray, ...]]:
    """Each tensor's tally; and the classes, then the scores, in float and in fixed point."""
    graph, x = design.graph, design.model.standardise(raw)
    fmt = graph.input_format
    codes = fixed.encode(x, fmt, graph.rounding)
    tallies = {INPUT: _Tally.of(x, codes * fmt.step, clipped_inputs(x, fmt))}
    traces = zip(floating.trace(design.model.graph, x), fixed.trace(graph, codes), strict=True)
    for (_, exact_total, exact), (layer, total, out) in traces:
        rounded, sums = out * layer.out.step, (exact_total, total)
        tallies[layer.name] = _Tally.of(exact, rounded, clipped_outputs(graph, layer, total, out))
    decided = (floating.decide(design.graph, totals) for totals in sums)
    return tallies, (*decided, exact[:, 0, 0], rounded[:, 0, 0])


def _layers(design: Design) -> Iterator[dict[str, Any]]:
    graph = design.graph
    nodes = {node.name: node for node in graph.nodes}
    for name, shape in graph.shapes.items():
        node = nodes.get(name)
        yield {
            "name": name,
            "shape": list(shape),
            "activation": node.activation.kind if node and node.activation else None,
            "weight_format": str(node.weight_format) if node and node.weight_format else None,
            "format": str(graph.formats[name]),
            "parameters": graph.parameters(node) if node else 0,
            "macs": graph.macs(node) if node else 0,
        }
