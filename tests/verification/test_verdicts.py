"""PASS, PARTIAL and FAIL; and what a run leaves behind when it does not get that far."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import psutil
import pytest
from networks import faa_cnn

import sqnet
from sqnet.support import cache
from sqnet.verification import effort, tools


@pytest.fixture(scope="module")
def long_cnn(make_design):
    return make_design(faa_cnn(96, 8, channels=(2, 3, 4)), multipliers=2)


def junit(folder):
    suite = ElementTree.parse(folder / "results.xml").find("testsuite")
    return suite.find("properties/property[@name='verdict']").get("value"), suite


def test_a_run_cut_short_by_an_option_says_partial_everywhere(long_cnn, sqnet_cli, tmp_path):
    command = ("verify", long_cnn.folder, "--sim", "icarus", "--effort", 0.01, "-o", tmp_path)
    report = json.loads(sqnet_cli(*command, "--json").stdout)
    assert report["verdict"] == "PARTIAL" and report["samples"] == 0
    assert report["left_out"] == [
        *("whole samples", "corners", "traffic", "resets", "framing", "decisions", "reloads")
    ]
    assert shlex.split(report["complete_command"])[3:] == ["--sim", "verilator", "--seed", "0"]
    assert 1 <= report["rows_compared"]["linear1"] < 96

    first_line = sqnet_cli(*command).stdout.partition("\n")[0]
    assert first_line.startswith("PARTIAL") and "framing" in first_line
    assert first_line.endswith(report["complete_command"])
    verdict, suite = junit(tmp_path)
    assert verdict == "PARTIAL" and suite.get("failures") == "0"
    assert report["complete_command"] in suite.find("testcase/skipped").get("message")


def test_a_run_cut_short_by_no_option_does_not_pass(long_cnn, monkeypatch, tmp_path):
    icarus = tools.find("icarus")
    monkeypatch.setattr(tools, "find", lambda sim=None: icarus)
    monkeypatch.setattr(effort, "LONGEST_SECONDS", 1)
    with pytest.raises(sqnet.CheckError, match=r"left out whole samples, .* --sim verilator"):
        sqnet.verify(long_cnn, output=tmp_path)
    verdict, suite = junit(tmp_path)
    assert verdict == "PARTIAL" and suite.get("failures") == "1"


def test_one_sample_is_not_samples_back_to_back(tiny_mlp, tmp_path):
    options = {"sim": "icarus", "effort": 0.01, "output": tmp_path}
    assert sqnet.verify(tiny_mlp, samples=1, **options).shortfall.names == ("samples back to back",)
    assert sqnet.verify(tiny_mlp, samples=2, **options).text().startswith("PASS")


@pytest.mark.parametrize("cause", ["option", "data", "design", "simulator"])
def test_a_run_that_stops_early_leaves_no_pass(tiny_mlp, tmp_path, monkeypatch, cause):
    folder = shutil.copytree(tiny_mlp.folder, tmp_path / "design")
    options = {"sim": "icarus", "effort": 0.01}
    reports = sqnet.verify(folder, **options).folder
    assert junit(reports)[0] == "PASS"
    options |= {"option": {"effort": 0}, "data": {"data": "absent.csv"}}.get(cause, {})
    if cause == "design":
        (folder / "design.json").unlink()
    if cause == "simulator":
        monkeypatch.setenv("PATH", "")
        monkeypatch.setenv("SQNET_TOOLS", str(tmp_path))
    with pytest.raises(sqnet.SqnetError):
        sqnet.verify(folder, **options)
    assert junit(reports)[0] == "FAIL" and not (reports / "coverage.json").exists()


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_no_samples_and_no_simulator(long_cnn, tmp_path, ending):
    script = f"import sqnet; sqnet.verify({str(long_cnn.folder)!r}, sim='icarus', samples=99)"
    # A test runner in the background hands its children an ignored SIGINT.
    script = f"import signal; signal.signal(2, signal.default_int_handler); {script}"
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as process:
        until(lambda: list(tmp_path.glob("*/*/pins.bin")))
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(ending)
    until(lambda: not list(tmp_path.iterdir()))
    until(lambda: not any(map(is_working, children)))


def is_working(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_one_setting_moves_every_cache(tiny_mlp, sqnet_cli, tmp_path):
    (tmp_path / "file").touch()
    homeless = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    homeless |= {"HOME": str(tmp_path / "file/home"), "SQNET_CACHE": ""}
    homeless["SQNET_TOOLS"] = str(tools.find("icarus").path.parents[1])
    command = ("verify", tiny_mlp.folder, "--sim", "icarus", "--effort", 0.01, "-o", tmp_path / "r")
    assert "set SQNET_CACHE" in sqnet_cli(*command, env=homeless, status=2).stderr
    sqnet_cli(*command, env=homeless | {"SQNET_CACHE": str(tmp_path / "cache")})
    assert list((tmp_path / "cache/builds").iterdir())


def test_other_libraries_caches_move_only_for_a_while(tmp_path, monkeypatch):
    monkeypatch.setenv("SQNET_CACHE", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "elsewhere")
    for name in ("MPLCONFIGDIR", "YOWASP_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    before = dict(os.environ)
    with cache.redirected():
        for name in ("XDG_CACHE_HOME", "MPLCONFIGDIR", "YOWASP_CACHE_DIR"):
            assert os.environ[name].startswith(str(tmp_path))
    assert os.environ == before
