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
from functools import lru_cache
from typing import NamedTuple

from sqnet.hdl.datapath import delays

Heights = tuple[int, ...]

#: The most bits that one LUT counts, with no carry chain.
COUNTER_BITS = 6
#: How many LUTs a sum may spend to save a nanosecond: ordinarily, and in a hurry.
LUTS_PER_NS, HURRIED_LUTS_PER_NS = 6, 150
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


@lru_cache(maxsize=4096)
def levels(heights: Heights, wide_luts: bool, hurried: bool) -> tuple[float, tuple[Level, ...]]:
    """The cheapest way to heights that `last_adder` takes, and its price in LUTs."""
    price, tallest = HURRIED_LUTS_PER_NS if hurried else LUTS_PER_NS, max(heights)
    if tallest <= (3 if wide_luts else 2):
        luts, delay = last_adder(heights)
        return luts + price * delay, ()
    options = _options(heights) if wide_luts else [_chains(heights, 1, -(-tallest // 2))]
    ways = []
    for level in [level for level in options if max(level.heights) < tallest] or options[:1]:
        rest, later = levels(level.heights, wide_luts, hurried)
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


def _options(heights: Heights) -> list[Level]:
    tallest = max(heights)
    options = [_chains(heights, 5, max(-(-tallest * 3 // 8), 3))]
    if tallest > TALLEST_SEARCHED:
        return [_chains(heights, 5, -(-tallest // 2))]
    options += [
        _chains(heights, 5, target) for target in (5, 8, 13) if target < tallest < 3 * target
    ]
    if tallest <= 13:
        options.append(_chains(heights, 3, -(-tallest * 2 // 5)))
    if tallest <= COUNTER_BITS:
        options += [_chains(heights, 3, 3), _chains(heights, 1, 3), _counters(heights)]
    return options


def _counters(heights: Heights) -> Level:
    after, luts = [0] * len(heights), 0
    for column, height in enumerate(heights):
        digits = range(column, min(column + height.bit_length(), len(heights)))
        for place in digits:
            after[place] += 1
        luts += len(digits) if height > 1 else 0
    return Level((), tuple(after), luts, delays.LUT[max(heights)])


def _chains(heights: Heights, largest: int, target: int) -> Level:
    """Every full group of the ``largest`` size, and smaller ones where a column tops ``target``."""
    chains: list[Chain] = []
    running: list[Chain] = []
    after = []
    for column, left in enumerate(heights):
        ended = [chain for chain in running if chain.stop == column]
        running = [chain for chain in running if chain.stop > column]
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
        after.append(left + len(running) + len(ended))
    luts = sum(min(chain.stop, len(heights)) - chain.start for chain in chains)
    size = max((bits for chain in chains for _, bits in chain.groups), default=1)
    return Level(tuple(chains), tuple(after), luts, delays.LUT[size + 1] + delays.CHAIN)


def _group(left: int, largest: int, excess: int) -> int:
    """How many of the ``left`` bits of a column to count next; 0 for none."""
    if left > largest > 1:
        return largest
    if excess <= 0 or left < 2:
        return 0
    if largest == 5 and left == 5 and excess > 4:
        return 5
    return 3 if largest >= 3 and left >= 3 and excess > 1 else 1
