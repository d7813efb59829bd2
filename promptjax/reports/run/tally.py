"""Counts what a classifier says of a file, a chunk at a time and in constant memory."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape, Truth, as_marks, is_labelled
from promptjax.decisions.metrics import Evaluation, evaluation_for, share_interval
from promptjax.io.digests import is_among
from promptjax.pipeline.fitted import Predictions

BINS = 100
# Fewer texts than this can make any two classes look alike.
_TEXTS_TO_COMPARE = 30
_ALIKE = 0.6


class ClassFigures(NamedTuple):
    """The counts of one class.

    `predicted` counts all rows that got the class. Among the labelled rows, `given` got it,
    `labelled` have it as a label, and `right` are both.
    """

    name: str
    predicted: int
    right: int
    given: int
    labelled: int

    @property
    def precision(self) -> float | None:
        return self.right / self.given if self.given else None

    @property
    def recall(self) -> float | None:
        return self.right / self.labelled if self.labelled else None

    @property
    def mistakes(self) -> int:
        return self.given + self.labelled - 2 * self.right


class Tally:
    """The running counts of a run. A row whose text was trained on counts as unlabelled.

    Attributes:
      trained: How many rows have a text that was trained on.
      by_confidence, with_label, right, sureness: For each of `BINS` steps of confidence: the rows,
        the labelled ones, the right ones, and the sum of the labelled ones' confidence.
    """

    def __init__(self, shape: Shape, *, trained_on: Collection[str] = ()) -> None:
        self.shape, self._trained_on, count = shape, trained_on, len(shape.classes)
        self.evaluation = evaluation_for(shape)
        self.rows = self.empty = self.shortened = self.windowed = 0
        self.unanswered = self.trained = 0
        self.predicted = np.zeros(count, int)
        self.by_confidence, self.with_label, self.right = np.zeros((3, BINS), int)
        self.sureness, self._confidence = np.zeros(BINS), 0.0
        self._sums, self._products = np.zeros(count), np.zeros((count, count))

    def add(self, texts: Sequence[Text], results: Predictions, truth: Truth) -> None:
        present = ~np.isnan(results.confidence)
        if self._trained_on:
            is_trained = np.array([is_among(t, self._trained_on) for t in texts], bool)
            self.trained += int(is_trained.sum())
            truth = truth.copy()
            truth[is_trained] = -1
        self.evaluation.add(truth, results.probabilities, results.answers)
        self.rows += len(texts)
        self.empty += int(np.sum(~present))
        self.unanswered += int(np.sum(present & ~results.answers.any(1)))
        self.shortened += int(results.shortened.sum())
        self.windowed += 0 if results.windowed is None else int(results.windowed.sum())
        self.predicted += results.answers.sum(0)

        confidence, known = results.confidence[present], is_labelled(truth)[present]
        bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
        is_right = (as_marks(truth, len(self.predicted)) == results.answers).all(1)[present]
        self.by_confidence += np.bincount(bins, minlength=BINS)
        self.with_label += np.bincount(bins[known], minlength=BINS)
        self.right += np.bincount(bins[known & is_right], minlength=BINS)
        self.sureness += np.bincount(bins[known], confidence[known], minlength=BINS)
        self._confidence += float(confidence.sum())
        self._sums += (probabilities := results.probabilities[present]).sum(0)
        self._products += probabilities.T @ probabilities

    @property
    def answered(self) -> int:
        return self.rows - self.empty

    @property
    def mean_confidence(self) -> float:
        return self._confidence / self.answered

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        return share_interval(int(self.right.sum()), self.evaluation.count)

    def by_class(self) -> list[ClassFigures]:
        each = self.evaluation
        counts = np.c_[self.predicted, each.right, each.given, each.labelled].tolist()
        return [ClassFigures(n, *row) for n, row in zip(self.shape.classes, counts, strict=True)]

    def confusions(self) -> list[tuple[str, str, int]]:
        """Each label, a wrong answer for it and how often that came; the commonest first."""
        if not isinstance(self.evaluation, Evaluation):
            return []
        names, matrix = self.shape.classes, self.evaluation.confusion
        cells = [(names[a], names[b], int(matrix[a, b])) for a, b in np.argwhere(matrix) if a != b]
        return sorted(cells, key=lambda cell: -cell[2])

    def entangled(self) -> list[tuple[str, str]]:
        """Classes that should compete, and whose probabilities rise and fall together."""
        if self.shape.multi_label or self.answered < _TEXTS_TO_COMPARE:
            return []
        covariances = self._products - np.outer(self._sums, self._sums) / self.answered
        spreads = np.sqrt(covariances.diagonal().clip(0)) + 1e-9
        used = np.outer(self.predicted, self.predicted) > 0
        return alike_pairs(covariances / np.outer(spreads, spreads) * used, _ALIKE, self.shape)


def alike_pairs(
    likeness: Float[np.ndarray, "class class"], least: float, shape: Shape
) -> list[tuple[str, str]]:
    """The pairs of classes whose `likeness` exceeds `least`, most alike first, without `other`."""
    pairs = sorted(np.argwhere(np.triu(likeness, 1) > least), key=lambda ab: -likeness[*ab])
    return [(shape.classes[a], shape.classes[b]) for a, b in pairs if shape.other not in (a, b)]
