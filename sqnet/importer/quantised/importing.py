"""From an ONNX graph with quantisers in it to a model that was checked against its source."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx

from sqnet.graph.network import Model
from sqnet.graph.outputs import Values
from sqnet.graph.provenance import Provenance
from sqnet.graph.quantised import QuantGraph
from sqnet.importer import checking
from sqnet.importer.assembling import Result, assemble, model_of
from sqnet.importer.columns import Host
from sqnet.importer.files import Source, translate
from sqnet.importer.folding import drop_identities
from sqnet.importer.inputs import Port
from sqnet.importer.limits import check_size
from sqnet.importer.moves import settle_moves
from sqnet.importer.net import Net
from sqnet.importer.quantised.building import Builder
from sqnet.importer.quantised.checking import Check
from sqnet.importer.quantised.grids import Quantiser
from sqnet.importer.quantised.merging import merged, needed
from sqnet.importer.quantised.translating import Extras, QuantisedTranslation
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import Input, Term


@dataclass(frozen=True)
class Runtime:
    """What the model's owner runs it with."""

    name: str
    #: Gives the named tensors' values for each of several inputs.
    run: Callable[[list[np.ndarray], list[str]], list[list[np.ndarray]]]


def import_graph(proto: onnx.ModelProto, extras: Extras, runtime: Runtime) -> Model:
    """A model whose graph is quantised; or a float one, if the source rounds no value."""
    importing = _Import(extras, runtime)
    model, source = translate(proto, importing.walk, importing.build)
    if importing.check:
        _check(importing.check, importing.spread, source, runtime)
    else:
        _check_float(model, source, runtime)
    return model


class _Import:
    def __init__(self, extras: Extras, runtime: Runtime) -> None:
        self.extras, self.runtime = extras, runtime
        #: One for each reading of the input that was tried, by its input's term.
        self.walks: dict[Term, QuantisedTranslation] = {}
        self.check: Check | None = None
        self.spread = 0.0

    def walk(self, proto: onnx.ModelProto, port: Port, x: Tensor) -> QuantisedTranslation:
        self.walks[x.term] = QuantisedTranslation(proto, port, x, self.extras)
        return self.walks[x.term]

    def build(self, result: Result, info: Provenance) -> Model:
        net = Net(result.term)
        if not any(net.having(Quantiser)):
            return assemble(result, info)
        notes = self.walks[next(net.having(Input))].notes
        drop_identities(net)
        settle_moves(net)
        builder = Builder(net.output, notes.words)
        host, layers = builder.host, needed(builder.net.layers.values(), builder.result)
        graph = QuantGraph(host.input.shape, layers, Values(), input_format=host.format)
        check_size(graph)
        final = merged(graph)
        names = {layer.name: builder.net.origins.get(layer.name, "") for layer in final.nodes}
        scaling = Host(offset=host.offset, scale=host.scale)
        model = model_of(final, result, replace(info, names=names), scaling)

        witnesses = {}
        for tensor, rounded in notes.rounded.items():
            value = builder.values.get(rounded.by)
            if value and value.is_stored and value.layer in graph.formats:
                witnesses[tensor] = (rounded, value)
        self.check, self.spread = Check(model, graph, witnesses, self.runtime.name), host.spread
        return model


def _check(check: Check, spread: float, source: Source, runtime: Runtime) -> None:
    x = check.inputs(spread)
    (dtype,) = set(source.port.types.values())
    if dtype.kind != "f":
        x = np.rint(x).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    tensors = _tensors(source, runtime, x, sorted({source.output, *check.tensors}))
    result = None if source.holds == "class" else _result(source, tensors[source.output])
    check.run(x, tensors, result)


def _tensors(
    source: Source, runtime: Runtime, x: np.ndarray, names: list[str]
) -> dict[str, np.ndarray]:
    """The source's (samples, values) for raw samples. A fixed batch is filled with one sample."""
    rows = x.reshape(len(x), -1)[:, source.x.index.ravel()]
    inputs = [np.tile(row, source.x.batch).reshape(source.port.sizes) for row in rows]
    by_name = zip(names, zip(*runtime.run(inputs, names), strict=True), strict=True)
    return {
        name: np.reshape(y, (len(x), source.x.batch, -1))[:, 0].astype(float) for name, y in by_name
    }


def _result(source: Source, rows: np.ndarray) -> np.ndarray:
    return np.exp(rows) if source.holds == "logarithm" else rows


def _check_float(model: Model, source: Source, runtime: Runtime) -> None:
    def run(x: np.ndarray) -> np.ndarray:
        rows = _tensors(source, runtime, x, [source.output])[source.output]
        return rows[:, 0].astype(int) if source.holds == "class" else _result(source, rows)

    checking.check(model, run, runtime.name, list(source.port.types.values()))
