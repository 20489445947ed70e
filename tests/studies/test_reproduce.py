"""``sqnet reproduce``: its figures, its page and its resumption."""

import json

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import sqnet
from sqnet.importer.export import to_onnx
from sqnet.studies import ct, wbc
from sqnet.studies.baselines import logistic_regression
from sqnet.support import cache

QUICK = ["threshold", "grey-histogram"]


def slices(seed=0, names=("normal", "tumour")):
    """Synthetic images, of which the second class is the brighter."""
    y = np.arange(80) % 2
    x = np.random.default_rng(seed).random((80, 8, 8)) * (0.5 + 0.4 * y[:, None, None])
    return x, np.array(names)[y]


def test_wbc_splits_are_scikit_learns(tmp_path):
    x, y = load_breast_cancer(return_X_y=True)
    for seed, score in enumerate(wbc.run("logistic-regression", tmp_path, splits=3)["scores"]):
        x0, x1, y0, y1 = train_test_split(x, y, test_size=113, stratify=y, random_state=seed)
        assert score == logistic_regression(x0, y0).score(x1, y1)


def test_the_papers_figures_stand_beside_ours(tmp_path):
    results = sqnet.reproduce(tmp_path, data=slices(), only=["base-cnn", *QUICK], epochs=2)
    assert json.loads((tmp_path / "results.json").read_text()) == results
    page = (tmp_path / "results.md").read_text()
    for name, paper in (("base-cnn", "90.13%"), ("threshold", "82.00%")):
        row = results["ct"][name]
        figures = (f"{row[split]['fixed']['accuracy']:.2%}" for split in ("val", "test"))
        assert " | ".join((name, paper, *figures)) in page
        assert sqnet.load_model(tmp_path / row["model"]).labels == ("normal", "tumour")
    assert results["ct"]["grey-histogram"]["test"]["float"]["accuracy"] == 1
    assert "neither confirm nor refute" in page


def test_finished_runs_are_reused_only_for_the_same_data_and_options(tmp_path, monkeypatch):
    first = sqnet.reproduce(tmp_path, data=slices(), only=QUICK)
    trained = []

    def write(model):
        trained.append(model)
        return to_onnx(model)

    monkeypatch.setattr(ct, "to_onnx", write)
    assert sqnet.reproduce(tmp_path, data=slices(), only=QUICK) == first
    assert not trained
    changes = [{"data": slices(1)}, {"recipe": "paper"}, {"positive": "normal"}, {"seed": 1}]
    for count, change in enumerate(changes, 1):
        sqnet.reproduce(tmp_path, only=QUICK, **{"data": slices(), **change})
        assert len(trained) == count


def test_runs_of_other_code_are_not_reused(tmp_path, monkeypatch):
    sqnet.reproduce(tmp_path, data=slices(), only=["grey-histogram"])
    monkeypatch.setattr(ct, "HISTOGRAM_BINS", 1)
    monkeypatch.setattr(cache, "source_key", lambda: "edited")
    again = sqnet.reproduce(tmp_path, data=slices(), only=["grey-histogram"])
    assert again["ct"]["grey-histogram"]["test"]["float"]["accuracy"] == 0.5


def test_class_names_stay_text(tmp_path):
    sqnet.reproduce(tmp_path, data=slices(names=("normal", "<b>|{{7*7}}")), only=["grey-histogram"])
    assert r"\<b\>\|{{7\*7}}" in (tmp_path / "results.md").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["vgg"]}, "cannot be 'vgg'"),
        ({"only": ["ct"]}, "--data"),
        ({"recipe": "best"}, "--recipe"),
        ({"data": slices(names=("a", "b"))}, "--positive"),
        ({"data": "wbc"}, "needs images"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message, tmp_path):
    with pytest.raises(sqnet.InputError, match=message):
        sqnet.reproduce(tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_a_users_own_results_file_is_kept(sqnet_cli, tmp_path):
    (tmp_path / "results.md").write_text("mine")
    assert "results.md" in sqnet_cli("reproduce", "-o", tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.regression
def test_wbc_accuracy_targets(tmp_path):
    results = sqnet.reproduce(tmp_path, only=["mlp", "mlp-lean"])["wbc"]
    assert len(results["mlp"]["scores"]) == 30 and results["mlp"]["accuracy"] >= 0.977
    assert len(results["mlp-lean"]["scores"]) == 15 and results["mlp-lean"]["accuracy"] >= 0.97


@pytest.mark.regression
def test_a_hardware_row_is_the_synthesis_of_its_design(tmp_path):
    row = sqnet.reproduce(tmp_path, only=["hw-mlp"])["hardware"]["hw-mlp"]
    assert row["lut"] == sqnet.synth(tmp_path / row["design"]).area.lut
    page = (tmp_path / "results.md").read_text()
    assert "| 2,655 | 983 |" in page and f"| hw-mlp | {row['lut']:,} | {row['ff']:,} |" in page
