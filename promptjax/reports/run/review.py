"""Watches a classifier answer a file, and then tells of it: in lines, in a sheet or on a page."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from promptjax.core.inputs import Text
from promptjax.core.shape import Truth
from promptjax.decisions.metrics import share_interval
from promptjax.pipeline.fitted import Pipeline, Predictions
from promptjax.reports.run import summary
from promptjax.reports.run.specimens import Specimens
from promptjax.reports.run.tally import Tally

_PAIRS = 20


class Review:
    def __init__(self, pipeline: Pipeline, *, for_page: bool) -> None:
        self.pipeline = pipeline
        self.tally = Tally(pipeline.shape, trained_on=pipeline.trained_on)
        self._specimens = Specimens(pipeline.shape) if for_page else None

    def add(
        self, texts: Sequence[Text], results: Predictions, truth: Truth, place: Callable[[int], str]
    ) -> None:
        """`place` says where a text of the chunk is in its file."""
        self.tally.add(texts, results, truth)
        if self._specimens:
            self._specimens.add(texts, results, truth, place)

    def lines(self) -> list[str]:
        return [*summary.counts(self.tally, self.pipeline), *self._judgement, *self._warnings]

    def sheet(self, notes: Sequence[str]) -> list[Sequence[Any]]:
        """The rows of a workbook's summary, which has every class."""
        tally = self.tally
        lines = [*summary.counts(tally, self.pipeline), *summary.figures(tally), *self._warnings]
        table: list[list[Any]] = [["class", "predicted"]]
        table += [[each.name, each.predicted] for each in tally.by_class()]
        if count := tally.evaluation.count:
            table[0] += ["precision", "recall", "share by the labels", "at least", "at most"]
            for row, each in zip(table[1:], tally.by_class(), strict=True):
                share = each.labelled / count, *share_interval(each.labelled, count)
                row += [each.precision, each.recall, *share]
        if confusions := tally.confusions():
            table += [[], ["labelled as", "taken for", "rows"], *map(list, confusions[:_PAIRS])]
        above, below = (
            [[line.replace("`", "")] for line in each]
            for each in ([*lines, *notes], self.pipeline.describe())
        )
        return [*above, [], *table, [], *below]

    def page(self, *, title: str, notes: Sequence[str], bars: bool) -> bytes:
        """`notes` are more lines on what was run."""
        from promptjax.reports.run.page import make_page

        assert self._specimens
        lines = [*self.pipeline.describe(), *notes, *self._warnings]
        return make_page(
            self.pipeline, self.tally, self._specimens, title=title, lines=lines, bars=bars
        )

    @property
    def _judgement(self) -> list[str]:
        return [*summary.figures(self.tally), *summary.tables(self.tally)]

    @functools.cached_property
    def _warnings(self) -> list[str]:
        return summary.warnings(self.tally, self.pipeline)
