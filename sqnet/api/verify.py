"""Checking a design folder's Verilog against its golden model."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.golden.fixed import encode
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError, InputError
from sqnet.running import batches
from sqnet.support.output import RECORD, PathLike, check_folder, write_file, write_folder
from sqnet.support.progress import log
from sqnet.verification import bench, session, tools, vectors
from sqnet.verification.effort import Allowance
from sqnet.verification.report import Verification
from sqnet.verification.session import Scenario, Session

#: Samples that stand in for data where there is none.
SYNTHETIC_SAMPLES = 256
#: The length of a waveform, and how much of it follows a failure.
WAVE_CYCLES, CYCLES_AFTER = 10_000, 100
MAX_EFFORT, MAX_SAMPLES = 100_000, 10_000_000
JUNIT, COVERAGE = "results.xml", "coverage.json"


def verify(
    design: Design | PathLike,
    *,
    sim: str | None = None,
    data: Any = None,
    label: str | int | None = None,
    seed: int = 0,
    effort: float = 1.0,
    samples: int | None = None,
    output: PathLike | None = None,
    waves: PathLike | None = None,
    check: bool = True,
) -> Verification:
    """Simulate the Verilog in a design's folder, comparing every tensor with the golden model.

    ``effort`` scales the cycles simulated, and ``samples`` fixes how many of ``data`` are run.
    JUnit XML and coverage go to ``output``, by default ``verify/<simulator>`` in the folder.
    ``waves`` names a VCD file. With ``check`` a failure raises `CheckError`.
    """
    if not 0 < effort <= MAX_EFFORT:
        raise InputError(f"--effort must be above 0 and at most {MAX_EFFORT}, not {effort}")
    if samples is not None and not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MAX_SAMPLES}, not {samples}")
    if waves is not None and Path(waves).is_dir():
        raise InputError(f"{waves} is a folder; give --waves a file name")
    design = Design.load(design.folder if isinstance(design, Design) else design)
    sim = tools.find(sim).name
    folder = Path(output) if output is not None else design.folder / "verify" / sim
    # Writing a folder removes what sqnet had there before, which must not be a design or a sweep.
    if others := sorted(set(check_folder(folder)) - {RECORD, JUNIT, COVERAGE}):
        raise InputError(f"{folder} holds other output of sqnet ({others[0]}); choose another")

    options = {"sim": sim, "data": data, "label": label, "seed": seed, "samples": samples}
    options["effort"] = None if effort == 1 else effort
    with prepare(design, sim, data, label, seed, effort, samples) as job:
        log.info("Simulating about %s cycles under %s", f"{job.session.allowance.cycles:,}", sim)
        try:
            scenarios = job.session.run(bench.build(design, sim, long=job.session.allowance.long))
        except CheckError as error:
            scenarios = [Scenario("simulation", "failed", str(error))]
        recorded = waves is not None and _record(job.session, sim, scenarios, Path(waves))

    result = Verification(
        design,
        sim,
        seed,
        hashlib.sha256(b"".join(path.read_bytes() for path in design.source_paths)).hexdigest(),
        job.title,
        job.available,
        tuple(scenarios),
        _command(design, options),
        folder,
        Path(waves) if waves is not None and recorded else None,
    )
    coverage = json.dumps(result.coverage_json(), indent=1).encode()
    write_folder(folder, {JUNIT: result.junit(), COVERAGE: coverage})
    if check and not result.passed:
        raise CheckError(f"{design.folder} failed under {sim} in {result.problem()}")
    return result


@dataclass(frozen=True)
class Job:
    session: Session
    #: What the samples are, and how many there are in all.
    title: str
    available: int


@contextmanager
def prepare(
    design: Design,
    sim: str,
    data: Any = None,
    label: str | int | None = None,
    seed: int = 0,
    effort: float = 1.0,
    samples: int | None = None,
) -> Iterator[Job]:
    """Choose the samples, the test split first, and hand them to a session."""
    graph, model = design.graph, design.model
    source = model.info.data if data is None else data
    if source is None:
        title, rows = "synthetic noise", np.arange(samples or SYNTHETIC_SAMPLES)
    else:
        from sqnet.data.loading import load

        dataset = load(source, model=model, label=label, seed=seed)
        title = Path(source).name if isinstance(source, str | os.PathLike) else "the given data"
        title += " (synthetic)" * dataset.synthetic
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


def _record(started: Session, sim: str, scenarios: list[Scenario], path: Path) -> bool:
    """Run again and dump the cycles up to the first failure, or else the first cycles."""
    if all(scenario.failed_at is None and not scenario.cycles for scenario in scenarios):
        return False
    cycles = [s.failed_at + CYCLES_AFTER for s in scenarios if s.failed_at is not None]
    end = min(cycles, default=WAVE_CYCLES)
    window = range(max(end - WAVE_CYCLES, 0), end)
    log.info("Recording waveforms from cycle %d to %d", window.start, window.stop)
    started.run(bench.build(started.design, sim, long=end > 10 * WAVE_CYCLES, window=window))
    write_file(path, (started.folder / "waves.vcd").read_bytes())
    return True


def _command(design: Design, options: dict[str, Any]) -> str:
    words = ["sqnet", "verify", str(design.folder)]
    for name, value in options.items():
        if value is not None:
            plain = isinstance(value, str | int | float | os.PathLike)
            words += [f"--{name}", str(value) if plain else "DATA"]
    return shlex.join(words)
