"""Whether a classifier may be saved in a folder."""

import contextlib

from promptjax.core.shape import Shape
from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.folders import occupants
from promptjax.io.paths import AnyPath
from promptjax.prompts.task import Labelled
from promptjax.runtime import hosts
from promptjax.saved import labels_file
from promptjax.saved.layout import LABELS, MANIFEST, refuse_part
from promptjax.saved.schema import read_manifest
from promptjax.tuning.folders import check_unfinished


def check_target(
    folder: AnyPath,
    *,
    overwrite: bool,
    labelled: Labelled = (),
    shape: Shape | None = None,
    bundle: bool = False,
) -> None:
    """Refuses, before any work is done, a folder that could not or must not be written.

    `labelled` are the texts, with labels of this `shape`, that the new classifier has.
    """
    if not hosts.is_leader():
        return
    refuse_part(folder, "save")
    if names := occupants(folder, action="save to"):
        if MANIFEST not in names:
            raise PromptjaxError(
                f"{folder} holds something other than a classifier, so it is never replaced. "
                "Save to a new folder."
            )
        if not overwrite:
            raise PromptjaxError(f"{folder} holds a classifier; `overwrite` replaces it.")
        labels_file.refuse_to_lose(folder, labelled, shape or Shape(()))
        if bundle and (LABELS in names or _holds_labels_itself(folder)):
            raise PromptjaxError(
                f"A bundle has no labelled texts, so it would lose those in {folder}. Give `save` "
                "another folder."
            )


def _holds_labels_itself(folder: AnyPath) -> bool:
    """As a folder of version 2 does."""
    with contextlib.suppress(PromptjaxError):
        return bool(read_manifest(folder).labelled)
    return False


def check_tuning_target(folder: AnyPath, *, overwrite: bool) -> None:
    check_target(folder, overwrite=overwrite)
    if hosts.is_leader():
        check_unfinished(paths.unfinished(folder))
