"""The sources of `auto`: the planned ones that can be had, each with its prompts."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from promptjax.auto.names import spoken
from promptjax.auto.plan import EFFORTS, planned_models
from promptjax.auto.prompts import Reading
from promptjax.auto.weighing import usual_of
from promptjax.core.inputs import Text
from promptjax.data.sampling import sample
from promptjax.errors import PromptjaxError, UnreachableError
from promptjax.methods.registry import suitable_method
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.options import Options
from promptjax.pipeline.source import Source

Opener = Callable[[str], LanguageModel]
# Each with the name of its method.
_Models = list[tuple[str, LanguageModel]]

# Enough to tell reviews from laboratory reports.
_TEXTS_FOR_SENSE = 16
# The lead in scores from which a question about the names counts as answered.
_CLEAR_LEAD = 1.5


class Recruited(NamedTuple):
    sources: list[Source]
    reading: Reading
    notes: list[str]


def recruit(options: Options, reading: Reading, texts: Sequence[Text], opener: Opener) -> Recruited:
    """A source for each model that `options` name, or else those of the plan."""
    effort = EFFORTS[options.effort]
    if options.models:
        models, notes = _named(options.models, opener), list[str]()
    else:
        models, notes = _available(reading, options.effort, opener)
    if len(options.models) != 1:
        options = dataclasses.replace(options, max_length=options.max_length or effort.tokens)
    unfit = [model for method, model in models if method not in ("embedding", "nli")]
    if reading.sense in ("tags", "relation") and unfit:
        needs = "`multi_label`" if reading.sense == "tags" else "a pair without `templates`"
        raise PromptjaxError(
            f"For {needs}, auto needs an embedder or an entailment model, and "
            f"{unfit[0].checkpoint.name} is neither. Leave it out of `model`."
        )
    if reading.may_name_results and _are_results(options, reading, texts, models):
        reading = dataclasses.replace(reading, sense="results")
        notes.append("The texts read as reports of tests, so the names are not taken as sentiment.")
    if reading.sense == "relation":
        notes.append("The classes are read as relations between the two texts of a pair.")
    elif reading.denial is not None and _denial_is_ordinary(options, reading, models):
        reading = dataclasses.replace(reading, denial_is_ordinary=True)

    sources, classes = list[Source](), len(reading.asked.verbalizer.classes)
    for method, model in models:
        # Each template costs a pass, but for an embedder, which reads a text once.
        most = {"embedding": None, "nli": 1}.get(method, effort.templates(classes))
        most = most if len(models) > 1 else None
        source = Source.for_auto(options, model, reading, method, most_templates=most)
        try:
            source.scorer([])  # It checks the prompts, and only then loads the weights.
        except PromptjaxError as error:
            if not sources or options.models or error.__cause__ or reading.asked.templates:
                raise
            notes.append(f"{method} is left out. {error}")
        else:
            sources.append(source)
            if (
                reading.asked.templates
                and source.prompts.templates[0] not in reading.asked.templates
            ):
                notes.append(
                    f"{method} has built-in templates, since it needs their words on one side of "
                    "the text."
                )
    return Recruited(sources, reading, notes)


def _named(names: Sequence[str], opener: Opener) -> _Models:
    """Embedders first and entailment models last, as in the plan."""
    opened = {model.checkpoint.address: model for model in map(opener, names)}
    models = [(suitable_method(model).name, model) for model in opened.values()]
    return sorted(models, key=lambda each: (each[0] == "nli") - (each[0] == "embedding"))


def _available(reading: Reading, effort: str, opener: Opener) -> tuple[_Models, list[str]]:
    """The planned models. For one that cannot be downloaded, any other in the cache."""
    planned = planned_models(reading, effort)
    plans = [planned, *(planned_models(reading, each) for each in reversed(EFFORTS))]
    models: _Models = []
    failures: dict[str, UnreachableError] = {}
    for method in EFFORTS["high"].methods:
        if method not in planned and not failures:
            continue
        for name in dict.fromkeys(plan[method] for plan in plans if method in plan):
            try:
                model = opener(name)
                model.checkpoint.tensors()  # This is the long download.
            except UnreachableError as error:
                failures[name] = error
            else:
                models.append((method, model))
                break
    if not models:
        raise next(iter(failures.values()))
    if not (missing := [name for name in planned.values() if name in failures]):
        return models, []
    return models, [
        f"warning: {' and '.join(missing)} could not be downloaded, so auto uses the models that "
        "are in the cache, and may be less accurate."
    ]


def _aside(options: Options) -> Options:
    """For a question about the task, which the start of a text answers."""
    return dataclasses.replace(options, windows=None)


def _denial_is_ordinary(options: Options, reading: Reading, models: _Models) -> bool:
    """Whether the entailment model finds the denial more harmless than the other classes."""
    if (model := dict(models).get("nli")) is None:
        return False
    source = Source.for_auto(_aside(options), model, reading.about_harm(), "nli")
    scores = source.score([spoken(words[0]) for words in reading.asked.verbalizer.words])
    harm = np.diff(scores.raw.mean(0))[:, 0]
    return bool(harm.argmin() == reading.denial and np.ptp(harm) > _CLEAR_LEAD)


def _are_results(
    options: Options, reading: Reading, texts: Sequence[Text], models: _Models
) -> bool:
    """Whether the first model finds the texts clearly more like reports of tests than opinions."""
    method, model = models[0]
    question = reading.about_senses()
    neutral, few = question.neutral_texts(), sample(texts, size=_TEXTS_FOR_SENSE, seed=options.seed)
    try:
        source = Source.for_auto(_aside(options), model, question, method, most_templates=1)
        scores = source.score([*neutral, *few])
    except PromptjaxError:  # The model cannot spell the question.
        return False
    lead = np.nan_to_num(np.diff(scores.raw.mean(0))[:, 0]) / usual_of(method).spread
    return bool(few and np.median(lead[len(neutral) :]) - lead[: len(neutral)].mean() > _CLEAR_LEAD)
