"""The policies that turn probabilities into answers, for one class a text or for several."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from promptjax.core.wording import details, listed

# The classes that each text is given. An empty text has none.
Answers = Bool[np.ndarray, "text class"]


def best_class(probabilities: Float[np.ndarray, "text class"]) -> Int[np.ndarray, " text"]:
    """The number of each text's likeliest class, or -1 for an empty text."""
    return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(1))


@dataclasses.dataclass(frozen=True)
class OneClass:
    """Picks the likeliest class that reaches its threshold, or else the likeliest without one."""

    other: int | None = None
    thresholds: Mapping[int, float] = dataclasses.field(default_factory=dict)

    def __call__(self, probabilities: Float[np.ndarray, "text class"]) -> Answers:
        ranks = probabilities.copy()
        for number, threshold in self.thresholds.items():
            ranks[:, number] += np.where(probabilities[:, number] >= threshold, 2, -2)
        return best_class(ranks)[:, None] == np.arange(probabilities.shape[1])

    def confidence(
        self, probabilities: Float[np.ndarray, "text class"]
    ) -> Float[np.ndarray, " text"]:
        """The probability of each text's answer."""
        return (probabilities * self(probabilities)).sum(1)

    def cuts(self, classes: int) -> Float[np.ndarray, " class"]:
        """Offsets that imitate the thresholds: the highest logit less its offset roughly wins."""
        return _log_odds(np.array([self.thresholds.get(n, 0.5) for n in range(classes)]))

    def describe(self, classes: Sequence[str]) -> list[str]:
        lines = details([] if self.other is None else [f"no class fits: {classes[self.other]}"])
        own = [f"{classes[n]} from {t:.12g}" for n, t in self.thresholds.items()]
        return lines + [f"thresholds: {listed(own)}"] * bool(own)


@dataclasses.dataclass(frozen=True)
class AnyClasses:
    """Every class that reaches its threshold. The class `other` is given where none does."""

    thresholds: Float[np.ndarray, " class"]
    other: int | None = None

    def __call__(self, probabilities: Float[np.ndarray, "text class"]) -> Answers:
        answers = probabilities >= self.thresholds
        if self.other is not None:
            answers[:, self.other] = False
            answers[:, self.other] = ~answers.any(1) & ~np.isnan(probabilities[:, 0])
        return answers

    def confidence(
        self, probabilities: Float[np.ndarray, "text class"]
    ) -> Float[np.ndarray, " text"]:
        """The probability of each text's least sure decision, for a class or against one."""
        each = np.where(self(probabilities), probabilities, 1 - probabilities)
        return (each if self.other is None else np.delete(each, self.other, axis=1)).min(1)

    def cuts(self, classes: int) -> Float[np.ndarray, " class"]:
        """The logit from which each class is given. That of `other` is out of reach."""
        return _log_odds(np.where(np.arange(classes) == self.other, 1, self.thresholds))

    def describe(self, classes: Sequence[str]) -> list[str]:
        own = self.thresholds if self.other is None else np.delete(self.thresholds, self.other)
        span = " to ".join(dict.fromkeys(f"{each:.2f}" for each in (own.min(), own.max())))
        rest = "" if self.other is None else f", or else {classes[self.other]}"
        return details(
            [f"answers: every class from a probability of {span}{rest}; `threshold` moves it"]
        )


def _log_odds(probabilities: Float[np.ndarray, "*any"]) -> Float[np.ndarray, "*any"]:
    return np.log(probabilities + 1e-30) - np.log(1 - probabilities + 1e-30)


Policy = OneClass | AnyClasses
