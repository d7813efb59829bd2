"""A world of stand-in programs. Its PATH has nothing else that could reach a cluster or a cloud."""

import importlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from promptjax.cli.main import main

PYTHON = sys.executable
STAND_INS = Path(__file__).with_name("stand_ins")
PROGRAMS = ("gcloud", "sbatch", "srun", "scontrol", "scancel", "promptjax")
TOOLS = ("sh", "bash", "tar", "rm", "mkdir", "head", "sleep")
CLOUD = dict(
    node="READY",
    request=None,
    requested=["pod"],
    initiator=None,
    workers=2,
    networks=1,
    queue=["WAITING_FOR_RESOURCES", "PROVISIONING", "ACTIVE"],
    coming=[],
    broken=[],
    preemptions=0,
)


class World:
    def __init__(self, root, capfd):
        self.root, self.capfd, self.started = root, capfd, []
        (root / "bin").mkdir()
        (root / "calls.jsonl").touch()
        for tool in TOOLS:
            (root / "bin" / tool).symlink_to(shutil.which(tool))
        for name, source in [*zip(PROGRAMS, PROGRAMS, strict=True), ("python3", "installer")]:
            program = shlex.join([PYTHON, "-S", str(STAND_INS / f"{source}.py")])
            self.add(name, f'exec {program} "$@"')
        self.add("python", 'test "$1 $2 $3" = "-P -m promptjax" && shift 3 && exec promptjax "$@"')
        self.cloud()
        self.plan()

    def add(self, name, script):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.root / "bin" / name).chmod(0o755)

    def cloud(self, **changes):
        (self.root / "cloud.json").write_text(json.dumps(CLOUD | changes))

    def plan(self, *attempts):
        """Each attempt maps a process to its exit status, or to an action of the stand-in's."""
        (self.root / "plan.json").write_text(json.dumps(attempts))

    def launch(self, *arguments):
        self.capfd.readouterr()
        status = main(["launch", *arguments])
        out, err = self.capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    def start(self, *arguments, processes):
        """The launcher as a process of its own, once its workers are running."""
        program = (
            "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "from promptjax.cli.main import main\n"
            "sys.executable = sys.argv.pop(1); sys.exit(main())"
        )
        command = [PYTHON, "-c", program, sys.executable, "launch", *arguments]
        self.started.append(subprocess.Popen(command))
        assert eventually(lambda: len(self.runs()) == processes)
        return self.started[-1]

    def calls(self, program):
        lines = (self.root / "calls.jsonl").read_text().splitlines()
        return [call for call in map(json.loads, lines) if call["program"] == program]

    def arguments(self, program):
        return [call["arguments"] for call in self.calls(program)]

    def runs(self):
        return sorted(self.calls("promptjax"), key=lambda run: run["process"])

    def all_stopped(self):
        return eventually(lambda: not any(is_running(run["pid"]) for run in self.runs()))

    def close(self):
        for launcher in self.started:
            launcher.kill()
            launcher.wait()
        for run in self.runs():
            if is_running(run["pid"]):
                os.kill(run["pid"], signal.SIGKILL)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_running(pid):
    try:
        os.kill(pid, 0)
        # In a container nobody may collect an orphan that has ended.
        return not Path("/proc").exists() or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.fixture
def world(tmp_path_factory, tmp_path, monkeypatch, capfd):
    world = World(tmp_path_factory.mktemp("world"), capfd)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(world.root / "bin"))
    monkeypatch.setenv("STAND_IN_WORLD", str(world.root))
    for name in ("JAX_PLATFORMS", "JAX_NUM_CPU_DEVICES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "executable", str(world.root / "bin" / "python"))
    monkeypatch.setattr(importlib.import_module("promptjax.cli.launch.pod"), "POLL_SECONDS", 0)
    (tmp_path / "promptjax-1-py3-none-any.whl").touch()
    # Tests that run as a shell's background job start with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield world
    signal.signal(signal.SIGINT, inherited)
    world.close()
