"""The share of a quantised model that the host computes: the input's scaling and its quantiser."""

from dataclasses import dataclass, replace

import numpy as np

from sqnet.graph.formats import Format
from sqnet.graph.ops import Copy
from sqnet.importer.quantised.grids import Quantiser, Round
from sqnet.importer.terms import Affine, Input, Term

#: For an input that the source leaves in float.
FLOAT_INPUT = Format(24, 12)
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

    fmt = FLOAT_INPUT
    quantiser = users[0].op if users else None
    shared = isinstance(quantiser, Quantiser) and all(term.op == quantiser for term in users)
    if isinstance(quantiser, Quantiser) and shared and (own := _format(quantiser)):
        fmt = own
        done += users
        if quantiser.rounding is Round.FLOOR:
            shift = shift - fmt.step / 2
    offset = -shift / scale
    return Encoding(
        first, done, fmt, offset if offset.any() else None, scale if (scale != 1).any() else None
    )


def _format(quantiser: Quantiser) -> Format | None:
    """The format in which the host's encoding is ``quantiser``, if there is one."""
    if quantiser.rounding not in _TIES or quantiser.kernel:
        return None
    for narrow in (False, True):
        fmt = replace(quantiser.grid, ties=_TIES[quantiser.rounding], narrow=narrow)  # type: ignore[arg-type]
        if fmt.limits == (quantiser.low, quantiser.high):
            return fmt
    return None
