"""scikit-learn's classifiers and regressors, as terms."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import calibration, compose, ensemble, multiclass, multioutput
from sklearn.base import is_classifier
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import GammaRegressor, PoissonRegressor, RANSACRegressor, TweedieRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from sqnet.graph.activations import Activation, Curve
from sqnet.graph.ops import Add
from sqnet.importer import arithmetic
from sqnet.importer.estimators.transformers import as_taken_by, refused, transformed, untransformed
from sqnet.importer.lowering import pair_signs, votes
from sqnet.importer.rearranging import picked
from sqnet.importer.terms import Affine, Both, Refused, Shares, Softmax, Term, dense, joined

_SIGMOID, _SOFTMAX = Activation("sigmoid"), Softmax(anywhere=True)
_ACTIVATIONS = {
    "identity": Affine(),
    "logistic": _SIGMOID,
    "relu": Activation("relu"),
    "tanh": Activation("tanh"),
    "softmax": _SOFTMAX,
}
_NOT_LINEAR = "only linear models and multi-layer perceptrons can be built"


def scores_of(
    estimator: Any, x: Term, *, probabilities: bool = True, decides: bool = False
) -> Term:
    """A regressor's values, or a classifier's score for each class or label.

    Those are its probabilities, where it has any and they are asked for. Only the classifier that
    ``decides`` for the whole model may have a threshold, which the caller applies.
    """

    def inner(member: Any, source: Term | None = None, *, decides: bool = False) -> Term:
        return scores_of(member, source or x, probabilities=probabilities, decides=decides)

    name, x = type(estimator).__name__, as_taken_by(estimator, x)
    match estimator:
        case Pipeline():
            for _, step in estimator.steps[:-1]:
                x = transformed(step, x)
            return inner(estimator[-1], x, decides=decides)
        case FrozenEstimator():
            return inner(estimator.estimator, decides=decides)
        case _ if hasattr(estimator, "best_estimator_"):
            return inner(estimator.best_estimator_, decides=decides)
        case RFE():
            return inner(estimator.estimator_, transformed(estimator, x))
        case TunedThresholdClassifierCV() | FixedThresholdClassifier():
            scores = inner(getattr(estimator, "estimator_", estimator.estimator))
            reason = "a threshold is supported only on the model's own decision"
            return scores if decides else refused(estimator, scores, reason)
        case RANSACRegressor() | SelfTrainingClassifier():
            return inner(estimator.estimator_)
        case compose.TransformedTargetRegressor():
            return untransformed(estimator.transformer_, inner(estimator.regressor_))
        case multioutput.MultiOutputRegressor():
            return joined([inner(member) for member in estimator.estimators_], name)
        case multioutput.MultiOutputClassifier() | multiclass.OneVsRestClassifier():
            return _one_for_each(estimator, [inner(member) for member in estimator.estimators_])
        case multiclass.OneVsOneClassifier():
            members = [
                scores_of(member, x, probabilities=False) for member in estimator.estimators_
            ]
            return _one_for_each_pair(members, len(estimator.classes_), name)
        case ensemble.StackingClassifier() | ensemble.StackingRegressor():
            return inner(estimator.final_estimator_, _stacked(estimator, x))
        case calibration.CalibratedClassifierCV():
            return _mean([_calibrated(fold, x) for fold in estimator.calibrated_classifiers_], name)
        case ensemble.VotingRegressor() | ensemble.VotingClassifier(voting="soft"):
            members = [_member(member, x) for member in estimator.estimators_]
            return _mean(members, name, estimator._weights_not_none)
        case ensemble.VotingClassifier():
            ballots = [_ballot(scores_of(member, x)) for member in estimator.estimators_]
            return _sum(ballots, estimator._weights_not_none or [1] * len(ballots), name)
        case ensemble.BaggingRegressor() | ensemble.BaggingClassifier():
            pairs = zip(estimator.estimators_, estimator.estimators_features_, strict=True)
            members = [_member(member, picked(x, chosen, name)) for member, chosen in pairs]
            return _mean(members, name)
        case MLPClassifier() | MLPRegressor():
            return _perceptron(estimator, x)
    return _linear(estimator, x, probabilities=probabilities)


def _perceptron(network: Any, x: Term) -> Term:
    functions = [network.activation] * (len(network.coefs_) - 1) + [network.out_activation_]
    layers = zip(network.coefs_, network.intercepts_, functions, strict=True)
    for number, (weight, bias, function) in enumerate(layers, 1):
        x = x.then(dense(weight, bias), f"{type(network).__name__} layer {number}")
        x = x.then(arithmetic.curve("exp", np.exp) if function == "exp" else _ACTIVATIONS[function])
    return x.then(Both(1)) if is_classifier(network) and x.shape.channels == 1 else x


def _linear(model: Any, x: Term, *, probabilities: bool) -> Term:
    name, classifies = type(model).__name__, is_classifier(model)
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_") and hasattr(model, "predict")):
        return refused(model, x, _NOT_LINEAR)
    weight = np.atleast_2d(model.coef_.toarray() if issparse(model.coef_) else model.coef_)
    bias = np.ravel(model.intercept_)
    if hasattr(model, "x_loadings_"):  # Partial least squares centres its input first.
        bias = np.ravel(model.predict(np.zeros((1, weight.shape[1]))))
    z = x.then(dense(weight.T, bias), name)
    if isinstance(model, PoissonRegressor | GammaRegressor | TweedieRegressor):
        link = getattr(model, "link", "log")
        logarithmic = link == "log" or (link == "auto" and model.power > 0)
        return z.then(arithmetic.curve("exp", np.exp)) if logarithmic else z
    if not classifies:
        return z
    if hasattr(model, "support_") and len(weight) > 1:
        # libsvm's score for a pair of classes is the first's.
        leads = z.then(Affine(-1.0))
        if model.break_ties or not probabilities:
            return _ranked_votes(leads, len(model.classes_))
        return votes(leads, len(model.classes_))
    if not probabilities or has_other_probabilities(model):
        return z.then(Both(0)) if len(weight) == 1 else z
    if len(weight) == 1:
        return z.then(_SIGMOID).then(Both(1))
    # SGD fits one class against the rest, and the others fit all at once.
    return z.then(_SIGMOID).then(Shares()) if hasattr(model, "loss") else z.then(_SOFTMAX)


def has_other_probabilities(estimator: Any) -> bool:
    """Whether it is a linear classifier whose probabilities, if any, are not its logits' own."""
    model = deciding_step(estimator)
    if not (is_classifier(model) and hasattr(model, "coef_")):
        return False
    fitted_apart = hasattr(model, "support_") or getattr(model, "loss", None) == "modified_huber"
    return fitted_apart or not hasattr(model, "predict_proba")


def _ballot(scores: Term) -> Term:
    """1 for the class that a classifier takes, which wins all its pairs, and 0 for the others."""
    if isinstance(scores.op, Refused):
        return scores
    scores = scores.inputs[0] if isinstance(scores.op, Softmax | Shares) else scores
    classes = scores.shape.channels
    wins = votes(scores.then(dense(pair_signs(classes).T)), classes)
    return wins.then(Affine(1.0, 0.5 - (classes - 1))).then(Activation("step"))


def _member(estimator: Any, x: Term) -> Term:
    """The values or probabilities of an ensemble's member, or its vote if it has neither."""
    scores = scores_of(estimator, x)
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        return _ballot(scores)
    if has_other_probabilities(estimator):
        reason = "an ensemble needs its probabilities; wrap it in a CalibratedClassifierCV"
        return refused(deciding_step(estimator), scores, reason)
    return scores


def _positive(scores: Term) -> Term:
    return picked(scores, np.array([1]), scores.origin) if scores.shape.channels == 2 else scores


def _one_for_each(wrapper: Any, members: list[Term]) -> Term:
    """From a classifier of two classes for each class or label."""
    name = type(wrapper).__name__
    if any(member.shape.channels > 2 for member in members):
        return refused(wrapper, members[0], "each of its outputs must have two classes")
    if len(members) == 1 and not is_multilabel(wrapper):
        return members[0]
    scores = joined([_positive(member) for member in members], name)
    normalised = members[0].op == Both(1) and not is_multilabel(wrapper)
    return scores.then(Shares()) if normalised else scores


def _one_for_each_pair(members: list[Term], classes: int, name: str) -> Term:
    leads = joined([_positive(member) for member in members], name)
    return leads.then(Both(0)) if classes == 2 else _ranked_votes(leads, classes)


def _ranked_votes(leads: Term, classes: int) -> Term:
    """Votes, with ties broken by the sums of the leads, which are squeezed to under ⅓ of a vote."""
    squeezed = arithmetic.curve("softsign", lambda z: z / (3 * (np.abs(z) + 1)))
    return votes(leads, classes).with_(Add(), leads.then(dense(pair_signs(classes))).then(squeezed))


def _stacked(stack: Any, x: Term) -> Term:
    """What the final estimator of a stack takes."""
    methods = [method for method in stack.stack_method_ if method != "drop"]
    parts = []
    for member, method in zip(stack.estimators_, methods, strict=True):
        scores = (
            _member(member, x)
            if method == "predict_proba"
            else scores_of(member, x, probabilities=False)
        )
        parts.append(_positive(scores) if is_classifier(member) else scores)
    return joined([*parts, x] if stack.passthrough else parts, type(stack).__name__)


def _calibrated(fold: Any, x: Term) -> Term:
    """One fold of a `CalibratedClassifierCV`."""
    name = f"CalibratedClassifierCV ({fold.method})"
    raw = scores_of(
        fold.estimator, x, probabilities=not hasattr(fold.estimator, "decision_function")
    )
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
    return each.then(arithmetic.logarithm()).then(_SOFTMAX) if isotonic else each.then(Shares())


def _mean(members: list[Term], name: str, weights: Any = None) -> Term:
    if len(members) == 1:
        return members[0]
    shares = np.ones(len(members)) if weights is None else np.array(weights, float)
    binary = all(isinstance(x.op, Both) for x in members)
    mean = _sum([_positive(x) if binary else x for x in members], shares / shares.sum(), name)
    return mean.then(Both(1)) if binary else mean


def _sum(parts: list[Term], weights: Any, name: str) -> Term:
    if len({part.shape for part in parts}) > 1:
        faulty = any(isinstance(part.op, Refused) for part in parts)
        return joined(parts, name).then(
            Refused("" if faulty else "its members must know every class")
        )
    weighing = np.kron(np.array(weights, float)[:, None], np.eye(parts[0].shape.channels))
    return joined(parts, name).then(dense(weighing))


def deciding_step(estimator: Any) -> Any:
    """The estimator that decides, inside any pipelines and searches."""
    if isinstance(estimator, Pipeline):
        return deciding_step(estimator[-1])
    if isinstance(estimator, FrozenEstimator):
        return deciding_step(estimator.estimator)
    return (
        deciding_step(estimator.best_estimator_)
        if hasattr(estimator, "best_estimator_")
        else estimator
    )


def is_multilabel(classifier: Any) -> bool:
    final = deciding_step(classifier)
    binariser = getattr(final, "label_binarizer_", None) or getattr(final, "_label_binarizer", None)
    if binariser is not None:
        return binariser.y_type_.startswith("multilabel")
    return isinstance(final, multioutput.MultiOutputClassifier)
