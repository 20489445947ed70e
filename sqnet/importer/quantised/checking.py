"""A quantised import is run beside its source, and every rounded tensor is compared.

A source that computes in float32 may round a near tie either way. Each layer is therefore given the
source's own codes, so that one such code cannot set off others.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from sqnet.golden import fixed
from sqnet.graph.errors import InputError
from sqnet.graph.network import INPUT, Model
from sqnet.graph.quantised import QuantGraph
from sqnet.importer.quantised.grids import Quantiser
from sqnet.importer.quantised.nodes import Rounded
from sqnet.importer.quantised.rules import MAX_STEPS
from sqnet.importer.quantised.values import Value

#: A value this close to a tie, in steps, may go either way.
_TIE_MARGIN = 0.02
#: The same, as a share of the tensor's largest value, for float32's sums.
_SUM_NOISE = 2e-5
#: The same for a tensor that is left in float, or is too wide for a table to have every code.
_FLOAT_TOLERANCE = 2e-3
#: A source may round its probabilities to 8 bits, and work them out as coarsely.
_SOFTMAX_TOLERANCE = 0.01
_SPREADS_TO_TRY = 8
_SAMPLES, _MACS_TO_SPEND = 8, 3 * 10**7


@dataclass(frozen=True, eq=False)
class Witness:
    """One of the source's tensors, and the layer that must give it."""

    tensor: str
    rounded: Rounded
    layer: str
    #: What the layer's codes stand for.
    value: Value


def trial_inputs(model: Model, spread: float) -> np.ndarray:
    """Raw samples whose codes lie about ``spread`` from zero, and as many that fill a grid."""
    graph = model.graph
    assert isinstance(graph, QuantGraph)
    count = np.clip(_MACS_TO_SPEND // (sum(map(graph.macs, graph.nodes)) + 1), 2, _SAMPLES)
    rng, fmt, size = np.random.default_rng(0), graph.input_format, (count // 2, *graph.input_shape)
    reach = _SPREADS_TO_TRY * spread
    wide = rng.uniform(max(fmt.min - 1, fmt.zero - reach), min(fmt.max + 1, fmt.zero + reach), size)
    codes = np.concatenate([wide, fmt.zero + rng.normal(size=size) * spread])
    x = fmt.decode(codes) / (1 if model.scale is None else model.scale)
    return (x + (0 if model.offset is None else model.offset)).astype(np.float32)


def check(
    model: Model,
    x: np.ndarray,
    witnesses: list[Witness],
    tensors: Mapping[str, np.ndarray],
    runtime: str,
) -> np.ndarray:
    """``tensors`` are the source's, by name, for the raw samples ``x``. Gives the last codes."""
    graph = model.graph
    assert isinstance(graph, QuantGraph)
    codes = {INPUT: fixed.encode(model.standardise(x), graph.input_format)}
    for layer in (None, *graph.nodes):
        name = layer.name if layer else INPUT
        if layer:
            inputs = (codes[source] for source in layer.inputs)
            codes[name] = fixed.step(graph, layer, *inputs)[1].astype(np.int64)
        for witness in witnesses:
            if witness.layer == name:
                _agree(codes[name].reshape(len(x), -1), witness, tensors, runtime)
    return codes[graph.output.name].reshape(len(x), -1)


def check_result(model: Model, codes: np.ndarray, theirs: np.ndarray, runtime: str) -> None:
    """``theirs`` is the source's output, perhaps left in float or put through a softmax."""
    graph = model.graph
    assert isinstance(graph, QuantGraph)
    values = graph.output.out.decode(codes).reshape(len(codes), -1, graph.score_count)
    allowed = _FLOAT_TOLERANCE * np.abs(values).max() + graph.output.out.step / 2**8
    if model.softmax:
        values, allowed = softmax(values, axis=2), _SOFTMAX_TOLERANCE
    ours = model.in_source_layout(values.reshape(len(codes), -1)).reshape(len(codes), -1)
    # Of two classes with one score, the source may give the other's score too.
    theirs = theirs.reshape(len(codes), -1)[:, -ours.shape[1] :]
    if not (error := np.abs(theirs - ours).max()) <= allowed:
        raise _differs(runtime, f"by {error:.3g} in its result")


def _agree(
    codes: np.ndarray, witness: Witness, tensors: Mapping[str, np.ndarray], runtime: str
) -> None:
    """Make the (samples, values) ``codes`` the source's, if they are wherever they must be."""
    rounded, value = witness.rounded, witness.value
    index = rounded.index
    shape, channels = (len(codes), *index.shape), index % len(value.scale)
    values = (tensors[witness.tensor].reshape(shape) - rounded.after[1]) / rounded.after[0]
    theirs = np.rint((values - value.shift[channels]) / value.scale[channels])
    allowed: Any = 0
    if rounded.operand:
        quantiser: Quantiser = rounded.by.op
        operand = tensors[rounded.operand].reshape(shape) * rounded.before[0] + rounded.before[1]
        short = quantiser.high - quantiser.low < MAX_STEPS
        noise = (_SUM_NOISE if short else _FLOAT_TOLERANCE) * np.abs(operand).max()
        margin = _TIE_MARGIN * quantiser.grid.step + noise
        allowed = quantiser.codes(operand + margin) - quantiser.codes(operand - margin)
    error = np.abs(theirs - codes[:, index])
    if wrong := np.count_nonzero(~(error <= allowed)):
        where = f"at {rounded.by.origin}, in {wrong} of {error.size} values"
        raise _differs(runtime, f"{where} by up to {error.max():.0f} steps")
    codes[:, index] = theirs


def _differs(runtime: str, how: str) -> InputError:
    return InputError(
        f"the imported graph differs from {runtime} {how}, so nothing is built from it; "
        "the model uses something that sqnet misreads"
    )
