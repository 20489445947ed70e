"""The Tcl and XDC, under tclsh with checking stubs, from a moved folder with an awkward name."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sqnet
from sqnet.verification import tools

STUBS = Path(__file__).with_name("vivado_stubs.tcl")
REPORTS = {"utilisation.rpt", "timing.rpt", "power.rpt"}
TKINTER = (
    "import sys, tkinter; tcl = tkinter.Tcl().tk; tcl.setvar('argv', tuple(sys.argv[2:])); "
    "tcl.eval('fconfigure stdout -buffering line'); tcl.evalfile(sys.argv[1])"
)


def tcl_shell():
    folders = [os.environ["PATH"], *(str(folder / "bin") for folder in tools.tool_folders())]
    found = shutil.which("tclsh", path=os.pathsep.join(folders))
    return [found] if found else [sys.executable, "-c", TKINTER]


def moved(design, tmp_path):
    return Path(shutil.copytree(design.folder, tmp_path / "my designs" / "a [b] $c {d"))


def vivado(folder, script, *arguments, fails=None, **env):
    command = [*tcl_shell(), STUBS, Path(folder.name, "vivado", script), *arguments]
    done = subprocess.run(
        command, cwd=folder.parent, env=os.environ | env, capture_output=True, text=True
    )
    assert bool(done.returncode) == bool(fails), done.stderr
    assert (fails or "") in done.stderr
    return done.stdout


def written(folder, flow):
    return {path.name for path in (folder / "vivado" / "build" / flow).iterdir()}


@pytest.fixture
def folder(board_design, tmp_path):
    return moved(board_design("mlp"), tmp_path)


@pytest.mark.parametrize("name", ["mlp", "cnn", "pipelined", "colour"])
def test_one_command_builds_both_tops_with_every_port_on_its_own_pin(board_design, name, tmp_path):
    design = board_design(name)
    folder = moved(design, tmp_path)
    for _ in range(2):
        calls = vivado(folder, "build.tcl")
    assert written(folder, "standalone") == REPORTS | {"sqnet_core_standalone.bit"}
    assert written(folder, "overlay") > REPORTS
    assert (folder / "overlay" / "sqnet_core.hwh").is_file()
    board = design.details["board"]
    assert f"UserID={board['identity'][8:]}" in (folder / "overlay" / "sqnet_core.bit").read_text()
    assert f"FREQMHZ {board['clock_mhz']:.6f}" in calls
    assert "c_include_sg 0" in calls and "c_sg_length_width 26" in calls


def test_a_serial_board_is_built_for_its_own_package_and_pins(board_design, tmp_path):
    folder = moved(board_design("arty"), tmp_path)
    calls = vivado(folder, "build.tcl")
    assert written(folder, "serial") == REPORTS | {"sqnet_core_serial.bit"}
    assert "-part xc7a35ticsg324-1L" in calls and "PACKAGE_PIN A9" in calls


def test_the_users_own_settings_win_and_outlive_another_generate(tmp_path):
    design = sqnet.generate("wbc", tmp_path / "design", sharing=32, part="xc7a100t")
    assert "-part xc7a100tcsg324-1" in vivado(design.folder, "synth.tcl")
    (design.folder / "vivado" / "local.tcl").write_text("set part xc7a100tfgg484-2\n")
    sqnet.generate("wbc", design.folder, sharing=16, part="xc7a100t")
    assert "-part xc7a100tfgg484-2" in vivado(design.folder, "synth.tcl")


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("pynq_z2.xdc", "PACKAGE_PIN T14 ", "", "valid has no PACKAGE_PIN"),
        ("pynq_z2.xdc", "T14 IOSTANDARD LVCMOS33", "T14", "valid has no IOSTANDARD"),
        ("pynq_z2.xdc", "T14", "U12", "pin U12 is used twice"),
        ("pynq_z2.xdc", "{done}", "{ready}", "no port matches ready"),
        ("common.tcl", "-max_paths 10", "-paths 10", "no option -paths"),
        ("block_design.tcl", "dma/axi_resetn ", "", "dma/axi_resetn is loose"),
    ],
)
def test_the_stubs_catch_mistakes(folder, file, old, new, complaint):
    path = folder / "vivado" / file
    path.write_text(path.read_text().replace(old, new))
    vivado(folder, "build.tcl", fails=complaint)


@pytest.mark.parametrize("top", ["overlay", "standalone"])
@pytest.mark.parametrize("slack", ["SETUP_SLACK", "HOLD_SLACK"])
def test_negative_slack_leaves_reports_and_no_bitstream(folder, top, slack):
    vivado(folder, "build.tcl", top)
    vivado(folder, "build.tcl", top, fails="timing is not met", **{slack: "-0.001"})
    assert written(folder, top) >= REPORTS
    assert not list(folder.rglob("*.bit"))


def test_the_overlay_must_meet_timing_at_the_rate_that_the_driver_sets(folder):
    vivado(folder, "build.tcl", "overlay", PS_MHZ="14", fails="timing is not met")
    vivado(folder, "build.tcl", "overlay", PS_MHZ="14", SETUP_SLACK="5")


def test_failures_are_named(folder):
    vivado(folder, "build.tcl", "overlay", PROGRESS="40%", fails="did not build")
    vivado(folder, "build.tcl", "both", fails="has overlay and standalone, not 'both'")
    vivado(folder, "synth.tcl", "fast", fails="the clock rate in MHz")
    (folder / "rtl" / "sqnet_core.v").unlink()
    vivado(folder, "synth.tcl", fails="sqnet_core.v is missing")


def test_the_core_alone_needs_no_board(wbc_design, tmp_path):
    folder = moved(wbc_design, tmp_path)
    assert "the clock period is 15.0 ns" in vivado(folder, "synth.tcl")
    assert "create_clock -name aclk -period 40.0 aclk" in vivado(folder, "synth.tcl", "25")
    assert written(folder, "synth") > REPORTS
    vivado(folder, "synth.tcl", "25", SETUP_SLACK="-1", fails="timing is not met")
    vivado(folder, "package_ip.tcl")
    assert (folder / "vivado/build/ip/repository/sqnet_core/component.xml").is_file()
