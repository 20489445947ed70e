"""From an ONNX graph to a model that was checked against it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from sqnet.graph.network import Model
from sqnet.graph.ops import Unfold
from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.provenance import Provenance
from sqnet.graph.reader import Reader
from sqnet.importer import checking
from sqnet.importer.assembling import Result, assemble
from sqnet.importer.endings import by_worth, check_one_result, result_of, term_of
from sqnet.importer.inputs import FIRST, LAST, Port
from sqnet.importer.parsing import modernise
from sqnet.importer.refusals import UnsupportedError
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Input, Pick, Shares, Term, ordered
from sqnet.importer.translating import Translation

Walk = Callable[[onnx.ModelProto, Port, Tensor], Translation]
_HALVES = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}


@dataclass(frozen=True, eq=False)
class Source:
    """How to run an ONNX graph on a model's samples."""

    proto: onnx.ModelProto
    port: Port
    #: How the input holds a sample.
    x: Tensor
    #: The outputs to compare with, each with what it holds, as `Tensor.holds` says it.
    outputs: Mapping[str, str]

    @property
    def output(self) -> str:
        """The one that has the model's result."""
        return next(iter(self.outputs))

    @property
    def holds(self) -> str:
        return self.outputs[self.output]

    def check(self, model: Model) -> None:
        session, name = checking.runtime(self.proto)
        for output in self.outputs:
            run = partial(self._run, session, output, model.labels)
            checking.check(model, run, name, list(self.port.types.values()), self._precision)

    def _run(self, session: Any, output: str, labels: tuple[str, ...], x: np.ndarray) -> np.ndarray:
        results, batch = [], self.x.batch
        for start in range(0, len(x), batch):
            rows = np.arange(start, start + batch) % len(x)
            values = x[rows].reshape(batch, -1)[:, self.x.index.ravel()]
            (y,) = session.run([output], self.port.feeds(values))
            results.append(self._as_rows(y, self.outputs[output], labels))
        return np.concatenate(results)[: len(x)]

    def _as_rows(self, y: Any, holds: str, labels: tuple[str, ...]) -> np.ndarray:
        if holds == "class":
            names = (y.astype(int) if y.dtype.kind == "f" else y).ravel().tolist()
            return np.array([labels.index(str(name)) for name in names])
        if holds == "pairs":
            return np.stack(y, axis=1)[:, :, 1]
        rows = np.reshape(y, (self.x.batch, -1)).astype(float)
        return np.exp(rows) if holds == "logarithm" else rows

    @property
    def _precision(self) -> float:
        graph = self.proto.graph
        types = {x.type.tensor_type.elem_type for x in graph.input}
        types |= {tensor.data_type for tensor in graph.initializer}
        types |= {a.i for node in graph.node if node.op_type == "Cast" for a in node.attribute}
        return checking.HALF_PRECISION if types & _HALVES else checking.SINGLE_PRECISION


def read_float(proto: onnx.ModelProto) -> Model:
    model, source = translate(modernise(proto))
    source.check(model)
    is_image = min(model.graph.input_shape[:2]) > 1
    if is_image and list(source.port.types.values()) == [np.uint8]:
        return replace(model, reader=Reader("images", black=[0.0], white=[255.0]))
    return model


def translate(
    proto: onnx.ModelProto,
    walk: Walk = Translation,
    build: Callable[[Result, Provenance], Model] = assemble,
) -> tuple[Model, Source]:
    """The model, not yet checked, in that reading of its input which moves values about least."""
    port = Port.of(proto)
    readings = port.readings()
    found: list[tuple[Result, Source, str]] = []
    errors = []
    for layout, x in readings:
        try:
            result, source = _read(proto, port, x, walk)
        except UnsupportedError as error:
            errors.append(error)
            continue
        found.append((result, source, layout))
        if not any(_awkwardness(result)):
            break
        if x.term.shape.pixels == 1 and (unfolded := _unfolded_input(result)):
            readings += [port.reading(unfolded.shape, layout) for layout in (FIRST, LAST)]
    if not found:
        raise min(errors, key=lambda error: error.count)
    result, source, layout = min(found, key=lambda option: _awkwardness(option[0]))
    return build(result, Provenance(layout=layout, features=port.features)), source


def _read(proto: onnx.ModelProto, port: Port, x: Tensor, walk: Walk) -> tuple[Result, Source]:
    with np.errstate(all="ignore"):
        results = walk(proto, port, x).outputs
    pairs = zip(proto.graph.output, results, strict=True)
    outputs = {output.name: y for output, y in pairs if isinstance(y, Tensor | Term)}
    tensors = {name: y for name, y in outputs.items() if isinstance(y, Tensor)}
    labels = next((y.labels for y in tensors.values() if y.labels), None)
    decision = next((name for name, y in tensors.items() if y.holds == "class"), None)
    from_sklearn = proto.producer_name == "skl2onnx"
    if not (from_sklearn and outputs):
        check_one_result(outputs)
    # skl2onnx's outputs all tell the same, so its decision can stand in for refused scores.
    errors = []
    for name in by_worth(outputs):
        normalised = isinstance(term_of(outputs[name]).op, Shares)
        try:
            result = result_of(outputs[name], labels, decided=bool(decision))
        except UnsupportedError as error:
            if not from_sklearn:
                raise
            errors.append(error)
            continue
        if from_sklearn and decision and normalised and not result.softmax:
            continue  # It has divided margins by their sum, which may reverse their order.
        if from_sklearn and result.kind is None:
            result = replace(result, kind=Values() if len(outputs) == 1 else MultiLabel())
        checked = {name: tensors[name].holds}
        if decision and isinstance(result.kind, Classes):
            checked[decision] = "class"
        return result, Source(proto, port, x, checked)
    raise errors[0]


def _awkwardness(result: Result) -> tuple[int, int]:
    """The terms that only move values about, and those that are a single column of pixels."""
    terms = ordered(result.term)
    moves = sum(1 for term in terms if isinstance(term.op, Pick | Unfold))
    return moves, sum(1 for term in terms if term.shape.height > term.shape.width == 1)


def _unfolded_input(result: Result) -> Term | None:
    """The image that a flat input is reshaped to, unless its values are first treated apart."""
    for unfold in (term for term in ordered(result.term) if isinstance(term.op, Unfold)):
        source = unfold.inputs[0]
        while isinstance(source.op, Pick) or getattr(source.op, "is_uniform", False):
            source = source.inputs[0]
        if isinstance(source.op, Input) and source.shape.size == unfold.shape.size:
            return unfold
    return None
