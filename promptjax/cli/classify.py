"""Gives each text of a file a class, and judges the result if the file has labels.

promptjax classify --input=tickets.csv --labels=billing,delivery,login --output=labelled.csv
"""

import contextlib
import itertools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from promptjax.cli import classifier_flags, common, labelled, outputs
from promptjax.cli.suggest import check_sheet, open_sheet
from promptjax.data.columns import FOR_DOUBT, PICKED, holds_predictions
from promptjax.data.labels import describe_labellers
from promptjax.data.reading import Table
from promptjax.data.writing import digits_for, is_nested, output_file, staged_table
from promptjax.errors import PromptjaxError
from promptjax.pipeline.workload import require_minutes
from promptjax.reports.run.results import SHARE_COLUMNS, ResultColumns, for_a_person
from promptjax.runtime import hosts
from promptjax.runtime.journal import journal_for
from promptjax.saved import folders
from promptjax.workflows.classify import classify, staged_page
from promptjax.workflows.inputs import Input, Rows
from promptjax.workflows.recipe import Recipe
from promptjax.workflows.targets import read_targets

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline, Predictions
    from promptjax.reports.run.outcome import Outcome

USUAL_FLAGS = {
    "The texts": "input text_column",
    "The classes": "labels classes other multi_label",
    "What it learns from": "train classifier",
    "The results": "output report audited save",
}
_STRING_FLAGS = {
    "name": "Names the result columns NAME_prediction and so on, for several questions of a file.",
    "by": "A column. The shares are broken down by its values, or by month if it holds dates.",
    "shares": "A table for each class's share, which has a margin with --audited.",
    "recall": "As in spam=0.95: sets that class's threshold to find this share of it.",
    "precision": "As in spam=0.9: sets its threshold so that this share of its answers are right.",
    "review": "A table for the rows that a person should decide. Filled in, it is a --train.",
    "report": "An HTML file, for a page about the results.",
    "save": "A folder to keep the fitted classifier in.",
}


def define_flags(values: flags.FlagValues) -> None:
    classifier_flags.define_flags(values)
    common.define_output_flag(values)
    classifier_flags.define_minutes_flag(values, "The costly models get the most doubtful rows.")
    flags.DEFINE_bool("scores", False, "Also write the raw scores, as [template][class].", values)
    help_text = "Leave out the columns of an earlier run's results that had the same --name."
    flags.DEFINE_bool("replace_results", False, help_text, values)
    labelled.define_audited_flag(values, "They give margins and targets, and are never trained on.")
    for name, help_text in _STRING_FLAGS.items():
        flags.DEFINE_string(name, None, help_text, values)
    common.define_bundle_flag(values)
    flags.DEFINE_bool("overwrite", False, "Let --save replace a classifier.", values)


def run(values: flags.FlagValues) -> None:
    require_minutes(values.minutes)
    recipe = classifier_flags.read_recipe(values)
    _check_save(values, recipe)
    columns = ResultColumns(
        recipe.shape,
        name=values.name,
        nested=is_nested(values.output),
        digits=digits_for(values.output),
        scores=values.scores,
        select=recipe.options.select,
    )
    table, rows = classifier_flags.read_input(values, recipe)
    rows = _grouped(rows, table, values.by).limited(values.minutes, common.say)
    audit = labelled.read_audit(values, table, rows, recipe)
    targets = read_targets(values.recall, values.precision, recipe, audit)
    outputs.check_labels(values, table, recipe.shape)
    no_shares, has_page = values.shares is None or not hosts.is_leader(), values.report is not None
    no_sheet = contextlib.nullcontext()
    # No file takes an earlier one's place until all are written and the classifier is saved.
    with (
        journal_for(output_file(values.output)) as journal,
        staged_page(values.report, "report") as write_page,
        staged_table(
            values.shares, SHARE_COLUMNS, discard=no_shares, escape_formulas=values.escape_formulas
        ) as write_shares,
        open_sheet(values, "review", table, recipe.shape) if values.review else no_sheet as sheet,
        common.open_results(
            values, table, journal, rows=rows.size, added=columns.names, prefix=columns.prefix
        ) as out,
    ):
        from promptjax.saved import classifier as saved

        def write(pipeline: "Pipeline", chunk: Rows, results: "Predictions") -> None:
            out.write(chunk.records, columns.records(results, pipeline.templates))
            if sheet:
                is_doubtful = for_a_person(pipeline, chunk.texts, results)
                check_sheet(
                    values.review, table, own := [*itertools.compress(chunk.records, is_doubtful)]
                )
                sheet.write(own, [{PICKED: FOR_DOUBT}] * len(own))

        outcome, notes = classify(
            recipe,
            rows,
            write=write,
            for_page=has_page,
            audit=audit,
            targets=targets,
            bars=True,
            report=common.say,
            journal=journal,
        )
        notes += [] if audit else describe_labellers(table, measures=True)
        out.summary += outcome.sheet(notes)
        out.finish()
        write_shares(outcome.shares.records(digits_for(values.shares)))
        common.report([*outcome.lines(), *notes])
        if sheet:
            sheet.finish()
        if has_page:
            title = Path(table.name).name
            write_page(outcome.page(title=title, notes=[*table.notes, *notes], bars=True))
        outputs.check_labels(values, table, recipe.shape)
        if values.save is not None:  # Last, or the folder would be in the way of a resumed job.
            pipeline, bundle = outcome.pipeline, values.bundle
            saved.save(pipeline, values.save, overwrite=values.overwrite, bundle=bundle)
            common.report(saved.describe_texts(pipeline, values.save, bundle=bundle))
    written = {
        "results": output_file(values.output),
        "shares": values.shares,
        "report": values.report,
    }
    if sheet:
        common.report(sheet.notes)
        written["rows to review"] = f"{sheet.rows}, in {values.review}"
    common.report(
        f"{what}: {where}" for what, where in (written | {"saved": values.save}).items() if where
    )
    if step := _next_step(values, outcome, to_review=sheet.rows if sheet else 0):
        common.say(f"next: {step}")


def _next_step(values: flags.FlagValues, outcome: "Outcome", *, to_review: int) -> str | None:
    """The hint to print last: fill in the review, or save, improve or measure the classifier."""
    pipeline, tally = outcome.pipeline, outcome.tally
    if to_review:
        return f"fill in the column label of {values.review}. It can then be a --train too."
    if (
        not pipeline.source.is_weighed
        or tally.evaluation.count
        or pipeline.kept_promises
        or not tally.answered
    ):
        return None
    is_as_saved = not (values.train or values.labels or values.classes or values.rename)
    if not (folder := values.save or (is_as_saved and values.classifier)):
        return "run it with --save=DIR, and promptjax suggest can pick the rows that teach it most."
    suggest = (
        f"promptjax suggest --input={shlex.quote(values.input)} --classifier={shlex.quote(folder)}"
    )
    if pipeline.trained_on:
        draw = f"{suggest} --audit --count=200 --output=audit.xlsx"
        return f"to measure it, label what this draws: {draw}"
    return f"to improve it, label what this picks: {suggest} --count=50 --output=to_label.xlsx"


def _check_save(values: flags.FlagValues, recipe: Recipe) -> None:
    if values.save is not None:
        folders.check_target(
            values.save,
            overwrite=values.overwrite,
            labelled=recipe.labels.texts,
            shape=recipe.shape,
            bundle=bool(values.bundle),
        )
    elif values.bundle:
        raise PromptjaxError("--bundle needs --save, the folder that is to hold the models.")


def _grouped(rows: Input, table: Table, by: str | None) -> Input:
    """The `rows`, grouped by the column that `--by` names, if it names one."""
    if by is None:
        return rows
    column = table.column(by, "by")
    is_answer = holds_predictions(column, table.columns)
    return rows.grouped(column, lambda row: row.get(column), joined=is_answer)
