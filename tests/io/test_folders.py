import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from promptjax.errors import PromptjaxError
from promptjax.io.folders import locked, occupants, staged_folder

KILLED = """
import os, sys
from pathlib import Path
from promptjax.io.folders import staged_folder

def rename(self, target, done=[], rename=Path.rename):
    done.append(rename(self, target))
    if len(done) == int(sys.argv[1]):
        os._exit(9)

Path.rename = rename
with staged_folder("saved", ours=["index"]) as staged:
    (staged / "index").write_text("new")
"""


@pytest.fixture(autouse=True)
def old():
    Path("saved").mkdir()
    Path("saved/index").write_text("old")
    Path("saved/notes").write_text("mine")


def replace(content):
    with staged_folder("saved", ours=["index"]) as staged:
        (staged / "index").write_text(content)


def contents():
    return {path.name: path.read_text() for path in Path("saved").iterdir()}


@pytest.mark.parametrize(("renames", "left"), [(1, "old"), (2, "new"), (3, "new")])
def test_an_interrupt_after_any_rename_leaves_a_whole_folder(renames, left, monkeypatch):
    done, rename = [], Path.rename

    def interrupted(self, target):
        done.append(rename(self, target))
        if len(done) == renames:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        replace("new")
    assert contents() == {"index": left, "notes": "mine"}
    assert list(Path().iterdir()) == [Path("saved")]


@pytest.mark.parametrize(("renames", "left"), [(1, "old"), (2, "new")])
def test_the_next_job_mends_what_a_killed_one_left(renames, left):
    assert subprocess.run([sys.executable, "-c", KILLED, str(renames)]).returncode == 9
    assert "index" in occupants("saved", action="save to")
    assert contents()["index"] == left
    replace("newer")
    assert contents() == {"index": "newer", "notes": "mine"}
    assert list(Path().iterdir()) == [Path("saved")]


def test_a_running_jobs_staged_folder_is_left_alone():
    with staged_folder("saved", ours=["index"]) as staged:
        (staged / "index").write_text("slow")
        occupants("saved", action="save to")
        replace("quick")
    assert contents() == {"index": "slow", "notes": "mine"}


def test_a_file_that_a_killed_job_had_staged_does_not_occupy_its_folder():
    Path("run/.partial-01234567-run.json").mkdir(parents=True)
    assert occupants("run", action="save to") == set()


@pytest.mark.parametrize(("renames", "left"), [(0, "old"), (1, "new")])
def test_sigterm_ends_a_python_program_as_ever_but_leaves_nothing(renames, left):
    program = KILLED.replace("os._exit(9)", "os.kill(os.getpid(), 15)")
    if not renames:
        program += "    os.kill(os.getpid(), 15)"
    run = subprocess.run([sys.executable, "-c", program, str(renames)])
    assert run.returncode == -signal.SIGTERM
    assert contents() == {"index": left, "notes": "mine"}
    assert list(Path().iterdir()) == [Path("saved")]


def test_a_programs_own_handler_stays_in_charge():
    came = []
    usual = signal.signal(signal.SIGTERM, lambda number, _: came.append(number))
    try:
        with staged_folder("saved", ours=["index"]) as staged:
            signal.raise_signal(signal.SIGTERM)
            (staged / "index").write_text("new")
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert (came, contents()["index"]) == ([signal.SIGTERM], "new")


def test_a_lock_keeps_out_others_while_it_is_held_and_leaves_nothing():
    shutil.rmtree("saved")
    for _ in range(2):
        with (
            locked("saved", busy="first"),
            locked("other", busy="other"),
            pytest.raises(PromptjaxError, match="second"),
            locked(Path("saved").resolve(), busy="second"),
        ):
            pass
    assert not list(Path().iterdir())
