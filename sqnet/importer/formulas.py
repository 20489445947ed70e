"""Element-wise nodes, and the activations that groups of them spell.

There are countless ways to write Sqish, so nothing here matches patterns of nodes. Each node is
evaluated on a grid of values, and the curve that results is compared with the activations that have
exact arithmetic. Any other function of one value is sampled as a `Curve`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from scipy.special import erf, expit

from sqnet.golden.floating import activate
from sqnet.graph.activations import Activation, ActivationKind, Curve
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Add, Mul
from sqnet.importer.rearranging import picked
from sqnet.importer.terms import Affine, Term

_LOGIC = {"And", "Or", "Xor", "Not"}
ELEMENTWISE = _LOGIC | {
    *("Add", "Sub", "Mul", "Div", "Sum", "Mean", "Neg", "Abs", "Sign", "Pow", "Mod", "Reciprocal"),
    *("Exp", "Log", "Sqrt", "Erf", "Floor", "Ceil", "Round", "Min", "Max", "Clip", "Where"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf", "Binarizer"),
    *("Relu", "LeakyRelu", "PRelu", "ThresholdedRelu", "Elu", "Selu", "Celu", "Gelu", "Shrink"),
    *("Sigmoid", "HardSigmoid", "Tanh", "Swish", "HardSwish", "Mish", "Softplus", "Softsign"),
    *("Cast", "CastLike"),
}

# It starts with -1, 0 and 1, which fix a curve's scale, and reaches far enough to see any clamp.
_FAR = 2.0 ** np.arange(3.5, 20)
GRID = np.concatenate([[-1, 0, 1], np.linspace(-8, 8, 257), _FAR, -_FAR])
#: How many terms back an activation's argument may lie.
_REACH = 64
_PRELU_STEPS = 8
#: A probability is taken to lie at least this far from 0 and 1, where its logarithm is needed.
LEAST_PROBABILITY = 1e-6
_EXACT: tuple[ActivationKind, ...] = ("relu", "sigmoid", "tanh", "sqish", "logsqnl", "step")
_RELU, _STEP = Activation("relu"), Activation("step")
#: Names for the curves that exporters spell out in several nodes.
_NAMED = {
    "gelu": GRID * (1 + erf(GRID / np.sqrt(2))) / 2,
    "silu": GRID * expit(GRID),
    "mish": GRID * np.tanh(np.logaddexp(0, GRID)),
    "elu": np.where(GRID > 0, GRID, np.expm1(np.minimum(GRID, 0))),
    "hard_sigmoid": np.clip(GRID / 6 + 0.5, 0, 1),
    "hard_swish": GRID * np.clip(GRID / 6 + 0.5, 0, 1),
}


@dataclass(frozen=True, eq=False)
class Formula:
    """An element-wise ONNX operator. Each operand is a term, a constant or left out."""

    kind: str
    operands: tuple[Term | np.ndarray | None, ...]
    #: The operator itself, on arrays.
    function: Callable[..., np.ndarray]

    def on(self, values: dict[Term, np.ndarray]) -> np.ndarray:
        """Its result where its terms have ``values``. Constants may differ by channel."""
        operands: list[Any] = []
        for position, x in enumerate(self.operands):
            if x is not None:
                x = values[x] if isinstance(x, Term) else x.squeeze()
                is_truth = self.kind in _LOGIC or (self.kind, position) == ("Where", 0)
                x = x.astype(bool if is_truth else float)
            operands.append(x)
        with np.errstate(all="ignore"):
            return self.function(*operands).astype(float)


def curves(formula: Formula) -> dict[Term, np.ndarray]:
    """The formula as a function of each term that alone decides it, earliest first."""
    if any(isinstance(x, np.ndarray) and x.size > 1 for x in formula.operands):
        return {}
    known = {x: {**x.curves, x: GRID} for x in formula.operands if isinstance(x, Term)}
    first, *others = known.values()
    roots = [root for root in first if all(root in other for other in others)][-_REACH:]
    if not roots:
        return {}
    values = {x: np.stack([by_root[root] for root in roots]) for x, by_root in known.items()}
    return dict(zip(roots, formula.on(values), strict=True))


class Lowering:
    """Rebuilds formulas from activations, sums, products and affine maps."""

    def __init__(self) -> None:
        self._exactly = cache(self._recognised)
        # A network has the same function in layer after layer, and sampling it takes a while.
        self._sampled: dict[bytes, Curve] = {}

    def __call__(self, term: Term) -> Term:
        if not term.curves:
            return _as_prelu(term) or _combination(term)
        return self._exactly(term) or self._curve(term)

    def _recognised(self, term: Term) -> Term | None:
        """``term`` from exact activations alone, if they make it from its earliest root."""
        earliest = next(iter(term.curves), None)
        for root, curve in term.curves.items():
            found = _recognise(root, curve, term.origin)
            # A sigmoid stays apart from a curve before it, since decisions are taken on its input.
            if found and (root is earliest or found.op == Activation("sigmoid")):
                return found
            if found and self._exactly(root):
                return found
        return None

    def _curve(self, term: Term) -> Term:
        root, values = next(iter(term.curves.items()))

        if not np.isfinite(values).any():
            raise InputError("it gives NaN or infinity for every value, or it divides by zero")
        key = values.tobytes()
        if key not in self._sampled:
            self._sampled[key] = Curve.sampled(
                _name(term, root, values), lambda x: _value(term, {root: x})
            )
        return root.then(Activation("curve", curve=self._sampled[key]), term.origin)


def _value(term: Term, known: dict[Term, np.ndarray]) -> np.ndarray:
    """Of formulas on the terms that are ``known``, which gains those on the way."""
    if term not in known:
        known[term] = term.op.on({x: _value(x, known) for x in term.inputs})
    return known[term]


def _as_prelu(term: Term) -> Term | None:
    """A slope for each channel, however that is spelled. Keras takes five nodes."""
    steps = [term]
    # Walk back through the latest formulas, until every path has come from one term.
    sources = set(term.inputs)
    while len(sources) > 1 and len(steps) < _PRELU_STEPS:
        last = [x for x in sources if isinstance(x.op, Formula)]
        last = [x for x in last if not any(_follows(other, x) for other in sources)]
        if not last:
            return None
        steps += last
        sources = sources.difference(last).union(*(x.inputs for x in last))
    constants = [x for step in steps for x in step.op.operands if isinstance(x, np.ndarray)]
    if len(sources) > 1 or len(term.inputs) < 2 or any(x.shape[:2] != (1, 1) for x in constants):
        return None
    (root,) = sources
    z = GRID[:, None]
    y = _value(term, {root: z}) * np.ones(term.shape.channels)
    slopes = -y[0]
    if not np.allclose(y, np.where(z < 0, z * slopes, z), rtol=1e-6):
        return None
    return root.then(Activation("leaky_relu", tuple(slopes.tolist())), term.origin)


def _follows(term: Term, earlier: Term, steps: int = _PRELU_STEPS) -> bool:
    """Whether a few formulas lead from ``earlier`` to ``term``."""
    if not steps or not isinstance(term.op, Formula):
        return False
    return any(x is earlier or _follows(x, earlier, steps - 1) for x in term.inputs)


def _name(term: Term, root: Term, values: np.ndarray) -> str:
    for name, known in _NAMED.items():
        if np.allclose(values, known, rtol=1e-3, atol=1e-3):
            return name
    if term.inputs != [root]:
        return "formula"
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", term.op.kind).lower()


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


def _combination(term: Term) -> Term:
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


def _recognise(root: Term, curve: np.ndarray, origin: str) -> Term | None:
    """``scale * activation(root) + shift``, if that is what ``curve`` is."""
    if not np.isfinite(curve).all():
        return None
    if line := _fit(GRID, curve):
        return root.then(line, origin)
    # As a last layer, one less a probability must stay a probability.
    for falling in (Activation("sigmoid"), Activation("logsqnl")):
        if np.allclose(curve, activate(falling, -GRID), atol=1e-6):
            return root.then(Affine(-1.0), origin).then(falling)
    known = [Activation(kind) for kind in _EXACT]
    below, above = curve[1] - curve[0], curve[2] - curve[1]
    if above and 0 < below / above < 1:
        known.append(Activation("leaky_relu", float(below / above)))
    if above and (ceiling := (curve[GRID.argmax()] - curve[1]) / above) >= 1:
        known.append(Activation("relu", ceiling=float(np.float32(ceiling))))
    for activation in known:
        if line := _fit(activate(activation, GRID), curve):
            activated = root.then(activation, origin)
            return activated if line.is_identity else activated.then(line)
    return None


def _fit(known: np.ndarray, curve: np.ndarray) -> Affine | None:
    scale = (curve[2] - curve[1]) / (known[2] - known[1])
    shift = curve[1] - scale * known[1]
    if not np.allclose(curve, known * scale + shift, rtol=1e-6, atol=1e-6 * abs(scale)):
        return None
    return Affine() if abs(scale - 1) + abs(shift) < 1e-6 else Affine(scale, shift)
