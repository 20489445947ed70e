"""File forms of graphs: an ``.npz`` of arrays beside one JSON description. No pickle."""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from sqnet.graph.activations import Activation, Curve
from sqnet.graph.errors import InputError
from sqnet.graph.formats import Format
from sqnet.graph.network import Graph, Model, Node
from sqnet.graph.ops import Op, Shape, Window
from sqnet.graph.outputs import OutputKind
from sqnet.graph.quantised import Layer, QuantGraph
from sqnet.graph.record import Record
from sqnet.graph.requantise import Requantise
from sqnet.graph.weight_map import WeightMap

T = TypeVar("T")
Build = Callable[[str, dict[str, Any]], Any]

# Class and field names are the stored format. A new field needs a default under which older files
# mean what they did; any other change needs a new format version and a migration.
_STORED = (
    Model,
    Graph,
    Node,
    QuantGraph,
    Layer,
    WeightMap,
    Format,
    Window,
    Activation,
    Curve,
    Requantise,
)
_CLASSES = {cls.__name__: cls for cls in (*_STORED, *get_args(Op), *get_args(OutputKind))}


def dumps(item: Model | Graph[Any] | WeightMap) -> bytes:
    """The same item always gives the same bytes."""
    arrays: dict[str, Any] = {}

    def store(array: np.ndarray) -> str:
        arrays[key := f"array{len(arrays)}"] = np.ascontiguousarray(array)
        return key

    description = json.dumps(describe(item, store)).encode()
    np.savez_compressed(out := io.BytesIO(), json=np.frombuffer(description, np.uint8), **arrays)
    return out.getvalue()


def describe(value: Any, store: Callable[[np.ndarray], Any]) -> Any:
    """``value`` as JSON values, with what ``store`` gives in place of each array."""
    if is_dataclass(value) and not isinstance(value, Record):
        members = {f.name: describe(getattr(value, f.name), store) for f in fields(value)}
        return {type(value).__name__: members}
    if isinstance(value, np.ndarray):
        return {"array": store(value)}
    if isinstance(value, Mapping):
        return {"map": {key: describe(member, store) for key, member in value.items()}}
    if isinstance(value, tuple):
        kind = "shape" if isinstance(value, Shape) else "tuple"
        return {kind: [describe(member, store) for member in value]}
    if isinstance(value, list):
        return [describe(member, store) for member in value]
    return value.item() if isinstance(value, np.generic) else value


def load(path: Path, expected: type[T]) -> T:
    item = read(path, _build)
    if not isinstance(item, expected):
        raise InputError(f"{path} does not hold a {expected.__name__}")
    return item


def _build(name: str, members: dict[str, Any]) -> Any:
    return _CLASSES[name](**members)


def rebuild(value: Any, fetch: Callable[[Any], np.ndarray], build: Build = _build) -> Any:
    """The inverse of `describe`. ``build`` makes a record from its class's name and its fields."""
    if isinstance(value, list):
        return [rebuild(member, fetch, build) for member in value]
    if not isinstance(value, dict):
        return value
    ((kind, body),) = value.items()
    match kind:
        case "array":
            return fetch(body)
        case "shape":
            return Shape(*body)
        case "tuple":
            return tuple(rebuild(body, fetch, build))
    members = {key: rebuild(member, fetch, build) for key, member in body.items()}
    return members if kind == "map" else build(kind, members)


def read(path: Path, build: Build) -> Any:
    """A file's item, made as by `rebuild`."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            return rebuild(json.loads(archive["json"].tobytes()), archive.__getitem__, build)
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except Exception as error:  # zipfile, zlib, numpy and json each have their own
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error})") from None
