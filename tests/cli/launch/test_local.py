import io
import signal
import sys

import pytest

from tests.cli.launch.cases import COMMAND


def settings(world, name):
    return [run["environment"].get(name) for run in world.runs()]


def test_the_workers_of_a_background_job_are_asked_to_stop_before_they_are_killed(world):
    world.plan({0: "hang", 1: 3})
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert world.launch("local", "--processes=2", "--", *COMMAND).status == 3
    finally:
        signal.signal(signal.SIGINT, usual)
    assert len(world.calls("terminated")) == 1


@pytest.mark.parametrize("flag", [["--input=-"], ["--input", "-"]])
def test_every_process_reads_all_of_standard_input(world, monkeypatch, flag):
    text = "很好\nfun\n" * 20_000  # more than a pipe holds
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    world.launch("local", "--processes=3", "--", "classify", *flag)
    assert [run["stdin"] for run in world.runs()] == [text] * 3


@pytest.mark.parametrize(
    ("environment", "shares"),
    [
        ({}, ["0,1", "2,3"]),
        (dict(CUDA_VISIBLE_DEVICES="GPU-a,GPU-b"), ["GPU-a", "GPU-b"]),
        (dict(CUDA_VISIBLE_DEVICES=""), ["", ""]),
        (dict(JAX_PLATFORMS="cpu"), [None, None]),
    ],
)
def test_gpus_are_shared_out(world, monkeypatch, environment, shares):
    world.add("nvidia-smi", r"printf '0\n1\n2\n3\n'")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    world.launch("local", "--processes=2", "--", *COMMAND)
    assert settings(world, "CUDA_VISIBLE_DEVICES") == shares


def test_unequal_shares_of_gpus_are_refused_unless_the_cpu_is_asked_for(world, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    run = world.launch("local", "--processes=2", "--", *COMMAND)
    assert run.status == 2
    assert "equal shares" in run.err
    world.launch("local", "--processes=2", "--cpu_devices=3", "--", *COMMAND)
    assert settings(world, "JAX_NUM_CPU_DEVICES") == ["3", "3"]
    assert settings(world, "JAX_PLATFORMS") == ["cpu", "cpu"]
