"""The user's say in what outputs mean: which is positive, and where the threshold lies."""

from dataclasses import replace

import numpy as np

from sqnet.data.dataset import Dataset
from sqnet.golden.floating import activate
from sqnet.graph.errors import InputError
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.outputs import Classes, Values
from sqnet.running import gives_probabilities, run_float

#: The samples on which the order of given labels is judged, and the fewest that can tell.
ORDER_SAMPLES, FEWEST_ORDER_SAMPLES = 256, 16
#: Labels are out of order if another order is right this much more often, as a mean over classes.
ORDER_GAIN = 0.3
#: Values before an activation among which a threshold is sought; a sigmoid is flat beyond them.
_LOGIT_REACH = 40.0


def check_label_order(model: Model, dataset: Dataset) -> None:
    """Refuse labels that the data's own classes show to be in the wrong order."""
    from scipy.optimize import linear_sum_assignment

    if dataset.target != "classes" or dataset.y is None:
        return
    # As many of each class, so that a rare one counts.
    present, y = np.unique(dataset.y), dataset.y
    each = max(ORDER_SAMPLES // len(present), 1)
    rows = np.concatenate([np.flatnonzero(y == index)[:each] for index in present])
    if len(present) < 2 or len(rows) < FEWEST_ORDER_SAMPLES:
        return
    count = len(model.labels)
    shares = np.zeros((count, count))
    weights = 1 / np.bincount(y[rows])[y[rows]] / len(present)
    np.add.at(shares, (run_float(model, dataset, rows).decisions, y[rows]), weights)
    outputs, classes = linear_sum_assignment(shares, maximize=True)
    given, best = shares.trace(), shares[outputs, classes].sum()
    if best - given > ORDER_GAIN:
        order = ",".join(model.labels[index] for index in classes)
        raise InputError(
            f"with these --labels the model is right on {given:.0%} of the data, and with "
            f"--labels {order} on {best:.0%}; give them in the order of its outputs"
        )


def with_positive(model: Model, positive: str | None) -> Model:
    if positive is None:
        return model
    if not isinstance(model.graph.kind, Classes):
        raise InputError(f"--positive is for classes, and this model gives {model.graph.kind.name}")
    if str(positive) not in model.labels:
        raise InputError(f"--positive must be one of {', '.join(model.labels)}, not {positive!r}")
    return replace(model, positive=model.labels.index(str(positive)))


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"--threshold is a probability between 0 and 1, not {threshold:g}")


def with_threshold(model: Model, threshold: float | None) -> Model:
    """``model``, deciding for its positive class, or for a label, above that probability."""
    check_threshold(threshold)
    graph, kind = model.graph, model.graph.kind
    if threshold is None:
        return model
    if isinstance(kind, Values):
        raise InputError("--threshold needs two classes or several labels; this model gives values")
    if isinstance(kind, Classes) and graph.class_count > 2:
        raise InputError(f"--threshold needs two classes, and this model has {graph.class_count}")
    if isinstance(kind, Classes) and model.positive == 0:
        threshold = 1 - threshold
    margin = _value_giving(graph, threshold)
    if isinstance(kind, Classes) and graph.score_count == 2 and graph.output.activation:
        if model.softmax or not gives_probabilities(graph):
            raise InputError(
                f"--threshold cannot part two scores that end in {graph.output.activation.name}"
            )
        # Each score has its own squashing: take the lead at which they are P and 1 − P.
        margin -= _value_giving(graph, 1 - threshold)
    return replace(model, graph=replace(graph, kind=replace(kind, margin=margin)))


def _value_giving(graph: Graph[Node], probability: float) -> float:
    """The value, before the last activation, of a score that stands for ``probability``."""
    from scipy.optimize import brentq
    from scipy.special import logit

    activation = graph.output.activation
    if activation is None:
        return float(logit(probability))
    if activation.kind == "step" or not gives_probabilities(graph):
        raise InputError(
            f"--threshold needs a probability, but the model ends in {activation.name}"
        )

    def excess(z: float) -> float:
        return float(activate(activation, np.array([z]))[0]) - probability

    if not excess(-_LOGIT_REACH) < 0 < excess(_LOGIT_REACH):
        raise InputError(f"the model's scores never cross the threshold {probability:g}")
    return float(brentq(excess, -_LOGIT_REACH, _LOGIT_REACH))
