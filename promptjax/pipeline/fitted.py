"""A fitted classifier: sources that score texts, and a decision fitted on such scores."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, TypeVar, cast

import numpy as np
from jaxtyping import Bool, Float, Int

from promptjax.core.inputs import Text
from promptjax.core.progress import Progress, bar, part, silent
from promptjax.core.scores import Evidence
from promptjax.core.shape import ClassHistory, LabelForm, Shape
from promptjax.decisions.by_class import parse_thresholds
from promptjax.decisions.cascade import WORDS, Cascade
from promptjax.decisions.policy import Answers, AnyClasses, OneClass, Policy
from promptjax.decisions.rule import Rule
from promptjax.decisions.targets import Promise
from promptjax.decisions.weighing import Weighing
from promptjax.io.digests import digest
from promptjax.pipeline.asking import Asking
from promptjax.pipeline.labelled import merged
from promptjax.pipeline.options import Affects
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.repeats import Chunk, Repeats
from promptjax.pipeline.rules import choose_templates
from promptjax.pipeline.source import Source
from promptjax.pipeline.work import tokens_in, work_of, work_of_words
from promptjax.prompts.task import Labelled, LabelsByDigest
from promptjax.prompts.template import Template
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Arrays, Journal, chunks
from promptjax.runtime.overlap import overlapped

Decision = Rule | Weighing
Tag = TypeVar("Tag")
Fitted = TypeVar("Fitted", bound=Decision)

# The options that may change a fitted classifier's answers, beyond rounding.
ANSWERS_DEPEND_ON = ("threshold", "max_length", "windows")
_CASCADE_UNUSED = (
    "cascade: not used, since it was checked with another `threshold`, `max_length` or `windows`. "
    "`minutes` makes a new one."
)
_CASCADE_AUDITED = "cascade: cheaper models answer the easy texts, as they did in the audit"
_USUAL_TEXT, _LARGEST_CHUNK = 128 * "x", 16384


@dataclasses.dataclass(frozen=True)
class Predictions:
    """The results for some texts.

    Attributes:
      raw: The scores under each template of every source. What a source was not asked is NaN.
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
      trained_on: The labels that it has learnt, by the digests of their stripped texts.
      model_labelled: The digests among those whose labels a model gave.
      labels_fault: Why the labelled texts are not at hand, if it had some and they are not.
      corrections: For each labelled row that a person typed into a saved folder, by its digest,
        whether it has been learnt.
      fitted_on: How many texts `auto` has learnt from, with labels or without.
      cascade_note: What its cascade was found to do, as a line of a summary.
      set_aside: The labelled texts that have a removed class, numbered as in `Shape.with_removed`.
      promises: What an audit has shown of its thresholds.
      promised_by: The `answers_digest` when the promises were made. With any other they are void.
    """

    panel: Panel
    decision: Decision
    template: int | None = None
    notes: Sequence[str] = ()
    labelled: Labelled = ()
    trained_on: LabelsByDigest = dataclasses.field(default_factory=dict)
    form: LabelForm = dataclasses.field(default_factory=LabelForm)
    labels_fault: str | None = None
    corrections: Mapping[str, bool] = dataclasses.field(default_factory=dict)
    fitted_on: int = 0
    cascade_note: str | None = None
    history: ClassHistory = dataclasses.field(default_factory=ClassHistory)
    set_aside: Labelled = ()
    promises: Sequence[Promise] = ()
    promised_by: str = ""
    model_labelled: Set[str] = frozenset()

    @classmethod
    def uncalibrated(cls, source: Source, notes: Sequence[str]) -> "Pipeline":
        offsets = np.zeros((len(source.prompts.templates), len(source.classes)))
        return cls(Panel([source]), Rule(offsets), notes=notes)

    @property
    def sources(self) -> list[Source]:
        return list(self.panel.sources.values())

    @property
    def source(self) -> Source:
        """The first source. Only `auto` has more."""
        return self.sources[0]

    @functools.cached_property
    def shape(self) -> Shape:
        return dataclasses.replace(self.source.shape, history=self.history)

    @property
    def all_labelled(self) -> Labelled:
        """The `labelled` texts together with those that are `set_aside`."""
        return merged(self.labelled, self.set_aside)

    @functools.cached_property
    def answers_digest(self) -> str:
        """A digest of what decides the answers: the fit, cascade, thresholds and length read."""
        options, cuts = self.source.options, self.policy.cuts(len(self.shape.classes))
        arrays = {name: np.asarray(a, np.float32) for name, a in self.decision.arrays().items()}
        length_read = [options.max_length, options.windows]
        return digest([sorted(arrays.items()), cuts.astype(np.float32), length_read])

    @property
    def kept_promises(self) -> Sequence[Promise]:
        """The `promises`, or none if the classifier has changed since they were made."""
        return self.promises if self.promises and self.promised_by == self.answers_digest else ()

    def with_options(self, **changes: Any) -> "Pipeline":
        """A copy with other options. It shares the caches, so `changes` must not affect scores."""
        panel = copy.copy(self.panel)
        panel.sources = {
            name: dataclasses.replace(each, options=dataclasses.replace(each.options, **changes))
            for name, each in panel.sources.items()
        }
        return dataclasses.replace(self, panel=panel)

    def changed_from(self, earlier: "Pipeline") -> "Pipeline":
        """This classifier, without the cascade if `earlier` read more or less of a text."""
        same_length = self.source.options.max_length == earlier.source.options.max_length
        if same_length and self.windows == earlier.windows:
            return self
        # With the note left in place, `describe` says why no cascade is used.
        return dataclasses.replace(self.full, cascade_note=self.cascade_note)

    @functools.cached_property
    def policy(self) -> Policy:
        shape = self.shape
        given = parse_thresholds(self.source.options.threshold, shape)
        if isinstance(self.decision, Rule) or self.decision.thresholds is None:
            return OneClass(shape.other, given)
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
        return min(source.scorer.limit for source in self.full.sources)

    @property
    def windows(self) -> int:
        return self.source.options.windows or 1

    @property
    def chunk_size(self) -> int:
        size = self.source.model.chunk_size(by_token=self.source.options.select == "ppl")
        if not self.cascade:
            return size
        # Few texts reach the costly sources, and those should still fill some batches.
        own, full = (each.expected_work([_USUAL_TEXT]).sum() for each in (self, self.full))
        return min(size * 2 ** round(math.log2(1 + full / own)), max(_LARGEST_CHUNK, size))

    @functools.cached_property
    def cascade(self) -> Cascade | None:
        """The cascade in use. None if there is none, or `threshold` changed since its check."""
        if isinstance(self.decision, Rule) or not (cascade := self.decision.cascade):
            return None
        cuts = self.policy.cuts(len(self.shape.classes))
        return cascade if np.allclose(cuts, cascade.doubt.cuts) or self.kept_promises else None

    @functools.cached_property
    def full(self) -> "Pipeline":
        """This classifier without its cascade."""
        if isinstance(self.decision, Rule) or not self.decision.cascade:
            return self
        return dataclasses.replace(
            self,
            panel=self.panel.with_sources(self.sources[: self.decision.sources]),
            decision=dataclasses.replace(self.decision, cascade=None),
            cascade_note=None,
        )

    @property
    def classes_asked(self) -> int:
        """How many classes a source is asked about for each text, if each class costs a pass."""
        shortlist = None if isinstance(self.decision, Rule) else self.decision.shortlist
        return shortlist.size if shortlist else len(self.shape.proper)

    def expected_work(self, texts: Sequence[Text]) -> Float[np.ndarray, "1+source text"]:
        """The work of `WORDS` and then of each source, times the share of texts that reach it."""
        tokens, cascade, decision = tokens_in(texts), self.cascade, self.decision
        work = [work_of(each, tokens, asked=self.classes_asked) for each in self.full.sources]
        work += [work_of(each, tokens) for each in self.sources[len(work) :]]
        if not isinstance(decision, Rule) and decision.foreign:  # It reads only a few texts.
            work[decision.sources - 1] *= 0
        work.insert(0, work_of_words(self.source, tokens))
        indices, own = range(WORDS, len(work) - 1), range(len(self.full.sources))
        reach = [cascade.reach(n) if cascade else n in own for n in indices]
        return np.array(work) * np.array(reach)[:, None]

    def run(
        self, texts: Sequence[Text], progress: Progress = silent, *, journal: Journal = NO_JOURNAL
    ) -> Predictions:
        return self._predictions(journal(self.identity, self._run, texts, progress))

    def answer(
        self,
        chunks: Iterable[tuple[Tag, Sequence[Text]]],
        progress: Progress,
        *,
        size: int,
        journal: Journal = NO_JOURNAL,
    ) -> Iterator[tuple[Tag, Predictions]]:
        """The results for each chunk, with its tag. All chunks together have `size` texts."""
        repeats, identity = Repeats(self.sources), functools.cache(self.identity)

        def work(item: tuple[Tag, Chunk]) -> Arrays:
            share = part(progress, len(item[1].slots) / (size or 1))
            return journal(identity, self._run, item[1].new, share)

        items = ((tag, repeats.split(texts)) for tag, texts in chunks)
        for (tag, chunk), new in overlapped(work, items, threads=self.source.model.devices.feeders):
            yield tag, self._predictions(repeats.joined(chunk, new))

    def run_in_chunks(
        self,
        texts: Sequence[Text],
        *,
        bars: bool,
        title: str = "scoring",
        journal: Journal = NO_JOURNAL,
    ) -> Iterator[tuple[Sequence[Text], Predictions]]:
        """Each chunk with its results, so that the models' states never all exist at once."""
        tagged = ((chunk, chunk) for chunk in chunks(texts, self.chunk_size))
        with bar(title, len(texts), show=bars) as progress:
            yield from self.answer(tagged, progress, size=len(texts), journal=journal)

    def evidence(self, texts: Sequence[Text], progress: Progress = silent) -> Evidence:
        """What the sources of `auto` say, whatever a cascade would answer."""
        return self.full._asking(texts, progress).evidence()

    def describe(self) -> list[str]:
        notes = [*self.notes]
        if self.cascade and self.kept_promises:
            notes.append(_CASCADE_AUDITED)
        elif self.cascade_note:
            notes.append(self.cascade_note if self.cascade else _CASCADE_UNUSED)
        return [*self.panel.describe(), *notes, *self.policy.describe(self.shape.classes)]

    def identity(self) -> object:
        """All that the probabilities depend on."""
        selection: list[object] = [self.source.options.affecting(Affects.DECISION), self.template]
        if self.full is not self and not self.cascade:
            selection.append("without its cascade")
        sources = [source.identity() for source in self.sources]
        return ["outcome", sources, self.decision.arrays(), selection]

    def _predictions(self, arrays: Arrays) -> Predictions:
        policy, probabilities = self.policy, arrays["probabilities"]
        confidence = policy.confidence(probabilities)
        return Predictions(**arrays, answers=policy(probabilities), confidence=confidence)

    def _run(self, texts: Sequence[Text], progress: Progress) -> Arrays:
        if isinstance(self.decision, Rule):
            return self._by_rule(self.decision, texts, progress)
        return self._asking(texts, progress).results(self.cascade)

    def _asking(self, texts: Sequence[Text], progress: Progress) -> Asking:
        assert isinstance(self.decision, Weighing)
        work = self.expected_work(texts).sum(1)
        return Asking(self.panel, self.decision, texts, work=work, progress=progress)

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
        optional = {"windowed": scores.windowed, "chosen": chosen}
        return arrays | {name: each for name, each in optional.items() if each is not None}


def as_on_leader(decision: Fitted) -> Fitted:
    """The leader's decision, on every host. NumPy's last digits depend on the CPU."""
    arrays = {name: hosts.broadcast(each) for name, each in decision.arrays().items()}
    return cast(Fitted, decision.from_arrays(arrays))
