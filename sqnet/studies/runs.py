"""Finished experiments, kept so that an interrupted study resumes."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sqnet.data.dataset import Dataset
from sqnet.support.output import replace_file

VERSION = 1


def run_path(folder: Path, name: str, dataset: Dataset, *settings: Any) -> Path:
    """Where a run's files go, but for their suffix. Other data or settings give another path."""
    facts = (VERSION, version("sqnet"), dataset.split_record, dataset.shape, dataset.labels)
    digest = hashlib.sha256(repr((*facts, dataset.positive, settings)).encode())
    digest.update(dataset.truth().tobytes())
    return folder / "runs" / f"{name}-{digest.hexdigest()[:16]}"


def once(path: Path, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The JSON result of ``work``, which is done only if no earlier call has left it."""
    path = path.with_suffix(".json")
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    text = json.dumps(work(), indent=1, allow_nan=False)
    replace_file(path, text.encode())
    return json.loads(text)
