"""What a source's outputs mean, and which of their steps are left to the host."""

from dataclasses import replace

import numpy as np
from scipy.special import log_expit, logit

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Concat, Shape
from sqnet.graph.outputs import Classes, Values
from sqnet.importer import arithmetic, formulas
from sqnet.importer.assembling import Result, lowered
from sqnet.importer.net import never_negative
from sqnet.importer.rearranging import places
from sqnet.importer.refusals import UnsupportedError
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Both, Pick, Refused, Shares, Softmax, Term, joined

_SIGMOID = Activation("sigmoid")


def term_of(x: Tensor | Term) -> Term:
    return x.term if isinstance(x, Tensor) else x


def check_one_result(outputs: dict[str, Tensor | Term]) -> None:
    """Outputs must all tell the same thing, as a logit, its probability and the decision do."""
    terms = [term_of(y) for y in outputs.values()]
    origins = [_made_from(term) for term in terms]
    related = bool(origins) and bool(set.intersection(*origins))
    if len(terms) > 1:
        # A decision is sqnet's own only if it is taken where the logit passes zero.
        truths = [next(iter(term.curves.values())) for term in terms if _is_truth(term)]
        off_zero = np.abs(formulas.GRID) > 0
        related &= all((truth == (formulas.GRID > 0))[off_zero].all() for truth in truths)
    if not related or any(isinstance(term.op, Refused) for term in terms):
        # A node that cannot be built is the likelier cause, and is named first.
        lowered(Term(None, [_without_softmax(term) for term in terms], Shape(1, 1, 1)))
        raise InputError(
            f"it needs one output that depends on its input; it has {len(outputs)}"
            f" ({', '.join(map(repr, outputs))})"
        )


def by_worth(outputs: dict[str, Tensor | Term]) -> list[str]:
    """The outputs that tell most first: probabilities, then logits, then decisions."""

    def worth(name: str) -> tuple[bool, int]:
        y = outputs[name]
        decides = (isinstance(y, Tensor) and y.holds == "class") or _is_truth(term_of(y))
        return not decides, len(_made_from(term_of(y)))

    return sorted(outputs, key=worth, reverse=True)


def _is_truth(term: Term) -> bool:
    return any(np.isin(curve, (0, 1)).all() for curve in term.curves.values())


def _without_softmax(term: Term) -> Term:
    return term.inputs[0] if isinstance(term.op, Softmax) else term


def _made_from(term: Term) -> set[Term]:
    """``term``, and those of which it is only a function of each value or a normalisation."""
    if isinstance(term.op, Softmax | Shares | Both) or term.op == _SIGMOID:
        return {term} | _made_from(term.inputs[0])
    return {term}.union(*(_made_from(root) for root in list(term.curves)[:1]), term.curves)


def result_of(scores: Tensor | Term, labels: tuple[str, ...] | None, *, decided: bool) -> Result:
    """The result, with its terms lowered. ``decided``: the source picks a class from it."""
    if isinstance(scores, Term):
        return Result(lowered(scores))
    x = scores.trimmed
    if x.term.shape.pixels > 1:
        x = _as_streamed(x, decided=decided)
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


def _as_streamed(x: Tensor, *, decided: bool) -> Tensor:
    """The hardware is to give the result itself, and leave the host only the order of its axes."""
    shuffled = x.rank == 4 and sum(x.varying([axis])[2] for axis in range(4)) > 1
    if decided and x.index.size == x.shape[-1]:
        image = x.image(x.rank - 1)
    elif shuffled or not x.is_whole:
        image = x.image(x.channel_axis())
    else:
        return x
    return replace(image.tensor(image.term), holds=x.holds)


def vector_result(term: Term, order: np.ndarray | None = None) -> Result:
    """The result that is the vector ``term``, or its values in another ``order``."""
    match term.op:
        case Both(total=0) if order is None:
            return Result(lowered(term.inputs[0]), Classes())
        case Both() if order is None and never_negative(lowered(term.inputs[0])):
            return Result(_as_sigmoid(term.inputs[0]), Classes())
        case Softmax():
            result = Result(lowered(term.inputs[0]), Classes(), softmax=True)
        case Shares() if never_negative(lowered(term.inputs[0])):
            result = Result(_logarithm(term.inputs[0]), Classes(), softmax=True)
        case _:
            result = Result(lowered(term))
    return result if order is None else replace(result, term=result.term.then(Pick(order)))


def _as_sigmoid(probability: Term) -> Term:
    """The same probability as the sigmoid of a logit, which is what a decision is taken on."""
    if isinstance(probability.op, Activation) and probability.op.is_probability:
        return probability
    least = arithmetic.LEAST_PROBABILITY
    odds = arithmetic.curve("logit", lambda p: logit(p.clip(least, 1 - least)))
    return probability.then(odds).then(_SIGMOID)


def _logarithm(shares: Term) -> Term:
    """The logits whose softmax is each of ``shares`` over their sum."""
    parts = shares.inputs if isinstance(shares.op, Concat) else [shares]
    if all(part.op == _SIGMOID for part in parts):
        logits = joined([part.inputs[0] for part in parts], shares.origin)
        return logits.then(arithmetic.curve("log_sigmoid", log_expit))
    return shares.then(arithmetic.logarithm())
