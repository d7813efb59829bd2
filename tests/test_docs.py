"""The manual's examples run as they are written, with tiny models in place of the default ones."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from promptjax.methods.registry import Method
from promptjax.tuning import distilling
from tests import tiny

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(*found, id=f"{page}-{number}")
    for page in ["shapes", "improving", "long-files", "classes", "counting"]
    for number, found in enumerate(
        re.findall(r"```(sh|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.S)
    )
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs(language, code, cli, tiny_plan, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(
        Method, "default_model", lambda self, *_: str(tiny.MODELS / tiny.SOURCES[self.name])
    )
    monkeypatch.setattr(distilling, "_ENGLISH", str(tiny.MODELS / "bert"))
    if language == "python":
        *steps, last = code.strip().splitlines()
        exec("\n".join(steps), names := {})
        assert len(eval(last, names)) > 1
        return
    for line in code.replace("\\\n", "").splitlines():
        run = cli(*shlex.split(line, comments=True)[1:])
        assert run.status == 0, run.err
