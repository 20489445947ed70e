"""The operators. Every tensor is (height, width, channels).

A vector is (1, 1, n) and a signal (1, length, channels). So a dense layer is a 1×1 `Linear`, a
dense layer after a flatten is a `Linear` whose window is the whole image, and global pooling is a
pool with that window.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from sqnet.graph.errors import InputError


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.pixels * self.channels

    def __str__(self) -> str:
        return "×".join(map(str, self))


@dataclass(frozen=True)
class Window:
    """A sliding window. Pairs are (rows, columns); pads are (top, left, bottom, right).

    A negative pad crops. Padding stands for the value zero, which as a code is the zero point.
    """

    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    pads: tuple[int, int, int, int] = (0, 0, 0, 0)
    dilation: tuple[int, int] = (1, 1)

    @classmethod
    def same(cls, size: int) -> "Window":
        """An odd square window that keeps the image's size."""
        pad = size // 2
        return cls((size, size), pads=(pad, pad, pad, pad))

    @property
    def area(self) -> int:
        """The number of taps."""
        return self.kernel[0] * self.kernel[1]

    @property
    def extent(self) -> tuple[int, int]:
        """The rows and columns from the first tap to the last."""
        (rows, columns), (down, across) = self.kernel, self.dilation
        return (rows - 1) * down + 1, (columns - 1) * across + 1

    def slide(self, shape: Shape, channels: int) -> Shape:
        """The shape of the result over an image of ``shape``."""
        height, width = (
            (shape[i] + self.pads[i] + self.pads[i + 2] - self.extent[i]) // self.stride[i] + 1
            for i in (0, 1)
        )
        if min(height, width) < 1:
            raise InputError(f"a {self.extent[0]}×{self.extent[1]} window does not fit {shape}")
        return Shape(height, width, channels)

    def reach(self, axis: int, position: int) -> range:
        """The rows (axis 0) or columns (axis 1) under the taps, those in the padding included."""
        first = position * self.stride[axis] - self.pads[axis]
        return range(first, first + self.extent[axis], self.dilation[axis])


class Operator:
    """The facts that every operator states. The defaults suit one that only moves values."""

    #: The number of inputs; None for two or more.
    arity: ClassVar[int | None] = 1
    #: Whether each result is one of the input values, so that it can keep the input's format.
    moves_values: ClassVar[bool] = True
    #: Whether scaling a channel of every input by a positive factor scales that channel of the
    #: result alike, and no other.
    passes_scale: ClassVar[bool] = True

    @property
    def fan_in(self) -> int:
        """The input values that one result depends on."""
        return 1

    def macs(self, result: Shape) -> int:
        """Multiply-accumulates by weights, per sample."""
        return 0

    def reach(self, axis: int, position: int) -> range:
        """The input rows (axis 0) or columns (axis 1) that the result's ``position`` needs.

        Some may lie in the padding. A gate of a single pixel is needed whole instead.
        """
        return range(position, position + 1)


class Windowed(Operator):
    window: Window

    @property
    def fan_in(self) -> int:
        return self.window.area

    def reach(self, axis: int, position: int) -> range:
        return self.window.reach(axis, position)


@dataclass(frozen=True, eq=False)
class Linear(Windowed):
    """Convolution or dense layer.

    ``weight`` is (kernel rows, kernel columns, inputs of a group, outputs) and ``bias`` is
    (outputs,): floats in a float graph, int64 codes in a quantised one. Inputs and outputs are
    each cut into ``groups`` equal runs, and a run of outputs reads only its run of inputs.
    """

    weight: Any
    bias: Any
    window: Window = field(default_factory=Window)
    groups: int = 1

    moves_values = False
    passes_scale = False

    @property
    def fan_in(self) -> int:
        return self.window.area * self.weight.shape[2]

    def macs(self, result: Shape) -> int:
        return self.fan_in * result.size

    def shape(self, x: Shape) -> Shape:
        outputs = self.weight.shape[-1]
        if self.groups < 1 or x.channels % self.groups or outputs % self.groups:
            raise InputError(
                f"{x.channels} inputs and {outputs} outputs make no {self.groups} groups"
            )
        if self.weight.shape != (*self.window.kernel, x.channels // self.groups, outputs):
            raise InputError(f"weights of shape {self.weight.shape} do not suit an input of {x}")
        if self.bias.shape != (outputs,):
            raise InputError(f"biases of shape {self.bias.shape} do not suit {outputs} outputs")
        return self.window.slide(x, outputs)


@dataclass(frozen=True)
class MaxPool(Windowed):
    """The largest value of each channel in the window. Padding never wins."""

    window: Window

    def shape(self, x: Shape) -> Shape:
        return self.window.slide(x, x.channels)


@dataclass(frozen=True)
class MeanPool(Windowed):
    """The sum of each channel over the padded window, over ``divisor``.

    A true mean has the window's area as divisor. A quantised graph allows only powers of two,
    which merely move the binary point; the rest goes into weights or a requantiser.
    """

    window: Window
    divisor: int

    moves_values = False

    def shape(self, x: Shape) -> Shape:
        return self.window.slide(x, x.channels)


@dataclass(frozen=True)
class Add(Operator):
    """The sum of two tensors, each times its whole factor."""

    factors: tuple[int, int] = (1, 1)

    arity = 2
    moves_values = False

    @property
    def fan_in(self) -> int:
        return 2

    def shape(self, a: Shape, b: Shape) -> Shape:
        return _broadcast(a, b)


@dataclass(frozen=True)
class Mul(Operator):
    """The product of two tensors. Codes have their zero points taken off first."""

    arity = 2
    moves_values = False
    passes_scale = False

    @property
    def fan_in(self) -> int:
        return 2

    def shape(self, a: Shape, b: Shape) -> Shape:
        return _broadcast(a, b)


@dataclass(frozen=True)
class Copy(Operator):
    """Its input, for an activation that cannot join the operator before it."""

    def shape(self, x: Shape) -> Shape:
        return x


@dataclass(frozen=True)
class Concat(Operator):
    """The channels of its inputs, one input after another."""

    arity = None
    passes_scale = False

    def shape(self, *parts: Shape) -> Shape:
        if len({part[:2] for part in parts}) > 1:
            raise InputError(f"tensors of {', '.join(map(str, parts))} cannot be joined")
        return parts[0]._replace(channels=sum(part.channels for part in parts))


class Enlarging(Operator):
    """Makes a block of ``factors`` (rows, columns) from each pixel."""

    factors: tuple[int, int]

    def reach(self, axis: int, position: int) -> range:
        source = position // self.factors[axis]
        return range(source, source + 1)


@dataclass(frozen=True)
class Upsample(Enlarging):
    """Each pixel, repeated over its block."""

    factors: tuple[int, int]

    def shape(self, x: Shape) -> Shape:
        return Shape(x.height * self.factors[0], x.width * self.factors[1], x.channels)


@dataclass(frozen=True)
class Unfold(Enlarging):
    """Depth to space: a pixel's channels, read as (rows, columns, channels), fill its block.

    It reshapes a vector to an image, and after a `Linear` it makes a transposed convolution.
    """

    factors: tuple[int, int]

    passes_scale = False

    def shape(self, x: Shape) -> Shape:
        rows, columns = self.factors
        if x.channels % (rows * columns):
            raise InputError(f"{x.channels} channels do not fill a block of {rows}×{columns}")
        return Shape(x.height * rows, x.width * columns, x.channels // (rows * columns))


@dataclass(frozen=True, eq=False)
class Constant(Operator):
    """A fixed map, as an operand of `Add` or `Mul`: a border's weights in a mean, for one.

    ``values`` is (height, width, channels): floats, or int64 codes of the layer's own format.
    """

    values: Any

    arity = 0
    moves_values = False
    passes_scale = False

    @property
    def fan_in(self) -> int:
        return 0

    def shape(self) -> Shape:
        return Shape(*self.values.shape)


Op = Linear | MaxPool | MeanPool | Add | Mul | Copy | Concat | Upsample | Unfold | Constant


def _broadcast(a: Shape, b: Shape) -> Shape:
    """Either operand may be a channel gate (1×1×C), a spatial gate (H×W×1) or a scalar."""
    for full, gate in ((a, b), (b, a)):
        if gate[:2] in (full[:2], (1, 1)) and gate.channels in (full.channels, 1):
            return full
    raise InputError(f"tensors of {a} and {b} cannot be combined")
