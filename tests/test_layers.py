"""The shape of the package: imports run only downward, with no cycle and none hidden."""

import ast
import graphlib
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import sqnet

PACKAGE = Path(sqnet.__file__).parent
#: From the bottom. A package imports only from earlier rows, so those in one row are strangers.
LAYERS = [
    {"graph", "driver", "models"},
    {"support", "constraints"},
    {"golden", "hdl"},
    {"verification"},
    {"data"},
    {"running"},
    {"decisions", "importer"},
    {"quantiser"},
    {"flows"},
    {"board"},
    {"checks"},
    {"delivery"},
    {"training", "reports"},
    {"sweeps", "studies"},
    {"api"},
    {"cli"},
    {"__main__"},
]
LEVEL = {name: level for level, row in enumerate(LAYERS) for name in row}
MODULES = {
    ".".join(("sqnet", *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for entry in PACKAGE.iterdir()
    for path in ([entry] if entry.suffix == ".py" else entry.rglob("*.py"))
}


def imported(module):
    """The modules that ``module`` imports, wherever in it the statement stands."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = module.split(".")
            if node.level and MODULES[module].name != "__init__.py":
                base.pop()
            source = ".".join(filter(None, [*(base if node.level else []), node.module]))
            for alias in node.names:
                yield inner if (inner := f"{source}.{alias.name}") in MODULES else source


IMPORTS = {module: set(imported(module)) for module in MODULES}
OWN_IMPORTS = {module: names & MODULES.keys() for module, names in IMPORTS.items()}


def package(module):
    """``sqnet`` itself is the API."""
    return [*module.split("."), "api"][1]


def test_imports_run_only_downward():
    edges = {(module, name) for module, names in OWN_IMPORTS.items() for name in names}
    assert ("sqnet.hdl.core", "sqnet.graph.interface") in edges
    crossing = {(a, b) for a, b in edges if package(a) != package(b)}
    assert not {(a, b) for a, b in crossing if LEVEL[package(a)] <= LEVEL[package(b)]}


def test_no_import_runs_in_a_circle():
    order = list(graphlib.TopologicalSorter(OWN_IMPORTS).static_order())
    assert order.index("sqnet.graph.ops") < order.index("sqnet.graph.network")


def test_no_import_is_hidden_from_the_interpreter():
    assert not [module for module, path in MODULES.items() if "TYPE_CHECKING" in path.read_text()]


def test_the_engines_planner_knows_nothing_of_amaranth_and_its_hardware_nothing_of_the_search():
    planner = [module for module in MODULES if module.startswith("sqnet.hdl.engine.plan.")]
    hardware = [module for module in MODULES if module.startswith("sqnet.hdl.engine.rtl.")]
    assert planner and hardware
    assert not [m for m in planner if any(name.startswith("amaranth") for name in IMPORTS[m])]
    assert not [m for m in hardware if "sqnet.hdl.engine.plan.search" in IMPORTS[m]]


def test_a_wheel_would_hold_every_file():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    patterns = project["tool"]["setuptools"]["package-data"]
    packed = {
        file
        for name, path in MODULES.items()
        if path.name == "__init__.py"
        for pattern in ("*.py", *patterns["*"], *patterns.get(name, ()))
        for file in path.parent.glob(pattern)
    }
    present = {path for entry in PACKAGE.iterdir() for path in (entry, *entry.rglob("*"))}
    assert {path for path in present if path.is_file() and path.suffix != ".pyc"} == packed


def test_the_command_line_starts_without_heavy_libraries():
    code = "import sys, sqnet.cli; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"numpy", "amaranth", "pandas", "onnx", "jax"} & set(done.stdout.split())


@pytest.mark.parametrize("name", sqnet.__all__)
def test_the_public_api_resolves(name):
    assert getattr(sqnet, name).__name__ == name
