"""Jobs that are killed, interrupted or out of room, and then repeated."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from promptjax.methods.cloze import Cloze
from promptjax.models import language_model
from promptjax.pipeline import fitted as pipeline
from promptjax.workflows import inputs
from tests import tiny

FLAGS = {
    "cache": False,
    "input": "in.csv",
    "labels": "bad,good",
    "model": tiny.MODELS / "bert",
    "output": "out.csv",
}
# `auto` fits on 30 texts and its reference ones, and then scores 100, all in chunks of 16.
KILLED = """
import os, signal, sys
from promptjax.workflows import inputs
from promptjax.cli.main import main
from promptjax.data.writing import Writer
from promptjax.models import language_model

language_model._CPU_CHUNK, inputs.FIT_TEXTS = 16, 30
write, calls = Writer.write, []

def dying(*args):
    write(*args)
    calls.append(1)
    if len(calls) == 4:
        os.kill(os.getpid(), signal.SIGKILL)

Writer.write = dying
main(sys.argv[1:])
"""
TEXTS = [f"{text} {number}" for number, text in enumerate(tiny.texts(100))]


@pytest.fixture(autouse=True)
def scored(tmp_path, monkeypatch):
    """The texts that reach the model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(language_model, "_CPU_CHUNK", 16)
    monkeypatch.setattr(inputs, "FIT_TEXTS", 30)
    tiny.write_csv(Path("in.csv"), text=TEXTS)
    score, texts = Cloze.__call__, []

    def spy(self, chunk, *progress):
        texts.extend(chunk)
        return score(self, chunk, *progress)

    monkeypatch.setattr(Cloze, "__call__", spy)
    return texts


def interrupted(cli, monkeypatch, owner, method, /, *, call, error=KeyboardInterrupt, **flags):
    original, calls = getattr(owner, method), []

    def failing(*args, **kwargs):
        calls.append(1)
        if len(calls) == call:
            raise error
        return original(*args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, failing)
        return cli("classify", **FLAGS | flags)


def files():
    return sorted(each.name for each in Path().iterdir())


def unbroken(cli, **flags):
    assert cli("classify", **FLAGS | flags | {"output": "whole.csv"}).status == 0
    return Path("whole.csv").read_bytes()


def test_a_killed_job_resumes_to_the_same_bytes(cli, scored):
    flags = [f"--{name}={value}" for name, value in FLAGS.items()]
    killed = subprocess.run([sys.executable, "-c", KILLED, "classify", *flags, "--save=kept"])
    assert killed.returncode == -signal.SIGKILL
    assert not Path("out.csv").exists()

    run = cli("classify", **FLAGS, save="kept")
    assert "resuming from" in run.err
    assert "rows: 100\n" in run.err
    assert set() < set(scored) < set(TEXTS[64:])
    assert files() == ["in.csv", "kept", "out.csv"]
    assert Path("out.csv").read_bytes() == unbroken(cli)


def test_ctrl_c_while_fitting_says_how_to_go_on(cli, scored, monkeypatch):
    # The first call has no texts, and the second finishes a chunk.
    run = interrupted(cli, monkeypatch, Cloze, "__call__", call=3)
    assert run.status == 130
    journal = Path("out.csv.unfinished").resolve()
    assert run.err == f"promptjax: interrupted. Repeating the command resumes from {journal}.\n"
    assert cli("classify", **FLAGS).status == 0
    assert len(scored) == len(set(scored))


def test_a_full_disk_ends_with_one_message_and_keeps_the_old_output(cli, monkeypatch):
    Path("out.csv").write_text("old")
    full = OSError(errno.ENOSPC, "No space left on device")
    run = interrupted(cli, monkeypatch, os, "fsync", call=4, error=full)
    assert run.status == 2
    assert "No space left on device. Free some space" in run.err.splitlines()[-1]
    assert Path("out.csv").read_text() == "old"
    assert files() == ["in.csv", "out.csv", "out.csv.unfinished"]


@pytest.mark.parametrize(
    "change", ["text", "labels", "prior", "max_length", "vocabulary", "damage"]
)
def test_nothing_stale_is_ever_reused(cli, monkeypatch, change):
    plain = {"method": "cloze", "calibration": "prior", "prior": "bad=0.5,good=0.5"}
    assert interrupted(cli, monkeypatch, pipeline.Pipeline, "_run", call=5, **plain).status == 130
    flags = {"labels": "bad,great", "prior": "bad=0.2,good=0.8", "max_length": 3}
    flags = plain | ({change: flags[change]} if change in flags else {})
    if change == "text":
        tiny.write_csv(Path("in.csv"), text=["something else", *TEXTS[1:]])
    if change == "vocabulary":
        flags["model"] = shutil.copytree(FLAGS["model"], Path("model"))
        words = Path("model/vocab.txt").read_text(encoding="utf-8").splitlines()
        swapped = [{"good": "bad", "bad": "good"}.get(word, word) for word in words]
        Path("model/vocab.txt").write_text("\n".join(swapped), encoding="utf-8")
    if change == "damage":
        for entry in Path("out.csv.unfinished").iterdir():
            entry.write_bytes(entry.read_bytes()[:-9])
    if change == "labels":
        flags["prior"] = "bad=0.5,great=0.5"
    assert cli("classify", **FLAGS | flags).status == 0
    assert Path("out.csv").read_bytes() == unbroken(cli, **flags)


def test_what_a_user_keeps_in_the_journals_folder_stays(cli):
    Path("out.csv.unfinished").mkdir()
    Path("out.csv.unfinished/notes.txt").write_text("mine")
    assert cli("classify", **FLAGS).status == 0
    assert list(Path("out.csv.unfinished").iterdir()) == [Path("out.csv.unfinished/notes.txt")]
