"""Has a classifier pick the texts that are most worth labelling."""

from collections.abc import Iterable

import numpy as np

from promptjax.core.inputs import Text
from promptjax.core.progress import bar, part
from promptjax.data.sampling import sample_distinct
from promptjax.decisions.linear import stacked_states
from promptjax.decisions.suggestion import worth_labelling
from promptjax.io.digests import is_among
from promptjax.pipeline.fitted import Pipeline
from promptjax.runtime import hosts

# How many texts are compared: at least so many, and so many for each one that is asked for.
_POOL, _POOL_FOR_EACH = 2000, 2


def suggest(pipeline: Pipeline, texts: Iterable[Text], *, count: int, bars: bool) -> list[Text]:
    """Up to `count` distinct ones among `texts` that it was not trained on, the best first."""
    known = [each.text for each in pipeline.labelled]
    fresh = (t for t in texts if t.strip() and not is_among(t, pipeline.trained_on))
    size, seed = max(_POOL, _POOL_FOR_EACH * count), pipeline.source.options.seed
    candidates = [*known, *sample_distinct(fresh, size=size, seed=seed)]
    with bar("scoring", len(candidates), show=bars) as progress:
        # The first source's answers are remembered, so running all sources does not repeat them.
        first = pipeline.panel.remember(
            pipeline.source.method.name, candidates, part(progress, 0.5)
        )
        results = pipeline.run(candidates, part(progress, 0.5))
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
