"""What the readers and writers of the formats are given, and what they give back."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from promptjax.data.limits import MAX_RECORD_CHARS
from promptjax.errors import PromptjaxError
from promptjax.io.text import find_codec

Row = dict[str, Any]

SAMPLE_ROWS = 100  # how many rows the guesses about a file's layout look at


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user said about a file. A column goes by its name, or by its position from 1.

    Attributes:
      label_column: "" asks for none.
      labels_optional: Whether it is only worth a note if the `label_column` is not there.
      borrowed: The options that were given for another file, and so need not suit this one.
      escaped: Whether a CSV file's formulas have apostrophes in front. By default they have if its
        columns show it to be a file of results. A TSV file has to show it in any case.
      verbatim: Whether texts keep their CR and CRLF, as they must for offsets into them to hold.
      prefix: What stands before the names of this file's own options, such as `train_`.
    """

    text_columns: Sequence[str] = ()
    pair_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    labels_optional: bool = False
    borrowed: Collection[str] = ()
    escaped: bool | None = None
    verbatim: bool = False
    prefix: str = ""

    @property
    def text_column(self) -> str | None:
        return next(iter(self.text_columns), None)


@dataclass
class InputFile:
    """A file that can be read many times, what the user said about it, and what was guessed."""

    path: Path
    name: str
    asked: Request
    spooled: bool = False  # whether `path` is a temporary copy of a pipe
    notes: list[str] = field(default_factory=list)

    def note(self, message: str) -> None:
        self.notes.append(f"{self.name}: {self.with_own_options(message)}")

    def error(self, message: str, *, at: str | None = None) -> PromptjaxError:
        place = f"{self.name}, {at}" if at else self.name
        return PromptjaxError(f"{place}: {self.with_own_options(message)}")

    def with_own_options(self, message: str) -> str:
        return re.sub(r"`(?=(text|pair|label)_column|encoding)", f"`{self.asked.prefix}", message)

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """The decoded file with its line endings untouched, past any byte-order marks."""
        with self.path.open(encoding=self._codec, newline="") as stream:
            start = stream.tell()
            while stream.read(1) == "\ufeff":
                start = stream.tell()
            stream.seek(start)
            yield stream

    def lines(self) -> Iterator[str]:
        """Each line, with its ending."""
        with self.open_text() as stream:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_CHARS), ""), 1):
                if len(line) == MAX_RECORD_CHARS:
                    raise self.error(
                        f"the line is over the limit of {MAX_RECORD_CHARS:,} characters.",
                        at=f"line {number}",
                    )
                yield line

    @cached_property
    def _codec(self) -> str:
        remedy = "Name the encoding, as in `encoding=shift_jis`, or save the file as UTF-8."
        with self.path.open("rb") as stream:
            codec, note = find_codec(
                stream,
                name=self.name,
                remedy=self.with_own_options(remedy),
                stated=self.asked.encoding,
                borrowed="encoding" in self.asked.borrowed,
            )
        if note:
            self.note(note)
        return codec


@dataclass(frozen=True)
class Records:
    """A file's columns, and a function that streams its rows, each with its number in `unit`s."""

    columns: list[str]
    rows: Callable[[], Iterator[tuple[int, Row]]]
    unit: str = "line"
    arrow_types: dict[str, Any] = field(default_factory=dict)  # where the file declares them


# The columns that a writer is to write, each with its Arrow type if the input declared one.
ColumnTypes = dict[str, Any]
Append = Callable[[list[Row]], None]
