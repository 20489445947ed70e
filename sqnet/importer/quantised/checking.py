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
from sqnet.importer.quantised.notes import Rounded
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
class Check:
    model: Model
    #: The model's graph before its layers were merged, which has a layer for each rounding.
    graph: QuantGraph
    #: By the names of the source's tensors: how each is rounded, and the layer that must give it.
    witnesses: Mapping[str, tuple[Rounded, Value]]
    runtime: str

    @property
    def tensors(self) -> set[str]:
        """The names of those that it needs of the source."""
        operands = (rounded.operand for rounded, _ in self.witnesses.values())
        return {*self.witnesses, *filter(None, operands)}

    def inputs(self, spread: float) -> np.ndarray:
        """Raw samples whose codes lie about ``spread`` from zero, and as many that fill a grid."""
        graph, fmt, rng = self.graph, self.graph.input_format, np.random.default_rng(0)
        count = np.clip(_MACS_TO_SPEND // (sum(map(graph.macs, graph.nodes)) + 1), 2, _SAMPLES)
        size, reach = (count // 2, *graph.input_shape), _SPREADS_TO_TRY * spread
        ends = max(fmt.min - 1, fmt.zero - reach), min(fmt.max + 1, fmt.zero + reach)
        x = fmt.decode(
            np.concatenate([rng.uniform(*ends, size), rng.normal(fmt.zero, spread, size)])
        )
        if self.model.scale is not None:
            x = x / self.model.scale
        if self.model.offset is not None:
            x = x + self.model.offset
        return x.astype(np.float32)

    def run(
        self, x: np.ndarray, tensors: Mapping[str, np.ndarray], result: np.ndarray | None
    ) -> None:
        """``tensors`` and ``result`` are the source's (samples, values) for the samples ``x``."""
        graph, final = self.graph, self.model.graph
        assert isinstance(final, QuantGraph)
        codes = {INPUT: fixed.encode(self.model.standardise(x), graph.input_format)}
        if not np.array_equal(fixed.run(graph, codes[INPUT])[1], fixed.run(final, codes[INPUT])[1]):
            raise self._differs("once its layers are merged")

        self._follow_source(INPUT, codes[INPUT], tensors)
        for layer in graph.nodes:
            out = fixed.step(graph, layer, *(codes[name] for name in layer.inputs))[1]
            codes[layer.name] = out.astype(np.int64, order="C")
            self._follow_source(layer.name, codes[layer.name], tensors)
        if result is not None:
            self._compare_result(codes[graph.output.name], result)

    def _follow_source(
        self, layer: str, out: np.ndarray, tensors: Mapping[str, np.ndarray]
    ) -> None:
        """Make a layer's codes the source's, if they are already wherever they must be."""
        codes = out.reshape(len(out), -1)
        for name, (rounded, value) in self.witnesses.items():
            if value.layer != layer:
                continue
            index = rounded.index
            shape, channels = (len(codes), *index.shape), index % len(value.scale)
            values = (tensors[name].reshape(shape) - rounded.after[1]) / rounded.after[0]
            theirs = np.rint((values - value.shift[channels]) / value.scale[channels])
            allowed: Any = 0
            if rounded.operand:
                operand = tensors[rounded.operand].reshape(shape)
                allowed = _doubt(rounded.by.op, operand * rounded.before[0] + rounded.before[1])
            error = np.abs(theirs - codes[:, index])
            if wrong := np.count_nonzero(~(error <= allowed)):
                where = f"at {rounded.by.origin}, in {wrong} of {error.size} values"
                raise self._differs(f"{where} by up to {error.max():.0f} steps")
            codes[:, index] = theirs

    def _compare_result(self, codes: np.ndarray, theirs: np.ndarray) -> None:
        """The source may have left it in float, or put it through a softmax."""
        values = self.graph.output.out.decode(codes)
        allowed = _FLOAT_TOLERANCE * np.abs(values).max()
        if self.model.softmax:
            values, allowed = softmax(values, axis=3), _SOFTMAX_TOLERANCE
        ours = self.model.in_source_layout(values.reshape(len(codes), -1)).reshape(len(codes), -1)
        # Of two classes with one score, the source may give the other's score too.
        if not (error := np.abs(theirs[:, -ours.shape[1] :] - ours).max()) <= allowed:
            raise self._differs(f"by {error:.3g} in its result")

    def _differs(self, how: str) -> InputError:
        return InputError(
            f"the imported graph differs from {self.runtime} {how}, so nothing is built from it; "
            "the model uses something that sqnet misreads"
        )


def _doubt(quantiser: Quantiser, values: np.ndarray) -> np.ndarray:
    """By how many codes float32's errors could move each of ``values``."""
    short = quantiser.high - quantiser.low < MAX_STEPS
    noise = (_SUM_NOISE if short else _FLOAT_TOLERANCE) * np.abs(values).max()
    margin = _TIE_MARGIN * quantiser.grid.step + noise
    return quantiser.codes(values + margin) - quantiser.codes(values - margin)
