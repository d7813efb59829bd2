"""Thresholds that keep a promise."""

import numpy as np
import pytest

from promptjax.decisions.policy import AnyClasses, OneClass
from promptjax.decisions.targets import (
    ScoredRows,
    best_level,
    fewest_rows,
    rounded_down,
    threshold_for,
)


@pytest.mark.parametrize(("measure", "level"), [("recall", 0.95), ("precision", 0.8)])
def test_a_promise_fails_at_most_15_times_in_200_audits(measure, level):
    random = np.random.default_rng(0)
    is_member = random.random(50_000) < 0.35
    scores = 1 / (1 + np.exp(-random.normal(2.2 * is_member - 1.4)))
    reached = []
    for _ in range(200):
        audited = random.choice(len(scores), 400, replace=False)
        if threshold := threshold_for(
            measure, level, ScoredRows(scores[audited], is_member[audited])
        ):
            flagged = scores >= threshold
            of = is_member if measure == "recall" else flagged
            reached.append((flagged & is_member).sum() / of.sum())
    assert len(reached) > 150
    assert np.sum(np.array(reached) < level) <= 15
    assert np.median(reached) < level + 0.12  # It is not kept by mere caution.


def test_a_recall_of_95_percent_takes_59_audited_rows():
    assert (fewest_rows(0.9), fewest_rows(0.95)) == (29, 59)
    scores = np.linspace(0.2, 0.9, 59)
    assert threshold_for("recall", 0.95, ScoredRows(scores, np.ones(59, bool))) == 0.2
    assert threshold_for("recall", 0.95, ScoredRows(scores[1:], np.ones(58, bool))) is None
    # 0.86 ** 20 is 0.049, and 0.87 ** 20 is 0.062.
    assert best_level("recall", 0.95, ScoredRows(scores[:20], np.ones(20, bool))) == 0.86


def test_precision_stops_at_the_first_failure_and_never_splits_a_tie():
    scores = np.r_[np.full(30, 0.9), np.full(10, 0.8), np.full(500, 0.7)]
    is_member = np.ones(len(scores), bool)
    is_member[35:40] = False
    assert threshold_for("precision", 0.9, ScoredRows(scores, is_member)) == 0.9


def test_a_threshold_is_short_and_never_above_its_score():
    scores = np.array([0, 0.00123456, 0.123456, 0.99987654, 1])
    assert rounded_down(scores)[:4].tolist() == [0, 0.00123, 0.123, 0.999876]
    assert 0.9999 < rounded_down(scores)[4] < 1


def test_where_two_classes_pass_their_thresholds_the_likelier_wins():
    probabilities = np.array([[0.5, 0.2, 0.3], [0.7, 0.25, 0.05], [0.2, 0.1, 0.7], [0.8, 0.1, 0.1]])
    assert OneClass(None, {1: 0.2, 2: 0.3})(probabilities).argmax(1).tolist() == [2, 1, 2, 0]
    assert OneClass(None, {2: 0.9})(probabilities).argmax(1).tolist() == [0, 0, 0, 0]


def test_with_several_classes_the_confidence_is_that_of_the_least_sure_decision():
    policy = AnyClasses(np.array([0.5, 0.2, 1]), other=2)
    probabilities = np.array([[0.9, 0.1, 0.09], [0.4, 0.1, 0.54], [0.9, 0.3, 0.07]])
    assert policy(probabilities).tolist() == [[1, 0, 0], [0, 0, 1], [1, 1, 0]]
    # `other` only follows from the rest, so its 0.54 is no decision.
    np.testing.assert_allclose(policy.confidence(probabilities), [0.9, 0.6, 0.3])


def test_rows_that_could_not_be_drawn_must_reach_the_level_too():
    audited = ScoredRows(np.linspace(0.5, 0.9, 59), np.ones(59, bool))
    missed = ScoredRows(np.array([0.1, 0.2, 0.3]), np.array([False, True, True]))
    assert threshold_for("recall", 0.95, audited, missed) == 0.2
    wrong = ScoredRows(np.array([0.6]), np.array([False]))
    assert 0.6 < threshold_for("precision", 0.9, audited, wrong) < 0.61
