import csv
from pathlib import Path

import pytest

from promptjax.runtime.runner import Runner
from tests import tiny

TEXTS = [f"{text} {number}" for number, text in enumerate(tiny.texts(36, longest=6))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.write_csv(Path("test.csv"), text=TEXTS[:20], label=["bad", "good"] * 10)
    tiny.write_csv(Path("train.csv"), text=TEXTS[20:], label=["bad", "good"] * 8)
    Path("task.toml").write_text(
        'labels = ["bad", "good"]\ntemplates = ["{text} It was {label}.", "{text} A {label} one."]'
    )


def write_config(**values):
    base = {
        "data": [dict(name="films", task="task.toml", train="train.csv", test="test.csv")],
        "model": str(tiny.MODELS / "bert"),
        "method": "cloze",
    }
    Path("grid.py").write_text(
        "import ml_collections\n\ndef get_config():\n"
        f"    return ml_collections.ConfigDict({base | values!r})\n",
        encoding="utf-8",
    )


@pytest.fixture
def sweep(cli):
    """Writes a config with these values and runs it."""

    def run(*words, workdir="work", **values):
        write_config(**values)
        return cli("sweep", *words, config="grid.py", workdir=workdir)

    return run


@pytest.fixture
def calls(monkeypatch):
    """The names of the programs that reach a model."""
    stream, names = Runner.stream, []

    def spy(self, program, batches):
        names.append(program.__name__)
        return stream(self, program, batches)

    monkeypatch.setattr(Runner, "stream", spy)
    return names


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
