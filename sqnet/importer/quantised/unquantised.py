"""Grids for the tensors that a source leaves in float."""

from dataclasses import replace

import numpy as np

from sqnet.graph.quantised import MAX_BITS
from sqnet.importer.quantised.grids import Quantiser, Round, is_whole
from sqnet.importer.quantised.values import Function, Value, is_same

#: The word of a tensor that the source leaves in float, where no grid holds it exactly.
FLOAT_BITS = 20
#: The same for the result of a table, which is no more exact than this.
FUNCTION_BITS = 16
#: How many bits finer than its totals such a tensor may be.
FINER_BITS = 8
#: The points at which a function is tried, to find its range.
_TRIALS = 1 << 16


def holding(x: Value) -> Quantiser:
    """A grid for all of ``x``'s values."""
    least, most = x.bounds()
    if x.function:
        values = x.function.apply(np.linspace(least, most, _TRIALS))
        return fine(float(values.min()), float(values.max()), FUNCTION_BITS)
    sizes = np.abs(x.scale[x.scale != 0])
    if not len(sizes):
        return fine(least, most)
    numbers = np.concatenate([x.scale, x.shift, x.floor, x.ceiling])
    steps = [float(sizes.min()) / 2**finer for finer in range(FLOAT_BITS)]
    grids = [Quantiser.of(round(least / step), round(most / step), step) for step in steps]
    for quantiser in grids[: FINER_BITS + 1]:
        if is_whole(numbers / quantiser.grid.step) and quantiser.grid.bits <= MAX_BITS:
            return quantiser
    # Where it can, the grid divides the totals' own step, which then takes only a shift.
    fitting = [quantiser for quantiser in grids if quantiser.grid.bits <= FLOAT_BITS]
    if is_same(sizes) and fitting:
        return replace(fitting[-1], rounding=Round.TIES_UP)
    return fine(least, most)


def fine(least: float, most: float, bits: int = FLOAT_BITS) -> Quantiser:
    """A plain grid of about ``bits`` for these values."""
    exponent = int(np.frexp(max(abs(least), abs(most)))[1])
    step = 2.0 ** (exponent - bits + 1)
    top = (1 << (bits - 1)) - 1
    return Quantiser.of(-top - 1 if least < 0 else 0, top, step, rounding=Round.TIES_UP)


def live_span(
    function: Function, quantiser: Quantiser, least: float, most: float
) -> tuple[float, float]:
    """The part of ``least`` to ``most`` beyond which the function's code stays as it is."""
    x = np.linspace(least, most, _TRIALS)
    changes = np.flatnonzero(np.diff(quantiser.codes(function.apply(x))))
    if not len(changes):
        return least, most
    margin = (x[changes[-1] + 1] - x[changes[0]]) / 16
    return max(x[changes[0]] - margin, least), min(x[changes[-1] + 1] + margin, most)
