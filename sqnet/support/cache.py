"""Build folders, kept by a hash of what they were built from and shared between processes."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from sqnet.graph.errors import InputError

#: Past this size the builds that were used longest ago are removed...
MAX_BYTES = 1 << 30
#: ...but not those so recent that another process may be about to run them.
GRACE_SECONDS = 600


def root() -> Path:
    """``SQNET_CACHE`` or the user's cache, unless its name has a space, which make refuses."""
    folder = Path(os.environ.get("SQNET_CACHE") or platformdirs.user_cache_path("sqnet")).resolve()
    if " " in str(folder):
        folder = Path(tempfile.gettempdir(), f"sqnet-cache-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise InputError(f"{folder} is another user's; set SQNET_CACHE to a folder of yours")
    return folder


def digest(parts: Iterable[str | bytes]) -> str:
    hashes = (hashlib.sha256(p.encode() if isinstance(p, str) else p).digest() for p in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:24]


def cached(key: str, make: Callable[[Path], Path]) -> Path:
    """The file kept under ``key``. If there is none, ``make`` builds it in an empty folder."""
    builds = root() / "builds"
    builds.mkdir(parents=True, exist_ok=True)
    product = builds / key
    # A fixed number of lock files, so that none ever has to be removed.
    with FileLock(root() / "locks" / key[:2]):
        if product.exists():
            product.touch()
            return product
        with tempfile.TemporaryDirectory(dir=builds, prefix="work-") as work:
            make(Path(work)).replace(product)
    _trim(builds)
    return product


def _trim(builds: Path) -> None:
    with suppress(FileNotFoundError):  # Another process is trimming too.
        entries = sorted(((p.stat().st_mtime, p) for p in builds.iterdir()), reverse=True)
        size = 0
        for used, path in entries:
            age = time.time() - used
            size += path.stat().st_size
            if path.is_file() and size > MAX_BYTES and age > GRACE_SECONDS:
                path.unlink()
            elif path.is_dir() and age > 24 * 3600:  # Left by a build that was killed.
                shutil.rmtree(path)
