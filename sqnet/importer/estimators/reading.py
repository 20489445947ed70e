"""From a fitted estimator to a model that was checked against it."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pandas import DataFrame
from sklearn import multiclass
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.ops import Shape
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.provenance import Provenance
from sqnet.importer.assembling import assemble
from sqnet.importer.checking import check
from sqnet.importer.endings import vector_result
from sqnet.importer.estimators.predictors import (
    deciding_step,
    has_other_probabilities,
    is_multilabel,
    scores_of,
)
from sqnet.importer.terms import Input, Term

_THRESHOLDED = (FixedThresholdClassifier, TunedThresholdClassifierCV)


def read_estimator(estimator: Any) -> Model:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError("it is not fitted") from None
    inputs = Term(Input(), [], Shape(1, 1, _feature_count(estimator)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X (does not have valid|has) feature names")
        result = vector_result(scores_of(estimator, inputs, decides=True))
        if not is_classifier(estimator):
            result = replace(result, kind=Values())
        elif is_multilabel(estimator):
            result = replace(result, kind=MultiLabel())
        else:
            labels = tuple(map(str, estimator.classes_.tolist()))
            result = replace(result, kind=Classes(_margin(estimator)), labels=labels)
        names = getattr(estimator, "feature_names_in_", None)
        model = assemble(result, Provenance(features=None if names is None else names.tolist()))
        _check(model, estimator)
    return model


def _feature_count(estimator: Any) -> int:
    if isinstance(estimator, Pipeline):
        return _feature_count(next(step for _, step in estimator.steps if hasattr(step, "fit")))
    return estimator.n_features_in_


def _margin(classifier: Any) -> float:
    """The lead in logits at which a classifier with a threshold of its own takes class 1."""
    final = deciding_step(classifier)
    if not isinstance(final, _THRESHOLDED):
        return 0.0
    threshold = final.best_threshold_ if hasattr(final, "best_threshold_") else final.threshold
    if threshold == "auto":
        return 0.0
    asked = final.response_method
    by_probability = asked != "decision_function" and hasattr(final, "predict_proba")
    if by_probability and has_other_probabilities(getattr(final, "estimator_", final.estimator)):
        raise InputError("its threshold must be on the decision function; set response_method")
    with np.errstate(divide="ignore"):
        lead = float(np.log(threshold) - np.log1p(-threshold) if by_probability else threshold)
    if not np.isfinite(lead):
        raise InputError(f"its threshold of {threshold:g} puts every sample in one class")
    scorer = getattr(final, "_curve_scorer", None)
    positive = scorer._get_pos_label() if scorer else final.pos_label
    return -lead if positive == final.classes_[0] else lead


def _check(model: Model, estimator: Any) -> None:
    """Against its decisions and, where the model has the same scores, those too."""
    kind, last = model.graph.kind, model.graph.output.activation
    names = getattr(estimator, "feature_names_in_", None)

    def run(method: str, x: np.ndarray) -> list[Any]:
        """A row that it refuses, as after the logarithm of a negative number, gives None."""
        results = []
        for row in x[:, 0]:
            try:
                results.append(getattr(estimator, method)(_table(row, names)))
            except ValueError:
                results.append(None)
        return results

    def scores(method: str, x: np.ndarray) -> np.ndarray:
        rows = np.full((len(x), model.graph.score_count), np.nan)
        for row, y in zip(rows, run(method, x), strict=True):
            if y is not None:
                # A MultiOutputClassifier gives both classes' probabilities for each label.
                row[:] = np.stack(y)[:, 0, 1] if isinstance(y, list) else np.ravel(y)[-len(row) :]
        return rows

    def classes(x: np.ndarray) -> np.ndarray:
        taken = run("predict", x)
        return np.array([np.nan if y is None else model.labels.index(str(y[0])) for y in taken])

    if isinstance(kind, Values):
        method = "predict"
    elif model.softmax or (last and last.is_probability):
        method = "predict_proba"
    else:
        method = "decision_function"
    if isinstance(kind, Classes):
        check(model, classes, "scikit-learn", [np.float64])
    if hasattr(estimator, method) and not _votes(deciding_step(estimator)):
        check(model, partial(scores, method), "scikit-learn", [np.float64])
    elif isinstance(kind, MultiLabel):
        check(_deciding(model), partial(scores, "predict"), "scikit-learn", [np.float64])


def _votes(classifier: Any) -> bool:
    """Whether it decides by votes between pairs of classes, and reports other scores."""
    many = hasattr(classifier, "support_vectors_") and len(getattr(classifier, "classes_", ())) > 2
    return many or isinstance(classifier, multiclass.OneVsOneClassifier)


def _table(row: np.ndarray, names: Any) -> Any:
    return row if names is None else DataFrame(row, columns=names)


def _deciding(model: Model) -> Model:
    """A multi-label model that gives its decisions as its values."""
    *earlier, last = model.graph.nodes
    nodes = (*earlier, replace(last, activation=Activation("step")))
    return replace(model, graph=replace(model.graph, nodes=nodes))
