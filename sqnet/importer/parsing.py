"""From an ONNX file's bytes to a valid graph of a modern opset."""

import math
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, inliner, version_converter

from sqnet.graph.errors import InputError
from sqnet.importer.limits import MAX_BYTES, MAX_NODES, MAX_WEIGHTS, within
from sqnet.importer.operators import Call
from sqnet.importer.refusals import UnsupportedError

_OLDEST_OPSET = 13


def parse(path: Path) -> onnx.ModelProto:
    """The file with its weights, within the limits on size and with its nodes in running order."""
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
    _sort(proto.graph)
    return proto


def _sort(graph: onnx.GraphProto) -> None:
    """Put each node after those that it reads, as converters to float16 fail to."""
    nodes = list(graph.node)
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = [{makers[name] for name in _reads(node) if name in makers} for node in nodes]
    if all(maker < i for i, earlier in enumerate(needs) for maker in earlier):
        return
    sorter = TopologicalSorter(dict(enumerate(needs)))
    try:
        order = list(sorter.static_order())
    except CycleError as error:
        node = nodes[error.args[1][0]]
        raise InputError(f"its node {node.name or node.output[0]!r} needs its own result") from None
    ordered = onnx.GraphProto(node=[nodes[i] for i in order])
    graph.ClearField("node")
    graph.node.extend(ordered.node)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def modernise(proto: onnx.ModelProto) -> onnx.ModelProto:
    """A valid graph with no functions, in which operators mean what they do from opset 13."""
    opset = max((e.version for e in proto.opset_import if e.domain in ("", "ai.onnx")), default=0)
    if opset > (newest := onnx.defs.onnx_opset_version()):
        raise InputError(f"it uses opset {opset}, but onnx knows up to {newest}; upgrade onnx")
    # Tensors are known by what makes them, so their declared shapes, if any, do not matter.
    outputs = [onnx.helper.make_empty_tensor_value_info(y.name) for y in proto.graph.output]
    proto.graph.ClearField("output")
    proto.graph.ClearField("value_info")
    _spell_out_erfc(proto.graph)
    _refuse_unregistered(proto.graph)
    onnx.checker.check_model(proto)
    proto.graph.output.extend(outputs)
    proto = inliner.inline_local_functions(proto) if proto.functions else proto
    within(len(proto.graph.node), MAX_NODES, "nodes")
    if 0 < opset < _OLDEST_OPSET:
        return version_converter.convert_version(proto, _OLDEST_OPSET)
    return proto


def _spell_out_erfc(graph: onnx.GraphProto) -> None:
    """TensorFlow's exporter writes Keras's GELU with an Erfc, which ONNX does not have."""
    for node in [node for node in graph.node if node.op_type == "Erfc"]:
        (x,), (y,) = node.input, node.output
        one = onnx.helper.make_node("Constant", [], [f"{y}:one"], value_float=1.0)
        graph.node.extend([one, onnx.helper.make_node("Erf", [x], [f"{y}:erf"])])
        node.CopyFrom(onnx.helper.make_node("Sub", [f"{y}:one", f"{y}:erf"], [y], node.name))
    _sort(graph)


def _refuse_unregistered(graph: onnx.GraphProto) -> None:
    standard = (node for node in graph.node if not node.domain)
    if unknown := [Call(node, {}).origin for node in standard if not onnx.defs.has(node.op_type)]:
        reason = "ONNX has no such operator, so the exporter failed to convert it"
        raise UnsupportedError([(origin, reason) for origin in unknown])
