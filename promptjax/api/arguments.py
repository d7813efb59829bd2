"""Texts as Python callers hand them over: lists, arrays, data frames, records."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from promptjax.api.warning import warn
from promptjax.core.inputs import Text, text_of, with_plain_breaks
from promptjax.data.cells import as_text
from promptjax.data.columns import LABEL_NAMES, is_about_labels, name_key, prose_among
from promptjax.data.input_file import SAMPLE_ROWS, InputFile, Records, Request
from promptjax.data.labels import MISSING
from promptjax.data.reading import Table
from promptjax.errors import PromptjaxError
from promptjax.pipeline.options import Options


class Inputs(NamedTuple):
    """Texts, and the columns that they were read from. Tuples count as a column `pair`."""

    texts: list[Text]
    text_column: Sequence[str] | None = None
    pair_column: str | None = None


def as_texts(texts: Iterable[object], *, name: str = "texts") -> list[str]:
    """A list of strings, in which a missing value has become an empty text."""
    if isinstance(texts, str | bytes):
        raise PromptjaxError("The texts must be a list of strings; wrap a single text in a list.")
    if getattr(texts, "shape", ())[1:] == (1,):
        texts = np.asarray(texts, object)[:, 0]
    if isinstance(texts, Mapping) or getattr(texts, "ndim", 1) != 1:
        raise PromptjaxError(f"The {name} must be one column, such as frame['text'], not a table.")
    strings = []
    for index, text in enumerate(map(_present, texts)):
        if not isinstance(text, str | numbers.Number | np.bool_ | None):
            raise PromptjaxError(f"{name}[{index}] is {type(text).__name__}, not a string.")
        strings.append("" if text is None else str(text))
    return strings


def as_inputs(texts: Any, *, text_column: Any, pair_column: Any, all_prose: bool = False) -> Inputs:
    """From strings, from (text, pair) tuples, or from a table: a frame, columns or records.

    With `all_prose`, a table that holds nothing but prose, and has no column `text`, is read whole.
    """
    is_one = isinstance(text_column, str | numbers.Integral)
    named = list(map(as_text, [text_column] if is_one else text_column or ()))
    pair_column = None if pair_column is None else as_text(pair_column)
    if isinstance(texts, str | bytes):
        return Inputs(list(as_texts(texts)))
    if sparse.issparse(texts):
        raise PromptjaxError("The texts must be strings, and a sparse matrix holds numbers.")
    items = _rows(texts) if has_columns(texts) else list(texts)
    if items and all(isinstance(each, Mapping) for each in items):
        return _from_records(items, named, pair_column, all_prose=all_prose)
    sizes = {len(each) if isinstance(each, tuple | list | np.ndarray) else 0 for each in items}
    if len(named) > 1 and sizes == {len(named)} and pair_column is None:
        return Inputs([text_of(_as_in_files(each)) for each in items], named)
    if sizes == {2}:
        firsts, seconds = map(_as_in_files, zip(*items, strict=True))
        pairs = [text_of([first], second) for first, second in zip(firsts, seconds, strict=True)]
        return Inputs(pairs, pair_column=pair_column or "pair")
    if pair_column and items:
        raise PromptjaxError(
            f"This classifier reads pairs: give (text, pair) tuples, or a table with the column "
            f"{pair_column!r}."
        )
    return Inputs(list(_as_in_files([each[0] for each in items] if sizes == {1} else items)))


def texts_for(options: Options, texts: Any) -> list[Text]:
    """For a classifier that was fitted with these options."""
    inputs = as_inputs(texts, text_column=options.text_column, pair_column=options.pair_column)
    if inputs.pair_column and not options.pair_column:
        raise PromptjaxError("These are pairs, and the classifier was fitted on single texts.")
    return inputs.texts


def has_columns(table: Any) -> bool:
    return isinstance(table, Mapping) or hasattr(table, "columns")


def column_names(table: Any) -> list[Any]:
    return list(table.columns if hasattr(table, "columns") else table)


def _as_in_files(texts: Iterable[object]) -> list[str]:
    """So that a text is the same one here, in a sheet of labels and in a saved folder."""
    return [with_plain_breaks(as_text(text)) for text in as_texts(texts)]


def _present(value: Any) -> Any:
    return None if not isinstance(value, str) and str(value) in MISSING else value


def _rows(table: Any) -> list[dict[Any, Any]]:
    names = column_names(table)
    if any(isinstance(table[name], str) for name in names):
        raise PromptjaxError("The texts must be a list; wrap a single record in one.")
    if len({len(table[name]) for name in names}) > 1:
        raise PromptjaxError("The columns of the texts differ in length.")
    return [
        dict(zip(names, row, strict=True)) for row in zip(*(table[n] for n in names), strict=True)
    ]


def records_of(table: Any) -> list[Mapping[Any, Any]] | None:
    """The rows of a frame, of a mapping of columns or of a list of records. Else None."""
    if has_columns(table):
        return list(_rows(table))
    is_list = isinstance(table, Sequence) and len(table) > 0
    return list(table) if is_list and all(isinstance(each, Mapping) for each in table) else None


def table_of(records: Sequence[Mapping[Any, Any]], name: str, asked: Request) -> Table:
    """It is read by the rules for files."""
    rows = _plain_rows(records)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    return Table(InputFile(Path(), name, asked), Records(columns, lambda: enumerate(rows), "row"))


def _plain_rows(records: Sequence[Mapping[Any, Any]]) -> list[dict[str, Any]]:
    return [{as_text(key): _present(value) for key, value in each.items()} for each in records]


def _from_records(
    records: Sequence[Mapping[Any, Any]],
    named: Sequence[str],
    pair_column: str | None,
    *,
    all_prose: bool,
) -> Inputs:
    columns = dict.fromkeys(as_text(key) for each in records for key in each)
    rest = [c for c in columns if c != pair_column and name_key(c) not in LABEL_NAMES]
    rest = [column for column in rest if not is_about_labels(column)]
    may_read_all = all_prose and "text" not in map(name_key, rest)
    is_prose = may_read_all and prose_among(_plain_rows(records[:SAMPLE_ROWS]), rest) == rest
    asked = Request(text_columns=named or rest * is_prose, pair_column=pair_column)
    table = table_of(records, "texts", asked)
    if table.unread and not named:
        warn(f"Read {table.text_columns} and not {table.unread}; `text_column` takes a list.")
    texts = [text for chunk in table.chunks() for text in chunk.texts]
    return Inputs(texts, table.text_columns, table.pair_column)
