"""The decision where a text may have any number of classes: each has a probability of its own."""

import dataclasses

import numpy as np
import scipy  # It loads each of its parts on first use, and most jobs use none.
from jaxtyping import Bool, Float

from promptjax.core.scores import Evidence, Scores, without
from promptjax.core.shape import Shape
from promptjax.decisions.committee import Shortlist
from promptjax.decisions.linear import Linear

# The log odds of a class that was left off a text's shortlist.
_UNASKED = -4.5


def absolute_scores(scores: Scores) -> Float[np.ndarray, "text class"]:
    """The mean over templates. Classes do not compete, so it is not centred."""
    mean = scores.raw.mean(0)
    return np.where(np.isnan(mean) & scores.present[:, None], _UNASKED, mean)


@dataclasses.dataclass(frozen=True)
class Tagger:
    """It knows only the classes beside `other`, whose probability is that none of them applies.

    Attributes:
      thresholds: The probability from which each class is best given.
    """

    weighing: Linear
    thresholds: Float[np.ndarray, " class"]
    shortlist: Shortlist | None = None
    other: int | None = None

    @classmethod
    def of_log_odds(cls, shape: Shape) -> "Tagger":
        """That of a named method: its scores as they are, and even odds as the threshold."""
        count = len(shape.proper)
        unchanged = Linear(np.zeros((0, count)), np.eye(count), np.zeros(count))
        return cls(unchanged, np.full(count, 0.5), other=shape.other)

    def wanted(self, earlier: Evidence, *, last: bool) -> Bool[np.ndarray, "text class"]:
        wanted = np.ones((len(next(iter(earlier.values()))), len(self.thresholds)), bool)
        if self.shortlist and last:
            wanted = self.shortlist.of(without(earlier, self.other), absolute_scores)
        return wanted if self.other is None else np.insert(wanted, self.other, False, axis=1)

    def probabilities(self, evidence: Evidence) -> Float[np.ndarray, "text class"]:
        logits = self.weighing.logits(without(evidence, self.other), absolute_scores)
        each = scipy.special.expit(logits)
        return each if self.other is None else np.insert(each, self.other, (1 - each).prod(1), 1)

    def arrays(self) -> dict[str, np.ndarray]:
        """All its numbers, under the names that saved classifiers have for them."""
        arrays = self.weighing.arrays() | {"thresholds": self.thresholds}
        arrays |= self.shortlist.arrays() if self.shortlist else {}
        return arrays | ({} if self.other is None else {"other": np.array([self.other])})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Tagger":
        other = arrays["other"].item() if "other" in arrays else None
        shortlist = Shortlist.from_arrays(arrays)
        return cls(Linear.from_arrays(arrays), arrays["thresholds"], shortlist, other)
