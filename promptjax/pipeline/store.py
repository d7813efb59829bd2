"""Keeps what the sources said of each text on disk, so that a later run need not ask again."""

import contextlib
import functools
import json
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import diskcache
import numpy as np
from jaxtyping import Int

from promptjax.core.inputs import Text
from promptjax.core.records import as_records, from_records
from promptjax.core.scores import Scores
from promptjax.io import access, paths
from promptjax.io.digests import digest

MOST_BYTES = 2**30
# Of one classifier's texts. More would push out the first, which are those that it was fitted on.
MOST_TEXTS = 50_000
# No entry is large enough to deserve a file of its own. Old ones go after a batch, and not after
# each new one, which would take half of the time.
_SETTINGS = {"disk_min_file_size": 2**30, "eviction_policy": "least-recently-used", "cull_limit": 0}
# A full disk or a damaged store costs time, and never a result.
_FAILURES = (OSError, RuntimeError, sqlite3.Error, diskcache.Timeout, ValueError)


def read(name: str, texts: Sequence[Text]) -> tuple[Int[np.ndarray, " found"], Scores] | None:
    """The numbers of the texts that have an entry under a source's `name`, and their scores."""
    with contextlib.suppress(*_FAILURES), _opened() as store, store.transact():
        if layout := store.get(name):
            found = (store.get(digest([name, text])) for text in texts)
            entries = {row: entry for row, entry in enumerate(found) if entry}
            fields = np.dtype([tuple(field) for field in json.loads(layout)])
            scores = Scores(**from_records(b"".join(entries.values()), fields))
            return (np.array([*entries], int), scores) if len(scores) == len(entries) else None
    return None


def write(name: str, texts: Sequence[Text], scores: Scores) -> None:
    """An entry holds only numbers, under a digest of the text and of the source's `name`."""
    if not texts:
        return
    records = as_records(scores.arrays())
    with contextlib.suppress(*_FAILURES), _opened() as store:
        with store.transact():
            for text, record in zip(texts, records, strict=True):
                store.set(digest([name, text]), record.tobytes())
            store.set(name, json.dumps(records.dtype.descr))
        store.cull()


@contextlib.contextmanager
def _opened() -> Iterator[diskcache.Cache]:
    folder = paths.private_folder(paths.cache_folder("evidence"))
    # SQLite would make it readable by all, and gives its other files the mode of this one.
    if not (database := folder / diskcache.core.DBNAME).exists():
        database.touch(access.PRIVATE_FILE)
    access.make_all_private(folder)
    try:
        yield _connected(folder.absolute(), database.stat().st_ino)
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):  # It is damaged, and not merely busy.
            _connected.cache_clear()
            shutil.rmtree(folder)
        raise


@functools.lru_cache(1)
def _connected(folder: Path, inode: int) -> diskcache.Cache:
    """It stays open, since closing waits for the disk. A new file has another `inode`."""
    return diskcache.Cache(folder, size_limit=MOST_BYTES, **_SETTINGS)
