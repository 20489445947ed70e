"""Small random networks, float and quantised, for tests of every layer of sqnet."""

import numpy as np

from sqnet.data.loading import load
from sqnet.golden import fixed
from sqnet.graph.activations import Activation
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Add, Copy, Linear, MaxPool, MeanPool, Mul, Shape, Window
from sqnet.graph.quantised import Arithmetic
from sqnet.quantiser.calibration import calibrate
from sqnet.quantiser.quantising import quantise
from sqnet.quantiser.widths import Formats, Widths

ACTIVATIONS = [None, Activation("leaky_relu", 0.125), Activation("leaky_relu", 0.3)] + [
    Activation(kind) for kind in ("relu", "relu", "sigmoid", "tanh", "sqish", "logsqnl")
]
RELU, SIGMOID = Activation("relu"), Activation("sigmoid")


class Builder:
    """Adds nodes with random weights; each method returns the new tensor's name."""

    def __init__(self, shape, seed=0):
        self.rng = np.random.default_rng(seed)
        self.shapes, self.nodes = {INPUT: Shape(*shape)}, []

    def add(self, op, *inputs, activation=None):
        name = f"{type(op).__name__.lower()}{len(self.nodes) + 1}"
        self.shapes[name] = op.shape(*(self.shapes[i] for i in inputs))
        self.nodes.append(Node(name, op, inputs, activation))
        return name

    def linear(self, x, outputs, window=None, activation=None):
        window = window or Window()
        size = (*window.kernel, self.shapes[x].channels)
        weight = self.rng.normal(0, (2 / np.prod(size)) ** 0.5, (*size, outputs))
        op = Linear(weight, self.rng.normal(0, 0.2, outputs), window)
        return self.add(op, x, activation=activation)

    def whole(self, x):
        return Window(self.shapes[x][:2])

    def mean(self, x):
        return self.add(MeanPool(self.whole(x), self.shapes[x].pixels), x)

    def graph(self):
        return Graph(self.shapes[INPUT], tuple(self.nodes))


def faa_cnn(height=128, width=128, seed=0, channels=(8, 16, 32)):
    """FAA-CNN's topology with random weights."""
    b, maps, wide = Builder((height, width, 1), seed), [INPUT], channels[-1]
    for count in channels:
        maps.append(b.linear(maps[-1], count, Window.same(3), RELU))
    fused = b.add(Add(), b.linear(maps[1], wide), b.linear(maps[2], wide))
    fused = b.add(Add(), fused, b.linear(maps[3], wide))
    gated = b.add(Mul(), fused, b.linear(fused, wide, activation=SIGMOID))
    b.linear(b.mean(gated), 1, activation=SIGMOID)
    return b.graph()


def mlp(sizes=(30, 5, 2), seed=0):
    b, x = Builder((1, 1, sizes[0]), seed), INPUT
    for size in sizes[1:-1]:
        x = b.linear(x, size, activation=Activation("sqish"))
    b.linear(x, sizes[-1], activation=Activation("logsqnl"))
    return b.graph()


def random_graph(seed, dense=None):
    """Any topology that sqnet takes: strides, uneven pads, pools, skips and gates."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return int(rng.integers(low, high + 1))

    def activation():
        return ACTIVATIONS[between(0, len(ACTIVATIONS) - 1)]

    def window(shape):
        kernel = [between(1, min(size + 1, 5)) for size in shape[:2]]
        pads = [between(0, kernel[i % 2] - 1) for i in range(4)]
        for i in (0, 1):
            pads[i] = max(pads[i], kernel[i] - shape[i] - pads[i + 2])
        return Window(tuple(kernel), (between(1, 2), between(1, 3)), tuple(pads))

    def either_order(op, x, y):
        return b.add(op, *((x, y) if between(0, 1) else (y, x)), activation=activation())

    dense = rng.random() < 0.3 if dense is None else dense
    shape = (1, 1, between(1, 12)) if dense else (between(2, 9), between(2, 11), between(1, 3))
    b, x = Builder(shape, seed), INPUT
    for _ in range(between(0 if dense else 1, 3)):
        shape = b.shapes[x]
        same = None if dense else Window.same(int(rng.choice([1, 3, 3, 5])))
        match between(0, 4 if dense else 9):
            case 0 | 1:
                x = b.linear(x, between(1, 7), same, activation())
            case 2:
                x = either_order(Add(), x, b.linear(x, shape.channels, same, activation()))
            case 3:
                channels = shape.channels if between(0, 1) else 1
                x = either_order(Mul(), x, b.linear(x, channels, same, SIGMOID))
            case 4:
                x = either_order(Mul(), x, b.add(Copy(), x, activation=activation()))
            case 5 | 6:
                x = b.linear(x, between(1, 7), window(shape), activation())
            case 7:
                x = b.add(MaxPool(window(shape)), x)
            case 8:
                sliding = window(shape)
                x = b.add(MeanPool(sliding, sliding.area), x, activation=activation())
            case 9:
                x = either_order(Mul(), x, b.linear(b.mean(x), shape.channels, None, SIGMOID))
    if b.shapes[x].pixels > 1 and (ending := between(0, 3)):
        x = b.add(MaxPool(b.whole(x)), x) if ending == 1 else b.mean(x)
        if not between(0, 4):
            return b.graph()
    b.linear(x, between(1, 5), b.whole(x), activation())
    return b.graph()


def golden_finish(layer, totals, frac, rounding):
    """Golden's output of a lone `Copy` layer whose totals have ``frac`` fraction bits."""
    arithmetic = Arithmetic({name: Format(62, frac) for name in layer.inputs}, rounding)
    return fixed.finish(arithmetic, layer, totals)


def model_of(graph):
    return Model(graph, tuple(map(str, range(graph.class_count))))


def samples_for(graph, count=24, seed=0):
    """Standardised features for a dense graph, pixels from 0 to 1 for any other."""
    rng, shape = np.random.default_rng(seed), (count, *graph.input_shape)
    return rng.normal(size=shape) if graph.is_dense else rng.random(shape)


def quantised(graph, rounding="nearest", **bits):
    """``graph`` at its default word lengths, or at the ``bits`` that `Widths` takes."""
    x = samples_for(graph, 4 if graph.input_shape.pixels > 1024 else 24)
    calibration = calibrate(model := model_of(graph), load((x, None), model=model))
    return quantise(calibration, Widths(**bits, formats=Formats(rounding))).graph


def random_quantised(seed, dense=None):
    """`random_graph` at random word lengths and rounding."""
    rng = np.random.default_rng([seed, 1])
    names = ("input_bits", "weight_bits", "act_bits")
    bits = {name: int(rng.integers(3, 19)) for name in names if rng.random() < 0.7}
    if rng.random() < 0.25:
        bits = dict.fromkeys(names, 8)
    return quantised(random_graph(seed, dense), str(rng.choice(["nearest", "floor"])), **bits)
