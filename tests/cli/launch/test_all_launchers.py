"""What every launcher promises."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.launch.cases import COMMAND, TPU, TWO_PROCESSES

each_launcher = pytest.mark.parametrize("launcher", TWO_PROCESSES.values(), ids=TWO_PROCESSES)
AWKWARD = [
    *("it's", 'a "b"', "'\"'\\", "$(echo >made) `echo >made` $HOME", "; echo >made & * ~ # !!"),
    *("one\ntwo\n", "dos\r\nbreak\r", "\n#SBATCH --nodes=9\n}", "{text}  很{label}。", "\udcff"),
    *("-n", "--dry_run", "--", "", " ", ":", "%j %USER%"),
]
AWKWARD_COMMAND = [*COMMAND, *(word for value in AWKWARD for word in ("--template", value))]


@each_launcher
def test_arguments_arrive_unchanged(world, launcher, tmp_path):
    run = world.launch(*launcher, "--", *AWKWARD_COMMAND)
    assert run.status == 0, run.err
    assert world.arguments("promptjax") == [AWKWARD_COMMAND] * 2
    assert not [*tmp_path.rglob("made"), *world.root.rglob("made")]


@each_launcher
def test_the_processes_join_one_job(world, launcher):
    world.launch(*launcher, "--", *COMMAND)
    first, second = (run["environment"] for run in world.runs())
    assert (first["PROMPTJAX_PROCESS"], second["PROMPTJAX_PROCESS"]) == ("0", "1")
    assert first["PROMPTJAX_PROCESSES"] == second["PROMPTJAX_PROCESSES"] == "2"
    assert first["PROMPTJAX_COORDINATOR"] == second["PROMPTJAX_COORDINATOR"]
    host, port = first["PROMPTJAX_COORDINATOR"].split(":")
    assert host == ("n1" if launcher[0] == "slurm" else "127.0.0.1")
    assert 1024 < int(port) < 65536


@pytest.mark.parametrize("launcher", [["local"], ["slurm"], TPU], ids=TWO_PROCESSES)
def test_one_process_joins_no_job(world, launcher, monkeypatch):
    world.cloud(workers=1)
    if launcher != TPU:  # ssh passes on no environment
        monkeypatch.setenv("PROMPTJAX_PROCESSES", "7")
    assert world.launch(*launcher, "--", *COMMAND).status == 0
    (run,) = world.runs()
    assert not [name for name in run["environment"] if name.startswith("PROMPTJAX")]


@each_launcher
@pytest.mark.parametrize(("action", "status"), [(2, 2), ("kill", 137)])
def test_a_failure_is_passed_on_and_stops_the_others(world, launcher, action, status):
    world.plan({0: "hang", 1: action})
    run = world.launch(*launcher, "--", *COMMAND)
    assert run.status == status
    assert "message of 1" in run.err
    assert len(world.runs()) == 2
    assert world.all_stopped()


@each_launcher
@pytest.mark.parametrize("status", [1, 134])
def test_a_process_that_lost_its_peer_does_not_hide_the_cause(world, launcher, status):
    world.plan({0: status, 1: "kill"})
    assert world.launch(*launcher, "--", *COMMAND).status == 137


@each_launcher
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["int", "term"])
def test_a_signal_stops_every_process(world, launcher, number):
    world.plan({0: "hang", 1: "hang"})
    process = world.start(*launcher, "--", *COMMAND, processes=2)
    process.send_signal(number)
    assert process.wait(30) == 128 + number
    assert world.all_stopped()


@pytest.mark.parametrize("launcher", [["local", "--processes=3"], TPU], ids=["local", "tpu"])
def test_a_process_is_asked_to_stop_and_then_killed(world, launcher):
    world.cloud(workers=3)
    world.plan({0: "stubborn", 1: 3, 2: "hang"})
    assert world.launch(*launcher, "--", *COMMAND).status == 3
    assert len(world.calls("interrupted")) == 1
    assert world.all_stopped()


@each_launcher
def test_a_flag_file_need_not_be_on_the_other_hosts(world, launcher):
    Path("flags").write_text("--input=in.csv\n--labels='bad,good'\n")
    world.launch(*launcher, "--", "classify", "--flagfile=flags")
    assert world.arguments("promptjax") == [COMMAND] * 2


@each_launcher
def test_a_dry_run_runs_and_writes_nothing(world, launcher, tmp_path):
    before = set(tmp_path.iterdir())
    for program in ("gcloud", "sbatch"):
        (world.root / "bin" / program).unlink()
    run = world.launch(*launcher, "--dry_run", "--", *COMMAND)
    assert run.status == 0
    assert " ".join(COMMAND) in run.out
    assert (world.root / "calls.jsonl").read_text() == ""
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("name", ["local", "slurm"])
def test_a_shell_can_run_what_a_dry_run_prints(world, name):
    command = [word.replace("\udcff", "") for word in AWKWARD_COMMAND]  # The capture is UTF-8.
    Path("promptjax-logs").mkdir()
    printed = world.launch(*TWO_PROCESSES[name], "--dry_run", "--", *command).out
    subprocess.run(["bash", "-c", printed], check=True)
    assert world.arguments("promptjax") == [command] * 2


@each_launcher
def test_help_belongs_to_the_side_that_it_is_on(world, launcher):
    outer = world.launch(launcher[0], "--help", "--", "classify")
    inner = world.launch(*launcher, "--", "classify", "--help")
    assert (outer.status, inner.status) == (0, 0)
    assert outer.out.startswith(f"Usage: promptjax launch {launcher[0]} [--flag=value ...] -- ")
    assert inner.out.startswith("Usage: promptjax classify")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "A launcher is needed"),
        (["slurn"], "Did you mean 'slurm'"),
        (["local"], "A command is needed after --"),
        (["slurm", "--"], "A command is needed after --"),
        (TPU, "A command is needed after --"),
        (["local", *COMMAND], "Put -- between"),
        (["local", "--proceses=2", "--", *COMMAND], "Did you mean '--processes'"),
        (["local", "--processes=0", "--", *COMMAND], "--processes"),
        (["local", "--", "promptjax", *COMMAND], "leave out the word promptjax"),
        (["local", "--", "launch", "local"], "no command 'launch' to launch"),
        (["slurm", "--", "clasify"], "Did you mean 'classify'"),
        (["slurm", "--", *COMMAND, "--lables=a"], "Did you mean '--labels'"),
        (["slurm", "--", "classify", "--input", "-"], "standard input"),
        (["slurm", "--sbatch_flag=gpu", "--", *COMMAND], "'gpu' is no flag"),
        (["slurm", "--logs=a\\b", "--", *COMMAND], "backslash"),
        (["slurm", "--logs=/dev/null/logs", "--", *COMMAND], "Cannot make the folder"),
        (["tpu", "--zone=z", "--", *COMMAND], "--name is required"),
        ([*TPU, "--", "classify", "--input=-"], "standard input"),
        (["tpu", "--name=-x", *TPU[2:], "--", *COMMAND], "no TPU's name"),
        ([*TPU, "--resume=1", "--", *COMMAND], "needs both --accelerator_type and"),
        ([*TPU, "--accelerator_type=v4-8", "--", *COMMAND], "--runtime_version"),
        ([*TPU, "--delete", "--copy=absent", "--", *COMMAND], "no file or folder absent"),
        ([*TPU, "--delete", "--copy=../up", "--", *COMMAND], "inside the current folder"),
        ([*TPU, "--delete", "--fetch=gs://bucket/out"], "inside the current folder"),
        ([*TPU[:-1], "--delete", "--package=absent.whl", "--", *COMMAND], "is not a wheel"),
    ],
)
def test_a_mistake_exits_with_2_before_anything_runs(world, arguments, message):
    run = world.launch(*arguments)
    assert (run.status, run.out) == (2, "")
    assert message in run.err
    assert (world.root / "calls.jsonl").read_text() == ""


@pytest.mark.parametrize(("launcher", "program"), [(["slurm"], "sbatch"), (TPU, "gcloud")])
def test_a_missing_program_is_named(world, launcher, program):
    (world.root / "bin" / program).unlink()
    run = world.launch(*launcher, "--", *COMMAND)
    assert run.status == 2
    assert f"There is no {program} on the PATH" in run.err


def test_no_launcher_imports_jax_or_a_users_own_launch(tmp_path):
    (tmp_path / "launch.py").write_text("raise SystemExit('the wrong launch')")
    program = (
        "import sys; from promptjax.cli.main import main\n"
        "for launcher in (['local'], ['slurm'], ['tpu', '--name=pod', '--zone=z']):\n"
        f"    assert main(['launch', *launcher, '--dry_run', '--', *{COMMAND}]) == 0\n"
        "assert 'jax' not in sys.modules"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=tmp_path, env={})
    assert run.returncode == 0, run.stderr
