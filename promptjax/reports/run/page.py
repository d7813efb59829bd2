"""A run's report: one page that needs nothing else, of a size that the rows do not change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from promptjax import __version__
from promptjax.core.inputs import text_of
from promptjax.core.progress import bar
from promptjax.decisions.metrics import Evaluation, share_interval
from promptjax.pipeline.explaining import Marked, mark_words
from promptjax.pipeline.fitted import Pipeline
from promptjax.reports.pages import render
from promptjax.reports.run import summary
from promptjax.reports.run.specimens import Specimen, Specimens
from promptjax.reports.run.tally import BINS, Tally
from promptjax.runtime import hosts

_STEPS, _WARNING = 10, "warning: "
_CLASSES_IN_MATRIX, _PAIRS_SHOWN = 100, 10
_THRESHOLDS = (0.5, 0.7, 0.9)


class Kept(NamedTuple):
    """The labelled rows whose confidence is `least` or more: their share, and their accuracy."""

    least: float
    share: float
    accuracy: float


def make_page(
    pipeline: Pipeline,
    tally: Tally,
    specimens: Specimens,
    *,
    title: str,
    lines: Sequence[str],
    bars: bool,
) -> bytes:
    """`lines` say what was run, and the warnings among them go to the top."""
    order = np.argsort(-tally.predicted, kind="stable").tolist()
    shown = {number: specimens.of_class(number) for number in order if tally.predicted[number]}
    lines = [line.replace("`", "") for line in lines]
    figures = tally.by_class()
    page = render(
        "run/page.html",
        title=title,
        version=__version__,
        tally=tally,
        summary=summary,
        share_interval=share_interval,
        described=[line for line in lines if not line.startswith(_WARNING)],
        warnings=[line.removeprefix(_WARNING) for line in lines if line.startswith(_WARNING)],
        figures=[figures[number] for number in order],
        spread=tally.by_confidence.reshape(2 * _STEPS, -1).sum(1).tolist(),
        shown=shown,
        marks=_marks(pipeline, shown, bars=bars),
        suspects=specimens.suspects,
        confusions=tally.confusions()[:_PAIRS_SHOWN],
        matrix=_matrix(tally),
        reliability=_reliability(tally),
        kept=(kept := _kept(tally)),
        cuts=[next((e for e in reversed(kept) if e.least >= t), None) for t in _THRESHOLDS],
        thresholds=_THRESHOLDS,
    )
    return page.encode(errors="replace")


def _marks(
    pipeline: Pipeline, shown: dict[int, tuple[list[Specimen], list[Specimen]]], *, bars: bool
) -> dict[tuple[int, Any], Marked]:
    """By class and text. Hosts may break ties otherwise, so all explain the leader's texts."""
    asked = [(number, each.text) for number, (a, b) in shown.items() for each in (*a, *b)]
    plain = [(n, [t], None) if isinstance(t, str) else (n, t.parts, t.pair) for n, t in asked]
    plain = hosts.from_leader(lambda: plain)
    classes, texts = [each[0] for each in plain], [text_of(*each[1:]) for each in plain]
    with bar("marking words", len(texts), show=bars) as progress:
        marked = mark_words(pipeline, texts, classes, progress)
    return dict(zip(asked, marked, strict=False))


def _matrix(tally: Tally) -> tuple[list[str], list[list[int]]] | None:
    """The names and the counts of the commonest classes."""
    if not isinstance(evaluation := tally.evaluation, Evaluation):
        return None
    totals = evaluation.labelled + evaluation.given
    chosen = np.sort(np.argsort(-totals, kind="stable")[:_CLASSES_IN_MATRIX])
    counts = evaluation.confusion[np.ix_(chosen, chosen)].tolist()
    return [tally.shape.classes[number] for number in chosen], counts


def _reliability(tally: Tally) -> list[tuple[float, float, int]]:
    """For each step of confidence that has labelled rows: its mean, its accuracy and its rows."""
    sums = np.array([tally.sureness, tally.right, tally.judged]).reshape(3, _STEPS, -1).sum(2)
    return [(sure / rows, right / rows, int(rows)) for sure, right, rows in sums.T if rows]


def _kept(tally: Tally) -> list[Kept]:
    """From the surest rows alone down to all of them."""
    rows, right = np.cumsum(tally.judged[::-1]), np.cumsum(tally.right[::-1])
    return [
        Kept((BINS - 1 - step) / BINS, rows[step] / rows[-1], right[step] / rows[step])
        for step in np.flatnonzero(tally.judged[::-1])
    ]
