"""How to reduce columns of bits to one number, planned from the columns' heights alone.

A carry-chain adder spends one LUT per bit on the XOR of its operands, and a six-input LUT has four
inputs to spare. They can count the ones in a *group* of three or five bits of one column. A count
has two or three digits, so a chain takes a group from every second or third column, and a *base*
bit from each:

    group   g . . g . .        Three chains, each a column after the last, turn eight rows
            g . . g . .        into three for three LUTs a column. Plain adders, whose groups
            g . . g . .        are single bits, would spend five.
            g . . g . .
            g . . g . .
    base    b b b b b b
"""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from sqnet.hdl.datapath import delays

Heights = tuple[int, ...]

#: The most bits that one LUT counts, with no carry chain.
COUNTER_BITS = 6
#: How many LUTs a sum may spend to save a nanosecond: ordinarily, and in a hurry.
LUTS_PER_NS, HURRIED_LUTS_PER_NS = 4, 150
#: Above this height there is no choice worth the search.
TALLEST_SEARCHED = 24


@dataclass
class Chain:
    """An adder from column ``start``, whose ``groups`` are (column, bits)."""

    start: int
    has_carry_in: bool = False
    groups: list[tuple[int, int]] = field(default_factory=list)
    #: The columns that give it a base bit.
    bases: list[int] = field(default_factory=list)

    @property
    def stop(self) -> int:
        """The column of its carry out."""
        column, bits = self.groups[-1]
        return column + bits.bit_length()


class Level(NamedTuple):
    """Chains side by side or, with none, a counter for each column. It leaves ``heights``."""

    chains: tuple[Chain, ...]
    heights: Heights
    luts: int
    delay: float
    #: The ones of the sum's constant, as masks of columns. A count of five has room for a sixth
    #: bit, so those ``counted`` cost nothing. Those ``joining`` are bits like any other.
    counted: int = 0
    joining: int = 0
    waiting: int = 0


@lru_cache(maxsize=4096)
def levels(
    heights: Heights, constant: int, wide_luts: bool, hurried: bool
) -> tuple[float, tuple[Level, ...]]:
    """The cheapest way to heights that `last_adder` takes, and its price in LUTs."""
    price, whole = HURRIED_LUTS_PER_NS if hurried else LUTS_PER_NS, _with(heights, constant)
    tallest = max(whole)
    if tallest <= (3 if wide_luts else 2):
        luts, delay = last_adder(whole)
        return luts + price * delay, ()
    options = [_chains(heights, constant, 1, -(-tallest // 2))]
    if wide_luts:
        options = _options(heights, constant)
    lower = [level for level in options if max(_with(level.heights, level.waiting)) < tallest]
    ways = []
    for level in lower or options[:1]:
        rest, later = levels(level.heights, level.waiting, wide_luts, hurried)
        ways.append((level.luts + price * level.delay + rest, (level, *later)))
    return min(ways, key=lambda way: way[0])


def full_adders(heights: Heights) -> list[bool]:
    """The columns that must hand a carry on, for the last adder to see two bits in each."""
    carries: list[bool] = []
    for height in heights:
        arriving = 1 if carries and carries[-1] else 0
        carries.append(height + arriving > 2)
    return carries


def last_adder(heights: Heights) -> tuple[int, float]:
    """The LUTs and the delay of the adder that ends a sum. A full adder's XOR joins its LUT."""
    carries = full_adders(heights)
    arriving = [False, *carries[:-1]]
    xors = sum(1 for height, carry in zip(heights, arriving, strict=True) if height > 1 or carry)
    before = delays.LUT[3] + delays.LUT[1] if any(carries) else delays.LUT[2]
    return xors + sum(carries[:-1]), before + delays.CHAIN


def _with(heights: Heights, constant: int) -> Heights:
    return tuple(height + ((constant >> column) & 1) for column, height in enumerate(heights))


def _options(heights: Heights, constant: int) -> list[Level]:
    tallest, chains = max(_with(heights, constant)), partial(_chains, heights, constant)
    if tallest > TALLEST_SEARCHED:
        return [chains(5, -(-tallest // 2))]
    options = [chains(5, max(-(-tallest * 3 // 8), 3))]
    options += [chains(5, target) for target in (5, 8, 13) if target < tallest < 3 * target]
    if tallest <= 13:
        options.append(chains(3, -(-tallest * 2 // 5)))
    if tallest <= COUNTER_BITS:
        options += [chains(3, 3), chains(1, 3), _counters(heights, constant)]
    return options


def _counters(heights: Heights, constant: int) -> Level:
    heights = _with(heights, constant)
    after, luts = [0] * len(heights), 0
    for column, height in enumerate(heights):
        digits = range(column, min(column + height.bit_length(), len(heights)))
        for place in digits:
            after[place] += 1
        luts += len(digits) if height > 1 else 0
    return Level((), tuple(after), luts, delays.LUT[max(heights)], joining=constant)


def _chains(heights: Heights, constant: int, largest: int, target: int) -> Level:
    """Every full group of the ``largest`` size, and smaller ones where a column tops ``target``."""
    chains: list[Chain] = []
    running: list[Chain] = []
    after, counted, joining = [], 0, 0
    for column, bits in enumerate(heights):
        ended = [chain for chain in running if chain.stop == column]
        running = [chain for chain in running if chain.stop > column]
        one = constant & (1 << column)
        if one and largest == 5 and bits - len(running) > largest:
            counted, one = counted | one, 0
        left = bits + 1 if one else bits
        for chain in running[:left]:
            chain.bases.append(column)
        left = max(left - len(running), 0)

        # Carries go in last, so that they break up no full group.
        started: list[Chain] = []
        while True:
            height = max(left - len(started), 0) + len(running) + len(ended)
            size = _group(left, largest, excess=height - target)
            if not size:
                break
            chain = ended.pop() if ended else Chain(column)
            if not chain.groups:
                started.append(chain)
            chain.groups.append((column, size))
            running.append(chain)
            left -= size
            if left:
                chain.bases.append(column)
                left -= 1
        for chain in started[:left]:
            chain.has_carry_in = True
        left = max(left - len(started), 0)
        chains += started
        if one and left:  # It may yet be counted for nothing.
            left -= 1
        else:
            joining |= one
        after.append(left + len(running) + len(ended))
    luts = sum(min(chain.stop, len(heights)) - chain.start for chain in chains)
    size = max((bits for chain in chains for _, bits in chain.groups), default=1)
    delay, waiting = delays.LUT[size + 1] + delays.CHAIN, constant - counted - joining
    return Level(tuple(chains), tuple(after), luts, delay, counted, joining, waiting)


def _group(left: int, largest: int, excess: int) -> int:
    """How many of the ``left`` bits of a column to count next; 0 for none."""
    if left > largest > 1:
        return largest
    if excess <= 0 or left < 2:
        return 0
    if largest == 5 and left == 5 and excess > 4:
        return 5
    return 3 if largest >= 3 and left >= 3 and excess > 1 else 1
