"""Files in the cache that hold a model as it is used, so that opening it converts nothing.

A published file cannot be mapped into memory as it is: its tensors are not aligned as XLA needs,
its kernels are transposed, and its type may be another.
"""

import contextlib
import math
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from promptjax.errors import PromptjaxError
from promptjax.io import paths
from promptjax.io.digests import digest
from promptjax.models.tensors import ALIGNMENT

# Of all files, past which those that were used longest ago go, and of one.
MOST_BYTES, MOST_BYTES_A_FILE = 6 * 2**30, 2 * 2**30
# A full disk, or no home folder, costs time and never a result.
_FAILURES = (OSError, RuntimeError, PromptjaxError)


class Slot(NamedTuple):
    """An array in a file. `name` is whatever tells it from another of its shape."""

    name: str
    shape: tuple[int, ...]
    dtype: Any

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def find(facts: object) -> Path | None:
    """The file that was kept for these facts, which are all that its content depends on."""
    with contextlib.suppress(*_FAILURES):
        if (file := _file(facts)).is_file():
            with contextlib.suppress(OSError):  # The cache may be read-only.
                os.utime(file)
            return file
    return None


def keep(facts: object, pieces: Iterable[bytes | memoryview], *, size: int) -> None:
    """Does nothing if the file is too large, or would leave the disk short of room."""
    with contextlib.suppress(*_FAILURES):
        (folder := (file := _file(facts)).parent).mkdir(parents=True, exist_ok=True)
        if size > MOST_BYTES_A_FILE or 4 * size > shutil.disk_usage(folder).free:
            return
        with paths.staged_file(file) as staged, staged.open("wb") as stream:
            stream.writelines(pieces)
        _drop_oldest(folder)


def map_arrays(facts: object, slots: Sequence[Slot]) -> list[np.ndarray] | None:
    """What `keep_arrays` was given. The system reads it on demand, once for all processes."""
    starts = np.cumsum([0, *(slot.size + _padding(slot) for slot in slots)]).tolist()
    with contextlib.suppress(*_FAILURES):
        if (file := find(_with_slots(facts, slots))) and file.stat().st_size == starts[-1]:
            whole = np.asarray(np.memmap(file, mode="c"))  # No write can reach the file.
            return [
                whole[start : start + slot.size].view(slot.dtype).reshape(slot.shape)
                for start, slot in zip(starts, slots, strict=False)
            ]
    return None


def keep_arrays(facts: object, slots: Sequence[Slot], arrays: Iterable[np.ndarray]) -> None:
    pieces = (
        piece
        for slot, array in zip(slots, arrays, strict=True)
        for piece in (array.reshape(-1).view(np.uint8).data, bytes(_padding(slot)))
    )
    keep(_with_slots(facts, slots), pieces, size=sum(slot.size for slot in slots))


def _padding(slot: Slot) -> int:
    return -slot.size % ALIGNMENT


def _with_slots(facts: object, slots: Sequence[Slot]) -> object:
    return [facts, [[slot.name, slot.shape, str(slot.dtype)] for slot in slots]]


def _file(facts: object) -> Path:
    return paths.cache_folder("models") / digest(facts)


def _drop_oldest(folder: Path) -> None:
    files = [(file.stat(), file) for file in folder.iterdir() if file.is_file()]
    total = 0
    for status, file in sorted(files, key=lambda each: -each[0].st_mtime):
        if (total := total + status.st_size) > MOST_BYTES:
            file.unlink(missing_ok=True)
