"""A linear classifier on the sources' states and scores."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from promptjax.core.scores import Evidence, Scores

# What makes one number for each class of a source's scores. By default it is `mean_scores`.
Read = Callable[[Scores], Float[np.ndarray, "text class"]]
_STORED_NAMES = ("state_weights", "score_weights", "bias")


@dataclasses.dataclass(frozen=True)
class Linear:
    """Its inputs are those of every source side by side, in the order of the evidence."""

    state_weights: Float[np.ndarray, "feature class"]
    score_weights: Float[np.ndarray, "sources*class class"]
    bias: Float[np.ndarray, " class"]

    def logits(
        self, evidence: Evidence, read: Read | None = None
    ) -> Float[np.ndarray, "text class"]:
        states = np.hstack([stacked_states(scores) for scores in evidence.values()])
        means = np.hstack([(read or mean_scores)(scores) for scores in evidence.values()])
        return states @ self.state_weights + self.bias + means @ self.score_weights

    def shifted(self, offsets: Float[np.ndarray, " class"]) -> "Linear":
        return dataclasses.replace(self, bias=self.bias + offsets)

    def scaled(self, factors: Float[np.ndarray, " class"]) -> "Linear":
        return Linear(*(factors * array for array in vars(self).values()))

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        values = (self.state_weights, self.score_weights, self.bias)
        return {prefix + name: value for name, value in zip(_STORED_NAMES, values, strict=True)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], prefix: str = "") -> "Linear":
        return cls(*(arrays[prefix + name] for name in _STORED_NAMES))

    @classmethod
    def weighted_sum(
        cls, parts: Sequence["Linear"], weights: Float[np.ndarray, " part"]
    ) -> "Linear":
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.tensordot(weights, arrays, 1) for arrays in by_field))


def mean_scores(scores: Scores) -> Float[np.ndarray, "text class"]:
    """The mean over templates, centred over classes.

    A class that was left off a text's shortlist scores as the worst one on it.
    """
    mean = scores.raw.mean(0)
    mean = np.where(np.isnan(mean), np.fmin.reduce(mean, axis=-1, keepdims=True), mean)
    return mean - mean.mean(-1, keepdims=True)


def stacked_states(scores: Scores) -> Float[np.ndarray, "text feature"]:
    """The templates' states side by side. Some methods have none, and so no features."""
    if scores.states is None:
        return np.zeros((len(scores), 0), np.float32)
    return np.hstack(list(scores.states))
