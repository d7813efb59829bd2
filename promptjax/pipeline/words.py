"""The cheapest evidence: the mean vector of a text's tokens, from a model's table of them."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy  # It loads each of its parts on first use, and most jobs use none.
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.scores import Scores
from promptjax.models.tokenizer import Encoded
from promptjax.pipeline.source import Source
from promptjax.prompts.replies import likely_judged
from promptjax.runtime.devices import fetch

# What a token weighs that every text has.
_LEAST_WEIGHT = 0.3


class Words:
    """Reads as much of a text as its `source` does, and runs no layer of its model."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def weights_for(self, texts: Sequence[Text]) -> Float[np.ndarray, " vocabulary"]:
        """A token counts the more, the fewer of these texts have it."""
        having = (self._counts(self._encoded(texts)) > 0).sum(0)
        return (np.log((len(texts) + 1) / (having + 1)) + _LEAST_WEIGHT).astype(np.float32)

    def __call__(self, texts: Sequence[Text], weights: Float[np.ndarray, " vocabulary"]) -> Scores:
        """The states are the vectors, with a length of one. The scores favour no class."""
        encoded = self._encoded(texts)
        used = np.unique(encoded.ids.values)
        rows = self._table[used].astype(np.float32) * weights[used, None]
        sums = self._counts(encoded)[:, used] @ rows
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        lengths[lengths == 0] = np.nan
        raw = np.zeros((1, len(texts), len(self._source.classes))) * lengths
        return Scores(raw, encoded.shortened, (sums / lengths)[None])

    @functools.cached_property
    def _table(self) -> Float[np.ndarray, "vocabulary feature"]:
        return fetch(self._source.model.runner().model.tokens.embedding[...])

    def _encoded(self, texts: Sequence[Text]) -> Encoded:
        source = self._source
        strings = [str(text).strip() for text in source.as_read(list(map(likely_judged, texts)))]
        limit = source.scorer.limit * (source.options.windows or 1)
        return source.model.tokenizer.encode(strings, limit=limit)

    def _counts(self, encoded: Encoded) -> "scipy.sparse.csr_array":
        ids, vocabulary = encoded.ids, self._source.model.config.vocabulary
        ones = np.ones(len(ids.values), np.float32)
        return scipy.sparse.csr_array((ones, (ids.owners, ids.values)), (len(ids), vocabulary))
