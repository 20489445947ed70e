"""Fitted scikit-learn estimators: linear models and MLPs, however they are wrapped."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pandas import DataFrame
from sklearn import calibration, compose, ensemble, multiclass, multioutput
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import GammaRegressor, PoissonRegressor, RANSACRegressor, TweedieRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.utils.validation import check_is_fitted

from sqnet.graph.activations import Activation, Curve
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.ops import Add, Shape
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.provenance import Provenance
from sqnet.importer import formulas
from sqnet.importer.assembling import assemble
from sqnet.importer.checking import check
from sqnet.importer.endings import vector_result
from sqnet.importer.lowering import pair_signs, votes
from sqnet.importer.rearranging import picked
from sqnet.importer.terms import Affine, Both, Input, Shares, Softmax, Term, dense, joined
from sqnet.importer.transformers import as_taken_by, refused, transformed, untransformed

_SIGMOID, _SOFTMAX = Activation("sigmoid"), Softmax(anywhere=True)
_ACTIVATIONS = {
    "identity": Affine(),
    "logistic": _SIGMOID,
    "relu": Activation("relu"),
    "tanh": Activation("tanh"),
    "softmax": _SOFTMAX,
}
_THRESHOLDED = (FixedThresholdClassifier, TunedThresholdClassifierCV)
_NOT_LINEAR = "only linear models and multi-layer perceptrons can be built"


def read_estimator(estimator: Any) -> Model:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError("it is not fitted") from None
    inputs = Term(Input(), [], Shape(1, 1, _feature_count(estimator)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X (does not have valid|has) feature names")
        result = vector_result(_scores(estimator, inputs))
        if not is_classifier(estimator):
            result = replace(result, kind=Values())
        elif _is_multilabel(estimator):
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


def _final(estimator: Any) -> Any:
    """The estimator that decides, inside any pipelines and searches."""
    if isinstance(estimator, Pipeline):
        return _final(estimator[-1])
    if isinstance(estimator, FrozenEstimator):
        return _final(estimator.estimator)
    return _final(estimator.best_estimator_) if hasattr(estimator, "best_estimator_") else estimator


def _is_multilabel(classifier: Any) -> bool:
    final = _final(classifier)
    binariser = getattr(final, "label_binarizer_", None) or getattr(final, "_label_binarizer", None)
    if binariser is not None:
        return binariser.y_type_.startswith("multilabel")
    return isinstance(final, multioutput.MultiOutputClassifier)


def _margin(classifier: Any) -> float:
    """The lead in logits at which a classifier with a threshold of its own takes class 1."""
    final = _final(classifier)
    if not isinstance(final, _THRESHOLDED):
        return 0.0
    threshold = final.best_threshold_ if hasattr(final, "best_threshold_") else final.threshold
    if threshold == "auto":
        return 0.0
    by_probability = final.response_method != "decision_function" and hasattr(
        final, "predict_proba"
    )
    with np.errstate(divide="ignore"):
        lead = float(np.log(threshold) - np.log1p(-threshold) if by_probability else threshold)
    if not np.isfinite(lead):
        raise InputError(f"its threshold of {threshold:g} puts every sample in one class")
    scorer = getattr(final, "_curve_scorer", None)
    positive = scorer._get_pos_label() if scorer else final.pos_label
    return -lead if positive == final.classes_[0] else lead


def _scores(estimator: Any, x: Term, *, probabilities: bool = True) -> Term:
    """A regressor's values, or a classifier's score for each class or label.

    Those are its probabilities, where it has any and they are asked for.
    """

    def inner(member: Any, source: Term | None = None) -> Term:
        return _scores(member, source or x, probabilities=probabilities)

    name, x = type(estimator).__name__, as_taken_by(estimator, x)
    match estimator:
        case Pipeline():
            for _, step in estimator.steps[:-1]:
                x = transformed(step, x)
            return inner(estimator[-1], x)
        case FrozenEstimator():
            return inner(estimator.estimator)
        case _ if hasattr(estimator, "best_estimator_"):
            return inner(estimator.best_estimator_)
        case RFE():
            return inner(estimator.estimator_, transformed(estimator, x))
        case (
            RANSACRegressor()
            | SelfTrainingClassifier()
            | TunedThresholdClassifierCV()
            | FixedThresholdClassifier()
        ):
            return inner(getattr(estimator, "estimator_", estimator.estimator))
        case compose.TransformedTargetRegressor():
            return untransformed(estimator.transformer_, inner(estimator.regressor_))
        case multioutput.MultiOutputRegressor():
            return joined([inner(member) for member in estimator.estimators_], name)
        case multioutput.MultiOutputClassifier() | multiclass.OneVsRestClassifier():
            return _one_for_each(estimator, [inner(member) for member in estimator.estimators_])
        case multiclass.OneVsOneClassifier():
            members = [_scores(member, x, probabilities=False) for member in estimator.estimators_]
            return _one_for_each_pair(members, len(estimator.classes_), name)
        case ensemble.StackingClassifier() | ensemble.StackingRegressor():
            return inner(estimator.final_estimator_, _stacked(estimator, x))
        case calibration.CalibratedClassifierCV():
            return _mean([_calibrated(fold, x) for fold in estimator.calibrated_classifiers_], name)
        case ensemble.VotingRegressor() | ensemble.VotingClassifier(voting="soft"):
            members = [_scores(member, x) for member in estimator.estimators_]
            return _mean(members, name, estimator._weights_not_none)
        case ensemble.BaggingRegressor() | ensemble.BaggingClassifier():
            pairs = zip(estimator.estimators_, estimator.estimators_features_, strict=True)
            members = [_scores(member, picked(x, chosen, name)) for member, chosen in pairs]
            if is_classifier(estimator) and not hasattr(estimator.estimator_, "predict_proba"):
                return refused(estimator, x, "its members vote; give them probabilities")
            return _mean(members, name)
        case MLPClassifier() | MLPRegressor():
            return _perceptron(estimator, x)
    return _linear(estimator, x, probabilities=probabilities)


def _perceptron(network: Any, x: Term) -> Term:
    functions = [network.activation] * (len(network.coefs_) - 1) + [network.out_activation_]
    layers = zip(network.coefs_, network.intercepts_, functions, strict=True)
    for number, (weight, bias, function) in enumerate(layers, 1):
        x = x.then(dense(weight, bias), f"{type(network).__name__} layer {number}")
        x = x.then(formulas.curve("exp", np.exp) if function == "exp" else _ACTIVATIONS[function])
    return x.then(Both(1)) if is_classifier(network) and x.shape.channels == 1 else x


def _linear(model: Any, x: Term, *, probabilities: bool) -> Term:
    name, classifies = type(model).__name__, is_classifier(model)
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_") and hasattr(model, "predict")):
        return refused(model, x, _NOT_LINEAR)
    weight = np.atleast_2d(
        model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    )
    bias = np.ravel(model.intercept_)
    if hasattr(model, "x_loadings_"):  # Partial least squares centres its input first.
        bias = np.ravel(model.predict(np.zeros((1, weight.shape[1]))))
    z = x.then(dense(weight.T, bias), name)
    if isinstance(model, PoissonRegressor | GammaRegressor | TweedieRegressor):
        link = getattr(model, "link", "log")
        logarithmic = link == "log" or (link == "auto" and model.power > 0)
        return z.then(formulas.curve("exp", np.exp)) if logarithmic else z
    if not classifies:
        return z
    if hasattr(model, "support_") and len(weight) > 1:
        # libsvm's score for a pair of classes is the first's.
        leads = z.then(Affine(-1.0))
        if model.break_ties or not probabilities:
            return _ranked_votes(leads, len(model.classes_))
        return votes(leads, len(model.classes_))
    if not (probabilities and _has_logistic_probabilities(model)):
        return z.then(Both(0)) if len(weight) == 1 else z
    if len(weight) == 1:
        return z.then(_SIGMOID).then(Both(1))
    # SGD fits one class against the rest, and the others fit all at once.
    return z.then(_SIGMOID).then(Shares()) if hasattr(model, "loss") else z.then(_SOFTMAX)


def _has_logistic_probabilities(model: Any) -> bool:
    fitted_apart = hasattr(model, "support_") or getattr(model, "loss", None) == "modified_huber"
    return hasattr(model, "predict_proba") and not fitted_apart


def _positive(scores: Term) -> Term:
    return picked(scores, np.array([1]), scores.origin) if scores.shape.channels == 2 else scores


def _one_for_each(wrapper: Any, members: list[Term]) -> Term:
    """From a classifier of two classes for each class or label."""
    name = type(wrapper).__name__
    if any(member.shape.channels > 2 for member in members):
        return refused(wrapper, members[0], "each of its outputs must have two classes")
    if len(members) == 1 and not _is_multilabel(wrapper):
        return members[0]
    scores = joined([_positive(member) for member in members], name)
    normalised = members[0].op == Both(1) and not _is_multilabel(wrapper)
    return scores.then(Shares()) if normalised else scores


def _one_for_each_pair(members: list[Term], classes: int, name: str) -> Term:
    leads = joined([_positive(member) for member in members], name)
    return leads.then(Both(0)) if classes == 2 else _ranked_votes(leads, classes)


def _ranked_votes(leads: Term, classes: int) -> Term:
    """Votes, with ties broken by the sums of the leads, which are squeezed to under ⅓ of a vote."""
    squeezed = formulas.curve("softsign", lambda z: z / (3 * (np.abs(z) + 1)))
    return votes(leads, classes).with_(Add(), leads.then(dense(pair_signs(classes))).then(squeezed))


def _stacked(stack: Any, x: Term) -> Term:
    """What the final estimator of a stack takes."""
    methods = [method for method in stack.stack_method_ if method != "drop"]
    parts = []
    for member, method in zip(stack.estimators_, methods, strict=True):
        scores = _scores(member, x, probabilities=method == "predict_proba")
        parts.append(_positive(scores) if is_classifier(member) else scores)
    return joined([*parts, x] if stack.passthrough else parts, type(stack).__name__)


def _calibrated(fold: Any, x: Term) -> Term:
    """One fold of a `CalibratedClassifierCV`."""
    name = f"CalibratedClassifierCV ({fold.method})"
    raw = _scores(fold.estimator, x, probabilities=not hasattr(fold.estimator, "decision_function"))
    if fold.method == "temperature":
        if not hasattr(fold.estimator, "decision_function"):
            return refused(fold, raw, "its temperature needs a decision function")
        beta = float(fold.calibrators[0].beta_)
        if raw.shape.channels == 2:
            return _positive(raw).then(Affine(2 * beta), name).then(_SIGMOID).then(Both(1))
        return raw.then(Affine(beta), name).then(_SOFTMAX)
    raw = _positive(raw)
    if fold.method == "sigmoid":
        slopes, shifts = np.array([(-c.a_, -c.b_) for c in fold.calibrators]).T
        each = raw.then(Affine(slopes, shifts), name).then(_SIGMOID)
    else:
        curves = [Curve("isotonic", c.X_thresholds_, c.y_thresholds_) for c in fold.calibrators]
        columns = [picked(raw, np.array([i]), name) for i in range(len(curves))]
        pairs = zip(columns, curves, strict=True)
        each = joined([z.then(Activation("curve", curve=f), name) for z, f in pairs], name)
    if each.shape.channels == 1:
        return each.then(Both(1))
    # Isotonic curves may all be zero, and the classes then have equal shares.
    isotonic = fold.method == "isotonic"
    return each.then(formulas.logarithm()).then(_SOFTMAX) if isotonic else each.then(Shares())


def _mean(members: list[Term], name: str, weights: Any = None) -> Term:
    if len(members) == 1:
        return members[0]
    shares = np.ones(len(members)) if weights is None else np.array(weights, float)
    first = members[0].op
    parts = [_positive(x) if isinstance(first, Both) else x for x in members]
    weighing = np.kron(shares[:, None] / shares.sum(), np.eye(parts[0].shape.channels))
    mean = joined(parts, name).then(dense(weighing))
    return mean.then(first) if isinstance(first, Both) else mean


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
    if not hasattr(estimator, method):
        check(_deciding(model), partial(scores, "predict"), "scikit-learn", [np.float64])
    elif not _votes(_final(estimator)):
        check(model, partial(scores, method), "scikit-learn", [np.float64])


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
