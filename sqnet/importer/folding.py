"""From terms to a model with as few layers as will compute them."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Copy, Linear, MaxPool, MeanPool
from sqnet.graph.provenance import Provenance
from sqnet.importer import formulas
from sqnet.importer.checking import check_threshold
from sqnet.importer.terms import (
    MAX_WEIGHTS,
    Affine,
    Padding,
    Refused,
    Softmax,
    Term,
    ordered,
    within,
)

_MISPLACED = {
    Softmax: "a softmax is supported only at the end of the model",
    Padding: "it must pad with zeros before a convolution or mean, or never win in a max-pool",
}


class UnsupportedError(InputError):
    """Names every node that cannot be built."""

    def __init__(self, problems: list[tuple[str, str]]) -> None:
        origins = defaultdict(list)
        for origin, reason in dict.fromkeys(problems):
            origins[reason].append(origin)
        lines = [f"  {', '.join(names)}: {reason}" for reason, names in origins.items()]
        super().__init__("\n".join(["these nodes cannot be built:", *lines]))
        self.count = len(problems)


def assemble(scores: Term, labels: tuple[str, ...] | None, **info: Any) -> Model:
    """The model whose output is ``scores``. The terms are used up."""
    softmax = isinstance(scores.op, Softmax)
    net = _Net(_lowered(scores.inputs[0] if softmax else scores))
    for term in net.having(Affine):
        if net.fold_back(term.op, term.inputs[0]):
            net.bypass(term)
    for term in net.having(Affine):
        net.fold_forward(term)
    for term in net.having(Activation):
        net.hoist(term)
    graph, names = net.freeze()
    check_threshold(graph)
    labels = labels or tuple(map(str, range(graph.class_count)))
    return Model(
        graph, labels, None, net.offset, net.scale, softmax, info=Provenance(**info, names=names)
    )


def _lowered(output: Term) -> Term:
    """Rebuild the formulas that ``output`` needs, or name all that stands in the way."""
    problems, seen, waiting = [], set(), [output]
    while waiting:
        if (term := waiting.pop()) in seen:
            continue
        seen.add(term)
        try:
            if isinstance(term.op, formulas.Formula):
                built = formulas.lower(term)
                term.op, term.inputs = built.op, built.inputs
            if isinstance(term.op, Refused):
                raise InputError(term.op.reason)
            if type(term.op) in _MISPLACED:
                raise InputError(_MISPLACED[type(term.op)])
            if isinstance(term.op, Linear | Affine):
                numbers = (v for name, v in vars(term.op).items() if name != "window")
                if not all(np.isfinite(v).all() for v in numbers):
                    raise InputError("its weights hold NaN or infinity, or it divides by zero")
        except InputError as error:
            problems.append((term.origin, str(error)))
        waiting += term.inputs
    if problems:
        raise UnsupportedError([p for p in reversed(problems) if p[1]] or problems[-1:])
    return output


class _Net:
    """Terms with their users, so that one can be cut out."""

    def __init__(self, output: Term) -> None:
        self.end = output.then(None)
        self.offset: np.ndarray | None = None
        self.scale: np.ndarray | None = None
        self.users: dict[Term, list[Term]] = defaultdict(list)
        for term in ordered(self.end):
            for source in term.inputs:
                self.users[source].append(term)

    def having(self, kind: type) -> list[Term]:
        return [term for term in ordered(self.end) if isinstance(term.op, kind)]

    def bypass(self, term: Term) -> None:
        (source,) = term.inputs
        self.users[source].remove(term)
        for user in self.users.pop(term):
            user.inputs[user.inputs.index(term)] = source
            self.users[source].append(user)

    def fold_back(self, line: Affine, term: Term) -> bool:
        """Change ``term`` to give ``line`` of what it gave, if that costs nothing."""
        if np.all(line.scale == 1) and not np.any(line.shift):
            return True
        while len(self.users[term]) == 1 and _commutes(line, term.op):
            term = term.inputs[0]
        if len(self.users[term]) > 1:
            return False
        if isinstance(op := term.op, Affine):
            term.op = Affine(op.scale * line.scale, op.shift * line.scale + line.shift)
            return True
        if not line.per_channel:
            return False
        scale, shift = _channels(line, term)
        if isinstance(op, Linear):
            term.op = replace(op, weight=op.weight * scale, bias=op.bias * scale + shift)
            return True
        if term.inputs or not scale.all():
            return False
        self.scale = scale if self.scale is None else self.scale * scale
        self.offset = (0 if self.offset is None else self.offset) - shift / self.scale
        return True

    def fold_forward(self, term: Term) -> None:
        """Give an affine term to the layers that use it, or else make it a layer."""
        line, takers = term.op, []
        for user in self.users[term]:
            while len(self.users[user]) == 1 and _commutes(line, user.op):
                user = self.users[user][0]
            takers.append(user)
        if all(_takes(line, user) for user in takers):
            for user in takers:
                weight, bias = user.op.weight, user.op.bias
                bias = bias + (weight * np.expand_dims(line.shift, -1)).sum(axis=(0, 1, 2))
                user.op = replace(
                    user.op, weight=weight * np.expand_dims(line.scale, -1), bias=bias
                )
            self.bypass(term)
        elif line.per_channel:
            within(term.shape.channels**2, MAX_WEIGHTS, f"weights in {term.origin}")
            scale, shift = _channels(line, term)
            term.op = Linear(np.diag(scale)[None, None], shift)
        else:
            reason = "its constant differs between pixels, so only a dense layer may follow it"
            raise UnsupportedError([(term.origin, reason)])

    def hoist(self, term: Term) -> None:
        """Move a ReLU ahead of a max-pool, whose rows then need no sign bit."""
        pool = term.inputs[0]
        if term.op.kind != "relu" or not isinstance(pool.op, MaxPool):
            return
        if self.joins(pool) and self.joins(pool.inputs[0]) and self.end not in self.users[term]:
            term.op, pool.op, pool.shape = pool.op, term.op, pool.inputs[0].shape
            term.origin, pool.origin = pool.origin, term.origin

    def joins(self, term: Term) -> bool:
        """Whether an activation that uses ``term`` can be part of its layer."""
        return (
            len(self.users[term]) == 1 and bool(term.inputs) and not isinstance(term.op, Activation)
        )

    def freeze(self) -> tuple[Graph[Node], dict[str, str]]:
        """The graph, and the source's name for each layer."""
        first, *terms, _ = ordered(self.end)
        nodes: dict[str, Node] = {}
        names, origins, counts = {first: INPUT}, {}, Counter[str]()
        for term in terms:
            op, activation, source = term.op, None, term.inputs[0]
            if isinstance(op, Activation):
                if self.joins(source):
                    name = names[term] = names[source]
                    nodes[name] = replace(nodes[name], activation=op)
                    continue
                op, activation = Copy(), term.op
            if isinstance(op, Linear):
                op = Linear(op.weight.astype(np.float32), op.bias.astype(np.float32), op.window)
            counts[stem := _stem(term)] += 1
            name = names[term] = f"{stem}{counts[stem]}"
            nodes[name] = Node(name, op, tuple(names[x] for x in term.inputs), activation)
            origins[name] = term.origin
        # The class is decided before the last activation, and Sqish changes the order of values.
        if terms and terms[-1].op == Activation("sqish"):
            nodes["scores"] = Node("scores", Copy(), (names[terms[-1]],))
        return Graph(first.shape, tuple(nodes.values())), origins


def _stem(term: Term) -> str:
    match term.op:
        case Linear():
            return "dense" if term.shape.pixels == 1 else "conv"
        case MaxPool() | MeanPool():
            return "pool"
        case Activation():
            return "act"
    return type(term.op).__name__.lower()


def _channels(line: Affine, term: Term) -> list[np.ndarray]:
    return [np.ravel(v) * np.ones(term.shape.channels) for v in (line.scale, line.shift)]


def _commutes(line: Affine, op: Any) -> bool:
    """Whether ``line`` may come before ``op`` or after it, to the same effect."""
    rising, shifts = bool(np.all(line.scale > 0)), bool(np.any(line.shift))
    match op:
        case MaxPool():
            return line.per_channel and rising
        case MeanPool():
            true_mean = op.divisor == op.window.area and not any(op.window.pads)
            return line.per_channel and (true_mean or not shifts)
        case Activation(kind="relu" | "leaky_relu"):
            return rising and not shifts
    return False


def _takes(line: Affine, term: Term) -> bool:
    if not isinstance(term.op, Linear):
        return False
    window = term.op.window
    if any(window.pads):  # The padding is zero, not the shift.
        return line.per_channel and not np.any(line.shift)
    return line.per_channel or window.kernel == term.inputs[0].shape[:2]
