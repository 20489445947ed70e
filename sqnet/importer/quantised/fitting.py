"""The bias and the requantiser that take a value's totals to a quantiser's codes."""

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.requantise import Requantise
from sqnet.importer.quantised import rules
from sqnet.importer.quantised.grids import Quantiser, Round
from sqnet.importer.quantised.values import Total, Value, is_same

#: A channel is nearly constant if no weights could move it through this share of its codes.
_LIVELY_SHARE = 1 / 4
#: Whole numbers up to this are exact in float64.
_LARGEST_BIAS = 2.0**52
#: A bias that noise has left this short of a whole number is that number.
_BIAS_NOISE = 1e-3


def fitted(x: Value, quantiser: Quantiser) -> tuple[Requantise, np.ndarray]:
    """The rule, and the bias that is added before it. ``quantiser``'s limits stand for ``x``'s."""
    grid = quantiser.grid
    slope, start = x.scale / grid.step, x.shift / grid.step
    # Rounding may differ on the two sides of zero, so the bias puts zero where the source has it.
    from_zero = start + grid.zero if quantiser.zero_first else start
    wanted = np.divide(from_zero, slope, out=np.zeros_like(slope), where=slope != 0)
    wanted = np.floor(wanted.clip(-_LARGEST_BIAS, _LARGEST_BIAS) + _BIAS_NOISE).astype(np.int64)
    share = np.abs(slope) / max(quantiser.high - quantiser.low, 1)
    bias, least, most = _biased(x.total, wanted, share)

    if kernel := quantiser.kernel:

        def by_kernel(totals: np.ndarray) -> np.ndarray:
            # A transposed convolution's channels are those of several pixels in turn.
            rows = (totals + (wanted - bias)).reshape(-1, len(kernel.slope))
            return kernel.codes(rows).reshape(totals.shape)

        slope = np.resize(kernel.slope, len(bias))
        if exact := rules.shortest_rule(by_kernel, least, most, slope, quantiser):
            return exact, bias
        raise InputError("no requantiser rounds all of its sums as the source does")

    def staircase(totals: np.ndarray) -> np.ndarray:
        return quantiser.codes(x.at(totals - bias))

    nearest = rules.nearest_rule(slope, start - slope * bias, quantiser, x.total.bits + 1)
    if not nearest.multiplies:
        return nearest, bias
    shortest = rules.shortest_rule(staircase, least, most, slope, quantiser) or nearest
    # A source that sends ties to even works in float32, and is no more exact than the nearest rule.
    if quantiser.rounding is Round.TIES_EVEN:
        return min(nearest, shortest, key=rules.multiplier_bits), bias
    return shortest, bias


def _biased(
    total: Total, wanted: np.ndarray, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of the ``wanted`` bias to add, and the biased totals that a rule must suit.

    The rest of a bias that outweighs every total is left to the rule's offset. ``share`` is how
    much of the result's range one total is.
    """
    if total.weights is None:
        # Only a layer with weights has a bias for each channel.
        shared = wanted if is_same(wanted) else np.zeros_like(wanted)
        bias = shared.clip(-total.most.max() - 1, -total.least.min())
        return bias, total.least + bias, total.most + bias
    # A lively channel's rule suits any weights of the word, so that others can be reloaded.
    reach = total.weights.reach
    lively = (share * reach >= _LIVELY_SHARE) & (np.abs(wanted) <= reach)
    bias = np.where(lively, wanted, wanted.clip(-total.most - 1, -total.least))
    least = np.where(lively, -2 * reach, total.least + bias)
    return bias, least, np.where(lively, 2 * reach, total.most + bias)
