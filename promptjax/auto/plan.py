"""Which models `auto` asks, and how much, at each `effort`."""

import dataclasses
from collections.abc import Mapping

from promptjax.auto.prompts import Meaning
from promptjax.methods.registry import METHODS, model_for_relations
from promptjax.prompts.names import is_latin, spoken
from promptjax.prompts.relations import relations_of


@dataclasses.dataclass(frozen=True, kw_only=True)
class Effort:
    """A trade of accuracy for time and downloads.

    Attributes:
      english: The models for English that stand in for a method's default one.
      chooser: The encoder-decoder that reads a text with all the classes, if there is one.
      listed: The most characters of names and descriptions that the `chooser` reads with a text.
      templates: The templates for a masked model, which replaces the `chooser` in other languages.
      tokens, windows: A text is read in windows of so many tokens, and in at most so many.
      sample, labelled: The most unlabelled and labelled texts that every source reads for the fit.
      shortlist: The most classes that the entailment model is asked about, for each text.
      shortlist_after_choice: The shortlist's size after the `chooser`, which ranks classes better.
      tags: The shortlist's size where a text may have several classes.
      has_cascade: Whether a large input gets a cascade also without a budget.
    """

    english: Mapping[str, str] = dataclasses.field(default_factory=dict)
    chooser: str | None = None
    listed: int = 0
    templates: int = 0
    tokens: int
    windows: int
    sample: int
    labelled: int
    shortlist: int
    shortlist_after_choice: int
    tags: int
    has_cascade: bool = True


EFFORTS = {
    "low": Effort(
        english={
            "embedding": "sentence-transformers/all-MiniLM-L6-v2",
            "nli": "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33",
        },
        tokens=128,
        windows=8,
        sample=500,
        labelled=200,
        shortlist=3,
        shortlist_after_choice=2,
        tags=6,
    ),
    "medium": Effort(
        chooser="google/flan-t5-base",
        listed=400,
        templates=1,
        tokens=256,
        windows=20,
        sample=800,
        labelled=400,
        shortlist=3,
        shortlist_after_choice=2,
        tags=10,
    ),
    "high": Effort(
        english={"nli": "MoritzLaurer/deberta-v3-large-zeroshot-v2.0"},
        chooser="google/flan-t5-large",
        listed=1200,
        templates=4,
        tokens=256,
        windows=64,
        sample=2000,
        labelled=1000,
        shortlist=6,
        shortlist_after_choice=3,
        tags=24,
        has_cascade=False,
    ),
}
# In the order in which they are asked. An entailment model comes last, to get a shortlist.
PLANNED_METHODS = ("embedding", "chat", "cloze", "nli")

# The languages in which Flan-T5 was found to help.
_CHOOSER_LANGUAGES = ("en", "de", "es", "fr")
# One mask tells a few short names apart. With more or longer ones it only adds noise.
_MOST_CLASSES_AT_A_MASK, _MOST_WORDS_AT_A_MASK = 20, 3


def planned_models(meaning: Meaning, effort: str) -> dict[str, str]:
    """The model for each method that can help with this task."""
    preset, models = EFFORTS[effort], {}
    for method in _helpful_methods(meaning, preset):
        if method == "chat":
            models[method] = str(preset.chooser)
            continue
        name = METHODS[method].default_model(meaning.language, meaning.words_to_read)
        if meaning.sense == "relation":
            name = model_for_relations(name, meaning.asked.verbalizer)
        is_english = name == METHODS[method].models["en"]
        models[method] = preset.english.get(method, name) if is_english else name
    return models


def _helpful_methods(meaning: Meaning, effort: Effort) -> list[str]:
    verbalizer = meaning.asked.verbalizer
    if meaning.sense == "relation":  # Two texts may be alike though neither implies the other.
        relations = {*(relations_of(verbalizer) or ["same"])}
        is_likeness = bool(relations & {"same", "related"}) and "contradicts" not in relations
        return ["embedding"] * is_likeness + ["nli"]

    comparing = []
    if meaning.sense != "tags":  # In one question, or at one mask, classes compete.
        is_known = meaning.language in _CHOOSER_LANGUAGES
        if is_known and all(map(is_latin, filter(str.isalpha, "".join(verbalizer.flat_words)))):
            comparing = ["chat"] * (meaning.listed_characters(described=False) <= effort.listed)
        elif effort.templates and _suits_one_mask(meaning):
            comparing = ["cloze"]
    return ["embedding", *comparing] + ["nli"] * meaning.is_meaningful


def _suits_one_mask(meaning: Meaning) -> bool:
    """Whether a masked model that predicts the class at a single mask can help with this task."""
    verbalizer = meaning.asked.verbalizer
    if meaning.asked.templates:
        return True
    if meaning.has_codes:  # Then only its states can help, and those only with labels.
        return not meaning.is_meaningful
    words = [len(spoken(word).split()) for word in verbalizer.flat_words]
    few = len(verbalizer.classes) <= _MOST_CLASSES_AT_A_MASK
    return few and sum(words) <= _MOST_WORDS_AT_A_MASK * len(words)
