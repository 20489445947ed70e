"""The share of a quantised model that the host computes: the input's scaling and its quantiser."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sqnet.graph.formats import Format
from sqnet.graph.ops import Copy, Linear
from sqnet.importer.quantised.grids import Quantiser, Round
from sqnet.importer.terms import Affine, Input, Term

#: For an input that the source leaves in float.
FLOAT_INPUT_BITS = 24
#: Such an input may be this many bits larger than one that just fills the first quantiser.
_HEADROOM = 6
#: A grid is taken to span this many standard deviations of its values.
_SPREADS_IN_A_GRID = 8
_TIES = {Round.TIES_EVEN: "even", Round.TIES_AWAY: "away", Round.TIES_UP: "up", Round.FLOOR: "up"}


@dataclass(frozen=True, eq=False)
class Encoding:
    """The host encodes ``(x - offset) * scale`` in ``format``."""

    input: Term
    #: The terms that it computes. The last ones have the codes of the graph's input.
    terms: list[Term]
    format: Format
    offset: np.ndarray | None
    scale: np.ndarray | None
    #: About how far real inputs lie from the zero point, in codes.
    spread: float


def host_encoding(terms: list[Term]) -> Encoding:
    first = next(term for term in terms if isinstance(term.op, Input))
    done, scale, shift = [first], np.ones(first.shape.channels), np.zeros(first.shape.channels)
    while True:
        users = [term for term in terms if done[-1] in term.inputs]
        op = users[0].op if len(users) == 1 else None
        if isinstance(op, Affine) and op.per_channel and np.all(op.scale):
            scale, shift = (
                scale * np.ravel(op.scale),
                shift * np.ravel(op.scale) + np.ravel(op.shift),
            )
        elif not isinstance(op, Copy):
            break
        done.append(users[0])

    quantiser = users[0].op if users else None
    shared = all(term.op == quantiser for term in users)
    if shared and isinstance(quantiser, Quantiser) and (fmt := _format(quantiser)):
        done += users
        spread = max((fmt.max - fmt.min) / _SPREADS_IN_A_GRID, 1)
        if quantiser.rounding is Round.FLOOR:
            shift = shift - fmt.step / 2
    else:
        span = _useful_span(done[-1], terms)
        fmt = Format(FLOAT_INPUT_BITS, FLOAT_INPUT_BITS - 1 - _HEADROOM - math.frexp(span)[1])
        spread = span / fmt.step / _SPREADS_IN_A_GRID
    offset = -shift / scale if shift.any() else None
    return Encoding(first, done, fmt, offset, scale if (scale != 1).any() else None, spread)


def _useful_span(term: Term, terms: list[Term]) -> float:
    """About the span of ``term`` that fills the first quantiser after it.

    Training fitted that quantiser to the data, so it tells the data's size.
    """
    gain = 1.0
    for user in terms:
        if term not in user.inputs:
            continue
        term = user
        match term.op:
            case Quantiser(grid=grid, low=low, high=high):
                return max(high - low, 1) * grid.step / (gain or 1.0)
            case Linear(weight=weight):
                gain *= float(np.sqrt(np.square(weight, dtype=float).sum(axis=(0, 1, 2)).mean()))
            case Affine(scale=scale):
                gain *= float(np.median(np.abs(scale)))
    return 1.0


def _format(quantiser: Quantiser) -> Format | None:
    """The format in which the host's encoding is ``quantiser``, if there is one."""
    if quantiser.rounding not in _TIES or quantiser.kernel:
        return None
    for narrow in (False, True):
        fmt = replace(quantiser.grid, ties=_TIES[quantiser.rounding], narrow=narrow)  # type: ignore[arg-type]
        if fmt.limits == (quantiser.low, quantiser.high):
            return fmt
    return None
