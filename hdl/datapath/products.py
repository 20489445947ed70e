"""Products of two words, in DSPs or in LUTs."""

from typing import Any

from amaranth import Module, Value

from sqnet.hdl.attributes import SHORTEST_DSP_PRODUCT
from sqnet.hdl.datapath import delays
from sqnet.hdl.datapath.circuit import Circuit
from sqnet.hdl.datapath.sums import Term, times, total
from sqnet.hdl.datapath.words import ONE, Word
from sqnet.hdl.lib.words import Bounds

#: A shorter factor makes so few rows of LUTs that a DSP would be wasted.
SHORTEST_DSP_FACTOR = 3
#: Yosys's limit for the iCE40, which is also the one family without LUT RAM.
SHORTEST_SMALL_DSP_PRODUCT = 11


def product_terms(circuit: Circuit, name: str, a: Word, b: Word) -> list[Term]:
    """Terms that sum to ``a * b``."""
    for fixed, other in ((a, b), (b, a)):
        if fixed.code is not None:
            return times(other, fixed.code)
    if len(a) < len(b):
        a, b = b, a
    if not _suits_dsp(circuit, a, b):
        return _rows(circuit, name, a, b)
    if fits_dsp(circuit, a, b):
        return [Term(_dsp_product(circuit, name, a, b))]
    dsp = circuit.family.dsp
    return [
        Term(term.word, term.sign, term.shift + i + j)
        for x, i in _slices(a, dsp.a_bits)
        for y, j in _slices(b, dsp.b_bits)
        for term in product_terms(circuit, f"{name}_{i}_{j}", x, y)
    ]


def multiply_add(
    circuit: Circuit, name: str, a: Word, b: Word, addend: Word, bounds: Bounds
) -> Word:
    """``a * b + addend``, modulo the width of ``bounds``; inside one DSP where it fits."""
    if addend.code == 0 or not accumulates(circuit, a, b, bounds):
        terms = product_terms(circuit, f"{name}_product", a, b)
        return total(
            circuit, name, terms if addend.code == 0 else [*terms, Term(addend)], 0, bounds
        )
    packed = circuit.family.dsp.packed
    inside: dict[str, Any] = {"lead": 1, "inner_registers": 1 if packed else 0}
    exact = a.bounds.product(b.bounds)
    product = circuit.add(
        f"{name}_product", exact, _multiply, a, b, delay=delays.MULTIPLIER, dsps=1, **inside
    )
    luts = 0 if packed or addend.code is not None else bounds.shape.width
    return circuit.add(
        name, bounds, _accumulate, product, addend, delay=delays.POST_ADDER, luts=luts, **inside
    )


def accumulates(circuit: Circuit, a: Word, b: Word, bounds: Bounds) -> bool:
    """Whether one DSP can multiply ``a`` by ``b`` and add up to ``bounds``."""
    has_room = bounds.shape.width < circuit.family.dsp.accumulator_bits
    return has_room and _suits_dsp(circuit, a, b) and fits_dsp(circuit, a, b)


def fits_dsp(circuit: Circuit, a: Word, b: Word) -> bool:
    narrow, wide = sorted(map(_signed_width, (a, b)))
    return wide <= circuit.family.dsp.a_bits and narrow <= circuit.family.dsp.b_bits


def _suits_dsp(circuit: Circuit, a: Word, b: Word) -> bool:
    shortest = SHORTEST_DSP_PRODUCT if circuit.family.lut_ram.shapes else SHORTEST_SMALL_DSP_PRODUCT
    varying = [sum(1 for bit in word.bits if bit.net) for word in (a, b)]
    width = a.bounds.product(b.bounds).shape.width
    return min(varying) >= SHORTEST_DSP_FACTOR and min(sum(varying), width) >= shortest


def _dsp_product(circuit: Circuit, name: str, a: Word, b: Word) -> Word:
    dsp = circuit.family.dsp
    costs: dict[str, Any] = {"delay": delays.MULTIPLIER + delays.POST_ADDER / 3, "lead": 1}
    if dsp.accumulator_bits:  # Its first register then lies before the idle adder.
        costs = {"delay": delays.MULTIPLIER + delays.POST_ADDER, "tail": delays.POST_ADDER}
        costs |= {"lead": 2, "inner_registers": 2 if dsp.packed else 0}
    return circuit.add(name, a.bounds.product(b.bounds), _multiply, a, b, dsps=1, **costs)


def _rows(circuit: Circuit, name: str, a: Word, b: Word) -> list[Term]:
    """A row for each bit of the shorter factor."""
    costs = {"delay": delays.LUT[2], "luts": len(a), "lead": 0}
    for sign, other in ((b, a), (a, b)):
        if sign.bounds == (-1, 1) and sign.bits[0] == ONE:  # −x is ~x + 1.
            negative = Word.unsigned([sign.sign])
            bounds = other.bounds.hull(Bounds(~other.bounds.high, ~other.bounds.low))
            flipped = circuit.add(name, bounds, _flip, other, negative, **costs)
            return [Term(flipped), Term(negative)]
    rows = []
    for place, bit in enumerate(b.bits):
        row = a if bit == ONE else Word.constant(0)
        if bit.net:
            bounds = a.bounds.hull(Bounds(0, 0))
            row = circuit.add(f"{name}_row{place}", bounds, _gate, a, Word.unsigned([bit]), **costs)
        rows.append(Term(row, -1 if b.is_signed and place == len(b) - 1 else 1, place))
    return rows


def _slices(word: Word, port: int) -> list[tuple[Word, int]]:
    """Parts that fit a DSP's port, with their shifts; even ones, since a sliver would waste it."""
    count = -(-(_signed_width(word) - 1) // (port - 1))
    step = min(-(-len(word) // count), port - 1)
    top = (count - 1) * step
    lower = [(Word.unsigned(word.bits[at : at + step]), at) for at in range(0, top, step)]
    return [*lower, (word.shifted(-top), top)]


def _signed_width(word: Word) -> int:
    return len(word) if word.is_signed else len(word) + 1


def _multiply(m: Module, a: Value, b: Value) -> Value:
    return a * b


def _accumulate(m: Module, product: Value, addend: Value) -> Value:
    return product + addend


def _gate(m: Module, word: Value, bit: Value) -> Value:
    return word & bit.as_signed()


def _flip(m: Module, word: Value, bit: Value) -> Value:
    return word ^ bit.as_signed()
