"""The thresholds of a cascade, on made-up evidence whose whole population is known."""

import numpy as np
import pytest
from scipy import special, stats

from promptjax.auto.stages import Answered, Teaching
from promptjax.auto.thresholds import likely_cost, passing, within_bound, within_budget
from promptjax.core.shape import Shape
from promptjax.decisions.agreement import Agreement
from promptjax.decisions.cascade import WORDS, Doubt
from promptjax.decisions.policy import AnyClasses, OneClass
from promptjax.decisions.weighing import Weighing
from tests.auto.worlds import source

TAUGHT, FILE = np.arange(800), np.arange(800, 20_800)


def teaching_for(shares, *, noise=(2.5, 1.0, 1.0), policy=OneClass()):  # noqa: B008
    """The stages see the full classifier's logits through noise. They cost 1, 10 and 30 of 100."""
    random, count = np.random.default_rng(0), FILE[-1] + 1
    logits = 4 * np.eye(len(shares))[random.choice(len(shares), count, p=shares)] - 2
    logits += random.normal(size=logits.shape) + np.log(shares) / 2
    evidence = {}
    for place, spread in zip((WORDS, 0, 1), noise, strict=True):
        seen = logits + random.normal(0, spread, logits.shape)
        evidence[place] = source(seen, np.c_[seen, random.normal(size=(count, 8))])
    work = {n: np.full(count, each) for n, each in {WORDS: 1.0, 0: 10, 1: 30, 2: 59}.items()}
    unchanged = Weighing.of_log_odds(Shape(tuple(map(str, shares)))).linear
    full = Weighing(unchanged, policy.thresholds if isinstance(policy, AnyClasses) else None)
    seen = Answered(evidence, work, full.from_logits(logits), np.zeros(count, bool))
    teaching = Teaching(full, policy, seen.take(TAUGHT), np.zeros((0, len(shares))))
    return teaching, min(teaching.candidates(), key=lambda each: likely_cost(each.trial)), seen


@pytest.mark.parametrize(("same", "texts"), [(0, 17), (15, 17), (17, 17), (390, 400)])
def test_the_interval_is_the_exact_one(same, texts):
    expected = stats.binomtest(same, texts).proportion_ci(method="exact")
    assert Agreement(same, texts).interval == pytest.approx(expected, abs=1e-9)


def test_the_promised_agreement_seldom_fails():
    teaching, candidate, seen = teaching_for([0.5, 0.5])
    file, random, found = (
        teaching.trial(candidate.stages, seen.take(FILE)),
        np.random.default_rng(1),
        [],
    )
    for _ in range(200):
        held_out = teaching.trial(candidate.stages, seen.take(random.choice(FILE, 400)))
        thresholds = within_bound(candidate.trial, held_out)
        found.append([file.agreement(thresholds).same / len(FILE), file.cost(thresholds)])
    agreements, costs = np.transpose(found)
    assert np.sum(agreements < 0.95) <= 10
    assert agreements.mean() < 0.985
    assert costs.mean() < 30


def test_a_rare_class_keeps_its_texts():
    """To call them all common would cost only 2% of the agreement."""
    teaching, candidate, seen = teaching_for([0.49, 0.49, 0.02])
    thresholds = within_bound(
        candidate.trial, teaching.trial(candidate.stages, seen.take(FILE[:400]))
    )
    file = teaching.trial(candidate.stages, seen.take(FILE))
    lost = (file.truth & ~file.answers_at(thresholds)).sum(0) / file.truth.sum(0)
    assert lost.max() < 0.1
    assert file.cost(thresholds) < 60


@pytest.mark.parametrize("policy", [OneClass(2, {2: 0.1}), AnyClasses(np.array([0.2, 0.5, 0.8]))])
def test_the_answers_that_count_are_those_of_the_policy(policy):
    teaching, candidate, seen = teaching_for([0.4, 0.4, 0.2], noise=(2, 0.5, 0.5), policy=policy)
    thresholds = within_bound(
        candidate.trial, teaching.trial(candidate.stages, seen.take(FILE[:800]))
    )
    file = teaching.trial(candidate.stages, seen.take(FILE))
    assert (file.answers_at(thresholds) == policy(seen.probabilities[FILE])).all(1).mean() > 0.95
    assert file.cost(thresholds) < 70


def test_stages_that_know_nothing_answer_next_to_nothing():
    teaching, candidate, seen = teaching_for([0.5, 0.5], noise=(100, 100, 100))
    assert likely_cost(candidate.trial) > 90
    held_out, file = (teaching.trial(candidate.stages, seen.take(n)) for n in (FILE[:400], FILE))
    # A guess is wrong half the time, so to agree on 95% they may answer a tenth at most.
    assert file.passed(within_bound(candidate.trial, held_out))[-1] > 0.9


def test_a_larger_budget_passes_more_on_and_makes_fewer_mistakes():
    _, candidate, _ = teaching_for([0.5, 0.5])
    works = [1.5, 5, 20, 60]
    passed, mistakes = zip(*(within_budget(candidate.trial, each) for each in works), strict=True)
    costs = np.c_[np.ones(4), passed] @ candidate.trial.work.mean(1)
    np.testing.assert_allclose(costs[:3], works[:3])
    assert costs[3] <= works[3] + 1e-6
    assert np.all(np.diff(mistakes) < 0)


def test_the_most_doubtful_texts_are_passed_on():
    doubts, sizes = np.array([0.1, 0.9, np.nan, 0.5]), np.array([1.0, 2, 1, 4])
    passed = [~(doubts < passing(doubts, sizes, size=size)) for size in (3, 6.9, 7, 8)]
    assert np.array(passed, int).tolist() == [[0, 1, 1, 0], [0, 1, 1, 0], [0, 1, 1, 1], [1] * 4]


def test_doubt_is_the_odds_of_each_mistake_times_its_cost():
    logits = np.log([[0.7, 0.2, 0.1]])
    assert Doubt(np.zeros(3), np.array([1.0, 1, 3]))(logits, 1, False) == pytest.approx(0.5 / 0.7)
    tags = Doubt(special.logit([0.5, 0.2]), np.ones(2), multi_label=True)
    assert tags(special.logit([[0.9, 0.2]]), 1, False) == pytest.approx(1 / 9 + 1)
