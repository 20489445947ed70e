"""Quantised ONNX files: QDQ and QOperator, run by onnxruntime; and QONNX, run by qonnx."""

import copy
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper

from sqnet.graph.errors import require
from sqnet.graph.network import Model
from sqnet.importer import checking
from sqnet.importer.inputs import Port
from sqnet.importer.parsing import modernise
from sqnet.importer.quantised import fused, qdq, qonnx
from sqnet.importer.quantised.importing import Runtime, import_graph
from sqnet.importer.quantised.translating import Extras

#: Exporters have used several names for it.
_QONNX_DOMAIN = "qonnx.custom_op.general"
#: A Trunc with this many operands is of the domain's second opset.
_NEW_TRUNC_OPERANDS = 6


def is_quantised(proto: onnx.ModelProto) -> bool:
    return any(
        node.op_type in (*qdq.KINDS, *qonnx.KINDS, *fused.KINDS) for node in proto.graph.node
    )


def read_quantised(proto: onnx.ModelProto) -> Model:
    customs = [node for node in proto.graph.node if node.op_type in qonnx.KINDS]
    for node in customs:
        node.domain = _QONNX_DOMAIN
    # Many files declare no opset for that domain.
    opsets = {entry.domain: entry.version for entry in proto.opset_import}
    if customs:
        new = any(len(node.input) == _NEW_TRUNC_OPERANDS for node in customs)
        opsets[_QONNX_DOMAIN] = 2 if new else 1
    proto.ClearField("opset_import")
    proto.opset_import.extend(helper.make_opsetid(*entry) for entry in opsets.items())

    proto = modernise(proto)
    if customs:
        return import_graph(proto, Extras(), Runtime("qonnx", partial(_run_qonnx, proto)))
    proto = fused.spelled_out(proto)
    return import_graph(proto, Extras(), Runtime("onnxruntime", partial(_run_onnx, proto)))


def _run_onnx(
    proto: onnx.ModelProto, inputs: list[np.ndarray], names: list[str]
) -> list[list[np.ndarray]]:
    proto, port = copy.deepcopy(proto), Port.of(proto)
    proto.graph.ClearField("output")
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session, _ = checking.runtime(proto)
    return [session.run(names, port.feeds(x)) for x in inputs]


def _run_qonnx(
    proto: onnx.ModelProto, inputs: list[np.ndarray], names: list[str]
) -> list[list[np.ndarray]]:
    """As qonnx's executor does, but with no need of declared shapes: one node at a time, its own
    by its operators and the rest by onnxruntime."""
    registry = require("qonnx.custom_op.registry", "qonnx")
    version = next(entry.version for entry in proto.opset_import if entry.domain == _QONNX_DOMAIN)
    constants = {x.name: onnx.numpy_helper.to_array(x) for x in proto.graph.initializer}
    port = Port.of(proto)
    contexts = [constants | port.feeds(x) for x in inputs]
    for node in proto.graph.node:
        if node.op_type in qonnx.KINDS:
            for context in contexts:
                registry.getCustomOp(node, version).execute_node(context, proto.graph)
                context[node.output[0]] = np.asarray(context[node.output[0]], np.float32)
            continue
        operands = [name for name in dict.fromkeys(node.input) if name]
        session = _session(proto, node, {name: contexts[0][name].dtype for name in operands})
        for context in contexts:
            results = session.run(None, {name: context[name] for name in operands})
            context.update(zip(filter(None, node.output), results, strict=True))
    return [[context[name] for name in names] for context in contexts]


def _session(proto: onnx.ModelProto, node: onnx.NodeProto, types: dict[str, np.dtype]) -> Any:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in types.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", inputs, outputs)
    alone = helper.make_model(graph, opset_imports=proto.opset_import, ir_version=proto.ir_version)
    return checking.runtime(alone)[0]
