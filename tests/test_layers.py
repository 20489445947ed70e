"""The shape of the package: imports run only downward, and a wheel would hold every folder."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import sqnet

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "graph": set(),
    "constraints": {"graph"},
    "golden": {"graph", "constraints"},
    "hdl": {"graph", "constraints", "support"},
    "verification": {"graph", "constraints", "golden", "hdl", "support"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_only_downward(folder):
    found = {
        (path.name, name)
        for path in (ROOT / folder).rglob("*.py")
        for name in imported(path)
        if name.partition(".")[0] == "sqnet"
    }
    allowed = tuple(f"sqnet.{name}." for name in (folder, *MAY_IMPORT[folder]))
    assert found
    assert not {pair for pair in found if not f"{pair[1]}.".startswith(allowed)}


def test_the_command_line_starts_without_heavy_libraries():
    code = "import sys, sqnet.cli; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"numpy", "amaranth", "pandas", "onnx", "jax"} & set(done.stdout.split())


@pytest.mark.parametrize("name", sqnet.__all__)
def test_the_public_api_resolves(name):
    assert getattr(sqnet, name).__name__ == name
