"""Seeded splits, and the record by which a model knows the samples that it was trained on."""

import base64
import hashlib
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sqnet.graph.errors import InputError
from sqnet.support.progress import log

RECORD_VERSION = 1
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


def record(
    keys: np.ndarray, splits: Mapping[str, np.ndarray], earlier: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Each row's split, and hashes of the samples that training saw. It holds no sample.

    A model that is trained further has also seen the samples of its ``earlier`` record.
    """
    codes = _codes(len(keys), splits)
    # Where many rows are alike, as in a table of a few yes/no answers, a hash names no patient.
    telling = len(np.unique(keys)) >= 0.9 * len(keys)
    seen = {name: keys[splits[name]] for name in ("train", "val") if telling and name in splits}
    for name, packed in earlier["seen"].items() if earlier else ():
        seen[name] = np.union1d(_unpack(packed, "<u8"), seen.get(name, keys[:0]))
    return {
        "version": RECORD_VERSION,
        "digest": hashlib.sha256(keys.tobytes()).hexdigest(),
        "counts": {name: len(rows) for name, rows in splits.items()},
        "rows": _pack(codes),
        "seen": {name: _pack(np.sort(hashes)) for name, hashes in seen.items()},
    }


def recall(stored: Mapping[str, Any], keys: np.ndarray, splits: Mapping[str, np.ndarray]) -> Splits:
    """The splits of data with ``keys`` and its own ``splits``, for the model that ``stored`` them.

    The same data gets the stored split. In other data, such as a sorted or extended copy, samples
    that training saw go back to the split that they were in, so that none is scored as a test.
    """
    if stored.get("version") != RECORD_VERSION:
        raise InputError("the model's record of its split is from another version of sqnet")
    if stored["digest"] == hashlib.sha256(keys.tobytes()).hexdigest():
        return from_codes(_unpack(stored["rows"], "u1"))
    own = _codes(len(keys), splits or {"test": np.arange(len(keys))})
    codes = own.copy()
    for name, packed in stored["seen"].items():
        seen = np.isin(keys, _unpack(packed, "<u8"))
        codes[seen] = np.minimum(codes[seen], SPLITS.index(name))
    if not (moved := np.count_nonzero(codes < own)):
        return dict(splits)
    log.info("%d of these samples were seen in training, so they are not test samples", moved)
    return from_codes(codes)


def _codes(count: int, splits: Mapping[str, np.ndarray]) -> np.ndarray:
    codes = np.full(count, len(SPLITS), np.uint8)
    for name, rows in splits.items():
        codes[rows] = SPLITS.index(name)
    return codes


def _pack(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array.tobytes())).decode()


def _unpack(text: str, dtype: str) -> np.ndarray:
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)
    except (ValueError, zlib.error):
        raise InputError("the model's record of its split is damaged") from None
