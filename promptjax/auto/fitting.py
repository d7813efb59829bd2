"""Fits `auto`: chooses the sources, gathers their evidence, and fits the model on it."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from promptjax.auto.cascades import Cascading
from promptjax.auto.findings import Findings
from promptjax.auto.gathering import Gathering
from promptjax.auto.model import Model, fit_model
from promptjax.auto.plan import EFFORTS
from promptjax.auto.prompts import Meaning
from promptjax.auto.schedule import Schedule, make_schedule
from promptjax.auto.sources import Opener, choose_sources, foreign_source
from promptjax.auto.students import fit_student
from promptjax.auto.timing import Timing
from promptjax.core.inputs import Text
from promptjax.core.scores import without
from promptjax.data.sampling import sample_beside
from promptjax.decisions.weighing import Shortlist, Weighing
from promptjax.errors import PromptjaxError
from promptjax.pipeline.fitted import Pipeline, as_on_leader
from promptjax.pipeline.options import Options
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.workload import Workload
from promptjax.prompts.language import are_foreign, detect_language
from promptjax.prompts.task import Labelled
from promptjax.runtime.journal import NO_JOURNAL, Journal

# From this share of English texts, the English models teach a multilingual embedder for the rest.
_LEAST_ENGLISH = 0.7

_ARBITRARY = (
    "warning: the class names say nothing of the classes, so the answers are arbitrary. Give names "
    "that do, descriptions with `classes`, or labelled texts with `train`."
)
_AS_ONE_TEXT = (
    "warning: the classes name no relation, such as duplicate or entailment, so the two texts of a "
    "pair are read as one."
)


def fit_auto(
    options: Options,
    texts: Sequence[Text],
    labelled: Labelled,
    *,
    shares: Float[np.ndarray, " class"] | None,
    language: str | None,
    workload: Workload,
    opener: Opener,
    bars: bool,
    journal: Journal,
) -> Pipeline:
    """Fits `auto`, and puts a cascade in front of it if the workload calls for one.

    No text may be empty, and no labelled text may come twice. `shares` are the parsed `prior`.
    """
    prompts, shape, effort = options.read_prompts(), options.read_shape(), EFFORTS[options.effort]
    seen = texts or [each.text for each in labelled]
    least_english = 1.0 if options.models or options.pair_column else _LEAST_ENGLISH
    words = seen or prompts.verbalizer.flat_words
    language = language or detect_language(words, least_english=least_english)
    meaning = Meaning.of(prompts, language, shape, pairs=options.pair_column is not None)
    sources, meaning, notes = choose_sources(options, meaning, seen, opener)
    if labelled and not (meaning.is_meaningful or any(each.has_states for each in sources)):
        raise PromptjaxError(
            f"The class names say nothing of the classes, and {sources[0].method.name} cannot "
            "learn them from labels. Leave `model` out, or describe the classes."
        )
    multilingual = foreign_source(sources, meaning, seen, opener)
    panel = Panel([*sources, *filter(None, [multilingual])])
    ask_for_fit = functools.partial(panel.ask_for_fit, bars=bars, journal=journal)
    gathering = Gathering(
        panel=panel,
        ask_for_fit=ask_for_fit,
        names=list(panel.sources)[: len(sources)],
        meaning=meaning,
        effort=effort,
        seed=options.seed,
        shares=shares,
    )
    timing = Timing(workload, sources, asked=gathering.classes_asked, journal=journal)
    schedule = make_schedule(timing, texts, effort, labelled=len(labelled), seed=options.seed)
    timing.announce_start(
        fitted=schedule.fit_size,
        checked=len(schedule.held_out),
        labelled=len(labelled),
        rehearse=functools.partial(_rehearse, gathering, schedule, timing, opener),
    )
    gathering = dataclasses.replace(
        gathering, effort=dataclasses.replace(effort, sample=schedule.fit_size)
    )
    sample, shortlist = gathering(schedule.rest, labelled)

    model = fit_model(sample)
    findings = dataclasses.replace(Findings.of(model), shortlist=shortlist and shortlist.size)
    decision = _decision(model, gathering, shortlist)
    if multilingual and (is_foreign := are_foreign(sample.texts)).size:
        name = list(panel.sources)[-1]
        evidence = without({name: ask_for_fit(name, sample.texts)}, gathering.left_out)
        is_taught = ~is_foreign | (np.arange(len(is_foreign)) < sample.scored_labels)
        student = fit_student(model, evidence, gives=multilingual.method.gives, is_taught=is_taught)
        foreign = student.linear.with_blank_class(gathering.left_out)
        decision = dataclasses.replace(decision, foreign=foreign)
        findings = dataclasses.replace(findings, foreign=float(is_foreign.mean()))

    notes += findings.describe(shape.classes)
    if not (meaning.is_meaningful or labelled):
        notes.append(_ARBITRARY)
    if options.pair_column and not prompts.templates and meaning.sense != "relation":
        notes.append(_AS_ONE_TEXT)
    decision = as_on_leader(decision)
    count = findings.unlabelled + findings.labelled
    full = Pipeline(panel, decision, notes=notes, fitted_on=count)
    if not schedule.held_out:
        return full
    cascading = Cascading(
        full=full, opener=opener, schedule=schedule, timing=timing, bars=bars, journal=journal
    )
    timing.announce(
        pipeline := cascading(sample.texts[sample.scored_labels :], labelled), more=True
    )
    return pipeline


def _rehearse(
    gathering: Gathering, schedule: Schedule, timing: Timing, opener: Opener, count: int
) -> float:
    """Estimates the fraction of work that a cascade will leave, by a trial fit on `count` texts.

    `count` depends on the clock, so the trial is kept out of the store and the journal.
    """
    panel = Panel(list(gathering.panel.sources.values())[: len(gathering.names)], uses_store=False)
    ask_for_fit = functools.partial(panel.ask_for_fit, bars=False, journal=NO_JOURNAL)
    gathering = dataclasses.replace(gathering, panel=panel, ask_for_fit=ask_for_fit)
    sample, shortlist = gathering(sample_beside([], schedule.rest, size=count, seed=0), [])
    full = Pipeline(panel, as_on_leader(_decision(fit_model(sample), gathering, shortlist)))
    cascading = Cascading(full=full, opener=opener, schedule=schedule, timing=timing)
    return cascading.likely_work(sample.texts)


def _decision(model: Model, gathering: Gathering, shortlist: Shortlist | None) -> Weighing:
    thresholds = model.thresholds() if model.sample.multi_label else None
    return Weighing(model.linear.with_blank_class(gathering.left_out), thresholds, shortlist)
