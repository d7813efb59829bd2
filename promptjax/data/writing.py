"""Writing each input row with its results, in the format that the output's extension names."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from promptjax.core.wording import listed
from promptjax.data.columns import LABELLED_BY, PICKED, earlier_runs, name_key, unused_name
from promptjax.data.formats import delimited, json_rows, parquet, plain, xlsx
from promptjax.data.formulas import Escaper
from promptjax.data.input_file import Append, Row
from promptjax.data.reading import Table
from promptjax.errors import PromptjaxError, did_you_mean, os_errors
from promptjax.io import paths, written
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
LABEL = "label"
_NUMPY = (np.generic, np.ndarray)


class Writer:
    """Appends rows to an output. `open_output` and `open_for_labelling` make one.

    Attributes:
      kept: The input's columns that are written, each with its name in the output.
      added: The same for the results.
      summary: Rows for a workbook's second sheet, to be added before it is finished.
      finish: Writes what is left, so that the end of the block only has to put the file in place.
    """

    def __init__(self, kept: dict[str, str], added: dict[str, str], *, escape: bool) -> None:
        self.kept, self.added, self.escaper = kept, added, Escaper(active=escape)
        self.notes: list[str] = []
        self.summary: list[Sequence[Any]] = []
        self.append: Append = _print
        self.finish: Callable[[], None] = lambda: None
        self.name, self.rows = "standard output", 0

    def write(self, rows: Sequence[Row], results: Sequence[Row]) -> None:
        """Append input rows, each followed by its results. A missing result is null."""
        kept, self.rows = self.kept, self.rows + len(rows)
        joined = [{kept[c]: value for c, value in row.items() if c in kept} for row in rows]
        for key, name in self.added.items():
            for row, result in zip(joined, results, strict=True):
                value = result.get(key)
                row[name] = value.tolist() if isinstance(value, _NUMPY) else value
        with os_errors(f"write {self.name}"):
            self.append(joined)


def output_file(path: AnyPath | None) -> AnyPath | None:
    """`path`, unless it stands for standard output."""
    return None if path is None or str(path) in ("-", "/dev/stdout") else path


def is_nested(path: str | Path | None) -> bool:
    """Whether the output's format holds lists and mappings, and is not a flat table."""
    file = output_file(path)
    return file is None or Path(file).suffix.lower() in (".json", ".jsonl", ".ndjson")


def digits_for(path: str | Path | None) -> int | None:
    """The decimals of a probability in a table for people. JSON and Parquet keep them all."""
    return None if is_nested(path) or Path(path or "").suffix.lower() == ".parquet" else 4


def open_output(
    path: str | Path | None,
    *,
    table: Table,
    added: Sequence[str],
    discard: bool = False,
    escape_formulas: bool = True,
    replace_results: bool = False,
    prefix: str = "",
) -> AbstractContextManager[Writer]:
    """Open a file, or standard output for None or "-", for `table`'s columns and `added`.

    Entering checks that the output can be written; the file appears when the block succeeds.
    With `discard`, as on all hosts but one, nothing is written. `replace_results` leaves out the
    results of earlier runs that had the same `prefix` before the names of their columns.
    """
    read = {*table.text_columns, table.pair_column, table.label_column}
    runs = [run for run in earlier_runs(table.columns) if run.prefix == prefix]
    earlier = [column for run in runs for column in run.columns if column not in read]
    kept = [c for c in table.columns if not (replace_results and c in earlier)]
    names = _result_names(kept, added)
    writer = Writer(dict(zip(kept, kept, strict=True)), names, escape=escape_formulas)
    if renamed := [(wanted, given) for wanted, given in names.items() if given != wanted]:
        more = ". Other results are numbered likewise" * (len(renamed) > 1)
        remedy = " `replace_results` leaves the earlier ones out, and `name` names the new ones."
        wanted, given = renamed[0]
        writer.notes.append(
            f"The input has a column {wanted!r}, so the result is in {given!r}{more}."
            + remedy * bool(earlier)
        )
    if replace_results:
        writer.notes.append(f"earlier results left out: {listed(earlier, most=3) or 'none found'}")
    return _opened(writer, path, table, discard=discard)


def open_for_labelling(
    path: str | Path | None,
    *,
    table: Table,
    choices: Sequence[str],
    several: bool,
    discard: bool,
    escape_formulas: bool,
    by_model: bool = False,
    keep_labels: bool = False,
    option: str = "output",
) -> AbstractContextManager[Writer]:
    """The same for rows with a column `label`, which in a workbook offers the `choices`.

    `picked` follows it, and then `labelled_by` if a model fills it in. Without `keep_labels`,
    the input's own column of labels is empty in these rows, and is left out.
    """
    if Path(output_file(path) or "").suffix.lower() == ".txt":
        raise PromptjaxError(
            f"Rows to label are read again, so `{option}` cannot be .txt; use .csv."
        )
    kept = {column: column for column in table.columns}
    added = [LABEL, PICKED, *[LABELLED_BY] * by_model]
    writer = Writer(kept, dict(zip(added, added, strict=True)), escape=escape_formulas)
    for column in [each for each in kept if name_key(each) in map(name_key, added)]:
        if column == table.label_column and (not keep_labels or table.is_blank(column)):
            del kept[column]
        else:
            kept[column] = unused_name(column, kept.values())
            writer.notes.append(f"The input's column {column!r} is kept as {kept[column]!r}.")
    offered = xlsx.Choices(LABEL, choices, several)
    return _opened(writer, path, table, discard=discard, choices=offered)


@contextmanager
def _opened(
    writer: Writer,
    path: str | Path | None,
    table: Table,
    *,
    discard: bool,
    choices: xlsx.Choices | None = None,
) -> Iterator[Writer]:
    if discard or (file := output_file(path)) is None:
        writer.append = (lambda rows: None) if discard else _print
        yield writer
        return

    suffix, writer.name = format_of(file), str(file)
    if suffix == ".xlsx" and choices is None:
        chunks = table.chunks()
        xlsx.check_fits((c.place(i), row) for c in chunks for i, row in enumerate(c.rows))
    layout = {name: table.arrow_types.get(column) for column, name in writer.kept.items()}
    layout |= dict.fromkeys(writer.added.values())
    sheets = dict(summary=writer.summary, choices=choices)
    kind = LABELLED_BY if LABELLED_BY in writer.added else ""
    with open_file(file, layout, escape=writer.escaper, kind=kind, **sheets) as opened:
        writer.append, writer.finish = opened
        yield writer


@contextmanager
def open_file(
    file: AnyPath, layout: dict[str, Any], *, escape: Escaper, kind: str = "", **sheets: Any
) -> Iterator[tuple[Append, Callable[[], None]]]:
    """A table that appears when the block succeeds: what appends to it, and what finishes it early.

    `layout` gives each column its Arrow type or None, and `sheets` are for `xlsx.write`. The `kind`
    is for `written.remember`.
    """
    suffix = format_of(file)
    is_escaped = suffix in (".csv", ".tsv", ".txt")
    settings = {"escape": escape} if is_escaped else {".xlsx": sheets}.get(suffix, {})
    with paths.staged_file(file) as staged:
        opened = ExitStack()
        with os_errors(f"write {file}"):
            append = opened.enter_context(_FORMATS[suffix](staged, layout, **settings))

        def finish() -> None:
            with os_errors(f"write {file}"):
                opened.close()

        try:
            yield append, finish
        except BaseException:
            with suppress(OSError):  # on a full disk closing fails too, and would hide the cause
                opened.__exit__(*sys.exc_info())
            raise
        finish()
        written.remember(file, staged, kind=kind)


@contextmanager
def staged_table(
    file: AnyPath | None, columns: Sequence[str], *, discard: bool, escape_formulas: bool
) -> Iterator[Callable[[list[Row]], None]]:
    """What writes a small table whole. It becomes `file` if the block succeeds."""
    if discard or (file := output_file(file)) is None:
        yield (lambda rows: None) if discard else _print
        return
    with open_file(file, dict.fromkeys(columns), escape=Escaper(active=escape_formulas)) as (
        append,
        finish,
    ):

        def write(rows: list[Row]) -> None:
            with os_errors(f"write {file}"):
                append(rows)
            finish()

        yield write


def _result_names(columns: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """The name under which each result is written: an input column keeps its own."""
    names: dict[str, str] = {}
    for name in added:
        clashes = name in columns
        names[name] = unused_name(name, {*columns, *added, *names.values()}) if clashes else name
    return names


def format_of(file: AnyPath, option: str = "output") -> str:
    """Its extension, which must be one that can be written."""
    suffix = Path(file).suffix.lower()
    if suffix not in _FORMATS:
        raise PromptjaxError(
            f"Cannot tell a format from the name {file}.{did_you_mean(suffix, _FORMATS)} "
            f"End `{option}` with one of {', '.join(_FORMATS)}."
        )
    return suffix


def _print(rows: list[Row]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever the locale
    sys.stdout.write(json_rows.as_lines(rows))
    sys.stdout.flush()
