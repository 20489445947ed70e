"""The papers' experiments, as ``experiments.toml`` lists them."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Experiment:
    paper: float | None = None
    train: Mapping[str, Any] | None = None
    cross_validated: bool = False
    model: str = ""
    generate: Mapping[str, Any] = field(default_factory=dict)
    beside: str | None = None


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
GROUPS = {group: list(entries) for group, entries in _TABLE.items()}
EXPERIMENTS = {
    name: Experiment(**entry) for entries in _TABLE.values() for name, entry in entries.items()
}
