"""The layers of a quantised graph, written one at a time from values."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sqnet.graph.activations import Activation, Curve
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.graph.ops import Constant, Copy, Linear, MaxPool, MeanPool, Op, Shape
from sqnet.graph.quantised import Arithmetic, Layer
from sqnet.graph.requantise import Requantise
from sqnet.graph.tables import MAX_PLAIN_ENTRIES
from sqnet.importer.quantised.fitting import fitted
from sqnet.importer.quantised.grids import Quantiser
from sqnet.importer.quantised.unquantised import FINER_BITS, FUNCTION_BITS, fine, holding, live_span
from sqnet.importer.quantised.values import Total, Value, is_same


class Layers(Arithmetic):
    def __init__(self, input_shape: Shape, input_format: Format) -> None:
        # How the host rounds is no concern of the layers that pass this format on.
        self.formats: dict[str, Format] = {INPUT: replace(input_format, ties="up", narrow=False)}
        self.rounding = "nearest"
        self.shapes = {INPUT: input_shape}
        self.layers: dict[str, Layer] = {}
        #: What the source calls each layer.
        self.origins: dict[str, str] = {}
        self._counts = Counter[str]()
        self._quantised: dict[tuple[Value, Quantiser], Value] = {}

    def value(self, name: str) -> Value:
        """What a layer's codes stand for."""
        fmt, shape = self.formats[name], self.shapes[name]
        least, most = (np.full(shape.channels, end) for end in (fmt.min, fmt.max))
        total = Total(None, (name,), shape, least, most, self.origins.get(name, ""))
        return Value.of(total, fmt.step, -fmt.step * fmt.zero)

    def add(self, layer: Layer, origin: str) -> Value:
        """Append ``layer`` under a name of its own."""
        shape = layer.op.shape(*(self.shapes[name] for name in layer.inputs))
        stem = _stem(layer, shape)
        self._counts[stem] += 1
        name = f"{stem}{self._counts[stem]}"
        self.layers[name] = replace(layer, name=name)
        self.formats[name], self.shapes[name], self.origins[name] = layer.out, shape, origin
        return self.value(name)

    def constant(self, codes: np.ndarray, step: np.ndarray, origin: str) -> Value:
        word = Format.holding(int(codes.min()), int(codes.max()), 0)
        stored = self.add(Layer("", Constant(codes), (), out=word), origin)
        return Value.of(stored.total, step, 0)

    def moved(self, x: Value, op: Op, origin: str) -> Value:
        """A stored value through an operator that only moves it."""
        total = self.add(Layer("", op, (x.layer,), out=self.formats[x.layer]), origin).total
        channels = total.shape.channels
        return Value.of(total, x.scale[:channels], x.shift[:channels])

    def stored(self, x: Value) -> Value:
        """``x`` as a line of some layer's codes."""
        return x if x.is_stored else self.on_grid(x)

    def uniform(self, x: Value) -> Value:
        """``x`` stored, with the same line in every channel."""
        return x if x.is_stored and x.is_uniform else self.on_grid(x)

    def is_centred(self, x: Value) -> bool:
        """Whether ``x`` is stored so that its format's zero point is the value zero."""
        return x.is_stored and np.allclose(x.shift, -x.scale * self.formats[x.layer].zero, 1e-9, 0)

    def centred(self, x: Value) -> Value:
        """As padding and products need it."""
        return x if self.is_centred(x) else self.on_grid(x)

    def on_grid(self, x: Value) -> Value:
        """``x`` stored, uniform and centred: exactly if a grid can hold it, or else finely."""
        return self.quantised(x, holding(x))

    def result(self, x: Value) -> str:
        """The layer whose codes the host decodes to ``x``."""
        x = self.on_grid(x)
        fmt = self.formats[x.layer]
        if x.layer == INPUT or not np.allclose(x.scale, fmt.step, 1e-12, 0):
            same = Requantise.narrowing(0, replace(fmt, frac=0), "floor")
            out = Quantiser.of(fmt.min, fmt.max, float(x.scale[0]), fmt.zero).grid
            return self.finished(x.total, same, out, np.zeros(1, np.int64)).layer
        return x.layer

    def quantised(self, x: Value, quantiser: Quantiser) -> Value:
        if (x, quantiser) not in self._quantised:
            unmoved = replace(x, moves=())
            y = (self._curved if x.function else self._requantised)(unmoved, quantiser)
            for op, origin in x.moves:
                y = self.moved(y, op, origin)
            self._quantised[x, quantiser] = y
        return self._quantised[x, quantiser]

    def looked_up(self, name: str, table: np.ndarray, grid: Format, function: str) -> Value:
        """A layer that gives ``table``'s code for each code of the layer ``name``."""
        return self._activated(name, tabulated(function, self.formats[name], grid, table), grid)

    def finished(self, total: Total, rule: Requantise, out: Format, bias: np.ndarray) -> Value:
        """The layer that applies ``rule`` to ``total + bias``."""
        layer = Layer("", total.op or Copy(), total.inputs, out=out, requantise=rule)
        if isinstance(total.op, Linear):
            assert total.weights
            frac = self.formats[total.inputs[0]].frac + total.weights.word.frac
            layer = replace(
                layer,
                op=replace(total.op, bias=bias),
                weight_format=total.weights.word,
                bias_format=Format.holding(min(int(bias.min()), -1), int(bias.max()), frac),
            )
        else:
            layer = replace(layer, requantise=replace(rule, bias=rule.bias + int(bias[0])))
        return self.add(layer, total.origin)

    def _activated(self, name: str, activation: Activation, out: Format) -> Value:
        layer = Layer("", Copy(), (name,), activation, out=out, pre=self.formats[name])
        return self.add(layer, activation.name)

    def _requantised(self, x: Value, quantiser: Quantiser) -> Value:
        if not (is_same(x.floor) and is_same(x.ceiling)):
            return self._requantised(self._clipped_by_channel(x), quantiser)
        low, high = quantiser.codes(np.array([x.floor[0], x.ceiling[0]])).tolist()
        quantiser, total = replace(quantiser, low=low, high=high), x.total
        if self._changes_nothing(x, quantiser):
            if total.op is None:
                return Value.of(total, x.scale, x.shift)
            return self.add(Layer("", total.op, total.inputs, out=quantiser.grid), total.origin)
        rule, bias = fitted(x, quantiser)
        return self.finished(total, rule, quantiser.grid, bias)

    def _changes_nothing(self, x: Value, quantiser: Quantiser) -> bool:
        """Whether every total is on the grid already, so that no requantiser is needed."""
        grid, total = quantiser.grid, x.total
        if total.op is not None:
            same_words = all(self.formats[name] == grid for name in total.inputs)
            if not (total.op.moves_values and same_words):
                return False
        zero = self.formats[total.inputs[0]].zero
        least, most = total.least.min() - zero + grid.zero, total.most.max() - zero + grid.zero
        return (
            np.allclose(x.scale, grid.step, 1e-12, 0)
            and np.allclose(x.shift, -grid.step * zero, 1e-12, 1e-9 * grid.step)
            and quantiser.low <= least
            and most <= quantiser.high
        )

    def _clipped_by_channel(self, x: Value) -> Value:
        """A ReLU and then a line for each channel: the ReLU's result is stored first."""
        limit = np.where(np.isfinite(x.floor), x.floor, x.ceiling)
        span = np.where(np.isfinite(x.floor), x.ceiling, x.floor) - limit
        span = np.where(np.isinf(span), np.sign(span), span)
        live = np.isfinite(limit) & (span != 0)
        limit, span = np.where(live, limit, x.at(np.zeros(1))), np.where(live, span, 0)
        gain = np.divide(1, span, out=np.zeros_like(span), where=live)
        top = 1 if np.isfinite(x.ceiling - x.floor).any() else np.inf
        inner = Value.of(x.total, x.scale * gain, (x.shift - limit) * gain).clipped(0, top)
        return self.on_grid(inner).affine(span, limit)

    def _curved(self, x: Value, quantiser: Quantiser) -> Value:
        assert x.function
        function, before = x.function, replace(x, function=None)
        if x.fits_a_table:
            codes = np.arange(x.total.least[0], x.total.most[0] + 1)
            table = quantiser.codes(x.at(codes[:, None])[:, 0])
            return self.looked_up(x.layer, table, quantiser.grid, function.name)

        # A table's entries are few, so they cover only the span in which the result changes.
        least, most = live_span(function, quantiser, *before.bounds())
        z = self.quantised(before.clipped(least, most), fine(least, most))
        pre = self.formats[z.layer]
        knots = np.linspace(pre.min, pre.max + 1, 4 * MAX_PLAIN_ENTRIES + 1)
        ends = quantiser.grid.decode(np.array([quantiser.low - 1, quantiser.high + 1]))
        results = function.apply(z.at(knots[:, None])[:, 0]).clip(*ends)
        curve = Activation("curve", curve=Curve(function.name, pre.decode(knots), results))
        # A table may stray by a share of its own step, so that step is far finer than the grid's.
        if quantiser.grid.bits >= FUNCTION_BITS:
            return self._activated(z.layer, curve, quantiser.grid)
        y = self._activated(
            z.layer, curve, fine(ends[0], ends[1], quantiser.grid.bits + FINER_BITS).grid
        )
        return self._requantised(y, quantiser)


def tabulated(name: str, pre: Format, out: Format, table: np.ndarray) -> Activation:
    """The function that has ``table``'s code of ``out`` for each code of ``pre``."""
    codes = np.arange(pre.min, pre.max + 1)
    return Activation("curve", curve=Curve(name, pre.decode(codes), out.decode(table)))


def _stem(layer: Layer, shape: Shape) -> str:
    match layer.op:
        case Linear():
            return "dense" if shape.pixels == 1 else "conv"
        case MaxPool() | MeanPool():
            return "pool"
        case Copy() if layer.activation:
            return "act"
    return type(layer.op).__name__.lower()
