"""Quoting for a shell, finding programs, and the launchers' own messages."""

import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence

from promptjax.errors import PromptjaxError


def line(words: Sequence[str], environment: Mapping[str, str] | None = None) -> str:
    """A POSIX shell's command that passes on exactly these words and variables."""
    settings = [f"{name}={shlex.quote(value)}" for name, value in (environment or {}).items()]
    return " ".join([*settings, shlex.join(words)])


def require(program: str, remedy: str) -> None:
    if not shutil.which(program):
        raise PromptjaxError(f"There is no {program} on the PATH. {remedy}")


def say(message: str) -> None:
    print(f"launch: {message}", file=sys.stderr, flush=True)
