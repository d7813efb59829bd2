"""Excel workbooks. openpyxl is imported on use, since it is slow to load."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from promptjax.data.cells import as_text
from promptjax.data.header import Cells, extent, read_cells
from promptjax.data.input_file import SAMPLE_ROWS, Append, ColumnTypes, InputFile, Records, Row
from promptjax.data.limits import MAX_XLSX_UNPACKED_BYTES
from promptjax.data.sheets import RESULTS, SUMMARY, TO_LABEL, choose_sheet
from promptjax.errors import PromptjaxError

_WIDEST = 80
_CLASSES = "Classes"
_MAX_ROWS = 2**20
_MAX_CELL_CHARS = 2**15 - 1
# A workbook spells a character that XML cannot hold as _x000B_; openpyxl leaves that to us.
_ESCAPED = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)
_TO_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


class Choices(NamedTuple):
    """What a column's drop-down offers. With `several`, a cell may hold anything else too."""

    column: str
    names: Sequence[str]
    several: bool


def read(file: InputFile) -> Records:
    with _workbook(file, results=False) as book:
        titles = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        samples = {
            title: [[cell.value for cell in row] for row in islice(_rows(book, title), SAMPLE_ROWS)]
            for title in titles
        }
    title = choose_sheet(file, samples)
    return read_cells(
        file,
        partial(_cell_rows, file, title, width=max(map(extent, samples[title]))),
        unit="row",
        blank=None,
        overflow="Give every column that is in use a name in the header.",
    )


def added_sheets(file: InputFile) -> list[str]:
    """In a workbook of several sheets, those that are not promptjax's own, hidden ones too."""
    with _workbook(file, results=False) as book:
        titles = [sheet.title for sheet in book.worksheets]
    own = (TO_LABEL, _CLASSES) if TO_LABEL in titles else (RESULTS, SUMMARY)
    return [title for title in titles if title not in own and len(titles) > 1]


def check_fits(rows: Iterable[tuple[str, Row]]) -> None:
    """Refuse rows, given with their places, that Excel would cut short."""
    remedy = "Choose another format for the output, such as .csv."
    for count, (place, row) in enumerate(rows, 1):
        if count >= _MAX_ROWS:
            raise PromptjaxError(f"A sheet holds {_MAX_ROWS - 1:,} rows at most. {remedy}")
        if any(len(_escape(as_text(value))) > _MAX_CELL_CHARS for value in row.values()):
            raise PromptjaxError(
                f"{place}: a cell is over Excel's limit of {_MAX_CELL_CHARS:,} characters. {remedy}"
            )


@contextmanager
def write(
    path: Path,
    layout: ColumnTypes,
    *,
    summary: Sequence[Sequence[Any]] = (),
    choices: Choices | None = None,
) -> Iterator[Append]:
    """The rows of the `summary` go into a second sheet, and may be added until the block ends."""
    import openpyxl
    from openpyxl.utils import get_column_letter

    book, count = openpyxl.Workbook(write_only=True), 0
    sheet = book.create_sheet(RESULTS if choices is None else TO_LABEL)
    sheet.freeze_panes = "A2"
    letters = {name: get_column_letter(number) for number, name in enumerate(layout, 1)}

    def append(rows: list[Row]) -> None:
        nonlocal count
        if not count:  # The widths must be set before any row is written.
            for name, letter in letters.items():
                offered = choices.names if choices and name == choices.column else ()
                values = [name, *offered, *(row.get(name) for row in rows[:SAMPLE_ROWS])]
                sheet.column_dimensions[letter].width = _width(values)
            sheet.append(_cells(sheet, layout))
        for row in rows:
            sheet.append(_cells(sheet, map(row.get, layout)))
        count = max(count, 1) + len(rows)

    with closing(sheet):
        yield append
        append([])
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(layout))}{count}"
        if choices:
            column = letters[choices.column]
            sheet.data_validations.append(_drop_down(choices, f"{column}2:{column}{max(count, 2)}"))
    if summary:
        _add_sheet(book, SUMMARY, summary)
    if choices:  # A list that is written into the drop-down itself could have 255 characters.
        _add_sheet(book, _CLASSES, [[name] for name in choices.names]).sheet_state = "hidden"
    book.save(path)


def _cells(sheet: Any, values: Iterable[Any]) -> list[Any]:
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if _is_native(value):
            return value
        if not (text := as_text(value)):
            return None
        typed = WriteOnlyCell(sheet, _escape(text))
        typed.data_type = "s"  # or "=1+1" becomes a formula and "#N/A" an error
        return typed

    return list(map(cell, values))


def _width(values: Iterable[Any]) -> int:
    """With room for the filter's button. A character that is not ASCII may be twice as wide."""
    texts = (as_text(value)[:_WIDEST] for value in values if not isinstance(value, float))
    return min(max((len(text) + len(text.encode())) // 2 for text in texts) + 4, _WIDEST)


def _add_sheet(book: Any, title: str, rows: Sequence[Sequence[Any]]) -> Any:
    sheet = book.create_sheet(title)
    sheet.column_dimensions["A"].width = _WIDEST // 2
    for row in rows:
        sheet.append(_cells(sheet, row))
    return sheet


def _drop_down(choices: Choices, cells: str) -> Any:
    from openpyxl.worksheet.datavalidation import DataValidation

    return DataValidation(
        type="list",
        formula1=f"{_CLASSES}!$A$1:$A${len(choices.names)}",
        sqref=cells,
        allow_blank=True,
        showErrorMessage=not choices.several,
    )


def _is_native(value: Any) -> bool:
    """Whether Excel has a type that holds the value without loss."""
    if isinstance(value, int):
        return abs(value) < 10**15  # it keeps 15 digits, and identifiers can be longer
    if isinstance(value, Decimal):
        return len(value.as_tuple().digits) <= 15
    if isinstance(value, float):
        return abs(value) < 1e308  # Excel's largest, which also rules out NaN
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return False


def _escape(text: str) -> str:
    return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _unescape(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)


def _cell_rows(file: InputFile, title: str, *, width: int) -> Iterator[tuple[int, Cells]]:
    """Each row, `width` cells or more, down to the last that has a value."""
    unsent = 1
    for number, values in enumerate(_values(file, title), 1):
        if used := extent(values):
            yield from ((empty, [None] * width) for empty in range(unsent, number))
            yield number, [*map(_unescape, values), *[None] * width][: max(used, width)]
            unsent = number + 1


def _values(file: InputFile, title: str) -> Iterator[list[Any]]:
    """Each row's values, with the saved result in place of a formula.

    A formula with no result is kept as it is written: that is how pandas saves a text that starts
    with "=". openpyxl shows formulas or results but not both, hence the second reader.
    """
    with _workbook(file, results=False) as book, ExitStack() as stack:
        results = None
        for i, cells in enumerate(_rows(book, title)):
            if results is None and any(cell.data_type == "f" for cell in cells):
                computed = stack.enter_context(_workbook(file, results=True))
                results = islice(_rows(computed, title), i, None)
            yield [
                cell.value if result.value is None and result.data_type != "str" else result.value
                for cell, result in zip(cells, next(results) if results else cells, strict=True)
            ]


def _rows(book: Any, title: str) -> Iterator[Any]:
    book[title].reset_dimensions()  # some programs declare too few rows
    return islice(book[title].iter_rows(), _MAX_ROWS)


@contextmanager
def _workbook(file: InputFile, *, results: bool) -> Iterator[Any]:
    import openpyxl

    # Given a path instead, openpyxl would insist on its extension.
    with file.path.open("rb") as stream:
        try:
            unpacked = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
            if unpacked > MAX_XLSX_UNPACKED_BYTES:
                raise file.error(
                    f"the workbook unpacks to over the limit of {MAX_XLSX_UNPACKED_BYTES >> 20:,} "
                    "MB. Save it as CSV."
                )
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                book = openpyxl.load_workbook(stream, read_only=True, data_only=results)
            with closing(book):
                yield book
        except PromptjaxError:
            raise
        except Exception as error:  # damage surfaces as almost any exception
            raise file.error(
                f"this is a damaged workbook, or another kind of archive ({error}). "
                "Save the table as .xlsx or CSV."
            ) from error
