"""From a calibrated model to a quantised graph, with a measure of what that cost."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqnet.golden import fixed, floating
from sqnet.golden.clipping import clipped_inputs, clipped_outputs
from sqnet.graph.errors import CheckError, InputError
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT, Model, Node
from sqnet.graph.ops import Linear
from sqnet.graph.quantised import Arithmetic, Layer, QuantGraph
from sqnet.quantiser import choosing
from sqnet.quantiser.calibration import Calibration, kept_in
from sqnet.quantiser.choosing import Rules
from sqnet.quantiser.rounding import round_together
from sqnet.quantiser.scaling import scale_channels
from sqnet.quantiser.widths import LEGAL_BITS, Formats, LayerFormats, Widths, read_formats
from sqnet.running import batches, one_thread, outputs
from sqnet.support.progress import log

#: The share of decisions on which default word lengths, and reloaded weights, must match float.
MIN_AGREEMENT = 0.99
WIDENING_STEP = 2


@dataclass(frozen=True, eq=False)
class Quantisation:
    """A quantised graph, and how it compares with float on the calibration samples."""

    graph: QuantGraph
    #: The float model after exact rewrites: node for node, and scale for scale, that of ``graph``.
    model: Model
    samples: int
    agreement: float
    #: In the class probabilities.
    max_error: float
    mean_error: float
    #: The share of each tensor's values that saturate.
    clipping: dict[str, float]
    #: The same for weights and biases, for the layers where any do.
    parameter_clipping: dict[str, float]
    #: Each tensor's root-mean-square error, relative to its float values.
    errors: dict[str, float]
    #: Bits added to the default (weights, values).
    widened: tuple[int, int]

    @property
    def culprit(self) -> str:
        """The tensor that adds most to the error that it is given."""
        given = {n.name: max(self.errors[name] for name in n.inputs) for n in self.graph.nodes}
        return max(self.errors, key=lambda name: self.errors[name] - given.get(name, 0))

    def report(self) -> dict[str, Any]:
        """The figures as JSON values, rounded so that every machine writes the same bytes."""

        def rounded(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: rounded(member) for key, member in value.items()}
            return float(f"{value:.4g}") if isinstance(value, float) else value

        figures = {k: v for k, v in vars(self).items() if k not in ("graph", "model")}
        return rounded(figures) | {"widened": list(self.widened), "culprit": self.culprit}


@one_thread
def quantise(calibration: Calibration, widths: Widths | None = None) -> Quantisation:
    """Obey ``widths``. Without any, start from the defaults and widen them until they agree."""
    widths, model = widths or Widths(), calibration.model
    rules = Rules(model.graph, widths)
    if widths.formats is not None:
        formats = read_formats(widths.formats, dense=model.graph.is_dense)
        return _attempt(calibration, rules, formats)
    if widths != Widths():
        return _attempt(calibration, rules, Formats())
    if trained := model.info.formats:
        # Trained in these very formats: any adjustment would only undo that.
        formats = replace(Formats.parse(trained), rescale=False, correct=False)
        return _attempt(calibration, rules, formats)

    result = _attempt(calibration, rules, Formats())
    while result.agreement < MIN_AGREEMENT:
        log.info("Agreement with float is %.1f%%; trying longer words", 100 * result.agreement)
        weights, values = (extra + WIDENING_STEP for extra in result.widened)
        wider = [replace(rules, extra_weight_bits=weights), replace(rules, extra_value_bits=values)]
        legal = [r for r in wider if max(r.weight_bits, r.value_bits) in LEGAL_BITS]
        if not legal:
            raise CheckError(
                f"even at {rules.weight_bits}-bit weights and {rules.value_bits}-bit values, fixed "
                f"point agrees with float on only {result.agreement:.1%} of the calibration "
                f"samples; the error arises mostly at {result.culprit!r}. Standardise the inputs, "
                "or give word lengths to accept the loss"
            )
        tried = [(r, _attempt(calibration, r, Formats())) for r in legal]
        rules, result = min(tried, key=lambda pair: pair[1].errors[model.graph.output.name])
    return result


def _attempt(calibration: Calibration, rules: Rules, formats: Formats) -> Quantisation:
    entries = formats.by_layer(calibration.model.graph)
    if formats.rescale:
        calibration = scale_channels(calibration, rules, entries)
    model, count = calibration.model, len(calibration.x)
    graph, groups = model.graph, batches(model.graph, count)

    # Layer by layer over all the samples: each bias makes up for the errors of the layers before.
    first = choosing.input_format(formats.input, rules, calibration.totals[INPUT])
    known = {INPUT: first}
    arithmetic = Arithmetic(known, formats.rounding)
    tensors = {INPUT: [fixed.encode(calibration.x[b], first, formats.rounding) for b in groups]}
    clipping = {INPUT: clipped_inputs(calibration.x, first) / calibration.x.size}
    errors = {INPUT: _error(calibration, INPUT, None, tensors[INPUT], first, groups)}
    layers, lost, classes = [], {}, []
    for place, node in enumerate(graph.nodes):
        inputs = [tensors[name] for name in node.inputs]
        layer, share = _layer(calibration, rules, formats, entries[node.name], node, known, inputs)
        arithmetic.check(layer)
        layers.append(layer)
        known[node.name], tensors[node.name], clipped = layer.out, [], 0
        if share:
            lost[node.name] = share
        for batch in zip(*inputs, strict=True):
            total, codes = fixed.step(arithmetic, layer, *batch)
            clipped += clipped_outputs(arithmetic, layer, total, codes)
            tensors[node.name].append(codes.astype(_compact(layer.out)))
            if node is graph.output:
                classes.append(floating.decide(graph, total))
        clipping[node.name] = clipped / sum(codes.size for codes in tensors[node.name])
        errors[node.name] = _error(
            calibration, node.name, node, tensors[node.name], layer.out, groups
        )
        wanted = {node.name, *(name for later in graph.nodes[place + 1 :] for name in later.inputs)}
        tensors = {name: codes for name, codes in tensors.items() if name in wanted}

    scores = np.concatenate(tensors[graph.output.name])[:, 0, 0] * layers[-1].out.step
    got, expected = outputs(model, np.concatenate(classes), scores), calibration.expected
    gaps = np.abs(got.probabilities - expected.probabilities).max(axis=1)
    return Quantisation(
        QuantGraph(graph.input_shape, tuple(layers), input_format=first, rounding=formats.rounding),
        model,
        count,
        float(np.mean(got.decisions == expected.decisions)),
        float(gaps.max()),
        float(gaps.mean()),
        clipping,
        lost,
        errors,
        (rules.extra_weight_bits, rules.extra_value_bits),
    )


def _layer(
    calibration: Calibration,
    rules: Rules,
    formats: Formats,
    entry: LayerFormats,
    node: Node,
    known: dict[str, Format],
    inputs: list[list[np.ndarray]],
) -> tuple[Layer, float]:
    """The quantised ``node``, and the share of its parameters that saturate."""
    spread, source, op = calibration.totals[node.name], known[node.inputs[0]], node.op
    choice = entry.out or (source if choosing.keeps_format(node) else None)
    out = choosing.out_format(choice, rules, node, spread)
    pre = choosing.pre_format(entry.pre, rules, node, spread, out)
    if entry.pre and not pre:
        raise InputError(f"the formats give {node.name!r} a `pre`, which its activation lacks")
    layer = Layer(node.name, op, node.inputs, node.activation, out=out, pre=pre)
    if not isinstance(op, Linear):
        return layer, 0

    weight_format = choosing.weight_format(entry.weights, rules, op.weight)
    if formats.correct and node.name in calibration.covariances:
        weight = round_together(op.weight, weight_format, calibration.covariances[node.name])
    else:
        weight = fixed.encode(op.weight, weight_format, formats.rounding)
    bias = op.bias
    # A step has a threshold, not a mean to keep.
    if formats.correct and not (node.activation and node.activation.kind == "step"):
        mean = sum(codes.sum(axis=0, keepdims=True, dtype=float) for codes in inputs[0])
        mean = mean * source.step / len(calibration.x)
        sums = floating.convolve(mean, weight * weight_format.step, op.window)
        bias = spread.mean - sums.mean(axis=(0, 1, 2))
    frac = source.frac + weight_format.frac
    bias_format = choosing.bias_format(entry.bias, bias, frac, pre or out)
    codes = Linear(weight, fixed.encode(bias, bias_format, formats.rounding), op.window)
    lost = clipped_inputs(op.weight, weight_format) + clipped_inputs(bias, bias_format)
    layer = replace(layer, op=codes, weight_format=weight_format, bias_format=bias_format)
    return layer, lost / (weight.size + bias.size)


def _error(
    calibration: Calibration,
    name: str,
    node: Node | None,
    tensor: list[np.ndarray],
    fmt: Format,
    groups: list[slice],
) -> float:
    kept, (height, width, channels) = calibration.kept[name], tensor[0].shape[1:]
    codes = [
        part.reshape(-1, channels)[kept_in(kept, batch, height * width)]
        for part, batch in zip(tensor, groups, strict=True)
    ]
    expected = floating.activate(node.activation if node else None, calibration.totals[name].values)
    error = np.concatenate(codes) * fmt.step - expected
    if node:
        return float(np.linalg.norm(error) / (np.linalg.norm(expected) or 1))
    # Features differ in scale, and a small one lost matters as much as a large one.
    sizes = np.linalg.norm(expected, axis=0)
    return float(np.mean(np.linalg.norm(error, axis=0) / np.where(sizes, sizes, 1)))


def _compact(fmt: Format) -> np.dtype:
    return np.min_scalar_type(fmt.min or fmt.max)
