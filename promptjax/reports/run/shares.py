"""Each class's share of a file and of its groups, counted a chunk at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from promptjax.core.inputs import Text
from promptjax.core.shape import Shape, Truth, is_labelled
from promptjax.data.groups import Groups
from promptjax.decisions.estimates import Estimate, estimate_shares, prediction_weights
from promptjax.io.digests import digest_among
from promptjax.pipeline.fitted import Predictions
from promptjax.prompts.task import LabelsByDigest
from promptjax.reports.run.results import SHARE_COLUMNS
from promptjax.reports.run.tally import as_marks


class Share(NamedTuple):
    """`rows` got the class as their answer. The `group` of the whole file is empty."""

    group: str
    name: str
    rows: int
    share: float
    low: float | None
    high: float | None


class _Counts:
    """Of some rows, by group: how many there are, and their sum for each class."""

    def __init__(self, groups: int, classes: int) -> None:
        self.rows, self.sums = np.zeros(groups, int), np.zeros((groups, classes))

    def add(self, groups: np.ndarray, values: Float[np.ndarray, "row class"]) -> None:
        np.add.at(self.rows, groups, 1)
        np.add.at(self.sums, groups, values)


class Shares:
    """Group 0 is the whole file. Empty texts count nowhere.

    With an audit, the texts that are `known` count by their labels, and it stands for the rest.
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
        self._answers, self._labelled, self._lost, self._rest = (_Counts(*size) for _ in range(4))
        self._squares = np.zeros(len(shape.classes))
        self._audited: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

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
        """With an audit, `truth` has the labels of the audited rows alone."""
        present = np.flatnonzero(~np.isnan(results.confidence)).tolist()
        pairs = [(row, group + 1) for row in present for group in (-1, *groups[row])]
        rows, places = np.array(pairs, int).reshape(-1, 2).T
        self._answers.add(places, results.answers[rows])
        if self._known is None:
            return
        marks, kinds = as_marks(truth, len(self.shape.classes)), np.zeros(len(texts), int)
        for row, text in enumerate(texts):
            if (found := digest_among(text, self._known)) is None:
                continue
            if (label := self._known[found]) is None:
                kinds[row], marks[row] = 2, results.answers[row]
            else:
                kinds[row], marks[row, np.array(label, int)] = 1, 1
        predicted = results.probabilities if self._is_calibrated else results.answers.astype(float)
        parts = (self._rest, predicted), (self._labelled, marks), (self._lost, marks)
        for kind, (counts, values) in enumerate(parts):
            own = kinds[rows] == kind
            counts.add(places[own], values[rows[own]])
        self._squares += (predicted[present][kinds[present] == 0] ** 2).sum(0)
        own = is_labelled(truth)[rows]
        self._audited.append((places[own], marks[rows[own]], predicted[rows[own]]))

    def table(self) -> list[Share]:
        """For the whole file and then for each group that has texts."""
        table, estimates = [], self._estimates() if self.is_audited else None
        for group in np.flatnonzero(self._answers.rows).tolist():
            given, blank = self._answers.sums[group], [None] * len(self.shape.classes)
            figures = [(given / self._answers.rows[group]).tolist(), blank, blank]
            figures = [each.tolist() for each in estimates[group]] if estimates else figures
            columns = zip(self.shape.classes, given.astype(int).tolist(), *figures, strict=True)
            table += [Share(self._names[group], *each) for each in columns]
        return table

    def records(self) -> list[dict[str, object]]:
        return [dict(zip(SHARE_COLUMNS, each, strict=True)) for each in self.table()]

    def sizes(self) -> dict[str, tuple[int, int]]:
        """For each group: its rows, and how many of them were audited."""
        places = np.concatenate([np.zeros(0, int), *(each[0] for each in self._audited)])
        audited = np.bincount(places, minlength=len(self._names)).tolist()
        return dict(
            zip(self._names, zip(self._answers.rows.tolist(), audited, strict=True), strict=True)
        )

    def _estimates(self) -> list[Estimate]:
        places, marks, predicted = map(np.concatenate, zip(*self._audited, strict=True))
        rest, whole = self._rest, places == 0
        means = rest.sums / rest.rows.clip(1)[:, None]
        variance = self._squares / max(rest.rows[0], 1) - means[0] ** 2
        # A small group could not fit weights of its own.
        weights = prediction_weights(
            marks[whole], predicted[whole], variance=variance, rows=rest.rows[0]
        )
        estimates = []
        for group, rows in enumerate(rest.rows.tolist()):
            own = places == group
            found = estimate_shares(
                marks[own], predicted[own], mean=means[group], rows=rows, weights=weights
            )
            share = (
                found.share if self.shape.multi_label else found.share / (found.share.sum() or 1)
            )
            # Trained rows whose labels are lost count by their answers, and could be of any class.
            lost = self._lost.sums[group], 0, self._lost.rows[group]
            ends = share, np.minimum(found.low, share), np.maximum(found.high, share)
            counts = (
                rows * end + self._labelled.sums[group] + more
                for end, more in zip(ends, lost, strict=True)
            )
            estimates.append(
                Estimate(*(each / max(self._answers.rows[group], 1) for each in counts))
            )
        return estimates
