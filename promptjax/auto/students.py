"""The same model on a multilingual embedder alone, which learns from the whole model's answers."""

import dataclasses

import numpy as np
from jaxtyping import Bool

from promptjax.auto.model import Model, fit_model
from promptjax.auto.sample import Labels, states_of
from promptjax.core.scores import Evidence, take


def answers_of(model: Model) -> Bool[np.ndarray, "text class"]:
    """For the texts of its sample. A labelled text has its label."""
    sample = model.sample
    answers = model.logits.argmax(1)[:, None] == np.arange(sample.classes)
    if sample.multi_label:
        answers = sample.link.probabilities(model.logits) >= model.thresholds()
    if sample.labels:
        answers[: sample.scored_labels] = sample.labels.truth[: sample.scored_labels]
    return answers


def fit_student(
    teacher: Model, evidence: Evidence, *, gives: str, is_taught: Bool[np.ndarray, " text"]
) -> Model:
    """`evidence` is one source's, of the teacher's texts. Some get the teacher's answer."""
    order, count = np.argsort(~is_taught, kind="stable"), int(is_taught.sum())
    texts, evidence = [teacher.sample.texts[row] for row in order], take(evidence, order)
    truth = answers_of(teacher)[is_taught].astype(np.float32)
    sample = dataclasses.replace(
        teacher.sample,
        texts=texts,
        evidence=evidence,
        gives=dict.fromkeys(evidence, gives),
        labels=Labels(texts[:count], states_of(evidence)[:count], truth) if count else None,
        scored_labels=count,
        uses_ngrams=teacher.sample.uses_ngrams and bool(is_taught.all()),
    )
    return fit_model(sample)
