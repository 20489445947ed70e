"""Folders and zips of ``[split/]class/image``."""

import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sqnet.data import dicom, images, layout
from sqnet.data.arrays import as_input_error, refuse_other_scale
from sqnet.data.classes import listed
from sqnet.data.dataset import Dataset, spaced
from sqnet.data.grouping import image_groups
from sqnet.data.limits import check_archive, size_text
from sqnet.data.pixels import for_files
from sqnet.data.request import Request
from sqnet.data.splitting import IMAGE_SHARES, fingerprints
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
        wanted = (path for path in paths if not any(map(_is_litter, layout.parts(path))))
        for path in sorted(wanted, key=layout.parts):
            # DICOM files often have no suffix, or a UID's last digits for one.
            named = path.lower().endswith(images.SUFFIXES)
            (found if named or dicom.is_dicom(self.read(path, 132)) else others).append(path)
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
            x[i] = scaled_pixels(self.pixels(row), self.reader)
        return x

    def pixels(self, row: int) -> np.ndarray:
        if (pixels := self._cache.get(row)) is None:
            title, content = self.files.title(self.paths[row]), self.files.read(self.paths[row])
            pixels = images.decode(title, content, self.shape, self.reader.window)
            if len(self._cache) * pixels.nbytes < CACHE_BYTES:
                self._cache[row] = pixels
        return pixels


def read_images(root: Path, request: Request) -> Dataset:
    """A folder, a zip or a single image."""
    shape, files, model = images.wanted_shape(request), Files(root), request.model
    paths, reader = files.images(), for_files(request.reader, model)
    masks = layout.masks_of(paths)
    if masked := {path for own in masks.values() for path in own}:
        log.info("not taken for scans, as they are masks: %s", listed(sorted(masked), 3))
    patients, keys = _checked(files, [path for path in paths if path not in masked])
    paths = list(patients)
    source = ImageFiles(files, paths, shape, keys, reader)
    if model:
        _check_scale(source)
    names = [files.title(path) for path in paths]
    if not request.labelled:
        return request.dataset(source, request.targets(None, shares={}), reader, names=names)

    partly_masked = bool(masks) and not request.wants_classes
    if request.wants_classes:
        found = layout.of_classes(root, paths, model.labels if model else ())
        y = None if found.classes is None else np.array(found.classes)
        reason = f"{root} has no class folders: use class/image"
    else:
        found, y = layout.only_splits(paths), None
        reason = f"{root} does not have a mask for each image, as masks/a.png or a_mask.png"
        if model and model.graph.output_shape.pixels > 1 and all(path in masks for path in paths):
            y = _read_masks(files, [masks[path] for path in paths], model.graph.output_shape)
    groups = image_groups(paths, request.groups, list(patients.values()), found.patients, keys)
    targets = request.targets(y, shares=IMAGE_SHARES, splits=found.splits, groups=groups)
    if y is None:
        targets = replace(targets, unlabelled=reason, suits=("values",) if partly_masked else ())
    return request.dataset(source, targets, reader, names=names)


def _checked(files: Files, paths: Sequence[str]) -> tuple[dict[str, str], np.ndarray]:
    """The patient's id of each path that holds a scan, and the fingerprints of those files."""
    patients: dict[str, str] = {}

    def scans() -> Iterator[bytes]:
        for path in track(paths, "checking images"):
            content = files.read(path)
            if (patient := images.inspect(files.title(path), content)) is not None:
                patients[path] = patient
                yield content

    keys = fingerprints(scans())
    if not patients:
        raise InputError(f"{files.root} holds no scan, only DICOM files of other kinds")
    if others := [path for path in paths if path not in patients]:
        log.info("left out, as they are DICOM files but no scans: %s", listed(others, 3))
    return patients, keys


def _check_scale(source: ImageFiles) -> None:
    """Files of each depth are judged apart. A scan's window has already set its scale."""
    judged = [source.pixels(row) for row in spaced(np.arange(len(source)), source.shape).tolist()]
    for depth in (np.uint8, np.uint16):
        if alike := [pixels for pixels in judged if pixels.dtype == depth]:
            with as_input_error(source.files.root):
                refuse_other_scale(np.stack(alike), source.reader)


def _read_masks(files: Files, masks: Sequence[Sequence[str]], shape: Shape) -> np.ndarray:
    """(images, height, width) classes. A scan's several masks are laid over one another."""
    y = np.zeros((len(masks), shape.height, shape.width), np.uint8)
    for row, paths in enumerate(track(masks, "reading masks")):
        for path in paths:
            mask = images.decode_mask(files.title(path), files.read(path), shape)
            y[row] = np.maximum(y[row], mask)
    return y


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER
