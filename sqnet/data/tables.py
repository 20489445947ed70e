"""Tables as data sets: for training, or read as a model's training table was."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sqnet.data import features, roles
from sqnet.data.arrays import Arrays, as_model_takes, one_each
from sqnet.data.cells import Column
from sqnet.data.classes import MAX_CLASSES, listed
from sqnet.data.dataset import Dataset
from sqnet.data.features import Feature
from sqnet.data.request import Request, Targets
from sqnet.data.sheets import Sheet, read_sheet
from sqnet.data.splitting import SPLIT_NAMES, TABLE_SHARES, from_codes
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.reader import Reader
from sqnet.support.progress import log

#: The column that stands for the y of an (x, y) pair.
_Y = "(y)"
#: Names such as 0, x1 and feature_2, which give only a column's place.
_PLACEHOLDER = re.compile(r"(?i)(x|v|f|a|c|col|column|feat|feature|var|attr|input|pixel)?[ _]?\d+")


def read_table(path: Path, request: Request) -> Dataset:
    return _read(read_sheet(path), request)


def read_frame(x: pd.DataFrame, y: Any, request: Request) -> Dataset:
    if y is not None:
        x = x.assign(**{_Y: one_each("y", y, len(x))})
        request = replace(request, reading=request.reading | {"label": _Y})
    return _read(Sheet.of_frame(x), request)


def _read(sheet: Sheet, request: Request) -> Dataset:
    given = request.reading.get("label")
    names = [] if given is None else given.split(",") if isinstance(given, str) else np.ravel(given)
    if given in [column.name for column in sheet.columns] and given is not None:
        names = [given]
    labels = [roles.named(sheet, name, "--label") for name in names]
    if request.model:
        return _for_model(sheet, labels, request, request.model)
    if len(labels) > 1:
        raise InputError("train takes one label column")
    label = labels[0] if labels else None
    sheet, label, request = _labelled(sheet, label or roles.find_label(sheet), request)
    unfit = {c: why for c in sheet.columns if c is not label and (why := roles.why_unfit(c))}
    if grouping := _group_column(sheet, request, [c for c in unfit if unfit[c] == "an id"]):
        unfit[grouping] = "the groups"
    targets = _targets(sheet, label, grouping, request)
    train = targets.splits.get("train", np.arange(len(sheet)))
    for column in sheet.columns:
        if column is not label and column not in unfit:
            if not (column.present if column.is_text else ~np.isnan(column.numbers))[train].any():
                unfit[column] = "empty in the training rows"
            elif roles.has_label_name(column) and _decides(column, label):
                unfit[column] = "the label again"
    if unfit:
        log.info("dropped: %s", ", ".join(f"{column} ({why})" for column, why in unfit.items()))
    columns = [column for column in sheet.columns if column is not label and column not in unfit]
    if not columns:
        raise InputError(f"{sheet.title} has no column that could be a feature")
    if twice := [n for n, count in Counter(c.name for c in columns).items() if n and count > 1]:
        raise InputError(f"{sheet.title} has more than one column called {listed(twice)}")
    learnt = [features.learn(sheet, column, train) for column in columns]
    x = features.encode(sheet, columns, learnt)
    log.info("features: %d, from %d columns", x.shape[1], len(columns))
    place = {"name": label.name, "number": label.number}
    reader = Reader("table", columns=learnt, width=len(sheet.columns), label=place)
    return request.dataset(Arrays(x[:, None, None, :]), targets, reader)


def _for_model(sheet: Sheet, labels: list[Column], request: Request, model: Model) -> Dataset:
    if model.reader.kind == "images":
        raise InputError(f"the model takes images, and {sheet.title} is a table")
    count = int(np.prod(model.graph.input_shape))
    names: Any = model.info.features or [None for _ in range(count)]
    wanted = model.reader.columns or [{"name": name} for name in names]
    rest = replace(sheet, columns=[c for c in sheet.columns if c not in labels[1:]])
    columns, label = _locate(rest, labels[0] if labels else None, wanted, model)
    labels = labels or ([label] if label else [])
    numeric = labels and not any(c.is_text for c in labels)
    if (
        request.labelled
        and numeric
        and (labels[1:] or not (request.wants_classes and roles.could_be_label(label)))
    ):
        y = np.column_stack([column.numbers for column in labels])
        targets = request.targets(y, shares={})
    elif request.labelled and label and label.present.any():
        sheet, label, request = _labelled(sheet, label, request)
        columns = [sheet.columns[column.number - 1] for column in columns]
        targets = _targets(sheet, label, _group_column(sheet, request, []), request)
    else:
        reason = f"no column of {sheet.title} seems to hold the class; name it with --label"
        targets = replace(request.targets(None, shares={}), unlabelled=reason)
    x = as_model_takes(features.encode(sheet, columns, wanted), model)
    named = [f | {"name": f.get("name") or c.name} for f, c in zip(wanted, columns, strict=True)]
    return request.dataset(Arrays(x), targets, replace(model.reader, kind="table", columns=named))


def _locate(
    sheet: Sheet, label: Column | None, wanted: Sequence[Feature], model: Model
) -> tuple[list[Column], Column | None]:
    """The columns of a model's features, by name where both sides have names, and the label's."""
    stored = model.reader.get("label", {})
    free = [column for column in sheet.columns if column is not label]
    names = [feature.get("name") or "" for feature in wanted]
    if all(names) and sheet.columns[0].name is not None:
        found = roles.by_name(free, names, sheet.title)
        columns = [column for column in found if column]
        if len(columns) == len(names):
            taken = set(columns)
            return columns, label or _spare_label([c for c in free if c not in taken], model)
        theirs = [column.name or "" for column in free]
        if columns or not (_placeholders(names) or _placeholders(theirs)):
            lacking = [name for name, column in zip(names, found, strict=True) if not column]
            raise InputError(f"{sheet.title} lacks columns that the model needs: {listed(lacking)}")

    same_layout = len(sheet.columns) == model.reader.get("width")
    if same_layout and (not label or label.number == stored["number"]):
        *columns, label = (sheet.columns[place["number"] - 1] for place in (*wanted, stored))
        if not any(roles.is_id(c) or roles.has_label_name(c) for c in columns if c.name):
            return columns, label
        label = None
    return _by_position(sheet, free, label, wanted, model)


def _by_position(
    sheet: Sheet, free: list[Column], label: Column | None, wanted: Sequence[Feature], model: Model
) -> tuple[list[Column], Column | None]:
    """What is left, in order, without the label, ids and text."""
    words = any("categories" in feature for feature in wanted)
    # A few rows cannot show that a column with no name is an id.
    sure = [c for c in free if c.name or len(sheet) >= 20]
    spare = [c for c in sure if roles.is_id(c) or roles.has_label_name(c)]
    if len(free) - len(spare) > len(wanted):
        spare += [c for c in free if roles.is_id(c) or (c.is_text and not words)]
    if len(free) - len(set(spare)) > len(wanted) + 1:
        spare += filter(roles.why_unfit, free)
    taken = set(spare)
    columns = [column for column in free if column not in taken]
    label = label or _spare_label([column for column in free if column in taken], model)
    if not label and len(columns) == len(wanted) + 1:
        ends = [c for c in (columns[0], columns[-1]) if _fits_classes(c, model)]
        ends = [c for c in ends if c.variety > 1] or ends
        if len(ends) != 1:
            raise InputError(
                f"{sheet.title} has {len(columns)} columns of values and the model takes "
                f"{len(wanted)} features; if one is the class, name it with --label or remove it"
            )
        columns.remove(label := ends[0])
    if len(columns) != len(wanted):
        aside = ", ".join(str(c) for c in sheet.columns if c is label or c in taken)
        raise InputError(
            f"the model takes {len(wanted)} features, but {sheet.title} has {len(columns)}"
            + (f" besides {aside}" if aside else "")
        )
    dropped = ", ".join(str(c) for c in free if c in taken and c is not label)
    log.info("features: taken by position%s", f"; dropped: {dropped}" if dropped else "")
    return columns, label


def _placeholders(names: Sequence[str]) -> bool:
    return 2 * sum(bool(_PLACEHOLDER.fullmatch(name)) for name in names) > len(names)


def _fits_classes(column: Column, model: Model) -> bool:
    """Whether its values are the model's classes, their initials or their indices."""
    known = [*model.labels, *model.reader.get("classes", ())]
    known += [*(name[:1] for name in known), *map(str, range(len(model.labels)))]
    spellings = {name.casefold() for name in known}
    if not 0 < column.variety <= len(spellings):
        return False
    return all(
        {text.casefold(), text[0].casefold() * text[0].isalpha()} & spellings
        for text in column.texts[1]
    )


def _spare_label(spare: Sequence[Column], model: Model) -> Column | None:
    """The label among columns that are not features."""
    stored = roles.tokens(model.reader.get("label", {}).get("name"))
    for found in (
        [c for c in spare if stored and roles.tokens(c.name) == stored],
        [c for c in spare if roles.has_label_name(c)],
        [c for c in spare if c.is_text and _fits_classes(c, model)],
        [c for c in spare if not stored and not roles.why_unfit(c) and roles.could_be_label(c)],
    ):
        if found:
            return found[0] if len(found) == 1 else None
    return None


def _labelled(sheet: Sheet, label: Column, request: Request) -> tuple[Sheet, Column, Request]:
    """Without the rows that have no class."""
    known = label.present
    log.info("label: %s", label)
    if not known.any():
        raise InputError(f"{sheet.title}: the label, {label}, is empty")
    measured = not (label.is_text or label.is_whole) and label.variety > 20
    if measured or label.variety > min(MAX_CLASSES, max(20, len(sheet) // 2)):
        raise InputError(
            f"{sheet.title}: {label} has {label.variety} different values, so it does not hold "
            "classes; choose another column with --label"
        )
    if not known.all():
        log.info(
            "left out %d rows with no label, first row %d",
            (~known).sum(),
            sheet.lines[known.argmin()],
        )
    if request.groups is not None and not isinstance(request.groups, str | int):
        request = replace(request, groups=one_each("groups", request.groups, len(sheet))[known])
    sheet = sheet.keeping(known)
    return sheet, sheet.columns[label.number - 1], request


def _group_column(sheet: Sheet, request: Request, ids: Sequence[Column]) -> Column | None:
    if request.groups is None:
        return min(filter(roles.names_patients, ids), key=lambda c: c.variety, default=None)
    if isinstance(request.groups, str | int) and request.groups != "none":
        return roles.named(sheet, request.groups, "--groups")
    return None


def _targets(sheet: Sheet, label: Column, grouping: Column | None, request: Request) -> Targets:
    groups = request.groups if isinstance(request.groups, np.ndarray) else None
    if grouping:
        # A row with no group is a group of its own.
        groups = np.where(grouping.present, grouping.texts[0], -1 - np.arange(len(sheet)))
    splits = {}
    if column := next((c for c in sheet.columns if c is not label and roles.is_split(c)), None):
        codes, texts = column.texts
        splits = from_codes(np.array([SPLIT_NAMES[text.casefold()] for text in texts])[codes])
    codes, texts = label.texts
    indices = label.name == _Y and label.is_whole
    return request.targets(
        label.numbers if indices else np.array(texts)[codes],
        shares=TABLE_SHARES,
        splits=splits,
        groups=groups,
        indices=indices,
    )


def _decides(column: Column, label: Column) -> bool:
    """Whether each value of ``column`` goes with one class only."""
    pairs = column.texts[0].astype(np.int64) * label.variety + label.texts[0]
    return len(np.unique(pairs[column.present])) == column.variety
