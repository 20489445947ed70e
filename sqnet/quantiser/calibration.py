"""What a float model's tensors look like on data. Measured once, for any number of word lengths."""

from dataclasses import dataclass, replace

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.golden import floating
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Linear
from sqnet.quantiser.rewriting import shift_only_means
from sqnet.running import Outputs, batches, one_thread, outputs
from sqnet.support.progress import track

#: Samples are limited so that the largest tensor of them all holds about this many values.
MAX_VALUES = 100 * 128 * 128 * 32
MIN_SAMPLES, MAX_SAMPLES = 8, 2000
#: Pixels kept of each tensor, and windows kept of each layer's input.
KEPT_PIXELS = 8192
#: Past this many inputs per output, weights are rounded one by one.
MAX_COVARIANCE = 1200


@dataclass(frozen=True, eq=False)
class Spread:
    """Per channel: a tensor's extremes and mean, and its values at a sample of pixels."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    values: np.ndarray

    def scaled(self, gain: np.ndarray) -> "Spread":
        return Spread(self.low * gain, self.high * gain, self.mean * gain, self.values * gain)


@dataclass(frozen=True, eq=False)
class Calibration:
    #: The model, with its means dividing by powers of two.
    model: Model
    #: The standardised samples, and what the float model makes of them.
    x: np.ndarray
    expected: Outputs
    #: The pixels of each tensor that were kept, as indices into (samples × height × width).
    kept: dict[str, np.ndarray]
    #: Each node's values before its activation; the input is here too.
    totals: dict[str, Spread]
    #: Of the window that each `Linear` node sees.
    covariances: dict[str, np.ndarray]


@one_thread
def calibrate(model: Model, dataset: Dataset, seed: int = 0) -> Calibration:
    """Run a seeded sample of the training rows, else the validation rows, else all rows."""
    model = replace(model, graph=shift_only_means(model.graph))
    graph, rng = model.graph, np.random.default_rng(seed)
    largest = max(shape.pixels * shape.channels for shape in graph.shapes.values())
    rows = dataset.rows(dataset.first_split("train", "val"))
    count = min(len(rows), int(np.clip(MAX_VALUES // largest, MIN_SAMPLES, MAX_SAMPLES)))
    if not count:
        raise InputError("the data has no training rows to calibrate on")
    x = model.standardise(dataset.samples(np.sort(rng.choice(rows, count, replace=False))))

    kept = {}
    for name, shape in graph.shapes.items():
        pixels = count * shape.pixels
        kept[name] = np.sort(rng.choice(pixels, min(pixels, KEPT_PIXELS), replace=False))

    parts: dict[str, list[Spread]] = {name: [] for name in graph.shapes}
    windows: dict[str, list[np.ndarray]] = {}
    classes, scores = [], []
    for batch in track(batches(graph, count), "Calibrating"):
        tensors = {INPUT: x[batch]}
        here = {name: kept_in(kept[name], batch, s.pixels) for name, s in graph.shapes.items()}
        parts[INPUT].append(_spread(x[batch], here[INPUT], count))
        for node, total, tensors[node.name] in floating.trace(graph, x[batch]):
            parts[node.name].append(_spread(total, here[node.name], count))
            if isinstance(node.op, Linear) and node.op.weight[..., 0].size <= MAX_COVARIANCE:
                seen = _windows(graph, node, tensors[node.inputs[0]], here[node.name])
                windows.setdefault(node.name, []).append(seen)
        classes.append(floating.decide(graph, total))
        scores.append(tensors[graph.output.name][:, 0, 0])

    totals = {name: _join(name, spreads) for name, spreads in parts.items()}
    covariances = {
        name: np.atleast_2d(np.cov(np.concatenate(seen), rowvar=False, bias=True))
        for name, seen in windows.items()
    }
    expected = outputs(model, np.concatenate(classes), np.concatenate(scores))
    return Calibration(model, x, expected, kept, totals, covariances)


def kept_in(kept: np.ndarray, batch: slice, pixels: int) -> np.ndarray:
    """Those of the ``kept`` pixels that lie in a batch of samples, counted from its start."""
    first, last = np.searchsorted(kept, [batch.start * pixels, batch.stop * pixels])
    return kept[first:last] - batch.start * pixels


def _spread(tensor: np.ndarray, kept: np.ndarray, count: int) -> Spread:
    # Reducing over rows first gives numpy long inner loops.
    low, high = tensor.min(axis=(0, 1)).min(axis=0), tensor.max(axis=(0, 1)).max(axis=0)
    share = tensor.mean(axis=(0, 1), dtype=float).mean(axis=0) * len(tensor) / count
    return Spread(low, high, share, tensor.reshape(-1, tensor.shape[-1])[kept])


def _join(name: str, spreads: list[Spread]) -> Spread:
    spread = Spread(
        np.min([s.low for s in spreads], axis=0).astype(float),
        np.max([s.high for s in spreads], axis=0).astype(float),
        np.sum([s.mean for s in spreads], axis=0),
        np.concatenate([s.values for s in spreads], dtype=float),
    )
    if not np.isfinite([spread.low, spread.high]).all():
        raise InputError(f"tensor {name!r} is NaN or infinite on the calibration data")
    return spread


def _windows(graph: Graph[Node], node: Node, x: np.ndarray, kept: np.ndarray) -> np.ndarray:
    assert isinstance(node.op, Linear)
    place = np.unravel_index(kept, (len(x), *graph.shapes[node.name][:2]))
    return np.concatenate([tap[place] for tap in floating.taps(x, node.op.window, 0)], axis=1)
