"""The decision of `auto`: what to ask the costly sources, and how to weigh their evidence."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy  # It loads each of its parts on first use, and most jobs use none.
from jaxtyping import Bool, Float

from promptjax.core.inputs import Text
from promptjax.core.scores import Evidence
from promptjax.core.shape import Shape
from promptjax.decisions.calibration import normalise
from promptjax.decisions.cascade import Cascade
from promptjax.decisions.linear import Filling, Linear
from promptjax.prompts.language import are_foreign


class Shortlist(NamedTuple):
    """Picks each text's `size` likeliest classes for the last source, by all the earlier ones."""

    ranker: Linear
    size: int

    def of(self, evidence: Evidence, texts: Sequence[Text]) -> Bool[np.ndarray, "text class"]:
        logits = self.ranker.logits(evidence, texts)
        if self.ranker.other is not None:
            logits[:, self.ranker.other] = np.nan  # It sorts last.
        return np.argsort(np.argsort(-logits, axis=1, kind="stable"), axis=1) < self.size


@dataclasses.dataclass(frozen=True)
class Weighing:
    """Turns the sources' evidence into probabilities.

    The first source reads every text. The others are asked only what is `wanted`.

    Attributes:
      thresholds: Where a text may have several classes, the probability from which each is best
        given. The class `other` has none, and its probability is that no class applies.
      cascade: The stages that answer easy texts first. They may read one more source.
      foreign: The classifier for texts that are not English. Its source follows those of `linear`.
    """

    linear: Linear
    thresholds: Float[np.ndarray, " proper_class"] | None = None
    shortlist: Shortlist | None = None
    cascade: Cascade | None = None
    foreign: Linear | None = None

    @classmethod
    def of_log_odds(cls, shape: Shape) -> Self:
        """A multi-label decision with one source's scores as logits, and thresholds of 0.5."""
        count = len(shape.proper)
        unchanged = Linear(
            fillings=[Filling()],
            score_weights=np.eye(count),
            state_weights=np.zeros((0, count)),
            ngram_weights=np.zeros((0, count)),
            bias=np.zeros(count),
        )
        return cls(unchanged.with_blank_class(shape.other), np.full(count, 0.5))

    @property
    def sources(self) -> int:
        """How many of the classifier's sources it reads, apart from its cascade."""
        return self.linear.source_count + bool(self.foreign)

    def are_foreign(self, texts: Sequence[Text]) -> Bool[np.ndarray, " text"]:
        """Whether `foreign` answers each text."""
        return are_foreign(texts) if self.foreign else np.zeros(len(texts), bool)

    def wanted(self, earlier: Evidence, texts: Sequence[Text]) -> Bool[np.ndarray, "text class"]:
        """What to ask of the source that comes after the `earlier` ones."""
        wanted = np.ones((len(texts), len(self.linear.bias)), bool)
        if len(earlier) == self.linear.source_count:
            # The next source is the multilingual one, which reads only foreign texts.
            return wanted & are_foreign(texts)[:, None]
        if self.shortlist and len(earlier) == self.shortlist.ranker.source_count:
            wanted = self.shortlist.of(earlier, texts)
        if self.linear.other is not None:
            wanted[:, self.linear.other] = False
        return wanted

    def probabilities(
        self, evidence: Evidence, texts: Sequence[Text]
    ) -> Float[np.ndarray, "text class"]:
        logits = self.linear.logits(evidence, texts)
        if self.foreign:
            name, scores = list(evidence.items())[-1]
            logits[scores.present] = self.foreign.logits({name: scores}, texts)[scores.present]
        return self.from_logits(logits)

    def from_logits(
        self, logits: Float[np.ndarray, "text class"]
    ) -> Float[np.ndarray, "text class"]:
        if self.thresholds is None:
            return np.exp(normalise(logits))
        each = scipy.special.expit(logits)
        if (other := self.linear.other) is not None:
            each[:, other] = (1 - np.delete(each, other, axis=1)).prod(1)
        return each

    def arrays(self) -> dict[str, np.ndarray]:
        """All its numbers, under the names that saved classifiers have for them."""
        arrays = self.linear.arrays()
        if self.thresholds is not None:
            arrays["thresholds"] = self.thresholds
        if self.shortlist:
            arrays |= self.shortlist.ranker.arrays("shortlist.")
            arrays["shortlist.size"] = np.array([self.shortlist.size])
        if self.cascade:
            arrays |= self.cascade.arrays()
        return arrays | (self.foreign.arrays("foreign.") if self.foreign else {})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Weighing":
        def part(name: str) -> Linear | None:
            return Linear.from_arrays(arrays, f"{name}.") if f"{name}.bias" in arrays else None

        ranker, cascade = part("shortlist"), None
        if "cascade.stages" in arrays:
            cascade = Cascade.from_arrays(arrays, multi_label="thresholds" in arrays)
        return Weighing(
            Linear.from_arrays(arrays),
            arrays.get("thresholds"),
            Shortlist(ranker, arrays["shortlist.size"].item()) if ranker else None,
            cascade,
            part("foreign"),
        )
