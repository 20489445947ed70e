"""Both tops of both systems, driven through their outer ports."""

import re
import shutil
from pathlib import Path

import pytest

from sqnet.board.benches.tops import build_top
from sqnet.graph.design import Design

HERE = Path(__file__).parent
RUNS = [(name, "icarus") for name in ("mlp", "cnn", "shared", "pipelined", "colour", "decoder")]
RUNS += [(f"{kind} pynq", "icarus") for kind in ("multilabel", "values", "map")]
RUNS += [pytest.param(name, "verilator", marks=pytest.mark.regression) for name in ("mlp", "cnn")]
SERIAL_RUNS = [(name, "icarus") for name in ("icebreaker", "arty", "map serial")]
SERIAL_RUNS += [
    pytest.param(name, "icarus", marks=pytest.mark.regression)
    for name in ("divided", "multilabel serial", "values serial")
]
SERIAL_RUNS.append(pytest.param("ulx3s", "verilator", marks=pytest.mark.regression))


def simulate(design, kind, sim="icarus", env=None, **options):
    build = build_top(design, kind, sim=sim)
    env = {"DESIGN": str(design.folder), **(env or {})}
    return build.run(HERE / f"{kind}_bench.py", env=env, timeout=600, **options)


@pytest.mark.parametrize("kind", ["overlay", "standalone"])
@pytest.mark.parametrize(("name", "sim"), RUNS)
def test_top(board_design, name, sim, kind):
    cases = simulate(board_design(name), kind, sim).cases
    assert sum(case.status == "passed" for case in cases) >= 4


def test_the_self_test_fails_on_a_wrong_score(board_design, tmp_path):
    design = Design.load(shutil.copytree(board_design("pipelined").folder, tmp_path / "copy"))
    path = design.folder / design.details["board"]["tops"]["standalone"]
    text, changed = re.subn(r"(samples\[0\] = \d+'h)\w+", r"\g<1>155", path.read_text())
    assert changed == 1
    path.write_text(text)
    simulate(design, "standalone", env={"CORRUPTED": "1"}, tests="bare_board")


@pytest.mark.parametrize(("name", "sim"), SERIAL_RUNS)
def test_the_serial_top(board_design, name, sim):
    cases = simulate(board_design(name), "serial", sim).cases
    assert sum(case.status == "passed" for case in cases) >= 3
