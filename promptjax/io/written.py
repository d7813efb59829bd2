"""Remembers a digest of each output, which later tells whether anyone has changed the file."""

import contextlib
import hashlib
from pathlib import Path

from promptjax.errors import os_errors
from promptjax.io import paths
from promptjax.io.digests import digest
from promptjax.io.paths import AnyPath


def remember(file: AnyPath, content: Path) -> None:
    """`content` is about to become `file`. Without a writable cache nothing is remembered."""
    with contextlib.suppress(OSError, RuntimeError):
        paths.private_folder((record := _record(file)).parent)
        record.write_text(_digest(content))


def is_unchanged(file: AnyPath) -> bool | None:
    """None if we do not know of having written it."""
    try:
        remembered = _record(file).read_text()
    except (OSError, RuntimeError):
        return None
    with os_errors(f"read {file}"), paths.local_copy(file) as copy:
        return _digest(copy) == remembered


def _record(file: AnyPath) -> Path:
    return paths.cache_folder("written") / digest(str(paths.resolve(file)))


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
