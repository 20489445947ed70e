"""scikit-learn's estimators, from Python and through skl2onnx."""

import re

import numpy as np
import onnx
import pytest
import skl2onnx
from sklearn import clone, ensemble
from sklearn import linear_model as linear
from sklearn import preprocessing as scalers
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC, SVR, LinearSVC

import sqnet
from sqnet.data.loading import load
from sqnet.running import run_float

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def network(activation):
    return MLPClassifier((6, 4), activation, max_iter=20, learning_rate_init=0.02, random_state=0)


@pytest.mark.parametrize("data", [load_breast_cancer, load_wine])
@pytest.mark.parametrize(
    "steps",
    [
        [LogisticRegression(fit_intercept=False, max_iter=20)],
        [scalers.StandardScaler(), network("relu")],
        [scalers.StandardScaler(with_mean=False), network("tanh")],
        [scalers.MinMaxScaler((-1, 1)), "passthrough", network("logistic")],
        [scalers.RobustScaler(), scalers.MaxAbsScaler(), network("identity")],
        [GridSearchCV(make_pipeline(scalers.StandardScaler(), LogisticRegression()), {}, cv=2)],
    ],
)
def test_preprocessing_decisions_and_labels_are_kept(data, steps):
    bunch = data()
    x, y = bunch.data, bunch.target_names[bunch.target]
    estimator = (make_pipeline(*steps) if len(steps) > 1 else steps[0]).fit(x, y)
    model = sqnet.load_model(estimator)
    result = run_float(model, load((x, None), model=model))
    np.testing.assert_array_equal(np.array(model.labels)[result.decisions], estimator.predict(x))
    np.testing.assert_allclose(result.probabilities, estimator.predict_proba(x), atol=1e-4)


def test_columns_are_matched_by_the_names_that_it_was_fitted_with(tmp_path):
    x, y = load_breast_cancer(return_X_y=True, as_frame=True)
    estimator = make_pipeline(scalers.StandardScaler(), LogisticRegression()).fit(x, y)
    x[x.columns[::-1]].to_csv(rows := tmp_path / "rows.csv", index=False)
    design = sqnet.generate(estimator, tmp_path / "design", data=rows)
    labels = [int(result["label"]) for result in sqnet.predict(design, rows)]
    assert np.mean(labels == estimator.predict(x)) >= 0.99


def wine(target):
    """Its columns have unlike scales."""
    x, y = load_wine(return_X_y=True)
    targets = {
        "two": np.where(y == 1, "ill", "well"),
        "three": y,
        "labels": np.column_stack([y == 0, y > 0, x[:, 0] > 13]).astype(int),
        "value": x[:, 0] * 3 + x[:, 4],
        "values": x[:, :2] * 2,
    }
    return x, targets[target]


def exported(estimator, x, folder):
    onnx.save(skl2onnx.to_onnx(estimator, x[:1].astype(np.float32)), folder / "m.onnx")
    return folder / "m.onnx"


def assert_predicts_alike(source, estimator, x):
    model = sqnet.load_model(source)
    result, expected = run_float(model, load((x, None), model=model)), estimator.predict(x)
    if model.info.output == "values":
        np.testing.assert_allclose(result.scores.reshape(expected.shape), expected, 1e-3, 1e-4)
    elif model.info.output == "multilabel":
        np.testing.assert_array_equal(result.decisions, expected)
    else:
        np.testing.assert_array_equal(
            np.array(model.labels)[result.decisions], expected.astype(str)
        )
        if hasattr(estimator, "predict_proba"):
            np.testing.assert_allclose(result.probabilities, estimator.predict_proba(x), atol=1e-3)
    return model


Scaler, Logistic = scalers.StandardScaler, LogisticRegression
#: Each with its targets, and whether skl2onnx converts it faithfully.
ESTIMATORS = [
    (linear.RidgeClassifier(), "two three labels", True),
    (linear.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0), "two three", True),
    (LinearSVC(), "two three", False),
    (SVC(kernel="linear"), "two three", True),
    (LinearDiscriminantAnalysis(), "two", False),
    (LinearDiscriminantAnalysis(), "three", True),
    (OneVsRestClassifier(Logistic()), "two three labels", True),
    (OneVsRestClassifier(LinearSVC()), "three", True),
    (OneVsOneClassifier(Logistic()), "two three", False),
    (CalibratedClassifierCV(LinearSVC(), cv=2), "two three", True),
    (CalibratedClassifierCV(Logistic(), cv=2, method="isotonic"), "two", False),
    (FixedThresholdClassifier(Logistic(), threshold=0.1), "two", False),
    (FixedThresholdClassifier(Logistic(), threshold=0.1, pos_label="ill"), "two", False),
    (ensemble.BaggingClassifier(Logistic(), 3, random_state=0), "two three", True),
    (
        ensemble.StackingClassifier([("a", Logistic()), ("b", LinearSVC())], cv=2),
        "two three",
        False,
    ),
    (ensemble.BaggingClassifier(LinearSVC(), 4, random_state=0), "two three", False),
    (ensemble.VotingClassifier([("a", Logistic(C=0.001)), ("b", LinearSVC())]), "two three", False),
    (RFE(Logistic()), "three", False),
    (MultiOutputClassifier(Logistic()), "labels", True),
    (MultiOutputClassifier(LinearSVC()), "labels", False),
    (network("relu"), "labels", True),
    (linear.Ridge(), "value values", True),
    (linear.PoissonRegressor(), "value", True),
    (SVR(kernel="linear"), "value", True),
    (PLSRegression(), "values", True),
    (MLPRegressor(hidden_layer_sizes=(4,), max_iter=5, random_state=0), "values", True),
    (MultiOutputRegressor(linear.Lasso(0.1)), "values", True),
    (TransformedTargetRegressor(linear.Ridge(), func=np.log, inverse_func=np.exp), "value", False),
]


@pytest.mark.parametrize(
    ("final", "target", "converts"),
    [(e, target, converts) for e, targets, converts in ESTIMATORS for target in targets.split()],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else None,
)
def test_linear_models_however_they_are_wrapped(final, target, converts, tmp_path):
    x, y = wine(target)
    estimator = make_pipeline(Scaler(), clone(final)).fit(x, y)
    assert_predicts_alike(estimator, estimator, x)
    if converts:
        assert_predicts_alike(exported(estimator, x, tmp_path), estimator, x)


@pytest.mark.parametrize(
    ("steps", "inputs", "converts"),
    [
        ([SimpleImputer(strategy="median"), Scaler()], 13, True),
        ([Scaler(), SimpleImputer()], 13, True),
        ([SimpleImputer(add_indicator=True), Scaler()], 15, False),
        ([SimpleImputer(), Scaler(), SelectKBest(k=6)], 6, True),
        (
            [
                make_column_transformer(
                    (make_pipeline(SimpleImputer(), Scaler()), [5, 2, 12]),
                    (scalers.MinMaxScaler(), [0]),
                )
            ],
            4,
            True,
        ),
        ([SimpleImputer(), make_union(Scaler(), scalers.MaxAbsScaler())], 13, True),
    ],
)
def test_the_host_chooses_fills_and_scales_columns(steps, inputs, converts, tmp_path):
    x, y = wine("three")
    x[::9, 2] = x[::7, 5] = np.nan
    estimator = make_pipeline(*steps, Logistic()).fit(x, y)
    for source in [estimator, exported(estimator, x, tmp_path)] if converts else [estimator]:
        model = assert_predicts_alike(source, estimator, x)
        assert (len(model.graph.nodes), model.graph.input_shape.channels) == (1, inputs)


@pytest.mark.parametrize(
    "steps",
    [
        [Scaler(), PCA(4, whiten=True)],
        [scalers.MinMaxScaler((-1, 1), clip=True)],
        [scalers.FunctionTransformer(np.log1p), Scaler()],
    ],
)
def test_transformers_that_become_layers(steps):
    x, y = wine("two")
    estimator = make_pipeline(*steps, Logistic()).fit(x[::2], y[::2])
    assert_predicts_alike(estimator, estimator, x)


def test_a_frame_that_skl2onnx_gave_an_input_for_each_column(tmp_path):
    x, y = load_breast_cancer(return_X_y=True, as_frame=True)
    columns = make_column_transformer((Scaler(), ["worst area", "mean texture"]))
    estimator = make_pipeline(columns, Logistic()).fit(x, y)
    x[x.columns[::-1]].to_csv(rows := tmp_path / "rows.csv", index=False)
    model = sqnet.load_model(exported(estimator, x, tmp_path))
    decisions = run_float(model, load(rows, model=model)).decisions
    np.testing.assert_array_equal(decisions, estimator.predict(x))


def test_refusals_blame_only_the_steps_at_fault(tmp_path):
    x, y = wine("three")
    estimator = make_pipeline(SimpleImputer(), scalers.PolynomialFeatures(), SelectKBest(), SVC())
    with pytest.raises(sqnet.InputError, match="not fitted"):
        sqnet.load_model(estimator)
    forest = make_pipeline(SimpleImputer(), Scaler(), ensemble.RandomForestClassifier(2)).fit(x, y)
    for source, blamed in [
        (estimator.fit(x, y), ["PolynomialFeatures", "SVC"]),
        (exported(forest, x, tmp_path), ["TreeEnsembleClassifier"]),
    ]:
        with pytest.raises(sqnet.InputError) as caught:
            sqnet.load_model(source)
        assert re.findall(r"^  (\w+)", str(caught.value), re.MULTILINE) == blamed


def test_thresholds_and_probabilities_that_would_be_misread_are_refused():
    x, y = wine("two")
    huber = make_pipeline(Scaler(), linear.SGDClassifier(loss="modified_huber", random_state=0))
    for wrapper, cause in [
        (OneVsRestClassifier(FixedThresholdClassifier(huber, threshold=0.2)), "own decision"),
        (FixedThresholdClassifier(huber, threshold=0.2), "on the decision function"),
        (
            ensemble.VotingClassifier([("a", huber), ("b", Logistic())], voting="soft"),
            "SGDClassifier: an",
        ),
    ]:
        with pytest.raises(sqnet.InputError, match=cause):
            sqnet.load_model(wrapper.fit(x, y))


def test_a_design_takes_the_pipelines_own_rows_with_their_gaps(tmp_path):
    x, y = wine("three")
    x[::5, 6] = np.nan
    estimator = make_pipeline(SimpleImputer(), Scaler(), SelectKBest(k=5), Logistic()).fit(x, y)
    design = sqnet.generate(estimator, tmp_path, data=(x, y))
    labels = [int(result["label"]) for result in sqnet.predict(design, x)]
    assert design.graph.input_shape.channels == 5
    assert np.mean(labels == estimator.predict(x)) >= 0.99
