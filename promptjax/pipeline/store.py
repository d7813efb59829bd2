"""Keeps what the sources said of each text on disk, so that a later run need not ask again."""

import contextlib
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence

import diskcache
import numpy as np
import safetensors.numpy
from jaxtyping import Bool

from promptjax.core.inputs import Text
from promptjax.core.scores import Scores
from promptjax.io import access, paths
from promptjax.io.digests import digest

MOST_BYTES = 2**30
# Of one classifier's texts. More would push out the first, which are those that it was fitted on.
MOST_TEXTS = 50_000
# No entry is large enough to deserve a file of its own.
_SETTINGS = {"disk_min_file_size": 2**30, "eviction_policy": "least-recently-used"}
# A full disk or a damaged store costs time, and never a result.
_FAILURES = (OSError, RuntimeError, sqlite3.Error, diskcache.Timeout, safetensors.SafetensorError)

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
    source = digest(identity)
    keys = [digest([source, text]) for text in texts]
    found, missing = _read(keys), wanted.copy()
    for row, known in found.items():
        missing[row] &= np.isnan(known.raw[0, 0])
    if rows := [row for row in range(len(texts)) if row not in found or missing[row].any()]:
        fresh = score([texts[row] for row in rows], missing[rows])
        for number, row in enumerate(rows):
            earlier, found[row] = found.get(row), fresh.take(np.array([number]))
            if earlier is not None:
                np.copyto(found[row].raw, earlier.raw, where=~np.isnan(earlier.raw))
        _write({keys[row]: found[row] for row in rows})
    scores = Scores.concatenate([found[row] for row in range(len(texts))])
    scores.raw[:, ~wanted] = np.nan
    return scores


def _read(keys: Sequence[str]) -> dict[int, Scores]:
    with contextlib.suppress(*_FAILURES), _opened() as store:
        entries = enumerate(map(store.get, keys))
        return {row: Scores(**safetensors.numpy.load(each)) for row, each in entries if each}
    return {}


def _write(entries: dict[str, Scores]) -> None:
    with contextlib.suppress(*_FAILURES), _opened() as store:
        for key, scores in entries.items():
            arrays = {name: np.ascontiguousarray(each) for name, each in scores.arrays().items()}
            store.set(key, safetensors.numpy.save(arrays))


@contextlib.contextmanager
def _opened() -> Iterator[diskcache.Cache]:
    folder = paths.private_folder(paths.cache_folder("evidence"))
    # SQLite would make it readable by all, and gives its other files the mode of this one.
    if not (database := folder / diskcache.core.DBNAME).exists():
        database.touch(access.PRIVATE_FILE)
    access.make_all_private(folder)
    try:
        with diskcache.Cache(folder, size_limit=MOST_BYTES, **_SETTINGS) as store, store.transact():
            yield store
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):  # It is damaged, and not merely busy.
            shutil.rmtree(folder)
        raise
