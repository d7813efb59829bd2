"""Writing each input row with its results, in the format that the output's extension names."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from promptjax.data.columns import unused_name
from promptjax.data.formats import delimited, json_rows, parquet, plain, xlsx
from promptjax.data.formulas import Escaper
from promptjax.data.input_file import Append, Row
from promptjax.data.reading import Table
from promptjax.errors import PromptjaxError, did_you_mean
from promptjax.io import paths
from promptjax.io.atomic import os_errors
from promptjax.io.paths import AnyPath

_FORMATS: dict[str, Callable[..., AbstractContextManager[Append]]] = {
    # Without a byte-order mark Excel reads a CSV file in the computer's legacy encoding.
    ".csv": partial(delimited.write, delimiter=",", encoding="utf-8-sig"),
    ".tsv": partial(delimited.write, delimiter="\t", encoding="utf-8"),
    ".txt": plain.write,
    ".json": json_rows.write_array,
    ".jsonl": json_rows.write_lines,
    ".ndjson": json_rows.write_lines,
    ".xlsx": xlsx.write,
    ".parquet": parquet.write,
}


class Writer:
    """Appends rows to an output. `open_output` makes one."""

    def __init__(
        self, append: Append, *, name: str, result_names: dict[str, str], escaper: Escaper
    ) -> None:
        self.escaper = escaper
        self._append, self._name, self._result_names = append, name, result_names
        self.notes = [
            f"The input has a column {wanted!r}, so the result is in {given!r}."
            for wanted, given in result_names.items()
            if given != wanted
        ]

    def write(self, rows: Sequence[Row], results: Sequence[Row]) -> None:
        """Append input rows, each followed by its results. A missing result is null."""
        joined = [
            row | {given: _builtin(result.get(key)) for key, given in self._result_names.items()}
            for row, result in zip(rows, results, strict=True)
        ]
        with os_errors(f"write {self._name}"):
            self._append(joined)


def output_file(path: AnyPath | None) -> AnyPath | None:
    """`path`, unless it stands for standard output."""
    return None if path is None or str(path) in ("-", "/dev/stdout") else path


def refuse_to_replace(file: AnyPath, *, table: Table, also_read: Sequence[AnyPath] = ()) -> None:
    """Raises if writing `file` would destroy an input."""
    for read in [table.name if table.path else "/dev/stdin", *also_read]:
        if paths.same_file(file, read):
            raise PromptjaxError(
                f"The output would replace {read}, which is an input. Choose another `output`."
            )


def is_nested(path: str | Path | None) -> bool:
    """Whether the output's format holds lists and mappings, and is not a flat table."""
    file = output_file(path)
    return file is None or Path(file).suffix.lower() in (".json", ".jsonl", ".ndjson")


@contextmanager
def open_output(
    path: str | Path | None,
    *,
    table: Table,
    added: Sequence[str],
    also_read: Sequence[AnyPath] = (),
    discard: bool = False,
    escape_formulas: bool = True,
) -> Iterator[Writer]:
    """Open a file, or standard output for None or "-", for `table`'s columns and `added`.

    Entering checks that the output can be written; the file appears when the block succeeds.
    With `discard`, as on all hosts but one, nothing is written.
    """
    names, escaper = _result_names(table.columns, added), Escaper(active=escape_formulas)
    writer = partial(Writer, result_names=names, escaper=escaper)
    if discard or (file := output_file(path)) is None:
        yield writer((lambda rows: None) if discard else _print, name="standard output")
        return

    _check(file, table=table, also_read=also_read)
    layout = dict.fromkeys([*table.columns, *names.values()]) | table.arrow_types
    suffix = Path(file).suffix.lower()
    settings = {".csv": {"escape": escaper}}.get(suffix, {})
    with paths.staged_file(file) as staged:
        opened = ExitStack()
        with os_errors(f"write {file}"):
            append = opened.enter_context(_FORMATS[suffix](staged, layout, **settings))
        try:
            yield writer(append, name=str(file))
        except BaseException:
            with suppress(OSError):  # on a full disk closing fails too, and would hide the cause
                opened.__exit__(*sys.exc_info())
            raise
        with os_errors(f"write {file}"):
            opened.close()


def _builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's scalars and arrays


def _result_names(columns: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """The name under which each result is written: an input column keeps its own."""
    names: dict[str, str] = {}
    for name in added:
        clashes = name in columns
        names[name] = unused_name(name, {*columns, *added, *names.values()}) if clashes else name
    return names


def _check(file: AnyPath, *, table: Table, also_read: Sequence[AnyPath]) -> None:
    suffix = Path(file).suffix.lower()
    if suffix not in _FORMATS:
        raise PromptjaxError(
            f"Cannot tell a format from the name {file}.{did_you_mean(suffix, _FORMATS)} "
            f"End `output` with one of {', '.join(_FORMATS)}."
        )
    refuse_to_replace(file, table=table, also_read=also_read)
    if suffix == ".xlsx":
        chunks = table.chunks()
        xlsx.check_fits((c.place(i), row) for c in chunks for i, row in enumerate(c.rows))


def _print(rows: list[Row]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever the locale
    sys.stdout.write(json_rows.as_lines(rows))
    sys.stdout.flush()
