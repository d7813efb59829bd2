"""The list of commands, and reading one's flags."""

import importlib
import logging
import types
from collections.abc import Iterable

from absl import flags

from promptjax.cli import parsing
from promptjax.errors import respell_options

# Each is a module of this package, with `define_flags` and `run`. None imports JAX until it runs.
# One that has many flags names its `USUAL_FLAGS`, in groups, for `--help`.
COMMANDS = {
    "classify": "Give each text of a file a class.",
    "discover": "Find the classes of a file, or those that your list lacks.",
    "suggest": "Pick the rows of a file that are most worth labelling.",
    "distill": "Train a small, fast model to answer as a classifier does.",
    "perplexity": "Score how expected each text of a file is to a language model.",
    "templates generate": "Have a T5 write templates for your texts, without labels.",
    "templates rank": "Order templates from best to worst, without labels.",
    "tune": "Train a prompt, a head or a whole model on a few labelled texts.",
    "sweep": "Run a grid of tasks, models, methods, templates and seeds.",
    "report": "Write the tables and figures of a sweep.",
    "launch": "Run one of the above in several processes, under Slurm or on a Cloud TPU pod.",
}

# The flags that name files and folders.
TABLE_FLAGS = ("input", "train", "dev", "classes", "audited")
READ_FLAGS = (*TABLE_FLAGS, "task", "classifier", "model", "generator", "config", "data_dir")
FILE_FLAGS = ("output", "report", "shares", "review", "predictions")
WRITE_FLAGS = (*FILE_FLAGS, "save", "export", "workdir")


# Its level says whether the command that is running prints a `Detail`.
DETAILS = logging.getLogger("promptjax.details")


def command_of(words: list[str]) -> str | None:
    return next((c for c in COMMANDS if words[: len(c.split())] == c.split()), None)


def module_of(command: str) -> types.ModuleType:
    return importlib.import_module(f"promptjax.cli.{command.replace(' ', '_')}")


def read_flags(command: str, words: list[str]) -> flags.FlagValues | None:
    """The flags among `words`, which start with `command`. None if they asked for its help."""
    module, values = module_of(command), flags.FlagValues()
    module.define_flags(values)
    if runs_a_model := "dtype" in values:
        help_text = "Also print the templates, the models' revisions and other details."
        flags.DEFINE_bool("verbose", False, help_text, values)
    if parsing.wants_help(words):
        usual = None if "--helpfull" in words else getattr(module, "USUAL_FLAGS", None)
        print(parsing.describe(command, module.__doc__ or "", values, usual))
        return None
    parsing.parse(values, words[len(command.split()) :], command=command)
    DETAILS.setLevel(logging.DEBUG if runs_a_model and values.verbose else logging.INFO)
    return values


def paths_of(values: flags.FlagValues, names: Iterable[str]) -> list[tuple[str, str]]:
    """Each of these flags that was given, with each of its values."""
    given = [(name, values[name].value) for name in names if name in values]
    lists = [(name, [value] if isinstance(value, str) else value or []) for name, value in given]
    return [(name, path) for name, several in lists for path in several]


def with_flags(message: str) -> str:
    """A library's message, with the options that it names spelled as flags."""
    if "`" not in message:
        return message
    spellings = {"templates": "--template"}
    for command in COMMANDS.keys() - {"launch"}:
        module_of(command).define_flags(values := flags.FlagValues())
        spellings |= {name: f"--{name}" for name in values}
    return respell_options(message, spellings)
