"""Layers joined into passes. A pass reads one tensor through a window and writes one.

Its *head* is a `Linear` on the array, or else a pool or a copy. On the same beats the tail may then
*combine* the head's result with a second tensor, and *reduce* that over the whole image.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from sqnet.graph.formats import Format
from sqnet.graph.ops import Add, Copy, MaxPool, MeanPool, Mul, Shape, Window
from sqnet.graph.quantised import Layer
from sqnet.graph.requantise import Requantise
from sqnet.hdl.engine.plan.lowering import Lowered, unchanged


@dataclass(frozen=True, eq=False)
class Finish:
    """The way from exact totals, from ``least`` to ``most``, to codes of ``out``."""

    least: int
    most: int
    rule: Requantise
    out: Format
    #: None where codes only pass through.
    layer: Layer | None = None

    @classmethod
    def passing(cls, fmt: Format) -> "Finish":
        return cls(fmt.min, fmt.max, unchanged(fmt), fmt)


@dataclass(frozen=True, eq=False)
class Pass:
    head: Layer
    #: Of the head's result.
    shape: Shape
    combine: Layer | None = None
    #: Which of ``combine``'s two inputs comes from the side store.
    side_index: int = 0
    reduce: Layer | None = None

    @property
    def source(self) -> str:
        return self.head.inputs[0]

    @property
    def side(self) -> str | None:
        return self.combine.inputs[self.side_index] if self.combine else None

    @property
    def result(self) -> str:
        return (self.reduce or self.combine or self.head).name


def passes_of(net: Lowered) -> list[Pass]:
    """In an order in which each follows those that it reads."""
    readers = Counter(name for layer in net.layers for name in layer.inputs)
    order = {layer.name: index for index, layer in enumerate(net.layers)}
    passes: dict[str, Pass] = {}

    def is_open(name: str) -> bool:
        """Whether its one reader can join the pass that makes ``name``."""
        return name in passes and readers[name] == 1 and not passes[name].reduce

    def copy_of(name: str) -> Pass:
        fmt = net.formats[name]
        return Pass(
            Layer("", Copy(), (name,), out=fmt, requantise=unchanged(fmt)), net.shapes[name]
        )

    for layer in net.layers:
        shape, first = net.shapes[layer.name], layer.inputs[0]
        if isinstance(layer.op, Add | Mul):
            full = [name for name in layer.inputs if name in order and net.shapes[name] == shape]
            joinable = [name for name in full if is_open(name) and not passes[name].combine]
            streamed = max(joinable or full, key=order.__getitem__)
            base = passes.pop(streamed) if joinable else copy_of(streamed)
            side_index = 1 - layer.inputs.index(streamed)
            passes[layer.name] = replace(base, combine=layer, side_index=side_index)
        elif _pools_everything(layer, net.shapes[first]):
            base = passes.pop(first) if is_open(first) else copy_of(first)
            passes[layer.name] = replace(base, reduce=layer)
        else:
            passes[layer.name] = Pass(layer, shape)
    return list(passes.values())


def finish_of(net: Lowered, layer: Layer, *, constant: bool) -> Finish:
    """With ``constant``, totals need only cover the weights that ``layer`` has now."""
    least, most = net.total_range(layer, constant=constant or layer.name in net.helpers)
    rule = net.requantiser(layer)
    if layer.activation and layer.activation.kind == "step":
        # Any total above zero is shifted past the code for 1, and saturates to it.
        one = Requantise.narrowing(0, layer.out, net.rounding)
        shift, offset = int(one.shift[0]), int(one.offset[0])
        code = min((1 + offset) >> shift if shift > 0 else 1 << -shift, layer.out.max)
        rule = replace(unchanged(layer.out), shift=np.array([-layer.out.bits]), low=0, high=code)
    return Finish(int(least), int(most), rule, layer.out, layer)


def _pools_everything(layer: Layer, source: Shape) -> bool:
    if not isinstance(layer.op, MaxPool | MeanPool) or source.pixels == 1:
        return False
    window = layer.op.window
    return window == Window((source.height, source.width), window.stride)
