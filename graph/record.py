"""Typed records that are stored as JSON objects."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any, Self


class Record(Mapping[str, Any]):
    """Base of a frozen dataclass that also reads as a mapping of its fields that are set."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """From JSON values, leaving out the keys that are not its fields."""
        known = {field.name for field in fields(cls)}  # type: ignore[arg-type]
        return cls(**{key: value for key, value in stored.items() if key in known})

    def __getitem__(self, key: str) -> Any:
        return self._set()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._set())

    def __len__(self) -> int:
        return len(self._set())

    def _set(self) -> dict[str, Any]:
        members = vars(self).items()
        return {key: value for key, value in members if value is not None and value is not False}
