"""A linear classifier on the sources' scores and states, and on the texts' character n-grams."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.scores import Evidence, Scores
from promptjax.decisions.calibration import normalise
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


class Gate(NamedTuple):
    """Adds to the sources' scores of `other`, to give the log odds that a text fits no class.

    Attributes:
      centres: A vector for each class, to multiply with the first source's states. The products
        count by the probabilities of their classes.
      by_confidence: The weight of the highest of those probabilities.
      offsets: Added to the log-probabilities at the end, to give the shares that the user knows.
    """

    state_weights: Float[np.ndarray, " feature"]
    ngram_weights: Float[np.ndarray, " bucket"]
    centres: Float[np.ndarray, "first_feature proper_class"]
    by_confidence: Float[np.ndarray, "1"]
    bias: Float[np.ndarray, "1"]
    offsets: Float[np.ndarray, " class"]


def gated_logits(
    among: Float[np.ndarray, "text proper_class"], odds: Float[np.ndarray, " text"], other: int
) -> Float[np.ndarray, "text class"]:
    """The logits of all classes, from those `among` the ordinary ones and the `odds` of `other`."""
    return np.insert(normalise(among), other, odds, axis=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear:
    """A linear classifier. It reads the first sources of the evidence, one for each filling.

    Attributes:
      ngram_weights: The weights of the character n-grams. Empty unless it has learnt from labels.
      other: The class for texts that fit no class, if there is one.
      gate: What gives that class its logit, where a text has one class.
    """

    fillings: Sequence[Filling]
    score_weights: Float[np.ndarray, "sources*class class"]
    state_weights: Float[np.ndarray, "feature class"]
    ngram_weights: Float[np.ndarray, "bucket class"]
    bias: Float[np.ndarray, " class"]
    other: int | None = None
    gate: Gate | None = None

    @property
    def source_count(self) -> int:
        return len(self.fillings)

    def logits(self, evidence: Evidence, texts: Sequence[Text]) -> Float[np.ndarray, "text class"]:
        read = list(evidence.values())[: self.source_count]
        filled = [fill(each, self.other) for fill, each in zip(self.fillings, read, strict=True)]
        states, gate = np.hstack(list(map(stacked_states, read))), self.gate
        has_ngrams = len(self.ngram_weights) or (gate and len(gate.ngram_weights))
        ngrams = character_ngrams(texts) if has_ngrams else states[:, :0]

        def learnt(part: Linear | Gate) -> np.ndarray:
            by_ngrams = ngrams[:, : len(part.ngram_weights)] @ part.ngram_weights
            return states @ part.state_weights + by_ngrams + part.bias

        logits = np.hstack(filled) @ self.score_weights + learnt(self)
        if gate is None or self.other is None:
            return logits
        logits = np.delete(logits, self.other, axis=1)
        among = np.exp(normalise(logits))
        odds = sum((each[:, self.other] for each in filled), learnt(gate))
        odds += (states[:, : len(gate.centres)] @ gate.centres * among).sum(1)
        odds += gate.by_confidence * among.max(1)
        return gated_logits(logits, odds, self.other) + gate.offsets

    def shifted(self, offsets: Float[np.ndarray, " class"]) -> "Linear":
        if self.gate:
            gate = self.gate._replace(offsets=self.gate.offsets + offsets)
            return dataclasses.replace(self, gate=gate)
        return dataclasses.replace(self, bias=self.bias + offsets)

    def with_blank_class(self, other: int | None) -> "Linear":
        """A copy with a class inserted at `other`, with zero weights and a logit of zero."""
        if other is None:
            return self
        classes = len(self.bias)
        rows = other + classes * np.arange(self.source_count)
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
        del arrays["gate"]
        if self.gate:
            arrays |= {f"other.{name}": array for name, array in self.gate._asdict().items()}
        return {prefix + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], prefix: str = "") -> "Linear":
        names = [field.name for field in dataclasses.fields(cls) if field.name != "gate"]
        own, gate = {name: arrays[prefix + name] for name in names}, None
        if f"{prefix}other.bias" in arrays:
            gate = Gate._make(arrays[f"{prefix}other.{name}"] for name in Gate._fields)
        fillings = list(map(Filling._make, own.pop("fillings").tolist()))
        other = next(iter(own.pop("other").tolist()), None)
        return cls(fillings=fillings, other=other, gate=gate, **own)


def stacked_states(scores: Scores) -> Float[np.ndarray, "text feature"]:
    """The templates' states side by side. Some methods have none, and so no features."""
    if scores.states is None:
        return np.zeros((len(scores), 0), np.float32)
    return np.hstack(list(scores.states))
