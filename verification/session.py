"""The simulations of the scenarios, seen from outside the simulator."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError
from sqnet.support.cores import cores
from sqnet.support.scratch import Scratch
from sqnet.verification import bench, runner, scenarios
from sqnet.verification.effort import Allowance

log = logging.getLogger(__name__)

JOB, CODES, IDS, PROGRESS = "job.json", "codes.npy", "ids.npy", "progress.txt"
WAVES = "waves.vcd"
TOO_LONG = "left out: it would take too long"
DID_NOT_RUN = "it did not run"
PROGRESS_SECONDS = 15
#: From this much work up, each scenario is worth starting a simulator of its own.
APART_SECONDS = 8
#: The scenarios that take longest, which start first so that all cores finish together.
LONGEST = ("resets", "traffic", "framing", "reloads")
#: A simulator counts as hung after so many seconds, and so many times its estimate.
HUNG_SECONDS, HUNG_FACTOR = 600, 100


@dataclass(frozen=True)
class Scenario:
    """How one scenario went, or one check of the folder's other files."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""
    seconds: float = 0.0
    #: Results checked, and cycles simulated, in the runs that passed.
    samples: int = 0
    cycles: int = 0
    timing: dict[str, int] = field(default_factory=dict)
    compared: dict[str, int] = field(default_factory=dict)
    coverage: dict[str, int] = field(default_factory=dict)
    #: The cycle of its failure.
    failed_at: int | None = None


@dataclass(frozen=True)
class Session:
    design: Design
    allowance: Allowance
    seed: int
    #: The user's samples, and the tensors made from them, pass through it.
    scratch: Scratch

    @property
    def simulations(self) -> list[list[str]]:
        """The scenarios of each simulation. How many cores there are changes none of them."""
        names = scenarios.applying(self.design) if self.allowance.complete else ["samples"]
        return [[name] for name in names] if self.allowance.seconds > APART_SECONDS else [names]

    def runs(self, name: str) -> scenarios.Runs:
        codes, ids = (np.load(self.scratch.path / file, mmap_mode="r") for file in (CODES, IDS))
        return scenarios.runs(name, self.design, self.allowance, codes, ids, self.seed)

    def run(
        self, build: Callable[[], runner.Build], others: Sequence[Callable[[], Scenario]] = ()
    ) -> tuple[list[Scenario], list[Scenario]]:
        """The scenarios, those beyond the allowance as skipped, and ``others``, on all cores."""
        found = {
            name: Scenario(name, "skipped", TOO_LONG) for name in scenarios.applying(self.design)
        }
        ordered = sorted(self.simulations, key=lambda names: names[0] not in LONGEST)
        pool = futures.ThreadPoolExecutor(cores())
        try:
            built = pool.submit(build)
            checks = [pool.submit(other) for other in others]
            jobs = [pool.submit(self._simulate, built, names) for names in ordered]
            everything: list[futures.Future[Any]] = [*checks, *jobs]
            while waiting := futures.wait(everything, PROGRESS_SECONDS).not_done:
                done = f"{len(everything) - len(waiting)} of {len(everything)} checks are done"
                self._log_progress(done if built.done() else "Still compiling")
        finally:
            # After an interruption, the simulators end with the scratch folder.
            pool.shutdown(wait=False, cancel_futures=True)
        found |= {scenario.name: scenario for job in jobs for scenario in job.result()}
        return list(found.values()), [check.result() for check in checks]

    def waves(self, build: runner.Build, name: str) -> bytes:
        """What ``build`` dumps in the simulation that has the scenario ``name``."""
        names = next(names for names in self.simulations if name in names)
        with self._folder() as folder:
            self._play(build, names, folder)
            return (folder / WAVES).read_bytes()

    def _simulate(
        self, built: futures.Future[runner.Build], names: Sequence[str]
    ) -> list[Scenario]:
        found = {name: Scenario(name, "failed", DID_NOT_RUN) for name in names}
        try:
            build = built.result()
        except CheckError as error:
            name = ", ".join(self.design.sources)
            return [*found.values(), Scenario(name, "failed", str(error))]
        with self._folder() as folder:
            for case in self._play(build, names, folder).cases:
                name = case.name.rpartition("=")[2]
                tally = folder / f"{name}.json"
                counts = json.loads(tally.read_bytes()) if tally.exists() else {}
                found[name] = Scenario(name, case.status, case.message, case.seconds, **counts)
        return list(found.values())

    def _play(self, build: runner.Build, names: Sequence[str], folder: Path) -> runner.Results:
        job = {"seed": self.seed, "allowance": asdict(self.allowance), "scenarios": names}
        (folder / JOB).write_text(json.dumps(job | {"shared": str(self.scratch.path)}))
        return build.run(
            "sqnet.verification.suite",
            env={bench.DESIGN_VARIABLE: str(self.design.folder.absolute())},
            seed=self.seed,
            timeout=HUNG_SECONDS + HUNG_FACTOR * self.allowance.seconds,
            folder=folder,
            scratch=self.scratch,
            check=False,
        )

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.scratch.path))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _log_progress(self, done: str) -> None:
        with suppress(FileNotFoundError):  # A simulation has just ended.
            doing = [path.read_text() for path in self.scratch.path.glob(f"*/{PROGRESS}")]
            log.info("%s", "; simulating ".join([done, *doing]))


@contextmanager
def start(
    design: Design, allowance: Allowance, codes: Iterable[np.ndarray], ids: np.ndarray, seed: int
) -> Iterator[Session]:
    """``codes`` are the data's samples in batches, and ``ids`` their numbers."""
    with Scratch() as scratch:
        shape = (len(ids), *design.graph.input_shape)
        stored, done = np.lib.format.open_memmap(scratch.path / CODES, "w+", np.int64, shape), 0
        for batch in codes:
            stored[done : done + len(batch)] = batch
            done += len(batch)
        stored.flush()
        np.save(scratch.path / IDS, ids)
        yield Session(design, allowance, seed, scratch)
