"""An ONNX model's input, and the ways in which it may hold a sample."""

import math
from dataclasses import dataclass

import numpy as np
import onnx

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Shape
from sqnet.importer.limits import MAX_VALUES, within
from sqnet.importer.tensors import Axes, Tensor, arranged
from sqnet.importer.terms import Input, Term

FIRST, LAST = "channels_first", "channels_last"


@dataclass(frozen=True)
class Port:
    """Where a sample goes in: one input, or one for each column as skl2onnx makes for a frame."""

    #: The type of each input, by its name.
    types: dict[str, np.dtype]
    #: The dimensions of the sample's tensor. A symbolic batch is 1.
    sizes: list[int]
    #: The model's other inputs, which are refused if anything reads them.
    others: list[str]

    @classmethod
    def of(cls, proto: onnx.ModelProto) -> "Port":
        given = {tensor.name for tensor in proto.graph.initializer}
        inputs = [x for x in proto.graph.input if x.name not in given]
        if not inputs:
            raise InputError("it has no input")
        sizes = _sizes(inputs[0])
        shapes = [[dim.dim_value for dim in x.type.tensor_type.shape.dim][1:] for x in inputs]
        columns = proto.producer_name == "skl2onnx" and all(shape == [1] for shape in shapes)
        count = len(inputs) if columns else 1
        types = {
            x.name: onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
            for x in inputs[:count]
        }
        if texts := [name for name, dtype in types.items() if dtype.kind in "OSU"]:
            raise InputError(f"its input {texts[0]!r} holds text; give it numbers only")
        others = [x.name for x in inputs[count:]]
        return cls(types, [sizes[0], count] if columns else sizes, others)

    @property
    def features(self) -> list[str] | None:
        return list(self.types) if len(self.types) > 1 else None

    def tensors(self, x: Tensor) -> dict[str, Tensor]:
        if not self.features:
            return dict.fromkeys(self.types, x)
        return {name: x.of(x.term, x.index[:, [i]]) for i, name in enumerate(self.types)}

    def feeds(self, values: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(values.reshape(self.sizes), len(self.types), axis=-1)
        pairs = zip(self.types.items(), parts, strict=True)
        return {name: part.astype(dtype) for (name, dtype), part in pairs}

    def readings(self) -> list[tuple[str, Tensor]]:
        """The layouts that the input may have, likeliest first."""
        sizes = self.sizes if len(self.sizes) > 1 else [1, *self.sizes]
        options: list[tuple[str, Axes]]
        match sizes[1:]:
            case [_]:
                options = [(FIRST, (None, None, 1))]
            case [first, last]:
                options = [(FIRST, (None, 2, 1)), (LAST, (None, 1, 2))]
                options = options if first <= last else options[::-1]
                if min(first, last) > 1:
                    options.insert(0, (FIRST, (1, 2, None)))
            case [first, _, last]:
                options = [(FIRST, (2, 3, 1)), (LAST, (1, 2, 3))]
                options = options if first <= last else options[::-1]
        shapes = [Shape(*(sizes[axis] if axis else 1 for axis in axes)) for _, axes in options]
        return [self.reading(shape, name) for shape, (name, _) in zip(shapes, options, strict=True)]

    def reading(self, shape: Shape, layout: str) -> tuple[str, Tensor]:
        """The input as an image of ``shape``, however many dimensions it comes in."""
        batch, *sample = self.sizes if len(self.sizes) > 1 else [1, *self.sizes]
        index = arranged(shape, (2, 3, 1) if layout == FIRST else (1, 2, 3), 4)
        index = index.reshape([1, *sample][-len(self.sizes) :])
        return layout, Tensor(Term(Input(), [], shape), index, batch)


def _sizes(port: onnx.ValueInfoProto) -> list[int]:
    dims = port.type.tensor_type.shape.dim
    if not 1 <= len(dims) <= 4:
        raise InputError(
            f"its input {port.name!r} has {len(dims)} dimensions; "
            "it needs rows of features, signals or images"
        )
    batched = len(dims) > 1
    for axis, dim in enumerate(dims):
        if dim.dim_value < 1 and (axis or not batched):
            raise InputError(
                f"dimension {axis} ({dim.dim_param or 'unnamed'}) of its input "
                f"{port.name!r} has no size; export it with every size but the batch's fixed"
            )
    sizes = [max(dim.dim_value, 1) for dim in dims]
    within(math.prod(sizes), MAX_VALUES, "values in its input")
    return sizes
