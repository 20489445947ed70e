"""Memories, in the forms that UG901 gives for inference."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from amaranth.hdl import Shape
from amaranth.hdl import _ast as ast
from amaranth.hdl._mem import MemoryInstance

from sqnet.hdl.attributes import LOGIC_ROM, UNFILLED, spelt
from sqnet.hdl.names import Namespace
from sqnet.hdl.printer.expressions import Expressions
from sqnet.hdl.printer.statements import block
from sqnet.hdl.printer.wiring import Word, declared

#: A run of this many zeros is filled by a loop.
SHORTEST_LOOP = 16
#: Synthesis tools limit the turns of a loop.
LONGEST_LOOP = 2048
#: Yosys reads an ``initial`` block in quadratic time, so each line is one.
BITS_PER_LINE, WORDS_PER_LINE = 256, 8


def is_filled(memory: MemoryInstance) -> bool:
    return not UNFILLED.keys() & memory._attrs.keys()


def memory_lines(
    memory: MemoryInstance,
    name: str,
    names: Namespace,
    expressions: Expressions,
    edge: Callable[[str], str],
) -> tuple[list[str], list[str]]:
    """Its declaration and ports, and the lines that fill it. ``edge`` gives a domain's event."""
    width, depth = Shape.cast(memory._data.shape).width, memory._data.depth
    if not (width and depth):
        return [], []
    attributes = {key: value for key, value in memory._attrs.items() if key not in UNFILLED}
    if not (memory._write_ports or attributes):
        attributes = LOGIC_ROM
    lines = [f"{spelt(attributes)}reg {declared(width, False)}{name} [0:{depth - 1}];"]
    expressions.target = name

    def word(value: ast.Value) -> Word:
        return expressions.named(expressions.word(value))

    def address(port: Any) -> str:
        # The braces keep a signed address from going negative.
        bits = word(port._addr)
        return f"{{{bits.text}}}" if bits.net and bits.net.signed else bits.text

    def columns(port: Any) -> Iterator[tuple[Word, int, int]]:
        """A write port's enables, each with the bits that it covers."""
        enables, size = word(port._en), port._granularity
        for i in range(enables.width):
            yield enables.cut(i, i + 1), i * size, (i + 1) * size

    for port in memory._write_ports:
        writes = []
        for enable, start, stop in columns(port):
            part = "" if stop - start == width else f"[{stop - 1}:{start}]"
            written = word(port._data).cut(start, stop).text
            writes.append(f"if ({enable.text}) {name}[{address(port)}]{part} <= {written};")
        lines += block(f"always @({edge(port._domain)})", writes)

    for port in memory._read_ports:
        data, read = word(port._data), f"{name}[{address(port)}]"
        if port._domain == "comb":
            lines.append(f"assign {data.text} = {read};")
            continue
        reads = [f"{data.text} <= {read};"]
        for writer in (memory._write_ports[i] for i in port._transparent_for):
            for enable, start, stop in columns(writer):
                collides = f"{enable.text} && {address(writer)} == {address(port)}"
                written = word(writer._data).cut(start, stop).text
                reads.append(f"if ({collides}) {data.cut(start, stop).text} <= {written};")
        lines += block(
            f"always @({edge(port._domain)})", block(f"if ({word(port._en).text})", reads)
        )

    words = memory._data.init._raw
    return lines, list(_filling(name, words, width, names)) if is_filled(memory) else []


def _filling(name: str, words: Sequence[int], width: int, names: Namespace) -> Iterator[str]:
    mask, place, listed = (1 << width) - 1, 0, []
    for is_zero, group in groupby(words, key=lambda word: word == 0):
        run = list(group)
        if is_zero and len(run) >= SHORTEST_LOOP:
            for start in range(place, place + len(run), LONGEST_LOOP):
                stop, i = min(start + LONGEST_LOOP, place + len(run)), names.claim(f"{name}_word")
                yield f"integer {i};"
                loop = f"for ({i} = {start}; {i} < {stop}; {i} = {i} + 1)"
                yield f"initial {loop} {name}[{i}] = {width}'h0;"
        else:
            listed += [f"{name}[{i}] = {width}'h{w & mask:x};" for i, w in enumerate(run, place)]
        place += len(run)
    per_line = min(max(BITS_PER_LINE // width, 1), WORDS_PER_LINE)
    for start in range(0, len(listed), per_line):
        yield f"initial begin {' '.join(listed[start : start + per_line])} end"
