"""Which models `auto` asks, and how much, at each `effort`."""

import dataclasses
from collections.abc import Mapping

from promptjax.auto.names import spoken
from promptjax.auto.prompts import Reading
from promptjax.methods.registry import METHODS, model_for_relations
from promptjax.prompts.relations import relations_of


@dataclasses.dataclass(frozen=True, kw_only=True)
class Effort:
    """A trade of accuracy for time and downloads.

    Attributes:
      methods: In the order in which they are asked, the cheapest first.
      english: The models for English that stand in for a method's default one.
      tokens, windows: A text is read in windows of so many tokens, and in at most so many.
      passes: How often the costly models read a text. The entailment model reads it once for
        each class on its shortlist, and the masked model has the rest, one for each template.
      sample: The most unlabelled texts that every source reads for the fit.
      labelled: The most labelled texts that the entailment model reads.
      shortlist: The most classes that the entailment model is asked about, for each text.
      tags: The same where a text may have several classes.
      disagreement: In a large input, the share of texts that may get another answer for having
        been read by the embedder alone.
    """

    methods: tuple[str, ...] = ("embedding", "cloze", "nli")
    english: Mapping[str, str] = dataclasses.field(default_factory=dict)
    tokens: int | None
    windows: int
    passes: int
    sample: int
    labelled: int
    shortlist: int
    tags: int
    disagreement: float

    def templates(self, classes: int) -> int:
        """How many the masked model is given."""
        return max(self.passes - min(classes, self.shortlist), 1)


EFFORTS = {
    "low": Effort(
        methods=("embedding", "nli"),
        english={
            "embedding": "sentence-transformers/all-MiniLM-L6-v2",
            "nli": "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33",
        },
        tokens=128,
        windows=8,
        passes=3,
        sample=500,
        labelled=100,
        shortlist=3,
        tags=6,
        disagreement=0.08,
    ),
    "medium": Effort(
        tokens=256,
        windows=20,
        passes=4,
        sample=800,
        labelled=200,
        shortlist=3,
        tags=10,
        disagreement=0.04,
    ),
    "high": Effort(
        tokens=None,
        windows=64,
        passes=12,
        sample=2000,
        labelled=1000,
        shortlist=8,
        tags=24,
        disagreement=0.0,
    ),
}

# One mask tells a few short names apart. With more or longer ones it only adds noise.
_MOST_CLASSES_AT_A_MASK, _MOST_WORDS_AT_A_MASK = 20, 3


def planned_models(reading: Reading, effort: str) -> dict[str, str]:
    """The model for each method that can help with this task."""
    preset, models = EFFORTS[effort], {}
    for method in preset.methods:
        if _can_help(method, reading):
            name = METHODS[method].default_model(reading.language, reading.words_to_read)
            if reading.sense == "relation":
                name = model_for_relations(name, reading.asked.verbalizer)
            is_english = name == METHODS[method].models["en"]
            models[method] = preset.english.get(method, name) if is_english else name
    return models


def _can_help(method: str, reading: Reading) -> bool:
    verbalizer = reading.asked.verbalizer
    if reading.sense == "relation":  # Two texts may be alike though neither implies the other.
        relations = {*(relations_of(verbalizer) or ["same"])}
        is_likeness = bool(relations & {"same", "related"}) and "contradicts" not in relations
        return method == "nli" or (method == "embedding" and is_likeness)
    if method == "cloze" and reading.sense == "tags":  # At one mask, classes compete.
        return False
    if method == "nli":
        return reading.is_meaningful
    if method == "cloze" and not reading.asked.templates:
        if reading.has_codes:  # Then only its states can help, and those only with labels.
            return not reading.is_meaningful
        words = [len(spoken(word).split()) for word in verbalizer.flat_words]
        few = len(verbalizer.classes) <= _MOST_CLASSES_AT_A_MASK
        return few and sum(words) <= _MOST_WORDS_AT_A_MASK * len(words)
    return True
