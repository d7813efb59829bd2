"""The model of `auto` on made-up scores and states."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import Ridge as Reference
from sklearn.metrics import f1_score

from promptjax.auto.findings import Findings
from promptjax.auto.model import fit_model
from promptjax.auto.ridge import Ridge
from promptjax.auto.sample import Labels
from promptjax.auto.scales import Scale
from promptjax.core.scores import take
from tests.auto.worlds import DIRECTIONS, fit, judge, labelled, predict, sample_of, source, world


@pytest.mark.parametrize("features", [5, 30])
def test_a_held_out_prediction_is_that_of_a_fit_without_the_text(features):
    random = np.random.default_rng(0)
    x, y, w = random.normal(size=(12, features)), random.normal(size=(12, 3)), random.random(12)
    ridge, reference = Ridge(x, penalty=0.7, weights=w), Reference(0.7, fit_intercept=False)
    np.testing.assert_allclose(ridge.coefficients(y), reference.fit(x, y, w).coef_.T)
    for row, found in enumerate(ridge.held_out(y, first=4)):
        rest = (np.delete(each, row, 0) for each in (x, y, w))
        np.testing.assert_allclose(found, reference.fit(*rest).predict(x[[row]])[0])


def test_the_saved_weights_give_the_logits_that_the_fit_found():
    sample, labels = world(80, shares=[0.5, 0.3, 0.2])
    texts = [f"text {label} {n}" for n, label in enumerate(labels)]
    model = fit(dataclasses.replace(sample, texts=texts, uses_ngrams=True), labels, 20)
    logits = model.linear.logits(model.sample.evidence, texts)
    np.testing.assert_allclose(logits[20:], model.logits[20:], atol=1e-3)


def test_unlabelled_texts_improve_on_the_prompts_for_new_texts():
    # The sources together are right with probability Φ(√3) = 0.96; the states allow over 0.99.
    assert judge(fit(world(400)[0]), *world(1000, seed=2)).accuracy > 0.98


def test_clusters_do_not_drift_to_a_topic():
    def accuracy(topic):
        model = fit(world(600, states=0, topic=topic)[0])
        return judge(model, *world(1000, states=0, topic=topic, seed=2)).accuracy

    assert accuracy(3) > max(accuracy(0) - 0.02, 0.75)


@pytest.mark.parametrize("share", [0.0, 0.1, 0.9, 1.0])
def test_a_class_may_have_any_share(share):
    sample, labels = world(300, shares=[share, *[(1 - share) / 3] * 3], prompt=2)
    answers = predict(fit(sample), sample).argmax(1)
    assert np.mean(answers == 0) == pytest.approx(np.mean(labels == 0), abs=0.05)
    alone = max(np.mean(each.raw[0].argmax(1) == labels) for each in sample.evidence.values())
    assert np.mean(answers == labels) > alone - 0.03


@pytest.mark.parametrize("share", [0.0, 0.1, 0.5, 0.9, 1.0])
def test_texts_that_fit_no_class_may_have_any_share(share):
    random = np.random.default_rng(0)
    labels = random.choice(4, 200, p=[*[(1 - share) / 3] * 3, share])
    fits = labels[:, None] == np.arange(4)
    vectors = random.normal(0, 0.1, (200, 64)) + 0.6 * fits[:, :3] @ np.eye(3, 64)
    odds = np.c_[np.where(fits[:, :3], 3.0, -6.0) + random.normal(size=(200, 3)), [np.nan] * 200]
    evidence = {"a": source(0.05 + 0.6 * vectors[:, :4], vectors), "b": source(odds)}
    sample = sample_of(evidence, {"a": "cosine", "b": "log_odds"}, other=3)
    assert judge(fit(sample), sample, labels).accuracy > 0.95


def test_a_prior_is_matched():
    sample = dataclasses.replace(world(300)[0], shares=np.array([0.2, 0.8]))
    np.testing.assert_allclose(predict(fit(sample), sample).mean(0), [0.2, 0.8], atol=1e-4)


def test_a_prior_is_not_forced_on_training_texts_with_other_shares():
    sample, labels = world(200)
    model = fit(dataclasses.replace(sample, shares=np.array([0.1, 0.9])), labels)
    assert judge(model, *world(1000, shares=[0.1, 0.9], seed=2)).balanced_accuracy > 0.9


def test_labels_overrule_prompts_that_point_the_wrong_way():
    model = fit(*world(400, prompt=-1), 100)
    assert judge(model, *world(1000, prompt=-1, seed=2)).accuracy > 0.9


def test_the_input_need_not_have_the_shares_of_the_labels():
    sample, labels = world(500, shares=[0.7, 0.3], states=0.1)
    rows = np.r_[np.flatnonzero(labels == 1)[:34], np.flatnonzero(labels == 0)[:6]]
    model = fit_model(labelled(sample, rows, labels[rows]))
    new = world(2000, shares=[0.7, 0.3], states=0.1, seed=2)
    assert predict(model, new[0]).argmax(1).mean() < 0.5  # The labels have 0.85, and the input 0.3.
    assert judge(model, *new).accuracy > judge(fit(sample), *new).accuracy


def test_cross_validation_does_not_see_the_held_out_labels():
    # With no signal anywhere, the features could still memorise 40 labels. Chance is 0.25.
    worlds = (world(40, shares=[0.25] * 4, prompt=0, states=0, seed=seed) for seed in range(12))
    assert np.mean([Findings.of(fit(*each)).validation.accuracy for each in worlds]) < 0.33


def test_with_labels_the_probabilities_mean_what_they_say():
    options = dict(prompt=0.4, states=0.05)
    model = fit(*world(500, **options))
    result = judge(model, *world(4000, seed=2, **options))
    assert result.calibration_error < 0.05
    assert Findings.of(model).validation.accuracy == pytest.approx(result.accuracy, abs=0.06)


@pytest.mark.parametrize("count", [0, 1, 3, 12])
@pytest.mark.parametrize("labels", [0, None])
def test_a_few_texts_are_enough(count, labels):
    assert judge(fit(*world(count, prompt=2), labels), *world(200, prompt=2, seed=2)).accuracy > 0.9


def test_a_fit_on_copies_of_one_text_still_classifies_others():
    one = world(1, prompt=3)[0]
    model = fit(sample_of(take(one.evidence, np.zeros(100, int)), one.gives))
    assert judge(model, *world(200, prompt=3, seed=2)).accuracy > 0.8


def test_the_inner_grades_of_a_scale_can_win():
    # Scores that are linear in the polarity peak only at the outer grades: accuracy 0.4.
    grades, labels, random = np.arange(-2, 3), np.arange(500) % 5, np.random.default_rng(0)
    polarity = grades[labels] + random.normal(0, 0.1, 500)
    states = np.outer(polarity, DIRECTIONS[0]) + random.normal(size=(500, DIRECTIONS.shape[1]))
    raw = np.outer(polarity, grades)
    evidence = {"a": source(0.02 * raw, states), "b": source(raw)}
    sample = sample_of(evidence, {"a": "cosine", "b": "choice"}, scale=Scale.of(grades.tolist()))
    assert judge(fit(sample), sample, labels).accuracy > 0.7


def test_a_class_without_labels_is_named():
    sample, labels = world(100)
    rows = np.flatnonzero(labels == 1)
    lines = Findings.of(fit_model(labelled(sample, rows, labels[rows]))).describe(["bad", "good"])
    assert "no labelled text has the class bad," in lines[-1]


def test_a_source_that_agrees_with_no_other_counts_least():
    sample, _ = world(400, states=0)
    noise = source(np.random.default_rng(3).normal(0, 2, (400, 2)))
    sample = sample_of({**sample.evidence, "d": noise}, {**sample.gives, "d": "choice"})
    assert fit(sample).influence()["d"] < 0.1


@pytest.mark.parametrize("choice", ["mistakes", "doubtful", "one class"])
def test_a_biased_sample_of_labels_costs_little_accuracy(choice):
    # The states say next to nothing here, so twelve labels can only add noise.
    new, gains = world(4000, states=0.02, seed=0), []
    for seed in range(1, 6):
        sample, labels = world(400, states=0.02, seed=seed)
        before = predict(unaided := fit(sample), sample)
        keys = {"mistakes": before.argmax(1) == labels, "doubtful": before.max(1)}
        rows = keys.get(choice, labels).argsort(kind="stable")[:12]
        aided = fit_model(labelled(sample, rows, labels[rows]))
        gains.append(judge(aided, *new).accuracy - judge(unaided, *new).accuracy)
    assert np.mean(gains) > -0.02


def test_labels_help_though_one_in_five_is_wrong():
    options = dict(shares=[0.25] * 4, prompt=0.3, states=0.15)
    (sample, labels), new = world(400, **options), world(2000, seed=2, **options)
    labels[::5] = (labels[::5] + 1) % 4
    assert judge(fit(sample, labels, 200), *new).accuracy > judge(fit(sample), *new).accuracy + 0.05


def test_confidence_falls_where_the_sources_disagree():
    def confidence(prompt):
        sample, _ = world(500, prompt=prompt, states=prompt / 10)
        return predict(fit(sample), sample).max(1).mean()

    # The sources together are right 64% and over 99% of the time.
    assert confidence(0.2) < 0.7
    assert confidence(2) > 0.85


def test_labels_teach_a_word_that_no_model_knows():
    sample, labels = world(200, prompt=0, states=0)
    texts = [f"my {('zorblat', 'quindle')[label]} number {n}" for n, label in enumerate(labels)]
    model = fit(dataclasses.replace(sample, texts=texts, uses_ngrams=True), labels, 100)
    assert np.mean(model.logits[100:].argmax(1) == labels[100:]) > 0.95


def test_labels_teach_one_of_several_classes_whose_name_misleads():
    random = np.random.default_rng(0)
    truth = random.random((300, 4)) < 0.25
    vectors = random.normal(0, 0.1, (300, 32)) + 0.5 * truth @ np.eye(4, 32)
    cosines = 0.1 + 0.4 * vectors[:, [0, 1, 2, 9]]  # The last name points at noise.
    sample = sample_of({"a": source(cosines, vectors)}, {"a": "cosine"}, multi_label=True)

    def f1(count):
        model = fit(sample, truth, count)
        given = predict(model, sample) >= model.thresholds()
        return f1_score(truth[80:], given[80:], average=None)

    assert f1(0)[:3].min() > 0.7 > 0.5 > f1(0)[3]
    assert f1(80).min() > 0.8


@pytest.mark.parametrize("share", [0.0, 0.5])
def test_labels_of_one_tag_or_of_none_speak_against_the_other_tags(share):
    random = np.random.default_rng(0)
    truth = np.c_[random.random(300) < share, np.zeros((300, 2), bool)]
    vectors = random.normal(0, 0.1, (300, 32)) + 0.5 * truth @ np.eye(3, 32)
    evidence = {"a": source(0.3 + 0.4 * vectors[:, :3], vectors)}
    model = fit(sample := sample_of(evidence, {"a": "cosine"}, multi_label=True), truth, 100)
    given = predict(model, sample) >= model.thresholds()
    np.testing.assert_allclose(given.mean(0), truth.mean(0), atol=0.1)


def test_memory_does_not_grow_with_the_square_of_the_labels():
    sample, labels = world(20_000, shares=[0.1] * 10)
    few = sample_of(take(sample.evidence, np.arange(200)), sample.gives)
    known = Labels(sample.texts, sample.states, np.eye(10, dtype=np.float32)[labels])
    tracemalloc.start()
    model = fit_model(dataclasses.replace(few, labels=known, scored_labels=100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # A number for each pair of labels would take 1,600 MB.
    assert judge(model, *world(500, shares=[0.1] * 10, seed=2)).accuracy > 0.97
