"""What is known of a quantised source's tensors beyond their values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.importer.operators import Call
from sqnet.importer.operators.elementwise import affine
from sqnet.importer.quantised.grids import Codes, Quantiser
from sqnet.importer.tensors import Tensor, is_uniform
from sqnet.importer.terms import Affine, Term

#: A scale and a shift, which broadcast against one of the source's tensors.
Line = tuple[Any, Any]
SAME: Line = (1, 0)


@dataclass(frozen=True, eq=False)
class Rounded:
    """A tensor of the source that is a line of the term ``by``, which lies on a grid."""

    by: Term
    #: For each of its elements, the place in the term.
    index: np.ndarray
    #: From the term's values to the tensor's.
    after: Line = SAME
    #: Where the source rounds in float: its operand's name, and the line to what ``by`` rounds.
    operand: str | None = None
    before: Line = SAME


@dataclass
class Notes:
    """Its tensors are known by their names."""

    constants: dict[str, Codes] = field(default_factory=dict)
    rounded: dict[str, Rounded] = field(default_factory=dict)
    #: The declared format of each weighted node's weights, by the node's origin.
    words: dict[str, Format] = field(default_factory=dict)

    def constant(self, call: Call, codes: np.ndarray, step: Any, word: Format) -> np.ndarray:
        """The values of a node's result that is a quantised constant."""
        codes, steps = np.broadcast_arrays(codes.astype(np.int64), np.asarray(step, float))
        constant = self.constants[call.node.output[0]] = Codes(codes, steps, word)
        return constant.values

    def round(
        self, call: Call, x: Tensor, quantiser: Quantiser, before: Line = SAME, after: Line = SAME
    ) -> Tensor:
        """The result of a node that rounds the data in float."""
        x = on_line(call, x.trimmed, *before)
        by, operand = x.term.then(quantiser, call.origin), call.node.input[0]
        self.rounded[call.node.output[0]] = Rounded(by, x.index, after, operand, before)
        return on_line(call, x.of(by), *after)


def on_line(call: Call, x: Tensor, scale: Any, shift: Any) -> Tensor:
    if not (np.isfinite(scale).all() and np.isfinite(shift).all()):
        raise InputError("its scale is zero, or its constants hold NaN or infinity")
    if Affine(scale, shift).is_identity:
        return x
    return affine(call, x, np.asarray(scale, float), np.asarray(shift, float))


def quantiser_of(
    limits: tuple[int, int], scale: np.ndarray, zero: np.ndarray
) -> tuple[Quantiser, Any]:
    """The quantiser and its unit: 1, or the scales of channels that each have their own."""
    if not is_uniform(zero):
        raise InputError("its channels have different zero points")
    step, units = (float(scale.flat[0]), 1.0) if is_uniform(scale) else (1.0, scale)
    return Quantiser.of(*limits, step, int(zero.flat[0])), units
