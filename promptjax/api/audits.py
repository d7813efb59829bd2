"""An audit, and the groups of `by`, as Python callers hand them over."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from promptjax.api.arguments import records_of, table_of
from promptjax.api.classes import Classes
from promptjax.api.labels import read_labels
from promptjax.core.shape import is_labelled
from promptjax.data.cells import as_text
from promptjax.data.columns import holds_predictions, name_key
from promptjax.data.input_file import Request
from promptjax.data.reading import open_table
from promptjax.errors import PromptjaxError, did_you_mean
from promptjax.workflows.audit import Audit, AuditedRow, read_audited
from promptjax.workflows.inputs import Input
from promptjax.workflows.recipe import Recipe


def grouped(rows: Input, texts: Any, by: Any) -> Input:
    """`by` names a column of `texts`, or has a value for each of them."""
    if by is None:
        return rows
    if isinstance(by, str) or not isinstance(by, Iterable):
        records = records_of(texts) or [{}]
        columns = [*map(as_text, records[0])]
        if not any(by in each for each in records):
            raise PromptjaxError(
                f"The texts have no column {by!r}.{did_you_mean(str(by), columns)} `by` is a "
                "column of their table, or a value for each text."
            )
        is_answer = holds_predictions(by, columns)
        return rows.grouped(str(by), lambda at: records[at].get(by), joined=is_answer)
    if len(cells := list(by)) != rows.size:
        raise PromptjaxError(f"There are {rows.size} texts, and `by` has {len(cells)} values.")
    return rows.grouped(str(getattr(by, "name", None) or "group"), cells.__getitem__, joined=False)


def audit_of(audited: Any, rows: Input, recipe: Recipe, classes: Classes) -> Audit | None:
    """From a sheet, as a file or a table, or from a label or None for each of the `rows`."""
    if audited is None:
        return None
    named, shape = recipe.options.text_column, recipe.shape
    columns = [named] if isinstance(named, str) else [*map(str, named or ())]
    asked: dict[str, Any] = {"pair_column": recipe.options.pair_column, "borrowed": ["text_column"]}
    if isinstance(audited, str | os.PathLike):
        sheet = open_table(os.fspath(audited), text_column=columns, escaped=True, **asked)
        return Audit.of(read_audited(sheet, shape, rows), rows, recipe)
    if (records := records_of(audited)) and "label" in map(name_key, records[0]):
        sheet = table_of(records, "audited", Request(text_columns=columns, **asked))
        return Audit.of(read_audited(sheet, shape, rows), rows, recipe)
    if records is not None and not shape.multi_label and len(next(iter(records), ())) != 1:
        raise PromptjaxError(
            "A table for `audited` needs rows, and their labels in a column label."
        )
    read = classes.truth(read_labels(audited, multi_label=shape.multi_label), count=rows.size)
    if np.any(is_labelled(read) != is_labelled(truth := shape.without_removed(read))):
        raise PromptjaxError(
            "`audited` has a class that has been removed. Label those texts again."
        )
    has_label = is_labelled(truth)
    found = [
        AuditedRow(text, truth[at], f"audited[{at}]", rows.groups_of(at))
        for text, at in rows.present()
        if has_label[at]
    ]
    return Audit.of(found, rows, recipe)
