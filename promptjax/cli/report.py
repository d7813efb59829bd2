"""Writes a sweep's report into its folder: report.html, and tables in Markdown, CSV and LaTeX.

It needs neither the models nor the texts, and a sweep need not have finished.
"""

from absl import flags

from promptjax.cli import common
from promptjax.data.formulas import Escaper
from promptjax.saved.sweep import SweepFolder


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "The folder of a sweep.", values, required=True)
    common.define_escape_flag(values)


def run(values: flags.FlagValues) -> None:
    from promptjax.reports.sweep.writing import write_report

    store, escaper = SweepFolder(values.workdir), Escaper(active=values.escape_formulas)
    print(write_report(store, escaper), end="")
    common.report([*escaper.describe(), f"report: {store.path('report.html')}"])
