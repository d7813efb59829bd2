"""From options, unlabelled texts and labelled ones to a fitted classifier."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from promptjax.auto.plan import EFFORTS
from promptjax.auto.prompts import Reading
from promptjax.core.inputs import Text
from promptjax.core.progress import bar
from promptjax.core.shape import Shape
from promptjax.data.sampling import sample
from promptjax.decisions.shares import parse_shares, parse_thresholds
from promptjax.decisions.tagger import Tagger
from promptjax.errors import PromptjaxError
from promptjax.pipeline.fitted import Decision, Pipeline
from promptjax.pipeline.labelled import agreed, contradicted
from promptjax.pipeline.options import AUTO, FIT_TEXTS, Options
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.recruiting import Opener, recruit
from promptjax.pipeline.rules import calibrate_and_select
from promptjax.pipeline.source import Source, open_model
from promptjax.prompts.language import detect_language
from promptjax.prompts.relations import names_a_relation, relations_of
from promptjax.prompts.task import Labelled, digests_of
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Journal

_ARBITRARY = (
    "warning: the class names say nothing of the classes, so the answers are arbitrary. Give names "
    "that do, descriptions with `classes`, or labelled texts with `train`."
)
_AS_ONE_TEXT = (
    "warning: the classes name no relation, such as duplicate or entailment, so the two texts of a "
    "pair are read as one."
)


def fit(
    options: Options,
    texts: Sequence[Text],
    labelled: Labelled = (),
    *,
    bars: bool = False,
    opener: Opener | None = None,
    journal: Journal = NO_JOURNAL,
    language: str | None = None,
) -> Pipeline:
    """Learns what `options` ask for. An `opener` can lend models that are loaded already."""
    task = options.read_task()
    shape = options.shape_of(task.classes)
    shares = None if options.prior is None else parse_shares(options.prior, task.classes)
    parse_thresholds(options.threshold, shape)
    texts = sample((text for text in texts if text.strip()), size=FIT_TEXTS, seed=options.seed)
    examples: list[Any] = [each for each in labelled if each.text.strip()]
    if labelled and not examples:
        raise PromptjaxError("Every labelled text is empty; check the column of texts.")
    settled: list[str] = []
    if options.refines:
        examples, settled = _without_contradictions(examples)
    seen = texts or [each.text for each in examples]
    if options.method == AUTO:
        options, language = _settled(options, shape), language or task.language
    opener = opener or functools.partial(open_model, options=options)

    _check_pairs(options)
    decision: Decision
    if options.refines:
        # They import SciPy's optimiser, which is slow to load and of no use to a named method.
        from promptjax.pipeline.auto_fitting import CommitteeFit
        from promptjax.pipeline.tag_fitting import fit_tags

        prompts = options.read_prompts()
        language = language or detect_language(seen or prompts.verbalizer.flat_words)
        reading = Reading.of(prompts, language, shape, pairs=options.pair_column is not None)
        sources, reading, recruited = recruit(options, reading, seen, opener)
        panel, template = Panel(sources), None
        study = functools.partial(panel.study, bars=bars, journal=journal)
        if examples and not (reading.is_meaningful or any(each.has_states for each in sources)):
            raise PromptjaxError(
                f"The class names say nothing of the classes, and {sources[0].method.name} cannot "
                "learn them from labels. Leave `model` out, or describe the classes."
            )
        if shape.multi_label:
            decision, found = fit_tags(options, panel, reading, study, texts, examples)
        else:
            fitting = CommitteeFit(options, panel, reading, study, prior=shares)
            decision, found = fitting(texts, examples)
        notes = [
            *recruited,
            *settled,
            *found,
            *[_ARBITRARY] * (not reading.is_meaningful and not examples),
        ]
        if options.pair_column and not prompts.templates and reading.sense != "relation":
            notes.append(_AS_ONE_TEXT)
    else:
        model = opener(options.models[0]) if options.models else None
        source = Source.choose(options, seen, examples, model=model, language=language)
        source.scorer([])  # It checks the prompts, and only then loads the weights.
        panel = Panel([source])
        score = functools.partial(panel.study, source.method.name, bars=bars, journal=journal)
        perplexities = functools.partial(mean_perplexities, source, bars=bars, journal=journal)
        if shape.multi_label:
            decision, template, notes = Tagger.of_log_odds(shape), None, []
        else:
            decision, template, notes = calibrate_and_select(
                options, source.prompts, score, perplexities, seen
            )
    # NumPy's last digits depend on the CPU, and hosts must agree on every one.
    arrays = {name: hosts.broadcast(array) for name, array in decision.arrays().items()}
    if template is not None:
        template = int(hosts.broadcast(np.array(template)))
    learnt = examples if options.uses_labels else []
    return Pipeline(
        panel, decision.from_arrays(arrays), template, notes, learnt, digests_of(learnt)
    )


def _without_contradictions(labelled: Labelled) -> tuple[list[Any], list[str]]:
    """Each text once, and a note. It is saved with the classifier, so it must quote no text."""
    kept, count = agreed(labelled), len(contradicted(labelled))
    if labelled and not kept:
        raise PromptjaxError("Every labelled text has different labels. Give each text one.")
    note = f"texts with different labels: {count}; the commonest counts, and a tie is left out"
    return kept, [note] * bool(count)


def _check_pairs(options: Options) -> None:
    """Without a template, the classes of a pair are either relations or no relations at all."""
    if options.pair_column is None or (prompts := options.read_prompts()).templates:
        return
    if options.method == AUTO and not options.refines:
        raise PromptjaxError("With `select` or `calibration`, pairs need `templates` with {pair}.")
    if names_a_relation(prompts.verbalizer) and (
        options.multi_label or not relations_of(prompts.verbalizer)
    ):
        raise PromptjaxError(
            "Relations between two texts exclude each other, and one class stands for none of "
            "them, as in `labels=duplicate,different`. For other classes, or with `multi_label`, "
            "give `templates` with {pair}."
        )


def _settled(options: Options, shape: Shape) -> Options:
    """With all that `auto` was asked spelled out, since task files and defaults may change."""
    asked = options.read_prompts().as_table()
    asked["templates"] = asked["templates"] or None
    if options.refines:
        asked["other"] = "" if shape.other is None else shape.classes[shape.other]
        if options.max_length is None:
            asked["windows"] = options.windows or EFFORTS[options.effort].windows
    return dataclasses.replace(options, task=None, **asked)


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
