"""A study's plots. Each is drawn if there are cells that it is about."""

import collections
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import LogFormatter

from promptjax.reports.sweep import drawing, naming
from promptjax.reports.sweep.drawing import COLOURS, Picture, fitted
from promptjax.reports.sweep.results import RowKey, Run, Study

_CURVES = {"k": "labelled texts", "imbalance": "share of the first class in training"}
_MARKERS = "os^DvPX"
_MARKS: dict[str, dict[str, Any]] = {
    "run": dict(color=COLOURS[0], alpha=0.35, ms=5, label="a run"),
    "mean": dict(color=COLOURS[0], ms=13, mew=2.5, label="mean"),
    "interval": dict(color=COLOURS[0], ls="-", lw=1.2, label="95% interval over test texts"),
    "published": dict(color=COLOURS[1], mfc="none", ms=5, label="published"),
}


def pictures(study: Study) -> list[Picture]:
    with drawing.styled():
        curves = [picture for axis in _CURVES for picture in _curves(study, axis)]
        return [*(curves or _accuracies(study)), *_selection(study), *_lengths(study)]


def _accuracies(study: Study) -> Iterator[Picture]:
    rows = [r for r in study.rows if any(study.summary(r, t, "accuracy") for t in study.tasks)]
    if "accuracy" not in study.measures:
        return
    labels = [fitted(study.label(row)) for row in rows]
    figure, panels = drawing.panels(
        study.tasks,
        height=0.8 + 0.26 * len(rows),
        margin=0.07 * max(map(len, labels)),
        share_y=True,
    )
    for axes, task in zip(panels, study.tasks, strict=True):
        for y, row in enumerate(rows):
            if summary := study.summary(row, task, "accuracy"):
                if len(summary.runs) > 1:
                    axes.plot(summary.runs, [y] * len(summary.runs), "o", **_MARKS["run"])
                axes.plot(summary.mean, y, "|", **_MARKS["mean"])
                axes.plot(summary.interval or (), [y, y], **_MARKS["interval"])
            for _, figures in study.published(row, "accuracy"):
                if number := re.match(r"\d+\.?\d*", figures.get(task, "")):
                    axes.plot(float(number[0]), y, "D", **_MARKS["published"])
        axes.set(yticks=range(len(rows)), yticklabels=labels, ylim=(len(rows) - 0.5, -0.5))
        axes.set_xlabel("accuracy, %")
    drawing.legend(figure)
    yield Picture("Accuracy of each run", "", drawing.as_svg(figure))


def _curves(study: Study, axis: str) -> Iterator[Picture]:
    """Accuracy along a setting that several rows vary."""
    lines: dict[str, dict[object, RowKey]] = collections.defaultdict(dict)
    for row, entry in study.entries.items():
        if (axes := dict(entry["axes"])).get(axis) is not None:
            value = axes.pop(axis)
            rest = RowKey(row.model, naming.row_name({**entry, "axes": list(axes.items())}))
            lines[study.label(rest)][value] = row
    values = sorted(
        {v for line in lines.values() for v in line}, key=lambda v: (isinstance(v, str), v)
    )
    if len(values) < 3 or "accuracy" not in study.measures:
        return
    figure, panels = drawing.panels(study.tasks, height=3)
    for panel, task in zip(panels, study.tasks, strict=True):
        for label, rows in lines.items():
            points = [
                study.summary(rows[v], task, "accuracy") if v in rows else None for v in values
            ]
            means = [point.mean if point else np.nan for point in points]
            [line] = panel.plot(means, marker="o", ms=4, label=fitted(label))
            low, high = np.transpose([(p and p.interval) or [np.nan] * 2 for p in points])
            panel.fill_between(range(len(values)), low, high, color=line.get_color(), alpha=0.12)
        panel.set(xticks=range(len(values)), xticklabels=map(str, values))
        panel.set(xlabel=_CURVES[axis], ylabel="accuracy, %")
    drawing.legend(figure)
    caption = "A band is the mean's 95% interval over test texts."
    yield Picture(f"Mean accuracy by {axis}", caption, drawing.as_svg(figure))


def _selection(study: Study) -> Iterator[Picture]:
    """Figures 3 and 4 of Lu et al. Tasks that have the same templates are taken together."""
    for row in study.rows:
        pools: dict[tuple[str, ...], list[Run]] = collections.defaultdict(list)
        for task in study.tasks:
            for run in study.runs.get((row, task), ()):
                if run.entry["settings"].get("select") == "ppl":
                    pools[tuple(run.result.record["templates"])].append(run)
        if not (pools := {pool: runs for pool, runs in pools.items() if len(pool) > 1}):
            continue
        tasks = [dict.fromkeys(naming.task_name(r.entry) for r in runs) for runs in pools.values()]
        figure, panels = drawing.panels([", ".join(each) for each in tasks], height=3.4)
        for axes, (templates, runs) in zip(panels, pools.items(), strict=True):
            accuracy, share = np.mean([_by_template(run) for run in runs], axis=0)
            order = np.argsort(-share, kind="stable")
            named, rest = np.split(order, [len(_MARKERS) if len(panels) == 1 else 2])
            axes.plot(accuracy[rest], share[rest], ".", color=COLOURS[-1])
            for n, marker, colour in zip(named, _MARKERS, COLOURS, strict=False):
                label = fitted(templates[n], 40)
                axes.plot(accuracy[n], share[n], marker, color=colour, ms=7, label=label)
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1) if len(panels) == 1 else (0, -0.2))
            axes.set(xlabel="the template's own accuracy, %", ylabel="texts that chose it, %")
        title = f"How often perplexity chose a template: {study.label(row)}"
        yield Picture(title, "A template's own accuracy is uncalibrated.", drawing.as_svg(figure))


def _by_template(run: Run) -> np.ndarray:
    """Each template's accuracy, and the share of the texts that chose it."""
    arrays, judged = run.result.arrays, ~np.isnan(run.values["accuracy"])
    right = arrays["scores"][:, judged].argmax(-1) == arrays["labels"][judged]
    chosen = np.bincount(arrays["chosen"][judged], minlength=len(right))
    return 100 * np.stack([right.mean(1), chosen / judged.sum()])


def _lengths(study: Study) -> Iterator[Picture]:
    """Figure 5 of Lu et al. A variant's texts are pooled, and put in up to ten bins by length."""
    pooled = collections.defaultdict(list)
    for (row, task), runs in study.runs.items():
        for run in runs:
            if "tokens" in (arrays := run.result.arrays):
                name = study.label(RowKey(row.model, run.entry["variant"])).strip()
                pairs = np.stack([arrays["tokens"], arrays["perplexity"]])
                pooled[", ".join(filter(None, [task, name]))].append(pairs[:, pairs[0] > 0])
    if not pooled:
        return
    figure, [axes] = drawing.panels([""], height=3.4)
    for label, parts in pooled.items():
        lengths, perplexities = np.hstack(parts)
        bins = np.searchsorted(np.quantile(lengths, np.linspace(0, 1, 11)[1:-1]), lengths)
        means = [
            (lengths[bins == n].mean(), perplexities[bins == n].mean()) for n in np.unique(bins)
        ]
        axes.plot(*zip(*means, strict=True), marker="o", ms=4, label=fitted(label))
    axes.set(xlabel="tokens", ylabel="mean perplexity", yscale="log")
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    drawing.legend(figure)
    yield Picture("Perplexity against length", "", drawing.as_svg(figure))
