"""Scaling the input's channels on the host, so that one format suits them all.

A table may hold hundreds of thousands beside ones. The model's scaler takes the change and the
first weights undo it, so no score changes.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT
from sqnet.quantiser.calibration import Calibration
from sqnet.quantiser.rewriting import Route, per_weight, with_ops
from sqnet.quantiser.scaling import carry, fill
from sqnet.quantiser.widths import Choice, LayerFormats

#: An input is left as it is unless scaling cuts its own or its weights' rounding noise this much.
WORTHWHILE = 4
#: Scaled values reach at most this share of ±`RANGE`, which leaves room for new samples.
FILLED, RANGE = 2 / 3, 8
#: A channel counts as having at least this share of the strongest one's effect.
FAINTEST = 2.0**-8


def conditioned(
    calibration: Calibration, given: Choice, entries: dict[str, LayerFormats]
) -> Iterator[Calibration]:
    """The ways to feed the model that are worth trying, the least changed first."""
    route = Route.of(calibration.model.graph, INPUT)
    if route is None:
        yield calibration
        return
    fixed = given if isinstance(given, Format) else None
    centre = _centre(calibration, route, fixed)
    gain = _gain(calibration, route, centre, fixed.decode(fixed.max + 1) if fixed else RANGE)
    if not fixed:
        before = _noise(calibration, route, np.ones_like(gain), np.zeros_like(centre))
        worthwhile = (before > WORTHWHILE * _noise(calibration, route, gain, centre)).any()
        yield _scaled(calibration, route, gain, centre) if worthwhile else calibration
        return

    # The binary points are given, and what the first weights cannot hold goes into the scaler.
    fills = [fill(read, entries[name].weights) for name, read in route.read_sizes().items()]
    least = np.max(fills, axis=0)
    if calibration.model.scale is None or least.max() <= 1:
        yield calibration
    else:
        yield _scaled(calibration, route, np.maximum(least, 1), np.zeros_like(centre))
    if any(isinstance(entries[name].weights, Format) for name in route.readers):
        yield _scaled(calibration, route, np.maximum(least, gain), centre)


def _centre(calibration: Calibration, route: Route, fixed: Format | None) -> np.ndarray:
    """Each channel's mean, where biases can put that back; else zeros."""
    spread = calibration.totals[INPUT]
    padded = any(max(op.window.pads) > 0 for op, _ in route.readers.values())
    if padded or len(route.channels) > 1 or (fixed and not fixed.signed):
        return np.zeros_like(spread.mean)
    return spread.mean.clip(spread.low, spread.high)


def _gain(calibration: Calibration, route: Route, centre: np.ndarray, top: float) -> np.ndarray:
    """Gains that share each channel's effect evenly between its values and its weights."""
    spread = calibration.totals[INPUT]
    peak = np.maximum(spread.high - centre, centre - spread.low)
    read = route.read_size()
    varies = peak > 0
    # The gains are stored, and exact peaks would give away the most extreme patients' values.
    peak[varies] = 2 ** np.ceil(np.log2(peak[varies]))
    strongest = (peak * read).max() or 1
    share = np.maximum(peak * read / strongest, FAINTEST)
    # A channel that never varied gets the largest weights that fit, and so the widest range.
    gain = np.where(read > 0, read / strongest, 1.0)
    gain[varies] = np.sqrt(share[varies]) / peak[varies]
    return gain * FILLED * top


def _noise(
    calibration: Calibration, route: Route, gain: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """What rounding the input, and rounding its weights, adds to the first sums, in proportion.

    Each one's step is set by its largest member, and multiplies every member of the other.
    """
    spread = calibration.totals[INPUT].scaled(gain, centre)
    read = route.read_size() / gain
    deviation = spread.values.std(axis=0)
    return np.array(
        [spread.peak.max() * np.linalg.norm(read), read.max() * np.linalg.norm(deviation)]
    )


def _scaled(
    calibration: Calibration, route: Route, gain: np.ndarray, centre: np.ndarray
) -> Calibration:
    """The calibration of the same model, fed ``(x - centre) * gain``."""
    carried = carry(calibration, route, gain)
    model = carried.model
    scale = np.ones_like(gain) if model.scale is None else model.scale
    offset = np.zeros_like(gain) if model.offset is None else model.offset
    offset = offset + centre / np.where(scale == 0, 1, scale)
    graph = model.graph
    if centre.any():
        ops = {}
        for name, (op, _) in route.readers.items():
            bias = op.bias + (op.weight * per_weight(op, centre)).sum(axis=(0, 1, 2))
            ops[name] = replace(op, weight=op.weight / per_weight(op, gain), bias=bias)
        graph = with_ops(graph, ops)
    return replace(
        carried,
        model=replace(model, graph=graph, offset=offset, scale=scale * gain),
        x=(calibration.x - centre) * gain,
        totals=carried.totals | {INPUT: calibration.totals[INPUT].scaled(gain, centre)},
    )
