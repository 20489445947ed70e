"""The samples that a verification runs: the user's, the model's bundled ones, or noise."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sqnet.data.options import Reading
from sqnet.golden.fixed import encode
from sqnet.graph.design import Design
from sqnet.running import batches
from sqnet.verification import session, vectors
from sqnet.verification.effort import Allowance

#: Samples that stand in for data where there is none.
SYNTHETIC_SAMPLES = 256


@dataclass(frozen=True)
class Job:
    session: session.Session
    #: What the samples are, and how many there are in all.
    title: str
    available: int


@contextmanager
def prepare(
    design: Design,
    sim: str,
    data: Any = None,
    *,
    seed: int = 0,
    effort: float = 1.0,
    samples: int | None = None,
    **reading: Unpack[Reading],
) -> Iterator[Job]:
    """Choose the samples, the test split first, and hand them to a session."""
    graph, model = design.graph, design.model
    source = model.info.data if data is None else data
    if source is None:
        title, rows = "synthetic noise", np.arange(max(samples or 0, SYNTHETIC_SAMPLES))
    else:
        from sqnet.data.loading import load

        dataset = load(source, model=model, seed=seed, **reading)
        title = Path(source).name if isinstance(source, str | os.PathLike) else "the given data"
        if dataset.synthetic:
            title += " (synthetic)"
        test = dataset.rows(dataset.first_split("test"))
        rows = np.r_[test, np.setdiff1d(np.arange(len(dataset)), test)]
    allowance = Allowance.of(design, sim, effort, len(rows), samples)
    ids, rng = np.sort(rows[: max(allowance.samples, 1)]), np.random.default_rng(seed)

    def codes(part: np.ndarray) -> np.ndarray:
        if source is None:
            return vectors.noise(graph, len(part), rng)
        return encode(model.standardise(dataset.samples(part)), graph.input_format, graph.rounding)

    parts = (codes(ids[part]) for part in batches(graph, len(ids)))
    with session.start(design, allowance, parts, ids, seed) as started:
        yield Job(started, title, len(rows))
