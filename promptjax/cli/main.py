"""The `promptjax` program: finds the command, parses its flags, and sets the exit status."""

import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

import promptjax
from promptjax import __version__
from promptjax.cli import parsing
from promptjax.errors import PromptjaxError, did_you_mean

# Each is a module of this package, with `define_flags` and `run`. None imports JAX until it runs.
COMMANDS = {
    "classify": "Give each text of a file a class.",
    "perplexity": "Score how expected each text of a file is to a language model.",
    "templates generate": "Have a T5 write templates for your texts, without labels.",
    "templates rank": "Order templates from best to worst, without labels.",
    "tune": "Train a prompt, a head or a whole model on a few labelled texts.",
    "launch": "Run one of the above in several processes, under Slurm or on a Cloud TPU pod.",
}

_MISTAKE, _INTERRUPTED, _BROKEN_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        if arguments[:1] == ["launch"]:
            return _launch(arguments[1:])
        _dispatch(arguments)
    except PromptjaxError as error:
        print(f"promptjax: {error}", file=sys.stderr)
        return _MISTAKE
    except KeyboardInterrupt:
        print("promptjax: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output on exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print("promptjax: the reader of the output closed it early.", file=sys.stderr)
        return _BROKEN_PIPE
    return 0


def _launch(arguments: list[str]) -> int:
    # A wheel has launch/ inside the package, and a checkout beside it. Importing it as plain
    # `launch` could find a user's own launch.py.
    package = Path(promptjax.__file__).parent
    if not (package / "launch").is_dir() and str(package.parent) not in promptjax.__path__:
        promptjax.__path__.append(str(package.parent))
    return importlib.import_module("promptjax.launch.main").main(arguments)


def _dispatch(arguments: list[str]) -> None:
    name = next((c for c in COMMANDS if arguments[: len(c.split())] == c.split()), None)
    if name is None:
        _without_command(arguments)
        return
    command = importlib.import_module(f"promptjax.cli.{name.replace(' ', '_')}")
    values = flags.FlagValues()
    command.define_flags(values)
    if parsing.wants_help(arguments):
        print(parsing.describe(name, command.__doc__ or "", values))
        return
    parsing.parse(values, arguments[len(name.split()) :], command=name)
    command.run(values)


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
