"""How a folder of results changes from its old files to its new ones, even across a hard kill.

The new files are first gathered whole in the hidden folder `PENDING`, with their record. From then
on whoever next opens the folder can finish the change, any number of times.
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqnet.graph.errors import InputError

#: Lists the files that sqnet wrote in a folder, with their hashes.
RECORD = ".sqnet-files.json"
PENDING = ".sqnet-pending"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_record(folder: Path) -> dict[str, str]:
    """The recorded files that lie within ``folder``, by relative path."""
    try:
        record = dict(json.loads((folder / RECORD).read_bytes()))
        home = folder.resolve()
        return {n: d for n, d in record.items() if (folder / n).resolve().is_relative_to(home)}
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise InputError(f"{folder / RECORD} is damaged; choose another folder") from None


def unchanged(folder: Path) -> list[str]:
    """The files that sqnet wrote in ``folder`` and that nobody has changed since."""
    return [
        name
        for name, recorded in read_record(folder).items()
        if (folder / name).is_file() and digest((folder / name).read_bytes()) == recorded
    ]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other sqnet processes from changing ``folder``. A lock dies with its process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def recover(folder: Path) -> None:
    """Finish the change that a killed run left half made, if there is one."""
    if (folder / PENDING).is_dir():
        with locked(folder):
            commit(folder)


def commit(folder: Path) -> None:
    """Put the pending files in place of the old ones. The caller holds the lock."""
    pending = folder / PENDING
    if (pending / RECORD).exists():
        new = read_record(pending)
        waiting = [name for name in new if (pending / name).exists()]
        # Every old file goes before any new one comes, so that no tool ever reads a mixture.
        for name in unchanged(folder):
            if name in waiting or name not in new:
                (folder / name).unlink()
        for name in waiting:
            target = folder / name
            if os.path.lexists(target):
                raise InputError(f"{target} is in the way of an interrupted run; move it away")
            target.parent.mkdir(parents=True, exist_ok=True)
            (pending / name).rename(target)
        (pending / RECORD).replace(folder / RECORD)
    if pending.exists():
        shutil.rmtree(pending)
