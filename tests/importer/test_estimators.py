"""scikit-learn classifiers, from Python."""

import numpy as np
import pytest
from sklearn import preprocessing as scalers
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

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


def test_refusals():
    x, y = load_wine(return_X_y=True)
    for estimator, cause in [
        (make_pipeline(PCA(2), SVC()), "PCA, SVC cannot"),
        (
            make_pipeline(scalers.MinMaxScaler(clip=True), LogisticRegression()),
            "MinMaxScaler cannot",
        ),
        (LogisticRegression(), "not fitted"),
        (network("relu").fit(x, np.eye(3)[y]), "several labels"),
    ]:
        with pytest.raises(sqnet.InputError, match=cause):
            sqnet.load_model(estimator)
