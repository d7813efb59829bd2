"""The `promptjax` program: finds the command, parses its flags, and sets the exit status."""

import atexit
import contextlib
import gc
import importlib
import os
import sys
import tempfile
import traceback
import types
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

import promptjax
from promptjax import __version__
from promptjax.cli import parsing
from promptjax.errors import PromptjaxError, did_you_mean
from promptjax.runtime import hosts

# Each is a module of this package, with `define_flags` and `run`. None imports JAX until it runs.
COMMANDS = {
    "classify": "Give each text of a file a class.",
    "perplexity": "Score how expected each text of a file is to a language model.",
    "templates generate": "Have a T5 write templates for your texts, without labels.",
    "templates rank": "Order templates from best to worst, without labels.",
    "tune": "Train a prompt, a head or a whole model on a few labelled texts.",
    "sweep": "Run a grid of tasks, models, methods, templates and seeds.",
    "report": "Write the tables and figures of a sweep.",
    "launch": "Run one of the above in several processes, under Slurm or on a Cloud TPU pod.",
}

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
            return _launch(arguments[1:])
        _dispatch(arguments)
    except PromptjaxError as error:
        return _fail(_MISTAKE, str(error), error)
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


def _launch(arguments: list[str]) -> int:
    # A wheel has launch/ inside the package, and a checkout beside it. Importing it as plain
    # `launch` could find a user's own launch.py.
    package = Path(promptjax.__file__).parent
    if not (package / "launch").is_dir() and str(package.parent) not in promptjax.__path__:
        promptjax.__path__.append(str(package.parent))
    return importlib.import_module("promptjax.launch.main").main(arguments)


def command_of(words: list[str]) -> str | None:
    return next((c for c in COMMANDS if words[: len(c.split())] == c.split()), None)


def module_of(command: str) -> types.ModuleType:
    return importlib.import_module(f"promptjax.cli.{command.replace(' ', '_')}")


def _dispatch(arguments: list[str]) -> None:
    if (name := command_of(arguments)) is None:
        _without_command(arguments)
        return
    command = module_of(name)
    values = flags.FlagValues()
    command.define_flags(values)
    if parsing.wants_help(arguments):
        print(parsing.describe(name, command.__doc__ or "", values))
        return
    parsing.parse(values, arguments[len(name.split()) :], command=name)
    with _one_voice() if hosts.membership() else contextlib.nullcontext():
        hosts.join()  # At once, so that the others notice if this process fails early.
        command.run(values)


@contextlib.contextmanager
def _one_voice() -> Iterator[None]:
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


def _without_command(arguments: list[str]) -> None:
    listing = "\n".join(f"  {name:20}{summary}" for name, summary in COMMANDS.items())
    usage = f"Usage: promptjax COMMAND [--flag=value ...]\n\n{listing}\n\nEach command has --help."
    if parsing.wants_help(arguments) or arguments == ["help"]:
        print(usage)
    elif arguments == ["--version"]:
        print(f"promptjax {__version__}")
    elif words := " ".join(word for word in arguments[:2] if not word.startswith("-")):
        raise PromptjaxError(
            f"There is no command {words!r}.{did_you_mean(words, COMMANDS)}\n{usage}"
        )
    else:
        raise PromptjaxError(f"A command is needed.\n{usage}")
