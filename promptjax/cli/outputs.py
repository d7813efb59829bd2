"""Keeps a command's outputs off its inputs, off saved folders and models, and off typed labels."""

from absl import flags

from promptjax.cli.commands import READ_FLAGS, TABLE_FLAGS, WRITE_FLAGS, places
from promptjax.core.shape import Shape
from promptjax.data import typed_labels
from promptjax.data.reading import Table
from promptjax.data.writing import output_file
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.runtime import hosts
from promptjax.saved import layout

_FILE_FLAGS = ("output", "report", "predictions")


def check_places(command: str, values: flags.FlagValues) -> None:
    """For every command, before it starts."""
    inputs = places(values, (*READ_FLAGS, "flagfile"))
    for flag, place in places(values, WRITE_FLAGS):
        if output_file(place) is None:
            continue
        for _, read in inputs if flag in _FILE_FLAGS else ():
            if paths.same_file(place, "/dev/stdin" if read == "-" else read):
                name = "standard input" if read == "-" else read
                raise PromptjaxError(
                    f"--{flag} would replace {name}, which is an input. Give it another file."
                )
        hosts.from_leader(lambda: layout.refuse_part(place, flag))  # noqa: B023 (it runs at once)
    for _, folder in places(values, ["save"]):
        for flag, place in places(values, _FILE_FLAGS):
            if output_file(place) and paths.is_within(place, folder):
                raise PromptjaxError(f"--save needs a folder of its own, which --{flag} is not in.")
        # A classifier's own labels may be the --train of its refit, which writes them again.
        tables = [name for name in TABLE_FLAGS if (command, name) != ("classify", "train")]
        for flag, read in places(values, tables):
            if paths.same_file(read, paths.child(folder, layout.LABELS)):
                raise PromptjaxError(
                    f"--save would replace {read}, which is --{flag}. Give it another folder."
                )


def check_labels(values: flags.FlagValues, table: Table, shape: Shape | None = None) -> None:
    """Call it before the job and after it, since a person may fill in the file meanwhile."""
    if (file := output_file(values.output)) is not None:
        hosts.from_leader(
            lambda: typed_labels.refuse_to_replace(file, "output", source=table, shape=shape)
        )
