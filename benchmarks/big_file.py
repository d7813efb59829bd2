"""Whole commands on long files: taskset -c 0 python benchmarks/big_file.py RUN ...

A run is a file of FILES below, or that and a budget in minutes, as in `news:10`. `news:inf` is the
full classifier on just the first rows, and comes before the runs that are compared with it. No
public set here is long enough, so the files of 200,000 rows join two real texts of one class.
"""

import csv
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import auto_tasks
from auto_tasks import Texts
from printing import header, show
from sklearn.metrics import accuracy_score, f1_score

from promptjax.prompts.task import Example

FOLDER = Path("build/big_files").absolute()
COMPARED = 1500


def reviews() -> Texts:
    """Distinct sentences about films and electronics."""
    rows = [
        row
        for task in ("cr", "sst2", "mr")
        for split in ("train", "test")
        for row in auto_tasks.read(task, split).rows
    ]
    distinct = {re.sub(r"\W", "", row.text.lower()): row for row in rows}
    return Texts(["negative", "positive"], list(distinct.values())).draw(10_000)


def joined(task: str, *, words: int = 15) -> Texts:
    """Each row has the first `words` of two test texts."""
    (classes, rows), generator = auto_tasks.read(task, "test"), random.Random(task)
    starts = [Example(" ".join(text.split()[:words]), label) for text, label in rows]
    by_class = [[text for text, label in starts if label == n] for n in range(len(classes))]
    firsts = generator.choices(starts, k=200_000)
    return Texts(classes, [Example(f"{t} {generator.choice(by_class[n])}", n) for t, n in firsts])


FILES = {
    "reviews": reviews,
    "news": lambda: joined("agnews"),
    "offensive": lambda: joined("tweet_offensive"),
}


def run(name: str, minutes: str = "") -> None:
    classes, rows = FILES[name]()
    rows = rows[:COMPARED] if minutes == "inf" else rows
    FOLDER.mkdir(parents=True, exist_ok=True)
    file, output = FOLDER / f"{name}.csv", FOLDER / f"{name}_{minutes}.csv"
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([["text"], *([row.text] for row in rows)])
    output.unlink(missing_ok=True)
    shutil.rmtree(f"{output}.unfinished", ignore_errors=True)
    command = [sys.executable, "-m", "promptjax", "classify", f"--labels={','.join(classes)}"]
    command += [f"--input={file}", f"--output={output}", "--nocache"]
    command += [f"--minutes={minutes}"] * bool(minutes)

    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as empty,
        subprocess.Popen(command, cwd=empty, stderr=subprocess.PIPE, text=True) as job,
    ):
        for line in job.stderr or ():
            print(f"{time.monotonic() - started:6.0f} s  {line.strip()}", flush=True)
    if job.returncode:
        sys.exit(job.returncode)
    seconds = time.monotonic() - started
    if minutes == "inf":
        print(f"{name}: {seconds / 60:.1f} minutes")
        return
    own, full = map(answers, (output, FOLDER / f"{name}_inf.csv"))
    labels = [classes[row.label] for row in rows[:COMPARED]]
    header("file", "minutes taken", "agreement", "macro F1", "of the full classifier")
    scores = (f1_score(labels, each, average="macro") for each in (own, full))
    show(name, f"{seconds / 60:.1f}", accuracy_score(full, own), *scores)


def answers(file: Path) -> list[str]:
    with file.open(encoding="utf-8", newline="") as stream:
        return [row["prediction"] for row in csv.DictReader(stream)][:COMPARED]


if __name__ == "__main__":
    for each in sys.argv[1:]:
        run(*each.split(":"))
