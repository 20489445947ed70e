import json
import re

import numpy as np
import pytest
from networks import faa_cnn, mlp
from PIL import Image

import sqnet
from sqnet.data.loading import load
from sqnet.graph.network import Model


def test_figures_equal_those_of_predict(wbc_design):
    result, data = sqnet.evaluate(wbc_design), load("wbc")
    rows, scores = data.rows("test"), {}
    for kind, engine in (("float", "float"), ("fixed", "golden")):
        predicted = sqnet.predict(wbc_design, data.samples(rows)[:, 0, 0], engine=engine)
        sick = np.array([one["label"] == "malignant" for one in predicted])
        assert result[kind]["accuracy"] == np.mean(sick == (data.y[rows] == 0))
        assert result[kind]["sensitivity"] == np.mean(sick[data.y[rows] == 0])
        assert result[kind]["auc"] > 0.98
        scores[kind] = np.array([one["scores"] for one in predicted])
    error = np.abs(scores["float"] - scores["fixed"]).max()
    assert result["max_error"] == pytest.approx(error) == result["layers"][-1]["max_error"]
    assert (result["split"], result["samples"], result["notes"]) == ("test", 113, [])
    assert (result["parameters"], result["macs"]) == (167, 160)


def test_training_rows_are_never_scored_unsaid(wbc_design):
    assert "456 of these are in the training" in sqnet.evaluate(wbc_design, split="all")["notes"][0]
    data = load("wbc")
    x = data.samples(slice(None))[:, 0, 0]
    assert sqnet.evaluate(wbc_design, (x[::-1], data.y[::-1]))["samples"] == 113
    with pytest.raises(sqnet.InputError, match="no split called 'train'"):
        sqnet.evaluate(wbc_design, (x * 1.001, data.y), split="train")


def test_clipping_is_counted_and_swapped_classes_are_noticed(wbc_design):
    data = load("wbc")
    x = data.samples(range(100))[:, 0, 0] * 1.001
    other, swapped = sqnet.evaluate(wbc_design, (x, 1 - data.y[:100]))["notes"]
    assert "not the data set" in other and "below chance" in swapped
    x = np.tile(x.mean(axis=0), (20, 1))
    x[:2] = 1e6
    result = sqnet.evaluate(wbc_design, (x, np.arange(20) % 2))
    assert (result["split"], result["layers"][0]["clipped"]) == ("all", 60)


def test_the_command_prints_json_and_writes_a_report(wbc_design, sqnet_cli, tmp_path):
    done = sqnet_cli("evaluate", wbc_design.folder, "--json", "-o", tmp_path)
    assert json.loads(done.stdout) == sqnet.evaluate(wbc_design)
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'alt="(.*?)"', page) == ["ROC curves", "The training curve"]
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert "Sensitivity" in sqnet_cli("evaluate", wbc_design.folder).stdout


def test_a_report_replaces_only_a_report(wbc_design, tmp_path):
    sqnet.evaluate(wbc_design, output=(path := tmp_path / "a.html"))
    first = path.read_bytes()
    sqnet.evaluate(wbc_design, output=path)
    assert path.read_bytes() == first
    path.write_text("my notes")
    with pytest.raises(sqnet.InputError, match="will not be replaced"):
        sqnet.evaluate(wbc_design, output=path)


def test_a_report_shows_scans_only_when_asked_and_never_their_names(tmp_path):
    labels = ("<b>$a^$", "R&D")
    for i, x in enumerate(load("phantom", size=8).samples(range(6))):
        (folder := tmp_path / "scans" / labels[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray((x[..., 0] * 255).astype(np.uint8)).save(folder / f"secret{i}.png")
    model = Model(faa_cnn(8, 8, channels=(2, 2, 3)), labels)
    scans, path = tmp_path / "scans", tmp_path / "a.html"
    design = sqnet.generate(model, tmp_path / "design", data=scans, input_range="0,1")
    sqnet.evaluate(design, scans, output=path, title="<i>Ours")
    page = path.read_text()
    assert "data:image/png" not in page
    assert "<h1>&lt;i&gt;Ours</h1>" in page and "scans, all rows: 6 samples" in page

    result = sqnet.evaluate(design, scans, output=path, embed_samples=True)
    page = path.read_text()
    assert page.count('alt="Attention map') == page.count('alt="The input image') == 2
    assert 'alt="Channel 0' in page and 'alt="Colour key' in page and "&lt;b&gt;$a^$" in page
    assert "<b>" not in page and "secret" not in page + json.dumps(result)


def test_several_classes_are_averaged_unless_one_is_positive(tmp_path):
    data = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 3
    design = sqnet.generate(Model(mlp((4, 3, 3)), ("a", "b", "c")), tmp_path / "design", data=data)
    mean = sqnet.evaluate(design, data)["fixed"]["sensitivity"]
    each = [sqnet.evaluate(design, data, positive=i) for i in "012"]
    assert [result["positive"] for result in each] == ["a", "b", "c"]
    assert mean == pytest.approx(np.mean([result["fixed"]["sensitivity"] for result in each]))
    assert sqnet.evaluate(design, data, positive="b") == each[1]
