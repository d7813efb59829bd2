"""The `promptjax` program: finds the command, parses its flags, and sets the exit status."""

import atexit
import contextlib
import gc
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from promptjax import __version__
from promptjax.cli import parsing
from promptjax.cli.commands import COMMANDS, command_of, read_flags, run, with_flags
from promptjax.errors import PromptjaxError
from promptjax.runtime import hosts

_FAILURE, _MISTAKE, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if argv is None and command_of(arguments) in ("classify", "perplexity"):
        # The libraries make many lasting objects, which the collector would search again and
        # again as they load: a fifth of a short job. Other commands need it, to free weights.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        if arguments[:1] == ["launch"]:
            from promptjax.cli.launch.main import main as launch

            return launch(arguments[1:])
        _dispatch(arguments)
    except PromptjaxError as error:
        return _fail(_MISTAKE, with_flags(str(error)), error)
    except KeyboardInterrupt as error:
        return _fail(_INTERRUPTED, "interrupted.", error)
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
    print("promptjax:", message, *getattr(error, "__notes__", ()), file=sys.stderr, flush=True)
    if hosts.joined():
        os._exit(status)  # An orderly exit would wait for the others, which are waiting for us.
    return status


def _dispatch(arguments: list[str]) -> None:
    if arguments == ["--version"]:
        print(f"promptjax {__version__}")
    elif (name := command_of(arguments)) is None:
        parsing.offer("command", COMMANDS, arguments, usage="COMMAND [--flag=value ...]")
    elif (values := read_flags(name, arguments)) is not None:
        with _only_leader_prints() if hosts.membership() else contextlib.nullcontext():
            hosts.join()  # At once, so that the others notice if this process fails early.
            run(name, values)
        hosts.wait_for_others()  # The leader may still be writing.


@contextlib.contextmanager
def _only_leader_prints() -> Iterator[None]:
    """Lets only the leader of a job print, and only through `sys.stdout`.

    Gloo greets each new group of peers on the descriptor itself, which would spoil the results.
    """
    with (
        tempfile.TemporaryDirectory(prefix="promptjax-", ignore_cleanup_errors=True) as scratch,
        os.fdopen(os.dup(1), "w", encoding="utf-8") as results,
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(results if hosts.is_leader() else nowhere),
        contextlib.redirect_stderr(sys.stderr if hosts.is_leader() else nowhere),
    ):
        os.dup2(nowhere.fileno(), 1)
        # A failed process leaves without running exit handlers, so their files go in here.
        usual, tempfile.tempdir = tempfile.tempdir, scratch
        try:
            yield
        finally:
            tempfile.tempdir = usual
            os.dup2(results.fileno(), 1)
