"""Gives each text of a file a class, and judges the result if the file has labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from absl import flags

from promptjax.cli import common, summary
from promptjax.cli import labelled as training
from promptjax.core.progress import bar, part
from promptjax.core.shape import Shape
from promptjax.data.reading import Table
from promptjax.data.writing import Writer, is_nested, output_file
from promptjax.decisions.metrics import evaluation_for
from promptjax.decisions.shares import parse_thresholds
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.pipeline import options
from promptjax.runtime.journal import Journal, journal_for
from promptjax.saved import folders
from promptjax.saved.schema import options_of, read_manifest

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline, Predictions


def define_flags(values: flags.FlagValues) -> None:
    common.define_input_flags(values, labels=True, pairs=True)
    common.define_output_flag(values)
    training.define_train_flag(values)
    training.define_train_column_flags(values)
    help_text = "A saved classifier, instead of a task; a tuned one can be given another task."
    flags.DEFINE_string("classifier", None, help_text, values)
    common.define_options(values, *(name for name in options.OPTIONS if name not in values))
    flags.DEFINE_bool("scores", False, "Also write the raw scores, as [template][class].", values)
    flags.DEFINE_string("save", None, "A folder to keep the fitted classifier in.", values)
    flags.DEFINE_bool("overwrite", False, "Let --save replace a classifier.", values)


def run(values: flags.FlagValues) -> None:
    given = common.given_options(values)
    train = (
        [] if values.classifier else [training.open_labelled(p, values) for p in values.train or ()]
    )
    given = training.with_classes_of(train, given)
    asked = _checked_options(values, given)
    shape = asked.read_shape()
    parse_thresholds(asked.threshold, shape)
    if values.save is not None:
        folders.check_target(values.save, overwrite=values.overwrite)
        if output_file(values.output) and paths.is_within(values.output, values.save):
            raise PromptjaxError("--save needs a folder of its own, which --output is not in.")
    labelled = training.read_labelled(train, shape)
    table = common.open_input(
        values,
        text_column=asked.text_column,
        pair_column=asked.pair_column,
        labels_optional=bool(train),
        borrowed={"text_column", "pair_column"} - given.keys(),  # A saved classifier's.
    )
    given = training.with_columns_of(table, given)
    survey = training.Survey(table, shape, labelled=labelled, seed=values.seed)
    columns = _Columns(
        shape, nested=is_nested(values.output), scores=values.scores, select=asked.select
    )
    also_read = [name for name in (*(values.train or ()), values.task, values.classes) if name]
    with journal_for(output_file(values.output)) as journal:
        with common.open_results(
            values, table, journal, rows=survey.rows, added=columns.names, also_read=also_read
        ) as out:
            common.report(survey.notes)
            from promptjax.pipeline.fitting import fit
            from promptjax.saved import classifier as saved

            if values.classifier is None:
                asked = options.Options(**given)
                pipeline = fit(asked, survey.sample, labelled, bars=True, journal=journal)
            else:
                pipeline = saved.load(values.classifier, **given)
            common.report(pipeline.describe())
            lines = _classify(pipeline, table, out, columns, journal, survey)
        common.report(lines)
        if values.save is not None:  # Last, or the folder would be in the way of a resumed job.
            saved.save(pipeline, values.save, overwrite=values.overwrite)
            common.report([f"saved: {values.save}"])


def _checked_options(values: flags.FlagValues, given: dict[str, Any]) -> options.Options:
    """Checks the flags against each other, and against a saved classifier."""
    if values.classifier is not None:
        fixed = [
            n for n in given if not (options.OPTIONS[n].changeable or n in common.TASK_OPTIONS)
        ]
        if fixed := fixed + ["train"] * (values.train is not None):
            raise PromptjaxError(f"--{fixed[0]} was fixed when {values.classifier} was saved.")
        return options_of(read_manifest(values.classifier), given, folder=values.classifier)
    asked = options.Options(**given)
    if values.train is not None and not asked.uses_labels:
        raise PromptjaxError(
            "--train would go unused. Labels serve --method=auto without --select and "
            "--calibration, the causal methods as demonstrations, and promptjax tune."
        )
    asked.read_prompts()
    return asked


class _Columns:
    """The result columns of an output, and their values."""

    def __init__(self, shape: Shape, *, nested: bool, scores: bool, select: str | None) -> None:
        self._classes = classes = shape.classes
        self._as_list = shape.multi_label and nested
        if shape.multi_label and not nested and (odd := [n for n in classes if ";" in n]):
            raise PromptjaxError(
                f"A table joins a text's classes by ';', which the class {odd[0]!r} holds. Rename "
                "it, or write JSON."
            )
        self.names = [
            "prediction",
            *(["probabilities"] if nested else [f"p_{name}" for name in classes]),
            *(["template"] if select not in (None, "ensemble") else []),
            *(["scores"] if scores else []),
        ]

    def records(self, results: "Predictions", templates: Sequence[object]) -> list[dict[str, Any]]:
        """Every value that a column could want; the writer takes those in `names`."""
        records: list[dict[str, Any]] = [{} for _ in results.probabilities]
        for row in np.flatnonzero(~np.isnan(results.probabilities[:, 0])):
            names = [self._classes[number] for number in np.flatnonzero(results.answers[row])]
            probabilities = dict(
                zip(self._classes, results.probabilities[row].tolist(), strict=True)
            )
            records[row] = {
                "prediction": names if self._as_list else ";".join(names),
                "probabilities": probabilities,
                **{f"p_{name}": value for name, value in probabilities.items()},
                "template": None if results.chosen is None else str(templates[results.chosen[row]]),
                "scores": results.raw[:, row],
            }
        return records


def _classify(
    pipeline: "Pipeline",
    table: Table,
    out: Writer,
    columns: _Columns,
    journal: Journal,
    survey: training.Survey,
) -> list[str]:
    """Writes the results a chunk at a time, and returns the summary."""
    rows, source = survey.rows, pipeline.source
    classes, templates = pipeline.shape.classes, pipeline.templates
    evaluation, predicted = evaluation_for(pipeline.shape), np.zeros(len(classes), int)
    empty = shortened = windowed = unknown = unanswered = 0
    with bar("scoring", rows) as progress:
        for chunk in table.chunks(pipeline.chunk_size):
            share = part(progress, len(chunk.rows) / rows)
            results = pipeline.run(chunk.texts, share, journal=journal)
            records = columns.records(results, templates)
            out.write(chunk.rows, records)
            truth = survey.truth_of(chunk)
            truth[[text.strip() in survey.trained_on for text in chunk.texts]] = -1
            evaluation.add(truth, results.probabilities, results.answers)
            predicted += results.answers.sum(0)
            empty += records.count({})
            unanswered += int(np.sum(~results.answers.any(1)))
            shortened += results.shortened.sum()
            windowed += 0 if results.windowed is None else results.windowed.sum()
            unknown += source.unknown_tokens(chunk.texts)
    limit, windows = pipeline.limit, pipeline.windows
    counts = dict(zip(classes, predicted.tolist(), strict=True))
    if unanswered > empty:
        counts["no class"] = unanswered - empty
    return [
        common.count_rows(rows=rows, empty=empty, shortened=shortened, limit=limit * windows),
        *summary.describe_long_texts(
            windowed=windowed, shortened=shortened, limit=limit, windows=windows
        ),
        *summary.describe_unknown_tokens(
            unknown, lacks_capitals=source.model.tokenizer.lacks_capitals and not source.lower_case
        ),
        summary.describe_counts(counts),
        *summary.describe_evaluation(evaluation, classes),
    ]
