"""Puts a cascade in front of a fitted classifier, so that most texts need not reach it."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from threadpoolctl import ThreadpoolController

from promptjax.auto.plan import EFFORTS
from promptjax.auto.schedule import Schedule, make_schedule
from promptjax.auto.sources import Opener, opener_with, small_source
from promptjax.auto.stages import Answered, Candidate, Teaching
from promptjax.auto.thresholds import likely_cost, passing, within_bound, within_budget
from promptjax.auto.timing import Timing
from promptjax.core.inputs import Text
from promptjax.core.scores import Scores, take
from promptjax.data.sampling import sample, sample_beside, sample_present
from promptjax.decisions.agreement import Agreement
from promptjax.decisions.cascade import WORDS, Cascade, Stage
from promptjax.decisions.weighing import Weighing
from promptjax.errors import PromptjaxError
from promptjax.pipeline.fitted import Pipeline, as_on_leader
from promptjax.pipeline.labelled import marks_of
from promptjax.pipeline.options import FIT_TEXTS
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.source import Source
from promptjax.pipeline.threads import trim_threads
from promptjax.pipeline.work import tokens_in, work_of, work_of_words
from promptjax.pipeline.workload import Workload
from promptjax.prompts.task import Labelled
from promptjax.runtime import hosts
from promptjax.runtime.journal import NO_JOURNAL, Journal

# A cascade that would leave more than this part of the work is not worth its mistakes.
_MOST_WORK = 0.85
# The fewest readable, unlabelled texts that the stages can learn from.
_FEWEST_TEXTS = 20
# Maps the work left in a rehearsal on few texts to the real work left, as measured on 23 tasks.
_REHEARSED_WORK, _FINAL_WORK = (0, 0.1, 0.3, 1), (0.06, 0.19, 0.33, 0.61)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cascading:
    """Builds a cascade for the `full` classifier, within the time budget if `timing` has one."""

    full: Pipeline
    opener: Opener
    schedule: Schedule
    timing: Timing
    bars: bool = False
    journal: Journal = NO_JOURNAL

    @ThreadpoolController().wrap(limits=1)  # For the same reason as in `fit_model`.
    def __call__(self, texts: Sequence[Text], labelled: Labelled) -> Pipeline:
        """The classifier with a cascade, or without one if none would save enough work.

        The stages learn from the `texts` and a sample of the `labelled` ones.
        """
        weights = self._panel.words.weights_for(self.schedule.rest)
        teaching, kept = self.teaching(texts, labelled, weights)
        if kept.sum() - len(teaching.labels) < _FEWEST_TEXTS:
            if self.timing.minutes is None:
                return self.full
            raise PromptjaxError(
                "The job does not fit into `minutes`, and nearly all its texts are labelled or "
                "empty, so no cheaper model can learn to answer them. Leave `minutes` out."
            )
        choose = self._by_bound if self.timing.minutes is None else self._by_budget
        if not (found := choose(teaching, list(teaching.candidates()), weights)):
            return self.full
        stages, agreement = found
        # The texts that pass the last stage to answer any go straight to the full classifier.
        while not stages[-1].threshold and len(stages) > 1:
            stages = stages[:-1]
        cascade = Cascade(stages, teaching.doubt, weights)
        has_small = any(stage.source == teaching.extra for stage in stages)
        share = "nearly all" if stages[-1].passed < 0.01 else f"about {1 - stages[-1].passed:.0%}"
        note = (
            f"cascade: cheaper models answer {share} of the texts. The "
            f"answers equal the full classifier's on {agreement}"
        )
        return dataclasses.replace(
            self.full,
            panel=self._panel if has_small else self.full.panel,
            decision=as_on_leader(dataclasses.replace(self._decision, cascade=cascade)),
            cascade_note=note,
        )

    def likely_work(self, texts: Sequence[Text]) -> float:
        """Estimates from a few texts the fraction of the full work that a cascade will leave."""
        teaching, kept = self.teaching(texts, [], self._panel.words.weights_for(texts))
        if kept.sum() < _FEWEST_TEXTS // 2:
            return 1.0
        work = teaching.answered.work
        whole = sum(each.mean() for index, each in work.items() if index != teaching.extra)
        least = min(likely_cost(each.trial, is_rehearsal=True) for each in teaching.candidates())
        return float(np.interp(least / whole, _REHEARSED_WORK, _FINAL_WORK))

    def teaching(
        self, texts: Sequence[Text], labelled: Labelled, weights: Float[np.ndarray, " vocabulary"]
    ) -> tuple[Teaching, Bool[np.ndarray, " text"]]:
        """A `Teaching` on the texts that every source can read, and a mask of those texts.

        The mask covers a sample of the `labelled` texts, and then the `texts`.
        """
        options = self.full.source.options
        size = EFFORTS[options.effort].labelled
        known = [labelled[n] for n in sample(range(len(labelled)), size=size, seed=options.seed)]
        seen, kept = self._answered([*(each.text.strip() for each in known), *texts], weights)
        marks = marks_of([each[1] for each in known], len(self.full.shape.classes))
        extra = len(self.full.sources) if self.small else None
        return Teaching(
            self._decision, self.full.policy, seen, marks[kept[: len(known)]], extra
        ), kept

    def _by_bound(
        self,
        teaching: Teaching,
        candidates: list[Candidate],
        weights: Float[np.ndarray, " vocabulary"],
    ) -> tuple[list[Stage], Agreement] | None:
        """The cheapest stages that keep `LEAST_AGREEMENT`, or None if they save too little."""
        costs = hosts.broadcast(np.array([likely_cost(each.trial) for each in candidates]))
        candidate = candidates[costs.argmin()]
        most = _MOST_WORK * min(each.trial.work.sum(0).mean() for each in candidates)
        if costs.min() > most:
            return None
        held_out = teaching.trial(
            candidate.stages, self._answered(self.schedule.held_out, weights)[0]
        )
        thresholds = hosts.broadcast(within_bound(candidate.trial, held_out))
        if hosts.broadcast(np.array(held_out.cost(thresholds) > most)):
            return None
        stages = _with_thresholds(candidate.stages, thresholds, candidate.trial.passed(thresholds))
        return stages, held_out.agreement(thresholds)

    def _by_budget(
        self,
        teaching: Teaching,
        candidates: list[Candidate],
        weights: Float[np.ndarray, " vocabulary"],
    ) -> tuple[list[Stage], Agreement]:
        """The stages that make the fewest mistakes within the time budget, and their agreement."""
        held_out, _ = self._answered(self.schedule.held_out, weights)
        seconds = self.timing.seconds_a_text()
        passed, mistakes = zip(
            *(within_budget(each.trial, seconds) for each in candidates), strict=True
        )
        best = int(hosts.broadcast(np.array(np.argmin(mistakes))))
        stages, passed = candidates[best].stages, hosts.broadcast(passed[best])

        # A few hundred texts cannot place a threshold that one in a thousand passes. Thousands can,
        # and the job would have to ask about those anyway.
        texts, read, thresholds = self.schedule.rest, dict[str, Scores](), []
        sizes = self.full.expected_work(texts).sum(0)
        whole = sizes.sum()
        for stage, share in zip(stages, passed, strict=True):
            read[str(stage.source)] = self._read(stage.source, texts, weights)
            logits, is_foreign = stage.head.logits(read, texts), self._decision.are_foreign(texts)
            doubts = hosts.broadcast(teaching.doubt(logits, stage.sharpness, is_foreign))
            thresholds.append(passing(doubts, sizes, size=share * whole))
            left = ~(doubts < thresholds[-1])
            texts, read, sizes = [*itertools.compress(texts, left)], take(read, left), sizes[left]
        agreement = teaching.trial(stages, held_out).agreement(np.array(thresholds))
        return _with_thresholds(stages, np.array(thresholds), passed), agreement

    @property
    def _decision(self) -> Weighing:
        assert isinstance(self.full.decision, Weighing)
        return self.full.decision

    @functools.cached_property
    def small(self) -> Source | None:
        if small := small_source(self.full.sources, self.opener):
            self.timing.add_source(len(self.full.sources), small)
        return small

    @functools.cached_property
    def _panel(self) -> Panel:
        return self.full.panel.with_sources([*self.full.sources, *filter(None, [self.small])])

    def _answered(
        self, texts: Sequence[Text], weights: Float[np.ndarray, " vocabulary"]
    ) -> tuple[Answered, np.ndarray]:
        """Runs the cheap sources and the full classifier on the texts.

        Returns the results for the texts that all of them could read, and a mask of those texts.
        """
        sources, tokens = list(self._panel.sources.values()), tokens_in(texts)
        indices = [*range(self._decision.linear.source_count)]
        extra = [len(sources) - 1] * bool(self.small)
        cheap = [WORDS, *(n for n in indices if not sources[n].method.pass_per_class), *extra]
        evidence = {index: self._read(index, texts, weights) for index in cheap}
        results = self.full.run_in_chunks(
            texts, bars=self.bars, title="checking", journal=self.journal
        )
        said = np.concatenate([each.probabilities for _, each in results])
        work = {n: work_of(sources[n], tokens, asked=self.full.classes_asked) for n in indices}
        work |= {n: work_of(sources[n], tokens) for n in extra}
        work[WORDS] = work_of_words(sources[0], tokens)
        if self.timing.minutes is not None:
            work = {index: self.timing.pace(index) * each for index, each in work.items()}
        kept = np.all([~np.isnan(said[:, 0]), *(each.present for each in evidence.values())], 0)
        return Answered(
            evidence, work, hosts.broadcast(said), self._decision.are_foreign(texts)
        ).take(kept), kept

    def _read(
        self, index: int, texts: Sequence[Text], weights: Float[np.ndarray, " vocabulary"]
    ) -> Scores:
        if index == WORDS:
            return self._panel.words(texts, weights)
        name, trimmed = list(self._panel.sources)[index], trim_threads(self._panel, texts)
        return self._panel.ask_for_fit(name, trimmed, bars=self.bars, journal=self.journal)


def prepare(
    pipeline: Pipeline,
    texts: Sequence[Text],
    *,
    workload: Workload,
    bars: bool,
    journal: Journal,
    may_change: bool = False,
) -> Pipeline:
    """Returns a fitted classifier ready for a workload, and announces how long that will take.

    The `texts` are a sample of the workload. A new cascade may be built under a time budget, or if
    the classifier `may_change` and has none.
    """
    full, options = pipeline.full, pipeline.source.options
    texts = sample_present(texts, size=FIT_TEXTS, seed=options.seed)
    timing, schedule = Timing.of(full, workload, journal=journal), Schedule([], texts, 0)
    effort, known = EFFORTS[options.effort], [each.text for each in full.labelled]
    if workload.minutes is not None or (may_change and not pipeline.cascade):
        labelled, present = min(len(known), effort.labelled), pipeline if pipeline.cascade else None
        schedule = make_schedule(
            timing, texts, effort, labelled=labelled, seed=options.seed, present=present
        )
        pipeline = full if schedule.fit_size else pipeline
    if schedule.held_out:
        timing.announce_start(fitted=schedule.fit_size, checked=len(schedule.held_out), labelled=0)
        unlabelled = sample_beside(known, schedule.rest, size=schedule.fit_size, seed=options.seed)
        pipeline = Cascading(
            full=full,
            opener=opener_with(full),
            schedule=schedule,
            timing=timing,
            bars=bars,
            journal=journal,
        )(unlabelled, full.labelled)
    timing.announce(pipeline, more=bool(schedule.held_out))
    return pipeline


def _with_thresholds(
    stages: Sequence[Stage],
    thresholds: Float[np.ndarray, " stage"],
    passed: Float[np.ndarray, " stage"],
) -> list[Stage]:
    settings = zip(stages, thresholds.tolist(), passed.tolist(), strict=True)
    return [stage._replace(threshold=own, passed=share) for stage, own, share in settings]
