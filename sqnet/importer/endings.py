"""What a source's outputs mean, and which of their steps are left to the host."""

from dataclasses import replace

import numpy as np
from scipy.special import log_expit, logit

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Concat, Shape
from sqnet.graph.outputs import Classes, Values
from sqnet.importer import formulas
from sqnet.importer.assembling import Result, lowered
from sqnet.importer.rearranging import places
from sqnet.importer.refusals import UnsupportedError
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Both, Pick, Refused, Shares, Softmax, Term, joined

_SIGMOID = Activation("sigmoid")
#: A probability is taken to lie at least this far from 0 and 1, where its logarithm is needed.
_LEAST_PROBABILITY = 1e-6


def term_of(x: Tensor | Term) -> Term:
    return x.term if isinstance(x, Tensor) else x


def scores_among(outputs: dict[str, Tensor | Term]) -> tuple[str, Tensor]:
    """Of outputs that all tell the same thing, the one that tells most.

    That is the probability, where its logit or the decision is returned beside it.
    """
    terms = [term_of(y) for y in outputs.values()]
    tensors = {name: y for name, y in outputs.items() if isinstance(y, Tensor)}
    origins = {name: _made_from(y.term) for name, y in tensors.items()}
    related = bool(origins) and bool(set.intersection(*origins.values()))
    if not related or any(isinstance(term.op, Refused) for term in terms):
        # A node that cannot be built is the likelier cause, and is named first.
        lowered(Term(None, [_without_softmax(term) for term in terms], Shape(1, 1, 1)))
        raise InputError(
            f"it needs one output that depends on its input; it has {len(outputs)}"
            f" ({', '.join(map(repr, outputs))})"
        )

    def worth(name: str) -> tuple[bool, int]:
        y = tensors[name]
        truths = any(np.isin(curve, (0, 1)).all() for curve in y.term.curves.values())
        return y.holds != "class" and not truths, len(origins[name])

    name = max(tensors, key=worth)
    return name, tensors[name]


def _without_softmax(term: Term) -> Term:
    return term.inputs[0] if isinstance(term.op, Softmax) else term


def _made_from(term: Term) -> set[Term]:
    """``term``, and those of which it is only a function of each value or a normalisation."""
    if isinstance(term.op, Softmax | Shares | Both) or term.op == _SIGMOID:
        return {term} | _made_from(term.inputs[0])
    return {term}.union(*(_made_from(root) for root in list(term.curves)[:1]), term.curves)


def result_of(scores: Tensor, labels: tuple[str, ...] | None, *, decided: bool) -> Result:
    """The result, with its terms lowered. ``decided``: the source picks a class from it."""
    x = scores.trimmed
    index = x.index[0] if x.rank > 1 and len(x.index) == 1 else x.index
    is_vector = x.term.shape.pixels == 1 and index.size == max(index.shape, default=1)
    in_order = np.array_equal(index.ravel(), np.arange(x.term.shape.size))
    if is_vector:
        result = vector_result(x.term, None if in_order else index.ravel())
        return replace(result, labels=labels, kind=Classes() if decided else result.kind)
    if x.holds == "class":
        reason = "it gives a class for each pixel; end the model with their scores"
        raise UnsupportedError([(x.mover, reason)])
    natural = np.array_equal(index, places(x.term.shape)) and x.term.shape.pixels > 1
    softmax = isinstance(x.term.op, Softmax)
    term = lowered(_without_softmax(x.term))
    return Result(term, Values(), softmax=softmax, index=None if natural else np.array(index))


def vector_result(term: Term, order: np.ndarray | None = None) -> Result:
    """The result that is the vector ``term``, or its values in another ``order``."""
    match term.op:
        case Both(total=total) if order is None:
            score = lowered(term.inputs[0])
            return Result(as_sigmoid(score) if total else score, Classes())
        case Softmax():
            result = Result(lowered(term.inputs[0]), Classes(), softmax=True)
        case Shares():
            result = Result(_logarithm(lowered(term.inputs[0])), Classes(), softmax=True)
        case _:
            result = Result(lowered(term))
    return result if order is None else replace(result, term=result.term.then(Pick(order)))


def as_sigmoid(probability: Term) -> Term:
    """The same probability as the sigmoid of a logit, which is what a decision is taken on."""
    if isinstance(probability.op, Activation) and probability.op.is_probability:
        return probability
    odds = formulas.curve(
        "logit", lambda p: logit(p.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
    )
    return probability.then(odds).then(_SIGMOID)


def _logarithm(shares: Term) -> Term:
    """The logits whose softmax is each of ``shares`` over their sum."""
    parts = shares.inputs if isinstance(shares.op, Concat) else [shares]
    if all(part.op == _SIGMOID for part in parts):
        logits = joined([part.inputs[0] for part in parts], shares.origin)
        return logits.then(formulas.curve("log_sigmoid", log_expit))
    return shares.then(formulas.curve("log", lambda p: np.log(p.clip(_LEAST_PROBABILITY))))
