"""From the bare cells of a CSV file or a sheet to named columns: where the header is, if anywhere.

A row that is taken for a header or a title is not classified, so each such guess needs evidence.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from promptjax.data.cells import as_number, as_text
from promptjax.data.columns import (
    LABEL_NAMES,
    TEXT_NAMES,
    are_numbers,
    count_words,
    earlier_results,
    name_key,
    unused_name,
)
from promptjax.data.formulas import unescape
from promptjax.data.input_file import SAMPLE_ROWS, InputFile, Records, Row

Cells = Sequence[Any]
CellRows = Callable[[], Iterator[tuple[int, Cells]]]  # Each call streams the numbered rows anew.

_MAX_TITLE_ROWS = 30
ID_NAMES = ("id", "序号", "序號", "编号", "編號")
_HEADER_WORDS = TEXT_NAMES | {*LABEL_NAMES, *ID_NAMES}
# Chinese has no spaces, so these are looked for inside names too, as in 用户留言内容.
_CHINESE_WORDS = [word for word in _HEADER_WORDS if not word.isascii()]
_DIGIT = re.compile(r"\d")


def extent(cells: Cells) -> int:
    """The position, from 1, of the last cell that is not blank; 0 for a blank row."""
    return next((i for i in range(len(cells), 0, -1) if as_text(cells[i - 1]).strip()), 0)


def holds_results(names: Sequence[str]) -> bool:
    """Whether a header is that of an output of `classify`, `perplexity` or `report`."""
    has_perplexity = "perplexity" in names and ("log_likelihood" in names or "test_row" in names)
    return has_perplexity or bool(earlier_results(names))


def named_header(file: InputFile, sample: Sequence[Cells]) -> int | None:
    """The index of the row that shows itself to be the header by the names in it."""
    requests = (*file.asked.text_columns, file.asked.pair_column, file.asked.label_column)
    # A column that is asked for by position says nothing about the header.
    asked = {name_key(name) for name in requests if name and not name.isdecimal()}
    found = []
    for i, row in enumerate(sample[:_MAX_TITLE_ROWS]):
        keys = {name_key(name) for cell in row for name in (cell, unescape(as_text(cell)))}
        is_first = not any(map(extent, sample[:i]))
        if keys & asked or ("text" in keys and is_first) or _looks_like_header(sample, i):
            # A title such as "Reviews" looks like a header too, but the real one is wider.
            found.append((extent(row) == 1, not keys & (asked | {"text"}), i))
    return min(found)[-1] if found else None


def _looks_like_header(sample: Sequence[Cells], i: int) -> bool:
    """Whether a row has a usual column name, such as "review", that is not just a value."""
    row, below = sample[i], [cells for cells in sample[i + 1 :] if extent(cells)]
    known = {key: c for c, key in enumerate(map(name_key, row)) if key in _HEADER_WORDS}
    width = extent(row)
    if not known or _has_number(row) or 2 * sum(len(cells) < width for cells in below) > len(below):
        return False
    if len(known) > 1:
        return True
    ((key, column),) = known.items()
    above = [extent(cells) for cells in sample[:i]]
    is_set_apart = max(above, default=0) < width or (not above[-1] and (key == "text" or width > 1))
    return is_set_apart and key not in map(name_key, _column(below, column))


def read_cells(
    file: InputFile, cell_rows: CellRows, *, unit: str, blank: Any, overflow: str
) -> Records:
    """Name the columns. `blank` fills short rows, and `overflow` advises on long ones."""
    numbered = list(islice(cell_rows(), SAMPLE_ROWS))
    sample = [cells for _, cells in numbered]
    if not any(map(extent, sample)):
        raise file.error("found no texts in it.")
    header = named_header(file, sample)
    if header is None and (header := unfamiliar_header(file, sample)) is not None:
        file.note(f"took {unit} {numbered[header][0]} to be the header.")

    if header is None:
        start = 0
        names = [f"column_{i + 1}" for i in range(max(map(extent, sample)))]
        names = ["text"] if len(names) == 1 else names
        file.note(
            f"found no header, so every {unit} is data. If there is one, give `text_column=NAME`."
        )
    else:
        start = header + 1
        if _repeats_header(sample, header):
            file.note(f"skipped {unit} {numbered[start][0]}, which is a second header.")
            start += 1
        names = [as_text(cell) for cell in sample[header]]
        if any(map(extent, sample[:header])):
            file.note(f"skipped what is above the header in {unit} {numbered[header][0]}.")
    columns = _distinct(file, names)

    def rows() -> Iterator[tuple[int, Row]]:
        for number, cells in islice(cell_rows(), start, None):
            if len(cells) > len(columns) and extent(cells) > len(columns):
                raise file.error(
                    f"found {extent(cells)} cells, but the table has {len(columns)} columns. "
                    f"{overflow}",
                    at=f"{unit} {number}",
                )
            # A blank line is skipped, unless the table has one column. A line such as ",," is kept.
            if len(cells) > 1 or len(columns) == 1 or extent(cells):
                filled = cells if len(cells) >= len(columns) else [*cells, *[blank] * len(columns)]
                yield number, dict(zip(columns, filled, strict=False))

    return Records(columns, rows, unit)


def table_start(sample: Sequence[Cells]) -> int:
    """The first row of several cells; or a wider one after a blank row, below a preamble."""
    extents = list(map(extent, sample))
    for i in range(1, min(len(sample), _MAX_TITLE_ROWS)):
        if not extents[i - 1] and extents[i] > max(*map(len, sample[:i]), 1):
            return i
    return next((i for i, each in enumerate(extents) if each >= min(2, max(extents))), 0)


def _are_codes(values: Sequence[Any]) -> bool:
    """Whether a column holds numbers, dates or identifiers, so that a word on top is its name."""
    texts = [text for text in map(as_text, values) if text.strip()]
    coded = (_DIGIT.search(text) and count_words(text) < 2 for text in texts)
    return are_numbers(values) or (len(texts) > 1 and all(coded))


def _are_categories(values: Sequence[Any]) -> bool:
    texts = [text for text in map(as_text, values) if text.strip()]
    return 0 < 2 * len(set(texts)) < len(texts)


def _repeats_header(sample: Sequence[Cells], header: int) -> bool:
    """Whether the next row names a column again, as where a survey spells out its questions."""
    top, second, rest = sample[header], next(iter(sample[header + 1 :]), ()), sample[header + 2 :]
    keys = {column: key for column, key in enumerate(map(name_key, second)) if key}
    repeats = any(key == name_key(top[column]) for column, key in keys.items() if column < len(top))
    if not repeats or len(keys) < 2 or _has_number(second):
        return False
    return not any(key in map(name_key, _column(rest, column)) for column, key in keys.items())


def unfamiliar_header(file: InputFile, sample: Sequence[Cells]) -> int | None:
    """Judge the first row of the table by its likeness to the rest. None means that it is data."""
    first = table_start(sample)
    top = [as_text(cell).strip() for cell in sample[first]]
    if _has_number(top):
        return None

    def beside_columns(start: int) -> list[tuple[str, list[Any]]]:
        return [(cell, _column(sample[start:], column)) for column, cell in enumerate(top) if cell]

    def names_codes(start: int) -> bool:
        return any(_are_codes(rest) and not _DIGIT.search(c) for c, rest in beside_columns(start))

    if _repeats_header(sample, first) and names_codes(first + 2):
        return first
    if any(cell in map(as_text, rest) for cell, rest in beside_columns(first + 1)):
        return None
    names = all(count_words(cell) < 4 or cell.endswith(("?", "？")) for cell in top)
    are_terms = len(top) > 1 and all(count_words(cell) < 3 for cell in top)
    has_categories = any(_are_categories(rest) for _, rest in beside_columns(first + 1))
    by_position = (file.asked.text_column or "").isdecimal()
    if names_codes(first + 1) or (are_terms and has_categories and not by_position):
        return first
    titled = any(map(extent, sample[:first]))
    hinted = names and any(word in cell for cell in top for word in _CHINESE_WORDS)
    prose = any(count_words(cell) >= 3 for cell in top) and not (titled or hinted)
    if prose or by_position:
        return None
    if file.asked.text_column:
        return first  # so that the message about the missing column lists these names
    raise file.error(
        f"cannot tell whether {', '.join(map(repr, top[:10]))} is a header. If it is, name the "
        "column of texts with `text_column=NAME`; if not, give its position, as in `text_column=1`."
    )


def _distinct(file: InputFile, names: Sequence[str]) -> list[str]:
    columns: dict[str, None] = {}
    taken = set(names)
    for position, name in enumerate(names, 1):
        if name in columns:
            if name_key(name) == "text" and not file.asked.text_column:
                raise file.error(
                    f"two columns are named {name!r}. "
                    f"Choose by position, as in `text_column={position}`."
                )
            renamed = unused_name(name if name.strip() else f"column_{position}", taken)
            if name.strip():
                file.note(f"renamed the repeated column {name!r} to {renamed!r}.")
            taken.add(name := renamed)
        columns[name] = None
    return list(columns)


def _column(rows: Sequence[Cells], index: int) -> list[Any]:
    return [row[index] for row in rows if index < len(row)]


def _has_number(cells: Cells) -> bool:
    return any(as_number(as_text(cell)) is not None for cell in cells)
