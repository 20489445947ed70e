"""Writing results: whole or not at all, and never over a file that sqnet did not write there."""

import io
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from sqnet.graph import folders
from sqnet.graph.errors import InputError
from sqnet.graph.folders import PENDING, RECORD

PathLike = str | os.PathLike[str]
FileKind = Literal["model", "weights image", "report", "waveform", "bitstream"]

#: A report has this in its footer; a waveform and a bitstream, in an opening comment.
SIGNATURE = b"Made by sqnet."
#: How far from either end of a file its signature may be.
_MARGIN = 512
#: ONNX's second field, the producer, as protobuf writes it.
_PRODUCER = b"\x12\x05sqnet"
#: A weights image's description is never longer; a larger member is not worth unpacking.
_MAX_DESCRIPTION = 1 << 26


def check_file(path: PathLike, kind: FileKind | None) -> None:
    """Refuse a ``path`` that holds anything but sqnet's own earlier file of that ``kind``."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if not path.stat().st_size or (kind and _kind(file) == kind):
                return
    raise InputError(
        f"{path} is not a {kind or 'result'} from sqnet, so it will not be replaced; "
        "move it away or choose another name"
    )


def write_file(path: PathLike, content: bytes) -> None:
    """Write one file that the user named. Call `check_file` before long work, to refuse early."""
    check_file(path, _kind(io.BytesIO(content)))
    replace_file(path, content)


def replace_file(path: PathLike, content: bytes) -> None:
    """Write a working file whose name sqnet chose, such as a checkpoint."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".sqnet-") as scratch:
        staged = Path(scratch, path.name)
        staged.write_bytes(content)
        staged.replace(path)


def check_folder(folder: PathLike, names: Collection[str] = ()) -> list[str]:
    """The files that an earlier run left in ``folder`` and that nobody has changed since.

    Refuses a folder in which writing ``names`` would lose anything else.
    """
    folders.recover(Path(folder))
    return _check(Path(folder), names)


def write_folder(folder: PathLike, files: Mapping[str, bytes]) -> None:
    """Make ``files``, by relative path, all that sqnet has in ``folder``. Other files stay."""
    folder = Path(folder)
    check_folder(folder, files)
    is_new, pending = not folder.exists(), folder / PENDING
    folder.mkdir(parents=True, exist_ok=True)
    record = {name: folders.digest(content) for name, content in sorted(files.items())}
    with folders.locked(folder):
        folders.commit(folder)
        _check(folder, files)
        try:
            for name, content in files.items():
                (pending / name).parent.mkdir(parents=True, exist_ok=True)
                (pending / name).write_bytes(content)
            replace_file(pending / RECORD, json.dumps(record, indent=1).encode())
        except BaseException:
            shutil.rmtree(pending, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    folder.rmdir()
            raise
        folders.commit(folder)


def _check(folder: Path, names: Collection[str]) -> list[str]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder")
    ours = folders.unchanged(folder)
    if ours and names and folders.read_record(folder).keys().isdisjoint(names):
        raise InputError(f"{folder} holds another command's results; choose another folder")
    taken = [name for name in names if name not in ours and os.path.lexists(folder / name)]
    taken += [str(up) for name in names for up in Path(name).parents if (folder / up).is_file()]
    if taken:
        raise InputError(
            f"{folder / taken[0]} was edited, or not written by sqnet, so it will not be replaced; "
            "move it away or choose another folder"
        )
    return [*ours, RECORD] if (folder / RECORD).exists() else ours


def _kind(file: BinaryIO) -> FileKind | None:
    """Which of sqnet's files this is, by the mark that each carries."""
    head = file.read(_MARGIN)
    file.seek(max(file.seek(0, os.SEEK_END) - _MARGIN, 0))
    tail = file.read()
    if head.startswith(b"<!DOCTYPE html>") and SIGNATURE in tail:
        return "report"
    if SIGNATURE in head and head.startswith(b"$comment"):
        return "waveform"
    if SIGNATURE in head and head.startswith(b"\xff\x00"):
        return "bitstream"
    if head[2:].startswith(_PRODUCER):
        return "model"
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(file) as archive:
        with archive.open("json.npy") as description:
            if b'"format": "sqnet weights image"' in description.read(_MAX_DESCRIPTION):
                return "weights image"
    return None
