"""What `verify` does with right hardware."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from networks import Builder, mlp

import sqnet
from sqnet.graph.network import INPUT

SIMULATORS = ["icarus", "verilator"]


def missed(result, *kinds):
    return [name for name, hits in result.coverage.items() if not hits and name.startswith(kinds)]


@pytest.mark.parametrize(("sim", "effort"), [("icarus", 0.05), ("verilator", 1)])
def test_wbc_from_a_moved_folder_with_spaces(wbc_design, sqnet_cli, tmp_path, sim, effort):
    folder = shutil.copytree(wbc_design.folder, tmp_path / "my 'new' $designs" / "wbc 1")
    before = set(folder.rglob("*"))
    options = ("--sim", sim, "--effort", effort, "--samples", 569, "--json")
    done = sqnet_cli("verify", "wbc 1", *options, cwd=folder.parent)
    report = json.loads(done.stdout)
    assert report["passed"] and report["samples"] == report["samples_available"] == 569
    assert report["latency_cycles"] == report["interval_cycles"] == 1

    reports = folder / "verify" / sim
    added = {path.name for path in set(folder.rglob("*")) - before if path.is_file()}
    assert added <= {"results.xml", "coverage.json", ".sqnet-files.json"}
    cases = ElementTree.parse(reports / "results.xml").findall("testsuite/testcase")
    assert [case.get("name") for case in cases if not len(case)][:6] == [
        *("samples", "corners", "traffic", "resets", "decisions", "reloads")
    ]
    if effort == 1:
        assert json.loads((reports / "coverage.json").read_text())["missed"] == []


@pytest.mark.parametrize(("sim", "effort"), [("icarus", 0.35), ("verilator", 0.1)])
def test_a_small_cnn_survives_every_fault_of_its_neighbours(small_cnn, sim, effort):
    """Skips and shared tensors complete under stalls, each beat once, frame after frame."""
    result = sqnet.verify(small_cnn, sim=sim, effort=effort)
    assert {scenario.status for scenario in result.scenarios} == {"passed"}
    assert not missed(result, "stream", "reset", "frame", "weights", "input")
    assert result.rows == {
        layer.name: result.samples * small_cnn.graph.shapes[layer.name].height
        for layer in small_cnn.graph.nodes
    }


def test_a_pipeline_fills_and_drains(make_design):
    result = sqnet.verify(make_design(mlp((4, 3, 3)), pipeline=True), sim="icarus", effort=0.1)
    assert result.timing["latency_cycles"] > 1 == result.timing["interval_cycles"]
    assert not missed(result, "stream", "reset", "weights")


@pytest.mark.parametrize("sim", SIMULATORS)
def test_a_very_wide_beat_arrives_whole(make_design, sim):
    """Only the last of 800 features matters here, and it lies past bit 8,192 of the port."""
    builder = Builder((1, 1, 800))
    builder.linear(INPUT, 2)
    op = builder.nodes[0].op
    op.weight[:], op.bias[:] = 0, 0
    op.weight[0, 0, -1] = 1, -1
    design = make_design(builder.graph(), weights="constant")
    assert design.ports.input_bits > 8192
    result = sqnet.verify(design, sim=sim, effort=0.01)
    assert not missed(result, "class: 0", "class: 1")


def test_own_data_is_run_and_not_left_behind(tiny_mlp, tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 4))
    np.savez(tmp_path / "patients.npz", x=x, y=np.arange(40) % 2)
    options = {"sim": "icarus", "effort": 0.01, "output": tmp_path / "reports"}
    result = sqnet.verify(tiny_mlp, data=tmp_path / "patients.npz", samples=30, **options)
    assert "30 of 40 samples of patients.npz" in result.text()
    assert b"patients" not in b"".join(p.read_bytes() for p in result.folder.iterdir())


def test_the_same_seed_gives_the_same_run(tiny_mlp):
    runs = [sqnet.verify(tiny_mlp, sim="icarus", effort=0.01, seed=seed) for seed in (1, 1, 2)]
    assert runs[0].coverage == runs[1].coverage != runs[2].coverage


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sim": "xsim"}, "verilator or icarus"),
        ({"effort": 0}, "--effort"),
        ({"effort": float("nan")}, "--effort"),
        ({"samples": 0}, "--samples"),
        ({"data": "absent.csv"}, "absent.csv"),
        ({"waves": "."}, "is a folder"),
    ],
)
def test_bad_options_are_refused(tiny_mlp, options, message):
    with pytest.raises(sqnet.InputError, match=message):
        sqnet.verify(tiny_mlp, **options)


@pytest.mark.regression
@pytest.mark.parametrize("hardware", [{}, {"sharing": 1}, {"fit": "xc7z020"}])
def test_a_full_size_image(tmp_path, hardware):
    design = sqnet.generate("faa-cnn", tmp_path / "design", **hardware)
    result = sqnet.verify(design, sim="verilator")
    assert result.verdict == "PASS" and not missed(result, "stream", "reset", "frame", "class: 0")
    assert not result.undecided and result.timing["latency_cycles"] == design.timing.latency_cycles


@pytest.mark.regression
def test_a_full_size_image_begins_right_under_icarus(tmp_path):
    result = sqnet.verify(sqnet.generate("faa-cnn", tmp_path / "design"), sim="icarus")
    assert result.verdict == "PARTIAL"
    assert all(rows >= 1 for rows in list(result.rows.values())[:-2])


def test_reports_never_replace_a_design(tiny_mlp):
    with pytest.raises(sqnet.InputError, match="holds other output"):
        sqnet.verify(tiny_mlp, output=tiny_mlp.folder)
    assert all(path.exists() for path in tiny_mlp.source_paths)


def test_an_image_that_shows_nothing_early_is_run_whole(make_design, monkeypatch):
    monkeypatch.setattr("sqnet.verification.effort.BRIEF_SECONDS", 0)
    builder = Builder((12, 12, 1))
    builder.linear(builder.mean(INPUT), 2)
    assert sqnet.verify(make_design(builder.graph()), sim="icarus", effort=1e-6).samples == 1
