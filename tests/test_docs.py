"""The manual's examples run as they are written, with tiny models in place of the default ones."""

import itertools
import re
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest

from promptjax.methods.registry import Method
from promptjax.tuning import distilling
from tests import tiny

ROOT = Path(__file__).parents[1]
PAGES = ["shapes", "improving", "long-files", "classes", "counting", "handing-over"]


def blocks(page):
    return re.findall(r"```(sh|python|csv)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


EXAMPLES = [
    pytest.param(*found, id=f"{Path(page).stem}-{number}")
    for page in ["README.md", *(f"docs/{name}.md" for name in PAGES)]
    for number, found in enumerate(blocks(page))
]


@pytest.fixture
def run(cli, tiny_plan, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    models = tiny.SOURCES | {"channel": "gpt2"}
    monkeypatch.setattr(
        Method, "default_model", lambda row, *_: str(tiny.MODELS / models[row.name])
    )
    monkeypatch.setattr(distilling, "_ENGLISH", str(tiny.MODELS / "bert"))

    def run(language, code):
        if language == "python":
            *steps, last = code.strip().splitlines()
            exec("\n".join(steps), names := {})
            assert len(eval(last, names)) > 1
            return
        for line in code.replace("\\\n", "").splitlines():
            if (words := shlex.split(line, comments=True)) and words[0] != "pip":
                done = cli(*words[1:])
                assert done.status == 0, done.err

    return run


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs(run, language, code):
    run(language, code)


def test_the_tutorial_runs_from_start_to_end(run):
    tiny.write_csv(Path("messages.csv"), text=[*dict.fromkeys(tiny.texts(200, longest=8))])
    for language, code in blocks("docs/tutorial.md"):
        if language == "csv":
            Path("classes.csv").write_text(code)
            continue
        run(language, code)
        for name in re.findall(r"suggest .*--output=(\S+)", code):
            book = openpyxl.load_workbook(name)
            for cell, label in zip(book.active["B"][1:], itertools.cycle(["health", "work"])):
                cell.value = label
            book.save(name)
    assert {"shares.csv", "report.html", "to_decide.xlsx"} <= {f.name for f in Path().iterdir()}
