"""From a source's terms to a model."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqnet.golden import floating
from sqnet.graph.activations import Activation
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Constant, Copy, Linear, MaxPool, MeanPool, Shape
from sqnet.graph.outputs import Classes, MultiLabel, OutputKind, Values
from sqnet.graph.provenance import Provenance
from sqnet.graph.reader import Reader
from sqnet.importer import arithmetic, formulas
from sqnet.importer.columns import Host, leave_to_host
from sqnet.importer.folding import drop_identities, fold, takes_activation
from sqnet.importer.net import Net, never_negative
from sqnet.importer.refusals import UnsupportedError
from sqnet.importer.terms import (
    Affine,
    Both,
    Input,
    Refused,
    Shares,
    Softmax,
    Term,
    dense,
    ordered,
)

#: A vector as long as the input is taken for its reconstruction from this length on.
_SHORTEST_RECONSTRUCTION = 8
_PROBES, _SHARE_ERROR = 64, 1e-3


@dataclass(frozen=True, eq=False)
class Result:
    """A model's last term, and what its source says of it."""

    term: Term
    #: None where the source leaves it open.
    kind: OutputKind | None = None
    labels: tuple[str, ...] | None = None
    #: Whether the host takes a softmax over the term's channels.
    softmax: bool = False
    #: `Model.output_index`.
    index: np.ndarray | None = None


def assemble(result: Result, info: Provenance) -> Model:
    """The float model that gives ``result``, whose terms must be `lowered`. They are used up."""
    net = Net(result.term)
    drop_identities(net)
    host = leave_to_host(net)
    fold(net)
    nodes, origins = _freeze(net)
    (source,) = net.having(Input)
    last, graph = net.output, Graph(source.shape, tuple(nodes), Values())
    hides = isinstance(last.op, Activation) and not _keeps_decisions(last)
    # One score is compared with zero, which would put every sample in the same class.
    compared = hides or not graph.output.activation
    if result.kind is None and last.shape.size == 1 and compared and never_negative(last):
        result = replace(result, kind=Values())
    if isinstance(result.kind, Classes) and not result.softmax and _gives_shares(graph):
        graph = _extended(graph, "logits", arithmetic.logarithm())
        result, hides = replace(result, softmax=True), graph.score_count == 2
    if hides and not isinstance(result.kind, Values):
        graph = _extended(graph, "scores", None)
    return model_of(graph, result, replace(info, names=origins), host)


def _extended(graph: Graph[Node], name: str, activation: Activation | None) -> Graph[Node]:
    node = Node(name, Copy(), (graph.output.name,), activation)
    return replace(graph, nodes=(*graph.nodes, node))


def _gives_shares(graph: Graph[Node]) -> bool:
    """Whether a table's scores are probabilities already, as the mean of an ensemble's are."""
    if graph.input_shape.pixels > 1 or graph.score_count == 1:
        return False
    x = np.random.default_rng(0).normal(size=(_PROBES, *graph.input_shape))
    with np.errstate(all="ignore"):
        _, scores = floating.run(graph, x)
    return scores.min() > -_SHARE_ERROR and np.allclose(scores.sum(axis=1), 1, atol=_SHARE_ERROR)


def model_of(
    graph: Graph[Any], result: Result, info: Provenance, host: Host | None = None
) -> Model:
    """``graph``, of any kind so far, as the model that gives ``result``."""
    graph, host = replace(graph, kind=result.kind or _likeliest_kind(graph)), host or Host()
    numbered = () if isinstance(graph.kind, Values) else tuple(map(str, range(graph.class_count)))
    reader = Reader()
    if host.columns:
        columns = [column.feature(info.features) for column in host.columns]
        reader = Reader("table", columns=columns, source_columns=host.source_columns)
    return Model(
        graph,
        result.labels or numbered,
        offset=host.offset,
        scale=host.scale,
        softmax=result.softmax,
        reader=reader,
        info=replace(info, output=result.kind.name if result.kind else None),
        output_index=result.index,
    )


def _likeliest_kind(graph: Graph[Node]) -> OutputKind:
    size, activation = graph.output_shape.size, graph.output.activation
    narrows = any(shape.size < size for shape in graph.shapes.values())
    if size == graph.input_shape.size >= _SHORTEST_RECONSTRUCTION and narrows:
        return Values()
    if size > 1 and activation and activation.name == "sigmoid":
        return MultiLabel()
    return Classes()


def _keeps_decisions(last: Term) -> bool:
    """Whether deciding on the input of a last activation gives what its result would."""
    activation = last.op
    if activation.kind == "leaky_relu":
        return not isinstance(activation.slope, tuple)
    if activation.kind not in ("sqish", "curve"):
        return True
    values = floating.activate(activation, np.sort(formulas.GRID))
    centred = activation.is_probability or abs(floating.activate(activation, np.zeros(1))[0]) < 1e-6
    return bool((np.diff(values) >= -1e-9).all() and (centred or last.shape.channels > 1))


def lowered(output: Term) -> Term:
    """Rebuild the formulas that ``output`` needs, or name all that stands in the way."""
    lower = formulas.Lowering()
    problems: list[tuple[str, str]] = []
    built: dict[Term, Term] = {}
    waiting = [output]
    while waiting:
        if (term := waiting.pop()) in built:
            continue
        built[term] = term
        try:
            built[term] = _rebuilt(term, lower)
            _check_buildable(built[term].op)
        except InputError as error:
            problems.append((term.origin, str(error)))
        waiting += built[term].inputs
    if problems:
        raise UnsupportedError([p for p in reversed(problems) if p[1]] or problems[-1:])
    # Only now, since a formula is evaluated through the formulas before it.
    for term, new in built.items():
        term.op, term.inputs = new.op, new.inputs
    return output


def _rebuilt(term: Term, lower: formulas.Lowering) -> Term:
    match term.op:
        case formulas.Formula():
            return lower(term)
        case Both(total=total):
            return term.inputs[0].then(dense(np.array([[-1, 1]]), [total, 0]), term.origin)
        case Shares(magnitudes=magnitudes):
            (x,) = term.inputs
            parts = x.then(arithmetic.curve("abs", np.abs)) if magnitudes else x
            sums = parts.then(dense(np.ones((x.shape.channels, 1))), term.origin)
            return arithmetic.quotient(x, sums, term.origin)
        case Softmax(anywhere=True):
            return arithmetic.softmax(term.inputs[0], term.origin)
    return term


def _check_buildable(op: Any) -> None:
    match op:
        case Refused():
            raise InputError(op.reason)
        case Softmax():
            raise InputError("a softmax is supported only at the end of the model")
        case Linear(weight=scale, bias=shift) | Affine(scale=scale, shift=shift):
            if not (np.isfinite(scale).all() and np.isfinite(shift).all()):
                raise InputError("its weights hold NaN or infinity, or it divides by zero")


def _freeze(net: Net) -> tuple[list[Node], dict[str, str]]:
    """The layers, and the source's name for each."""
    nodes: dict[str, Node] = {}
    names = dict.fromkeys(net.having(Input), INPUT)
    origins, counts = {}, Counter[str]()

    def add(term: Term, op: Any, activation: Activation | None = None) -> None:
        stem = _stem(term.op, term.shape)
        counts[stem] += 1
        name = names[term] = f"{stem}{counts[stem]}"
        nodes[name] = Node(name, _in_float32(op), tuple(names[x] for x in term.inputs), activation)
        origins[name] = term.origin

    for term in (term for term in ordered(net.output) if term.inputs):
        for constant in (x for x in term.inputs if x not in names):
            add(constant, constant.op)
        if not isinstance(term.op, Activation):
            add(term, term.op)
        elif takes_activation(net, term.inputs[0]):
            name = names[term] = names[term.inputs[0]]
            nodes[name] = replace(nodes[name], activation=term.op)
        else:
            add(term, Copy(), term.op)
    if not nodes:
        raise InputError("it has no layers: it only passes its input on")
    return list(nodes.values()), origins


def _in_float32(op: Any) -> Any:
    match op:
        case Linear():
            weight, bias = (np.ascontiguousarray(v, np.float32) for v in (op.weight, op.bias))
            return replace(op, weight=weight, bias=bias)
        case Constant():
            return Constant(np.ascontiguousarray(op.values, np.float32))
    return op


def _stem(op: Any, shape: Shape) -> str:
    match op:
        case Linear():
            return "dense" if shape.pixels == 1 else "conv"
        case MaxPool() | MeanPool():
            return "pool"
        case Activation():
            return "act"
    return type(op).__name__.lower()
