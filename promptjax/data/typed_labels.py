"""Finds labels that a person typed into a file that an output is about to replace."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from promptjax.core.inputs import with_plain_breaks
from promptjax.core.shape import Shape
from promptjax.data.cells import as_number, as_text, fold
from promptjax.data.columns import (
    LABEL_NAMES,
    LABELLED_BY,
    Run,
    earlier_runs,
    is_about_labels,
    name_key,
)
from promptjax.data.formats import xlsx
from promptjax.data.input_file import Request, Row
from promptjax.data.labels import MISSING_IN_FILES, names_in, split_label
from promptjax.data.reading import Table, open_records
from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import paths, written
from promptjax.io.digests import digest
from promptjax.io.paths import AnyPath

# A spreadsheet may save a probability as it shows it, with two decimals.
_ROUNDING = 0.011
_LONGEST_LABEL = 1000
_OTHER_RESULTS = ("log_likelihood", "tokens", "perplexity")


def refuse_to_replace(
    file: AnyPath,
    option: str,
    *,
    source: Table | None = None,
    shape: Shape | None = None,
    by_model: bool = False,
) -> None:
    """Raises if `file`, which `option` names, has labels that are not in the job's `source` too.

    A job that labels `by_model` may replace a model's labels, so that it can be repeated.
    """
    kind = LABELLED_BY if by_model else ""
    if not paths.has_content(file) or (unchanged := written.is_unchanged(file, kind=kind)):
        return
    remedy = f"Move or delete it, or give `{option}` another file."
    try:
        typed = _typed_labels(file, source, shape or Shape(()), edited=unchanged is False)
    except PromptjaxError as error:
        if _may_hold_labels(file):
            raise PromptjaxError(
                f"{file} may hold labels, which writing there would destroy. {remedy} ({error})"
            ) from None
        return
    if typed:
        raise PromptjaxError(
            f"{file} holds labels, which writing there would destroy: {len(typed)} in all, and the "
            f"first in {typed[0]}. {remedy}"
        )


def _typed_labels(file: AnyPath, source: Table | None, shape: Shape, *, edited: bool) -> list[str]:
    """Where each of them stands. `edited` says that the file is an output that has been changed."""
    texts = source.text_columns if source else ["text"]
    named = (source and source.asked_label_column) or None
    opened, records = open_records(file, Request(text_columns=texts, label_column=named))
    if zipfile.is_zipfile(opened.path) and (sheets := xlsx.added_sheets(opened)):
        raise opened.error(f"promptjax did not write its sheet {sheets[0]!r}.")
    for_labels = [named] if named else []
    if edited and source and {*texts} <= {*records.columns}:  # Whatever a new column is called.
        known = [*source.columns, *_OTHER_RESULTS]
        for_labels += [column for column in records.columns if column not in known]
    finder = _Finder(records.columns, shape, texts=texts, label_columns=for_labels)
    found = {
        _identity(row, column, texts): f"{records.unit} {number}, column {column!r}"
        for number, row in records.rows()
        for column in finder.labelled(row)
    }
    if source and found:
        shared = [column for column in source.columns if column in records.columns]
        for row in (row for chunk in source.chunks() for row in chunk.rows):
            for column in shared:
                found.pop(_identity(row, column, texts), None)
    return list(found.values())


class _Finder:
    """A label stands in a column of labels, spells a class, or has replaced a prediction."""

    def __init__(
        self,
        columns: Sequence[str],
        shape: Shape,
        *,
        texts: Sequence[str],
        label_columns: Sequence[str],
    ) -> None:
        self._runs = earlier_runs(columns)
        results = [column for run in self._runs for column in run.columns]
        self._other = None if shape.other is None else shape.classes[shape.other]
        classes = [*shape.classes, *(name for run in self._runs for name in _by_class(run))]
        self._names = {fold(name) for name in classes if as_number(name) is None}
        keys = {*LABEL_NAMES, *map(name_key, shape.classes if shape.multi_label else ())}
        keys |= {*map(name_key, label_columns)}
        self._rest = [c for c in columns if c not in (*results, *texts) and not is_about_labels(c)]
        self._for_labels = {
            column
            for column in self._rest
            if name_key(column) in keys or "label" in name_key(column)
        }

    def labelled(self, row: Row) -> Iterator[str]:
        """The columns in which the row has a label."""
        for column in self._rest:
            cell = as_text(row.get(column)).strip()
            is_filled = cell and (cell not in MISSING_IN_FILES or fold(cell) in self._names)
            if is_filled and (column in self._for_labels or self._spells_classes(cell)):
                yield column
        yield from (run.columns[0] for run in self._runs if self._was_corrected(row, run))

    def _spells_classes(self, cell: str) -> bool:
        if not self._names or len(cell) > _LONGEST_LABEL:
            return False
        names = split_label(cell, lambda name: fold(name) in self._names)
        return bool(names) and {*map(fold, names)} <= self._names

    def _was_corrected(self, row: Row, run: Run) -> bool:
        """Whether the row's confidence is that of another answer than the one that it has."""
        nested = row.get(f"{run.prefix}probabilities{run.suffix}")
        flat = {name: row.get(column) for name, column in _by_class(run).items()}
        chances = {k: _number(v) for k, v in (nested if isinstance(nested, dict) else flat).items()}
        confidence = _number(row.get(f"{run.prefix}confidence{run.suffix}"))
        cell = row.get(run.columns[0])
        if confidence is None or not chances or None in chances.values():
            return False
        if isinstance(cell, list):
            given = names_in(cell)
        else:
            given = [cell] if cell in chances else [*filter(None, as_text(cell).split(";"))]
        if not {*given} <= chances.keys():
            return True
        sureness: dict[str, Any] = {n: p if n in given else 1 - p for n, p in chances.items()}  # type: ignore[operator]
        # With one class it is the answer's probability, and with several the least sure decision's.
        expected = [sureness[name] for name in given if len(given) == 1]
        expected += [min(p for name, p in sureness.items() if name != self._other)]
        return all(abs(each - confidence) > _ROUNDING for each in expected)


def _by_class(run: Run) -> dict[str, str]:
    """Its columns of probabilities."""
    start = f"{run.prefix}p_"
    return {c[len(start) :].removesuffix(run.suffix): c for c in run.columns if c.startswith(start)}


def _number(cell: Any) -> float | None:
    number = as_number(as_text(cell).replace(",", "."))
    return None if number is None else float(number)


def _identity(row: Row, column: str, texts: Sequence[str]) -> str:
    """Equal for the same label of the same text, in whichever format they were saved."""
    label = fold(as_text(row.get(column)))
    text = [with_plain_breaks(as_text(row.get(each))).strip() for each in texts]
    return digest([text, column, label if (number := _number(label)) is None else number])


def _may_hold_labels(file: AnyPath) -> bool:
    """Of a file that cannot be read as a table: a locked workbook, or one with a slip in it."""
    with os_errors(f"read {file}"), paths.local_copy(file) as copy, copy.open("rb") as stream:
        start = stream.read(2**16)
    is_workbook = Path(file).suffix.lower() in (".xlsx", ".xls", ".ods")
    return is_workbook or any(name.encode() in start.lower() for name in LABEL_NAMES)
