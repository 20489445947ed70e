"""Columns as features: what is learned from the training rows, and how it is applied to any."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sqnet.data.arrays import MAX_VALUE
from sqnet.data.cells import Column
from sqnet.data.classes import listed
from sqnet.data.roles import has_units
from sqnet.data.sheets import Sheet
from sqnet.support.progress import log

#: A column's ``name`` and ``number``, the ``fill`` for its empty cells and, for words, its
#: ``categories`` and the ``untrained`` ones that only held-out rows had. All are optional.
Feature = Mapping[str, Any]


def learn(sheet: Sheet, column: Column, train: np.ndarray) -> Feature:
    """Empty cells take the training rows' median, or their commonest category."""
    place = {"name": column.name, "number": column.number}
    if not column.is_text:
        return place | {"fill": float(np.nanmedian(_numbers(sheet, column)[train]))}
    if has_units(column):
        raise sheet.fault(column, column.words, "is not a plain number; remove the column's units")
    codes, texts = column.texts
    counts = dict(
        zip(texts, np.bincount(codes[train] + 1, minlength=len(texts) + 1)[1:], strict=True)
    )
    categories = sorted((text for text in texts if counts[text]), key=str.casefold)
    log.info("categories of %s: %s", column, listed(categories))
    return place | {
        "categories": categories,
        "untrained": sorted(text for text in texts if not counts[text]),
        "fill": max(categories, key=lambda text: counts[text]),
    }


def width(feature: Feature) -> int:
    """Two categories are one input, 0 or 1; more have an input each."""
    count = len(feature.get("categories", ()))
    return count if count > 2 else 1


def encode(sheet: Sheet, columns: Sequence[Column], features: Sequence[Feature]) -> np.ndarray:
    """(rows, inputs) floats."""
    x = np.empty((len(sheet), sum(map(width, features))))
    start, filled, blank = 0, [], np.ones(len(sheet), bool)
    for column, feature in zip(columns, features, strict=True):
        fill, categories = feature.get("fill"), feature.get("categories")
        values = _categories(sheet, column, feature) if categories else _numbers(sheet, column)
        missing = np.isnan(values)
        blank &= ~column.present
        if missing.any():
            if fill is None:
                raise sheet.fault(column, missing, "is missing, and this model has no value for it")
            filled.append(f"{missing.sum()} in {column} with {fill if categories else f'{fill:g}'}")
            values = np.where(missing, categories.index(fill) if categories else fill, values)
        count = width(feature)
        x[:, start : start + count] = (
            values[:, None] == range(count) if count > 1 else values[:, None]
        )
        start += count
    if len(columns) > 1 and blank.any():
        raise sheet.fault(columns[0], blank, "begins a row that has no features at all")
    if filled:
        log.info("filled in: %s", "; ".join(filled))
    return x


def _numbers(sheet: Sheet, column: Column) -> np.ndarray:
    if column.words.any():
        raise sheet.fault(column, column.words, "is not a number")
    if (huge := np.abs(column.numbers) >= MAX_VALUE).any():
        raise sheet.fault(column, huge, "is too large for any model")
    return column.numbers


def _categories(sheet: Sheet, column: Column, feature: Feature) -> np.ndarray:
    known = {text.casefold(): np.nan for text in feature["untrained"]}
    known |= {text.casefold(): i for i, text in enumerate(feature["categories"])}
    codes, texts = column.texts
    values = np.array([*(known.get(text.casefold(), -1) for text in texts), np.nan])[codes]
    if (unknown := values == -1).any():
        raise sheet.fault(column, unknown, f"is not one of {listed(feature['categories'])}")
    return values
