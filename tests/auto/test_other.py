"""Texts that fit no class, in made-up evidence of the sizes that a clear task has."""

import dataclasses

import numpy as np

from promptjax.auto.findings import Findings
from promptjax.auto.model import fit_model
from promptjax.decisions.linear import Linear
from tests.auto.worlds import labelled, predict, sample_of, source

CLASSES = OTHER = 6
CENTRES = np.random.default_rng(0).normal(size=(CLASSES, 64))


def world(count, share, *, entailed=9.0, seed=1, **facts):
    """A text's own class leads by `entailed` in log odds. Those of `other` lead in none."""
    random = np.random.default_rng(seed)
    labels = np.where(random.random(count) < share, OTHER, random.integers(CLASSES, size=count))
    marks = np.eye(CLASSES + 1)[labels]
    marks[:, OTHER] = 0
    vectors = marks[:, :OTHER] @ CENTRES + random.normal(size=(count, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = 0.05 + 0.3 * marks + random.normal(0, 0.04, marks.shape)
    odds = -6 + entailed * marks + random.normal(0, 1.5, marks.shape)
    odds[:, OTHER] = np.nan
    evidence = {"a": source(cosines, vectors.astype(np.float32)), "b": source(odds)}
    return sample_of(evidence, {"a": "cosine", "b": "log_odds"}, other=OTHER, **facts), labels


def test_low_entailment_for_every_text_does_not_make_them_all_other():
    sample, labels = world(300, 0, entailed=3.0)
    assert (sample.evidence["b"].raw[0, :, :OTHER].max(1) < 0).mean() > 0.95
    assert np.mean(fit_model(sample).logits.argmax(1) == labels) > 0.97


def test_labels_teach_other_where_the_names_are_codes():
    sample, labels = world(300, 0.3, names_mean_something=False)
    model = fit_model(labelled(sample, np.arange(100), labels[:100]))
    later, truth = world(500, 0.3, seed=2)
    assert np.mean(predict(model, later).argmax(1) == truth) > 0.9


def test_labels_that_all_say_other_leave_the_classes_to_their_names():
    sample, labels = world(300, 0.3)
    rows = np.flatnonzero(labels == OTHER)[:10]
    model = fit_model(labelled(sample, rows, labels[rows]))
    later, truth = world(500, 0.3, seed=2)
    assert np.mean(predict(model, later).argmax(1) == truth) > 0.95


def test_the_stored_weights_give_what_the_fit_saw():
    """They differ only by each text's own small vote among its neighbours."""
    sample, labels = world(1500, 0.3)
    texts = [f"text {number % 7} of kind {label}" for number, label in enumerate(labels)]
    sample = dataclasses.replace(sample, texts=texts, uses_ngrams=True)
    model = fit_model(sample := labelled(sample, np.arange(60), labels[:60]))
    stored = Linear.from_arrays(model.linear.arrays())
    assert len(stored.gate.ngram_weights)
    logits = stored.logits(sample.evidence, sample.texts)
    assert np.abs(logits - model.logits)[60:, OTHER].mean() < 0.1 * model.logits[:, OTHER].std()


def test_cross_validation_counts_the_texts_labelled_other():
    sample, labels = world(200, 0.3)
    findings = Findings.of(fit_model(labelled(sample, np.arange(80), labels[:80])))
    assert findings.validation.count == 80
    assert findings.validation.right[OTHER] >= 0.9 * np.sum(labels[:80] == OTHER)
