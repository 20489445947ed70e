"""Temporary folders for users' samples, which are removed however this process ends."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

# A signal handler would serve only the main thread, and not SIGKILL. This waits instead for its
# input to close, then ends its process group and removes the folder. It renames it first, since
# threads that outlive an interruption still make files there by name, and it tries twice, since a
# program may have made one more file as it died.
_JANITOR = """
trap '' HUP INT TERM
read _
kill -s TERM 0
command -p mv -- "$0" "$0-ending"
command -p rm -rf -- "$0" "$0-ending" || command -p rm -rf -- "$0" "$0-ending"
kill -s KILL 0
"""


class Scratch:
    """A context whose private folder ``path``, and the programs that it started, end with it."""

    def __enter__(self) -> Self:
        self.path = Path(tempfile.mkdtemp(prefix="sqnet-")).absolute()
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._janitor.communicate(b"\n")

    def run(self, command: Sequence[str | Path], **options: Any) -> subprocess.CompletedProcess:
        """`subprocess.run`, by default in the folder and with no input."""
        return subprocess.run(command, **self._defaults | options)

    def start(self, command: Sequence[str | Path], **options: Any) -> subprocess.Popen:
        """`subprocess.Popen`, likewise."""
        return subprocess.Popen(command, **self._defaults | options)

    @property
    def _defaults(self) -> dict[str, Any]:
        return {"cwd": self.path, "stdin": subprocess.DEVNULL, "process_group": self._janitor.pid}
