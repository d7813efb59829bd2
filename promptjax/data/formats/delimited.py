"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from promptjax.data.cells import as_text
from promptjax.data.columns import before_label, name_key
from promptjax.data.header import extent, holds_results, named_header, read_cells, table_start
from promptjax.data.input_file import SAMPLE_ROWS, Append, ColumnTypes, InputFile, Records
from promptjax.data.limits import MAX_CELL_CHARS, MAX_COLUMNS
from promptjax.data.unescaping import unescaped
from promptjax.errors import PromptjaxError

_DELIMITERS = "\t;|,"  # a tie goes to the one that prose is least likely to contain
_WHOLE_LINE = "\udfff"  # no decoded file contains it, so it splits nothing
_REGULAR = 0.75  # the share of rows of one width that makes a table
_TRIAL_CELL_CHARS = 10_000  # a guess needs no more of a cell
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_WELL_QUOTED = re.compile(r'[^"]*|"(?:[^"]|"")*+"')


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    skipped_lines: int = 0
    quoted: bool = True
    spaced: bool = False


class _Trial:
    """What the first rows look like in a dialect that may well be wrong."""

    def __init__(self, file: InputFile, dialect: _Dialect) -> None:
        sample, size = [], 0
        with suppress(PromptjaxError):
            for _, cells in islice(_parse(file, dialect, strict=False), SAMPLE_ROWS):
                sample.append([cell[:_TRIAL_CELL_CHARS] for cell in cells[:MAX_COLUMNS]])
                if (size := size + sum(map(len, cells))) > MAX_CELL_CHARS:
                    break
        self.dialect = dialect
        self.header = named_header(file, sample)
        start = self.header if self.header is not None else _after_preamble(sample)
        rows = [cells for cells in sample[start:] if extent(cells)]
        self.top = rows[0] if rows else []
        self.widths = Counter(map(len, rows))
        commonest = max((n for width, n in self.widths.items() if width > 1), default=0)
        self.regularity = commonest / (len(rows) or 1)

    def has_columns(self) -> bool:
        return self.regularity >= _REGULAR if self.header is None else len(self.top) > 1

    def evidence(self) -> tuple[int, int, float]:
        """Best is a header of several columns, then of one, then rows of one width."""
        if self.header is None:
            return 0, 0, self.regularity
        return min(len(self.top), 2), -self.header, self.regularity


def _after_preamble(sample: list[list[str]]) -> int:
    start = table_start(sample)
    return start if start and not extent(sample[start - 1]) and start < len(sample) - 2 else 0


def read(file: InputFile) -> Records:
    dialect = _dialect(file)
    records = read_cells(
        file,
        partial(_parse, file, dialect),
        unit="line",
        blank="",
        overflow=f"Put quotation marks around a text that contains {dialect.delimiter!r}.",
    )
    return unescaped(file, records, tabs=dialect.delimiter == "\t", quoted=dialect.quoted)


def has_header(file: InputFile, *, min_columns: int) -> bool:
    """Whether a file that could as well be lines of text is evidently a table."""
    if _SEP_LINE.fullmatch(next(file.lines(), "")):
        return True
    wanted = name_key(file.asked.text_column or "text")
    for delimiter in _DELIMITERS:
        trial = _Trial(file, _Dialect(delimiter))
        width = len(trial.top)
        if trial.header is None or width < min_columns:
            continue
        if width > 1 and trial.widths[width] >= _REGULAR * trial.widths.total():
            return True
        if width == 1 and trial.header == 0 and name_key(trial.top[0]) == wanted:
            return True
    return False


@contextmanager
def write(
    path: Path,
    layout: ColumnTypes,
    *,
    delimiter: str,
    encoding: str,
    escape: Callable[[str], str] = str,
) -> Iterator[Append]:
    with path.open("w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter)

        def cell(value: Any) -> Any:
            """Most cells are probabilities, which need no check."""
            return value if type(value) is float and 0 <= value <= 1 else escape(as_text(value))

        writer.writerow(map(cell, layout))
        yield lambda rows: writer.writerows(map(cell, map(row.get, layout)) for row in rows)


def _dialect(file: InputFile) -> _Dialect:
    if declared := _SEP_LINE.fullmatch(next(file.lines(), "")):
        candidates = [_Dialect(declared[1], skipped_lines=1)]
    else:
        candidates = [_Dialect(delimiter) for delimiter in _DELIMITERS]

    best = max((_Trial(file, dialect) for dialect in candidates), key=_Trial.evidence)
    dialect, top = best.dialect, best.top
    if not best.has_columns():
        return _single_column(file, replace(dialect, delimiter=_WHOLE_LINE))
    if dialect.delimiter == "\t":
        return _bare(file, dialect) if _has_bare_quotes(file, top) else dialect
    spaced = len(top) > 1 and all(cell.startswith(" ") for cell in top[1:])
    if spaced and best.header is None and not file.asked.text_column:
        raise file.error(
            f"cannot tell whether {dialect.delimiter!r} separates columns or is punctuation. Give "
            "`text_column` if there are columns, or else add a first line that says: text"
        )
    return replace(dialect, spaced=spaced)


def _single_column(file: InputFile, dialect: _Dialect) -> _Dialect:
    """People type a single column without quoting anything; programs quote it properly."""
    try:
        for _ in _parse(file, dialect):
            pass
    except PromptjaxError:
        return _bare(file, dialect)
    return dialect


def _has_bare_quotes(file: InputFile, header: list[str]) -> bool:
    """Whether a TSV has marks that cannot be quoting, and each line with a mark is a whole row."""
    # Our own TSV files are quoted, and their rows end in CRLF whatever the cells hold.
    has_crlf = next(file.lines()).endswith("\r\n")
    if has_crlf and holds_results(header):
        return False
    stray, may_be_ours = False, has_crlf and before_label(header) is not None
    for line in file.lines():
        if '"' in line:
            cells = line.rstrip("\r\n").split("\t")
            is_cut = may_be_ours and line.endswith(("\r", "\n")) and not line.endswith("\r\n")
            if len(cells) != len(header) or is_cut:
                return False
            stray = stray or not all(map(_WELL_QUOTED.fullmatch, cells))
    return stray


def _bare(file: InputFile, dialect: _Dialect) -> _Dialect:
    file.note("took each line as a row, and quotation marks as part of the texts.")
    return replace(dialect, quoted=False)


def _parse(
    file: InputFile, dialect: _Dialect, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on. Empty lines at the end are not rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    reader = csv.reader(
        islice(file.lines(), dialect.skipped_lines, None),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=dialect.spaced,
        strict=strict,  # or an unclosed quotation mark swallows the rows after it in silence
    )
    line = unsent = dialect.skipped_lines + 1
    try:
        for cells in reader:
            following = dialect.skipped_lines + reader.line_num + 1
            if strict and len(cells) > MAX_COLUMNS:
                raise file.error(
                    f"the row is over the limit of {MAX_COLUMNS:,} columns.", at=f"line {line}"
                )
            if cells:
                yield from ((empty, []) for empty in range(unsent, line))
                yield line, cells
                unsent = following
            line = following
    except csv.Error as error:
        problem = (
            "a quotation mark that opens a cell does not close it. Put such a cell in quotation "
            'marks and double those inside: """Wow"", I said".'
        )
        if "field limit" in str(error):
            problem = f"a cell is over the limit of {MAX_CELL_CHARS:,} characters, or {problem}"
        raise file.error(problem, at=f"line {line}") from error
