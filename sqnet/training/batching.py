"""An epoch's samples: shuffled, augmented and grouped for the compiled steps."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.ops import MeanPool, Shape, Window
from sqnet.running import batches
from sqnet.training.objective import Batch
from sqnet.training.recipes import Recipe

#: Input values handed to JAX at a time.
GROUP_VALUES = 1 << 20
#: A crop's share of each side, and its least side in pixels.
CROP_SHARE, MIN_CROP_SIDE = 5 / 16, 32


def epoch_batches(
    model: Model,
    graph: Graph[Node],
    dataset: Dataset,
    rows: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    """Arrays of (steps, parts of a batch, samples, ...) for ``graph``: the model's or `for_crops`.

    A part is small enough to stay in the processor's cache, which is three times as quick for a
    CNN as taking the batch whole. The last batch is filled up from the first.
    """
    size = min(recipe.batch_size, len(rows))
    part = max(n for n in range(1, batches(graph, size)[0].stop + 1) if size % n == 0)
    order = np.resize(rng.permutation(rows), math.ceil(len(rows) / size) * size)
    group = size * max(GROUP_VALUES // (size * math.prod(dataset.shape)), 1)
    kept = graph.shapes[graph.output.inputs[0]].channels
    for start in range(0, len(order), group):
        picked = order[start : start + group]
        x = dataset.samples(picked)
        if graph.input_shape != dataset.shape:
            x = _cropped(x, graph.input_shape, rng)
        if recipe.jitter:
            x = _jittered(x, recipe.jitter, rng)
        x = model.standardise(x).astype("f4")
        if recipe.noise:
            x += recipe.noise * rng.standard_normal(x.shape, np.float32)
        keep = (rng.random((len(x), 1, 1, kept)) >= recipe.dropout) / (1 - recipe.dropout)
        arrays = x, truth(dataset, picked, recipe), keep.astype("f4")
        yield Batch(*(a.reshape(-1, size // part, part, *a.shape[1:]) for a in arrays))


def truth(dataset: Dataset, rows: np.ndarray, recipe: Recipe) -> np.ndarray:
    """A model that learns from a teacher needs none, and gets zeros."""
    return np.zeros(len(rows), np.int64) if recipe.distil else dataset.truth(rows)


def for_crops(graph: Graph[Node]) -> Graph[Node]:
    """``graph``, whose only pooling is global, for crops of its images."""
    *sides, channels = graph.input_shape
    height, width = (max(round(side * CROP_SHARE), min(side, MIN_CROP_SIDE)) for side in sides)
    pool = MeanPool(Window((height, width)), height * width)
    nodes = (replace(n, op=pool) if isinstance(n.op, MeanPool) else n for n in graph.nodes)
    return Graph(Shape(height, width, channels), tuple(nodes), graph.kind)


def _cropped(x: np.ndarray, shape: Shape, rng: np.random.Generator) -> np.ndarray:
    starts = rng.integers(0, np.array(x.shape[1:3]) - shape[:2], (len(x), 2), endpoint=True)
    return np.stack(
        [
            image[top : top + shape.height, left : left + shape.width]
            for image, (top, left) in zip(x, starts, strict=True)
        ]
    )


def _jittered(x: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    flips = rng.choice([-1, 1], (len(x), 2))
    x = np.stack([image[::down, ::across] for image, (down, across) in zip(x, flips, strict=True)])
    gain, shift = rng.uniform(-share, share, (2, len(x), 1, 1, 1)).astype(x.dtype)
    # Pixels saturate as a scanner's do; arrays in other units keep their own range.
    low, high = min(x.min(), 0), x.max()
    return np.clip(x * (1 + gain) + shift * (high - low) / 2, low, high)
