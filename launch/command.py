"""The promptjax command that is launched, and what tells its processes about one another."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

from absl import flags

import promptjax
from promptjax.cli import parsing
from promptjax.cli.main import COMMANDS
from promptjax.errors import PromptjaxError, did_you_mean

COORDINATOR, PROCESSES, PROCESS = (
    "PROMPTJAX_COORDINATOR",
    "PROMPTJAX_PROCESSES",
    "PROMPTJAX_PROCESS",
)
_LAUNCHABLE = [name for name in COMMANDS if name != "launch"]
_TABLE_FLAGS = ("input", "train", "dev")


@dataclass(frozen=True)
class Command:
    words: list[str]
    reads_stdin: bool

    def in_this_python(self) -> list[str]:
        # -P keeps a user's own modules from shadowing any, but a checkout may not be installed.
        in_checkout = Path(promptjax.__file__).parents[1] == Path.cwd()
        return [sys.executable, *([] if in_checkout else ["-P"]), "-m", "promptjax", *self.words]

    def refuse_stdin(self) -> None:
        if self.reads_stdin:
            raise PromptjaxError("Other hosts cannot read this one's standard input. Name a file.")


def name_of(words: list[str]) -> str | None:
    return next((c for c in _LAUNCHABLE if words[: len(c.split())] == c.split()), None)


def read_command(words: list[str]) -> Command:
    """Checks the flags here, since a slip should not cost a wait in a queue."""
    if words[0] == "promptjax":
        raise PromptjaxError("After --, leave out the word promptjax.")
    if not (name := name_of(words)):
        raise PromptjaxError(
            f"There is no command {words[0]!r} to launch.{did_you_mean(words[0], _LAUNCHABLE)} "
            f"The commands are: {', '.join(_LAUNCHABLE)}."
        )
    words = list(parsing._expand_flag_files(words))  # Other hosts may not have the files.
    values = flags.FlagValues()
    importlib.import_module(f"promptjax.cli.{name.replace(' ', '_')}").define_flags(values)
    parsing.parse(values, words[len(name.split()) :], command=name)
    tables = [values[flag].value for flag in _TABLE_FLAGS if flag in values]
    return Command(words, reads_stdin=any(path in ("-", "/dev/stdin") for path in tables))


def required(command: Command | None) -> Command:
    if command is None:
        raise PromptjaxError("A command is needed after --, as in: -- classify --input=FILE ...")
    return command


def membership(coordinator: str, processes: int, process: int) -> dict[str, str]:
    """The environment variables that make a process join a job. One on its own needs none."""
    if processes == 1:
        return {}
    return {COORDINATOR: coordinator, PROCESSES: str(processes), PROCESS: str(process)}
