"""Shares with margins, against ppi-python and by their coverage in simulation."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

from promptjax.decisions.estimates import estimate_shares, prediction_weights
from tests import tiny

PPI = json.loads((tiny.MODELS.parent / "ppi.json").read_text())


def estimate(marks, predicted, audited):
    """`marks` are those of the `audited` rows."""
    marks, predicted = marks[:, None].astype(float), predicted[:, None].astype(float)
    weights = prediction_weights(
        marks, predicted[audited], variance=predicted.var(0), rows=len(predicted)
    )
    job = {"mean": predicted.mean(0), "rows": len(predicted), "weights": weights}
    return [each.item() for each in estimate_shares(marks, predicted[audited], **job)]


def simulate(*, share, accuracy, labels, rows=10_000):
    """How often the interval covers the share, and its width beside that of the labels' own."""
    random = np.random.default_rng(0)
    truth = np.arange(rows) < share * rows
    answers, covered, widths = truth ^ (random.random(rows) > accuracy), [], []
    for _ in range(600):
        audited = random.choice(rows, labels, replace=False)
        _, low, high = estimate(truth[audited], answers, audited)
        covered.append(low <= share <= high)
        widths.append(high - low)
    own = binomtest(round(share * labels), labels).proportion_ci(method="wilson")
    return np.mean(covered), np.mean(widths) / (own.high - own.low)


@pytest.mark.parametrize("case", PPI)
def test_it_agrees_with_ppi_python(case):
    marks, predicted = np.array(case["marks"]), np.array(case["percent"]) / 100
    share, low, high = estimate(marks, predicted, np.arange(len(marks)))
    assert share == pytest.approx(case["share"], abs=5e-4)
    # Its interval is for an endless stream of rows, and ours for those of the file.
    assert [low, high] == pytest.approx(case["interval"], abs=0.015)


@pytest.mark.parametrize("labels", [10, 50, 400])
@pytest.mark.parametrize(("share", "accuracy"), [(0.5, 0.9), (0.02, 0.99), (0.02, 0.9), (0.3, 0.5)])
def test_the_intervals_cover(share, accuracy, labels):
    assert simulate(share=share, accuracy=accuracy, labels=labels)[0] >= 0.93


def test_good_predictions_narrow_the_interval_and_useless_ones_leave_it():
    assert simulate(share=0.5, accuracy=0.9, labels=200)[1] <= 0.7
    assert simulate(share=0.5, accuracy=0.5, labels=200)[1] == pytest.approx(1, abs=0.03)


def test_a_file_that_is_all_audited_has_no_margin():
    marks = np.array([1, 0, 0, 1, 0])
    assert estimate(marks, np.linspace(0, 1, 5), np.arange(5)) == pytest.approx([0.4] * 3)
