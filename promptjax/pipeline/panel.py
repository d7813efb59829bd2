"""The sources of a classifier, and the one way to ask them about texts."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from promptjax import __version__, auto
from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, bar
from promptjax.core.scores import Scores, source_names
from promptjax.pipeline import store
from promptjax.pipeline.cache import ScoreCache
from promptjax.pipeline.source import Source
from promptjax.pipeline.store import Wanted
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Journal


class _Question(NamedTuple):
    """A text, and the classes that it is to be scored for. None means all."""

    text: Text
    classes: tuple[int, ...] | None


class Panel:
    """Sources by the names of their methods. It remembers what they said while it was fitted."""

    def __init__(self, sources: Sequence[Source]) -> None:
        names = source_names([each.method.name for each in sources])
        self.sources: Mapping[str, Source] = dict(zip(names, sources, strict=True))
        self._caches = {name: ScoreCache() for name in self.sources}
        self._first_texts: dict[str, set[int]] = {name: set() for name in self.sources}

    def describe(self) -> list[str]:
        """Lines of a summary. Of several sources, each gets its model and what it is asked."""
        first, *others = self.sources.values()
        if not others:
            return first.describe()
        lines = [f"language: {first.language}"] if first.language else []
        lines += [f"devices: {first.model.devices}", f"method: auto, on {', '.join(self.sources)}"]
        if sharded := [name for name, each in self.sources.items() if each.model.runner().sharded]:
            lines.append(f"weights: sharded, of {', '.join(sharded)}")
        for name, source in self.sources.items():
            lines += [f"{name}: {source.model}", *(f"  {each}" for each in source.wording())]
        return lines

    def ask(
        self, name: str, texts: Sequence[Text], progress: Progress, wanted: Wanted | None = None
    ) -> Scores:
        """A source's scores. Those of a text or a class that is not `wanted` may be NaN."""
        return self._ask(name, texts, progress, wanted, journal=NO_JOURNAL, keep=False)

    def remember(self, name: str, texts: Sequence[Text], progress: Progress) -> Scores:
        """The same, and asking about these texts again costs nothing."""
        return self._ask(name, texts, progress, None, journal=NO_JOURNAL, keep=True)

    def study(
        self,
        name: str,
        texts: Sequence[Text],
        wanted: Wanted | None = None,
        *,
        bars: bool,
        journal: Journal,
    ) -> Scores:
        """The same for a fit: the scores are remembered, and kept in the `journal`."""
        title = "fitting" if len(self.sources) == 1 else f"fitting, {name}"
        with bar(title, len(texts), show=bars) as progress:
            return self._ask(name, texts, progress, wanted, journal=journal, keep=True)

    def _ask(
        self,
        name: str,
        texts: Sequence[Text],
        progress: Progress,
        wanted: Wanted | None,
        *,
        journal: Journal,
        keep: bool,
    ) -> Scores:
        source = self.sources[name]

        def work(questions: Sequence[_Question], progress: Progress) -> dict[str, np.ndarray]:
            wanted = np.zeros((len(questions), len(source.classes)), bool)
            for row, question in zip(wanted, questions, strict=True):
                row[slice(None) if question.classes is None else list(question.classes)] = True
            texts = [each.text for each in questions]
            is_kept = source.options.cache and source.options.refines and not source.is_tuned
            if not is_kept or hosts.count() > 1 or not self._are_among_first(name, texts):
                return source.score(texts, progress, wanted).arrays()

            def score(texts: Sequence[Text], wanted: Wanted) -> Scores:
                return source.score(texts, progress, wanted)

            identity = [__version__, auto.REVISION, source.identity()]
            return store.remembered(score, texts, wanted, identity=identity).arrays()

        def scorer(questions: Sequence[_Question], progress: Progress) -> Scores:
            if not keep:  # The caller has cut its texts into chunks.
                return Scores(**work(questions, progress))
            chunks = journal.in_chunks(
                lambda: ["scores", source.identity()],
                work,
                questions,
                progress,
                size=source.model.chunk_size(),
            )
            return Scores.concatenate([Scores(**each) for each in chunks])

        if wanted is not None and not source.method.by_class:  # It scores all classes or none.
            wanted = np.broadcast_to(wanted.any(1, keepdims=True), wanted.shape)
        return self._caches[name].score(scorer, _questions(texts, wanted), progress, keep=keep)

    def _are_among_first(self, name: str, texts: Sequence[Text]) -> bool:
        """Whether the store is for these texts. It takes the first distinct ones of each source."""
        first, hashes = self._first_texts[name], set(map(hash, texts))
        if len(first) < store.MOST_TEXTS:
            first.update(hashes)
        return hashes <= first


def without_class(study: Callable[..., Scores], column: int | None) -> Callable[..., Scores]:
    """A panel's `study`, for a fit that knows nothing of one class."""

    def narrower(name: str, texts: Sequence[Text], wanted: Wanted | None = None) -> Scores:
        if wanted is not None and column is not None:
            wanted = np.insert(wanted, column, False, axis=1)
        return study(name, texts, wanted).without(column)

    return narrower


def _questions(texts: Sequence[Text], wanted: Wanted | None) -> list[_Question]:
    if wanted is None:
        return [_Question(text, None) for text in texts]
    questions = []
    # NumPy's last digits depend on the CPU, and hosts must ask the same.
    for text, row in zip(texts, hosts.broadcast(wanted), strict=True):
        classes = None if row.all() else tuple(np.flatnonzero(row).tolist())
        questions.append(_Question(text if row.any() else "", classes))  # No model reads "".
    return questions
