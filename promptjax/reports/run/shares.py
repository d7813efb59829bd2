"""Each class's share of a file and of its groups, counted a chunk at a time."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape, Truth, as_marks, is_labelled
from promptjax.data.groups import Groups
from promptjax.decisions.estimates import Estimate, estimate_shares, prediction_weights
from promptjax.io.digests import digest_among
from promptjax.pipeline.fitted import Predictions
from promptjax.prompts.task import LabelsByDigest
from promptjax.reports.run.results import SHARE_COLUMNS

# The chance that `hardly_audited` names a group although the audit is a random sample.
_FALSE_ALARMS = 0.001


class Share(NamedTuple):
    """A class's share of a `group`, or of the file if that is "". `rows` got it as their answer."""

    group: str
    name: str
    rows: int
    share: float
    low: float | None
    high: float | None


class _Counts:
    """For each group, a count of rows and the sum of their values for each class."""

    def __init__(self, groups: int, classes: int) -> None:
        self.rows, self.sums = np.zeros(groups, int), np.zeros((groups, classes))

    def add(self, groups: np.ndarray, values: Float[np.ndarray, "row class"]) -> None:
        np.add.at(self.rows, groups, 1)
        np.add.at(self.sums, groups, values)


class Shares:
    """Estimates each class's share of each group. Group 0 is the file. Empty texts are ignored.

    With an audit the rows are of three kinds. The `known` ones count by their labels. Those that
    could not be drawn and have no such label count by their answers, and could be of any class. The
    audit is a sample of the rest.
    """

    def __init__(
        self,
        shape: Shape,
        groups: Groups | None,
        known: LabelsByDigest | None,
        *,
        is_calibrated: bool,
    ) -> None:
        """Without an audit, `known` is None. Answers stand in for uncalibrated probabilities."""
        self.shape, self.groups, self._known = shape, groups, known
        self._names, self._is_calibrated = ["", *(groups.names if groups else ())], is_calibrated
        size = len(self._names), len(shape.classes)
        self._answers, self._labelled, self._unsure, self._rest = (_Counts(*size) for _ in range(4))
        self._audited, self._squares = _Counts(*size), np.zeros(len(shape.classes))
        self._sample: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    @property
    def is_audited(self) -> bool:
        return self._known is not None

    def add(
        self,
        texts: Sequence[Text],
        results: Predictions,
        truth: Truth,
        groups: Sequence[tuple[int, ...]],
    ) -> None:
        """Counts a chunk. With an audit, `truth` has the labels of the audited rows alone."""
        present = ~np.isnan(results.confidence)
        pairs = [(row, group + 1) for row, own in enumerate(groups) for group in (-1, *own)]
        rows, numbers = np.array(pairs, int).reshape(-1, 2).T

        def count(counts: _Counts, chosen: Bool[np.ndarray, " text"], values: np.ndarray) -> None:
            counts.add(numbers[chosen[rows]], values[rows[chosen[rows]]])

        count(self._answers, present, results.answers)
        if self._known is None:
            return
        marks = as_marks(truth, len(self.shape.classes))
        is_known, has_label = np.zeros((2, len(texts)), bool)
        for row, text in enumerate(texts):
            if found := digest_among(text, self._known):
                is_known[row], has_label[row] = True, (label := self._known[found]) is not None
                marks[row, np.array(() if label is None else label, int)] = 1
        predicted = results.probabilities if self._is_calibrated else results.answers.astype(float)
        count(self._labelled, present & has_label, marks)
        count(self._unsure, present & is_known & ~has_label, results.answers)
        count(self._rest, present & ~is_known, predicted)
        count(self._audited, is_audited := present & is_labelled(truth), marks)
        self._squares += (predicted[present & ~is_known] ** 2).sum(0)
        own = rows[is_audited[rows]]
        self._sample.append((numbers[is_audited[rows]], marks[own], predicted[own]))

    def table(self) -> list[Share]:
        """Each class's share of the whole file, and then of each group that has texts."""
        table, estimates = [], self._estimates() if self.is_audited else None
        for group in np.flatnonzero(self._answers.rows).tolist():
            given, blank = self._answers.sums[group], [None] * len(self.shape.classes)
            figures = [(given / self._answers.rows[group]).tolist(), blank, blank]
            figures = [each.tolist() for each in estimates[group]] if estimates else figures
            columns = zip(self.shape.classes, given.astype(int).tolist(), *figures, strict=True)
            table += [Share(self._names[group], *each) for each in columns]
        return table

    def records(self, digits: int | None = None) -> list[dict[str, object]]:
        def cell(value: object) -> object:
            return round(value, digits) if digits and isinstance(value, float) else value

        return [dict(zip(SHARE_COLUMNS, map(cell, each), strict=True)) for each in self.table()]

    @property
    def audited(self) -> int:
        return int(self._audited.rows[0])

    def sizes(self) -> dict[str, int]:
        """The rows of each group that has any."""
        sizes = zip(self._names, self._answers.rows.tolist(), strict=True)
        return {name: rows for name, rows in sizes if name and rows}

    def hardly_audited(self) -> list[str]:
        """The groups with fewer audited rows than a random sample would plausibly have."""
        parts = self._rest.rows / max(self._rest.rows[0], 1)
        chances = scipy.special.bdtr(self._audited.rows, self.audited, parts)
        return [*itertools.compress(self._names, chances * len(chances) < _FALSE_ALARMS)]

    def _estimates(self) -> list[Estimate]:
        groups, marks, predicted = map(np.concatenate, zip(*self._sample, strict=True))
        rest, whole = self._rest, groups == 0
        means = rest.sums / rest.rows.clip(1)[:, None]
        variance = self._squares / max(rest.rows[0], 1) - means[0] ** 2
        # A small group could not fit weights of its own.
        weights = prediction_weights(
            marks[whole], predicted[whole], variance=variance, rows=rest.rows[0]
        )
        estimates = []
        for group, rows in enumerate(rest.rows.tolist()):
            own = groups == group
            share, low, high = estimate_shares(
                marks[own], predicted[own], mean=means[group], rows=rows, weights=weights
            )
            if not self.shape.multi_label:
                share = share / (share.sum() or 1)
            counts = [
                rows * share + self._unsure.sums[group],
                rows * np.minimum(low, share),
                rows * np.maximum(high, share) + self._unsure.rows[group],
            ]
            total = max(self._answers.rows[group], 1)
            estimates.append(Estimate(*(counts + self._labelled.sums[group]) / total))
        return estimates
