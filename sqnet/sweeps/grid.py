"""The points of a sweep, from lists and ranges of values."""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from sqnet.graph.errors import InputError
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.outputs import Classes
from sqnet.graph.quantised import QuantGraph
from sqnet.hdl.planning import DEFAULT_CNN_SHARING, Hardware
from sqnet.quantiser.quantising import check_widths
from sqnet.quantiser.widths import Widths

MAX_POINTS = 20_000

#: One value, several, or text such as ``"4,6,8"``, ``"4-8"`` or ``"4-16:2"``.
Values = int | Iterable[int] | str | None

_RANGE = re.compile(r"(\d{1,9})(?:(?:-|:|\.\.)(\d{1,9})(?::([1-9]\d{0,8}))?)?")
#: The axes that each set the hardware's size. Their values are alternatives, and do not combine.
SIZES = ("sharing", "multipliers", "stages")
WORDS = ("input_bits", "weight_bits", "act_bits")
Axes = dict[str, list[int]]


@dataclass(frozen=True, eq=False)
class Point:
    hardware: Hardware
    widths: Widths
    #: What `generate` is told, where ``widths`` holds the content of a formats file.
    formats_file: str | None = None

    def options(self) -> dict[str, Any]:
        """The arguments of `generate` that build this point, but for the part."""
        given = {**vars(self.hardware), **vars(self.widths), "formats": self.formats_file}
        defaults = vars(Hardware()) | {"part": self.hardware.part}
        return {name: value for name, value in given.items() if value != defaults.get(name)}


def read_axes(fixed: Hardware, **given: Values) -> Axes:
    """The axes that were given, checked."""
    axes = {name: _values(name, values) for name, values in given.items() if values is not None}
    count = max(len(_sizes(axes)), 1) * math.prod(len(axes[n]) for n in WORDS if n in axes)
    if count > MAX_POINTS:
        raise InputError(f"the grid has {count:,} points; the limit is {MAX_POINTS:,}")
    for size in _sizes(axes):
        replace(fixed, **size)
    _widths(axes)
    return axes


def default_axes(graph: Graph[Node]) -> Axes:
    """A grid that suits the kind of network."""
    sizes = {"sharing": [1, 4, 16, 64] if graph.is_dense else [1, 4, 16]}
    if isinstance(graph, QuantGraph):
        return sizes
    if not graph.is_dense:
        return sizes | {"weight_bits": [6, 8, 16], "act_bits": [8, 12, 16]}
    if isinstance(graph.kind, Classes):
        return sizes | {"weight_bits": [3, 4, 5, 7], "act_bits": [4, 6, 8, 11]}
    return sizes | {"weight_bits": [5, 7, 9, 12], "act_bits": [6, 8, 11, 14]}


def longer_words(graph: Graph[Node]) -> list[Widths]:
    """What to try, in turn, where the default grid's words are all too short."""
    if isinstance(graph, QuantGraph):
        return []
    pairs = [(9, 13), (12, 16), (16, 18)] if graph.is_dense else [(18, 18)]
    return [Widths(weight_bits=weights, act_bits=values) for weights, values in pairs]


def points(axes: Axes, fixed: Hardware, model: Model) -> list[Point]:
    """Every size with every combination of word lengths."""
    dense, widths = model.graph.is_dense, _widths(axes)
    check_widths(model, widths[0])
    if "stages" in axes and not dense:
        raise InputError("--stages is for dense networks; sweep this one's --sharing")
    sizes = _sizes(axes) or [{"sharing": 1 if dense else DEFAULT_CNN_SHARING}]
    return [Point(replace(fixed, **size), w) for size in sizes for w in widths]


def _sizes(axes: Axes) -> list[dict[str, Any]]:
    sizes = [{name: value} for name in SIZES for value in axes.get(name, [])]
    # A count of stages is the design of sharing 1, with its latency said.
    return [size for size in sizes if size != {"sharing": 1} or "stages" not in axes]


def _widths(axes: Axes) -> list[Widths]:
    bits = (axes.get(name, [None]) for name in WORDS)
    return [Widths(i, w, a) for i, w, a in itertools.product(*bits)]


def _values(name: str, given: Any) -> list[int]:
    option = f"--{name.replace('_', '-')}"
    if isinstance(given, str):
        found = [_RANGE.fullmatch(part.strip()) for part in given.strip(", ").split(",")]
        spans = [range(int(m[1]), int(m[2] or m[1]) + 1, int(m[3] or 1)) for m in found if m]
        values = itertools.chain(*spans) if all(found) and all(spans) else []
    else:
        values = given if isinstance(given, Iterable) else [given]
    values = list(itertools.islice(values, MAX_POINTS + 1))
    if not values or not all(isinstance(value, Integral) for value in values):
        raise InputError(
            f"{option} takes whole numbers and rising ranges, such as 4,6,8 or 4-8 or 4-16:2, "
            f"not {given!r}"
        )
    if len(values) > MAX_POINTS:
        raise InputError(f"{option} has more values than the limit of {MAX_POINTS:,} points")
    return sorted(set(map(int, values)))
