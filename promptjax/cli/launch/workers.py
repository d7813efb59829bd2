"""Running a job's processes side by side, so that none outlives a failure or the launcher."""

import contextlib
import signal
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from promptjax.io import stopping

GRACE_SECONDS = 5  # between asking a process to stop and killing it
_POLL_SECONDS = 0.02
# How a process ends that has lost a peer, sometimes before the peer's own end is seen.
_LOST_A_PEER = (1, 128 + signal.SIGABRT)


class Failed(Exception):
    """A step of a launch has failed, and the launcher is to exit with its status."""

    def __init__(self, what: str, status: int) -> None:
        super().__init__(f"{what} failed with status {status}.")
        self.status = status


def exit_status(returncode: int) -> int:
    """As a shell gives it: 128 plus the number of the signal that ended a process."""
    return returncode if returncode >= 0 else 128 - returncode


class Workers(contextlib.AbstractContextManager["Workers"]):
    """Processes that are all stopped when the block ends."""

    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self, arguments: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        with stopping.uninterrupted():  # A process that is not listed would not be stopped.
            self._processes.append(subprocess.Popen(arguments, **options))
        return self._processes[-1]

    def wait(self) -> tuple[int, int]:
        """The index and the status of the first to fail, or (0, 0) once all have succeeded."""
        while not self._failures():
            if all(process.returncode == 0 for process in self._processes):
                return 0, 0
            time.sleep(_POLL_SECONDS)
        first = self._failures()
        self._settle(1)  # The others often end by themselves, and one may have the true cause.
        return min([*first, *self._failures()], key=lambda failure: failure[1] in _LOST_A_PEER)

    def __exit__(self, *_: object) -> None:
        with stopping.postponed():  # A second Ctrl-C must not leave processes behind.
            self._stop()
            for process in self._processes:
                process.wait()

    def _stop(self) -> None:
        self._settle(0.5)  # Ctrl-C or a scheduler's signal has reached them too.
        # They ignore what we do, and a script starts a background job with SIGINT ignored.
        deaf = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
        for process in self._processes:
            process.send_signal(signal.SIGTERM if deaf else signal.SIGINT)
        self._settle(GRACE_SECONDS)
        for process in self._processes:
            process.kill()

    def _failures(self) -> list[tuple[int, int]]:
        codes = [process.poll() for process in self._processes]
        return [(index, exit_status(code)) for index, code in enumerate(codes) if code]

    def _settle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while any(p.poll() is None for p in self._processes) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
