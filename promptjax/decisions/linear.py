"""A linear classifier on the sources' scores and states, and on the texts' character n-grams."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.scores import Evidence, Scores
from promptjax.decisions.ngrams import character_ngrams


class Filling(NamedTuple):
    """Gives every class one score from a source, also the classes that it has not scored.

    Attributes:
      unasked, worst: A class that is off a text's shortlist scores `unasked`, plus `worst` times
        the lowest score on that list.
      other, best, word: The class for texts that fit no class scores `other`, plus `best` times
        the highest score of any class, plus `word` times the score of its own word.
    """

    unasked: float = 0.0
    worst: float = 0.0
    other: float = 0.0
    best: float = 0.0
    word: float = 0.0

    def __call__(self, scores: Scores, other: int | None) -> Float[np.ndarray, "text class"]:
        """From the mean over templates. A text that the source has not read stays NaN."""
        mean = scores.raw.mean(0)
        proper = mean if other is None else np.delete(mean, other, axis=1)
        lowest = np.fmin.reduce(proper, axis=1, keepdims=True)
        filled = np.where(np.isnan(mean), self.unasked + self.worst * lowest, mean)
        if other is not None:
            best, word = np.fmax.reduce(proper, axis=1), np.nan_to_num(mean[:, other])
            filled[:, other] = self.other + self.best * best + self.word * word
        return filled


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear:
    """It reads the first sources of the evidence, one for each filling, side by side.

    Attributes:
      ngram_weights: They have no rows unless it has learnt from labels.
      other: The class for texts that fit no class, if there is one.
    """

    fillings: Sequence[Filling]
    score_weights: Float[np.ndarray, "sources*class class"]
    state_weights: Float[np.ndarray, "feature class"]
    ngram_weights: Float[np.ndarray, "bucket class"]
    bias: Float[np.ndarray, " class"]
    other: int | None = None

    def logits(self, evidence: Evidence, texts: Sequence[Text]) -> Float[np.ndarray, "text class"]:
        read = list(evidence.values())[: len(self.fillings)]
        filled = [fill(each, self.other) for fill, each in zip(self.fillings, read, strict=True)]
        logits = np.hstack(filled) @ self.score_weights + self.bias
        logits += np.hstack(list(map(stacked_states, read))) @ self.state_weights
        if len(self.ngram_weights):
            logits += character_ngrams(texts) @ self.ngram_weights
        return logits

    def with_blank_class(self, other: int | None) -> "Linear":
        """With one more class, `other`, whose scores have no weight and whose logit is zero."""
        if other is None:
            return self
        classes = len(self.bias)
        rows = other + classes * np.arange(len(self.fillings))
        return Linear(
            fillings=self.fillings,
            score_weights=np.insert(np.insert(self.score_weights, rows, 0, 0), other, 0, 1),
            state_weights=np.insert(self.state_weights, other, 0, 1),
            ngram_weights=np.insert(self.ngram_weights, other, 0, 1),
            bias=np.insert(self.bias, other, 0),
            other=other,
        )

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """All its numbers, under the names that saved classifiers have for them."""
        arrays = vars(self) | {
            "fillings": np.array(self.fillings),
            "other": np.array([] if self.other is None else [self.other], int),
        }
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], prefix: str = "") -> "Linear":
        own = {field.name: arrays[prefix + field.name] for field in dataclasses.fields(cls)}
        fillings = list(map(Filling._make, own.pop("fillings").tolist()))
        other = next(iter(own.pop("other").tolist()), None)
        return cls(fillings=fillings, other=other, **own)


def stacked_states(scores: Scores) -> Float[np.ndarray, "text feature"]:
    """The templates' states side by side. Some methods have none, and so no features."""
    if scores.states is None:
        return np.zeros((len(scores), 0), np.float32)
    return np.hstack(list(scores.states))
