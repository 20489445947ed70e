"""Finished experiments, kept so that an interrupted study resumes."""

from pathlib import Path
from typing import Any

from sqnet.data.dataset import Dataset
from sqnet.support.cache import Store, digest


def store(folder: Path) -> Store:
    return Store(folder / "runs")


def run_key(name: str, dataset: Dataset, *settings: Any) -> str:
    """Differs with the samples, how they are read and split, their classes and ``settings``."""
    facts = (name, dataset.shape, dataset.labels, dataset.positive, dataset.reader, settings)
    arrays = (dataset.source.keys, dataset.truth(), *dataset.splits.values())
    return digest([repr(facts), *dataset.splits, *(array.tobytes() for array in arrays)])
