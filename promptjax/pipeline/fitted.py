"""A fitted classifier: sources that score texts, and a decision fitted on such scores."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence, Set

import numpy as np
from jaxtyping import Bool, Float, Int

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, bar, part, silent
from promptjax.core.scores import Evidence, Scores
from promptjax.core.shape import LabelForm, Shape
from promptjax.decisions.policy import Answers, AnyClasses, OneClass, Policy
from promptjax.decisions.rule import Rule
from promptjax.decisions.shares import parse_thresholds
from promptjax.decisions.weighing import Weighing
from promptjax.pipeline.options import Affects
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.rules import choose_templates
from promptjax.pipeline.source import Source
from promptjax.pipeline.threads import as_judged
from promptjax.prompts.task import Labelled
from promptjax.prompts.template import Template
from promptjax.runtime.journal import NO_JOURNAL, Arrays, Journal, chunks
from promptjax.runtime.overlap import overlapped

Decision = Rule | Weighing


@dataclasses.dataclass(frozen=True)
class Predictions:
    """The results for some texts.

    Attributes:
      raw: By the templates of all sources. What a source was not asked is NaN.
      windowed: Whether a text was read in several windows, if any may be.
      chosen: Each text's template, unless all were averaged.
    """

    raw: Float[np.ndarray, "template text class"]
    shortened: Bool[np.ndarray, " text"]
    probabilities: Float[np.ndarray, "text class"]
    answers: Answers
    confidence: Float[np.ndarray, " text"]
    windowed: Bool[np.ndarray, " text"] | None = None
    chosen: Int[np.ndarray, " text"] | None = None


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """A fitted classifier. Its answer for a text depends on no other text that it is given.

    Attributes:
      template: The one template that was selected for all texts, if one was.
      notes: What fitting found, as lines of a summary.
      labelled: The labelled texts that a refit starts from.
      trained_on: The digests of the stripped texts whose labels it has learnt.
      labels_fault: Why the labelled texts are not at hand, if it had some and they are not.
      corrections: For each labelled row that a person typed into a saved folder, by its digest,
        whether it has been learnt.
      fitted_on: How many texts `auto` has learnt from, with labels or without.
    """

    panel: Panel
    decision: Decision
    template: int | None = None
    notes: Sequence[str] = ()
    labelled: Labelled = ()
    trained_on: Set[str] = frozenset()
    form: LabelForm = dataclasses.field(default_factory=LabelForm)
    labels_fault: str | None = None
    corrections: Mapping[str, bool] = dataclasses.field(default_factory=dict)
    fitted_on: int = 0

    @classmethod
    def uncalibrated(cls, source: Source, notes: Sequence[str]) -> "Pipeline":
        offsets = np.zeros((len(source.prompts.templates), len(source.classes)))
        return cls(Panel([source]), Rule(offsets), notes=notes)

    @property
    def sources(self) -> list[Source]:
        return list(self.panel.sources.values())

    @property
    def source(self) -> Source:
        """The first one, which reads every text. Only `auto` has more."""
        return self.sources[0]

    @property
    def shape(self) -> Shape:
        return self.source.shape

    @functools.cached_property
    def policy(self) -> Policy:
        shape = self.shape
        given = parse_thresholds(self.source.options.threshold, shape)
        if isinstance(self.decision, Rule) or self.decision.thresholds is None:
            return OneClass(shape.other, next(iter(given.values()), None))
        fitted = dict(zip(shape.proper, self.decision.thresholds, strict=True)) | given
        return AnyClasses(
            np.array([fitted.get(n, 1) for n in range(len(shape.classes))]), shape.other
        )

    @property
    def templates(self) -> list[Template]:
        return [template for source in self.sources for template in source.prompts.templates]

    @property
    def reads_only_english(self) -> bool:
        """Whether `auto` has chosen its models for English texts, and none for any others."""
        if isinstance(self.decision, Rule) or self.source.options.models:
            return False
        return self.source.language == "en" and not self.decision.foreign

    @property
    def limit(self) -> int:
        """How many tokens of a text all sources read at a time."""
        return min(source.scorer.limit for source in self.sources)

    @property
    def windows(self) -> int:
        return self.source.options.windows or 1

    @property
    def chunk_size(self) -> int:
        return self.source.model.chunk_size(by_token=self.source.options.select == "ppl")

    def run(
        self, texts: Sequence[Text], progress: Progress = silent, *, journal: Journal = NO_JOURNAL
    ) -> Predictions:
        arrays = journal(self.identity, self._run, texts, progress)
        policy, probabilities = self.policy, arrays["probabilities"]
        confidence = policy.confidence(probabilities)
        return Predictions(**arrays, answers=policy(probabilities), confidence=confidence)

    def run_in_chunks(
        self, texts: Sequence[Text], *, bars: bool, title: str = "scoring"
    ) -> Iterator[tuple[Sequence[Text], Predictions]]:
        """Each chunk with its results, so that the models' states never all exist at once."""
        with bar(title, len(texts), show=bars) as progress:
            yield from overlapped(
                lambda chunk: self.run(chunk, part(progress, len(chunk) / (len(texts) or 1))),
                chunks(texts, self.chunk_size),
                threads=self.source.model.devices.feeders,
            )

    def evidence(self, texts: Sequence[Text], progress: Progress = silent) -> Evidence:
        """What the sources say. Each after the first is asked only what the decision wants."""
        names, evidence = list(self.panel.sources), dict[str, Scores]()
        for name in names:
            wanted = None
            if evidence and not isinstance(self.decision, Rule):
                wanted = self.decision.wanted(evidence, texts)
            evidence[name] = self.panel.ask(name, texts, part(progress, 1 / len(names)), wanted)
        return evidence

    def describe(self) -> list[str]:
        return [*self.panel.describe(), *self.notes, *self.policy.describe(self.shape.classes)]

    def identity(self) -> object:
        """All that the probabilities depend on."""
        selection = [self.source.options.affecting(Affects.DECISION), self.template]
        sources = [source.identity() for source in self.sources]
        return ["outcome", sources, self.decision.arrays(), selection]

    def _run(self, texts: Sequence[Text], progress: Progress) -> Arrays:
        if isinstance(self.decision, Rule):
            return self._by_rule(self.decision, texts, progress)
        texts = as_judged(self.panel, texts)
        evidence = self.evidence(texts, progress)
        raw = np.concatenate([scores.raw for scores in evidence.values()])
        if self.shape.multi_label and self.shape.other is not None:
            raw[..., self.shape.other] = np.nan  # Its word had no part in the decision.
        return _windowed(list(evidence.values())) | {
            "raw": raw,
            "shortened": np.any([scores.shortened for scores in evidence.values()], axis=0),
            "probabilities": self.decision.probabilities(evidence, texts),
        }

    def _by_rule(self, rule: Rule, texts: Sequence[Text], progress: Progress) -> Arrays:
        source, templates = self.source, len(self.templates)
        share = 0.95 * (source.options.select == "ppl" and templates > 1)
        chosen = choose_templates(
            source.options,
            texts,
            lambda: source.template_perplexity.bounds(texts, part(progress, share)),
            templates=templates,
            selected=self.template,
        )
        scores = self.panel.ask(source.method.name, texts, part(progress, 1 - share))
        probabilities = rule.probabilities(scores, chosen)
        arrays = {"raw": scores.raw, "shortened": scores.shortened, "probabilities": probabilities}
        return arrays | _windowed([scores]) | ({} if chosen is None else {"chosen": chosen})


def _windowed(by_source: Sequence[Scores]) -> Arrays:
    windowed = [scores.windowed for scores in by_source if scores.windowed is not None]
    return {"windowed": np.any(windowed, axis=0)} if windowed else {}
