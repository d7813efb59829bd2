"""A source of evidence: all that fixes one model's raw scores, with the defaults filled in."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from jaxtyping import Bool

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.core.scores import Scores
from promptjax.core.shape import Shape
from promptjax.core.wording import details, listed
from promptjax.errors import PromptjaxError
from promptjax.methods.registry import (
    METHODS,
    Method,
    Scorer,
    methods_that_read,
    model_for_relations,
    usual_method,
)
from promptjax.methods.template_perplexity import TemplatePerplexity
from promptjax.methods.windowed import Windowed
from promptjax.models.language_model import LanguageModel
from promptjax.pipeline.options import AUTO, Affects, Options
from promptjax.prompts.language import detect_language
from promptjax.prompts.messages import as_message
from promptjax.prompts.task import Example, Prompts
from promptjax.runtime.precision import fastest_dtype

_MANY_CLASSES, _WORDS_SHOWN = 15, 2


def dtype_for(options: Options) -> str:
    """The dtype to compute in. By default the fastest for `auto` and students, else float32."""
    if options.dtype != AUTO:
        return options.dtype
    return fastest_dtype() if options.is_full_auto else "float32"


def open_model(name: str | Path, options: Options) -> LanguageModel:
    return LanguageModel(
        name,
        revision=options.revision,
        dtype=dtype_for(options),
        batch_tokens=options.batch_tokens,
        shard=options.shard,
    )


def default_model(method: str, language: str, prompts: Prompts) -> str:
    name = METHODS[method].default_model(language, prompts.verbalizer.flat_words)
    is_relation = METHODS[method].judges_relation(prompts)
    return model_for_relations(name, prompts.verbalizer) if is_relation else name


@dataclasses.dataclass(frozen=True)
class Source:
    """A model, prompts, and the `options` that say how to score with them.

    Attributes:
      via: Under `auto`, the method that scores. None is the usual one for the kind of model.
      lower_case: Whether texts are put in lower case, for a model that has no capitals.
      messages: Unless texts are read as they are, the language in which their emoji are spelled.
        Their signatures are then left out, and so are the `threads` that a reply does not need.
    """

    is_tuned: ClassVar[bool] = False
    options: Options
    model: LanguageModel
    prompts: Prompts
    demonstrations: Sequence[Example] = ()
    language: str | None = None
    via: str | None = None
    lower_case: bool = False
    messages: Literal["en", "zh"] | None = None

    @classmethod
    def choose(
        cls,
        options: Options,
        texts: Sequence[Text],
        labelled: Sequence[Example] = (),
        *,
        model: LanguageModel | None = None,
        language: str | None = None,
    ) -> "Source":
        """A named method's source, with defaults filled in. A given `model` is used as it is."""
        task = options.read_task()
        shows_demonstrations = labelled and options.method in methods_that_read("demos")
        demos = options.demos or ("concat" if shows_demonstrations else "none")
        if demos != "none" and not labelled:
            raise PromptjaxError(f"`demos={demos}` needs labelled texts; give them as `train`.")

        prompts = options.read_prompts()
        language = language or task.language
        if not (options.model and prompts.templates):
            language = language or detect_language(texts or prompts.verbalizer.flat_words)
        if not prompts.templates:
            prompts = METHODS[options.method].default_prompts(
                prompts.verbalizer, language or "en", pairs=options.pair_column is not None
            )
        if model is None:
            [name] = options.models or [default_model(options.method, language or "en", prompts)]
            model = open_model(name, options)
        options = dataclasses.replace(options, demos=demos)
        return cls(options, model, prompts, () if demos == "none" else labelled, language)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.prompts.verbalizer.classes

    @functools.cached_property
    def shape(self) -> Shape:
        return self.options.shape_of(self.classes)

    @property
    def is_weighed(self) -> bool:
        """Whether this is one of `auto`'s own sources, and not a student's or a named method's."""
        return self.options.is_full_auto and not self.is_tuned

    @property
    def reads_prompts(self) -> bool:
        return True

    @property
    def has_states(self) -> bool:
        return self.method.has_states or self.method.judges_relation(self.prompts)

    @property
    def method(self) -> Method:
        """The method that gives the raw scores."""
        name = self.options.method
        if name == AUTO and self.via is None:
            return usual_method(self.model.kind)
        return METHODS[self.via or name].on(self.model.kind)

    def identity(self) -> object:
        """All that the scores and the perplexities depend on."""
        prompts = [self.prompts.as_table(), self.prompts.one_mask, list(self.demonstrations)]
        prompts.append(self.prompts.line_breaks)
        if self.model.kind == "causal" and self.prompts.exact_joins:
            prompts.append("exact joins")
        options = [self.options.affecting(Affects.SHAPE, Affects.SCORES), self.options.is_full_auto]
        preparation = [self.via, self.lower_case, *filter(None, [self.messages])]
        return [self.model.identity(), prompts, options, *preparation]

    def vectors_identity(self) -> object | None:
        """All that an embedder's vectors depend on, or None if they cannot serve other classes."""
        if self.method.gives != "cosine" or self.method.judges_relation(self.prompts):
            return None
        length_read = [self.scorer.limit, (self.options.windows or 1) > 1]
        return [self.model.identity(), *length_read, self.lower_case, self.messages]

    def rescored(self, scores: Scores) -> Scores:
        """An embedder's scores for its own classes, from the vectors alone."""
        assert scores.states is not None
        raw = self._window_scorer.cosines(scores.states[0])
        return dataclasses.replace(scores, raw=raw.astype(scores.raw.dtype))

    def score(
        self,
        texts: Sequence[Text],
        progress: Progress = silent,
        wanted: Bool[np.ndarray, "text class"] | None = None,
    ) -> Scores:
        """The texts' raw scores. Where each class costs a pass, only `wanted` ones are scored."""
        scorer: Any = self.scorer
        if not self.method.pass_per_class:
            return scorer(self.as_read(texts), progress)
        if wanted is None:
            wanted = np.ones((len(texts), len(self.classes)), bool)
        if self.options.is_full_auto or self.shape.other is None:
            return scorer(self.as_read(texts), progress, wanted)
        # Under a named method `other` scores 0 (even odds), so it wins if all others score less.
        is_other = np.arange(len(self.classes)) == self.shape.other
        scores = scorer(self.as_read(texts), progress, wanted & ~is_other)
        scores.raw[:, scores.present, self.shape.other] = 0
        return scores

    @functools.cached_property
    def scorer(self) -> Scorer:
        if (most := self.options.windows or 1) == 1:
            return self._window_scorer
        tokenizer = self.model.tokenizer
        return Windowed(self._window_scorer, tokenizer, most=most, best=self.method.absolute)

    @functools.cached_property
    def _window_scorer(self) -> Any:
        return self._build_scorer()

    def without_unused_demonstrations(self) -> "Source":
        """This source without the demonstrations that its model never reads. No score changes."""
        if not self.demonstrations or (used := self._window_scorer.used) == len(
            self.demonstrations
        ):
            return self
        # The default length can depend on which demonstrations there are.
        options = dataclasses.replace(self.options, max_length=self.scorer.limit)
        return dataclasses.replace(
            self, options=options, demonstrations=self.demonstrations[-used:]
        )

    def _build_scorer(self) -> Scorer:
        arguments: dict[str, Any] = {n: getattr(self.options, n) for n in self.method.options}
        if "demos" in arguments:
            arguments |= dict(
                demos=self.options.demos or "none", demonstrations=self.demonstrations
            )
        if self.has_states:
            arguments["keep_states"] = self.options.is_full_auto
        return self.method.build(self.model, self.prompts, **arguments)

    @functools.cached_property
    def template_perplexity(self) -> TemplatePerplexity:
        return TemplatePerplexity(
            self.model,
            self.prompts,
            special_tokens=self.options.special_tokens,
            max_length=self.options.max_length,
        )

    def unknown_tokens(self, texts: Sequence[Text]) -> int:
        """How many tokens of the texts are not in the model's vocabulary."""
        strings = list(map(str, self.as_read(texts)))
        return self.model.tokenizer.count_unknown(strings, limit=self.scorer.limit)

    def as_read(self, texts: Sequence[Text]) -> Sequence[Text]:
        """The texts as the model gets them, after `messages` and `lower_case` are applied."""
        if self.messages:
            texts = [as_message(text, self.messages) for text in texts]
        return [text.lower() for text in texts] if self.lower_case else texts

    def describe(self) -> list[str]:
        """What was chosen, as lines of a summary."""
        # The scorer comes first, since it checks the task before the weights load.
        method, notes = self.method.name, self.scorer.notes
        if "reduction" in self.method.options:
            end = "with" if self.options.end_token else "without"
            method += f" ({self.options.reduction} log-probability, {end} the end token)"
        how = [f"language: {self.language}"] if self.language else []
        if self.reads_prompts:
            how += [
                f"method: {'auto, on ' * (self.options.method == AUTO)}{method}",
                *self.wording(),
            ]
        return [*self.model.describe(), *details(how), *notes]

    def wording(self) -> list[str]:
        """The templates and words, as lines of a summary."""
        by_class = self.prompts.verbalizer.as_mapping().items()
        words = [name if own == [name] else f"{name}={'|'.join(own)}" for name, own in by_class]
        shown = _WORDS_SHOWN if len(words) > _MANY_CLASSES else len(words)
        return [
            *(f"template: {template}" for template in self.prompts.templates),
            f"words: {listed(words, most=shown)}",
        ]
