"""Counts of values that saturation changed."""

import numpy as np

from sqnet.golden.floating import activate
from sqnet.graph.formats import Format
from sqnet.graph.quantised import Arithmetic, Layer


def clipped_inputs(x: np.ndarray, fmt: Format) -> int:
    """How many floats lie more than a step outside ``fmt``."""
    return int(np.count_nonzero((x > fmt.decode(fmt.max + 1)) | (x < fmt.decode(fmt.min - 1))))


def clipped_outputs(graph: Arithmetic, layer: Layer, total: np.ndarray, codes: np.ndarray) -> int:
    """How many of a layer's output ``codes`` miss the activation of ``total`` by saturating.

    A sigmoid's input that saturates where the curve is flat changes nothing, and does not count.
    Nor do the limits of a layer that came quantised, which are part of its function.
    """
    if layer.requantise or not (layer.out.is_plain and (layer.pre or layer.out).is_plain):
        return 0
    step, out = 2.0 ** -graph.total_frac(layer), layer.out
    suspect = codes == out.max
    if out.signed or not (layer.activation and layer.activation.kind == "relu"):
        suspect |= codes == out.min
    tolerance = out.step
    if pre := layer.pre:
        suspect |= np.abs(total) > pre.max * pre.step / step
        tolerance += 2 * pre.step
    # Whole pixels, since a slope may depend on the channel.
    pixels = np.unique(np.flatnonzero(suspect) // codes.shape[-1])
    total, codes, suspect = (a.reshape(-1, a.shape[-1])[pixels] for a in (total, codes, suspect))
    missed = np.abs(activate(layer.activation, total * step) - codes * out.step) > tolerance
    return int(np.count_nonzero(missed & suspect))
