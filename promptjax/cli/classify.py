"""Gives each text of a file a class, and judges the result if the file has labels."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from absl import flags

from promptjax.cli import common, fitting, outputs
from promptjax.core.shape import Shape
from promptjax.data.labels import describe_labellers
from promptjax.data.writing import is_nested, output_file
from promptjax.errors import PromptjaxError
from promptjax.pipeline.workload import require_minutes
from promptjax.runtime.journal import journal_for
from promptjax.saved import folders
from promptjax.workflows.classify import classify, staged_page
from promptjax.workflows.inputs import Rows

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline, Predictions


def define_flags(values: flags.FlagValues) -> None:
    fitting.define_flags(values)
    common.define_output_flag(values)
    fitting.define_minutes_flag(values, "The costly models get the most doubtful rows.")
    flags.DEFINE_bool("scores", False, "Also write the raw scores, as [template][class].", values)
    help_text = "Leave out the columns of an earlier run's results, if the input has them."
    flags.DEFINE_bool("replace_results", False, help_text, values)
    flags.DEFINE_string("report", None, "An HTML file, for a page about the results.", values)
    flags.DEFINE_string("save", None, "A folder to keep the fitted classifier in.", values)
    flags.DEFINE_bool("overwrite", False, "Let --save replace a classifier.", values)


def run(values: flags.FlagValues) -> None:
    require_minutes(values.minutes)
    fit = fitting.read_fit(values)
    if values.save is not None:
        classes = fit.shape.classes
        folders.check_target(
            values.save, overwrite=values.overwrite, labelled=fit.labelled, classes=classes
        )
    table, rows = fitting.read_input(values, fit)
    rows = rows.limited(values.minutes, common.say)
    columns = _Columns(
        fit.shape, nested=is_nested(values.output), scores=values.scores, select=fit.options.select
    )
    outputs.check_labels(values, table, fit.shape)
    # No file takes an earlier one's place until all are written and the classifier is saved.
    with (
        journal_for(output_file(values.output)) as journal,
        staged_page(values.report, "report") as write_page,
        common.open_results(values, table, journal, rows=rows.size, added=columns.names) as out,
    ):
        from promptjax.saved import classifier as saved

        def write(pipeline: "Pipeline", chunk: Rows, results: "Predictions") -> None:
            out.write(chunk.records, columns.records(results, pipeline.templates))

        paged = values.report is not None
        review, notes = classify(
            fit, rows, write=write, for_page=paged, bars=True, report=common.say, journal=journal
        )
        notes += describe_labellers(table)
        out.summary += review.sheet(notes)
        out.finish()
        common.report([*review.lines(), *notes])
        if paged:
            title = Path(table.name).name
            write_page(review.page(title=title, notes=[*table.notes, *notes], bars=True))
        outputs.check_labels(values, table, fit.shape)
        if values.save is not None:  # Last, or the folder would be in the way of a resumed job.
            saved.save(pipeline := review.pipeline, values.save, overwrite=values.overwrite)
            common.report([f"saved: {values.save}", *saved.describe_texts(pipeline, values.save)])
    if paged:
        common.say(f"report: {values.report}")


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
            names = (f"p_{name}" for name in self._classes)
            by_column |= zip(names, probabilities.T.tolist(), strict=True)
        if results.chosen is not None:
            by_column["template"] = [str(templates[number]) for number in results.chosen]
        if "scores" in self.names:
            by_column["scores"] = results.raw.swapaxes(0, 1).tolist()
        empty = np.isnan(probabilities[:, 0]).tolist()
        return [
            {} if is_empty else dict(zip(by_column, values, strict=True))
            for is_empty, *values in zip(empty, *by_column.values(), strict=True)
        ]
