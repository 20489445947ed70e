"""Labels that are not one class: several labels to a sample, values and masks."""

import math

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.network import Model

#: Whole numbers with more values than this, for a model of one output, are measurements.
MOST_GRADES = 20


def kinds_of(y: np.ndarray, model: Model) -> tuple[str, ...]:
    """The kinds of output that labels ``y`` could be meant for, the likeliest first."""
    outputs = math.prod(model.graph.output_shape)
    if y.dtype.kind not in "biuf":
        return ("classes",)
    if y.size > len(y):
        if not np.isin(y, (0, 1)).all() or y.ndim > 2:
            return ("values",)
        one_each = (y.sum(axis=1) == 1).all()
        return ("classes", "multilabel") if one_each else ("multilabel", "values")
    if outputs > 1:
        return ("classes", "values")
    count = len(np.unique(y))
    if count > MOST_GRADES or (y != np.round(y)).any():
        return ("values",)
    return ("classes", "multilabel", "values") if count <= 2 else ("grades",)


def several_labels(y: np.ndarray, model: Model) -> np.ndarray:
    """(n, labels) ones and zeros."""
    count = len(model.labels)
    if y.size != len(y) * count:
        raise InputError(
            f"the model gives {count} labels, but the data has {y.size // len(y)} for each "
            "sample; give a column of ones and zeros for each label"
        )
    if y.dtype.kind not in "biuf" or not np.isin(y, (0, 1)).all():
        raise InputError("each of several labels must be 1 or 0")
    return y.reshape(-1, count).astype(np.int64)


def values(y: np.ndarray, model: Model) -> tuple[np.ndarray, bool]:
    """(n, values) in the order of the last tensor, and whether they are masks.

    A mask of class numbers becomes ones and zeros, with a channel for each class.
    """
    shape = model.graph.output_shape
    if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
        raise InputError("the model gives values, so the data's labels must be finite numbers")
    if shape.pixels > 1 and y.size == len(y) * shape.pixels and _is_mask(y, shape.channels):
        return _one_hot(y.reshape(len(y), -1), shape.channels), True
    if y.size != len(y) * math.prod(shape):
        raise InputError(
            f"the model gives {math.prod(shape)} values, but the data has "
            f"{y.size // len(y)} for each sample"
        )
    source_shape = shape if model.output_index is None else model.output_index.shape
    as_tensor = y.shape[1:] == tuple(shape) and tuple(source_shape) != tuple(shape)
    flat = y.reshape(len(y), -1) if as_tensor else in_tensor_order(y, model)
    masks = shape.pixels > 1 and bool(np.isin(flat, (0, 1)).all())
    return flat.astype(np.uint8 if masks else np.float64), masks


def reconstructs(model: Model) -> bool:
    """Whether it gives as many values as it takes, as an autoencoder does."""
    return math.prod(model.graph.input_shape) == math.prod(model.graph.output_shape) > 1


def reconstruction(samples: np.ndarray, model: Model) -> np.ndarray:
    """What a perfect autoencoder would give for ``samples``."""
    if model.info.layout == "channels_first":
        samples = samples.transpose(0, 3, 1, 2)
        if model.output_index is None and model.graph.output_shape.pixels > 1:
            samples = samples.transpose(0, 2, 3, 1)
    return in_tensor_order(samples, model)


def in_tensor_order(y: np.ndarray, model: Model) -> np.ndarray:
    """The inverse of `Model.in_source_layout`."""
    flat = y.reshape(len(y), -1)
    return flat if model.output_index is None else flat[:, model.output_index.ravel().argsort()]


def _is_mask(y: np.ndarray, channels: int) -> bool:
    found = set(np.unique(y).tolist())
    # Pictures of masks mark their one class in white.
    return found <= set(range(max(channels, 2))) or (found <= {0, 255} and channels <= 2)


def _one_hot(masks: np.ndarray, channels: int) -> np.ndarray:
    if channels == 1:
        return (masks > 0).astype(np.uint8)
    classes = masks > 0 if channels == 2 else masks
    return (classes[..., None] == np.arange(channels)).reshape(len(masks), -1).astype(np.uint8)
