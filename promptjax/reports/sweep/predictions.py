"""Every cell's answer for every test text, as one table."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from promptjax.data.formats import xlsx
from promptjax.data.formulas import Escaper
from promptjax.data.writing import format_of, open_file
from promptjax.decisions.policy import best_class
from promptjax.errors import os_errors
from promptjax.io.paths import AnyPath
from promptjax.reports.sweep import naming
from promptjax.reports.sweep.results import Run, Study
from promptjax.saved.sweep import SweepFolder

_COLUMNS = ["study", "task", "model", "row", "run", "key", "test_row", "text"]


def write_predictions(
    file: AnyPath, studies: Sequence[Study], store: SweepFolder, escape: Escaper
) -> list[str]:
    """Returns lines for the summary."""
    runs = [(study.title, run) for study in studies for run in study.all_runs()]
    results = dict.fromkeys(name for _, run in runs for name in _result_names(run))
    columns, texts_of = [*_COLUMNS, *results], functools.lru_cache(1)(store.texts)

    def by_cell() -> Iterator[list[dict[str, Any]]]:
        for title, run in runs:
            rows = ({"study": title} | row for row in _rows(run, texts_of(run.entry.get("texts"))))
            yield [{name: row.get(name) for name in columns} for row in rows]

    if format_of(file) == ".xlsx":
        every = (row for rows in by_cell() for row in rows)
        xlsx.check_fits((f"{row['task']}, test row {row['test_row']}", row) for row in every)
    count, without_texts = 0, False
    with open_file(file, dict.fromkeys(columns), escape=escape) as (append, _):
        for rows in by_cell():
            with os_errors(f"write {file}"):
                append(rows)
            count, without_texts = count + len(rows), without_texts or rows[0]["text"] is None
    warning = "warning: this folder lacks some texts; repeating the sweep's command adds them."
    return [f"predictions: {file} ({count:,} rows)", *[warning] * without_texts]


def _result_names(run: Run) -> list[str]:
    if "probabilities" not in run.result.arrays:
        return ["perplexity"]
    return ["label", "prediction", *(f"p_{name}" for name in run.classes)]


def _rows(run: Run, texts: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    entry, arrays, classes = run.entry, run.result.arrays, run.classes
    cell = dict(task=naming.task_name(entry), model=entry["model"], key=entry["key"])
    cell |= dict(row=naming.row_name(entry), run=naming.run_name(entry))
    values = arrays["probabilities"] if "probabilities" in arrays else arrays["perplexity"][:, None]
    for number, (test_row, label) in enumerate(zip(arrays["rows"], arrays["labels"], strict=True)):
        row = cell | {"test_row": int(test_row), "text": texts and texts[number]}
        results: list[Any] = values[number].tolist()
        if np.isnan(results[0]):  # The text is empty.
            results = [None] * len(results)
        if "probabilities" in arrays:
            best = None if results[0] is None else classes[best_class(values[number][None])[0]]
            results = [classes[label] if label >= 0 else None, best, *results]
        yield row | dict(zip(_result_names(run), results, strict=True))
