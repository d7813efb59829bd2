"""Embedding: how alike are the vectors of the text and of the template's statement?"""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.core.ragged import Ragged
from promptjax.core.scores import Scores
from promptjax.engines.encoder import run_encoder
from promptjax.engines.pooling import pooling_program
from promptjax.engines.texts import Texts, require_finite
from promptjax.methods.statements import read_statements, unknown_token_notes
from promptjax.models.language_model import LanguageModel
from promptjax.prompts.rendering import text_limit
from promptjax.prompts.task import Prompts


class Embedding:
    """Scores a class by the mean cosine between the text and its words' statements."""

    def __init__(
        self,
        model: LanguageModel,
        prompts: Prompts,
        *,
        max_length: int | None = None,
        keep_states: bool = False,
    ) -> None:
        """With `keep_states`, the scores hold each text's vector, as if for one template."""
        self._modules = modules = model.sentence_modules
        self._tokenizer = tokenizer = model.tokenizer
        self._prompts, self._keep_states = prompts, keep_states
        self._layout = tokenizer.layout(pair=False)
        longest = int(min(modules.longest or tokenizer.longest, model.config.context))
        self._room = longest - self._layout.overhead
        # A space at the end of a prefix belongs to the word after it.
        self._prefix_length = len(tokenizer.piece(self._cased(modules.text_prefix).rstrip(" ")))
        overhead = self._layout.overhead + self._prefix_length
        self.limit = text_limit(max_length, context=longest, overhead=overhead)
        self._statements = read_statements(prompts, self._statement_ids, method="embedding")
        words = list(map(self._cased, prompts.verbalizer.flat_words))
        self.notes = unknown_token_notes(words, tokenizer)
        if full := sum(len(statement) == self._room for statement in self._statements):
            self.notes.append(
                f"The model reads only the first {longest} tokens of {full} of the statements."
            )
        self._runner = model.runner()

    def __call__(self, texts: Sequence[Text], progress: Progress = silent) -> Scores:
        tokens, vectors = self._read(texts, progress)
        return tokens.scores(self.cosines(vectors), vectors[None] if self._keep_states else None)

    def cosines(
        self, vectors: Float[np.ndarray, "text features"]
    ) -> Float[np.ndarray, "template text class"]:
        verbalizer = self._prompts.verbalizer
        by_word = np.empty((len(self._prompts.templates), 0, len(verbalizer.flat_words)))
        # Without a text, the statements need not be read.
        return verbalizer.average(vectors @ self._word_vectors if len(vectors) else by_word)

    def vectors(
        self, texts: Sequence[Text], progress: Progress = silent
    ) -> tuple[Float[np.ndarray, "text features"], Bool[np.ndarray, " text"]]:
        """Each text's vector, which is NaN for an empty one, and whether it was shortened."""
        tokens, vectors = self._read(texts, progress)
        return tokens.spread(vectors[None])[0], tokens.shortened

    def _read(
        self, texts: Sequence[Text], progress: Progress
    ) -> tuple[Texts, Float[np.ndarray, "present features"]]:
        prefix = self._cased(self._modules.text_prefix)
        tokens = Texts(
            [text.lower() for text in texts] if self._modules.lower_case else texts,
            self._tokenizer,
            limit=self._prefix_length + self.limit,
            forms=[prefix],
        )
        return tokens, self._encode(tokens.ids[prefix], prefix, progress)

    @functools.cached_property
    def _word_vectors(self) -> Float[np.ndarray, "template features word"]:
        vectors = self._encode(Ragged.of(self._statements), self._modules.statement_prefix)
        shape = (len(self._prompts.templates), -1, self._modules.features)
        # In float64, a product does not depend on how many texts share it.
        return vectors.astype(np.float64).reshape(shape).swapaxes(1, 2)

    def _cased(self, text: str) -> str:
        return text.lower() if self._modules.lower_case else text

    def _statement_ids(self, statements: Sequence[str]) -> Ragged:
        whole = [self._cased(self._modules.statement_prefix + each.strip()) for each in statements]
        return self._tokenizer.encode(whole, limit=self._room).ids

    def _encode(
        self, tokens: Ragged, prefix: str, progress: Progress = silent
    ) -> Float[np.ndarray, "sequence features"]:
        """The vectors of `tokens`, which start with those of `prefix`."""
        if not len(tokens):
            return np.empty((0, self._modules.features), np.float32)
        ids, _ = self._layout.join(tokens)
        skipped = 0
        if prefix and not self._modules.pool_prefix:
            skipped = len(self._layout.controls[0] + self._tokenizer.piece(self._cased(prefix)))
        first_pooled = Ragged(np.minimum(skipped, ids.lengths - 1), np.ones_like(ids.lengths))
        program = pooling_program(self._modules.pooling)
        pooled = run_encoder(self._runner, program, ids=ids, reads=first_pooled, progress=progress)
        require_finite(pooled)
        return self._modules.finish(pooled)
