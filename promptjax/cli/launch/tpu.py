"""Installs promptjax on every worker of a Cloud TPU, creating it if asked, and runs a command.

With --fetch or --delete, the command may be left out.
"""

import re
from pathlib import Path

from absl import flags

from promptjax.cli.launch import bundle, logs, shell
from promptjax.cli.launch.command import Command, required
from promptjax.cli.launch.gcloud import Gcloud
from promptjax.cli.launch.pod import READY, Pod
from promptjax.cli.launch.remote import Remote
from promptjax.cli.launch.workers import Failed
from promptjax.errors import PromptjaxError
from promptjax.io import working

_MISTAKE = 2


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("name", None, "The TPU's name.", values, required=True)
    flags.DEFINE_string("zone", None, "The TPU's zone.", values, required=True)
    flags.DEFINE_string("project", None, "The TPU's project. Default: gcloud's.", values)
    help_text = "Create the TPU if it is absent, of this type, as in v5litepod-16."
    flags.DEFINE_string("accelerator_type", None, help_text, values)
    help_text = "The image to create it with, as in v2-alpha-tpuv5-lite."
    flags.DEFINE_string("runtime_version", None, help_text, values)
    flags.DEFINE_bool("queue", False, "Create it as a queued resource, and wait for it.", values)
    help_text = "For gcloud's create, as in --create_flag=--spot; may be repeated."
    flags.DEFINE_multi_string("create_flag", None, help_text, values)
    help_text = "How many times to delete a preempted TPU, recreate it and repeat the command."
    flags.DEFINE_integer("resume", 0, help_text, lower_bound=0, flag_values=values)
    help_text = "The promptjax to install: a wheel, a folder or a git+https URL. Default: this one."
    flags.DEFINE_string("package", None, help_text, values)
    help_text = "A file or folder to copy to every worker first; may be repeated."
    flags.DEFINE_multi_string("copy", None, help_text, values)
    help_text = "A file or folder to copy back from worker 0 after success; may be repeated."
    flags.DEFINE_multi_string("fetch", None, help_text, values)
    help_text = "Delete the TPU at the end, even after a failure, unless --fetch has failed."
    flags.DEFINE_bool("delete", False, help_text, values)
    logs.define_flag(values)


def run(values: flags.FlagValues, command: Command | None) -> int:
    copies, fetches = bundle.inside(values.copy, "copy"), bundle.inside(values.fetch, "fetch")
    if command or copies or not (fetches or values.delete):
        _check_files(required(command), copies, fetches, delete=values.delete)
    gcloud = _gcloud(values)
    pod = Pod(gcloud, _order(values))
    with working.temporary() as scratch:
        delete = values.delete
        # Mistakes come out here, before anything is created and with nothing deleted.
        if command:
            packed = bundle.pack(values.package, copies, scratch, dry_run=values.dry_run)
            state = pod.state()
            pod.check(state, may_recreate=values.resume > 0)
            if not values.dry_run:
                logs.create(logs.folder(values))
        elif fetches and not values.dry_run and (state := pod.state()) != READY:
            raise PromptjaxError(f"Nothing can be fetched: the TPU {values.name} is {state}.")
        try:
            if command:
                _run_to_the_end(values, gcloud, pod, state, packed, command)
            if fetches:
                delete = False  # Until they are here, the TPU has the only copy of the results.
                Remote(gcloud, [], logs.folder(values)).fetch(fetches, scratch)
                delete = values.delete
        finally:
            _leave(values, pod, delete=delete)
    return 0


def _check_files(
    command: Command, copies: list[Path], fetches: list[Path], *, delete: bool
) -> None:
    command.refuse_stdin()
    for flag, path in command.reads:
        if not any(map(path.is_relative_to, copies)):  # An earlier launch may have left it there.
            shell.say(f"warning: the workers need their own --{flag}={path}; --copy sends it.")
    for flag, path in command.writes:
        if delete and not any(map(path.is_relative_to, fetches)):
            raise PromptjaxError(
                f"--delete would lose --{flag}={path}, which is on the TPU's disk. Add "
                f"--fetch={path}, or make it a gs:// path."
            )


def _run_to_the_end(
    values: flags.FlagValues,
    gcloud: Gcloud,
    pod: Pod,
    state: str,
    packed: bundle.Bundle,
    command: Command,
) -> None:
    for left in range(values.resume, -1, -1):
        try:
            remote = Remote(gcloud, pod.acquire(state), logs.folder(values))
            remote.install(packed)
            remote.run(command)
            return
        except Failed as failure:
            if failure.status == _MISTAKE or not (lost := pod.lost(patiently=left > 0)):
                raise
            shell.say(f"the TPU {values.name} was preempted or taken down for repair.")
            if not left:
                raise
            shell.say(f"resuming; --resume allows {left - 1} more after this.")
            state = lost


def _leave(values: flags.FlagValues, pod: Pod, *, delete: bool) -> None:
    deleted = False
    try:
        if delete:
            pod.delete()
            deleted = True
    finally:
        if not (deleted or values.dry_run):
            place = [
                f"--{f}={values[f].value}" for f in ("name", "zone", "project") if values[f].value
            ]
            remedy = shell.line(["promptjax", "launch", "tpu", *place, "--delete"])
            shell.say(f"a TPU is billed until it is deleted: {remedy}")


def _gcloud(values: flags.FlagValues) -> Gcloud:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", values.name):
        raise PromptjaxError(f"{values.name!r} is no TPU's name. Use letters, digits and hyphens.")
    if not values.dry_run:
        shell.require("gcloud", "Install the Google Cloud CLI and log in, or give --dry_run.")
    return Gcloud(values.name, values.zone, values.project, values.dry_run)


def _order(values: flags.FlagValues) -> list[str]:
    """The call of gcloud that creates the TPU, if the flags allow that."""
    extra = shell.options(values, "create_flag")
    if values.accelerator_type and (version := values.runtime_version):
        create = ["create", values.name, f"--accelerator-type={values.accelerator_type}", *extra]
        if not values.queue:
            return ["tpu-vm", *create, f"--version={version}"]
        node = [f"--node-id={values.name}", f"--runtime-version={version}"]
        return ["queued-resources", *create, *node]
    for name in ("accelerator_type", "runtime_version", "queue", "create_flag", "resume"):
        if values[name].value:
            raise PromptjaxError(
                f"--{name} is for creating a TPU, which needs both --accelerator_type and "
                "--runtime_version."
            )
    return []
