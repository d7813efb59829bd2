"""The promptjax command that is launched, and what tells its processes about one another."""

import sys
from dataclasses import dataclass
from pathlib import Path

from absl import flags

import promptjax
from promptjax.cli import flag_files
from promptjax.cli.commands import (
    COMMANDS,
    READ_FLAGS,
    TABLE_FLAGS,
    WRITE_FLAGS,
    command_of,
    paths_of,
    read_flags,
)
from promptjax.errors import PromptjaxError, did_you_mean
from promptjax.runtime.hosts import VARIABLES

COORDINATOR, PROCESSES, PROCESS = VARIABLES
_LAUNCHABLE = [name for name in COMMANDS if name != "launch"]


@dataclass(frozen=True)
class Command:
    """Its words, and by flag the paths on a host's own disk that it `reads` and `writes`."""

    words: list[str]
    reads_stdin: bool
    reads: list[tuple[str, Path]]
    writes: list[tuple[str, Path]]

    def in_this_python(self) -> list[str]:
        # -P keeps a user's own modules from shadowing any, but a checkout may not be installed.
        in_checkout = Path(promptjax.__file__).parents[1] == Path.cwd()
        return [sys.executable, *([] if in_checkout else ["-P"]), "-m", "promptjax", *self.words]

    def refuse_stdin(self) -> None:
        if self.reads_stdin:
            raise PromptjaxError("Other hosts cannot read this one's standard input. Name a file.")


def name_of(words: list[str]) -> str | None:
    return name if (name := command_of(words)) in _LAUNCHABLE else None


def read_command(words: list[str]) -> Command:
    """Checks the flags here, since a slip should not cost a wait in a queue."""
    if words[0] == "promptjax":
        raise PromptjaxError("After --, leave out the word promptjax.")
    if not (name := name_of(words)):
        raise PromptjaxError(
            f"There is no command {words[0]!r} to launch.{did_you_mean(words[0], _LAUNCHABLE)} "
            f"The commands are: {', '.join(_LAUNCHABLE)}."
        )
    values = read_flags(name, words)
    assert values is not None  # A request for help has been answered.
    return Command(
        flag_files.expand(values, words).arguments,  # Other hosts may not have the files.
        reads_stdin=any(path in ("-", "/dev/stdin") for _, path in paths_of(values, TABLE_FLAGS)),
        reads=[(flag, path) for flag, path in _local_paths(values, READ_FLAGS) if path.exists()],
        writes=_local_paths(values, WRITE_FLAGS),
    )


def _local_paths(values: flags.FlagValues, names: tuple[str, ...]) -> list[tuple[str, Path]]:
    return [(k, Path(v)) for k, v in paths_of(values, names) if v != "-" and "://" not in v]


def required(command: Command | None) -> Command:
    if command is None:
        raise PromptjaxError("A command is needed after --, as in: -- classify --input=FILE ...")
    return command


def membership(coordinator: str, processes: int, process: int) -> dict[str, str]:
    """The environment variables that make a process join a job. One on its own needs none."""
    if processes == 1:
        return {}
    return {COORDINATOR: coordinator, PROCESSES: str(processes), PROCESS: str(process)}
