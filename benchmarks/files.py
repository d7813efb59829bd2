"""Long files and files past the limits: python benchmarks/files.py [scale] [refusals]

Each figure is of a whole `promptjax classify` process, with a tiny model from the tests.
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import openpyxl
from printing import header, show

MODEL = Path(__file__).resolve().parents[1] / "tests/fixtures/models/bert"
CLASSIFY = [sys.executable, "-m", "promptjax", "classify", f"--model={MODEL}", "--output=out.csv"]
LABELS = "--labels=bad,good"
WORDS = "it was is the a one good bad great very film about okay dull fun plot".split()
CAP = 4 * 10**9


class Run(NamedTuple):
    status: int
    seconds: float
    megabytes: float
    error: str


def run(*flags: str, cap: int = resource.RLIM_INFINITY) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen(
        [*CLASSIFY, *flags],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
    )
    error = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(os.waitstatus_to_exitcode(status), time.perf_counter() - start, peak / 1e6, error)


def scale() -> None:
    generator = random.Random(0)
    header("whole command", "seconds", "peak memory, GB")
    for rows in (10_000, 100_000, 1_000_000):  # The first fills the compilation cache.
        with Path("in.csv").open("w") as file:
            file.write("id,text\n")
            for row in range(rows):
                file.write(
                    f"{row},{' '.join(generator.choices(WORDS, k=generator.randint(4, 9)))}\n"
                )
        template = "--template={text} It was {label}."
        result = run("--input=in.csv", LABELS, template)
        with Path("out.csv").open() as written:
            assert (result.status, sum(1 for _ in written)) == (0, rows + 1), result.error
        show(
            f"{rows:,} rows, a tiny model", f"{result.seconds:.0f}", f"{result.megabytes / 1e3:.2f}"
        )


def oversized() -> Iterator[tuple[str, list[str]]]:
    """What is too large, and the flags that give it."""

    def written(name: str, *parts: tuple[str, int]) -> str:
        with Path(name).open("w") as file:
            for text, times in parts:
                file.writelines([text] * times)
        return name

    megabyte = "word " * 200_000
    inputs = {
        "a CSV cell of 20 MB": written("cell.csv", ("id,text\n1,", 1), (megabyte, 20)),
        "a line of 200 MB": written("line.txt", (megabyte, 200)),
        "a quotation mark open for 200 MB": written(
            "open.csv", ('id,text\n1,"', 1), (f"{megabyte}\n", 200)
        ),
        "a JSON text of 20 MB": written("cell.jsonl", ('{"text": "', 1), (megabyte, 20), ('"}', 1)),
        "1,000,000 columns": written("wide.csv", ("text", 1), (",a", 10**6), ("\nb", 1)),
        "JSON nested 1,000,000 deep": written(
            "deep.jsonl", ('{"text": "a", "x": ', 1), ("[", 10**6), ("]", 10**6), ("}", 1)
        ),
    }
    openpyxl.Workbook().save("bomb.xlsx")
    with (
        zipfile.ZipFile("bomb.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/sharedStrings.xml", "w", force_zip64=True) as part,
    ):
        for _ in range(1100):
            part.write(b" " * 2**20)
    for what, name in (inputs | {"a workbook that unpacks to 1.1 GB": "bomb.xlsx"}).items():
        yield what, [f"--input={name}", LABELS]

    small, names = written("small.txt", ("fine\n", 1)), [f"c{n}" for n in range(100_000)]
    tasks = {
        "100,000 classes": written("classes.toml", (f"labels = {names}", 1)),
        "100,000 templates": written(
            "many.toml", ('labels = "a,b"\ntemplates = [', 1), ('"{text}{label}",', 10**5), ("]", 1)
        ),
        "a task file of 200 MB": "line.txt",
    }
    for what, name in tasks.items():
        yield what, [f"--input={small}", f"--task={name}"]


def refusals() -> None:
    header("input", "seconds", "peak memory, MB", "message")
    for what, flags in oversized():
        result = run(*flags, cap=CAP)
        assert result.status == 2, result.error
        message = result.error.splitlines()[-1]
        show(what, f"{result.seconds:.1f}", f"{result.megabytes:.0f}", message)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PROMPTJAX_CACHE"] = folder  # So that no earlier run has scored these texts.
        for part in sys.argv[1:] or ("scale", "refusals"):
            {"scale": scale, "refusals": refusals}[part]()
