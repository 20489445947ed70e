"""A constant matrix as sums of shifted inputs, with the pairs that several sums need made once."""

from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import product
from typing import NamedTuple

import numpy as np

from sqnet.hdl.lib.words import Bounds, signed_digits

#: The solver's time grows with the square of a matrix's size, so it gets tiles of this side.
TILE = 64
#: It works in float32.
LARGEST_SOLVED_WEIGHT = 1 << 20
#: What a bit costs in a sum, where a bit of a pair's adder costs one LUT.
LUTS_PER_BIT = 0.65


class Use(NamedTuple):
    """``sign * (operands[operand] << shift)``."""

    operand: int
    sign: int
    shift: int


class Pair(NamedTuple):
    """The sum of two inputs. The ``second`` is shifted no less, and is positive."""

    first: Use
    second: Use


#: An input's index or a pair, with its sign and shift.
Part = tuple[int | Pair, int, int]


def solver_installed() -> bool:
    return find_spec("alkaid") is not None


def decompose(weights: np.ndarray, inputs: Sequence[Bounds]) -> tuple[list[Pair], list[list[Use]]]:
    """Shared pairs, and what each column of ``weights`` sums. Operands are inputs, then pairs."""
    found: list[list[Part]] = [[] for _ in weights.T]
    solve = solver_installed() and np.abs(weights).max() <= LARGEST_SOLVED_WEIGHT
    for top, left in product(range(0, len(inputs), TILE), range(0, len(found), TILE)):
        tile = weights[top : top + TILE, left : left + TILE]
        columns = _solved(tile, top) if solve and tile.any() else _digits(tile, top)
        for column, parts in enumerate(columns, left):
            found[column] += parts

    uses = Counter(source for parts in found for source, *_ in parts if isinstance(source, Pair))
    pairs = [pair for pair, count in uses.items() if _pays(pair, count, inputs)]
    places = {pair: len(inputs) + i for i, pair in enumerate(pairs)}

    def operands(source: int | Pair, sign: int, shift: int) -> list[Use]:
        if isinstance(source, Pair) and source not in places:
            return [Use(use.operand, use.sign * sign, use.shift + shift) for use in source]
        return [Use(places[source] if isinstance(source, Pair) else source, sign, shift)]

    return pairs, [[use for part in parts for use in operands(*part)] for parts in found]


def _pays(pair: Pair, uses: int, inputs: Sequence[Bounds]) -> bool:
    """Its adder takes a LUT, and saves each of its readers a bit, for each column of overlap."""
    ends = [use.shift + inputs[use.operand].shape.width for use in pair]
    overlap, carry_out = min(ends) - pair.second.shift, 1
    return overlap > carry_out and uses * (overlap - carry_out) * LUTS_PER_BIT > overlap


def _digits(tile: np.ndarray, top: int) -> list[list[Part]]:
    return [
        [(i, *digit) for i, weight in enumerate(column, top) for digit in signed_digits(weight)]
        for column in tile.T.tolist()
    ]


def _solved(tile: np.ndarray, top: int) -> list[list[Part]]:
    """alkaid's adder graph, with all but the first adder on each path left to a sum."""
    from alkaid.cmvm import cmvm_solve

    kernel = np.ascontiguousarray(tile, np.float32)
    vector: list[list[Part]] = [[(top + i, 1, 0)] for i in range(len(tile))]
    for graph in cmvm_solve(kernel, decompose_dc=-1, search_all_decompose_dc=False):
        nodes: list[list[Part]] = []
        for op in graph.ops:
            if op.addr:  # Opcode 0 adds and 1 subtracts; the data is the second operand's shift.
                second = _scaled(nodes[op.addr[1]], bool(op.opcode), op.data[0])
                nodes.append(_paired(nodes[op.addr[0]] + second))
            else:
                nodes.append(_scaled(vector[op.data[0]], False, graph.inp_shifts[op.data[0]]))
        outputs = zip(graph.out_idxs, graph.out_negs, graph.out_shifts, strict=True)
        vector = [_scaled(nodes[i], minus, shift) if i >= 0 else [] for i, minus, shift in outputs]
    return vector


def _paired(parts: list[Part]) -> list[Part]:
    """Two plain inputs as one `Pair`; anything else as it is."""
    match parts:
        case [(int(), _, _), (int(), _, _)]:
            # Above the overlap only the second has bits, and inverting them would take LUTs.
            (a, sign, shift), (b, other_sign, other_shift) = sorted(
                parts, key=lambda p: (p[2], p[0])
            )
            assert isinstance(a, int) and isinstance(b, int)
            pair = Pair(Use(a, sign * other_sign, 0), Use(b, 1, other_shift - shift))
            return [(pair, other_sign, shift)]
    return parts


def _scaled(parts: list[Part], negate: bool, by: int) -> list[Part]:
    return [(source, -sign if negate else sign, shift + by) for source, sign, shift in parts]
