"""A model between its source and the frozen graph: single operations that passes may rewire."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any, Literal

import numpy as np

from sqnet.graph.ops import Add, Concat, Constant, Linear, Mul, Shape, Window
from sqnet.importer.limits import MAX_WEIGHTS, within


@dataclass(eq=False)
class Term:
    """``op(*inputs)``: an operator or activation of the graph, a class below, or a `Formula`."""

    op: Any
    inputs: list["Term"] = field(repr=False)
    shape: Shape
    #: What the source calls it.
    origin: str = ""
    #: Where this is one function of an earlier term's values: that function, on `formulas.GRID`.
    curves: dict["Term", np.ndarray] = field(default_factory=dict, repr=False)

    def then(self, op: Any, origin: str = "") -> "Term":
        """``op`` applied to this term."""
        shape = op.shape(self.shape) if hasattr(op, "shape") else self.shape
        return Term(op, [self], shape, origin or self.origin)

    def with_(self, op: Add | Mul, other: "Term", origin: str = "") -> "Term":
        """``op`` applied to this term and another."""
        return Term(op, [self, other], op.shape(self.shape, other.shape), origin or self.origin)

    def with_constant(self, op: Add | Mul, values: np.ndarray, origin: str = "") -> "Term":
        """``op`` applied to this term and a map of (height, width, channels), each maybe 1."""
        constant = Constant(np.broadcast_to(values, (*self.shape[:2], values.shape[2])))
        return self.with_(op, Term(constant, [], constant.shape(), origin or self.origin), origin)


class Input:
    """The model's input."""


@dataclass(frozen=True)
class Softmax:
    """Over the channels. At the end of a model it is the host's."""

    #: Whether it may be built elsewhere too, as over the few classes of an ensemble's member.
    anywhere: bool = False


@dataclass(frozen=True)
class Shares:
    """Each channel over the sum of them all, or of their ``magnitudes``."""

    magnitudes: bool = False


@dataclass(frozen=True)
class Both:
    """``[total - x, x]``: how a classifier with one score gives one for each of two classes."""

    total: float

    def shape(self, x: Shape) -> Shape:
        return x._replace(channels=2)


@dataclass(frozen=True, eq=False)
class Fill:
    """An imputer: what stands for a missing value in each channel. It is the host's."""

    values: np.ndarray
    #: The number that marks a value as missing.
    marker: float = np.nan


@dataclass(frozen=True)
class Missing:
    """1 where a value is missing, and otherwise 0. It is the host's."""

    marker: float = np.nan


@dataclass(frozen=True, eq=False)
class Affine:
    """``x * scale + shift``. Both broadcast against (height, width, channels)."""

    scale: Any = 1.0
    shift: Any = 0.0

    @property
    def per_channel(self) -> bool:
        """Whether every pixel is treated alike."""
        rows, columns, _ = np.broadcast(self.scale, self.shift, np.ones((1, 1, 1))).shape
        return rows == columns == 1

    @property
    def is_uniform(self) -> bool:
        return np.size(self.scale) == np.size(self.shift) == 1

    @property
    def is_identity(self) -> bool:
        return bool(np.all(self.scale == 1) and not np.any(self.shift))

    def channels(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The scale and the shift of each channel, of a map that is `per_channel`."""
        return np.ravel(self.scale) * np.ones(count), np.ravel(self.shift) * np.ones(count)

    def of_channels(self, count: int, chosen: np.ndarray) -> "Affine":
        scale, shift = self.channels(count)
        return Affine(scale[chosen], shift[chosen])


@dataclass(frozen=True, eq=False)
class Pick:
    """Each channel is one value of the window: ``taps`` index its (rows, columns, channels)."""

    taps: np.ndarray
    window: Window = field(default_factory=Window)

    @property
    def pointwise(self) -> bool:
        return self.window == Window()

    def shape(self, x: Shape) -> Shape:
        return self.window.slide(x, len(self.taps))

    def linear(self, channels: int) -> Linear:
        """The layer that does this to an input of ``channels``."""
        inputs, outputs = self.window.area * channels, len(self.taps)
        within(inputs * outputs, MAX_WEIGHTS, "weights in a layer that only moves values")
        weight = np.zeros((inputs, outputs))
        weight[self.taps, np.arange(outputs)] = 1
        kernel = weight.reshape(*self.window.kernel, channels, outputs)
        return Linear(kernel, np.zeros(outputs), self.window)


@dataclass(frozen=True)
class Padding:
    """A border, or a crop where ``pads`` are negative, that a window nearby may take over."""

    pads: tuple[int, int, int, int]
    #: A value, or how the image itself is continued, as `numpy.pad` names it.
    fill: float | Literal["edge", "reflect", "wrap"] = 0.0

    def shape(self, x: Shape) -> Shape:
        return Window(pads=self.pads).slide(x, x.channels)


@dataclass(frozen=True)
class Refused:
    """Stands for what cannot be built, so that one error can name all of it.

    With an empty ``reason``, the fault is an earlier term's.
    """

    reason: str


def joined(parts: Sequence[Term], origin: str) -> Term:
    """The channels of ``parts``, one after another."""
    if len(parts) == 1:
        return parts[0]
    return Term(Concat(), list(parts), Concat().shape(*(part.shape for part in parts)), origin)


def dense(weight: np.ndarray, bias: Any = 0.0) -> Linear:
    """A layer on the channels of each pixel; ``weight`` is (inputs, outputs)."""
    return Linear(np.asarray(weight, float)[None, None], bias + np.zeros(weight.shape[1]))


def depthwise(kernel: np.ndarray, channels: int, window: Window) -> Linear:
    """The same (rows, columns) ``kernel`` for every channel."""
    weight = np.repeat(kernel[:, :, None, None], channels, axis=3)
    return Linear(weight, np.zeros(channels), window, channels)


def ordered(output: Term) -> list[Term]:
    """The terms that ``output`` needs, each after its inputs."""
    needs, waiting = {}, [output]
    while waiting:
        if (term := waiting.pop()) not in needs:
            needs[term] = term.inputs
            waiting += term.inputs
    return list(TopologicalSorter(needs).static_order())
