"""The threshold at which a class keeps a recall or a precision, by rows that were drawn at random.

Thresholds are tested in a fixed order with an exact binomial bound, up to the first that fails
(Learn then Test, Angelopoulos et al. 2021). A row's `score` is its probability of the class, or 0
if no threshold could give it that class.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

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


class ScoredRows(NamedTuple):
    """Labelled rows, as far as one class is concerned."""

    scores: _Scores
    is_member: _Truth


NO_ROWS = ScoredRows(np.zeros(0), np.zeros(0, bool))


def threshold_for(
    measure: Measure, level: float, audited: ScoredRows, known: ScoredRows = NO_ROWS
) -> float | None:
    """The one that costs least among those that are shown to reach the `level`, if any is.

    The `known` rows are those that the audit could not draw. They must reach the level themselves.
    """
    audited, known = (ScoredRows(rounded_down(scores), own) for scores, own in (audited, known))
    thresholds = np.unique(np.r_[audited.scores, known.scores])
    thresholds = thresholds[thresholds > 0][:: 1 if measure == "recall" else -1]
    wrong, rows = _mistakes(measure, thresholds, audited)
    is_tested = rows >= fewest_rows(level)
    is_shown = scipy.special.bdtr(wrong, rows, 1 - level)[is_tested] <= RISK
    shown = thresholds[is_tested][np.logical_and.accumulate(is_shown)]
    wrong, rows = _mistakes(measure, shown, known)
    shown = shown[wrong <= (1 - level) * rows + 1e-9]
    return float(shown[-1]) if len(shown) else None


def best_level(
    measure: Measure, below: float, audited: ScoredRows, known: ScoredRows = NO_ROWS
) -> float | None:
    """The highest whole percent that can be promised."""
    levels = (percent / 100 for percent in range(99, 0, -1) if percent / 100 < below)
    return next((each for each in levels if threshold_for(measure, each, audited, known)), None)


def _mistakes(
    measure: Measure, thresholds: Float[np.ndarray, " threshold"], rows: ScoredRows
) -> tuple[Int[np.ndarray, " threshold"], Int[np.ndarray, " threshold"]]:
    """At each threshold: the missed rows and those of the class, or the wrong and the flagged."""
    members, others = np.sort(rows.scores[rows.is_member]), np.sort(rows.scores[~rows.is_member])
    missed = np.searchsorted(members, thresholds)
    if measure == "recall":
        return missed, np.full_like(missed, len(members))
    wrong = len(others) - np.searchsorted(others, thresholds)
    return wrong, wrong + len(members) - missed


def rounded_down(scores: _Scores) -> _Scores:
    """To three digits of their distance from 0 or 1, so that a person can type a threshold."""
    inside = scores.clip(1e-12, 1 - 1e-12)
    scale = 10 ** (2 - np.floor(np.log10(np.minimum(inside, 1 - inside))))
    return np.where(scores < 1e-12, 0, np.floor(inside * scale) / scale)
