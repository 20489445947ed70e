"""Whole sweeps, on the bundled model."""

import csv
import json
import os
import shlex
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
from networks import faa_cnn, mlp, model_of, samples_for
from sweeps.commands import generated

import sqnet
from sqnet.api.sweep import STORE
from sqnet.cli import app
from sqnet.data.loading import load
from sqnet.graph.provenance import Provenance
from sqnet.running import run_fixed, run_float
from sqnet.support import cache
from sqnet.sweeps import study, tasks

GRID = {"sharing": "1,16", "weight_bits": "3-7:2", "act_bits": [6, 11]}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a sweep")
    return sqnet.sweep("wbc", folder, **GRID, per_layer=True, jobs=1, seed=3)


def read_csv(folder):
    with (folder / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_point_is_in_the_table(swept):
    rows = read_csv(swept.folder)
    grid = {(r["sharing"], r["weight_bits"], r["act_bits"]) for r in rows if not r["formats"]}
    assert grid == {(s, w, a) for s in ("1", "16") for w in "357" for a in ("6", "11")}
    assert len(rows) == 13 and len(swept.cells(swept.rows[0])) == len(swept.headings)
    for row, exact in zip(rows, swept.rows, strict=True):
        for column in (
            "accuracy",
            "sensitivity",
            "agreement",
            "cycles",
            "lut",
            "ff",
            "dsp",
            "bram",
        ):
            assert float(row[column]) == exact[column]
        assert row["area_method"] == row["cycles_method"] == "estimated"


def test_commands_reproduce_their_points(swept, tmp_path):
    data = load("wbc", model=(model := sqnet.load_model("wbc")), seed=3)
    rows = data.rows("train")
    for row in (swept.rows[0], swept.rows[9], swept.rows[-1]):
        design = generated(row, tmp_path / "design")
        classes = run_fixed(design.model, design.graph, data, rows).decisions
        assert row["accuracy"] == np.mean(classes == data.y[rows])
        assert row["sensitivity"] == np.mean(classes[data.y[rows] == 0] == 0)
        assert row["agreement"] == np.mean(classes == run_float(model, data, rows).decisions)
        assert row["cycles"] == design.timing.latency_cycles
        assert design.details["estimated_area"].items() <= row.items()


def test_the_per_layer_point_is_smaller_and_still_agrees(swept):
    *grid, searched = swept.rows
    assert searched["formats"] == str(swept.folder / "formats.toml")
    assert searched["agreement"] >= 0.99
    assert searched["size"] < min(row["size"] for row in grid if row["agreement"] >= 0.99)
    assert swept.recommended is searched


def test_the_report_stands_alone(swept):
    page = (swept.folder / "report.html").read_text()
    assert page.count('src="data:image/svg') >= 8
    assert "http" not in page.replace("http-equiv", "") and "2,655" in page
    recommendation = page[page.index("Recommendation") : page.index("Pareto front")]
    for figure in (swept.reference["sensitivity"], swept.recommended["size"]):
        assert f"<td>{figure:.2%}</td>" in recommendation
    assert page.count("<li><code>sqnet generate wbc") == len(swept.highlights)


def test_the_command_line_resumes(swept, sqnet_cli, tmp_path):
    shutil.copytree(swept.folder, folder := tmp_path / "out")
    grid = ("--sharing", "1,16", "--weight-bits", "3,5,7", "--act-bits", "6,11", "--seed", 3)
    options = ("--max-dsp", 100, "--prefer", "fastest", "--json")
    result = json.loads(sqnet_cli("sweep", "wbc", *grid, *options, "-o", folder).stdout)
    assert result["tasks"] == {"ran": 0, "reused": 18}
    assert result["recommended"]["sharing"] == 16


@pytest.mark.usefixtures("quick")
class TestInOneProcess:
    def test_work_that_sharing_does_not_change_is_done_once(self, tmp_path):
        assert sqnet.sweep("wbc", tmp_path, sharing="1-4", weight_bits="6,7").ran == 2 + 8
        assert sqnet.sweep("wbc", tmp_path, sharing="1-5", weight_bits="6,7").ran == 2

    def test_an_interrupted_sweep_resumes(self, tmp_path, monkeypatch):
        def estimate(shared, item, real=tasks.estimate):
            if item[1].sharing == 3:
                raise KeyboardInterrupt
            return real(shared, item)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(tasks, "estimate", estimate)
            sqnet.sweep("wbc", tmp_path, sharing="1-3")
        assert not (tmp_path / "results.csv").exists()
        assert sqnet.sweep("wbc", tmp_path, sharing="1-3").ran == 1

    def test_nothing_stale_is_reused(self, tmp_path, monkeypatch):
        model, data = sqnet.load_model("wbc"), load("wbc")

        def reused(model=model, data=data, **options):
            return sqnet.sweep(model, tmp_path, data=data, sharing=1, **options).reused

        assert (reused(), reused()) == (0, 2)
        assert reused(pipeline=True) == 1
        assert not reused(seed=1)
        assert not reused(data=replace(data, y=1 - data.y))
        assert not reused(data=replace(data, source=replace(data.source, x=data.source.x * 1.01)))
        assert not reused(replace(model, scale=model.scale * 1.01))
        model.graph.nodes[0].op.weight[0, 0, 0, 0] += 0.01
        assert not reused()
        for path in (tmp_path / STORE).iterdir():
            path.write_text("{")
        assert not reused()
        monkeypatch.setattr(cache, "source_key", lambda: "newer")
        assert not reused()

    @pytest.mark.parametrize("splits", [("train", "test"), ("train", "val", "test")])
    def test_the_test_split_is_never_read(self, tmp_path, splits):
        model, wbc, seen = sqnet.load_model("wbc"), load("wbc"), set()
        rows = dict(zip(splits, np.array_split(np.arange(len(wbc)), len(splits)), strict=True))

        class Watched(type(wbc.source)):
            def take(self, rows):
                seen.update(rows.tolist())
                return super().take(rows)

        data = replace(wbc, source=Watched(wbc.source.x), splits=rows)
        result = sqnet.sweep(replace(model, info=Provenance()), tmp_path, data=data, sharing=1)
        assert seen and seen.isdisjoint(rows["test"])
        assert (result.split, result.samples) == (splits[-2], len(rows[splits[-2]]))

    def test_a_cnn_from_python_without_labels(self, tmp_path):
        graph = faa_cnn(6, 5, channels=(2, 3, 4))
        np.savez(data := tmp_path / "x.npz", x=samples_for(graph))
        options = {"data": data, "multipliers": "4,18", "act_bits": 8, "min_agreement": 0.5}
        result = sqnet.sweep(model_of(graph), out := tmp_path / "out", **options)
        slow, fast = result.rows
        assert slow["accuracy"] is None and slow["cycles"] > fast["cycles"]
        assert generated(fast, tmp_path / "design").timing.latency_cycles == fast["cycles"]
        with pytest.raises(sqnet.InputError, match="min-accuracy cannot be judged"):
            sqnet.sweep(out / "model.onnx", out, **options, min_accuracy=0.9)
        sqnet.sweep(out / "model.onnx", out, **options)
        assert (out / "model.onnx").exists()

    def test_no_point_may_do(self, tmp_path):
        result = sqnet.sweep("wbc", tmp_path, sharing="1,2", max_lut=1, per_layer=True)
        assert result.recommended is None and result.verdict().endswith("misses --max-lut 1.")

    def test_users_text_stays_text(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        labels = ["<script>", "$(b) 'c"]
        result = sqnet.sweep("wbc", "=out", sharing=1, labels=labels, per_layer=True)
        assert read_csv(result.folder)[-1]["formats"] == "'=out/formats.toml"
        assert "<script>" not in (result.folder / "report.html").read_text()
        assert ",".join(labels) in shlex.split(result.rows[0]["command"])

    def test_measured_area_decides(self, tmp_path, monkeypatch):
        def synthesise(shared, item):
            area = tasks.estimate(shared, item) | {"area_method": "synthesised"}
            return area | {"lut": 9999 if item[1].sharing == 64 else 1, "logic_delay_ns": 1}

        monkeypatch.setattr(tasks, "synthesise", synthesise)
        options = {"sharing": "1,64", "weight_bits": "6,16", "max_lut": 5000}
        assert sqnet.sweep("wbc", tmp_path, **options).recommended["sharing"] == 64
        result = sqnet.sweep("wbc", tmp_path, **options, synth="front")
        assert (result.recommended["sharing"], result.recommended["lut"]) == (1, 1)
        assert {row["area_method"] for row in result.rows} == {"estimated", "synthesised"}

    def test_wrong_verilog_fails_its_point(self, tmp_path, monkeypatch):
        def design(*args, real=tasks.write_design, **options):
            source = (built := real(*args, **options)).source_paths[0]
            source.write_text("module sqnet_core; endmodule")
            return built

        monkeypatch.setattr(tasks, "write_design", design)
        with pytest.raises(sqnet.CheckError, match="1 of 1 points failed"):
            sqnet.sweep("wbc", tmp_path, sharing=1, verify="all")
        assert read_csv(tmp_path)[0]["recommended"] == "False"

    def test_a_design_is_not_replaced(self, wbc_design, tmp_path):
        shutil.copytree(wbc_design.folder, tmp_path / "design")
        with pytest.raises(sqnet.InputError, match="another command"):
            sqnet.sweep("wbc", tmp_path / "design")

    def test_an_edited_file_is_kept(self, tmp_path):
        (tmp_path / "results.csv").write_text("mine")
        with pytest.raises(sqnet.InputError, match="will not be replaced"):
            sqnet.sweep("wbc", tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == ["results.csv"]


def test_a_failure_or_a_death_costs_one_point(tmp_path, monkeypatch, capsys):
    def estimate(shared, item, real=tasks.estimate):
        if item[1].sharing == 2:
            os._exit(1)
        return real(shared, item) if item[1].sharing != 3 else 1 / 0

    monkeypatch.setattr(tasks, "estimate", estimate)
    with pytest.raises(sqnet.CheckError, match="2 of 4") as caught:
        app(
            ["sweep", "wbc", "--sharing", "1-4", "--jobs", "2", "-o", str(tmp_path)],
            standalone_mode=False,
        )
    assert caught.value.exit_status == 1
    errors = [row["error"] for row in read_csv(tmp_path)]
    assert not errors[0] and "died" in errors[1] and "ZeroDivision" in errors[2] and not errors[3]
    assert "--sharing 2: its worker died" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_bits": "4,99"}, "from 2 to 24, not 99"),
        ({"sharing": "0-3"}, "from 1 up, not 0"),
        ({"act_bits": "8-4"}, "rising ranges"),
        ({"act_bits": "8,x"}, "rising ranges"),
        ({"sharing": [1.5]}, "whole numbers"),
        ({"sharing": "1-999999999"}, "limit of 20,000"),
        ({"sharing": "1-999", "act_bits": "2-24"}, "22,977 points"),
        ({"min_agreement": 99}, "from 0 to 1, not 99"),
        ({"max_bram": float("nan")}, "from 0 up"),
        ({"synth": "some"}, "none or front or all"),
        ({"part": "xc0"}, "xc7z020"),
        ({"threshold": 2}, "between 0 and 1"),
        ({"jobs": 0}, "from 1 to"),
        ({"samples": 0}, "from 1 up"),
    ],
)
def test_illegal_values_are_refused_before_the_model_is_read(tmp_path, options, message):
    with pytest.raises(sqnet.InputError, match=message):
        sqnet.sweep("no such model", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_validation_rows_are_carved_from_many_training_rows():
    graph, data = mlp((1, 2)), load((np.arange(10_000.0)[:, None], np.arange(10_000) % 10 == 0))
    rows, split = study.validation_rows(graph, data, None, 0)
    assert split == "train" and set(rows) < set(data.rows("train"))
    assert (len(rows), data.y[rows].sum()) == (1600, 160)
    with pytest.raises(sqnet.InputError, match="leaves alone"):
        study.validation_rows(graph, replace(data, splits={"test": np.arange(10_000)}), None, 0)


@pytest.mark.regression
def test_the_front_is_synthesised_and_verified(tmp_path):
    options = {"sharing": 32, "weight_bits": "6,16", "act_bits": 11}
    result = sqnet.sweep("wbc", tmp_path / "out", **options, synth="front", verify="front")
    measured, other = result.rows
    assert (measured["area_method"], measured["cycles_method"]) == ("synthesised", "simulated")
    assert (other["area_method"], other["verified"]) == ("estimated", None)
    area = sqnet.synth(generated(measured, tmp_path / "design")).area
    assert asdict(area).items() <= measured.items()
