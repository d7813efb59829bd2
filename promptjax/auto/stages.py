"""The ways to line up cheap sources as the stages of a cascade, each with its heads. All NumPy."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from promptjax.auto.heads import fit_head
from promptjax.auto.thresholds import Trial, costs_for, sharpness_for
from promptjax.core.scores import Scores
from promptjax.decisions.cascade import WORDS, Doubt, Stage
from promptjax.decisions.policy import Policy
from promptjax.decisions.weighing import Weighing

# Every order of the first so many cheap sources is tried. Further ones do not become stages.
_MOST_ORDERED = 3

_ByText = Float[np.ndarray, "text class"]


class Answered(NamedTuple):
    """Texts that the cheap sources have read, and the full classifier has answered.

    Attributes:
      evidence, work: Each source's scores and cost, by its index among the classifier's sources.
        `work` also has the sources that cannot be stages.
      is_foreign: Whether the full classifier answers each text by its multilingual source.
    """

    evidence: Mapping[int, Scores]
    work: Mapping[int, Float[np.ndarray, " text"]]
    probabilities: _ByText
    is_foreign: Bool[np.ndarray, " text"]

    def take(self, rows: np.ndarray) -> "Answered":
        evidence = {index: scores.take(rows) for index, scores in self.evidence.items()}
        work = {index: each[rows] for index, each in self.work.items()}
        return Answered(evidence, work, self.probabilities[rows], self.is_foreign[rows])


@dataclasses.dataclass(frozen=True)
class Candidate:
    """Stages without thresholds, and their trial on the texts that they have learnt from."""

    stages: Sequence[Stage]
    trial: Trial


@dataclasses.dataclass(frozen=True)
class Teaching:
    """Teaches stages to answer as the `full` classifier does under its `policy`.

    Attributes:
      labels: The labels of the first `answered` texts. The trials leave these texts out.
      extra: The index of a source that the full classifier does not read, if there is one.
    """

    full: Weighing
    policy: Policy
    answered: Answered
    labels: Float[np.ndarray, "label class"]
    extra: int | None = None

    @functools.cached_property
    def doubt(self) -> Doubt:
        truth = self.policy(self.answered.probabilities[len(self.labels) :])
        cuts = self.policy.cuts(truth.shape[1])
        return Doubt(cuts, costs_for(truth), self.full.thresholds is not None)

    def candidates(self) -> Iterator[Candidate]:
        """Each order of the cheap sources as stages, with and without the `extra` source."""
        own = [index for index in self.answered.evidence if index not in (WORDS, self.extra)]
        for order in itertools.permutations(own[:_MOST_ORDERED]):
            # A stage that has read every source would only copy the full classifier.
            is_all = len(order) == len(self.answered.work.keys() - {WORDS, self.extra})
            for extra in [()] if self.extra is None else [(), (self.extra,)]:
                indices = (WORDS, *extra, *order[: len(order) - is_all])
                so_far = (indices[:count] for count in range(1, len(indices) + 1))
                stages, logits = zip(*map(self._stage, so_far), strict=True)
                yield Candidate(
                    stages, self._trial(stages, logits, self.answered, len(self.labels))
                )

    def trial(self, stages: Sequence[Stage], seen: Answered) -> Trial:
        """Tries the stages on texts that they have not learnt from."""
        read, logits = dict[str, Scores](), []
        for stage in stages:
            read[str(stage.source)] = seen.evidence[stage.source]
            logits.append(stage.head.logits(read, ()))
        return self._trial(stages, logits, seen, 0)

    @functools.cached_property
    def _stages(self) -> dict[tuple[int, ...], tuple[Stage, _ByText]]:
        return {}

    def _stage(self, indices: tuple[int, ...]) -> tuple[Stage, _ByText]:
        """The stage that has read these sources, and its held-out logits for `answered`."""
        if indices not in self._stages:
            known, said = len(self.labels), self.answered.probabilities
            lessons = np.r_[(said[:known] + self.labels) / 2, said[known:]]
            evidence = {str(index): self.answered.evidence[index] for index in indices}
            head, logits = fit_head(evidence, lessons, multi_label=self.doubt.multi_label)
            differs = (self.policy(self.full.from_logits(logits)) != self.policy(said)).any(1)
            sharpness = sharpness_for(self.doubt, logits[known:], differs[known:])
            self._stages[indices] = Stage(indices[-1], head, sharpness), logits
        return self._stages[indices]

    def _trial(
        self, stages: Sequence[Stage], logits: Sequence[_ByText], seen: Answered, first: int
    ) -> Trial:
        by_stage = list(zip(stages, logits, strict=True))
        odds = np.array([self.doubt.odds(own, stage.sharpness) for stage, own in by_stage])
        doubts = np.array([self.doubt(own, s.sharpness, seen.is_foreign) for s, own in by_stage])
        answers = np.array([self.policy(self.full.from_logits(own)) for own in logits])
        indices = [stage.source for stage in stages]
        rest = sum(each for n, each in seen.work.items() if n not in (*indices, self.extra))
        work = np.array([*(seen.work[index] for index in indices), rest])
        truth = self.policy(seen.probabilities[first:])
        return Trial(doubts[:, first:], odds[:, first:], answers[:, first:], truth, work[:, first:])
