"""From options, unlabelled texts and labelled ones to a fitted classifier."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from promptjax.auto.plan import EFFORTS
from promptjax.auto.sources import Opener, lone_source
from promptjax.core.inputs import Text
from promptjax.core.shape import Shape
from promptjax.data.sampling import sample_present
from promptjax.decisions.by_class import parse_shares, parse_thresholds
from promptjax.errors import PromptjaxError
from promptjax.pipeline.fitted import Pipeline, as_on_leader
from promptjax.pipeline.labelled import agreed, contradicted
from promptjax.pipeline.named_fit import fit_rule
from promptjax.pipeline.options import AUTO, FIT_TEXTS, Options
from promptjax.pipeline.source import Source, open_model
from promptjax.pipeline.workload import Workload
from promptjax.prompts.relations import names_a_relation, relations_of
from promptjax.prompts.task import Labelled, digests_of
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Journal


def fit(
    options: Options,
    texts: Sequence[Text],
    labelled: Labelled = (),
    *,
    bars: bool = False,
    opener: Opener | None = None,
    journal: Journal = NO_JOURNAL,
    language: str | None = None,
    workload: Workload | None = None,
) -> Pipeline:
    """Fits the classifier that `options` describe. An `opener` can supply loaded models.

    The `workload` is what the classifier is to answer next. By default that is the `texts`.
    """
    workload = workload or Workload.of(texts)
    task = options.read_task()
    shape = options.shape_of(task.classes)
    shares = None if options.prior is None else parse_shares(options.prior, task.classes)
    parse_thresholds(options.threshold, shape)
    texts = sample_present(texts, size=FIT_TEXTS, seed=options.seed)
    examples: list[Any] = [each for each in labelled if each.text.strip()]
    if labelled and not examples:
        raise PromptjaxError("Every labelled text is empty; check the column of texts.")
    conflict_notes: list[str] = []
    if options.is_full_auto:
        examples, conflict_notes = _without_contradictions(examples)
    if options.method == AUTO:
        options, language = _spelled_out(options, shape), language or task.language
    opener = opener or functools.partial(open_model, options=options)

    _check_pairs(options)
    if options.is_full_auto:
        # It imports SciPy's optimiser, which is slow to load and of no use to a named method.
        from promptjax.auto.fitting import fit_auto

        pipeline = fit_auto(
            options,
            texts,
            examples,
            shares=shares,
            language=language,
            workload=workload,
            opener=opener,
            bars=bars,
            journal=journal,
        )
    else:
        seen = texts or [each.text for each in examples]
        if options.method == AUTO:
            source = lone_source(options, seen, opener, language=language)
        else:
            model = opener(options.models[0]) if options.models else None
            source = Source.choose(options, seen, examples, model=model, language=language)
        pipeline = fit_rule(source, seen, bars=bars, journal=journal)
        pipeline = dataclasses.replace(pipeline, decision=as_on_leader(pipeline.decision))

    template = pipeline.template
    learnt = examples if options.uses_labels else []
    return dataclasses.replace(
        pipeline,
        template=None if template is None else int(hosts.broadcast(np.array(template))),
        notes=[*pipeline.notes, *conflict_notes],
        labelled=learnt,
        trained_on=digests_of(learnt),
    )


def _without_contradictions(labelled: Labelled) -> tuple[list[Any], list[str]]:
    """Each labelled text once, with its commonest label, and a note if any labels conflicted.

    The note is saved with the classifier, so it must quote no text.
    """
    kept, count = agreed(labelled), len(contradicted(labelled))
    if labelled and not kept:
        raise PromptjaxError("Every labelled text has different labels. Give each text one.")
    note = f"texts with different labels: {count}; the commonest counts, and a tie is left out"
    return kept, [note] * bool(count)


def _check_pairs(options: Options) -> None:
    """Raises if pairs of texts need `templates` for these classes and options, and have none."""
    if options.pair_column is None or (prompts := options.read_prompts()).templates:
        return
    if options.method == AUTO and not options.is_full_auto:
        raise PromptjaxError("With `select` or `calibration`, pairs need `templates` with {pair}.")
    if names_a_relation(prompts.verbalizer) and (
        options.multi_label or not relations_of(prompts.verbalizer)
    ):
        raise PromptjaxError(
            "Relations between two texts exclude each other, and one class stands for none of "
            "them, as in `labels=duplicate,different`. For other classes, or with `multi_label`, "
            "give `templates` with {pair}."
        )


def _spelled_out(options: Options, shape: Shape) -> Options:
    """The options with the task and defaults written in, since those may change after saving."""
    asked = options.read_prompts().as_table()
    asked["templates"] = asked["templates"] or None
    if options.is_full_auto:
        asked["other"] = "" if shape.other is None else shape.classes[shape.other]
        if options.max_length is None:
            asked["windows"] = options.windows or EFFORTS[options.effort].windows
    return dataclasses.replace(options, task=None, **asked)
