"""The binary points that suit a tensor's values."""

import math

import numpy as np

from sqnet.golden.fixed import encode
from sqnet.graph.activations import Curve
from sqnet.graph.formats import Format
from sqnet.graph.network import INPUT, Node
from sqnet.graph.quantised import DIRECT_ACTIVATIONS, MAX_BITS, MAX_PRE_BITS
from sqnet.graph.tables import reach
from sqnet.quantiser.calibration import Calibration, Spread
from sqnet.quantiser.rules import Rules
from sqnet.quantiser.widths import MAX_FRAC, Choice, parse_choice

#: From this width up a tensor has room for values this many times those calibrated.
ROOMY_BITS, ROOM = 12, 1.5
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


def fit_tensor(bits: int, values: np.ndarray, low: float, high: float) -> Format:
    room = ROOM if bits >= ROOMY_BITS else 1
    return fit(bits, values, low * room, high * room)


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
        return Format(bits, bits - 1 if bits > 8 else bits, signed=False)
    return fit_tensor(bits, spread.values, low, high)


def _harmless(fmt: Format, calibration: Calibration) -> bool:
    """Whether the float model answers alike when its input saturates as ``fmt`` would."""
    x = calibration.x.clip(fmt.decode(fmt.min), fmt.decode(fmt.max))
    if np.array_equal(x, calibration.x):
        return True
    found = calibration.effect_of(x)
    return found.agreement == 1 and found.max_error <= HARMLESS


def out_format(choice: Choice, rules: Rules, node: Node, total: Spread) -> Format:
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
    out = total.activated(node.activation)
    return fit_tensor(bits, out.values, out.low.min(), out.high.max())


def pre_format(
    choice: Choice, rules: Rules, node: Node, total: Spread, out: Format
) -> Format | None:
    if node.activation is None or node.activation.kind in DIRECT_ACTIVATIONS:
        return None
    if isinstance(choice, Format):
        return choice
    bits = choice or rules.pre_bits(node)

    def holding(first: float, last: float) -> int:
        """The binary point for the totals, which may saturate outside ``first`` to ``last``."""
        low, high = np.clip([total.low.min(), total.high.max()], first, last)
        signed_low = min(low, -np.finfo(float).tiny)
        return fit_tensor(bits, total.values.clip(first, last), signed_low, high).frac

    match kind := node.activation.kind:
        case "leaky_relu":
            frac = holding(-np.inf, np.inf)
        case "sqish":  # zero below −2, so the format must reach that and need go no further
            values = np.maximum(total.values, -2)
            frac = min(fit_tensor(bits, values, -2, total.high.max()).frac, bits - 2)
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
    first = np.argmax(np.abs(y - y[0]) > out.step / 4)
    last = len(y) - np.argmax(np.abs(y - y[-1])[::-1] > out.step / 4)
    first, last = sorted((max(first - 1, 0), min(last, len(y) - 1)))
    return curve.x[first], curve.x[last]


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
