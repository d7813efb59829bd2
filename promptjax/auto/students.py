"""The same model on one source alone, which learns from the answers of the whole model.

One such student answers the easy texts of a large input, and another those in other languages.
"""

import dataclasses

import numpy as np
from jaxtyping import Bool

from promptjax.auto.model import Model, fit_model
from promptjax.auto.sample import Labels, states_of
from promptjax.core.scores import Evidence, take
from promptjax.decisions.weighing import Shortcut


def answers_of(model: Model) -> Bool[np.ndarray, "text class"]:
    """For the texts of its sample. A labelled text has its label."""
    sample = model.sample
    answers = model.logits.argmax(1)[:, None] == np.arange(sample.classes)
    if sample.multi_label:
        answers = sample.link.probabilities(model.logits) >= model.thresholds()
    if sample.labels:
        answers[: sample.judged] = sample.labels.truth[: sample.judged]
    return answers


def fit_student(
    teacher: Model, evidence: Evidence, *, gives: str, taught: Bool[np.ndarray, " text"]
) -> Model:
    """`evidence` is one source's, of the teacher's texts. Only the `taught` ones get an answer."""
    order, count = np.argsort(~taught, kind="stable"), int(taught.sum())
    texts, evidence = [teacher.sample.texts[row] for row in order], take(evidence, order)
    truth = answers_of(teacher)[taught].astype(np.float32)
    sample = dataclasses.replace(
        teacher.sample,
        texts=texts,
        evidence=evidence,
        gives=dict.fromkeys(evidence, gives),
        labels=Labels(texts[:count], states_of(evidence)[:count], truth) if count else None,
        judged=count,
        is_spelled=teacher.sample.is_spelled and bool(taught.all()),
    )
    return fit_model(sample)


def fit_shortcut(teacher: Model, *, disagreement: float) -> tuple[Shortcut, float]:
    """The first source's student, and the share of texts that it will settle.

    Args:
      disagreement: The share of all texts that it may settle otherwise than the teacher would.
    """
    sample = teacher.sample
    name, scores = next(iter(sample.evidence.items()))
    everything = np.ones(len(scores), bool)
    student = fit_student(teacher, {name: scores}, gives=sample.gives[name], taught=everything)
    probabilities = sample.link.probabilities(student.logits[sample.judged :])
    differs = probabilities.argmax(1) != teacher.logits[sample.judged :].argmax(1)
    surest_first = np.argsort(-probabilities.max(1))
    settled = int(np.sum(np.cumsum(differs[surest_first]) <= disagreement * len(differs)))
    sure = np.r_[probabilities.max(1)[surest_first], 0.0][settled]
    return Shortcut(student.linear, float(sure)), settled / len(differs)
