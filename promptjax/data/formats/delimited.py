"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from promptjax.data.cells import as_text
from promptjax.data.columns import name_key
from promptjax.data.grid import extent, named_header, read_grid
from promptjax.data.limits import MAX_CELL_CHARS
from promptjax.data.source import SAMPLE_ROWS, Append, Layout, Records, Source
from promptjax.errors import PromptjaxError

_DELIMITERS = "\t;|,"  # a tie goes to the one that prose is least likely to contain
_WHOLE_LINE = "\udfff"  # no decoded file contains it, so it splits nothing
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_WELL_QUOTED = re.compile(r'[^"]*|"(?:[^"]|"")*+"')


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    skipped_lines: int = 0
    quoted: bool = True
    spaced: bool = False


def read(source: Source) -> Records:
    dialect = _dialect(source)
    return read_grid(
        source,
        partial(_parse, source, dialect),
        unit="line",
        blank="",
        overflow=f"Put quotation marks around a text that contains {dialect.delimiter!r}.",
    )


def has_header(source: Source, *, min_columns: int) -> bool:
    """Whether a file that could as well be lines of text is evidently a table."""
    if _SEP_LINE.fullmatch(next(source.lines(), "")):
        return True
    wanted = name_key(source.text_column or "text")
    for delimiter in _DELIMITERS:
        sample = _sample(source, _Dialect(delimiter))
        header = named_header(source, sample)
        if header is None or len(sample[header]) < min_columns:
            continue
        width, rows = len(sample[header]), [row for row in sample[header:] if extent(row)]
        if width > 1 and sum(len(row) == width for row in rows) >= 0.75 * len(rows):
            return True
        if width == 1 and header == 0 and name_key(rows[0][0]) == wanted:
            return True
    return False


@contextmanager
def write(path: Path, layout: Layout, *, delimiter: str, encoding: str) -> Iterator[Append]:
    with path.open("w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter)
        writer.writerow(map(as_text, layout.columns))
        yield lambda rows: writer.writerows(
            [as_text(row.get(column)) for column in layout.columns] for row in rows
        )


def _dialect(source: Source) -> _Dialect:
    if declared := _SEP_LINE.fullmatch(next(source.lines(), "")):
        candidates = [_Dialect(declared[1], skipped_lines=1)]
    else:
        candidates = [_Dialect(delimiter) for delimiter in _DELIMITERS]

    def evidence(dialect: _Dialect) -> tuple[int, float]:
        sample = _sample(source, dialect)
        header = named_header(source, sample)
        return (0 if header is None else len(sample[header])), _regularity(sample[header:])

    dialect = max(candidates, key=evidence)
    width, regularity = evidence(dialect)
    if width == 1 or (not width and regularity < 0.75):
        return _single_column(source, replace(dialect, delimiter=_WHOLE_LINE))

    sample = _sample(source, dialect)
    top = sample[named_header(source, sample) or 0]
    if dialect.delimiter == "\t":
        return _bare(source, dialect) if _has_bare_quotes(source, width or len(top)) else dialect
    spaced = len(top) > 1 and all(cell.startswith(" ") for cell in top[1:])
    if spaced and not width and not source.text_column:
        raise source.error(
            f"cannot tell whether {dialect.delimiter!r} separates columns or is punctuation. Give "
            "--text_column if there are columns, or else add a first line that says: text"
        )
    return replace(dialect, spaced=spaced)


def _regularity(sample: Sequence[Sequence[str]]) -> float:
    """The share of rows that have the commonest width, if that is more than one cell."""
    widths = Counter(len(cells) for cells in sample if extent(cells))
    return max((n for width, n in widths.items() if width > 1), default=0) / (widths.total() or 1)


def _single_column(source: Source, dialect: _Dialect) -> _Dialect:
    """People type a single column without quoting anything; programs quote it properly."""
    try:
        for _ in _parse(source, dialect):
            pass
    except PromptjaxError:
        return _bare(source, dialect)
    return dialect


def _has_bare_quotes(source: Source, width: int) -> bool:
    """Whether a TSV has marks that cannot be quoting, and each line with a mark is a whole row."""
    stray = False
    for line in source.lines():
        if '"' in line:
            cells = line.rstrip("\r\n").split("\t")
            if len(cells) != width:
                return False
            stray = stray or not all(map(_WELL_QUOTED.fullmatch, cells))
    return stray


def _bare(source: Source, dialect: _Dialect) -> _Dialect:
    source.note("took each line as a row, and quotation marks as part of the texts.")
    return replace(dialect, quoted=False)


def _sample(source: Source, dialect: _Dialect) -> list[list[str]]:
    """The first rows, read leniently: the dialect may well be wrong."""
    sample: list[list[str]] = []
    with suppress(PromptjaxError):
        for _, cells in islice(_parse(source, dialect, strict=False), SAMPLE_ROWS):
            sample.append(cells)
    return sample or [[]]


def _parse(
    source: Source, dialect: _Dialect, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on. Empty lines at the end are not rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    reader = csv.reader(
        islice(source.lines(), dialect.skipped_lines, None),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=dialect.spaced,
        strict=strict,  # or an unclosed quotation mark swallows the rows after it in silence
    )
    line = unsent = dialect.skipped_lines + 1
    try:
        for cells in reader:
            following = dialect.skipped_lines + reader.line_num + 1
            if cells:
                yield from ((empty, []) for empty in range(unsent, line))
                yield line, cells
                unsent = following
            line = following
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"a cell is over the limit of {MAX_CELL_CHARS:,} characters, or a"
        else:
            problem = "a"
        raise source.error(
            f"{problem} quotation mark that opens a cell does not close it. Put such a cell in "
            'quotation marks and double those inside: """Wow"", I said".',
            at=f"line {line}",
        ) from error
