"""Keeps what the models make of each token sequence, so that a trial of `auto` takes seconds.

A key holds the model's files and the tokens, so a changed prompt is never given a stale result.
Delete the file after a change to the models' own code.
"""

import contextlib
import functools
import os
import pickle
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

from promptjax.core.ragged import Ragged
from promptjax.engines.encoder import run_encoder
from promptjax.engines.replies import Reply, score_replies
from promptjax.io.digests import digest
from promptjax.methods import cloze, embedding, multiple_choice, pairs, relations
from promptjax.models.language_model import LanguageModel
from promptjax.runtime.precision import fastest_dtype
from promptjax.runtime.runner import Runner

FILE = Path(os.environ.get("PROMPTJAX_EVIDENCE", "build/evidence.sqlite"))
_opened: list[LanguageModel] = []


@functools.cache
def open_model(name: str) -> LanguageModel:
    """An opener for `fit`, which keeps every model. They compute in the type that `auto` takes."""
    _opened.append(LanguageModel(name, dtype=fastest_dtype()))
    return _opened[-1]


@contextlib.contextmanager
def cached_encoders() -> Iterator[None]:
    FILE.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(contextlib.closing(sqlite3.connect(FILE, timeout=600)))
        store.execute("create table if not exists results (key text primary key, value blob)")
        for method in (cloze, embedding, pairs, relations):
            run = functools.partial(_run_missing, store)
            stack.enter_context(mock.patch.object(method, "run_encoder", run))
        reply = functools.partial(_score_missing, store)
        stack.enter_context(mock.patch.object(multiple_choice, "score_replies", reply))
        yield


def _run_missing(
    store: sqlite3.Connection,
    runner: Runner,
    program: Callable[..., Any],
    *,
    ids: Ragged,
    reads: Ragged,
    segments: Ragged | None = None,
    **rest: Any,
) -> Any:
    model = next(each for each in _opened if each._runner is runner)
    work = digest([model.identity(), program.__name__, rest.get("shared")])
    keys = [digest([work, *each]) for each in zip(ids.tuples(), reads.tuples(), strict=True)]
    query = "select value from results where key = ?"
    values = [(store.execute(query, [key]).fetchone() or [None])[0] for key in keys]
    if len(missing := np.flatnonzero([value is None for value in values])):
        ids, reads, segments = (each and each.take(missing) for each in (ids, reads, segments))
        results = run_encoder(runner, program, ids=ids, reads=reads, segments=segments, **rest)
        for number, start, count in zip(missing, reads.starts, reads.lengths, strict=True):
            own = slice(start, start + count)
            values[number] = pickle.dumps(jax.tree.map(lambda each, own=own: each[own], results))
        with store:
            rows = [(keys[number], values[number]) for number in missing]
            store.executemany("insert or replace into results values (?, ?)", rows)
    return jax.tree.map(lambda *parts: np.concatenate(parts), *map(pickle.loads, values))


def _score_missing(
    store: sqlite3.Connection,
    runner: Runner,
    inputs: Ragged,
    sets: Sequence[Sequence[Reply]],
    *,
    offered: np.ndarray,
    **rest: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """An entry holds an input's state, and the score of each reply that it was ever offered."""
    work = digest([next(each for each in _opened if each._runner is runner).identity(), "replies"])
    keys = [digest([work, each]) for each in inputs.tuples()]
    found = (store.execute("select value from results where key = ?", [key]) for key in keys)
    values = [pickle.loads(row[0]) if (row := each.fetchone()) else (None, {}) for each in found]
    replies = [[tuple(reply) for reply in sets[number]] for number in offered]
    lacking = [
        not set(own) <= known.keys() for own, (_, known) in zip(replies, values, strict=True)
    ]
    if len(missing := np.flatnonzero(lacking)):
        scores, states = score_replies(
            runner, inputs.take(missing), sets, offered=offered[missing], **rest
        )
        fresh = iter(scores.tolist())
        for number, state in zip(missing, states, strict=True):
            values[number] = state, values[number][1] | {r: next(fresh) for r in replies[number]}
        with store:
            rows = [(keys[number], pickle.dumps(values[number])) for number in missing]
            store.executemany("insert or replace into results values (?, ?)", rows)
    scores = [known[r] for own, (_, known) in zip(replies, values, strict=True) for r in own]
    return np.array(scores), np.array([state for state, _ in values])
