"""The flags that commands share, and what they do with them."""

import contextlib
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from absl import flags

from promptjax.cli.commands import DETAILS, with_flags
from promptjax.core.wording import Detail
from promptjax.data.classes import read_classes
from promptjax.data.reading import Table, open_table
from promptjax.data.writing import Writer, open_output
from promptjax.errors import PromptjaxError
from promptjax.io.chat_server import KEY, TIMEOUT, address_of
from promptjax.pipeline.options import OPTIONS, Affects, names_affecting
from promptjax.runtime import hosts
from promptjax.runtime.journal import Journal


def define_input_flags(values: flags.FlagValues, *, labels: bool, pairs: bool = False) -> None:
    help_text = (
        "The texts: CSV, TSV, JSON Lines, JSON, text, xlsx, Parquet or tfds:NAME/SPLIT. "
        "- is standard input."
    )
    flags.DEFINE_string("input", None, help_text, values, required=True)
    define_column_flags(values, labels=labels, pairs=pairs)


def define_column_flags(values: flags.FlagValues, *, labels: bool, pairs: bool) -> None:
    define_options(values, "text_column", *["pair_column"] * pairs)
    if labels:
        help_text = "The column of labels. Default: label or labels, if there is one."
        flags.DEFINE_string("label_column", None, help_text, values)
    flags.DEFINE_string("encoding", None, "The input's encoding. Default: detected.", values)


def define_output_flag(values: flags.FlagValues) -> None:
    help_text = "Its extension picks the format. Default: JSON Lines on standard output."
    flags.DEFINE_string("output", None, help_text, values)
    define_escape_flag(values)


def define_bundle_flag(values: flags.FlagValues) -> None:
    help_text = (
        "Put the models into --save, so that it needs no network, and leave the labelled texts "
        "out. Default: a student holds its model."
    )
    flags.DEFINE_bool("bundle", None, help_text, values)


def define_llm_flags(values: flags.FlagValues, *, sent: str, gives: str) -> None:
    help_text = (
        "The address of a server with OpenAI's chat protocol, as in http://localhost:11434/v1. "
        f"It is sent {sent}, and the key in {KEY} if that is set."
    )
    flags.DEFINE_string("llm", None, help_text, values)
    # As the flags are read, so that no launcher prints or stores an address with a password.
    flags.register_validator("llm", lambda url: url is None or bool(address_of(url)), "", values)
    flags.DEFINE_string("llm_model", None, f"The server's model that gives {gives}.", values)
    help_text = f"The seconds to wait for one of its answers. Default: {TIMEOUT}."
    flags.DEFINE_integer("llm_timeout", None, help_text, 1, None, values)


def define_escape_flag(values: flags.FlagValues) -> None:
    help_text = "In .csv, .tsv and .txt, put a ' before a cell that a spreadsheet would evaluate."
    flags.DEFINE_bool("escape_formulas", True, help_text, values)


# The flags that say how a file is read.
COLUMN_FLAGS = ("text_column", "pair_column", "label_column", "encoding")
# The options that say which model runs, and how.
MODEL_OPTIONS = ("model", "revision", "dtype", "max_length", "batch_tokens", "shard")
TASK_OPTIONS = names_affecting(Affects.PROMPTS)


def define_options(values: flags.FlagValues, *names: str) -> None:
    """A flag for each of these `Options`, as it is declared there."""
    for name in names:
        option = OPTIONS[name]
        if name == "descriptions":
            help_text = "A table with the columns name and, optionally, description; for --labels."
            flags.DEFINE_string("classes", None, help_text, values)
        elif option.flag:
            flags.DEFINE_multi_string(option.flag, option.default, option.help, values)
        elif option.switch:
            flags.DEFINE_bool(name, option.default, option.help, values)
        elif option.choices:
            flags.DEFINE_enum(name, option.default, option.choices, option.help, values)
        elif option.least is not None:
            flags.DEFINE_integer(name, option.default, option.help, option.least, None, values)
        else:
            flags.DEFINE_string(name, option.default, option.help, values)


def given_options(values: flags.FlagValues) -> dict[str, Any]:
    """The `Options` that are on the command line. `--classes` is read into two of them."""
    spelled = {name: option.flag or name for name, option in OPTIONS.items()}
    given = {n: values[f].value for n, f in spelled.items() if f in values and values[f].present}
    if "classes" in values and values.classes is not None:
        if rival := next((name for name in ("labels", "task") if name in given), None):
            raise PromptjaxError(f"--classes and --{rival} both name the classes; give one.")
        descriptions, notes = read_classes(values.classes, encoding=values.encoding)
        report(notes)
        given |= {"labels": list(descriptions), "descriptions": descriptions}
    return given


def open_input(values: flags.FlagValues, **asked: Any) -> Table:
    """The `--input` file. A command without `--label_column` reads no labels."""
    given = {name: values[name].value for name in COLUMN_FLAGS if name in values}
    if "escape_formulas" in values and not values.escape_formulas:
        given["escaped"] = False
    return open_table(values.input, **{"label_column": ""} | given | asked)


@contextlib.contextmanager
def open_results(
    values: flags.FlagValues,
    table: Table,
    journal: Journal,
    *,
    rows: int,
    added: Sequence[str],
    prefix: str = "",
) -> Iterator[Writer]:
    """The `--output`, which one host writes."""
    hosts.require_same("the rows of their input", rows)
    with open_output(
        values.output,
        table=table,
        added=added,
        prefix=prefix,
        discard=not hosts.is_leader(),
        escape_formulas=values.escape_formulas,
        replace_results="replace_results" in values and values.replace_results,
    ) as writer:
        report([*table.notes, *writer.notes])
        if journal.entries():
            report([f"resuming from {journal.folder}, as far as the input and flags are the same"])
        yield writer
    report(writer.escaper.describe())


def say(line: str) -> None:
    """Prints to standard error, which is where all but the results go."""
    if DETAILS.isEnabledFor(logging.DEBUG) or not isinstance(line, Detail):
        print(with_flags(line), file=sys.stderr)


def report(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)
