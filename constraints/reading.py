"""From TOML to frozen records, with errors that name the file and the key."""

import difflib
import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

from sqnet.graph.errors import InputError

DATA = Path(__file__).parent / "data"
FOLDERS = {"family": "families", "part": "parts", "board": "boards"}
#: The bundled files have one or two thousand.
MAX_BYTES = 1 << 20
WORDS = {int: "a whole number", float: "a number", str: "text in quotes", bool: "true or false"}

Source = str | os.PathLike[str]
T = TypeVar("T")


def names(kind: str) -> list[str]:
    """The bundled families, parts or boards."""
    return sorted(path.stem for path in (DATA / FOLDERS[kind]).glob("*.toml"))


def is_file(source: Source) -> bool:
    return not isinstance(source, str) or source.lower().endswith(".toml")


def locate(kind: str, source: Source) -> Path:
    """The file of a bundled name, or the user's own."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a {kind} is a name or a .toml file, not {source!r}")
    if is_file(source):
        return Path(source)
    name, known = str(source).lower(), names(kind)
    if name not in known:
        raise InputError(
            f"unknown {kind} {source!r}; {_suggestion(name, known)}"
            f"choose from {', '.join(known)}, or give a .toml file"
        )
    return DATA / FOLDERS[kind] / f"{name}.toml"


def read_table(path: Path) -> dict[str, Any]:
    """The keys of a file. Its ``name`` is the file's own, unless it gives one."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES:,} bytes")
        return {"name": path.stem} | tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def build(record: type[T], table: Mapping[str, Any], origin: Source) -> T:
    """``table`` as a ``record``, checked against the types of its fields."""
    try:
        return _convert(record, table, "")
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _convert(kind: Any, value: Any, key: str) -> Any:
    generic, members = get_origin(kind), get_args(kind)
    if generic is UnionType:  # Optional, and TOML has no null.
        return _convert(members[0], value, key)
    if generic is Literal:
        _expect(value in members, key, " or ".join(map(repr, members)), value)
        return value
    if generic is tuple:
        _expect(isinstance(value, list), key, "a list", value)
        return tuple(_convert(members[0], item, key) for item in value)
    if generic is Mapping:
        _expect(isinstance(value, dict), key, "a table", value)
        return {name: _convert(members[1], item, f"{key}.{name}") for name, item in value.items()}
    if is_dataclass(kind):
        return value if type(value) is kind else _record(kind, value, key)
    allowed = (int, float) if kind is float else (kind,)
    _expect(type(value) in allowed, key, WORDS[kind], value)
    if kind in (int, float):
        _expect(0 <= value < math.inf, key, f"{WORDS[kind]} from 0 up", value)
    return value


def _record(record: Any, table: Any, key: str) -> Any:
    _expect(isinstance(table, dict), key, "a table", table)
    prefix = f"{key}." if key else ""
    known = {field.name: field for field in fields(record)}
    for name in table:
        if name not in known:
            raise InputError(
                f"unknown key {prefix + name!r}; {_suggestion(name, known)}"
                f"the keys are {', '.join(known)}"
            )
    for name, field in known.items():
        if name not in table and field.default is field.default_factory is MISSING:
            raise InputError(f"the key {prefix + name!r} is missing")
    return record(
        **{name: _convert(known[name].type, table[name], prefix + name) for name in table}
    )


def _expect(holds: bool, key: str, wanted: str, value: Any) -> None:
    if not holds:
        raise InputError(f"{key!r} must be {wanted}, not {value!r:.60}")


def _suggestion(name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(known))
    return f"did you mean {' or '.join(nearest)}? Otherwise " if nearest else ""
