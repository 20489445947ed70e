"""The threshold classifier: the share of pixels above one threshold, against a second."""

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph, Node
from sqnet.graph.ops import Linear, MeanPool, Window
from sqnet.support.progress import track
from sqnet.training.recipes import ThresholdSearch

#: Pixel thresholds lie half way between 8-bit grey levels, so that no such pixel is a near tie.
LEVELS = 255
#: Takes a share to a logit: a tenth of the pixels more makes the odds five times better.
HEAD_GAIN = 16
IMAGES_AT_A_TIME = 64


def search(dataset: Dataset, space: ThresholdSearch) -> tuple[Graph[Node], dict[str, float | bool]]:
    """The graph with the best accuracy on the training split, and its thresholds."""
    if len(dataset.labels) != 2:
        raise InputError(
            f"the threshold classifier needs two classes, not {len(dataset.labels)}; "
            "--positive A,B merges classes"
        )
    rows = dataset.rows("train")
    histograms = grey_histograms(dataset, rows, LEVELS + 1)
    # (images, levels): the share of the pixels that are brighter than each level.
    at_least = np.flip(np.flip(histograms, axis=1).cumsum(axis=1), axis=1)
    shares = at_least[:, 1:]
    positive = dataset.truth()[rows] == dataset.positive
    limits = np.arange(1, space.most_share + 1) / 100
    accuracy = np.array([((shares > limit) == positive[:, None]).mean(axis=0) for limit in limits])
    choices = np.stack([accuracy, 1 - accuracy] if space.either_side else [accuracy])
    below, place, level = np.unravel_index(choices.argmax(), choices.shape)
    pixel, share = (level + 0.5) / LEVELS, limits[place]

    shape = dataset.shape
    second_is_brighter = bool(below) == (dataset.positive == 0)
    gain = float(HEAD_GAIN if second_is_brighter else -HEAD_GAIN)
    # Half a pixel off the limit, an exact tie falls on the same side in any arithmetic.
    middle = (np.floor(share * shape.pixels + 1e-9) + 0.5) / shape.pixels
    grey = np.full((1, 1, shape.channels, 1), 1 / shape.channels)
    head = Linear(np.full((1, 1, 1, 1), gain), np.array([-gain * middle]))
    nodes = (
        Node("bright", Linear(grey, np.array([-pixel])), (INPUT,), Activation("step")),
        Node("pool", MeanPool(Window(shape[:2]), shape.pixels), ("bright",)),
        Node("head", head, ("pool",), Activation("sigmoid")),
    )
    found = {"pixel": float(pixel), "share": float(share), "positive_above": not below}
    return Graph(shape, nodes), found


def grey_histograms(dataset: Dataset, rows: np.ndarray, bins: int) -> np.ndarray:
    """(images, bins): the share of each image's pixels in each band of 8-bit grey levels."""
    counts = []
    for start in track(range(0, len(rows), IMAGES_AT_A_TIME), "Counting grey levels"):
        grey = dataset.samples(rows[start : start + IMAGES_AT_A_TIME]).mean(axis=-1)
        if grey.min() < 0 or grey.max() > 1:
            raise InputError(f"pixels must be from 0 to 1, not {grey.min():g} to {grey.max():g}")
        bands = np.rint(grey * LEVELS).astype(int) * bins // (LEVELS + 1)
        counts += [np.bincount(image.ravel(), minlength=bins) for image in bands]
    return np.array(counts) / dataset.shape.pixels
