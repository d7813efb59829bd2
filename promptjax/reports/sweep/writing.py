"""A sweep's report: one page that needs nothing else, and its tables in other formats."""

from collections.abc import Callable, Iterator
from typing import Any

from promptjax.data.formulas import Escaper
from promptjax.errors import PromptjaxError
from promptjax.reports.pages import render
from promptjax.reports.sweep import figures, records, tables, typesetting
from promptjax.reports.sweep.results import Study
from promptjax.saved.sweep import MANIFEST, REPORT_FILES, SweepFolder


def write_report(store: SweepFolder, escape: Escaper) -> str:
    """Writes the files into the sweep's folder, and returns the results in Markdown."""
    if (layouts := store.studies()) is None:
        raise PromptjaxError(
            f"{store.folder} has no {MANIFEST}. Give the `workdir` of a promptjax sweep."
        )
    studies = [Study(layout, store) for layout in layouts]
    results = [(study.title, tables.result_tables(study)) for study in studies]
    whole = [(study.title, tables.all_tables(study)) for study in studies]

    def as_csv(rows: Callable[[Study], Iterator[dict[str, Any]]]) -> str:
        titled = ({"study": study.title} | each for study in studies for each in rows(study))
        return records.as_csv(titled, escape)

    files = {
        "report.html": render("sweep/page.html", studies=studies, tables=tables, figures=figures),
        "tables.md": typesetting.markdown(whole),
        "tables.tex": typesetting.latex(whole),
        "tables.csv": as_csv(records.summaries),
        "differences.csv": as_csv(records.differences),
        "cells.csv": as_csv(records.cells),
    }
    for name in REPORT_FILES:  # Only these are known not to be someone else's.
        store.write(name, files[name].encode(errors="replace"))
    return typesetting.markdown(results)
