"""A graph rewritten in the few forms that the engine runs. Every tensor keeps its codes.

The layers added here are *helpers*. Those that move channels are `Linear` layers of zeros and ones.
"""

from dataclasses import replace
from typing import assert_never

import numpy as np

from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import (
    Add,
    Concat,
    Constant,
    Copy,
    Linear,
    MaxPool,
    MeanPool,
    Mul,
    Op,
    Shape,
    Unfold,
    Upsample,
    Window,
)
from sqnet.graph.outputs import Values
from sqnet.graph.quantised import Arithmetic, Layer, QuantGraph
from sqnet.graph.requantise import Requantise
from sqnet.hdl.engine.plan.lanes import ceil_div

#: The most values in a stretch of the input that the intake packs into one pixel.
MAX_PACKED_VALUES = 64
ONE_BIT = Format(1, 0, signed=False)


def unchanged(fmt: Format) -> Requantise:
    """The rule that leaves codes of ``fmt`` as they are."""
    return Requantise(np.array([1]), np.array([0]), np.array([0]), fmt.min, fmt.max)


class Lowered(Arithmetic):
    """``graph`` for a store whose words hold ``word`` channels.

    It has no `Concat`. Each `Unfold` reads whole words, and each `Add` and `Mul` has an operand of
    its own shape that is no `Constant`.
    """

    formats: dict[str, Format]

    def __init__(self, graph: QuantGraph, word: int) -> None:
        super().__init__(dict(graph.formats), graph.rounding)
        self.graph, self._word = graph, word
        self.shapes = dict(graph.shapes)
        self.layers: list[Layer] = []
        self.helpers: set[str] = set()
        self.constants: dict[str, np.ndarray] = {}
        #: For a `Copy` into a wider tensor, the words of zeros that come before it in each pixel.
        self.leading_words: dict[str, int] = {}
        #: The intake stores the pixels under this window, along a row, as one pixel.
        self.packing = Window()
        #: The layer on whose totals, or else requantised codes, the result is decided.
        self.decided = graph.output
        for layer in graph.nodes:
            self._lower(layer)
        if not isinstance(graph.kind, Values) and graph.output.requantise and graph.output.pre:
            self._split_last_activation()

    def _lower(self, layer: Layer) -> None:
        match layer.op:
            case Linear():
                self.layers.append(self._pack_input(layer, layer.op))
            case MaxPool() | MeanPool() | Copy() | Upsample():
                self.layers.append(layer)
            case Add() | Mul():
                self.layers.append(replace(layer, inputs=self._operands(layer)))
            case Concat():
                self.layers.append(self._concat_as_sum(layer))
            case Unfold():
                self.layers.append(replace(layer, inputs=(self._whole_words(layer),)))
            case Constant(values=values):
                self.constants[layer.name] = values
            case op:
                assert_never(op)

    def _pack_input(self, layer: Layer, op: Linear) -> Layer:
        """An input of few channels would leave most of each word empty."""
        window, shape = op.window, self.shapes[INPUT]
        rows, columns = window.kernel
        top, left, bottom, right = window.pads
        alone = self.graph.consumers(INPUT) == [layer] and op.groups == 1
        words, packed = (ceil_div(n * shape.channels, self._word) for n in (1, columns))
        small = window.extent[1] * shape.channels <= MAX_PACKED_VALUES
        if not (alone and small and min(left, right) >= 0 and packed < columns * words):
            return layer
        self.packing = Window(
            (1, columns), (1, window.stride[1]), (0, left, 0, right), (1, window.dilation[1])
        )
        self.shapes[INPUT] = self.packing.slide(shape, columns * shape.channels)
        down = Window(
            (rows, 1), (window.stride[0], 1), (top, 0, bottom, 0), (window.dilation[0], 1)
        )
        weight = op.weight.reshape(rows, 1, columns * shape.channels, -1)
        return replace(layer, op=Linear(weight, op.bias, down))

    def _operands(self, layer: Layer) -> tuple[str, ...]:
        """One operand streams through the tail, and the other waits in the side store."""
        shape, names = self.shapes[layer.name], list(layer.inputs)
        streams = [name not in self.constants and self.shapes[name] == shape for name in names]
        if not any(streams):
            gate = 1 if names[0] in self.constants else 0
            names[gate] = self._broadcast(names[gate], shape)
        # Only the tail writes the side store.
        return tuple(self._helper(Copy(), name) if name == INPUT else name for name in names)

    def _broadcast(self, name: str, shape: Shape) -> str:
        if self.shapes[name].channels != shape.channels:
            name = self._move_channels(name, np.ones((1, shape.channels), np.int64))
        if self.shapes[name].pixels != shape.pixels:
            name = self._helper(Upsample((shape.height, shape.width)), name)
        return name

    def _concat_as_sum(self, layer: Layer) -> Layer:
        """Each part goes to its own channels, among zeros, and these are added."""
        channels, first, placed = self.shapes[layer.name].channels, 0, []
        for name in layer.inputs:
            placed.append(self._place(name, first, channels))
            first += self.shapes[name].channels
        joined = placed[0]
        for count, name in enumerate(placed[1:-1], 2):
            so_far = replace(layer, inputs=layer.inputs[:count])
            joined = self._helper(Add(), joined, name, out=self.total(so_far))
        return replace(layer, op=Add(), inputs=(joined, placed[-1]))

    def _place(self, name: str, first: int, channels: int) -> str:
        """Whole words are only copied. Other parts go through the array."""
        count = self.shapes[name].channels
        if first % self._word or (count % self._word and first + count < channels):
            return self._move_channels(name, np.eye(count, channels, first, np.int64))
        placed = self._helper(Copy(), name)
        self.shapes[placed] = self.shapes[name]._replace(channels=channels)
        self.leading_words[placed] = first // self._word
        return placed

    def _whole_words(self, layer: Layer) -> str:
        """An `Unfold`'s input, with each of its future pixels beginning a word."""
        (name,), channels = layer.inputs, self.shapes[layer.name].channels
        if channels % self._word == 0:
            return self._helper(Copy(), name) if name == INPUT else name
        pixels = self.shapes[name].channels // channels
        padded = np.eye(channels, ceil_div(channels, self._word) * self._word, dtype=np.int64)
        return self._move_channels(name, np.tile(padded, pixels), groups=pixels)

    def _split_last_activation(self) -> None:
        """The decision needs the requantised codes, before an activation limits them."""
        layer = self.layers.pop()
        assert layer.pre
        name = self._new_name(layer.name)
        self.decided = replace(layer, name=name, activation=None, pre=None, out=layer.pre)
        self.formats[name], self.shapes[name] = layer.pre, self.shapes[layer.name]
        activation = replace(layer, op=Copy(), inputs=(name,), requantise=unchanged(layer.pre))
        self.layers += [self.decided, activation]

    def _move_channels(self, name: str, matrix: np.ndarray, groups: int = 1) -> str:
        bias = np.zeros(matrix.shape[1], np.int64)
        return self._helper(Linear(matrix[None, None], bias, groups=groups), name)

    def _helper(self, op: Op, *inputs: str, out: Format | None = None) -> str:
        name, out = self._new_name(inputs[0]), out or self.formats[inputs[0]]
        layer = Layer(name, op, inputs, out=out, requantise=unchanged(out))
        if isinstance(op, Linear):
            layer = replace(layer, weight_format=ONE_BIT, bias_format=Format(1, out.frac))
        self.layers.append(layer)
        self.helpers.add(name)
        self.formats[name] = out
        self.shapes[name] = op.shape(*(self.shapes[source] for source in inputs))
        return name

    def _new_name(self, name: str) -> str:
        while name in self.shapes:
            name += "'"
        return name
