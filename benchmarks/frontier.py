"""Macro F1 against speed on the field tasks, which is the README's picture.

    python benchmarks/improving.py distill
    taskset -c 0 python benchmarks/frontier.py

The clock is the process's CPU time, so keep it to one core. Results are kept beside the students,
and only those that are missing are measured.
"""

import dataclasses
import json
import time
from collections.abc import Sequence
from typing import Any
from unittest import mock

import auto_tasks
import numpy as np
from absl import app, flags
from evidence_cache import cached_encoders, open_model
from improving import STUDENTS, macro_f1, split
from matplotlib.figure import Figure
from printing import header, show, significant

from promptjax.auto.timing import Timing
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import Options
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.workload import Workload
from promptjax.saved.loading import load
from promptjax.workflows.fitting import fit

# The field tasks with short texts and few classes. The others take hours under the slowest.
_SHORT = ["tweet_emotion", "tweet_offensive", "sms_spam", "sentiment_es"]
OURS = {
    "high": "high effort",
    "medium": "every model reads every text",
    "low": "low effort",
    "student": "student",
}
# A file of 100,000 rows: by default, and under budgets of so many minutes on a nominal machine.
CASCADES = {"cascade": "long file, by default"} | {f"{n} minutes": "" for n in (20, 8, 3, 1.7)}
_ROWS, _NOMINAL_PACE = 100_000, 6e-12
_TIMED = {"high": 30, "medium": 60, "low": 100}
PEERS = {
    "pipeline": "zero-shot pipeline",
    "embeddings": "plain embeddings",
    "setfit": "SetFit, with 8 labels a class",
    "static": "static embeddings",
}
_BY = flags.DEFINE_list("by", [*OURS, *CASCADES, *PEERS], "Which to measure and draw.")
_TASKS = flags.DEFINE_list("tasks", _SHORT, "On which tasks.")
_PICTURE = flags.DEFINE_string("picture", "docs/frontier.png", "Where to draw them.")
_BLUE, _GREY = "#1f63b5", "#666666"
# Where a name would else cover a point or the curve.
_PLACES = {
    "pipeline": ((0, -15), "center"),
    "low": ((0, -15), "center"),
    "cascade": ((8, 3), "left"),
    "medium": ((-4, 8), "left"),
}
RESULTS = STUDENTS.parent / "frontier.jsonl"


def fitted(by: str, task: str) -> Pipeline:
    """A cascade learns from the training texts, as a student does."""
    if by == "student":
        return load(STUDENTS / task / "saved")
    data = split(task)[0] if by in CASCADES else auto_tasks.field_sample(task, "test")
    texts = [row.text for row in data.rows]
    if by not in CASCADES:
        return fit(Options(labels=data.classes, effort=by, cache=False), texts, opener=open_model)
    minutes = None if by == "cascade" else float(by.split()[0])
    workload = Workload(rows=_ROWS, distinct=_ROWS, sample=texts, minutes=minutes)
    with mock.patch.object(Timing, "pace", lambda *_: _NOMINAL_PACE):
        options = Options(labels=data.classes, cache=False)
        return fit(options, texts, opener=open_model, workload=workload)


def measure_ours(by: str, task: str) -> dict[str, Any]:
    """The seconds are for one text."""
    with cached_encoders():
        pipeline = fitted(by, task)
        score = macro_f1(pipeline, auto_tasks.field_sample(task, "test"))
    pipeline = dataclasses.replace(pipeline, panel=Panel(pipeline.sources))  # It remembers no text.
    texts = [row.text for row in auto_tasks.read(task, "test").draw(_TIMED.get(by, 600)).rows]
    pipeline.run(texts)
    start = time.process_time()
    pipeline.run(texts)
    seconds = (time.process_time() - start) / len(texts)
    return {"by": by, "task": task, "macro_f1": score, "seconds": seconds}


def measure_outside(by: str, task: str) -> dict[str, Any]:
    """In the peers' environment."""
    found = auto_tasks.ask_peer(by, auto_tasks.for_peers(task))
    return found | {"by": by, "task": task, "seconds": found["seconds"] / auto_tasks.TIMED}


def result(by: str, task: str) -> dict[str, Any]:
    with RESULTS.open("a+") as file:
        file.seek(0)
        for known in map(json.loads, file):
            if (known["by"], known["task"]) == (by, task):
                return known
        found = (measure_outside if by in PEERS else measure_ours)(by, task)
        print(json.dumps(found), file=file)
    return found


def draw(points: dict[str, tuple[float, float]], file: str) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    curve = [points[by] for by in ("medium", *CASCADES) if by in points]
    axes.plot(*np.transpose(curve), "-", color=_BLUE)
    for names, colour, marker in [(OURS | CASCADES, _BLUE, "o"), (PEERS, _GREY, "s")]:
        for by in names.keys() & points:
            axes.plot(*points[by], marker, color=colour, markersize=7 if names[by] else 4)
            offset, side = _PLACES.get(by, ((0, 8), "center"))
            place = {"xytext": offset, "textcoords": "offset points", "ha": side}
            axes.annotate(names[by], points[by], color=colour, **place)
    if last := points.get([*CASCADES][-1]):
        place = {"xytext": (8, -3), "textcoords": "offset points"}
        axes.annotate("with --minutes", last, color=_BLUE, **place)
    axes.set(xscale="log", xlabel="texts a second on one CPU core", ylabel="mean macro F1")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.margins(0.14)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=130)


def main(_: Sequence[str]) -> None:
    RESULTS.parent.mkdir(parents=True, exist_ok=True)
    points = {}
    header("classifier", "texts a second", "macro F1")
    for by in _BY.value:
        results = [result(by, task) for task in _TASKS.value]
        rate = 1 / np.mean([each["seconds"] for each in results])
        points[by] = rate, 100 * np.mean([each["macro_f1"] for each in results])
        show(
            (OURS | CASCADES | PEERS)[by] or f"`--minutes={by.split()[0]}`",
            significant(rate, 2),
            points[by][1] / 100,
        )
    draw(points, _PICTURE.value)


if __name__ == "__main__":
    app.run(main)
