"""Everything in a design's folder beside the core's own scenarios, file by file."""

import subprocess
import time
from collections.abc import Callable
from functools import partial

from sqnet.board.header import header_path
from sqnet.checks import hosts, testbench, tops
from sqnet.graph import folders
from sqnet.graph.design import Design
from sqnet.graph.errors import CheckError
from sqnet.verification import effort, tools
from sqnet.verification.session import TOO_LONG, Scenario, Session

#: Gives what it found to be right, or raises `CheckError`.
Check = Callable[[], str]


def checks(session: Session, simulator: str, scale: float) -> list[Callable[[], Scenario]]:
    """One for each file whose behaviour can be tried at the effort ``scale``, longest first."""
    design = session.design
    found: dict[str, Check | str] = {}
    for kind, path in tops.paths(design).items():
        found[path] = partial(
            tops.check_top, design, kind, simulator, session.seed, session.scratch
        )
        if tops.seconds(design, kind, simulator) > effort.longest_seconds(simulator, scale):
            found[path] = TOO_LONG
    if design.details.board:
        found[hosts.image_path(design)] = partial(hosts.check_image, design)
    if testbench.is_quick(design, scale):
        found[testbench.source(design)] = partial(testbench.run, design)
    found[testbench.EXPECTED] = partial(testbench.check_vectors, design)
    if (header := header_path(design)) in folders.read_record(design.folder):
        found[header] = "left out: no C compiler was found; install one, or set CC"
        if compiler := tools.c_compiler():
            found[header] = partial(hosts.check_header, design, compiler)
    return [partial(_outcome, name, check) for name, check in found.items()]


def with_every_file(design: Design, tried: list[Scenario]) -> list[Scenario]:
    """``tried``, and a failure for each file that is missing or is not as sqnet wrote it.

    Verilog that was simulated is judged by that alone, and so may be edited.
    """
    record = folders.read_record(design.folder)
    if not record:
        problem = "it is missing, and it lists the files to check; copy the folder with it"
        return [*tried, Scenario(folders.RECORD, "failed", problem)]
    simulated = [c.name for c in tried if c.name.endswith(".v") and c.status == "passed"]
    failed = {case.name for case in tried if case.status == "failed"}
    judged = {*design.sources, *simulated, *failed}
    faults = {}
    for name, digest in record.items():
        path = design.folder / name
        if not path.is_file():
            faults[name] = "it is missing"
        elif name not in judged and not _matches(path.read_bytes(), digest):
            faults[name] = "it is not as sqnet wrote it; keep your own version under another name"
    if not faults:
        return [*tried, Scenario("files", "passed", f"all {len(record)} are there")]
    # A file's own fault explains why others that use it failed, so it goes first.
    causes = [Scenario(name, "failed", problem) for name, problem in faults.items()]
    return causes + [case for case in tried if case.name not in faults]


def _outcome(name: str, check: Check | str) -> Scenario:
    """A ``check`` that is text says why it is left out."""
    if isinstance(check, str):
        return Scenario(name, "skipped", check)
    start = time.monotonic()
    try:
        return Scenario(name, "passed", check(), time.monotonic() - start)
    except (CheckError, FileNotFoundError, subprocess.TimeoutExpired) as error:
        return Scenario(name, "failed", str(error), time.monotonic() - start)


def _matches(content: bytes, digest: str) -> bool:
    # A checkout may have changed the line ends.
    return digest in map(folders.digest, (content, content.replace(b"\r\n", b"\n")))
