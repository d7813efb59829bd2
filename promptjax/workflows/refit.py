"""Adds labels to a fitted classifier. Its checks import no JAX."""

import dataclasses
import re
from collections.abc import Sequence, Set
from typing import TYPE_CHECKING

from promptjax.core.inputs import Text
from promptjax.decisions.policy import Answers
from promptjax.errors import PromptjaxError
from promptjax.pipeline.labelled import merged, row_digests
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Labelled, digests_of
from promptjax.runtime.journal import NO_JOURNAL, Journal

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline


FEWER_TEXTS = (
    "warning: the classifier had learnt from far more texts, and a refit knows only those that it "
    "is given. Give it the unlabelled texts too."
)


def options_for_refit(options: Options, *, is_tuned: bool) -> Options:
    """From a classifier's options. Refuses one that cannot take more labels."""
    if options.demos == "none":  # It may have had no labels to show.
        options = dataclasses.replace(options, demos=None)
    if is_tuned:
        raise PromptjaxError(
            "A tuned or distilled classifier cannot be refitted with `train`. Tune it again with "
            "all the labels, or refit its teacher and distil that."
        )
    if not options.uses_labels:
        raise PromptjaxError(
            "This classifier learns nothing from `train`. Labels serve `method=auto` without "
            "`select` and `calibration`, and the causal methods as demonstrations."
        )
    return options


def require_earlier_labels(fault: str | None, trained_on: Set[str], given: Labelled) -> None:
    """Refuses a refit that would forget labels, unless their texts are all `given` again."""
    if fault is None or (trained_on and trained_on <= digests_of(given)):
        return
    raise PromptjaxError(
        f"A refit would lose the classifier's earlier labels: {fault} Put that file right, or fit "
        "a new classifier on all the labels."
    )


def refit(
    earlier: "Pipeline",
    texts: Sequence[Text],
    labelled: Labelled,
    *,
    bars: bool = False,
    journal: Journal = NO_JOURNAL,
) -> "Pipeline":
    """Fits again, on `texts` and on all labels. A text's new label replaces its earlier one."""
    from promptjax.pipeline.fitting import fit
    from promptjax.pipeline.source import open_model

    first = earlier.source
    options = options_for_refit(first.options, is_tuned=first.is_tuned)
    require_earlier_labels(earlier.labels_fault, earlier.trained_on, labelled)
    models = {source.model.checkpoint.address: source.model for source in earlier.sources}
    later = fit(
        options,
        texts,
        merged(earlier.labelled, labelled),
        bars=bars,
        opener=lambda name: models.get(name) or open_model(name, options),
        journal=journal,
        language=first.language,
    )
    lost_texts = 2 * _count_texts(later.notes) < _count_texts(earlier.notes)
    notes = [*later.notes, *[FEWER_TEXTS] * lost_texts]
    kept = earlier.corrections.keys() & row_digests(later.labelled, later.shape.classes)
    if lost := len(earlier.corrections) - len(kept):
        notes.append(f"warning: the new labels replace {lost} that were corrected in labels.csv.")
    corrections = dict.fromkeys(kept, True)
    return dataclasses.replace(later, notes=notes, form=earlier.form, corrections=corrections)


def _count_texts(notes: Sequence[str]) -> int:
    """The unlabelled and the labelled texts of a fit. Every version says so in its notes."""
    found = re.search(r"fitted on: (\d+) unlabelled and (\d+) labelled", "\n".join(notes))
    return int(found[1]) + int(found[2]) if found else 0


def count_changes(
    earlier: "Pipeline", texts: Sequence[Text], answers: Answers, *, journal: Journal = NO_JOURNAL
) -> int:
    """How many of these `answers` are not those of the `earlier` classifier."""
    return int((earlier.run(texts, journal=journal).answers != answers).any(1).sum())


def describe(earlier: "Pipeline", later: "Pipeline", changed: int, *, of: int) -> str:
    counts = f"from {len(earlier.trained_on)} labels to {len(later.trained_on)}"
    return f"refit: {counts}; {changed} of {of} answers changed"
