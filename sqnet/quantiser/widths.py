"""Word lengths as users ask for them: three numbers, or a formats file.

A formats file is TOML::

    rounding = "nearest"    # or "floor"
    rescale = true          # scale inputs and ReLU channels to suit their formats, which is exact
    correct = true          # round weights and shift biases so that errors cancel
    input = "s11.7"

    [layers.dense1]         # a layer's name, or its kind and count, such as "conv3x3#2"
    weights = 6             # a number of bits: the binary point is calibrated
    out = "u8.7"            # unsigned, 8 bits, 7 of them fractional; also `pre` and `bias`
"""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, get_args

import tomli_w

from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format, Rounding
from sqnet.graph.network import Graph, Node
from sqnet.graph.ops import Linear, MaxPool, MeanPool
from sqnet.graph.quantised import MAX_BITS, QuantGraph

MIN_BITS = 2
#: The range of ``--input-bits``, ``--weight-bits`` and ``--act-bits``.
LEGAL_BITS = range(MIN_BITS, 25)
MAX_FRAC = 60

#: A whole format, a number of bits, or the default.
Choice = Format | int | None


@dataclass(frozen=True)
class LayerFormats:
    weights: Choice = None
    bias: Choice = None
    pre: Choice = None
    out: Choice = None


@dataclass(frozen=True)
class Formats:
    """The content of a formats file."""

    rounding: Rounding = "nearest"
    rescale: bool = True
    correct: bool = True
    input: Choice = None
    layers: Mapping[str, LayerFormats] = field(default_factory=dict)

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> "Formats":
        _check_keys(table, cls, "the formats")
        rounding = str(table.get("rounding", "nearest")).lower()
        if rounding not in get_args(Rounding):
            raise InputError(f"rounding must be 'nearest' or 'floor', not {table['rounding']!r}")
        for key in ("rescale", "correct"):
            if not isinstance(table.get(key, True), bool):
                raise InputError(f"{key} must be true or false, not {table[key]!r}")
        if not isinstance(table.get("layers", {}), Mapping):
            raise InputError("layers must be tables, such as [layers.dense1]")
        layers = {}
        for name, entry in table.get("layers", {}).items():
            _check_keys(entry, LayerFormats, f"layer {name!r}")
            choices = {key: parse_choice(value, f"{name}.{key}") for key, value in entry.items()}
            layers[name] = LayerFormats(**choices)
        given = parse_choice(table["input"], "input") if "input" in table else None
        return cls(**{**table, "rounding": rounding, "input": given, "layers": layers})

    @classmethod
    def of(cls, graph: QuantGraph, *, rescale: bool = True, correct: bool = True) -> "Formats":
        """Every format of ``graph``, binary points and all."""
        layers = {
            layer.name: LayerFormats(layer.weight_format, layer.bias_format, layer.pre, layer.out)
            for layer in graph.nodes
        }
        return cls(graph.rounding, rescale, correct, graph.input_format, layers)

    def table(self) -> dict[str, Any]:
        """The JSON values that `parse` reads."""

        def given(item: object) -> dict[str, Any]:
            values = {key: value for key, value in vars(item).items() if value is not None}
            return {key: str(v) if isinstance(v, Format) else v for key, v in values.items()}

        return given(self) | {"layers": {name: given(entry) for name, entry in self.layers.items()}}

    def toml(self) -> str:
        return tomli_w.dumps(self.table())

    def by_layer(self, graph: Graph[Node]) -> dict[str, LayerFormats]:
        """The entry of each node of ``graph``; an entry that suits no node is refused."""
        counts: Counter[str] = Counter()
        found, unused = {}, dict(self.layers)
        for node in graph.nodes:
            counts[kind := _kind(graph, node)] += 1
            key = node.name if node.name in unused else f"{kind}#{counts[kind]}"
            found[node.name] = entry = unused.pop(key, LayerFormats())
            if (entry.weights or entry.bias) and not isinstance(node.op, Linear):
                raise InputError(f"the formats give weights or biases to {key!r}, which has none")
        if unused:
            raise InputError(
                f"the formats name {', '.join(map(repr, unused))}, which this model lacks; "
                f"its layers are {', '.join(found)}"
            )
        return found


FormatsSource = Formats | Mapping[str, Any] | str | os.PathLike[str]


@dataclass(frozen=True)
class Widths:
    """What the user asked for. Entries of ``formats`` win over the three numbers."""

    input_bits: int | None = None
    weight_bits: int | None = None
    act_bits: int | None = None
    #: ``"paper"``, a file, or its content.
    formats: FormatsSource | None = None

    @property
    def given(self) -> list[str]:
        """The options that are set, as the command line spells them."""
        names = [name for name, value in vars(self).items() if value is not None]
        return [f"--{name.replace('_', '-')}" for name in names]

    def __post_init__(self) -> None:
        for name in ("input_bits", "weight_bits", "act_bits"):
            if (bits := getattr(self, name)) is not None and bits not in LEGAL_BITS:
                raise InputError(
                    f"--{name.replace('_', '-')} must be from {LEGAL_BITS[0]} to "
                    f"{LEGAL_BITS[-1]}, not {bits}"
                )


def bundled(name: str, *, dense: bool) -> Traversable:
    """One of sqnet's own files for dense networks, or for the rest."""
    return files(__package__) / f"{name}-{'dense' if dense else 'cnn'}.toml"


def read_formats(source: FormatsSource, *, dense: bool) -> Formats:
    if isinstance(source, Formats):
        return source
    if isinstance(source, Mapping):
        return Formats.parse(source)
    path = bundled("paper", dense=dense) if source == "paper" else Path(source)
    try:
        if table := tomllib.loads(path.read_text("utf-8-sig")):
            return Formats.parse(table)
        raise InputError("the file is empty")
    except FileNotFoundError:
        raise InputError(f"--formats takes 'paper' or a file, and {path} does not exist") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None


def _kind(graph: Graph[Node], node: Node) -> str:
    if isinstance(node.op, Linear):
        rows, columns = node.op.window.kernel
        return "dense" if graph.shapes[node.name].pixels == 1 else f"conv{rows}x{columns}"
    return "pool" if isinstance(node.op, MaxPool | MeanPool) else type(node.op).__name__.lower()


def _check_keys(table: Any, cls: type, what: str) -> None:
    legal = [f.name for f in fields(cls)]
    if not isinstance(table, Mapping):
        raise InputError(f"{what} must be a table with the keys {', '.join(legal)}")
    if unknown := [key for key in table if key not in legal]:
        raise InputError(f"{what} cannot have {unknown[0]!r}; the keys are {', '.join(legal)}")


def parse_choice(value: Any, what: str) -> Choice:
    text = str(value).strip().lower()
    if text.isdecimal() and MIN_BITS <= int(text) <= MAX_BITS:
        return int(text)
    if match := re.fullmatch(r"([su])(\d+)\.(-?\d+)", text):
        bits, frac = int(match[2]), int(match[3])
        if 1 <= bits <= MAX_BITS and abs(frac) <= MAX_FRAC:
            return Format(bits, frac, match[1] == "s")
    raise InputError(
        f"{what} must be {MIN_BITS} to {MAX_BITS} bits, or a format such as 's11.7' or 'u8.7', "
        f"not {value!r}"
    )
