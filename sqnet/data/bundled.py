"""The data that needs no file: ``wbc`` and the synthetic ``phantom``."""

from dataclasses import replace

import numpy as np

from sqnet.data import phantom, pixels
from sqnet.data.arrays import Arrays
from sqnet.data.dataset import Dataset
from sqnet.data.images import wanted_shape
from sqnet.data.request import Request
from sqnet.graph.errors import InputError


def read_wbc(request: Request) -> Dataset:
    """scikit-learn's copy of Wisconsin Breast Cancer, with 113 of its 569 rows held out."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.model_selection import train_test_split

    wbc = load_breast_cancer()
    rows = np.arange(len(wbc.target))
    train, test = train_test_split(
        rows, test_size=113, stratify=wbc.target, random_state=request.seed
    )
    names = wbc.target_names.tolist()
    if request.model and request.model.graph.input_shape != (1, 1, 30):
        raise InputError(
            f"wbc has 30 features, but the model takes {request.model.graph.input_shape}"
        )
    targets = request.targets(
        wbc.target, names=names, shares={}, splits={"train": train, "test": test}, default=0
    )
    fills = zip(wbc.feature_names.tolist(), np.median(wbc.data[train], axis=0), strict=True)
    reader = request.reader
    if not reader.columns:
        columns = [{"name": name, "fill": float(fill)} for name, fill in fills]
        # An imported model has no value for a missing cell, whatever it is calibrated on.
        bare = [{"name": name} for name in wbc.feature_names.tolist()]
        reader = replace(reader, kind="table", columns=bare if request.model else columns)
    return request.dataset(Arrays(wbc.data[:, None, None, :]), targets, reader)


def read_phantom(request: Request) -> Dataset:
    reader = request.reader
    # Synthetic slices show nothing of a model's accuracy, so an unknown scale may stay unknown.
    if request.model is None or reader.kind or pixels.shown_by_model(request.model):
        reader = pixels.for_files(reader, request.model)
    source = phantom.Phantoms(wanted_shape(request), request.seed, reader)
    splits = {name: np.array(rows) for name, rows in phantom.SPLITS.items()}
    y = np.arange(len(source)) % 2
    targets = request.targets(y, names=phantom.LABELS, shares={}, splits=splits)
    return request.dataset(source, targets, reader, synthetic=True)
