"""Which images belong to one patient."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from sqnet.data.arrays import one_each
from sqnet.graph.errors import InputError
from sqnet.support.progress import log

_PREFIX = re.compile(r"(?:^|[/\\])(g\d+)_[^/\\]*$")


def image_groups(
    paths: Sequence[str], patients: Sequence[str | None], option: Any
) -> np.ndarray | None:
    """A name for each image's group: from ``option``, ``g<group>_`` prefixes or patient ids.

    ``option`` is a table of file names and groups, a regular expression that finds the group in
    an image's path, one value for each image, or "none".
    """
    if option is None:
        prefixes = [found[1] if (found := _PREFIX.search(path)) else None for path in paths]
        known = [prefix or patient for prefix, patient in zip(prefixes, patients, strict=True)]
        # Anonymisers often give every scan one id, which then tells nothing.
        if len(set(known) - {None}) < 2:
            return None
        return np.array([group or f"/{path}" for group, path in zip(known, paths, strict=True)])
    if not isinstance(option, str | Path):
        return one_each("groups", option, len(paths))
    if option == "none":
        return None
    if str(option).lower().endswith((".csv", ".tsv", ".txt", ".xlsx")):
        return _from_table(paths, Path(option))
    try:
        pattern = re.compile(str(option))
    except re.error as error:
        raise InputError(f"--groups {option!r} is not a regular expression: {error}") from None
    groups = []
    for path in paths:
        if not (found := pattern.search(path)):
            raise InputError(f"--groups {option!r} finds no group in {path}")
        groups.append(found[min(pattern.groups, 1)] or "")
    log.info("groups: taken from the images' paths")
    return np.array(groups)


def _from_table(paths: Sequence[str], table: Path) -> np.ndarray:
    from sqnet.data.sheets import read_sheet  # pandas is slow to import

    sheet = read_sheet(table, headed=False)
    if len(sheet.columns) != 2:
        raise InputError(f"{table} must have two columns: each image's file name, and its group")
    names, members = ([c.texts[1][i] if i >= 0 else "" for i in c.texts[0]] for c in sheet.columns)
    known = {name.replace("\\", "/"): group for name, group in zip(names, members, strict=True)}
    groups = []
    for path in paths:
        parts = PurePosixPath(path).parts
        endings = [*("/".join(parts[i:]) for i in range(len(parts))), PurePosixPath(path).stem]
        if not (group := next((known[end] for end in endings if end in known), None)):
            raise InputError(f"{table} gives no group for {path}")
        groups.append(group)
    return np.array(groups)
