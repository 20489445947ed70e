"""Finding simulators, caching builds, and judging a run by its results file."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import sqnet
from sqnet.support import cache
from sqnet.verification import runner, tools

WIRE = b"module wire_through(input a, output y); assign y = a; endmodule"
HEADER = "import cocotb, os, pytest\nfrom cocotb.triggers import Timer\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("assert 1 == 2", "check: assert 1 == 2"),
        ("pytest.skip('no')", "no test ran"),
        ("os._exit(0)", "no test ran"),
        ("os.abort()", "exited with status"),
        ("while True: await Timer(1, 'ns')", "timed out"),
        (None, "no test ran"),
    ],
)
def test_anything_but_a_passed_test_is_a_failure(tmp_path, body, message):
    module = tmp_path / "checks.py"
    module.write_text(HEADER + (f"@cocotb.test()\nasync def check(dut):\n {body}\n" * bool(body)))
    build = runner.build([WIRE], "wire_through", sim="icarus")
    with pytest.raises(sqnet.CheckError, match=message):
        build.run(module, timeout=1 if "timed" in message else 600)


def test_builds_are_kept_by_content_not_by_name(tmp_path):
    def model(name, text):
        (tmp_path / name).write_bytes(text)
        return runner.build([tmp_path / name], "wire_through", sim="icarus").command

    first = model("a b.v", WIRE)
    assert model("c d.v", WIRE) == first != model("a b.v", WIRE.replace(b"= a", b"= !a"))


def write(folder, size=1):
    (folder / "product").write_bytes(bytes(size))
    return folder / "product"


def test_a_build_that_many_want_at_once_is_made_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SQNET_CACHE", str(tmp_path))
    made = []

    def make(folder):
        made.append(folder)
        time.sleep(0.05)
        return write(folder)

    threads = [threading.Thread(target=cache.cached, args=("key", make)) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(made) == 1


def test_a_build_never_waits_for_another(tmp_path, monkeypatch):
    monkeypatch.setenv("SQNET_CACHE", str(tmp_path))

    def slow(folder):
        other = threading.Thread(target=cache.cached, args=("key-2", write), daemon=True)
        other.start()
        other.join(30)
        assert not other.is_alive()
        return write(folder)

    assert cache.cached("key-1", slow).exists()


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("SQNET_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 250)
    old, used = (cache.cached(key, lambda folder: write(folder, 100)) for key in ("old", "used"))
    os.utime(old, (2, 2))
    os.utime(used, (1, 1))
    cache.cached("used", write)
    new = cache.cached("new", lambda folder: write(folder, 100))
    assert (old.exists(), used.exists(), new.exists()) == (False, True, True)


def test_stored_results_are_found_only_by_the_source_that_made_them(tmp_path, monkeypatch):
    store = cache.Store(tmp_path)
    assert [store.once("accuracy", lambda value=value: value) for value in (0.9, 0.5)] == [0.9, 0.9]
    monkeypatch.setattr(cache, "source_key", lambda: "another")
    assert store.get("accuracy") is None


def test_an_interrupted_regression_goes_on_where_it_stopped(tmp_path):
    (tmp_path / "test_two.py").write_text(
        "import os\n"
        "def test_first(): open('log', 'a').write('1')\n"
        "def test_second(): open('log', 'a').write('2'); assert os.path.exists('mended')\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "resuming", "--resume", "kept", "test_two.py"]
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    statuses = []
    for _ in range(3):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        statuses.append(done.returncode)
        (tmp_path / "mended").touch()
    assert statuses == [1, 0, 0] and (tmp_path / "log").read_text() == "12" + "2" + "12"


def test_the_cache_avoids_a_folder_with_a_space(tmp_path, monkeypatch):
    monkeypatch.setenv("SQNET_CACHE", str(tmp_path / "my cache"))
    assert " " not in str(cache.root())


@pytest.fixture
def bare(tmp_path):
    """The environment of a machine with no simulator and no conda."""
    (tmp_path / "bin").mkdir()
    return os.environ | {"PATH": str(tmp_path / "bin"), "SQNET_TOOLS": str(tmp_path / "tools")}


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_a_missing_simulator_is_an_error_with_the_commands_to_run(tiny_mlp, sqnet_cli, bare):
    message = sqnet_cli("verify", tiny_mlp.folder, env=bare, status=2).stderr
    assert f"micromamba create -q -y -p {bare['SQNET_TOOLS']}" in message and "iverilog=" in message
    assert not json.loads(sqnet_cli("doctor", "--json", env=bare, status=2).stdout)["ok"]
    assert "micromamba" in sqnet_cli("doctor", "--install", env=bare, status=2).stderr


def test_path_wins_only_if_new_enough(tmp_path, monkeypatch, bare):
    monkeypatch.setattr(os, "environ", bare)
    script(tmp_path / "bin/verilator", "echo Verilator 5.006 2023-01-22")
    script(tmp_path / "bin/iverilog", "echo Icarus Verilog version 11.0")
    with pytest.raises(sqnet.MissingToolError, match=r"too old .*5\.006"):
        tools.find("verilator")
    assert tools.find().name == "icarus"

    script(tmp_path / "tools/bin/verilator", "echo Verilator 5.052")
    script(tmp_path / "tools/bin/iverilog", "echo Icarus Verilog version 13.0")
    assert [tools.find(name).version for name in ("verilator", "icarus")] == ["5.052", "11.0"]


def test_doctor_finds_everything_here(sqnet_cli):
    report = json.loads(sqnet_cli("doctor", "--json").stdout)
    found = {finding["name"] for finding in report["findings"] if finding["version"]}
    assert report["ok"] and {"icarus", "verilator", "cocotb"} <= found
