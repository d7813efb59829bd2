"""JSON and JSON Lines. One reader serves both, since each is often saved under the other's name."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, TextIO

from promptjax.data.cells import as_json
from promptjax.data.columns import TEXT_NAMES, name_key
from promptjax.data.input_file import Append, ColumnTypes, InputFile, Records, Row
from promptjax.data.limits import MAX_COLUMNS, MAX_JSON_DEPTH, MAX_RECORD_CHARS

_BLOCK = 2**16
_SPACE = re.compile(r"[\s\ufeff]*")  # files joined end to end keep their byte-order marks
_START = re.compile(r'\s*(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:|\s*\[\s*"(?:[^"\\]|\\.)*"\s*[,\]]')
_DECODER = json.JSONDecoder(strict=False)  # a raw tab inside a string has only one meaning
_TOO_DEEP = f"the JSON is nested past the limit of {MAX_JSON_DEPTH} levels."


def starts_like_json(file: InputFile) -> bool:
    with file.open_text() as stream:
        return bool(_START.match(stream.read(_BLOCK)))


def read(file: InputFile) -> Records:
    values: Callable[[], Iterator[tuple[int, Any]]] = partial(_values, file)
    first = list(islice(values(), 2))
    unit = "line"
    if len(first) == 1 and (wrapped := _unwrap(file, first[0][1])) is not None:
        values, unit = lambda: enumerate(wrapped, 1), "item"
    elif len(first) == 2 and first[0][0] == first[1][0]:  # all on one line
        values, unit = lambda: enumerate((value for _, value in _values(file)), 1), "item"

    def rows() -> Iterator[tuple[int, Row]]:
        for number, value in values():
            if not isinstance(value, dict | str | None):
                raise file.error(
                    f'expected an object such as {{"text": "..."}}, not {as_json(value)[:40]}.',
                    at=f"{unit} {number}",
                )
            yield number, {"text": value} if isinstance(value, str) else value or {}

    # A key may first appear in the last row, and a table's header has to be written first.
    columns: Row = {}
    for _, row in rows():
        columns |= dict.fromkeys(row)
        if len(columns) > MAX_COLUMNS:
            raise file.error(f"the rows are over the limit of {MAX_COLUMNS:,} different keys.")
    if not columns:
        raise file.error("found no texts in it.")
    return Records(list(columns), rows, unit)


def as_lines(rows: list[Row]) -> str:
    return "".join(as_json(row) + "\n" for row in rows)


@contextmanager
def write_lines(path: Path, layout: ColumnTypes) -> Iterator[Append]:
    with path.open("w", encoding="utf-8", newline="") as stream:
        yield lambda rows: stream.writelines([as_lines(rows)])


@contextmanager
def write_array(path: Path, layout: ColumnTypes) -> Iterator[Append]:
    with path.open("w", encoding="utf-8", newline="") as stream:
        separators = chain(["\n"], repeat(",\n"))
        stream.write("[")
        yield lambda rows: stream.writelines(next(separators) + as_json(row) for row in rows)
        stream.write("\n]\n")


def _unwrap(file: InputFile, value: Any) -> list[Any] | None:
    """The rows inside a file's only object, unless that object is itself a row."""
    if not isinstance(value, dict):
        return None
    names = {name_key(file.asked.text_column)} if file.asked.text_column else TEXT_NAMES
    texts = [item for key, item in value.items() if name_key(key) in names]
    if any(isinstance(item, str) for item in texts):
        return None
    lists = [key for key, item in value.items() if isinstance(item, list) and item]
    tables = [key for key in lists if all(isinstance(row, dict) for row in value[key])]
    if value.keys() - {"index"} == {"columns", "data"} <= set(lists) and not tables:
        header = value["columns"]  # As pandas writes with orient="split".
        if all(isinstance(row, list) and len(row) == len(header) for row in value["data"]):
            return [dict(zip(map(str, header), row, strict=True)) for row in value["data"]]
    if value and all(key.isdecimal() and isinstance(row, dict) for key, row in value.items()):
        return list(value.values())  # And with orient="index".
    if not texts and len(value) == len(lists) == 1:
        tables = lists  # A list of strings, perhaps.
    if len(tables) == 1:
        file.note(f"took the rows from the list {tables[0]!r}.")
        return value[tables[0]]
    if texts and all(isinstance(item, list | dict) for item in value.values()):
        # A list for each column or, as pandas writes by default, a mapping from the index.
        columns = {k: v if isinstance(v, dict) else dict(enumerate(v)) for k, v in value.items()}
        index = next(iter(columns.values())).keys()
        if all(column.keys() == index for column in columns.values()):
            return [{name: column[i] for name, column in columns.items()} for i in index]
    return None


def _values(file: InputFile) -> Iterator[tuple[int, Any]]:
    """The items of a top-level array, or else the top-level values, each with its line."""
    with file.open_text() as stream:
        scanner = _Scanner(file, stream)
        if not scanner.accept("["):
            while scanner.peek():
                yield scanner.line, scanner.value()
                scanner.accept(",")
            return
        while not scanner.accept("]"):
            yield scanner.line, scanner.value()
            if not scanner.accept(",") and scanner.peek() != "]":
                raise scanner.invalid("Expecting ',' or ']'")
        if scanner.peek():
            raise scanner.invalid("More follows the array, but a row must be an object")


class _Scanner:
    """Feeds the standard decoder one value at a time, so that a long array is never held whole."""

    def __init__(self, file: InputFile, stream: TextIO) -> None:
        self._file, self._stream = file, stream
        self._buffer, self._position = "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end of the file."""
        while True:
            if space := _SPACE.match(self._buffer, self._position):
                self._advance(space.end())
            if self._position < len(self._buffer) or not self._extend():
                return self._buffer[self._position : self._position + 1]

    def accept(self, char: str) -> bool:
        found = self.peek() == char
        self._position += found
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                # An error that is far from the end of the buffer is not for want of more text.
                cut_short = "Unterminated" in error.msg or len(self._buffer) - error.pos < 16
                if cut_short and self._extend():
                    continue
                raise self.invalid(error.msg.removesuffix(" at")) from error
            except RecursionError:
                raise self._error(_TOO_DEEP) from None
            except ValueError as error:
                raise self.invalid("A number has too many digits") from error
            if _is_deeper(value, MAX_JSON_DEPTH):
                raise self._error(_TOO_DEEP)
            self._advance(end)
            return value

    def invalid(self, reason: str) -> Exception:
        return self._error(f"what starts here is not valid JSON. {reason}.")

    def _error(self, message: str) -> Exception:
        return self._file.error(message, at=f"line {self.line}")

    def _advance(self, end: int) -> None:
        self.line += self._buffer.count("\n", self._position, end)
        self._position = end

    def _extend(self) -> bool:
        """Double what is waiting to be decoded. False at the end of the file."""
        waiting = self._buffer[self._position :]
        if len(waiting) >= MAX_RECORD_CHARS:
            raise self._error(
                f"one JSON value is over the limit of {MAX_RECORD_CHARS:,} characters. "
                "Save the rows as JSON Lines, or as an array with nothing around it."
            )
        more = self._stream.read(min(max(_BLOCK, len(waiting)), MAX_RECORD_CHARS - len(waiting)))
        self._buffer, self._position = waiting + more, 0
        return bool(more)


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)
