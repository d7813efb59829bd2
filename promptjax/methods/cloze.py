"""Cloze: a masked model fills the template's label slot."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.core.ragged import Ragged, Tokens
from promptjax.core.scores import Scores
from promptjax.engines.encoder import Rows, read_states, run_encoder
from promptjax.engines.texts import Texts
from promptjax.engines.vocabulary import log_probabilities
from promptjax.models.backbone import Backbone
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.rendering import Frame, text_limit
from promptjax.prompts.task import Prompts

_Shared = tuple[Int[Array, ""], Int[Array, " candidates"]]


def fill_masks_with_states(
    model: Backbone, rows: Rows, shared: _Shared
) -> tuple[Float[Array, "rows reads candidates"], Float[Array, "rows reads features"]]:
    used, candidates = shared
    states = read_states(model, rows)
    targets = jnp.broadcast_to(candidates, (*rows.reads.shape, len(candidates)))
    return log_probabilities(model, states, targets, used=used), states


def fill_masks(
    model: Backbone, rows: Rows, shared: _Shared
) -> tuple[Float[Array, "rows reads candidates"], None]:
    return fill_masks_with_states(model, rows, shared)[0], None


class Cloze:
    """Scores a word by the mean log-probability of its tokens, at as many masks.

    The words of one template that have equally many tokens share a forward pass.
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
        """With `keep_states`, the scores hold each template's state at its fewest masks."""
        model.require_kind("masked", "The cloze method")
        self._tokenizer = tokenizer = model.tokenizer
        self._verbalizer, self._mask = prompts.verbalizer, tokenizer.control("mask")
        self.frames = [
            Frame.of(template, prompts.verbalizer, tokenizer).enclosed(tokenizer, model.soft_prompt)
            for template in prompts.templates
        ]
        overhead = max(frame.overhead for frame in self.frames)
        self.limit = text_limit(max_length, context=model.config.context, overhead=overhead)
        self._candidates = np.unique([t for f in self.frames for word in f.words for t in word])
        self._one_mask = prompts.one_mask
        for frame in self.frames if self._one_mask else ():
            bags = [tuple(sorted(word)) for word in frame.words]
            prompts.verbalizer.require_distinct(bags, "differ only in order, which auto ignores")
        self._passes = [
            (number, masks)
            for number, frame in enumerate(self.frames)
            for masks in sorted(set(map(self._masks, frame.words)), reverse=True)
        ]
        self._features = model.config.features if keep_states else None
        model.require_head("words", "The cloze method")
        self._runner = model.runner("words")

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        forms = (form for frame in self.frames for form in frame.forms)
        tokens = Texts(texts, self._tokenizer, limit=self.limit, forms=forms)
        shape = (len(self.frames), len(tokens))
        by_word = np.empty((*shape, len(self._verbalizer.flat_words)))
        states = None if self._features is None else np.empty((*shape, self._features), np.float32)
        if not tokens:
            return tokens.scores(self._verbalizer.pool(by_word), states)

        frames = ((self.frames[number], masks) for number, masks in self._passes)
        filled = [f.fill(tokens.ids, [self._mask] * masks) for f, masks in frames]
        ids, reads = map(Ragged.stack, zip(*filled, strict=True))
        all_scores, all_states = run_encoder(
            self._runner,
            fill_masks if states is None else fill_masks_with_states,
            ids=ids,
            reads=reads,
            shared=self._candidates.astype(np.int32),
            progress=progress,
        )

        stop = 0
        for number, masks in self._passes:
            start, stop = stop, stop + len(tokens) * masks
            scores = all_scores[start:stop].reshape(len(tokens), masks, -1)
            for index, word in enumerate(self.frames[number].words):
                if self._masks(word) == masks:
                    places = np.arange(len(word)) % masks, np.searchsorted(self._candidates, word)
                    by_word[number, :, index] = scores[:, *places].mean(-1)
            if states is not None:  # The pass with the fewest masks comes last, and stays.
                by_mask = all_states[start:stop].reshape(len(tokens), masks, -1)
                states[number] = by_mask.mean(1) if masks > 1 else by_mask[:, 0]
        pool = self._verbalizer.average if self._one_mask else self._verbalizer.pool
        return tokens.scores(pool(by_word), states)

    def _masks(self, word: Tokens) -> int:
        return 1 if self._one_mask else len(word)
