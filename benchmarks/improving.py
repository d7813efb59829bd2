"""Suggestions, refits and students on the field tasks: benchmarks/improving.py [--train] [PART]

They learn from a training file. Students are judged on the test texts of `auto_accuracy.py`; with
--train, on other texts of the training file. TASKS=a,b in the environment picks some tasks.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import auto_tasks
import numpy as np
from auto_accuracy import SPLIT, run_parts, table
from auto_episodes import Cutter, pool_of
from auto_tasks import Texts
from evidence_cache import FILE, open_model
from printing import header, show
from sklearn.metrics import f1_score

from promptjax.auto.model import fit_model
from promptjax.auto.plan import EFFORTS
from promptjax.data.sampling import sample
from promptjax.decisions.linear import stacked_states
from promptjax.decisions.metrics import Evaluation
from promptjax.decisions.suggestion import worth_labelling
from promptjax.io.paths import cache_folder
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Example
from promptjax.saved.classifier import save
from promptjax.tuning.distilling import Distiller
from promptjax.tuning.settings import STUDENT, Settings
from promptjax.workflows.fitting import fit
from promptjax.workflows.tune import export

TASKS = os.environ["TASKS"].split(",") if "TASKS" in os.environ else auto_tasks.FIELD
UNLABELLED, LABELS = 2000, 64
# The students are kept there, for `frontier.py` and `serving.py`.
STUDENTS = FILE.parent / "students"


def split(task: str) -> tuple[Texts, Texts]:
    """The texts to learn from, and those to judge by."""
    whole = auto_tasks.read(task, "train").draw(UNLABELLED)
    distinct = {row.text.strip(): row for row in whole.rows}.values()
    # The first of these are the ones that `auto` is fitted on, so their evidence is in the cache.
    first = sample(distinct, size=EFFORTS["medium"].sample, seed=0)
    judged = auto_tasks.field_sample(task, "test").rows if SPLIT == "test" else first[::3]
    taken = {row.text.strip() for row in judged}
    rows = [row for row in distinct if row.text.strip() not in taken]
    return Texts(whole.classes, rows), Texts(whole.classes, judged)


def fitted(data: Texts, labelled: list[Example]) -> Pipeline:
    texts = [row.text for row in data.rows]
    return fit(Options(labels=data.classes), texts, labelled, opener=open_model)


def macro_f1(pipeline: Pipeline, data: Texts) -> float:
    texts, labels = zip(*data.rows, strict=True)
    probabilities = pipeline.run(texts).probabilities
    return Evaluation(len(data.classes)).add(np.array(labels), probabilities).macro_f1


def suggested() -> None:
    """Labels for 32 or 64 of two thirds of a task's training texts, judged on the other third."""

    def row(task: str) -> list[float]:
        cut, results = Cutter(task, 1, pool_of(task)), []
        for count in (32, 64) * 4:
            texts, later = np.split(order := cut.shuffled(), [2 * len(order) // 3])
            found, nothing = cut("", 1, texts).sample, np.zeros(len(texts), bool)
            guesses = found.link.probabilities(fit_model(found).logits)
            vectors = stacked_states(next(iter(found.evidence.values())))
            picked = worth_labelling(
                vectors, guesses, guesses.max(1), labelled=nothing, count=count
            )
            for known in (picked, np.arange(count)):
                episode = cut("", 1, np.delete(texts, known), known=texts[known], later=later)
                answers = episode.logits(None).argmax(1)
                results.append(f1_score(episode.truth.argmax(1), answers, average="macro"))
        return np.reshape(results, (-1, 2)).mean(0).tolist()

    def classes(task: str) -> int:
        return pool_of(task).sample.classes

    tasks = [*auto_tasks.DOMAINS, *auto_tasks.FIELD, *auto_tasks.ENGLISH]
    header("classes", "suggested", "random")
    for name, sizes in {"two": [2], "three or four": [3, 4], "more": range(5, 100)}.items():
        show(name, *np.mean([row(task) for task in tasks if classes(task) in sizes], axis=0))


def refits() -> None:
    """Times whole commands. The first round starts from an empty cache of evidence."""
    header("classifying", "texts", "first, s", "refitted, s")
    for task in TASKS:
        data, _ = split(task)
        shutil.rmtree(folder := FILE.parent / "refits" / task, ignore_errors=True)
        folder.mkdir(parents=True)
        label_of = {text: data.classes[label] for text, label in data.rows}
        write_lines(folder / "in.jsonl", ({"text": text} for text in label_of))
        classify = ["classify", "--output=out.csv"]
        first = seconds(folder, *classify, f"--labels={','.join(data.classes)}", "--save=first")
        count = f"--count={max(LABELS, 2 * len(data.classes))}"
        seconds(folder, "suggest", "--classifier=first", count, "--output=next.jsonl")
        rows = map(json.loads, (folder / "next.jsonl").read_text("utf-8").split("\n")[:-1])
        write_lines(folder / "train.jsonl", (r | {"label": label_of[r["text"]]} for r in rows))
        refit = ["--classifier=first", "--train=train.jsonl", "--save=second"]
        show(task, str(len(label_of)), f"{first:.0f}", f"{seconds(folder, *classify, *refit):.0f}")


def write_lines(file: Path, rows: Iterable[object]) -> None:
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def seconds(folder: Path, *arguments: str) -> float:
    """Of a command on the folder's input, with the folder's own cache of evidence."""
    caches = {"PROMPTJAX_CACHE": "cache", "JAX_COMPILATION_CACHE_DIR": str(cache_folder("xla"))}
    command = [sys.executable, "-m", "promptjax", *arguments, "--input=in.jsonl"]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | caches, check=True)
    return time.perf_counter() - start


def students() -> None:
    details = {}

    def row(task: str) -> list[float]:
        data, judged = split(task)
        teacher, texts = fitted(data, []), [row.text for row in data.rows]
        taught = macro_f1(teacher, judged)
        teacher.run(texts)  # So that the time below is the student's.
        start = time.perf_counter()
        student = Distiller(teacher, texts, [], Settings(mode=STUDENT)).run()
        minutes = (time.perf_counter() - start) / 60
        agreement = re.search(r"teacher: ([\d.]+)", " ".join(student.notes))
        details[task] = f"{len(texts):,}", f"{float(agreement[1]):.0f}", f"{minutes:.1f}"
        shutil.rmtree(folder := STUDENTS / task, ignore_errors=True)
        folder.mkdir(parents=True)
        save(student, folder / "saved")
        export(student, folder / "exported")
        return [taught, macro_f1(student, judged)]

    table("distilled on", ["teacher", "student"], TASKS, row)
    header("distilled on", "texts", "agreement", "minutes to train")
    for task, cells in details.items():
        show(task, *cells)


if __name__ == "__main__":
    run_parts({"suggest": suggested, "refit": refits, "distill": students})
