"""Operators that slide over a signal or an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.ops import Linear, MaxPool, Window
from sqnet.importer.limits import MAX_VALUES, within
from sqnet.importer.lowering import border_mean, transposed_convolution
from sqnet.importer.operators.calls import Call, operator
from sqnet.importer.refusals import LayoutError
from sqnet.importer.resampling import Sampling, positions, resampled
from sqnet.importer.tensors import Image, Tensor

#: ONNX's windows run over the axes after the batch and the channels.
_FIRST_SPATIAL = 2


@dataclass(frozen=True, eq=False)
class _Sliding:
    """A node's window, with one entry for each of its input's spatial axes."""

    image: Image
    size: np.ndarray
    kernel: np.ndarray
    stride: np.ndarray
    dilation: np.ndarray

    @classmethod
    def of(cls, call: Call, x: Tensor, kernel: Sequence[int]) -> "_Sliding":
        if len(kernel) not in (1, 2):
            raise InputError(f"its window is {len(kernel)}-D; only 1-D and 2-D are supported")
        if x.rank != _FIRST_SPATIAL + len(kernel):
            raise LayoutError(f"its {len(kernel)}-D window does not suit an input of {x.shape}")
        steps = [np.array(call.get(name, [1] * len(kernel))) for name in ("strides", "dilations")]
        if min(*kernel, *steps[0], *steps[1]) < 1 or min(call.get("pads", [0])) < 0:
            raise InputError("its pads, strides or kernel are negative or empty")
        image = x.image(1, range(_FIRST_SPATIAL, x.rank))
        return cls(image, np.array(x.shape[_FIRST_SPATIAL:]), np.array(kernel), *steps)

    @property
    def extent(self) -> np.ndarray:
        return (self.kernel - 1) * self.dilation + 1

    def declared_pads(self, call: Call) -> tuple[np.ndarray, np.ndarray]:
        mode = call.text("auto_pad", "NOTSET")
        if not mode.startswith("SAME"):
            before, after = np.reshape(call.get("pads", [0] * 2 * len(self.size)), (2, -1))
            return before, after
        last = (self.size - 1) // self.stride * self.stride
        total = np.maximum(last + self.extent - self.size, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return before, total - before

    def forward(self, call: Call) -> Window:
        """The window, with just the padding after the image that its last position reaches."""
        before, after = self.declared_pads(call)
        room = self.size + before + after - self.extent
        last = room // self.stride * self.stride
        if call.get("ceil_mode"):
            further = (last < room) & (last + self.stride < self.size + before)
            last = np.where(further, last + self.stride, last)
        return self.window(before, np.maximum(last + self.extent - self.size - before, 0))

    def window(self, before: np.ndarray, after: np.ndarray) -> Window:
        kernel, stride, dilation = (
            self.image.pair(dict(enumerate(values.tolist(), _FIRST_SPATIAL)), 1)
            for values in (self.kernel, self.stride, self.dilation)
        )
        pads = zip(before.tolist(), after.tolist(), strict=True)
        sides = self.image.sides(dict(enumerate(pads, _FIRST_SPATIAL)))
        return Window(kernel, stride, sides, dilation)

    def layer(self, weight: np.ndarray, bias: Any, window: Window, groups: int) -> Linear:
        """From ONNX's (outputs, inputs of a group, taps...)."""
        taps = [axis for axis in self.image.axes[:2] if axis is not None and axis >= _FIRST_SPATIAL]
        outputs, inputs = weight.shape[:2]
        kernel = (
            weight.astype(float).transpose(*taps, 1, 0).reshape(*window.kernel, inputs, outputs)
        )
        bias = np.zeros(outputs) if bias is None else bias.astype(float)
        return Linear(kernel, bias, window, groups)


@operator("Conv")
def _conv(call: Call, x: Tensor, weight: np.ndarray, bias: np.ndarray | None = None) -> Tensor:
    sliding = _Sliding.of(call, x, weight.shape[_FIRST_SPATIAL:])
    layer = sliding.layer(weight, bias, sliding.forward(call), call.get("group", 1))
    return sliding.image.tensor(sliding.image.term.then(layer, call.origin))


@operator("ConvTranspose")
def _conv_transpose(call: Call, x: Tensor, weight: np.ndarray, bias: Any = None) -> Tensor:
    taps, groups = weight.shape[_FIRST_SPATIAL:], call.get("group", 1)
    sliding = _Sliding.of(call, x, taps)
    extra = np.array(call.get("output_padding", [0] * len(taps)))
    whole = (sliding.size - 1) * sliding.stride + sliding.extent + extra
    mode, asked = call.text("auto_pad", "NOTSET"), call.get("output_shape")
    if asked or mode.startswith("SAME"):
        total = whole - (asked[-len(taps) :] if asked else sliding.size * sliding.stride)
        total = total if asked else np.maximum(total, 0)
        cut = np.maximum(total, 0)
        before = cut // 2 if mode == "SAME_UPPER" else cut - cut // 2
        after = total - before
    else:
        before, after = sliding.declared_pads(call)
    within(int(np.prod(whole - before - after, dtype=object)), MAX_VALUES, "pixels in one tensor")
    # ONNX has these weights as (inputs, outputs of a group, taps...).
    by_group = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    weight = by_group.reshape(-1, *by_group.shape[2:])
    layer = sliding.layer(weight, bias, sliding.window(before, after - extra), groups)
    return sliding.image.tensor(transposed_convolution(sliding.image.term, layer, call.origin))


@operator("MaxPool", "AveragePool")
def _pool(call: Call, x: Tensor) -> Tensor:
    sliding = _Sliding.of(call, x, call.get("kernel_shape"))
    window, term = sliding.forward(call), sliding.image.term
    if any(pad >= size for pad, size in zip(window.pads, window.extent * 2, strict=True)):
        raise InputError("its padding is as wide as its window")
    if window == Window():
        return x
    if call.kind == "MaxPool":
        return sliding.image.tensor(term.then(MaxPool(window), call.origin))
    declared = sliding.window(*sliding.declared_pads(call))
    counted = declared.pads if call.get("count_include_pad") else (0, 0, 0, 0)
    return sliding.image.tensor(border_mean(term, window, counted, call.origin))


@operator("Resize")
def _resize(
    call: Call, x: Tensor, roi: Any = None, scales: Any = None, sizes: Any = None
) -> Tensor:
    samplings = {
        axis: _sampling(call, x.shape[axis], length, scale)
        for axis, (length, scale) in _resized_axes(call, x, scales, sizes).items()
        if scale != 1
    }
    x.refuse_batch(samplings)
    if not samplings:
        return x
    image = x.image(x.channel_axis(samplings), samplings)
    given = image.pair(dict[int, Sampling | None](samplings), None)
    rows, columns = (
        given[axis] or Sampling.nearest(np.arange(image.term.shape[axis])) for axis in (0, 1)
    )
    return image.tensor(resampled(image.term, rows, columns, call.origin))


def _resized_axes(call: Call, x: Tensor, scales: Any, sizes: Any) -> dict[int, tuple[int, float]]:
    """The new length and the scale of each axis that the node names."""
    axes = [axis % x.rank for axis in call.get("axes", range(x.rank))]
    old = np.array(x.shape)[axes]
    if sizes is None or not sizes.size:
        sizes = np.floor(old.astype(np.float32) * scales.astype(np.float32))
    elif (policy := call.text("keep_aspect_ratio_policy", "stretch")) == "stretch":
        scales = sizes / old
    else:
        scales = np.full(len(axes), (min if policy == "not_larger" else max)(sizes / old))
        sizes = np.floor(old * scales + 0.5)
    if not np.isfinite(sizes).all() or sizes.min() < 1:
        raise InputError("it resizes its input to nothing")
    within(int(x.index.size * np.prod(sizes / old)), MAX_VALUES, "values in one tensor")
    return {a: (int(n), float(scale)) for a, n, scale in zip(axes, sizes, scales, strict=True)}


def _sampling(call: Call, size: int, length: int, scale: float) -> Sampling:
    coordinates = call.text("coordinate_transformation_mode", "half_pixel")
    mode = call.text("mode", "nearest")
    if mode == "linear" and not (call.get("antialias") and scale < 1):
        return Sampling.linear(positions(size, length, scale, coordinates), size)
    if mode != "nearest":
        kind = "antialiased" if mode == "linear" else mode
        raise InputError(f"{kind} resizing is not supported; use nearest or linear")
    # Runtimes work in float32, which decides the positions that lie on a boundary.
    at = positions(size, length, scale, coordinates, np.float32)
    rounded = {
        "round_prefer_floor": np.ceil(at - 0.5),
        "round_prefer_ceil": np.floor(at + 0.5),
        "floor": np.floor(at),
        "ceil": np.ceil(at),
    }
    return Sampling.nearest(
        rounded[call.text("nearest_mode", "round_prefer_floor")].clip(0, size - 1)
    )
