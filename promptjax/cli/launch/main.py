"""`promptjax launch`: finds the launcher, and tells its flags from the command that it runs."""

import importlib

from absl import flags

from promptjax.cli import parsing
from promptjax.cli.commands import read_flags
from promptjax.cli.launch import shell
from promptjax.cli.launch.command import name_of, read_command
from promptjax.cli.launch.workers import Failed
from promptjax.errors import PromptjaxError

# Each is a module of this package, with `define_flags` and `run`.
LAUNCHERS = {
    "local": "On this host, in one process or several.",
    "slurm": "As a Slurm job, on one node or several.",
    "tpu": "On every worker of a Cloud TPU.",
}
_FLAGS = "[--flag=value ...]"


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    own, words = arguments[:split], arguments[split + 1 :]
    if not own or own[0] not in LAUNCHERS:
        usage = f"launch {'|'.join(LAUNCHERS)} {_FLAGS} -- COMMAND {_FLAGS}"
        parsing.offer("launcher", LAUNCHERS, own, usage=usage)
        return 0
    name = f"launch {own[0]}"
    launcher = importlib.import_module(f".{own[0]}", __package__)
    values = flags.FlagValues()
    launcher.define_flags(values)
    flags.DEFINE_bool("dry_run", False, "Print what would be run, and run nothing.", values)
    if parsing.wants_help(own):
        text = parsing.describe(name, launcher.__doc__ or "", values)
        print(text.replace(_FLAGS, f"{_FLAGS} -- COMMAND {_FLAGS}", 1))
        return 0
    if not words and any(name_of(own[i:]) for i in range(len(own))):
        raise PromptjaxError(f"Put -- between the flags of {name} and the command.")
    parsing.parse(values, own[1:], command=name)
    if parsing.wants_help(words) and (inner := name_of(words)):
        read_flags(inner, words)
        return 0
    command = read_command(words) if words else None
    try:
        return launcher.run(values, command)
    except Failed as failure:
        shell.say(str(failure))
        return failure.status
