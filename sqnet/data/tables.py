"""Tables as data sets: for training, or read as a model's own table was."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sqnet.data import features, matching, roles
from sqnet.data.arrays import Arrays, as_model_takes, labels_of, one_each
from sqnet.data.cells import Column
from sqnet.data.classes import MAX_CLASSES, has_names, listed
from sqnet.data.dataset import Dataset
from sqnet.data.request import Request, Targets
from sqnet.data.sheets import Sheet, read_sheet
from sqnet.data.splitting import SPLIT_NAMES, TABLE_SHARES, from_codes, recall
from sqnet.driver.columns import by_name
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.reader import Reader
from sqnet.support.progress import log

#: The columns that stand for the y of an (x, y) pair begin so.
_Y = "(y)"
_ANSWERS = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}


def read_table(path: Path, request: Request) -> Dataset:
    return _read(read_sheet(path), request)


def read_frame(x: pd.DataFrame, y: Any, request: Request) -> Dataset:
    if y is not None:
        columns = labels_of(y, len(x)).reshape(len(x), -1).T
        labels = {f"{_Y}{i or ''}": column for i, column in enumerate(columns)}
        x = x.assign(**labels)
        request = replace(request, reading=request.reading | {"label": list(labels)})
    return _read(Sheet.of_frame(x), request)


def _read(sheet: Sheet, request: Request) -> Dataset:
    labels = roles.named(sheet, request.reading.get("label"), "--label")
    keep = roles.named(sheet, request.reading.get("keep"), "--keep")
    drop = roles.named(sheet, request.reading.get("drop"), "--drop")
    if twice := [column for column in keep if column in (*labels, *drop)]:
        raise InputError(f"{twice[0]} is given to --keep and also to --label or --drop")
    free = [column for column in sheet.columns if column not in (*labels, *drop)]
    if request.model:
        return _for_model(sheet, free, labels, keep, request, request.model)
    if len(labels) > 1:
        raise InputError("sqnet trains a model of one class for each sample: give one --label")
    label = labels[0] if labels else roles.find_label(sheet, [c for c in free if c not in keep])
    sheet, request = _labelled(sheet, [label], request)
    label, *free = sheet.own([label, *(column for column in free if column is not label)])
    return _for_training(sheet, free, label, sheet.own(keep), request)


def _for_training(
    sheet: Sheet, free: list[Column], label: Column, keep: list[Column], request: Request
) -> Dataset:
    _check_classes(sheet, label)
    unfit = {c: why for c in free if c not in keep and (why := roles.why_unfit(c))}
    others = [column for column in sheet.columns if column is not label and column not in keep]
    if (grouping := _group_column(sheet, request, others)) and grouping not in keep:
        unfit[grouping] = "the groups"
    targets = _targets(sheet, [label], grouping, request)
    train = targets.splits.get("train", np.arange(len(sheet)))
    for column in free:
        if column in unfit:
            continue
        if not (column.present if column.is_text else ~np.isnan(column.numbers))[train].any():
            unfit[column] = "empty in the training rows"
        elif column not in keep and roles.has_label_name(column) and _decides(column, label):
            unfit[column] = "the label again"
        elif column not in keep:
            roles.check_plain(sheet, column)
    if unfit:
        log.info("dropped: %s", ", ".join(f"{column} ({why})" for column, why in unfit.items()))
    columns = [column for column in free if column not in unfit]
    if not columns:
        raise InputError(f"{sheet.title} has no column that could be a feature")
    if twice := [n for n, count in Counter(c.name for c in columns).items() if n and count > 1]:
        raise InputError(f"{sheet.title} has more than one column called {listed(twice)}")
    learnt = [features.learn(sheet, column, train) for column in columns]
    for column in set(keep) & set(columns):
        learnt[columns.index(column)]["kept"] = True
    x, _ = features.encode(sheet, columns, learnt)
    log.info("features: %d, from %d columns", x.shape[1], len(columns))
    place = {"name": label.name, "number": label.number}
    reader = Reader("table", columns=learnt, width=len(sheet.columns), label=place)
    return request.dataset(Arrays(x[:, None, None, :]), targets, reader)


def _for_model(
    sheet: Sheet,
    free: list[Column],
    labels: list[Column],
    keep: list[Column],
    request: Request,
    model: Model,
) -> Dataset:
    reader = request.reader
    if reader.kind == "images" and not reader.black:
        raise InputError(f"the model takes images, and {sheet.title} is a table")
    if sheet.gaps and not request.labelled:
        raise InputError(
            f"{sheet.title}, row {sheet.gaps[0]} is empty, so it can have no answer, and leaving "
            "it out would shift the rest; remove it or fill it in"
        )
    if not reader.columns:
        unnamed: Sequence[str | None] = [None] * math.prod(model.graph.input_shape)
        names = model.info.features or unnamed
        reader = replace(reader, columns=[{"name": name} for name in names])
    columns = matching.feature_columns(sheet, free, keep, reader, model)
    taken = set(columns)
    labels = labels or matching.label_columns([c for c in free if c not in taken], model)
    if request.labelled and labels and all(column.present.any() for column in labels):
        sheet, request = _labelled(sheet, labels, request)
        columns, labels = sheet.own(columns), sheet.own(_in_model_order(labels, model))
        others = set(sheet.columns) - {*columns, *labels}
        grouping = _group_column(sheet, request, [c for c in sheet.columns if c in others])
        targets = _targets(sheet, labels, grouping, request)
    else:
        reason = f"no column of {sheet.title} seems to hold the class; name it with --label"
        targets = replace(request.targets(None, shares={}), unlabelled=reason)
    x, stranger = features.encode(sheet, columns, reader.columns or ())
    source = Arrays(as_model_takes(x, request))
    if stranger and not _is_training_table(source, model):
        raise stranger
    if not model.reader.label:
        reader = _as_read(reader, sheet, columns, labels, sheet.own(keep))
    return request.dataset(source, targets, reader)


def _is_training_table(source: Arrays, model: Model) -> bool:
    split = model.info.split
    if not split or len(source) > sum(split["counts"].values()):
        return False
    return recall(split, source.keys, {}) is not None


def _as_read(
    reader: Reader, sheet: Sheet, columns: list[Column], labels: list[Column], keep: list[Column]
) -> Reader:
    """An imported model's ``reader`` with the names and places that this table gives."""
    header = [column.name for column in set(columns)]
    named = all(header) and len(set(header)) == len(header)
    learnt = [dict(feature) for feature in reader.columns or ()]
    # Columns that were found by name may have stood in any order, which says nothing of the next.
    placed = not (reader.source_columns or all(feature.get("name") for feature in learnt))
    for feature, column in zip(learnt, columns, strict=True):
        if named and not feature.get("name"):
            feature["name"] = column.name
        if placed:
            feature["number"] = column.number
        if column in keep:
            feature["kept"] = True
    width = len(sheet.columns) if placed else reader.width
    reader = replace(reader, kind=reader.kind or "table", columns=learnt, width=width)
    if len(labels) == 1 and not (labels[0].name or "").startswith(_Y):
        reader = replace(reader, label={"name": labels[0].name, "number": labels[0].number})
    return reader


def _in_model_order(labels: list[Column], model: Model) -> list[Column]:
    places = by_name([column.name or "" for column in labels], model.labels)
    if not has_names(model) or None in places or len(places) != len(labels):
        return labels
    return [labels[place] for place in places if place is not None]


def _labelled(sheet: Sheet, labels: Sequence[Column], request: Request) -> tuple[Sheet, Request]:
    """Without the rows that lack a label."""
    log.info("label: %s", ", ".join(map(str, labels)))
    rows = np.all([column.present for column in labels], axis=0)
    if not rows.any():
        raise InputError(f"{sheet.title} has no row with a label in {labels[0]}")
    if not rows.all():
        first = sheet.lines[rows.argmin()]
        log.info("left out %d rows with no label, first row %d", (~rows).sum(), first)
    if request.groups is not None and not isinstance(request.groups, str | int):
        request = replace(request, groups=one_each("groups", request.groups, len(sheet))[rows])
    return sheet.keeping(rows), request


def _check_classes(sheet: Sheet, label: Column) -> None:
    measured = not (label.is_text or label.is_whole) and label.variety > 20
    if measured or label.variety > min(MAX_CLASSES, max(20, len(sheet) // 2)):
        raise InputError(
            f"{sheet.title}: {label} has {label.variety} different values, so it does not hold "
            "classes; choose another column with --label"
        )


def _group_column(sheet: Sheet, request: Request, spare: Sequence[Column]) -> Column | None:
    if request.groups is None:
        ids = [column for column in spare if roles.why_unfit(column) == roles.AN_ID]
        return min(filter(roles.names_patients, ids), key=lambda c: c.variety, default=None)
    if isinstance(request.groups, str | int) and request.groups != "none":
        return roles.named(sheet, [request.groups], "--groups")[0]
    return None


def _targets(
    sheet: Sheet, labels: Sequence[Column], grouping: Column | None, request: Request
) -> Targets:
    groups = request.groups if isinstance(request.groups, np.ndarray) else None
    if grouping:
        # A row with no group is a group of its own.
        groups = np.where(grouping.present, grouping.texts[0], -1 - np.arange(len(sheet)))
    splits = {}
    if column := next((c for c in sheet.columns if c not in labels and roles.is_split(c)), None):
        codes, texts = column.texts
        splits = from_codes(np.array([SPLIT_NAMES[t.casefold()] for t in texts])[codes])

    names = tuple(column.name or "" for column in labels)
    from_pair = names[0].startswith(_Y)
    as_classes = len(labels) == 1 and request.wants_classes
    may_be_values = request.model and not request.model.reader.classes
    if as_classes and (labels[0].is_text or labels[0].words.any() or not may_be_values):
        codes, texts = labels[0].texts
        y = np.array(texts)[codes]
    else:
        y = np.column_stack([_label_numbers(column) for column in labels])
    targets = request.targets(
        y, shares=TABLE_SHARES, splits=splits, groups=groups, indices=from_pair
    )
    model = request.model
    # Label columns name the outputs of a model that has no names for them.
    if model and targets.target != "classes" and not (has_names(model) or from_pair):
        distinct = set(names) - {""}
        if len(distinct) == len(names) == model.graph.class_count:
            targets = replace(targets, labels=names)
    return targets


def _label_numbers(column: Column) -> np.ndarray:
    """NaN for words, which suit no model of several labels or of values."""
    if not column.is_text:
        return column.numbers
    codes, texts = column.texts
    return np.array([*(_ANSWERS.get(text.casefold(), np.nan) for text in texts), np.nan])[codes]


def _decides(column: Column, label: Column) -> bool:
    """Whether each value of ``column`` goes with one class only."""
    pairs = column.texts[0].astype(np.int64) * label.variety + label.texts[0]
    return len(np.unique(pairs[column.present])) == column.variety
