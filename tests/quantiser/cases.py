"""Models and data that once lost accuracy without a word."""

import numpy as np

from sqnet.golden import fixed
from sqnet.graph.network import INPUT, Graph, Model, Node
from sqnet.graph.ops import Linear, Shape
from sqnet.graph.outputs import Classes


def dense(weight, bias):
    return Linear(np.asarray(weight, float)[None, None], np.asarray(bias, float))


def linear_model(weight, bias, kind=None):
    weight = np.reshape(weight, (len(weight), -1))
    node = Node("dense1", dense(weight, np.atleast_1d(bias)), (INPUT,))
    graph = Graph(Shape(1, 1, len(weight)), (node,), kind or Classes())
    return Model(graph, tuple(map(str, range(graph.class_count))))


def rare_marker(count, share, seed=0):
    """Standardised rows, of which the ``share`` with a marker are the only positives."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 4))
    marked = rng.permutation(count) < share * count
    deviation = np.sqrt(share * (1 - share))
    x[:, 3] = (marked - share) / deviation
    return linear_model([0.4, -0.2, 0.1, 10 * deviation], -7), x, marked


def decisions(result, x):
    """What a `Quantisation` or a `Design` decides for raw samples."""
    x = x.reshape(len(x), *result.graph.input_shape)
    codes = fixed.encode(result.model.standardise(x), result.graph.input_format)
    return fixed.run(result.graph, codes)[0]
