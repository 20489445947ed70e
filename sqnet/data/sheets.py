"""Finding the table in a CSV file or a workbook, as people save them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sqnet.data.cells import Column, decimal_mark, is_number
from sqnet.data.limits import check_archive, size_text
from sqnet.driver.columns import MISSING, tidy
from sqnet.graph.errors import InputError
from sqnet.support.progress import log

MAX_TEXT_BYTES = 2 << 30
MAX_WORKBOOK_BYTES = 2 << 30
MAX_WORKBOOK_CELLS = 40_000_000
MAX_COLUMNS = 20_000
#: The layout is judged on the first rows, within the first characters.
HEAD_ROWS, HEAD_CHARACTERS = 200, 2 << 20
_OTHER_FORMATS = ".xls .ods .numbers .parquet .json .npy .pkl .mat .h5 .nii .gz .tar .7z .rar .onnx"
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average):?")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Sheet:
    title: str
    columns: list[Column]
    #: Each row's number in the file.
    lines: np.ndarray
    #: The numbers of the rows that were passed over among the data, since their cells are empty.
    gaps: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.lines)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "Sheet":
        if frame.empty:
            raise InputError("the data frame is empty")
        columns = [Column(i, str(name), cells) for i, (name, cells) in enumerate(frame.items(), 1)]
        return cls("the data frame", columns, np.arange(1, len(frame) + 1))

    def keeping(self, rows: np.ndarray) -> "Sheet":
        if rows.all():
            return self
        columns = [replace(column, cells=column.cells[rows]) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows])

    def own(self, columns: Iterable[Column]) -> list[Column]:
        """``columns`` of the sheet that this one was cut from."""
        return [self.columns[column.number - 1] for column in columns]

    def fault(self, column: Column, rows: np.ndarray, reason: str) -> InputError:
        """An error about the first cell of ``column`` that ``rows`` marks."""
        row = int(rows.argmax())
        cell = repr(str(column.cells.iloc[row])[:40]) if column.present[row] else "an empty cell"
        return InputError(f"{self.title}, row {self.lines[row]}, {column}: {cell} {reason}")


def read_sheet(path: Path, *, headed: bool = True) -> Sheet:
    """Without ``headed``, no header is looked for and every row is data."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS.split():
        raise InputError(f"{path}: sqnet reads CSV, .xlsx, .npz, .zip and images, not {suffix}")
    try:
        return (_read_workbook if suffix in (".xlsx", ".xlsm") else _read_text)(path, headed)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or .xlsx") from None
    except (csv.Error, pd.errors.ParserError) as error:
        reason = str(error).rpartition("C error: ")[2].strip()
        raise InputError(f"{path} is not a regular table: {reason}") from None


def _read_text(path: Path, headed: bool) -> Sheet:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is past the limit of {size_text(MAX_TEXT_BYTES)} for a table")
    with path.open(encoding="utf-8-sig") as file:
        text = file.read(HEAD_CHARACTERS)
        if "\0" in text:
            raise InputError(f"{path} holds NUL bytes; save it as 'CSV UTF-8' or .xlsx")
        separator = _separator(text)
        rows = islice(_split(io.StringIO(text), separator), HEAD_ROWS)
        head = [[_cell_text(cell) for cell in row] for row in rows]
        if len(text) == HEAD_CHARACTERS and len(head) > 1:
            head.pop()
        top, start = _find_header(head, str(path), headed)
        header = None if top is None else head[top]
        if header and all(len(row) == len(header) + 1 and row[-1] for row in head[start:] if row):
            header = ["", *header]  # R gives its column of row names no name
        cells = (cell for row in head[start:] for cell in row)
        point = decimal_mark(cells, str(path), may_be_comma=separator == ";")
        file.seek(0)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                names=range(max(map(len, head[start:]))),
                skiprows=start,
                skip_blank_lines=False,
                skipinitialspace=True,
                decimal=point,
                na_values=MISSING,
                keep_default_na=False,
            )
        frame.index = pd.RangeIndex(start + 1, start + 1 + len(frame))
        sheet = _trimmed(str(path), frame, head[start:], header, point)
        # pandas pads a short row, whose cells may then be in the wrong columns.
        if not sheet.columns[-1].present.all():
            file.seek(0)
            widths = np.fromiter(map(len, _split(file, separator)), np.int64)
            _check_widths(sheet, widths[sheet.lines - 1])
        titled = any(map(any, head[:start]))
        first = (start if titled else 0) if top is None else top + 1
        if len(sheet) == len(frame) and start == first:
            return sheet
        file.seek(0)
        return replace(sheet, gaps=_gaps(_split(file, separator), first, sheet))


def _gaps(rows: Iterable[list[str]], first: int, sheet: Sheet) -> list[int]:
    """The rows from ``first`` on that stand for a sample but have no value."""
    gaps = []
    for line, row in islice(enumerate(rows, 1), first, None):
        # A blank line is no row unless there is one column, and commas may trail after the table.
        is_row = len(row) > 1 or len(sheet.columns) == 1
        if not any(map(tidy, row)) and (any(row) or (is_row and line < sheet.lines[-1])):
            gaps.append(line)
    return gaps


def _read_workbook(path: Path, headed: bool) -> Sheet:
    """The sheet with the most cells."""
    import openpyxl

    pages: dict[str, dict[int, tuple[Any, ...]]] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_archive(path, archive.infolist(), MAX_WORKBOOK_BYTES)
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            for page in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                page.reset_dimensions()
                rows, width = pages.setdefault(page.title, {}), 0
                for line, row in enumerate(page.iter_rows(values_only=True), 1):
                    if any(cell is not None for cell in row):
                        rows[line], width = row, max(width, len(row))
                    if len(rows) * width > MAX_WORKBOOK_CELLS:
                        raise InputError(
                            f"{path} is past the limit of {MAX_WORKBOOK_CELLS:,} cells; use CSV"
                        )
        name = max(pages, key=lambda name: sum(map(len, pages[name].values())))
    except InputError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    if len(pages) > 1:
        log.info("sheet: %r, the largest of %d", name, len(pages))
    lines, body = list(pages[name]), list(pages[name].values())
    head = [[_cell_text(cell) for cell in row] for row in body[:HEAD_ROWS]]
    top, start = _find_header(head, str(path), headed)
    typed = (tidy(c) for row in body[start:HEAD_ROWS] for c in row if isinstance(c, str))
    point = decimal_mark(typed, str(path), may_be_comma=False)
    width = max(map(len, body))
    frame = pd.DataFrame(
        [[*row, *[None] * (width - len(row))] for row in body[start:]], lines[start:]
    )
    sheet = _trimmed(str(path), frame, head[start:], None if top is None else head[top], point)
    below = np.arange(lines[start] if top is None else lines[top] + 1, sheet.lines[-1])
    return replace(sheet, gaps=np.setdiff1d(below, [*lines[:start], *sheet.lines]).tolist())


def _cell_text(cell: Any) -> str:
    """Unlike `tidy`, this tells a mark for a missing value from no cell at all."""
    return "" if cell is None else tidy(cell) or str(cell).strip()


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    lines = (" ".join(line.split()) for line in lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(text: str) -> str:
    """The one that divides the most rows. Decimal commas do so too, so commas lose a tie."""
    lines = [line.strip(" ") for line in text.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    bare = [re.sub(r'"[^"]*"', "_", line) for line in lines]
    divided = {mark: sum(mark in line for line in bare) for mark in "\t;|, "}
    best = max("\t;|,", key=lambda mark: divided[mark])
    return " " if divided[" "] > 3 * divided[best] else best


def _find_header(head: Rows, title: str, headed: bool) -> tuple[int | None, int]:
    """The row of column names, if there is one, and the first row of data.

    Titles above the table, and a row of units under its names, are passed over.
    """
    if max(map(len, head), default=0) > MAX_COLUMNS:
        raise InputError(f"{title} is past the limit of {MAX_COLUMNS:,} columns")
    filled = [i for i, row in enumerate(head) if any(row)]
    if not filled:
        raise InputError(f"{title} is empty")
    if not headed:
        return None, filled[0]
    later = list(zip_longest(*(head[i] for i in filled[len(filled) // 2 :][:20]), fillvalue=""))
    numeric = [j for j, cells in enumerate(later) if 2 * sum(map(is_number, cells)) > _count(cells)]
    width = sum(any(cells) for cells in later)

    def numbers_and_words(row: Sequence[str]) -> tuple[int, int]:
        cells = [row[j] for j in numeric if j < len(row)]
        numbers = sum(map(is_number, cells))
        return numbers, _count(cells) - numbers

    def is_data(row: Sequence[str]) -> bool:
        numbers, words = numbers_and_words(row)
        gaps = not words and all(j < len(row) and row[j] for j in numeric)
        return (numbers > words or gaps) and not _counts_up(row)

    def is_units(row: Sequence[str]) -> bool:
        numbers, words = numbers_and_words(row)
        return not numbers and 0 < words == _count(row)

    full = [i for i in filled if 2 * sum(map(bool, head[i])) > width] or filled
    if numeric:
        above = full[: next((n for n, i in enumerate(full) if is_data(head[i])), 1)]
    else:
        # With no numbers to go by, names are words that do not come again in their columns.
        first = head[full[0]]
        again = any(a and a == b for i in full[1:] for a, b in zip(first, head[i], strict=False))
        above = [] if again else full[:1]
    if above:
        top = max(above, key=lambda i: len(set(head[i]) - {""}))
        units = [i for i in above if i > top and numbers_and_words(head[i])[1]]
        # Only columns of numbers have units, so that row may be mostly empty.
        units += [i for i in filled if i == top + 1 and is_units(head[i])]
        start = next((i for i in filled if i > top and i not in units), None)
        if start is None:
            raise InputError(f"{title} has column names but no rows of data")
    else:
        top, start = None, next(i for i in filled if i in full or is_data(head[i]))
    if passed := [i for i in filled if i < start and i != top]:
        log.info("left out %d rows of headings above the data", len(passed))
    return top, start


def _count(cells: Sequence[str]) -> int:
    return sum(bool(tidy(cell)) for cell in cells)


def _counts_up(row: Sequence[str]) -> bool:
    """Whether a row is the header 0, 1, 2... that pandas gives to unnamed columns."""
    numbers = [cell for cell in row if is_number(cell)]
    return len(numbers) >= max(4, len(row) - 2) and numbers == list(map(str, range(len(numbers))))


def _trimmed(
    title: str, frame: pd.DataFrame, head: Rows, header: Sequence[str] | None, point: str
) -> Sheet:
    """Without empty rows, rows of totals, and the empty columns that trailing commas leave."""
    written = [j for row in (*head, header or ()) for j, cell in enumerate(row) if cell]
    width = 1 + max(*written, *np.flatnonzero(frame.notna().any()), 0)
    names = [None] * width if header is None else [*header, *[""] * width]
    frame = frame.reindex(columns=range(width))
    columns = [Column(j + 1, names[j], frame[j], point) for j in range(width)]
    keep = np.zeros(len(frame), bool)
    for column in columns:
        keep |= column.present
    for row in np.flatnonzero(keep)[:-4:-1]:
        column = next(column for column in columns if column.present[row])
        cell = column.cells.iloc[row]
        if not _SUMMARY.fullmatch(tidy(cell)) or (column.cells == cell).sum() > 1:
            break
        log.info("left out row %d, %r", frame.index[row], cell)
        keep[row] = False
    if not keep.any():
        raise InputError(f"{title} has no rows of data")
    return Sheet(title, columns, frame.index.to_numpy()).keeping(keep)


def _check_widths(sheet: Sheet, widths: np.ndarray) -> None:
    width = len(sheet.columns)
    if (short := widths < width).any():
        usual = np.bincount(widths).argmax()
        row = (short if usual >= width or short.all() else ~short).argmax()
        raise InputError(
            f"{sheet.title}, row {sheet.lines[row]} has {widths[row]} cells, "
            f"but the table has {width if short[row] else usual} columns"
        )
