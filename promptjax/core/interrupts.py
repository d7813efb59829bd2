"""Keeps Ctrl-C from getting lost.

Python raises KeyboardInterrupt in whatever Python code runs next. If that is a finaliser or a
callback of the garbage collector, it prints the exception and goes on. JAX has such a callback,
which is the first to run after a signal in any collection, and collections are much of an import.
"""

import functools
import sys
import traceback
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any


def keep_interrupts() -> None:
    """From now on, an interrupt that is dropped while promptjax is at work is raised again."""
    if getattr(sys.unraisablehook, "func", None) is not _dropped:
        sys.unraisablehook = functools.partial(_dropped, sys.unraisablehook)


def _dropped(report: Callable[[Any], object], failure: Any) -> None:
    interrupt = failure.exc_value
    if not isinstance(interrupt, KeyboardInterrupt) or not _is_ours(failure.exc_traceback):
        report(failure)
        return

    def raise_again(frame: FrameType, event: str, _: object) -> None:
        if event in ("call", "c_call"):
            raise interrupt.with_traceback(None)

    # An exception or a signal from here would be dropped too. A profiler runs at the next call,
    # which is outside this hook, and Python removes it as soon as it raises.
    sys.setprofile(raise_again)


def _is_ours(raised: TracebackType | None) -> bool:
    """Whether it was raised inside a call of promptjax, and not in the program around it."""
    # A callback that is compiled code has no frame, and one that has ended still knows its caller.
    callers = traceback.walk_stack(raised.tb_frame) if raised else ()
    return any(
        each.f_globals.get("__name__", "").split(".")[0] == "promptjax" for each, _ in callers
    )
