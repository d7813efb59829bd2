"""The sources of a classifier, and the one way to ask them about texts."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, bar, silent
from promptjax.core.scores import Scores, source_names
from promptjax.core.wording import Detail, details
from promptjax.pipeline.cache import Cache, Wanted
from promptjax.pipeline.source import Source
from promptjax.pipeline.words import Words
from promptjax.runtime import hosts
from promptjax.runtime.journal import Arrays, Journal


class Panel:
    """A classifier's sources by the names of their methods, each with a cache of its scores."""

    def __init__(self, sources: Sequence[Source], *, uses_store: bool = True) -> None:
        names = source_names([each.method.name for each in sources])
        self.sources: Mapping[str, Source] = dict(zip(names, sources, strict=True))
        self._caches = {n: Cache(each, uses_store=uses_store) for n, each in self.sources.items()}
        self._uses_store = uses_store

    def with_sources(self, sources: Sequence[Source]) -> "Panel":
        """A panel of these sources, which shares the caches of those that this panel has too.

        The common sources must come first and in the same order, so that they keep their names.
        """
        panel = Panel(sources, uses_store=self._uses_store)
        panel._caches |= {name: self._caches[name] for name in self.sources.keys() & panel.sources}
        return panel

    @functools.cached_property
    def words(self) -> Words:
        """The evidence that needs no model pass, from the first source's token embeddings."""
        return Words(next(iter(self.sources.values())))

    def first_that_gives(self, kind: str) -> str | None:
        """The name of the first source whose method gives this kind of score, if any does."""
        return next((n for n, each in self.sources.items() if each.method.gives == kind), None)

    def describe(self) -> list[str]:
        """Lines of a summary. Of several sources, each gets its model and what it is asked."""
        first, *others = self.sources.values()
        if not others:
            return first.describe()
        lines = first.model.describe(*(each.model for each in others))
        lines += details([f"language: {first.language}"] if first.language else [])
        lines.append(Detail(f"method: auto, on {', '.join(self.sources)}"))
        for name, source in self.sources.items():
            lines += details([f"{name}: {source.model.checkpoint.name}"])
            lines += [*details(f"  {each}" for each in source.wording()), *source.scorer.notes]
        return lines

    def ask(
        self,
        name: str,
        texts: Sequence[Text],
        progress: Progress = silent,
        wanted: Wanted | None = None,
    ) -> Scores:
        """A source's scores. Those of a text or a class that is not `wanted` may be NaN."""
        return self._caches[name].scores(texts, self._asked(name, texts, wanted), progress)

    def ask_for_fit(
        self,
        name: str,
        texts: Sequence[Text],
        wanted: Wanted | None = None,
        *,
        bars: bool,
        journal: Journal,
        only_states: bool = False,
    ) -> Scores:
        """Like `ask`, for a fit: the scores are also held in memory, and kept in the `journal`.

        With `only_states`, no class's scores are returned and nothing is held.
        """
        source, asked = self.sources[name], self._asked(name, texts, wanted)
        classes = (None if row.all() else np.flatnonzero(row).tolist() for row in asked)
        questions = list(zip(texts, classes, strict=True))

        def work(questions: Sequence[tuple[Text, list[int] | None]], progress: Progress) -> Arrays:
            wanted = np.zeros((len(questions), len(source.classes)), bool)
            for row, (_, own) in zip(wanted, questions, strict=True):
                row[slice(None) if own is None else own] = True
            scores = self._caches[name].scores([text for text, _ in questions], wanted, progress)
            return scores.arrays() | ({"raw": scores.raw[..., :0].copy()} if only_states else {})

        facts = functools.cache(lambda: ["states" if only_states else "scores", source.identity()])
        title = "fitting" if len(self.sources) == 1 else f"fitting, {name}"
        with bar(title, len(texts), show=bars) as progress:
            size = source.model.chunk_size()
            chunks = journal.in_chunks(facts, work, questions, progress, size=size)
            scores = Scores.concatenate([Scores(**each) for each in chunks])
        if not only_states:
            self._caches[name].hold(texts, scores)
        return scores

    def _asked(self, name: str, texts: Sequence[Text], wanted: Wanted | None) -> Wanted:
        source = self.sources[name]
        if wanted is None:
            return np.ones((len(texts), len(source.classes)), bool)
        wanted = hosts.broadcast(wanted)  # NumPy's last digits depend on the CPU.
        return wanted if source.method.pass_per_class else wanted | wanted.any(1, keepdims=True)
