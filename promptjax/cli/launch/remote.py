"""Working on a TPU's workers over ssh, with a connection, a log and a status for each."""

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from promptjax.cli.launch import logs, shell
from promptjax.cli.launch.bundle import ARCHIVE, ENVIRONMENT, WORK, Bundle
from promptjax.cli.launch.command import Command, membership
from promptjax.cli.launch.gcloud import Gcloud
from promptjax.cli.launch.workers import GRACE_SECONDS, Failed, Workers
from promptjax.errors import PromptjaxError, os_errors
from promptjax.io.paths import staged_file

_PORT = 8482  # the one that JAX itself takes for the coordinator on a TPU
_RESULTS = ".promptjax-results.tar"
# A preempted worker closes no connection, so silence has to end one.
_SSH_FLAGS = ("--ssh-flag=-oServerAliveInterval=15", "--ssh-flag=-oConnectTimeout=15")

# The end of a connection does not end its command, but it does close the command's input. This
# stops the command then, so even a launcher that is killed outright leaves nothing running.
_TETHER = (
    "exec 3<&0; "
    f"(read -r _ <&3; kill -INT $$ && sleep {GRACE_SECONDS} && kill -KILL $$) >/dev/null 2>&1 & "
    'exec "$@" </dev/null 3<&-'
)
# gcloud runs a command again if ssh exits with 255, as it also does when a signal ends the shell.
_STATUS = "status=$?; exit $((status == 255 ? 1 : status))"


class _Tethered(Workers):
    """Connections whose commands stop when their input is closed."""

    def _stop(self) -> None:
        for process in self._processes:
            assert process.stdin
            process.stdin.close()
        self._settle(2 * GRACE_SECONDS)
        for process in self._processes:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # gcloud and its ssh


class Remote:
    def __init__(self, gcloud: Gcloud, addresses: Sequence[str], log_folder: Path) -> None:
        self._gcloud, self._addresses, self._log_folder = gcloud, addresses, log_folder
        self._workers = range(len(addresses))

    def install(self, bundle: Bundle) -> None:
        # The first connection may make a key and give it to the TPU, which must not be a race.
        self._gcloud.call(*self._ssh(0, "true"))
        target = f"{self._gcloud.name}:{ARCHIVE}"
        copies = [self._scp(worker, str(bundle.path), target) for worker in self._workers]
        self._on_each("copying", copies)
        self._on_each("installing", [self._ssh(w, bundle.install_script) for w in self._workers])

    def run(self, command: Command) -> None:
        program = ["sh", "-c", _TETHER, "sh", f"../{ENVIRONMENT}/bin/promptjax", *command.words]
        calls = []
        for worker in self._workers:
            member = membership(f"{self._addresses[0]}:{_PORT}", len(self._workers), worker)
            calls.append(
                self._ssh(worker, f"cd {WORK} && {shell.line(program, member)}; {_STATUS}")
            )
        self._on_each("running", calls, live=True)

    def fetch(self, paths: Sequence[Path], scratch: Path) -> None:
        """Through an archive, because versions of scp disagree on how to quote a remote name."""
        tar = ["tar", "-chf", _RESULTS, "-C", WORK, *(f"./{path}" for path in paths)]
        local = str(scratch / "results.tar")
        self._gcloud.call(*self._ssh(0, f"umask 077 && {shell.line(tar)}"))
        self._gcloud.call(*self._scp(0, f"{self._gcloud.name}:{_RESULTS}", local))
        self._gcloud.call(*self._ssh(0, f"rm {_RESULTS}"))
        if self._gcloud.dry_run:
            print(shell.line(["tar", "-xf", local]))
            return
        try:
            _unpack(local)
        except (PromptjaxError, tarfile.TarError) as error:
            shell.say(str(error))
            raise Failed("unpacking the results", 2) from error

    def _ssh(self, worker: int, script: str) -> list[str]:
        place = (self._gcloud.name, f"--worker={worker}")
        return ["tpu-vm", "ssh", *place, *_SSH_FLAGS, f"--command={script}"]

    def _scp(self, worker: int, source: str, target: str) -> list[str]:
        return ["tpu-vm", "scp", source, target, f"--worker={worker}"]

    def _on_each(self, doing: str, calls: Sequence[list[str]], *, live: bool = False) -> None:
        """With `live`, the calls are tethered, and worker 0's output is ours."""
        if self._gcloud.dry_run:
            for call in calls:
                self._gcloud.call(*call)
            return
        shell.say(f"{doing} on {len(calls)} worker{'s' * (len(calls) > 1)}.")
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(self._log(w).open("ab", 0)) for w in self._workers]
            echoes = stack.enter_context(contextlib.ExitStack())  # They end after the workers.
            workers = stack.enter_context(_Tethered() if live else Workers())
            for worker, (call, log) in enumerate(zip(calls, files, strict=True)):
                shown = live and worker == 0
                process = workers.start(
                    self._gcloud.words(*call),
                    stdin=subprocess.PIPE if live else subprocess.DEVNULL,
                    stdout=None if shown else log,
                    stderr=subprocess.PIPE if shown else log,
                    start_new_session=live,  # Ctrl-C must not cut the line before the worker stops.
                )
                if shown:
                    echo = threading.Thread(target=_echo, args=(process.stderr, log), daemon=True)
                    echo.start()
                    echoes.callback(echo.join, GRACE_SECONDS)
            worker, status = workers.wait()
        if status:
            if worker or not live:
                logs.show_end(self._log(worker))
            raise Failed(f"{doing} on worker {worker}, whose log is {self._log(worker)},", status)

    def _log(self, worker: int) -> Path:
        return self._log_folder / f"{self._gcloud.name}-{worker}.log"


def _unpack(file: str) -> None:
    """Unlike tar, this replaces each file whole or not at all, and keeps its permissions."""
    with os_errors("unpack the results"), tarfile.open(file) as archive:
        for member in archive:
            if (target := Path(member.name)).is_absolute() or ".." in target.parts:
                raise tarfile.TarError(f"{target} is outside the current folder.")
            (target if member.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
            if content := archive.extractfile(member):
                with staged_file(target) as staged, staged.open("wb") as copy:
                    shutil.copyfileobj(content, copy)


def _echo(source: io.BufferedReader, log: IO[bytes]) -> None:
    with source:
        while block := source.read1():
            log.write(block)
            with contextlib.suppress(OSError):  # The log goes on, though the terminal has closed.
                os.write(sys.stderr.fileno(), block)
