"""What a signal to stop means for the files that are being written.

The signal becomes an exception, so that each `with` block clears up after itself. A process that
cannot unwind, since it waits in compiled code, calls `abandon` from another thread instead.
"""

import contextlib
import ctypes
import shutil
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType

SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
# Files and folders that must not outlast this process.
leftovers: set[Path] = set()
# Each gives sentences on how to go on, for a process that ends without unwinding.
advice: list[Callable[[], list[str]]] = []

_received: list[int] = []
_step = threading.RLock()
_thread = threading.local()


class Stopped(KeyboardInterrupt):
    """A signal has asked for a stop. Libraries that let Ctrl-C pass let this pass too."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextlib.contextmanager
def raising_on(
    numbers: Iterable[int],
    *,
    repeatable: bool = False,
    in_import: Callable[[int], object] | None = None,
) -> Iterator[list[int]]:
    """The first of these signals raises `Stopped`. Yields those that are heeded.

    Further ones would cut the clearing up short, and `timeout` and a closing terminal each send
    two. So they do nothing, but for Ctrl-C if `repeatable`. An exception aborts the process
    if a compiled module is being set up, so during an import `in_import` is called first.
    """

    def handle(number: int, frame: FrameType | None) -> None:
        if not _received or (repeatable and number == signal.SIGINT):
            _received.append(number)
            if in_import and _is_importing(frame) and not _is_postponing():
                in_import(number)
            check()

    # A signal that is ignored, as under nohup, stays so. Only the main thread can have handlers.
    heeded = [
        n for n in numbers if _is_main() and signal.getsignal(n) not in (signal.SIG_IGN, None)
    ]
    before = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield heeded
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
        if heeded:
            _received.clear()


def check() -> None:
    """Raises if a signal has come, whatever a library has made of the first exception."""
    if _received and _is_main() and not _is_postponing():
        raise Stopped(_received[0])


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A short step that does not begin after a signal, and that no signal leaves half done."""
    check()
    with postponed():
        yield


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """A signal that comes in the block has its effect at the end."""
    with _step:
        outer, earlier = _is_postponing(), len(_received)
        try:
            _thread.postponing = True
            yield
        finally:
            _thread.postponing = outer
    if len(_received) > earlier:
        check()


@contextlib.contextmanager
def clearing_up_if_terminated() -> Iterator[None]:
    """A signal that would end the process on the spot still ends it, but after `abandon`.

    Handlers wait for compiled code to return, so this is for blocks that only write files.
    """
    # The `signal` module does not know of handlers that compiled code has set, as JAX's may.
    unhandled = [number for number in SIGNALS if not ctypes.pythonapi.PyOS_getsig(number)]
    with raising_on(unhandled) as heeded:
        try:
            yield
        finally:
            if heeded and _received:
                abandon()
                signal.signal(_received[0], signal.SIG_DFL)
                signal.raise_signal(_received[0])


def discard(leftover: Path) -> None:
    """Deletes one of the `leftovers`."""
    shutil.rmtree(leftover, ignore_errors=True)
    with contextlib.suppress(OSError):
        leftover.unlink()
    if not _received:  # Else a library's threads may be writing on, and make it again.
        leftovers.discard(leftover)


def abandon() -> None:
    """Deletes the `leftovers` of a process that is about to end. No other thread takes a step."""
    _step.acquire()
    for leftover in [*leftovers] * 2:  # A folder that is being filled can survive one pass.
        discard(leftover)


def _is_importing(frame: FrameType | None) -> bool:
    callers = traceback.walk_stack(frame)
    return any(each.f_code.co_filename == "<frozen importlib._bootstrap>" for each, _ in callers)


def _is_postponing() -> bool:
    return getattr(_thread, "postponing", False)


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()
