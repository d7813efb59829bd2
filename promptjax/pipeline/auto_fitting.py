"""Fits `auto`: asks its sources about a sample, the cheap ones first, and weighs what they say."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from promptjax.auto.gating import can_gate, refine_gated
from promptjax.auto.plan import EFFORTS
from promptjax.auto.prompts import Reading
from promptjax.auto.refinement import Refined, refine
from promptjax.auto.sample import Sample
from promptjax.auto.scales import Scale
from promptjax.auto.shortcut import fit_shortcut
from promptjax.core.inputs import Text
from promptjax.core.scores import Evidence, Scores, method_of, take
from promptjax.data.sampling import sample, sample_beside
from promptjax.decisions.calibration import normalise
from promptjax.decisions.committee import Committee, Shortcut, Shortlist, best_few
from promptjax.decisions.gate import Gated
from promptjax.decisions.linear import mean_scores
from promptjax.pipeline.options import FIT_TEXTS, Options
from promptjax.pipeline.panel import Panel, Wanted, without_class
from promptjax.prompts.task import Example

# With dozens of templates, the states of a whole sample would take gigabytes.
_STATES_TO_FIT = 8 * FIT_TEXTS
# A shortcut pays in an input that is this many times as large as the sample.
_LARGE_INPUT = 2
# Where labels leave less than this share of the sample unlabelled, other texts make up for them.
_LEAST_LEFT = 0.75

_Labels = Int[np.ndarray, " text"]
_Marks = Bool[np.ndarray, " text"]


class CommitteeFit:
    """One fit. Behind a gate it knows only the proper classes, and `other` is numbered last."""

    def __init__(
        self,
        options: Options,
        panel: Panel,
        reading: Reading,
        study: Callable[..., Scores],
        *,
        prior: Float[np.ndarray, " class"] | None,
    ) -> None:
        """`study` is the panel's, with its bars and journal."""
        self._panel, self._reading = panel, reading
        self._effort, self._seed = EFFORTS[options.effort], options.seed
        self._methods = list(panel.sources)
        self._other = reading.gated if can_gate(self._methods) else None
        self._study = without_class(study, self._other)
        names = reading.asked.verbalizer.classes
        self._proper = [number for number in range(len(names)) if number != self._other]
        self._grades = reading.grades and [reading.grades[number] for number in self._proper]
        self._prior = self._other_share = None
        if prior is not None:
            self._prior = prior[self._proper] / prior[self._proper].sum()
            self._other_share = None if self._other is None else float(prior[self._other])
        self._notes: list[str] = []

    def __call__(
        self, texts: Sequence[Text], labelled: Sequence[Example]
    ) -> tuple[Committee | Gated, list[str]]:
        """The decision of `auto`, and notes."""
        sources, reading = self._panel.sources.values(), self._reading

        templates = max(len(each.prompts.templates) for each in sources)
        room = self._effort.sample if len(sources) > 1 else _STATES_TO_FIT // templates
        known = [Example(text.strip(), label) for text, label in labelled]
        rows = [each.text for each in known]
        # The sample that a fit without labels has. A refit keeps to it while most of it is left.
        first = {text.strip() for text in sample_beside([], texts, size=room, seed=self._seed)}
        size = max(len(first - set(rows)), int(_LEAST_LEFT * room))
        others = sample_beside(rows, texts, size=size, seed=self._seed)
        numbers = [*self._proper, self._other]
        labels = np.array([numbers.index(each.label) for each in known] + [-1] * len(others), int)
        rows += others
        in_first = np.array([text.strip() in first for text in rows], bool)
        evidence, labels, shortlist = self._gather(rows, labels, in_first)

        names = reading.asked.verbalizer.classes
        if self._other is not None:
            refined, gate, _ = refine_gated(self._refine, evidence, labels, share=self._other_share)
            notes = refined.describe([names[number] for number in self._proper]) + self._notes
            return Gated(Committee(refined.linear, shortlist), gate, self._other), notes

        refined, shortcut = self._refine(evidence, labels), None
        # A file of few distinct texts, or of labelled ones, leaves the student too little to learn.
        if len(texts) >= _LARGE_INPUT * room and 2 * np.sum(labels < 0) > room:
            shortcut = self._shortcut(refined, evidence, labels)
        if reading.gated is not None:
            self._notes.append(
                f"warning: {self._methods[0]} only compares classes, so {names[reading.gated]!r} "
                "is scored as a word. Leave `model` out to find the texts that fit no class."
            )
        notes = refined.describe(names) + self._notes
        return Committee(refined.linear, shortlist, shortcut), notes

    def _gather(
        self, texts: Sequence[Text], labels: _Labels, in_first: _Marks
    ) -> tuple[Evidence, _Labels, Shortlist | None]:
        """The evidence and the labels of the texts that can be read."""
        methods, last = self._methods, self._methods[-1]
        last_is_costly = len(methods) > 1 and method_of(last) == "nli"
        cheap = methods[: len(methods) - last_is_costly]
        evidence = {name: self._study(name, texts) for name in cheap}
        readable = np.all([scores.present for scores in evidence.values()], axis=0)
        texts = [text for text, kept in zip(texts, readable, strict=True) if kept]
        evidence, labels = take(evidence, readable), labels[readable]
        if not last_is_costly:
            return evidence, labels, None

        shortlist, wanted = self._shortlist(evidence, labels, in_first[readable])
        if not self._panel.sources[last].has_states:
            known = np.flatnonzero(labels >= 0)
            asked = sample(known, size=self._effort.labelled, seed=self._seed)
            wanted[np.setdiff1d(known, asked)] = False
        evidence[last] = self._study(last, texts, wanted)
        usable = evidence[last].present | ((labels >= 0) & ~wanted.any(1))
        return take(evidence, usable), labels[usable], shortlist

    def _shortlist(
        self, cheap: Evidence, labels: _Labels, in_first: _Marks
    ) -> tuple[Shortlist | None, Wanted]:
        size, classes = self._effort.shortlist, len(self._proper)
        if classes <= size or self._reading.sense == "relation":  # One pass gives every relation.
            return None, np.ones((len(labels), classes), bool)
        last = self._methods[-1]
        self._notes.append(f"shortlist: {last} is asked about {size} classes for each text")
        if scale := Scale.of(self._grades):
            # A place on a scale is measured by the same grades for every text: the inner ones.
            inner = Shortlist(Sample(cheap, labels).linear().shifted(-np.abs(scale.steps)), size)
            return inner, inner.of(cheap)
        if in_first.sum() >= np.sum(labels >= 0):
            # The lists stay as they were without labels, so a refit finds the answers in the cache.
            ranker = self._ranker(take(cheap, in_first), np.full(in_first.sum(), -1))
            shortlist = Shortlist(ranker.linear, size)
            return shortlist, shortlist.of(cheap)
        refined = self._ranker(cheap, labels)
        shortlist = Shortlist(refined.linear, size)
        # A labelled text's own label must not put its class on the list.
        fair = best_few(refined.held_out, size)
        return shortlist, np.where(labels[:, None] >= 0, fair, shortlist.of(cheap))

    def _ranker(self, cheap: Evidence, labels: _Labels) -> Refined:
        if self._other is not None and "embedding" in cheap:
            return refine_gated(self._refine, cheap, labels, share=self._other_share).refined
        return self._refine(cheap, np.where(labels < len(self._proper), labels, -1))

    def _shortcut(self, refined: Refined, evidence: Evidence, labels: _Labels) -> Shortcut | None:
        if not (self._effort.disagreement and len(evidence) > 1 and "embedding" in evidence):
            return None
        first = {"embedding": evidence["embedding"]}
        shortcut, settled = fit_shortcut(
            first["embedding"].take(labels < 0),
            self._refine(first, labels).linear,
            np.exp(normalise(refined.linear.logits(evidence)))[labels < 0],
            disagreement=self._effort.disagreement,
        )
        self._notes.append(
            f"shortcut: embedding alone answers where it is sure, for about {settled:.0%} of the "
            "texts; `effort=high` asks every source about all"
        )
        return shortcut

    def _refine(self, evidence: Evidence, labels: _Labels) -> Refined:
        return refine(
            evidence,
            labels,
            zeros=self._zeros,
            grades=self._grades,
            use_names=self._reading.is_meaningful or not np.any(labels >= 0),
            prior=self._prior,
            seed=self._seed,
        )

    @functools.cached_property
    def _zeros(self) -> dict[str, Float[np.ndarray, " class"]]:
        return {
            name: mean_scores(self._study(name, self._reading.neutral_texts())).mean(0)
            for name in self._methods
            if method_of(name) not in ("embedding", "nli")
        }
