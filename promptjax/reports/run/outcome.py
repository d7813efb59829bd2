"""Collects a run's results, and presents them as summary lines, a sheet or a page."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from promptjax.core.inputs import Text
from promptjax.core.shape import Truth
from promptjax.data.groups import Groups
from promptjax.decisions.targets import bands_of
from promptjax.pipeline.fitted import Pipeline, Predictions
from promptjax.prompts.task import LabelsByDigest
from promptjax.reports.run import summary
from promptjax.reports.run.results import for_a_person
from promptjax.reports.run.shares import Shares
from promptjax.reports.run.specimens import Specimens
from promptjax.reports.run.tally import Tally

_PAIRS = 20


class Outcome:
    def __init__(
        self,
        pipeline: Pipeline,
        *,
        for_page: bool,
        groups: Groups | None = None,
        known: LabelsByDigest | None = None,
    ) -> None:
        """`groups` and `known` are passed to `Shares`. `for_page` keeps example texts too."""
        self.pipeline, self._for_a_person = pipeline, 0
        is_calibrated = pipeline.source.options.is_full_auto
        self.shares = Shares(pipeline.shape, groups, known, is_calibrated=is_calibrated)
        self.tally = Tally(pipeline.shape, trained_on=pipeline.trained_on)
        self._specimens = Specimens(pipeline.shape) if for_page else None

    def add(
        self,
        texts: Sequence[Text],
        results: Predictions,
        truth: Truth,
        place: Callable[[int], str],
        groups: Sequence[tuple[int, ...]],
    ) -> None:
        """Counts a chunk's results. `place` says where a text of the chunk is in its file."""
        self.tally.add(texts, results, truth)
        self.shares.add(texts, results, truth, groups)
        if bands_of(self.pipeline.kept_promises):
            self._for_a_person += int(for_a_person(self.pipeline, texts, results).sum())
        if self._specimens:
            self._specimens.add(texts, results, truth, place)

    def lines(self) -> list[str]:
        tally, is_audited = self.tally, self.shares.is_audited
        return [
            *summary.counts(tally, self.pipeline, is_audited=is_audited),
            *summary.figures(tally),
            *summary.tables(tally, with_shares=not is_audited),
            *summary.share_tables(self.shares),
            *self.promises,
            *self._warnings,
        ]

    def sheet(self, notes: Sequence[str]) -> list[Sequence[Any]]:
        """The rows of a workbook's summary, which has every class."""
        tally, is_audited = self.tally, self.shares.is_audited
        lines = summary.counts(tally, self.pipeline, is_audited=is_audited)
        lines += [*summary.figures(tally), *self.promises, *self._warnings]
        table: list[list[Any]] = [["class", "predicted"]]
        table += [[each.name, each.predicted] for each in tally.by_class()]
        if tally.evaluation.count:
            title = "share" if is_audited else "share by the labels"
            table[0] += ["precision", "recall", title, "at least", "at most"]
            shares = summary.margins(tally, self.shares)
            for row, each, share in zip(table[1:], tally.by_class(), shares, strict=True):
                row += [each.precision, each.recall, *share]
        if confusions := tally.confusions():
            table += [[], ["labelled as", "taken for", "rows"], *map(list, confusions[:_PAIRS])]
        above, below = (
            [[line.replace("`", "")] for line in each]
            for each in ([*lines, *notes], self.pipeline.describe())
        )
        return [*above, [], *table, [], *below]

    def page(self, *, title: str, notes: Sequence[str], bars: bool) -> bytes:
        """The HTML report. `notes` are more lines on what was run."""
        from promptjax.reports.run.page import make_page

        assert self._specimens
        lines = [*self.pipeline.describe(), *notes, *self._warnings]
        return make_page(
            self.pipeline,
            self.tally,
            self._specimens,
            self.shares,
            title=title,
            lines=lines,
            promises=self.promises,
            bars=bars,
        )

    @property
    def promises(self) -> list[str]:
        return summary.promises(self.tally, self.pipeline, for_a_person=self._for_a_person)

    @functools.cached_property
    def _warnings(self) -> list[str]:
        return [
            *summary.warnings(self.tally, self.pipeline),
            *summary.doubts_about_audit(self.tally, self.shares),
        ]
