from pathlib import Path

from tests.cli.launch.cases import COMMAND


def test_what_slurm_is_asked(world):
    run = world.launch(
        "slurm", "--nodes=3", "--sbatch_flag=--gpus-per-node=4", "--logs=100% 'odd'", "--", *COMMAND
    )
    assert run.status == 0
    (log,) = Path("100% 'odd'").absolute().glob("*.log")
    pattern = str(log.with_suffix("")).replace("%", "%%")
    assert world.arguments("sbatch") == [
        [
            *("--requeue", "--gpus-per-node=4", f"--job-name={log.stem}", "--nodes=3"),
            *("--ntasks-per-node=1", f"--output={pattern}.out", f"--error={pattern}.log"),
            *("--open-mode=append", "--wait"),
        ]
    ]
    (srun,) = world.arguments("srun")
    assert srun[:4] == ["--ntasks=3", "--ntasks-per-node=1", "--kill-on-bad-exit=1", "--export=ALL"]
    assert log.with_suffix(".out").read_text() == "result\n"
    assert {path.suffix for path in log.parent.iterdir()} == {".log", ".out"}
    assert all(f"message of {process}" in log.read_text() for process in range(3))


def test_a_failure_leaves_only_the_logs(world):
    world.plan({0: 3, 1: 3})
    assert world.launch("slurm", "--nodes=2", "--", *COMMAND).status == 3
    assert {path.suffix for path in Path("promptjax-logs").iterdir()} == {".log", ".out"}


def test_a_job_cancelled_in_the_queue_is_a_failure(world):
    world.add("sbatch", "echo Submitted batch job 1234567")  # It exits with 0, as Slurm's does.
    run = world.launch("slurm", "--", *COMMAND)
    assert run.status == 1
    assert "did not finish" in run.err


def test_nowait_only_submits(world):
    run = world.launch("slurm", "--nowait", "--", *COMMAND)
    assert (run.status, run.out) == (0, "Submitted batch job 1234567\n")
    assert "--wait" not in world.arguments("sbatch")[0]


def test_a_refused_job_is_a_failure(world):
    run = world.launch("slurm", "--sbatch_flag=--absent", "--", *COMMAND)
    assert run.status == 1
    assert "unrecognized arguments" in run.err
