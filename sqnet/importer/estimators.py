"""Fitted scikit-learn classifiers, alone or after scalers."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.ops import Linear, Shape
from sqnet.importer.checking import check
from sqnet.importer.folding import assemble
from sqnet.importer.terms import Affine, Input, Softmax, Term

_SCALERS = tuple(
    getattr(preprocessing, f"{kind}Scaler") for kind in ("Standard", "MinMax", "MaxAbs", "Robust")
)
_ACTIVATIONS = {
    "identity": Affine(),
    "logistic": Activation("sigmoid"),
    "relu": Activation("relu"),
    "tanh": Activation("tanh"),
    "softmax": Softmax(),
}


def read_estimator(estimator: Any) -> Model:
    *scalers, classifier = steps = list(_steps(estimator))
    unknown = [s for s in scalers if not isinstance(s, _SCALERS) or getattr(s, "clip", False)]
    unknown += [] if isinstance(classifier, MLPClassifier | LogisticRegression) else [classifier]
    if unknown:
        raise InputError(
            f"{', '.join(type(step).__name__ for step in unknown)} cannot be built; use an "
            "MLPClassifier or a LogisticRegression, after any StandardScaler, MinMaxScaler, "
            "MaxAbsScaler or RobustScaler without clip"
        )
    try:
        for step in steps:
            check_is_fitted(step)
    except NotFittedError:
        raise InputError(f"its {type(step).__name__} is not fitted") from None

    features = steps[0].n_features_in_
    term = Term(Input(), [], Shape(1, 1, features))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X (does not have valid|has) feature names")
        for scaler in scalers:
            term = term.then(_line(scaler, features), type(scaler).__name__)
        for number, (weight, bias, activation) in enumerate(_layers(classifier), 1):
            origin = f"{type(classifier).__name__} layer {number}"
            term = term.then(Linear(weight[None, None], bias), origin).then(
                _ACTIVATIONS[activation]
            )
        if term.shape.channels > 1 and activation != "softmax":
            raise InputError("it gives several labels to a sample, but sqnet picks one class")
        model = assemble(term, tuple(map(str, classifier.classes_.tolist())))
        check(model, lambda x: estimator.predict_proba(x[:, 0, 0]), "scikit-learn", np.float64)
    if (names := getattr(steps[0], "feature_names_in_", None)) is None:
        return model
    return replace(model, info=replace(model.info, features=names.tolist()))


def _steps(estimator: Any) -> Iterator[Any]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from _steps(step)
    elif estimator not in (None, "passthrough"):
        yield estimator


def _line(scaler: Any, features: int) -> Affine:
    """Each scaler names its numbers differently, so read them off what it does."""
    zero, one = np.asarray(scaler.inverse_transform(np.repeat([[0.0], [1.0]], features, axis=1)))
    return Affine(1 / (one - zero), -zero / (one - zero))


def _layers(classifier: Any) -> Iterator[tuple[np.ndarray, np.ndarray, str]]:
    if isinstance(classifier, MLPClassifier):
        activations = [classifier.activation] * (len(classifier.coefs_) - 1)
        activations.append(classifier.out_activation_)
        yield from zip(classifier.coefs_, classifier.intercepts_, activations, strict=True)
    else:
        weight = classifier.coef_.T
        bias = classifier.intercept_ * np.ones(weight.shape[1])
        yield weight, bias, "logistic" if len(bias) == 1 else "softmax"
