"""Keeps a command's outputs off its inputs, off saved folders and models, and off typed labels."""

import functools
import itertools
from typing import Any

from absl import flags

from promptjax.cli.commands import FILE_FLAGS, READ_FLAGS, TABLE_FLAGS, WRITE_FLAGS, paths_of
from promptjax.core.shape import Shape
from promptjax.data.reading import Table
from promptjax.data.typed_labels import refuse_to_replace
from promptjax.data.writing import format_of, output_file
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.runtime import hosts
from promptjax.saved import layout


def check_paths(command: str, values: flags.FlagValues) -> None:
    """For every command, before it starts."""
    inputs = paths_of(values, (*READ_FLAGS, "flagfile"))
    for flag, path in paths_of(values, WRITE_FLAGS):
        if output_file(path) is None:
            continue
        for _, read in inputs if flag in FILE_FLAGS else ():
            if paths.same_file(path, "/dev/stdin" if read == "-" else read):
                name = "standard input" if read == "-" else read
                raise PromptjaxError(
                    f"--{flag} would replace {name}, which is an input. Give it another file."
                )
        hosts.from_leader(lambda: layout.refuse_part(path, flag))  # noqa: B023 (it runs at once)
    for flag, path in paths_of(values, ("shares", "review")):
        format_of(path, flag)
    for (flag, path), (other, again) in itertools.combinations(paths_of(values, FILE_FLAGS), 2):
        if paths.resolve(path) == paths.resolve(again) or paths.same_file(path, again):
            raise PromptjaxError(f"--{flag} and --{other} are both {path}. Give each its own file.")
    for _, folder in paths_of(values, ["save"]):
        for flag, path in paths_of(values, FILE_FLAGS):
            if output_file(path) and paths.is_within(path, folder):
                raise PromptjaxError(f"--save needs a folder of its own, which --{flag} is not in.")
        # A classifier's own labels may be the --train of its refit, which writes them again.
        tables = [name for name in TABLE_FLAGS if (command, name) != ("classify", "train")]
        for flag, read in paths_of(values, tables):
            if paths.same_file(read, paths.child(folder, layout.LABELS)):
                raise PromptjaxError(
                    f"--save would replace {read}, which is --{flag}. Give it another folder."
                )


def check_labels(values: flags.FlagValues, table: Table, shape: Shape | None = None) -> None:
    """Call it before the job and after it, since a person may fill in the file meanwhile."""
    for flag, path in paths_of(values, ("output", "review", "shares")):
        # A table of shares names the classes, and is no sheet of labels.
        known: dict[str, Any] = {"source": table, "shape": None if flag == "shares" else shape}
        known["by_model"] = "llm" in values and values.llm is not None
        if output_file(path) is not None:
            hosts.from_leader(functools.partial(refuse_to_replace, path, flag, **known))
