"""What a float model's tensors look like on data. Measured once, for any number of word lengths."""

from dataclasses import dataclass, field, replace

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.golden import floating
from sqnet.golden.comparison import Comparison, compare
from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Constant, Linear
from sqnet.graph.quantised import QuantGraph
from sqnet.quantiser.rewriting import shift_only_means
from sqnet.quantiser.survey import Extremes, survey
from sqnet.running import Outputs, batches, one_thread, outputs
from sqnet.support.progress import track

#: Samples are limited so that the largest tensor of them all holds about this many values,
MAX_VALUES = 100 * 128 * 128 * 32
#: and their inputs and results, which are kept as floats, this many.
MAX_FLOATS = 1 << 23
MIN_SAMPLES, MAX_SAMPLES = 8, 2000
#: Pixels kept of each tensor, and windows measured of each layer's input.
KEPT_PIXELS = 8192
#: Past this many inputs per output, weights are rounded one by one.
MAX_COVARIANCE = 1200
#: Places between a channel's extremes at which its activation is tried, for it may turn.
TRIED_PLACES = 257


@dataclass(frozen=True, eq=False)
class Spread:
    """Per channel: a tensor's extremes and mean, and its values at a sample of pixels."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    values: np.ndarray

    @property
    def peak(self) -> np.ndarray:
        return np.maximum(np.abs(self.low), np.abs(self.high))

    def scaled(self, gain: np.ndarray, centre: np.ndarray | float = 0) -> "Spread":
        return Spread(*((part - centre) * gain for part in vars(self).values()))

    def activated(self, activation: Activation | None) -> "Spread":
        if activation is None:
            return self
        values = floating.activate(activation, self.values)
        tried = floating.activate(activation, np.linspace(self.low, self.high, TRIED_PLACES))
        low = np.minimum(tried.min(axis=0), values.min(axis=0))
        high = np.maximum(tried.max(axis=0), values.max(axis=0))
        return Spread(low, high, values.mean(axis=0), values)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Of a model that came quantised, it holds that model and nothing else."""

    #: The model, with its means dividing by powers of two.
    model: Model
    #: The standardised samples, and what the float model makes of them.
    x: np.ndarray
    expected: Outputs | None = None
    #: The pixels of each tensor that were kept, as indices into (samples × height × width).
    kept: dict[str, np.ndarray] = field(default_factory=dict)
    #: Each node's values before its activation; the input is here too.
    totals: dict[str, Spread] = field(default_factory=dict)
    #: Of the window that each `Linear` node sees: (groups, fan-in, fan-in).
    covariances: dict[str, np.ndarray] = field(default_factory=dict)

    def tensor(self, name: str) -> Spread:
        """A tensor as its readers see it, after its activation."""
        activations = {node.name: node.activation for node in self.model.graph.nodes}
        return self.totals[name].activated(activations.get(name))

    def compare(self, decisions: np.ndarray, scores: np.ndarray) -> Comparison:
        assert self.expected
        return compare(self.model, self.expected, outputs(self.model, decisions, scores))

    def effect_of(self, x: np.ndarray) -> Comparison:
        """What it does to the float model's answers to have ``x`` in place of the samples."""
        graph = self.model.graph
        parts = [floating.run(graph, x[batch]) for batch in batches(graph, len(x))]
        return self.compare(*map(np.concatenate, zip(*parts, strict=True)))


@one_thread
def calibrate(model: Model, dataset: Dataset | None, seed: int = 0) -> Calibration:
    """Run a seeded sample of the training rows, else the validation rows, else all rows."""
    if isinstance(model.graph, QuantGraph):
        return Calibration(model, np.zeros((0, *model.graph.input_shape)))
    if dataset is None:
        raise InputError("a float model needs --data to calibrate on")
    model = replace(model, graph=shift_only_means(model.graph))
    graph, rng = model.graph, np.random.default_rng(seed)
    rows = dataset.rows(dataset.first_split("train", "val"))
    if not len(rows):
        raise InputError("the data has no training rows to calibrate on")
    surveyed: dict[str, Extremes] = {}
    if len(rows) > (count := _sample_count(graph)):
        rows, surveyed = survey(model, dataset, rng.permutation(rows), count)
    x = model.standardise(dataset.samples(np.sort(rows)))

    meters = {INPUT: _Meter(len(x), graph.input_shape.pixels, rng, surveyed.get(INPUT))}
    for node in graph.nodes:
        count = 1 if isinstance(node.op, Constant) else len(x)
        pixels = graph.shapes[node.name].pixels
        meters[node.name] = _Meter(count, pixels, rng, surveyed.get(node.name))
    moments = {
        node.name: _Moments(node.op)
        for node in graph.nodes
        if isinstance(node.op, Linear) and node.op.fan_in <= MAX_COVARIANCE
    }
    decisions, scores = [], []
    for batch in track(batches(graph, len(x)), "Calibrating"):
        tensors = {INPUT: x[batch]}
        meters[INPUT].add(x[batch], batch)
        for node, total, tensors[node.name] in floating.trace(graph, x[batch]):
            meter = meters[node.name]
            meter.add(total, batch)
            if node.name in moments:
                places = np.unravel_index(meter.kept_in(batch), total.shape[:3])
                moments[node.name].add(tensors[node.inputs[0]], places)
            if node is graph.output:
                decisions.append(floating.decide(graph, total))
                scores.append(tensors[node.name].reshape(len(total), -1))
    return Calibration(
        model,
        x,
        outputs(model, np.concatenate(decisions), np.concatenate(scores)),
        {name: meter.kept for name, meter in meters.items()},
        {name: meter.spread(name) for name, meter in meters.items()},
        {name: sums.covariance() for name, sums in moments.items()},
    )


def kept_in(kept: np.ndarray, batch: slice, pixels: int) -> np.ndarray:
    """Those of the ``kept`` pixels that lie in a batch of samples, counted from its start."""
    first, last = np.searchsorted(kept, [batch.start * pixels, batch.stop * pixels])
    return kept[first:last] - batch.start * pixels


def _sample_count(graph: Graph[Node]) -> int:
    largest = max(shape.size for shape in graph.shapes.values())
    ends = graph.input_shape.size + graph.output_shape.size
    return int(np.clip(min(MAX_VALUES // largest, MAX_FLOATS // ends), MIN_SAMPLES, MAX_SAMPLES))


class _Meter:
    """Gathers a tensor's `Spread`, batch by batch."""

    def __init__(
        self, samples: int, pixels: int, rng: np.random.Generator, extremes: Extremes | None
    ) -> None:
        self.pixels, self.extremes, every = pixels, extremes, samples * pixels
        self.kept = np.sort(rng.choice(every, min(every, KEPT_PIXELS), replace=False))
        self.values: list[np.ndarray] = []
        self.sums, self.count = np.zeros(1), 0

    def kept_in(self, batch: slice) -> np.ndarray:
        return kept_in(self.kept, batch, self.pixels)

    def add(self, tensor: np.ndarray, batch: slice) -> None:
        found = Extremes.of(tensor, np.arange(batch.start, batch.stop))
        self.extremes = (self.extremes or found) | found
        self.sums = self.sums + tensor.sum(axis=(0, 1), dtype=float).sum(axis=0)
        self.count += len(tensor) * self.pixels
        self.values.append(tensor.reshape(-1, tensor.shape[-1])[self.kept_in(batch)])

    def spread(self, name: str) -> Spread:
        assert self.extremes
        low, high = self.extremes.low.astype(float), self.extremes.high.astype(float)
        if not np.isfinite([low, high]).all():
            raise InputError(f"tensor {name!r} is NaN or infinite on the calibration data")
        return Spread(low, high, self.sums / self.count, np.concatenate(self.values, dtype=float))


class _Moments:
    """Gathers the covariance of the windows that a `Linear` sees, without keeping them all."""

    #: Windows are multiplied out this many at a time, which is far quicker than one by one.
    CHUNK = 512

    def __init__(self, op: Linear) -> None:
        self.op, self.count = op, 0
        self.waiting: list[np.ndarray] = []
        #: Sums are taken about the first window, so that a large mean does not swamp them.
        self.origin: np.ndarray | None = None
        self.sums = np.zeros((op.groups, 1, op.fan_in))
        self.products = np.zeros((op.groups, op.fan_in, op.fan_in))

    def add(self, x: np.ndarray, places: tuple[np.ndarray, ...]) -> None:
        op = self.op
        taps = np.stack([tap[places] for tap in floating.taps(x, op.window, 0)], axis=1)
        grouped = taps.reshape(len(taps), op.window.area, op.groups, op.weight.shape[2])
        self.waiting.append(np.moveaxis(grouped, 2, 0).reshape(op.groups, len(taps), op.fan_in))
        if sum(part.shape[1] for part in self.waiting) >= self.CHUNK:
            self._flush()

    def covariance(self) -> np.ndarray:
        self._flush()
        mean = self.sums / self.count
        return self.products / self.count - mean.swapaxes(1, 2) * mean

    def _flush(self) -> None:
        if not self.waiting:
            return
        windows, self.waiting = np.concatenate(self.waiting, axis=1, dtype=float), []
        if self.origin is None:
            self.origin = windows[:, :1].copy()
        windows -= self.origin
        self.count += windows.shape[1]
        self.sums += windows.sum(axis=1, keepdims=True)
        self.products += windows.swapaxes(1, 2) @ windows
