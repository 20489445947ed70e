"""Sums of many words, in fewer LUTs than a tree of adders.

A carry-chain adder spends one LUT per bit on the XOR of its operands, and that LUT has four
inputs to spare. They can count the ones in a column of three or five other rows. A count takes two
or three bits, so every second or third column goes to a different adder:

    counted rows   c c c c c c     the counts of columns 0, 2, 4 join the first base row,
    (three here)   c c c c c c     and those of columns 1, 3, 5 join the second
                   c c c c c c

Five rows become two for two LUTs a column, and eight become three for three, where plain adders
would spend three and five. All rows are unsigned, and the sum is taken modulo its own width: the
constants that signs and inversions leave behind are gathered into one more row, the *addend*.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

from amaranth import Cat, Const, Value, unsigned

from sqnet.hdl.lib.stages import Stages
from sqnet.hdl.lib.words import Bounds, resize

#: For each number of rows in a block, how many come out.
BLOCKS = {8: 3, 5: 2, 3: 1, 2: 1, 1: 1}
#: Rows narrower than this gain too little from counters to pay for the wider results.
NARROWEST_COUNTED = 5
#: A constant addend is as wide as the sum, so it waits for the rows to get this few, and wide.
ROWS_BEFORE_CONSTANT = 9


class Term(NamedTuple):
    """``sign * (operand << shift)``, for an operand within ``bounds``."""

    sign: int
    shift: int
    bounds: Bounds


@dataclass(frozen=True, eq=False)
class Row:
    """``sign * (word << shift)``, for a word from 0 to ``high``."""

    sign: int
    shift: int
    high: int

    @property
    def width(self) -> int:
        return self.high.bit_length()

    @property
    def end(self) -> int:
        return self.shift + self.width


@dataclass(frozen=True)
class Block:
    """``results[i]`` is ``bases[i]`` plus its share of the columns of ``counted``."""

    bases: list[Row]
    counted: list[Row]
    results: list[Row]


class Sum:
    """The schedule of ``terms`` plus an addend, whose sum lies within ``bounds``.

    A ``constant`` addend joins wherever there is room for it; any other comes with the terms.
    """

    def __init__(self, terms: Sequence[Term], bounds: Bounds, *, constant: bool) -> None:
        self.shape = bounds.shape
        self.levels: list[list[Block]] = []
        self.luts = self.bits = 0
        self._correction = 0
        self._inputs = [self._unsigned(term) for term in terms]
        self._addend = Row(1, 0, (1 << self.shape.width) - 1)
        rows, waiting = [row for row in self._inputs if row.high], [self._addend]
        while waiting or len(rows) > 1:
            if waiting and (not constant or _has_room(rows)):
                rows.append(waiting.pop())
            else:
                self.levels.append([self._block(group) for group in _groups(rows)])
                rows = [row for block in self.levels[-1] for row in block.results]
                self.bits += sum(row.width for row in rows)
        (self._result,) = rows
        self.luts = max(self.luts - constant * self.shape.width * 2 // 3, 0)
        self._correction += self._result.sign < 0  # −word is ~word + 1.

    def build(
        self, stages: Stages, operands: Sequence[Value], addend: Callable[[int], Value]
    ) -> Value:
        """The sum, one stage later per level. ``addend(k)`` gives the addend plus ``k``."""
        words = {self._addend: resize(addend(self._correction), unsigned(self.shape.width))}
        for row, operand in zip(self._inputs, operands, strict=True):
            flipped = Cat(operand[:-1], ~operand[-1]) if operand.shape().signed else operand
            words[row] = flipped[: row.width]
        for level, blocks in enumerate(self.levels):
            for place, block in enumerate(blocks):
                words |= _build(stages, block, words, f"sum{level}_{place}")
        word = words[self._result]
        return resize(word if self._result.sign > 0 else ~word, self.shape)

    def _row(self, sign: int, shift: int, high: int) -> Row:
        """Without the bits that lie above the sum."""
        return Row(sign, shift, min(high, (1 << max(self.shape.width - shift, 0)) - 1))

    def _unsigned(self, term: Term) -> Row:
        shape = term.bounds.shape
        lift = shape.signed << shape.width - 1
        self._correction -= term.sign * lift << term.shift
        return self._row(term.sign, term.shift, term.bounds.high + lift)

    def _block(self, rows: list[Row]) -> Block:
        # Bases reach the carry chain without passing a LUT, so they cannot be inverted.
        count = BLOCKS[len(rows)]
        sign = 1 if sum(row.sign > 0 for row in rows) >= count else -1
        rows = sorted(rows, key=lambda row: (row.sign != sign, row is self._addend, -row.width))
        bases, counted = rows[:count], rows[count:]
        if not counted:
            return Block(bases, [], [self._row(sign, bases[0].shift, bases[0].high)])

        # −word is ~word − (2ⁿ − 1).
        full = {row: (1 << row.width) - 1 << row.shift for row in counted}
        self._correction -= sign * sum(full[row] for row in counted if row.sign != sign)
        results = []
        for base, mask in zip(bases, _masks(counted, count), strict=True):
            share = sum(
                row.high << row.shift if count == 1 and row.sign == sign else full[row] & mask
                for row in counted
            )
            shift = min(base.shift, _lowest(mask))
            results.append(self._row(sign, shift, (base.high << base.shift) + share >> shift))
            self.luts += min(share.bit_length(), self.shape.width) - _lowest(mask)
        if len(counted) == 2:
            self.luts += sorted(row.width for row in rows)[1] - 1
        return Block(bases, counted, results)


def _sizes(rows: Sequence[Row]) -> list[int]:
    """How to split ``rows`` into blocks."""
    narrow = sorted(row.width for row in rows)[len(rows) // 2] < NARROWEST_COUNTED
    largest = 3 if narrow else 8
    whole, rest = divmod(len(rows), largest)
    return [largest] * whole + {0: [], 4: [2, 2], 6: [5, 1], 7: [5, 2]}.get(rest, [rest])


def _has_room(rows: Sequence[Row]) -> bool:
    """Whether one more row would leave no more for the next level."""
    if len(rows) <= 2:
        return True
    now, then = (sum(BLOCKS[n] for n in _sizes(each)) for each in (rows, [*rows, rows[0]]))
    return then <= now and len(rows) <= ROWS_BEFORE_CONSTANT


def _groups(rows: Sequence[Row]) -> list[list[Row]]:
    """Blocks of rows that cover much the same columns."""
    rows, groups = sorted(rows, key=lambda row: row.shift + row.end), []
    for size in _sizes(rows):
        groups.append(rows[:size])
        rows = rows[size:]
    return groups


def _masks(counted: Sequence[Row], count: int) -> list[int]:
    """The columns that go to each of ``count`` adders."""
    first = min(row.shift for row in counted)
    last = max(first + count, *(row.end for row in counted))
    return [sum(1 << column for column in range(first + i, last, count)) for i in range(count)]


def _lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def _build(stages: Stages, block: Block, words: dict[Row, Value], what: str) -> dict[Row, Value]:
    sign = block.results[0].sign
    if not block.counted:
        return {block.results[0]: stages.delay(words[block.bases[0]], 1, what)}
    origin = min(row.shift for row in block.bases + block.counted)
    bases, counted = (
        [(words[r] if r.sign == sign else ~words[r]).shift_left(r.shift - origin) for r in rows]
        for rows in (block.bases, block.counted)
    )
    masks = [mask >> origin for mask in _masks(block.counted, len(bases))]
    if len(counted) == 1:
        shares = counted
    elif len(counted) == 2:
        ones, twos = _full_add(stages, bases[0], counted[0], counted[1], what)
        bases, shares = [twos.shift_left(1)], [ones]
        masks = [1 << sorted(r.shift for r in block.bases + block.counted)[1] + 1 - origin]
    else:
        digits = _count(stages, counted, what)
        shares = [
            reduce(or_, ((digit & mask).shift_left(i) for i, digit in enumerate(digits)))
            for mask in masks
        ]

    results = {}
    for i, (row, base, share) in enumerate(zip(block.results, bases, shares, strict=True)):
        start = _lowest(masks[i])
        if len(counted) != 2:
            start = max(start, block.bases[i].shift - origin)
        low, end = row.shift - origin, row.end - origin
        start = min(start, end)
        base, share = (resize(word, unsigned(end)) for word in (base, share))
        parts = []
        if low < start:
            parts.append(stages.delay((base | share)[low:start], 1, f"{what}_{i}_low"))
        if start < end:
            parts.append(stages(_add(base[start:], share[start:]), f"{what}_{i}"))
        results[row] = Cat(parts)
    return results


def _add(base: Value, share: Value) -> Value:
    """``base + share``, as (2·base − 2·~share − 1) / 2.

    Yosys may swap the operands of an addition, and it is the first that must be free of logic. The
    extra bit stops it from merging adders into a carry-save tree of twice the LUTs.
    """
    return (Cat(Const(0, 1), base) - Cat(Const(1, 1), ~share))[1 : len(base) + 1]


def _full_add(stages: Stages, a: Value, b: Value, c: Value, what: str) -> tuple[Value, Value]:
    either = a ^ b
    return stages.wire(either ^ c, f"{what}_ones"), stages.wire(a & b | either & c, f"{what}_twos")


def _count(stages: Stages, rows: Sequence[Value], what: str) -> tuple[Value, ...]:
    """The binary digits of the number of ones in each column of three or five rows."""
    ones, twos = _full_add(stages, rows[0], rows[1], rows[2], what)
    if len(rows) == 3:
        return ones, twos
    ones, more = _full_add(stages, ones, rows[3], rows[4], f"{what}_more")
    return ones, twos ^ more, twos & more
