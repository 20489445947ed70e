"""One rule for every command: replace only what sqnet wrote there, and never half of it."""

import subprocess
import sys

import numpy as np
import pytest

import sqnet
from sqnet.importer.export import to_onnx
from sqnet.support import output

# Dies, as under SIGKILL, just before its Nth change to the file system.
KILLED = """
import os, sys
from sqnet.support import output
left = int(sys.argv[2])
def watch(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir"):
        left -= 1
        if left < 0:
            os._exit(9)
sys.addaudithook(watch)
output.write_folder(sys.argv[1], {"same": b"same", "rtl/a.v": b"new", "added": b"new"})
"""


def content(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_only_what_sqnet_wrote_is_replaced_or_removed(tmp_path):
    output.write_folder(tmp_path, {"rtl/a.v": b"a", "stale.v": b"s", "edited.v": b"e"})
    (tmp_path / "rtl/mine.v").write_bytes(b"mine")
    (tmp_path / "edited.v").write_bytes(b"changed")
    before = content(tmp_path)
    for name in ("rtl/mine.v", "edited.v"):
        with pytest.raises(sqnet.InputError, match=name):
            output.write_folder(tmp_path, {"rtl/a.v": b"new", name: b"new"})
    assert content(tmp_path) == before
    output.write_folder(tmp_path, {"rtl/a.v": b"new"})
    after = content(tmp_path)
    del after[output.RECORD]
    assert after == {"rtl/a.v": b"new", "rtl/mine.v": b"mine", "edited.v": b"changed"}


def test_another_commands_results_are_not_swept_away(tmp_path):
    output.write_folder(tmp_path, {"results.csv": b"a sweep"})
    with pytest.raises(sqnet.InputError, match="another command's results"):
        sqnet.generate("wbc", tmp_path)


def test_a_failure_half_way_puts_the_old_folder_back(tmp_path):
    output.write_folder(tmp_path, {"a.v": b"old"})
    (tmp_path / "rtl").write_bytes(b"a file where a folder is needed")
    before = content(tmp_path)
    with pytest.raises(sqnet.InputError, match="rtl"):
        output.write_folder(tmp_path, {"a.v": b"new", "rtl/b.v": b"new"})
    assert content(tmp_path) == before


def test_a_kill_at_any_moment_leaves_the_old_files_or_the_new(tmp_path):
    old = {"same": b"same", "rtl/a.v": b"old", "stale": b"old"}
    new = {"same": b"same", "rtl/a.v": b"new", "added": b"new"}
    seen = []
    for changes in range(100):
        output.write_folder(folder := tmp_path / str(changes), old)
        (folder / "mine").write_bytes(b"mine")
        killed = subprocess.run([sys.executable, "-c", KILLED, folder, str(changes)]).returncode
        ours, found = output.check_folder(folder), content(folder)
        assert found.pop("mine") == b"mine"
        assert sorted(ours) == sorted(found)
        del found[output.RECORD]
        seen.append([old, new].index(found))
        if not killed:
            break
    assert seen == sorted(seen) and seen.count(0) > 2 and seen.count(1) > 5


def test_a_file_replaces_only_sqnets_own_of_its_kind(wbc_design, tmp_path):
    sqnet.weights(wbc_design, "wbc", tmp_path / "image")
    np.savez(tmp_path / "data.npz", x=np.ones(3))
    files = {
        "weights image": (tmp_path / "image").read_bytes(),
        "model": to_onnx(wbc_design.model),
        "report": b"<!DOCTYPE html><footer>Made by sqnet.</footer>",
        "waveform": b"$comment Made by sqnet. $end",
        "bitstream": b"\xff\x00Made by sqnet.\x00\xff",
    }
    theirs = [(tmp_path / "data.npz").read_bytes(), b"notes: Made by sqnet.", b"\x08\x08\x12\x01x"]
    path = tmp_path / "target"
    for kind, written in files.items():
        for held in [*files.values(), *theirs]:
            path.write_bytes(held)
            if held is written:
                output.check_file(path, kind)
                output.write_file(path, written)
                continue
            with pytest.raises(sqnet.InputError, match=f"not a {kind} from sqnet"):
                output.write_file(path, written)
            assert path.read_bytes() == held
