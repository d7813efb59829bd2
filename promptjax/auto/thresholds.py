"""Where the stages of a cascade stop answering: as late as a bound or a budget allows.

Each price of a mistake, in work, has its own best thresholds. From the highest price to the lowest
they form a path. The path rests on the texts that the stages learnt from, and other texts then
test it in that order until one step fails (Angelopoulos et al. 2021), which keeps the bound exact.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from promptjax.decisions.agreement import Agreement
from promptjax.decisions.cascade import Doubt
from promptjax.decisions.policy import Answers

LEAST_AGREEMENT = 0.95
# The mistakes that the bound allows on a few hundred texts. A rehearsal's stages know less.
_LIKELY_MISTAKES, _REHEARSED_MISTAKES = 0.0275, 0.04
# A class with at least the first share of the texts may lose at most the second share of its own.
# Both are stricter than the promised 1% and 10%, since a few hundred texts measure them roughly.
_LEAST_SHARE, _MOST_LOST = 0.005, 0.055
# The prices of a mistake, in units of the full classifier's work on one text.
_PRICES = np.geomspace(1000, 0.001, 120)
_SHARPNESSES = np.geomspace(0.5, 8, 13)

_Thresholds = Float[np.ndarray, " stage"]


@dataclasses.dataclass(frozen=True)
class Trial:
    """What each stage would say of some texts, beside the full classifier's `truth`.

    Attributes:
      odds: Each stage's `Doubt.odds`.
      work: The cost of each stage, and last of the sources that only the full classifier reads.
    """

    doubts: Float[np.ndarray, "stage text"]
    odds: Float[np.ndarray, "stage text class"]
    answers: Bool[np.ndarray, "stage text class"]
    truth: Answers
    work: Float[np.ndarray, "stage+1 text"]

    def stops(self, thresholds: _Thresholds) -> Int[np.ndarray, " text"]:
        """The stage that answers each text. The full classifier comes after the last."""
        is_sure = self.doubts < thresholds[:, None]
        return np.where(is_sure.any(0), is_sure.argmax(0), len(thresholds))

    def passed(self, thresholds: _Thresholds) -> Float[np.ndarray, " stage"]:
        """The share of the texts that is left after each stage, where long texts count more."""
        is_left = self.stops(thresholds) > np.arange(len(thresholds))[:, None]
        return np.average(is_left, axis=1, weights=self.work.sum(0))

    def cost(self, thresholds: _Thresholds) -> float:
        """The mean work on a text."""
        return float(self._at_stop(self.work.cumsum(0), thresholds).mean())

    def answers_at(self, thresholds: _Thresholds) -> Answers:
        return self._at_stop(self._answers, thresholds)

    def agreement(self, thresholds: _Thresholds) -> Agreement:
        return Agreement.of(self.answers_at(thresholds), self.truth)

    def lost(self, thresholds: _Thresholds) -> Float[np.ndarray, " class"]:
        """How many texts each class loses to the stages: the mean of observed and expected."""
        expected = self._at_stop(self._chances, thresholds)
        return ((self.truth + expected) * ~self.answers_at(thresholds)).sum(0) / 2

    def mistakes(self, thresholds: _Thresholds) -> float:
        """The share of texts whose answer changes: the mean of observed and expected."""
        same, texts = self.agreement(thresholds)
        expected = self._at_stop(self._chances, thresholds).sum()
        return float(texts - same + expected) / texts / 2

    @functools.cached_property
    def path(self) -> Float[np.ndarray, "step stage"]:
        """The best thresholds at each price of a mistake, from the most cautious to the boldest."""
        steps = [self._best(price * self.work.sum(0).mean()) for price in _PRICES]
        return np.array([*dict.fromkeys(steps), [np.inf] * len(self.doubts)])

    def _best(self, price: float) -> tuple[float, ...]:
        """The thresholds that minimise the work plus `price` for each expected mistake.

        They are set from the last stage back, since what a stage saves depends on the later ones.
        """
        thresholds, to_come = list[float](), self.work[-1]
        for doubts, work in zip(self.doubts[::-1], self.work[-2::-1], strict=True):
            order, at_risk = np.argsort(doubts), price * np.log1p(doubts)
            answered = np.r_[0, np.cumsum((to_come - at_risk)[order])].argmax()
            thresholds.append(np.r_[0.0, doubts[order][1:], np.inf][answered])
            to_come = work + np.where(doubts < thresholds[-1], at_risk, to_come)
        return tuple(reversed(thresholds))

    @functools.cached_property
    def _answers(self) -> Bool[np.ndarray, "stage+1 text class"]:
        return np.r_[self.answers, self.truth[None]]

    @functools.cached_property
    def _chances(self) -> Float[np.ndarray, "stage+1 text class"]:
        chances = self.odds / (1 + self.odds.sum(-1, keepdims=True))
        return np.r_[chances, np.zeros_like(chances[:1])]

    def _at_stop(self, by_stage: np.ndarray, thresholds: _Thresholds) -> np.ndarray:
        return by_stage[self.stops(thresholds), np.arange(len(self.truth))]


def costs_for(truth: Answers) -> Float[np.ndarray, " class"]:
    """The cost of missing each class: 1 for the commonest, and more for rarer ones."""
    shares = np.maximum(truth.mean(0), _LEAST_SHARE)
    return np.sqrt(shares.max() / shares)


def sharpness_for(
    doubt: Doubt, logits: Float[np.ndarray, "text class"], differs: Bool[np.ndarray, " text"]
) -> float:
    """The factor on a stage's logits that best predicts where its answer `differs`."""

    def surprise(sharpness: float) -> float:
        odds = doubt.odds(logits, sharpness).sum(1) + 1e-4
        return float(np.sum(np.log1p(odds) - differs * np.log(odds)))

    return float(min(_SHARPNESSES, key=surprise))


def keeps_classes(thresholds: _Thresholds, trials: Sequence[Trial]) -> bool:
    """Whether no class, unless it is very rare, loses more than `_MOST_LOST` of its texts."""
    counts = np.sum([each.truth.sum(0) for each in trials], axis=0)
    lost = np.sum([each.lost(thresholds) for each in trials], axis=0)
    is_rare = counts < _LEAST_SHARE * sum(len(each.truth) for each in trials)
    return bool(np.all(is_rare | (lost <= _MOST_LOST * counts)))


def likely_cost(training: Trial, *, is_rehearsal: bool = False) -> float:
    """Estimates the mean work on a text under `within_bound`, without the held-out texts.

    A rehearsal has too few texts to tell what each class loses, so it skips that check.
    """
    most = _REHEARSED_MISTAKES if is_rehearsal else _LIKELY_MISTAKES
    good = (each for each in training.path if training.mistakes(each) <= most)
    good = (each for each in good if is_rehearsal or keeps_classes(each, [training]))
    return min(map(training.cost, good), default=np.inf)


def within_bound(training: Trial, held_out: Trial) -> _Thresholds:
    """The boldest thresholds that keep `LEAST_AGREEMENT` at 95% confidence, and `keeps_classes`."""
    found = np.zeros(len(training.doubts))  # Under these no stage answers.
    for thresholds in training.path:
        low, _ = held_out.agreement(thresholds).interval
        if low < LEAST_AGREEMENT or not keeps_classes(thresholds, [training, held_out]):
            break
        found = thresholds
    return found


def within_budget(training: Trial, work: float) -> tuple[Float[np.ndarray, " stage"], float]:
    """The share that each stage passes on at this mean `work` a text, and the share of mistakes."""
    path = [np.zeros(len(training.doubts)), *training.path]
    costs = list(map(training.cost, path))
    step = next((n for n, cost in enumerate(costs) if cost <= work), len(path) - 1)
    if not step or costs[step] > work:
        return training.passed(path[step]), training.mistakes(path[step])
    # Interpolates between two steps, since one text of a few hundred stands for many in the file.
    part = (work - costs[step]) / (costs[step - 1] - costs[step])
    ends = [
        np.r_[training.passed(each), training.mistakes(each)] for each in path[step - 1 : step + 1]
    ]
    *passed, mistakes = part * ends[0] + (1 - part) * ends[1]
    return np.array(passed), float(mistakes)


def passing(
    doubts: Float[np.ndarray, " text"], sizes: Float[np.ndarray, " text"], *, size: float
) -> float:
    """The threshold that passes on the most doubtful texts, up to this total `size`."""
    order = np.argsort(-np.nan_to_num(doubts, nan=np.inf))
    passed = int(np.sum(np.cumsum(sizes[order]) <= size))
    return float(np.r_[np.inf, np.nan_to_num(doubts[order], nan=np.inf)[:-1], 0.0][passed])
