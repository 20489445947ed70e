"""Folders and zips of ``[split/]class/image``."""

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data import images
from sqnet.data.classes import listed
from sqnet.data.dataset import Dataset
from sqnet.data.grouping import image_groups
from sqnet.data.limits import check_archive, size_text
from sqnet.data.pixels import for_files
from sqnet.data.request import Request
from sqnet.data.splitting import IMAGE_SHARES, SPLIT_NAMES, SPLITS, fingerprints, from_codes
from sqnet.driver.scaling import scaled_pixels
from sqnet.graph.errors import InputError
from sqnet.graph.ops import Shape
from sqnet.graph.reader import Reader
from sqnet.support.progress import log, track

MAX_FILES = 1_000_000
MAX_FILE_BYTES = 256 << 20
MAX_ZIP_BYTES = 256 << 30
#: Decoded pixels are kept up to this size; the rest are decoded again when needed.
CACHE_BYTES = 256 << 20
_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir")


@dataclass(eq=False)
class Files:
    """The files of a folder or zip, or one file, by their paths within it."""

    root: Path

    @cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        if self.root.is_dir() or self.root.suffix.lower() != ".zip":
            return None
        try:
            archive = zipfile.ZipFile(self.root)
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise InputError(f"{self.root} is a damaged zip: {error}") from None
        check_archive(self.root, archive.infolist(), MAX_ZIP_BYTES)
        return archive

    def __getstate__(self) -> dict[str, Any]:
        return {"root": self.root.absolute()}

    def title(self, path: str) -> str:
        return str(self.root / path.lstrip("/"))

    def read(self, path: str, count: int = MAX_FILE_BYTES + 1) -> bytes:
        try:
            if self._archive:
                size = self._archive.getinfo(path).file_size
            else:
                size = (self.root / path).stat().st_size
            if min(size, count) > MAX_FILE_BYTES:
                raise ValueError(f"it is past the limit of {size_text(MAX_FILE_BYTES)}")
            with self._archive.open(path) if self._archive else (self.root / path).open("rb") as f:
                return f.read(min(size, count))
        except Exception as error:  # zipfile and each of its codecs have their own
            raise InputError(f"cannot read {self.title(path)}: {error}") from None

    def images(self) -> list[str]:
        """Sorted, so that a folder and its zip are the same data."""
        if not self._archive and not self.root.is_dir():
            return [""]
        listing = self._archive.namelist() if self._archive else self._walk()
        paths = list(islice((p for p in listing if not p.endswith(("/", "\\"))), MAX_FILES + 1))
        if len(paths) > MAX_FILES:
            raise InputError(f"{self.root} holds more than the limit of {MAX_FILES:,} files")
        found, others = list[str](), list[str]()
        for path in sorted((p for p in paths if not any(map(_is_litter, _parts(p)))), key=_parts):
            # DICOM files often have no suffix, or a UID's last digits for one.
            named = path.lower().endswith(images.PICTURE_SUFFIXES + images.DICOM_SUFFIXES)
            (found if named or images.is_dicom(self.read(path, 132)) else others).append(path)
        if not found:
            hint = f", only {listed(others, 3)}" if others else ""
            raise InputError(f"{self.root} holds no images{hint}")
        if others:
            log.info("left out, as they are not images: %s", listed(others, 3))
        return found

    def _walk(self) -> Iterator[str]:
        def fail(error: OSError) -> None:
            raise InputError(f"cannot read {error.filename}: {error.strerror}")

        for folder, folders, files in os.walk(self.root, onerror=fail, followlinks=True):
            here = Path(folder)
            # A link to a folder above would repeat its images without end.
            folders[:] = [
                name
                for name in folders
                if not (_is_litter(name) or here.resolve().is_relative_to((here / name).resolve()))
            ]
            prefix = "".join(f"{part}/" for part in here.relative_to(self.root).parts)
            yield from (prefix + name for name in files)


@dataclass(eq=False)
class ImageFiles:
    """Images that are decoded when first asked for."""

    files: Files
    paths: Sequence[str]
    shape: Shape
    keys: np.ndarray
    reader: Reader
    _cache: dict[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.paths)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def take(self, rows: np.ndarray) -> np.ndarray:
        x = np.empty((len(rows), *self.shape), np.float32)
        for i, row in enumerate(rows.tolist()):
            if (pixels := self._cache.get(row)) is None:
                path = self.paths[row]
                pixels = images.decode(
                    self.files.title(path), self.files.read(path), self.shape, self.reader.window
                )
                if len(self._cache) * pixels.nbytes < CACHE_BYTES:
                    self._cache[row] = pixels
            x[i] = scaled_pixels(pixels, self.reader)
        return x


def read_images(root: Path, request: Request) -> Dataset:
    """A folder, a zip or a single image."""
    shape, files = images.wanted_shape(request), Files(root)
    paths, reader = files.images(), for_files(request.reader, request.model)
    classes, splits = _layout(files, paths, request) if request.labelled else (None, {})
    patients: list[str | None] = []

    def checked() -> Iterator[bytes]:
        for path in track(paths, "checking images"):
            content = files.read(path)
            patients.append(images.inspect(files.title(path), content))
            yield content

    keys = fingerprints(checked())
    source = ImageFiles(files, paths, shape, keys, reader)
    groups = image_groups(paths, patients, request.groups) if request.labelled else None
    if groups is not None and not request.model:
        _check_groups(groups, splits)
    if groups is None and not splits and len(keys) / 2 < len(np.unique(keys)) < len(keys):
        groups = keys  # so that copies of one file stay in one split
    y = None if classes is None else np.array(classes)
    targets = request.targets(y, shares=IMAGE_SHARES, splits=splits, groups=groups)
    if classes is None:
        targets = replace(targets, unlabelled=f"{root} has no class folders: use class/image")
    names = [files.title(path) for path in paths]
    return request.dataset(source, targets, reader, names=names)


def _parts(path: str) -> list[str]:
    """Some Windows programs write zips with backslashes."""
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _layout(
    files: Files, paths: Sequence[str], request: Request
) -> tuple[list[str] | None, dict[str, np.ndarray]]:
    """Each image's class, and the splits. Folders may wrap the whole, or lie within a class."""
    folders = [[files.root.resolve().name, *_parts(path)[:-1]] for path in paths]
    first, last = min(folders), max(folders)
    depth = max(n for n in range(len(first) + 1) if first[:n] == last[:n])
    shared = first[:depth]
    if all(len(folder) == depth for folder in folders):
        # One folder is one class only if the model knows its name.
        known = request.model and shared[-1].casefold() in map(str.casefold, request.model.labels)
        return [shared[-1]] * len(paths) if known else None, {}

    def column(level: int) -> list[str]:
        if loose := [p for p, f in zip(paths, folders, strict=True) if len(f) <= level]:
            raise InputError(f"{files.title(loose[0])} is not in a class folder")
        return [folder[level] for folder in folders]

    tops = column(depth)
    strangers = sorted({top for top in tops if top.lower() not in SPLIT_NAMES})
    if len(strangers) == len(set(tops)):
        below = [folder[depth + 1].lower() if folder[depth + 1 :] else "" for folder in folders]
        by_class = all(name in SPLIT_NAMES for name in below)
        return tops, from_codes(np.array([SPLIT_NAMES[name] for name in below if by_class]))
    if strangers:
        raise InputError(
            f"{files.root} has {listed(strangers)} beside its splits; move that away, or name one "
            "split's folder as the data"
        )
    return column(depth + 1), from_codes(np.array([SPLIT_NAMES[top.lower()] for top in tops]))


def _check_groups(groups: np.ndarray, splits: dict[str, np.ndarray]) -> None:
    trained = groups[splits.get("train", [])]
    for name in SPLITS[1:]:
        if shared := len(np.intersect1d(trained, groups[splits.get(name, [])])):
            log.warning(
                "warning: %d groups are in both train and %s, which flatters it", shared, name
            )
