"""Fits what a named method decides with: a calibration, and a selection among its templates."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.progress import bar
from promptjax.decisions.weighing import Weighing
from promptjax.errors import PromptjaxError
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.rules import calibrate_and_select
from promptjax.pipeline.source import Source
from promptjax.runtime.journal import NO_JOURNAL, Journal


def fit_rule(source: Source, texts: Sequence[Text], *, bars: bool, journal: Journal) -> Pipeline:
    source.scorer([])  # It checks the prompts, and only then loads the weights.
    panel = Panel([source])
    if source.shape.multi_label:
        return Pipeline(panel, Weighing.of_log_odds(source.shape))
    score = functools.partial(panel.ask_for_fit, source.method.name, bars=bars, journal=journal)
    perplexities = functools.partial(mean_perplexities, source, bars=bars, journal=journal)
    rule, template, notes = calibrate_and_select(
        source.options, source.prompts, score, perplexities, texts
    )
    return Pipeline(panel, rule, template, notes)


def mean_perplexities(
    source: Source, texts: Sequence[Text], *, bars: bool, journal: Journal = NO_JOURNAL
) -> Float[np.ndarray, " template"]:
    with bar("perplexity", len(texts), show=bars) as progress:
        chunks = journal.in_chunks(
            lambda: ["template perplexity", source.identity()],
            lambda *work: {"perplexities": source.template_perplexity(*work)},
            texts,
            progress,
            size=source.model.chunk_size(by_token=True),
        )
        perplexities = np.hstack([each["perplexities"] for each in chunks])
    if np.isnan(perplexities).all():
        raise PromptjaxError("Perplexity judges templates on the texts; there are none.")
    return np.nanmean(perplexities, axis=(1, 2))
