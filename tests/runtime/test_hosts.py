"""Jobs of two real processes that are launched, lose one of them, or disagree."""

import json
import signal

import numpy as np
import pytest

from promptjax import PromptjaxError
from promptjax.runtime.hosts import HEARTBEAT_SECONDS, membership
from promptjax.saved import classifier as storage
from tests import tiny
from tests.runtime import jobs
from tests.runtime.processes import finish, start

SLOW = """
import dataclasses, os, sys
from promptjax.auto import plan, timing
from promptjax.cli.main import main
from promptjax.pipeline import work, workload

def pace(source, texts, *, asked, real=timing.pace_of):
    real(source, texts, asked=asked)
    return 0.2 / work.work_of(source, work.tokens_in(texts), asked=asked).mean()

timing.pace_of, timing._BY_READING, work._A_LOOKUP = pace, 0.0, 10.0
plan.EFFORTS["medium"] = dataclasses.replace(plan.EFFORTS["medium"], sample=400)
workload.Workload.elapsed = 1000.0 * int(os.environ["PROMPTJAX_PROCESS"])
sys.exit(main(sys.argv[1:]))
"""
# Runs a command in chunks of 8 texts. The process named first dies in the call named second.
DYING = """
import os, signal, sys
from promptjax.cli.main import main
from promptjax.models import language_model
from promptjax.methods import perplexity
from promptjax.tuning import trainer

victim, calls = sys.argv[1], [int(sys.argv[2])]

def mortal(method):
    def call(*args, **kwargs):
        calls[0] -= 1
        if not calls[0] and os.environ["PROMPTJAX_PROCESS"] == victim:
            os.kill(os.getpid(), signal.SIGKILL)
        return method(*args, **kwargs)
    return call

language_model._LARGEST_CHUNK = 8
perplexity.Perplexity.__call__ = mortal(perplexity.Perplexity.__call__)
trainer.Trainer.step = mortal(trainer.Trainer.step)
sys.exit(main(sys.argv[3:]))
"""
# Goes before that, as a program that connects the processes itself and has compiled something.
# Its leader is slow to end the command and then the program, and the other must wait for both.
OWN_PROGRAM = """
import atexit, os, pathlib, time
import jax
from promptjax.cli import main as cli, perplexity as command
from promptjax.runtime import hosts

member, cache = hosts.membership(), pathlib.Path(os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.distributed.initialize(
    *member, cluster_detection_method="deactivate", coordinator_bind_address=member.coordinator
)
jax.jit(lambda: 1)()
real_run, real_main = command.run, cli.main

def leave_mark(name):
    if hosts.is_leader():
        time.sleep(0.5)
        (cache / name).touch()

def own_main(arguments):
    status = real_main(arguments)
    print((cache / "command").exists())
    leave_mark("program")
    return status

command.run, cli.main = lambda values: (real_run(values), leave_mark("command")), own_main
atexit.register(lambda: print((cache / "program").exists()))
"""
# The leader waits in an exchange that the other process never enters.
PARTED = """
import sys, time
from promptjax.cli.main import main
from promptjax.methods import perplexity
from promptjax.runtime import hosts

def part(*args, **kwargs):
    hosts.require_same("nothing", 0)
    print("parted", file=sys.__stderr__, flush=True)
    hosts.require_same("nothing", 0) if hosts.is_leader() else time.sleep(600)

perplexity.Perplexity.__call__ = part
sys.exit(main())
"""
SCORE = [*jobs.SCORING["perplexity"], "--input=many.csv"]
LAUNCH = ["-m", "promptjax", "launch", "local", "--processes=2", "--cpu_devices=1", "--"]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    jobs.write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)


def kill(victim, call, command, folder):
    processes = start(["-c", DYING, victim, call, *command], cwd=folder, hosts=2)
    assert processes[victim].wait(600) == -signal.SIGKILL
    [(status, _, error)] = finish([processes[1 - victim]], timeout=2 * HEARTBEAT_SECONDS)
    finish([processes[victim]])
    assert status != 0, error


def likelihoods(lines):
    return [json.loads(line)["log_likelihood"] for line in lines.splitlines()]


def test_the_local_launcher_gives_the_results_once_and_nothing_else(cli, tmp_path):
    [(status, out, error)] = finish(start([*LAUNCH, *SCORE], cwd=tmp_path))
    assert status == 0, error
    assert error.count("devices: 2 (cpu) on 2 hosts") == 1
    np.testing.assert_allclose(likelihoods(out), likelihoods(cli(*SCORE).out), atol=1e-4)


@pytest.mark.parametrize("budget", [[], ["--minutes=4"]])
def test_hosts_agree_on_a_cascade(cli, tmp_path, budget):
    """The second host's clock is far ahead. Each source is said to take 0.2 s for a text."""
    tiny.write_csv(tmp_path / "long.csv", text=list(dict.fromkeys(tiny.texts(1200))))
    models = [f"--model={tiny.MODELS / name}" for name in ("mpnet", "deberta")]
    command = ["classify", "--input=long.csv", "--labels=film,plot", *models, *budget]
    leader, other = finish(
        start(["-c", SLOW, *command, "--save=saved"], cwd=tmp_path, hosts=2, devices=2)
    )
    assert (leader[0], other[0]) == (0, 0), [leader, other]
    assert "cascade:" in leader[2]
    alone = cli("classify", input="long.csv", classifier="saved").records
    answers = [json.loads(line)["prediction"] for line in leader[1].splitlines()]
    assert np.mean(np.array(answers) == [row["prediction"] for row in alone]) > 0.99


def test_a_mistake_that_only_the_leader_sees_ends_the_job(tmp_path):
    [(status, _, error)] = finish(start([*LAUNCH, *SCORE, "--output=no/a.csv"], cwd=tmp_path))
    assert status == 2
    assert "there is no folder" in error


def test_when_a_host_is_killed_the_other_exits_and_a_rerun_finishes(
    cli, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(cache := tmp_path_factory.mktemp("cache")))
    command, before = [*SCORE, "--output=out.jsonl"], set(tmp_path.iterdir())
    kill(1, 3, command, tmp_path)
    assert not (tmp_path / "out.jsonl").exists()
    # Of five chunks two are kept, so a fourth call would be one too many.
    results = finish(start(["-c", OWN_PROGRAM + DYING, 1, 4, *command], cwd=tmp_path, hosts=2))
    assert [status for status, *_ in results] == [0, 0], results
    assert results[1][1].split()[-2:] == ["True", "True"]
    assert len(list(cache.glob("jit_*-cache"))) == 1  # Only what came before promptjax.
    assert set(tmp_path.iterdir()) - before == {tmp_path / "out.jsonl"}
    got = likelihoods((tmp_path / "out.jsonl").read_text())
    np.testing.assert_allclose(got, likelihoods(cli(*SCORE).out), atol=1e-4)


def test_a_sharded_run_whose_leader_was_killed_resumes_on_other_layouts(cli, tmp_path):
    command = [*jobs.TUNING["full"], "--checkpoint_every=1", "--save=out"]
    kill(0, 2, command, tmp_path)
    kill(1, 2, command, tmp_path)
    assert not (tmp_path / "out").exists()
    unsharded = [each for each in command if each not in ("--shard", "--save=out")]
    assert "resuming after step 2 of 4" in cli(*unsharded, "--noshard", save="out").err
    assert cli(*unsharded, "--noshard", save="whole").status == 0
    got, expected = (storage.load(name).run(tiny.texts(5)).raw for name in ("out", "whole"))
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_sigterm_ends_a_host_that_waits_for_another_and_nothing_is_left(tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    before = set(tmp_path.rglob("*"))
    leader, other = start(["-c", PARTED, *SCORE, "--output=out.xlsx"], cwd=tmp_path, hosts=2)
    try:
        assert "parted\n" in leader.stderr
        leader.terminate()
        assert "promptjax: stopped by SIGTERM.\n" in leader.stderr
        other.terminate()
    finally:
        results = finish([leader, other], timeout=60)
    assert [status for status, *_ in results] == [143, 143], results
    assert set(tmp_path.rglob("*")) == before


def test_hosts_with_different_files_stop(tmp_path):
    (other := tmp_path / "other").mkdir()
    tiny.write_csv(other / "many.csv", text=tiny.texts(37, seed=1))
    results = finish(start(["-m", "promptjax", *SCORE], cwd=[tmp_path, other], hosts=2))
    assert all(status and not out for status, out, _ in results)
    assert any("The hosts differ in their texts" in error for *_, error in results)


@pytest.mark.parametrize(("count", "index"), [("", ""), ("2", "2"), ("two", "0")])
def test_a_half_described_job_is_refused(count, index, monkeypatch):
    monkeypatch.setenv("PROMPTJAX_COORDINATOR", "127.0.0.1:1234")
    monkeypatch.setenv("PROMPTJAX_PROCESSES", count)
    monkeypatch.setenv("PROMPTJAX_PROCESS", index)
    with pytest.raises(PromptjaxError, match="Cannot join a job"):
        membership()
