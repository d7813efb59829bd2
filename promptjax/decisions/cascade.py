"""Stages from cheap to costly. Each answers where it is sure, and passes the other texts on."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from promptjax.decisions.linear import Linear

# The source of a stage that runs no model, and only looks up the vectors of a text's tokens.
WORDS = -1
# Added to the doubt of a text in a language that no stage knows, so that it is passed on first.
_FOREIGN = 1e30

_ByText = Float[np.ndarray, "text class"]


class Stage(NamedTuple):
    """A step of a cascade. It reads one more source, and its `head` sees all evidence so far.

    Attributes:
      source: Its index among the classifier's sources, or `WORDS`.
      sharpness: The factor on its logits under which they predict the full classifier's answer.
      threshold: It answers the texts whose doubt is lower.
      passed: The share of all texts that are left after it.
    """

    source: int
    head: Linear
    sharpness: float = 1.0
    threshold: float = -np.inf
    passed: float = 1.0


class Doubt(NamedTuple):
    """Measures the expected cost of the mistakes if a stage answers a text.

    Attributes:
      cuts: The log odds from which each class is given. Without a threshold they are zero.
      costs: What it costs to miss each class. Rare ones cost more.
    """

    cuts: Float[np.ndarray, " class"]
    costs: Float[np.ndarray, " class"]
    multi_label: bool = False

    def odds(self, logits: _ByText, sharpness: float) -> _ByText:
        """For each class, the odds that the full classifier and the `logits` disagree on it."""
        leads = sharpness * (logits - self.cuts)
        if self.multi_label:
            return np.exp(-np.abs(leads))
        is_answer = leads.argmax(1)[:, None] == np.arange(leads.shape[1])
        return np.exp(leads - leads.max(1, keepdims=True)) * ~is_answer

    def __call__(
        self, logits: _ByText, sharpness: float, is_foreign: Bool[np.ndarray, " text"]
    ) -> Float[np.ndarray, " text"]:
        """Each text's doubt. A text that the stage could not read gets NaN, and is passed on."""
        return self.odds(logits, sharpness) @ self.costs + _FOREIGN * is_foreign


@dataclasses.dataclass(frozen=True)
class Cascade:
    """The stages in order. `token_weights` say how much each token counts in the `WORDS` stage."""

    stages: Sequence[Stage]
    doubt: Doubt
    token_weights: Float[np.ndarray, " vocabulary"]

    def reach(self, source: int) -> float:
        """The share of all texts that a source reads."""
        before = [1.0, *(stage.passed for stage in self.stages)]
        sources = [stage.source for stage in self.stages]
        return before[sources.index(source) if source in sources else -1]

    def arrays(self) -> dict[str, np.ndarray]:
        """All its numbers, under the names that saved classifiers have for them."""
        arrays = {
            "cascade.stages": np.array([[each.source, *each[2:]] for each in self.stages], float),
            "cascade.cuts": self.doubt.cuts,
            "cascade.costs": self.doubt.costs,
            "cascade.token_weights": self.token_weights,
        }
        for number, stage in enumerate(self.stages):
            arrays |= stage.head.arrays(f"cascade.{number}.")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], *, multi_label: bool) -> "Cascade":
        stages = [
            Stage(int(source), Linear.from_arrays(arrays, f"cascade.{number}."), *rest)
            for number, (source, *rest) in enumerate(arrays["cascade.stages"].tolist())
        ]
        doubt = Doubt(arrays["cascade.cuts"], arrays["cascade.costs"], multi_label)
        return cls(stages, doubt, arrays["cascade.token_weights"])
