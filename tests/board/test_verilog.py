"""The Verilog as users receive it: readable, lint-clean, and checked by the plain testbench."""

import re
import shutil
import subprocess
from dataclasses import replace

import networks
import numpy as np
import pytest
from amaranth import Module, Signal, signed
from amaranth.lib.memory import Memory

import sqnet
from sqnet.board.package import check_board
from sqnet.delivery import write_design
from sqnet.golden import fixed
from sqnet.graph.errors import InputError
from sqnet.hdl.names import check_top
from sqnet.hdl.planning import Hardware, plan
from sqnet.hdl.verilog import convert
from sqnet.verification import tools

DESIGNS = ["mlp", "cnn", "pipelined", "colour"]


def run(simulator, *arguments, program=None, cwd=None):
    tool = tools.find(simulator)
    path = tool.path.with_name(program) if program else tool.path
    return subprocess.run(
        [path, *arguments], cwd=cwd, env=tool.environment, capture_output=True, text=True
    )


def plain_testbench(design, folder, *flags):
    sources = [f"../{source}" for source in design.sources]
    bench = f"{design.top}_tb.v"
    built = run("icarus", *flags, "-o", "tb.vvp", *sources, bench, cwd=folder / "sim")
    assert (built.returncode, built.stderr) == (0, "")
    return run("icarus", "tb.vvp", program="vvp", cwd=folder / "sim")


def test_a_signed_signal_used_as_unsigned_stays_unsigned(tmp_path):
    m, a, b = Module(), Signal(signed(4), name="a"), Signal(signed(4), name="b")
    m.submodules.squares = squares = Memory(shape=8, depth=16, init=[n * n for n in range(16)])
    port, x, y = squares.read_port(domain="comb"), a.as_unsigned(), b.as_unsigned()
    results = Signal(32, name="results")
    uses = (x + y, x * y, x > y, port.data)
    m.d.comb += port.addr.eq(x)
    m.d.comb += [results.word_select(i, 8).eq(use) for i, use in enumerate(uses)]
    (tmp_path / "all.v").write_text(
        convert(m, "unit", {"a": a, "b": b, "results": results})
        + """module bench; wire [31:0] r; unit u (4'd15, 4'd2, r);
             initial #1 $display("%0d %0d %0d %0d", r[7:0], r[15:8], r[23:16], r[31:24]);
             endmodule"""
    )
    assert run("icarus", "-o", "all.vvp", "all.v", cwd=tmp_path).returncode == 0
    assert run("icarus", "all.vvp", program="vvp", cwd=tmp_path).stdout == "17 30 1 225\n"


def tiny(folder, labels=("no", "yes"), **options):
    graph = networks.mlp((3, 2, 2))
    model = replace(networks.model_of(graph), labels=labels)
    return write_design(model, plan(networks.quantised(graph), Hardware()), folder, **options)


@pytest.mark.parametrize("name", DESIGNS)
def test_lint_is_clean_and_names_are_plain(board_design, name):
    design = board_design(name)
    tops = design.details["board"]["tops"]
    for top, files in [(design.top, []), (f"{design.top}_overlay", [tops["overlay"]])]:
        sources = [*design.sources, *files]
        flags = ["--lint-only", "-Wall", "--top-module", top]
        done = run("verilator", *flags, *sources, cwd=design.folder)
        assert done.returncode == 0, done.stderr
    for source in (*design.sources, *tops.values()):
        text = (design.folder / source).read_text()
        assert "\\" not in text
        assert not re.search(r"/\w+/\w+/", text)
        assert all(m.startswith(design.top) for m in re.findall(r"^module (\S+)", text, re.M))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.regression
def test_lint_is_clean_on_random_networks(seed, tmp_path):
    graph = networks.random_quantised(seed)
    model = networks.model_of(networks.random_graph(seed))
    hardware = Hardware(weights=("reloadable", "constant")[seed % 2])
    design = write_design(model, plan(graph, hardware), tmp_path / "design")
    done = run("verilator", "--lint-only", "-Wall", *design.source_paths)
    assert done.returncode == 0, done.stderr


def test_the_header_gives_ports_formats_labels_and_command(board_design):
    header = board_design("mlp").source_paths[0].read_text().split("\nmodule")[0]
    for fact in ("s_axis_tdata[335:0]", "30 x s11.7", "malignant", "sqnet generate wbc"):
        assert fact in header


def test_two_cores_share_a_project_and_labels_stay_text(tmp_path):
    labels = ("*/ `define X\nverilator lint_off Y\rsynthesis translate_off\nendmodule", "é\0\\")
    # The second name is what a single underscore would make of the first one's inner module.
    designs = [tiny(tmp_path / top, labels, top=top) for top in ("net", "net_core")]
    sources = [path for design in designs for path in design.source_paths]
    assert all(path.read_text().isascii() for path in sources)
    done = run("verilator", "--lint-only", "-Wall", "-Wno-MULTITOP", *sources)
    assert done.returncode == 0, done.stderr
    assert "PASS" in plain_testbench(designs[0], designs[0].folder).stdout


@pytest.mark.parametrize(
    "name", ["", "2x", "a b", "a__b", "a_", "é", "a\n", "module", "logic", "aclk", "x" * 49]
)
def test_unusable_top_names_are_refused(name):
    with pytest.raises(InputError, match="top module's name"):
        check_top(name)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("mlp", ["-g2012"]), ("cnn", ["-g2001"]), ("multilabel pynq", []), ("map pynq", [])],
)
def test_the_plain_testbench_passes(board_design, name, flags, tmp_path):
    design = board_design(name)
    done = plain_testbench(design, shutil.copytree(design.folder, tmp_path / "a b"), *flags)
    assert done.returncode == 0 and done.stdout.startswith("PASS")


@pytest.mark.parametrize(
    ("file", "damage", "complaint"),
    [
        ("expected.mem", lambda v: [*v[:7], f"{int(v[7], 16) ^ 64:x}", *v[8:]], "sample 7: got"),
        ("inputs.mem", lambda v: v[::-1], "of the results differ"),
        ("expected.mem", lambda v: v[:-1], "missing or cut short"),
        (
            "../rtl/sqnet_core.v",
            lambda v: [s.replace("= s_axis_tvalid;", "= 1'b0;") for s in v],
            "no result",
        ),
    ],
)
def test_the_plain_testbench_can_fail(board_design, file, damage, complaint, tmp_path):
    design = board_design("pipelined")
    path = shutil.copytree(design.folder, tmp_path / "copy") / "sim" / file
    path.write_text("\n".join(damage(path.read_text().splitlines())) + "\n")
    done = plain_testbench(design, tmp_path / "copy")
    assert done.returncode and complaint in done.stdout and "PASS" not in done.stdout


def test_the_same_inputs_give_the_same_bytes_and_the_clock_is_in_the_identity(tmp_path):
    a, b, c = (
        tiny(tmp_path / name, board="pynq-z2", clock_mhz=mhz)
        for name, mhz in (("a", 47), ("b", 47), ("c", 14.93))
    )
    record = ".sqnet-files.json"
    assert (a.folder / record).read_bytes() == (b.folder / record).read_bytes()
    assert a.details["board"]["identity"] != c.details["board"]["identity"]
    # Never above the rate asked for; 67 ns is not a product of two six-bit dividers.
    assert [round(1000 / d.details["board"]["clock_mhz"], 3) for d in (a, c)] == [22, 68]


@pytest.mark.parametrize(
    ("board", "mhz"), [("zybo", None), ("pynq-z2", 251), (None, 0), (None, float("nan"))]
)
def test_unknown_boards_and_clocks_are_refused(board, mhz):
    with pytest.raises(InputError):
        check_board(board, mhz)


def test_the_users_samples_are_stored_only_on_request(tmp_path):
    model = networks.model_of(networks.mlp((3, 2, 2)))
    x = np.random.default_rng(0).normal(size=(50, 3))
    for asked in (False, True):
        options = {"board": "pynq-z2", "clock_mhz": 20, "self_test_data": asked}
        design = sqnet.generate(model, tmp_path / str(asked), data=(x, None), **options)
        fmt, top = design.graph.input_format, design.details["board"]["tops"]["standalone"]
        words = re.findall(r"samples\[\d+\] = \d+'h(\w+)", (design.folder / top).read_text())
        stored = np.reshape([int(word, 16) for word in words], (4, 3)).tolist()
        given = (fixed.encode(x, fmt) % (1 << fmt.bits)).tolist()
        assert [row in given for row in stored] == [asked] * 4


def test_frames_too_large_for_the_board_leave_only_the_overlay(tmp_path, caplog):
    b = networks.Builder((320, 320, 1))
    b.linear(b.mean(networks.INPUT), 1)
    planned = plan(networks.quantised(graph := b.graph()), Hardware())
    options = {"board": "pynq-z2", "clock_mhz": 100}
    design = write_design(networks.model_of(graph), planned, tmp_path / "design", **options)
    assert list(design.details["board"]["tops"]) == ["overlay"]
    assert "set tops {overlay}" in (design.folder / "vivado" / "settings.tcl").read_text()
    assert "150 BRAM tiles" in caplog.text
