"""The host's share of a model: choosing columns, filling in missing values, and scaling."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqnet.graph.ops import Concat
from sqnet.importer.net import Net
from sqnet.importer.rearranging import picked
from sqnet.importer.refusals import UnsupportedError
from sqnet.importer.terms import Affine, Fill, Input, Missing, Pick, Term, ordered

#: What is left of a shift, relatively, when it is taken off again in floating point.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Column:
    """One of the graph's inputs, as the host makes it from the source's column ``place``."""

    place: int
    #: What stands for a missing value.
    fill: float | None = None
    #: A number that marks a value as missing, beside NaN.
    missing: float | None = None
    #: Whether the input is not the value, but 1 where that is missing.
    indicator: bool = False

    def feature(self, names: Any) -> dict[str, Any]:
        """As `Reader.columns` holds it."""
        given = {"name": names and names[self.place], "fill": self.fill, "missing": self.missing}
        feature = {key: value for key, value in given.items() if value is not None}
        return {"number": self.place + 1, **feature} | (
            {"indicator": True} if self.indicator else {}
        )


@dataclass(frozen=True, eq=False)
class Host:
    """It makes the ``columns``, and then computes ``(x - offset) * scale``."""

    offset: np.ndarray | None = None
    scale: np.ndarray | None = None
    #: None where the graph takes the source's own channels.
    columns: list[Column] | None = None
    source_columns: int | None = None


@dataclass(frozen=True, eq=False)
class _Scaled:
    """A term that is ``columns * scale + shift``."""

    columns: list[Column]
    scale: np.ndarray
    shift: np.ndarray


def leave_to_host(net: Net) -> Host:
    """Take imputers and scalers off the start of ``net``, through any choice or join of columns."""
    (source,) = net.having(Input)
    known = _scaled_columns(net, source)
    last = [term for term in known if any(user not in known for user in net.users[term])]
    columns = given = known[source].columns
    if source.shape.pixels == 1:
        used = dict.fromkeys(column for term in last for column in known[term].columns)
        columns = sorted(used, key=lambda column: (column.indicator, column.place))
    places = {column: place for place, column in enumerate(columns)}
    chosen = {term: np.array([places[column] for column in known[term].columns]) for term in last}

    # Where a column is scaled in several ways, the host takes the earliest, and layers the rest.
    scale, offset = np.ones(len(columns)), np.zeros(len(columns))
    for term in reversed(last):
        gain = np.where(known[term].scale == 0, 1, known[term].scale)
        scale[chosen[term]], offset[chosen[term]] = gain, -known[term].shift / gain
    scaled = Term(Input(), [], source.shape._replace(channels=len(columns)))
    for term in reversed(last):
        wanted, taken = known[term], chosen[term]
        shift = wanted.shift + wanted.scale * offset[taken]
        shift[np.abs(shift) <= _ROUNDING * np.abs(wanted.shift)] = 0
        rest, made = Affine(wanted.scale / scale[taken], shift), picked(scaled, taken, term.origin)
        net.replace(term, made if rest.is_identity else made.then(rest, term.origin))

    host = Host() if Affine(scale, offset).is_identity else Host(offset, scale)
    return host if columns == given else replace(host, columns=columns, source_columns=len(given))


def _scaled_columns(net: Net, source: Term) -> dict[Term, _Scaled]:
    count = source.shape.channels
    known = {source: _Scaled(list(map(Column, range(count))), np.ones(count), np.zeros(count))}
    for term in ordered(net.output):
        follows = bool(term.inputs) and all(x in known for x in term.inputs)
        if isinstance(term.op, Fill | Missing) and not (follows and term.shape.pixels == 1):
            raise UnsupportedError([(term.origin, "only scalers may come before an imputer")])
        if not follows:
            continue
        parts = [known[x] for x in term.inputs]
        x = parts[0]
        match term.op:
            case Fill():
                known[term] = _filled(x, term.op)
            case Missing():
                marks = _raw(x, term.op.marker)
                columns = [
                    Column(column.place, missing=mark, indicator=True)
                    for column, mark in zip(x.columns, marks, strict=True)
                ]
                known[term] = _Scaled(columns, np.ones(len(columns)), np.zeros(len(columns)))
            case Pick(taps=taps, pointwise=True):
                known[term] = _Scaled([x.columns[i] for i in taps], x.scale[taps], x.shift[taps])
            case Affine(per_channel=True):
                scale, shift = term.op.channels(term.shape.channels)
                known[term] = _Scaled(x.columns, x.scale * scale, x.shift * scale + shift)
            case Concat():
                known[term] = _Scaled(
                    [column for part in parts for column in part.columns],
                    np.concatenate([part.scale for part in parts]),
                    np.concatenate([part.shift for part in parts]),
                )
    return known


def _raw(x: _Scaled, values: Any) -> list[float | None]:
    """``values`` in the source's own units, with None for NaN."""
    return [None if np.isnan(raw) else raw for raw in ((values - x.shift) / x.scale).tolist()]


def _filled(x: _Scaled, imputer: Fill) -> _Scaled:
    triples = zip(x.columns, _raw(x, imputer.values), _raw(x, imputer.marker), strict=True)
    # A column that an earlier imputer has filled has no gaps left.
    columns = [
        Column(column.place, fill, mark) if column == Column(column.place) else column
        for column, fill, mark in triples
    ]
    return replace(x, columns=columns)
