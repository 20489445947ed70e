"""Running cocotb tests on Verilog, under Icarus or Verilator. The results file is the judge."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from cocotb_tools import config
from find_libpython import find_libpython

from sqnet.graph.errors import CheckError, MissingToolError
from sqnet.support.scratch import Scratch
from sqnet.verification import building, tools
from sqnet.verification.building import Source


@dataclass(frozen=True)
class Case:
    name: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Results:
    """A simulator that crashed, timed out or ran no test shows as a failed case."""

    cases: tuple[Case, ...]
    log: str

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.status == "failed"]


@dataclass(frozen=True)
class Build:
    tool: tools.Tool
    top: str
    command: tuple[str, ...]

    def run(
        self,
        test_module: str | Path,
        *,
        tests: str | None = None,
        env: Mapping[str, str] | None = None,
        plusargs: Sequence[str] = (),
        seed: int = 0,
        timeout: float = 1800,
        folder: Path | None = None,
        scratch: Scratch | None = None,
        check: bool = True,
    ) -> Results:
        """Run the cocotb tests of a module, given by name or as a file.

        ``tests`` is a regular expression for their names. They run in ``folder``, by default a
        temporary one, with ``env`` added to the environment, and end with ``scratch`` at the
        latest. With ``check`` a failure raises.
        """
        with nullcontext(scratch) if scratch else Scratch() as scratch:
            work = folder or scratch.path
            report, output = (work / "results.xml").absolute(), work / "simulator.log"
            report.unlink(missing_ok=True)
            environment = self._environment(test_module, tests, seed, report) | dict(env or {})
            command = [*self.command, *plusargs, building.seed_argument(seed)]
            try:
                with output.open("wb") as file:
                    options = {"cwd": work, "env": environment, "stdout": file, "stderr": file}
                    status = scratch.run(command, timeout=timeout, **options).returncode
                fault = f"the simulator exited with status {status}" if status else ""
            except subprocess.TimeoutExpired:
                fault = f"the simulator timed out after {timeout:g} s"
            log = output.read_text(errors="replace")
            cases = _cases(report) if report.exists() else []
        statuses = {case.status for case in cases}
        if "failed" not in statuses and (fault or "passed" not in statuses):
            ending = "\n".join(log.splitlines()[-15:])
            cases.append(Case("simulation", "failed", f"{fault or 'no test ran'}\n{ending}"))
        results = Results(tuple(cases), log)
        if check and results.failures:
            failures = "\n".join(f"{case.name}: {case.message}" for case in results.failures)
            raise CheckError(f"{failures}\n\n{self.tool.name}'s log ends:\n{log[-4000:]}")
        return results

    def _environment(
        self, module: str | Path, tests: str | None, seed: int, report: Path
    ) -> dict[str, str]:
        if not (libpython := os.environ.get("LIBPYTHON_LOC") or find_libpython()):
            raise MissingToolError(
                "cocotb needs Python's shared library, and this Python has none; on Debian and "
                "Ubuntu run: sudo apt install libpython3-dev"
            )
        path = [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100
        if isinstance(module, Path):
            path, module = [str(module.absolute().parent), *path], module.stem
        return self.tool.environment | {
            "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
            "PYGPI_PYTHON_BIN": sys.executable,
            "PYTHONPATH": os.pathsep.join(path),
            "TOPLEVEL_LANG": "verilog",
            "COCOTB_TOPLEVEL": self.top,
            "COCOTB_TEST_MODULES": module,
            "COCOTB_TEST_FILTER": tests or "",
            "COCOTB_RANDOM_SEED": str(seed),
            "COCOTB_RESULTS_FILE": str(report),
            "COCOTB_ANSI_OUTPUT": "0",
            "COCOTB_TRUST_INERTIAL_WRITES": "1" if self.tool.name == "verilator" else "0",
            # By default cocotb has pytest rewrite every import and load every plugin: seconds.
            "COCOTB_REWRITE_ASSERTION_FILES": f"{module.rpartition('.')[2]}.py",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }


def build(
    sources: Sequence[Source],
    top: str,
    *,
    sim: str | None = None,
    long: bool = False,
    visible: Sequence[str] = ("*",),
    trace: bool = False,
    compiled_clock: bool = False,
    defines: Sequence[str] = (),
) -> Build:
    """Compile ``sources`` for cocotb, or find them compiled.

    Four options matter only to Verilator. ``long`` optimises for runs of over some 100,000
    cycles. cocotb sees only the ``visible`` signals of the top module, and the fewer the quicker.
    ``trace`` makes ``$dumpvars`` work. With ``compiled_clock``, C++ toggles the input ``aclk`` for
    as long as the output ``busy`` is high.
    """
    tool = tools.find(sim)
    flags = [f"-D{define}" for define in defines]
    if tool.name == "icarus":
        model = building.icarus(tool, sources, top, flags)
        vpi = config.lib_entry("vpi", "icarus")
        return Build(tool, top, (str(tool.vvp), "-m", vpi, str(model)))
    libs = config.libs_dir
    main = (config.share_dir / "lib" / "verilator" / "verilator.cpp").read_bytes()
    if compiled_clock:
        main = building.resource("clocked.cpp") + main
    flags += ["--vpi", "--no-timing" if compiled_clock else "--timing"]
    if trace:
        flags.append("--trace")
    model = building.verilator(
        tool,
        sources,
        top,
        main=main,
        link=shlex.join([f"-Wl,-rpath,{libs}", f"-L{libs}", "-lcocotbvpi_verilator"]),
        long=long,
        flags=flags,
        control="\n".join(f'public_flat_rw -module "{top}" -var "{name}"' for name in visible),
    )
    return Build(tool, top, (str(model), building.RANDOM_START))


def _cases(report: Path) -> list[Case]:
    cases = []
    for element in ElementTree.parse(report).iter("testcase"):
        name, seconds = element.attrib["name"], float(element.get("time", 0))
        verdict = next((e for e in element if e.tag in ("failure", "error", "skipped")), None)
        if verdict is None:
            cases.append(Case(name, "passed", "", seconds))
        else:
            message = verdict.get("message") or verdict.get("type", "")
            skipped = verdict.tag == "skipped"
            cases.append(Case(name, "skipped" if skipped else "failed", message, seconds))
    return cases
