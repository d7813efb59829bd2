"""Keeps what the sources said of each text on disk, so that a later run need not ask again."""

import contextlib
import functools
import json
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import diskcache
import numpy as np
from jaxtyping import Bool, Int, Shaped

from promptjax.core.inputs import Text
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

Wanted = Bool[np.ndarray, "text class"]


def remembered(
    score: Callable[[Sequence[Text], Wanted], Scores],
    texts: Sequence[Text],
    wanted: Wanted,
    *,
    identity: object,
) -> Scores:
    """What `score` gives. It is asked only about the texts and classes that the store lacks.

    An entry holds numbers, under a digest of the text and of the source's `identity`.
    """
    if not texts:
        return score(texts, wanted)
    source = digest(["records", identity])
    keys = [digest([source, text]) for text in texts]
    found, known = _read(source, keys)
    missing, is_new = wanted.copy(), np.ones(len(texts), bool)
    if len(found):
        missing[found] &= np.isnan(known["raw"][:, 0])
        is_new[found] = False
    rows, records = np.flatnonzero(is_new | missing.any(1)).tolist(), known
    if rows:
        fresh = _as_records(score([texts[row] for row in rows], missing[rows]))
        records = np.empty(len(texts), fresh.dtype)
        records[found] = known if len(found) else fresh[:0]
        records[rows] = fresh
        if len(found):
            earlier = known["raw"]
            records["raw"][found] = np.where(np.isnan(earlier), records["raw"][found], earlier)
        _write(source, [keys[row] for row in rows], records[rows])
    scores = Scores(**{name: _turned(records[name]).copy() for name in records.dtype.names or ()})
    scores.raw[:, ~wanted] = np.nan
    return scores


def _as_records(scores: Scores) -> Shaped[np.ndarray, " text"]:
    """All the numbers of each text side by side, so that its entry is just their bytes."""
    fields = {name: _turned(array) for name, array in scores.arrays().items()}
    records = np.empty(len(scores), [(name, a.dtype, a.shape[1:]) for name, a in fields.items()])
    for name, array in fields.items():
        records[name] = array
    return records


def _turned(array: np.ndarray) -> np.ndarray:
    """From `[template, text, ...]` to `[text, template, ...]`, or back."""
    return array.swapaxes(0, 1) if array.ndim > 1 else array


def _read(source: str, keys: Sequence[str]) -> tuple[Int[np.ndarray, " found"], np.ndarray]:
    """The numbers of the keys that have an entry, and those records."""
    with contextlib.suppress(*_FAILURES), _opened() as store, store.transact():
        if layout := store.get(source):
            entries = {row: entry for row, entry in enumerate(map(store.get, keys)) if entry}
            fields = [tuple(field) for field in json.loads(layout)]
            records = np.frombuffer(b"".join(entries.values()), fields).reshape(len(entries))
            return np.array([*entries], int), records
    return np.empty(0, int), np.empty(0)


def _write(source: str, keys: Sequence[str], records: Shaped[np.ndarray, " text"]) -> None:
    with contextlib.suppress(*_FAILURES), _opened() as store:
        with store.transact():
            for key, record in zip(keys, records, strict=True):
                store.set(key, record.tobytes())
            store.set(source, json.dumps(records.dtype.descr))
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
