"""ONNX files, from their bytes to a checked model."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, inliner, version_converter

from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.provenance import Provenance
from sqnet.importer import checking, export
from sqnet.importer.folding import UnsupportedError, assemble
from sqnet.importer.tensors import Tensor
from sqnet.importer.terms import MAX_NODES, MAX_WEIGHTS, Refused, Softmax, Term, within
from sqnet.importer.translating import Translation, model_input, readings, term_of

MAX_BYTES = 2**28
_OLDEST_OPSET = 13
_EXPORTERS = {
    (".pt", ".pth", ".pt2", ".ckpt", ".safetensors"): "torch.onnx.export",
    (".h5", ".keras"): "model.export(path, format='onnx')",
    (".pkl", ".pickle", ".joblib"): "skl2onnx, or pass the fitted estimator to sqnet in Python",
}


def read_onnx(path: Path) -> Model:
    proto = _parse(path)
    port, sizes = model_input(proto)
    if model := export.stored_model(proto):
        layouts = dict(readings(sizes))
        x = layouts.get(model.info.get("layout", ""), layouts["channels_first"])
        output, holds = proto.graph.output[0].name, "values"
    else:
        model, x, output, holds = _translate(proto := _modernise(proto), port.name, sizes)
        if record := export.metadata(proto):
            # Another tool rewrote sqnet's file: the classes and data are the same, not the layers.
            info = {k: v for k, v in record["info"].items() if k != "formats"} | dict(model.info)
            model = replace(
                model,
                labels=tuple(record["labels"]),
                positive=record["positive"],
                reader=record["reader"],
                info=Provenance.of(info),
            )
    session, name = checking.runtime(proto)

    def source(samples: np.ndarray) -> np.ndarray:
        results = []
        for start in range(0, len(samples), x.batch):
            rows = np.arange(start, start + x.batch) % len(samples)
            feed = samples[rows].reshape(x.batch, -1)[:, x.index.ravel()].reshape(sizes)
            (y,) = session.run([output], {port.name: feed})
            results.append(_as_rows(y, x.batch, holds, model.labels))
        return np.concatenate(results)[: len(samples)]

    dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
    checking.check(model, source, name, dtype)
    return model


def _parse(path: Path) -> onnx.ModelProto:
    for suffixes, exporter in _EXPORTERS.items():
        if path.suffix.lower() in suffixes:
            raise InputError(f"only ONNX files are read; export it with {exporter}")
    within(path.stat().st_size, MAX_BYTES, "bytes")
    try:
        proto = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        proto = onnx.ModelProto()
    if not (proto.graph.output and proto.opset_import):
        raise InputError("it is not an ONNX file, or it is cut short or damaged")
    within(len(proto.graph.node), MAX_NODES, "nodes")
    within(sum(math.prod(t.dims) for t in proto.graph.initializer), MAX_WEIGHTS, "weights")
    for tensor in filter(external_data_helper.uses_external_data, proto.graph.initializer):
        weights = path.parent / external_data_helper.ExternalDataInfo(tensor).location
        if not weights.is_file():
            raise InputError(f"its weights are in a separate file, {weights}, which is missing")
        within(weights.stat().st_size, MAX_BYTES, f"bytes in {weights}")
    onnx.load_external_data_for_model(proto, str(path.parent))
    return proto


def _modernise(proto: onnx.ModelProto) -> onnx.ModelProto:
    """A valid graph with no functions, in which operators mean what they do from opset 13."""
    opset = max((e.version for e in proto.opset_import if e.domain in ("", "ai.onnx")), default=0)
    if opset > (newest := onnx.defs.onnx_opset_version()):
        raise InputError(f"it uses opset {opset}, but onnx knows up to {newest}; upgrade onnx")
    # Outputs are known by what makes them, so their declared shapes, if any, do not matter.
    outputs = [onnx.helper.make_empty_tensor_value_info(y.name) for y in proto.graph.output]
    proto.graph.ClearField("output")
    onnx.checker.check_model(proto)
    proto.graph.output.extend(outputs)
    proto = inliner.inline_local_functions(proto) if proto.functions else proto
    within(len(proto.graph.node), MAX_NODES, "nodes")
    if 0 < opset < _OLDEST_OPSET:
        return version_converter.convert_version(proto, _OLDEST_OPSET)
    return proto


def _translate(
    proto: onnx.ModelProto, port: str, sizes: list[int]
) -> tuple[Model, Tensor, str, str]:
    """The model, how its input lies, and the name and meaning of the output to check it by."""
    errors = []
    for layout, x in readings(sizes):
        with np.errstate(all="ignore"):
            results = Translation(proto, port, x).outputs
        outputs = {
            o.name: y
            for o, y in zip(proto.graph.output, results, strict=True)
            if isinstance(y, Tensor | Term)
        }
        name, scores = _scores(outputs)
        labels = next((y.labels for y in results if getattr(y, "labels", None)), None)
        try:
            model = assemble(term_of(scores), labels, layout=layout)
        except UnsupportedError as error:
            errors.append(error)
        else:
            return model, x, name, scores.holds
    raise min(errors, key=lambda error: error.count)


def _scores(outputs: dict[str, Any]) -> tuple[str, Any]:
    """Of outputs that all tell the same thing, the one that tells most."""
    terms = {name: term_of(y) for name, y in outputs.items()}
    # Logits beside their probabilities are one result.
    earlier = {x for term in terms.values() if isinstance(term.op, Softmax) for x in term.inputs}
    final = {name: term for name, term in terms.items() if term not in earlier}
    if refused := [name for name, term in final.items() if isinstance(term.op, Refused)]:
        return refused[0], outputs[refused[0]]
    if len(set(final.values())) != 1:
        raise InputError(
            f"it needs one output, of scores, that depends on its input; it has {len(final)}"
            f" ({', '.join(map(repr, final))})"
        )
    name = min(final, key=lambda name: outputs[name].holds == "class")
    return name, outputs[name]


def _as_rows(y: Any, batch: int, holds: str, labels: tuple[str, ...]) -> np.ndarray:
    if holds == "class":
        return np.array([labels.index(str(label)) for label in y.ravel().tolist()])
    return np.reshape(np.exp(y) if holds == "logarithm" else y, (batch, -1)).astype(float)
