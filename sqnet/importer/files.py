"""From an ONNX graph to a model that was checked against it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx

from sqnet.graph.network import Model
from sqnet.graph.ops import Unfold
from sqnet.graph.outputs import MultiLabel, Values
from sqnet.graph.provenance import Provenance
from sqnet.importer import checking
from sqnet.importer.assembling import Result, assemble
from sqnet.importer.endings import result_of, scores_among
from sqnet.importer.inputs import FIRST, LAST, Port
from sqnet.importer.parsing import modernise
from sqnet.importer.refusals import UnsupportedError
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Affine, Input, Pick, Term, ordered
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
    #: The output that has the model's result, and what it holds of that.
    output: str
    holds: str = "values"

    def check(self, model: Model) -> None:
        session, name = checking.runtime(self.proto)
        batch = self.x.batch

        def run(samples: np.ndarray) -> np.ndarray:
            results = []
            for start in range(0, len(samples), batch):
                rows = np.arange(start, start + batch) % len(samples)
                values = samples[rows].reshape(batch, -1)[:, self.x.index.ravel()]
                (y,) = session.run([self.output], self.port.feeds(values))
                results.append(self._as_rows(y, model.labels))
            return np.concatenate(results)[: len(samples)]

        checking.check(model, run, name, list(self.port.types.values()), self._precision)

    def _as_rows(self, y: np.ndarray, labels: tuple[str, ...]) -> np.ndarray:
        if self.holds == "class":
            return np.array([labels.index(str(label)) for label in y.ravel().tolist()])
        rows = np.reshape(y, (self.x.batch, -1)).astype(float)
        return np.exp(rows) if self.holds == "logarithm" else rows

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
    name, scores = scores_among(outputs)
    tensors = [y for y in results if isinstance(y, Tensor)]
    labels = next((y.labels for y in tensors if y.labels), None)
    result = result_of(scores, labels, decided=any(y.labels or y.holds == "class" for y in tensors))
    if proto.producer_name == "skl2onnx" and result.kind is None:
        # Its classifiers always return their decisions too.
        result = replace(result, kind=Values() if len(outputs) == 1 else MultiLabel())
    return result, Source(proto, port, x, name, scores.holds)


def _awkwardness(result: Result) -> tuple[int, int]:
    """The terms that only move values about, and those that are a single column of pixels."""
    terms = ordered(result.term)
    moves = sum(1 for term in terms if isinstance(term.op, Pick | Unfold))
    return moves, sum(1 for term in terms if term.shape.height > term.shape.width == 1)


def _unfolded_input(result: Result) -> Term | None:
    """The image that a flat input is reshaped to, unless its values are first treated apart."""
    for unfold in (term for term in ordered(result.term) if isinstance(term.op, Unfold)):
        source = unfold.inputs[0]
        while isinstance(source.op, Pick) or _is_uniform_line(source):
            source = source.inputs[0]
        if isinstance(source.op, Input) and source.shape.size == unfold.shape.size:
            return unfold
    return None


def _is_uniform_line(term: Term) -> bool:
    return isinstance(term.op, Affine) and np.size(term.op.scale) == np.size(term.op.shift) == 1
