"""That a pass speaks for the whole folder: each file that is ruined fails, by name."""

import json
import shutil

import numpy as np
import pytest
from networks import mlp, model_of, samples_for

import sqnet
from sqnet.graph import folders

OVERLAY, STANDALONE, SERIAL = (f"rtl/sqnet_core_{k}.v" for k in ("overlay", "standalone", "serial"))


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    made, graph = {}, mlp((4, 3, 2))

    def board(name):
        if name not in made:
            folder, data = tmp_path_factory.mktemp(name), (samples_for(graph)[:, 0, 0], None)
            sqnet.generate(model_of(graph), folder, data=data, board=name, clock_mhz=12.5)
            made[name] = folder
        return made[name]

    return board


@pytest.fixture
def pynq(boards, tmp_path):
    return shutil.copytree(boards("pynq-z2"), tmp_path / "design")


def failures(folder):
    result = sqnet.verify(folder, sim="icarus", effort=0.02, check=False)
    assert result.passed == (not result.failures)
    return {case.name: case.message for case in result.failures}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def as_if_generated(folder):
    """Record the files as they are now, so that only what they do can give them away."""
    record = {name: (folder / name).read_bytes() for name in folders.read_record(folder)}
    digests = {name: folders.digest(content) for name, content in record.items()}
    (folder / folders.RECORD).write_text(json.dumps(digests))


def test_a_sound_folder_passes_and_gains_only_reports(pynq):
    edit(pynq / OVERLAY, "endmodule", "// Verilog is judged by what it does.\nendmodule")
    script = pynq / "vivado/build.tcl"
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    before = set(pynq.rglob("*"))
    result = sqnet.verify(pynq, sim="icarus", effort=0.05)
    assert result.verdict == "PASS"
    assert {case.name for case in result.files} == {
        *(OVERLAY, STANDALONE, "overlay/weights.npz", "include/sqnet_core.h"),
        *("sim/sqnet_core_tb.v", "sim/expected.mem", "files"),
    }
    assert all(path.is_relative_to(pynq / "verify") for path in set(pynq.rglob("*")) - before)


def test_every_file_that_is_missing_or_emptied_is_named(pynq):
    loaded = ("design.json", "float.npz", "quantised.npz", "weight_map.npz", "rtl/sqnet_core.v")
    names = [name for name in folders.read_record(pynq) if name not in loaded]
    for name in names:
        (pynq / name).write_bytes(b"")
    assert failures(pynq).keys() == set(names)
    for name in names:
        (pynq / name).unlink()
    assert failures(pynq) == dict.fromkeys(names, "it is missing")
    (pynq / folders.RECORD).unlink()
    assert folders.RECORD in failures(pynq)


def test_files_that_were_generated_wrong_fail_by_what_they_do(pynq):
    image = dict(np.load(pynq / "overlay/weights.npz"))
    image["writes"][:, 1] = 0
    np.savez(pynq / "overlay/weights.npz", **image)
    lines = (pynq / "sim/expected.mem").read_text().splitlines()
    lines[6] = f"{int(lines[6], 16) ^ 4:x}"
    (pynq / "sim/expected.mem").write_text("\n".join(lines))
    edit(pynq / "include/sqnet_core.h", "floor(", "ceil(")
    edit(pynq / STANDALONE, "class_out <= ", "class_out <= 1'b0 && ")
    as_if_generated(pynq)

    found = failures(pynq)
    assert found["overlay/weights.npz"] == "it differs from the design in its weights"
    assert "are not the golden model's" in found[OVERLAY]
    assert "its pins give 0 and not 1" in found[STANDALONE]
    assert found["sim/expected.mem"].startswith("line 7 ")
    assert "FAIL: 1 of" in found["sim/sqnet_core_tb.v"]
    assert found["include/sqnet_core.h"].startswith("it differs from the golden model")


def test_it_is_the_folders_own_driver_that_answers(pynq):
    edit(pynq / "overlay/sqnet_driver/samples.py", "samples - image.offset", "0.5 + samples")
    as_if_generated(pynq)
    assert failures(pynq).keys() == {OVERLAY}


def test_a_serial_top_is_driven_through_its_line(boards, tmp_path):
    folder = shutil.copytree(boards("arty-a7-35"), tmp_path / "design")
    assert not failures(folder)
    edit(folder / SERIAL, ".w_en(", ".w_en(1'b0 && ")
    assert "after a reload" in failures(folder)[SERIAL]


def test_a_header_that_cannot_be_compiled_here_is_left_out(tiny_mlp, tmp_path, monkeypatch):
    monkeypatch.setattr("sqnet.verification.tools.c_compiler", lambda: None)
    result = sqnet.verify(tiny_mlp, sim="icarus", effort=0.01, output=tmp_path)
    assert result.verdict == "PARTIAL" and result.shortfall.names == ("include/sqnet_core.h",)


@pytest.mark.regression
@pytest.mark.parametrize("board", ["pynq-z2", "arty-a7-35", "ulx3s-85k", "icebreaker"])
def test_tops_under_verilator(boards, board, tmp_path):
    assert sqnet.verify(boards(board), sim="verilator", output=tmp_path).verdict == "PASS"
