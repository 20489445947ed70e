"""scikit-learn's transformers of numbers, as terms."""

from typing import Any

import numpy as np
from sklearn import decomposition, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from sqnet.graph.activations import Activation
from sqnet.graph.ops import Linear, Shape
from sqnet.importer import arithmetic
from sqnet.importer.limits import MAX_WEIGHTS, within
from sqnet.importer.rearranging import picked
from sqnet.importer.terms import Affine, Fill, Missing, Refused, Term, dense, joined

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
_PROJECTIONS = (
    decomposition.PCA,
    decomposition.IncrementalPCA,
    decomposition.TruncatedSVD,
    decomposition.FastICA,
    decomposition.FactorAnalysis,
    LinearDiscriminantAnalysis,
)
_BLOCK = 256
_SUPPORTED = (
    "use a scaler, a SimpleImputer, a choice of features, a linear projection such as PCA, "
    "or a numpy function of each value"
)


def refused(step: Any, x: Term, reason: str) -> Term:
    return x.then(Refused(reason), type(step).__name__)


def as_taken_by(step: Any, x: Term) -> Term:
    """After a refusal the columns are unknown, and only the kind of each step can be judged."""
    count = getattr(step, "n_features_in_", x.shape.channels)
    return x if count == x.shape.channels else Term(Refused(""), [x], Shape(1, 1, count))


def transformed(step: Any, x: Term) -> Term:
    """``step.transform(x)``."""
    x = as_taken_by(step, x)
    name, count = type(step).__name__, x.shape.channels
    match step:
        case None | "passthrough" | preprocessing.FunctionTransformer(func=None):
            return x
        case Pipeline():
            for _, member in step.steps:
                x = transformed(member, x)
            return x
        case FrozenEstimator():
            return transformed(step.estimator, x)
        case ColumnTransformer():
            places = step._transformer_to_input_indices
            members = [(key, t) for key, t, _ in step.transformers_ if places[key]]
            sources = {key: picked(x, np.array(places[key]), name) for key, _ in members}
            return _side_by_side(step, members, sources)
        case FeatureUnion():
            members = step.transformer_list
            return _side_by_side(step, members, {key: x for key, _ in members})
        case SelectorMixin():
            return picked(x, step.get_support(indices=True), name)
        case SimpleImputer():
            return _imputed(step, x)
        case MissingIndicator():
            return picked(x, step.features_, name).then(Missing(_marker(step)), name)
        case preprocessing.FunctionTransformer(func=np.ufunc(nin=1) as function):
            return x.then(arithmetic.curve(function.__name__, function), name)
        case _ if isinstance(step, _SCALERS):
            # Each scaler names its numbers differently, so read them off what it does.
            zero, one = _on_zero_and_one(step.inverse_transform, count)
            return _clipped(step, x.then(Affine(1 / (one - zero), -zero / (one - zero)), name))
        case _ if isinstance(step, _PROJECTIONS):
            return x.then(_projection(step, count), name)
    return refused(step, x, _SUPPORTED)


def untransformed(step: Any, y: Term) -> Term:
    """``step.inverse_transform(y)``, as a regressor's targets take it."""
    name = type(step).__name__
    match step:
        case preprocessing.FunctionTransformer(inverse_func=None):
            return y
        case preprocessing.FunctionTransformer(inverse_func=np.ufunc(nin=1) as function):
            return y.then(arithmetic.curve(function.__name__, function), name)
        case _ if isinstance(step, _SCALERS):
            zero, one = _on_zero_and_one(step.inverse_transform, y.shape.channels)
            return y.then(Affine(one - zero, zero), name)
    return refused(step, y, "transform targets with a scaler or a numpy function")


def _projection(step: Any, count: int) -> Linear:
    """Read off what it does to zero and to each unit vector, a block of those at a time."""
    bias = np.asarray(step.transform(np.zeros((1, count))))[0]
    within(count * len(bias), MAX_WEIGHTS, "weights")
    units = (np.eye(min(_BLOCK, count - first), count, first) for first in range(0, count, _BLOCK))
    return dense(np.vstack([step.transform(block) for block in units]) - bias, bias)


def _on_zero_and_one(function: Any, count: int) -> np.ndarray:
    return np.asarray(function(np.repeat([[0.0], [1.0]], count, axis=1)))


def _clipped(scaler: Any, x: Term) -> Term:
    if not getattr(scaler, "clip", False):
        return x
    low, high = getattr(scaler, "feature_range", (-1, 1))
    within_range = Activation("relu", ceiling=float(high - low))
    return x.then(Affine(1.0, -low)).then(within_range).then(Affine(1.0, low))


def _side_by_side(union: Any, members: list[tuple[str, Any]], sources: dict[str, Term]) -> Term:
    weights = union.transformer_weights or {}
    parts = [
        transformed(member, sources[key]).then(Affine(weights.get(key, 1.0)))
        for key, member in members
        if member != "drop"
    ]
    return joined(parts, type(union).__name__)


def _marker(imputer: Any) -> float:
    marker = imputer.missing_values
    return float(marker) if isinstance(marker, int | float | np.number) else np.nan


def _imputed(imputer: SimpleImputer, x: Term) -> Term:
    if imputer.statistics_.dtype.kind == "O" and any(
        isinstance(v, str) for v in imputer.statistics_
    ):
        return refused(imputer, x, "it fills in words, but only numbers are supported")
    # It drops the columns that it never saw a value of.
    values = imputer.statistics_.astype(float)
    kept = np.flatnonzero(~np.isnan(values))
    filled = picked(x, kept, "SimpleImputer").then(
        Fill(values[kept], _marker(imputer)), "SimpleImputer"
    )
    if not imputer.add_indicator or not len(imputer.indicator_.features_):
        return filled
    return joined([filled, transformed(imputer.indicator_, x)], "SimpleImputer")
