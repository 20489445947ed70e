"""Any function of a short word, as a table in LUTs."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from amaranth import Module, Shape, Value
from amaranth.lib.memory import Memory

from sqnet.hdl.datapath import delays
from sqnet.hdl.datapath.circuit import Circuit
from sqnet.hdl.datapath.clipping import choose
from sqnet.hdl.datapath.words import Word
from sqnet.hdl.lib.words import Bounds

#: What Yosys spends on each different run of a table and on each choice between two, by LUT size.
LUTS_PER_RUN = {4: 1.0, 6: 1.2}
LUTS_PER_CHOICE = {4: 1.0, 6: 0.4}
#: A slowly changing function is split up if each of its bits would take more LUTs than this.
SHORTEST_STEPPED = 4


def entries(word: Word) -> int:
    return word.bounds.high - word.bounds.low + 1


def look_up(
    circuit: Circuit, name: str, word: Word, function: Callable[[np.ndarray], np.ndarray]
) -> Word:
    """``function`` takes and gives arrays of codes."""
    codes = np.arange(word.bounds.low, word.bounds.high + 1)
    values = np.asarray(function(codes), np.int64)
    bounds = Bounds(int(values.min()), int(values.max()))
    if bounds.low == bounds.high:
        return Word.constant(bounds.low)
    if len(codes) > SHORTEST_STEPPED << circuit.family.lut_inputs:
        block_bits = circuit.family.lut_inputs // 2
        if _steps_at_most_once(codes, values, 1 << block_bits):
            return _stepped(circuit, name, word, values, block_bits)
    # The codes are consecutive, so their low bits tell them apart.
    index = Word.unsigned(word.field(0, (len(codes) - 1).bit_length()))
    table = np.ma.masked_all(1 << len(index), np.int64)
    table[codes % len(table)] = values
    filled = _filled(table)
    luts = _luts(filled.tobytes(), bounds.shape.width, circuit.family.lut_inputs)
    logic = partial(_rom, f"{name}_table", filled, bounds.shape)
    return circuit.add(name, bounds, logic, index, delay=delays.logic(len(index)), luts=luts)


def _steps_at_most_once(codes: np.ndarray, values: np.ndarray, block: int) -> bool:
    """Whether the codes fill whole blocks, in each of which the value changes once or never."""
    if codes[0] % block or len(codes) % block:
        return False
    return bool((np.count_nonzero(np.diff(values.reshape(-1, block)), axis=1) <= 1).all())


def _stepped(circuit: Circuit, name: str, word: Word, values: np.ndarray, block_bits: int) -> Word:
    """Three short tables give a block's first value, its last, and where the one gives way."""
    blocks, block = values.reshape(-1, 1 << block_bits), word.shifted(-block_bits)
    columns = {
        "first": blocks[:, 0],
        "last": blocks[:, -1],
        "step": (blocks == blocks[:, -1:]).argmax(axis=1),
    }
    first, last, step = (
        look_up(circuit, f"{name}_{part}", block, partial(_entry, column, block.bounds.low))
        for part, column in columns.items()
    )
    both = Word.unsigned([*word.field(0, block_bits), *step.field(0, block_bits)])
    passed = look_up(
        circuit, f"{name}_passed", both, lambda i: (i % (1 << block_bits)) >= (i >> block_bits)
    )
    return choose(circuit, name, passed.bits[0], last, first)


def _entry(table: np.ndarray, first_code: int, codes: np.ndarray) -> np.ndarray:
    return table[codes - first_code]


def _filled(table: np.ma.MaskedArray) -> np.ndarray:
    """A half that is never read copies the other half, which saves the choice between them."""
    if table.count() == len(table):
        return table.data
    halves = np.split(table, 2)
    read = [_filled(half) for half in halves if half.count()]  # type: ignore[attr-defined,arg-type]
    return np.concatenate([read[0], read[-1]])


@lru_cache(maxsize=256)
def _luts(table: bytes, width: int, lut_inputs: int) -> float:
    """Counts the different runs of each length in the table's bit planes, inversions aside."""
    planes = (np.frombuffer(table, np.int64) >> np.arange(width)[:, None]) & 1

    def runs(length: int) -> np.ndarray:
        cut = planes.reshape(-1, length)
        varying = np.unique(cut ^ cut[:, :1], axis=0)
        return varying[varying.any(axis=1)]

    length = min(1 << lut_inputs, planes.shape[1])
    if length == planes.shape[1]:
        return len(runs(length))
    size = 6 if lut_inputs >= 6 else 4
    luts = len(runs(length)) * LUTS_PER_RUN[size]
    while (length := 2 * length) <= planes.shape[1]:
        lower, upper = np.split(runs(length), 2, axis=1)
        luts += (lower != upper).any(axis=1).sum() * LUTS_PER_CHOICE[size]
    return float(luts)


def _rom(name: str, table: np.ndarray, shape: Shape, m: Module, index: Value) -> Value:
    m.submodules[name] = rom = Memory(shape=shape, depth=len(table), init=table.tolist())
    port = rom.read_port(domain="comb")
    port.addr.name, port.data.name = f"{name}_index", f"{name}_entry"
    m.d.comb += port.addr.eq(index)
    return port.data
