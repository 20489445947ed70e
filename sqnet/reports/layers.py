"""The float and fixed-point models side by side, tensor by tensor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from sqnet.data.dataset import Dataset
from sqnet.golden import fixed, floating, reference
from sqnet.golden.clipping import clipped_inputs, clipped_outputs
from sqnet.golden.comparison import compare
from sqnet.graph.design import Design
from sqnet.graph.network import INPUT
from sqnet.graph.quantised import QuantGraph
from sqnet.running import Outputs, batches, one_thread, outputs, run_fixed
from sqnet.support.progress import track

#: `Comparison`'s figures that an evaluation repeats.
_DIFFERENCES = ("agreement", "class_agreement", "relative_error", "max_error", "mean_error")
#: A layer's figures against float.
_ERRORS = ("max_error", "rms_error", "relative_error", "clipped", "clipped_share")


@dataclass(frozen=True, eq=False)
class Runs:
    #: None for a model that came quantised.
    floating: Outputs | None
    fixed: Outputs
    #: JSON values: how the results differ, and the facts of the input and of each layer.
    differences: dict[str, Any]
    layers: list[dict[str, Any]]

    @property
    def sides(self) -> dict[str, Outputs]:
        named = {"Float": self.floating, "Fixed point": self.fixed}
        return {name: run for name, run in named.items() if run is not None}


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
def run_both(design: Design, dataset: Dataset, rows: np.ndarray) -> Runs:
    """One pass over ``rows``. A layer's error includes what earlier layers handed to it."""
    model, graph = design.model, design.graph
    if isinstance(model.graph, QuantGraph):
        layers = [layer | dict.fromkeys(_ERRORS) for layer in _layers(design)]
        run = run_fixed(model, graph, dataset, rows)
        return Runs(None, run, dict.fromkeys(_DIFFERENCES), layers)

    tallies = {name: _Tally() for name in graph.shapes}
    results, groups = [], batches(graph, len(rows))
    # numpy releases the lock, so threads use every core; joblib reads only a few batches ahead.
    work = (delayed(_batch)(design, dataset.samples(rows[batch])) for batch in groups)
    done = Parallel(n_jobs=-1, backend="threading", return_as="generator")(work)
    for found, result in track(done, "Evaluating", len(groups)):
        tallies = {name: tally + found[name] for name, tally in tallies.items()}
        results.append(result)
    columns = [np.concatenate(column) for column in zip(*results, strict=True)]
    exact, rounded = outputs(model, *columns[:2]), outputs(model, *columns[2:])
    compared = compare(model, exact, rounded).json()
    return Runs(
        exact,
        rounded,
        {name: compared[name] for name in _DIFFERENCES},
        [layer | tallies[layer["name"]].figures() for layer in _layers(design)],
    )


def _batch(design: Design, raw: np.ndarray) -> tuple[dict[str, _Tally], tuple[np.ndarray, ...]]:
    """Each tensor's tally; and the decisions and scores in float, then in fixed point."""
    model, graph = design.model, design.graph
    x, fmt = model.standardise(raw), graph.input_format
    codes = fixed.encode(x, fmt, graph.rounding)
    tallies = {INPUT: _Tally.of(x, fmt.decode(codes), clipped_inputs(x, fmt))}
    traces = zip(floating.trace(model.graph, x), fixed.trace(graph, codes), strict=True)
    for (_, exact_total, exact), (layer, total, out) in traces:
        rounded = layer.out.decode(out)
        tallies[layer.name] = _Tally.of(exact, rounded, clipped_outputs(graph, layer, total, out))
        if layer is graph.output:
            result = (
                floating.decide(model.graph, exact_total),
                exact.reshape(len(x), -1).astype(np.float64),
                reference.decide(graph, total),
                rounded.reshape(len(x), -1),
            )
    return tallies, result


def _layers(design: Design) -> Iterator[dict[str, Any]]:
    graph = design.graph
    nodes = {node.name: node for node in graph.nodes}
    for name, shape in graph.shapes.items():
        node = nodes.get(name)
        yield {
            "name": name,
            "shape": list(shape),
            "activation": node.activation.name if node and node.activation else None,
            "weight_format": str(node.weight_format) if node and node.weight_format else None,
            "format": str(graph.formats[name]),
            "parameters": graph.parameters(node) if node else 0,
            "macs": graph.macs(node) if node else 0,
        }
