"""Sums of many words, as cells that follow a plan from `compression`.

Every bit goes into the column of its weight, and the sum is taken modulo its own width. A negative
bit goes in inverted, and what that leaves over joins the constant.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from amaranth import Cat, Const, Module, Shape, Value

from sqnet.hdl.datapath import compression, delays
from sqnet.hdl.datapath.circuit import Circuit
from sqnet.hdl.datapath.compression import Level
from sqnet.hdl.datapath.words import ONE, ZERO, Bit, Word
from sqnet.hdl.lib.words import Bounds, signed_digits

Columns = list[list[Bit]]
Adder = Callable[[Value, Value], Value]


class Term(NamedTuple):
    """``sign * (word << shift)``."""

    word: Word
    sign: int = 1
    shift: int = 0

    @property
    def bounds(self) -> Bounds:
        return self.word.bounds.times(self.sign << self.shift)


def times(word: Word, factor: int) -> list[Term]:
    return [Term(word, sign, shift) for sign, shift in signed_digits(factor)]


def total(
    circuit: Circuit, name: str, terms: Sequence[Term], constant: int, bounds: Bounds | None = None
) -> Word:
    """The sum of ``terms`` and ``constant``, which may be known to have tighter ``bounds``."""
    bounds = bounds or Bounds.summed([Bounds(constant, constant), *(term.bounds for term in terms)])
    if len(terms) == 1 and terms[0].sign > 0 and not constant:
        return terms[0].word.shifted(terms[0].shift).within(bounds)
    heap = Heap(bounds, terms, constant)
    return heap.resolve(circuit, name, heap.constant)


def lifted_total(circuit: Circuit, name: str, terms: Sequence[Term]) -> tuple[Word, int]:
    """An unsigned word and a constant that add up to ``terms``. Its readers add the constant."""
    span = sum(((1 << len(term.word)) - 1) << term.shift for term in terms)
    heap = Heap(Bounds(0, span), terms, 0)
    return heap.resolve(circuit, name), heap.constant


class Heap:
    """The bits of ``terms`` by column. Their sum falls short by ``constant``."""

    def __init__(self, bounds: Bounds, terms: Iterable[Term], constant: int) -> None:
        self.bounds, self.width, self.constant = bounds, bounds.shape.width, constant
        self._columns: Columns = [[] for _ in range(self.width)]
        for word, sign, shift in terms:
            for place, bit in enumerate(word.bits[: max(self.width - shift, 0)]):
                is_sign_bit = word.is_signed and place == len(word) - 1
                weight = (-sign if is_sign_bit else sign) << (place + shift)
                if bit.net is None:
                    self.constant += weight if bit == ONE else 0
                elif weight > 0:
                    self._columns[place + shift].append(bit)
                else:  # −bit is ~bit − 1.
                    self._columns[place + shift].append(~bit)
                    self.constant += weight

    def add_bits(self, bits: Iterable[Bit]) -> None:
        _pile(self._columns, 0, bits)

    def resolve(self, circuit: Circuit, name: str, constant: int = 0) -> Word:
        """The sum of its bits and ``constant``."""
        if self.bounds.low == self.bounds.high:
            return Word.constant(self.bounds.low)
        columns, hurried = self._columns, circuit.style.hurried
        heights = tuple(map(len, columns))
        _, levels = compression.levels(
            heights, constant % (1 << self.width), circuit.has_wide_luts, hurried
        )
        for depth, level in enumerate(levels):
            _pile(columns, 0, Word.constant(level.joining).field(0, self.width))
            step = _chains if level.chains else _counters
            columns = step(circuit, f"{name}_level{depth}", columns, level)
            constant = level.waiting
        _pile(columns, 0, Word.constant(constant).field(0, self.width))
        return _last_adder(circuit, name, columns, self.bounds)


class _Rows:
    """Deals each column's bits into rows, so that a row follows one net for as long as it can.

    Any deal gives the same sum, but a simulator moves a run of bits in one step.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self.rows: dict[Hashable, list[Bit]] = {}

    def deal(
        self, column: int, bits: list[Bit], plain: list[Hashable], others: list[Hashable]
    ) -> list[Bit]:
        """A bit for each row named; gives those left over. Inverting costs ``plain`` rows a LUT."""
        left = Counter(bits)
        # How many bits that are not inverted the other rows may take.
        spare = sum(1 for bit in bits if not (bit.net and bit.inverted)) - len(plain)
        plain_waiting, others_waiting = [], []
        for row in map(self.row, plain):
            following = _following(row[column - 1])
            if following and left[following] and not following.inverted:
                row[column] = following
                left[following] -= 1
            else:
                plain_waiting.append(row)
        for row in map(self.row, others):
            following = _following(row[column - 1])
            if following and left[following] and (following.inverted or spare > 0):
                row[column] = following
                left[following] -= 1
                spare -= 0 if following.inverted else 1
            else:
                others_waiting.append(row)
        rest = sorted(left.elements(), key=lambda bit: (bit.net is not None, bit.inverted))
        for row, bit in zip(plain_waiting, rest, strict=False):
            row[column] = bit
        rest = rest[len(plain_waiting) :]
        for row in others_waiting:
            row[column] = rest.pop()
        return rest

    def row(self, key: Hashable) -> list[Bit]:
        if key not in self.rows:
            self.rows[key] = [ZERO] * self._width
        return self.rows[key]


def _following(bit: Bit) -> Bit | None:
    return Bit(bit.net, bit.place + 1, bit.inverted) if bit.net else None


def _chains(circuit: Circuit, name: str, columns: Columns, level: Level) -> Columns:
    width = len(columns)
    # Groups of one size from different columns share a lane, so as to be counted as whole words.
    lanes_used: Counter[tuple[int, int]] = Counter()
    lanes: dict[tuple[int, int], tuple[int, int]] = {}
    plain: list[list[Hashable]] = [[] for _ in columns]
    others: list[list[Hashable]] = [[] for _ in columns]
    for index, chain in enumerate(level.chains):
        for column in chain.bases:
            plain[column].append(("base", index))
        if chain.has_carry_in:
            plain[chain.start].append(("carry", index))
        for column, size in chain.groups:
            lanes[index, column] = lane = size, lanes_used[column, size]
            lanes_used[column, size] += 1
            others[column] += [(lane, slot) for slot in range(size)]
    rows = _Rows(width)
    after = [rows.deal(c, columns[c], plain[c], others[c]) for c in range(width)]

    digits = {}
    for lane in dict.fromkeys(lanes.values()):
        size, number = lane
        counted = [rows.row((lane, slot)) for slot in range(size)]
        if lane == (5, 0) and level.counted:
            counted.append([*Word.constant(level.counted).field(0, width)])
        digits[lane] = _count(circuit, f"{name}_count{size}_{number}", counted, delay=0, lead=0)

    inputs, shapes = [], {}
    for index, chain in enumerate(level.chains):
        share = [d[column] for column, _ in chain.groups for d in digits[lanes[index, column]]]
        span = min(chain.stop + 1, width) - chain.start
        carry, base = rows.row(("carry", index))[chain.start], rows.row(("base", index))
        inputs += [Word.unsigned([carry, *base[chain.start :][:span]]), Word.unsigned(share[:span])]
        shapes[f"{name}_sum{index}"] = Shape(span)
    ripple = delays.ripple(max(shape.width for shape in shapes.values()))
    luts = level.luts if circuit.has_wide_luts else _narrow_luts(circuit, *shapes.values())
    logic = partial(_add_pairs, _adder(circuit))
    sums = circuit.add_many(shapes, logic, *inputs, delay=level.delay, ripple=ripple, luts=luts)
    for chain, word in zip(level.chains, sums, strict=True):
        _pile(after, chain.start, word.bits)
    return after


def _counters(circuit: Circuit, name: str, columns: Columns, level: Level) -> Columns:
    rows = _stacked(columns)
    digits = _count(circuit, name, rows, delay=level.delay, luts=level.luts)
    after: Columns = [[] for _ in columns]
    for column, bits in enumerate(columns):
        count = [digit[column] for digit in digits[: len(bits).bit_length()]]
        _pile(after, column, count if len(bits) > 1 else bits)
    return after


def _last_adder(circuit: Circuit, name: str, columns: Columns, bounds: Bounds) -> Word:
    heights = tuple(map(len, columns))
    if max(heights) <= 1:
        return Word.unsigned(bits[0] if bits else ZERO for bits in columns).within(bounds)
    carries = compression.full_adders(heights)
    added = [bits if carry else [] for bits, carry in zip(columns, carries, strict=True)]
    kept = [[] if carry else bits for bits, carry in zip(columns, carries, strict=True)]
    base, share = _stacked(kept, count=2)
    if any(carries):
        ones, twos = _count(circuit, f"{name}_count", _stacked(added, count=3), delay=0, lead=0)
        for column in (column for column, carry in enumerate(carries) if carry):
            share[column] = ones[column]
            if column + 1 < len(columns):
                base[column + 1], share[column + 1] = twos[column], base[column + 1]
    low = next(column for column, height in enumerate(heights) if height > 1)
    luts, delay = compression.last_adder(heights)
    if not circuit.has_wide_luts:
        luts = _narrow_luts(circuit, Shape(len(columns) - low))
    inputs = [Word.unsigned(base), Word.unsigned(share)]
    ripple = delays.ripple(len(columns) - low)
    logic = partial(_add_above, _adder(circuit), low)
    return circuit.add(name, bounds, logic, *inputs, delay=delay, ripple=ripple, luts=luts)


def _narrow_luts(circuit: Circuit, *sums: Shape) -> int:
    """With four-input LUTs every bit of a chain takes one; on the ECP5, its carry in too."""
    carry_in = 1 if circuit.family.flow == "ecp5" else 0
    return sum(shape.width + carry_in for shape in sums)


def _stacked(columns: Columns, count: int | None = None) -> list[list[Bit]]:
    """The columns as rows, of which the first is the fullest."""
    rows = _Rows(len(columns))
    for column, bits in enumerate(columns):
        keys: list[Hashable] = list(range(len(bits)))
        rows.deal(column, bits, keys[:1], keys[1:])
    return [rows.row(key) for key in range(count or len(rows.rows))]


def _pile(columns: Columns, start: int, bits: Iterable[Bit]) -> None:
    for column, bit in zip(columns[start:], bits, strict=False):
        if bit != ZERO:
            column.append(bit)


def _count(circuit: Circuit, name: str, rows: list[list[Bit]], **costs: float) -> list[list[Bit]]:
    """The binary digits of the number of ones in each column of ``rows``."""
    if len(rows) == 1:
        return rows
    used = [c for c, bits in enumerate(zip(*rows, strict=True)) if any(b != ZERO for b in bits)]
    low, high = used[0], used[-1] + 1
    names = ("ones", "twos", "fours")[: len(rows).bit_length()]
    shapes = {f"{name}_{digit}": Shape(high - low) for digit in names}
    inputs = [Word.unsigned(row[low:high]) for row in rows]
    digits = circuit.add_many(shapes, _count_ones, *inputs, **costs)
    return [[*[ZERO] * low, *digit.bits, *[ZERO] * (len(rows[0]) - high)] for digit in digits]


def _count_ones(m: Module, *rows: Value) -> list[Value]:
    """For three to six rows."""
    ones, twos = _full_add(rows[:3])
    if len(rows) == 3:
        return [ones, twos]
    if len(rows) < 6:
        ones, more = _full_add([ones, *rows[3:]])
        return [ones, *_full_add([twos, more])]
    other_ones, other_twos = _full_add(rows[3:])
    ones, more = _full_add([ones, other_ones])
    return [ones, *_full_add([twos, other_twos, more])]


def _full_add(rows: Sequence[Value]) -> tuple[Value, Value]:
    """The ones and the twos of two or three rows."""
    either, both = rows[0] ^ rows[1], rows[0] & rows[1]
    return (either, both) if len(rows) == 2 else (either ^ rows[2], both | (either & rows[2]))


def _add_pairs(add: Adder, m: Module, *operands: Value) -> list[Value]:
    return [add(*pair) for pair in zip(operands[::2], operands[1::2], strict=True)]


def _add_above(add: Adder, low: int, m: Module, base: Value, share: Value) -> Value:
    """Below column ``low`` only ``base`` has bits."""
    return Cat(base[:low], add(Cat(Const(0, 1), base[low:]), share[low:]))


def _adder(circuit: Circuit) -> Adder:
    return _add_by_subtracting if circuit.has_wide_luts else _add


def _add(carry_and_base: Value, share: Value) -> Value:
    """``base + share + carry``, as (2·base + carry + 2·share + 1) / 2.

    The extra bit also stops Yosys from merging adders into a carry-save tree of twice the LUTs.
    """
    return (carry_and_base + Cat(Const(1, 1), share))[1 : len(carry_and_base)]


def _add_by_subtracting(carry_and_base: Value, share: Value) -> Value:
    """The same. Yosys may swap an addition's operands, and only the second can have logic free."""
    width = len(carry_and_base) - 1
    inverse = ~Cat(share, Const(0, width - len(share)))
    return (carry_and_base - Cat(Const(1, 1), inverse))[1 : width + 1]
