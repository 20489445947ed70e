"""Seeded random quantised graphs, built directly, with every feature that the graph has.

Each layer's formats are fitted to sample inputs as it is added, so that values stay lively to the
last layer: neither constant nor all saturated.

    random_quant_graph(7)                               small, of any form
    random_quant_graph(7, size="deep", form="signal")
    random_quant_graph(7, without={"concat", *REQUANTISERS})
    random_quant_graph(7, only=VERSION_1 | {"groups"}, having={"groups"})
"""

import math
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from sqnet.golden import reference
from sqnet.graph.activations import Activation, Curve
from sqnet.graph.errors import InputError
from sqnet.graph.formats import MAX_EXACT_BITS, Format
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
    Shape,
    Unfold,
    Upsample,
    Window,
)
from sqnet.graph.outputs import KINDS as OUTPUT_KINDS
from sqnet.graph.quantised import Arithmetic, Layer, QuantGraph
from sqnet.graph.requantise import Requantise
from sqnet.verification.vectors import noise

SIZES, FORMS = ("small", "deep", "wide"), ("dense", "signal", "image")

#: Every graph has a `Linear`, so that is no feature.
OPERATORS = {"maxpool", "meanpool", "add", "mul", "copy", "concat", "upsample", "unfold"}
OPERATORS |= {"constant", "groups", "depthwise", "dilation", "crop", "factors"}
ACTIVATIONS = {"relu", "leaky_relu", "sigmoid", "tanh", "sqish", "logsqnl"}
ACTIVATIONS |= {"ceiling", "prelu", "step", "curve"}
#: ``map`` is a result of several beats.
OUTPUTS = {"classes", "multilabel", "values", "map", "threshold"}
#: The others need ``requantise``. ``per_channel`` is on a `Linear`, ``channel_scale`` on the rest.
REQUANTISERS = {"requantise", "zero_point", "per_channel", "channel_scale"}
REQUANTISERS |= {"two_offsets", "ties_to_even"}
WORDS = {"bipolar", "tiny_words", "floor"}
FEATURES = frozenset(OPERATORS | ACTIVATIONS | OUTPUTS | REQUANTISERS | WORDS)
VERSION_1 = frozenset(
    {"maxpool", "meanpool", "add", "mul", "copy", "classes", "floor"}
    | {"relu", "leaky_relu", "sigmoid", "tanh", "sqish", "logsqnl"}
)

SAMPLES = 12
#: The most values in a tensor and multiply-accumulates in a layer, which keep simulations short.
LIMITS = {"small": (600, 8_000), "deep": (400, 4_000), "wide": (6_000, 120_000)}
CURVES = {
    "gelu": lambda x: x / 2 * (1 + np.tanh(0.8 * (x + 0.045 * x**3))),
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "abs": np.abs,
}


def random_quant_graph(seed, *, size="small", form=None, only=FEATURES, without=(), having=()):
    """A graph that has ``only`` those features, less ``without``, and has all of ``having``."""
    assert {*only, *without, *having} <= FEATURES, "an unknown feature"
    allowed = set(only) - set(without)
    for attempt in range(3000):
        rng = np.random.default_rng([seed, attempt])
        try:
            graph = _Drawing(rng, size, form, allowed, set(having)).graph()
        except InputError:
            continue
        if set(having) <= features_of(graph) <= allowed:
            return graph
    raise AssertionError(f"no {size} graph has {set(having)} among {allowed}")


def features_of(graph):
    found = {
        graph.kind.name: True,
        "map": graph.output_shape.pixels > 1,
        "threshold": graph.kind.margin != 0,
        "floor": graph.rounding == "floor",
        "zero_point": any(fmt.zero for fmt in graph.formats.values()),
        "tiny_words": any(fmt.bits < 3 for fmt in graph.formats.values()),
    }
    features = {name for name, present in found.items() if present}
    return features.union(*map(_layer_features, graph.nodes)) & FEATURES


def _layer_features(layer):
    op, activation, rule = layer.op, layer.activation, layer.requantise
    found = {type(op).__name__.lower(): True}
    if window := getattr(op, "window", None):
        found |= {"dilation": window.extent != window.kernel, "crop": min(window.pads) < 0}
    if isinstance(op, Linear):
        found["depthwise" if op.weight.shape[2] == 1 else "groups"] = op.groups > 1
        found["bipolar"] = layer.weight_format.bipolar
    if isinstance(op, Add):
        found["factors"] = op.factors != (1, 1)
    if activation and isinstance(activation.slope, tuple):
        found["prelu"] = True
    elif activation:
        found["ceiling" if activation.ceiling else activation.kind] = True
    if rule:
        found |= {"requantise": True, "ties_to_even": rule.ties_to_even}
        found["two_offsets"] = rule.offset_below is not None
        found["per_channel" if isinstance(op, Linear) else "channel_scale"] = len(rule.shift) > 1
    return {name for name, present in found.items() if present}


@cache
def _curve(name):
    return Curve.sampled(name, CURVES[name])


class _Drawing:
    """One graph in the making. A draw that comes to nothing raises `InputError`."""

    def __init__(self, rng, size, form, allowed, wanted):
        self.rng, self.size, self.allowed, self.wanted = rng, size, allowed, wanted
        self.form = form or self.pick("dense", "dense", "signal", "image", "image", "image")
        self.requantised = bool(wanted & REQUANTISERS) or self.may("requantise", 0.4)
        self.word = self.pick(None, 8) if not self.requantised else self.pick(None, 8, 8)
        self.rounding = "floor" if self.may("floor", 0.35) else "nearest"
        self.layers, self.numbers = [], count(1)
        shape, fmt = self.input_shape(), self.free_format(self.bits(), affine=self.requantised)
        self.formats, self.shapes = {INPUT: fmt}, {INPUT: shape}
        self.arithmetic = Arithmetic(self.formats, self.rounding)
        passing = Layer("copy", Copy(), (INPUT,), out=fmt)
        inputs = QuantGraph(shape, (passing,), OUTPUT_KINDS["values"], input_format=fmt)
        self.codes = {INPUT: noise(inputs, SAMPLES, rng)}

    # Draws

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, *options):
        return options[self.between(0, len(options) - 1)]

    def chance(self, share):
        return self.rng.random() < share

    def may(self, feature, share):
        return feature in self.allowed and self.chance(0.7 if feature in self.wanted else share)

    def among(self, names):
        """One of the ``names`` that are allowed or no features, the wanted ones more often."""
        usable = [name for name in names if name in self.allowed or name not in FEATURES]
        return self.pick(*usable, *[name for name in usable if name in self.wanted] * 4)

    def bits(self):
        if self.may("tiny_words", 0.04):
            return self.between(1, 2)
        return self.word or self.between(4, 18)

    def channels(self):
        if self.size != "wide":
            return self.between(1, 7) if self.size == "small" else self.between(2, 6)
        return self.between(24, 96) if self.form == "dense" else self.between(6, 40)

    def input_shape(self):
        wide = self.size == "wide"
        if self.form == "dense":
            return Shape(1, 1, self.between(20, 120) if wide else self.between(1, 12))
        channels = self.between(1, 8 if wide else 3)
        if self.form == "signal":
            return Shape(1, self.between(60, 300) if wide else self.between(4, 24), channels)
        if wide:
            return Shape(self.between(3, 10), self.between(12, 48), channels)
        return Shape(self.between(2, 8), self.between(2, 10), channels)

    def free_format(self, bits, *, affine):
        """A format for values of a few units, for a tensor whose scale may be chosen."""
        fmt = Format(bits, bits - self.between(2, 3), signed=self.chance(0.75))
        if not affine:
            return fmt
        zero = 0
        if self.may("zero_point", 0.7):
            zero = self.pick(fmt.min, self.between(fmt.min, (fmt.min + fmt.max) // 2 + 1))
        return replace(fmt, frac=0, scale=fmt.step * self.rng.uniform(0.6, 1.4), zero=zero)

    def window(self, shape, *, same=False):
        """With ``same`` it keeps the size, and otherwise may stride, pad unevenly and crop."""
        if self.form == "dense":
            return Window()
        axes = [self.axis(size, same) for size in shape[:2]]
        if self.form == "signal":
            axes[0] = (1, 1, 0, 0, 1)
        kernel, stride, before, after, dilation = zip(*axes, strict=True)
        return Window(kernel, stride, before + after, dilation)

    def axis(self, size, same):
        kernel = self.pick(1, 3, 3, 5) if same else self.between(1, min(size + 1, 5))
        dilation = self.between(2, 3) if kernel > 1 and self.may("dilation", 0.15) else 1
        reach = (kernel - 1) * dilation
        if same:
            before = self.pick(reach // 2, reach // 2, reach)
            return kernel, 1, before, reach - before, dilation
        pads = [self.between(0, reach), self.between(0, reach)]
        if size > 3 and self.may("crop", 0.1):
            pads[self.between(0, 1)] = -self.between(1, 2)
        return kernel, self.pick(1, 1, 2, 2, 3), *pads, dilation

    def activation(self, channels):
        match name := self.among(["none", "none", "none", "relu", "relu", *sorted(ACTIVATIONS)]):
            case "none":
                return None
            case "ceiling":
                return Activation("relu", ceiling=self.pick(1.0, 1.5, 2.3))
            case "leaky_relu":
                return Activation(name, self.pick(0.125, 0.3, 0.01))
            case "prelu":
                slopes = self.rng.uniform(-0.4, 1.2, channels)
                return Activation("leaky_relu", tuple(slopes.tolist()))
            case "curve":
                return Activation(name, curve=_curve(self.pick(*CURVES)))
        return Activation(name)

    # Layers

    def add(self, op, *inputs, activation="any", **parameter_formats):
        """Add a layer with formats that suit its totals, and give its name."""
        shape = op.shape(*(self.shapes[name] for name in inputs))
        most_values, most_macs = LIMITS[self.size]
        if shape.size > most_values or op.macs(shape) > most_macs:
            raise InputError("too large")
        if activation == "any":
            usual = not op.moves_values or isinstance(op, Copy)
            activation = self.activation(shape.channels) if usual or self.chance(0.2) else None
        name, source = f"{type(op).__name__.lower()}{next(self.numbers)}", self.formats[inputs[0]]
        layer = Layer(name, op, inputs, activation, out=source, **parameter_formats)
        totals = reference.total(self.arithmetic, layer, *(self.codes[x] for x in inputs))

        sources = {self.formats[x] for x in inputs}
        plain = all(fmt.is_plain for fmt in sources)
        may_keep_format = op.moves_values and not activation and len(sources) == 1
        if not may_keep_format or self.chance(0.2):
            requantised = not plain or (self.requantised and self.chance(0.75))
            finished = self.with_requantiser if requantised else self.with_binary_point
            layer = finished(layer, totals)
        self.arithmetic.check(layer)
        codes = reference.finish(self.arithmetic, layer, totals)
        if (codes != codes[0]).mean() < 0.12:
            raise InputError("its values hardly depend on the input")
        self.keep(layer, shape, codes)
        return name

    def keep(self, layer, shape, codes):
        self.layers.append(layer)
        self.shapes[layer.name], self.formats[layer.name] = shape, layer.out
        self.codes[layer.name] = codes

    def fitted(self, values, bits, *, signed):
        """A plain format at which the largest few of ``values`` may saturate."""
        largest = max(np.quantile(np.abs(values), 0.97), 2.0**-8)
        magnitude_bits = bits - 1 if signed else bits
        return Format(bits, magnitude_bits - math.ceil(math.log2(largest)), signed)

    def with_binary_point(self, layer, totals):
        values = totals * 2.0 ** -self.arithmetic.total_frac(layer)
        kind = layer.activation.kind if layer.activation else None
        if kind == "step":
            return replace(layer, out=self.pick(Format(1, 0, signed=False), Format(4, 2)))
        if kind in (None, "relu"):
            signed = kind is None or self.chance(0.3)
            return replace(layer, out=self.fitted(values, self.bits(), signed=signed))
        pre = self.fitted(values, max(self.bits(), 4), signed=True)
        return self.with_output(replace(layer, pre=pre), values)

    def with_output(self, layer, values):
        """Choose the format after an activation of ``values``."""
        match layer.activation.kind:
            case "sigmoid" | "logsqnl":
                return replace(layer, out=self.fitted([1], self.bits(), signed=self.chance(0.2)))
            case "tanh":
                return replace(layer, out=self.fitted([1], self.bits(), signed=True))
            case "curve" if layer.requantise:
                return replace(layer, out=self.free_format(self.bits(), affine=True))
        return replace(layer, out=self.fitted(values, self.bits(), signed=True))

    def with_requantiser(self, layer, totals):
        activation = layer.activation
        if activation and activation.kind not in ("relu", "step"):
            pre = self.free_format(max(self.bits(), 4), affine=activation.kind == "curve")
            pre = pre if activation.kind == "curve" else replace(pre, signed=True)
            layer = replace(layer, pre=pre, requantise=self.requantiser(layer, totals, pre))
            return self.with_output(layer, [pre.max * pre.step])
        out = self.free_format(self.bits(), affine=self.chance(0.85))
        rule = self.requantiser(layer, totals, out)
        if activation:  # The limits stand for a ReLU, with or without a ceiling.
            high = self.pick(out.max, self.between((out.zero + out.max + 1) // 2, out.max))
            rule = replace(rule, low=out.zero, high=high)
        return replace(layer, activation=None, out=out, requantise=rule)

    def requantiser(self, layer, totals, target):
        linear = isinstance(layer.op, Linear)
        bias = 0 if linear or self.chance(0.3) else -int(np.median(totals))
        spread = max(np.quantile(np.abs(totals + bias), 0.95), 1)
        apart = self.may("per_channel", 0.7) if linear else self.may("channel_scale", 0.1)
        gains = self.rng.uniform(0.5, 1.3, totals.shape[-1] if apart else 1)
        gains *= max(target.max - target.zero, 1) / spread

        # Ties are common only with short multipliers.
        even = self.may("ties_to_even", 0.25)
        room = MAX_EXACT_BITS - 2 - self.arithmetic.total(layer).bits
        bits = min(self.pick(1, 2, 3) if even else self.pick(1, 4, 12, 17, 31, 31), max(room, 1))
        fraction, exponent = np.frexp(gains)
        multiplier, shift = (fraction * 2**bits).astype(np.int64), bits - exponent.astype(np.int64)
        half = (1 << np.maximum(shift, 0)) >> 1
        offset, below = half, None
        if not even and self.may("two_offsets", 0.4):
            below = np.maximum(half - 1, 0)
            if bits == 31 and shift.min() > 31:  # LiteRT's two roundings.
                offset, below = half + (1 << 30), half - (1 << 30)
        elif not even and self.chance(0.2):
            offset = np.zeros_like(half)
        limits = {"low": target.min, "high": target.max, "zero": target.zero}
        return Requantise(
            multiplier, shift, offset, **limits, bias=bias, offset_below=below, ties_to_even=even
        )

    def linear(self, x, outputs, window=None, groups=1, activation="any"):
        window, source = window or Window(), self.formats[x]
        shape = (*window.kernel, self.shapes[x].channels // groups, outputs)
        if math.prod(shape) * window.slide(self.shapes[x], 1).pixels > LIMITS[self.size][1]:
            raise InputError("too large")
        if self.may("bipolar", 0.05):
            fmt, weight = Format(2, 0, bipolar=True), self.rng.choice([-1, 1], shape)
        else:
            fmt = Format(max(self.bits(), 2), 0)
            weight = np.rint(self.rng.normal(0, fmt.max / 2, shape)).clip(fmt.min, fmt.max)
        op = Linear(weight.astype(np.int64), np.zeros(outputs, np.int64), window, groups)
        formats = {"weight_format": fmt, "bias_format": Format(2, source.frac)}
        unbiased = Layer("", op, (x,), out=source, **formats)
        sums = reference.total(self.arithmetic, unbiased, self.codes[x]).reshape(-1, outputs)

        # Totals are centred, and a unit or two wide, where every activation does something.
        spread = max(sums.std(axis=0).mean(), 1)
        bias = np.rint(self.rng.normal(0, spread / 3, outputs) - sums.mean(axis=0)).astype(np.int64)
        if source.is_plain:
            fmt = replace(fmt, frac=round(math.log2(spread)) - source.frac - self.between(0, 1))
        needed = Format.holding(int(bias.min()), int(bias.max()), 0).bits + 1
        dropped = max(needed - self.pick(32, 32, 16, 8), 0)
        bias_format = Format(needed - dropped, source.frac + fmt.frac - dropped)
        op = replace(op, bias=bias >> dropped)
        return self.add(op, x, activation=activation, weight_format=fmt, bias_format=bias_format)

    def constant(self, like):
        height, width, channels = self.shapes[like]
        shape = Shape(*self.pick((height, width), (1, 1)), self.pick(channels, 1))
        fmt = replace(self.formats[like], signed=True, zero=0)
        values = self.rng.integers(fmt.min, fmt.max + 1, shape)
        layer = Layer(f"constant{next(self.numbers)}", Constant(values), (), out=fmt)
        self.keep(layer, shape, reference.total(self.arithmetic, layer))
        return layer.name

    def mean(self, x, window):
        return self.add(MeanPool(window, 1 << round(math.log2(window.area))), x)

    def whole(self, x):
        return Window(self.shapes[x][:2])

    def combine(self, op, x, y):
        if isinstance(op, Add) and self.may("factors", 0.3):
            op = Add((self.pick(1, 2, 3, 37, 1021), self.pick(-1, 1, 5, 29, 700)))
        return self.add(op, *self.pick((x, y), (y, x)))

    def partner(self, x, *, channels=None):
        """A tensor of ``x``'s height and width: an earlier one, for a long skip, or a new one."""
        shape = self.shapes[x]
        earlier = [
            name
            for name, other in self.shapes.items()
            if other[:2] == shape[:2] and channels in (None, other.channels)
            if name != x and not name.startswith("constant")
        ]
        if earlier and self.chance(0.5):
            return self.pick(*earlier)
        return self.linear(x, channels or self.channels(), self.window(shape, same=True))

    # Blocks

    def block(self, x):
        shape = self.shapes[x]
        kinds = ["same", "same", "add", "add", "mul", "copy", "concat", "constant"]
        kinds += ["groups", "depthwise"]
        if self.form != "dense":
            kinds += ["window", "window", "maxpool", "meanpool", "upsample", "unfold", "excite"]
        match self.among(kinds):
            case "same":
                return self.linear(x, self.channels(), self.window(shape, same=True))
            case "window":
                return self.linear(x, self.channels(), self.window(shape))
            case "groups":
                groups = self.between(2, 3)
                if shape.channels % groups or shape.channels == groups:
                    x = self.linear(x, groups * max(self.channels() // groups, 2))
                outputs = groups * max(self.channels() // groups, 1)
                return self.linear(x, outputs, self.window(shape), groups)
            case "depthwise":
                window = self.window(shape, same=self.chance(0.6))
                window = self.pick(*[window] * 6, Window(), self.whole(x))
                return self.linear(x, shape.channels * self.pick(1, 1, 2), window, shape.channels)
            case "add":
                channels = self.pick(*[shape.channels] * 5, 1)
                return self.combine(Add(), x, self.partner(x, channels=channels))
            case "mul":
                channels = self.pick(shape.channels, shape.channels, 1)
                other = x if self.chance(0.1) else self.partner(x, channels=channels)
                return self.combine(Mul(), x, other)
            case "excite":
                gate = self.linear(self.mean(x, self.whole(x)), self.pick(*[shape.channels] * 4, 1))
                return self.combine(self.pick(Mul(), Mul(), Add()), x, gate)
            case "constant":
                return self.combine(self.pick(Add(), Mul()), x, self.constant(x))
            case "copy":
                return self.add(Copy(), x)
            case "concat":
                parts = [x, *(self.partner(x) for _ in range(self.pick(1, 1, 2)))]
                if self.chance(0.1):
                    parts.append(x)
                return self.add(Concat(), *self.rng.permutation(parts).tolist())
            case "maxpool":
                return self.add(MaxPool(self.window(shape)), x)
            case "meanpool" if self.chance(0.2):  # How importers pad, shift and crop.
                pads = [self.between(-1 if "crop" in self.allowed else 0, 2) for _ in range(4)]
                if self.form == "signal":
                    pads[0] = pads[2] = 0
                return self.mean(x, Window(stride=(1, self.between(1, 2)), pads=tuple(pads)))
            case "meanpool":
                return self.mean(x, self.window(shape))
            case "upsample":
                return self.add(Upsample(self.factors()), x)
            case "unfold" if self.chance(0.15):
                return self.add(Unfold((1, shape.channels)), x)
            case "unfold":
                rows, columns = factors = self.factors()
                window = self.pick(self.window(shape), self.window(shape), self.whole(x))
                x = self.linear(x, rows * columns * self.between(1, 4), window)
                return self.add(Unfold(factors), x)

    def factors(self):
        if self.form == "signal":
            return 1, self.between(2, 4)
        return self.pick((2, 2), (2, 2), (1, 2), (2, 1), (3, 2), (2, 3))

    def ending(self, x, kind):
        if kind == "values" and self.shapes[x].pixels > 1 and self.may("map", 0.7):
            return x
        if self.shapes[x].pixels > 1:
            match self.among(["flatten", "maxpool", "meanpool", "meanpool"]):
                case "maxpool":
                    x = self.add(MaxPool(self.whole(x)), x)
                case "meanpool":
                    x = self.mean(x, self.whole(x))
        if self.shapes[x].pixels == 1 and self.chance(0.2):
            return x
        most = 24 if self.size == "wide" else 6
        return self.linear(x, self.pick(1, 2, 2, self.between(3, most)), self.whole(x))

    def attempt(self, step, *arguments):
        """``step``, drawn again until it works."""
        kept = len(self.layers)
        for _ in range(12):
            try:
                name = step(*arguments)
                if self.layers and _features_within(self.layers[kept:], self.allowed):
                    return name
            except InputError:
                pass
            for layer in self.layers[kept:]:
                del self.shapes[layer.name], self.formats[layer.name]
            del self.layers[kept:]
        raise InputError("no layer suits")

    def graph(self):
        blocks = {"small": (1, 3), "deep": (7, 16), "wide": (2, 4)}[self.size]
        x = INPUT
        for _ in range(self.between(*blocks)):
            x = self.attempt(self.block, x)
        kind = self.among(["classes", "classes", "multilabel", "values", "values"])
        self.attempt(self.ending, x, kind)
        if not any(isinstance(layer.op, Linear) for layer in self.layers):
            raise InputError("it has no weights")
        graph = QuantGraph(
            self.shapes[INPUT],
            tuple(self.layers),
            OUTPUT_KINDS[kind],
            input_format=self.formats[INPUT],
            rounding=self.rounding,
        )
        decides_by_margin = kind == "multilabel" or (kind == "classes" and graph.class_count == 2)
        if decides_by_margin and self.may("threshold", 0.5):
            return replace(graph, kind=replace(graph.kind, margin=self.rng.uniform(-0.6, 0.6)))
        return graph


def _features_within(layers, allowed):
    return all(_layer_features(layer) & FEATURES <= allowed for layer in layers)
