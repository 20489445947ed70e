"""The C header and the FuseSoC core, through a compiler and through FuseSoC."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_graphs import random_quant_graph

from sqnet.board.header import header_text, probe_source
from sqnet.board.vectors import synthetic_codes
from sqnet.driver import codes
from sqnet.golden import fixed
from sqnet.graph.formats import Format
from sqnet.graph.network import Model
from sqnet.verification import tools

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", "-fsanitize=undefined"]


def compiled_and_run(header, source, folder, compiler=("cc", "-std=c99", "-trigraphs")):
    (folder / "sqnet_core.h").write_bytes(header)
    (folder / "main.c").write_bytes(source)
    command = [*compiler, *STRICT, "-fno-sanitize-recover", "main.c", "-lm", "-o", "main"]
    subprocess.run(command, cwd=folder, check=True)
    return subprocess.run([folder / "main"], capture_output=True)


def probed(design, folder, header=None, **options):
    source = probe_source(design, synthetic_codes(design.graph, 5))
    return compiled_and_run(header or header_text(design), source, folder, **options)


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-x", "c++")], ids=["c", "c++"])
def test_the_folders_header_agrees_with_golden(board_design, compiler, tmp_path):
    design = board_design("mlp")
    header = (design.folder / "include/sqnet_core.h").read_bytes()
    assert probed(design, tmp_path, header, compiler=compiler).returncode == 0
    assert b"SQNET_CORE_REG_WEIGHT_LOW 0x28u" in header


@pytest.mark.parametrize("ties", ["up", "even", "away"])
@pytest.mark.parametrize("feature", ["multilabel", "map", "zero_point"])
def test_every_kind_and_format_agrees_with_golden(board_design, feature, ties, tmp_path):
    graph = random_quant_graph(len(ties), having=[feature])
    graph = replace(
        graph, input_format=replace(graph.input_format, ties=ties, narrow=ties == "away")
    )
    model = Model(graph, tuple(map(str, range(graph.class_count))))
    done = probed(replace(board_design("arty"), graph=graph, model=model), tmp_path)
    assert (done.returncode, done.stdout) == (0, b"")


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        (b" + 0.5", b"", b"encode"),
        (b"place % 8));", b"place % 4));", b"pack"),
        (b"code -=", b"code +=", b"score"),
    ],
)
def test_the_probe_can_fail(board_design, old, new, culprit, tmp_path):
    design = board_design("ulx3s")
    done = probed(design, tmp_path, header_text(design).replace(old, new))
    assert (done.returncode, done.stdout) == (1, culprit + b" is wrong\n")


def test_labels_stay_text(board_design, tmp_path):
    labels = ('*/ "a"\n#error', "é7\\", "??/ %s")
    design = replace(board_design("arty"), model=replace(board_design("arty").model, labels=labels))
    source = b"""#include <stdio.h>
        #include "sqnet_core.h"
        int main(void) { for (int i = 0; i < 3; i++) printf("%s|", sqnet_core_labels[i]); }
        """
    done = compiled_and_run(header_text(design), source, tmp_path)
    assert done.stdout.decode() == "|".join(labels) + "|"


@given(
    st.builds(
        Format,
        bits=st.integers(2, 32),
        frac=st.integers(-3, 20),
        signed=st.booleans(),
        scale=st.sampled_from([1.0, 0.0123, 3.7]),
        zero=st.integers(0, 1),
        ties=st.sampled_from(["up", "even", "away"]),
        narrow=st.booleans(),
    ),
    st.sampled_from(["nearest", "floor"]),
)
def test_the_driver_encodes_and_decodes_as_golden_does(fmt, rounding):
    x = np.r_[np.arange(-40, 40) / 4, fmt.min - 9, fmt.max + 9] * fmt.step
    encoded = codes.encode(x, vars(fmt), rounding)
    np.testing.assert_array_equal(encoded, fixed.encode(x, fmt, rounding))
    np.testing.assert_array_equal(codes.decode(encoded, vars(fmt)), fmt.decode(encoded))


@pytest.mark.parametrize(("target", "tool"), [("sim", "icarus"), ("lint", "verilator")])
def test_fusesoc_runs_the_core(board_design, target, tool, tmp_path):
    folder = shutil.copytree(board_design("pipelined").folder, tmp_path / "cores" / "design")
    found = tools.find(tool)
    env = dict(found.environment, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    env["PATH"] = os.pathsep.join([env["PATH"], str(found.path.parent)])
    command = [sys.executable, "-m", "fusesoc.main", "--cores-root", folder.parent, "run"]
    command += ["--clean", "--target", target, "sqnet:designs:sqnet_core"]

    def run():
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    done = run()
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("PASS: all" if target == "sim" else "verilator") in done.stdout
    damaged = folder / ("sim/expected.mem" if target == "sim" else "rtl/sqnet_core.v")
    damaged.write_text(damaged.read_text()[:-500])
    assert run().returncode
