"""Ends the program on Ctrl-C, SIGTERM and SIGHUP, whatever its main thread is doing."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Literal, NoReturn

from promptjax.core.interrupts import keep_interrupts
from promptjax.io import stopping

# For the main thread to unwind. It cannot while it compiles, or waits for a device or a host.
GRACE_SECONDS = 1.0
_role: Literal["alone", "leader", "follower"] = "alone"


@contextlib.contextmanager
def heeded(*, patiently: bool) -> Iterator[None]:
    """A signal raises `Stopped`. Unless `patiently`, the process is ended if the block goes on."""
    global _role
    _role = "alone"
    keep_interrupts()
    at_once = None if patiently else leave_for
    with (
        stopping.raising_on(stopping.SIGNALS, repeatable=patiently, in_import=at_once) as numbers,
        _watching(numbers) if numbers and not patiently else contextlib.nullcontext(),
    ):
        yield


def note_job(*, leading: bool) -> None:
    """Says that this process is one of several."""
    global _role
    _role = "leader" if leading else "follower"


def in_job() -> bool:
    return _role != "alone"


def describe(number: int) -> str:
    return (
        "interrupted." if number == signal.SIGINT else f"stopped by {signal.Signals(number).name}."
    )


def say(*sentences: str) -> None:
    with contextlib.suppress(OSError):  # The terminal may have closed.
        print("promptjax:", *sentences, file=sys.stderr, flush=True)


def leave_for(number: int, notes: Sequence[str] | None = None) -> NoReturn:
    """Clears up and ends the process, from any thread. `notes` are those of an exception."""
    stopping.abandon()
    # What follows may wait for a pipe that nobody reads, or for a bucket.
    threading.Timer(3 * GRACE_SECONDS, os._exit, [128 + number]).start()
    try:
        if notes is None:
            notes = [note for advise in [*stopping.advice] for note in advise()]
        say(describe(number), *notes)
        sys.stdout.flush()
        if _role == "leader":  # JAX aborts the others when this one ends, before they clear up.
            time.sleep(1.5 * GRACE_SECONDS)
    finally:
        stopping.abandon()
        os._exit(128 + number)


@contextlib.contextmanager
def _watching(numbers: Sequence[int]) -> Iterator[None]:
    """Python runs handlers only in the main thread, but tells a socket of each signal at once."""
    reader, writer = socket.socketpair()
    ended = threading.Event()

    def watch() -> None:
        with reader:
            while came := reader.recv(1):
                if came[0] in numbers and not ended.wait(GRACE_SECONDS):
                    leave_for(came[0])

    threading.Thread(target=watch, daemon=True).start()
    with writer:
        writer.setblocking(False)
        earlier = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            ended.set()
            signal.set_wakeup_fd(earlier)
