"""What the paths of images say: their classes, splits, patients and masks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from sqnet.data.classes import infer_positive, listed
from sqnet.data.splitting import SPLIT_NAMES, Splits, from_codes
from sqnet.driver.columns import tokens
from sqnet.graph.errors import InputError

_MASK_WORDS = {
    *("mask", "masks", "seg", "segs", "segmentation", "segmentations", "gt", "groundtruth"),
    *("label", "labels", "annotation", "annotations"),
}
_IMAGE_WORDS = {"image", "images", "img", "imgs", "scan", "scans", "slices", "ground", "truth"}


@dataclass(frozen=True)
class Layout:
    classes: list[str] | None = None
    splits: Splits = field(default_factory=dict)
    #: Each image's folder within its class, which may be a patient's; "" if it has none.
    patients: list[str] | None = None


def parts(path: str) -> list[str]:
    """Some Windows programs write zips with backslashes."""
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]


def masks_of(paths: Sequence[str]) -> dict[str, list[str]]:
    """The masks of each scan that has any: ``a_mask.png`` beside it, or ``masks/a.png``.

    A file is a mask only if its scan is there too, since a class may be called "mask".
    """
    if not re.search("|".join(_MASK_WORDS) + "|truth", "\n".join(paths).casefold()):
        return {}
    # A folder round them all may well be called "segmentation".
    shared = _shared_depth([parts(path)[:-1] for path in paths])
    keyed = [(path, *_without_mask_words(parts(path)[shared:])) for path in paths]
    scans = {key: path for path, key, marked in keyed if not marked}
    found: dict[str, list[str]] = {}
    for path, key, marked in keyed:
        if marked and key in scans:
            found.setdefault(scans[key], []).append(path)
    return found


def _without_mask_words(names: Sequence[str]) -> tuple[tuple[str, ...], bool]:
    *folders, name = names or [""]
    # Further masks of one scan are numbered, as in a_mask_1.
    stem = re.sub(r"(?i)(?<=mask)[-_ ]?\d$", "", PurePosixPath(name).stem)
    words = [word for part in (*folders, stem) for word in tokens(part)]
    key = tuple(word for word in words if word not in _MASK_WORDS | _IMAGE_WORDS)
    return key, not _MASK_WORDS.isdisjoint(words) or "truth" in words


def only_splits(paths: Sequence[str]) -> Layout:
    """For a model that has no classes: the splits, if every image is in one."""
    found = [
        next(
            (
                SPLIT_NAMES[word]
                for word in tokens("/".join(parts(path)[:-1]))
                if word in SPLIT_NAMES
            ),
            None,
        )
        for path in paths
    ]
    return Layout() if None in found else Layout(splits=from_codes(np.array(found)))


def of_classes(root: Path, paths: Sequence[str], labels: Sequence[str]) -> Layout:
    """``[split/]class/[patient/]image`` or ``class/split/...``, within any wrapping folders."""
    known = {label.casefold() for label in labels}
    folders = [[root.resolve().name, *parts(path)[:-1]] for path in paths]
    first, depth = folders[0], _shared_depth(folders)
    if all(len(folder) == depth for folder in folders):
        # One folder is one class only if the model knows its name.
        name = first[depth - 1]
        return Layout([name] * len(paths) if name.casefold() in known else None)
    # So is a folder of one class's patients.
    if first[depth - 1].casefold() in known and not any(
        part.casefold() in known or part.lower() in SPLIT_NAMES
        for f in folders
        for part in f[depth:]
    ):
        return Layout([first[depth - 1]] * len(paths), patients=_level(folders, depth))

    splits: Splits = {}
    tops = _level(folders, depth)
    if any(top.lower() in SPLIT_NAMES for top in tops):
        if strangers := sorted({top for top in tops if top and top.lower() not in SPLIT_NAMES}):
            raise InputError(
                f"{root} has {listed(strangers)} beside its splits; move that away, or name one "
                "split's folder as the data"
            )
        splits, depth = _splits(tops), depth + 1
    classes, below = _level(folders, depth), _level(folders, depth + 1)
    if "" in classes:
        raise InputError(f"{root / paths[classes.index('')]} is not in a class folder")
    patients_first = len(set(classes)) > len(set(below)) and not _are_classes(classes, known)
    if patients_first and _are_classes(below, known):
        return Layout(below, splits, patients=classes)
    if not splits and (splits := _splits(below)):
        depth += 1
    return Layout(classes, splits, _patients(folders, depth + 1, classes))


def _shared_depth(folders: Sequence[list[str]]) -> int:
    """How many folders lie round them all."""
    first, last = min(folders), max(folders)
    return max(n for n in range(len(first) + 1) if first[:n] == last[:n])


def _level(folders: Sequence[list[str]], depth: int) -> list[str]:
    return [folder[depth] if depth < len(folder) else "" for folder in folders]


def _splits(names: Sequence[str]) -> Splits:
    if not all(name.lower() in SPLIT_NAMES for name in names):
        return {}
    return from_codes(np.array([SPLIT_NAMES[name.lower()] for name in names]))


def _are_classes(folders: Sequence[str], known: set[str]) -> bool:
    """Whether folders are plainly named for classes, so that those above are patients'."""
    names = {name.casefold() for name in folders}
    return names <= known or infer_positive(list(names)) is not None


def _patients(folders: Sequence[list[str]], depth: int, classes: Sequence[str]) -> list[str] | None:
    """The first folders below the classes that do more than wrap a class's images."""
    while any(names := _level(folders, depth)):
        telling = {
            name
            for name, label in zip(names, classes, strict=True)
            if name.casefold() not in (label.casefold(), *_IMAGE_WORDS)
        }
        if len(telling) > 1:
            return names
        depth += 1
    return None
