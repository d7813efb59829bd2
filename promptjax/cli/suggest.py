"""Writes the rows of a file that are most worth labelling next, with an empty column for labels.

Once that is filled in, the file is a --train for promptjax classify. With --audit the rows are a
random sample, and the filled file as an --input tells how good a classifier is on the whole.
With --llm, the picked texts are sent to a chat server, whose model fills in the labels.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from promptjax.cli import common, fitting, outputs
from promptjax.cli.labelled import Survey
from promptjax.core.inputs import Text
from promptjax.core.shape import Shape
from promptjax.data.columns import LABELLED_BY
from promptjax.data.formats import xlsx
from promptjax.data.input_file import Row
from promptjax.data.sampling import sample
from promptjax.data.tags import NONE, tags_cell
from promptjax.data.writing import LABEL, open_for_labelling, output_file
from promptjax.io.chat_server import KEY, address_of
from promptjax.io.digests import is_among
from promptjax.pipeline.options import FIT_TEXTS
from promptjax.runtime import hosts
from promptjax.runtime.journal import journal_for
from promptjax.workflows.answers import Answer
from promptjax.workflows.model_labelling import PARALLEL, TIMEOUT, labelling, llm_of


def define_flags(values: flags.FlagValues) -> None:
    fitting.define_flags(values)
    common.define_output_flag(values)
    flags.DEFINE_integer("count", None, "How many rows.", 1, FIT_TEXTS, values, required=True)
    help_text = "Draw the rows at random, to measure a classifier and not to train it."
    flags.DEFINE_bool("audit", False, help_text, values)
    help_text = (
        "The address of a server with OpenAI's chat protocol, as in http://localhost:11434/v1. "
        f"It is sent the picked texts, and the key in {KEY} if that is set."
    )
    flags.DEFINE_string("llm", None, help_text, values)
    # As the flags are read, so that no launcher prints or stores an address with a password.
    flags.register_validator("llm", lambda url: url is None or bool(address_of(url)), "", values)
    flags.DEFINE_string("llm_model", None, "The server's model that gives the labels.", values)
    help_text = f"How many texts the server is asked about at a time. Default: {PARALLEL}."
    flags.DEFINE_integer("llm_parallel", None, help_text, 1, 64, values)
    help_text = f"The seconds to wait for one of its answers. Default: {TIMEOUT}."
    flags.DEFINE_integer("llm_timeout", None, help_text, 1, None, values)


def run(values: flags.FlagValues) -> None:
    llm = llm_of(
        values.llm, values.llm_model, values.llm_parallel, values.llm_timeout, audit=values.audit
    )
    job = fitting.Job(values)
    table, shape, seed = job.open_input(), job.shape, job.options.seed
    survey = Survey(table, shape, seed=seed, note_labelled=True)
    taken = job.trained_on | survey.labelled

    def free_rows() -> Iterator[tuple[Text, Row]]:
        pairs = (p for c in table.chunks() for p in zip(c.texts, c.rows, strict=True))
        return ((t, row) for t, row in pairs if t.strip() and not is_among(t, taken))

    if next(free_rows(), None) is None:
        raise table.error(
            "every row with a text is labelled already. `label_column=` ignores the file's labels."
        )
    outputs.check_labels(values, table, shape)
    with (
        contextlib.ExitStack() as server,  # It ends last, once the answers are in the output.
        journal_for(output_file(values.output)) as journal,
        open_for_labelling(
            values.output,
            table=table,
            choices=[*shape.classes, *[NONE] * (shape.multi_label and shape.other is None)],
            several=shape.multi_label,
            discard=not hosts.is_leader(),
            escape_formulas=values.escape_formulas,
            by_model=llm is not None,
        ) as out,
    ):
        common.report([*table.notes, *out.notes])
        if llm:
            label = server.enter_context(labelling(llm, job.options, report=_say, bars=True))
        if values.audit:  # Repeated texts stay in, or the sample would not be one of the rows.
            rows = [row for _, row in sample(free_rows(), size=values.count, seed=seed)]
        else:
            from promptjax.workflows.suggest import suggest

            pipeline, _ = job.pipelines(survey, journal)
            common.report(pipeline.describe())
            free = (text for text, _ in free_rows())
            chosen = suggest(pipeline, free, count=values.count, bars=True)
            found: dict[Text, Row] = {text.strip(): {} for text in chosen}
            for text, row in free_rows():
                if found.get(text.strip()) == {}:
                    found[text.strip()] = row
            rows = list(found.values())
        if Path(values.output or "").suffix.lower() == ".xlsx":
            xlsx.check_fits((f"A row of {table.name}", row) for row in rows)
        cells: list[Row] = [{}] * len(rows)
        if llm:
            cells = [_cells(answer, shape, llm.model) for answer in label(list(found))]
        out.write(rows, cells)
        outputs.check_labels(values, table, shape)
    common.report([*out.escaper.describe(), *_closing_lines(values, len(rows), shape.multi_label)])


def _say(line: str) -> None:
    common.report([line])


def _cells(answer: Answer, shape: Shape, model: str) -> Row:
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
    use = "--input, with --classifier, to measure it" if values.audit else "--train"
    advice = f"Give each row {what} in the column label, and the file to classify as {use}."
    return [f"rows to label: {rows}", advice]
