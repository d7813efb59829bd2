import signal
from pathlib import Path

import pytest

from tests.cli.launch.cases import COMMAND, TPU

CREATE = [*TPU, "--accelerator_type=v5litepod-16", "--runtime_version=image"]
PLACE = ["--zone=z", "--quiet"]


def changes(world):
    """The calls that create or delete something."""
    calls = [arguments[2:] for arguments in world.arguments("gcloud")]
    return [call for call in calls if call[1] in ("create", "delete")]


def verbs(world):
    return [call[1] for call in changes(world)]


def test_a_tpu_that_exists_is_used_and_kept(world):
    run = world.launch(*CREATE, "--project=p", "--", *COMMAND)
    assert (run.status, run.out) == (0, "result\n")
    assert changes(world) == []
    assert all("--project=p" in arguments for arguments in world.arguments("gcloud"))
    assert "promptjax launch tpu --name=pod --zone=z --project=p --delete" in run.err
    assert "message of 0" in run.err
    for worker in range(2):
        assert f"message of {worker}" in Path(f"promptjax-logs/pod-{worker}.log").read_text()


def test_from_creation_to_deletion(world):
    world.cloud(node=None)
    Path("data").mkdir()
    Path("texts").write_text("fun")
    Path("data/it's: 文.csv").symlink_to(Path("texts").absolute())
    output = "-it's $(a) *: 果.csv"
    flags = ["--create_flag=--spot", "--copy=data", f"--fetch={output}", "--delete"]
    run = world.launch(*CREATE, *flags, "--", *COMMAND, f"--output={output}")
    assert (run.status, run.out) == (0, "result\n")
    kind = "--accelerator-type=v5litepod-16"
    assert changes(world) == [
        ["tpu-vm", "create", "pod", kind, "--spot", "--version=image", *PLACE],
        ["tpu-vm", "delete", "pod", *PLACE],
    ]
    assert [run["files"] for run in world.runs()] == [{"data/it's: 文.csv": "fun"}] * 2
    assert Path(output).read_text() == "result"
    assert "billed" not in run.err


def test_a_queued_tpu_is_awaited(world):
    world.cloud(node=None)
    run = world.launch(*CREATE, "--queue", "--delete", "--", *COMMAND)
    assert run.status == 0
    assert "WAITING_FOR_RESOURCES" in run.err
    flags = ["--accelerator-type=v5litepod-16", "--node-id=pod", "--runtime-version=image"]
    assert changes(world) == [
        ["queued-resources", "create", "pod", *flags, *PLACE],
        ["queued-resources", "delete", "pod", "--force", *PLACE],
    ]


def test_a_request_that_is_in_the_queue_keeps_its_place(world):
    world.cloud(node=None, request="ACCEPTED", coming=["ACCEPTED", "ACTIVE"])
    assert world.launch(*CREATE, "--queue", "--", *COMMAND).status == 0
    assert changes(world) == []


def test_a_request_that_fails_gives_its_reason(world):
    world.cloud(node=None, queue=["FAILED"])
    run = world.launch(*CREATE, "--queue", "--", *COMMAND)
    assert run.status == 1
    assert "is FAILED. No quota." in run.err


def test_a_worker_on_two_networks_is_one_worker(world):
    world.cloud(networks=2)
    world.launch(*TPU, "--", *COMMAND)
    assert [run["environment"]["PROMPTJAX_PROCESSES"] for run in world.runs()] == ["2", "2"]


def test_a_second_run_reinstalls_only_promptjax(world):
    world.cloud(workers=1)
    url = "git+https://example.invalid/promptjax@main"
    world.launch(*TPU, "--", *COMMAND)
    world.launch(*TPU[:-1], f"--package={url}", "--", *COMMAND)
    calls = world.arguments("installer")
    assert [call[0] for call in calls] == ["-m", "venv", "pip", "pip"]
    assert calls[2][-1].endswith("/promptjax-1-py3-none-any.whl[tpu]")
    assert calls[3][-2:] == ["--reinstall-package=promptjax", f"promptjax[tpu] @ {url}"]


@pytest.mark.parametrize("queue", ["--queue", "--noqueue"])
def test_a_preempted_tpu_is_recreated_and_the_command_repeated(world, queue):
    world.cloud(node=None)
    world.plan({0: "hang", 1: "preempt"})
    run = world.launch(*CREATE, queue, "--resume=1", "--", *COMMAND)
    assert run.status == 0, run.err
    assert verbs(world) == ["create", "delete", "create"]
    assert world.arguments("promptjax") == [COMMAND] * 4


def test_resumption_has_a_limit(world):
    world.cloud(workers=1)
    world.plan(*[{0: "preempt"}] * 3)
    assert world.launch(*CREATE, "--resume=1", "--", *COMMAND).status == 1
    assert (verbs(world), len(world.runs())) == (["delete", "create"], 2)


def test_a_repaired_tpu_is_not_recreated(world):
    world.plan({0: "repair"})
    assert world.launch(*CREATE, "--resume=1", "--", *COMMAND).status == 0
    assert (verbs(world), len(world.runs())) == ([], 4)


@pytest.mark.parametrize(
    ("resume", "action", "request_state"),
    [
        (0, "preempt", None),
        (0, "preempt", "ACTIVE"),
        (3, 1, None),
        (3, "remove", None),
        (3, "remove", "ACTIVE"),
    ],
)
def test_nothing_else_is_resumed_or_deleted(world, resume, action, request_state):
    world.cloud(workers=1, request=request_state)
    world.plan({0: action})
    assert world.launch(*CREATE, f"--resume={resume}", "--", *COMMAND).status == 1
    assert (verbs(world), len(world.runs())) == ([], 1)


def test_a_tpu_is_kept_though_an_old_request_of_its_name_is_suspended(world):
    world.cloud(request="SUSPENDED", initiator="SERVICE")
    assert world.launch(*CREATE, "--resume=1", "--", *COMMAND).status == 0
    assert verbs(world) == []


@pytest.mark.parametrize(
    ("state", "message"),
    [(None, "--accelerator_type"), ("PREEMPTED", "--resume=1"), ("STOPPED", "is STOPPED")],
)
def test_an_unusable_tpu_is_left_alone(world, state, message):
    world.cloud(node=state)
    run = world.launch(*TPU, "--delete", "--", *COMMAND)
    assert (run.status, verbs(world)) == (2, [])
    assert message in run.err


@pytest.mark.parametrize(
    ("step", "message"),
    [("list", "cannot list"), ("scp", "cannot scp"), ("install", "No space left")],
)
def test_a_failed_step_ends_the_launch(world, step, message):
    world.cloud(broken=[step])
    run = world.launch(*CREATE, "--", *COMMAND)
    assert (run.status, verbs(world), world.runs()) == (1, [], [])
    assert message in run.err


def test_status_255_is_not_given_to_gcloud_which_would_retry(world):
    world.plan({1: 255})
    assert world.launch(*TPU, "--", *COMMAND).status == 1


def test_delete_holds_after_a_failure(world):
    world.plan({1: 3})
    assert world.launch(*TPU, "--delete", "--", *COMMAND).status == 3
    assert verbs(world) == ["delete"]


def test_copies_on_the_workers_are_private_and_a_fetched_file_keeps_its_mode(world):
    Path("out").write_text("old")
    Path("out").chmod(0o600)
    assert world.launch(*TPU, "--fetch=out", "--", *COMMAND, "--output=out").status == 0
    assert (Path("out").read_text(), Path("out").stat().st_mode & 0o777) == ("result", 0o600)
    assert [each.stat().st_mode & 0o777 for each in world.root.rglob("promptjax-work")] == [
        0o700
    ] * 2


def test_results_that_were_not_fetched_are_not_deleted(world):
    fetches = ["--fetch=slip", "--fetch=out"]
    run = world.launch(*TPU, *fetches, "--delete", "--", *COMMAND, "--output=out")
    assert run.status != 0
    assert verbs(world) == []
    assert world.launch(*TPU, "--fetch=out", "--delete").status == 0
    assert (Path("out").read_text(), verbs(world)) == ("result", ["delete"])


def test_delete_is_refused_if_a_result_would_stay_behind(world):
    run = world.launch(*TPU, "--fetch=out", "--delete", "--", *COMMAND, "--save=kept")
    assert (run.status, world.arguments("gcloud")) == (2, [])
    assert "--fetch=kept" in run.err


def test_an_input_that_is_not_copied_is_pointed_out(world):
    Path("in.csv").write_text("fun")
    assert "--copy sends it" in world.launch(*TPU, "--", *COMMAND).err
    assert "--copy sends it" not in world.launch(*TPU, "--copy=in.csv", "--", *COMMAND).err


@pytest.mark.parametrize(
    ("cloud", "groups"),
    [
        (dict(node=None), []),
        (dict(node=None, request="PROVISIONING", coming=["ACTIVE"]), ["queued-resources"]),
        (dict(request="ACTIVE", requested=["pod", "other-pod"]), ["tpu-vm"]),
        (dict(request="FAILED"), ["queued-resources", "tpu-vm"]),
    ],
)
def test_delete_takes_all_of_this_tpu_and_no_other(world, cloud, groups):
    world.cloud(**cloud)
    assert world.launch(*TPU, "--delete").status == 0
    assert [call[0] for call in changes(world)] == groups


def test_workers_stop_even_if_the_launcher_is_killed(world):
    world.plan({0: "hang", 1: "hang"})
    launcher = world.start(*TPU, "--", *COMMAND, processes=2)
    launcher.send_signal(signal.SIGKILL)
    assert world.all_stopped()
    assert len(world.calls("interrupted")) == 2
