"""Macro F1 against speed on the field tasks, which is the README's picture.

    python benchmarks/improving.py distill
    taskset -c 0 python benchmarks/frontier.py --peer_python=.venv-peers/bin/python

The clock is the process's CPU time, so keep it to one core. Results are kept beside the students,
and only those that are missing are measured.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import auto_tasks
import numpy as np
from absl import app, flags
from evidence_cache import open_model
from improving import STUDENTS, macro_f1
from matplotlib.figure import Figure

from promptjax.pipeline.options import Options
from promptjax.saved.classifier import load
from promptjax.workflows.fitting import fit

# The field tasks with short texts and few classes. The others take hours under the slowest.
_SHORT = ["tweet_emotion", "tweet_offensive", "sms_spam", "sentiment_es"]
OURS = {
    "high": "high effort",
    "medium": "auto",
    "low": "low effort",
    "student": "auto's student",
    "int8": "in int8",
}
PEERS = {
    "pipeline": "zero-shot pipeline",
    "embeddings": "plain embeddings",
    "setfit": "SetFit, with 8 labels a class",
}
_PEER_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "The Python that has the peers.")
_BY = flags.DEFINE_list("by", [*OURS, *PEERS], "Which to measure and draw.")
_TASKS = flags.DEFINE_list("tasks", _SHORT, "On which tasks.")
_PICTURE = flags.DEFINE_string("picture", "docs/frontier.png", "Where to draw them.")
RESULTS = STUDENTS.parent / "frontier.jsonl"


def measure_ours(by: str, task: str) -> dict[str, Any]:
    data = auto_tasks.field_sample(task, "test")
    if by == "student":
        pipeline = load(STUDENTS / task / "saved")
    else:
        options = Options(labels=data.classes, effort=by, cache=False)
        pipeline = fit(options, [row.text for row in data.rows], [], opener=open_model)
    score, texts = macro_f1(pipeline, data), auto_tasks.timed_texts(task)
    start = time.process_time()
    pipeline.run(texts)
    return {"by": by, "task": task, "macro_f1": score, "seconds": time.process_time() - start}


def measure_outside(by: str, task: str) -> dict[str, Any]:
    """In the peers' environment."""
    sample = auto_tasks.for_peers(task) | {"student": str(STUDENTS / task / "exported")}
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "samples.json")).write_text(json.dumps({task: sample}))
        command = [_PEER_PYTHON.value, Path(__file__).with_name("auto_peers.py"), file, by]
        return json.loads(subprocess.check_output(command).splitlines()[-1])


def result(by: str, task: str) -> dict[str, Any]:
    with RESULTS.open("a+") as file:
        file.seek(0)
        for known in map(json.loads, file):
            if (known["by"], known["task"]) == (by, task):
                return known
        found = (measure_outside if by in (*PEERS, "int8") else measure_ours)(by, task)
        print(json.dumps(found), file=file)
    return found


def draw(points: dict[str, tuple[float, float]], file: str) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for names, colour, marker in [(OURS, "#1f63b5", "o"), (PEERS, "#666666", "s")]:
        for by in names.keys() & points:
            axes.plot(*points[by], marker, color=colour, markersize=8)
            place = {"xytext": (0, 9 if names is OURS else -16), "textcoords": "offset points"}
            side = {"student": "right", "int8": "left"}.get(by, "center")  # These two lie close.
            axes.annotate(names[by], points[by], color=colour, ha=side, **place)
    axes.set(xscale="log", xlabel="texts a second on one CPU core", ylabel="mean macro F1")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.14)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=130)


def main(_: Sequence[str]) -> None:
    RESULTS.parent.mkdir(parents=True, exist_ok=True)
    points = {}
    print("| classifier | texts a second | macro F1 |\n|---|--:|--:|")
    for by in _BY.value:
        results = [result(by, task) for task in _TASKS.value]
        rate = auto_tasks.TIMED / np.mean([each["seconds"] for each in results])
        points[by] = rate, 100 * np.mean([each["macro_f1"] for each in results])
        print(f"| {(OURS | PEERS)[by]} | {rate:.1f} | {points[by][1]:.1f} |", flush=True)
    draw(points, _PICTURE.value)


if __name__ == "__main__":
    app.run(main)
