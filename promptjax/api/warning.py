"""What the command line prints as `warning: ...`, Python raises as a warning."""

import inspect
import logging
import sys
import warnings
from collections.abc import Callable, Iterable

_PREFIX = "warning: "


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Blames the line that called into this package, however deep in it the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "promptjax":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of(lines: Iterable[str]) -> None:
    """Raises the warnings among the lines of a summary."""
    for line in lines:
        if line.startswith(_PREFIX):
            warn(line.removeprefix(_PREFIX))


def log_or_warn(line: str) -> None:
    """For the lines that a job reports while it runs."""
    logging.getLogger("promptjax").info(line)
    warn_of([line])


def teller(aloud: bool) -> Callable[[str], None]:
    """The same, and `aloud` too: a log is seldom shown, and a caller is to see where texts go."""

    def tell(line: str) -> None:
        log_or_warn(line)
        if aloud and not line.startswith(_PREFIX):
            print(line, file=sys.stderr)

    return tell


def warn_shortened(count: int, *, limit: int, remedy: str = "") -> None:
    if count:
        warn(f"{count} of the texts were shortened to {limit} tokens.{remedy}")
