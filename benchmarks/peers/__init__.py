"""Our networks in other tools' terms, for the benchmarks that run them beside sqnet."""

import numpy as np

from sqnet.golden import fixed
from sqnet.graph.errors import require


def alkaid_program(graph):
    """The same weights, formats and roundings as ``graph``, checked against the golden model."""
    trace = require("alkaid.trace", "adders")

    def fields(fmt):
        return int(fmt.signed), fmt.bits - fmt.frac - fmt.signed, fmt.frac

    def narrow(x, fmt):
        return x.quantize(*fields(fmt), overflow_mode="SAT", round_mode="RND")

    def activate(layer, total):
        if not layer.pre:  # A ReLU's output is unsigned, so saturating applies it.
            return narrow(total, layer.out)
        z = np.maximum(narrow(total, layer.pre), -2)
        if layer.activation.kind == "sqish":
            square = z * z
            return narrow(z + np.where(z < 0, square / 2, square / 32), layer.out)
        z = np.minimum(z, 2)
        return narrow(z / 2 - z * np.abs(z) / 8 + 0.5, layer.out)

    size = graph.input_shape.channels
    x = inputs = trace.FVArray.from_kif(*(np.full(size, n) for n in fields(graph.input_format)))
    for layer in graph.nodes:
        weights = layer.op.weight[0, 0] * layer.weight_format.step
        total = x @ weights + layer.op.bias * layer.bias_format.step
        x = activate(layer, total)
    program = trace.trace(inputs, [_largest(total), *x])

    codes = fixed.encode(np.random.default_rng(0).normal(size=(2000, size)), graph.input_format)
    classes, scores = fixed.run(graph, codes[:, None, None])
    expected = np.column_stack([classes, scores * graph.output.out.step])
    np.testing.assert_array_equal(program.predict(codes * graph.input_format.step), expected)
    return program


def _largest(totals):
    """The class, by the same knock-out as ours."""
    if len(totals) == 2:
        return totals[1] > totals[0]
    field = [(total, total * 0 + index) for index, total in enumerate(totals)]
    while len(field) > 1:
        winners = []
        for (a, i), (b, j) in zip(field[::2], field[1::2], strict=False):
            wins = b > a
            winners.append((wins.msb_mux(b, a), wins.msb_mux(j, i)))
        field = winners + field[2 * len(winners) :]
    return field[0][1]
