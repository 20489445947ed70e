"""The binary points that suit a tensor's values."""

import math
from dataclasses import replace

import numpy as np

from sqnet.golden.fixed import encode
from sqnet.graph.activations import Curve
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT, Node
from sqnet.graph.ops import Constant, Linear
from sqnet.graph.quantised import DIRECT_ACTIVATIONS, MAX_BITS, MAX_PRE_BITS
from sqnet.graph.tables import reach
from sqnet.quantiser.calibration import Calibration
from sqnet.quantiser.rules import Rules
from sqnet.quantiser.widths import MAX_FRAC, Choice, parse_choice

#: From this width up, no calibrated value is given up for a finer step.
ROOMY_BITS = 12
#: From each width up, a tensor has room for values this many times those calibrated. A new
#: patient's signal can drive a unit twice as hard as any that came before.
ROOM = {8: 1.5, 15: 4.0}
SENSOR_BITS = 8
#: The binary points that a shorter word tries, and the most values that it weighs them on.
TRIED_POINTS, WEIGHED = 4, 32768
#: Saturating the input is harmless if it changes no decision, and no probability by more than this.
HARMLESS = 0.05
#: A channel is idle if its whole variation moves the next sums by less than this share of what the
#: strongest channel's does, or if its activation holds it within this share of a step.
IDLE_EFFECT = 2.0**-12
#: An idle weight counts for the format up to this many times the others.
IDLE_EXCESS = 2
#: A calibrated bias has this many bits more than the tensor that it makes, within these limits.
BIAS_EXTRA_BITS, BIAS_BITS = 8, (16, MAX_BITS)


def fit(bits: int, values: np.ndarray, low: float, high: float, *, signed: bool = False) -> Format:
    """The format of ``bits`` with the least squared error on ``values``.

    The search starts from the format that holds ``low`` to ``high``. Short words gain by giving
    up the rarest values for a finer step.
    """
    unit = Format(bits, 0, signed or bool(low < 0))
    peak = max(high / (unit.max + 0.5), low / (unit.min - 0.5), 0)
    start = math.ceil(-math.log2(peak)) - 1 if peak else 0
    start = int(np.clip(start, -MAX_FRAC, MAX_FRAC - TRIED_POINTS + 1))
    if bits >= ROOMY_BITS:
        return Format(bits, start, unit.signed)
    options = [Format(bits, start + i, unit.signed) for i in range(TRIED_POINTS)]
    values = values.reshape(len(values), -1)[:: 1 + values.size // WEIGHED]
    return min(options, key=lambda f: np.square(encode(values, f) * f.step - values).sum())


def room(bits: int, calibration: Calibration, node: Node | None = None) -> float:
    """How many times its calibrated values a tensor should hold: ``node``'s, or the input."""
    graph = calibration.model.graph
    if node and isinstance(node.op, Constant):
        return 1
    # Short words spare none for Sqish, which grows as a square. Nor do they in a classifier of
    # images: pixels are bounded, and its decision hardly turns on the rarest of them.
    squares = node and node.activation and node.activation.kind == "sqish"
    pixels = min(graph.input_shape[:2]) > 1 and calibration.totals[INPUT].low.min() >= 0
    if bits < ROOMY_BITS and (squares or (pixels and graph.output_shape.pixels == 1)):
        return 1
    return max((factor for least, factor in ROOM.items() if bits >= least), default=1)


def _fit_tensor(bits: int, values: np.ndarray, low: float, high: float, times: float) -> Format:
    return fit(bits, values * times, low * times, high * times)


def input_format(choice: Choice, rules: Rules, calibration: Calibration) -> Format:
    if isinstance(choice, Format):
        return choice
    spread = calibration.totals[INPUT]
    bits, low, high = choice or rules.input_bits, spread.low.min(), spread.high.max()
    standardised = low < 0 and 0.5 < np.sqrt(np.square(spread.values).mean()) < 2
    if standardised and rules.defaults.standardised_input:
        usual = parse_choice(rules.defaults.standardised_input, "standardised_input")
        if isinstance(usual, Format) and usual.bits == bits and _harmless(usual, calibration):
            return usual
    if not rules.graph.is_dense and low >= 0 and 0.5 <= high <= 1:
        # Pixels. Eight bits lose nothing to a range that stops short of 1; longer words hold 1.
        return Format(bits, bits - 1 if bits > SENSOR_BITS else bits, signed=False)
    # An input of a few bits may be just what the sensor gives, and has none to spare.
    times = room(bits, calibration) if bits > SENSOR_BITS else 1
    return _fit_tensor(bits, spread.values, low, high, times)


def _harmless(fmt: Format, calibration: Calibration) -> bool:
    """Whether the float model answers alike when its input saturates as ``fmt`` would."""
    x = calibration.x.clip(fmt.decode(fmt.min), fmt.decode(fmt.max))
    if np.array_equal(x, calibration.x):
        return True
    found = calibration.effect_of(x)
    return found.agreement == 1 and found.max_error <= HARMLESS


def out_format(choice: Choice, rules: Rules, node: Node, calibration: Calibration) -> Format:
    if isinstance(choice, Format):
        return choice
    bits = choice or rules.out_bits(node)
    match node.activation and node.activation.kind:
        case "step":
            return Format(1, 0, signed=False)
        case "sigmoid":
            return Format(bits, bits, signed=False)
        case "logsqnl":
            return Format(bits, bits - 1, signed=False)
        case "tanh":
            return Format(bits, bits - 1)
    out = calibration.tensor(node.name)
    low, high, times = out.low.min(), out.high.max(), room(bits, calibration, node)
    if node.activation:  # No room is needed where the function cannot go, as past ReLU6's ceiling.
        total = calibration.totals[node.name]
        ends = np.minimum(total.low, 0) * times, np.maximum(total.high, 0) * times
        reached = replace(total, low=ends[0], high=ends[1]).activated(node.activation)
        times = min(times, reached.peak.max() / (out.peak.max() or 1))
    elif isinstance(node.op, Linear):  # A sum may go below zero, though none here did.
        low = min(low, -high * 2.0**-bits)
    return _fit_tensor(bits, out.values, low, high, max(times, 1))


def pre_format(
    choice: Choice, rules: Rules, node: Node, calibration: Calibration, out: Format
) -> Format | None:
    if node.activation is None or node.activation.kind in DIRECT_ACTIVATIONS:
        return None
    if isinstance(choice, Format):
        return choice
    bits, total = choice or rules.pre_bits(node), calibration.totals[node.name]
    times = room(bits, calibration, node)

    def holding(first: float, last: float) -> int:
        """The binary point for the totals, which may saturate outside ``first`` to ``last``."""
        low, high = np.clip([total.low.min() * times, total.high.max() * times], first, last)
        return fit(bits, (total.values * times).clip(first, last), low, high, signed=True).frac

    match kind := node.activation.kind:
        case "leaky_relu":
            frac = holding(-np.inf, np.inf)
        case "sqish":  # zero below −2, so the format must reach that and need go no further
            frac = min(holding(-2, np.inf), bits - 2)
        case "logsqnl":  # flat beyond ±2
            frac = bits - 2
        case "curve":
            assert node.activation.curve
            frac = holding(*_varying(node.activation.curve, out))
        case _:
            frac = bits - 1 - reach(kind, out)
    return Format(bits, int(np.clip(frac, -MAX_PRE_BITS, MAX_PRE_BITS)))


def _varying(curve: Curve, out: Format) -> tuple[float, float]:
    """The inputs beyond which ``curve`` stays within a quarter of a step of its ends."""
    y = curve.y.clip(out.decode(out.min), out.decode(out.max))
    leading, trailing = (int(np.argmax(np.abs(v - v[0]) > out.step / 4)) for v in (y, y[::-1]))
    first, last = sorted((curve.x[max(leading - 1, 0)], curve.x[-max(trailing, 1)]))
    return first, last


def weight_format(choice: Choice, rules: Rules, weight: np.ndarray, idle: np.ndarray) -> Format:
    """``idle`` marks weights whose input or output never varies, so a bias can do their work.

    A batch norm makes those huge, and they must not take the others' bits. They saturate instead.
    """
    if isinstance(choice, Format):
        return choice
    size = np.abs(weight)
    limit = IDLE_EXCESS * size[~idle].max(initial=0) or np.inf
    counted = weight[size <= limit]
    return fit(choice or rules.weight_bits, counted, counted.min(), counted.max(), signed=True)


def bias_format(choice: Choice, bias: np.ndarray, total_frac: int, after: Format) -> Format:
    """As fine as the sums, within reason, with room for reloaded biases up to ``after``'s range."""
    if isinstance(choice, Format):
        # Finer bits than the sums have could never count.
        spare = max(choice.frac - total_frac, 0)
        return Format(max(choice.bits - spare, 1), choice.frac - spare, choice.signed)
    peak = float(np.abs(bias).max())
    if not choice:
        peak = max(peak, after.max * after.step / 2)
    whole = math.floor(math.log2(peak)) + 2 if peak else 1 - total_frac
    # One far-off bias, as a dead unit has, must not make the others coarser than their results.
    wanted = max(after.bits + BIAS_EXTRA_BITS, whole + after.frac + 1)
    bits = min(max(whole + total_frac, 2), choice or int(np.clip(wanted, *BIAS_BITS)))
    return Format(bits, min(bits - whole, total_frac))
