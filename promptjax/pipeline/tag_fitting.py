"""Fits `auto` where a text may have any number of classes."""

from collections.abc import Callable, Sequence

import numpy as np

from promptjax.auto.plan import EFFORTS
from promptjax.auto.prompts import Reading
from promptjax.auto.refinement import describe_fit
from promptjax.auto.tagging import fit_tagging
from promptjax.core.inputs import Text
from promptjax.core.scores import Scores, take
from promptjax.data.sampling import sample, sample_beside
from promptjax.decisions.committee import Shortlist, best_few
from promptjax.decisions.tagger import Tagger, absolute_scores
from promptjax.pipeline.options import Options
from promptjax.pipeline.panel import Panel, without_class
from promptjax.prompts.task import Tagged


def fit_tags(
    options: Options,
    panel: Panel,
    reading: Reading,
    study: Callable[..., Scores],
    texts: Sequence[Text],
    labelled: Sequence[Tagged],
) -> tuple[Tagger, list[str]]:
    """The decision, and notes. `study` is the panel's, with its bars and journal."""
    effort, (first, *rest) = EFFORTS[options.effort], panel.sources
    shape, study = panel.sources[first].shape, without_class(study, reading.other)
    known = [Tagged(text.strip(), labels) for text, labels in labelled]
    rows = [each.text for each in known]
    rows += sample_beside(rows, texts, size=effort.sample, seed=options.seed)
    truth = np.full((len(rows), len(shape.proper)), -1)
    for row, each in zip(truth, known, strict=False):
        row[:] = np.isin(shape.proper, each.labels)

    evidence = {first: study(first, rows)}
    readable = evidence[first].present
    rows = [text for text, kept in zip(rows, readable, strict=True) if kept]
    evidence, truth = take(evidence, readable), truth[readable]
    use_names, shortlist, notes = reading.is_meaningful or not labelled, None, []
    for name in rest:
        wanted, has_label = np.ones(truth.shape, bool), truth[:, 0] >= 0
        is_costly = name == rest[-1] and panel.sources[name].method.by_class
        if is_costly and len(shape.proper) > effort.tags:
            cheap = fit_tagging(evidence, truth, use_names=use_names)
            shortlist = Shortlist(cheap.linear, effort.tags)
            # A labelled text's own label must not put its classes on the list.
            wanted = shortlist.of(evidence, absolute_scores)
            wanted[has_label] = best_few(cheap.held_out[has_label], effort.tags)
            notes.append(f"shortlist: {name} is asked about {effort.tags} classes for each text")
        asked = sample(np.flatnonzero(has_label), size=effort.labelled, seed=options.seed)
        wanted[np.setdiff1d(np.flatnonzero(has_label), asked)] = not is_costly
        evidence[name] = study(name, rows, wanted)

    fitted = fit_tagging(evidence, truth, use_names=use_names)
    count = int(np.sum(truth[:, 0] >= 0))
    notes = describe_fit(len(truth) - count, count, fitted.influence) + notes
    return Tagger(fitted.linear, fitted.thresholds, shortlist, shape.other), notes
