"""Notes and progress. Both go to standard error, and only where the ``sqnet`` logger shows INFO."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("sqnet")

#: Seconds between progress lines when standard error is a CI log rather than a terminal.
LOG_INTERVAL = 15


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield ``items`` while showing how far the work has come."""
    total = len(items) if total is None and isinstance(items, Sized) else total
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        from rich import progress
        from rich.console import Console
        from rich.markup import escape

        console = Console(stderr=True)
        yield from progress.track(
            items, escape(description), total, console=console, transient=True
        )
        return
    shown = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - shown > LOG_INTERVAL:
            log.info("%s: %d of %s", description, done, total or "?")
            shown = time.monotonic()
        yield item
