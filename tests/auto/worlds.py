"""Made-up evidence for `auto`, where the truth is known."""

import dataclasses

import numpy as np

from promptjax.auto.model import fit_model
from promptjax.auto.sample import Labels, Sample
from promptjax.core.scores import Scores, take
from promptjax.decisions.metrics import Evaluation

FEATURES = 200
DIRECTIONS = np.random.default_rng(0).normal(0, 0.5, size=(12, FEATURES))


def source(raw, states=None):
    return Scores(raw[None], np.zeros(len(raw), bool), None if states is None else states[None])


def sample_of(evidence, gives, **facts):
    count = len(next(iter(evidence.values())))
    return Sample(texts=[""] * count, evidence=evidence, gives=gives, uses_ngrams=False, **facts)


def world(count, *, shares=(0.5, 0.5), prompt=1.0, states=0.5, topic=0.0, seed=1, **facts):
    """Three sources with biased, noisy scores, of the sizes that real ones have.

    With two classes, each is right with probability Φ(`prompt`) once its bias is taken off. The
    states follow the class, and a topic that is unrelated to it.
    """
    random, classes = np.random.default_rng(seed), len(shares)
    labels = random.choice(classes, count, p=shares)
    marks = np.eye(classes)[labels]
    features = 2 * states * marks @ DIRECTIONS[:classes] + random.normal(size=(count, FEATURES))
    features += topic * random.choice([-1, 1], (count, 1)) * DIRECTIONS[-1] + 7

    def scores(spread):
        noisy = np.sqrt(2) * prompt * marks + random.normal(size=marks.shape)
        return spread * (noisy + np.linspace(0.4, -0.4, classes))

    evidence = {"a": source(scores(0.05), features.astype(np.float32))}
    evidence |= {"b": source(scores(2.0)), "c": source(scores(4.0))}
    return sample_of(evidence, {"a": "cosine", "b": "choice", "c": "log_odds"}, **facts), labels


def labelled(sample, rows, truth):
    """With these rows first, as labelled ones. `truth` has their classes, or their marks."""
    order = np.r_[rows, np.setdiff1d(np.arange(len(sample.texts)), rows)].astype(int)
    texts = [sample.texts[row] for row in order]
    sample = dataclasses.replace(sample, texts=texts, evidence=take(sample.evidence, order))
    marks = np.eye(sample.classes)[truth] if np.ndim(truth) == 1 else truth
    labels = Labels(texts[: len(rows)], sample.states[: len(rows)], marks.astype(np.float32))
    return dataclasses.replace(sample, labels=labels, scored_labels=len(rows))


def fit(sample, labels=(), count=None):
    """With the first `count` of the labels, or else all."""
    labels = labels[:count]
    return fit_model(labelled(sample, np.arange(len(labels)), labels) if len(labels) else sample)


def predict(model, sample):
    return sample.link.probabilities(model.linear.logits(sample.evidence, sample.texts))


def judge(model, sample, labels):
    return Evaluation(sample.classes).add(labels, predict(model, sample))
