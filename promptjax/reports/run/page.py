"""A run's report: one self-contained page, whose size does not grow with the rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from promptjax import __version__
from promptjax.core.inputs import text_of
from promptjax.core.progress import bar
from promptjax.decisions.metrics import Evaluation
from promptjax.pipeline.explaining import Marked, mark_words
from promptjax.pipeline.fitted import Pipeline
from promptjax.reports.pages import render
from promptjax.reports.run import summary
from promptjax.reports.run.shares import Share, Shares
from promptjax.reports.run.specimens import Specimen, Specimens
from promptjax.reports.run.tally import BINS, Tally
from promptjax.runtime import hosts

_STEPS, _WARNING = 10, "warning: "
_CLASSES_IN_MATRIX, _PAIRS_SHOWN = 100, 10
_CLASSES_BY_GROUP, _GROUPS_SHOWN, _MONTHS_SHOWN = 12, 20, 120
_THRESHOLDS = (0.5, 0.7, 0.9)


class Kept(NamedTuple):
    """The labelled rows whose confidence is `least` or more: their share, and their accuracy."""

    least: float
    share: float
    accuracy: float


class Breakdown(NamedTuple):
    """The shares of some classes by group.

    Attributes:
      places: Where each shown group stands along its axis, from 0 to 1.
      panels: For each class: its share of the whole file, its shares by group, and its axis's end.
    """

    places: dict[str, float]
    panels: list[tuple[Share, list[Share], float]]
    left_out: int


def make_page(
    pipeline: Pipeline,
    tally: Tally,
    specimens: Specimens,
    shares: Shares,
    *,
    title: str,
    lines: Sequence[str],
    promises: Sequence[str],
    bars: bool,
) -> bytes:
    """Renders the page. `lines` say what was run, and the warnings among them go to the top."""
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
        shares=shares,
        margins=dict(zip(tally.shape.classes, summary.margins(tally, shares), strict=False)),
        breakdown=_breakdown(shares, [figures[number].name for number in order]),
        promises=[line.replace("`", "") for line in promises],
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


def _breakdown(shares: Shares, classes: Sequence[str]) -> Breakdown | None:
    """The shares of the first few `classes`, in the largest groups or in the latest months."""
    sizes = shares.sizes()
    if not (shares.groups and sizes):
        return None
    if shares.groups.by_month:
        months = [name for name in sizes if name[0].isdigit()][-_MONTHS_SHOWN:]
        steps = {name: int(np.datetime64(name, "M").astype(int)) for name in months}
    else:
        largest = sorted(sizes, key=lambda name: -sizes[name])[:_GROUPS_SHOWN]
        steps = {name: step for step, name in enumerate(filter(largest.__contains__, sizes))}
    first, last = min(steps.values(), default=0), max(steps.values(), default=0)
    places = {name: (step - first + 0.5) / (last - first + 1) for name, step in steps.items()}
    table, panels = shares.table(), []
    for name in classes[:_CLASSES_BY_GROUP]:
        whole, *own = (e for e in table if e.name == name and (not e.group or e.group in places))
        highest = max(each.high or each.share for each in (whole, *own))
        panels.append(
            (
                whole,
                own,
                next(top for top in (0.04, 0.2, 0.4, 0.6, 0.8, 1) if top + 1e-9 >= highest),
            )
        )
    return Breakdown(places, panels, len(sizes) - len(places))


def _marks(
    pipeline: Pipeline, shown: dict[int, tuple[list[Specimen], list[Specimen]]], *, bars: bool
) -> dict[tuple[int, Any], Marked]:
    """The words that mattered in each shown text, by class and text.

    Hosts may break ties differently, so all of them explain the leader's texts.
    """
    asked = [(number, each.text) for number, (a, b) in shown.items() for each in (*a, *b)]
    plain = [(n, [t], None) if isinstance(t, str) else (n, t.parts, t.pair) for n, t in asked]
    plain = hosts.from_leader(lambda: plain)
    classes, texts = [each[0] for each in plain], [text_of(*each[1:]) for each in plain]
    with bar("marking words", len(texts), show=bars) as progress:
        marked = mark_words(pipeline, texts, classes, progress)
    return dict(zip(asked, marked, strict=False))


def _matrix(tally: Tally) -> tuple[list[str], list[list[int]]] | None:
    """The class names and the confusion matrix, for the commonest classes."""
    if not isinstance(evaluation := tally.evaluation, Evaluation):
        return None
    totals = evaluation.labelled + evaluation.given
    chosen = np.sort(np.argsort(-totals, kind="stable")[:_CLASSES_IN_MATRIX])
    counts = evaluation.confusion[np.ix_(chosen, chosen)].tolist()
    return [tally.shape.classes[number] for number in chosen], counts


def _reliability(tally: Tally) -> list[tuple[float, float, int]]:
    """For each step of confidence that has labelled rows: its mean, its accuracy and its rows."""
    sums = np.array([tally.sureness, tally.right, tally.with_label]).reshape(3, _STEPS, -1).sum(2)
    return [(sure / rows, right / rows, int(rows)) for sure, right, rows in sums.T if rows]


def _kept(tally: Tally) -> list[Kept]:
    """A `Kept` for each step of confidence that has labelled rows, from the highest down."""
    rows, right = np.cumsum(tally.with_label[::-1]), np.cumsum(tally.right[::-1])
    return [
        Kept((BINS - 1 - step) / BINS, rows[step] / rows[-1], right[step] / rows[step])
        for step in np.flatnonzero(tally.with_label[::-1])
    ]
