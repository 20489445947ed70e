"""QOperator nodes, spelled out as the QDQ nodes by which ONNX defines them."""

from collections.abc import Iterator
from typing import Any

import onnx

#: For each kind: the float operator, the place of each quantised operand (its scale and zero point
#: follow it), and the place of the result's scale.
_FORMS = {
    "QLinearConv": ("Conv", (0, 3), 6),
    "QLinearMatMul": ("MatMul", (0, 3), 6),
    "QGemm": ("Gemm", (0, 3), 7),
    "QLinearAdd": ("Add", (0, 3), 6),
    "QLinearMul": ("Mul", (0, 3), 6),
    "QLinearAveragePool": ("AveragePool", (0,), 3),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", (0,), 3),
    "QLinearLeakyRelu": ("LeakyRelu", (0,), 3),
    "QLinearSigmoid": ("Sigmoid", (0,), 3),
    "QLinearSoftmax": ("Softmax", (0,), 3),
    "QLinearConcat": ("Concat", (), 0),
}
_BIASES = {"QLinearConv": 8, "QGemm": 6}
KINDS = tuple(_FORMS)


def spelled_out(proto: onnx.ModelProto) -> onnx.ModelProto:
    graph = onnx.GraphProto()
    for node in proto.graph.node:
        channels_last = any(a.name == "channels_last" and a.i for a in node.attribute)
        graph.node.extend(_parts(node) if node.op_type in _FORMS and not channels_last else [node])
    proto.graph.ClearField("node")
    proto.graph.node.extend(graph.node)
    return proto


def _parts(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    kind, places, result = _FORMS[node.op_type]
    names, stem = list(node.input), node.output[0]

    def part(kind: str, inputs: list[str], output: str, **attributes: Any) -> onnx.NodeProto:
        origin = f"origin:{node.op_type} {node.name or stem!r}"
        return onnx.helper.make_node(kind, inputs, [output], doc_string=origin, **attributes)

    transposed = any(a.name == "transB" and a.i for a in node.attribute)
    output_axis = 0 if kind == "Conv" or transposed else 1
    operands = []
    for place in places or range(2, len(names), 3):
        operands.append(f"{stem}:operand{place}")
        yield part("DequantizeLinear", names[place : place + 3], operands[-1], axis=output_axis)
    if bias := dict(enumerate(names)).get(_BIASES.get(node.op_type, -1)):
        operands.append(f"{stem}:bias")
        yield part("Mul", [names[1], names[4]], f"{stem}:step")
        yield part("DequantizeLinear", [bias, f"{stem}:step"], operands[-1], axis=0)
    # A QGemm with no scale for its result gives floats.
    grid = list(filter(None, names[result : result + 2]))
    main = part(kind, operands, f"{stem}:float" if grid else stem)
    main.attribute.extend(a for a in node.attribute if a.name not in ("channels_last", "opset"))
    yield main
    if grid:
        yield part("QuantizeLinear", [main.output[0], *grid], stem)
