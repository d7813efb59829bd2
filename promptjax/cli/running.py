"""Finds the command, parses its flags, runs it, and turns its failure into an exit status."""

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from promptjax import __version__
from promptjax.cli import parsing, signals
from promptjax.cli.commands import COMMANDS, command_of, module_of, read_flags, with_flags
from promptjax.errors import PromptjaxError
from promptjax.io import stopping, working
from promptjax.runtime import hosts

_FAILURE, _MISTAKE, _BROKEN_PIPE = 1, 2, 141


def run(arguments: list[str]) -> int:
    """Runs the command that the `arguments` name, and returns the exit status."""
    try:
        if arguments[:1] == ["launch"]:
            from promptjax.cli.launch.main import main as launch

            return launch(arguments[1:])
        _dispatch(arguments)
    except PromptjaxError as error:
        return _fail(_MISTAKE, with_flags(str(error)), error)
    except BrokenPipeError as error:
        # Python flushes standard output on exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _fail(_BROKEN_PIPE, "the reader of the output closed it early.", error)
    except Exception as error:
        if not hosts.joined():
            raise
        if hosts.is_lost_contact(error):
            cause = str(error).splitlines()[0]
            return _fail(_FAILURE, f"lost contact with another process: {cause}", error)
        return _fail(_FAILURE, traceback.format_exc(), error)
    return 0


def _fail(status: int, message: str, error: BaseException) -> int:
    stopping.check()  # If a signal has come, this failure is only a result of it.
    signals.say(message, *getattr(error, "__notes__", ()))
    if hosts.joined():  # An orderly exit would wait for the others, which are waiting for us.
        stopping.abandon()
        os._exit(status)
    return status


def _dispatch(arguments: list[str]) -> None:
    if arguments == ["--version"]:
        print(f"promptjax {__version__}")
    elif (name := command_of(arguments)) is None:
        parsing.offer("command", COMMANDS, arguments, usage="COMMAND [--flag=value ...]")
    elif (values := read_flags(name, arguments)) is not None:
        with (
            working.gathering_temporary_files(),
            _only_leader_prints() if hosts.membership() else contextlib.nullcontext(),
        ):
            if hosts.membership() or hosts.joined():
                signals.note_job(leading=hosts.is_leader())
            hosts.join()  # At once, so that the others notice if this process fails early.
            from promptjax.cli.outputs import check_paths  # `--help` need not wait for it.

            check_paths(name, values)
            module_of(name).run(values)
        hosts.wait_for_others()  # The leader may still be writing.
    stopping.check()


@contextlib.contextmanager
def _only_leader_prints() -> Iterator[None]:
    """Lets only the leader of a job print, and only through `sys.stdout`.

    Gloo writes to file descriptor 1 whenever peers connect, which would corrupt the results.
    """
    with (
        os.fdopen(os.dup(1), "w", encoding="utf-8") as results,
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(results if hosts.is_leader() else nowhere),
        contextlib.redirect_stderr(sys.stderr if hosts.is_leader() else nowhere),
    ):
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(results.fileno(), 1)
