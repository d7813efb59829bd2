"""Gives each text of a file a class, and judges the result if the file has labels."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from absl import flags

from promptjax.cli import common, fitting, outputs
from promptjax.cli.labelled import Survey
from promptjax.core.progress import bar, part
from promptjax.core.shape import Shape
from promptjax.data.labels import describe_labellers
from promptjax.data.reading import Chunk, Table
from promptjax.data.writing import Writer, is_nested, output_file
from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import paths
from promptjax.runtime import hosts
from promptjax.runtime.journal import Journal, journal_for
from promptjax.runtime.overlap import overlapped
from promptjax.saved import folders
from promptjax.workflows import refit as refitting

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline, Predictions
    from promptjax.reports.run.review import Review


def define_flags(values: flags.FlagValues) -> None:
    fitting.define_flags(values)
    common.define_output_flag(values)
    flags.DEFINE_bool("scores", False, "Also write the raw scores, as [template][class].", values)
    help_text = "Leave out the columns of an earlier run's results, if the input has them."
    flags.DEFINE_bool("replace_results", False, help_text, values)
    flags.DEFINE_string("report", None, "An HTML file, for a page about the results.", values)
    flags.DEFINE_string("save", None, "A folder to keep the fitted classifier in.", values)
    flags.DEFINE_bool("overwrite", False, "Let --save replace a classifier.", values)


def run(values: flags.FlagValues) -> None:
    job = fitting.Job(values)
    if values.save is not None:
        classes = job.shape.classes
        folders.check_target(
            values.save, overwrite=values.overwrite, labelled=job.all_labelled, classes=classes
        )
    table = job.open_input()
    survey = Survey(table, job.shape, seed=job.options.seed)
    columns = _Columns(
        job.shape, nested=is_nested(values.output), scores=values.scores, select=job.options.select
    )
    outputs.check_labels(values, table, job.shape)
    # No file takes an earlier one's place until all are written and the classifier is saved.
    with (
        journal_for(output_file(values.output)) as journal,
        _staged_report(values.report) as page,
        common.open_results(values, table, journal, rows=survey.rows, added=columns.names) as out,
    ):
        from promptjax.reports.run.review import Review
        from promptjax.saved import classifier as saved

        pipeline, earlier = job.pipelines(survey, journal)
        common.report(pipeline.describe())
        review = Review(pipeline, for_page=values.report is not None)
        notes = _classify(review, earlier, table, out, columns, journal, survey)
        notes += describe_labellers(table)
        out.summary += review.sheet(notes)
        out.finish()
        common.report([*review.lines(), *notes])
        if values.report is not None:
            title, notes = Path(table.name).name, [*table.notes, *notes]
            content = review.page(title=title, notes=notes, bars=True)
            with os_errors(f"write {values.report}"):
                page.write_bytes(content)
        outputs.check_labels(values, table, job.shape)
        if values.save is not None:  # Last, or the folder would be in the way of a resumed job.
            saved.save(pipeline, values.save, overwrite=values.overwrite)
            common.report([f"saved: {values.save}", *saved.describe_texts(pipeline, values.save)])
    if values.report is not None:
        common.report([f"report: {values.report}"])


@contextlib.contextmanager
def _staged_report(file: str | None) -> Iterator[Path]:
    """Where to write the page. Entering checks that it can be written."""
    if file is not None and Path(file).suffix.lower() not in (".html", ".htm"):
        raise PromptjaxError(f"--report is a web page, so end {file} with .html.")
    is_kept = file is not None and hosts.is_leader()
    with paths.staged_file(str(file)) if is_kept else paths.scratch("report.html") as staged:
        yield staged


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
            "confidence",
        ]

    def records(self, results: "Predictions", templates: Sequence[object]) -> list[dict[str, Any]]:
        """For each text its results, by column. An empty text has none."""
        probabilities, by_column = results.probabilities, dict[str, Sequence[Any]]()
        given = ([*itertools.compress(self._classes, row)] for row in results.answers.tolist())
        by_column["prediction"] = [each if self._as_list else ";".join(each) for each in given]
        by_column["confidence"] = results.confidence.tolist()
        if "probabilities" in self.names:
            rows = probabilities.tolist()
            by_column["probabilities"] = [dict(zip(self._classes, r, strict=True)) for r in rows]
        else:
            by_column |= zip(
                (f"p_{n}" for n in self._classes), probabilities.T.tolist(), strict=True
            )
        if results.chosen is not None:
            by_column["template"] = [str(templates[number]) for number in results.chosen]
        if "scores" in self.names:
            by_column["scores"] = results.raw.swapaxes(0, 1).tolist()
        empty = np.isnan(probabilities[:, 0]).tolist()
        return [
            {} if is_empty else dict(zip(by_column, values, strict=True))
            for is_empty, *values in zip(empty, *by_column.values(), strict=True)
        ]


def _classify(
    review: "Review",
    earlier: "Pipeline | None",
    table: Table,
    out: Writer,
    columns: _Columns,
    journal: Journal,
    survey: Survey,
) -> list[str]:
    """Writes the results a chunk at a time, and returns what the `review` does not count."""
    pipeline, changed, unknown = review.pipeline, 0, 0
    source = pipeline.source
    with bar("scoring", survey.rows) as progress:

        def run(chunk: Chunk) -> "Predictions":
            share = part(progress, len(chunk.rows) / survey.rows)
            return pipeline.run(chunk.texts, share, journal=journal)

        chunks = table.chunks(pipeline.chunk_size)
        for chunk, results in overlapped(run, chunks, threads=source.model.devices.feeders):
            out.write(chunk.rows, columns.records(results, pipeline.templates))
            review.add(chunk.texts, results, survey.truth_of(chunk), chunk.place)
            unknown += source.unknown_tokens(chunk.texts)
            if earlier is not None:
                answers = results.answers
                changed += refitting.count_changes(earlier, chunk.texts, answers, journal=journal)

    notes = []
    if unknown:
        lacks_capitals = source.model.tokenizer.lacks_capitals and not source.lower_case
        remedy = "; it has no capital letters, so put the texts in lower case" * lacks_capitals
        notes.append(f"unknown tokens: {unknown} are not in the model's vocabulary{remedy}")
    if earlier is not None:
        notes.append(refitting.describe(earlier, pipeline, changed, of=review.tally.answered))
    return notes
