"""Products of two variables, from DSPs or from Booth rows on the carry chain."""

from amaranth import Cat, Const, Mux, Signal, Value, signed

from sqnet.hdl.engine.plan.products import ROWS_PER_STAGE, Multiplier, Product
from sqnet.hdl.engine.rtl.builder import Builder
from sqnet.hdl.lib.words import resize, shape_of


def product(
    b: Builder, plan: Product, copy: int, x: Value, y: Value, addend: Value | None
) -> Value:
    """``x * y + addend``, ``plan.latency`` cycles later."""
    name, out = f"{plan.name.rpartition('_')[2]}{copy}", shape_of(plan.out)
    x = b.register(x, f"{name}_a", shape_of(plan.a))
    y = b.register(y, f"{name}_b", shape_of(plan.b))
    addend = addend if plan.addend else None
    if copy < plan.hard:
        addend = None if addend is None else b.register(addend, f"{name}_addend")
        result, spent = _cascades(b, plan.multiplier, name, x, y, addend), plan.hard_latency
    else:
        result, spent = _booth(b, plan.multiplier, name, x, y), plan.soft_latency
        if addend is not None:
            result = b.register(
                result + b.delay(addend, spent - 1, f"{name}_addend"), f"{name}_sum", out
            )
    return b.delay(resize(result, out), plan.latency - spent, f"{name}_result")


def multiply(b: Builder, plan: Multiplier, name: str, x: Value, y: Value, *, hard: bool) -> Value:
    """``x * y`` from two registers, ``plan``'s hard or soft latency later."""
    if not hard:
        return _booth(b, plan, name, x, y)
    if plan.pieces == (1, 1):
        return b.register(x * y, f"{name}_product")
    return _cascades(b, plan, name, x, y, None)


def _by_width(x: Value, y: Value) -> tuple[Value, Value]:
    """The one with more bits first, counting the sign that an unsigned value would need."""
    x_bits, y_bits = (len(v) + (0 if v.shape().signed else 1) for v in (x, y))
    return (x, y) if x_bits >= y_bits else (y, x)


def _cascades(
    b: Builder, plan: Multiplier, name: str, x: Value, y: Value, addend: Value | None
) -> Value:
    """Along a cascade, each DSP adds the upper bits of the sum before it."""
    wide, narrow = _by_width(x, y)
    at_a, at_b = (narrow, wide) if plan.swapped else (wide, narrow)
    dsp, (count, length) = b.fabric.family.dsp, plan.pieces
    sums = []
    for index, (piece, place) in enumerate(_pieces(at_a, count, dsp.a_bits - 1)):
        label, finished = f"{name}_dsp{index}", []
        carried = (
            b.register(addend, f"{label}_addend") if addend is not None and index == 0 else None
        )
        parts = _pieces(at_b, length, dsp.b_bits - 1)
        for stage, (part, _) in enumerate(parts):
            left, right = b.delay(piece, stage, f"{label}_a"), b.delay(part, stage, f"{label}_b")
            partial = b.register(left * right, f"{label}_product{stage}")
            partial = b.register(
                partial if carried is None else partial + carried, f"{label}_sum{stage}"
            )
            if stage + 1 < length:
                low = resize(partial, signed(len(part)))
                finished.append(b.delay(low, length - 1 - stage, f"{label}_low{stage}"))
                carried = partial.shift_right(len(part))
        whole = Cat(*finished, partial)
        sums.append((whole.as_signed() if partial.shape().signed else whole).shift_left(place))
    return sums[0] if count == 1 else b.register(sum(sums[1:], sums[0]), f"{name}_sum")


def _pieces(value: Value, count: int, most: int) -> list[tuple[Value, int]]:
    """Even slices with their places, since a sliver would be too short for a DSP."""
    size = min(-(-len(value) // count), most)
    lower = [(value[i * size : (i + 1) * size], i * size) for i in range(count - 1)]
    return [*lower, (value.shift_right((count - 1) * size), (count - 1) * size)]


def _booth(b: Builder, plan: Multiplier, name: str, x: Value, y: Value) -> Value:
    """Each row adds −2 to 2 times the wide operand, and finishes two bits."""
    wide, narrow = _by_width(x, y)
    row_shape = signed(plan.wide + 2)
    digits = Cat(Const(0, 1), resize(narrow, signed(2 * plan.rows)))
    upper: Value = Const(0, row_shape)
    finished: Value = Cat()
    for row in range(plan.rows):
        below, middle, negative = digits[0], digits[1], digits[2]
        once = below ^ middle
        twice = ~once & (negative ^ middle)
        size = Mux(
            once, resize(wide, row_shape), Mux(twice, resize(wide.shift_left(1), row_shape), 0)
        )
        term = resize(size, row_shape) ^ negative.replicate(row_shape.width)
        # A bit below both terms carries in the 1 that completes a negation.
        total = Signal(row_shape.width + 1, name=f"{name}_row{row}")
        b.m.d.comb += total.eq(Cat(Const(1, 1), resize(upper, row_shape)) + Cat(negative, term))
        finished, upper, digits = Cat(finished, total[1:3]), total[3:].as_signed(), digits[2:]
        if row % ROWS_PER_STAGE == ROWS_PER_STAGE - 1 and row + 1 < plan.rows:
            stage = row // ROWS_PER_STAGE
            # Resets keep these out of shift-register LUTs.
            reset = b.fabric.family.shift_register_depth > 0
            finished = b.register(finished, f"{name}_low{stage}", reset=reset)
            digits = b.register(digits, f"{name}_digits{stage}", reset=reset)
            upper = b.register(upper, f"{name}_upper{stage}")
            wide = b.register(wide, f"{name}_wide{stage}")
    return b.register(Cat(finished, upper).as_signed(), f"{name}_product")
