"""Seeded splits, and the record by which a model knows the data that it was trained on."""

import base64
import hashlib
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.support.progress import log

RECORD_VERSION = 2
#: A digest of fewer samples comes too close to being one sample's.
FEWEST_DIGESTED = 20
SPLITS = ("train", "val", "test")
#: What folders and columns call the splits, with the index of each in `SPLITS`.
SPLIT_NAMES = {"train": 0, "training": 0, "test": 2, "testing": 2}
SPLIT_NAMES |= dict.fromkeys(("val", "valid", "validation", "dev"), 1)
#: Shares held out of training. Tables are too small to spare validation rows.
TABLE_SHARES = {"test": 0.2}
IMAGE_SHARES = {"test": 0.15, "val": 0.15}

Splits = dict[str, np.ndarray]


def fingerprints(contents: Iterable[Any]) -> np.ndarray:
    """A uint64 hash of each buffer."""
    return np.frombuffer(b"".join(hashlib.sha256(c).digest()[:8] for c in contents), "<u8")


def from_codes(codes: np.ndarray) -> Splits:
    """Splits from each row's index in `SPLITS`."""
    return {name: rows for i, name in enumerate(SPLITS) if len(rows := np.flatnonzero(codes == i))}


def stratified(
    y: np.ndarray, groups: np.ndarray | None, shares: Mapping[str, float], seed: int
) -> Splits:
    """Deal whole groups so that each class has about ``shares`` of its samples held out.

    Unlike scikit-learn's splitters, this takes rare classes and a million groups alike: a class
    gives a group to training first, then to each other split while it has any left.
    """
    member = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(member)
    # A group of mixed classes is dealt with its rarest, which most needs spreading.
    by_rarity = np.argsort(np.argsort(np.bincount(y), kind="stable"))
    kind = np.full(len(sizes), len(by_rarity))
    np.minimum.at(kind, member, by_rarity[y])
    rng = np.random.default_rng(seed)
    codes = np.zeros(len(sizes), np.uint8)
    for value in np.unique(kind):
        left = rng.permutation(np.flatnonzero(kind == value))
        total = sizes[left].sum()
        for name, share in shares.items():
            if len(left) > 1:
                taken = 1 + np.abs(sizes[left[:-1]].cumsum() - share * total).argmin()
                codes[left[:taken]], left = SPLITS.index(name), left[taken:]
    return from_codes(codes[member])


def apart(splits: Mapping[str, np.ndarray], groups: np.ndarray | None) -> Splits:
    """``splits`` without the held-out samples whose groups were trained on, which are no test."""
    if groups is None or "train" not in splits:
        return dict(splits)
    trained = np.isin(groups, groups[splits["train"]])
    kept = {
        name: rows if name == "train" else rows[~trained[rows]] for name, rows in splits.items()
    }
    for name, rows in kept.items():
        if not len(rows):
            raise InputError(
                f"every patient in {name} is in train too, so it would test nothing; if they are "
                "not the same patients, give --groups none"
            )
        if shared := len(splits[name]) - len(rows):
            log.info("left out of %s: %d samples of patients who are in train too", name, shared)
    return kept


def record(
    keys: np.ndarray, splits: Mapping[str, np.ndarray], *, inherited: bool = False
) -> dict[str, Any]:
    """Digests of all the samples and of each whole split, and which of them is in which.

    No part of it comes from one sample, so no sample can be guessed from it or tested against it.
    With ``inherited``, the model was trained before on data that is not known.
    """
    parts = {name: keys[rows] for name, rows in splits.items() if len(rows) >= FEWEST_DIGESTED}
    return {
        "version": RECORD_VERSION,
        "digest": _digest(np.sort(keys)),
        "parts": {name: _digest(np.sort(part)) for name, part in parts.items()},
        "counts": {name: len(rows) for name, rows in splits.items()},
        "rows": _pack(_codes(len(keys), splits)[keys.argsort(kind="stable")]),
        "inherited": inherited,
    }


def recall(
    stored: Mapping[str, Any], keys: np.ndarray, own: Mapping[str, np.ndarray]
) -> Splits | None:
    """The splits of samples with ``keys``, if they are the data that ``stored`` records.

    That data is recognised in any order, with new samples after it, or as one of its splits.
    Samples that training never saw keep their ``own`` splits, or without any are ``test``.
    """
    if stored.get("version") not in range(1, RECORD_VERSION + 1):
        raise InputError("the model's record of its split is from another version of sqnet")
    rows = _unpack(stored["rows"])
    head = keys[: len(rows)]
    codes = _codes(len(keys), own or {"test": np.arange(len(keys))})
    # Version 1 kept the samples in their own order.
    order = np.arange(len(head)) if stored["version"] == 1 else head.argsort(kind="stable")
    if _digest(head[order]) != stored["digest"]:
        parts = {digest: name for name, digest in stored.get("parts", {}).items()}
        part = parts.get(_digest(np.sort(keys)))
        return None if part is None else from_codes(np.minimum(codes, SPLITS.index(part)))
    codes[order] = rows
    added = np.arange(len(keys)) >= len(rows)
    for name in ("val", "train"):
        seen = head[codes[: len(rows)] == SPLITS.index(name)]
        codes[added & np.isin(keys, seen)] = SPLITS.index(name)
    return from_codes(codes)


def _digest(keys: np.ndarray) -> str:
    return hashlib.sha256(keys.tobytes()).hexdigest()


def _codes(count: int, splits: Mapping[str, np.ndarray]) -> np.ndarray:
    codes = np.full(count, len(SPLITS), np.uint8)
    for name, rows in splits.items():
        codes[rows] = SPLITS.index(name)
    return codes


def _pack(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array.tobytes())).decode()


def _unpack(text: str) -> np.ndarray:
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    except (ValueError, zlib.error):
        raise InputError("the model's record of its split is damaged") from None
