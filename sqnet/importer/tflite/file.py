"""A TFLite file's tensors and operators, read with its makers' schema."""

import copy
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError, require
from sqnet.importer.limits import MAX_BYTES, MAX_NODES, MAX_VALUES, MAX_WEIGHTS, within

IDENTIFIER = b"TFL3"
#: The number of a tensor that is not in the file.
MADE_UP = -1
_DAMAGED = "it is not a TFLite file, or it is cut short or damaged"
_TENSORS_PER_NODE = 4
_STORED_TYPES = (
    "FLOAT32",
    "FLOAT16",
    "FLOAT64",
    "INT8",
    "UINT8",
    "INT16",
    "INT32",
    "INT64",
    "BOOL",
)


def schema() -> ModuleType:
    return require("ai_edge_litert.schema_py_generated", "tflite")


@cache
def names_of(enumeration: str) -> dict[int, str]:
    members = vars(getattr(schema(), enumeration))
    return {value: name for name, value in members.items() if not name.startswith("_")}


@dataclass(eq=False)
class Tensor:
    number: int
    name: str
    #: As the schema spells it: INT8, FLOAT32.
    type: str
    shape: tuple[int, ...]
    #: Empty unless it is quantised; several where each place on ``axis`` has its own.
    scales: np.ndarray
    zeros: np.ndarray
    axis: int
    #: A constant's numbers.
    data: np.ndarray | None

    @property
    def is_quantised(self) -> bool:
        return len(self.scales) > 0 and "INT" in self.type

    @property
    def scale(self) -> float:
        return float(self.scales[0])

    @property
    def zero(self) -> int:
        return int(self.zeros[0])

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.type.lower())

    def along_axis(self, numbers: np.ndarray) -> np.ndarray:
        """``scales`` or ``zeros``, shaped to broadcast against the tensor."""
        if len(numbers) == 1:
            return numbers[0]
        # Old converters state a depthwise layer's axis for its bias too.
        axis = self.axis if len(self.shape) > 1 else 0
        return numbers.reshape(-1, *[1] * (len(self.shape) - 1 - axis))

    def dequantised(self, codes: np.ndarray) -> np.ndarray:
        if not self.is_quantised:
            return codes
        return (codes - self.along_axis(self.zeros)) * self.along_axis(self.scales)


@dataclass(frozen=True, eq=False)
class Operator:
    number: int
    #: As the schema spells it: CONV_2D. A custom operator has its own name.
    kind: str
    #: None for an operand that is left out.
    inputs: list[Any]
    outputs: list[Tensor]
    options: Any

    @property
    def origin(self) -> str:
        # A fused operator's tensor has the names of all its parts; the last says enough.
        label = self.outputs[0].name.split(";")[-1] or f"#{self.number}"
        return f"{self.kind} {label!r}"


class File:
    """The main subgraph. Any others belong to loops and branches, which are refused."""

    def __init__(self, path: Path) -> None:
        within(path.stat().st_size, MAX_BYTES, "bytes")
        self.content = path.read_bytes()
        if self.content[4:8] != IDENTIFIER:
            raise InputError(_DAMAGED)
        root = schema().Model.GetRootAs
        try:
            self._read(root(self.content, 0))
        except InputError:
            raise
        except Exception:  # flatbuffers follows offsets unchecked, and fails in many ways
            raise InputError(_DAMAGED) from None

    def _read(self, root: Any) -> None:
        counts = [root.SubgraphsLength(), root.BuffersLength(), root.OperatorCodesLength()]
        if max(counts) > len(self.content):
            raise InputError(_DAMAGED)
        graphs = [root.Subgraphs(i) for i in range(root.SubgraphsLength())]
        within(sum(graph.OperatorsLength() for graph in graphs), MAX_NODES, "nodes")
        tensors = max(sum(graph.TensorsLength() for graph in graphs), *counts)
        within(tensors, _TENSORS_PER_NODE * MAX_NODES, "tensors")

        self.model = schema().ModelT.InitFromObj(root)
        for buffer in self.model.buffers:
            if buffer.offset > 1:  # It lies after the flatbuffer.
                buffer.data = np.frombuffer(self.content, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        graph = self.model.subgraphs[0]
        self.tensors = [self._tensor(*entry) for entry in enumerate(graph.tensors)]
        constants = (x.data.size for x in self.tensors if x.data is not None)
        within(sum(constants), MAX_WEIGHTS, "weights")
        self.inputs, self.outputs = self._listed(graph.inputs), self._listed(graph.outputs)
        self.operators = [self._operator(*entry) for entry in enumerate(graph.operators or [])]
        ends = [self.inputs, self.outputs, *(op.outputs for op in self.operators)]
        if not all(tensors and all(tensors) for tensors in ends):
            raise InputError(_DAMAGED)

    def _listed(self, numbers: np.ndarray | None) -> list[Any]:
        return [] if numbers is None else [None if n < 0 else self.tensors[n] for n in numbers]

    def _tensor(self, number: int, stored: Any) -> Tensor:
        shape = () if stored.shape is None else tuple(map(int, stored.shape))
        if min(shape, default=0) < 0:
            raise InputError(_DAMAGED)
        within(math.prod(shape), MAX_VALUES, "values in one tensor")
        kind, grid = names_of("TensorType")[stored.type], stored.quantization
        scales, zeros, axis = np.zeros(0), np.zeros(0, np.int64), 0
        if grid is not None and grid.scale is not None and grid.zeroPoint is not None:
            scales, zeros = np.array(grid.scale, float), np.array(grid.zeroPoint, np.int64)
            axis = grid.quantizedDimension

        data, content = None, self.model.buffers[stored.buffer].data
        if content is not None and len(content) and stored.sparsity is None:
            if kind == "INT4":  # Two to a byte, the low half first.
                packed = np.frombuffer(content, np.int8)
                data = np.stack([packed << 4 >> 4, packed >> 4], axis=1).ravel()
                data = data[: math.prod(shape)].reshape(shape)
            elif kind in _STORED_TYPES:
                data = np.frombuffer(content, kind.lower()).reshape(shape)
        name = (stored.name or b"").decode(errors="replace")
        return Tensor(number, name, kind, shape, scales, zeros, axis, data)

    def _operator(self, number: int, stored: Any) -> Operator:
        code = self.model.operatorCodes[stored.opcodeIndex]
        builtin = max(code.builtinCode, code.deprecatedBuiltinCode)
        kind = names_of("BuiltinOperator").get(builtin, f"operator {builtin}")
        if kind == "CUSTOM":
            kind = f"custom {code.customCode.decode(errors='replace')}"
        inputs, outputs = self._listed(stored.inputs), self._listed(stored.outputs)
        return Operator(number, kind, inputs, outputs, stored.builtinOptions)

    def with_float_weights(self, weights: list[Tensor]) -> bytes:
        """The file, had these tensors not been quantised."""
        model = copy.copy(self.model)
        graph = copy.copy(model.subgraphs[0])
        model.subgraphs, model.buffers = [graph], list(model.buffers)
        graph.tensors = list(graph.tensors)
        for tensor in weights:
            assert tensor.data is not None
            buffer, stored = schema().BufferT(), schema().TensorT()
            buffer.data = tensor.dequantised(tensor.data).astype("<f4").ravel().view(np.uint8)
            stored.shape, stored.buffer = tensor.shape, len(model.buffers)
            model.buffers.append(buffer)
            graph.tensors[tensor.number] = stored
        return packed(model)

    def alone(self, op: Operator, operand: Tensor, count: int) -> bytes:
        """A file of only this element-wise operator, on a vector of ``count`` values."""
        whole = self.model.subgraphs[0]
        model, graph = schema().ModelT(), schema().SubGraphT()
        stored = copy.copy(whole.operators[op.number])
        model.version, model.subgraphs, model.buffers = self.model.version, [graph], []
        model.operatorCodes, stored.opcodeIndex = [self.model.operatorCodes[stored.opcodeIndex]], 0
        model.buffers, graph.tensors = [schema().BufferT()], []
        tensors = list(dict.fromkeys([operand, op.outputs[0], *op.inputs]))
        for tensor in tensors:
            entry, buffer = copy.copy(whole.tensors[tensor.number]), schema().BufferT()
            entry.shape, entry.shapeSignature, entry.buffer = [count], None, len(model.buffers)
            if tensor.data is not None:
                entry.shape, buffer.data = [1], tensor.data.ravel()[:1].view(np.uint8)
            model.buffers.append(buffer)
            graph.tensors.append(entry)
        stored.inputs, stored.outputs = [tensors.index(x) for x in op.inputs], [1]
        graph.inputs, graph.outputs, graph.operators = [0], [1], [stored]
        return packed(model)


def packed(model: Any) -> bytes:
    """The bytes of the schema's ``ModelT``."""
    builder = require("flatbuffers", "tflite").Builder()
    builder.Finish(model.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())
