"""What each column of a table is: the label, an id, a split, or a feature."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from sqnet.data.cells import Column
from sqnet.data.classes import listed
from sqnet.data.options import Columns
from sqnet.data.personal import has_personal_name, is_personal
from sqnet.data.sheets import Sheet
from sqnet.data.splitting import SPLIT_NAMES
from sqnet.driver.columns import tokens
from sqnet.graph.errors import InputError

#: Up to this many kinds of word are plainly categories. More may be people or places.
PLAIN_CATEGORIES = 16
#: Fewer rows cannot show that numbers are too distinct to be measurements.
TELLING_ROWS = 20
AN_ID = "an id"

_LABELS = {"label", "labels", "class", "classes", "target", "diagnosis", "outcome", "y"}
_IDS = {"id", "ids", "identifier", "mrn", "uuid", "guid", "uid", "pid", "ssn", "accession"}
_PATIENTS = {"patient", "subject", "participant", "person", "case"}
_THINGS = _PATIENTS | {"sample", "record", "row", "serial", "file", "image", "study", "visit"}
_NUMBERS = {"no", "nr", "num", "number", "code", "key", "name", "index", "idx"}
_ID_NAME = re.compile(
    "name|(?:{0})(?:{1})?(?:{2}|{1})|{3}|(?:bar)?code|unnamed[0-9]+".format(
        "|".join(_THINGS), "|".join(_NUMBERS), "|".join(_IDS), "|".join(_PATIENTS)
    )
)
_DATE_NAMES = {"date", "dob", "datetime", "timestamp", "birthdate", "birthday"}
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_DATE_FORMS = (
    r"^\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2024-03-03
    r"^\d\d?([-/.])\d\d?\1\d{2,4}",  # 3/3/24
    r"^(19|20)\d\d-[01]\d$",  # 2024-03
    r"^[012]?\d:[0-5]\d(:\d\d ?([ap]m)?| ?[ap]m)$|^[012]\d:[0-5]\d$",  # 14:30, but no titre 1:40
    rf"\d(st|nd|rd|th)?[-/. ]*{_MONTH}(?![a-z])",  # 3 Mar 2024
    rf"\b{_MONTH}[-/., ]+\d",  # March 3
)
_DATE = re.compile("|".join(_DATE_FORMS), re.IGNORECASE)
#: One number among signs or a short unit: (0.4), <5, 12 mg, 45%.
_MEASUREMENT = re.compile(r"\W{0,3}\d[\d.,]*( ?\D{1,10})?")


def named(sheet: Sheet, wanted: Columns, option: str) -> list[Column]:
    """The columns that an option gives by name or by number from 1."""
    if wanted is None:
        return []
    if isinstance(wanted, str) and not any(column.name == wanted for column in sheet.columns):
        wanted = wanted.split(",")
    return [_named(sheet, str(name).strip(), option) for name in np.ravel(wanted)]


def _named(sheet: Sheet, text: str, option: str) -> Column:
    found = [c for c in sheet.columns if c.name == text] or [
        c for c in sheet.columns if c.name and tokens(c.name) == tokens(text)
    ]
    if len(found) > 1:
        raise InputError(f"{option} {text}: {sheet.title} has {len(found)} columns of that name")
    if found:
        return found[0]
    if text.isdecimal() and 1 <= int(text) <= len(sheet.columns):
        return sheet.columns[int(text) - 1]
    names = [column.name for column in sheet.columns if column.name]
    has = f"the columns {listed(names, 40)}" if names else "no header"
    raise InputError(
        f"{option} {text}: {sheet.title} has {has}; "
        f"give a name, or a number from 1 to {len(sheet.columns)}"
    )


def has_label_name(column: Column, *, measured: bool = False) -> bool:
    """Unless a ``measured`` label will do, a y among fractions is a coordinate."""
    words = set(tokens(column.name))
    if not (words & _LABELS and words <= _LABELS | {"true", "name", "id"}):
        return False
    return measured or column.is_text or column.is_whole or not column.present.any()


def could_be_classes(column: Column) -> bool:
    few = column.variety <= min(20, max(2, len(column.cells) // 2))
    return (column.is_text or column.is_whole) and few


def find_label(sheet: Sheet, columns: Sequence[Column]) -> Column:
    """The one column that is named like a label, or else the only one that could hold classes."""
    found = [column for column in columns if has_label_name(column)]
    if len(found) == 1:
        return found[0]
    if not found:
        kept = [column for column in columns if not why_unfit(column)]
        found = [column for column in kept if column.variety > 1 and could_be_classes(column)]
        if len(found) == 1 and found[0] in (kept[0], kept[-1]):
            return found[0]
    options = ", ".join(f"{column} ({column.variety} values)" for column in found[::-1][:10])
    raise InputError(
        f"which column of {sheet.title} holds the class? Give --label with its name or number"
        + (f". It could be {options}" if found else "")
    )


def is_split(column: Column) -> bool:
    if not (column.is_text and column.present.all()):
        return False
    return all(text.casefold() in SPLIT_NAMES for text in column.texts[1])


def why_unfit(column: Column) -> str | None:
    """Why a column is plainly no feature, if it is."""
    count, words = int(column.present.sum()), tokens(column.name)
    if not count:
        return "empty"
    if _is_id(column):
        return AN_ID
    if _DATE_NAMES & {*words[:1], *words[-1:]} and column.variety > 2:
        return "dates"
    if not column.is_text:
        return None
    if is_split(column):
        return "the split"
    if _mostly(column, _DATE.search):
        return "dates"
    if column.variety == 1 < count:
        return "always the same"
    distinct = column.variety > max(3, count // 2)
    return (
        "an id or free text" if distinct and not _mostly(column, _MEASUREMENT.fullmatch) else None
    )


def check_plain(sheet: Sheet, column: Column) -> None:
    """Ask about a column that may or may not be a feature."""
    choose = "give it to --keep if it is a feature, or else to --drop"
    if column.is_text and column.variety > 4 and _mostly(column, _MEASUREMENT.fullmatch):
        advice = "write it without units or signs, or give the column to --drop"
        raise sheet.fault(column, column.words, f"is not a plain number; {advice}")
    if column.is_text and column.variety > PLAIN_CATEGORIES:
        raise InputError(
            f"{sheet.title}: {column} has {column.variety} kinds of word, which would be stored "
            f"in the model; {choose}"
        )
    count = column.present.sum()
    if column.is_whole and column.variety == count >= TELLING_ROWS:
        rising = (np.diff(column.numbers[column.present]) > 0).all()
        first = column.number == 1 and (rising or count >= 100 or _is_long(column))
        if first or (_is_long(column) and (count >= 100 or not column.name)):
            raise InputError(
                f"{sheet.title}: no two whole numbers in {column} are alike, so it may be an id; "
                + choose
            )


def names_patients(column: Column) -> bool:
    """Whether an id column says which rows belong together."""
    count = int(column.present.sum())
    least = 2 if any(word in "".join(tokens(column.name)) for word in _PATIENTS) else count / 20
    return max(least, 5) <= column.variety < count


def _is_id(column: Column) -> bool:
    """By its name, as a row counter, or as the long numbers that begin rows with no header."""
    words, count = tokens(column.name), int(column.present.sum())
    if column.is_text and is_personal(column.name, column.texts[1]):
        return True
    if has_personal_name(column.name) and column.variety > 2:
        return True
    if _IDS & {*words[:1], *words[-1:]} or _ID_NAME.fullmatch("".join(words)):
        # "Patient", "case" and "PID" may also head a column of yes and no.
        answers = set(words) <= _PATIENTS | {"code", "pid"} and column.variety <= min(2, count - 1)
        return not answers
    if not column.is_whole or column.variety < 0.9 * count:
        return False
    if column.name is not None and set(words) <= _NUMBERS | _THINGS:
        return True
    counts = column.variety == count == np.ptp(column.numbers[column.present]) + 1
    leads = column.name is None and column.number == 1 and _is_long(column)
    return bool(counts and count >= TELLING_ROWS) or leads


def _is_long(column: Column) -> bool:
    return bool(np.nanmedian(column.numbers) >= 10_000)


def _mostly(column: Column, matches: Callable[[str], object]) -> bool:
    texts = column.texts[1][:1000]
    return 2 * sum(bool(matches(text)) for text in texts) > len(texts)
