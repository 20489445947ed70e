"""The quantised graph: the one description that the golden model and the hardware both follow.

Each layer forms an exact *total* (`Arithmetic.total`) from its inputs' codes, then finishes it:

- no activation, or ReLU: requantise the total to ``out``, within ReLU's floor and ceiling;
- step: 1 where the total is above zero, narrowed to ``out``;
- the rest: requantise the total to ``pre``, apply the function exactly (sigmoid, tanh and curves
  by `Layer.table`), and narrow to ``out``.

Operators act on codes as they are, and pad with the zero point; only `Mul` subtracts zero points.
Whoever builds a graph with zero points folds the rest into biases and requantisers.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import assert_never

import numpy as np

from sqnet.graph import tables
from sqnet.graph.errors import InputError
from sqnet.graph.formats import MAX_EXACT_BITS, Format, Rounding
from sqnet.graph.network import INPUT, Graph, Node
from sqnet.graph.ops import (
    Add,
    Concat,
    Constant,
    Copy,
    Linear,
    MaxPool,
    MeanPool,
    Mul,
    Unfold,
    Upsample,
)
from sqnet.graph.outputs import Classes
from sqnet.graph.requantise import Requantise

#: Activations that read the total itself, and so have no ``pre`` format.
DIRECT_ACTIVATIONS = ("relu", "step")
#: The widest tensor or weight.
MAX_BITS = 32
#: The widest ``pre`` format, whose square must stay exact.
MAX_PRE_BITS = 26


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer(Node):
    """A node with formats. A `Linear` op holds int64 codes of the two parameter formats."""

    out: Format
    pre: Format | None = None
    weight_format: Format | None = None
    #: Its ``frac`` is at most the total's, so that a bias aligns by a left shift.
    bias_format: Format | None = None
    #: Takes the total to ``pre`` or ``out``. None where moving the binary point does that.
    requantise: Requantise | None = None

    @cached_property
    def table(self) -> tables.Table | None:
        """The activation's table, if it has one."""
        if not (self.activation and self.pre):
            return None
        if self.activation.curve:
            return tables.curve_table(self.activation.curve, self.pre, self.out)
        if self.activation.kind in ("sigmoid", "tanh"):
            return tables.table(self.activation.kind, self.pre, self.out)
        return None


class Arithmetic:
    """What follows for a layer from the formats of the tensors before it."""

    formats: Mapping[str, Format]
    rounding: Rounding

    def __init__(self, formats: Mapping[str, Format], rounding: Rounding) -> None:
        self.formats, self.rounding = formats, rounding

    def total_frac(self, layer: Layer) -> int:
        fracs = [self.formats[name].frac for name in layer.inputs]
        match layer.op:
            case Linear():
                assert layer.weight_format
                return fracs[0] + layer.weight_format.frac
            case MeanPool(divisor=divisor):
                return fracs[0] + divisor.bit_length() - 1
            case Mul():
                return sum(fracs)
            case Add() | MaxPool() | Copy() | Concat() | Upsample() | Unfold():
                return max(fracs)
            case Constant():
                return layer.out.frac
            case op:
                assert_never(op)

    def input_factors(self, layer: Layer) -> list[int]:
        """What each input's codes are multiplied by in an `Add` or a `Concat`."""
        frac = self.total_frac(layer)
        factors = layer.op.factors if isinstance(layer.op, Add) else [1] * len(layer.inputs)
        pairs = zip(factors, layer.inputs, strict=True)
        return [factor << (frac - self.formats[name].frac) for factor, name in pairs]

    def requantiser(self, layer: Layer) -> Requantise:
        """What takes ``layer``'s total to its ``pre`` or else its ``out``, ReLU included."""
        if layer.requantise:
            return layer.requantise
        rule = Requantise.narrowing(self.total_frac(layer), layer.pre or layer.out, self.rounding)
        if not (layer.activation and layer.activation.kind == "relu"):
            return rule
        if layer.activation.ceiling is None:
            return replace(rule, low=0)
        half = 0.5 if self.rounding == "nearest" else 0
        ceiling = math.floor(layer.activation.ceiling / layer.out.step + half)
        return replace(rule, low=0, high=min(rule.high, ceiling))

    def bias_shift(self, layer: Layer) -> int:
        """The left shift that aligns a `Linear` layer's bias codes with its total."""
        assert layer.bias_format
        return self.total_frac(layer) - layer.bias_format.frac

    def total(self, layer: Layer, *, constant: bool = False) -> Format:
        """The format that holds ``layer``'s total for any input."""
        return Format.holding(*self.total_range(layer, constant=constant), self.total_frac(layer))

    def total_range(self, layer: Layer, *, constant: bool = False) -> tuple[int, int]:
        """The least and greatest total.

        They cover any weights of the layer's formats, or with ``constant`` only those it has.
        """
        ranges = [(self.formats[name].min, self.formats[name].max) for name in layer.inputs]
        match layer.op:
            case Linear(weight=weight, bias=bias) if constant:
                least, most = ranges[0]
                columns = weight.reshape(-1, len(bias))
                up = np.maximum(columns, 0).sum(axis=0).astype(object)
                down = np.minimum(columns, 0).sum(axis=0).astype(object)
                aligned = bias.astype(object) << self.bias_shift(layer)
                return min(up * least + down * most + aligned), max(
                    up * most + down * least + aligned
                )
            case Linear(fan_in=terms):
                assert layer.weight_format and layer.bias_format
                low, high = product_range(self.formats[layer.inputs[0]], layer.weight_format)
                bias_format, shift = layer.bias_format, self.bias_shift(layer)
                return low * terms + (bias_format.min << shift), high * terms + (
                    bias_format.max << shift
                )
            case MeanPool(fan_in=terms):
                return ranges[0][0] * terms, ranges[0][1] * terms
            case Mul():
                zeros = [self.formats[name].zero for name in layer.inputs]
                corners = [(a - zeros[0]) * (b - zeros[1]) for a in ranges[0] for b in ranges[1]]
                return min(corners), max(corners)
            case Add() | Concat():
                pairs = zip(ranges, self.input_factors(layer), strict=True)
                lows, highs = zip(*(sorted((a * k, b * k)) for (a, b), k in pairs), strict=True)
                if isinstance(layer.op, Add):
                    return sum(lows), sum(highs)
                return min(lows), max(highs)
            case MaxPool() | Copy() | Upsample() | Unfold():
                return ranges[0]
            case Constant():
                return layer.out.min, layer.out.max
            case op:
                assert_never(op)

    def check(self, layer: Layer) -> None:
        """Refuse a layer that could not be computed exactly."""
        try:
            self._check(layer)
        except InputError as error:
            raise InputError(f"layer {layer.name!r}: {error}") from None

    def _check(self, layer: Layer) -> None:
        limits = ((layer.out, MAX_BITS), (layer.weight_format, MAX_BITS), (layer.pre, MAX_PRE_BITS))
        for fmt, limit in limits:
            if fmt and fmt.bits > limit:
                raise InputError(f"format {fmt} is wider than the limit of {limit} bits")
        indirect = bool(layer.activation and layer.activation.kind not in DIRECT_ACTIVATIONS)
        if indirect != (layer.pre is not None):
            raise InputError(f"it {'needs a' if indirect else 'takes no'} pre-activation format")
        curved = bool(layer.activation and layer.activation.curve)
        if (
            layer.pre
            and not curved
            and not (layer.pre.signed and abs(layer.pre.frac) <= MAX_PRE_BITS)
        ):
            raise InputError(
                f"pre-activation format {layer.pre} must be signed, "
                f"with its point within {MAX_PRE_BITS} bits"
            )
        if isinstance(layer.op, MeanPool) and layer.op.divisor.bit_count() != 1:
            raise InputError(f"its divisor {layer.op.divisor} is not a power of two")
        if isinstance(layer.op, Linear):
            pairs = ((layer.op.weight, layer.weight_format), (layer.op.bias, layer.bias_format))
            for codes, fmt in pairs:
                if fmt is None or codes.min() < fmt.min or codes.max() > fmt.max:
                    raise InputError(f"its parameters do not fit their format {fmt}")
            if self.bias_shift(layer) < 0:
                raise InputError("its biases have more fraction bits than its sums")
        if (bits := self.total(layer).bits) > MAX_EXACT_BITS:
            raise InputError(
                f"its sums need {bits} bits, past the limit of {MAX_EXACT_BITS}; use shorter words"
            )
        if isinstance(layer.op, Constant):
            if layer.op.values.min() < layer.out.min or layer.op.values.max() > layer.out.max:
                raise InputError(f"its values do not fit their format {layer.out}")
        elif layer.requantise:
            self._check_requantiser(layer, layer.requantise)
        else:
            self._check_grids(layer)
        if layer.activation and not curved and not (layer.pre or layer.out).is_plain:
            raise InputError(f"its {layer.activation.kind} needs a plain format")

    def _check_requantiser(self, layer: Layer, rule: Requantise) -> None:
        target = layer.pre or layer.out
        if layer.activation and not layer.pre:
            raise InputError("a requantiser's own limits must stand for its activation")
        if not target.min <= rule.low <= rule.high <= target.max:
            raise InputError(f"its limits {rule.low} and {rule.high} do not fit {target}")
        if (bits := rule.product(*self.total_range(layer)).bits) > MAX_EXACT_BITS:
            raise InputError(f"it needs {bits} bits to requantise, past {MAX_EXACT_BITS}")

    def _check_grids(self, layer: Layer) -> None:
        """Without a requantiser, a scale and a zero point can only pass through unchanged."""
        formats = [layer.pre or layer.out, *(self.formats[name] for name in layer.inputs)]
        if all(fmt.is_plain for fmt in formats):
            return
        if not layer.op.moves_values or len({(f.frac, f.scale, f.zero) for f in formats}) > 1:
            raise InputError("its scales and zero points need a requantiser")


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantGraph(Graph[Layer], Arithmetic):
    input_format: Format
    rounding: Rounding = "nearest"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.input_format.bits > MAX_BITS:
            raise InputError(f"the input may have at most {MAX_BITS} bits")
        formats = {INPUT: self.input_format} | {layer.name: layer.out for layer in self.nodes}
        object.__setattr__(self, "formats", formats)
        for layer in self.nodes:
            self.check(layer)

    @property
    def threshold(self) -> int:
        """The kind's margin in the codes that are decided on.

        Those are the last layer's totals or, where it has a requantiser of its own, the results
        of that: its channels may each have another scale before it.
        """
        layer = self.output
        grid = layer.pre or layer.out
        if not layer.requantise and grid.is_plain:
            grid = self.total(layer)
        is_difference = isinstance(self.kind, Classes) and self.score_count > 1
        return math.floor(self.kind.margin / grid.step) + (0 if is_difference else grid.zero)


def product_range(a: Format, b: Format) -> tuple[int, int]:
    """The least and greatest product of two codes."""
    corners = [x * y for x in (a.min, a.max) for y in (b.min, b.max)]
    return min(corners), max(corners)
