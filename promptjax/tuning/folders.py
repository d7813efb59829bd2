"""Checks on the folders that tuning writes, made before any work is done."""

import contextlib
from collections.abc import Iterator

from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.folders import locked, occupants
from promptjax.io.paths import AnyPath
from promptjax.runtime import hosts

# What marks the folder of a tuning run as ours to delete.
RUN = "run.json"
# In that folder, the classifier that is left of a run whose loss was not finite.
LAST_GOOD = "last_good"


def check_unfinished(folder: AnyPath) -> bool:
    """Whether `folder` holds a run. Refuses one that holds anything else."""
    names = occupants(folder, action="keep checkpoints in")
    if names - {RUN + paths.PARTIAL} and RUN not in names:
        raise PromptjaxError(
            f"{folder} is where checkpoints would go, and it holds something else. Move it, "
            "or save to another folder."
        )
    return RUN in names


@contextlib.contextmanager
def reserved(folder: AnyPath) -> Iterator[None]:
    """Keeps other runs from saving to `folder`. Every host enters, and the leader has the lock."""
    busy = f"Another run is tuning into {folder}. Wait for it, or give `save` another folder."
    with contextlib.ExitStack() as held:
        hosts.from_leader(lambda: held.enter_context(locked(folder, busy=busy)))
        yield


def check_export(folder: AnyPath, *, beside: AnyPath | None = None) -> None:
    """Refuses a folder that is in use, or that is one with the classifier saved `beside` it."""
    if beside is not None and paths.is_within(beside, folder):
        raise PromptjaxError("`export` needs a folder of its own, which `save` is not in.")
    if hosts.is_leader() and occupants(folder, action="export to"):
        raise PromptjaxError(f"{folder} exists, and an export replaces nothing. Name another.")
