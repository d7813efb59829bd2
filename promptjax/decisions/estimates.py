"""A class's share with its margin, from the predictions for all rows and the labels of a few.

This is prediction-powered inference with a fitted weight (Angelopoulos et al. 2023).
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_Z = 1.959964

_ByClass = Float[np.ndarray, " class"]
_ByRow = Float[np.ndarray, "audited class"]


class Estimate(NamedTuple):
    """With the ends of its 95% interval."""

    share: _ByClass
    low: _ByClass
    high: _ByClass


def prediction_weights(
    marks: _ByRow, predicted: _ByRow, *, variance: _ByClass, rows: int
) -> _ByClass:
    """How far the predictions count: near 1 where they follow the labels, and 0 where they do not.

    `marks` are 1 where an audited row has a class. `variance` is that of the predictions for all
    the `rows`. Those for the rows that were not audited count at most in full.
    """
    covariance = (marks * predicted).mean(0) - marks.mean(0) * predicted.mean(0)
    return (covariance / np.maximum(variance, 1e-12)).clip(0, rows / max(rows - len(marks), 1))


def estimate_shares(
    marks: _ByRow, predicted: _ByRow, *, mean: _ByClass, rows: int, weights: _ByClass
) -> Estimate:
    """Among `rows` rows whose predictions have this `mean`, of which a random few were audited."""
    if not (count := len(marks)):
        return Estimate(mean, np.zeros_like(mean), np.ones_like(mean))
    errors, unseen = marks - weights * predicted, 1 - count / rows
    share = weights * mean + errors.mean(0)

    # A small sample may show no mistake at all. So, after Agresti and Coull (1998), the interval
    # counts about two more rows that were surely missed, and two that were surely given in error.
    extremes, size = np.array([np.ones_like(weights), -weights]), count + _Z**2
    middle = (errors.sum(0) + _Z**2 * extremes.mean(0)) / size
    square = ((errors**2).sum(0) + _Z**2 * (extremes**2).mean(0)) / size
    reach = _Z * np.sqrt(unseen * (square - middle**2) / size)
    centre = share + unseen * (middle - errors.mean(0))

    least = marks.sum(0) / rows  # The audited rows themselves are certain.
    ends = share, np.minimum(centre - reach, share), np.maximum(centre + reach, share)
    return Estimate(*(each.clip(least, least + unseen) for each in ends))
