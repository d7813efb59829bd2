"""Writes a sweep's report into its folder: report.html, its tables, and its figures.

It needs neither the models nor the texts, and a sweep need not have finished.
"""

import os
from pathlib import Path

from absl import flags

from promptjax.cli import common
from promptjax.data.formulas import Escaper
from promptjax.data.reading import open_table
from promptjax.data.writing import format_of
from promptjax.errors import PromptjaxError
from promptjax.experiments.cell import DEFAULTS
from promptjax.io import paths, written
from promptjax.saved.sweep import MANIFEST, REPORT_FILES, SweepFolder


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "The folder of a sweep.", values, required=True)
    define_output_flags(values)


def define_output_flags(values: flags.FlagValues) -> None:
    help_text = "A table to write with each cell's answer for each test text, such as all.csv."
    flags.DEFINE_string("predictions", None, help_text, values)
    common.define_escape_flag(values)


def check_predictions(values: flags.FlagValues) -> None:
    """Before a long sweep, makes sure that the file has a place and replaces nothing of value."""
    if (file := values.predictions) is None:
        return
    format_of(file, "predictions")
    folder, _, name = str(paths.resolve(file)).replace(os.sep, "/").rpartition("/")
    in_workdir = values.workdir and paths.resolve(folder) == paths.resolve(values.workdir)
    if in_workdir and name in (MANIFEST, *REPORT_FILES):
        raise PromptjaxError(f"{file} is the sweep's own; give `predictions` another file.")
    if not (in_workdir or paths.is_remote(file) or Path(f"{folder}/").is_dir()):
        raise PromptjaxError(f"Cannot write {file}: there is no folder {folder}.")
    if name in paths.names(f"{folder}/"):
        try:
            open_table(file, text_column="test_row")
        except PromptjaxError:
            raise PromptjaxError(
                f"{file} exists, and holds no earlier predictions. Give `predictions` another file."
            ) from None
        if written.is_unchanged(file) is False:
            raise PromptjaxError(
                f"{file} has been changed since it was written, and replacing it would destroy "
                "that. Move or delete it, or give `predictions` another file."
            )


def run(values: flags.FlagValues) -> None:
    check_predictions(values)

    from promptjax.reports.sweep.predictions import write_predictions
    from promptjax.reports.sweep.writing import read_studies, write_report
    from promptjax.runtime import hosts

    store, escaper = SweepFolder(values.workdir), Escaper(active=values.escape_formulas)
    studies, notes = read_studies(store), []
    print(write_report(studies, store, escaper, DEFAULTS), end="")
    if values.predictions is not None and hosts.is_leader():
        notes = write_predictions(values.predictions, studies, store, escaper)
    common.report([*escaper.describe(), *notes, f"report: {store.path('report.html')}"])
