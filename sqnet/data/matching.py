"""Which columns of a table are a model's features, and which its labels."""

import math
from collections.abc import Sequence

from sqnet.data import roles
from sqnet.data.arrays import as_input_error
from sqnet.data.cells import Column
from sqnet.data.classes import has_names, listed
from sqnet.data.sheets import Sheet
from sqnet.driver.columns import by_name, cell_count, in_order, picked, tokens
from sqnet.graph.errors import InputError
from sqnet.graph.network import Model
from sqnet.graph.outputs import Classes
from sqnet.graph.reader import Reader
from sqnet.support.progress import log


def feature_columns(
    sheet: Sheet, free: list[Column], keep: Sequence[Column], reader: Reader, model: Model
) -> list[Column]:
    """Of the ``free`` columns, each feature's: by name where both sides have names."""
    features = reader.columns or ()
    names = [feature.get("name") or "" for feature in features]
    if all(names) and sheet.columns[0].name is not None:
        header = [column.name or "" for column in free]
        with as_input_error(sheet.title):
            places = by_name(header, names)
        if None not in places:
            return [free[place] for place in places if place is not None]
        if not in_order(header, names, places):
            lacking = [name for name, place in zip(names, places, strict=True) if place is None]
            raise InputError(f"{sheet.title} lacks columns that the model needs: {listed(lacking)}")
    if len(sheet.columns) == reader.width:
        columns = [sheet.columns[feature["number"] - 1] for feature in features]
        doubtful = [c for c, f in zip(columns, features, strict=True) if not f.get("kept")]
        if set(columns) <= set(free) and not any(_is_aside(sheet, c, keep) for c in doubtful):
            return columns
    return picked(_by_position(sheet, free, keep, reader, model), reader)


def label_columns(spare: Sequence[Column], model: Model) -> list[Column]:
    """The labels among the columns that are not features; none if that is not plain."""
    outputs = math.prod(model.graph.output_shape)
    one_class = isinstance(model.graph.kind, Classes)
    if has_names(model) and not one_class:
        places = by_name([column.name or "" for column in spare], model.labels)
        if None not in places:
            return [spare[place] for place in places if place is not None]
    stored = model.reader.label or {}
    usable = [] if stored else [column for column in spare if not roles.why_unfit(column)]
    if len(usable) == outputs > 1 and not any(map(roles.has_label_name, usable)):
        answers = all(column.variety <= 2 for column in usable)
        if not one_class or (answers and not has_names(model)):
            return usable
    for found in (
        [c for c in spare if c.name and tokens(c.name) == tokens(stored.get("name"))],
        [c for c in spare if roles.has_label_name(c, measured=outputs == 1)],
        [
            c
            for c in spare
            if not (c.name and stored.get("name")) and c.number == stored.get("number")
        ],
        [c for c in spare if (c.is_text or not c.name) and _fits_classes(c, model)],
        [c for c in usable if not one_class or roles.could_be_classes(c)],
    ):
        if found:
            return found if len(found) == 1 else []
    return []


def _by_position(
    sheet: Sheet, free: list[Column], keep: Sequence[Column], reader: Reader, model: Model
) -> list[Column]:
    """What is left, in order, without the label, ids and text."""
    count = cell_count(reader)
    takes_words = reader.source_columns or any("categories" in f for f in reader.columns or ())
    columns = [column for column in free if not _is_aside(sheet, column, keep)]
    if len(columns) > count:
        columns = [c for c in columns if c in keep or roles.why_unfit(c) != roles.AN_ID]
    if len(columns) > count:
        words = [c for c in columns if c.is_text and (not takes_words or roles.why_unfit(c))]
        columns = [c for c in columns if c in keep or c not in words]
    if len(columns) > count + 1:
        columns = [c for c in columns if c in keep or not roles.why_unfit(c)]
    if len(columns) == count + 1:
        ends = [c for c in (columns[0], columns[-1]) if _fits_classes(c, model)]
        ends += [
            c for c in columns[-1:] if c not in ends and roles.has_label_name(c, measured=True)
        ]
        ends = [column for column in ends if column.variety > 1] or ends
        # Beside a label that is already known, the one too many is something else.
        aside = set(sheet.columns).difference(columns)
        labelled = any(roles.has_label_name(c) or _fits_classes(c, model) for c in aside)
        if len(ends) == 1 and not labelled:
            columns.remove(ends[0])
    rest = sorted(set(sheet.columns).difference(columns), key=lambda column: column.number)
    besides = f" besides {', '.join(map(str, rest))}" if rest else ""
    if len(columns) != count:
        advice = "name the others with --label and --drop" if len(columns) > count else "see --keep"
        raise InputError(
            f"the model takes {count} features, but {sheet.title} has {len(columns)}{besides}; "
            + advice
        )
    log.info("features: every column in order%s", besides)
    return columns


def _is_aside(sheet: Sheet, column: Column, keep: Sequence[Column]) -> bool:
    """Whether it is plainly a label or an id, which a few rows with no header cannot show."""
    if column in keep or not (column.name or len(sheet) >= roles.TELLING_ROWS):
        return False
    return roles.has_label_name(column) or roles.why_unfit(column) == roles.AN_ID


def _fits_classes(column: Column, model: Model) -> bool:
    """Whether its values are the model's classes, their initials or their indices."""
    known = [*model.labels, *model.reader.classes]
    known += [*(name[:1] for name in known), *map(str, range(len(model.labels)))]
    spellings = {name.casefold() for name in known}
    if not 0 < column.variety <= len(spellings):
        return False
    texts = [text.casefold() for text in column.texts[1]]
    return all(text in spellings or (text[0].isalpha() and text[0] in spellings) for text in texts)
