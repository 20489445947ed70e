"""Reading sqnet's own model files."""

from dataclasses import replace

import onnx

from sqnet.graph.network import Model
from sqnet.importer import export
from sqnet.importer.files import Source, read_float
from sqnet.importer.inputs import FIRST, Port


def is_stored(proto: onnx.ModelProto) -> bool:
    return export.metadata(proto) is not None


def read_stored(proto: onnx.ModelProto) -> Model:
    if model := export.stored_model(proto):
        port = Port.of(proto)
        _, x = port.reading(model.graph.input_shape, model.info.layout or FIRST)
        Source(proto, port, x, proto.graph.output[0].name).check(model)
        return model
    record, model = export.metadata(proto), read_float(proto)
    assert record
    info = {k: v for k, v in record["info"].items() if k != "formats"} | dict(model.info)
    kept = {"positive": record["positive"], "reader": record["reader"], "info": info}
    return replace(model, labels=tuple(record["labels"]), **kept)
