"""Arithmetic on several terms, from the graph's sums, products and activations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from sqnet.graph.activations import Activation, Curve
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Add, Mul
from sqnet.importer.rearranging import picked
from sqnet.importer.terms import Affine, Term

#: A probability is taken to lie at least this far from 0 and 1, where its logarithm is needed.
LEAST_PROBABILITY = 1e-6
_RELU, _STEP = Activation("relu"), Activation("step")


def curve(name: str, function: Callable[[np.ndarray], np.ndarray]) -> Activation:
    return Activation("curve", curve=Curve.sampled(name, function))


def softmax(logits: Term, origin: str) -> Term:
    """``exp(z - log(sum(exp(z))))``, with the sum taken by softplus so that no value is large."""
    calculate, softplus = _Arithmetic(origin), curve("softplus", lambda z: np.logaddexp(0, z))
    total, *others = (picked(logits, np.array([i]), origin) for i in range(logits.shape.channels))
    for logit in others:
        total = calculate.sum(total, calculate.difference(logit, total).then(softplus))
    return calculate.difference(logits, total).then(curve("exp", lambda z: np.exp(z.clip(max=0))))


def logarithm() -> Activation:
    return curve("log", lambda p: np.log(p.clip(LEAST_PROBABILITY)))


def quotient(a: Term | np.ndarray, b: Term, origin: str) -> Term:
    reciprocal = b.then(curve("reciprocal", np.reciprocal), origin)
    return _Arithmetic(origin).product(a, reciprocal)


@dataclass(frozen=True)
class _Arithmetic:
    """On operands of which each is a term or a constant."""

    origin: str

    def sum(self, *operands: Any) -> Any:
        terms = [x for x in operands if isinstance(x, Term)]
        constant = sum(x for x in operands if not isinstance(x, Term))
        return self._joined(Add(), terms).then(Affine(1.0, constant)) if terms else constant

    def product(self, *operands: Any) -> Any:
        terms = [x for x in operands if isinstance(x, Term)]
        constant = reduce(np.multiply, (x for x in operands if not isinstance(x, Term)), 1.0)
        return self._joined(Mul(), terms).then(Affine(constant)) if terms else constant

    def difference(self, a: Any, b: Any) -> Any:
        return self.sum(a, self.product(b, -1.0))

    def larger(self, a: Any, b: Any) -> Any:
        if not isinstance(a, Term):
            return self.larger(b, a) if isinstance(b, Term) else np.maximum(a, b)
        return self.sum(self.difference(a, b).then(_RELU), b)

    def smaller(self, a: Any, b: Any) -> Any:
        return self.product(self.larger(self.product(a, -1.0), self.product(b, -1.0)), -1.0)

    def _joined(self, op: Add | Mul, terms: list[Term]) -> Term:
        first, *rest = sorted(terms, key=lambda x: -x.shape.size)
        # The identity gives a lone term this node's name in refusals.
        first = first if rest else first.then(Affine(), self.origin)
        return reduce(lambda a, b: a.with_(op, b, self.origin), rest, first)


def combination(term: Term) -> Term:
    """A formula of several terms, or with constants that differ from value to value."""
    calculate = _Arithmetic(term.origin)
    match term.op.kind, term.op.operands:
        case "Add" | "Sum", operands:
            return calculate.sum(*operands)
        case "Mean", operands:
            return calculate.product(calculate.sum(*operands), 1 / len(operands))
        case "Mul" | "And", operands:
            return calculate.product(*operands)
        case "Sub", (a, b):
            return calculate.difference(a, b)
        case "Div", (a, Term() as b):
            return quotient(a, b, term.origin)
        case "Div", (a, b):
            with np.errstate(divide="ignore"):
                return calculate.product(a, 1 / b)
        case "Max", operands:
            return reduce(calculate.larger, operands)
        case "Min", operands:
            return reduce(calculate.smaller, operands)
        case ("Greater", (a, b)) | ("Less", (b, a)):
            return calculate.difference(a, b).then(_STEP)
        case ("LessOrEqual", (a, b)) | ("GreaterOrEqual", (b, a)):
            return calculate.difference(1.0, calculate.difference(a, b).then(_STEP))
        case "Where", (condition, a, b):
            otherwise = calculate.difference(1.0, condition)
            return calculate.sum(calculate.product(condition, a), calculate.product(otherwise, b))
        case "PRelu", (Term() as x, np.ndarray() as slopes) if slopes.shape[:2] == (1, 1):
            return x.then(Activation("leaky_relu", tuple(slopes.ravel().tolist())), term.origin)
        case "PRelu", (Term() as x, slopes):
            below = calculate.product(calculate.product(x, -1.0).then(_RELU), slopes)
            return calculate.difference(x.then(_RELU, term.origin), below)
    raise InputError("it is supported only on one tensor and single numbers")
