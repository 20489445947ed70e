"""Compiling Verilog for either simulator, through the cache."""

import logging
import subprocess
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

from filelock import FileLock

from sqnet.graph.errors import CheckError, MissingToolError
from sqnet.support import cache
from sqnet.support.cores import cores
from sqnet.verification.tools import Tool

log = logging.getLogger(__name__)

#: Verilog as a file or as its text.
Source = Path | bytes

# Verilator's own makefile compiles its runtime library into every build, which takes longer than
# most models do. This one keeps those objects in RUNTIME, and compiles the model in few units.
MAKEFILE = """\
include Vtop.mk
SHARED := $(addprefix $(RUNTIME)/,$(VK_GLOBAL_OBJS))
runtime: $(SHARED)
$(RUNTIME)/%.o: $(VERILATOR_ROOT)/include/%.cpp
\t$(CXX) -O1 -fPIC $(filter-out -MMD -DVM_%,$(CPPFLAGS)) -c $< -o $@.part && mv $@.part $@
hot%.o: hot%.cpp ; $(CXX) $(LEVEL) -fPIC -fvisibility=hidden $(CPPFLAGS) -c $<
cold.o: cold.cpp ; $(CXX) -O0 -fPIC -fvisibility=hidden $(CPPFLAGS) -c $<
model: $(patsubst %.cpp,%.o,$(wildcard hot*.cpp)) cold.o
\t$(LINK) $(LDFLAGS) $^ $(SHARED) $(LDLIBS) {link} -s -o $@
"""
#: From this much Verilog up, -O2 costs minutes and gains little, and each core compiles a part.
LARGE_BYTES = 1 << 20
VERILATOR_FLAGS = (
    *("--cc", "--prefix", "Vtop", "--Mdir", ".", "--timescale", "1ns/1ps", "-O3"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style"),
    # Two-state simulation has no X: random values stand in, so that relying on one fails.
    *("--x-assign", "unique", "--x-initial", "unique"),
)
#: Gives a Verilator model's registers those random values.
RANDOM_START = "+verilator+rand+reset+2"


def seed_argument(seed: int) -> str:
    """Verilator takes seeds from 1 to 2**31 - 1; Icarus ignores this."""
    return f"+verilator+seed+{seed % (2**31 - 1) + 1}"


def resource(name: str) -> bytes:
    """A template or a C++ file of this package."""
    return resources.files("sqnet.verification").joinpath(name).read_bytes()


def icarus(tool: Tool, sources: Sequence[Source], top: str, flags: Sequence[str] = ()) -> Path:
    """A file for ``vvp``."""
    files = _named(sources)
    command = [str(tool.path), "-g2012", "-s", top, "-o", "model", "-f", "options", *flags, *files]
    files["options"] = b"+timescale+1ns/1ps\n"

    def make(folder: Path) -> Path:
        _write(folder, files)
        _run(tool, command, folder)
        return folder / "model"

    return cache.cached(cache.digest([tool.version, *command, *files.values()]), make)


def verilator(
    tool: Tool,
    sources: Sequence[Source],
    top: str,
    *,
    main: bytes,
    long: bool,
    link: str = "",
    flags: Sequence[str] = (),
    control: str = "",
) -> Path:
    """The model linked with the C++ ``main``, using the shell words ``link``.

    A ``long`` run is worth optimising for. ``control`` is the body of a Verilator control file.
    """
    files = {"control.vlt": f"`verilator_config\n{control}\n".encode()} | _named(sources)
    command = [str(tool.path), *VERILATOR_FLAGS, "--top-module", top, *flags, *files]
    files |= {"main.cpp": main, "Makefile": MAKEFILE.format(link=link.replace("$", "$$")).encode()}
    runtime = (
        cache.writable_root() / f"runtime-{cache.digest([str(tool.path), tool.version, MAKEFILE])}"
    )
    is_large = sum(map(len, files.values())) > LARGE_BYTES
    level = ("-O1" if is_large else "-O2") if long else "-O0"
    make_command = ["make", "-s", f"-j{cores()}", f"RUNTIME={runtime}", f"LEVEL={level}"]

    def make(folder: Path) -> Path:
        log.info("Compiling the Verilog with Verilator; the build is kept for next time")
        _write(folder, files)
        _run(tool, command, folder)
        _write(folder, _units(folder, cores() if is_large else 1))
        runtime.mkdir(exist_ok=True)
        try:
            with FileLock(runtime / "lock"):
                _run(tool, [*make_command, "runtime"], folder)
        except CheckError as error:
            raise MissingToolError(f"Verilator needs a C++20 compiler and make: {error}") from None
        _run(tool, [*make_command, "model"], folder)
        return folder / "model"

    return cache.cached(cache.digest([str(runtime), level, *command, *files.values()]), make)


def _units(folder: Path, count: int) -> dict[str, bytes]:
    """Verilator's files, gathered: those that run once, and the rest in ``count`` parts."""
    names = sorted(path.name for path in folder.glob("Vtop*.cpp"))
    cold = [name for name in names if name.endswith("Slow.cpp")]
    hot = [*(name for name in names if name not in cold), "main.cpp"]
    units = {"cold.cpp": cold} | {f"hot{part}.cpp": hot[part::count] for part in range(count)}
    return {
        unit: "".join(f'#include "{name}"\n' for name in members).encode()
        for unit, members in units.items()
    }


def _named(sources: Sequence[Source]) -> dict[str, bytes]:
    """Copies under plain names, so that the user's paths matter neither to make nor to the key."""
    files = {}
    for i, source in enumerate(sources):
        stem = source.stem if isinstance(source, Path) and source.stem.isidentifier() else "source"
        suffix = ".sv" if isinstance(source, Path) and source.suffix == ".sv" else ".v"
        files[f"{i}_{stem}{suffix}"] = source if isinstance(source, bytes) else source.read_bytes()
    return files


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)


def _run(tool: Tool, command: Sequence[str], folder: Path) -> None:
    # The options of a make that started sqnet are not meant for this one.
    environment = tool.environment | {"MAKEFLAGS": ""}
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise MissingToolError(f"{tool.name} needs {command[0]}, which is not installed") from None
    if done.returncode:
        errors = "\n".join((done.stderr or done.stdout).splitlines()[:12])
        raise CheckError(f"compiling for {tool.name} failed:\n{errors}")
