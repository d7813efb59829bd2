"""The outside of a saved classifier's folder: its version, and writing it whole or not at all."""

import contextlib
import json
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from promptjax.errors import PromptjaxError
from promptjax.files import os_errors

MANIFEST = "classifier.json"
DECISION = "decision.safetensors"
VERSION = 1


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder.expanduser() / MANIFEST
    if not path.is_file():
        raise PromptjaxError(f"{folder} is not a saved classifier: there is no {path}.")
    try:
        with os_errors(f"read {path}"):
            manifest = json.loads(path.read_bytes())
        version, _ = manifest["version"], dict(manifest["labels"])
    except PromptjaxError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise PromptjaxError(f"{path} is damaged: {error!r}.") from None
    if version != VERSION:
        raise PromptjaxError(
            f"{folder} has format version {version!r}, and this promptjax reads {VERSION}. "
            "Upgrade promptjax."
        )
    return manifest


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
        probe = _sibling(next(p for p in [folder, *folder.parents] if p.parent.exists()), "partial")
        probe.mkdir()
        probe.rmdir()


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
                if other.name not in (MANIFEST, DECISION) and not (folder / other.name).exists():
                    other.rename(folder / other.name)
            shutil.rmtree(replaced)


def _sibling(folder: Path, role: str) -> Path:
    return folder.with_name(f".{role}-{secrets.token_hex(4)}-{folder.name[-50:]}")
