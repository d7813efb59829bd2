"""Fits, refits or loads a classifier, has it answer an input, and sums up how that went."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from promptjax.core.progress import bar
from promptjax.data.sampling import sample_present
from promptjax.errors import PromptjaxError, os_errors
from promptjax.io import paths
from promptjax.pipeline.options import FIT_TEXTS
from promptjax.prompts.language import are_foreign
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Journal
from promptjax.workflows import Report
from promptjax.workflows.audit import Audit
from promptjax.workflows.inputs import Input, Rows
from promptjax.workflows.recipe import Recipe
from promptjax.workflows.targets import Target, meet

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline, Predictions
    from promptjax.reports.run.outcome import Outcome


def classify(
    recipe: Recipe,
    rows: Input,
    *,
    bars: bool,
    report: Report = lambda line: None,
    write: Callable[["Pipeline", Rows, "Predictions"], object] = lambda *_: None,
    for_page: bool = False,
    audit: Audit | None = None,
    targets: Sequence[Target] = (),
    journal: Journal = NO_JOURNAL,
) -> tuple["Outcome", list[str]]:
    """Makes the classifier, answers all `rows`, and passes each chunk's results to `write`.

    Returns the `Outcome`, which holds the classifier, and further lines for the summary.
    """
    from promptjax.reports.run.outcome import Outcome

    pipeline = recipe.make(
        rows.to_fit, bars=bars, report=report, journal=journal, workload=rows.workload
    )
    notes = [*audit.notes] if audit else []
    if audit and targets:
        pipeline, replaced = meet(pipeline, targets, audit, rows, bars=bars, journal=journal)
        notes += replaced
    known, source = audit.known if audit else None, pipeline.source
    outcome = Outcome(pipeline, for_page=for_page, groups=rows.groups, known=known)
    # After a refit the earlier classifier answers too, to count the changes. A budget forbids it.
    earlier = None if not recipe.learns or rows.workload.minutes else recipe.earlier
    changed = unknown = 0
    with bar("scoring", rows.size, show=bars) as progress:
        chunks = ((chunk, chunk.texts) for chunk in rows.chunks(pipeline.chunk_size))
        for chunk, results in pipeline.answer(chunks, progress, size=rows.size, journal=journal):
            write(pipeline, chunk, results)
            truth = audit.truth(outcome.tally.rows, chunk.truth) if audit else chunk.truth
            groups = list(map(rows.groups_of, chunk.records))
            outcome.add(chunk.texts, results, truth, chunk.place, groups)
            unknown += source.unknown_tokens(chunk.texts)
            if earlier is not None:
                before = earlier.run(chunk.texts, journal=journal).answers
                before = recipe.change.moved(before) if recipe.change else before
                changed += int((before != results.answers).any(1).sum())

    if unknown:
        lacks_capitals = source.model.tokenizer.lacks_capitals and not source.lower_case
        remedy = "; it has no capital letters, so put the texts in lower case" * lacks_capitals
        notes.append(f"unknown tokens: {unknown} are not in the model's vocabulary{remedy}")
    if pipeline.reads_only_english and (foreign := _count_foreign(rows, outcome.tally.answered)):
        notes.append(
            f"other languages: {foreign} texts are not English, and the models know only English"
        )
    if earlier is not None:
        old, new = len(earlier.trained_on), len(pipeline.trained_on)
        counts = f"from {old} labels to {new}; " * bool(old or new)
        notes.append(f"refit: {counts}{changed} of {outcome.tally.answered} answers changed")
    return outcome, notes


def _count_foreign(rows: Input, answered: int) -> str | None:
    """How many texts are not English, as words for a note, or None if none is.

    A long input is sampled, since detecting languages is slower than a cascade's first stage.
    """
    texts = sample_present(rows.to_fit, size=FIT_TEXTS, seed=0)
    if not (count := int(are_foreign(texts).sum())):
        return None
    return str(count) if len(texts) >= answered else f"about {count * answered // len(texts)}"


@contextlib.contextmanager
def staged_page(file: paths.AnyPath | None, option: str) -> Iterator[Callable[[bytes], int]]:
    """Yields a function that writes the page, which becomes `file` if the block succeeds.

    Access to the file is checked on entry.
    """
    if file is not None and Path(file).suffix.lower() not in (".html", ".htm"):
        raise PromptjaxError(f"`{option}` is a web page, so end {file} with .html.")
    is_kept = file is not None and hosts.is_leader()
    with paths.staged_file(str(file)) if is_kept else paths.scratch("report.html") as staged:
        yield os_errors(f"write {file}")(staged.write_bytes)
