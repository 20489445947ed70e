"""Small TFLite files, written with the makers' schema.

A `Net` is float or 8-bit. Each 8-bit result gets a grid that suits what LiteRT makes of random
inputs, so that codes stay lively to the end.
"""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from sqnet.importer.tflite.file import packed
from sqnet.importer.tflite.litert import interpreter

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
FUSED = schema.ActivationFunctionType


def run(content, inputs, tensor=None):
    """LiteRT's reference kernels on each input: the output, or else the numbered tensor."""
    runtime = interpreter(content, keep_tensors=True)
    runtime.allocate_tensors()
    (port,), results = runtime.get_input_details(), []
    tensor = runtime.get_output_details()[0]["index"] if tensor is None else tensor
    for x in inputs:
        runtime.set_tensor(port["index"], x.reshape(port["shape"]).astype(port["dtype"]))
        runtime.invoke()
        results.append(runtime.get_tensor(tensor)[0])
    return np.array(results)


class Net:
    """Tensors are their numbers. ``twin`` is the float net whose values choose the grids."""

    def __init__(self, shape, kind="int8", seed=0, *, dyadic=False):
        self.kind, self.dyadic, self.rng = kind, dyadic, np.random.default_rng(seed)
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []
        self.twin = None if kind == "float32" else Net(shape, "float32", seed)
        self.samples = self.rng.normal(size=(8, *shape))
        self.x = self.tensor((1, *shape), kind, self.grid(self.samples) if self.twin else None)
        self.graph.inputs, self.twins = [self.x], {self.x: 0}

    def shape(self, x):
        return tuple(self.graph.tensors[x].shape)

    def grid_of(self, x):
        grid = self.graph.tensors[x].quantization
        return grid and (grid.scale[0], grid.zeroPoint[0])

    def grid(self, values):
        low, high = min(values.min(), 0), max(values.max(), 1e-3)
        scale = (high - low) / 255 * self.rng.uniform(0.8, 1.1)
        # Powers of two make ties common.
        scale = 2.0 ** np.round(np.log2(scale)) if self.dyadic else np.float32(scale)
        return scale, int(min(-low / scale, 255)) + np.iinfo(self.kind).min

    def tensor(self, shape, kind, grid=None, data=None, axis=0):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, kind.upper())
        if grid:
            tensor.quantization = stored = schema.QuantizationParametersT()
            stored.scale = np.atleast_1d(grid[0]).astype("f4")
            stored.zeroPoint = np.broadcast_to(grid[1], stored.scale.shape).astype("i8")
            stored.quantizedDimension = axis
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(data.astype(kind).tobytes(), np.uint8)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values, kind=None, grid=None, axis=0):
        """``grid`` is its own by default."""
        values, kind = np.asarray(values), kind or self.kind
        codes = values
        if grid or kind in ("int8", "uint8"):
            grid = grid or self.grid(values)
            scale = np.reshape(grid[0], (-1, *[1] * (values.ndim - 1 - axis)))
            word = np.iinfo(kind)
            codes = (np.rint(values / scale) + grid[1]).clip(word.min, word.max)
        number = self.tensor(values.shape, kind, grid, codes, axis)
        if self.twin:
            self.twins[number] = self.twin.constant(values, "float32" if grid else kind)
        return number

    def whole(self, values):
        return self.constant(values, "int32")

    def op(self, name, inputs, options=None, *, grid=None, kind=None, shape=(), **fields):
        """Append an operator. Its result's ``grid`` is fitted by default, or that of a tensor."""
        if self.twin:
            same = "RESHAPE" if name in ("QUANTIZE", "DEQUANTIZE") else name
            operands = [self.twins[x] for x in inputs]
            if same != name:
                twin = operands[0]
            else:
                twin = self.twin.op(name, operands, options, shape=shape, **fields)
            if grid is None and kind != "float32":
                grid = self.grid(run(self.twin.content(twin), self.samples))
        grid = self.grid_of(grid) if isinstance(grid, int) else grid
        y = self.tensor(shape, kind or self.kind, grid if self.twin else None)
        self.append(name, inputs, [y], options, **fields)
        runtime = interpreter(self.content(y))
        runtime.allocate_tensors()
        runtime.invoke()
        self.graph.tensors[y].shape = runtime.get_output_details()[0]["shape"].tolist()
        if self.twin:
            self.twins[y] = twin
        return y

    def append(self, name, inputs, outputs, options=None, **fields):
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        op.opcodeIndex, op.inputs, op.outputs = len(self.model.operatorCodes), inputs, outputs
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(op.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)

    def content(self, y):
        self.graph.outputs = [y]
        return packed(copy.copy(self.model))

    def parameters(self, x, shape, axis, per_channel=True):
        """Random weights with their outputs on ``axis``, and biases."""
        weight = self.rng.normal(size=shape) / np.sqrt(np.prod(shape) / shape[axis])
        bias = self.rng.normal(size=shape[axis]) / 4
        if not self.twin:
            return [self.constant(weight), self.constant(bias)]
        others = tuple(i for i in range(len(shape)) if i != axis or not per_channel)
        scale = np.float32(np.abs(weight).max(axis=others) / 127)
        scale = 2.0 ** np.ceil(np.log2(scale)) if self.dyadic else scale
        grid = self.grid(weight) if self.kind == "uint8" else (scale, 0)
        bias_grid = (np.float32(grid[0] * self.grid_of(x)[0]), 0)
        return [self.constant(weight, None, grid, axis), self.constant(bias, "int32", bias_grid)]

    def conv(
        self, x, outputs, kernel=(3, 3), stride=1, gap=1, padding=SAME, fused=FUSED.NONE, groups=1
    ):
        """With no ``groups`` it is depthwise."""
        window = {"strideH": stride, "strideW": stride, "padding": padding}
        window |= {"dilationHFactor": gap, "dilationWFactor": gap, "fusedActivationFunction": fused}
        inputs = self.shape(x)[3]
        if groups:
            parameters = self.parameters(x, (outputs, *kernel, inputs // groups), 0)
            return self.op("CONV_2D", [x, *parameters], "Conv2D", **window)
        parameters = self.parameters(x, (1, *kernel, outputs), 3)
        window["depthMultiplier"] = outputs // inputs
        return self.op("DEPTHWISE_CONV_2D", [x, *parameters], "DepthwiseConv2D", **window)

    def transposed(self, x, outputs, size, stride, padding):
        _, height, width, inputs = self.shape(x)
        extra = 0 if padding == SAME else max(size - stride, 0)
        shape = self.whole([1, height * stride + extra, width * stride + extra, outputs])
        weight, bias = self.parameters(x, (outputs, size, size, inputs), 0)
        window = {"strideH": stride, "strideW": stride, "padding": padding}
        return self.op("TRANSPOSE_CONV", [shape, weight, x, bias], "TransposeConv", **window)

    def dense(self, x, outputs, fused=FUSED.NONE, per_channel=False):
        parameters = self.parameters(x, (outputs, np.prod(self.shape(x))), 0, per_channel)
        return self.op(
            "FULLY_CONNECTED", [x, *parameters], "FullyConnected", fusedActivationFunction=fused
        )

    def pool(self, name, x, size, stride, padding=SAME, fused=FUSED.NONE):
        window = {"strideH": stride, "strideW": stride, "filterHeight": size, "filterWidth": size}
        return self.op(
            name, [x], "Pool2D", grid=x, padding=padding, fusedActivationFunction=fused, **window
        )

    def moved(self, name, x, *constants, options=None, **fields):
        return self.op(name, [x, *map(self.whole, constants)], options, grid=x, **fields)

    def mean(self, x, axes=(1, 2), keep=False, name="MEAN"):
        return self.op(name, [x, self.whole(axes)], "Reducer", keepDims=keep)

    def pair(self, name, a, b, fused=FUSED.NONE):
        return self.op(name, [a, b], name.title(), fusedActivationFunction=fused)

    def joined(self, *parts, axis=3):
        parts = [
            parts[0],
            *(self.op("QUANTIZE", [x], grid=parts[0]) if self.twin else x for x in parts[1:]),
        ]
        return self.op("CONCATENATION", parts, "Concatenation", grid=parts[0], axis=axis)

    def sigmoid(self, x):
        return self.op("LOGISTIC", [x], grid=self.share_grid)

    def softmax(self, x):
        return self.op("SOFTMAX", [x], "Softmax", grid=self.share_grid, beta=1.0)

    @property
    def share_grid(self):
        return self.twin and (1 / 256, np.iinfo(self.kind).min)
