"""Checking a design folder against its golden model, and writing the reports."""

import hashlib
import json
import os
import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from sqnet.checks.folder import checks, with_every_file
from sqnet.checks.report import Shortfall, Verification, junit
from sqnet.checks.samples import Job, prepare
from sqnet.data.options import Reading
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError, InputError, SqnetError
from sqnet.graph.folders import RECORD
from sqnet.support.output import (
    SIGNATURE,
    PathLike,
    check_file,
    check_folder,
    write_file,
    write_folder,
)
from sqnet.support.progress import log
from sqnet.verification import bench, tools
from sqnet.verification.effort import complete_effort
from sqnet.verification.session import Scenario, Session

#: The length of a waveform, and how much of it follows a failure.
WAVE_CYCLES, CYCLES_AFTER = 10_000, 100
MAX_EFFORT, MAX_SAMPLES = 100_000, 10_000_000
JUNIT, COVERAGE = "results.xml", "coverage.json"


def verify(
    design: Design | PathLike,
    *,
    sim: str | None = None,
    data: Any = None,
    seed: int = 0,
    effort: float = 1.0,
    samples: int | None = None,
    output: PathLike | None = None,
    waves: PathLike | None = None,
    check: bool = True,
    **reading: Unpack[Reading],
) -> Verification:
    """Check all that is in a design's folder, comparing every tensor with the golden model.

    ``effort`` scales the cycles simulated, and ``samples`` fixes how many of ``data`` are run.
    JUnit XML and coverage go to ``output``, by default ``verify/<simulator>`` in the folder.
    ``waves`` names a VCD file. With ``check``, a run that has not `Verification.passed` raises
    `CheckError`.
    """
    home = design.folder if isinstance(design, Design) else Path(design)
    simulator, reports = _begin(home, sim, output)
    if not 0 < effort <= MAX_EFFORT:
        raise InputError(f"--effort must be above 0 and at most {MAX_EFFORT}, not {effort}")
    if samples is not None and not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MAX_SAMPLES}, not {samples}")
    if waves is not None:
        check_file(waves, "waveform")
    design = Design.load(home)

    amount: dict[str, Any] = {"seed": seed, "effort": effort, "samples": samples}
    with prepare(design, simulator, data, **amount, **reading) as job:
        scenarios, files = _check(job.session, simulator, effort)
        recorded = None if waves is None else _record(job.session, simulator, scenarios, waves)

    options = {"sim": sim, "data": data, **reading, **amount}
    result = Verification(
        design=design,
        simulator=simulator,
        seed=seed,
        verilog=hashlib.sha256(b"".join(map(Path.read_bytes, design.source_paths))).hexdigest(),
        data=job.title,
        available=job.available,
        scenarios=tuple(scenarios),
        files=tuple(files),
        shortfall=_shortfall(job, [*scenarios, *files], options),
        command=_command(design, options | {"sim": simulator}),
        folder=reports,
        waves=recorded,
    )
    coverage = json.dumps(result.coverage_json(), indent=1).encode()
    write_folder(reports, {JUNIT: result.junit(), COVERAGE: coverage})
    if check and not result.passed:
        done = "failed" if result.failures else "was checked"
        raise CheckError(f"{design.folder} {done} under {simulator} in {result.problem()}")
    return result


def _begin(home: Path, sim: str | None, output: PathLike | None) -> tuple[str, Path]:
    """The simulator and the reports' folder, in which no earlier verdict is left standing."""

    def reports(simulator: str) -> Path:
        return home / "verify" / simulator if output is None else Path(output)

    try:
        simulator = tools.find(sim).name
    except SqnetError:
        for name in [sim] if sim in tools.SIMULATORS else tools.SIMULATORS:
            _withdraw(reports(name))
        raise
    _withdraw(reports(simulator))
    return simulator, reports(simulator)


def _withdraw(folder: Path) -> None:
    """Replace earlier reports by a failure, which stands if this run does not finish."""
    # Writing a folder removes what sqnet had there before, which must not be a design or a sweep.
    if others := sorted(set(check_folder(folder)) - {RECORD, JUNIT, COVERAGE}):
        raise InputError(f"{folder} holds other output of sqnet ({others[0]}); choose another")
    if check_folder(folder, [JUNIT]):
        unfinished = Scenario("verify", "failed", "sqnet verify stopped before it had a verdict")
        write_folder(folder, {JUNIT: junit("sqnet", [unfinished], {"verdict": "FAIL"})})
    check_folder(folder, [JUNIT, COVERAGE])


def _check(
    session: Session, simulator: str, effort: float
) -> tuple[list[Scenario], list[Scenario]]:
    design, allowance = session.design, session.allowance
    log.info("Simulating about %s cycles under %s", f"{allowance.cycles:,}", simulator)
    build = partial(bench.build, design, simulator, long=allowance.long)
    scenarios, tried = session.run(build, checks(session, simulator, effort))
    return scenarios, with_every_file(design, tried)


def _shortfall(job: Job, cases: Sequence[Scenario], options: dict[str, Any]) -> Shortfall | None:
    design, allowance = job.session.design, job.session.allowance
    names = [case.name for case in cases if case.status == "skipped"]
    chosen = not names or options["sim"] == "icarus" or options["effort"] < 1
    if not allowance.samples:
        names.insert(0, "whole samples")
    elif allowance.samples == 1 < job.available:
        names.insert(0, "samples back to back")
    if not names:
        return None
    whole = {"sim": "verilator", "samples": None, "effort": complete_effort(design)}
    return Shortfall(tuple(names), chosen, _command(design, options | whole))


def _record(
    session: Session, simulator: str, scenarios: Sequence[Scenario], path: PathLike
) -> Path | None:
    """Run again and dump the cycles up to the first failure, or else the first cycles."""
    shown = next((s for s in scenarios if s.failed_at is not None), scenarios[0])
    if shown.failed_at is None and not shown.cycles:
        return None
    end = WAVE_CYCLES if shown.failed_at is None else shown.failed_at + CYCLES_AFTER
    window = range(max(end - WAVE_CYCLES, 0), end)
    log.info("Recording waveforms of %s from cycle %d to %d", shown.name, window.start, end)
    build = bench.build(session.design, simulator, long=end > 10 * WAVE_CYCLES, window=window)
    write_file(path, b"$comment %b $end\n%b" % (SIGNATURE, session.waves(build, shown.name)))
    return Path(path)


def _command(design: Design, options: Mapping[str, Any]) -> str:
    words = ["sqnet", "verify", str(design.folder)]
    for name, value in options.items():
        if value is None or (name == "effort" and value == 1):
            continue
        if name == "data" and not isinstance(value, str | os.PathLike):
            value = "DATA"
        elif isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)
