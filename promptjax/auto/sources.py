"""Opens the models that `auto` plans to use, as far as they are available, with their prompts."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from promptjax.auto.names import sentiment_grades
from promptjax.auto.plan import EFFORTS, PLANNED_METHODS, planned_models
from promptjax.auto.prompts import Meaning
from promptjax.core.inputs import Text
from promptjax.data.sampling import sample
from promptjax.errors import PromptjaxError, UnreachableError
from promptjax.methods.registry import METHODS, Method, suitable_method, usual_method
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import Options
from promptjax.pipeline.source import Source, open_model
from promptjax.prompts.language import are_foreign, detect_language
from promptjax.prompts.names import spoken
from promptjax.prompts.task import Prompts

Opener = Callable[[str], LanguageModel]
_Models = list[tuple[Method, LanguageModel]]

# Enough to tell reviews from laboratory reports.
_TEXTS_FOR_SENSE = 16
# The gap in scores from which `_are_results` and `_denial_is_ordinary` answer yes.
_CLEAR_LEAD = 1.5
_LEAD_UNITS = {"cosine": 0.06, "log_odds": 3.5, "log_probability": 1.0, "choice": 1.0}
# Texts in other languages get a model of their own from this count and this share of a sample.
_FEWEST_FOREIGN, _LEAST_FOREIGN, _TEXTS_FOR_LANGUAGES = 2, 0.01, 1000
_MOST_SMALL_PASSES = 3


class Chosen(NamedTuple):
    sources: list[Source]
    meaning: Meaning
    notes: list[str]


def choose_sources(
    options: Options, meaning: Meaning, texts: Sequence[Text], opener: Opener
) -> Chosen:
    """A source for each model that `options` name, or else those of the plan."""
    effort = EFFORTS[options.effort]
    if options.models:
        models, notes = _named(options.models, opener), list[str]()
    else:
        models, notes = _available(meaning, options.effort, opener)
    if len(options.models) != 1:
        options = dataclasses.replace(options, max_length=options.max_length or effort.tokens)
    unsuitable = [model for method, model in models if method.gives not in ("cosine", "log_odds")]
    if meaning.sense in ("tags", "relation") and unsuitable:
        needs = "`multi_label`" if meaning.sense == "tags" else "a pair without `templates`"
        raise PromptjaxError(
            f"For {needs}, auto needs an embedder or an entailment model, and "
            f"{unsuitable[0].checkpoint.name} is neither. Leave it out of `model`."
        )
    if meaning.may_name_results and _are_results(options, meaning, texts, models):
        meaning = dataclasses.replace(meaning, sense="results")
        notes.append("The texts read as reports of tests, so the names are not taken as sentiment.")
    if meaning.sense == "relation":
        notes.append("The classes are read as relations between the two texts of a pair.")
    elif meaning.denial is not None and _denial_is_ordinary(options, meaning, models):
        meaning = dataclasses.replace(meaning, denial_is_ordinary=True)

    sources, own = list[Source](), meaning.asked.templates
    described = bool(options.models) or meaning.listed_characters(described=True) <= effort.listed
    for method, model in models:
        # Each template costs a pass, except with an embedder, which reads a text once.
        most = None if method.gives == "cosine" or len(models) == 1 else 1
        if most and method.gives == "log_probability":
            # With two classes, the entailment model has a pass to spare.
            most = max(effort.templates, 1) + (len(meaning.asked.verbalizer.classes) == 2)
        source = source_for(options, model, meaning, method, most=most, described=described)
        try:
            source.scorer([])  # It checks the prompts, and only then loads the weights.
        except PromptjaxError as error:
            if not sources or options.models or error.__cause__ or (own and not method.adds_words):
                raise
            notes.append(f"{model.checkpoint.name} is left out. {error}")
        else:
            sources.append(source)
            if own and source.prompts.templates[0] not in own:
                notes.append(
                    f"{model.checkpoint.name} gets built-in templates, since it needs their words "
                    "on one side of the text."
                )
    return Chosen(sources, meaning, notes)


def source_for(
    options: Options,
    model: LanguageModel,
    meaning: Meaning,
    method: Method,
    *,
    most: int | None = None,
    described: bool = True,
) -> Source:
    """A source that scores by this model and method. `most` and `described` go to its prompts."""
    return Source(
        dataclasses.replace(options, demos="none"),
        model,
        meaning.prompts(method, model.tokenizer, most=most, described=described),
        language=meaning.language,
        via=method.name,
        lower_case=model.tokenizer.lacks_capitals,
        messages=("zh" if meaning.language == "zh" else "en") if options.is_full_auto else None,
    )


def kind_of_score(source: Source) -> str:
    """The source's key in `Priors.sources`, which is mostly what its method `gives`.

    An entailment model that can also answer "neutral" scores far lower, so it has its own key.
    """
    config: Any = source.model.config
    gives = source.method.gives
    is_three_way = gives == "log_odds" and config.contradiction is not None
    return "three_way_odds" if is_three_way else gives


def masked_model(prompts: Prompts, language: str) -> str:
    """The name of the masked model that `auto` uses with `select` or `calibration`."""
    words = Meaning.of(prompts, language).words_to_read
    return usual_method("masked").default_model(language, words)


def lone_source(
    options: Options, texts: Sequence[Text], opener: Opener, *, language: str | None = None
) -> Source:
    """The single source that `auto` uses with `select` or `calibration`."""
    prompts = options.read_prompts()
    language = language or options.read_task().language
    language = language or detect_language(texts or prompts.verbalizer.flat_words)
    [name] = options.models or [masked_model(prompts, language)]
    model = opener(name)
    return source_for(options, model, Meaning.of(prompts, language), suitable_method(model))


def foreign_source(
    sources: Sequence[Source], meaning: Meaning, texts: Sequence[Text], opener: Opener
) -> Source | None:
    """A multilingual embedder, if some texts among English ones need it and it can be had."""
    options, method = sources[0].options, METHODS["embedding"]
    if options.models or meaning.language != "en" or meaning.sense == "relation":
        return None
    name = planned_models(dataclasses.replace(meaning, language="other"), options.effort)[
        method.name
    ]
    if name == planned_models(meaning, options.effort)[method.name]:
        return None
    is_foreign = are_foreign(sample(texts, size=_TEXTS_FOR_LANGUAGES, seed=options.seed))
    if is_foreign.sum() < max(_FEWEST_FOREIGN, _LEAST_FOREIGN * len(is_foreign)):
        return None
    if not (model := _if_reachable(name, opener)):  # The summary counts such texts.
        return None
    return source_for(options, model, meaning, method)


def small_source(sources: Sequence[Source], opener: Opener) -> Source | None:
    """A small stand-in for one of the usual English models, if it can be had.

    A small embedder knows topics. Of sentiment it knows little more than single words do, so there
    it is an entailment model, as long as a pass for each class stays cheap.
    """
    options = sources[0].options
    verbalizer = options.read_prompts().verbalizer
    is_tone = len(verbalizer.classes) <= _MOST_SMALL_PASSES and sentiment_grades(verbalizer)
    method = "nli" if is_tone else "embedding"
    usual = (s for s in sources if s.model.checkpoint.name == METHODS[method].models["en"])
    if options.models or not (source := next(usual, None)):
        return None
    model = _if_reachable(EFFORTS["low"].english[method], opener)
    return dataclasses.replace(source, model=model) if model else None


def opener_with(pipeline: Pipeline) -> Opener:
    """An opener that reuses the classifier's loaded models, and opens any other."""
    models = {source.model.checkpoint.address: source.model for source in pipeline.sources}
    return lambda name: models.get(name) or open_model(name, pipeline.source.options)


def _if_reachable(name: str, opener: Opener) -> LanguageModel | None:
    try:
        model = opener(name)
        model.checkpoint.tensors()  # This is the long download.
    except UnreachableError:
        return None
    return model


def _named(names: Sequence[str], opener: Opener) -> _Models:
    """Opens the user's models, each with its method: embedders first, entailment models last."""
    opened = {model.checkpoint.address: model for model in map(opener, names)}
    models = [(suitable_method(model), model) for model in opened.values()]
    return sorted(models, key=lambda each: each[0].pass_per_class - (each[0].gives == "cosine"))


def _available(meaning: Meaning, effort: str, opener: Opener) -> tuple[_Models, list[str]]:
    """Opens the planned models, and returns them with a warning if any could not be downloaded.

    A missing model is replaced by that of another effort, if one is available.
    """
    planned = planned_models(meaning, effort)
    plans = [planned, *(planned_models(meaning, each) for each in ("medium", "high", "low"))]
    models: _Models = []
    failures: dict[str, UnreachableError] = {}
    for method in PLANNED_METHODS:
        if method not in planned and not failures:
            continue
        for name in dict.fromkeys(plan[method] for plan in plans if method in plan):
            try:
                model = opener(name)
                model.checkpoint.tensors()  # This is the long download.
            except UnreachableError as error:
                failures[name] = error
            else:
                models.append((METHODS[method].on(model.kind), model))
                break
    if not models:
        raise next(iter(failures.values()))
    if not (missing := [name for name in planned.values() if name in failures]):
        return models, []
    return models, [
        f"warning: {' and '.join(missing)} could not be downloaded, so auto uses the models that "
        "are in the cache, and may be less accurate."
    ]


def _without_windows(options: Options) -> Options:
    """The options without windows: the start of a text is enough to tell the kind of task."""
    return dataclasses.replace(options, windows=None)


def _denial_is_ordinary(options: Options, meaning: Meaning, models: _Models) -> bool:
    """Whether the entailment model finds a class such as `not urgent` the most harmless one."""
    method, model = models[-1]
    if method.gives != "log_odds":
        return False
    source = source_for(_without_windows(options), model, meaning.about_harm(), method)
    scores = source.score([spoken(words[0]) for words in meaning.asked.verbalizer.words])
    harm = np.diff(scores.raw.mean(0))[:, 0]
    return bool(harm.argmin() == meaning.denial and np.ptp(harm) > _CLEAR_LEAD)


def _are_results(
    options: Options, meaning: Meaning, texts: Sequence[Text], models: _Models
) -> bool:
    """Whether the first model finds the texts clearly more like reports of tests than opinions."""
    method, model = models[0]
    question = meaning.about_senses()
    neutral, few = question.neutral_texts(), sample(texts, size=_TEXTS_FOR_SENSE, seed=options.seed)
    try:
        source = source_for(_without_windows(options), model, question, method, most=1)
        scores = source.score([*neutral, *few])
    except PromptjaxError:  # The model cannot spell the question.
        return False
    lead = np.nan_to_num(np.diff(scores.raw.mean(0))[:, 0]) / _LEAD_UNITS[method.gives]
    return bool(few and np.median(lead[len(neutral) :]) - lead[: len(neutral)].mean() > _CLEAR_LEAD)
