"""The threshold at which a class keeps a recall or a precision, by rows that were drawn at random.

Thresholds are tested in a fixed order with an exact binomial bound, up to the first that fails
(Learn then Test, Angelopoulos et al. 2021). A row's `score` is its probability of the class, or 0
if no threshold could give it that class.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float

Measure = Literal["recall", "precision"]
_Scores = Float[np.ndarray, " row"]
_Truth = Bool[np.ndarray, " row"]

# How often a promise may fail.
RISK = 0.05


class Promise(NamedTuple):
    """From `threshold` up, the class of this `number` has a `measure` of at least `level`."""

    measure: Measure
    number: int
    level: float
    threshold: float


def bands_of(promises: Sequence[Promise]) -> dict[int, tuple[float, float]]:
    """For each class with both targets, the threshold of its recall and that of its precision.

    Above the second a row is given the class, and between the two a person decides it.
    """
    low = {each.number: each.threshold for each in promises if each.measure == "recall"}
    high = {each.number: each.threshold for each in promises if each.measure == "precision"}
    return {number: (low[number], high[number]) for number in low if number in high}


def fewest_rows(level: float) -> int:
    """How many rows in a row must be right to show that a share of `level` is."""
    return math.ceil(math.log(RISK) / math.log(level))


def recall_threshold(scores: _Scores, is_member: _Truth, level: float) -> float | None:
    """The highest one that is shown to find this share of the class, if any is."""
    own = np.sort(rounded_down(scores[is_member]))
    passing = own[_shows(level, wrong=np.arange(len(own)), of=len(own))]
    return float(passing[-1]) if len(passing) and passing[-1] > 0 else None


def precision_threshold(scores: _Scores, is_member: _Truth, level: float) -> float | None:
    """The lowest one down to which this share of the flagged rows is shown to be right."""
    scores = rounded_down(scores)
    thresholds = np.unique(scores[scores > 0])[::-1]
    flagged = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    wrong = np.sum(~is_member) - np.searchsorted(np.sort(scores[~is_member]), thresholds)
    is_tested = flagged >= fewest_rows(level)
    holds = np.logical_and.accumulate(_shows(level, wrong=wrong, of=flagged)[is_tested])
    return float(thresholds[is_tested][holds][-1]) if holds.any() else None


THRESHOLD_FOR: dict[Measure, Callable[[_Scores, _Truth, float], float | None]] = {
    "recall": recall_threshold,
    "precision": precision_threshold,
}


def best_level(measure: Measure, scores: _Scores, is_member: _Truth, below: float) -> float | None:
    """The highest whole percent that can be promised."""
    levels = (percent / 100 for percent in range(99, 0, -1) if percent / 100 < below)
    return next((n for n in levels if THRESHOLD_FOR[measure](scores, is_member, n)), None)


def rounded_down(scores: _Scores) -> _Scores:
    """To three digits of their distance from 0 or 1, so that a person can type a threshold."""
    inside = scores.clip(1e-12, 1 - 1e-12)
    scale = 10 ** (2 - np.floor(np.log10(np.minimum(inside, 1 - inside))))
    return np.where(scores < 1e-12, 0, np.floor(inside * scale) / scale)


def _shows(level: float, *, wrong: np.ndarray, of: np.ndarray | int) -> Bool[np.ndarray, " test"]:
    """Whether so few mistakes would be rare if the true share of right rows were only `level`."""
    return scipy.special.bdtr(wrong, of, 1 - level) <= RISK
