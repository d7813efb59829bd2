"""Picks the rows to label next, and may have a model behind a chat server label them."""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from promptjax.core.inputs import Text
from promptjax.core.progress import bar
from promptjax.data.sampling import sample, sample_distinct
from promptjax.decisions.linear import stacked_states
from promptjax.decisions.suggestion import worth_labelling
from promptjax.errors import PromptjaxError
from promptjax.io.digests import is_among
from promptjax.pipeline.options import FIT_TEXTS, require_count
from promptjax.prompts.task import digests_of, labelled_among
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Journal
from promptjax.workflows import Report
from promptjax.workflows.answers import Answer
from promptjax.workflows.audit import Audit
from promptjax.workflows.inputs import CHUNK, Input
from promptjax.workflows.model_labelling import Llm, labelling
from promptjax.workflows.recipe import Recipe

if TYPE_CHECKING:
    from promptjax.pipeline.fitted import Pipeline

# How many texts are compared: at least so many, and so many for each one that is asked for.
_POOL, _POOL_FOR_EACH = 2000, 2


class Suggest(contextlib.ExitStack):
    """Store the results within its `with`, since a server's answers may be dropped at the end."""

    def __init__(
        self,
        recipe: Recipe,
        rows: Input,
        *,
        count: int,
        audit: bool,
        llm: Llm | None,
        drawn: Audit | None = None,
    ) -> None:
        """An audit draws none of the rows that an earlier one has `drawn`."""
        super().__init__()
        require_count("count", "None" if count is None else count)
        if count > FIT_TEXTS and not audit:  # Each text of the pool is compared with every other.
            raise PromptjaxError(f"`count` is at most {FIT_TEXTS}, except with `audit`.")
        self._recipe, self._rows, self._count, self._audit, self._llm = (
            recipe,
            rows,
            count,
            audit,
            llm,
        )
        labelled = (labelled_among(chunk.texts, chunk.truth) for chunk in rows.chunks(CHUNK))
        self._drawn = drawn.rows if drawn else {}
        # A person should check a model's labels too, so an audit may draw those rows.
        trained_on = recipe.labels.by_people(recipe.shape) if audit else recipe.labels.trained_on
        self._taken = drawn.known if drawn else {*trained_on}.union(*map(digests_of, labelled))

    def free(self) -> Iterator[tuple[Text, Any]]:
        """Each text that has no label in the input or the classifier, with its record."""
        rows = self._rows.present(but=self._drawn)
        return (pair for pair in rows if not is_among(pair[0], self._taken))

    def run(
        self,
        *,
        bars: bool,
        report: Report,
        check: Callable[[list[Any]], object] = lambda records: None,
        journal: Journal = NO_JOURNAL,
    ) -> tuple[list[Any], list[Answer]]:
        """The picked records, the best first, and the server's answer for each, or else None.

        No model loads until the server has been tried, and none at all for an audit.
        `check` may refuse the records before any answer is paid for.
        """
        options = self._recipe.options
        if self._llm:
            label = self.enter_context(labelling(self._llm, options, report=report, bars=bars))
        if self._audit:  # Repeated texts stay in, or the sample would not be one of the rows.
            picked = sample(self.free(), size=self._count, seed=options.seed + len(self._drawn))
            random.Random(int(options.seed)).shuffle(picked)  # A person may stop half way down.
        else:
            pipeline = self._recipe.make(
                self._rows.to_fit, bars=bars, report=report, journal=journal
            )
            free = (text for text, _ in self.free())
            chosen = most_useful(pipeline, free, count=self._count, bars=bars)
            wanted, first = {text.strip() for text in chosen}, dict[Text, Any]()
            for text, record in self.free():
                if text.strip() in wanted:
                    first.setdefault(text.strip(), record)
            picked = [(text.strip(), first[text.strip()]) for text in chosen]
        check(records := [record for _, record in picked])
        return records, label([text for text, _ in picked]) if self._llm else [None] * len(picked)


def most_useful(
    pipeline: "Pipeline", texts: Iterable[Text], *, count: int, bars: bool
) -> list[Text]:
    """Up to `count` distinct ones among unlabelled `texts`, the most worth labelling first."""
    from promptjax.pipeline.threads import trim_threads

    known = [each.text for each in pipeline.labelled]
    size, seed = max(_POOL, _POOL_FOR_EACH * count), pipeline.source.options.seed
    candidates = [*known, *sample_distinct(texts, size=size, seed=seed)]
    # The first source's answers are held, so running all sources does not repeat them.
    panel, name = pipeline.panel, pipeline.source.method.name
    first = panel.ask_for_fit(name, trim_threads(panel, candidates), bars=bars, journal=NO_JOURNAL)
    with bar("scoring", len(candidates), show=bars) as progress:
        results = pipeline.run(candidates, progress)
    usable = np.flatnonzero(~np.isnan(results.confidence))
    if not np.any(usable >= len(known)):
        return []
    chosen = hosts.from_leader(
        lambda: worth_labelling(
            stacked_states(first)[usable],
            results.probabilities[usable],
            results.confidence[usable],
            labelled=usable < len(known),
            count=count,
        )
    )
    return [candidates[number] for number in usable[chosen]]
