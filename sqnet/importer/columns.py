"""The host's share of a model: filling in missing values, and scaling each input channel."""

from dataclasses import dataclass

import numpy as np

from sqnet.graph.ops import Concat
from sqnet.importer.net import Net
from sqnet.importer.rearranging import picked
from sqnet.importer.refusals import UnsupportedError
from sqnet.importer.terms import Affine, Fill, Input, Pick, Term, ordered

#: What is left of a shift, relatively, when it is taken off again in floating point.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Host:
    """It fills in what is missing, and then computes ``(x - offset) * scale``."""

    offset: np.ndarray | None = None
    scale: np.ndarray | None = None
    fills: list[float | None] | None = None


@dataclass(frozen=True, eq=False)
class _Columns:
    """A term that is ``input[..., chosen] * scale + shift``."""

    chosen: np.ndarray
    scale: np.ndarray
    shift: np.ndarray


def leave_to_host(net: Net) -> Host:
    """Take imputers and scalers off the start of ``net``, through any choice or join of columns."""
    (source,) = net.having(Input)
    maps = _column_maps(net, source)
    fills = _fills(net, maps, source.shape.channels)
    last = [term for term in maps if any(user not in maps for user in net.users[term])]
    if source in last:
        for term in net.having(Fill):
            net.replace(term, term.inputs[0])
        return Host(fills=fills)

    # A column that nothing reads gets the scale 0, so that it cannot set the input's range.
    scale, offset = np.zeros((2, source.shape.channels))
    for columns in (maps[term] for term in last):
        gain = np.where(columns.scale == 0, 1, columns.scale)
        scale[columns.chosen], offset[columns.chosen] = gain, -columns.shift / gain
    # Each is rebuilt on a new input, since a rebuilt one may have fed another.
    scaled = Term(Input(), [], source.shape)
    for term in reversed(last):
        columns = maps[term]
        gain = columns.scale / scale[columns.chosen]
        shift = columns.shift + columns.scale * offset[columns.chosen]
        rest = Affine(gain, np.where(np.abs(shift) <= _ROUNDING * np.abs(columns.shift), 0, shift))
        chosen = picked(scaled, columns.chosen, term.origin)
        net.replace(term, chosen if rest.is_identity else chosen.then(rest, term.origin))
    if fills:
        fills = [0.0 if gain == 0 else fill for fill, gain in zip(fills, scale, strict=True)]
    if Affine(scale, offset).is_identity:
        return Host(fills=fills)
    return Host(offset, scale, fills)


def _column_maps(net: Net, source: Term) -> dict[Term, _Columns]:
    count = source.shape.channels
    maps = {source: _Columns(np.arange(count), np.ones(count), np.zeros(count))}
    for term in ordered(net.output):
        if not term.inputs or any(x not in maps for x in term.inputs):
            continue
        parts = [maps[x] for x in term.inputs]
        x = parts[0]
        match term.op:
            case Fill():
                maps[term] = x
            case Pick(taps=taps, pointwise=True):
                maps[term] = _Columns(x.chosen[taps], x.scale[taps], x.shift[taps])
            case Affine(per_channel=True):
                scale, shift = term.op.channels(term.shape.channels)
                maps[term] = _Columns(x.chosen, x.scale * scale, x.shift * scale + shift)
            case Concat():
                fields = zip(*((part.chosen, part.scale, part.shift) for part in parts), strict=True)
                maps[term] = _Columns(*map(np.concatenate, fields))
    return maps


def _fills(net: Net, maps: dict[Term, _Columns], count: int) -> list[float | None] | None:
    """The raw value that stands for a missing one in each column."""
    fills: dict[int, float] = {}
    for term in net.having(Fill):
        if term not in maps:
            raise UnsupportedError([(term.origin, "only scalers may come before an imputer")])
        columns = maps[term]
        raw = (term.op.values - columns.shift) / columns.scale
        for column, value in zip(columns.chosen.tolist(), raw.tolist(), strict=True):
            if not np.isclose(fills.setdefault(column, value), value):
                reason = f"another imputer fills column {column} with another value"
                raise UnsupportedError([(term.origin, reason)])
    return [fills.get(column) for column in range(count)] if fills else None
