"""Which images belong to one patient."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from sqnet.data.arrays import one_each
from sqnet.graph.errors import InputError
from sqnet.support.progress import log

#: A file name that says whose it is: g12_3.png, or patient12-slice3.png.
_PATIENT = re.compile(
    r"(?i)(?:^|[/\\])(g\d+(?=_)|(?:patient|subject|person|case|sub|pt)[-_ ]?\d+)[^/\\]*$"
)


def image_groups(
    paths: Sequence[str],
    option: Any,
    ids: Sequence[str],
    folders: Sequence[str] | None,
    keys: np.ndarray,
) -> np.ndarray | None:
    """A name for each image's group, from ``option`` or else from all that shows its patient.

    ``option`` is a table of file names and groups, a regular expression that finds the group in
    an image's path, one value for each image, or "none". Without it, images are joined by their
    file names, DICOM patient ``ids``, ``folders`` and, as copies of one file, ``keys``.
    """
    if option is None:
        named = [found[1].casefold() if (found := _PATIENT.search(path)) else "" for path in paths]
        signs = [np.array(sign) for sign in (named, ids, folders or [""] * len(paths))]
        # Anonymisers often give every scan one id, which then tells nothing.
        signs = [sign for sign in signs if len(set(sign) - {""}) > 1]
        if len(keys) / 2 < len(np.unique(keys)) < len(keys):
            signs.append(keys.astype(str))
        return _joined(signs) if signs else None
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


def _joined(signs: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each image, which images share if any sign but "" connects them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(signs[0])
    starts, ends = [], []
    for sign in signs:
        _, firsts, index = np.unique(sign, return_index=True, return_inverse=True)
        starts.append(np.flatnonzero(sign != ""))
        ends.append(firsts[index[sign != ""]])
    links = np.concatenate(starts), np.concatenate(ends)
    return connected_components(coo_array((np.ones(len(links[0])), links), (count, count)))[1]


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
