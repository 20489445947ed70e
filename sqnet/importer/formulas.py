"""Elementwise nodes, and the activations that groups of them spell.

There are countless ways to write Sqish, so nothing here matches patterns of nodes. Each node is
evaluated on a grid of values, and the curve that results is compared with the known activations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, get_args

import numpy as np

from sqnet.golden.floating import activate
from sqnet.graph.activations import Activation, ActivationKind
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Add, Mul
from sqnet.importer.terms import Affine, Term

_LOGIC = {"And", "Or", "Xor", "Not"}
ELEMENTWISE = _LOGIC | {
    *("Add", "Sub", "Mul", "Div", "Sum", "Mean", "Neg", "Abs", "Sign", "Pow", "Exp", "Sqrt"),
    *("Reciprocal", "Min", "Max", "Clip", "Where", "Cast", "CastLike"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
    *("Relu", "LeakyRelu", "PRelu", "Sigmoid", "Tanh", "Swish"),
}

# It starts with -1, 0 and 1, which fix a curve's scale, and reaches far enough to see any clamp.
_FAR = 2.0 ** np.arange(3.5, 20)
GRID = np.concatenate([[-1, 0, 1], np.linspace(-8, 8, 257), _FAR, -_FAR])
#: How many terms back an activation's argument may lie.
_REACH = 64


@dataclass(frozen=True, eq=False)
class Formula:
    """An elementwise ONNX operator. Each operand is a term, a constant or left out."""

    kind: str
    operands: tuple[Term | np.ndarray | None, ...]


def curves(formula: Formula, evaluate: Callable[..., np.ndarray]) -> dict[Term, np.ndarray]:
    """The formula as a function of each term that alone decides it, earliest first."""
    if any(isinstance(x, np.ndarray) and x.size > 1 for x in formula.operands):
        return {}
    known = {x: {**x.curves, x: GRID} for x in formula.operands if isinstance(x, Term)}
    roots = [r for r in next(iter(known.values())) if all(r in k for k in known.values())][-_REACH:]
    if not roots:
        return {}
    operands: list[Any] = []
    for position, x in enumerate(formula.operands):
        if x is not None:
            x = np.stack([known[x][r] for r in roots]) if isinstance(x, Term) else x.reshape(())
            truth = formula.kind in _LOGIC or (formula.kind, position) == ("Where", 0)
            x = x.astype(bool if truth else float)
        operands.append(x)
    with np.errstate(all="ignore"):
        return dict(zip(roots, evaluate(*operands).astype(float), strict=True))


def never_negative(term: Term) -> bool:
    return any((curve >= 0).all() for curve in term.curves.values())


def lower(term: Term) -> Term:
    """A formula's term, rebuilt from activations, sums, products and affine maps."""
    for root, curve in term.curves.items():
        if found := _recognise(root, curve, term.origin):
            return found
    kind, operands = term.op.kind, term.op.operands
    terms = [x for x in operands if isinstance(x, Term)]
    constants = [x for x in operands if isinstance(x, np.ndarray)]

    def scaled(x: Term, scale: Any = 1.0, shift: Any = 0.0) -> Term:
        return x.then(Affine(scale, shift), term.origin)

    def joined(op: Add | Mul, terms: list[Term]) -> Term:
        terms = sorted(terms, key=lambda x: x.shape != term.shape)
        return reduce(lambda a, b: Term(op, [a, b], term.shape, term.origin), terms)

    match kind, operands:
        case "Add" | "Sum" | "Mean", _:
            share = 1 / len(operands) if kind == "Mean" else 1.0
            return scaled(joined(Add(), terms), share, share * sum(constants))
        case "Mul", _:
            return scaled(joined(Mul(), terms), *constants)
        case "Sub", (Term() as a, Term() as b):
            return joined(Add(), [a, scaled(b, -1.0)])
        case "Sub", (a, b):
            return scaled(a, shift=-b) if isinstance(a, Term) else scaled(b, -1.0, a)
        case "Div", (a, np.ndarray() as b):
            with np.errstate(divide="ignore"):
                return scaled(a, 1 / b)
    raise InputError(
        "with the nodes before it, it computes none of ReLU, LeakyReLU (one slope, 0 to 1), "
        "sigmoid, tanh, SiLU, Sqish, LogSQNL and a step"
    )


def _recognise(root: Term, curve: np.ndarray, origin: str) -> Term | None:
    """``scale * activation(root) + shift``, if that is what ``curve`` is."""
    if not np.isfinite(curve).all():
        return None
    if line := _fit(GRID, curve):
        return root.then(line, origin)
    known = [
        Activation(kind) for kind in get_args(ActivationKind) if kind not in ("leaky_relu", "curve")
    ]
    below, above = curve[1] - curve[0], curve[2] - curve[1]
    if above and 0 < below / above < 1:
        known.append(Activation("leaky_relu", float(below / above)))
    # As a last layer, one less a probability must stay a probability.
    for kind in ("sigmoid", "logsqnl"):
        if np.allclose(curve, activate(falling := Activation(kind), -GRID), atol=1e-6):
            return root.then(Affine(-1.0), origin).then(falling)
    for activation in known:
        if line := _fit(activate(activation, GRID), curve):
            return root.then(activation, origin).then(line)
    if line := _fit(GRID * activate(sigmoid := Activation("sigmoid"), GRID), curve):
        return Term(Mul(), [root, root.then(sigmoid, origin)], root.shape, origin).then(line)
    return None


def _fit(known: np.ndarray, curve: np.ndarray) -> Affine | None:
    scale = (curve[2] - curve[1]) / (known[2] - known[1])
    shift = curve[1] - scale * known[1]
    if not np.allclose(curve, known * scale + shift, rtol=1e-6, atol=1e-6 * abs(scale)):
        return None
    return Affine() if abs(scale - 1) + abs(shift) < 1e-6 else Affine(scale, shift)
