"""Writing results: whole or not at all, and never over a file that sqnet did not write."""

import hashlib
import json
import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from sqnet.graph.errors import InputError

#: Lists the files that sqnet wrote in a folder, with their hashes.
RECORD = ".sqnet-files.json"

PathLike = str | os.PathLike[str]


def write_file(path: PathLike, content: bytes) -> None:
    """Write one file that the user named."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".sqnet-") as scratch:
        staged = Path(scratch, path.name)
        staged.write_bytes(content)
        staged.replace(path)


def check_folder(folder: PathLike, names: Collection[str] = ()) -> list[str]:
    """The files that an earlier run left in ``folder`` and that nobody has changed since.

    Refuses a folder in which writing ``names`` would lose anything else.
    """
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder")
    try:
        record = dict(json.loads((folder / RECORD).read_bytes()))
    except FileNotFoundError:
        record = {}
    except (ValueError, TypeError):
        raise InputError(f"{folder / RECORD} is damaged; choose another folder") from None
    ours = [
        name
        for name, digest in record.items()
        if (path := folder / name).is_file()
        and path.resolve().is_relative_to(folder.resolve())
        and _digest(path.read_bytes()) == digest
    ]
    if ours and names and record.keys().isdisjoint(names):
        raise InputError(f"{folder} holds another command's results; choose another folder")
    if taken := [name for name in names if name not in ours and os.path.lexists(folder / name)]:
        raise InputError(
            f"{folder / taken[0]} was edited, or not written by sqnet, so it will not be replaced; "
            "move it away or choose another folder"
        )
    return ours + [RECORD] * (folder / RECORD).exists()


def write_folder(folder: PathLike, files: Mapping[str, bytes]) -> None:
    """Make ``files``, by relative path, all that sqnet has in ``folder``. Other files stay."""
    folder = Path(folder)
    ours = check_folder(folder, files)
    record = {name: _digest(content) for name, content in sorted(files.items())}
    files = {**files, RECORD: json.dumps(record, indent=1).encode()}

    home = folder if folder.exists() else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix=".sqnet-") as scratch, ExitStack() as undo:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        for name, content in files.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(content)
        moves = [(new, folder)]
        if folder.exists():
            moves = [(folder / name, old / name) for name in ours]
            moves += [(new / name, folder / name) for name in files]
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
