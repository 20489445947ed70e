"""The decisions of each output kind."""

from collections.abc import Sequence
from typing import assert_never

from amaranth import Module, Value

from sqnet.graph.outputs import Classes, MultiLabel, Values
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.datapath import delays
from sqnet.hdl.datapath.circuit import Circuit
from sqnet.hdl.datapath.clipping import FLAG, at_least, choose
from sqnet.hdl.datapath.sums import Term, total
from sqnet.hdl.datapath.words import ZERO, Bit, Word

#: What Yosys spends on each bit of a comparison, with six-input LUTs.
LUTS_PER_COMPARED_BIT = 0.7


def decide(circuit: Circuit, graph: QuantGraph, values: Sequence[Word], offset: int) -> list[Bit]:
    """The result's ``label`` field, from the values that it is decided on, each plus ``offset``."""
    threshold = graph.threshold
    match graph.kind:
        case Values():
            return []
        case Classes() if len(values) == 2 and threshold:
            lead = total(circuit, "lead", [Term(values[1]), Term(values[0], -1)], -threshold - 1)
            return [at_least(circuit, "label", lead, 0)]
        case Classes() if len(values) > 1:
            return _largest(circuit, values)
        case Classes() | MultiLabel():
            least = threshold + offset + 1
            return [at_least(circuit, f"label{i}", word, least) for i, word in enumerate(values)]
        case kind:
            assert_never(kind)


def _largest(circuit: Circuit, values: Sequence[Word]) -> list[Bit]:
    """A knock-out, whose rounds each give the winner's index a bit. The lower index takes a tie."""
    field: list[tuple[Word, list[Bit]]] = [(value, []) for value in values]
    while len(field) > 1:
        winners = []
        for i in range(0, len(field) - 1, 2):
            (holder, index), (rival, rival_index) = field[i : i + 2]
            name = f"round{len(index)}_{i // 2}"
            wins = _greater(circuit, f"{name}_wins", rival, holder)
            if index:
                indices = Word.unsigned(rival_index), Word.unsigned(index)
                index = list(choose(circuit, f"{name}_index", wins, *indices).bits)
            if len(field) > 2:
                holder = choose(circuit, f"{name}_best", wins, rival, holder)
            winners.append((holder, [*index, wins]))
        if len(field) % 2:
            winners.append((field[-1][0], [*field[-1][1], ZERO]))
        field = winners
    return field[0][1]


def _greater(circuit: Circuit, name: str, a: Word, b: Word) -> Bit:
    width = max(len(a), len(b))
    luts = width * (LUTS_PER_COMPARED_BIT if circuit.has_wide_luts else 1)
    delay = delays.LUT[6] + delays.CHAIN
    return circuit.add(name, FLAG, _compare, a, b, delay=delay, luts=luts).bits[0]


def _compare(m: Module, a: Value, b: Value) -> Value:
    return a > b
