"""Writes the rows of a file that are most worth labelling next, with an empty column for labels.

Once that is filled in, the file is a --train for promptjax classify. With --audit the rows are a
random sample, and the filled file as --audited gives the accuracy, and shares with margins.
With --llm, the picked texts are sent to a chat server, whose model fills in the labels.

  promptjax suggest --input=tickets.csv --classifier=first --count=50 --output=to_label.xlsx
"""

import functools
from contextlib import AbstractContextManager
from pathlib import Path

from absl import flags

from promptjax.cli import classifier_flags, common, labelled, outputs
from promptjax.core.shape import Shape
from promptjax.data.columns import AT_RANDOM, FOR_DOUBT, LABELLED_BY, PICKED
from promptjax.data.formats import xlsx
from promptjax.data.input_file import Row
from promptjax.data.reading import Table
from promptjax.data.tags import NONE, tags_cell
from promptjax.data.writing import LABEL, Writer, open_for_labelling, output_file
from promptjax.errors import PromptjaxError
from promptjax.runtime import hosts
from promptjax.runtime.journal import journal_for
from promptjax.workflows.answers import Answer
from promptjax.workflows.model_labelling import PARALLEL, llm_of
from promptjax.workflows.suggest import Suggest

USUAL_FLAGS = {
    "The texts": "input text_column",
    "The classes": "classifier labels classes train",
    "The rows to label": "count output audit audited llm llm_model",
}


def define_flags(values: flags.FlagValues) -> None:
    classifier_flags.define_flags(values)
    common.define_output_flag(values)
    flags.DEFINE_integer("count", None, "How many rows.", 1, None, values, required=True)
    help_text = "Draw the rows at random, to measure a classifier and not to train it."
    flags.DEFINE_bool("audit", False, help_text, values)
    labelled.define_audited_flag(values, "With --audit, further rows are drawn.")
    common.define_llm_flags(values, sent="the picked texts", gives="the labels")
    help_text = f"How many texts the server is asked about at a time. Default: {PARALLEL}."
    flags.DEFINE_integer("llm_parallel", None, help_text, 1, None, values)


def run(values: flags.FlagValues) -> None:
    llm = llm_of(
        values.llm, values.llm_model, values.llm_parallel, values.llm_timeout, audit=values.audit
    )
    recipe = classifier_flags.read_recipe(values)
    (table, rows), shape = classifier_flags.read_input(values, recipe), recipe.shape
    if values.audited and not values.audit:
        raise PromptjaxError("--audited tells --audit which rows it has drawn already; give both.")
    drawn = labelled.read_audit(values, table, rows, recipe)
    job = Suggest(recipe, rows, count=values.count, audit=values.audit, llm=llm, drawn=drawn)
    if next(job.free(), None) is None:
        raise table.error(
            "every row with a text is labelled already. `label_column=` ignores the file's labels."
        )
    outputs.check_labels(values, table, shape)

    check = functools.partial(check_sheet, values.output, table)
    how = {PICKED: AT_RANDOM if values.audit else FOR_DOUBT}
    with (
        job,
        journal_for(output_file(values.output)) as journal,
        open_sheet(values, "output", table, shape, by_model=llm is not None) as out,
    ):
        common.report([*table.notes, *out.notes])
        found, answers = job.run(check=check, bars=True, report=common.say, journal=journal)
        out.write(found, [how | _cells(answer, shape, llm and llm.model) for answer in answers])
        outputs.check_labels(values, table, shape)
    common.report([*out.escaper.describe(), *_closing_lines(values, len(found), shape.multi_label)])


def open_sheet(
    values: flags.FlagValues, flag: str, table: Table, shape: Shape, *, by_model: bool = False
) -> AbstractContextManager[Writer]:
    """The file that this flag names, for rows to label. Only those to review may have a label."""
    return open_for_labelling(
        values[flag].value,
        table=table,
        choices=[*shape.classes, *[NONE] * (shape.multi_label and shape.other is None)],
        several=shape.multi_label,
        discard=not hosts.is_leader(),
        escape_formulas=values.escape_formulas,
        by_model=by_model,
        keep_labels=flag == "review",
        option=flag,
    )


def check_sheet(file: str | None, table: Table, picked: list[Row]) -> None:
    if Path(file or "").suffix.lower() == ".xlsx":
        xlsx.check_fits((f"A row of {table.name}", row) for row in picked)


def _cells(answer: Answer, shape: Shape, model: object) -> Row:
    if answer is None:
        return {}
    names = [shape.classes[number] for number in answer]
    cell = tags_cell(names, shape.classes) if shape.multi_label else names[0]
    return {LABEL: cell, LABELLED_BY: model}


def _closing_lines(values: flags.FlagValues, count: int, several: bool) -> list[str]:
    how = "drawn at random" if values.audit else "the most useful first"
    rows = f"{count}, {how}" + "; there are no more" * (count < values.count)
    if values.llm is not None:
        advice = "Check the column label, and give the file to classify as --train."
        return [f"rows to check: {rows}", advice]
    what = f"classes joined by ; or {NONE}" if several else "a class"
    use = "--audited" if values.audit else "--train"
    advice = f"Give each row {what} in the column label, and the file to classify as {use}."
    return [f"rows to label: {rows}", advice]
