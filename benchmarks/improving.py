"""Suggestions, refits and students on the field tasks: benchmarks/improving.py [--train] [PART]

They learn from a training file, and are judged on the test texts of `auto_accuracy.py`; with
--train, on other texts of the training file. TASKS=a,b in the environment picks some tasks.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import auto_tasks
import numpy as np
from auto_accuracy import DRAWS, SPLIT, run_parts, show, table
from auto_tasks import Texts
from evidence_cache import FILE, open_model

from promptjax.auto.plan import EFFORTS
from promptjax.data.sampling import sample
from promptjax.decisions.metrics import Evaluation
from promptjax.io.paths import cache_folder
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.options import Options
from promptjax.prompts.task import Example
from promptjax.saved.classifier import save
from promptjax.tuning.distilling import Distiller
from promptjax.tuning.settings import STUDENT, Settings
from promptjax.workflows.fitting import fit
from promptjax.workflows.suggest import most_useful
from promptjax.workflows.tune import export

TASKS = os.environ["TASKS"].split(",") if "TASKS" in os.environ else auto_tasks.FIELD
UNLABELLED, LABELS = 2000, 64
# The students are kept there, for `frontier.py` and `auto_peers.py`.
STUDENTS = FILE.parent / "students"


def split(task: str, *, size: int) -> tuple[Texts, Texts]:
    """Up to `size` texts to learn from, and those to judge by."""
    whole = auto_tasks.read(task, "train").draw(UNLABELLED)
    distinct = {row.text.strip(): row for row in whole.rows}.values()
    # The first of these are the ones that `auto` is fitted on, so their evidence is in the cache.
    first = sample(distinct, size=EFFORTS["medium"].sample, seed=0)
    rows = first if size <= len(first) else list(distinct)
    judged = auto_tasks.field_sample(task, "test").rows if SPLIT == "test" else first[::3]
    taken = {row.text.strip() for row in judged}
    rows = [row for row in rows if row.text.strip() not in taken]
    return Texts(whole.classes, rows), Texts(whole.classes, judged)


def fitted(data: Texts, labelled: list[Example]) -> Pipeline:
    texts = [row.text for row in data.rows]
    return fit(Options(labels=data.classes), texts, labelled, opener=open_model)


def macro_f1(pipeline: Pipeline, data: Texts) -> float:
    texts, labels = zip(*data.rows, strict=True)
    probabilities = pipeline.run(texts).probabilities
    return Evaluation(len(data.classes)).add(np.array(labels), probabilities).macro_f1


def suggested() -> None:
    """Suggesting is not random, so each seed has another nine tenths of the texts."""

    def row(task: str) -> list[float]:
        whole, judged = split(task, size=EFFORTS["medium"].sample)
        count, results = max(LABELS, 2 * len(whole.classes)), []
        for seed in range(DRAWS):
            data = whole.draw(len(whole.rows) * 9 // 10, seed=seed)
            first, label_of = fitted(data, []), dict(data.rows)
            picked = most_useful(first, list(label_of), count=count, bars=False)
            draws = picked, random.Random(seed).sample(list(label_of), count)
            labelled = ([Example(text, label_of[text]) for text in each] for each in draws)
            pipelines = [first, *(fitted(data, each) for each in labelled)]
            results.append([macro_f1(each, judged) for each in pipelines])
        return np.mean(results, 0).tolist()

    table("names, suggested, random", TASKS, row)


def refits() -> None:
    """Times whole commands. The first round starts from an empty cache of evidence."""
    show("task", "texts", "first round, s", "second round, s")
    for task in TASKS:
        data, _ = split(task, size=UNLABELLED)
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
    def row(task: str) -> list[float]:
        data, judged = split(task, size=UNLABELLED)
        teacher, texts = fitted(data, []), [row.text for row in data.rows]
        taught = macro_f1(teacher, judged)
        teacher.run(texts)  # So that the time below is the student's.
        start = time.perf_counter()
        student = Distiller(teacher, texts, [], Settings(mode=STUDENT)).run()
        print(f"{len(texts)} texts, {time.perf_counter() - start:.0f} s; {student.notes[-1]}")
        shutil.rmtree(folder := STUDENTS / task, ignore_errors=True)
        folder.mkdir(parents=True)
        save(student, folder / "saved")
        export(student, folder / "exported")
        return [taught, macro_f1(student, judged)]

    table("teacher, student", TASKS, row)


if __name__ == "__main__":
    run_parts({"suggest": suggested, "refit": refits, "distill": students})
