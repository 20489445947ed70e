"""From a calibrated model to a quantised graph, with a measure of what that cost."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqnet.golden import fixed, reference
from sqnet.golden.clipping import clipped_inputs, clipped_outputs
from sqnet.golden.comparison import TOLERANCE, Comparison, relative_error
from sqnet.graph.errors import CheckError, InputError
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT, Model
from sqnet.graph.ops import Constant
from sqnet.graph.outputs import Classes
from sqnet.graph.quantised import Arithmetic, Layer, QuantGraph
from sqnet.quantiser.calibration import Calibration, kept_in
from sqnet.quantiser.choosing import input_format
from sqnet.quantiser.conditioning import conditioned
from sqnet.quantiser.layers import quantise_node
from sqnet.quantiser.rules import Rules
from sqnet.quantiser.scaling import scale_channels
from sqnet.quantiser.widths import LEGAL_BITS, Formats, Widths, read_formats
from sqnet.running import batches, gives_probabilities, one_thread
from sqnet.support.progress import log, track

#: Bits added at a time. Values that are shorter than the rest gain more, and first: they limit the
#: accuracy, and the multipliers have room for them already.
WIDENING_STEP, SHORT_STEP = 2, 4
#: The relative error that default words aim for, so that new samples too stay within tolerance.
AIMED_ERROR = 0.75 * TOLERANCE
#: A class's probability that is this close on average will do, however small it is.
AIMED_PROBABILITY = 0.0025


@dataclass(frozen=True, eq=False)
class Quantisation:
    """A quantised graph, and how it compares with float on the calibration samples."""

    graph: QuantGraph
    #: The float model after exact rewrites: node for node, and scale for scale, that of ``graph``.
    #: Its scaler may be new, so samples must go through this model's `Model.standardise`.
    model: Model
    #: None for a model that came quantised, which is its own reference.
    comparison: Comparison | None = None
    #: The share of each tensor's values that saturate.
    clipping: dict[str, float] = field(default_factory=dict)
    #: The same for weights and biases, for the layers where any do.
    parameter_clipping: dict[str, float] = field(default_factory=dict)
    #: Each tensor's root-mean-square error, relative to its float values.
    errors: dict[str, float] = field(default_factory=dict)
    #: Bits added to the default (weights, values).
    widened: tuple[int, int] = (0, 0)
    #: Whether the host must scale the input in a way that the source model did not ask for.
    input_rescaled: bool = False

    @property
    def samples(self) -> int:
        return self.comparison.samples if self.comparison else 0

    @property
    def agreement(self) -> float | None:
        return self.comparison.agreement if self.comparison else None

    @property
    def max_error(self) -> float:
        return self.comparison.max_error if self.comparison else 0.0

    @property
    def mean_error(self) -> float:
        return self.comparison.mean_error if self.comparison else 0.0

    @property
    def loss(self) -> float:
        return self.comparison.loss if self.comparison else 0.0

    @property
    def acceptable(self) -> bool:
        return self.loss <= TOLERANCE

    @property
    def culprit(self) -> str | None:
        """The tensor that adds most to the error that it is given."""
        if not self.errors:
            return None
        added = dict(self.errors)
        for node in self.graph.nodes:
            added[node.name] -= max((self.errors[name] for name in node.inputs), default=0)
        return max(added, key=added.__getitem__)

    def summary(self) -> list[str]:
        """What a user should know of it, in sentences."""
        if not self.comparison:
            return ["The model came quantised, so its own grids and word lengths are kept."]
        lines = [
            f"{share:.1%} of {name}'s weights and biases are clipped."
            for name, share in self.parameter_clipping.items()
        ]
        if self.input_rescaled:
            lines.append(
                "One format does not suit the inputs as they are, so the host scales each of them. "
                "sqnet and its driver do that; your own host needs the stored offset and scale."
            )
        if any(self.widened):
            pairs = zip(("weights", "the shortest values"), self.widened, strict=True)
            added = " and ".join(f"{words} by {bits} bits" for words, bits in pairs if bits)
            lines.append(f"The default words strayed too far from float, so sqnet widened {added}.")
        unit = "value" if self.agreement is None else "probability"
        lines.append(
            f"In calibration, fixed point {self.comparison}. The error in {unit} is at most "
            f"{self.max_error:.2g}, and arises mostly at {self.culprit}."
        )
        return lines

    def report(self) -> dict[str, Any]:
        """The figures as JSON values, rounded so that every machine writes the same bytes."""
        measured = self.comparison.json() if self.comparison else {"samples": 0}
        figures = {
            "came_quantised": self.comparison is None,
            **measured,
            "clipping": self.clipping,
            "parameter_clipping": self.parameter_clipping,
            "errors": self.errors,
            "widened": self.widened,
            "input_rescaled": self.input_rescaled,
            "culprit": self.culprit,
            "summary": self.summary(),
        }
        return {name: _rounded(value) for name, value in figures.items()}


def check_widths(model: Model, widths: Widths) -> None:
    """Refuse word lengths for a model that has its own."""
    if isinstance(model.graph, QuantGraph) and widths.given:
        raise InputError(
            f"the model came quantised and keeps its own word lengths, so {widths.given[0]} does "
            "not apply; to choose others, give its float form"
        )


@one_thread
def quantise(calibration: Calibration, widths: Widths | None = None) -> Quantisation:
    """Obey ``widths``. Without any, start from the defaults and widen them until they agree."""
    widths, model = widths or Widths(), calibration.model
    check_widths(model, widths)
    if isinstance(model.graph, QuantGraph):
        return Quantisation(model.graph, model)
    rules = Rules(model.graph, widths)
    if widths.formats is not None:
        formats = read_formats(widths.formats, dense=model.graph.is_dense)
        return _attempt(calibration, rules, formats)
    if widths.given:
        return _attempt(calibration, rules, Formats())
    if trained := model.info.formats:
        # Trained in these very formats: any adjustment would only undo that.
        formats = replace(Formats.parse(trained), rescale=False, correct=False)
        return _attempt(calibration, rules, formats)
    return _widen(calibration, rules)


def _widen(calibration: Calibration, rules: Rules) -> Quantisation:
    result, output = _attempt(calibration, rules, Formats()), rules.graph.output.name
    while not _suffices(result, rules) and (options := _wider(rules)):
        log.info("Fixed point %s; trying longer words", result.comparison)
        tried = [(option, _attempt(calibration, option, Formats())) for option in options]
        rules, result = min(tried, key=lambda t: (not _suffices(t[1], t[0]), t[1].errors[output]))
    if not result.acceptable:
        raise CheckError(
            f"even at {rules.weight_bits}-bit weights and {rules.value_bits}-bit values the loss "
            f"is too great: fixed point {result.comparison}. "
            f"The error arises mostly at {result.culprit!r}. "
            "Check the data for stray values, or give word lengths to accept the loss"
        )
    return result


def _suffices(result: Quantisation, rules: Rules) -> bool:
    assert result.comparison
    close = result.comparison.relative_error <= AIMED_ERROR
    if isinstance(rules.graph.kind, Classes):
        # Decisions matter most here, so scores are worth only the cheapest widening.
        close |= not rules.has_short_values
        close |= gives_probabilities(rules.graph) and result.mean_error <= AIMED_PROBABILITY
    return result.acceptable and close


def _wider(rules: Rules) -> list[Rules]:
    """The next word lengths to try."""
    if rules.has_short_values:
        return [replace(rules, extra_value_bits=rules.extra_value_bits + SHORT_STEP)]
    weights = replace(rules, extra_weight_bits=rules.extra_weight_bits + WIDENING_STEP)
    values = replace(rules, extra_value_bits=rules.extra_value_bits + WIDENING_STEP)
    return [r for r in (weights, values) if max(r.weight_bits, r.value_bits) in LEGAL_BITS]


def _attempt(calibration: Calibration, rules: Rules, formats: Formats) -> Quantisation:
    if not formats.rescale:
        return _run(calibration, rules, formats)
    entries, results = formats.by_layer(calibration.model.graph), []
    for fed in conditioned(calibration, formats.input, entries):
        result = _run(scale_channels(fed, rules, entries), rules, formats)
        results.append(replace(result, input_rescaled=fed is not calibration))
        if result.acceptable:
            return results[-1]
    # A new scaler must not be a way to pass, only a way to do well.
    return results[0]


def _run(calibration: Calibration, rules: Rules, formats: Formats) -> Quantisation:
    """Layer by layer over all the samples, so that each bias makes up for the errors before it."""
    model, x = calibration.model, calibration.x
    graph, groups = model.graph, batches(model.graph, len(x))
    entries = formats.by_layer(graph)
    first = input_format(formats.input, rules, calibration)
    known = {INPUT: first}
    arithmetic = Arithmetic(known, formats.rounding)
    tensors = {
        INPUT: [_compact(fixed.encode(x[b], first, formats.rounding), first) for b in groups]
    }
    clipping = {INPUT: clipped_inputs(x, first) / x.size}
    errors = {INPUT: _error(calibration, INPUT, tensors[INPUT], first, groups)}
    last_reader = {name: node for node in graph.nodes for name in node.inputs}
    layers: list[Layer] = []
    lost, last_totals = {}, []
    for node in track(graph.nodes, "Quantising"):
        inputs = [tensors[name] for name in node.inputs]
        entry = entries[node.name]
        layer, share = quantise_node(calibration, rules, formats, entry, node, known, inputs)
        arithmetic.check(layer)
        layers.append(layer)
        known[node.name], made, clipped = layer.out, [], 0
        if share:
            lost[node.name] = share
        if isinstance(layer.op, Constant):
            made = [layer.op.values[None]] * len(groups)
        for batch in zip(*inputs, strict=True):
            total, codes = fixed.step(arithmetic, layer, *batch)
            clipped += clipped_outputs(arithmetic, layer, total, codes)
            made.append(_compact(codes, layer.out))
            if node is graph.output:
                last_totals.append(total)
        clipping[node.name] = clipped / sum(codes.size for codes in made)
        errors[node.name] = _error(calibration, node.name, made, layer.out, groups)
        tensors = {name: codes for name, codes in tensors.items() if last_reader[name] is not node}
        tensors[node.name] = made

    built = QuantGraph(
        graph.input_shape, tuple(layers), graph.kind, input_format=first, rounding=formats.rounding
    )
    decisions = reference.decide(built, np.concatenate(last_totals).astype(np.int64))
    scores = built.output.out.decode(np.concatenate(tensors[graph.output.name]))
    comparison = calibration.compare(decisions, scores.reshape(len(x), -1))
    widened = rules.extra_weight_bits, rules.extra_value_bits
    return Quantisation(built, model, comparison, clipping, lost, errors, widened)


def _error(
    calibration: Calibration, name: str, tensor: list[np.ndarray], fmt: Format, groups: list[slice]
) -> float:
    kept, (height, width, channels) = calibration.kept[name], tensor[0].shape[1:]
    codes = [
        part.reshape(-1, channels)[kept_in(kept, batch, height * width)]
        for part, batch in zip(tensor, groups, strict=True)
    ]
    expected, got = calibration.tensor(name).values, fmt.decode(np.concatenate(codes))
    if name != INPUT:
        return relative_error(expected, got)
    # Features differ in scale, and a small one lost matters as much as a large one.
    return float(np.mean(list(map(relative_error, expected.T, got.T))))


def _compact(codes: np.ndarray, fmt: Format) -> np.ndarray:
    return codes.astype(np.min_scalar_type(fmt.min or fmt.max))


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(member) for member in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value
