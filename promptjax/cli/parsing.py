"""absl parsing, with its sharp edges taken off: stray arguments, and help."""

import re
import textwrap
from collections.abc import Mapping, Sequence

from absl import flags

from promptjax.cli import flag_files
from promptjax.errors import PromptjaxError, did_you_mean


def wants_help(arguments: Sequence[str]) -> bool:
    return any(argument in ("--help", "-h", "-help", "--helpfull") for argument in arguments)


def offer(noun: str, choices: Mapping[str, str], words: Sequence[str], *, usage: str) -> None:
    """For `words` that name none of the `choices`: lists those as help, or else in an error."""
    width, depth = max(map(len, choices)) + 2, max(len(name.split()) for name in choices)
    listing = "\n".join(f"  {name:{width}}{summary}" for name, summary in choices.items())
    usage = f"Usage: promptjax {usage}\n\n{listing}\n\nEach {noun} has --help."
    if wants_help(words) or list(words) == ["help"]:
        print(usage)
    elif name := " ".join(word for word in words[:depth] if not word.startswith("-")):
        raise PromptjaxError(f"There is no {noun} {name!r}.{did_you_mean(name, choices)}\n{usage}")
    else:
        raise PromptjaxError(f"A {noun} is needed.\n{usage}")


def parse(values: flags.FlagValues, arguments: Sequence[str], *, command: str) -> None:
    """Afterwards `values.flagfile` lists the flag files that were read."""
    hint = f" See promptjax {command} --help."
    arguments, files = flag_files.expand(values, arguments)
    if "config" in values:  # Its keys are flags too, and only the command line names them.
        for name in {m[1] for each in arguments if (m := re.match(r"--(config\.[^=]+)", each))}:
            flags.DEFINE_string(name, None, "Replaces a value of the config.", values)
    try:
        _, *stray = values([command, *arguments])
    except flags.UnrecognizedFlagError as error:
        known = [f"--{name}" for name in values]
        flag = f"--{error.flagname}"
        raise PromptjaxError(f"There is no flag {flag}.{did_you_mean(flag, known)}{hint}") from None
    except flags.Error as error:
        message = re.sub(r"flag (--\w+)=None: .*other than None", r"\1 is required", str(error))
        raise PromptjaxError(f"{message.rstrip('.')}.{hint}") from None
    if stray:
        raise PromptjaxError(
            f"The argument {stray[0]!r} belongs to no flag. Write --flag=value, quote a value that "
            f"has spaces, and turn a switch off with --noflag.{hint}"
        )
    flags.DEFINE_multi_string("flagfile", list(map(str, files)), "The files of flags.", values)


def describe(
    command: str, summary: str, values: flags.FlagValues, usual: Mapping[str, str] | None = None
) -> str:
    """The text of `--help`: all flags, or only the `usual` ones, under their headings."""
    lines = [f"Usage: promptjax {command} [--flag=value ...]", "", summary.strip()]
    for heading, names in (usual or {"": " ".join(values)}).items():
        lines += ["", *[f"{heading}:"] * bool(heading)]
        lines += (line for name in names.split() for line in _describe_flag(values[name]))
    if usual:
        return "\n".join([*lines, "", f"promptjax {command} --helpfull lists all its flags."])
    return "\n".join([*lines, f"{'  --flagfile':24}A file of further flags, one a line."])


def _describe_flag(flag: flags.Flag) -> list[str]:
    default = "" if flag.default is None else f" Default: {str(flag.default).lower()}."
    heading = f"  --[no]{flag.name}" if flag.boolean else f"  --{flag.name}"
    text = flag.help.split(";\n")[0] + default  # absl appends a sentence to repeatable flags.
    return textwrap.wrap(text, 100, initial_indent=f"{heading:24}", subsequent_indent=" " * 24)
