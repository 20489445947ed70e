"""Filling in this package's templates."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("sqnet.board", "."), undefined=StrictUndefined, keep_trailing_newline=True
)


def render(name: str, **values: Any) -> bytes:
    return _ENVIRONMENT.get_template(name).render(**values).encode()
