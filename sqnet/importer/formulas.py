"""Element-wise nodes, and the activations that groups of them spell.

There are countless ways to write Sqish, so nothing here matches patterns of nodes. Each node is
evaluated on a grid of values, and the curve that results is compared with the activations that have
exact arithmetic. Any other function of one value is sampled as a `Curve`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import erf, expit

from sqnet.golden.floating import activate
from sqnet.graph.activations import Activation, ActivationKind, Curve
from sqnet.graph.errors import InputError
from sqnet.importer.arithmetic import combination
from sqnet.importer.terms import Affine, Term

_LOGIC = {"And", "Or", "Xor", "Not"}
_COMPARISONS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
ELEMENTWISE = {
    *_LOGIC,
    *_COMPARISONS,
    *("Add", "Sub", "Mul", "Div", "Sum", "Mean", "Neg", "Abs", "Sign", "Pow", "Mod", "Reciprocal"),
    *("Exp", "Log", "Sqrt", "Erf", "Floor", "Ceil", "Round", "Min", "Max", "Clip", "Where"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"),
    *("Equal", "IsNaN", "IsInf", "Binarizer"),
    *("Relu", "LeakyRelu", "PRelu", "ThresholdedRelu", "Elu", "Selu", "Celu", "Gelu", "Shrink"),
    *("Sigmoid", "HardSigmoid", "Tanh", "Swish", "HardSwish", "Mish", "Softplus", "Softsign"),
    *("Cast", "CastLike"),
}

# It starts with -1, 0 and 1, which fix a curve's scale. It comes near enough to zero to see a small
# threshold, and reaches far enough to see any clamp.
_NEAR, _FAR = 2.0 ** -np.arange(4.5, 20), 2.0 ** np.arange(3.5, 20)
GRID = np.concatenate([[-1, 0, 1], np.linspace(-8, 8, 257), _NEAR, -_NEAR, _FAR, -_FAR])
#: How many terms back an activation's argument may lie.
_REACH = 64
_PRELU_STEPS = 8
_EXACT: tuple[ActivationKind, ...] = ("relu", "sigmoid", "tanh", "sqish", "logsqnl", "step")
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
            return _as_prelu(term) or combination(term)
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
        # A table would blur a jump, so a comparison with any number is a step.
        compares = isinstance(term.op, Formula) and term.op.kind in _COMPARISONS
        if compares and all(x is earliest or self._exactly(x) for x in term.inputs):
            return combination(term)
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
