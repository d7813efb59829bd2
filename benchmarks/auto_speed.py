"""Times the whole command: python benchmarks/auto_speed.py TASK:TEXTS ...

An untimed run first fills the cache of compiled programs. For a long file, join tasks that have
the same classes: sst2+mr+cr:10000.
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import auto_tasks
from printing import header, show


def classify(data: auto_tasks.Texts) -> list[str]:
    """The seconds, the peak memory and the macro F1, as cells of a table."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "texts.csv")
        with source.open("w", encoding="utf-8", newline="") as file:
            rows = [(text, data.classes[label]) for text, label in data.rows]
            csv.writer(file).writerows([("text", "label"), *rows])
        flags = [f"--input={source}", f"--output={folder}/out.csv", "--nocache"]
        flags.append("--labels=" + ",".join(name.replace(",", r"\,") for name in data.classes))
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "promptjax", "classify", *flags],
            cwd=folder,
            stderr=subprocess.PIPE,
            text=True,
        )
        summary = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(summary)
    f1 = re.search(r"macro F1: (\S+)", summary)[1]
    return [f"{time.perf_counter() - start:.0f}", f"{usage.ru_maxrss * 1024 / 1e9:.1f}", f1]


def draw(tasks: str, count: int) -> auto_tasks.Texts:
    """Test texts, or training texts where those are too few."""
    for split in ("test", "train"):
        parts = [auto_tasks.read(task, split) for task in tasks.split("+")]
        data = auto_tasks.Texts(parts[0].classes, [row for part in parts for row in part.rows])
        if len(data.rows) >= count:
            break
    return data.draw(count)


def main() -> None:
    header("whole command", "seconds", "peak memory, GB", "macro F1")
    for task, count in (each.split(":") for each in sys.argv[1:]):
        classify(sample := draw(task, int(count)))
        show(f"{count} texts of {task}", *classify(sample))


if __name__ == "__main__":
    main()
