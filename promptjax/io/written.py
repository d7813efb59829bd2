"""Remembers a digest of each output, which later tells whether anyone has changed the file.

It is kept with the file, as an extended attribute, and in the cache. Many disks and all buckets
lack the first, and a new container lacks the second.
"""

import contextlib
import os
from pathlib import Path

from promptjax.errors import os_errors
from promptjax.io import paths
from promptjax.io.digests import digest, file_digest
from promptjax.io.paths import AnyPath

_ATTRIBUTE = "user.promptjax.sha256"
# No home folder, no right to write, or a system without such attributes.
_FAILURES = (OSError, RuntimeError, AttributeError)


def remember(file: AnyPath, content: Path, *, kind: str = "") -> None:
    """`content` is about to become `file`. With a `kind`, `is_unchanged` must name it too."""
    with os_errors(f"write {file}"):
        written = (kind + file_digest(content)).encode()
    with contextlib.suppress(*_FAILURES):
        os.setxattr(content, _ATTRIBUTE, written)
    with contextlib.suppress(*_FAILURES):
        paths.private_folder((record := _record(file)).parent)
        record.write_bytes(written)


def is_unchanged(file: AnyPath, *, kind: str = "") -> bool | None:
    """None if we do not know of having written it."""
    remembered = []
    with contextlib.suppress(*_FAILURES):
        remembered.append(os.getxattr(paths.resolve(file), _ATTRIBUTE))
    with contextlib.suppress(*_FAILURES):
        remembered.append(_record(file).read_bytes())
    if not remembered:
        return None
    with os_errors(f"read {file}"), paths.local_copy(file) as copy:
        own = file_digest(copy)
    return own.encode() in remembered or (kind + own).encode() in remembered


def _record(file: AnyPath) -> Path:
    return paths.cache_folder("written") / digest(str(paths.resolve(file)))
