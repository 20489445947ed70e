"""One model on one set of validation samples, and the figures of any point, worked out once."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sqnet.data.arrays import Arrays
from sqnet.data.dataset import Dataset
from sqnet.data.splitting import stratified
from sqnet.graph.errors import InputError
from sqnet.graph.files import dumps
from sqnet.graph.network import Graph, Model, Node
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.widths import Widths
from sqnet.running import run_float
from sqnet.support.cache import Store, digest
from sqnet.support.progress import track
from sqnet.sweeps import tasks
from sqnet.sweeps.choosing import NEED_TRUTH, Constraints
from sqnet.sweeps.grid import Point
from sqnet.sweeps.workers import Result, Workers

Task = Callable[[Any, Any], Result]

#: The most validation samples by default, and the most values in all their inputs and results.
DEFAULT_ROWS, DEFAULT_IMAGES, MAX_VALUES = 5000, 500, 2**27
#: A result is held as float's, as fixed point's and as the truth, each twice an input's bytes.
RESULT_COPIES = 6
#: Of the training rows, where there is no validation split; but never fewer than `FEWEST_CARVED`,
#: since 99% agreement cannot be told on a hundred.
CARVED_SHARE, FEWEST_CARVED = 0.2, 500


def validation_rows(
    graph: Graph[Node], dataset: Dataset, most: int | None, seed: int
) -> tuple[np.ndarray, str]:
    """The rows to choose on, never those of the test split, and where they came from."""
    split = dataset.first_split("val", "train")
    rows = np.setdiff1d(dataset.rows(split), dataset.splits.get("test", []))
    if not len(rows):
        raise InputError("all of the data is in the test split, which a sweep leaves alone")
    room = max(MAX_VALUES // (dataset.shape.size + RESULT_COPIES * graph.output_shape.size), 1)
    if most is None:
        most = min(DEFAULT_ROWS if dataset.shape.height == 1 else DEFAULT_IMAGES, room)
        if split == "train":
            most = min(most, max(int(CARVED_SHARE * len(rows)), FEWEST_CARVED))
    elif min(most, len(rows)) > room:
        raise InputError(f"--samples must be at most {room:,} for samples of {dataset.shape}")
    if most < len(rows):
        has_classes = dataset.has_truth and dataset.target == "classes"
        y = dataset.truth(rows) if has_classes else np.zeros(len(rows), int)
        rows = rows[stratified(y, None, {"val": most / len(rows)}, seed).get("val", [0])]
    return rows, split


class Study:
    """``dataset`` may be None for a model that came quantised."""

    def __init__(
        self,
        model: Model,
        dataset: Dataset | None,
        rows: np.ndarray,
        seed: int,
        store: Store,
        workers: Workers,
    ) -> None:
        self.model, self.dataset, self.seed = model, dataset, seed
        self.store, self.workers = store, workers
        self.validation = None
        facts = [dumps(model), str(seed)]
        if dataset is not None:
            x, y = dataset.samples(rows), None if dataset.y is None else dataset.y[rows]
            self.validation = replace(
                dataset, source=Arrays(x), y=y, splits={}, groups=None, names=None
            )
            calibration = dataset.rows(dataset.first_split("train", "val"))
            arrays = [x, dataset.source.keys[calibration], dataset.y]
            facts += [array.tobytes() for array in arrays if array is not None]
            facts.append(repr([dataset.positive, dataset.target]))
        self.key = digest(facts)  # type: ignore[arg-type]
        #: Tasks that were run, and tasks whose results were found in the store.
        self.ran = self.reused = 0
        self._quantised: dict[str, Result] = {}

    @cached_property
    def reference(self) -> tasks.Reference:
        calibration = calibrate(self.model, self.dataset, self.seed)
        expected = None if self.validation is None else run_float(self.model, self.validation)
        return tasks.Reference(calibration, self.validation, expected)

    def float_figures(self) -> Result:
        return self.store.once(self.key, lambda: self.reference.score(self.reference.expected))

    def check(self, constraints: Constraints) -> None:
        """Refuse a constraint on a figure that these samples do not give."""
        figures = self.float_figures()
        for option, column, _ in constraints.bounds():
            if column not in NEED_TRUTH or figures.get(column) is not None:
                continue
            if self.dataset is None:
                reason = "there is no --data"
            elif not self.dataset.has_truth:
                reason = self.dataset.unlabelled
            elif column in figures:
                reason = "the samples lack a class"
            else:
                reason = f"this model and data give {', '.join(figures)}"
            raise InputError(f"{option} cannot be judged: {reason}")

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
        shared = self.validation if task is tasks.simulate else None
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
        jobs = {
            key: partial(task, shared(), item) for key, item in items.items() if key not in done
        }
        for key, result in track(self.workers.map(jobs), description, len(jobs)):
            done[key], self.ran = result, self.ran + 1
            if "error" not in result:
                self.store.put(key, result)
        return done
