"""One float node as a quantised layer."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sqnet.golden import fixed, floating
from sqnet.golden.clipping import clipped_inputs
from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.network import Node
from sqnet.graph.ops import Constant, Linear
from sqnet.graph.quantised import Layer
from sqnet.quantiser import choosing
from sqnet.quantiser.calibration import Calibration, Spread
from sqnet.quantiser.choosing import IDLE_EFFECT
from sqnet.quantiser.rewriting import per_channel, per_weight
from sqnet.quantiser.rounding import round_together
from sqnet.quantiser.rules import Rules, keeps_format
from sqnet.quantiser.widths import Formats, LayerFormats


def quantise_node(
    calibration: Calibration,
    rules: Rules,
    formats: Formats,
    entry: LayerFormats,
    node: Node,
    known: Mapping[str, Format],
    inputs: list[list[np.ndarray]],
) -> tuple[Layer, float]:
    """The layer, and the share of its parameters that saturate.

    ``inputs`` holds the codes that the layers before it give, batch by batch.
    """
    spread, op = calibration.totals[node.name], node.op
    choice = entry.out or (known[node.inputs[0]] if keeps_format(node) else None)
    out = choosing.out_format(choice, rules, node, calibration)
    pre = choosing.pre_format(entry.pre, rules, node, calibration, out)
    if entry.pre and not pre:
        raise InputError(f"the formats give {node.name!r} a `pre`, which its activation lacks")
    layer = Layer(node.name, op, node.inputs, node.activation, out=out, pre=pre)
    if isinstance(op, Constant):
        values = fixed.encode(op.values, out, formats.rounding)
        return replace(layer, op=Constant(values)), clipped_inputs(op.values, out) / values.size
    if not isinstance(op, Linear):
        return layer, 0

    # A step has a threshold, not a mean to keep.
    keeps_mean = formats.correct and not (node.activation and node.activation.kind == "step")
    source, seen = known[node.inputs[0]], calibration.tensor(node.inputs[0])
    idle = np.zeros(op.weight.shape, bool)
    if keeps_mean:
        idle |= per_weight(op, _idle(op, seen))
        if node is not calibration.model.graph.output:  # which decides before its activation
            made = calibration.tensor(node.name)
            idle |= made.high - made.low < IDLE_EFFECT * out.step
    weight_format = choosing.weight_format(entry.weights, rules, op.weight, idle)
    if formats.correct and node.name in calibration.covariances:
        weight = round_together(op.weight, weight_format, calibration.covariances[node.name])
    else:
        weight = fixed.encode(op.weight, weight_format, formats.rounding)

    bias = op.bias
    if keeps_mean:
        mean = sum(codes.sum(axis=0, keepdims=True, dtype=float) for codes in inputs[0])
        mean = mean * source.step / len(calibration.x)
        sums = floating.convolve(mean, weight * weight_format.step, op.window)
        bias = spread.mean - sums.mean(axis=(0, 1, 2))
    frac = source.frac + weight_format.frac
    bias_format = choosing.bias_format(entry.bias, bias, frac, pre or out)
    codes = replace(op, weight=weight, bias=fixed.encode(bias, bias_format, formats.rounding))
    lost = clipped_inputs(op.weight, weight_format) + clipped_inputs(bias, bias_format)
    layer = replace(layer, op=codes, weight_format=weight_format, bias_format=bias_format)
    return layer, lost / (weight.size + bias.size)


def _idle(op: Linear, seen: Spread) -> np.ndarray:
    """The input channels that as good as never vary."""
    padded = max(op.window.pads) > 0
    span = np.maximum(seen.high - seen.low, seen.peak) if padded else seen.high - seen.low
    effect = span * per_channel(op, np.abs(op.weight))
    return effect < IDLE_EFFECT * effect.max()
