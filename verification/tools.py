"""Finding the simulators, with nothing activated."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from sqnet.graph.errors import InputError, MissingToolError


@dataclass(frozen=True)
class Requirement:
    program: str
    version_flag: str
    least: tuple[int, ...]
    #: The conda-forge build that sqnet is tested with.
    package: str


#: In order of preference. cocotb 2's harness does not compile under Verilator before 5.036.
SIMULATORS = {
    "verilator": Requirement("verilator", "--version", (5, 36), "verilator=5.052"),
    "icarus": Requirement("iverilog", "-V", (11, 0), "iverilog=13_0"),
}
CONDA_CLIENTS = ("micromamba", "mamba", "conda")


@dataclass(frozen=True)
class Tool:
    name: str
    path: Path
    version: str

    @property
    def environment(self) -> dict[str, str]:
        """Its folder leads ``PATH``, because a conda build brings its own compiler and make."""
        return _environment(self.path.parent)

    @property
    def vvp(self) -> Path:
        """The program that runs what Icarus has compiled."""
        return self.path.with_name("vvp")


def tool_folders() -> list[Path]:
    """Where to look after ``PATH``, and to install: a checkout's ``.tools``, then the user's."""
    if chosen := os.environ.get("SQNET_TOOLS"):
        return [Path(chosen).absolute()]
    checkout = Path(__file__).resolve().parents[1]
    folders = [checkout / ".tools"] if (checkout / "pyproject.toml").exists() else []
    home = Path(os.path.expanduser("~"))  # noqa: PTH111  `Path.home` raises where there is none.
    folders += [platformdirs.user_data_path("sqnet") / "tools", home / ".sqnet" / "tools"]
    # Verilator's makefiles cannot live below a name with a space, such as "Application Support".
    return [folder for folder in folders if " " not in str(folder)] or folders


def find(simulator: str | None = None) -> Tool:
    """``simulator``, or by default the quickest one that is installed."""
    if simulator is not None and simulator not in SIMULATORS:
        raise InputError(f"the simulator must be {' or '.join(SIMULATORS)}, not {simulator!r}")
    folders = (os.environ.get("PATH", ""), *(str(folder / "bin") for folder in tool_folders()))
    problems = []
    for name in [simulator] if simulator else SIMULATORS:
        need = SIMULATORS[name]
        problem = f"{need.program} was not found"
        for path in filter(None, (shutil.which(need.program, path=where) for where in folders)):
            version = _version(path, need.version_flag)
            if tuple(map(int, version.split("."))) >= need.least:
                return Tool(name, Path(path).absolute(), version)
            problem = f"{path} is too old or broken (version {version})"
        problems.append(problem)
    raise MissingToolError(f"{' and '.join(problems)}. {install_advice()}")


def c_compiler() -> str | None:
    """``CC``, the system's, or the one that conda-forge installs beside Verilator."""
    beside = [str(path) for folder in tool_folders() for path in folder.glob("bin/*-cc")]
    return next(filter(None, map(shutil.which, [os.environ.get("CC", "cc"), *beside])), None)


def missing() -> list[str]:
    """The simulators that `find` would refuse."""
    names = []
    for name in SIMULATORS:
        try:
            find(name)
        except MissingToolError:
            names.append(name)
    return names


def install_advice() -> str:
    """The commands that install both simulators on this system, where sqnet will find them."""
    lines = [shlex.join(_install_command(_conda_client() or "micromamba"))]
    if not _conda_client():
        lines[:0] = [
            "brew install micromamba"
            if sys.platform == "darwin"
            else '"${SHELL}" <(curl -L https://micro.mamba.pm/install.sh)  # then open a new shell'
        ]
    where = "Use WSL, and there install" if sys.platform == "win32" else "Install"
    return f"{where} the simulators with:\n  " + "\n  ".join(lines)


def install() -> None:
    """Get the simulators from conda-forge, unless both are here already."""
    if not (names := missing()):
        return
    if not (client := _conda_client()):
        raise MissingToolError(
            f"{' and '.join(names)} must be installed, and none of {', '.join(CONDA_CLIENTS)} "
            f"is here to do it. {install_advice()}"
        )
    command = _install_command(client)
    if subprocess.run(command, stdout=2).returncode or missing():
        raise MissingToolError(f"this did not install the simulators: {shlex.join(command)}")


def _conda_client() -> str | None:
    return next(filter(shutil.which, CONDA_CLIENTS), None)


def _install_command(client: str) -> list[str]:
    folder = tool_folders()[0]
    verb = "install" if (folder / "conda-meta").is_dir() else "create"
    packages = [need.package for need in SIMULATORS.values()]
    channel = ["--override-channels", "-c", "conda-forge"]
    return [client, verb, "-q", "-y", "-p", str(folder), *channel, *packages]


def _environment(folder: Path) -> dict[str, str]:
    return os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ.get('PATH', '')}"}


@cache
def _version(path: str, flag: str) -> str:
    environment = _environment(Path(path).parent)
    text = subprocess.run([path, flag], capture_output=True, text=True, env=environment).stdout
    found = re.search(r"\d+\.\d+", text)
    return found[0] if found else "0.0"
