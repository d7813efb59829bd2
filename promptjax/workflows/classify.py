"""Fits, refits or loads a classifier, has it answer an input, and sums up how that went."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from promptjax.core.progress import bar, part
from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import paths
from promptjax.prompts.language import are_foreign
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Journal
from promptjax.runtime.overlap import overlapped
from promptjax.workflows import Report
from promptjax.workflows.fit import Fit
from promptjax.workflows.inputs import Input, Rows

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline, Predictions
    from promptjax.reports.run.review import Review


def classify(
    fit: Fit,
    rows: Input,
    *,
    bars: bool,
    report: Report = lambda line: None,
    write: Callable[["Pipeline", Rows, "Predictions"], object] = lambda *_: None,
    for_page: bool = False,
    journal: Journal = NO_JOURNAL,
) -> tuple["Review", list[str]]:
    """The review, which has the classifier, and notes on what the review does not count."""
    from promptjax.reports.run.review import Review

    pipeline = fit.run(rows.to_fit, bars=bars, report=report, journal=journal)
    review, source = Review(pipeline, for_page=for_page), pipeline.source
    earlier = None if fit.added is None else fit.earlier
    changed = unknown = foreign = 0
    with bar("scoring", rows.size, show=bars) as progress:

        def run(chunk: Rows) -> "Predictions":
            share = part(progress, len(chunk.texts) / (rows.size or 1))
            return pipeline.run(chunk.texts, share, journal=journal)

        chunks = rows.chunks(pipeline.chunk_size)
        for chunk, results in overlapped(run, chunks, threads=source.model.devices.feeders):
            write(pipeline, chunk, results)
            review.add(chunk.texts, results, chunk.truth, chunk.place)
            unknown += source.unknown_tokens(chunk.texts)
            foreign += int(are_foreign(chunk.texts).sum()) if pipeline.reads_only_english else 0
            if earlier is not None:
                before = earlier.run(chunk.texts, journal=journal)
                changed += int((before.answers != results.answers).any(1).sum())

    notes = []
    if unknown:
        lacks_capitals = source.model.tokenizer.lacks_capitals and not source.lower_case
        remedy = "; it has no capital letters, so put the texts in lower case" * lacks_capitals
        notes.append(f"unknown tokens: {unknown} are not in the model's vocabulary{remedy}")
    if foreign:
        notes.append(
            f"other languages: {foreign} texts are not English, and the models know only English"
        )
    if earlier is not None:
        counts = f"from {len(earlier.trained_on)} labels to {len(pipeline.trained_on)}"
        notes.append(f"refit: {counts}; {changed} of {review.tally.answered} answers changed")
    return review, notes


@contextlib.contextmanager
def staged_page(file: paths.AnyPath | None, option: str) -> Iterator[Callable[[bytes], int]]:
    """What writes the page that becomes `file` if the block succeeds. Entering checks access."""
    if file is not None and Path(file).suffix.lower() not in (".html", ".htm"):
        raise PromptjaxError(f"`{option}` is a web page, so end {file} with .html.")
    is_kept = file is not None and hosts.is_leader()
    with paths.staged_file(str(file)) if is_kept else paths.scratch("report.html") as staged:
        yield os_errors(f"write {file}")(staged.write_bytes)
