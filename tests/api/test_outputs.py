"""Every kind of output, and the threshold, through generate, predict and evaluate."""

import json
from dataclasses import replace

import numpy as np
import pytest
from networks import RELU, SIGMOID, Builder
from sklearn import metrics
from sklearn.datasets import load_breast_cancer

import sqnet
from sqnet.decisions import with_threshold
from sqnet.graph.activations import Activation
from sqnet.graph.network import INPUT, Graph, Model
from sqnet.graph.ops import Shape, Window
from sqnet.graph.outputs import Classes, Values

X = np.random.default_rng(0).normal(size=(300, 5))


def dense(outputs, activation=None, **fields):
    b = Builder((1, 1, 5), seed=3)
    b.linear(b.linear(INPUT, 6, activation=RELU), outputs, activation=activation)
    return Model(b.graph(), tuple(map(str, range(max(outputs, 2)))), **fields)


def column(rows, key):
    return np.array([row[key] for row in rows])


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    "model",
    [dense(1, SIGMOID), dense(1, Activation("logsqnl")), dense(2, softmax=True)],
    ids=["sigmoid", "logsqnl", "softmax"],
)
def test_the_positive_class_is_chosen_above_the_threshold(model, positive, tmp_path):
    design = sqnet.generate(
        model, tmp_path, data=(X, None), threshold=0.4, positive=str(positive), weight_bits=12
    )
    rows = sqnet.predict(design.folder, X)
    second = column(rows, "scores")[:, -1]
    probability = second if positive else 1 - second
    clear = np.abs(probability - 0.4) > 0.01
    assert ((probability > 0.41) & (probability < 0.5)).any()
    np.testing.assert_array_equal(
        (column(rows, "label") == str(positive))[clear], (probability > 0.4)[clear]
    )


def test_a_lower_threshold_finds_more_of_the_disease_in_the_hardware_too(wbc_design, tmp_path):
    x, _ = load_breast_cancer(return_X_y=True)
    design = sqnet.generate("wbc", tmp_path, threshold=0.05)
    usual, screening = (sqnet.evaluate(d, split="all")["fixed"] for d in (wbc_design, design))
    assert screening["sensitivity"] > usual["sensitivity"]
    assert screening["specificity"] < usual["specificity"]
    assert sqnet.predict(design, x, engine="rtl") == sqnet.predict(design, x)


@pytest.mark.parametrize(
    ("model", "threshold", "message"),
    [
        (dense(3), 0.3, "two classes"),
        (dense(1), 1.0, "between 0 and 1"),
        (dense(1), float("nan"), "between 0 and 1"),
        (dense(1, Activation("step")), 0.3, "ends in step"),
        (Model(replace(dense(1).graph, kind=Values()), ()), 0.3, "gives values"),
    ],
)
def test_a_threshold_that_means_nothing_is_refused(model, threshold, message):
    with pytest.raises(sqnet.InputError, match=message):
        with_threshold(model, threshold)


def test_a_threshold_of_a_half_is_the_usual_decision():
    assert with_threshold(dense(2), 0.5).graph.kind == Classes()


def test_several_labels_get_the_rates_of_their_predictions(sqnet_cli, tmp_path):
    y = (X[:, :3] > 0).astype(int)
    design = sqnet.generate(
        dense(3, SIGMOID), tmp_path / "d", data=(X, y), labels=["a", "b", "c"], threshold=0.45
    )
    np.savez(tmp_path / "rows.npz", x=X, y=y)
    rows = json.loads(sqnet_cli("predict", design.folder, tmp_path / "rows.npz", "--json").stdout)
    given = np.array([[name in row["labels"] for name in "abc"] for row in rows])
    scores = column(rows, "scores")
    clear = np.abs(scores - 0.45) > 0.01
    np.testing.assert_array_equal(given[clear], (scores > 0.45)[clear])

    result = sqnet.evaluate(design, tmp_path / "rows.npz", output=tmp_path / "r.html")["fixed"]
    recalls = [label["sensitivity"] for label in result["per_label"]]
    assert recalls == pytest.approx(metrics.recall_score(y, given, average=None))
    assert result["exact_match"] == metrics.accuracy_score(y, given)
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(y, scores))
    assert "Each label" in (tmp_path / "r.html").read_text()


def test_a_regression_gets_its_error_and_r2(tmp_path):
    y = X[:, :2] * 0.7
    design = sqnet.generate(dense(2), tmp_path / "d", data=(X, y))
    values = column(sqnet.predict(design, X), "values")
    result = sqnet.evaluate(design, (X, y), output=tmp_path / "r.html")
    assert result["output"] == "values" and result["relative_error"] < 0.01
    figures = result["fixed"]
    assert figures["mae"] == pytest.approx(metrics.mean_absolute_error(y, values))
    assert figures["r2"] == pytest.approx(
        metrics.r2_score(y, values, multioutput="variance_weighted")
    )
    each = [output["r2"] for output in figures["per_output"]]
    assert each == pytest.approx(metrics.r2_score(y, values, multioutput="raw_values"))


def test_a_segmentation_comes_in_its_sources_layout_and_gets_dice(tmp_path):
    b = Builder((4, 6, 1), seed=1)
    b.linear(b.linear(INPUT, 3, Window.same(3), RELU), 2)
    channels_first = np.arange(48).reshape(4, 6, 2).transpose(2, 0, 1)
    graph = Graph(Shape(4, 6, 1), tuple(b.nodes), Values())
    x = np.random.default_rng(0).normal(size=(20, 4, 6, 1))
    masks = np.stack([x[..., 0] > 0, x[..., 0] > 1], axis=1)
    model = Model(graph, (), output_index=channels_first)
    design = sqnet.generate(model, tmp_path / "d", data=(x, masks))

    values = column(sqnet.predict(design, x), "values")
    assert values.shape == (20, 2, 4, 6)
    result = sqnet.evaluate(design, (x, masks), output=tmp_path / "r.html", embed_samples=True)
    dice = [metrics.f1_score(masks[:, c].ravel(), values[:, c].ravel() > 0) for c in (0, 1)]
    assert [output["dice"] for output in result["fixed"]["per_output"]] == pytest.approx(dice)
    assert 'alt="Channel 1 of Truth"' in (tmp_path / "r.html").read_text()


def test_labels_that_the_data_shows_to_be_swapped_are_refused(tmp_path):
    model = dense(2, softmax=True)
    plain = sqnet.generate(model, tmp_path / "plain", data=(X, None))
    y = np.where(column(sqnet.predict(plain, X), "label") == "0", "well", "ill")
    with pytest.raises(sqnet.InputError, match="--labels well,ill on 100%"):
        sqnet.generate(model, tmp_path / "named", data=(X, y), labels=["ill", "well"])
    design = sqnet.generate(model, tmp_path / "named", data=(X, y), labels=["well", "ill"])
    right = np.mean(column(sqnet.predict(design, X), "label") == y)
    assert sqnet.evaluate(design, (X, y))["fixed"]["accuracy"] == right > 0.98


def test_output_names_the_kind_beside_o_and_the_folder_alone(sqnet_cli, tmp_path):
    sqnet_cli("generate", "wbc", "--output", "d", "--sharing", 16, cwd=tmp_path)
    assert sqnet.Design.load(tmp_path / "d").graph.kind == Classes()
    assert "-o DIR" in sqnet_cli("generate", "wbc", "--output", "values", status=2).stderr
    done = sqnet_cli("generate", "wbc", "-o", tmp_path / "e", "--output", "maps", status=2)
    assert "classes, multilabel, values" in done.stderr
