"""Lets any scorer read a long text in windows, and pools what it says of them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, silent
from promptjax.core.scores import Scores
from promptjax.engines.cutting import windows
from promptjax.models.tokenizer import Tokenizer


class Windowed:
    def __init__(self, scorer: Any, tokenizer: Tokenizer, *, most: int, best: bool) -> None:
        """With `best`, a class scores as in its best window, and else by the mean of them."""
        self._scorer, self._tokenizer, self._most, self._best = scorer, tokenizer, most, best
        self.limit, self.notes = scorer.limit, scorer.notes

    def __call__(
        self,
        texts: Sequence[Text],
        progress: Progress = silent,
        *wanted: Bool[np.ndarray, "text class"],
    ) -> Scores:
        divided = windows(texts, self._tokenizer, limit=self.limit, most=self._most)
        counts = np.array([len(own) for own, _ in divided], int)
        pieces = [piece for own, _ in divided for piece in own]
        scores = self._scorer(pieces, progress, *(each.repeat(counts, 0) for each in wanted))
        if len(pieces) == len(texts):
            return dataclasses.replace(scores, windowed=counts > 1)

        starts = np.cumsum(counts) - counts
        # A window of nothing but white space has no scores, and does not count.
        read = np.add.reduceat(scores.present.astype(int), starts)[:, None]

        def mean(
            values: Float[np.ndarray, "template window last"],
        ) -> Float[np.ndarray, "template text last"]:
            sums = np.add.reduceat(np.where(scores.present[:, None], values, 0), starts, axis=1)
            return np.where(read, sums / np.maximum(read, 1), np.nan).astype(values.dtype)

        skipped = np.array([skipped for _, skipped in divided])
        return Scores(
            raw=np.fmax.reduceat(scores.raw, starts, axis=1) if self._best else mean(scores.raw),
            shortened=skipped | np.logical_or.reduceat(scores.shortened, starts),
            states=None if scores.states is None else mean(scores.states),
            windowed=counts > 1,
        )
