"""How the two texts of a pair are related, by an entailment model or by an embedder.

A relation scores by its lead over `neither`, which scores zero.
"""

from collections.abc import Sequence
from typing import cast

import jax
import numpy as np
from jaxtyping import Array, Float

from promptjax.core.inputs import PAIR_ALONE, TEXT_ALONE, Text, in_form
from promptjax.core.progress import Progress, part, silent
from promptjax.core.ragged import Ragged
from promptjax.core.scores import Scores
from promptjax.engines.encoder import Rows, run_encoder
from promptjax.engines.pooling import pooled_states
from promptjax.engines.texts import Texts
from promptjax.errors import PromptjaxError
from promptjax.methods.embedding import Embedding
from promptjax.methods.registry import THREE_WAY_ENTAILMENT
from promptjax.models.backbone import Backbone
from promptjax.models.encoder_config import EncoderConfig
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.relations import NEITHER, relations_of
from promptjax.prompts.rendering import text_limit
from promptjax.prompts.task import Prompts

# The cosine from which two texts are more likely than not to be so related.
_COSINES = {"same": 0.75, "entails": 0.7, "related": 0.35}


def class_log_probabilities(
    model: Backbone, rows: Rows, _: object
) -> Float[Array, "rows reads class"]:
    pooled = pooled_states(model, rows, (model.config.class_pooling,))
    return jax.nn.log_softmax(model.head("entailment", pooled))


class EntailedRelation:
    """The text is the premise and its pair the hypothesis.

    `same` is the mean of the log odds in both directions, and `related` the higher of the two.
    """

    notes: Sequence[str] = ()

    def __init__(
        self,
        model: LanguageModel,
        prompts: Prompts,
        *,
        max_length: int | None = None,
        keep_states: bool = False,
    ) -> None:
        """With `keep_states`, the scores hold the log odds of each direction that was run."""
        self._relations = _relations(prompts, optional=keep_states)
        self._model, self._keep_states = model, keep_states
        self._layout = model.tokenizer.layout(pair=True)
        overhead = self._layout.overhead
        self.limit = text_limit(max_length, context=model.config.context, overhead=overhead)
        model.require_head("entailment", "The nli method")
        config = cast(EncoderConfig, model.config)
        self._outputs = {"entails": cast(int, config.entailment)}
        if "contradicts" in self._relations:
            if config.contradiction is None:
                raise PromptjaxError(
                    f"{model.checkpoint.name} does not tell contradiction from neutral. Choose a "
                    f"`model` that does, such as {THREE_WAY_ENTAILMENT}."
                )
            self._outputs["contradicts"] = config.contradiction
        one_way = {"entails", "contradicts"} >= set(self._relations) - {NEITHER} > set()
        self._directions = 1 if one_way else 2
        self._runner = model.runner("entailment")

    def __call__(self, texts: Sequence[Text], progress: Progress = silent, *_: object) -> Scores:
        forms = (TEXT_ALONE, PAIR_ALONE)
        tokens = Texts(texts, self._model.tokenizer, limit=self.limit, forms=forms)
        odds = np.zeros((self._directions, len(tokens), len(self._outputs)))
        if tokens:
            sides = [tokens.ids[form] for form in forms]
            joined = [self._layout.join(*each) for each in (sides, sides[::-1])[: self._directions]]
            ids, segments = map(Ragged.stack, zip(*joined, strict=True))
            logs = run_encoder(
                self._runner,
                class_log_probabilities,
                ids=ids,
                reads=Ragged.tile([0], len(ids)),
                segments=segments,
                progress=progress,
            )
            named = list(self._outputs.values())
            rest = np.logaddexp.reduce(np.delete(logs, named, axis=1), axis=1, keepdims=True)
            odds = (logs[:, named] - rest).reshape(odds.shape)
        leads = {"same": odds[..., 0].mean(0), "related": odds[..., 0].max(0)}
        leads |= dict(zip(self._outputs, odds[0].T, strict=True))
        raw = np.stack([leads.get(each, np.zeros(len(tokens))) for each in self._relations], 1)
        states = np.hstack(list(odds)).astype(np.float32)
        return tokens.scores(raw[None], states[None] if self._keep_states else None)


class EmbeddedRelation:
    """A relation scores the cosine of the two texts, minus the one at which it starts."""

    notes: Sequence[str] = ()

    def __init__(
        self,
        model: LanguageModel,
        prompts: Prompts,
        *,
        max_length: int | None = None,
        keep_states: bool = False,
    ) -> None:
        """With `keep_states`, the scores hold the cosine."""
        self._relations, self._keep_states = _relations(prompts, optional=keep_states), keep_states
        if "contradicts" in self._relations:
            raise PromptjaxError("An embedder cannot see a contradiction; use `method=nli`.")
        self._embedding = Embedding(model, Prompts(prompts.verbalizer), max_length=max_length)
        self.limit = self._embedding.limit

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        (first, cut), (second, pair_cut) = (
            self._embedding.vectors([in_form(text, form) for text in texts], part(progress, 0.5))
            for form in (TEXT_ALONE, PAIR_ALONE)
        )
        cosines = (first.astype(np.float64) * second).sum(1, keepdims=True)
        raw = [cosines - _COSINES[r] if r in _COSINES else 0 * cosines for r in self._relations]
        states = cosines[None].astype(np.float32) if self._keep_states else None
        return Scores(np.hstack(raw)[None], cut | pair_cut, states)


def _relations(prompts: Prompts, *, optional: bool) -> list[str]:
    """If they are `optional`, words that name none all score zero, and only the states tell."""
    if relations := relations_of(prompts.verbalizer):
        return relations
    if optional:
        return [NEITHER] * len(prompts.verbalizer.classes)
    raise PromptjaxError(
        "For pairs, this method needs classes that name different relations, such as entailment, "
        "neutral and contradiction, or duplicate and not duplicate. Give other names such words, "
        "as in `labels=1=duplicate,0=different`."
    )
