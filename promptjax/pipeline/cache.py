"""What a source has said of each text, so that its model is asked nothing twice.

The texts of a fit are held in memory. Under `auto`, the `store` also keeps texts for later runs.
An embedder's stored vectors do not depend on the classes, so they also serve other tasks.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from promptjax import __version__
from promptjax.core.inputs import Text
from promptjax.core.progress import Progress
from promptjax.core.scores import Scores
from promptjax.io.digests import digest
from promptjax.pipeline import store
from promptjax.pipeline.source import Source
from promptjax.runtime import hosts

Wanted = Bool[np.ndarray, "text class"]


class Cache:
    def __init__(self, source: Source, *, uses_store: bool = True) -> None:
        self._source, self._uses_store = source, uses_store
        self._held: tuple[dict[Text, int], Scores] | None = None
        self._stored_texts = set[int]()

    def scores(self, texts: Sequence[Text], wanted: Wanted, progress: Progress) -> Scores:
        """The scores from memory, the store or else the model. What is not `wanted` is NaN.

        A text that occurs twice is scored once.
        """
        if not texts:
            return self._source.score(texts, progress, wanted)
        # An unwanted text is replaced by "", which costs no pass and still gets every array.
        numbers = dict[Text, int]()
        is_asked = np.count_nonzero(wanted, axis=1).tolist()
        asked = (text if row else "" for text, row in zip(texts, is_asked, strict=True))
        places = np.array([numbers.setdefault(text, len(numbers)) for text in asked])
        distinct, (rows, classes) = list(numbers), wanted.nonzero()
        missing = np.zeros((len(distinct), wanted.shape[1]), bool)
        missing[places[rows], classes] = True
        missing[[number for text, number in numbers.items() if not text]] = True

        found = _Found(distinct, missing)
        if self._held:
            self._recall(found, distinct)
        if is_stored := missing.any() and self._may_store(distinct):
            self._read_store(found)
        rows, lacking = found.lacking()
        if lacking:
            found.add(rows, self._source.score(lacking, progress, missing[rows]))
        else:
            progress(1.0)
        whole = found.scores()
        if lacking and is_stored:
            self._write_store(lacking, whole.take(rows))
        scores = whole.take(places)
        scores.raw[:, ~wanted] = np.nan
        return scores

    def hold(self, texts: Sequence[Text], scores: Scores) -> None:
        """Keeps these scores in memory, merged with any that are held already."""
        earlier = self._held[0] if self._held else {}
        numbers = {text: row for row, text in enumerate(dict.fromkeys([*earlier, *texts]))}
        found = _Found(list(numbers), np.ones((len(numbers), scores.raw.shape[-1]), bool))
        if self._held:
            self._recall(found, list(numbers))
        found.add(np.array([numbers[text] for text in texts], int), scores)
        self._held = numbers, found.scores()

    def _recall(self, found: "_Found", texts: Sequence[Text]) -> None:
        assert self._held
        numbers, scores = self._held
        rows = np.array([row for row, text in enumerate(texts) if text in numbers], int)
        found.add(rows, scores.take(np.array([numbers[texts[row]] for row in rows], int)))

    def _may_store(self, texts: Sequence[Text]) -> bool:
        """Whether these texts may use the store, which takes about the first `MOST_TEXTS`."""
        source, hashes = self._source, set(map(hash, texts))
        is_stored = source.options.cache and source.is_weighed
        if not (is_stored and self._uses_store) or hosts.count() > 1:
            return False
        if len(self._stored_texts) < store.MOST_TEXTS:
            self._stored_texts |= hashes
        return hashes <= self._stored_texts

    def _read_store(self, found: "_Found") -> None:
        source, (rows, lacking) = self._source, found.lacking()
        if (shared := source.vectors_identity()) and (kept := store.read(_name(shared), lacking)):
            found.add(rows[kept[0]], source.rescored(kept[1]))
            rows, lacking = found.lacking()
        if kept := store.read(_name(source.identity()), lacking):
            found.add(rows[kept[0]], kept[1])

    def _write_store(self, texts: Sequence[Text], scores: Scores) -> None:
        if shared := self._source.vectors_identity():
            # A long text scores as its best window does, which its mean vector cannot tell.
            is_long = np.zeros(len(texts), bool) if scores.windowed is None else scores.windowed
            vectors = dataclasses.replace(scores, raw=scores.raw[:0, :, :0]).take(~is_long)
            store.write(_name(shared), [*itertools.compress(texts, ~is_long)], vectors)
            texts, scores = [*itertools.compress(texts, is_long)], scores.take(is_long)
        store.write(_name(self._source.identity()), texts, scores)


def _name(identity: object) -> str:
    return digest(["records", [__version__, identity]])


class _Found:
    """Collects the texts' scores from parts, each of which may cover some texts and classes."""

    def __init__(self, texts: Sequence[Text], missing: Wanted) -> None:
        self._texts, self._missing = texts, missing
        self._parts: list[tuple[np.ndarray, Scores]] = []

    def add(self, rows: np.ndarray, scores: Scores) -> None:
        """Adds the scores of these rows, and clears what they cover in `missing`, in place."""
        self._parts.append((rows, scores))
        self._missing[rows] &= np.isnan(scores.raw[0])

    def lacking(self) -> tuple[np.ndarray, list[Text]]:
        rows = np.flatnonzero(self._missing.any(1))
        return rows, [self._texts[row] for row in rows.tolist()]

    def scores(self) -> Scores:
        """Merges the parts: a text's states from the latest, and each score from the earliest."""
        rows = np.concatenate([rows for rows, _ in self._parts])
        latest = np.zeros(len(self._texts), int)
        latest[rows] = np.arange(len(rows))
        whole = Scores.concatenate([scores for _, scores in self._parts]).take(latest)
        for rows, earlier in reversed(self._parts[:-1]):
            whole.raw[:, rows] = np.where(np.isnan(earlier.raw), whole.raw[:, rows], earlier.raw)
        return whole
