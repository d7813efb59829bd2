"""Times a job's sources, and tells how long the job will take."""

from collections.abc import Callable, Sequence

import numpy as np

from promptjax.data.sampling import sample
from promptjax.decisions.cascade import WORDS
from promptjax.decisions.weighing import Weighing
from promptjax.pipeline.fitted import Pipeline
from promptjax.pipeline.pace import decided_once, pace_of, seconds_for
from promptjax.pipeline.panel import Panel
from promptjax.pipeline.repeats import Repeats
from promptjax.pipeline.source import Source
from promptjax.pipeline.work import tokens_in, work_of, work_of_words
from promptjax.pipeline.workload import Workload
from promptjax.runtime import hosts
from promptjax.runtime.journal import Journal

SECONDS_TO_FIT = 6.0
_TIMED_TEXTS = 500
# The part of the work that a cascade leaves, if there is no time to rehearse it on enough texts.
_USUAL_WORK, _SECONDS_TO_REHEARSE, _FEWEST_REHEARSED, _MOST_REHEARSED = 0.33, 15.0, 16, 64
# The time outside the models: a multiple of the file's reading time, and seconds per probability.
_BY_READING, _SECONDS_A_NUMBER = 4.0, 2e-6


class Timing:
    """Measures each source's speed, to estimate a job's time and to divide its `minutes`.

    `asked` is how many classes the last source scores for each text.
    """

    def __init__(
        self, workload: Workload, sources: Sequence[Source], *, asked: int, journal: Journal
    ) -> None:
        self.workload, self.minutes, self._journal = workload, workload.minutes, journal
        self._sources, self._asked, self._texts = list(sources), asked, list(workload.sample)
        self._timed = sample(self._texts, size=_TIMED_TEXTS, seed=0)
        self._tokens, self._paces = tokens_in(self._texts), dict[int, float]()

    @classmethod
    def of(cls, pipeline: Pipeline, workload: Workload, *, journal: Journal) -> "Timing":
        decision = pipeline.decision
        count = decision.linear.source_count if isinstance(decision, Weighing) else 1
        return cls(
            workload, pipeline.sources[:count], asked=pipeline.classes_asked, journal=journal
        )

    def settle_sizes(self, decide: Callable[[], tuple[int, int]]) -> tuple[int, int]:
        """How many texts to fit and to check on. A resumed job gets the same, and equal paces."""

        def with_paces() -> list[float]:
            return [*decide(), *(self._paces[index] for index in sorted(self._paces))]

        fit_size, check_size, *paces = self._once("plan", with_paces)
        self._paces = dict(enumerate(paces, WORDS))
        return int(fit_size), int(check_size)

    def add_source(self, index: int, source: Source) -> None:
        """Times the small source that only a cascade reads, if the job has a time budget."""
        if self.minutes is not None:
            [pace] = self._once(
                "small",
                lambda: [pace_of(source, self._timed, asked=len(source.classes))],
            )
            self._paces[index] = pace

    def pace(self, index: int) -> float:
        """The seconds that a unit of a source's work takes."""
        if index not in self._paces:
            self._paces[index] = self._time(index)
        return self._paces[index]

    def seconds_a_text(self) -> float:
        """What is left of the budget for each distinct text."""
        [left] = self._once("left", lambda: [self.seconds_left()])
        return float(left) / self.texts_to_ask

    def announce_start(
        self,
        *,
        fitted: int,
        checked: int,
        labelled: int,
        rehearse: Callable[[int], float] | None = None,
    ) -> None:
        """Announces the job's expected time, before a fit that reads so many texts of each kind.

        Only a job with a cascade has `checked` texts. `rehearse` takes a number of texts, and
        estimates the fraction of work that the cascade leaves.
        """
        workload, asked = self.workload, fitted + checked
        if not workload.wants_estimate():
            return
        if self.minutes is not None and checked:
            workload.announce(60 * self.minutes)
            return
        full, part = self.full_seconds(), _USUAL_WORK if checked else 1.0
        time_for = (_SECONDS_TO_REHEARSE - workload.elapsed) / full
        count = int(hosts.broadcast(np.array(min(time_for, _MOST_REHEARSED))))
        if rehearse and checked and count >= _FEWEST_REHEARSED:
            part = rehearse(count)
        texts = labelled + asked + part * (self.texts_to_ask - asked)
        workload.announce(workload.elapsed + texts * full + self._overhead() + SECONDS_TO_FIT)

    def announce(self, pipeline: Pipeline, *, more: bool) -> None:
        """Announces the expected time for a fitted classifier to answer the workload."""
        if self.workload.wants_estimate():
            seconds = self.seconds_for(pipeline) * self.texts_to_ask + self._overhead()
            self.workload.announce(seconds, more=more, can_hurry=pipeline.source.is_weighed)

    def seconds_for(self, pipeline: Pipeline) -> float:
        """The mean seconds for one text. An untimed source gets the pace of the first."""
        work = dict(enumerate(pipeline.expected_work(self._texts).mean(1), WORDS))
        timed = {*range(WORDS, len(self._sources)), *self._paces}
        return sum(self.pace(n if n in timed else 0) * each for n, each in work.items() if each)

    def full_seconds(self) -> float:
        """The mean seconds for one text that every source reads."""
        work = (work_of(each, self._tokens, asked=self._asked).mean() for each in self._sources)
        return sum(self.pace(index) * each for index, each in enumerate(work))

    def words_seconds(self) -> float:
        """The mean seconds for one text that only the cheapest stage reads."""
        return self.pace(WORDS) * work_of_words(self._sources[0], self._tokens).mean()

    @property
    def texts_to_ask(self) -> int:
        """How many texts reach the models: the distinct ones, or all if too many to remember."""
        distinct, characters = self.workload.distinct, self.workload.characters
        is_held = Repeats(self._sources).can_hold(distinct, characters=characters)
        return distinct if is_held else self.workload.rows

    def seconds_left(self) -> float:
        return self.workload.seconds_left - float(hosts.broadcast(np.array(self._overhead())))

    def _overhead(self) -> float:
        numbers = self.workload.rows * len(self._sources[0].classes)
        return _BY_READING * self.workload.pass_seconds + _SECONDS_A_NUMBER * numbers

    def _time(self, index: int) -> float:
        first, texts = self._sources[0], self._timed
        if index != WORDS:
            return pace_of(self._sources[index], texts, asked=self._asked)
        words, weights = Panel([first]).words, np.ones(first.model.config.vocabulary, np.float32)
        work = work_of_words(first, tokens_in(texts)).sum()
        return seconds_for(lambda: words(texts, weights)) / work

    def _once(self, name: str, decide: Callable[[], Sequence[float]]) -> np.ndarray:
        facts = [name, self.minutes, self.workload.rows, [s.identity() for s in self._sources]]
        return decided_once(self._journal, facts, self._texts, decide)
