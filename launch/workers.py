"""Running a job's processes side by side, so that none outlives a failure or the launcher."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

GRACE_SECONDS = 10  # between asking a process to stop and killing it
_POLL_SECONDS = 0.02
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Terminated(BaseException):
    """What KeyboardInterrupt is for Ctrl-C, for the other signals that ask us to stop."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


@contextlib.contextmanager
def raising_on_signals() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        raise KeyboardInterrupt if number == signal.SIGINT else Terminated(number)

    with _handling(stop):
        yield


@contextlib.contextmanager
def _handling(handler: Any) -> Iterator[None]:
    # A signal that is ignored, as under nohup, stays so.
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def exit_status(returncode: int) -> int:
    """As a shell gives it: 128 plus the number of the signal that ended a process."""
    return returncode if returncode >= 0 else 128 - returncode


class Workers(contextlib.AbstractContextManager["Workers"]):
    """Processes that are all stopped, with whatever they started, when the block ends."""

    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self, arguments: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """A process that is given a pipe as `stdin` is asked to stop by the closing of it."""
        self._processes.append(subprocess.Popen(arguments, start_new_session=True, **options))
        return self._processes[-1]

    def wait(self) -> tuple[int, int]:
        """The index and the status of the first to fail, or (0, 0) once all have succeeded."""
        while True:
            codes = [process.poll() for process in self._processes]
            if failed := [(index, code) for index, code in enumerate(codes) if code]:
                # JAX aborts a process that has lost a peer, so that is seldom the cause.
                index, code = min(failed, key=lambda f: exit_status(f[1]) == 128 + signal.SIGABRT)
                return index, exit_status(code)
            if None not in codes:
                return 0, 0
            time.sleep(_POLL_SECONDS)

    def settle(self, seconds: float) -> None:
        """Waits at most so long for all to end."""
        deadline = time.monotonic() + seconds
        while any(p.poll() is None for p in self._processes) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def __exit__(self, *_: object) -> None:
        with _handling(signal.SIG_IGN):  # A second Ctrl-C must not leave processes behind.
            for process in self._processes:
                if process.stdin:
                    process.stdin.close()
                elif process.poll() is None:
                    _signal_group(process, signal.SIGTERM)
            self.settle(GRACE_SECONDS)
            for process in self._processes:
                if process.poll() is None:
                    _signal_group(process, signal.SIGKILL)
                    process.wait()


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)
