"""What the models of `auto` say of a sample of texts, for finding their classes."""

import collections
import dataclasses
import functools
import itertools
import random
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from promptjax.auto.plan import EFFORTS, planned_models
from promptjax.auto.prompts import Meaning
from promptjax.auto.sources import source_for
from promptjax.core.inputs import Text
from promptjax.core.progress import bar
from promptjax.core.scores import Scores
from promptjax.errors import PromptjaxError
from promptjax.methods.registry import METHODS
from promptjax.pipeline.cache import Wanted
from promptjax.pipeline.options import Options
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.source import Source, open_model
from promptjax.prompts.language import detect_language
from promptjax.prompts.replies import split_reply
from promptjax.prompts.task import Prompts

# A text's start shows what it is about. So many characters in all take about a minute on a laptop.
_CHARACTERS, _ALL_CHARACTERS = 600, 700_000


def draw(texts: Sequence[Text], *, seed: int) -> collections.Counter[str]:
    """The starts of as many texts as there is time for, each with how often it was drawn."""
    counts, size = collections.Counter[str](), 0
    for text in random.Random(seed).sample(texts, len(texts)):
        split = split_reply(text)
        if start := str(split.reply if split else text).strip()[:_CHARACTERS]:
            size += len(start) * (start not in counts)
            if size > _ALL_CHARACTERS:
                break
            counts[start] += 1
    return counts


class Reader:
    """Asks an embedder, and on demand an entailment model, about texts and the `known` classes."""

    def __init__(
        self, options: Options, known: Prompts, texts: Sequence[str], *, bars: bool
    ) -> None:
        effort, self._bars = EFFORTS[options.effort], bars
        # The same lengths as `auto` uses, so that its next run finds the vectors in the cache.
        self._options = dataclasses.replace(
            options, max_length=effort.tokens, windows=effort.windows
        )
        self._meaning = Meaning(known, detect_language(texts), "general")
        self._models = planned_models(self._meaning, options.effort)
        named = [open_model(name, options) for name in options.models]
        self._named = {"embedding" if m.has_head("sentence") else "nli": m for m in named}
        if named and ("embedding" not in self._named or len(self._named) < len(named)):
            raise PromptjaxError(
                "To find classes, `model` must be an embedder, such as "
                f"{METHODS['embedding'].models['en']}, and a second one an entailment model."
            )
        self.embedder = self._source("embedding")
        self._panel = Panel([self.embedder])

    @property
    def can_entail(self) -> bool:
        return not self._named or "nli" in self._named

    def describe(self, *, entails: bool) -> list[str]:
        """The models, as lines of a summary."""
        others = [self._entailment.model] if entails and self.can_entail else []
        return self.embedder.model.describe(*others)

    def embedded(self, texts: Sequence[str], *, title: str) -> Scores:
        with bar(title, len(texts), show=self._bars) as progress:
            return self._panel.ask("embedding", texts, progress)

    def vectors(
        self, phrases: Sequence[Sequence[str]]
    ) -> dict[str, Float[np.ndarray, " features"]]:
        distinct = list(dict.fromkeys(itertools.chain(*phrases)))
        states = self.embedded(distinct, title="naming").states
        assert states is not None
        return dict(zip(distinct, np.nan_to_num(states[0]), strict=True))

    def entailed(self, texts: Sequence[str], wanted: Wanted) -> Float[np.ndarray, "text class"]:
        """The log odds that each text is of a `wanted` class."""
        with bar("comparing", len(texts), show=self._bars) as progress:
            return Panel([self._entailment]).ask("nli", texts, progress, wanted).raw.mean(0)

    @functools.cached_property
    def _entailment(self) -> Source:
        source = self._source("nli")
        source.scorer([])  # It loads the weights with their head.
        return source

    def _source(self, method: str) -> Source:
        model = self._named.get(method) or open_model(self._models[method], self._options)
        return source_for(self._options, model, self._meaning, METHODS[method], most=1)
