"""One row for each named method: all that other code needs to know of it. Imports no JAX."""

import dataclasses
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress
from promptjax.core.scores import Scores
from promptjax.errors import MissingHeadError, PromptjaxError
from promptjax.methods.content_free import MinusContentFree
from promptjax.prompts.defaults import plain_prompts
from promptjax.prompts.names import is_latin
from promptjax.prompts.relations import BARE_TEMPLATE, relations_of
from promptjax.prompts.task import Prompts
from promptjax.prompts.verbalizer import Verbalizer


class Scorer(Protocol):
    """A method, bound to a model and prompts. It keeps `limit` tokens of a text."""

    limit: int

    @property
    def notes(self) -> Sequence[str]: ...

    def __call__(self, texts: Sequence[Text], progress: Progress = ...) -> Scores: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    """A way to score texts.

    Attributes:
      scorer: Its class, as `module:Class` within this package. It is imported on first use.
      kind, head: What it needs of a model. No `kind` means any.
      models: The default model for `en`, for `zh` and for any `other` language.
      options: Those that its scorer reads. With `demos`, it is also given `demonstrations`.
      on_encoder_decoder: What differs on such a model, if it runs on one.
      relation_scorer: The class that stands in for it when the classes are relations within a pair.
      has_states: Whether its scorer takes `keep_states`, to hand over the model's states too.
      pass_per_class: Whether each class costs a pass. Its scorer is then told which are wanted.
      absolute: Whether a score says how well a class fits, whatever the other classes are. A long
        text then scores as its best window does, and otherwise by the mean of its windows.
      gives: What a score is: the `log_probability` of a class's words, the same for a `choice` from
        a list of all classes, the `cosine` with its statement, or the `log_odds` that it fits.
      adds_words: Whether its prompt holds more than the template and the label words.
      section: The table of a task file that holds its own prompts, if there is one.
      templates, pair_templates: Its default ones, if the plain ones do not suit it, and for pairs.
      tuning_modes: What it can be tuned in.
      base: The method that it is a correction of, by subtracting the score of a content-free text.
    """

    name: str
    scorer: str
    kind: str | None
    head: str
    models: Mapping[str, str]
    options: frozenset[str] = frozenset({"max_length"})
    on_encoder_decoder: Mapping[str, Any] | None = None
    relation_scorer: str | None = None
    has_states: bool = False
    pass_per_class: bool = False
    absolute: bool = False
    gives: Literal["log_probability", "choice", "cosine", "log_odds"] = "log_probability"
    adds_words: bool = False
    section: str | None = None
    templates: tuple[str, ...] = ()
    pair_templates: tuple[str, ...] = ()
    tuning_modes: tuple[str, ...] = ()
    base: str | None = None

    def on(self, kind: str) -> "Method":
        """As it runs on this kind of model."""
        if kind != "encoder-decoder" or self.on_encoder_decoder is None:
            return self
        return dataclasses.replace(self, kind=kind, **self.on_encoder_decoder)

    def judges_relation(self, prompts: Prompts) -> bool:
        return bool(self.relation_scorer) and list(map(str, prompts.templates)) == [BARE_TEMPLATE]

    def build(self, model: Any, prompts: Prompts, **arguments: Any) -> Scorer:
        name = self.relation_scorer if self.judges_relation(prompts) else self.scorer
        scorer_type = pkgutil.resolve_name(f"promptjax.methods.{name}")
        try:
            return self.corrected(scorer_type(model, prompts, **arguments))
        except MissingHeadError as error:
            # A decoder's weights are too large to download for the sake of advice.
            if model.kind == "masked" and (rows := suitable_methods(model)):
                names = " or ".join(row.name for row in rows)
                raise PromptjaxError(f"{error} This one takes `method={names}`.") from None
            raise

    def corrected(self, scorer: Any) -> Any:
        """This method, given a scorer of its `base`."""
        return MinusContentFree(scorer) if self.base else scorer

    def default_prompts(
        self, verbalizer: Verbalizer, language: str, *, pairs: bool = False
    ) -> Prompts:
        if pairs and not self.pair_templates:
            raise PromptjaxError(
                f"For pairs, {self.name} has no built-in templates. Give `templates` with "
                "{pair}, as in '{text} Does it follow that {pair}? {label}.'"
            )
        if pairs:
            return Prompts.of(verbalizer, self.pair_templates)
        if self.templates:
            return Prompts.of(verbalizer, self.templates)
        return plain_prompts(verbalizer, language)

    def default_model(self, language: str, words: Sequence[str]) -> str:
        """The model for texts in `language`; a multilingual one if the words' script differs."""
        letters = [char for char in "".join(words) if char.isalpha()]
        latin = all(map(is_latin, letters))
        if "other" in self.models and letters and (language == "zh") == latin:
            language = "other"
        if name := self.models.get(language, self.models.get("other")):
            return name
        raise PromptjaxError(
            f"The texts are neither English nor Chinese, and `method={self.name}` has no default "
            "model for them; give one of their language as `model`."
        )


_MASKED = {
    "en": "FacebookAI/roberta-base",
    "zh": "google-bert/bert-base-chinese",
    "other": "FacebookAI/xlm-roberta-base",
}
_NEXT_SENTENCE = {
    "en": "google-bert/bert-base-uncased",
    "zh": "google-bert/bert-base-chinese",
    "other": "google-bert/bert-base-multilingual-cased",
}
_SENTENCE = {
    "en": "sentence-transformers/all-mpnet-base-v2",
    "other": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_ENTAILMENT = {
    "en": "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
    "other": "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
}
# The default for English only tells entailment from all else.
THREE_WAY_ENTAILMENT = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_CAUSAL: dict[str, Any] = dict(
    kind="causal",
    head="words",
    models={"en": "openai-community/gpt2", "zh": "uer/gpt2-chinese-cluecorpussmall"},
    options=frozenset({"max_length", "demos", "reduction", "end_token"}),
    section="causal",
    on_encoder_decoder={},
)

_ROWS = [
    Method(
        name="cloze",
        scorer="cloze:Cloze",
        kind="masked",
        head="words",
        models=_MASKED,
        has_states=True,
        tuning_modes=("prompt", "head", "full", "conventional"),
    ),
    Method(
        name="nsp",
        scorer="next_sentence:NextSentence",
        kind="masked",
        head="next_sentence",
        models=_NEXT_SENTENCE,
        pass_per_class=True,
        absolute=True,
    ),
    Method(
        name="direct",
        scorer="causal:Direct",
        tuning_modes=("prompt", "head", "transform", "full"),
        **_CAUSAL,
    ),
    Method(name="direct++", scorer="causal:Direct", base="direct", **_CAUSAL),
    Method(name="channel", scorer="causal:Channel", tuning_modes=("prompt", "full"), **_CAUSAL),
    Method(
        name="chat",
        scorer="chat:Chat",
        kind="causal",
        head="chat",
        models={"en": "HuggingFaceTB/SmolLM2-360M-Instruct", "other": "Qwen/Qwen2.5-0.5B-Instruct"},
        options=frozenset({"max_length", "demos"}),
        on_encoder_decoder={
            "scorer": "multiple_choice:MultipleChoice",
            "has_states": True,
            "gives": "choice",
        },
        adds_words=True,
        section="auto",  # Where a built-in task has its bare class names.
        templates=("{text} {label}",),  # The user's turn is the text alone.
        pair_templates=("{text}\n{pair} {label}",),
    ),
    Method(
        name="embedding",
        scorer="embedding:Embedding",
        kind=None,
        head="sentence",
        models=_SENTENCE,
        relation_scorer="relations:EmbeddedRelation",
        gives="cosine",
        has_states=True,
        absolute=True,
        pair_templates=(BARE_TEMPLATE,),
        templates=("{text} {label}", "{text} This text is about {label}."),
    ),
    Method(
        name="nli",
        scorer="entailment:Entailment",
        kind="masked",
        head="entailment",
        models=_ENTAILMENT,
        relation_scorer="relations:EntailedRelation",
        pass_per_class=True,
        absolute=True,
        gives="log_odds",
        pair_templates=(BARE_TEMPLATE,),
        templates=("{text} This example is {label}.",),  # Each one more costs as much again.
    ),
]
METHODS: Mapping[str, Method] = {row.name: row for row in _ROWS}
# An embedder or an entailment model may still hold the word head that it has long outgrown.
_HEADS_BY_PREFERENCE = ("sentence", "entailment", "chat", "words", "next_sentence")


def usual_method(kind: str) -> Method:
    """The first one that predicts words with a model of this kind."""
    rows = (row.on(kind) for row in _ROWS)
    return next(row for row in rows if (row.kind, row.head) == (kind, "words"))


def suitable_methods(model: Any) -> list[Method]:
    """Those that a `LanguageModel` can serve, first the ones that it was last trained for."""
    rows = [row.on(model.kind) for row in _ROWS]
    rows = [row for row in rows if row.kind in (None, model.kind) and row.head in model.heads]
    return sorted(rows, key=lambda row: _HEADS_BY_PREFERENCE.index(row.head))


def suitable_method(model: Any) -> Method:
    """The method for a `LanguageModel` that is named without one."""
    if rows := suitable_methods(model):
        return rows[0]
    raise PromptjaxError(
        f"No method can classify with {model.checkpoint.name}. That takes a `model` that predicts "
        "words, judges entailment or has sentence-transformers files."
    )


def model_for_relations(name: str, verbalizer: Verbalizer) -> str:
    """The default model `name`, or one that sees contradictions if the classes ask for that."""
    asks = "contradicts" in (relations_of(verbalizer) or ())
    return THREE_WAY_ENTAILMENT if asks and name == _ENTAILMENT["en"] else name


def methods_that_read(option: str) -> list[str]:
    return [row.name for row in _ROWS if option in row.options]


def section_of(name: str) -> str | None:
    """The table of a task file for a named method. `auto` has one of its own name."""
    return METHODS[name].section if name in METHODS else name
