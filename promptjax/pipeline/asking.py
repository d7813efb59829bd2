"""Takes a chunk of texts through the stages of a cascade, and the rest through all the sources."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, part
from promptjax.core.scores import Evidence, Scores
from promptjax.decisions.cascade import WORDS, Cascade
from promptjax.decisions.weighing import Weighing
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.threads import trim_threads
from promptjax.runtime import hosts
from promptjax.runtime.journal import Arrays


class Asking:
    """Holds the texts that have no answer yet, and what each source, by its index, said of them.

    `work` is the expected cost of `WORDS` and then of each source, which divides the `progress`.
    """

    def __init__(
        self,
        panel: Panel,
        decision: Weighing,
        texts: Sequence[Text],
        *,
        work: Float[np.ndarray, " 1+source"],
        progress: Progress,
    ) -> None:
        self._panel, self._decision, self._names = panel, decision, list(panel.sources)
        self._texts, self._rows, self._read = texts, np.arange(len(texts)), dict[int, Scores]()
        self._are_trimmed, shares = False, (work + 1) / (work + 1).sum()
        self._progress = {n: part(progress, share) for n, share in enumerate(shares, WORDS)}

    def results(self, cascade: Cascade | None) -> Arrays:
        """Answers every text, as the arrays of `Predictions`. Unasked scores are NaN in `raw`."""
        results = _Results(self._panel, len(self._texts))
        if cascade:
            self._run_stages(cascade, results)
        self._trim_threads()
        evidence = self.evidence()
        probabilities = self._decision.probabilities(evidence, self._texts)
        results.add(self._rows, self._read, probabilities)
        return results.arrays

    def evidence(self) -> Evidence:
        """Asks the full classifier's sources in turn, each later one only what is `wanted`."""
        evidence, texts = dict[str, Scores](), self._texts
        for index, name in enumerate(self._names[: self._decision.sources]):
            if index not in self._read:
                wanted = self._decision.wanted(evidence, texts) if evidence else None
                self._read[index] = self._panel.ask(name, texts, self._progress[index], wanted)
            evidence[name] = self._read[index]
        return evidence

    def _run_stages(self, cascade: Cascade, results: "_Results") -> None:
        for stage in cascade.stages:
            index, progress = stage.source, self._progress[stage.source]
            if index == WORDS:
                self._read[index] = self._panel.words(self._texts, cascade.token_weights)
                progress(1.0)
            else:
                self._trim_threads()
                self._read[index] = self._panel.ask(self._names[index], self._texts, progress)
            logits = stage.head.logits({str(n): each for n, each in self._read.items()}, ())
            doubts = cascade.doubt(logits, stage.sharpness, self._decision.are_foreign(self._texts))
            results.add(self._rows, self._read, self._decision.from_logits(logits))
            self._keep(~hosts.broadcast(doubts < stage.threshold))

    def _trim_threads(self) -> None:
        """Decides, once, whether each reply's quoted thread is read."""
        if not self._are_trimmed:
            self._texts, self._are_trimmed = trim_threads(self._panel, self._texts), True

    def _keep(self, kept: Bool[np.ndarray, " text"]) -> None:
        self._rows, self._texts = self._rows[kept], list(itertools.compress(self._texts, kept))
        self._read = {index: scores.take(kept) for index, scores in self._read.items()}


class _Results:
    """A chunk's result arrays, filled stage by stage. A later stage overwrites an earlier one."""

    def __init__(self, panel: Panel, count: int) -> None:
        first, *_ = sources = list(panel.sources.values())
        self._shape, classes = first.shape, len(first.classes)
        self._starts = np.cumsum([0, *(len(each.prompts.templates) for each in sources)])
        self.arrays = {
            "raw": np.full((self._starts[-1], count, classes), np.nan),
            "shortened": np.zeros(count, bool),
            "probabilities": np.full((count, classes), np.nan),
        } | ({"windowed": np.zeros(count, bool)} if (first.options.windows or 1) > 1 else {})

    def add(
        self,
        rows: Int[np.ndarray, " text"],
        by_source: Mapping[int, Scores],
        probabilities: Float[np.ndarray, "text class"],
    ) -> None:
        arrays = self.arrays
        arrays["probabilities"][rows] = probabilities
        for index, scores in by_source.items():
            arrays["shortened"][rows] |= scores.shortened
            if scores.windowed is not None:
                arrays["windowed"][rows] |= scores.windowed
            if index != WORDS:
                arrays["raw"][self._starts[index] : self._starts[index + 1], rows] = scores.raw
        if self._shape.multi_label and self._shape.other is not None:
            arrays["raw"][..., self._shape.other] = np.nan  # Its word had no part in the decision.
