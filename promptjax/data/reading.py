"""Opening a user's file of texts, whatever its format, and streaming it in chunks."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from promptjax.core.inputs import Text, text_of, with_plain_breaks
from promptjax.data import tfds
from promptjax.data.cells import as_text
from promptjax.data.columns import (
    before_label,
    choose_label_column,
    choose_pair_column,
    choose_text_columns,
    earlier_results,
    is_about_labels,
    note_columns,
    prose_among,
    requested,
    require_all_parts,
)
from promptjax.data.formats import delimited, json_rows, parquet, plain, xlsx
from promptjax.data.input_file import SAMPLE_ROWS, InputFile, Records, Request, Row
from promptjax.data.limits import MAX_CELL_CHARS
from promptjax.errors import PromptjaxError, did_you_mean, os_errors
from promptjax.io import paths

_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it, or pipe it to `input=-`",
    b"\x28\xb5\x2f\xfd": "compressed. Unpack it, or pipe it to `input=-`",
    b"\xfd7zXZ": "compressed. Unpack it, or pipe it to `input=-`",
    b"%PDF-": "a PDF. Save its texts as CSV or plain text",
    b"{\\rtf": "rich text. Save it as plain text",
}


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows as they are in the file, with each one's text and label."""

    rows: list[Row]
    texts: list[Text]
    labels: list[str | None]
    _numbers: list[int]
    _prefix: str

    def place(self, i: int) -> str:
        """Where the chunk's row `i` is, as in "reviews.csv, line 12"."""
        return f"{self._prefix} {self._numbers[i]}"


class Table:
    """A file whose format and columns are known. `open_table` makes one."""

    def __init__(self, file: InputFile, records: Records) -> None:
        self._file = file
        self._records = records
        self.name = file.name
        self.path = None if file.spooled else file.path
        self.notes, self.error = file.notes, file.error
        self.columns = self._records.columns
        self.arrow_types = self._records.arrow_types
        sample = [row for _, row in islice(self._records.rows(), SAMPLE_ROWS)]
        label = choose_label_column(file, self.columns)
        # Rows that were picked for labelling keep the input's own empty column, before the new one.
        if label and label in (before_label(self.columns) or ()) and self.is_blank(label):
            file.note(f"the column {label!r} is empty, so took the labels from 'label'.")
            label = "label"
        self.pair_column = choose_pair_column(file, self.columns)
        taken = [column for column in (label, self.pair_column) if column is not None]
        taken += [*earlier_results(self.columns), *filter(is_about_labels, self.columns)]
        rows = (row for _, row in self._records.rows())
        self.text_columns = choose_text_columns(file, self.columns, rows, taken=taken)
        rest = [column for column in self.columns if column not in (*self.text_columns, *taken)]
        self.unread = prose_among(sample, rest)
        require_all_parts(file, self.columns, unread=self.unread)
        note_columns(file, self.text_columns, unread=self.unread)
        if self.pair_column in self.text_columns:
            raise file.error("`text_column` and `pair_column` must be different columns.")
        is_read = label in (*self.text_columns, self.pair_column)
        if is_read and label and file.asked.label_column:
            raise file.error("`text_column` and `label_column` must be different columns.")
        self.label_column = None if is_read else label
        self.asked_label_column = file.asked.label_column
        self.ignores_labels = file.asked.label_column == ""

    def column(self, request: str, option: str) -> str:
        """The column of that name, or at that position from 1."""
        return requested(self._file, self.columns, request, option)

    def chunks(self, size: int = 2048) -> Iterator[Chunk]:
        """Stream the rows from the start, `size` at a time."""
        with os_errors(f"read {self.name}"):
            records = self._records.rows()
            while batch := list(islice(records, size)):
                yield Chunk(
                    rows=[row for _, row in batch],
                    texts=[self._text(row, number) for number, row in batch],
                    labels=[self._label(row) for _, row in batch],
                    _numbers=[number for number, _ in batch],
                    _prefix=f"{self.name}, {self._records.unit}",
                )

    def is_blank(self, column: str) -> bool:
        return not any(as_text(row.get(column)).strip() for _, row in self._records.rows())

    def _text(self, row: Row, number: int) -> Text:
        parts = [self._cell(row, column, number) for column in self.text_columns]
        pair = None if self.pair_column is None else self._cell(row, self.pair_column, number)
        return text_of(parts, pair)

    def _cell(self, row: Row, column: str, number: int) -> str:
        text = as_text(value := row.get(column))
        if isinstance(value, dict | list):
            option = "pair_column" if column == self.pair_column else "text_column"
            problem = f"{column!r} is nested, not a text. `{option}` sets another."
        elif len(text) > MAX_CELL_CHARS:
            problem = f"the text is over the limit of {MAX_CELL_CHARS:,} characters."
        else:
            return text if self._file.asked.verbatim else with_plain_breaks(text)
        raise self._file.error(problem, at=f"{self._records.unit} {number}")

    def _label(self, row: Row) -> str | None:
        label = "" if self.label_column is None else as_text(row.get(self.label_column))
        return label if label.strip() else None


def open_table(
    path: str | Path, *, text_column: str | Sequence[str] | None = None, **asked: Any
) -> Table:
    """Open a file, standard input for "-", or a data set for "tfds:NAME/SPLIT".

    The other arguments are those of a `Request`.
    """
    named = [text_column] if isinstance(text_column, str) else text_column or ()
    return Table(*open_records(path, Request(text_columns=list(filter(None, named)), **asked)))


def open_records(path: str | Path, asked: Request) -> tuple[InputFile, Records]:
    """The rows, before any column is chosen. The columns that are asked for show the header."""
    _check_encoding(asked.encoding)
    piped = str(path) in ("-", "/dev/stdin")
    name = "standard input" if piped else str(path)
    with os_errors(f"read {name}"), ExitStack() as cleanup:
        fetch = tfds.as_file if name.startswith(tfds.PREFIX) else paths.local_copy
        local = None if piped else cleanup.enter_context(fetch(name))
        if local and not local.exists():
            siblings = (sibling.name for sibling in local.parent.glob("*"))
            raise PromptjaxError(f"There is no file {name}.{did_you_mean(local.name, siblings)}")
        regular = local if local and local.is_file() else None
        readable = regular or cleanup.enter_context(paths.spooled(local))
        file = InputFile(readable, name, asked, spooled=not regular)
        records = _read(file)
        weakref.finalize(file, cleanup.pop_all().close)
        return file, records


def _check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise PromptjaxError(
            f"`encoding={encoding}` is not an encoding. "
            "Usual ones are utf-8, utf-16, gb18030, big5 and cp1252."
        ) from None


def _read(file: InputFile) -> Records:
    """Go by the file's signature, then by its extension, then by how its text starts."""
    with file.path.open("rb") as stream:
        head = stream.read(8)
    suffix = file.path.suffix.lower()
    if not head:
        raise file.error("it is empty.")
    for signature, what in _UNREADABLE.items():
        if head.startswith(signature):
            raise file.error(f"it is {what}.")
    if head.startswith(b"PK\x03\x04"):
        return xlsx.read(file)
    if head.startswith(b"PAR1\x15") or suffix == ".parquet":
        return parquet.read(file)
    if suffix in (".json", ".jsonl", ".ndjson") or json_rows.starts_like_json(file):
        return json_rows.read(file)
    if suffix in (".csv", ".tsv") or (file.asked.text_column or "").isdecimal():
        return delimited.read(file)
    if delimited.has_header(file, min_columns=2 if suffix == ".txt" else 1):
        if suffix == ".txt":
            file.note("read it as a table, since it has a header.")
        return delimited.read(file)
    if suffix != ".txt":
        file.note("took each line as a text. If it is a table, give `text_column`.")
    return plain.read(file)
