"""Real signals, which a command sends to itself at the worst moments."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tiny

# `perplexity` with its input, journal and output, but with no model, so that JAX is not imported.
# A test gives the body of `midway`.
PROGRAM = """
import ctypes, gc, os, signal, sys, time
import numpy as np
from promptjax.cli import common, perplexity
from promptjax.cli.main import main
from promptjax.io.folders import locked, staged_folder
from promptjax.runtime.journal import journal_for

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
{before}

def send(name):
    os.kill(os.getpid(), signal.Signals[name])
    time.sleep(0)

def midway():
    {midway}

def run(values):
    table = common.open_input(values)
    with (
        journal_for(values.output) as journal,
        common.open_results(values, table, journal, rows=1, added=["tokens"]) as out,
        locked("saved", busy="busy"),
        staged_folder("saved", ours=["index"]),
    ):
        journal(list, lambda *_: dict(a=np.zeros(1)), [], lambda _: None)
        for chunk in table.chunks(10):
            out.write(chunk.rows, [dict(tokens=1)] * len(chunk.rows))
        midway()

perplexity.run = run
sys.exit(main())
"""
IN_A_COLLECTION = "gc.callbacks.append(lambda *_: gc.callbacks.pop() and send('SIGINT'))"
IN_A_FINALISER = "type('Mortal', (), dict(__del__=lambda _: send('SIGINT')))()"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    Path("tmp").mkdir()
    Path("out.xlsx").write_text("old")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))


def run(*midway, before=""):
    program = PROGRAM.format(before=before, midway="\n    ".join(midway))
    command = ["perplexity", "--input=-", "--model=none", "--output=out.xlsx"]
    return subprocess.run(
        [sys.executable, "-c", program, *command],
        input="text\nsecret\n",
        capture_output=True,
        text=True,
        timeout=120,
    )


def left():
    return sorted(map(str, [*Path().iterdir(), *Path("tmp").iterdir()]))


def assert_stopped(job, number):
    assert job.returncode == 128 + number, job.stderr
    assert job.stderr.endswith(f"resumes from {Path('out.xlsx.unfinished').resolve()}.\n")
    assert "Traceback" not in job.stderr
    assert left() == ["out.xlsx", "out.xlsx.unfinished", "tmp"]
    assert Path("out.xlsx").read_bytes() == b"old"


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_only_the_journal_even_if_it_comes_twice(name):
    twice = (
        "import shutil; shutil.rmtree = lambda *a, f=shutil.rmtree, **k: (send({0!r}), f(*a, **k))"
    )
    assert_stopped(run(twice.format(name), f"send({name!r})"), signal.Signals[name])


@pytest.mark.parametrize("place", [IN_A_COLLECTION, IN_A_FINALISER], ids=["gc", "del"])
def test_ctrl_c_is_not_dropped(place):
    job = run(place, "gc.collect()", "print('went on')")
    assert_stopped(job, signal.SIGINT)
    assert not job.stdout


@pytest.mark.parametrize("then", ["pass", "time.sleep(600)", "raise ImportError"])
def test_ctrl_c_stops_a_job_whatever_a_library_makes_of_it(then):
    job = run("try: send('SIGINT')", "except KeyboardInterrupt: pass", then)
    assert job.returncode == 130, job.stderr
    assert left() == ["out.xlsx", "out.xlsx.unfinished", "tmp"]
    assert Path("out.xlsx").read_bytes() == b"old"


def test_no_exception_is_raised_in_an_import_where_a_compiled_module_would_abort():
    Path("tmp/fragile.py").write_text(
        "import os, signal\nos.remove(__file__)\n"
        "try: signal.raise_signal(signal.SIGINT)\nfinally: os._exit(134)"
    )
    job = run("import fragile", before="sys.path.append('tmp'); sys.dont_write_bytecode = True")
    assert_stopped(job, signal.SIGINT)


def test_a_job_that_waits_in_compiled_code_is_stopped_too():
    # `system` goes on waiting through a signal, here until its shell sees that we have ended.
    wait = "exec >&- 2>&-; kill $PPID; while kill -0 $PPID; do sleep 0.1; done"
    assert_stopped(run(f"ctypes.CDLL(None).system({wait.encode()})"), signal.SIGTERM)


def test_under_nohup_a_job_outlasts_its_terminal():
    job = run("send('SIGHUP')", before="signal.signal(signal.SIGHUP, signal.SIG_IGN)")
    assert job.returncode == 0, job.stderr
    assert left() == ["out.xlsx", "saved", "tmp"]


def test_what_a_killed_job_leaves_is_private_and_the_next_run_clears_it():
    assert run("send('SIGKILL')", before="os.umask(0o022)").returncode == -signal.SIGKILL
    folders = [*Path().glob(".partial-*"), *Path("tmp").iterdir(), Path("out.xlsx.unfinished")]
    assert len(folders) > 3
    assert not [p for f in folders for p in [f, *f.rglob("*")] if p.stat().st_mode & 0o077]
    assert run("pass").returncode == 0
    assert left() == ["out.xlsx", "saved", "tmp"]


def test_a_command_gives_the_handlers_back(cli):
    before = [signal.getsignal(number) for number in signal.Signals]
    assert cli("perplexity", input="absent", model=tiny.MODELS / "gpt2").status == 2
    assert [signal.getsignal(number) for number in signal.Signals] == before
    assert signal.set_wakeup_fd(-1) == -1


PYTHON = """
import gc, signal
import promptjax.api
from promptjax.core.progress import part

signal.signal(signal.SIGINT, signal.default_int_handler)

def work(share):
    gc.callbacks.append(lambda *_: gc.callbacks.pop() and signal.raise_signal(signal.SIGINT))
    gc.collect()
    print("went on")

work(1)
try:
    part(work, 1)(1)
except KeyboardInterrupt:
    print("stopped")
"""


def test_in_python_ctrl_c_is_kept_inside_a_call_of_ours_and_only_there():
    job = subprocess.run([sys.executable, "-c", PYTHON], capture_output=True, text=True)
    assert job.stdout == "went on\nstopped\n"
    assert job.stderr.count("Exception ignored") == 1
