"""The outside of a saved classifier's folder: its version, and writing it whole or not at all."""

import contextlib
import json
import secrets
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from promptjax.errors import PromptjaxError
from promptjax.files import os_errors
from promptjax.options import Options
from promptjax.prompts.task import Prompts

MANIFEST = "classifier.json"
DECISION = "decision.safetensors"
TRAINED = "trained"
VERSION = 1
# What marks the folder of a tuning run as ours to delete.
RUN = "run.json"

TASK_OPTIONS = ("task", "labels", "templates")
# The other modes have a weight for each of their own classes or label tokens.
_TRANSFERABLE_MODES = ("prompt", "transform", "full")


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder.expanduser() / MANIFEST
    if not path.is_file():
        raise PromptjaxError(f"{folder} is not a saved classifier: there is no {path}.")
    try:
        with os_errors(f"read {path}"):
            manifest = json.loads(path.read_bytes())
        if (version := manifest["version"]) != VERSION:
            raise PromptjaxError(
                f"{folder} has format version {version!r}, and this promptjax reads {VERSION}. "
                "Upgrade promptjax."
            )
        dict(manifest["labels"])
        if "tuning" in manifest:
            _ = manifest["tuning"]["mode"], manifest["options"]["method"], manifest["templates"]
    except PromptjaxError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise PromptjaxError(f"{path} is damaged: {error!r}.") from None
    return manifest


def transferred_prompts(
    manifest: Mapping[str, Any], given: Mapping[str, Any], *, folder: str | Path
) -> Prompts | None:
    """The prompts for a tuned classifier's new task, if the `given` options name one.

    Labels alone keep the saved template, and a template alone the saved labels.
    """
    if not (asked := {name: given[name] for name in TASK_OPTIONS if name in given}):
        return None
    mode = manifest.get("tuning", {}).get("mode")
    if mode not in _TRANSFERABLE_MODES:
        raise PromptjaxError(
            f"--{next(iter(asked)).replace('templates', 'template')} was fixed when {folder} was "
            f"saved. Only a classifier tuned with --mode={', '.join(_TRANSFERABLE_MODES[:-1])} or "
            f"{_TRANSFERABLE_MODES[-1]} can be given another task."
        )
    saved = {} if "task" in asked else {"labels": manifest["labels"]}
    prompts = Options(**saved | asked).read_task().prompts(manifest["options"]["method"])
    templates = prompts.templates[:1] if "task" in asked else prompts.templates
    return Prompts.of(
        prompts.verbalizer.as_mapping(), list(map(str, templates)) or manifest["templates"]
    )


def check_target(folder: Path, *, overwrite: bool) -> None:
    """Refuses, before any work is done, a folder that could not or must not be written."""
    folder = folder.expanduser().resolve()
    with os_errors(f"save to {folder}"):
        if folder.exists() and not folder.is_dir():
            raise PromptjaxError(f"Cannot save to {folder}: it is a file.")
        if folder.exists() and any(folder.iterdir()):
            if not (folder / MANIFEST).is_file():
                raise PromptjaxError(
                    f"{folder} holds something other than a classifier, so it is never replaced. "
                    "Save to a new folder."
                )
            if not overwrite:
                raise PromptjaxError(f"{folder} holds a classifier; --overwrite replaces it.")
        _probe(folder)


def check_tuning_target(folder: Path, *, overwrite: bool) -> None:
    check_target(folder, overwrite=overwrite)
    check_unfinished(unfinished(folder))


def unfinished(folder: Path) -> Path:
    """Where a run keeps its checkpoints: beside its classifier, which appears only when whole."""
    folder = folder.expanduser().resolve()
    return folder.with_name(f"{folder.name}.unfinished")


def check_unfinished(folder: Path) -> bool:
    """Whether `folder` holds a run. Refuses one that holds anything else."""
    with os_errors(f"keep checkpoints in {folder}"):
        if _is_taken(folder) and not (folder / RUN).is_file():
            raise PromptjaxError(
                f"{folder} is where checkpoints would go, and it holds something else. Move it, "
                "or save to another folder."
            )
        return (folder / RUN).is_file()


def check_export(folder: Path, *, beside: Path | None = None) -> None:
    """Refuses a folder that is in use, or that is one with the classifier saved `beside` it."""
    folder = folder.expanduser().resolve()
    if beside is not None and beside.expanduser().resolve().is_relative_to(folder):
        raise PromptjaxError("--export needs a folder of its own, which --save is not in.")
    with os_errors(f"export to {folder}"):
        if _is_taken(folder):
            raise PromptjaxError(f"{folder} exists, and an export replaces nothing. Name another.")
        _probe(folder)


@contextlib.contextmanager
def staged_export(folder: Path) -> Iterator[Path]:
    check_export(folder)
    with staged_folder(folder, overwrite=False) as staged:
        yield staged


@contextlib.contextmanager
def staged_folder(folder: Path, *, overwrite: bool) -> Iterator[Path]:
    """An empty folder that becomes `folder` if the block succeeds.

    Whatever else the user keeps in a replaced classifier's folder stays.
    """
    check_target(folder, overwrite=overwrite)
    folder = folder.expanduser().resolve()
    staged, replaced = _sibling(folder, "partial"), _sibling(folder, "replaced")
    with os_errors(f"save to {folder}"):
        staged.mkdir(parents=True)
        try:
            yield staged
            if folder.exists():
                folder.rename(replaced)
            staged.rename(folder)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        if replaced.exists():
            for other in replaced.iterdir():
                if (
                    other.name not in (MANIFEST, DECISION, TRAINED)
                    and not (folder / other.name).exists()
                ):
                    other.rename(folder / other.name)
            shutil.rmtree(replaced)


def _is_taken(folder: Path) -> bool:
    return folder.exists() and (not folder.is_dir() or any(folder.iterdir()))


def _probe(folder: Path) -> None:
    probe = _sibling(next(p for p in [folder, *folder.parents] if p.parent.exists()), "partial")
    probe.mkdir()
    probe.rmdir()


def _sibling(folder: Path, role: str) -> Path:
    return folder.with_name(f".{role}-{secrets.token_hex(4)}-{folder.name[-50:]}")
