"""Columns as features: what is learned from the training rows, and how it is applied to any."""

from collections.abc import Sequence

import numpy as np

from sqnet.data.arrays import MAX_VALUE
from sqnet.data.cells import Column
from sqnet.data.classes import listed
from sqnet.data.sheets import Sheet
from sqnet.driver.columns import UNKNOWN, Feature, category_indices, gaps, inputs, width
from sqnet.graph.errors import InputError
from sqnet.support.progress import log

MAX_CATEGORIES = 64


def learn(sheet: Sheet, column: Column, train: np.ndarray) -> Feature:
    """Empty cells take the training rows' median, or their commonest category."""
    feature: Feature = {"name": column.name, "number": column.number}
    if not column.is_text:
        return feature | {"fill": float(np.nanmedian(_numbers(sheet, column)[train]))}
    codes, texts = column.texts
    if len(texts) > MAX_CATEGORIES:
        raise sheet.fault(
            column, column.words, f"is no number, and the limit is {MAX_CATEGORIES} categories"
        )
    found = np.bincount(codes[train][column.present[train]], minlength=len(texts))
    counts = dict(zip(texts, found, strict=True))
    # The model stores its categories, and one that a single patient has would point to them.
    least = 2 if np.count_nonzero(found > 1) >= 2 else 1
    categories = sorted((text for text in texts if counts[text] >= least), key=str.casefold)
    log.info("categories of %s: %s", column, listed(categories))
    return feature | {"categories": categories, "fill": max(categories, key=counts.__getitem__)}


def encode(
    sheet: Sheet, columns: Sequence[Column], features: Sequence[Feature]
) -> tuple[np.ndarray, InputError | None]:
    """(rows, inputs) floats, and the error about the first unknown category, which was filled in.

    Only the table that a model was trained on may have those: its rare and its held-out ones.
    """
    x = np.empty((len(sheet), sum(map(width, features))))
    start, filled, stranger = 0, [], None
    blank = np.ones(len(sheet), bool)
    for column, feature in zip(columns, features, strict=True):
        blank &= ~column.present
        if "categories" in feature:
            codes, texts = column.texts
            values = category_indices([*texts, None], feature)[codes]
            if (unknown := values == UNKNOWN).any():
                reason = f"is not one of {listed(feature['categories'])}"
                stranger = stranger or sheet.fault(column, unknown, reason)
                values[unknown] = np.nan
        else:
            values = _numbers(sheet, column)
        missing = gaps(values, feature)
        try:
            x[:, start : start + width(feature)] = inputs(values, feature)
        except ValueError as error:
            raise sheet.fault(column, missing, str(error)) from None
        if missing.any() and "fill" in feature:
            filled.append(f"{missing.sum()} in {column} with {feature['fill']!s:.12}")
        start += width(feature)
    if len(columns) > 1 and blank.any():
        raise sheet.fault(columns[0], blank, "begins a row that has no features at all")
    if filled:
        log.info("filled in: %s", "; ".join(filled))
    return x, stranger


def _numbers(sheet: Sheet, column: Column) -> np.ndarray:
    if column.words.any():
        raise sheet.fault(column, column.words, "is not a number")
    if (huge := np.abs(column.numbers) >= MAX_VALUE).any():
        raise sheet.fault(column, huge, "is too large for any model")
    return column.numbers
