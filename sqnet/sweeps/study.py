"""One model on one set of validation samples, and the figures of any point, worked out once."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sqnet.data.arrays import Arrays
from sqnet.data.dataset import Dataset
from sqnet.data.splitting import stratified
from sqnet.graph.errors import InputError
from sqnet.graph.files import dumps
from sqnet.graph.network import Model
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.widths import Widths
from sqnet.running import run_float
from sqnet.support.cache import digest
from sqnet.support.progress import track
from sqnet.sweeps import tasks
from sqnet.sweeps.grid import Point
from sqnet.sweeps.store import Store, tools_key
from sqnet.sweeps.workers import Result, Task, Workers

#: The most validation samples by default, and the most input values in them all.
DEFAULT_ROWS, DEFAULT_IMAGES, MAX_VALUES = 5000, 500, 2**27
#: Of the training rows, where there is no validation split; but never fewer than `FEWEST_CARVED`,
#: since 99% agreement cannot be told on a hundred.
CARVED_SHARE, FEWEST_CARVED = 0.2, 500


def validation_rows(dataset: Dataset, most: int | None, seed: int) -> tuple[np.ndarray, str]:
    """The rows to choose on, never those of the test split, and where they came from."""
    split = dataset.first_split("val", "train")
    rows = np.setdiff1d(dataset.rows(split), dataset.splits.get("test", []))
    if not len(rows):
        raise InputError("all of the data is in the test split, which a sweep leaves alone")
    room = max(MAX_VALUES // int(np.prod(dataset.shape)), 1)
    if most is None:
        most = min(DEFAULT_ROWS if dataset.shape.pixels == 1 else DEFAULT_IMAGES, room)
        if split == "train":
            most = min(most, max(int(CARVED_SHARE * len(rows)), FEWEST_CARVED))
    elif min(most, len(rows)) > room:
        raise InputError(f"--samples must be at most {room:,} for samples of {dataset.shape}")
    if most < len(rows):
        y = np.zeros(len(rows), int) if dataset.y is None else dataset.y[rows]
        rows = rows[stratified(y, None, {"val": most / len(rows)}, seed).get("val", [0])]
    return rows, split


class Study:
    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        rows: np.ndarray,
        seed: int,
        store: Store,
        workers: Workers,
    ) -> None:
        self.model, self.dataset, self.seed = model, dataset, seed
        self.store, self.workers = store, workers
        x, y = dataset.samples(rows), None if dataset.y is None else dataset.y[rows]
        self.validation = Dataset(Arrays(x), y, model.labels, dataset.positive)
        calibration = dataset.source.keys[dataset.rows("train")]
        about = repr([seed, dataset.positive, y is None or y.tolist()])
        self.key = digest([tools_key(), dumps(model), calibration.tobytes(), x.tobytes(), about])
        #: Tasks that were run, and tasks whose results were found in the store.
        self.ran = self.reused = 0
        self._quantised: dict[str, Result] = {}

    @cached_property
    def reference(self) -> tasks.Reference:
        calibration = calibrate(self.model, self.dataset, self.seed)
        return tasks.Reference(calibration, self.validation, run_float(self.model, self.validation))

    def float_figures(self) -> Result:
        if (figures := self.store.get(self.key)) is None:
            figures = tasks.score(self.validation, self.reference.expected.decisions)
            self.store.put(self.key, figures)
        return figures

    def quantised(self, widths: Sequence[Widths]) -> list[Result]:
        """The results of `tasks.try_widths`."""
        keys = [self._key(w) for w in widths]
        new = {key: w for key, w in zip(keys, widths, strict=True) if key not in self._quantised}
        self._quantised |= self._run(tasks.try_widths, lambda: self.reference, new, "Word lengths")
        return [self._quantised[key] for key in keys]

    def figures(self, task: Task, points: Sequence[Point], description: str) -> list[Result]:
        """What ``task`` says of the hardware of each point."""
        quantised = self.quantised([point.widths for point in points])
        keys = [self._key(p.widths, task.__name__, repr(p.hardware)) for p in points]
        work = {
            key: (q, p.hardware)
            for key, q, p in zip(keys, quantised, points, strict=True)
            if "error" not in q
        }
        shared = replace(self.validation, y=None) if task is tasks.simulate else None
        done = self._run(task, lambda: shared, work, description)
        return [done.get(key, q) for key, q in zip(keys, quantised, strict=True)]

    def _key(self, widths: Widths, *more: str) -> str:
        described = json.dumps(vars(widths), default=lambda formats: formats.table())
        return digest([self.key, described, *more])

    def _run(
        self, task: Task, shared: Callable[[], Any], items: dict[str, Any], description: str
    ) -> dict[str, Result]:
        """Failures are not kept, so the next run tries them again."""
        done = {key: result for key in items if (result := self.store.get(key)) is not None}
        self.reused += len(done)
        if left := {key: item for key, item in items.items() if key not in done}:
            for key, result in track(
                self.workers.map(task, shared(), left), description, len(left)
            ):
                done[key], self.ran = result, self.ran + 1
                if "error" not in result:
                    self.store.put(key, result)
        return done
